"""Finding a text in the runs' logs. One piece of one log is in memory at a time."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, TypedDict

from cronledger.keys.home import Home
from cronledger.model.errors.refusal import Refusal
from cronledger.model.terminal_text import BROKEN, CODE_IN_BYTES, encodings_of
from cronledger.runs.queue import LAST_RUN_ID
from cronledger.runtime.launch.logs import log_path
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize
from cronledger.tasks.selection import keys_of

LONGEST_TEXT = 200
_PAGE_ROWS = 500
_PIECE_BYTES = 64 * 1024
_OVERLAP_BYTES = 16 * 1024  # the longest text, with a colour for each of its characters
_BYTES_BEFORE, _BYTES_AFTER = 120, 240  # of a line, around the text


class Match(TypedDict):
    run: int
    task: str
    task_name: str
    task_handle: str
    state: str
    started_at_ms: int
    offset: int  # of the text in the log, in bytes
    line: str  # without a terminal's codes. Of a long line, the part around the text.


class Place(NamedTuple):
    run_id: int = LAST_RUN_ID
    offset: int = 0


class LogSearch:
    """Searches the newest run first, and its lines in order. ASCII letters match either case."""

    def __init__(
        self,
        actor: Actor,
        home: Home,
        text: str,
        task: str | None = None,
        since_ms: int | None = None,
        until_ms: int | None = None,
    ) -> None:
        authorize(actor, "log.read", task)
        self.text = text.strip()
        if not 0 < len(self.text) <= LONGEST_TEXT or "\n" in self.text or "\r" in self.text:
            raise Refusal("search_text_invalid", most=LONGEST_TEXT)
        if since_ms is not None and until_ms is not None and until_ms <= since_ms:
            raise Refusal("period_is_empty")
        self._store, self._home = actor.store, home
        self._filters = {
            "project_id": actor.project_id,
            "task_key": keys_of(actor, [task])[0] if task else None,
            "since_ms": since_ms,
            "until_ms": until_ms,
        }
        # The text's bytes, each with the encoding that they prove, if they prove one.
        self._needles: dict[bytes, str | None] = {}
        with suppress(UnicodeEncodeError):
            self._needles[self.text.encode("gbk").lower()] = "gbk"
        as_utf8 = self.text.encode(errors="surrogateescape").lower()
        self._needles[as_utf8] = None if self.text.isascii() else "utf-8"
        self.rest: Place | None = None  # where it stopped short of the oldest log
        self.reached_ms: int | None = None  # when the run that it came to had started
        self.absent = 0  # how many of the runs have no log on this machine

    def matches(
        self,
        start: Place = Place(),  # noqa: B008
        *,
        most: float = float("inf"),
        seconds: float = float("inf"),
    ) -> Iterator[Match]:
        """Yields up to `most` matches within `seconds`. `rest` is then the next call's start."""
        deadline = time.monotonic() + seconds
        for run in self._runs(start.run_id):
            self.reached_ms = run["started_at_ms"]
            offset = start.offset if run["run_id"] == start.run_id else 0
            for place, match in self._steps(run, offset):
                if match:
                    most -= 1
                    yield match
                if most <= 0 or time.monotonic() >= deadline:
                    self.rest = place
                    return

    def _runs(self, last_id: int) -> Iterator[Row]:
        # SQLite needs a query of its own to use the task's index.
        is_apart = self._filters["task_key"] and not self._store.is_postgres
        query = "runs_of_task_to_search" if is_apart else "runs_to_search"
        while True:
            page = list(self._store.rows(query, last_id=last_id, most=_PAGE_ROWS, **self._filters))
            yield from page
            if len(page) < _PAGE_ROWS:
                return
            last_id = page[-1]["run_id"] - 1

    def _steps(self, run: Row, offset: int) -> Iterator[tuple[Place, Match | None]]:
        """Yields after each match and each piece of a log, with the place at which to go on."""
        try:
            file = log_path(self._home, run).open("rb", buffering=0)
        except FileNotFoundError:
            self.absent += 1
        else:
            with file:
                size = os.fstat(file.fileno()).st_size  # a running log is not chased
                while offset < size:
                    data = os.pread(file.fileno(), _PIECE_BYTES + _OVERLAP_BYTES, offset)
                    data, own = _whole_lines(data)
                    for at, line_end, line in self._lines_in(data, own):
                        place = Place(run["run_id"], offset + min(line_end, own))
                        yield place, _match(run, offset + at, line)
                    offset = offset + own if own else size
                    if offset < size:
                        yield Place(run["run_id"], offset), None
        yield Place(run["run_id"] - 1), None

    def _lines_in(self, data: bytes, own: int) -> Iterator[tuple[int, int, str]]:
        """Yields, for each matching line, the text's offset, the line's end and an excerpt."""
        folded = _without_codes(data).lower()
        if not any(needle in folded for needle in self._needles):
            return
        begins = 0
        for line in data.split(b"\n"):
            plain = _without_codes(line)
            for needle, encoding in self._needles.items():
                if (at := plain.lower().find(needle)) < 0:
                    continue
                shown = _excerpt(plain, at, at + len(needle), encoding)
                if shown and (at := begins + _place_with_codes(line, at)) < own:
                    yield at, begins + len(line) + 1, shown
                    break
            begins += len(line) + 1


def _whole_lines(data: bytes) -> tuple[bytes, int]:
    """Cuts the data after its last whole line, and returns it with this piece's own length.

    Of a line that is longer than a piece, the next piece has the rest.
    """
    if len(data) <= _PIECE_BYTES:
        return data, len(data)
    if end := data.rfind(b"\n") + 1:
        return data[:end], end
    return data, _PIECE_BYTES


def _without_codes(data: bytes) -> bytes:
    """Removes terminal codes. Most logs have none, which a search for one byte shows quickly."""
    return CODE_IN_BYTES.sub(b"", data) if b"\x1b" in data else data


def _place_with_codes(line: bytes, plain_place: int) -> int:
    for code in CODE_IN_BYTES.finditer(line) if b"\x1b" in line else ():
        if code.start() > plain_place:
            break
        plain_place += len(code[0])
    return plain_place


def _excerpt(line: bytes, start: int, end: int, encoding: str | None) -> str | None:
    """Returns the text around a match, or None if the line is in another encoding."""
    before, after = line[:start].rpartition(b"\r")[2], line[end:].partition(b"\r")[0]
    head, tail = before[-_BYTES_BEFORE:], line[start:end] + after[:_BYTES_AFTER]
    possible = encodings_of(head + tail)
    encoding = encoding or possible[0]
    lead = head.decode(encoding, "replace")
    if encoding not in possible or (encoding == "gbk" and head == before and lead[-1:] == BROKEN):
        return None
    if head != before:  # the cut may be inside a character
        readings = lead, head[1:].decode(encoding, "replace")
        lead = "…" + min(readings, key=lambda text: text.count(BROKEN)).lstrip(BROKEN)
    rest = tail.decode(encoding, "replace")
    return (lead + (rest.rstrip(BROKEN) + "…" if len(after) > _BYTES_AFTER else rest)).strip()


def _match(run: Row, offset: int, line: str) -> Match:
    return {
        "run": run["run_id"],
        "task": run["task_id"],
        "task_name": run["task_name"],
        "task_handle": run["task_handle"],
        "state": run["state"],
        "started_at_ms": run["started_at_ms"],
        "offset": offset,
        "line": line,
    }

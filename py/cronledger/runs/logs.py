"""Reading a run's log, which is on the machine that ran it."""

import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cronledger.keys.home import Home
from cronledger.model.errors.refusal import Refusal
from cronledger.model.terminal_text import BROKEN, decoded
from cronledger.runs.queue import STATES, find_run, list_runs
from cronledger.runtime.launch.logs import log_path
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize

_POLL_SECONDS = 0.2
_OPENING_MS = 5000  # a node opens the log just after the store has given it the run
PIECE_BYTES = 64 * 1024
_LEEWAY = 4096  # how far the border of a piece moves on, to be in a good place
# The best first: between lines, between words or before a terminal's code, between characters.
_BORDERS = [re.compile(each) for each in (rb"(?<=\n)", rb"(?<= )|(?=\x1b)", rb"(?![\x80-\xbf])")]
_LEAD_IN_BYTES = 2 * _LEEWAY
_REST_OF_A_LINE = re.compile(rb"[^\r\n]{0,600}[\x80-\xbf]{0,3}")


class Piece(NamedTuple):
    text: str
    start: int
    end: int  # the next piece's start
    size: int  # of the whole log, so far
    has_more: bool
    open_line: str = ""  # what is still being written after the text. The next piece has it again.


def newest_run_id(actor: Actor, task_id: str, *, or_queued: bool) -> int:
    """Returns the id of the task's newest run that has started, or that is queued if allowed."""
    states = [state for state in STATES if state not in ("skipped", "missed")]
    for run in list_runs(actor, task_id, states=states):
        if run["started_at_ms"] or (or_queued and run["state"] == "queued"):
            return run["id"]
    raise Refusal("task_has_no_run", task_id=task_id)


def read_log(actor: Actor, home: Home, run_id: int, *, follow: bool = False) -> Iterator[bytes]:
    """Yields a run's log. With `follow` it waits for the start, and reads until the run ends."""
    authorize(actor, "log.read", f"run {run_id}")
    run = find_run(actor, run_id)
    path = log_path(home, run)
    while follow and not path.exists() and _may_yet_open_a_log(actor, run):
        time.sleep(_POLL_SECONDS)
        run = find_run(actor, run_id)
    if not path.exists():
        node = run["node"] or "no node"
        raise Refusal("log_missing", run_id=run_id, state=run["state"], node=node)
    with path.open("rb") as file:
        while True:
            # Asked before reading, so that what it wrote last is not missed.
            run = find_run(actor, run_id)
            while data := file.read(65536):
                yield data
            if not follow or run["state"] != "running":
                return
            if run["lease_until_ms"] < actor.store.now_ms():
                raise Refusal("run_abandoned", run_id=run_id, node=run["node"])
            time.sleep(_POLL_SECONDS)


def log_file(actor: Actor, home: Home, run: Row) -> Path | None:
    """Returns the path of a run's log, or None if this machine does not have it."""
    authorize(actor, "log.read", f"run {run['run_id']}")
    path = log_path(home, run)
    return path if path.is_file() else None


def piece_of(path: Path, start: int | None, *, is_growing: bool = False) -> Piece:
    """Reads the piece at `start`, or else the last one. Only a very long line is cut in two."""
    size = path.stat().st_size
    start = max(0, size - PIECE_BYTES) if start is None else min(start, size)
    data, first, last = _read(path, start, size)
    if last < len(data):
        return Piece(decoded(data[first:last]), start, start + PIECE_BYTES, size, has_more=True)
    if is_growing:
        last = max(first, data.rfind(b"\n") + 1)
    end = start if is_growing and last == first else size - len(data) + last
    open_line = decoded(data[last:]).removesuffix(BROKEN)
    return Piece(decoded(data[first:last]), start, end, size, has_more=False, open_line=open_line)


def piece_around(path: Path, place: int) -> tuple[Piece, list[str]]:
    """Reads the piece around a byte, and splits its text before and after that byte's line."""
    piece = piece_of(path, max(0, place - _LEAD_IN_BYTES))
    data, first, last = _read(path, piece.start, piece.size)
    at = min(place - max(0, piece.start - 1), last)
    begins = max(data.rfind(b"\n", 0, at), data.rfind(b"\r", 0, at)) + 1
    begins = max(first, begins if at - begins < 300 else at)
    rest = _REST_OF_A_LINE.match(data, at, last)
    ends = rest.end() if rest else at
    return piece, [
        decoded(part) for part in (data[first:begins], data[begins:ends], data[ends:last])
    ]


def _read(path: Path, start: int, size: int) -> tuple[bytes, int, int]:
    """Returns the bytes around a piece, and where in them it begins and ends."""
    before = min(start, 1)  # which tells whether a line begins at the start
    most = PIECE_BYTES + _LEEWAY + 1
    with path.open("rb") as file:
        file.seek(start - before)
        data = file.read(before + min(most, size - start))
    first = _border(data, before) if start else 0
    return data, first, _border(data, before + PIECE_BYTES) if size - start > most else len(data)


def _border(data: bytes, place: int) -> int:
    found = (border.search(data, place, place + _LEEWAY) for border in _BORDERS)
    return next(each.start() for each in found if each)


def _may_yet_open_a_log(actor: Actor, run: Row) -> bool:
    if run["state"] == "running":
        return bool(actor.store.now_ms() - run["started_at_ms"] < _OPENING_MS)
    return bool(run["state"] == "queued")

"""Results as JSON or as text. Users' text never reaches the terminal as control codes."""

import codecs
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, tzinfo
from functools import cache, partial
from itertools import chain
from typing import Any, TextIO
from zoneinfo import ZoneInfo

from cronledger.cli.common.table import print_table
from cronledger.ledger.actors import who_is
from cronledger.model.errors.refusal import Refusal
from cronledger.model.terminal_text import CODE, UNFINISHED_CODE
from cronledger.model.text import UNPRINTABLE, printable
from cronledger.model.units.instants import local_time
from cronledger.store.base import Store

Record = Mapping[str, Any]
# Each heading, with the key to show or a function of the record.
Columns = Mapping[str, str | Callable[[Record], object]]


def say(line: str = "", file: TextIO | None = None) -> None:
    print(printable(line), file=file)


def write_unbuffered(stream: TextIO, data: bytes) -> None:
    """Writes past the buffer, whose lock a blocked thread would hold and so hang our exit."""
    while data:
        data = data[os.write(stream.fileno(), data) :]


def log_printer(*, from_a_thread: bool = False) -> Callable[[bytes], None]:
    """Returns a printer of a task's output, which strips control codes for a terminal."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    unfinished = ""

    def show(data: bytes) -> None:
        nonlocal unfinished
        if sys.stdout.isatty():
            text = unfinished + decoder.decode(data)
            unfinished = found[0] if (found := UNFINISHED_CODE.search(text)) else ""
            parts = re.split(r"([\n\t\r])", CODE.sub("", text.removesuffix(unfinished)))
            data = "".join(part if part in "\n\t\r" else printable(part) for part in parts).encode()
        if from_a_thread:
            write_unbuffered(sys.stdout, data)
        else:
            sys.stdout.buffer.write(data)
            sys.stdout.flush()

    return show


def print_json(record: Record, file: TextIO | None = None) -> None:
    text = json.dumps(record, ensure_ascii=False, default=str)  # a Phrase goes out in English
    print(UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text), file=file)


def print_result(record: Record, *lines: str, as_json: bool) -> None:
    if as_json:
        print_json(record)
    else:
        for line in lines:
            say(line)


def print_list(
    records: Iterable[Record],
    columns: Columns,
    *,
    as_json: bool,
    shorten: Sequence[str] = (),
    zone: ZoneInfo | None = None,
) -> None:
    """Prints JSON lines or a table. The columns in `shorten` are cut to fit the terminal."""
    if as_json:
        for record in records:
            print_json(record)
        return
    rows = (
        [record[shown] if isinstance(shown, str) else shown(record) for shown in columns.values()]
        for record in records
    )
    elastic = [place for place, heading in enumerate(columns) if heading in shorten]
    # The first row is fetched before the heading is printed, so a refusal stands alone.
    print_table(chain([list(columns)], rows), elastic=elastic)
    if zone and sys.stdout.isatty():
        say(f"Times are in {zone.key}.")


def utc_text(instant: datetime) -> str:
    return instant.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def time_column(key: str, zone: tzinfo, *, seconds: bool = True) -> Callable[[Record], str | None]:
    """Returns a column of local times, empty for what has not happened yet."""
    return lambda record: (
        None if record[key] is None else local_time(record[key], zone, seconds=seconds)
    )


def by_column(key: str, store: Store) -> Callable[[Record], object]:
    """Returns a column of who did it. The store must be open while the list is printed."""
    who = cache(partial(who_is, store))
    return lambda record: record[key] and who(record[key])


_PLURALS = {
    "batch": "batches",
    "library": "libraries",
    "subscription to pull": "subscriptions to pull",
}


def counted(count: int, noun: str) -> str:
    if count != 1:
        noun = _PLURALS.get(noun, f"{noun}s")
    return f"{count:,} {noun}"


def print_refusal(refusal: Refusal, *, as_json: bool, notices: Sequence[str] = ()) -> None:
    if as_json:
        record = {
            "error": refusal.code,
            "category": refusal.category,
            "message": refusal.sentence,
            "advice": refusal.advice,
        }
        print_json({**record, "notices": notices} if notices else record, sys.stderr)
    else:
        say(f"error: {refusal.code}: {refusal.sentence}", sys.stderr)
        say(refusal.advice, sys.stderr)

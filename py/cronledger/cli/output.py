"""Results as JSON or as aligned text. Users' text never reaches the terminal as control codes."""

import codecs
import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain, islice
from typing import Any, TextIO

from cronledger.model.refusal import Refusal
from cronledger.model.text import UNPRINTABLE, printable

Record = Mapping[str, Any]
# Each heading, with the key to show or a function of the record.
Columns = Mapping[str, str | Callable[[Record], object]]

_ROWS_MEASURED = 2000  # so that a long list streams


def say(line: str = "", file: TextIO | None = None) -> None:
    print(printable(line), file=file)


def log_printer() -> Callable[[bytes], None]:
    """A task's output goes to a pipe as it is, and to a terminal without its control codes."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def show(data: bytes) -> None:
        if sys.stdout.isatty():
            parts = re.split(r"([\n\t])", decoder.decode(data))
            sys.stdout.write("".join(part if part in "\n\t" else printable(part) for part in parts))
        else:
            sys.stdout.buffer.write(data)
        sys.stdout.flush()

    return show


def print_json(record: Record, file: TextIO | None = None) -> None:
    text = json.dumps(record, ensure_ascii=False)
    print(UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text), file=file)


def print_result(record: Record, *lines: str, as_json: bool) -> None:
    if as_json:
        print_json(record)
    else:
        for line in lines:
            say(line)


def print_list(records: Iterable[Record], columns: Columns, *, as_json: bool) -> None:
    if as_json:
        for record in records:
            print_json(record)
        return
    rows = (
        [record[shown] if isinstance(shown, str) else shown(record) for shown in columns.values()]
        for record in records
    )
    # The first row is fetched before the heading is printed, so a refusal stands alone.
    print_table(chain([list(columns)], rows))


def print_table(rows: Iterable[Sequence[object]], file: TextIO | None = None) -> None:
    """Columns line up by their width on a terminal, where a Chinese character takes two cells."""
    cells = ([_cell(value) for value in row] for row in rows)
    measured = list(islice(cells, _ROWS_MEASURED))
    widths = [max(map(_width, column)) for column in zip(*measured, strict=True)]
    for row in chain(measured, cells):
        padded = (
            text + " " * (width - _width(text)) for text, width in zip(row, widths, strict=True)
        )
        print("  ".join(padded).rstrip(), file=file)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        value = ", ".join(value)
    return "" if value is None else printable(str(value))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def utc_text(instant: datetime) -> str:
    return instant.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def time_column(key: str) -> Callable[[Record], str]:
    return lambda record: utc_text(datetime.fromtimestamp(record[key] / 1000, UTC))


def counted(count: int, noun: str) -> str:
    return (
        f"{count:,} {noun}"
        if count == 1
        else f"{count:,} {noun}{'es' * noun.endswith('ch') or 's'}"
    )


def print_refusal(refusal: Refusal, *, as_json: bool) -> None:
    if as_json:
        record = {"error": refusal.code, "message": refusal.sentence, "advice": refusal.advice}
        print_json(record, sys.stderr)
    else:
        say(f"error: {refusal.code}: {refusal.sentence}", sys.stderr)
        say(refusal.advice, sys.stderr)

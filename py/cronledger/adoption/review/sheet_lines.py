"""The form that all sheets share: `# field: value` lines, then a word and an id for each row."""

import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from cronledger.model.errors.catalog import Listed
from cronledger.model.errors.refusal import Refusal

_HEADER_LINE = re.compile(r"#\s*(\w+)\s*:\s*(\S+)")
_DECISION_LINE = re.compile(r"(\w+)\s+(-?\d{1,19})\s*(?:#.*?(?:\[([0-9a-f]{8})\])?)?")


class SheetLines(NamedTuple):
    header: dict[str, str]
    dispositions: dict[int, str]
    fingerprints: dict[int, str]


def read_lines(path: Path, form: str, fields: Sequence[str], words: Sequence[str]) -> SheetLines:
    # Only comments hold anything but ASCII, so an editor's choice of encoding cannot matter.
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        return _parse(lines, form, fields, words)


def _parse(
    lines: Iterable[str], form: str, fields: Sequence[str], words: Sequence[str]
) -> SheetLines:
    sheet, invalid_line = SheetLines({}, {}, {}), None
    for number, raw in enumerate(lines, 1):
        line = raw.strip().lower()
        if pinned := _HEADER_LINE.fullmatch(line):
            # The first counts: a later one is somebody's remark.
            sheet.header.setdefault(pinned[1], pinned[2])
        elif (decision := _DECISION_LINE.fullmatch(line)) and decision[1] in words:
            row_id = int(decision[2])
            if row_id in sheet.dispositions:
                raise Refusal("sheet_decision_repeated", line=number, row=row_id)
            sheet.dispositions[row_id] = sys.intern(decision[1])  # one copy of each word
            if decision[3]:
                sheet.fingerprints[row_id] = decision[3]
        elif line and not line.startswith("#"):
            invalid_line = invalid_line or number
    for field in ("sheet", *fields):
        if field not in sheet.header or sheet.header["sheet"] != form:
            raise Refusal("sheet_header_invalid", field=field)
    if invalid_line:
        raise Refusal("sheet_line_invalid", line=invalid_line, words=Listed(words))
    return sheet

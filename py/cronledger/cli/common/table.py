"""Aligned text. Widths are counted as on a terminal, where a Chinese character takes two cells."""

import shutil
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import TextIO

from cronledger.model.text import printable

_ROWS_MEASURED = 2000  # so that a long list streams
_GAP = "  "
_NARROWEST = 8
_INVISIBLE = ("Mn", "Me", "Cf")  # combining marks, joiners and the like
_WIDE = ("W", "F")


def print_table(
    rows: Iterable[Sequence[object]], file: TextIO | None = None, *, elastic: Sequence[int] = ()
) -> None:
    """Prints aligned rows, and cuts the elastic columns to fit the terminal or 80 cells."""
    cells = ([_cell(value) for value in row] for row in rows)
    measured = list(islice(cells, _ROWS_MEASURED))
    widths = [max(map(width_of, column)) for column in zip(*measured, strict=True)]
    room = shutil.get_terminal_size().columns - len(_GAP) * (len(widths) - 1)
    if len(measured) == _ROWS_MEASURED:
        room -= 2  # numbers further down may have more digits
    while elastic and sum(widths) > room:
        widest = max(elastic, key=lambda place: widths[place])
        if widths[widest] <= _NARROWEST:
            break
        widths[widest] -= 1
    for row in chain(measured, cells):
        for place in elastic:
            row[place] = _cut(row[place], widths[place])
        padded = (
            text + " " * (width - width_of(text)) for text, width in zip(row, widths, strict=True)
        )
        print(_GAP.join(padded).rstrip(), file=file)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        value = ", ".join(value)
    return "" if value is None else printable(str(value))


def _cut(text: str, width: int) -> str:
    if width_of(text) <= width:
        return text
    text = text[:width]
    while width_of(text) >= width:
        text = text[:-1]
    return f"{text}…"


def width_of(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_width_of_character, text))


def _width_of_character(character: str) -> int:
    if unicodedata.category(character) in _INVISIBLE:
        return 0
    return 2 if unicodedata.east_asian_width(character) in _WIDE else 1

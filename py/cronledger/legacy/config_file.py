"""The variables that a config.sh exports, as far as they can be known without running it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cronledger.model.canonical import is_storable

# Up to the end of a line that is not inside quotes.
_STATEMENT = re.compile(
    r"""(?: (?<!\S)\#[^\n]* | '[^']*' | "(?:[^"\\]|\\.)*+" | \\. | [^\n] )*+\n?""",
    re.VERBOSE | re.DOTALL,
)
_LITERAL_PART = r"""[^\s|&;<>(){$`\\'"]+|\\.|'[^']*'|"(?:[^"$`\\]|\\.)*+\""""
_ASSIGNMENT = re.compile(r"(export[ \t]+)?([A-Za-z_][A-Za-z0-9_]*)\+?=")
_LITERAL = re.compile(rf"((?:{_LITERAL_PART})*+)[ \t]*;?[ \t]*(?:(?<=[ \t;])#.*)?", re.DOTALL)
_HOME = re.compile(r"""^~|^[^'"]*:~""")
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]*['"]?(\w+)""")
_OPENS = re.compile(r"(?:^|[;&|])\s*(?:if|case|for|while|until)\s|(?<![$\w])\{(?=\s|$)")
_CLOSES = re.compile(r"(?:^|;)\s*(?:fi|esac|done|\})(?=[\s;]|$)")


class Line(NamedTuple):
    number: int
    name: str | None
    value: str | None = None
    left_because: str | None = None


def read_config(path: Path) -> list[Line]:
    """Each line that is not blank or a comment. Those with a value are in effect at the end."""
    lines = list(_lines(path.read_text("utf-8-sig", errors="surrogateescape")))
    last = {line.name: line.number for line in lines}
    replaced = {"value": None, "left_because": "a later line sets it again"}
    return [
        Line(**{**line._asdict(), **replaced})
        if line.value and last[line.name] > line.number
        else line
        for line in lines
    ]


def _lines(text: str) -> Iterator[Line]:
    number, depth, end_of_document = 1, 0, None
    for statement in _STATEMENT.findall(text):
        start, number, statement = number, number + statement.count("\n"), statement.strip()
        if end_of_document:
            end_of_document = None if statement == end_of_document else end_of_document
        elif statement and not statement.startswith("#"):
            line = _line(start, statement, depth > 0)
            yield line
            if line.name is None:
                depth += len(_OPENS.findall(statement)) - len(_CLOSES.findall(statement))
                end_of_document = (found := _HERE_DOCUMENT.search(statement)) and found[1]


def _line(number: int, statement: str, is_nested: bool) -> Line:
    assignment = _ASSIGNMENT.match(statement)
    if not assignment:
        return Line(number, None, left_because="not an export")
    literal = _LITERAL.fullmatch(statement, assignment.end())
    value = literal and re.sub(_LITERAL_PART, _unquote, literal[1], flags=re.DOTALL)
    faults = {
        "not exported": not assignment[1],
        "inside a condition, loop or function": is_nested,
        "not one literal value": not literal or "+=" in assignment[0] or _HOME.match(literal[1]),
        "empty": not value,
        "not UTF-8": not is_storable(value or ""),
    }
    fault = next((fault for fault, applies in faults.items() if applies), None)
    return Line(number, assignment[2], None if fault else value, fault)


def _unquote(found: re.Match[str]) -> str:
    part = found[0]
    if part[0] == '"':
        return re.sub(r'\\([$`"\\])|\\\n', lambda escape: escape[1] or "", part[1:-1])
    if part[0] == "\\":
        return part[1].strip("\n")
    return part[1:-1] if part[0] == "'" else part

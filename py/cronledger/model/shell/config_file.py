"""The variables that a config.sh exports, as far as they can be known without running it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cronledger.model.canonical import is_storable
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal

# Up to the end of a line that is not inside quotes.
_STATEMENT = re.compile(
    r"""(?> (?<!\S)\#[^\n]* | '[^']*' | "(?>[^"\\]|\\.)*+" | \\. | [^\n] )*+\n?""",
    re.VERBOSE | re.DOTALL,
)
_LITERAL_PART = r"""[^\s|&;<>(){$`\\'"]+|\\.|'[^']*'|"(?>[^"$`\\]|\\.)*+\""""
_ASSIGNMENT = re.compile(r"(export[ \t]+)?([A-Za-z_][A-Za-z0-9_]*)\+?=")
_LITERAL = re.compile(rf"((?>{_LITERAL_PART})*+)[ \t]*+;?[ \t]*+(?:(?<=[ \t;])#.*)?", re.DOTALL)
_HOME = re.compile(r"""^~|^[^'"]*:~""")
_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"(?>[^"\\]|\\.)*+"|\\.|(?<!\S)#[^\n]*""", re.DOTALL)
_UNSET = re.compile(r"unset[ \t]+(\w+)")
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]*['"]?(\w+)""")
_OPENS = re.compile(r"(?:^|[;&|])\s*(?:if|case|for|while|until)\s|(?<![$\w])\{(?=\s|$)")
_QUOTED_PART = r"""'[^']*'|"(?>[^"\\]|\\.)*+"|\\."""
_ANY_ASSIGNMENT = re.compile(
    rf"""(?<!\S)#[^\n]*|{_QUOTED_PART}"""
    rf"""|(?<![^\s;&|(])([A-Za-z_]\w*+)\+?=((?>{_QUOTED_PART}|\$\([^)]*\)|[^\s;&|()'"\\])++)""",
    re.DOTALL | re.ASCII,
)
_EXPANSION = re.compile(
    r"('[^']*'|\\.)|\$\{\w+:?[-=]([^}]*)\}|\$\([^)]*\)|\$\{[^}]*\}|\$\w+|`[^`]*`"
)
_CLOSES = re.compile(r"(?:^|;)\s*(?:fi|esac|done|\})(?=[\s;]|$)")


class Line(NamedTuple):
    number: int
    name: str | None
    value: str | None = None
    left_because: Phrase | None = None
    literal: str | None = None  # what it surely sets, also if that is empty or not exported


def config_lines(text: str, path: Path | str) -> list[Line]:
    if "\0" in text:
        raise Refusal("config_not_text", path=path)
    lines = list(_lines(text))
    last = {line.name: line.number for line in lines}
    return [
        line._replace(value=None, left_because=Phrase("left_set_again"))
        if line.value and last[line.name] > line.number
        else line
        for line in lines
    ]


def assignments(text: str) -> dict[str, str | None]:
    """Each name that is set, with its last value, or None if only a shell could tell."""
    return {line.name: line.literal for line in _lines(text) if line.name}


def written_values(text: str) -> Iterator[tuple[str, str]]:
    """Every assignment, wherever it stands. A line end takes the place of what is computed."""
    for name, word in _ANY_ASSIGNMENT.findall(text):
        if name:
            written = _EXPANSION.sub(lambda found: found[1] or f"\n{found[2] or ''}\n", word)
            yield name, re.sub(_QUOTED_PART, _unquote, written, flags=re.DOTALL)


def start_of_statement(text: str, line: int) -> int:
    """The line from which quotes or backslashes lead on to this one."""
    start = 1
    for whole in _STATEMENT.findall(text):
        if start + whole.removesuffix("\n").count("\n") >= line:
            return start
        start += whole.count("\n")
    return line


def _lines(text: str) -> Iterator[Line]:
    number, depth = 1, 0
    end_of_document: str | None = None
    for whole in _STATEMENT.findall(text):
        start, statement = number, whole.strip()
        number += whole.count("\n")
        if end_of_document:
            if statement == end_of_document:
                end_of_document = None
            yield Line(start, None, left_because=Phrase("left_in_here_document"))
        elif statement and not statement.startswith("#"):
            line = _line(start, statement, depth > 0)
            yield line
            if line.left_because:  # a quote that was never closed takes the next lines with it
                continued = Phrase("left_continues_line", line=start)
                for more in range(1, statement.count("\n") + 1):
                    yield Line(start + more, None, left_because=continued)
            bare = _QUOTED_OR_COMMENT.sub("", statement)
            depth += len(_OPENS.findall(bare)) - len(_CLOSES.findall(bare))
            if "<<" in bare and (found := _HERE_DOCUMENT.search(statement)):
                end_of_document = found[1]


def _line(number: int, statement: str, is_nested: bool) -> Line:
    assignment = _ASSIGNMENT.match(statement)
    if not assignment:
        unset = _UNSET.match(statement)
        return Line(number, unset[1] if unset else None, left_because=Phrase("left_not_an_export"))
    literal = _LITERAL.fullmatch(statement, assignment.end())
    value = re.sub(_LITERAL_PART, _unquote, literal[1], flags=re.DOTALL) if literal else None
    faults = {
        "left_not_exported": not assignment[1],
        "left_nested": is_nested,
        "left_not_literal": not literal or "+=" in assignment[0] or _HOME.match(literal[1]),
        "left_empty": not value,
        "left_not_utf8": not is_storable(value or ""),
    }
    fault = next((Phrase(key) for key, applies in faults.items() if applies), None)
    is_sure = not (is_nested or faults["left_not_literal"])
    return Line(number, assignment[2], None if fault else value, fault, value if is_sure else None)


def _unquote(found: re.Match[str]) -> str:
    part = found[0]
    if part[0] == '"':
        return re.sub(r'\\([$`"\\])|\\\n', lambda escape: escape[1] or "", part[1:-1])
    if part[0] == "\\":
        return part[1].strip("\n")
    return part[1:-1] if part[0] == "'" else part

"""A script's comments and docstrings, in any of the languages that a task runs.

A stranger wrote the file, and a minified one is a single line. So only patterns that never go back
may run along the whole text. All others get a bounded number of short lines.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

_NEAR = 400  # characters
_MOST_COMMENTS, _MOST_LINES, _MOST_PLACES = 5000, 2000, 200
_COMMENT = re.compile(
    r"""
    \n(?P<indent>[^\S\n]*+)(?P<comment>
        (?:\#|//)[^\n]*
      | /\*.*?(?:\*/(?![0-9])|\Z)
      | [rRuU]?(?P<quotes>"{3}|'{3}).*?(?:(?P=quotes)|\Z)
      | (?::[ ]?|(?<=\n))<<[-\s'"]{0,3}(?P<word>\w{1,20}+|!).*?(?:\n(?P=word)|\Z)
      | :[ ]'[^']*'?
    )
    # A string that begins within a line is passed over, or its end would look like a docstring.
    | "{3}.*?"{3} | '{3}.*?'{3}
    """,
    re.VERBOSE | re.DOTALL,
)
_NO_CODE = re.compile(r"""\s*+(?:['"]use[ ]strict['"];?\s*+)?""")
# A lone star is a mark of the comment, but `*/5` is a field.
_OPENING = re.compile(r"""^\s*(?:[rRuU]?(?:"{3}|'{3})|/\*+!?|//+|#+|\*+(?![/,*]))?\s*""")
_CLOSING = re.compile(r"""(?:\*/(?![0-9])|"{3}|'{3}).*""")
_SIDE_OF_A_BOX = re.compile(r"(?:\s{3}\*|\s#)$")


class CommentLine(NamedTuple):
    text: str  # without the comment's marks
    is_at_top: bool  # no code comes before it


def comment_lines(text: str) -> Iterator[CommentLine]:
    """Leaves out what is indented within the code, since that is about the code."""
    text, room, end, is_at_top = f"\n{text}", _MOST_LINES, 0, True
    for found in islice(_COMMENT.finditer(text), _MOST_COMMENTS):
        is_at_top = is_at_top and bool(_NO_CODE.fullmatch(text, end, found.start()))
        is_at_top, end = is_at_top and bool(found["comment"]), found.end()
        if found["comment"] and (is_at_top or found["indent"] in ("", " ")):
            for line in found["comment"].split("\n", room)[:room]:
                room -= 1
                yield CommentLine(without_marks(line[:_NEAR]), is_at_top)


def without_marks(line: str) -> str:
    bare = _CLOSING.sub("", _OPENING.sub("", line)).rstrip()
    *words, last = bare.split() or [""]
    if f"{last}*/" in line and set(last) == {"*"}:  # `**/` may end a comment, or a fifth field too
        has_five = sum(word[-1] in "0123456789*?" for word in words[-5:]) == 5
        return bare.removesuffix(last).rstrip() if has_five or "/**" in line else bare
    is_boxed = _SIDE_OF_A_BOX.search(bare) and line.lstrip()[0] == bare[-1]
    return bare[:-1].rstrip() if is_boxed else bare


def around(text: str, pattern: str) -> Iterator[tuple[str, str]]:
    """Yields each line in which the pattern is found, cut in two at the start of the match."""
    for found in islice(re.finditer(pattern, text), _MOST_PLACES):
        place = found.start()
        before = text[max(0, place - _NEAR) : place].rpartition("\n")[2]
        yield before, text[place : place + _NEAR].partition("\n")[0]

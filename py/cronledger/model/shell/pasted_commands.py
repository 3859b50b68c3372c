"""Command lines as they arrive from a forum, a chat or a phone's keyboard."""

import re
from collections.abc import Iterator

from cronledger.model.text import INVISIBLE, JS_SPACE, STRAIGHT_QUOTES

_AS_ON_A_KEYBOARD = {
    **{ord(space): " " for space in JS_SPACE if space != "\n"},
    **STRAIGHT_QUOTES,
    **str.maketrans("＃＄｜＼；", "#$|\\;", INVISIBLE),
}
_LINE_END = re.compile("\r\n|[\r\n\u2028\u2029]")
# A quoted # begins no comment, and neither does one inside a word, such as a URL.
_BEFORE_A_COMMENT = re.compile(
    r"""(?: "(?:\\.|[^"\\])*" | '[^']*' | \\. | (?<=[^\s"';])(?:\#|//) | (?!\#|//). )*""",
    re.VERBOSE,
)


def pasted_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each command with the number of its first line, without comments and Markdown's marks."""
    begun, first = "", 1
    for number, line in enumerate([*_LINE_END.split(text), ""], 1):
        line = line.translate(_AS_ON_A_KEYBOARD).rstrip()
        code = _BEFORE_A_COMMENT.match(begun + line)
        assert code
        first = first if begun else number
        command, begun = code[0].strip(), ""
        if command.endswith("\\"):
            begun = command[:-1] + " "
        elif command and not re.fullmatch(r"```\w*", command):
            yield first, re.sub(r"^`+([^`]*)`+$", r"\1", command)

"""The accounts in one variable share a label, so a mark after it says which of them was hidden.

Without that, the line of a second dead account would look like the first one's. No log has marks.
"""

import re
from collections.abc import Iterable

# It has the form of a terminal's code, so that a pattern does not see it.
_MARK = r"\x1b\[=([0-9]{1,9})z"


def account_mark(account_lists: Iterable[str], hidden: bytes) -> bytes:
    wanted = hidden.decode(errors="replace")
    for text in account_lists:
        if (place := text.find(wanted)) >= 0:
            return b"\x1b[=%dz" % (1 + text.count("\n" if "\n" in text.strip() else "&", 0, place))
    return b""


def without_marks(masked: bytes) -> bytes:
    return re.sub(_MARK.encode(), b"", masked)


def with_marks_shown(line: str) -> str:
    """Makes the marks visible, as in `[NAME #12][3]` for the third account."""
    return re.sub(_MARK, r"[\1]", line)

"""Users' text, made safe to put on one line of a terminal or a file."""

import re

# Controls, line separators, direction overrides, and bytes that were not UTF-8.
UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)

"""Users' text: how the panel trims it, and how it is made safe for one line of a terminal."""

import re

# Controls, line separators, direction overrides, and bytes that were not UTF-8.
UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# What ECMAScript's trim() removes.
JS_SPACE = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200B))
)
# What a paste may bring around a value: those, and characters of no width.
PADDING = JS_SPACE + "\u200b\u200c\u200d\u2060\ufeff"


def printable(text: str) -> str:
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)

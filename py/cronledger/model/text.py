"""Users' text: how the panel trims it, and how it is made safe for one line of a terminal."""

import re

# Controls, line separators, direction overrides, and bytes that were not UTF-8.
UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# What ECMAScript's trim() removes.
JS_SPACE = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200B))
)
# What phones, chats and forums slip into a text, or put in the place of its quotes.
INVISIBLE = "\u200b\u200c\u200d\u2060\ufeff"
PADDING = JS_SPACE + INVISIBLE
DOUBLE_QUOTES, SINGLE_QUOTES = "“”„‟＂", "‘’‚‛＇"
STRAIGHT_QUOTES = str.maketrans(
    dict.fromkeys(DOUBLE_QUOTES, '"') | dict.fromkeys(SINGLE_QUOTES, "'")
)


def printable(text: str) -> str:
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)

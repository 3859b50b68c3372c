"""Splitting a message that is longer than its service takes."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from cronledger.model.canonical import digest
from cronledger.model.errors.catalog import Phrase
from cronledger.notifications.send.delivery import Message
from cronledger.notifications.send.table import Rules
from cronledger.notifications.send.templates import as_html

MOST_PARTS = 20  # DingTalk and WeCom take no more in a minute
_COUNTER = f" ({MOST_PARTS}/{MOST_PARTS})"
_BETWEEN = "\n\n"
# What a reader sees as one character: a flag, or a letter or emoji with what modifies or joins it.
_CHARACTER = re.compile(
    "[\U0001f1e6-\U0001f1ff]{2}"
    "|.(?:[\u0300-\u036f\u20e3\ufe0f\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]|\u200d.){0,10}",
    re.DOTALL,
)

_Size = Callable[[str], int]


def _utf16_units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _json_bytes(text: str) -> int:
    """A server in Go writes each of < > & as six bytes."""
    escaped = json.dumps(text, ensure_ascii=False)[1:-1]
    return len(escaped.encode()) + 5 * sum(map(text.count, "<>&"))


_UNITS: dict[str, _Size] = {
    "bytes": lambda text: len(text.encode()),
    "characters": _utf16_units,
    "json": _json_bytes,
    "ascii_json": lambda text: len(json.dumps(text)) - 2,
    "html": lambda text: _utf16_units(as_html(text)),
}


def joined(message: Message) -> str:
    """Puts the title before the content, for a service that has no title."""
    return _BETWEEN.join(filter(str.strip, message))


def parts_of(message: Message, limit: Rules) -> list[Message]:
    """Each has the title, since a bot may admit only messages with its keyword."""
    if not limit:
        return [message]
    size, most = _UNITS[limit["unit"]], limit["text"]
    longest_title = limit.get("title", most)
    if size(joined(message)) <= most and _utf16_units(message.title) <= longest_title:
        return [message]
    title, content = message
    title = next(_pieces(title, most // 4, size), "")
    title = next(_pieces(title, longest_title - len(_COUNTER) - 1, _utf16_units), "")
    if title != message.title:
        title, content = f"{title.rstrip()}…", joined(message)
    room = most - size(title + _COUNTER + _BETWEEN)
    pieces = [piece for piece in _pieces(content, room, size) if piece.strip()]
    if len(pieces) <= 1:
        return [Message(title, "".join(pieces))]
    if len(pieces) > MOST_PARTS:
        note = Phrase("rest_was_cut", count=sum(map(len, pieces[MOST_PARTS - 1 :])))
        pieces[MOST_PARTS - 1 :] = [f"{note.text('zh')}\n{note.text('en')}"]
    return [
        Message(f"{title} ({number}/{len(pieces)})".lstrip(), piece)
        for number, piece in enumerate(pieces, 1)
    ]


def _pieces(text: str, room: int, size: _Size) -> Iterator[str]:
    """They end with a line, unless that line is longer than a piece."""
    piece, used = "", 0
    for line in text.splitlines(keepends=True):
        for bit in [line] if size(line) <= room else _CHARACTER.findall(line):
            needed = size(bit)
            if piece and used + needed > room:
                yield piece
                piece, used = "", 0
            piece, used = piece + bit, used + needed
    if piece:
        yield piece


@dataclass
class SentParts:
    """Knows each part that has arrived by a mark, so that a retry sends only the rest.

    A mark is a digest. If the channel or the text has changed, none fits, and all is sent again.
    """

    channel_version: str = ""
    earlier: Collection[str] = ()
    report: Callable[[str], None] = lambda _: None

    def unsent(self, parts: list[Message], recipient: object = None) -> Iterator[Message]:
        """Yields the parts to send. Each has arrived once the caller comes back for the next."""
        for part in parts:
            mark = digest("part", json.dumps([self.channel_version, recipient, part]))[:8].hex()
            if mark not in self.earlier:
                yield part
                self.report(mark)

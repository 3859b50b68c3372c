"""Finds secrets in output, at a cost that does not grow with their number.

Output is cut into words, and each distinct word is looked up by its grams: every eight bytes in a
row, read as one integer. Only a word with a known gram is examined further.
"""

import re
import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import compress, count
from typing import NamedTuple

from cronledger.runtime.masking.secret_texts import (
    SHORTEST_VALUE,
    TOKEN_CHARACTERS,
    Value,
    is_distinctive,
    phrases_of,
    tokens_of,
)

_GRAM = 8
_MOST_GRAMS = 100_000  # about 7 MiB. With more, only every second or third one is kept.
_MOST_REMEMBERED = 1000
_LONGEST_PART = 2048  # a longer one is found as several that overlap
_ONLY_WORDS = re.sub(f"[^={TOKEN_CHARACTERS}]".encode(), b" ", bytes(range(256)))


class Span(NamedTuple):
    start: int
    end: int
    label: bytes


class Matcher:
    def __init__(self) -> None:
        self.values: set[Value] = set()
        self.size = 0  # of those values
        self.account_lists: dict[bytes, list[str]] = {}  # the values with several, by label
        self._labels: dict[bytes, bytes] = {}  # of each phrase and token
        self._in_order: list[bytes] = []  # the same texts
        self._grams: set[int] = set()
        self._phrases_by_gram: dict[int, list[bytes]] = defaultdict(list)
        self._short_words: list[bytes] = []  # the phrases that have no gram
        self._other_phrases: list[bytes] = []
        self._tokens = bytearray()  # each on a line
        self._token_starts: list[int] = []
        self._token_labels: list[bytes] = []
        self._places: dict[bytes, int] = {}  # what was lately looked for in the tokens

    def add(self, values: Collection[Value]) -> None:
        """Indexes the values. A text that several values have goes by the first one's label."""
        self.values.update(values)
        self.size += sum(len(value.text) for value in values)
        step = 1 + self.size // _MOST_GRAMS
        for value in values:
            label = value.label.encode(errors="replace")
            if "&" in value.text or "\n" in value.text:
                self.account_lists.setdefault(label, []).append(value.text)
            for token in tokens_of(value):
                self._add_token(token.encode(), label, step)
            for phrase in phrases_of(value):
                self._add_phrase(phrase.encode(errors="replace"), label)
        self._in_order = sorted(self._labels)
        self._places.clear()

    def _add_token(self, token: bytes, label: bytes, step: int) -> None:
        if token not in self._labels:
            self._labels[token] = label
            self._token_starts.append(len(self._tokens))
            self._token_labels.append(label)
            self._tokens += token + b"\n"
            last = len(token) - _GRAM
            self._grams.update([_gram_at(token, place) for place in (*range(0, last, step), last)])

    def _add_phrase(self, phrase: bytes, label: bytes) -> None:
        if phrase in self._labels:
            return
        self._labels[phrase] = label
        word = max(phrase.translate(_ONLY_WORDS).split(), key=len, default=b"")
        if len(word) >= _GRAM:
            gram = _gram_at(word, len(word) - _GRAM)  # accounts often begin alike
            self._grams.add(gram)
            self._phrases_by_gram[gram].append(phrase)
        else:
            (self._short_words if word == phrase else self._other_phrases).append(phrase)

    def could_begin_a_secret(self, tail: bytes) -> bool:
        place = bisect_right(self._in_order, tail)
        return place < len(self._in_order) and self._in_order[place].startswith(tail)

    def spans(self, data: bytes, words: bytes) -> Iterator[Span]:
        """Yields where the secrets are, perhaps overlapping. `words` is `distinct_words(data)`."""
        phrases = {phrase for phrase in self._short_words if phrase in words}
        phrases.update(phrase for phrase in self._other_phrases if phrase in data)
        found: dict[bytes, bytes] = {}
        examined_to = 0
        for place, gram in sorted(self._known_grams(words)):
            phrases.update(self._phrases_by_gram.get(gram, ()))
            if place + _GRAM > examined_to:
                part, label, examined_to = self._part_at(words, place)
                if label:
                    found[part] = label
        found |= {phrase: self._labels[phrase] for phrase in phrases}
        for text, label in found.items():
            start = data.find(text)
            while start >= 0:
                yield Span(start, start + len(text), label)
                start = data.find(text, start + len(text))

    def _known_grams(self, words: bytes) -> Iterator[tuple[int, int]]:
        """Yields the place and value of each gram that a secret has. The loops run in C."""
        view = memoryview(words)
        for offset in range(min(_GRAM, len(words) - _GRAM + 1)):
            grams = view[offset : len(words) - (len(words) - offset) % _GRAM].cast("Q")
            is_known = map(self._grams.__contains__, grams)
            for index in compress(count(), is_known):
                yield offset + index * _GRAM, grams[index]

    def _part_at(self, words: bytes, place: int) -> tuple[bytes, bytes | None, int]:
        """Returns the longest part of a token at this place, its label if secret, and its end."""
        token = words[place : place + _LONGEST_PART].partition(b" ")[0].partition(b"=")[0]
        if words[place - 1] in b" =" and token in self._labels:
            return token, self._labels[token], place + len(token)
        at, length = -1, _GRAM - 1
        # Tokens may begin alike, so where one stops matching, another may go on.
        while length < len(token) and (further := self._find(token[: length + 1])) >= 0:
            at = further
            while length < len(token) and token[length] == self._tokens[at + length]:
                length += 1
        if at < 0:
            return b"", None, place
        after = chr(self._tokens[at + length])
        index, start = bisect_right(self._token_starts, at) - 1, place
        while self._tokens[at - 1] == words[start - 1]:  # each ends in what the other lacks
            start, at = start - 1, at - 1
        part, before = words[start : place + length], chr(self._tokens[at - 1])
        is_secret = part in self._labels or is_distinctive(part.decode(), before, after)
        return part, self._token_labels[index] if is_secret else None, place + length

    def _find(self, part: bytes) -> int:
        if part not in self._places:
            if len(self._places) >= _MOST_REMEMBERED:
                self._places.clear()
            self._places[part] = self._tokens.find(part)
        return self._places[part]


def distinct_words(data: bytes) -> bytes:
    """Returns the words that are long enough to be secret, once each and followed by a space."""
    words = set(data.translate(_ONLY_WORDS).split())
    return b" ".join([word for word in words if len(word) >= SHORTEST_VALUE]) + b" "


def _gram_at(text: bytes, place: int) -> int:
    return int.from_bytes(text[place : place + _GRAM], sys.byteorder)

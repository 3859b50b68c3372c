"""Replaces the secrets in one run's output by their labels, however the output is cut up."""

from collections import deque
from collections.abc import Callable, Iterable
from itertools import chain

from cronledger.runtime.masking.accounts import account_mark
from cronledger.runtime.masking.matcher import Matcher, Span, distinct_words
from cronledger.runtime.masking.secret_texts import Value

_LOOK_BACK_BYTES = 512  # for the start of a secret. Before that, its tokens are masked one by one.
_CONTEXT_BYTES = 32
_HARMLESS_BYTES = 3


class Masker:
    """Masks one stream of output. One thread feeds it, and any thread may call `learn`."""

    def __init__(self, given: Callable[[], Matcher]) -> None:
        """`given` is not called until there is output."""
        self._given = given
        self._matchers: list[Matcher] = []  # the given values, and then the learnt ones
        self._news: deque[Value] = deque()
        self._known: set[Value] = set()
        self.late_values: Callable[[], Iterable[Value]] = tuple  # is asked before each piece
        self.marks_accounts = False  # see accounts.py
        self._held = b""
        self._tail_bytes = 0  # those that are held, and any before them that were let go
        # The end of what was passed on, in which a secret may turn out to have begun.
        self._context = b""
        self._last_label = b""  # if nothing has followed it

    def learn(self, values: Iterable[Value]) -> None:
        """Adds values to mask, such as those that the run has fetched or stored."""
        fresh = [value for value in values if value not in self._known]
        self._news.extend(fresh)
        self._known.update(fresh)

    @property
    def holds_little(self) -> bool:
        """Whether the held tail is too short to give a secret away.

        Most letters could begin one.
        """
        return bool(self._held) and self._tail_bytes <= _HARMLESS_BYTES

    def feed(self, data: bytes) -> bytes:
        """Returns the masked output, except a tail that could begin a secret, which is held."""
        return self._mask(data, may_hold=True) if data else b""

    def flush(self, data: bytes = b"") -> bytes:
        """Returns all the output masked, and holds nothing back."""
        return self._mask(data, may_hold=False) if data or self._held else b""

    def take_held(self) -> bytes:
        """Returns the held tail unmasked, for a caller that will feed it again later."""
        held, self._held, self._context, self._last_label = self._held, b"", b"", b""
        return held

    def _mask(self, data: bytes, *, may_hold: bool) -> bytes:
        self._prepare()
        if not any(matcher.values for matcher in self._matchers):
            return data
        text, done = self._context + self._held + data, len(self._context)
        cut = self._start_of_tail(text, done) if may_hold else len(text)
        self._tail_bytes, pieces = len(text) - cut, []
        for start, end, label in self._spans(text):
            if end > done and start < cut:
                if start >= done or label != self._last_label:
                    pieces += [text[done:start], label, self._mark(label, text[start:end])]
                done, self._last_label = end, label
        if cut > done:
            pieces.append(text[done:cut])
            done, self._last_label = cut, b""
        self._held = text[done:]
        self._context = text[max(0, done - _CONTEXT_BYTES) : done].rpartition(b"\n")[2]
        return b"".join(pieces)

    def _mark(self, label: bytes, hidden: bytes) -> bytes:
        if not self.marks_accounts:
            return b""
        lists = (text for each in self._matchers for text in each.account_lists.get(label, ()))
        return account_mark(lists, hidden)

    def _prepare(self) -> None:
        self.learn(self.late_values())
        if not self._matchers:
            self._matchers.append(self._given())
        if self._news:
            news = [self._news.popleft() for _ in range(len(self._news))]
            if fresh := [value for value in news if value not in self._matchers[0].values]:
                if len(self._matchers) == 1:
                    self._matchers.append(Matcher())
                self._matchers[1].add(fresh)

    def _spans(self, text: bytes) -> list[Span]:
        """Returns the secrets' spans in order. Of two that start together, the longer is first."""
        words = distinct_words(text)
        spans = (span for matcher in self._matchers for span in matcher.spans(text, words))
        return sorted(spans, key=lambda span: (span.start, -span.end))

    def _start_of_tail(self, text: bytes, first: int) -> int:
        """Finds the longest tail that could begin a secret.

        One already held may be of any length.
        """
        nearest = max(text.rfind(b"\n") + 1, len(text) - _LOOK_BACK_BYTES)
        earlier = [first] if self._held and first < nearest else []
        for start in chain(earlier, range(nearest, len(text))):
            tail = text[start:]
            for matcher in self._matchers:
                if matcher.could_begin_a_secret(tail):
                    return start
        return len(text)

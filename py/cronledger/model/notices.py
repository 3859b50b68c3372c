"""A sentence about something that was done unasked, such as an upgrade."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from cronledger.model.text import printable

_listener: ContextVar[Callable[[str], None]] = ContextVar("listener")


def print_notice(sentence: str) -> None:
    print(printable(sentence), file=sys.stderr)


def give_notice(sentence: str) -> None:
    """Gives the sentence to the listener, or else prints it on standard error."""
    _listener.get(print_notice)(sentence)


@contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)

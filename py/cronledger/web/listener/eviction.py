"""Choosing which connections to close, so that there is always room for a new one.

A newcomer is never refused for its address: the owner may share that with a script, or with
everybody behind a proxy. What goes is a connection whose client keeps the listener waiting.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from cronledger.web import limits
from cronledger.web.listener.connection import Connection


def overdue(connections: Sequence[Connection], now: float) -> list[Connection]:
    return _waiting(connections, now - limits.ARRIVAL_SECONDS)


def beyond_their_share(connections: Sequence[Connection], now: float) -> Iterator[Connection]:
    """Yields each source's oldest slow connections, beyond the number that it may keep."""
    slow = defaultdict(list)
    for each in _waiting(_without_uploads(connections), now - limits.SLOW_SECONDS):
        slow[each.source].append(each)
    for own in slow.values():
        own.sort(key=lambda each: (not each.is_idle, each.waiting_since))
        yield from own[: -limits.SLOW_CONNECTIONS_OF_A_SOURCE]


def first_to_make_room(connections: Sequence[Connection], now: float) -> Connection | None:
    """Picks the oldest waiting connection of the busiest source with at least an even share."""
    connections = _without_uploads(connections)
    held = Counter(each.source for each in connections)
    candidates = (
        each
        for each in _waiting(connections, now - limits.GRACE_SECONDS)
        if held[each.source] >= len(connections) // len(held)
    )
    return min(candidates, key=lambda each: (-held[each.source], each.waiting_since), default=None)


def busiest_source(connections: Sequence[Connection]) -> str:
    return Counter(each.source for each in connections).most_common(1)[0][0]


def _waiting(connections: Sequence[Connection], since: float) -> list[Connection]:
    return [
        each for each in connections if each.waiting_since <= since and each.waits_for_its_client
    ]


def _without_uploads(connections: Sequence[Connection]) -> list[Connection]:
    """Leaves out the large uploads of a token or a session, which are never closed for room."""
    return [each for each in connections if not (each.incoming and each.incoming.may_be_large)]

"""Which connections must go, so that there is always one for a newcomer.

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
    """Each source keeps its newest slow connections."""
    slow = defaultdict(list)
    for each in _waiting(_without_uploads(connections), now - limits.SLOW_SECONDS):
        slow[each.source].append(each)
    for own in slow.values():
        own.sort(key=lambda each: (not each.is_idle, each.waiting_since))
        yield from own[: -limits.SLOW_CONNECTIONS_OF_A_SOURCE]


def first_to_make_room(connections: Sequence[Connection], now: float) -> Connection | None:
    """The oldest of the source that has most. One with less than an even share loses none."""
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
    """The few large bodies that a token or a session has paid for are never in the way."""
    return [each for each in connections if not (each.arrival and each.arrival.may_be_large)]

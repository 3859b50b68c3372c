"""The one path of daily writes: an audit event, any revisions, and a seal that counts them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cronledger.store.policy import Actor, require_allowed, verdict_of
from cronledger.store.readiness import writing


class _NothingChanged(Exception):
    """Rolls the transaction back."""


@contextmanager
def change_set(actor: Actor, operation: str, target: str) -> Iterator[None]:
    """Write revisions in the block. If there are none, not even the event is kept."""
    with suppress(_NothingChanged), writing(actor.store):
        verdict = verdict_of(actor, "begin_change_set", operation=operation, target=target)
        if verdict["outcome"] == "allowed":
            yield
            if not actor.store.call("seal_change_set", event_id=verdict["event_id"])["revisions"]:
                raise _NothingChanged
    require_allowed(verdict)

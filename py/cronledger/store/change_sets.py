"""The one path of daily writes: an audit event, any revisions, and a seal that counts them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from cronledger.store.base import Row
from cronledger.store.policy import Actor, auditing, performing


class _NothingChanged(Exception):
    """Rolls the transaction back."""


def change_set(actor: Actor, operation: str, target: str) -> AbstractContextManager[Row]:
    """Opens a change set for the block's revisions. If there are none, no event is kept."""
    return change_set_begun_by(actor, "begin_change_set", operation=operation, target=target)


def auditing_code_edits(actor: Actor, target: str) -> AbstractContextManager[None]:
    """Audits the denial if the store finds that the enclosed transaction writes code."""
    return auditing(actor, "edit_keeps_the_code", "code.write", target)


@contextmanager
def change_set_begun_by(
    actor: Actor, routine: str, *, operation: str, **arguments: object
) -> Iterator[Row]:
    """Opens a change set and yields its event, whose `is_kept` later says if anything changed."""
    with (
        suppress(_NothingChanged),
        performing(actor, routine, operation=operation, **arguments) as event,
    ):
        yield event
        seal = actor.store.call("seal_change_set", event_id=event["event_id"])
        event["is_kept"] = bool(seal["revisions"])
        if not event["is_kept"]:
            raise _NothingChanged

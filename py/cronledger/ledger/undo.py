"""Taking a change back. The store decides what that means, and whether it may be done."""

import re
from typing import NamedTuple, TypedDict, cast

from cronledger.ledger.actors import who_is
from cronledger.model.errors.refusal import Refusal
from cronledger.store.change_sets import auditing_code_edits
from cronledger.store.policy import Actor, authorize, perform

_ANY_ID = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
_SHORTEST_ID = 8


class Change(TypedDict):
    event_id: str
    operation: str
    subject: str
    target: str | None
    occurred_at_ms: int
    tasks: int
    settings: int


class Undone(NamedTuple):
    change: Change
    event_id: str  # of the undo, which is a change too


def undo(actor: Actor, event: str | None) -> Undone:
    """Takes back the change that `find_change` finds, whole or not at all."""
    change = find_change(actor, event)
    asked = {"undone_event_id": change["event_id"]}
    operation = "setting.undo" if change["settings"] else "task.undo"
    try:
        with auditing_code_edits(actor, change["event_id"]):
            undoing = perform(actor, "undo_change_set", operation=operation, **asked)
            return Undone(change, undoing["event_id"])
    except Refusal as refusal:
        if refusal.code == "undo_crosses_no_later_change":
            # An error of SQLite's holds only the rule's name.
            details = refusal.details or actor.store.call("undo_obstacle", **asked)
            later_subject = who_is(actor.store, str(details["later_subject"]))
            refusal.details = {**details, "later_subject": later_subject}
        raise


def find_change(actor: Actor, event: str | None) -> Change:
    """Finds a change by the start of its event's id. None means the actor's own last change."""
    if event is None:
        if found := _changes(actor, 1, subject_id=actor.subject_id):
            return found[0]
        raise Refusal("nothing_to_undo", project_id=actor.project_id)
    start = event.lower()
    is_an_id = re.fullmatch(_ANY_ID[: len(start)].replace("x", "[0-9a-f]"), start)
    found = _changes(actor, 2, start) if is_an_id and len(start) >= _SHORTEST_ID else []
    if len(found) != 1:
        raise Refusal("change_ambiguous" if found else "undo_names_a_change")
    return found[0]


def recent_changes(actor: Actor, most: int) -> list[Change]:
    """Lists the changes of tasks and settings, newest first."""
    return _changes(actor, most, only_undoable=True)


def undoing_operations(actor: Actor) -> dict[str, str]:
    """Maps each operation that can be undone to the operation that undoes it."""
    return {row["operation"]: row["undone_by"] for row in actor.store.rows("ways_back")}


def _changes(
    actor: Actor,
    most: int,
    start: str = "",
    *,
    subject_id: str | None = None,
    only_undoable: bool = False,
) -> list[Change]:
    authorize(actor, "audit.read", start)
    rest = _ANY_ID[len(start) :]
    rows = actor.store.rows(
        "changes",
        project_id=actor.project_id,
        first_id=start + rest.replace("x", "0"),
        last_id=start + rest.replace("x", "f"),
        subject_id=subject_id,
        only_undoable=only_undoable,
        most=most,
    )
    return cast(list[Change], list(rows))

"""Enabling, disabling, archiving and restoring tasks. The store knows what each one means."""

from typing import NamedTuple

from cronledger.store.change_sets import change_set
from cronledger.store.policy import Actor
from cronledger.tasks.read import TaskSummary, audit_target, authorize_selection, chosen, keys_json
from cronledger.tasks.selection import Selection


class StateChange(NamedTuple):
    changed: list[TaskSummary]  # as they were before
    unchanged: list[TaskSummary]
    event_id: str | None  # if any was changed


def change_states(actor: Actor, change: str, selection: Selection) -> StateChange:
    """Changes the state of all the selected tasks under one audit event, or of none."""
    operation = f"task.{change}"
    authorize_selection(actor, operation, selection)
    tasks = chosen(actor, selection, archived=change == "restore")
    with change_set(actor, operation, audit_target(tasks)) as event:
        rows = actor.store.rows(
            "change_task_states", change=change, task_keys_json=keys_json(tasks)
        )
        changed = {row["task_key"] for row in rows}
    return StateChange(
        [task for task in tasks if task.key in changed],
        [task for task in tasks if task.key not in changed],
        event["event_id"] if event["is_kept"] else None,
    )

"""The tasks that missed a run while no scheduler was up, and starting or dismissing them."""

from collections.abc import Sequence
from typing import TypedDict

from cronledger.model.canonical import canonical_json
from cronledger.runs.queue import LAST_RUN_ID, LiveRun
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize, perform, require_allowed, verdict_of
from cronledger.store.readiness import writing
from cronledger.store.targets import named
from cronledger.tasks.selection import keys_of


class MissedTask(TypedDict):
    id: str
    handle: str
    name: str
    due_at_ms: int  # of the first run that it missed


def missed_tasks(
    actor: Actor, names: Sequence[str] = (), *, most: int = LAST_RUN_ID
) -> list[MissedTask]:
    """Lists the named tasks that have missed a run, or all of them if none is named."""
    return list(map(_shown, _overdue(actor, "task.read", names, most)))


def start_missed(actor: Actor, names: Sequence[str] = ()) -> list[LiveRun]:
    """Queues one run of each named task that has missed one, or of all if none is named."""
    tasks = {task["task_key"]: task for task in _overdue(actor, "task.start", names)}
    if not tasks:
        return []
    asked = _arguments(list(tasks.values()))
    with writing(actor.store):
        verdict = verdict_of(actor, "start_missed_tasks", operation="task.start", **asked)
        live = list(actor.store.rows("live_runs_of_tasks", **asked))
    require_allowed(verdict)
    return [
        LiveRun(id=run["run_id"], task=task["task_id"], task_name=task["name"], state=run["state"])
        for run in live
        if run["audit_key"] == verdict["audit_key"] and (task := tasks[run["task_key"]])
    ]


def dismiss_missed(actor: Actor, names: Sequence[str] = ()) -> list[MissedTask]:
    if tasks := _overdue(actor, "task.dismiss", names):
        perform(actor, "dismiss_missed_tasks", operation="task.dismiss", **_arguments(tasks))
    return list(map(_shown, tasks))


def _overdue(
    actor: Actor, operation: str, names: Sequence[str], most: int = LAST_RUN_ID
) -> list[Row]:
    authorize(actor, operation, named(names))
    asked = {"task_keys_json": canonical_json(keys_of(actor, names)) if names else None}
    return list(actor.store.rows("overdue_tasks", project_id=actor.project_id, most=most, **asked))


def _arguments(tasks: list[Row]) -> Row:
    return {
        "target": named(task["task_id"] for task in tasks),
        "task_keys_json": canonical_json([task["task_key"] for task in tasks]),
    }


def _shown(task: Row) -> MissedTask:
    return MissedTask(
        id=task["task_id"], handle=task["handle"], name=task["name"], due_at_ms=task["due_at_ms"]
    )

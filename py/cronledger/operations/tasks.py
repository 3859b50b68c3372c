"""Reading tasks, under the policy."""

import json
from collections.abc import Iterator

from cronledger.model.refusal import Refusal
from cronledger.model.revisions import legacy_task_id
from cronledger.model.specs import TaskSpec
from cronledger.model.task_line import format_task_line
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize


def list_tasks(actor: Actor) -> Iterator[Row]:
    """Without their commands."""
    authorize(actor, "task.read")
    for task in actor.store.rows("task_list", project_id=actor.project_id):
        yield {**_heading(task), "schedules": json.loads(task["schedules_json"])}


def show_task(actor: Actor, task_id: str) -> Row:
    """A bare number is a row's id in the panel."""
    authorize(actor, "task.read")
    if task_id.isascii() and task_id.isdigit():
        task_id = legacy_task_id(int(task_id))
    store = actor.store
    with store.snapshot():
        task = store.call("task", project_id=actor.project_id, task_id=task_id)
        if not task:
            raise Refusal("task_unknown", project_id=actor.project_id, task_id=task_id)
        triggers = list(store.rows("task_triggers", task_key=task["task_key"]))
    return {
        **_heading(task),
        "project": task["project_id"],
        "command": format_task_line(TaskSpec.from_json(task["spec_json"]).invocation),
        "spec": json.loads(task["spec_json"]),
        "triggers": list(map(_trigger, triggers)),
        **{key: task[key] for key in ("mutation_id", "batch_id", "created_by", "created_at_ms")},
    }


def _heading(task: Row) -> Row:
    return {
        "id": task["task_id"],
        "name": task["name"],
        "enabled": bool(task["enabled"]),
        "held": bool(task["held"]),
        "revision": task["revision"],
        "subscription": task["subscription_id"],
        "labels": json.loads(task["labels_json"]),
        "content_digest": task["content_digest"],
    }


def _trigger(trigger: Row) -> Row:
    shown = ("kind", "expression", "timezone", "misfire_policy", "revision", "task_revision")
    return {
        "id": trigger["trigger_id"],
        "enabled": bool(trigger["enabled"]),
        **{key: trigger[key] for key in (*shown, "mutation_id", "content_digest")},
    }

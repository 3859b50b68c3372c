"""Reading tasks, under the policy."""

import json
from collections import defaultdict
from collections.abc import Iterator

from cronledger.model.refusal import Refusal
from cronledger.model.revisions import legacy_task_id
from cronledger.model.specs import TaskSpec
from cronledger.model.task_line import format_task_line
from cronledger.runtime.scheduler import next_instant_ms
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize

ARCHIVED_LABEL = "cronledger/archived"


def full_task_id(task_id: str) -> str:
    """A bare number is a row's id in the panel."""
    return legacy_task_id(task_id) if task_id.isascii() and task_id.isdigit() else task_id


def list_tasks(actor: Actor) -> Iterator[Row]:
    """Without their commands."""
    authorize(actor, "task.read")
    now = actor.store.now_ms() // 1000
    for task in actor.store.rows("task_list", project_id=actor.project_id):
        schedules = json.loads(task["schedules_json"])
        may_fire = task["enabled"] and not task["held"]
        coming = (next_instant_ms(text, zone, now) for text, zone in schedules if text and may_fire)
        yield {
            **_heading(task),
            "schedules": [text or "@boot" for text, _ in schedules],
            "timezone": next((zone for _, zone in schedules if zone), None),
            "next_at_ms": min(filter(None, coming), default=None),
            "last_state": task["last_state"],
        }


def find_task(actor: Actor, task_id: str) -> tuple[Row, list[Row]]:
    """Its head, and its triggers'."""
    store, task_id = actor.store, full_task_id(task_id)
    with store.snapshot():
        task = store.call("task", project_id=actor.project_id, task_id=task_id)
        if not task:
            raise Refusal("task_unknown", project_id=actor.project_id, task_id=task_id)
        return task, list(store.rows("task_triggers", task_key=task["task_key"]))


def task_history(actor: Actor, task_id: str) -> Iterator[Row]:
    """Who made each revision, and the names of what it changed. No command is shown."""
    authorize(actor, "task.read")
    task, _ = find_task(actor, task_id)
    triggers = defaultdict(list)
    for trigger in actor.store.rows("trigger_history", task_key=task["task_key"]):
        triggers[trigger["task_revision"]].append((trigger["enabled"], trigger["spec_json"]))
    before: Row = {}
    for revision in actor.store.rows("task_history", **task):
        parts = {key: revision[key] for key in ("name", "enabled")} | json.loads(
            revision["spec_json"]
        )
        parts |= {"labels": revision["labels_json"], "environment": revision["recipe_json"]}
        parts["triggers"] = triggers[revision["revision"]]
        shown = ("revision", "operation", "name", "created_by", "created_at_ms", "content_digest")
        changed = [key for key in before if before[key] != parts[key]]
        yield {key: revision[key] for key in shown} | {"changed": changed}
        before = parts


def show_task(actor: Actor, task_id: str) -> Row:
    authorize(actor, "task.read")
    task, triggers = find_task(actor, task_id)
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
        "archived": json.loads(task["labels_json"]).get(ARCHIVED_LABEL) == "true",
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

"""Reading tasks, under the policy."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypedDict

from cronledger.model.scripts import lacks_its_script
from cronledger.model.shell.task_line import format_task_line
from cronledger.model.specs import TaskSpec
from cronledger.runtime.node.scheduler import next_instant_ms
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize
from cronledger.tasks.labels import (
    KEPT_FOR_TRIGGERS,
    TIMEZONE_LABEL,
    Labels,
    visible,
)
from cronledger.tasks.selection import Selection, keys_of, matching

_EVERY_TASK = Selection()


class TaskHeading(TypedDict):
    id: str
    number: int
    name: str
    enabled: bool
    archived: bool
    held: bool
    revision: int
    subscription: int | None
    labels: Labels
    content_digest: str
    timezone: str | None


class ListedTask(TaskHeading):
    handle: str  # the shortest way to name it
    schedules: list[str]
    next_at_ms: int | None
    last_state: str | None
    failing: bool


class Trigger(TypedDict):
    id: str
    enabled: bool
    kind: str
    expression: str | None
    timezone: str | None
    misfire_policy: str | None
    revision: int
    task_revision: int
    mutation_id: str
    content_digest: str


class Task(TaskHeading):
    project: str
    command: str
    spec: dict[str, Any]
    triggers: list[Trigger]
    mutation_id: str
    batch_id: str
    created_by: str
    created_at_ms: int


class TaskRevision(TypedDict):
    revision: int
    operation: str
    name: str
    created_by: str
    created_at_ms: int
    content_digest: str
    changed: list[str]


def list_tasks(
    actor: Actor, selection: Selection = _EVERY_TASK, *, archived: bool | None = None
) -> Iterator[ListedTask]:
    """Without their commands."""
    authorize(actor, "task.read")
    now = actor.store.now_ms() // 1000
    for task in matching(actor, selection, archived=archived):
        schedules = json.loads(task["schedules_json"])
        yield {
            **_heading(task, [zone for _, zone in schedules]),
            "handle": task["handle"],
            "schedules": [text or "@boot" for text, _ in schedules],
            "next_at_ms": next_due_ms(schedules, now) if task["runnable"] else None,
            "last_state": task["last_state"],
            "failing": bool(task["failing"]),
        }


def next_due_ms(schedules: Iterable[tuple[str | None, str]], now: int) -> int | None:
    """The earliest of a task's schedules, each an expression and a zone. `now` is in seconds."""
    coming = (next_instant_ms(text, zone, now) for text, zone in schedules if text)
    return min(filter(None, coming), default=None)


def find_task(actor: Actor, task_id: str) -> tuple[Row, list[Row]]:
    """Its head, and its triggers'. It may be named by its id, its number or its name."""
    store = actor.store
    with store.snapshot():
        (key,) = keys_of(actor, [task_id])
        task = store.call("task", project_id=actor.project_id, task_key=key)
        return task, list(store.rows("task_triggers", task_key=key))


def task_history(actor: Actor, task_id: str) -> Iterator[TaskRevision]:
    """Who made each revision, and the names of what it changed. No command is shown."""
    authorize(actor, "task.read")
    task, _ = find_task(actor, task_id)
    triggers = defaultdict(list)
    for trigger in actor.store.rows("trigger_history", task_key=task["task_key"]):
        triggers[trigger["task_revision"]].append((trigger["enabled"], trigger["spec_json"]))
    before: Row = {}
    for revision in actor.store.rows("task_history", **task):
        labels = json.loads(revision["labels_json"])
        kept_for_triggers = [labels.get(key) for key in KEPT_FOR_TRIGGERS]
        parts = {
            "name": revision["name"],
            "enabled": revision["enabled"],
            **json.loads(revision["spec_json"]),
            "labels": visible(labels),
            "environment": revision["recipe_json"],
            "triggers": (triggers[revision["revision"]], kept_for_triggers),
        }
        yield {
            "revision": revision["revision"],
            "operation": revision["operation"],
            "name": revision["name"],
            "created_by": revision["created_by"],
            "created_at_ms": revision["created_at_ms"],
            "content_digest": revision["content_digest"],
            "changed": [key for key in before if before[key] != parts[key]],
        }
        before = parts


def show_task(actor: Actor, task_id: str) -> Task:
    authorize(actor, "task.read")
    task, triggers = find_task(actor, task_id)
    return {
        **_heading(task, [each["timezone"] for each in triggers if each["enabled"]]),
        "project": task["project_id"],
        "command": format_task_line(TaskSpec.from_json(task["spec_json"]).invocation),
        "spec": json.loads(task["spec_json"]),
        "triggers": list(map(_trigger, triggers)),
        "mutation_id": task["mutation_id"],
        "batch_id": task["batch_id"],
        "created_by": task["created_by"],
        "created_at_ms": task["created_at_ms"],
    }


def script_is_missing(actor: Actor, task_id: str, scripts: Path | None) -> bool:
    task, _ = find_task(actor, task_id)
    return lacks_its_script(TaskSpec.from_json(task["spec_json"]), scripts)


def _heading(task: Row, zones: list[str | None]) -> TaskHeading:
    labels = json.loads(task["labels_json"])
    return {
        "id": task["task_id"],
        "number": task["number"],
        "name": task["name"],
        "enabled": bool(task["enabled"]),
        "archived": bool(task["archived"]),
        "held": bool(task["held"]),
        "revision": task["revision"],
        "subscription": task["subscription_id"],
        "labels": visible(labels),
        "content_digest": task["content_digest"],
        "timezone": next(filter(None, zones), labels.get(TIMEZONE_LABEL)),
    }


def _trigger(trigger: Row) -> Trigger:
    return {
        "id": trigger["trigger_id"],
        "enabled": bool(trigger["enabled"]),
        "kind": trigger["kind"],
        "expression": trigger["expression"],
        "timezone": trigger["timezone"],
        "misfire_policy": trigger["misfire_policy"],
        "revision": trigger["revision"],
        "task_revision": trigger["task_revision"],
        "mutation_id": trigger["mutation_id"],
        "content_digest": trigger["content_digest"],
    }

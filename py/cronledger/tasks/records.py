"""A task as the commands' JSON has it."""

import json
from collections.abc import Iterator
from typing import Any, TypedDict, cast

from cronledger.ledger.actors import RunAct, run_act
from cronledger.settings.values import project_pattern
from cronledger.store.policy import Actor, authorize
from cronledger.tasks.edit import definition_of
from cronledger.tasks.history import revisions_of
from cronledger.tasks.labels import FAIL_ON_LABEL, Labels, visible
from cronledger.tasks.read import TaskSummary, find_task, one_task, sandbox_of
from cronledger.tasks.sequels import sequels_of

_KEY_OF_FIELD = {
    "state": "enabled",
    **dict.fromkeys(("schedules", "timezone", "misfire_policy"), "triggers"),
    **dict.fromkeys(("pinned", "notify"), "labels"),
    "retry_delay": "retry_delay_ms",
    "before_hook": "beforeHook",
    "after_hook": "afterHook",
    "work_dir": "workDir",
    "log_name": "logName",
}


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
    follows: str | None  # the id of the task whose success starts it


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


class Task(TaskHeading, RunAct):
    project: str
    command: str
    sandbox: str | None
    fail_on: str | None  # its own pattern, or `off`
    project_fail_on: str | None  # which holds if it has none
    spec: dict[str, Any]
    triggers: list[Trigger]
    misfire: str  # skip, fire_once, or default for the Project's setting
    dead_schedules: list[str]
    retries: int  # its own, or else its Project's
    retry_delay_ms: int
    follows_an_archived_task: bool
    followers: list[str]  # their ids
    mutation_id: str
    batch_id: str
    created_by: str
    created_at_ms: int


class TaskRevision(RunAct):
    revision: int
    operation: str
    name: str
    created_by: str
    created_at_ms: int
    content_digest: str
    changed: list[str]


def listed_task(task: TaskSummary, now_ms: int) -> ListedTask:
    """Returns a task's record for a list, without its command."""
    return {
        **_heading(task),
        "handle": task.handle,
        "schedules": task.schedules,
        "next_at_ms": task.next_run_ms(now_ms),
        "last_state": task.last_state,
        "failing": bool(task.failing),
    }


def show_task(actor: Actor, name: str) -> Task:
    authorize(actor, "task.read", name)
    with actor.store.snapshot():
        task = one_task(actor, name)
        head, triggers = find_task(actor, name)
        sequels = sequels_of(actor, task)
    return {
        **_heading(task),
        **run_act(actor.store, head["created_by"]),
        "project": actor.project_id,
        "sandbox": sandbox_of(actor, task),
        "fail_on": task.labels.get(FAIL_ON_LABEL),
        "project_fail_on": project_pattern(actor),
        "command": task.command,
        "spec": json.loads(task.spec_json),
        "triggers": [cast(Trigger, row | {"enabled": bool(row["enabled"])}) for row in triggers],
        "misfire": definition_of(head, triggers).misfire,
        "dead_schedules": task.dead_schedules(actor.store.now_ms()),
        "retries": sequels.retries,
        "retry_delay_ms": sequels.retry_delay_ms,
        "follows_an_archived_task": bool(sequels.followed and sequels.followed.archived),
        "followers": [each.id for each in sequels.followers],
        "mutation_id": head["mutation_id"],
        "batch_id": head["batch_id"],
        "created_by": head["created_by"],
        "created_at_ms": head["created_at_ms"],
    }


def _heading(task: TaskSummary) -> TaskHeading:
    return {
        "id": task.id,
        "number": task.number,
        "name": task.name,
        "enabled": bool(task.enabled),
        "archived": bool(task.archived),
        "held": bool(task.held),
        "revision": task.revision,
        "subscription": task.subscription,
        "labels": visible(task.labels),
        "content_digest": task.content_digest,
        "timezone": task.timezone,
        "follows": task.followed_id,
    }


def history_records(actor: Actor, name: str) -> Iterator[TaskRevision]:
    """Lists who made each revision, and which keys of `show_task` it changed."""
    for revision in revisions_of(actor, name):
        keys = (_KEY_OF_FIELD.get(field, field) for field in revision.changes)
        is_archiving = "archived" in revision.changes.get("state", ())
        yield {
            **revision.act,
            "revision": revision.revision,
            "operation": revision.operation,
            "name": revision.fields["name"],
            "created_by": revision.created_by,
            "created_at_ms": revision.created_at_ms,
            "content_digest": revision.content_digest,
            "changed": ["archived"] if is_archiving else list(dict.fromkeys(keys)),
        }

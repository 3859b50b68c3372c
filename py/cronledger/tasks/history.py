"""The one history of a task: its revisions as a person would type them, and bringing one back."""

import json
from collections import defaultdict
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from cronledger.ledger.actors import RunAct, run_act
from cronledger.model.errors.refusal import Refusal
from cronledger.model.shell.task_line import format_task_line
from cronledger.model.units.duration import format_duration
from cronledger.store.base import Row
from cronledger.store.change_sets import auditing_code_edits, change_set
from cronledger.store.policy import Actor, authorize
from cronledger.tasks.edit import Definition, definition_of, planned_triggers, put_task
from cronledger.tasks.labels import (
    ARCHIVED_LABEL,
    FAIL_ON_LABEL,
    FOLLOWS_LABEL,
    NO_NOTIFY_LABEL,
    PINNED_LABEL,
    RETRIES_LABEL,
    RETRY_DELAY_LABEL,
    SANDBOX_LABEL,
    TIMEZONE_LABEL,
    listed_labels,
)
from cronledger.tasks.read import find_task, one_task


class Revision(NamedTuple):
    revision: int
    event_id: str
    operation: str
    created_by: str
    act: RunAct
    created_at_ms: int
    content_digest: str
    fields: dict[str, str]  # each as the text of a form
    changes: dict[str, tuple[str, str]]  # those that differ from the revision before
    definition: Definition

    @property
    def code(self) -> object:
        """What the view task_code compares, so that a page offers no edit that would be refused."""
        task = self.definition
        sandbox = {key: text for key, text in task.labels.items() if key.startswith(SANDBOX_LABEL)}
        return task.spec._replace(overlap=""), sandbox


def revisions_of(actor: Actor, task_id: str) -> list[Revision]:
    """Lists a task's revisions, oldest first."""
    authorize(actor, "task.read", task_id)
    task, _ = find_task(actor, task_id)
    pinning: dict[int, list[Row]] = defaultdict(list)
    for trigger in actor.store.rows("trigger_history", task_key=task["task_key"]):
        pinning[trigger["task_revision"]].append(trigger)
    handle_of = cache(lambda followed_id: followed_id and one_task(actor, followed_id).handle)
    found: list[Revision] = []
    for row in actor.store.rows("task_history", **task):
        definition = definition_of(row, pinning[row["revision"]])
        fields = _fields(definition) | {"environment": _environment(row["recipe_json"])}
        fields["follows"] = handle_of(definition.labels.get(FOLLOWS_LABEL, ""))
        before = found[-1].fields if found else fields
        found.append(
            Revision(
                revision=row["revision"],
                event_id=row["batch_id"],
                operation=row["operation"],
                created_by=row["created_by"],
                act=run_act(actor.store, row["created_by"]),
                created_at_ms=row["created_at_ms"],
                content_digest=row["content_digest"],
                fields=fields,
                changes={
                    key: (before[key], fields[key]) for key in fields if before[key] != fields[key]
                },
                definition=definition,
            )
        )
    return found


def bring_back(actor: Actor, task_id: str, revision: int, after_revision: int) -> str | None:
    """Saves an old revision as a new one, and returns the event's id, or None if it is equal.

    Whether the task is enabled or shut in stays as it is.
    """
    authorize(actor, "task.edit", task_id)
    known = {each.revision: each.definition for each in revisions_of(actor, task_id)}
    if revision not in known:
        raise Refusal("task_revision_unknown", revision=revision)
    old, now = known[revision], known[max(known)]
    labels = {key: old.labels[key] for key in old.labels.keys() - {ARCHIVED_LABEL, SANDBOX_LABEL}}
    # What a script wrote goes back into that script's sandbox.
    is_by_a_script = "/" in old.labels.get(SANDBOX_LABEL, "")
    if sandbox := (old if is_by_a_script else now).labels.get(SANDBOX_LABEL):
        labels[SANDBOX_LABEL] = sandbox
    task_id = find_task(actor, task_id)[0]["task_id"]
    triggers = planned_triggers(actor, task_id, [spec for is_on, spec in old.triggers if is_on])
    wanted = replace(old, enabled=now.enabled, labels=labels, triggers=triggers)
    if wanted == now:
        return None
    with auditing_code_edits(actor, task_id), change_set(actor, "task.edit", task_id) as event:
        put_task(actor, task_id, after_revision, wanted)
    return str(event["event_id"])


def _fields(task: Definition) -> dict[str, str]:
    spec, labels = task.spec, task.labels
    triggers = [trigger for is_on, trigger in task.triggers if is_on]
    cron = next((trigger for trigger in triggers if trigger.kind == "cron"), None)
    state = "enabled" if task.enabled else "disabled"
    delay_ms = labels.get(RETRY_DELAY_LABEL)
    return {
        "name": task.name,
        "command": format_task_line(spec.invocation),
        "schedules": "\n".join(trigger.expression or "@boot" for trigger in triggers),
        "timezone": (cron.timezone if cron else labels.get(TIMEZONE_LABEL)) or "",
        "misfire_policy": task.misfire,
        "overlap": spec.overlap,
        "retries": labels.get(RETRIES_LABEL, ""),
        "retry_delay": format_duration(int(delay_ms)) if delay_ms else "",
        "before_hook": spec.before_hook or "",
        "after_hook": spec.after_hook or "",
        "work_dir": spec.work_dir or "",
        "log_name": spec.log_name or "",
        "fail_on": labels.get(FAIL_ON_LABEL, ""),
        "labels": "\n".join(listed_labels(labels)),
        "pinned": "on" if PINNED_LABEL in labels else "",
        "notify": "" if NO_NOTIFY_LABEL in labels else "on",
        "state": "archived" if ARCHIVED_LABEL in labels else state,
    }


def _environment(recipe_json: str) -> str:
    """Returns the secret to which a migration of Envs bound the task."""
    return str(json.loads(recipe_json)["secretRef"] or "")

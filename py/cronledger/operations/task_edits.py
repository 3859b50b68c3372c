"""Adding and editing tasks. Each change is a new revision of the task and of its triggers."""

import json
import re
import secrets
from dataclasses import dataclass, field, replace
from typing import Any

from cronledger.legacy.panel import DEFAULT_TIMEZONE
from cronledger.model.canonical import canonical_json
from cronledger.model.cron import CronError, parse_cron
from cronledger.model.refusal import Refusal
from cronledger.model.specs import TaskSpec, TriggerSpec
from cronledger.model.task_line import TaskLineError, format_task_line, parse_command
from cronledger.model.timezones import timezone_named
from cronledger.operations.tasks import ARCHIVED_LABEL, find_task
from cronledger.store.policy import Actor, authorize, perform

_TEXT_FIELDS = ("before_hook", "after_hook", "work_dir", "log_name")


@dataclass(frozen=True)
class Changes:
    """None leaves a thing as it is. An empty text clears it."""

    name: str | None = None
    command: str | None = None
    schedules: tuple[str, ...] = ()
    timezone: str | None = None
    misfire_policy: str | None = None
    overlap: str | None = None
    before_hook: str | None = None
    after_hook: str | None = None
    work_dir: str | None = None
    log_name: str | None = None
    labels: tuple[str, ...] = ()
    enabled: bool | None = None


@dataclass(frozen=True)
class _Definition:
    name: str = ""
    enabled: bool = True
    labels: dict[str, str] = field(default_factory=dict)
    spec: TaskSpec | None = None
    triggers: list[tuple[bool, TriggerSpec]] = field(default_factory=list)


def add_task(actor: Actor, task_id: str | None, changes: Changes) -> str:
    authorize(actor, "task.add")
    task_id = task_id or _id_for(changes.name or "")
    _revise(actor, "task.add", task_id, 0, _changed(actor, _Definition(), changes))
    return task_id


def edit_task(actor: Actor, task_id: str, changes: Changes, operation: str = "task.edit") -> bool:
    """Whether anything was different."""
    authorize(actor, operation)
    task, triggers = find_task(actor, task_id)
    columns = ("kind", "expression", "timezone", "misfire_policy")
    before = _Definition(
        task["name"],
        bool(task["enabled"]),
        json.loads(task["labels_json"]),
        TaskSpec.from_json(task["spec_json"]),
        [
            (bool(each["enabled"]), TriggerSpec(*map(each.__getitem__, columns)))
            for each in triggers
        ],
    )
    after = _changed(actor, before, changes)
    if operation == "task.archive":
        after = replace(after, enabled=False, labels=after.labels | {ARCHIVED_LABEL: "true"})
    if after != before:
        _revise(actor, operation, task["task_id"], task["revision"], after)
    return after != before


def _revise(actor: Actor, operation: str, task_id: str, revision: int, task: _Definition) -> None:
    assert task.spec
    perform(
        actor,
        "revise_task",
        operation=operation,
        task_id=task_id,
        after_revision=revision,
        name=task.name,
        enabled=task.enabled,
        labels_json=canonical_json(task.labels),
        spec_json=task.spec.to_json(),
        triggers_json=canonical_json([(on, spec.to_json()) for on, spec in task.triggers]),
    )


def _id_for(name: str) -> str:
    slug = "-".join(re.findall("[a-z0-9]+", name.lower()))[:64]
    return slug if name.isascii() and slug[:1].isalpha() else f"task-{secrets.token_hex(3)}"


def _changed(actor: Actor, before: _Definition, changes: Changes) -> _Definition:
    pairs = (label.partition("=") for label in changes.labels if label)
    return _Definition(
        before.name if changes.name is None else changes.name,
        before.enabled if changes.enabled is None else changes.enabled,
        {key: value for key, _, value in pairs} if changes.labels else before.labels,
        _spec(before.spec, changes),
        _triggers(actor, before.triggers, changes),
    )


def _spec(before: TaskSpec | None, changes: Changes) -> TaskSpec:
    texts: dict[str, Any] = {
        name: getattr(before, name, None)
        if (text := getattr(changes, name)) is None
        else text or None
        for name in _TEXT_FIELDS
    }
    line = (
        format_task_line(before.invocation)
        if before and changes.command is None
        else changes.command
    )
    try:
        invocation = parse_command(
            line or "", has_hooks=bool(texts["before_hook"] or texts["after_hook"])
        )
    except TaskLineError as error:
        raise Refusal("command_invalid", cause=error) from None
    return TaskSpec(invocation, changes.overlap or (before.overlap if before else "skip"), **texts)


def _triggers(
    actor: Actor, before: list[tuple[bool, TriggerSpec]], changes: Changes
) -> list[tuple[bool, TriggerSpec]]:
    """A trigger keeps its number, so one that is no longer wanted is turned off."""
    if not (changes.schedules or changes.timezone or changes.misfire_policy):
        return before
    usual = next((spec for _, spec in before if spec.kind == "cron"), None)
    if usual is None:
        known = actor.store.call("project_timezone", project_id=actor.project_id)
        usual = TriggerSpec("cron", None, known.get("timezone", DEFAULT_TIMEZONE), "skip")
    zone = timezone_named(changes.timezone).key if changes.timezone else usual.timezone
    policy = changes.misfire_policy or usual.misfire_policy

    wanted = []
    for text in changes.schedules or [spec.expression or "@boot" for on, spec in before if on]:
        try:
            if text == "@boot":
                wanted.append((True, TriggerSpec("boot")))
            elif text != "@once":
                wanted.append(
                    (True, TriggerSpec("cron", parse_cron(text).expression, zone, policy))
                )
        except CronError as error:
            raise Refusal("schedule_invalid", cause=error) from None
    return wanted + [(False, spec) for _, spec in before[len(wanted) :]]

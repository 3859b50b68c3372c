"""Adding and editing tasks. Each change is a new revision of the task and of its triggers."""

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cronledger.model.canonical import canonical_json
from cronledger.model.cron import CronError, parse_cron
from cronledger.model.errors.refusal import Refusal
from cronledger.model.shell.task_line import (
    TaskLineError,
    format_task_line,
    is_task_line,
    parse_typed_command,
)
from cronledger.model.specs import Invocation, TaskSpec, TriggerSpec
from cronledger.model.syntax import faulty_line
from cronledger.model.units.timezones import timezone_named
from cronledger.runtime.fail_on.patterns import checked_pattern
from cronledger.settings.values import project_zone
from cronledger.store.base import Row
from cronledger.store.change_sets import auditing_code_edits, change_set
from cronledger.store.policy import Actor, authorize, sandbox_of_caller
from cronledger.store.targets import named
from cronledger.tasks.labels import (
    BARE_COMMAND_LABEL,
    DEFAULT_MISFIRE,
    DROPPED_WORDS_LABEL,
    FAIL_ON_LABEL,
    MISFIRE_LABEL,
    NO_NOTIFY_LABEL,
    PINNED_LABEL,
    SANDBOX_LABEL,
    TIMEZONE_LABEL,
    Labels,
    relabelled,
    with_listed_labels,
)
from cronledger.tasks.read import find_task
from cronledger.tasks.sequels import with_sequels

Triggers = list[tuple[bool, TriggerSpec]]  # each with whether it is on


@dataclass(frozen=True)
class Changes:
    """The fields to set in a task. None leaves a field as it is, and an empty text clears it."""

    name: str | None = None
    command: str | None = None
    schedules: tuple[str, ...] = ()
    timezone: str | None = None
    misfire_policy: str | None = None
    overlap: str | None = None
    retries: str | None = None
    retry_delay: str | None = None
    follows: str | None = None  # a task's id, number or name
    before_hook: str | None = None
    after_hook: str | None = None
    work_dir: str | None = None
    log_name: str | None = None
    fail_on: str | None = None  # cleared, it is the Project's
    labels: tuple[str, ...] = ()
    enabled: bool | None = None
    pinned: bool | None = None
    notify: bool | None = None
    sandbox: bool | None = None
    listed_labels: tuple[str, ...] | None = None  # whole words, whose order is kept
    keeps_bare_command: bool = False  # to be shown with no `task` in front, if it came so
    after_revision: int | None = None  # the one that was looked at. A newer one is a conflict.


@dataclass(frozen=True)
class Definition:
    name: str = ""
    enabled: bool = True
    labels: Labels = field(default_factory=dict)
    spec: TaskSpec = TaskSpec(Invocation("direct", ""), "skip")  # noqa: RUF009
    triggers: Triggers = field(default_factory=list)

    @property
    def misfire(self) -> str:
        """The task's own choice, or DEFAULT_MISFIRE."""
        if any(on and spec.misfire_policy == "fire_once" for on, spec in self.triggers):
            return "fire_once"
        return self.labels.get(MISFIRE_LABEL) or DEFAULT_MISFIRE


def add_task(actor: Actor, task_id: str | None, changes: Changes) -> str:
    authorize(actor, "task.add", task_id or changes.name)
    task_id = task_id or _id_for(changes.name or "")
    task = _changed(actor, task_id, Definition(), changes)
    with change_set(actor, "task.add", task_id):
        put_task(actor, task_id, 0, task)
    return task_id


def edit_task(actor: Actor, task_id: str, changes: Changes) -> str | None:
    return edit_tasks(actor, {task_id: changes})


def edit_tasks(actor: Actor, edits: Mapping[str, Changes]) -> str | None:
    """Edits tasks in one change set, and returns its event's id, or None if nothing differed."""
    authorize(actor, "task.edit", named(edits))
    revised = []
    for task_id, changes in edits.items():
        task, triggers = find_task(actor, task_id)
        before = definition_of(task, triggers)
        if (after := _changed(actor, task["task_id"], before, changes)) != before:
            revised.append((task["task_id"], changes.after_revision or task["revision"], after))
    if not revised:
        return None
    target = named(task_id for task_id, _, _ in revised)
    with auditing_code_edits(actor, target), change_set(actor, "task.edit", target) as event:
        for task_id, revision, after in revised:
            put_task(actor, task_id, revision, after)
    return str(event["event_id"])


def definition_of(task: Row, triggers: list[Row]) -> Definition:
    return Definition(
        task["name"],
        bool(task["enabled"]),
        json.loads(task["labels_json"]),
        TaskSpec.from_json(task["spec_json"]),
        list(map(_trigger, triggers)),
    )


def planned_triggers(
    actor: Actor,
    task_id: str,
    wanted: Sequence[TriggerSpec] | None,
    timezone: str | None = None,
    misfire_policy: str | None = None,
    *,
    first_timezone: str | None = None,
) -> Triggers:
    """Asks the store for the task's triggers, with its defaults filled in and the rest turned off.

    With nothing wanted, the schedules stay. `first_timezone` is for a task that never had a zone.
    """
    listed = [(each.expression, each.timezone, each.misfire_policy) for each in wanted or ()]
    rows = actor.store.rows(
        "planned_triggers",
        project_id=actor.project_id,
        task_id=task_id,
        wanted_json=None if wanted is None else canonical_json(listed),
        timezone=timezone,
        misfire_policy=misfire_policy,
        first_timezone=first_timezone or project_zone(actor).key,
    )
    return list(map(_trigger, rows))


def _trigger(row: Row) -> tuple[bool, TriggerSpec]:
    spec = TriggerSpec(row["kind"], row["expression"], row["timezone"], row["misfire_policy"])
    return bool(row["enabled"]), spec


def put_task(actor: Actor, task_id: str, after_revision: int, task: Definition) -> None:
    actor.store.call(
        "put_task",
        task_id=task_id,
        after_revision=after_revision,
        name=task.name,
        enabled=task.enabled,
        labels_json=canonical_json(task.labels),
        spec_json=task.spec.to_json(),
        triggers_json=canonical_json([(on, spec.to_json()) for on, spec in task.triggers]),
    )


def new_task_id() -> str:
    """Returns a random id, for a task whose name need not be unique."""
    return f"task-{secrets.token_hex(5)}"


def _id_for(name: str) -> str:
    slug = "-".join(re.findall("[a-z0-9]+", name.lower()))[:64]
    return slug if name.isascii() and slug[:1].isalpha() else f"task-{secrets.token_hex(3)}"


def _changed(actor: Actor, task_id: str, before: Definition, changes: Changes) -> Definition:
    labels = _changed_labels(actor, before.labels, changes)
    zone = timezone_named(changes.timezone).key if changes.timezone else None
    triggers, misfire = before.triggers, changes.misfire_policy
    if changes.schedules or zone or misfire:
        wanted = _wanted(changes.schedules) if changes.schedules else None
        policy = "skip" if misfire == DEFAULT_MISFIRE else misfire
        triggers = planned_triggers(actor, task_id, wanted, zone, policy)
    for label, value in ((TIMEZONE_LABEL, zone), (MISFIRE_LABEL, misfire)):
        if value:
            labels[label] = value
    if misfire == DEFAULT_MISFIRE:
        del labels[MISFIRE_LABEL]
        # Also in those that are off, since a later schedule takes after them.
        triggers = [
            (on, spec._replace(misfire_policy="skip") if spec.kind == "cron" else spec)
            for on, spec in triggers
        ]
    if any(on and spec.kind == "cron" for on, spec in triggers):
        labels.pop(TIMEZONE_LABEL, None)
        if labels.get(MISFIRE_LABEL) != "skip":
            labels.pop(MISFIRE_LABEL, None)

    return Definition(
        before.name if changes.name is None else changes.name,
        before.enabled if changes.enabled is None else changes.enabled,
        labels,
        _spec(before.spec, changes),
        triggers,
    )


def _changed_labels(actor: Actor, before: Labels, changes: Changes) -> Labels:
    labels = relabelled(before, changes.labels) if changes.labels else dict(before)
    if changes.listed_labels is not None:
        labels = with_listed_labels(labels, changes.listed_labels)
    labels = with_sequels(actor, labels, changes.retries, changes.retry_delay, changes.follows)
    if changes.command is not None:
        labels.pop(BARE_COMMAND_LABEL, None)
        labels.pop(DROPPED_WORDS_LABEL, None)
        if changes.keeps_bare_command and not is_task_line(changes.command.strip()):
            labels[BARE_COMMAND_LABEL] = "true"
    if changes.fail_on:
        labels[FAIL_ON_LABEL] = checked_pattern(changes.fail_on)
    elif changes.fail_on is not None:
        labels.pop(FAIL_ON_LABEL, None)
    if changes.pinned:
        labels[PINNED_LABEL] = "true"
    elif changes.pinned is False:
        labels.pop(PINNED_LABEL, None)
    if changes.notify:
        labels.pop(NO_NOTIFY_LABEL, None)
    elif changes.notify is False:
        labels[NO_NOTIFY_LABEL] = "true"

    if sandbox := sandbox_of_caller(actor):
        labels[SANDBOX_LABEL] = sandbox
    elif changes.sandbox is False:
        labels[SANDBOX_LABEL] = "none"
    elif changes.sandbox and labels.get(SANDBOX_LABEL, "none") == "none":
        labels[SANDBOX_LABEL] = "own"
    return labels


def _spec(before: TaskSpec, changes: Changes) -> TaskSpec:
    spec = TaskSpec(
        before.invocation,
        changes.overlap or before.overlap,
        _text(before.before_hook, changes.before_hook),
        _text(before.after_hook, changes.after_hook),
        _text(before.work_dir, changes.work_dir),
        _text(before.log_name, changes.log_name),
    )
    for field_name in ("before_hook", "after_hook"):
        text = getattr(spec, field_name)
        if text and text != getattr(before, field_name) and (number := faulty_line("", text)):
            raise Refusal("own_hook_syntax_error", field=field_name, line=number)
    line = changes.command
    if line is None:
        # Hooks need a shell, so their coming or going is the one other reason to read the line.
        if before.invocation.command and spec.has_hooks == before.has_hooks:
            return spec
        line = format_task_line(before.invocation)
    try:
        return spec._replace(invocation=parse_typed_command(line, has_hooks=spec.has_hooks))
    except TaskLineError as error:
        raise Refusal("command_invalid", cause=error) from None


def _text(before: str | None, given: str | None) -> str | None:
    if given is None:
        return before
    return given or None


def _wanted(schedules: Sequence[str]) -> list[TriggerSpec]:
    try:
        return [
            TriggerSpec("boot")
            if text == "@boot"
            else TriggerSpec("cron", parse_cron(text).expression)
            for text in schedules
            if text != "@once"
        ]
    except CronError as error:
        raise Refusal("schedule_invalid", cause=error) from None

"""What a Crontabs row would become, and whatever stands in the way."""

import json
import re
from functools import lru_cache
from typing import Any, NamedTuple

from cronledger.model.canonical import canonical_json, is_storable
from cronledger.model.cron import CronError, parse_cron
from cronledger.model.shell.task_line import TaskLineError, drops_words, parse_command
from cronledger.model.specs import Invocation, TaskSpec, TriggerSpec
from cronledger.model.text import JS_SPACE
from cronledger.panel.ql_rows import NotCarried, is_ql_line, public_line
from cronledger.panel.reader import Crontab
from cronledger.tasks.labels import DROPPED_WORDS_LABEL, PINNED_LABEL

LOSSLESS = "lossless"
NEEDS_SHELL = "requires_shell_compatibility"
NEEDS_PERSON = "requires_manual_action"
MALFORMED = "malformed"

# Worst first.
CLASS_OF_REASON = {
    "legacy_id_invalid": MALFORMED,
    "command_invalid": MALFORMED,
    "name_invalid": MALFORMED,
    "legacy_field_invalid": MALFORMED,
    "schedule_invalid": MALFORMED,
    "extra_schedules_invalid": MALFORMED,
    "panel_command_unsupported": NEEDS_PERSON,
    "system_task_requires_review": NEEDS_PERSON,
    "subscription_binding_requires_mapping": NEEDS_PERSON,
    "shell_syntax": NEEDS_SHELL,
    "task_hooks": NEEDS_SHELL,
}

AWAITS_CONSENT = "`adopt --all` takes it"
NOT_CRON = ("@once", "@boot")
MAX_TEXT_BYTES = 64 * 1024
MAX_EXTRA_SCHEDULES = 64
MAX_NAME_LENGTH = 255
MAX_LEGACY_ID = 2**53 - 1  # the panel's own ids are JavaScript numbers

_NOT_IN_A_NAME = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff]")

# Each reason that applies, with a phrase that says more. A phrase never quotes a command.
Reasons = dict[str, str]


class Candidate(NamedTuple):
    """Holds the command, so it goes to the store and nowhere else."""

    labels_json: str
    enabled: bool
    spec: TaskSpec


class Assessment(NamedTuple):
    name: str
    row_class: str
    reasons: Reasons
    triggers: list[TriggerSpec]  # those that could be read
    candidate: Candidate | None  # none for a malformed row, or a `ql` command that stays


def classify(
    row: Crontab, timezone: str, map_subscriptions: bool = False, take_ql: bool = False
) -> Assessment:
    reasons: Reasons = {}
    if not 1 <= row.id <= MAX_LEGACY_ID:
        reasons["legacy_id_invalid"] = ""
    name = _name(row, reasons)
    triggers, overlap, timing_reasons = _timing(
        row.schedule, row.extra_schedules, row.allow_multiple_instances, timezone
    )
    labels_json, enabled, marking_reasons = _marking(
        row.labels, row.is_pinned, row.is_disabled, row.is_system
    )
    if timing_reasons or marking_reasons:
        reasons |= timing_reasons | marking_reasons
    spec = _spec(row, overlap, take_ql, reasons)
    if row.sub_id and not isinstance(row.sub_id, int):
        reasons["legacy_field_invalid"] = "sub_id"
    elif row.sub_id and not map_subscriptions:
        reasons["subscription_binding_requires_mapping"] = ""

    row_class = LOSSLESS
    if reasons:
        reasons = {reason: reasons[reason] for reason in CLASS_OF_REASON if reason in reasons}
        row_class = CLASS_OF_REASON[next(iter(reasons))]
    if row_class == MALFORMED or spec is None or labels_json is None:
        return Assessment(name, row_class, reasons, triggers, None)
    if spec.invocation.kind == "direct" and drops_words(row.command):
        labels_json = canonical_json(json.loads(labels_json) | {DROPPED_WORDS_LABEL: "true"})
    return Assessment(name, row_class, reasons, triggers, Candidate(labels_json, enabled, spec))


# Rows repeat these two groups of columns, so each is judged once.


@lru_cache(maxsize=2048)
def _timing(
    schedule: Any, extra_column: Any, several_instances: Any, timezone: str
) -> tuple[list[TriggerSpec], str, Reasons]:
    reasons: Reasons = {}
    extras = extra_schedules(extra_column)
    triggers = _triggers(schedule, extras, timezone, reasons)
    if several_instances is None or _flag(several_instances, "allow_multiple_instances", reasons):
        return triggers, "allow", reasons
    # Only node-schedule kills the old run.
    kills = panel_scheduler(schedule, bool(extras)) == "node-schedule"
    return triggers, "replace" if kills else "skip", reasons


@lru_cache(maxsize=16)
def _marking(
    labels: Any, pinned: Any, disabled: Any, system: Any
) -> tuple[str | None, bool, Reasons]:
    reasons: Reasons = {}
    labels_json = _labels_json(labels, _flag(pinned, "isPinned", reasons))
    if labels_json is None:
        reasons["legacy_field_invalid"] = "labels"
    if _flag(system, "isSystem", reasons):
        reasons["system_task_requires_review"] = ""
    return labels_json, not _flag(disabled, "isDisabled", reasons), reasons


def _name(row: Crontab, reasons: Reasons) -> str:
    name = row.name
    if isinstance(name, str):
        if len(name) > MAX_NAME_LENGTH:
            reasons["name_invalid"] = f"it is over {MAX_NAME_LENGTH} characters"
            return name[:40] + "…"
        if _NOT_IN_A_NAME.search(name):
            reasons["name_invalid"] = "it has a control character, or is not UTF-8"
            return name.encode(errors="surrogateescape").decode(errors="replace")
        if name.strip():
            return name
    elif name is not None:
        reasons["name_invalid"] = "cron_not_text"
    return f"Legacy Crontab {row.id}"


def _flag(value: Any, column: str, reasons: Reasons) -> bool:
    if value not in (None, 0, 1):
        reasons["legacy_field_invalid"] = column
    return bool(value == 1)


def _text_fault(value: Any) -> str | None:
    if not isinstance(value, str):
        return "is not text"
    if value.isprintable() and len(value) <= MAX_TEXT_BYTES // 4:
        return None  # nearly all text, at a glance
    if not is_storable(value):
        return "has a NUL, or is not UTF-8"
    if len(value.encode()) > MAX_TEXT_BYTES:
        return "is over 64 KiB"
    return None


def _optional_text(value: Any, column: str, reasons: Reasons) -> str | None:
    if value is None:
        return None
    if fault := _text_fault(value):
        reasons["legacy_field_invalid"] = f"{column} {fault}"
        return None
    return str(value) if value.strip() else None


def _spec(row: Crontab, overlap: str, take_ql: bool, reasons: Reasons) -> TaskSpec | None:
    before = _optional_text(row.task_before, "task_before", reasons)
    after = _optional_text(row.task_after, "task_after", reasons)
    work_dir = _optional_text(row.work_dir, "work_dir", reasons)
    log_name = _optional_text(row.log_name, "log_name", reasons)
    if before or after:
        reasons["task_hooks"] = ""
    invocation = _invocation(row.command, bool(before or after), take_ql, reasons)
    if invocation is None:
        return None
    return TaskSpec(invocation, overlap, before, after, work_dir, log_name)


def _invocation(
    command: Any, has_hooks: bool, take_ql: bool, reasons: Reasons
) -> Invocation | None:
    if fault := _text_fault(command):
        reasons["command_invalid"] = f"it {fault}"
        return None
    line = command.strip(JS_SPACE)
    try:
        if is_ql_line(line):
            line = public_line(line)
            if not take_ql:
                raise NotCarried(AWAITS_CONSENT)
        invocation = parse_command(line)
    except NotCarried as error:
        reasons["panel_command_unsupported"] = str(error)
        return None
    except TaskLineError as error:
        reasons["command_invalid"] = str(error)
        return None
    if invocation.kind == "shell":
        reasons["shell_syntax"] = ""
    return parse_command(line, has_hooks=True) if has_hooks else invocation


@lru_cache(maxsize=4096)
def panel_scheduler(schedule: Any, has_extras: bool) -> str | None:
    """Who fires the row in the panel's usual image. An outer space counts as a sixth field."""
    if not isinstance(schedule, str) or schedule.strip() in NOT_CRON:
        return None
    return "node-schedule" if has_extras or len(re.split(" +", schedule)) > 5 else "crond"


def _json_list(value: Any) -> list[Any] | None:
    """A JSON column's list. Nothing is an empty list; anything else is None."""
    if value is None or value == "":
        return []
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return None
    if parsed is None:
        return []
    return parsed if isinstance(parsed, list) else None


def _labels_json(labels: Any, pinned: bool) -> str | None:
    listed = _json_list(labels)
    if listed is None or not all(isinstance(label, str) and is_storable(label) for label in listed):
        return None
    label_map = {label: "" for label in listed if label.strip()}
    if pinned:
        label_map[PINNED_LABEL] = "true"
    text = canonical_json(label_map)
    return None if _text_fault(text) else text


def extra_schedules(column: Any) -> list[Any] | None:
    """A row's extra expressions, or None if the column is not a list of schedules."""
    listed = _json_list(column)
    if listed is None:
        return None
    try:
        return [extra["schedule"] for extra in listed]
    except (TypeError, KeyError):
        return None


def _triggers(
    schedule: Any, extras: list[Any] | None, timezone: str, reasons: Reasons
) -> list[TriggerSpec]:
    if extras is None:
        reasons["extra_schedules_invalid"] = "it is not a list of schedules"
    elif len(extras) > MAX_EXTRA_SCHEDULES:
        reasons["extra_schedules_invalid"] = f"a row may have {MAX_EXTRA_SCHEDULES} at most"
        extras = None
    if isinstance(schedule, str) and schedule.strip() in NOT_CRON:
        return [TriggerSpec("boot")] if schedule.strip() == "@boot" else []

    triggers = []
    for position, expression in enumerate([schedule, *(extras or ())]):
        try:
            if not isinstance(expression, str):
                raise CronError("cron_not_text")
            triggers.append(_cron_trigger(expression, timezone))
        except CronError as error:
            reasons["extra_schedules_invalid" if position else "schedule_invalid"] = str(error)
    return triggers


@lru_cache(maxsize=4096)
def _cron_trigger(expression: str, timezone: str) -> TriggerSpec:
    return TriggerSpec("cron", parse_cron(expression).expression, timezone, "skip")

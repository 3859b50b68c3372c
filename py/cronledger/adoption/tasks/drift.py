"""How one adopted row has moved: the panel and the store, each against what was last taken."""

import json
from typing import NamedTuple

from cronledger.adoption.tasks.definition import (
    FieldDigests,
    PanelFields,
    StoredTask,
    definition_of_row,
)
from cronledger.model.shell.downloads import DOWNLOADS_AND_RUNS, downloads_and_runs
from cronledger.model.shell.task_line import format_task_line
from cronledger.model.units.timezones import DEFAULT_TIMEZONE
from cronledger.panel.classify import CLASS_OF_REASON, NEEDS_SHELL, Assessment, classify
from cronledger.panel.ql_rows import is_ql_line
from cronledger.panel.reader import Crontab
from cronledger.store.base import Row

ARCHIVED_HERE = "archived_here"

_UNREADABLE = object()  # an edit's value, which equals nothing that the store can hold
_CODE_FIELDS = {"command", "before_hook", "after_hook"}
_FIELD_OF_REASON = {
    "command_invalid": "command",
    "panel_command_unsupported": "command",
    "name_invalid": "name",
    "schedule_invalid": "schedules",
    "extra_schedules_invalid": "schedules",
    "system_task_requires_review": "isSystem",
}


class Drift(NamedTuple):
    legacy_id: int
    task: StoredTask
    known: FieldDigests  # the row as it was last taken
    source_digest: str | None  # none for a row that is gone
    edits: Row  # each field that the panel has changed, with its value if that can be read
    obstacle: str | None = None  # why the edits may not be taken as they are

    @property
    def fields(self) -> list[str]:
        """The panel's edits that the store lacks."""
        here = self.task.definition._asdict()
        return [name for name in self.edits if name not in here or here[name] != self.edits[name]]

    @property
    def own_fields(self) -> list[str]:
        """What the owner has changed here."""
        here = self.task.definition.digests()
        return [name for name in here if here[name] != self.known[name]]

    @property
    def needs_shell(self) -> bool:
        return CLASS_OF_REASON.get(self.obstacle or "") == NEEDS_SHELL

    @property
    def disables(self) -> bool:
        return "enabled" in self.fields and not self.edits["enabled"]

    def merged(self) -> PanelFields:
        return self.task.definition._replace(**self.edits)


def drift_of_row(origin: Row, ends: list[Row], row: Crontab) -> Drift:
    """`origin` is the row of known_rows, and `ends` its task's first and last revisions."""
    task, known = _stored(origin, ends)
    # No zone is compared, and a subscription's task that is here has been mapped.
    was_ql = is_ql_line(format_task_line(StoredTask.from_row(ends[0]).definition.command))
    assessment = classify(row, DEFAULT_TIMEZONE, map_subscriptions=True, take_ql=was_ql)
    faults = [code for code in assessment.reasons if CLASS_OF_REASON[code] != NEEDS_SHELL]
    if assessment.candidate:
        in_panel = definition_of_row(assessment, assessment.candidate)
        edits = _changed(in_panel, known)
    else:
        edits = {}
        if row.is_disabled == 1:
            disabled = task.definition._replace(enabled=False)
            if "enabled" in _changed(disabled, known):
                edits["enabled"] = False
    for code in faults:  # the detail of an invalid field begins with its column
        field = _FIELD_OF_REASON.get(code) or assessment.reasons[code].partition(" ")[0]
        edits[field] = _UNREADABLE

    drift = Drift(row.id, task, known, row.digest(), edits)
    if task.definition.archived and not origin["is_gone"]:
        return drift._replace(obstacle=ARCHIVED_HERE)
    return drift._replace(obstacle=faults[0] if faults else _doubt(drift, assessment))


def drift_of_lost_row(origin: Row, ends: list[Row]) -> Drift:
    task, known = _stored(origin, ends)
    return Drift(origin["legacy_id"], task, known, None, {"enabled": False, "archived": True})


def _stored(origin: Row, ends: list[Row]) -> tuple[StoredTask, FieldDigests]:
    task = StoredTask.from_row(ends[-1])
    if origin["field_digests_json"]:
        return task, json.loads(origin["field_digests_json"])
    return task, StoredTask.from_row(ends[0]).definition.digests()


def _changed(definition: PanelFields, known: FieldDigests) -> Row:
    digests = definition.digests()
    return {
        name: value for name, value in definition._asdict().items() if digests[name] != known[name]
    }


def _doubt(drift: Drift, assessment: Assessment) -> str | None:
    """New code is checked as a new row is, together with the code that it will run beside."""
    if not any(drift.edits[name] for name in _CODE_FIELDS.intersection(drift.fields)):
        return None
    task = drift.merged()
    code = (task.before_hook, format_task_line(task.command), task.after_hook)
    if downloads_and_runs("\n".join(filter(None, code))):
        return DOWNLOADS_AND_RUNS
    return next(iter(assessment.reasons), None)

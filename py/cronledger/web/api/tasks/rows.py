"""A task in the panel's terms, in and out."""

from typing import Any

from cronledger.model.cron import CronError, parse_cron
from cronledger.runs.log_names import log_file
from cronledger.tasks.edit import Changes
from cronledger.tasks.rows import Query, TaskRow
from cronledger.web.api.common.envelope import iso_time, javascript_time
from cronledger.web.api.common.labels import LABELS
from cronledger.web.api.common.routes import Caller
from cronledger.web.api.common.shapes import (
    MAYBE_TEXT,
    Misshapen,
    cleared_if_null,
    fields,
    list_of,
    number,
    or_null,
    text,
)

NO_NAME = "(no name)"  # a task here must have one
_ABOVE_EVERY_PID = 2**22

REQUIRED = {"command": text, "schedule": text}
OPTIONAL = {
    "name": MAYBE_TEXT,
    "labels": LABELS,
    "sub_id": or_null(number),
    "extra_schedules": or_null(list_of(fields({"schedule": text}, is_open=True))),
    "task_before": MAYBE_TEXT,
    "task_after": MAYBE_TEXT,
    "log_name": MAYBE_TEXT,
    "allow_multiple_instances": or_null(number),
    "work_dir": MAYBE_TEXT,
}


def changes_of(sent: dict[str, Any], before: TaskRow | None = None) -> Changes:
    """What is left out stays as it is."""
    if sent.get("sub_id") not in (None, 0, before.subscription_id if before else None):
        raise Misshapen(("sub_id",), "cannot be set: a pull gives a subscription its tasks")
    known = before.schedules if before else []
    extras = known[1:]
    if "extra_schedules" in sent:
        extras = [extra["schedule"] for extra in sent["extra_schedules"] or ()]
    schedules = [sent["schedule"] if "schedule" in sent else known[0], *extras]
    for place, schedule in enumerate(schedules):
        if schedule not in known:
            _check_schedule(schedule, "extra_schedules" if place else "schedule")

    overlap, several = None, sent.get("allow_multiple_instances")
    allowed_several = before is not None and before.spec.overlap == "allow"
    if several is not None and bool(several) != allowed_several:
        overlap = "allow" if several else "skip"
    name = None
    if before is None or "name" in sent:
        name = (sent.get("name") or "").strip() or NO_NAME
    is_its_usual_log = before is not None and sent.get("log_name") == before.log_folder
    return Changes(
        name=name,
        command=sent.get("command"),
        schedules=tuple(schedules),
        overlap=overlap,
        before_hook=cleared_if_null(sent, "task_before"),
        after_hook=cleared_if_null(sent, "task_after"),
        work_dir=cleared_if_null(sent, "work_dir"),
        log_name=None if is_its_usual_log else cleared_if_null(sent, "log_name"),
        listed_labels=tuple(sent["labels"] or ()) if "labels" in sent else None,
        keeps_bare_command=True,
    )


def _check_schedule(schedule: str, key: str) -> None:
    try:
        if "?" in schedule:  # which the panel would not take back
            raise CronError("cron_has_question_mark")
        if schedule not in ("@once", "@boot"):
            parse_cron(schedule)
    except CronError as error:
        raise Misshapen((key,), f"is no schedule: {error}") from None


def search_for(search: str | None) -> Query:
    prefix, colon, rest = (search or "").partition(":")
    if colon and prefix in ("name", "command", "schedule"):
        return Query(search=rest, search_in=prefix)
    return Query(search=search)


def pid_of(run_id: int) -> int:
    """Not a real one, which a client might signal."""
    return _ABOVE_EVERY_PID + run_id


def shown(caller: Caller, task: TaskRow) -> dict[str, Any]:
    log_path, started, seconds = "", task.started_at_ms or 0, 0
    if task.run_id:
        log_path = f"{task.log_folder}/{log_file(task.run_id, started, caller.zone)}"
    if task.finished_at_ms:
        seconds = max(1, (task.finished_at_ms - started) // 1000)
    return {
        "id": task.number,
        "name": None if task.name == NO_NAME else task.name,
        "command": task.command,
        "schedule": task.schedules[0],
        "timestamp": javascript_time(task.added_at_ms, caller.zone),
        "saved": True,
        "status": task.status,
        "isSystem": 0,
        "pid": pid_of(task.run_id) if task.run_id else None,
        "isDisabled": int(not task.enabled),
        "isPinned": int(task.pinned),
        "log_path": log_path,
        "labels": task.labels,
        "last_running_time": seconds,
        "last_execution_time": started // 1000,
        "sub_id": task.subscription_id,
        "extra_schedules": [{"schedule": extra} for extra in task.schedules[1:]] or None,
        "task_before": task.spec.before_hook,
        "task_after": task.spec.after_hook,
        "log_name": task.log_folder,
        "allow_multiple_instances": int(task.spec.overlap == "allow"),
        "work_dir": task.spec.work_dir,
        "createdAt": iso_time(task.added_at_ms),
        "updatedAt": iso_time(task.revised_at_ms),
    }

"""A task in the panel's terms, in and out."""

from typing import Any

from cronledger.model.cron import CronError, parse_cron
from cronledger.model.log_names import log_file, log_folder
from cronledger.runs.queue import start_tasks, stop_tasks
from cronledger.tasks.edit import Changes, add_task, edit_task, new_task_id
from cronledger.tasks.labels import BARE_COMMAND_LABEL
from cronledger.tasks.read import Order, TaskSummary, list_tasks, one_task, task_numbered
from cronledger.tasks.selection import Selection
from cronledger.tasks.states import change_states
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
STATUS = {"running": 0, "idle": 1, "disabled": 2, "queued": 3}
USUAL_ORDER = Order(pinned_first=True, as_the_panel=True)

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


def add(caller: Caller, sent: dict[str, Any]) -> dict[str, Any]:
    task_id = add_task(caller.actor, new_task_id(), _changes_of(sent))
    return shown(caller, one_task(caller.actor, task_id))


def edit(caller: Caller, sent: dict[str, Any]) -> dict[str, Any]:
    before = task_numbered(caller.actor, sent["id"])
    edit_task(caller.actor, before.id, _changes_of(sent, before))
    return shown(caller, task_numbered(caller.actor, before.number))


def act(caller: Caller, action: str, numbers: list[int]) -> None:
    """Enable, disable, archive, run or stop them."""
    selection = Selection(numbers=tuple(numbers))
    if action == "run":
        start_tasks(caller.actor, selection)
    elif action == "stop":
        stop_tasks(caller.actor, selection)
    else:
        change_states(caller.actor, action, selection)


def _changes_of(sent: dict[str, Any], before: TaskSummary | None = None) -> Changes:
    """Turns a request into changes. A field that is left out stays as it is."""
    if sent.get("sub_id") not in (None, 0, before.subscription if before else None):
        raise Misshapen(("sub_id",), "cannot be set: a pull gives a subscription its tasks")
    known = _schedules(before) if before else []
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
    command = sent.get("command")
    is_its_usual_log = before is not None and sent.get("log_name") == log_folder_of(before)
    return Changes(
        name=name,
        # An adopted line that is sent back as it was keeps the panel's meaning.
        command=None if before and command == command_of(before) else command,
        schedules=() if schedules == known else tuple(schedules),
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


def search_for(search: str | None) -> Selection:
    """Turns a search into a selection. A prefix such as `name:` confines it to that field."""
    search_in: tuple[str, ...] = ("name", "command", "schedule")
    prefix, colon, rest = (search or "").partition(":")
    if colon and prefix in search_in:
        search, search_in = rest, (prefix,)
    return Selection(search=search, search_in=search_in, has_wildcards=True)


def listed(caller: Caller, selection: Selection) -> list[TaskSummary]:
    return list(list_tasks(caller.actor, selection, USUAL_ORDER))


def log_folder_of(task: TaskSummary) -> str:
    spec = task.spec
    return log_folder(spec.log_name, spec.invocation.command, task.number)


def _schedules(task: TaskSummary) -> list[str]:
    return task.schedules or ["@once"]


def command_of(task: TaskSummary) -> str:
    """Returns the command, with no `task` in front if that is how a client sent it."""
    is_bare = BARE_COMMAND_LABEL in task.labels or task.command.startswith("task ql ")
    return task.command.removeprefix("task ") if is_bare else task.command


def pid_of(run_id: int) -> int:
    """Returns a made-up process id, since a client might signal a real one."""
    return _ABOVE_EVERY_PID + run_id


def shown(caller: Caller, task: TaskSummary) -> dict[str, Any]:
    log_path, started, seconds = "", task.started_at_ms or 0, 0
    spec, (schedule, *extras) = task.spec, _schedules(task)
    folder = log_folder(spec.log_name, spec.invocation.command, task.number)
    if task.run_id:
        log_path = f"{folder}/{log_file(task.run_id, started, caller.zone)}"
    if task.finished_at_ms:
        seconds = max(1, (task.finished_at_ms - started) // 1000)
    return {
        "id": task.number,
        "name": None if task.name == NO_NAME else task.name,
        "command": command_of(task),
        "schedule": schedule,
        "timestamp": javascript_time(task.added_at_ms, caller.zone),
        "saved": True,
        "status": STATUS[task.activity],
        "isSystem": 0,
        "pid": pid_of(task.run_id) if task.run_id else None,
        "isDisabled": int(not task.enabled),
        "isPinned": int(task.pinned),
        "log_path": log_path,
        "labels": task.own_labels,
        "last_running_time": seconds,
        "last_execution_time": started // 1000,
        "sub_id": task.subscription,
        "extra_schedules": [{"schedule": extra} for extra in extras] or None,
        "task_before": spec.before_hook,
        "task_after": spec.after_hook,
        "log_name": folder,
        "allow_multiple_instances": int(spec.overlap == "allow"),
        "work_dir": spec.work_dir,
        "createdAt": iso_time(task.added_at_ms),
        "updatedAt": iso_time(task.revised_at_ms),
    }

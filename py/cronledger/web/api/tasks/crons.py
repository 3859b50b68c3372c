"""/crons"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from cronledger.runs.named_logs import NamedLog, NamedLogs
from cronledger.store.kept_answer import kept_answer
from cronledger.tasks.edit import Changes, edit_tasks
from cronledger.tasks.read import Order, TaskSummary, list_tasks, task_numbered
from cronledger.tasks.selection import Selection
from cronledger.web.api.common import shapes
from cronledger.web.api.common.envelope import iso_time, json_bytes, response_of
from cronledger.web.api.common.labels import RELABELLING, relabelling
from cronledger.web.api.common.routes import Answer, Caller, Routes
from cronledger.web.api.common.shapes import (
    IDS,
    any_text,
    as_json,
    body,
    fields,
    id_in_path,
    number,
)
from cronledger.web.api.tasks import rows
from cronledger.web.api.tasks.rows import (
    OPTIONAL,
    REQUIRED,
    log_folder_of,
    pid_of,
    search_for,
    shown,
)

routes = Routes("task.read")

_NUMBERS = shapes.or_null(shapes.list_of(number))
_LISTING = {
    "searchValue": any_text,
    "page": lambda value, where: number(value or 0, where),
    "size": lambda value, where: number(value or 0, where),
    "sorter": as_json(fields({}, {"field": any_text, "type": any_text}, is_open=True)),
    "filters": as_json(fields({}, {"status": _NUMBERS, "sub_id": _NUMBERS}, is_open=True)),
    "queryString": as_json(fields({}, {"filters": shapes.anything}, is_open=True)),
}
_LARGEST_PAGE = 10**9
_STATE_OF_STATUS = {status: state for state, status in rows.STATUS.items()}
_SORTS = {
    "id": "number",
    **{same: same for same in ("name", "command", "schedule", "status")},
    "createdAt": "added",
    "updatedAt": "revised",
    "last_execution_time": "last",
    "last_running_time": "duration",
}
_INSTANCE_STATUS = {"running": 0, "succeeded": 1, "cancelled": 2}  # and 3 for a failure


@routes.on("GET", "/crons")
def search(caller: Caller) -> Answer:
    asked = shapes.query(optional=_LISTING)
    sorter, filters = asked.get("sorter") or {}, asked.get("filters") or {}
    if (asked.get("queryString") or {}).get("filters"):
        raise shapes.Misshapen(("queryString",), "cannot filter here: use searchValue or filters")
    selection = replace(
        search_for(asked.get("searchValue")),
        states=tuple(_STATE_OF_STATUS.get(each, "") for each in filters.get("status") or ()),
        subscription_ids=tuple(filters.get("sub_id") or ()),
    )
    order = rows.USUAL_ORDER._replace(
        sort=_SORTS.get(sorter.get("field", "")),
        is_descending=sorter.get("type", "").upper() == "DESC",
    )
    page, size = (min(asked.get(key, 0), _LARGEST_PAGE) for key in ("page", "size"))
    if page <= 0 or size <= 0:
        page, size = 1, _LARGEST_PAGE
    actor = caller.actor
    question = (actor.subject_id, actor.project_id, selection, order, page, size)
    build = partial(_page, caller, selection, order, size, (page - 1) * size)
    return response_of(kept_answer(actor.store, question, build))


def _page(caller: Caller, selection: Selection, order: Order, size: int, skipped: int) -> bytes:
    tasks = list(list_tasks(caller.actor, selection, order, most=size, skipped=skipped))
    # Each row carries the total, and a page past the end has none.
    counted = tasks or list(list_tasks(caller.actor, selection, most=1))
    total = counted[0].total if counted else 0
    listed = [shown(caller, task) for task in tasks]
    return json_bytes({"code": 200, "data": {"data": listed, "total": total}})


@routes.on("GET", "/crons/<word>")
def get(caller: Caller, word: str) -> Answer:
    return {"data": shown(caller, task_numbered(caller.actor, id_in_path(word)))}


@routes.on("GET", "/crons/detail")
def by_log_path(caller: Caller) -> Answer:
    found = with_log_path(caller, shapes.query({"log_path": shapes.text})["log_path"])
    return {"data": found} if found else {}


def with_log_path(caller: Caller, log_path: str) -> dict[str, Any] | None:
    tasks = rows.listed(caller, Selection())
    found = (shown(caller, task) for task in tasks if log_path.startswith(log_folder_of(task)))
    return next((row for row in found if row["log_path"] == log_path), None)


@routes.on("GET", "/crons/views")
def views(_: Caller) -> Answer:
    """Lists the only view, which shows every task."""
    unset = dict.fromkeys(("isDisabled", "filters", "sorts", "filterRelation"))
    times = dict.fromkeys(("createdAt", "updatedAt"), iso_time(0))
    view = {"id": 1, "name": "All tasks", "position": 2_250_000_000_000_000, "type": 1}
    return {"data": [view | unset | times]}


@routes.on("POST", "/crons")
def create(caller: Caller) -> Answer:
    sent = body(fields(REQUIRED, OPTIONAL))
    row = rows.add(caller, sent) | {"saved": False}
    return {"data": {key: value for key, value in row.items() if value is not None or key in sent}}


@routes.on("PUT", "/crons")
def update(caller: Caller) -> Answer:
    sent = body(fields(REQUIRED | {"id": number}, OPTIONAL))
    return {"data": rows.edit(caller, sent) | {"saved": False}}


@routes.on("DELETE", "/crons")
@routes.on("PUT", "/crons/<any(enable, disable, run, stop):action>")
def act(caller: Caller, action: str = "archive") -> Answer:
    rows.act(caller, action, body(IDS))
    return {}


@routes.on("PUT", "/crons/<any(pin, unpin):action>")
def pin(caller: Caller, action: str) -> Answer:
    _edit_each(caller, body(IDS), lambda _: Changes(pinned=action == "pin"))
    return {}


@routes.on("POST", "/crons/labels")
@routes.on("DELETE", "/crons/labels")
def relabel(caller: Caller) -> Answer:
    sent = body(RELABELLING)
    change = relabelling(sent["labels"])
    _edit_each(
        caller, sent["ids"], lambda task: Changes(listed_labels=tuple(change(task.own_labels)))
    )
    return {}


@routes.on("GET", "/crons/<word>/log")
def last_log(caller: Caller, word: str) -> Answer:
    task = task_numbered(caller.actor, id_in_path(word))
    if task.activity == "queued":  # or a client that has just started it would get the last log
        return {"data": "It is queued.", "logStatus": "running"}
    logs = NamedLogs(caller.actor, caller.gateway.node_context.home, "task.read")
    for log in logs.of_task(task.key, log_folder_of(task), most=1):
        status = "completed" if log.run["finished_at_ms"] else "running"
        return {"data": logs.text_of(log), "logStatus": status}
    return {"data": "It has not run yet.", "logStatus": "notFound"}


@routes.on("GET", "/crons/<word>/logs")
def logs(caller: Caller, word: str) -> Answer:
    return {
        "data": [
            {"filename": log.file, "directory": log.folder, "time": log.run["started_at_ms"]}
            for log in _logs_of(caller, word)
            if log.path.exists()
        ]
    }


@routes.on("GET", "/crons/<word>/instances")
def instances(caller: Caller, word: str) -> Answer:
    return {"data": [_instance(id_in_path(word), log) for log in _logs_of(caller, word)]}


def _edit_each(
    caller: Caller, numbers: list[int], change: Callable[[TaskSummary], Changes]
) -> None:
    tasks = rows.listed(caller, Selection(numbers=tuple(numbers)))
    edit_tasks(caller.actor, {task.id: change(task) for task in tasks})


def _logs_of(caller: Caller, word: str) -> list[NamedLog]:
    task = task_numbered(caller.actor, id_in_path(word))
    named = NamedLogs(caller.actor, caller.gateway.node_context.home, "task.read")
    return named.of_task(task.key, log_folder_of(task))


def _instance(number: int, log: NamedLog) -> dict[str, Any]:
    started, finished = log.run["started_at_ms"], log.run["finished_at_ms"]
    return {
        "id": log.run["run_id"],
        "cron_id": number,
        "pid": pid_of(log.run["run_id"]),
        "log_path": f"{log.folder}/{log.file}",
        "started_at": started // 1000,
        "finished_at": finished // 1000 if finished else None,
        "status": _INSTANCE_STATUS.get(log.run["state"], 3),
        "exit_code": log.run["exit_code"],
        "createdAt": iso_time(started),
        "updatedAt": iso_time(finished or started),
    }

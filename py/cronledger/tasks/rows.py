"""Tasks by their numbers, as the rows that the panel's clients list and send."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from cronledger.model.canonical import canonical_json
from cronledger.model.errors.refusal import Refusal
from cronledger.model.shell.task_line import format_task_line
from cronledger.model.specs import TaskSpec
from cronledger.runs.log_names import log_folder
from cronledger.runs.queue import start_tasks, stop_tasks
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize
from cronledger.tasks.edit import Changes, add_task, edit_tasks, new_task_id
from cronledger.tasks.labels import BARE_COMMAND_LABEL, listed_labels
from cronledger.tasks.selection import Selection
from cronledger.tasks.states import change_states

SORTS = "id name command schedule status createdAt updatedAt last_execution_time last_running_time"
_ALL_ROWS = 2**31 - 1


class TaskRow(NamedTuple):
    number: int
    task_id: str
    task_key: int
    name: str
    command: str
    spec: TaskSpec
    schedules: list[str]  # @once, if it has none
    labels: list[str]
    enabled: bool
    pinned: bool
    status: int  # 0 running, 1 idle, 3 queued
    subscription_id: int | None
    log_folder: str
    added_at_ms: int
    revised_at_ms: int
    run_id: int | None  # of the last run that started
    started_at_ms: int | None
    finished_at_ms: int | None


@dataclass(frozen=True)
class Query:
    numbers: Collection[int] | None = None
    name: str | None = None
    search: str | None = None  # with LIKE's wildcards
    search_in: str | None = None  # name, command or schedule
    statuses: Collection[int] | None = None  # 2 is disabled
    subscriptions: Collection[int] | None = None
    sort: str | None = None  # one of SORTS
    is_descending: bool = False
    most: int = _ALL_ROWS
    skipped: int = 0


def page_of_tasks(actor: Actor, query: Query) -> tuple[list[TaskRow], int]:
    """With how many there are on all pages."""
    authorize(actor, "task.read")
    rows = _rows(actor, query)
    tasks = list(map(_task_row, rows))
    if query.most == _ALL_ROWS:
        return tasks, len(tasks)
    if not rows and query.skipped:  # each row carries the total, and a page past the end has none
        rows = _rows(actor, replace(query, most=1, skipped=0))
    return tasks, rows[0]["total"] if rows else 0


def task_numbered(actor: Actor, number: int) -> TaskRow:
    found, _ = page_of_tasks(actor, Query(numbers=[number]))
    if not found:
        raise Refusal("task_unknown", project_id=actor.project_id, task_id=number)
    return found[0]


def add_row(actor: Actor, changes: Changes) -> TaskRow:
    authorize(actor, "task.add")
    with actor.store.transaction():
        task_id = add_task(actor, new_task_id(), changes)
        return _the_only_such(actor, task_id, changes.name or "")


def edit_row(actor: Actor, before: TaskRow, changes: Changes) -> TaskRow:
    authorize(actor, "task.edit")
    if changes.command == before.command:  # an adopted line keeps the panel's meaning
        changes = replace(changes, command=None)
    if list(changes.schedules) == before.schedules:
        changes = replace(changes, schedules=())
    with actor.store.transaction():
        edit_tasks(actor, {before.task_id: changes})
        if changes.command or changes.schedules or changes.name not in (None, before.name):
            return _the_only_such(actor, before.task_id, changes.name or before.name)
    return task_numbered(actor, before.number)


def edit_rows(actor: Actor, numbers: Sequence[int], change: Callable[[TaskRow], Changes]) -> None:
    """An unknown number is passed over, here and below."""
    tasks, _ = page_of_tasks(actor, Query(numbers=numbers))
    edit_tasks(actor, {task.task_id: change(task) for task in tasks})


def act_on_rows(actor: Actor, action: str, numbers: Sequence[int]) -> None:
    """Enable, disable, archive, start or stop them."""
    tasks, _ = page_of_tasks(actor, Query(numbers=numbers))
    if not tasks:
        return
    selection = Selection(tuple(task.task_id for task in tasks))
    if action == "start":
        start_tasks(actor, selection, also_disabled=True)
    elif action == "stop":
        stop_tasks(actor, selection)
    else:
        change_states(actor, action, selection)


def _the_only_such(actor: Actor, task_id: str, name: str) -> TaskRow:
    """Clients count on the panel's refusal to add the same task twice. The CLI may."""
    namesakes = list(map(_task_row, _rows(actor, Query(name=name))))
    (ours,) = (task for task in namesakes if task.task_id == task_id)
    twins = [
        task
        for task in namesakes
        if (task.command, task.schedules[0]) == (ours.command, ours.schedules[0])
    ]
    if len(twins) > 1:
        raise Refusal("task_row_is_unique")
    return ours


def _rows(actor: Actor, query: Query) -> list[Row]:
    def as_json(numbers: Collection[int] | None) -> str | None:
        return None if numbers is None else canonical_json(list(numbers))

    return list(
        actor.store.rows(
            "task_page",
            project_id=actor.project_id,
            numbers_json=as_json(query.numbers),
            name=query.name,
            search=f"%{query.search}%" if query.search else None,
            search_in=query.search_in,
            statuses_json=as_json(query.statuses),
            subscriptions_json=as_json(query.subscriptions),
            sort=query.sort,
            direction=-1 if query.is_descending else 1,
            is_counted=query.most != _ALL_ROWS,
            most=query.most,
            skipped=query.skipped,
        )
    )


def _task_row(row: Row) -> TaskRow:
    spec, command, labels, folder = _parsed(row["spec_json"], row["labels_json"], row["number"])
    return TaskRow(
        number=row["number"],
        task_id=row["task_id"],
        task_key=row["task_key"],
        name=row["name"],
        command=command,
        spec=spec,
        schedules=_schedules(row["schedules_json"]),
        labels=labels,
        enabled=bool(row["enabled"]),
        pinned=bool(row["pinned"]),
        status=row["status"],
        subscription_id=row["subscription_id"],
        log_folder=folder,
        added_at_ms=row["added_at_ms"],
        revised_at_ms=row["revised_at_ms"],
        run_id=row["run_id"],
        started_at_ms=row["started_at_ms"],
        finished_at_ms=row["finished_at_ms"],
    )


@lru_cache(maxsize=2048)
def _schedules(schedules_json: str) -> list[str]:
    return [text or "@boot" for text, _ in json.loads(schedules_json)] or ["@once"]


@lru_cache(maxsize=2048)  # bots list all tasks every minute, and few change
def _parsed(spec_json: str, labels_json: str, number: int) -> tuple[TaskSpec, str, list[str], str]:
    spec, labels = TaskSpec.from_json(spec_json), json.loads(labels_json)
    command = format_task_line(spec.invocation)
    if BARE_COMMAND_LABEL in labels or command.startswith("task ql "):
        command = command.removeprefix("task ")
    folder = log_folder(spec.log_name, spec.invocation.command, number)
    return spec, command, listed_labels(labels), folder

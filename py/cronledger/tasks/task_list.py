"""Tasks as a list shows them: a page at a time, each with its recent results."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple, TypedDict

from cronledger.model.shell.task_line import format_task_line
from cronledger.model.specs import TaskSpec
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize
from cronledger.tasks.labels import listed_labels
from cronledger.tasks.read import next_due_ms
from cronledger.tasks.selection import Selection, keys_of, matching

STATES = ("failing", "active", "disabled", "archived")
SORTS = ("name", "next", "last", "newest")
_DAYS_REMEMBERED = 64
_EVERY_TASK = 2**31 - 1


@dataclass(frozen=True)
class Filter:
    search: str | None = None  # in the name or the command; or the number
    state: str | None = None  # one of STATES. Without one, all but the archived.
    subscription_id: int | None = None
    label: str | None = None
    sort: str | None = None  # one of SORTS. Without one, the pinned and then by number.


class TaskSummary(TypedDict):
    handle: str
    number: int
    name: str
    command: str
    enabled: bool
    archived: bool
    pinned: bool
    failing: bool
    activity: str | None  # queued or running
    labels: list[str]
    subscription: int | None
    schedules: list[str]
    next_at_ms: int | None
    started_at_ms: int | None
    recent_runs: list[tuple[int, str]]  # ids and states, the oldest first


class Day(NamedTuple):
    day: date
    succeeded: int
    failed: int

    @property
    def total(self) -> int:
        return self.succeeded + self.failed


_past_days: dict[tuple[str, str, int, int], Row] = {}


def page_of_cards(
    actor: Actor, wanted: Filter, most: int, skipped: int = 0
) -> tuple[list[TaskSummary], int]:
    """With how many there are on all pages."""
    page = _page(actor, wanted, most, skipped)
    return _cards(actor, [row["task_key"] for row in page]), page[0]["total"] if page else 0


def card_of(actor: Actor, task: str) -> TaskSummary:
    authorize(actor, "task.read")
    return _cards(actor, keys_of(actor, [task]))[0]


def card_keyed(actor: Actor, task_key: int) -> TaskSummary:
    authorize(actor, "task.read")
    return _cards(actor, [task_key])[0]


def handles_of(actor: Actor, selection: Selection, task_ids: Iterable[str]) -> list[str]:
    """Of those of the selected tasks that have these ids."""
    wanted, tasks = set(task_ids), matching(actor, selection, archived=None)
    return [task["handle"] for task in tasks if task["task_id"] in wanted]


def handles_matching(actor: Actor, wanted: Filter) -> tuple[str, ...]:
    """On all pages."""
    keys = [row["task_key"] for row in _page(actor, wanted, _EVERY_TASK, 0)]
    return tuple(row["handle"] for row in _rows_of_cards(actor, keys))


def count_tasks(actor: Actor) -> Row:
    """The total, the enabled and the failing."""
    authorize(actor, "task.read")
    return actor.store.call("board_counts", project_id=actor.project_id)


def runs_by_day(actor: Actor, store_name: str, zone: tzinfo, days: int) -> Iterable[Day]:
    """Until today. A day that is over gains no run, so a process counts it once."""
    authorize(actor, "task.read")
    today = datetime.fromtimestamp(actor.store.now_ms() / 1000, zone).date()
    for day in (today - timedelta(back) for back in reversed(range(days))):
        from_ms, until_ms = _midnight_ms(day, zone), _midnight_ms(day + timedelta(days=1), zone)
        key = (store_name, actor.project_id, from_ms, until_ms)
        asked = {"project_id": actor.project_id, "from_ms": from_ms, "until_ms": until_ms}
        counted = _past_days.get(key) or actor.store.call("count_runs", **asked)
        if day < today:
            if len(_past_days) > _DAYS_REMEMBERED:
                _past_days.clear()
            _past_days[key] = counted
        yield Day(day, counted["succeeded"], counted["failed"])


def _midnight_ms(day: date, zone: tzinfo) -> int:
    return int(datetime.combine(day, time(), zone).timestamp()) * 1000


def _page(actor: Actor, wanted: Filter, most: int, skipped: int) -> list[Row]:
    authorize(actor, "task.read")
    asked = {"project_id": actor.project_id, "most": most, "skipped": skipped, **vars(wanted)}
    return list(actor.store.rows("board_page", **asked))


def _rows_of_cards(actor: Actor, keys: list[int]) -> Iterable[Row]:
    asked = {"project_id": actor.project_id, "task_keys_json": json.dumps(keys)}
    return actor.store.rows("board_cards", **asked) if keys else ()


def _cards(actor: Actor, keys: list[int]) -> list[TaskSummary]:
    rows = {row["task_key"]: row for row in _rows_of_cards(actor, keys)}
    now = actor.store.now_ms() // 1000
    return [_card(rows[key], now) for key in keys]


def _card(row: Row, now: int) -> TaskSummary:
    schedules = json.loads(row["schedules_json"])
    return TaskSummary(
        handle=row["handle"],
        number=row["number"],
        name=row["name"],
        command=format_task_line(TaskSpec.from_json(row["spec_json"]).invocation),
        enabled=bool(row["enabled"]),
        archived=bool(row["archived"]),
        pinned=bool(row["pinned"]),
        failing=bool(row["failing"]),
        activity=row["activity"],
        labels=listed_labels(json.loads(row["labels_json"])),
        subscription=row["subscription_id"],
        schedules=[text or "@boot" for text, _ in schedules],
        next_at_ms=next_due_ms(schedules, now) if row["runnable"] else None,
        started_at_ms=row["started_at_ms"],
        recent_runs=sorted(
            (run_id, state) for run_id, state in json.loads(row["recent_runs_json"])
        ),
    )

"""Tasks as a list shows them: a page at a time, each with its recent results."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple, TypedDict

from cronledger.model.labels import listed_labels
from cronledger.model.refusal import Refusal
from cronledger.model.specs import TaskSpec
from cronledger.model.task_line import format_task_line
from cronledger.runtime.scheduler import next_instant_ms
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize

STATES = ("failing", "active", "disabled", "archived")
SORTS = ("name", "next", "last", "newest")
_DAYS_REMEMBERED = 64


@dataclass(frozen=True)
class Filter:
    search: str | None = None  # in the name or the command; or the number
    state: str | None = None  # one of STATES. Without one, all but the archived.
    subscription_id: int | None = None
    label: str | None = None
    sort: str | None = None  # one of SORTS. Without one, the pinned and then by number.


class Card(TypedDict):
    id: str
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


_past_days: dict[tuple[str, str, int, int], Row] = {}


def page_of_cards(
    actor: Actor, wanted: Filter, most: int, skipped: int = 0
) -> tuple[list[Card], int]:
    """With how many there are on all pages."""
    authorize(actor, "task.read")
    asked = {"project_id": actor.project_id, "most": most, "skipped": skipped, **vars(wanted)}
    page = list(actor.store.rows("board_page", **asked))
    return _cards(actor, [row["task_key"] for row in page]), page[0]["total"] if page else 0


def card_numbered(actor: Actor, number: int) -> Card:
    authorize(actor, "task.read")
    return _cards(actor, [row["task_key"] for row in _numbered(actor, [number])])[0]


def ids_of(actor: Actor, numbers: Sequence[int]) -> tuple[str, ...]:
    return tuple(row["task_id"] for row in _numbered(actor, numbers))


def count_tasks(actor: Actor) -> Row:
    """The total, the enabled and the failing."""
    authorize(actor, "task.read")
    return actor.store.call("board_counts", project_id=actor.project_id)


def runs_by_day(actor: Actor, store_name: str, zone: tzinfo, days: int) -> Iterable[Day]:
    """Until today. A day that is over gains no run, so a process counts it once."""
    authorize(actor, "task.read")
    today = datetime.fromtimestamp(actor.store.now_ms() / 1000, zone).date()
    for day in (today - timedelta(back) for back in reversed(range(days))):
        from_ms, until_ms = (_midnight_ms(day + timedelta(more), zone) for more in (0, 1))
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


def _numbered(actor: Actor, numbers: Sequence[int]) -> list[Row]:
    asked = {"project_id": actor.project_id, "numbers_json": json.dumps(list(numbers))}
    found = list(actor.store.rows("board_keys", **asked))
    if numbers and not found:
        raise Refusal("task_unknown", project_id=actor.project_id, task_id=numbers[0])
    return found


def _cards(actor: Actor, keys: list[int]) -> list[Card]:
    if not keys:
        return []
    asked = {"project_id": actor.project_id, "task_keys_json": json.dumps(keys)}
    rows = {row["task_key"]: row for row in actor.store.rows("board_cards", **asked)}
    now = actor.store.now_ms() // 1000
    return [_card(rows[key], now) for key in keys]


def _card(row: Row, now: int) -> Card:
    schedules = json.loads(row["schedules_json"])
    firing = [(text, zone) for text, zone in schedules if text and row["runnable"]]
    coming = (next_instant_ms(text, zone, now) for text, zone in firing)
    return Card(
        id=row["task_id"],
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
        next_at_ms=min(filter(None, coming), default=None),
        started_at_ms=row["started_at_ms"],
        recent_runs=sorted(
            (run_id, state) for run_id, state in json.loads(row["recent_runs_json"])
        ),
    )

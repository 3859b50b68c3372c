"""How many runs succeeded and failed on each day."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize

_DAYS_REMEMBERED = 64
_REMEMBERED_MS = 600_000
_past_days: dict[tuple[str, str, int, int, int], Row] = {}


class Day(NamedTuple):
    day: date
    succeeded: int
    failed: int

    @property
    def total(self) -> int:
        return self.succeeded + self.failed


def runs_by_day(actor: Actor, store_name: str, zone: tzinfo, days: int) -> Iterator[Day]:
    """Until today. A day that is over gains no run, and is recounted only for what was pruned."""
    authorize(actor, "task.read")
    now_ms = actor.store.now_ms()
    *past, today = days_until_today(now_ms, zone, days)
    for day in (*past, today):
        from_ms, until_ms = span_of(day, zone)
        key = (store_name, actor.project_id, from_ms, until_ms, now_ms // _REMEMBERED_MS)
        asked = {"project_id": actor.project_id, "from_ms": from_ms, "until_ms": until_ms}
        counted = _past_days.get(key) or actor.store.call("count_runs", **asked)
        if day < today:
            if len(_past_days) > _DAYS_REMEMBERED:
                _past_days.clear()
            _past_days[key] = counted
        yield Day(day, counted["succeeded"], counted["failed"])


def days_until_today(now_ms: int, zone: tzinfo, count: int) -> list[date]:
    today = datetime.fromtimestamp(now_ms / 1000, zone).date()
    return [today - timedelta(back) for back in reversed(range(count))]


def span_of(day: date, zone: tzinfo) -> tuple[int, int]:
    """Its first instant, and the next day's."""
    return _midnight_ms(day, zone), _midnight_ms(day + timedelta(days=1), zone)


def _midnight_ms(day: date, zone: tzinfo) -> int:
    return int(datetime.combine(day, time(), zone).timestamp()) * 1000

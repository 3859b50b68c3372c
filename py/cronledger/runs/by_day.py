"""How many runs succeeded and failed on each day."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import pairwise
from typing import NamedTuple

from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize

_SPANS_REMEMBERED = 64
_REMEMBERED_MS, _COMMITTED_WITHIN_MS = 600_000, 60_000
_past_spans: dict[tuple[str, str, int, int, int], Row] = {}


class Day(NamedTuple):
    day: date
    succeeded: int
    failed: int

    @property
    def total(self) -> int:
        return self.succeeded + self.failed


def runs_by_day(actor: Actor, store_name: str, zone: tzinfo, days: int) -> Iterator[Day]:
    """Yields the counts of the last days, ending today.

    A span that is over gains no run, so its count is kept, and renewed only in case runs were
    pruned.
    """
    authorize(actor, "task.read")
    now_ms = actor.store.now_ms()
    settled_ms = (now_ms - _COMMITTED_WITHIN_MS) // _REMEMBERED_MS * _REMEMBERED_MS

    def count(from_ms: int, until_ms: int) -> Row:
        key = (store_name, actor.project_id, from_ms, until_ms, settled_ms)
        asked = {"project_id": actor.project_id, "from_ms": from_ms, "until_ms": until_ms}
        counted = _past_spans.get(key) or actor.store.call("count_runs", **asked)
        if until_ms <= settled_ms:
            if len(_past_spans) > _SPANS_REMEMBERED:
                _past_spans.clear()
            _past_spans[key] = counted
        return counted

    for day in days_until_today(now_ms, zone, days):
        from_ms, until_ms = span_of(day, zone)
        edges = sorted({from_ms, min(max(from_ms, settled_ms), until_ms), until_ms})
        parts = [count(*span) for span in pairwise(edges)]
        yield Day(day, *(sum(part[state] for part in parts) for state in ("succeeded", "failed")))


def days_until_today(now_ms: int, zone: tzinfo, count: int) -> list[date]:
    today = datetime.fromtimestamp(now_ms / 1000, zone).date()
    return [today - timedelta(back) for back in reversed(range(count))]


def span_of(day: date, zone: tzinfo) -> tuple[int, int]:
    """Returns the first instant of the day, and that of the next day."""
    return _midnight_ms(day, zone), _midnight_ms(day + timedelta(days=1), zone)


def _midnight_ms(day: date, zone: tzinfo) -> int:
    return int(datetime.combine(day, time(), zone).timestamp()) * 1000

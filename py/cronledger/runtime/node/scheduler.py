"""Works out each trigger's next instant. The store decides what is admitted."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from cronledger.model.canonical import canonical_json
from cronledger.model.cron import CronError, parse_cron
from cronledger.model.errors.refusal import Refusal
from cronledger.model.units.timezones import timezone_named
from cronledger.runtime.wakeup import uptime
from cronledger.store.base import Row, Store

_CLAIMS_IN_A_TRANSACTION = 2000
# When we are late, each occurrence of so long ago is still settled. Older ones are not replayed.
_CATCH_UP_MS = 60_000
# Counting takes time, so of a long gap only so many hours that have an occurrence are counted.
_MOST_HOURS_COUNTED = 100


class _Claim(NamedTuple):
    """A request to settle one trigger. `admit_runs` reads it as a JSON array, in this order."""

    task_key: int
    trigger_no: int
    fence: int
    next_ms: int | None
    due_ms: int | None
    minute_of_hour: int | None
    passed_over: int


@lru_cache(maxsize=4096)
def next_instant_ms(expression: str, timezone: str, after_seconds: int) -> int | None:
    """Returns the next occurrence, or None for an unreadable schedule that raw SQL has stored."""
    try:
        after = datetime.fromtimestamp(after_seconds, UTC)
        instants = parse_cron(expression).after(after, timezone_named(timezone))
        return int(next(instants).timestamp()) * 1000
    except (CronError, Refusal):
        return None


@lru_cache(maxsize=64)
def _minute_of_hour(instant_ms: int | None, timezone: str) -> int | None:
    if instant_ms is not None:
        with suppress(Refusal):
            return datetime.fromtimestamp(instant_ms // 1000, timezone_named(timezone)).minute
    return None


@lru_cache(maxsize=4096)
def _count_between(expression: str, timezone: str, due_ms: int, next_ms: int) -> int:
    """Counts the occurrences between two instants.

    It goes by the hour, since finding each second of a long gap would hold up the schedules.
    """
    cron = parse_cron(expression)
    seconds, minutes, rest = cron.expanded.split(" ", 2)
    within = [int(m) * 60 + int(s) for m in minutes.split(",") for s in seconds.split(",")]
    due, following, count = due_ms // 1000, next_ms // 1000, 0
    hours = cron._replace(expanded=f"0 0 {rest}").after(
        datetime.fromtimestamp(due - 3600, UTC), timezone_named(timezone)
    )
    for hour in islice(hours, _MOST_HOURS_COUNTED):
        if (start := int(hour.timestamp())) >= following:
            break
        count += bisect_left(within, following - start) - bisect_right(within, due - start)
    return count


class Scheduler:
    def __init__(self, node: str, say: Callable[[str], None]) -> None:
        self._node, self._say = node, say
        self._since_ms: int | None = None  # what fell due before this fell in downtime
        self._edits_seen: object = None
        self._planned_up_to: Row | None = None  # while new triggers are being planned
        self._has_reached_all = True
        self._locked_since: dict[str, float] = {}  # by Project

    @property
    def is_waiting(self) -> bool:
        """Whether new triggers are still to be planned, as when they were locked."""
        return self._planned_up_to is not None or self._edits_seen is None

    def join(self, store: Store, problems: list[str]) -> None:
        """Joins the schedulers after an absence. PostgreSQL knows if another served meanwhile."""
        since_ms = self.report_presence(store, problems)
        if store.is_postgres or self._since_ms is None:
            self._since_ms = since_ms

    def report_presence(self, store: Store, problems: list[str]) -> int:
        answer = store.call("join_schedulers", node=self._node, troubles=" ".join(problems))
        return int(answer["since_ms"])

    def note_downtime(self) -> None:
        self._since_ms = None

    def plan_again(self) -> None:
        self._edits_seen = self._planned_up_to = None

    def projects_locked_for(self, seconds: float) -> list[str]:
        return [name for name, since in self._locked_since.items() if uptime() - since >= seconds]

    def tick(self, store: Store, pulse: Row) -> bool:
        """Settles due triggers and plans new ones, a batch of each. Returns whether it did any."""
        now_ms, settled = pulse["now_ms"], 0
        this_second = now_ms // 1000 * 1000
        self._since_ms = min(self._since_ms or this_second, this_second)
        if pulse["due_at_ms"] is not None and pulse["due_at_ms"] <= now_ms:
            settled = self._settle_due(store, now_ms)
        else:
            self._locked_since = {}
        if self._planned_up_to is None and pulse["edits"] != self._edits_seen:
            self._edits_seen, self._has_reached_all = pulse["edits"], True
            self._planned_up_to = {"task_key": 0, "trigger_no": 0}
        if self._planned_up_to is not None:
            settled += self._plan_new_triggers(store, self._planned_up_to, now_ms)
        return settled > 0

    def _settle_due(self, store: Store, now_ms: int) -> int:
        most = _CLAIMS_IN_A_TRANSACTION
        if locked := list(self._locked_since):
            due = list(store.rows("due_schedules_outside", project_ids=locked, most=most))
        else:
            due = list(store.rows("due_schedules", now_ms=now_ms, most=most))
        settled = self._claim(store, due, now_ms) if due else 0
        if store.is_postgres and (locked or settled < len(due)):
            names = [row["project_id"] for row in store.rows("locked_projects")]
            self._locked_since = {name: self._locked_since.get(name, uptime()) for name in names}
        return settled

    def _plan_new_triggers(self, store: Store, after: Row, now_ms: int) -> int:
        found = list(store.rows("unplanned_schedules", most=_CLAIMS_IN_A_TRANSACTION, **after))
        if not found:
            self._planned_up_to = None
            if not self._has_reached_all:  # on PostgreSQL some may have been locked
                self._edits_seen = None
            return 0
        settled = self._claim(store, found, now_ms)
        self._has_reached_all &= settled == len(found)
        self._planned_up_to = {key: found[-1][key] for key in after}
        return settled

    def _claim(self, store: Store, schedules: list[Row], now_ms: int) -> int:
        claims = [self._claim_of(schedule, now_ms) for schedule in schedules]
        with store.transaction():
            asked = {"claims_json": canonical_json(claims), "since_ms": self._since_ms}
            settled = int(store.call("admit_runs", **asked)["settled"])
        if settled and (passed_over := sum(claim.passed_over for claim in claims)):
            self._say(f"passed_over: {passed_over:,} occurrence(s) were too old to be started.")
        return settled

    def _claim_of(self, schedule: Row, now_ms: int) -> _Claim:
        expression, zone = schedule["expression"], schedule["timezone"]
        due_ms = schedule["due_at_ms"]
        if due_ms is None:
            after_ms = max(schedule["cursor_ms"] or 0, now_ms)
        else:
            after_ms = max(due_ms, (self._since_ms or 0) - 1, now_ms - _CATCH_UP_MS)
        next_ms = next_instant_ms(expression, zone, after_ms // 1000)
        is_late = due_ms is not None and next_ms is not None and after_ms > due_ms
        return _Claim(
            schedule["task_key"],
            schedule["trigger_no"],
            schedule["fence"],
            next_ms,
            due_ms,
            _minute_of_hour(due_ms, zone),
            _count_between(expression, zone, due_ms, next_ms) if is_late else 0,
        )

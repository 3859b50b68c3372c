"""Works out each trigger's next instant. The store decides what is admitted."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

from cronledger.model.canonical import canonical_json
from cronledger.model.cron import CronError, parse_cron
from cronledger.model.refusal import Refusal
from cronledger.model.timezones import timezone_named
from cronledger.store.base import Row, Store

_CLAIMS_IN_A_TRANSACTION = 2000
# When we are late, each occurrence of so long ago is still settled. Older ones are not replayed.
_CATCH_UP_MS = 60_000
_HEARTBEAT_SECONDS = 5


@lru_cache(maxsize=4096)
def next_instant_ms(expression: str, timezone: str, after_seconds: int) -> int | None:
    """None for what raw SQL stored and we cannot read: that trigger never fires."""
    try:
        after = datetime.fromtimestamp(after_seconds, UTC)
        return (
            int(next(parse_cron(expression).after(after, timezone_named(timezone))).timestamp())
            * 1000
        )
    except (CronError, Refusal):
        return None


@lru_cache(maxsize=64)
def _minute_of_hour(instant_ms: int | None, timezone: str) -> int | None:
    if instant_ms is not None:
        with suppress(Refusal):
            return datetime.fromtimestamp(instant_ms // 1000, timezone_named(timezone)).minute
    return None


class Scheduler:
    def __init__(self, store: Store, node: str | None = None) -> None:
        self._store, self._node = store, node
        self._since_ms: int = store.call("join_schedulers", node=node)["since_ms"]
        self._seen_at = time.monotonic()
        self._edits_seen: object = object()

    def was_asleep(self, now_ms: int) -> None:
        """The machine was suspended, or its clock was set: that is downtime too."""
        self._since_ms = now_ms // 1000 * 1000

    def tick(self, pulse: Row) -> bool:
        """Whether any trigger was settled."""
        now_ms, settled = pulse["now_ms"], 0
        if time.monotonic() - self._seen_at >= _HEARTBEAT_SECONDS:
            self._store.call("join_schedulers", node=self._node)
            self._seen_at = time.monotonic()
        if pulse["due_at_ms"] is not None and pulse["due_at_ms"] <= now_ms:
            due = self._store.rows("due_schedules", now_ms=now_ms, most=_CLAIMS_IN_A_TRANSACTION)
            settled = self._claim(list(due), now_ms)
        if pulse["edits"] != self._edits_seen and self._plan_new_triggers(now_ms):
            self._edits_seen, settled = pulse["edits"], 1
        return settled > 0

    def _plan_new_triggers(self, now_ms: int) -> bool:
        """Whether all were reached: on PostgreSQL some may be locked."""
        after, all_reached = {"task_key": 0, "trigger_no": 0}, True
        most = _CLAIMS_IN_A_TRANSACTION
        while found := list(self._store.rows("unplanned_schedules", most=most, **after)):
            all_reached &= self._claim(found, now_ms) == len(found)
            after = {key: found[-1][key] for key in after}
        return all_reached

    def _claim(self, schedules: list[Row], now_ms: int) -> int:
        claims = [
            (
                each["task_key"],
                each["trigger_no"],
                each["fence"],
                self._next_ms(each, now_ms),
                each["due_at_ms"],
                _minute_of_hour(each["due_at_ms"], each["timezone"]),
            )
            for each in schedules
        ]
        with self._store.transaction():
            asked = {"claims_json": canonical_json(claims), "since_ms": self._since_ms}
            return int(self._store.call("admit_runs", **asked)["settled"])

    def _next_ms(self, schedule: Row, now_ms: int) -> int | None:
        if schedule["due_at_ms"] is None:
            after_ms = max(schedule["cursor_ms"] or 0, now_ms)
        else:
            after_ms = max(schedule["due_at_ms"], self._since_ms - 1, now_ms - _CATCH_UP_MS)
        return next_instant_ms(schedule["expression"], schedule["timezone"], after_ms // 1000)

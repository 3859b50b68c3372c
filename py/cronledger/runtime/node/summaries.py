"""How `serve` has the daily summaries queued: it tells the store each Project's offset from UTC."""

from collections.abc import Callable
from datetime import datetime, timedelta

from cronledger.model.errors.refusal import Refusal
from cronledger.model.units.timezones import timezone_or_utc
from cronledger.store.base import Store


class DailySummaries:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._minute_seen: int | None = None

    def step(self, store: Store, now_ms: int) -> bool:
        """Queues the due summaries once a minute, and returns whether it may have written."""
        if now_ms // 60_000 == self._minute_seen:
            return False
        self._minute_seen, has_asked = now_ms // 60_000, False
        try:
            for project in list(store.rows("summary_schedules")):
                offset_ms = utc_offset_ms(project["timezone"], now_ms)
                if now_ms + offset_ms >= project["next_local_ms"]:
                    has_asked, project_id = True, project["project_id"]
                    with store.transaction():
                        store.call("queue_summary", project_id=project_id, utc_offset_ms=offset_ms)
        except Refusal as refusal:
            self._say(f"daily summary: {refusal}")
        return has_asked


def utc_offset_ms(timezone: str, instant_ms: int) -> int:
    offset = datetime.fromtimestamp(instant_ms // 1000, timezone_or_utc(timezone)).utcoffset()
    return (offset or timedelta()) // timedelta(milliseconds=1)

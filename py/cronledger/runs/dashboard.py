"""The figures of the panel's dashboard. The store counts them, and shows no command."""

import json
from datetime import date, tzinfo

from cronledger.model.units.duration import DAY_MS
from cronledger.runs.by_day import days_until_today, span_of
from cronledger.store.base import EVERY_ROW, Row
from cronledger.store.policy import Actor, authorize

MOST_DAYS = 366


class Dashboard:
    """Reads the figures. Days are those of the zone, and a run counts on the day that it ended."""

    def __init__(self, actor: Actor, zone: tzinfo) -> None:
        authorize(actor, "dashboard.read")
        self._actor, self._zone, self.now_ms = actor, zone, actor.store.now_ms()
        (today,) = days_until_today(self.now_ms, zone, 1)
        self._today_ms = span_of(today, zone)[0]

    def overview(self) -> Row:
        return self._rows("dashboard_overview")[0]

    def by_day(self, count: int) -> list[tuple[date, Row]]:
        days = days_until_today(self.now_ms, self._zone, count)
        spans_json = json.dumps([span_of(day, self._zone) for day in days])
        return list(zip(days, self._rows("dashboard_days", spans_json=spans_json), strict=True))

    def by_task(self, figure: str, most: int = EVERY_ROW) -> list[Row]:
        """Ranks today's tasks, the highest first, by time, runs, succeeded or failed."""
        return self._rows("dashboard_ranking", figure=figure, most=most)

    def by_label(self) -> list[Row]:
        """Returns today's figures of enabled tasks by label. Tasks with no label share a row."""
        return self._rows("dashboard_by_label")

    def running(self) -> list[Row]:
        return self._rows("dashboard_running")

    def idle(self, most: int) -> list[Row]:
        """Returns the enabled tasks that have not started for a day, the longest idle first."""
        return self._rows("dashboard_idle", before_ms=self.now_ms - DAY_MS, most=most)

    def _rows(self, query: str, **asked: object) -> list[Row]:
        asked |= {"project_id": self._actor.project_id, "from_ms": self._today_ms}
        return list(self._actor.store.rows(query, **asked))

"""When a subscription is pulled: by a cron expression, or as in `every 6 hours`."""

import re
from datetime import UTC, datetime

from cronledger.model.cron import CronError, parse_cron
from cronledger.model.errors.refusal import Refusal
from cronledger.model.units.timezones import timezone_named

SECONDS_IN = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_INTERVAL = re.compile(r"every ([1-9][0-9]{0,6}) (day|hour|minute|second)s?")


def interval_of(schedule: str | None) -> tuple[int, str] | None:
    found = _INTERVAL.fullmatch(schedule or "")
    return (int(found[1]), f"{found[2]}s") if found else None


def checked_schedule(text: str) -> str:
    try:
        if interval := interval_of(text.strip()):
            count, unit = interval
            return f"every {count} {unit}"
        return parse_cron(text.strip()).expression
    except CronError as error:
        raise Refusal("pull_schedule_invalid", cause=error) from None


def next_pull_ms(schedule: str, timezone: str, since_ms: int) -> int:
    if interval := interval_of(schedule):
        count, unit = interval
        return since_ms + count * SECONDS_IN[unit] * 1000
    since = datetime.fromtimestamp(since_ms // 1000, UTC)
    instants = parse_cron(checked_schedule(schedule)).after(since, timezone_named(timezone))
    return int(next(instants).timestamp()) * 1000

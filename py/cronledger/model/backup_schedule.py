"""When the next scheduled backup is due."""

from collections.abc import Mapping
from typing import Any

from cronledger.model.pull_schedule import next_pull_ms

_RETRY_MS = 30 * 60_000


def next_backup_ms(state: Mapping[str, Any], now_ms: int) -> int | None:
    """Works out the next backup from backup_state. A past time was missed, and is made up for.

    A new schedule is due at once, so that its owner sees it work.
    """
    if not state["schedule"]:
        return None
    since_ms: int | None = state["tried_at_ms"]
    if since_ms is None:
        return min(now_ms, int(state["set_at_ms"]))
    if since_ms > now_ms + 60_000:  # the clock was ahead
        return now_ms
    due_ms = next_pull_ms(state["schedule"], state["timezone"], since_ms)
    return min(due_ms, since_ms + _RETRY_MS) if state["error"] else due_ms

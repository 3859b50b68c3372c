"""Instants as people read and type them, in a Project's zone."""

from datetime import datetime, tzinfo
from functools import lru_cache

from cronledger.model.errors.refusal import Refusal
from cronledger.model.units.duration import parse_duration_ms


def local_time(instant_ms: int, zone: tzinfo, *, seconds: bool = True) -> str:
    instant = datetime.fromtimestamp(instant_ms // 1000, zone)
    return instant.strftime("%Y-%m-%d %H:%M:%S" if seconds else "%Y-%m-%d %H:%M")


def past_instant_ms(text: str, zone: tzinfo, now_ms: int) -> int:
    """Reads an age such as 2h, or an ISO date or time, in the zone unless it has an offset."""
    try:
        if text.endswith(("s", "m", "h", "d")):
            return now_ms - parse_duration_ms(text)
        instant = datetime.fromisoformat(text)
        return int(instant.replace(tzinfo=instant.tzinfo or zone).timestamp() * 1000)
    except (ValueError, OverflowError):
        raise Refusal("instant_invalid", text=text) from None


@lru_cache(maxsize=1024)
def panel_instant_ms(text: str | None) -> int:
    """Reads one of the panel's times, or gives 0. Python takes no space before an offset."""
    try:
        instant = datetime.fromisoformat((text or "").replace(" +", "+"))
    except ValueError:
        return 0
    return round(instant.timestamp() * 1000) if 1970 < instant.year < 9999 else 0

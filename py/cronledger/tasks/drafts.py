"""What helps to fill in a task before it is saved. Nothing here writes."""

import heapq
import shlex
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import groupby, islice
from zoneinfo import ZoneInfo

from cronledger.model.cron import CronError, parse_cron
from cronledger.model.errors.refusal import Refusal
from cronledger.model.units.timezones import timezone_named
from cronledger.scripts.files import Scripts
from cronledger.subscriptions.fetch.headers import read_header

_INSTANTS_SHOWN, _SCHEDULES_READ = 5, 100


def blank_fields(timezone: str) -> dict[str, str]:
    """Returns the form of a new task, keyed as a revision's fields are."""
    texts = """name command schedules before_hook after_hook work_dir log_name labels pinned
        retries retry_delay follows fail_on""".split()
    defaults = {"misfire_policy": "default", "overlap": "skip", "notify": "on"}
    return dict.fromkeys(texts, "") | {"timezone": timezone} | defaults


def fields_for_script(scripts: Scripts, parts: Sequence[str]) -> dict[str, str]:
    """Returns a command for a script, with the name and schedule that a pull would find."""
    if (data := scripts.read(parts)) is None:
        raise Refusal("path_unknown")
    header, path = read_header(data, parts[-1]), "/".join(parts)
    word = f"./{path}" if path.startswith("-") else path
    is_plain = all(character.isalnum() or character in "._-/" for character in word)
    command = f"task {word if is_plain else shlex.quote(word)}"
    return {"name": header.name, "command": command, "schedules": header.schedule or ""}


def coming_instants(
    schedules: Sequence[str], timezone: str, now_ms: int
) -> tuple[ZoneInfo, list[int]]:
    zone, now = timezone_named(timezone), datetime.fromtimestamp(now_ms // 1000, UTC)
    texts = [text for text in schedules[:_SCHEDULES_READ] if text not in ("@boot", "@once")]
    try:
        merged = heapq.merge(*(parse_cron(text).after(now, zone) for text in texts))
        instants = islice((instant for instant, _ in groupby(merged)), _INSTANTS_SHOWN)
        return zone, [int(instant.timestamp()) * 1000 for instant in instants]
    except CronError as error:
        raise Refusal("schedule_invalid", cause=error) from None

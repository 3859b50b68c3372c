"""The folder and the name under which the panel's clients look for a run's log."""

import re
from datetime import datetime, tzinfo
from functools import lru_cache

_QUARTER_SECONDS = 900
_PROGRAM = re.compile(r"(?:task +(?:-m +\S+ +)?)?([^\s=]+)")
_LAST_DIGITS = re.compile(r"-([0-9]{3})\.log$")
_PLAIN = re.compile(r"[\w.@+-]+")


def log_folder(log_name: str | None, command: str, number: int) -> str:
    """Unless the task names one: its script's folder and stem, as in shop_checkin."""
    if log_name:
        return log_name
    found = _PROGRAM.match(command)
    *folders, file = (found[1] if found else "").split("/")
    name = file.rpartition(".")[0] or file
    if folders and folders[-1]:
        name = f"{folders[-1]}_{name}"
    return name if _PLAIN.fullmatch(name) else f"task_{number}"


def log_file(run_id: int, started_at_ms: int, zone: tzinfo) -> str:
    """The panel ends it with milliseconds. Runs that start together share those, but no id."""
    quarter, seconds = divmod(started_at_ms // 1000, _QUARTER_SECONDS)
    hour, minute = _start_of_quarter(quarter, zone)
    return "%s-%02d-%02d-%03d.log" % (hour, minute + seconds // 60, seconds % 60, run_id % 1000)  # noqa: UP031


@lru_cache(maxsize=4096)
def _start_of_quarter(quarter: int, zone: tzinfo) -> tuple[str, int]:
    """Returns the hour and the minute at which a quarter begins. No zone changes within one."""
    start = datetime.fromtimestamp(quarter * _QUARTER_SECONDS, zone)
    return f"{start:%Y-%m-%d-%H}", start.minute


def last_digits_in(file: str) -> int | None:
    """Those of the run's id. None if no log has such a name."""
    found = _LAST_DIGITS.search(file)
    return int(found[1]) if found else None

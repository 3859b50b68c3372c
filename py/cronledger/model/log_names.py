"""The folder and the name under which the panel's clients look for a run's log."""

import re
from datetime import datetime, tzinfo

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
    started = datetime.fromtimestamp(started_at_ms // 1000, zone).isoformat("-")
    return f"{started[:19].replace(':', '-')}-{run_id % 1000:03}.log"


def last_digits_in(file: str) -> int | None:
    """Those of the run's id. None if no log has such a name."""
    found = _LAST_DIGITS.search(file)
    return int(found[1]) if found else None

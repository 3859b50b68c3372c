"""What an owner should know about a row, though it leaves the class alone."""

import re
from functools import lru_cache

from cronledger.legacy.classify import NOT_CRON, Assessment, extra_schedules, panel_scheduler
from cronledger.legacy.panel import Crontab
from cronledger.model.cron import parse_cron

DOWNLOADS_AND_RUNS = "downloads_and_runs"

_PANEL_PATH = re.compile(r"(?<![\w./-])/ql(?:/|(?![\w.-]))")
_DOWNLOADER = r"\b(?:curl|wget|fetch)\b"
_INTERPRETER = r"(?:(?:ba|da|z|k|a)?sh|python[0-9.]*|node|perl|ruby|php)\b"
_DOWNLOAD = re.compile(_DOWNLOADER)
_PIPE_TO_INTERPRETER = re.compile(
    rf"(?<!\|)\|&?\s*+(?:(?:\S*/)?(?:sudo|env|busybox)\s+(?:-\S+\s+|\w+=\S*\s+)*+)?"
    rf"(?:[\w/.-]*/)?{_INTERPRETER}(?![.-])"
)
_SUBSTITUTED_DOWNLOAD = re.compile(
    rf"""(?:\b(?:{_INTERPRETER}|eval|source)|(?<!\S)\.)\s++(?:-\w+\s++|<\s++)*+["']?"""
    rf"(?:[$<]\(|`)\s*+(?:[\w/.-]*/)?{_DOWNLOADER}"
)


def notices(row: Crontab, assessment: Assessment) -> list[str]:
    found = []
    fields = (row.command, row.task_before, row.task_after, row.work_dir, row.log_name)
    text = "\n".join([field for field in fields if isinstance(field, str)])
    if ("curl" in text or "wget" in text or "fetch" in text) and _downloads_and_runs(text):
        found.append(DOWNLOADS_AND_RUNS)
    if "/ql" in text and _PANEL_PATH.search(text):
        found.append("uses_panel_path")
    if "schedule_invalid" not in assessment.reasons:
        triggers = assessment.triggers
        if any(t.expression and parse_cron(t.expression).every_second for t in triggers):
            found.append("fires_every_second")
        scheduler = panel_scheduler(row.schedule, len(triggers) > 1)
        if scheduler == "crond" and crond_reads_differently(row.schedule):
            found.append("crond_reads_differently")
        if row.schedule.strip() in NOT_CRON and extra_schedules(row.extra_schedules):
            found.append("extra_schedules_off")
    return found


def _downloads_and_runs(text: str) -> bool:
    download = _DOWNLOAD.search(text)
    return download is not None and bool(
        _PIPE_TO_INTERPRETER.search(text, download.end()) or _SUBSTITUTED_DOWNLOAD.search(text)
    )


@lru_cache(maxsize=4096)
def crond_reads_differently(schedule: str) -> bool:
    """Whether the expression has a form that BusyBox crond is known to read in its own way."""
    fields = schedule.split()
    if len(fields) != 5:
        return len(fields) == 6  # separated by tabs: crond takes the sixth for the command
    _, _, day, _, weekday = fields
    return bool(
        re.search(r"[?#]|(?<![Jj][Uu])L|(?:^|[ ,])\w+/", " ".join(fields))
        or re.search(r"\*/(?!1\b)", day)
        or (re.search(r"(?<!/)7", weekday) and weekday not in ("0-7", "1-7"))
        # The two disagree on when a long list of days is a wildcard.
        or ((day != "*" and weekday != "*") and _lists_many_days(schedule))
    )


def _lists_many_days(schedule: str) -> bool:
    _, _, _, days, _, weekdays = parse_cron(schedule).expanded.split()
    return "*" in (days, weekdays) or weekdays.count(",") >= 6

"""What an owner should know about a row, though it leaves the class alone."""

import re
from functools import lru_cache

from cronledger.model.cron import parse_cron
from cronledger.model.scripts import with_data_folder
from cronledger.model.shell.downloads import DOWNLOADS_AND_RUNS, downloads_and_runs
from cronledger.model.shell.task_line import as_task_line, begins_with_shell_word
from cronledger.model.specs import TriggerSpec
from cronledger.panel.classify import NOT_CRON, Assessment, extra_schedules, panel_scheduler
from cronledger.panel.reader import Crontab

_PANEL_PATH = re.compile(r"(?<![\w./-])/ql(?:/|(?![\w.-]))")


def notices(row: Crontab, assessment: Assessment) -> list[str]:
    found = []
    command = as_task_line(row.command) if isinstance(row.command, str) else None
    fields = (row.task_before, command, row.task_after, row.work_dir, row.log_name)
    text = "\n".join([field for field in fields if isinstance(field, str)])
    if downloads_and_runs(text):
        found.append(DOWNLOADS_AND_RUNS)
    if "/ql" in text and _PANEL_PATH.search(with_data_folder(text, "data")):
        found.append("uses_panel_path")
    if (
        command
        and assessment.candidate
        and begins_with_shell_word(command.removeprefix("task").lstrip())
    ):
        found.append("task_in_front")
    if "schedule_invalid" not in assessment.reasons:
        found += _schedule_notices(row.schedule, row.extra_schedules, *assessment.triggers)
    return found


@lru_cache(maxsize=2048)
def _schedule_notices(schedule: str, extra_column: object, *triggers: TriggerSpec) -> list[str]:
    """Rows repeat their schedules, so each is judged once."""
    found = []
    if any(t.expression and parse_cron(t.expression).every_second for t in triggers):
        found.append("fires_every_second")
    if panel_scheduler(schedule, len(triggers) > 1) == "crond" and crond_reads_differently(
        schedule
    ):
        found.append("crond_reads_differently")
    if schedule.strip() in NOT_CRON and extra_schedules(extra_column):
        found.append("extra_schedules_off")
    return found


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

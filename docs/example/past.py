"""past.py HOME: invent two weeks of runs, with their logs, in the example's store.

No guard lets a past be written, so this takes one out for a moment. It is for the example alone.
"""

import random
import sqlite3
import sys
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from pathlib import Path
from zoneinfo import ZoneInfo

from cronledger.model.cron import parse_cron

SCHEDULES = """
    select task_key, task_revision, trigger_no, revision, expression, timezone
    from triggers join trigger_revisions using (task_key, trigger_no, revision)
    where task_key in (select task_key from runnable_tasks)
"""
RUN = """
    insert into runs (
        task_key, task_revision, trigger_no, trigger_revision, cause, node,
        scheduled_at_ms, admitted_at_ms, started_at_ms, finished_at_ms, state, exit_code
    )
    values (
        ?1, ?2, ?3, ?4, 'schedule', 'example', ?5, ?5, ?5, ?6, iif(?7, 'failed', 'succeeded'), ?7
    )
"""


def occurrences(db: sqlite3.Connection) -> list[tuple[int, list[int]]]:
    now, found = datetime.now(UTC), []
    for *keys, expression, zone in db.execute(SCHEDULES):
        instants = parse_cron(expression).after(now - timedelta(days=14), ZoneInfo(zone))
        for instant in takewhile(lambda each: each < now - timedelta(minutes=1), instants):
            found.append((int(instant.timestamp()) * 1000, keys))
    return sorted(found)


def main(home: Path) -> None:
    db, chance = sqlite3.connect(home / "store.sqlite", isolation_level=None), random.Random(7)
    ((guard,),) = db.execute("select sql from sqlite_schema where name = 'runs_guard'")
    db.executescript("begin; drop trigger runs_guard; delete from runs where finished_at_ms > 0")
    for at_ms, keys in occurrences(db):
        has_failed, ended_ms = chance.random() < 0.04, at_ms + chance.randint(900, 6000)
        run_id = db.execute(RUN, (*keys, at_ms, ended_ms, has_failed)).lastrowid
        ending = "TimeoutError: the server did not answer" if has_failed else "完成"
        log = home / "logs" / "default" / f"{run_id}-{at_ms}.log"
        log.write_text(f"(an invented run)\n开始\n{ending}\n", "utf-8")
    db.execute(guard)
    db.execute("commit")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""A long past, which no guard would let be written."""

import os
import sqlite3
from contextlib import closing

DAY_MS = 86_400_000


def add_old_runs(cli, count, task_key=1, days_ago=40):
    """Scheduled runs, all of which ended in the same millisecond."""
    history = f"""
        with recursive counted (n) as (
            select 1 union all select n + 1 from counted where n < {count}
        )
        insert into runs (
            task_key, task_revision, cause, trigger_no, trigger_revision, scheduled_at_ms,
            admitted_at_ms, state, finished_at_ms
        )
        select {task_key}, 1, 'schedule', 1, 1, n, n, 'missed', now_ms - {days_ago * DAY_MS}
        from counted, clock
    """
    round_the_guards(cli, "runs", history)


def round_the_guards(cli, table, statement):
    if cli.engine == "postgres":
        cli.sql(f"set session_replication_role = replica; {statement}")
        return
    with closing(sqlite3.connect(cli.location)) as db:
        found = "select name, sql from sqlite_schema where type = 'trigger' and tbl_name = ?"
        guards = dict(db.execute(found, [table]))
        off = "".join(f"drop trigger {name};" for name in guards)
        db.executescript(f"begin; {off} {statement}; {';'.join(guards.values())}; commit")


def add_old_log(cli, run_id, size=1):
    path = cli.home / "logs" / "default" / f"{run_id}-{run_id}.log"
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    path.write_bytes(bytes(size))
    os.utime(path, (0, 0))
    return path


def add_versions(cli, count, size=1):
    for number in range(count):
        cli.ok("env", "set", "COOKIE", input=f"{number}:" + "x" * size)


def add_run(cli, state, at_ms, log=None, *, task_key=1, has_started=True, reason=None):
    """One that ended a second after that instant. Gives its log's path."""
    started = at_ms if has_started else "null"
    exit_code = {"succeeded": 0, "failed": 1}.get(state, "null")
    row = f"""
        insert into runs (
            task_key, task_revision, cause, trigger_no, trigger_revision, scheduled_at_ms,
            admitted_at_ms, state, reason, node, started_at_ms, finished_at_ms, exit_code
        )
        values (
            {task_key}, 1, 'schedule', 1, 1, {at_ms}, {at_ms}, '{state}',
            nullif('{reason or ""}', ''), 'node:1:a', {started}, {at_ms + 1000}, {exit_code}
        )
    """
    round_the_guards(cli, "runs", row)
    ((run_id,),) = cli.sql("select max(run_id) from runs")
    path = cli.home / "logs" / "default" / f"{run_id}-{at_ms}.log"
    if log is not None:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.write_bytes(log)
    return path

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


def write_days_of_reads(db, is_sqlite, days, each_day):
    """Round the guards, since only the store's clock may date an event."""
    event_id = "'00000000-0000-4000-8000-' || (100000000000 + n)"
    if is_sqlite:
        (guard,) = db.execute("select sql from sqlite_schema where name = 'audit_events_guard'")
    db.execute(
        "drop trigger audit_events_guard" if is_sqlite else "set session_replication_role = replica"
    )
    db.execute(f"""
        insert into audit_events (
            audit_key, event_id, operation, project_id, subject_id, outcome, reason,
            occurred_at_ms
        )
        with recursive numbers (n) as (
            select 0 union all select n + 1 from numbers where n + 1 < {days * each_day}
        )
        select
            newest + 1 + n, {event_id if is_sqlite else "gen_random_uuid()"}, 'env.read',
            'default', case when n % {each_day} = 1 then 'ann' else 'app/default/a' end,
            'allowed', 'permitted',
            (10000 + cast(n / {each_day} as bigint)) * 86400000 + n % {each_day}
        from numbers, (select max(audit_key) as newest from audit_events) as trail
    """)
    if is_sqlite:
        db.execute(*guard)
    else:
        sequence = "pg_get_serial_sequence('audit_events', 'audit_key')"
        db.execute(f"select setval({sequence}, max(audit_key)) from audit_events")

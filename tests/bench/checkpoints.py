"""A checkpoint and `verify`, as the history grows. EVENTS and TASKS pick other sizes."""

import os
from statistics import median

from tests.bench.adoption import ADOPT, panel_of, require_tasks
from tests.bench.measure import measure

BASE_EVENTS, BASE_TASKS = 20_000, 10_000  # enough to fill SQLite's cache
EVENTS = [int(size) for size in os.environ.get("EVENTS", "100000").split()]
TASKS = int(os.environ.get("TASKS", 30_000))
FLAT_MIB, LINEAR, NO_SLOWER = 5, 1.5, 1.25
# Every fourth event changes a setting, in a sealed change set. The others read the Envs.
FILL = """
    insert into audit_events (audit_key, event_id, operation, project_id, subject_id, target,
        outcome, reason, project_version, binding_version, occurred_at_ms)
    with recursive numbers (n) as (
        select max(audit_key) + 1 from audit_events
        union all select n + 1 from numbers where n < {last}
    )
    select
        n, cast('00000000-0000-4000-8000-' || substr('' || (1000000000000 + n), 2) as {uuid}),
        case when n % 4 = 0 then 'setting.set' else 'env.read' end, 'default', subject_id,
        'time-limit', 'allowed', 'permitted', 1, 1, occurred_at_ms
    from numbers, (select * from audit_events order by audit_key desc limit 1) as newest;
    insert into setting_revisions (project_id, name, revision, value, audit_key)
    select 'default', 'time-limit', audit_key / 4, '' || audit_key * 1000, audit_key
    from audit_events where target = 'time-limit' and operation = 'setting.set';
    insert into change_sets
    select audit_key, 0, 0, 0, 1 from setting_revisions where name = 'time-limit';
"""


def fill(db, engine, count):
    """Round the guards, which would take minutes."""
    if engine == "SQLite":
        guards = dict(db.execute("select name, sql from sqlite_schema where type = 'trigger'"))
        off = "".join(f"drop trigger {name};" for name in guards)
        script = FILL.format(last=count, uuid="text")
        db.executescript(f"begin; {off} {script} {';'.join(guards.values())}; commit")
    else:
        db.execute("set session_replication_role = replica")
        db.execute(FILL.format(last=count, uuid="uuid"))
        db.execute("select reseed_sequences(); analyze")


def slowing_of_writes(store, twin, rounds):
    """The two stores take turns. They have one history, but the twin has no checkpoint."""
    costs = {store: [], twin: []}
    for zone in ("Asia/Tokyo", "Europe/Oslo") * rounds:
        for each, taken in costs.items():
            taken.append(measure(*each, "setting", "set", "timezone", zone))
    return median(ours.seconds / bare.seconds for ours, bare in zip(*costs.values(), strict=True))


def costs_of_chain(store):
    """Before the first checkpoint, `verify` is the count of faults that a monitor gets hourly."""
    jobs = {"faults": "verify", "checkpoint": "ledger checkpoint", "verify": "verify"}
    return {job: measure(*store, *command.split()) for job, command in jobs.items()}


def with_events(new_round, count, rounds):
    with new_round() as targets:
        stores = {name: targets.store(name) for name in ("chain", "twin")}
        for name, store in stores.items():
            measure(*store, "init")
            with targets.reader(name) as db:
                fill(db, targets.engine, count)
                assert db.execute("select count(*) from audit_events").fetchone()[0] > count * 0.99
        print(f"\n{count:,} events on {targets.engine}")
        return costs_of_chain(stores["chain"]), slowing_of_writes(*stores.values(), rounds)


def with_one_batch(new_round, count, scratch):
    with new_round() as targets:
        store = targets.store("chain")
        measure(*store, *ADOPT, panel_of(scratch, count))
        require_tasks(targets, "chain", count)
        print(f"\n{count:,} tasks")
        return costs_of_chain(store)


def growth(small, large, times, what):
    for job, cost in large.items():
        print(f"  {job}: {cost.seconds:.1f} s, {cost.peak_mib:.0f} MiB")
        yield f"MiB that {job} adds for {what}", cost.peak_mib - small[job].peak_mib, FLAT_MIB
        yield (
            f"time of {job} for each, at {what} / the size before",
            cost.seconds / small[job].seconds / times,
            LINEAR,
        )


def bars(new_round, rounds, scratch):
    base, _ = with_events(new_round, BASE_EVENTS, 1)
    before, count_before = base, BASE_EVENTS
    for count in EVENTS:
        costs, slowing = with_events(new_round, count, rounds)
        # Memory is held to the smallest store's. Time is held to the size before.
        small = {job: before[job]._replace(peak_mib=base[job].peak_mib) for job in base}
        yield from growth(small, costs, count / count_before, f"{count:,} events")
        yield "a write beside that checkpoint / with none", slowing, NO_SLOWER
        before, count_before = costs, count
    small, large = (with_one_batch(new_round, count, scratch) for count in (BASE_TASKS, TASKS))
    yield from growth(small, large, TASKS / BASE_TASKS, f"one batch of {TASKS:,} tasks")

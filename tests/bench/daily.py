"""What the daily commands cost on a store with a long history."""

from statistics import median

from tests.bench.measure import MIB, measure, records
from tests.bench.serving import adopted

TASKS, RUNS, LOGS = 1000, 500_000, 5000
LISTS = ("task list", "runs list", f"runs list --limit {RUNS // 5}", "audit", "ledger", "status")
# Over the last 25 days. No guard would let a past be written, so they are off meanwhile.
_HISTORY = """
    with recursive counted (n) as (select 1 union all select n + 1 from counted where n < {runs})
    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision, scheduled_at_ms,
        admitted_at_ms, state, node, started_at_ms, finished_at_ms, exit_code
    )
    select
        n % {tasks} + {first_task}, 1, 'schedule', 1, 1, at, at,
        case n % 31 when 0 then 'failed' else 'succeeded' end, 'node:1:a', at, at + 900,
        case n % 31 when 0 then 1 else 0 end
    from (
        select n, now_ms - ({runs} - n + 1) * cast({apart_ms} as bigint) as at from counted, clock
    ) t
"""


def add_history(targets, name, tasks=TASKS, runs=RUNS, apart_ms=4320, first_task=1):
    history = _HISTORY.format(runs=runs, tasks=tasks, apart_ms=apart_ms, first_task=first_task)
    with targets.reader(name) as db:
        if targets.engine == "SQLite":
            (guard,) = db.execute("select sql from sqlite_schema where name = 'runs_guard'")
            db.executescript(f"begin; drop trigger runs_guard; {history}; {guard[0]}; commit")
        else:
            db.execute(f"set session_replication_role = replica; {history}")
            db.execute("vacuum analyze")


def seconds_to_disable(store, *selection):
    seconds = measure(*store, "task", "disable", *selection).seconds
    measure(*store, "task", "enable", *selection)
    return seconds


def search_bars(new_round, _rounds, _scratch):
    """The same search over one small log, and over 30 days of them with one that is a huge line."""
    with new_round() as targets:
        store = adopted(targets, "logs", 10, "@yearly")
        add_history(targets, "logs", 10, runs=LOGS, apart_ms=30 * 86_400_000 // LOGS)
        with targets.reader("logs") as db:
            runs = db.execute("select run_id, admitted_at_ms from runs").fetchall()
        (folder := targets.folder / "logs/logs/default").mkdir(0o700, parents=True)
        paths = [folder / f"{run_id}-{at}.log" for run_id, at in runs]
        log = ("\x1b[32m签到成功\x1b[0m, 获得 5 积分\n" * 200 + "Cookie 已失效\n").encode()
        paths[-1].write_bytes(log)
        one = measure(*store, "runs", "search", "已失效", "--since", "1h")
        for path in paths:
            path.write_bytes(log)
        paths[0].write_bytes(b"x" * 100 * MIB)
        month = measure(*store, "runs", "search", "已失效")
        found = records(*store, "runs", "search", "已失效", "--since", "2d")
        assert found, "the search reads no log from this folder"
        mib = sum(path.stat().st_size for path in paths) / MIB
    print(f"\n{targets.engine}, runs search")
    print(f"  one log: {one.seconds:.2f} s, {one.peak_mib:.1f} MiB")
    print(f"  {LOGS:,} logs, {mib:.0f} MiB: {month.seconds:.2f} s, {month.peak_mib:.1f} MiB")
    yield "MiB more to search a month than one log", month.peak_mib - one.peak_mib, 5


def bars(new_round, rounds, scratch):
    with new_round() as targets:
        empty, store = (adopted(targets, name, TASKS, "@yearly") for name in ("empty", "full"))
        add_history(targets, "full")
        print(f"\n{targets.engine}, {TASKS:,} tasks and {RUNS:,} runs")
        peaks = []
        for command in (*LISTS, *(f"{each} --json" for each in LISTS if "--limit" not in each)):
            # `status` exits with 1, since nothing serves.
            cost = measure(
                *store, *command.split(), statuses=(0, 1) if "status" in command else (0,)
            )
            print(f"  {command:26} {cost.seconds:6.2f} s {cost.peak_mib:5.1f} MiB")
            peaks.append(cost.peak_mib)
        assert len(records(*store, "task", "list", "--search", "job")) == TASKS
        times = [
            (
                measure(*empty, "runs", "prune").seconds,
                measure(*store, "runs", "prune").seconds,
                seconds_to_disable(store, "1"),
                seconds_to_disable(store, "--search", "job"),
            )
            for _ in range(rounds)
        ]
    prune_empty, prune_full, one, many = map(median, zip(*times, strict=True))
    print(f"  runs prune: {prune_full:.2f} s, and {prune_empty:.2f} s with no runs")
    print(f"  task disable: {many:.2f} s for {TASKS:,}, and {one:.2f} s for one")
    yield "MiB of a list", max(peaks), 50
    yield "prune with nothing to delete / with no runs", prune_full / prune_empty, 2
    yield f"disabling {TASKS:,} tasks / one", many / one, 3

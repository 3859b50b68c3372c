"""What admission and an idle `serve` cost, beside APScheduler."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from tests.bench.measure import measure
from tests.support.panels import make_panel

DUE = 10_000
IDLE_SECONDS = 10
UNPLANNED = "select count(*) from triggers where due_at_ms is null"  # @boot always is


def adopted(targets, name, tasks, schedule):
    panel = make_panel(targets.folder / f"{name}.panel", [{"schedule": schedule}] * tasks)
    store = targets.store(name)
    measure(*store, "adopt", panel, "--yes", "--timezone", "UTC")
    return store


@contextmanager
def serving(store, *options):
    with subprocess.Popen([*map(str, store), "serve", *options], stderr=subprocess.PIPE) as process:
        try:
            next(line for line in process.stderr if line.startswith(b"Serving"))
            yield process
        finally:
            process.terminate()


def admission_seconds(targets):
    """From the instant until the last run is committed, as another connection sees it."""
    instant = int(time.time()) + 9
    at = datetime.fromtimestamp(instant, UTC)
    store = adopted(targets, "due", DUE, f"{at.second} {at.minute} {at.hour} * * *")
    with serving(store, "--admit-only"), targets.reader("due") as db:
        time.sleep(instant - time.time())
        while db.execute("select coalesce(max(run_id), 0) from runs").fetchone()[0] < DUE:
            assert time.time() < instant + 60
            time.sleep(0.01)
        seconds = time.time() - instant
    listed = subprocess.check_output([*map(str, store), "runs", "list", "--json"]).splitlines()
    found = [(run["state"], run["scheduled_at_ms"]) for run in map(json.loads, listed)]
    assert found == [("queued", instant * 1000)] * DUE
    return seconds


def cpu_seconds(pids):
    return sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in pids) / 1e9


def idle_cost(targets, tasks):
    """Milliseconds of CPU a second, with the server's; MiB resident; and bytes written."""
    name = f"idle{tasks}"
    store = adopted(targets, name, tasks, "@yearly")
    measure("sh", "-c", 'echo x | "$@"', "sh", *store, "env", "set", "A")
    measure(*store, "task", "add", "boot", "--command", "true", "--schedule", "@boot")
    with serving(store) as process:
        assert b"succeeded" in process.stderr.readline()
        with targets.reader(name) as db:  # it is not idle until every schedule is planned
            while db.execute(UNPLANNED).fetchone()[0] > 1:
                time.sleep(0.5)
        time.sleep(3)
        pids = [process.pid, *targets.backends(name)]

        def counters():
            written = Path(f"/proc/{process.pid}/io").read_text().split("wchar:")[1].split()[0]
            return cpu_seconds(pids), int(written)

        before = counters()
        time.sleep(IDLE_SECONDS)
        cpu, written = (after - earlier for earlier, after in zip(before, counters(), strict=True))
        pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return cpu / IDLE_SECONDS * 1000, pages * os.sysconf("SC_PAGE_SIZE") / 1024**2, written


def bars(new_round, rounds, scratch):
    ours, peers = [], []
    peer = (sys.executable, Path(__file__).with_name("peer_scheduler.py"))
    # Ours is over within a second, so one slow moment of the machine counts for more.
    for number in range(2 * rounds + 1):
        with new_round() as targets:
            ours.append(admission_seconds(targets))
            if number % 2:
                peers.append(float(subprocess.check_output([*peer, targets.folder, str(DUE)])))
    with new_round() as targets:
        small, large = idle_cost(targets, 700), idle_cost(targets, 100_000)
    print(f"\n{targets.engine}, {DUE:,} triggers due at once")
    print(f"  admitted in {median(ours):.2f} s; APScheduler took {median(peers):.2f} s")
    print(f"  our {len(ours)} rounds took from {min(ours):.2f} to {max(ours):.2f} s")
    for tasks, (cpu, mib, written) in ((700, small), (100_000, large)):
        print(f"  idle, {tasks:,} tasks: {cpu:.1f} CPU ms/s, {mib:.1f} MiB, {written} B written")
    yield "admission time / APScheduler's", median(ours) / median(peers), 1 / 20
    yield "idle MiB", small[1], targets.most_idle_mib
    yield "idle CPU with 100,000 tasks / with 700", large[0] / small[0], 1.5
    if targets.engine == "SQLite":
        yield "bytes written when idle", small[2], 0

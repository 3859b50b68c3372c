"""Runs that linger, a server that stands still, and a node that does."""

import os
import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.faults.cluster import Cluster, lives, seconds_until
from tests.support.serving import EVERY_SECOND, add, wait_for


def signal_all(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


@contextmanager
def paused(server):
    pids = [postmaster := int((server.data / "postmaster.pid").read_text().split()[0])]
    try:
        os.kill(postmaster, signal.SIGSTOP)  # first, so that it has no more children
        pids += map(int, Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split())
        signal_all(pids, signal.SIGSTOP)
        yield
    finally:
        signal_all(pids, signal.SIGCONT)


@pytest.mark.timeout(180)
def test_forty_runs_that_leave_a_process_behind_delay_no_time_limit(engine, tmp_path, stack):
    cluster, left = Cluster(engine, tmp_path, stack), tmp_path / "left"
    left.touch()
    stack.callback(lambda: signal_all(map(int, left.read_text().split()), signal.SIGKILL))
    for number in range(40):
        line = f"sleep 2; sleep 50 & echo $! >> {left}"
        add(cluster.cli, f"leaver{number}", line, "--schedule", "@boot")
    cluster.add_probe("neighbour", 600, "--schedule", "@boot", limit="-m 5s")
    cluster.serve()
    neighbour = cluster.start_of("neighbour")
    cluster.spawn()
    lived = seconds_until(lambda: not lives(neighbour.pid), 60)
    print(f"-m 5s fired after {lived:.2f} s")
    assert lived < 6
    time.sleep(35)  # past a lease
    assert cluster.run(neighbour).state == "timed_out"
    leavers = [run for run in cluster.runs() if run.task != "neighbour"]
    assert ({run.state for run in leavers}, len({run.task for run in leavers})) == (
        {"succeeded"},
        40,
    )


@pytest.mark.timeout(180)
def test_the_server_stands_still_for_forty_seconds(tmp_path, stack):
    cluster = Cluster("postgres", tmp_path, stack)
    cluster.add_probe("healthy", 600, *EVERY_SECOND)
    staying = cluster.serve("--concurrency", 1)
    healthy = cluster.start_of("healthy")
    leaving = cluster.serve()
    cluster.add_probe("doomed", 600, *EVERY_SECOND)
    cluster.add_probe("tick", 0, *EVERY_SECOND)
    doomed = cluster.start_of("doomed")
    cluster.add_probe("limited", 600, *EVERY_SECOND, limit="-m 6s")
    limited = cluster.start_of("limited")
    with paused(cluster.server):
        ends_at = time.monotonic() + 40
        lived = seconds_until(lambda: not lives(limited.pid), 30)
        print(f"-m 6s fired after {lived:.2f} s")
        assert 4 < lived < 7
        leaving.process.terminate()
        wait_for(lambda: not lives(doomed.pid), 2)
        assert leaving.process.wait(10) == 0
        assert cluster.problems() == ["store_unreachable"]
        assert staying.said("store_not_answering")
        time.sleep(ends_at - time.monotonic())
    cluster.serve()
    cluster.next_start("tick", within=75)  # the node that left may have had a run of it
    cluster.start_of("doomed", 1, within=75)
    wait_for(lambda: not cluster.problems())
    assert (cluster.run(healthy).state, lives(healthy.pid)) == ("running", True)
    assert (len(cluster.starts("healthy")), cluster.overlaps()) == (1, [])


def take_over_from(cluster, silent, other, first):
    """The silent node's copy must die before the other's starts, and the node must come back."""
    lived = seconds_until(lambda: not lives(first.pid), 60)
    second = cluster.start_of("only", 1, within=30)
    print(f"the first copy was killed after {lived:.1f} s")
    assert (lived > 40, second.node, cluster.overlaps()) == (True, other.name, [])
    time.sleep(5)
    silent.resume()
    cluster.add_probe("tick", 0, *EVERY_SECOND)
    wait_for(lambda: silent.name in {start.node for start in cluster.starts("tick")}, 20)
    assert (cluster.run(first).state, cluster.run(second).state) == ("lost", "running")
    assert (lives(second.pid), cluster.overlaps()) == (True, [])


@pytest.mark.timeout(180)
def test_a_node_stands_still_for_over_a_minute(engine, tmp_path, stack):
    cluster = Cluster(engine, tmp_path, stack)
    cluster.add_probe("only", 600, *EVERY_SECOND)
    silent = cluster.serve()
    first = cluster.start_of("only")
    other = cluster.serve("--concurrency", 1)
    with cluster.cli.locked():  # on SQLite, a node that stood still with the lock would stop all
        silent.pause()
    take_over_from(cluster, silent, other, first)


@pytest.mark.timeout(180)
def test_a_node_that_stands_still_inside_a_transaction_loses_its_locks(tmp_path, stack):
    cluster = Cluster("postgres", tmp_path, stack)
    cluster.add_probe("only", 600, *EVERY_SECOND)
    silent = cluster.serve()
    first = cluster.start_of("only")
    waiting = (
        "select 1 from pg_stat_activity where wait_event_type = 'Lock' and xact_start < query_start"
    )
    with cluster.cli.holding("lock table ql3.runs in exclusive mode"):
        wait_for(lambda: cluster.cli.sql(waiting))
        silent.pause()
    wait_for(
        lambda: cluster.cli.sql("select 1 from pg_stat_activity where state ~ 'in transaction'")
    )
    take_over_from(cluster, silent, cluster.serve("--concurrency", 1), first)

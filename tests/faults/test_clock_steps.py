"""The store's clock goes wrong for a few seconds, and comes back."""

import time

import pytest

from tests.faults.clock import DAY, HOUR, Clock
from tests.faults.cluster import Cluster, lives, seconds_until
from tests.support.serving import EVERY_SECOND, wait_for


def daily_at(instant):
    at = time.gmtime(instant)
    return "--schedule", f"{at.tm_sec} {at.tm_min} {at.tm_hour} * * *", "--timezone", "UTC"


@pytest.mark.timeout(150)
@pytest.mark.parametrize("step", [400 * DAY, 8 * HOUR, -8 * HOUR])
def test_a_step_and_its_correction(engine, step, tmp_path, stack):
    clock = Clock(stack)
    cluster = Cluster(engine, tmp_path, stack, clock)
    cluster.add_probe("tick", 0, *EVERY_SECOND)
    cluster.add_probe("healthy", 600, *EVERY_SECOND)
    nodes = [cluster.serve(), cluster.serve()]
    healthy = cluster.start_of("healthy")
    cluster.add_probe("done", 0, *daily_at(time.time() + 5), "--misfire", "fire_once")
    cluster.start_of("done")
    true_time = int(time.time()) + 30
    cluster.add_probe("daily", 0, *daily_at(true_time))
    time.sleep(2)
    before = cluster.runs()

    clock.set(step)
    nodes.append(cluster.serve())  # a new node begins with a round of retention
    time.sleep(3)
    during = cluster.runs()
    clock.set(0)
    back_at_ms = time.time() * 1000

    def has_resumed():
        true_ones = (run for run in cluster.runs("tick") if run.state == "succeeded")
        return any(0 < run.scheduled_at_ms - back_at_ms < 60_000 for run in true_ones)

    print(f"schedules resumed after {seconds_until(has_resumed, 8):.1f} s")
    assert any(abs(run.scheduled_at_ms - back_at_ms - step * 1000) < 5000 for run in during)
    corrections = "select count(*) from audit_events where operation = 'clock.correct'"
    assert cluster.cli.sql(corrections) == [(1,)]
    assert any(node.said("clock_corrected") for node in nodes)

    time.sleep(true_time + 3 - time.time())
    (daily,) = map(cluster.run, cluster.starts("daily"))
    assert daily.scheduled_at_ms == true_time * 1000
    assert daily.started_at_ms - daily.scheduled_at_ms < 2000
    assert cluster.problems() == []
    assert (cluster.run(healthy).state, lives(healthy.pid)) == ("running", True)
    for node in nodes:
        node.end()
    after = {run.id: run for run in cluster.runs()}
    seen_then = {run.id: run for run in before + during}
    known = seen_then | after
    assert [cluster.ran_twice(name, known) for name in ("tick", "done")] == [[], []]
    for name in ("tick", "done"):
        # Of the newest 20, the correction deletes those that never started.
        newest = [run for run in seen_then.values() if run.task == name][-10:]
        assert {run.id for run in newest if run.started_at_ms} <= set(after)
    assert cluster.overlaps() == []


@pytest.mark.timeout(180)
@pytest.mark.parametrize(("step", "after"), [(8 * HOUR, 1), (8 * HOUR, 35), (-8 * HOUR, 35)])
def test_a_step_starts_no_second_copy_beside_a_paused_nodes(engine, step, after, tmp_path, stack):
    """At first the run's lease holds. After 35 seconds the run is lost, and still alive."""
    clock = Clock(stack)
    cluster = Cluster(engine, tmp_path, stack, clock)
    cluster.add_probe("only", 600, *EVERY_SECOND)
    silent = cluster.serve()
    cluster.start_of("only")
    other = cluster.serve()
    with cluster.cli.locked():  # so that it does not stand still with SQLite's lock
        silent.pause()
    time.sleep(after)
    clock.set(step)
    second = wait_for(lambda: cluster.starts("only")[1:], 80)[0]
    assert (second.node, cluster.overlaps()) == (other.name, [])

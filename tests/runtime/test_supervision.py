"""Whatever else is stuck, a node watches its processes; and a dead node leaves none behind."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.serving import EVERY_SECOND, add, problems, runs, stop, until, wait_for

on_sqlite = pytest.mark.only("sqlite")


def lives(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def sleeper(cli, name, *options, limit=""):
    """Adds a task that sleeps. Returns a function that waits for its n-th process's id."""
    (script := cli.folder / f"{name}.sh").write_text(
        f"exec sh -c 'echo $$ >> {cli.folder}/{name}.pids; exec sleep 600'"
    )
    add(cli, name, f"task {limit} {script}", *options)
    (pids := cli.folder / f"{name}.pids").touch()
    return lambda n=0: int(wait_for(lambda: pids.read_text().split()[n:])[0])


def children_of(process):
    lists = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [int(pid) for path in lists for pid in path.read_text().split()]


@on_sqlite
def test_what_runs_leave_in_the_background_holds_up_nothing_and_may_go_on_writing(cli, serve):
    gate, done = cli.folder / "gate", cli.folder / "done"
    os.mkfifo(gate)
    add(cli, "leaver", f"(cat {gate}; echo more; touch {done}) & echo left", "--schedule", "@boot")
    process = serve()
    until(cli, lambda states: states == ["succeeded"])
    assert cli.ok("runs", "log", 1) == "left\n"
    stop(process)
    gate.write_text("after the node has gone")
    wait_for(done.exists)


def test_a_time_limit_holds_while_the_pager_waits(cli):
    (cli.folder / "chatty.sh").write_text("head -c 1000000 /dev/zero | tr '\\0' x; exec sleep 600")
    add(cli, "chatty", f"task -m 1s {cli.folder}/chatty.sh")
    paused = cli.spawn("task", "run", "chatty")
    until(cli, lambda states: states == ["timed_out"])
    assert (len(paused.communicate()[0]), paused.returncode) == (1_000_000, 124)


@on_sqlite
@pytest.mark.parametrize("reader", ["closed", "asleep"])
@pytest.mark.long
def test_serve_goes_on_when_nobody_reads_its_messages(cli, reader):
    add(cli, "tick", "true", *EVERY_SECOND)
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    os.write(writing, bytes(1 << 20))
    os.set_blocking(writing, True)
    if reader == "closed":
        os.close(reading)
    process = cli.spawn("serve", stderr=writing)
    try:
        until(cli, lambda states: states.count("succeeded") > 1)
    finally:
        stop(process)


def test_sleeping_scripts_leave_room_for_others(cli, serve):
    for number in range(6):
        add(cli, f"asleep{number}", "sleep 600", "--schedule", "@boot")
    add(cli, "tick", "true", *EVERY_SECOND)
    serve()
    until(cli, lambda states: "succeeded" in states, "tick")


def test_a_run_that_has_waited_long_is_reported(cli, serve):
    add(cli, "hog", "sleep 600", "--schedule", "@boot")
    add(cli, "waiter", "true", *EVERY_SECOND)
    process = serve("--concurrency", 1)
    until(cli, lambda states: "queued" in states, "waiter")
    cli.sql("update runs set delayed_until_ms = admitted_at_ms - 60000 where state = 'queued'")
    next(line for line in process.stderr if line.startswith("queue_stalled"))
    assert problems(cli) == ["runs_waiting"]
    cli.ok("task", "stop", "hog")
    wait_for(lambda: not problems(cli))


@pytest.mark.parametrize("through_a_line", [False, True])
def test_a_killed_node_takes_its_processes_along(cli, serve, through_a_line):
    pid_of = sleeper(cli, "x", "--schedule", "@boot", limit="-m 1h")
    if through_a_line:
        cli.ok("task", "edit", "x", "--command", f"task -m 1h {cli.folder}/x.sh | cat")
    process = serve()
    pid = pid_of()
    until(cli, lambda states: states == ["running"])
    process.kill()
    wait_for(lambda: not lives(pid))


def test_the_next_node_stops_what_a_dead_one_left_and_nothing_else(cli, serve):
    pid_of = sleeper(cli, "x", "--schedule", "@boot")
    first = serve()
    orphan = pid_of()
    (guardian,) = set(children_of(first)) - {os.getsid(orphan)}
    first.send_signal(signal.SIGSTOP)
    os.kill(guardian, signal.SIGKILL)
    first.kill()
    first.wait()
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as bystander:
        assert lives(orphan)
        serve()
        pid_of(1)
        assert (lives(orphan), lives(bystander.pid)) == (False, True)
        bystander.kill()
    assert runs(cli)[0]["reason"] == "node_died"


@on_sqlite
def test_it_follows_a_store_that_is_replaced(cli, serve):
    add(cli, "tick", "true", *EVERY_SECOND)
    shutil.copy(cli.location, cli.folder / "backup")
    pid_of = sleeper(cli, "later", "--schedule", "@boot")
    process = serve()
    unknown_to_the_backup = pid_of()
    until(cli, lambda states: "succeeded" in states, "tick")
    os.replace(cli.folder / "backup", cli.location)
    next(line for line in process.stderr if line.startswith("store_replaced"))
    until(cli, lambda states: "succeeded" in states, "tick")
    wait_for(lambda: not lives(unknown_to_the_backup))
    assert [task["id"] for task in cli.records("task", "list")] == ["tick"]
    assert (cli.result("verify")["status"], cli.sql("pragma integrity_check")) == ("ok", [("ok",)])


@on_sqlite
def test_a_changed_schema_pauses_it_and_ends_no_run(cli, serve):
    pid_of = sleeper(cli, "x", "--schedule", "@boot")
    add(cli, "tick", "true", *EVERY_SECOND)
    process = serve()
    pid = pid_of()
    cli.sql("create trigger mine after insert on subjects begin select 1; end")
    next(line for line in process.stderr if line.startswith("store_schema_differs"))
    assert "store_schema_differs" in problems(cli)
    cli.sql("drop trigger mine")
    seen = len(runs(cli, "tick"))
    until(cli, lambda states: "succeeded" in states[seen:], "tick")
    assert lives(pid)


@pytest.mark.only("postgres")
@pytest.mark.long
def test_a_locked_project_is_named_and_holds_up_no_other(cli, serve):
    add(cli, "tick", "true", *EVERY_SECOND)
    cli.ok("project", "create", "other")
    add(cli, "tock", "true", *EVERY_SECOND, "--project", "other")
    process = serve()
    until(cli, lambda states: "succeeded" in states)
    with cli.holding("select from ql3.projects where project_id = 'default' for update"):
        seen = len(cli.records("runs", "list", "--project", "other"))
        next(line for line in process.stderr if line.startswith("project_locked"))
        wait_for(lambda: "project_locked" in problems(cli))
        assert len(cli.records("runs", "list", "--project", "other")) > seen + 2
    wait_for(lambda: not problems(cli))


def test_occurrences_that_are_passed_over_are_counted(cli, serve):
    add(cli, "tick", "true", *EVERY_SECOND)
    long_ago = "(select now_ms / 1000 * 1000 - 3600000 from clock)"
    cli.sql(f"update triggers set cursor_ms = 1, due_at_ms = {long_ago}, fence = fence + 1")
    serve()
    first, second, *_ = until(cli, lambda states: len(states) > 1)
    seconds_between = (second["scheduled_at_ms"] - first["scheduled_at_ms"]) // 1000
    assert (first["state"], first["passed_over"]) == ("missed", seconds_between - 1)


@on_sqlite
def test_a_log_keeps_its_start_and_its_end(cli):
    cli.ok("setting", "set", "log-limit", "64K")
    for name, last in (("long", 500_000), ("short", 10_000)):
        add(cli, name, f"seq {last}")
        cli.spawn("task", "run", name).communicate()
    long, short = (cli.ok("runs", "log", "--task", name) for name in ("long", "short"))
    assert short.split() == [str(number) for number in range(1, 10_001)]
    assert (long[:4], long[-7:], "bytes left out" in long) == ("1\n2\n", "500000\n", True)
    assert 60_000 < len(long) <= 65_536


@pytest.mark.only("postgres")
def test_a_node_queues_for_a_project_that_is_being_written(cli, serve):
    """If it only skipped a locked Project, a stream of short writes could keep it out for good."""
    add(cli, "tick", "true", *EVERY_SECOND)
    serve()
    waiting = (
        "select 1 from pg_stat_activity where wait_event_type = 'Lock' and query ~ 'runs|locked'"
    )
    with cli.holding("select from ql3.projects for no key update"), cli.plain_connection() as db:
        assert wait_for(lambda: db.execute(waiting).fetchall())

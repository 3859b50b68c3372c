"""Listing runs, and reading their logs."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronledger.runs import queue as operations
from tests.support.serving import add, until


def run_here(cli, task):
    cli.spawn("task", "run", task).communicate()


def ids(cli, *options):
    return [run["id"] for run in cli.records("runs", "list", *options)]


def test_filters_and_limits(cli, monkeypatch):
    add(cli, "good", "true")
    add(cli, "Bad one", "false")
    for task in ("good", "Bad one", "good"):
        run_here(cli, task)
    cli.ok("task", "start", "good", "Bad one")
    monkeypatch.setattr(operations, "_PAGE_ROWS", 2)
    assert ids(cli) == ids(cli, "--limit", "9" * 20) == [5, 4, 3, 2, 1]
    assert ids(cli, "--limit", 3) == [5, 4, 3]
    assert ids(cli, "--state", "failed", "--state", "succeeded") == [3, 2, 1]
    assert ids(cli, "--task", "Bad one", "--state", "failed") == [2]
    assert [task["name"] for task in cli.records("task", "list", "--failed")] == ["Bad one"]
    cli.refused("task_unknown", "runs", "list", "--task", "nosuch")
    assert cli.run("runs", "list", "--state", "nosuch").exit_code == 2


def test_times_are_in_the_projects_zone(cli):
    cli.ok("setting", "set", "timezone", "Pacific/Kiritimati")
    add(cli, "x", "true")
    cli.ok("task", "start", "x")
    instant = datetime.fromtimestamp(cli.result("runs", "list")["scheduled_at_ms"] // 1000, UTC)
    local = instant.astimezone(ZoneInfo("Pacific/Kiritimati")).replace(tzinfo=None)
    assert str(local) in cli.ok("runs", "list")
    assert str(local)[:16] in cli.ok("audit")
    expected = {local: [1], local + timedelta(seconds=1): [], instant: [1], "1h": [1]}
    assert {since: ids(cli, "--since", since) for since in expected} == expected
    for wrong in ("yesterday", "5", "2026-13-01", "9" * 20 + "d"):
        cli.refused("instant_invalid", "runs", "list", "--since", wrong)


def test_a_log_is_followed_from_before_its_start_to_its_end(cli, serve):
    gate = cli.folder / "gate"
    add(cli, "x", f"sh -c 'echo one; until test -e {gate}; do sleep 0.05; done; echo two'")
    cli.refused("task_has_no_run", "runs", "log", "--task", "x")
    cli.ok("task", "start", "x")
    follower = cli.spawn("runs", "log", "--task", "x", "--follow")
    assert "waiting" in follower.stderr.readline()
    serve()
    assert follower.stdout.readline() == "one\n"
    gate.touch()
    assert (follower.communicate()[0], follower.returncode) == ("two\n", 0)
    assert cli.ok("runs", "log", "--task", "x") == "one\ntwo\n"
    assert cli.run("runs", "log").exit_code == 2


def test_stopping_a_task_ends_its_running_run(cli, serve):
    add(cli, "x", "sleep 600")
    serve()
    assert cli.run("task", "start", "x").stderr == ""
    until(cli, lambda states: states == ["running"])
    cli.ok("task", "stop", "x")
    until(cli, lambda states: states == ["cancelled"])


def test_pruning_by_a_bare_number_is_asked_about_at_a_terminal(cli):
    add(cli, "x", "true")
    run_here(cli, "x")
    with cli.at_a_terminal("runs", "prune", "--older-than", "0.001") as terminal:
        terminal.until("0.001 seconds ago?")
        terminal.type("n\n")
        terminal.until("declined")
    assert ids(cli) == [1]
    assert cli.result("runs", "prune", "--older-than", "3600")["runs"] == 0
    assert cli.run("runs", "prune", "--older-than", "soon").exit_code == 2


def test_following_ends_with_a_word_when_the_node_is_gone(cli, serve):
    add(
        cli, "x", "sh -c 'echo one; while kill -0 $PPID; do sleep 0.1; done'", "--schedule", "@boot"
    )
    process = serve()
    until(cli, lambda states: states == ["running"])
    follower = cli.spawn("runs", "log", 1, "--follow")
    follower.stdout.readline()
    process.kill()
    process.wait()
    cli.sql("update runs set lease_until_ms = 1")
    assert "run_abandoned" in follower.communicate()[1]

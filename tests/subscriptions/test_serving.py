"""Pulls that a node makes: on a schedule, on request, and for `ql`."""

import os
import time

import pytest

from tests.subscriptions.pull_results import live_tasks
from tests.support.data_folder import printed, run
from tests.support.git_host import script
from tests.support.serving import add, stop, until, wait_for


def state(cli, key):
    return cli.result("subscription", "show", 1)[key]


@pytest.mark.long
def test_an_interval_is_counted_across_a_restart(cli, repository, serve, webhook):
    cli.ok("notify", "add", "hook", input=webhook.address())
    cli.ok("subscription", "add", repository.url, "--schedule", "every 2 seconds")
    node = serve()
    wait_for(lambda: webhook.titles() == ["A pull has changed tasks"])
    assert "1 (acme_daily): 3 added, 0 retired: +acme_daily/" in webhook.messages()[0]["content"]
    wait_for(lambda: state(cli, "activity") == "idle")
    stop(node)

    repository.commit({"d.py": script(name="d")})
    cli.ok("subscription", "edit", 1, "--schedule", "every 1 hours")
    cli.sql(
        "insert into pull_attempts (project_id, subscription_id, state, started_at_ms,"
        f" lease_until_ms) values ('default', 1, 'running', {int(time.time() - 3598) * 1000}, 1)"
    )
    cli.sql(
        "update pull_attempts set state = 'unchanged', finished_at_ms = 1 where state = 'running'"
    )
    serve()
    wait_for(lambda: live_tasks(cli) == list("abcd"))
    assert cli.records("subscription", "history", 1)[0]["pulled_by"] == "cronledger/serve"
    cli.ok("verify")


def test_a_request_is_stopped_and_holds_up_no_task(cli, repository, host, listening):
    row = {"type": "public-repo", "url": repository.url, "alias": "a", "autoAddCron": True}
    listening.ok("POST", "subscriptions", row)
    host.may_answer.clear()
    listening.ok("PUT", "subscriptions/run", [1])
    wait_for(lambda: host.requests)
    cli.refused("pull_runs_alone", "subscription", "pull", 1)
    listening.ok("PUT", "crons/run", [listening.add_task("true", name="other")])
    until(cli, lambda states: states == ["succeeded"])
    listening.ok("PUT", "subscriptions/stop", [1])
    wait_for(lambda: state(cli, "activity") == "idle")
    assert (live_tasks(cli), state(cli, "last_error")) == (["other"], None)


@pytest.mark.long
def test_ql_in_a_script_and_in_extra(cli, scripts, repository, host, serve):
    host.files["/raw/one.py"] = script(name="one")
    (scripts / "a.sh").write_text(f"ql repo {repository.url} '^a'; echo $?; ql update; echo $?")
    add(cli, "script", "a.sh")
    lines = printed(cli, "script")
    assert ("scope_missing" in lines[0], lines[1], live_tasks(cli)) == (True, "1", ["script"])
    assert ("upkeep" in lines[2], lines[3]) == (True, "1")

    cli.ok("setting", "set", "script-scopes", "crons")
    cli.ok("hook", "set", "extra.sh", input=f"ql raw {host.url}/raw/one.py")
    serve()
    cli.ok("task", "start", "script")
    wait_for(lambda: live_tasks(cli) == ["a", "one", "script"])
    aliases = sorted(each["alias"] for each in cli.records("subscription", "list"))
    assert aliases == ["ql:acme_daily", "ql:raw_one.py"]
    (pulled,) = cli.records("audit", "--task", "a")
    assert (pulled["subject"], pulled["judged_as"]) == ("run/2/script", "cronledger/serve")
    assert (pulled["by_task"], pulled["started_by"]) == ("script", cli.first_user)
    cli.ok("verify")


@pytest.mark.only("sqlite")
def test_ql_extra(cli, scripts):
    add(cli, "extra", "ql extra")
    cli.ok("hook", "set", "config.sh", input="WHO=ann")
    cli.ok("hook", "set", "extra.sh", input="echo $WHO; ql extra 2>/dev/null || echo once")
    assert printed(cli, "extra") == ["ann", "once"]


@pytest.mark.long
def test_ql_rmlog_spares_each_tasks_newest(cli, data, serve):
    for name, line in {"a": "echo a", "rmlog": "ql rmlog 7", "bare": "ql rmlog"}.items():
        add(cli, name, line)
    for _ in range(2):
        printed(cli, "a")
    theirs = [data / "log" / name for name in ("old.log", "old.txt")]
    for path in theirs:
        path.touch()
    ours = sorted(cli.home.glob("logs/default/*.log"))
    for path in (*theirs, *ours):
        os.utime(path, (0, time.time() - 8 * 86_400))
    assert "days_missing" in run(cli, "bare")[1][0]
    serve()
    cli.ok("task", "start", "rmlog")
    until(cli, lambda states: states == ["succeeded"], "rmlog")
    assert [path.exists() for path in (*theirs, *ours)] == [False, True, False, True]

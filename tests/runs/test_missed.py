"""Missed runs as an owner meets them: on her phone, in `status` and on the overview."""

import json
import time

import pytest

from tests.support.console_client import P
from tests.support.pasts import round_the_guards
from tests.support.serving import add
from tests.support.webhook import listening

YEARLY = ("--schedule", "0 4 29 2 *")
CHECK = """
for env in QLAPI.getEnvs({"searchValue": "COOKIE"})["data"]:
    QLAPI.disableEnvs({"ids": [env["id"]]})
"""


def fall_due(cli):
    an_hour_ago = "(select now_ms - 3600000 from clock)"
    cli.sql(f"update triggers set cursor_ms = 1, due_at_ms = {an_hour_ago}, fence = fence + 1")


def until(condition):
    deadline = time.monotonic() + 40
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.3)


@pytest.mark.long
def test_from_a_downtime_to_a_script_that_disables_cookies(cli, data, api, owner, serve):
    (data / "scripts" / "check.py").write_text(CHECK)
    rows = [{"name": "COOKIE", "value": f"hidden{name}", "remarks": name} for name in ("ann", "bo")]
    api.ok("POST", "envs", rows)
    cli.ok("setting", "set", "misfire", "fire_once")
    add(cli, "检测", "task check.py", *YEARLY, "--misfire", "skip", "--id", "check")
    for name, misfire in (("b", "skip"), ("c", "skip"), ("d", "default")):
        add(cli, name, "true", *YEARLY, "--misfire", misfire)
    fall_due(cli)
    with listening() as hook:
        cli.ok("notify", "add", "phone", input=hook.address())
        serve()
        until(lambda: cli.sql("select count(*) from missed_tasks") == [(3,)])
        cli.sql("update missed_tasks set noted_at_ms = noted_at_ms - 5000")
        until(hook.messages)
        assert "not running: 检测, b, c\n" in hook.messages()[0]["content"]
        (problem,) = json.loads(cli.run("status", "--json").stdout)["problems"]
        assert (problem["problem"], problem["details"]["tasks"]) == ("runs_missed", "检测, b, c")
        assert [task["id"] for task in cli.records("runs", "missed")] == ["check", "b", "c"]

        assert cli.result("runs", "missed", "--dismiss", "b") == {"dismissed": ["b"]}
        assert [run["task"] for run in cli.result("runs", "missed", "--start", "c")["runs"]] == [
            "c"
        ]
        button = owner.get(f"{P}/").button("missed/start")
        assert "1 task is queued." in owner.press(button).text
        assert "0 tasks are queued." in owner.press(button).text
        until(lambda: cli.sql("select count(*) from runs where state = 'succeeded'") == [(3,)])

        cli.ok("setting", "set", "language", "zh")
        earlier = "update audit_events set occurred_at_ms = occurred_at_ms - 10000"
        round_the_guards(cli, "audit_events", earlier)
        until(lambda: hook.messages()[1:])
    (lost,) = hook.messages()[1:]
    assert lost["content"].startswith("任务 检测 禁用了 ann (COOKIE #1)、bo (COOKIE #2)\n")
    assert "COOKIE" not in str(cli.sql("select * from notifications"))
    assert "检测 (run " in cli.ok("env", "history")


def test_a_tasks_own_choice_is_kept_until_it_is_given_up(cli, api, owner):
    def choice():
        task = cli.result("task", "show", "x")
        return task["misfire"], task["triggers"][0]["misfire_policy"], task["labels"]

    add(cli, "x", "true", *YEARLY)
    assert choice() == ("default", "skip", {})
    owner.save(f"{P}/task/x/edit", misfire_policy="skip")
    assert cli.records("task", "history", "x")[-1]["changed"] == ["triggers"]
    (row,) = api.ok("GET", "crons")["data"]
    api.ok("PUT", "crons", {"id": row["id"], "command": "false", "schedule": "0 9 * * *"})
    assert choice() == ("skip", "skip", {})
    cli.ok("task", "edit", "x", "--misfire", "fire_once", "--schedule", "@once")
    cli.ok("task", "edit", "x", *YEARLY)
    assert choice() == ("fire_once", "fire_once", {})
    cli.ok("task", "edit", "x", "--misfire", "default", "--schedule", "@once")
    cli.ok("task", "edit", "x", *YEARLY)
    assert choice() == ("default", "skip", {})

"""The commands, the API and the console read and start the same tasks."""

import pytest

from tests.support.console_client import P

LINE = "task -m 3m report.py -- --region north 'a b' 50%"


def on_the_console(owner, **query):
    links = owner.get(f"{P}/tasks", query_string=query).links
    return [int(link.rpartition("/")[2]) for link in links if "/task/" in link]


def from_the_command(cli, *options):
    return [task["number"] for task in cli.records("task", "list", *options)]


def test_each_searches_the_line_that_it_shows(cli, api, owner):
    cli.ok("task", "add", "report", "--command", LINE)
    cli.ok("task", "add", "other", "--command", "task other.py now")
    assert api.ok("GET", "crons/1")["command"] == cli.result("task", "show", 1)["command"] == LINE
    for text in ("--region", "task -m 3m", "REPORT.PY -- --", "'a b'", LINE):
        assert from_the_command(cli, f"--search={text}") == [1], text
        assert on_the_console(owner, search=text) == [1], text
        assert [task["id"] for task in api.ok("GET", "crons", searchValue=text)["data"]] == [1], (
            text
        )
    # Only the panel's protocol has wildcards.
    for text, numbers in (("%", [1]), ("o_her", []), ("!", []), ("2", [2])):
        assert from_the_command(cli, f"--search={text}") == numbers
        assert on_the_console(owner, search=text) == numbers
    assert api.ok("GET", "crons", searchValue="o_her")["total"] == 1


def test_a_disabled_task_is_failing_nowhere(cli, owner):
    for name in ("on", "off"):
        cli.ok("task", "add", name, "--command", "false")
        assert cli.spawn("task", "run", name).wait() == 1
    cli.ok("task", "disable", "off")
    assert from_the_command(cli, "--failed") == on_the_console(owner, state="failing") == [1]
    assert [task["failing"] for task in cli.records("task", "list")] == [True, False]
    assert cli.result("status")["tasks"]["failing"] == 1


@pytest.mark.parametrize("way", ["command", "api", "console"])
def test_a_disabled_task_starts_when_it_is_named(cli, api, owner, way):
    cli.ok("task", "add", "off", "--command", "true")
    cli.ok("task", "disable", "off")
    match way:
        case "command":
            cli.ok("task", "start", "off")
        case "api":
            api.ok("PUT", "crons/run", [1])
        case "console":
            owner.press(f"{P}/tasks/start", task="1")
    assert [run["state"] for run in cli.records("runs", "list")] == ["queued"]


def test_a_filter_leaves_disabled_tasks_out_and_says_so(cli, owner):
    for name in ("on", "off"):
        cli.ok("task", "add", name, "--command", "true")
    cli.ok("task", "disable", "off")
    assert cli.result("task", "start", "--search", "true")["left_out"] == ["off"]
    page = owner.press(f"{P}/tasks/start", everything="2")
    assert "Left out, as disabled or held: 1." in page.text
    assert [run["task"] for run in cli.records("runs", "list")] == ["on"]


def test_both_histories_see_the_same_changes(cli, api, owner):
    cli.ok("task", "add", "job", "--command", "task a.js", "--label", "a", "--label", "b")
    cli.ok("task", "edit", "job", "--command", "task -m 5s a.js now")
    api.ok(
        "PUT", "crons", {"id": 1, "command": "task b.js", "schedule": "@once", "labels": ["b", "a"]}
    )
    cli.ok("task", "edit", "job", "--before", "true")
    changed = [revision["changed"] for revision in cli.records("task", "history", "job")]
    assert changed == [[], ["command"], ["command", "labels"], ["beforeHook"]]
    assert owner.get(f"{P}/task/1").tags.count("ins") == sum(map(len, changed))

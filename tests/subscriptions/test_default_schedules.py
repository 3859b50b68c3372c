"""Scripts that name no schedule, as the commands, the messages and the console show them."""

import sqlite3
from contextlib import closing

import pytest

from cronledger.notifications.wording import message_for
from tests.subscriptions.pull_results import pull
from tests.support.console_client import P
from tests.support.data_folder import printed

A, B, C = (f"acme_tea/{name}.py" for name in "abc")
FILES = {"a.py": "# cron 12 7 * * *\n", "b.py": "print(1)\n", "c.py": "print(2)\n"}
USUAL = "5 5 * * *"


@pytest.fixture
def tea(cli, scripts, host):
    cli.ok("setting", "set", "default-schedule", USUAL)
    return host.repository("acme/tea.git", FILES)


def lists(record):
    return record["default_scheduled"], record["manual"], record["rescheduled"]


def messages(cli, language):
    told = cli.sql(
        "select detail, cast(facts_json as text) from notifications order by notification_id"
    )
    row = dict.fromkeys(("console_url", "reason", "exit_code", "content"))
    row |= {"kind": "pull_changed_tasks", "language": language, "project_id": "default"}
    return [message_for(row | {"detail": each[0], "facts_json": each[1]}).content for each in told]


def test_they_are_listed_lose_the_default_and_take_a_later_header(cli, tea, webhook):
    cli.ok("notify", "add", "hook", input=webhook.address())
    cli.ok("subscription", "add", tea.url)
    line = f"default schedule: {B} names none, and runs at {USUAL}"
    for command in ("pull", "log", "history", "show"):
        assert line in cli.ok("subscription", command, 1)
    assert lists(pull(cli)) == ([], [], [])
    cli.ok("task", "edit", "b.py", "--name", "mine")
    cli.ok("task", "edit", "c.py", "--schedule", "1 1 * * *")
    assert lists(cli.result("subscription", "show", 1)) == ([B], [], [])

    edited = cli.result("subscription", "edit", 1, "--no-default-schedule")
    assert (edited["gives_default_schedule"], lists(pull(cli))) == (False, ([], [B], []))
    tea.commit({"b.py": None, "sub/b.py": "# Cron: 2 2 * * *\n", "c.py": "# cron 3 3 * * *\n"})
    outcome = pull(cli)
    assert (outcome["added"], outcome["schedules"]) == ([], {"acme_tea/sub/b.py": "2 2 * * *"})
    assert {task["name"]: task["schedules"] for task in cli.records("task", "list")} == {
        "a.py": ["12 7 * * *"],
        "mine": ["2 2 * * *"],
        "c.py": ["1 1 * * *"],
    }
    assert list(map(lists, cli.records("subscription", "history", 1))) == [
        ([], [], ["acme_tea/sub/b.py"]),
        ([], [B], []),
        ([B, C], [], []),
    ]
    first, second, third = messages(cli, "en")
    assert f"\nThese name no schedule, and got the default, {USUAL}: {B}, {C}\n" in first
    assert f"~{B}\nThese name no schedule, and are started by hand: {B}\n" in second
    assert "\nThese now name a schedule, and follow it: acme_tea/sub/b.py\n" in third
    assert f"已使用默认规则 {USUAL}：{B}、{C}\n" in messages(cli, "zh")[0]
    cli.ok("ledger", "checkpoint")
    cli.ok("verify")


@pytest.mark.only("sqlite")
def test_the_console_chooses_and_the_api_keeps_the_choice(cli, tea, owner, api):
    one = f"{P}/subscriptions/1"
    owner.save(f"{P}/subscriptions/new", url=tea.url, no_default_schedule="on")
    row = {"id": 1, "type": "public-repo", "url": tea.url, "alias": "tea", "autoAddCron": True}
    api.ok("PUT", "subscriptions", row)
    api.ok("PUT", "subscriptions/disable", [1])
    owner.save(f"{one}/edit", name="茶园")
    assert lists(pull(cli)) == ([], [B, C], [])
    assert owner.get(one).text.count(f"{B} , {C}") == 2  # as it is now, and what was pulled
    assert printed(cli, "b.py") == ["1"]

    cli.ok("export", exported := cli.folder / "panel.sqlite")
    with closing(sqlite3.connect(exported)) as panel:
        found = panel.execute("select schedule from Crontabs order by name").fetchall()
    assert found == [("12 7 * * *",), ("@once",), ("@once",)]

    owner.save(f"{one}/edit", no_default_schedule=None)
    assert lists(pull(cli)) == ([B, C], [], [])
    assert owner.get(one).html.count(f"{B}</code> (<code>{USUAL}</code>)") == 2

"""Subscriptions, a panel that lives on, and adopting it again."""

import subprocess
import sys

import pytest

from tests.support.panels import add_envs, add_rows, edit, make_panel

EVERYTHING = ("--yes", "--accept-shell", "--map-subscriptions")
PRIVATE = {
    "name": "私有",
    "url": "https://CANARY:CANARY@git.example/me/a.git?CANARY",
    "proxy": "http://CANARY@proxy.example",
    "pull_option": '{"password":"CANARY"}',
    "sub_before": "echo CANARY",
    "schedule_type": "interval",
    "interval_schedule": '{"type":"days","value":2}',
}


@pytest.fixture
def source(tmp_path):
    rows = [{}, {"sub_id": 1}, {"sub_id": 1, "command": "task a.js | cat"}, {"sub_id": 9}]
    panel = make_panel(tmp_path / "source", rows, [("COOKIE", "a"), ("COOKIE", "b"), ("OLD", "x")])
    return add_rows(panel, "Subscriptions", PRIVATE, {"name": "unused", "is_disabled": 1})


def test_subscriptions_come_with_their_tasks_and_without_credentials(cli, source):
    said = cli.ok("adopt", source, *EVERYTHING)
    assert "私有: the user or query of its URL, its password or key, its proxy, its hooks" in said
    assert "subscription_gone" in said
    listed = cli.records("subscription", "list")
    assert [(each["url"], each["schedule"], each["enabled"], each["tasks"]) for each in listed] == [
        ("https://git.example/me/a.git", "every 2 days", True, 2),
        (None, None, False, 0),
    ]
    assert [task["subscription"] for task in cli.records("task", "list")] == [None, 1, 1, 9]
    assert (cli.result("ledger")["subscriptions"], "CANARY" in said) == (2, False)


def test_the_inventory_covers_subscriptions_only_when_they_are_mapped(cli, source):
    sheet, mapped = cli.sheet(source, "--map-subscriptions"), cli.folder / "mapped"
    cli.ok("sign", sheet, source, "-o", mapped)
    unmapped = cli.decision(source)
    edit(source, "update Subscriptions set branch = 'dev'")
    cli.refused("subscriptions_changed", "sign", sheet, source, "-o", cli.folder / "again")
    cli.refused("subscriptions_changed", "publish", mapped, source)
    assert cli.result("publish", unmapped, source)["tasks"] == 1
    assert cli.records("subscription", "list") == []


def test_in_two_runs_or_one(cli, source):
    def outcome(project):
        listed = cli.records("task", "list", "--project", project)
        shown = [cli.result("task", "show", task["id"], "--project", project) for task in listed]
        kept = ("id", "name", "labels", "enabled", "held", "spec", "subscription")
        tasks = [
            [task[key] for key in kept] + [task["triggers"][0]["expression"]] for task in shown
        ]
        return tasks, cli.variables("--project", project)

    assert "--map-subscriptions brings along 3 more rows" in cli.ok("adopt", source, "--yes")
    assert cli.result("verify", "--source", source)["source"]["counts"]["task"]["skipped"] == 3
    cli.ok("adopt", source, *EVERYTHING)
    assert len(cli.sql("select distinct recipe_json from current_tasks")) == 1
    cli.ok("adopt", source, *EVERYTHING, "--project", "once")
    assert outcome("default") == outcome("once")


def test_what_changed_is_reported_and_left(cli, source):
    cli.ok("adopt", source, *EVERYTHING)
    before = cli.records("task", "list")
    edit(source, "update Crontabs set command = 'task other.js', isDisabled = 1 where id = 1")
    edit(source, "delete from Crontabs where id in (2, 4)")
    row = {"command": "task new.js", "schedule": "1 1 * * *", "createdAt": "later"}
    add_rows(source, "Crontabs", row | {"id": 4}, row | {"id": 5})
    edit(source, "update Envs set value = 'B' where id = 2")

    verified = cli.run("verify", "--source", source)
    assert (verified.exit_code, "source_differs" in verified.stderr) == (1, True)
    assert [line.split(" job")[0] for line in verified.stdout.splitlines()[:6]] == [
        "changed: task 1",
        "new: task 4 Legacy Crontab 4",
        "new: task 5 Legacy Crontab 5",
        "vanished: task 2",
        "vanished: task 4",
        "changed: env 2 COOKIE",
    ]
    assert verified.stdout.splitlines()[0].endswith("(disabled_in_panel)")
    assert "time zone Asia/Shanghai." in cli.ok("adopt", source, "--dry-run", "--timezone", "UTC")
    again = cli.result("adopt", source, *EVERYTHING)
    assert (again["tasks"], again["changed"], again["vanished"]) == (1, [1], [2, 4])
    assert (again["skipped_by_reason"]["id_reused"], again["envs_differing"]) == (1, ["COOKIE"])
    assert cli.records("task", "list")[:4] == before


def test_sync_shows_names_and_waits_for_a_yes(cli, source):
    cli.ok("adopt", add_envs(source, [("SKIPPED", "s")]), *EVERYTHING, "--skip-env", "SKIPPED")
    cli.ok("env", "set", "MINE", input="m")
    assert cli.result("env", "sync", source)["status"] == "existing"
    edit(source, "update Envs set value = 'CANARY', isPinned = 1 where id = 2")
    edit(source, "delete from Envs where name = 'OLD'")
    add_envs(source, [("NEW", "n")])

    asked = cli.run("env", "sync", source)
    assert (asked.exit_code, "COOKIE" in asked.stdout, "CANARY" in asked.output) == (1, True, False)
    changes = cli.result("env", "sync", source, "--yes")["changes"]
    assert changes == {"COOKIE": "changed", "NEW": "new", "OLD": "gone from the panel"}
    assert cli.variables() == {"COOKIE": "CANARY&a", "NEW": "n", "MINE": "m"}
    assert [row["id"] for row in cli.records("env", "list")[:2]] == [2, 1]
    assert cli.result("verify", "--source", source)["status"] == "ok"


def test_import_lets_envs_win_and_names_what_it_left(cli, source):
    cli.ok("adopt", source, "--yes")
    ran = cli.folder / "ran"
    text = (
        f'Delay=1\nexport COOKIE=z\nexport BARK="CANARY" # key\nexport E=""\nexport R=$(>{ran})\n'
    )
    (config := cli.folder / "config.sh").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    result = cli.result("env", "import", config)
    assert (result["imported"], [left["line"] for left in result["left"]]) == (
        ["BARK"],
        [1, 2, 4, 5],
    )
    assert (cli.variables(), ran.exists()) == (
        {"COOKIE": "a&b", "OLD": "x", "BARK": "CANARY"},
        False,
    )
    assert cli.result("env", "import", config)["status"] == "existing"


LIVE_PANEL = """
import itertools, sqlite3, sys, time
db = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=60)
for pid in itertools.count(1):
    db.execute("update Crontabs set pid = ?, status = ?, updatedAt = ?", (pid, pid % 2, pid))
    print(pid, flush=True)
    time.sleep(0.005)
"""


def test_a_live_panel_goes_on_writing(cli, source):
    with subprocess.Popen(
        [sys.executable, "-c", LIVE_PANEL, source], stdout=subprocess.PIPE
    ) as live:
        try:
            live.stdout.readline()
            assert cli.result("publish", cli.decision(source), source)["status"] == "created"
            assert cli.result("adopt", source, *EVERYTHING)["tasks"] == 3
            assert live.poll() is None
        finally:
            live.kill()
        assert int(live.stdout.readlines()[-1]) > 2

"""Adding and changing tasks."""

import pytest

from tests.support.panels import make_panel


def test_each_edit_is_a_revision_under_the_policy(cli, panel):
    cli.ok("adopt", panel, "--yes")
    edited = cli.result("task", "edit", 1, "--schedule", "5 5 * * *", "--before", "true")
    assert [(t["expression"], t["enabled"]) for t in edited["triggers"]] == [
        ("5 5 * * *", True),
        ("0 20 * * *", False),
    ]
    assert (edited["spec"]["kind"], edited["command"]) == ("shell", "task greet.py")
    assert cli.result("task", "edit", 1, "--before", "")["spec"]["kind"] == "direct"
    assert [cli.result("task", "disable", 1)["status"] for _ in range(2)] == ["created", "existing"]
    assert cli.records("task", "list")[0]["next_at_ms"] is None
    cli.ok("task", "archive", 1)
    cli.refused("archived_task_is_final", "task", "enable", 1)
    assert [len(cli.records("task", "list", *more)) for more in ((), ("--all",))] == [2, 3]
    history = cli.records("task", "history", 1)
    assert [(each["operation"], each["changed"]) for each in history[3:]] == [
        ("task.disable", ["enabled"]),
        ("task.archive", ["archived"]),
    ]
    assert cli.result("verify")["status"] == "ok"

    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "viewer")
    for command in (("disable", 2), ("run", 2), ("add", "x", "--command", "true")):
        cli.refused("role_lacks_permission", "task", *command, *cli.as_user("ann"))


@pytest.mark.parametrize(
    ("options", "code"),
    [
        (("--command", "task 'CANARY"), "command_invalid"),
        (("--command", "CANARY" * 20_000), "command_length_in_range"),
        (("--schedule", "0 25 * * *"), "schedule_invalid"),
        (("--schedule", "@daily", "--timezone", "Mars"), "timezone_unknown"),
        (("--id", "taken"), "task_id_is_unique"),
        (("--id", "A B"), "task_id_is_well_formed"),
        (("--id", "legacy-cron:1"), "legacy_ids_are_reserved"),
    ],
)
def test_what_cannot_be_added(cli, options, code):
    cli.ok("task", "add", "Taken", "--command", "true")
    assert "CANARY" not in cli.refused(code, "task", "add", "x", "--command", "true", *options)
    assert len(cli.records("task", "list")) == 1


def test_labels_never_touch_the_pin_or_the_state(cli, tmp_path):
    pinned = {"qinglong.io/legacy-pinned": "true"}
    cli.ok("adopt", make_panel(tmp_path / "panel", [{"isPinned": 1, "labels": '["a"]'}]), "--yes")
    assert cli.result("task", "edit", 1, "--label", "b")["labels"] == {"b": "", **pinned}
    assert cli.result("task", "edit", 1, "--label", "")["labels"] == pinned
    for command in (("edit", 1), ("add", "x", "--command", "true")):
        cli.refused("label_is_reserved", "task", *command, "--label", "cronledger/archived=true")
        cli.refused("label_has_no_key", "task", *command, "--label", "=x")
    assert cli.result("task", "edit", 1, "--unpin")["labels"] == {}
    assert cli.result("task", "edit", 1, "--pin")["labels"] == pinned


@pytest.mark.parametrize("first", [(), ("--schedule", "@boot"), ("--schedule", "@once")])
def test_a_zone_and_a_misfire_policy_wait_for_a_schedule(cli, first):
    wanted = ("--timezone", "Europe/Paris", "--misfire", "fire_once")
    added = cli.result("task", "add", "x", "--command", "true", *wanted, *first)
    assert (added["timezone"], added["labels"]) == ("Europe/Paris", {})
    cli.ok("task", "edit", "x", "--label", "a")
    (trigger,) = cli.result("task", "edit", "x", "--schedule", "0 8 * * *")["triggers"]
    assert (trigger["timezone"], trigger["misfire_policy"]) == ("Europe/Paris", "fire_once")

    cli.ok("task", "edit", "x", "--schedule", "@once", "--timezone", "Asia/Tokyo")
    (trigger,) = cli.result("task", "edit", "x", "--schedule", "0 9 * * *")["triggers"]
    assert (trigger["timezone"], trigger["misfire_policy"]) == ("Asia/Tokyo", "fire_once")


@pytest.mark.parametrize(
    ("option", "value", "changed"),
    [
        ("--name", "other", ["name"]),
        ("--command", "task y.py", ["command"]),
        ("--overlap", "skip", ["overlap"]),
        ("--work-dir", "", ["workDir"]),
        ("--log-name", "", ["logName"]),
        ("--label", "c", ["labels"]),
        ("--schedule", "1 1 * * *", ["triggers"]),
        ("--timezone", "UTC", ["triggers"]),
        ("--misfire", "skip", ["triggers"]),
    ],
)
def test_an_edit_changes_only_what_it_names(cli, option, value, changed):
    options = """--overlap allow --work-dir w --log-name l --label a=b --pin --schedule @daily
        --timezone Europe/Paris --misfire fire_once"""
    cli.ok("task", "add", "x", "--command", "task -m 5m x.py now -- a", *options.split())
    before = cli.result("task", "disable", "x")["triggers"][0]
    after = cli.result("task", "edit", "x", option, value)["triggers"][0]
    assert cli.records("task", "history", "x")[-1]["changed"] == changed
    kept = {"--schedule": "expression", "--timezone": "timezone", "--misfire": "misfire_policy"}
    kept.pop(option, None)
    assert [after[key] for key in kept.values()] == [before[key] for key in kept.values()]

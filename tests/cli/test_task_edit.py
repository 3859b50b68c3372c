"""Adding and changing tasks."""

import pytest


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
        ("task.archive", ["labels"]),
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

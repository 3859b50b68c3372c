"""With no terminal to ask on, a command takes nothing but what it was told to."""

import pytest

from tests.support.panels import make_panel


@pytest.fixture
def accounts(cli):
    for value in "ab":
        cli.ok("env", "set", "C", "--add", "--remark", f"phone {value}", input=value)


@pytest.mark.parametrize(
    ("command", "value"),
    [
        (("set", "C"), "new"),
        (("set", "C"), "a"),
        (("set", "--row", 1), "\n"),
        (("edit", "C", "--remark", "mine"), None),
    ],
)
def test_a_loss_beside_the_purpose_needs_yes(cli, accounts, command, value):
    assert "row " in cli.refused("env_loss_needs_yes", "env", *command, input=value)
    assert len(cli.records("env", "history")) == 2
    cli.ok("env", *command, "--yes", input=value)
    assert len(cli.records("env", "history")) == 3


def test_one_account_is_set_and_removed_without_it(cli, accounts):
    cli.ok("env", "set", "C", "--row", 1, input="c")
    cli.ok("env", "remove", "--row", 2)
    cli.ok("env", "set", "C", input="d")
    assert cli.ok("env", "get", "C") == "d\n"


def test_a_rollback_over_later_edits_needs_yes(cli):
    tasks = [{"command": "task a.js", "schedule": "@once"}]
    cli.ok("adopt", make_panel(cli.folder / "panel.sqlite", tasks, [("C", "a", {})]), "--yes")
    cli.ok("env", "set", "C", input="fresh")
    cli.refused("env_rollback_needs_yes", "env", "rollback")
    assert cli.ok("env", "get", "C") == "fresh\n"
    cli.ok("env", "rollback", "--yes")

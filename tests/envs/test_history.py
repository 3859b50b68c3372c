"""Earlier versions of the Envs, and the questions that come before anything goes."""

import json
import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from cronledger.cli.common.table import width_of
from tests.support.envs import accounts
from tests.support.panels import add_envs, edit

ASKED = "[y/N]: "


@pytest.fixture
def cli(cli, panel):
    accounts = [("COOKIE", f"secret-{each}", {"remarks": f"user {each}"}) for each in "abc"]
    cli.ok("adopt", add_envs(panel, accounts), "--yes", "--timezone", "Asia/Kathmandu")
    return cli


def cookie(cli):
    return cli.result("env", "get", "COOKIE")["value"].replace("secret-", "")


def newest(cli):
    return cli.result("env", "history", "--limit", 1)


def test_history_says_who_changed_which_rows_and_no_value(cli):
    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "admin")
    cli.ok("env", "set", "COOKIE", "--yes", *cli.as_user("ann"), input="secret-z")
    cli.ok("env", "set", "LONG" * 30, input="secret-y")
    entries = cli.records("env", "history")
    assert [(each["version"], each["operation"], each["subject"]) for each in entries] == [
        (3, "env.edit", cli.first_user),
        (2, "env.edit", "ann"),
        (1, "env.apply", cli.first_user),
    ]
    assert entries[1]["changes"] == [
        {"id": 1, "name": "COOKIE", "what": ["value"], "remark": "user a"},
        {"id": 2, "name": "COOKIE", "what": ["disabled"], "remark": "user b"},
        {"id": 3, "name": "COOKIE", "what": ["disabled"], "remark": "user c"},
    ]
    table = cli.ok("env", "history")
    time = datetime.fromtimestamp(entries[0]["occurred_at_ms"] / 1000, ZoneInfo("Asia/Kathmandu"))
    assert f"{time:%Y-%m-%d %H:%M}" in table
    assert max(map(width_of, table.splitlines())) <= 80
    assert "secret-" not in table + json.dumps(entries)
    assert "COOKIE" not in cli.ok("audit", "--json")


def test_a_restore_is_a_new_version_and_frees_no_id(cli):
    cli.ok("env", "set", "COOKIE", "--add", input="d")
    result = cli.result("env", "restore", 1)
    assert (result["version"], result["previous_version"], cookie(cli)) == (3, 2, "a&b&c")
    assert (newest(cli)["operation"], newest(cli)["restored_version"]) == ("env.restore", 1)
    assert cli.result("env", "restore", 1)["status"] == "existing"
    assert "row 5." in cli.ok("env", "set", "OTHER", input="e")
    assert cli.result("verify")["status"] == "ok"


def test_a_restore_takes_only_the_projects_own_versions_and_needs_the_right(cli):
    cli.ok("project", "create", "other")
    cli.ok("env", "set", "A", "--project", "other", input="a")
    cli.refused("env_version_unknown", "env", "restore", 2)
    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "operator")
    cli.refused("role_lacks_permission", "env", "restore", 1, *cli.as_user("ann"))


def test_history_outlives_a_retired_key(cli):
    (old,) = [key["id"] for key in cli.records("keys", "list") if key["keyring"] == "secret"]
    cli.ok("keys", "rotate")
    cli.ok("keys", "retire", old, "--yes")
    cli.ok("env", "disable", "--row", 1)
    unreadable = [entry["unreadable"] for entry in cli.records("env", "history")]
    assert unreadable == [None, "secret_key_unknown", "secret_key_unknown"]
    cli.refused("secret_key_unknown", "env", "restore", 1)


def test_a_remark_changes_alone(cli):
    cli.ok("env", "edit", "--row", 2, "--remark", "手机")
    assert [row["remark"] for row in cli.records("env", "list")] == ["user a", "手机", "user c"]
    assert newest(cli)["changes"] == [
        {"id": 2, "name": "COOKIE", "what": ["remark"], "remark": "user b"}
    ]
    cli.ok("env", "edit", "--row", 2, "--remark", "手机" * 50)
    assert max(map(width_of, cli.ok("env", "list").splitlines())) <= 80


@pytest.fixture(params=["set", "edit", "remove", "rollback", "restore", "sync"])
def drastic(request, cli, panel):
    """A command that would take something from row 3, which has been edited since adoption."""
    cli.ok("env", "set", "--row", 3, input="secret-mine")
    edit(panel, "update Envs set value = 'secret-new' where id = 1")
    return {
        "set": ("env", "set", "COOKIE"),
        "edit": ("env", "edit", "COOKIE", "--remark", "mine"),
        "remove": ("env", "remove", "COOKIE"),
        "rollback": ("env", "rollback"),
        "restore": ("env", "restore", 1),
        "sync": ("env", "sync", panel),
    }[request.param]


def question(terminal, command):
    if "set" in command:
        terminal.until("Value: ")
        terminal.type("secret-z\n")
    return terminal.until(ASKED)


@pytest.mark.long
def test_a_script_is_told_what_went_and_how_to_get_it_back(cli, drastic):
    before = accounts(cli)
    agreed = [] if drastic[1] in ("remove", "restore") else ["--yes"]
    result = cli.run(*drastic, *agreed, input="secret-z")
    assert (result.exit_code, "COOKIE  row 3" in result.stderr) == (0, True)
    assert "secret-" not in result.output
    cli.ok(*re.search(r"cronledger (env restore \d+)", result.stderr)[1].split())
    assert (cookie(cli), accounts(cli)) == ("a&b&mine", before)


@pytest.mark.only("sqlite")
@pytest.mark.long
def test_a_terminal_is_asked_first(cli, drastic):
    with cli.at_a_terminal(*drastic) as terminal:
        assert "COOKIE  row 3" in question(terminal, drastic)
        terminal.type("n\n")
        terminal.until("declined")
    assert newest(cli)["version"] == 2

    # No lock is held over the question, and no answer covers what came after it.
    with cli.at_a_terminal(*drastic) as terminal:
        question(terminal, drastic)
        cli.ok("env", "set", "--row", 3, input="secret-later")
        terminal.type("y\n")
        terminal.until("envs_changed_meanwhile")
    assert newest(cli)["version"] == 3

    with cli.at_a_terminal(*drastic) as terminal:
        question(terminal, drastic)
        terminal.type("y\n")
        terminal.until("env restore 3")
    assert newest(cli)["version"] != 3


def test_yes_skips_the_question(cli):
    with cli.at_a_terminal("env", "remove", "COOKIE", "--yes") as terminal:
        assert terminal.process.stderr.read(len("That took")) == "That took"
    assert cli.records("env", "list") == []


def test_an_import_takes_nothing_away(cli, tmp_path):
    (config := tmp_path / "config.sh").write_text("export COOKIE=other\nexport NEW=1\n")
    cli.ok("env", "import", config, "--yes")
    assert newest(cli)["changes"] == [
        {"id": 4, "name": "NEW", "what": ["added"], "remark": "imported"}
    ]


@pytest.mark.parametrize(
    ("typed", "value"),
    [("pt_key=中;" * 667 + "\n", "pt_key=中;" * 667), ("no\x15ab中\x7fc de\x17f\r\n", "abc f")],
    ids=["long", "corrected"],
)
def test_what_is_typed_at_the_prompt_arrives_whole(cli, typed, value):
    with cli.at_a_terminal("env", "set", "PASTED") as terminal:
        terminal.until("Value: ")
        terminal.type(typed)
    assert cli.result("env", "get", "PASTED")["value"] == value


@pytest.mark.parametrize(
    ("typed", "said"), [("one\ntwo\n", "value_has_several_lines"), ("\n", ASKED)]
)
def test_a_slip_at_the_prompt_replaces_nothing(cli, typed, said):
    with cli.at_a_terminal("env", "set", "--row", 1) as terminal:
        terminal.until("Value: ")
        terminal.type(typed)
        terminal.until(said)
        terminal.type("n\n")
    assert cookie(cli) == "a&b&c"


def test_numbers_out_of_range_are_refused(cli, panel):
    sheet = cli.sheet(panel)
    for number in ("-1", "0", "9" * 20, "9" * 5000):
        for command in (
            ("env", "history", "--limit", number),
            ("env", "restore", "--", number),
            ("env", "get", "--row", number),
            ("env", "edit", "--remark", "x", "--row", number),
            ("sign", sheet, panel, "-o", cli.folder / "out", "--expires-in", f"{number}d"),
            ("inspect", panel, "--next", f"{number}1001"),
        ):
            result = cli.run(*command)  # a traceback would be raised here
            assert (result.exit_code > 0, "error: " in result.stderr.lower()) == (True, True)
    cli.refused("env_version_unknown", "env", "restore", 2**63 - 1)
    assert len(cli.records("env", "history", "--limit", 2**63 - 1)) == 1


def test_the_way_back_from_a_rollback_releases_the_tasks_and_keeps_the_edits(cli, panel):
    cli.ok("adopt", panel, "--yes")
    cli.ok("env", "set", "LATER", input="kept")
    version = newest(cli)["version"]
    said = cli.run("env", "rollback", "--yes").stderr
    assert f"env restore {version}\nRun `cronledger adopt` before that" in said
    cli.ok("adopt", panel, "--yes")
    cli.ok("env", "restore", version)
    assert cli.result("env", "get", "LATER")["value"] == "kept"
    assert {bool(task["held"]) for task in cli.records("task", "list")} == {False}

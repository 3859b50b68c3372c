"""Daily work on variables, and their custody."""

import sqlite3

import pytest

from tests.support.envs import accounts
from tests.support.panels import add_envs


@pytest.fixture
def cli(fresh, panel):
    accounts = [("COOKIE", value, {"remarks": f"user {value}"}) for value in "abc"]
    fresh.ok("adopt", add_envs(panel, [*accounts, ("bad-name", "x")]), "--yes")
    return fresh


def cookie(cli):
    return cli.result("env", "get", "COOKIE")["value"]


def test_an_account_keeps_its_id_remark_and_place(cli):
    before = accounts(cli)
    assert before[1] == {
        "id": 2,
        "name": "COOKIE",
        "place": 2,
        "last_place": 2,
        "state": "active",
        "remark": "user b",
    }
    cli.ok("env", "set", "COOKIE", "--row", 2, input=b"\xef\xbb\xbfB\r\n")
    assert (cookie(cli), accounts(cli)) == ("a&B&c", before)
    assert {task["revision"] for task in cli.records("task", "list")} == {2}


def test_disable_enable_add_and_remove(cli):
    cli.ok("env", "disable", "--row", 1)
    assert [row["place"] for row in cli.records("env", "list")] == [None, 1, 2, None]
    assert cli.result("env", "disable", "--row", 1)["status"] == "existing"
    cli.ok("env", "enable", "COOKIE")
    cli.ok("env", "remove", "bad-name")
    cli.ok("env", "set", "COOKIE", "--add", input="d\n")
    assert (cookie(cli), cli.records("env", "list")[-1]["id"]) == ("a&b&c&d", 5)
    cli.ok("env", "set", "COOKIE", "--yes", input="only")
    assert (cookie(cli), cli.ok("env", "get", "--row", 3)) == ("only", "c\n")


@pytest.mark.parametrize(
    ("code", "command"),
    [
        ("env_unknown", ("get", "NONE")),
        ("env_row_unknown", ("set", "OTHER", "--row", 1)),
        ("env_name_invalid", ("set", "1ST")),
        ("env_name_invalid", ("enable", "bad-name")),
        ("env_inactive", ("get", "bad-name")),
    ],
)
def test_what_cannot_be_addressed(cli, code, command):
    cli.refused(code, "env", *command, input="x")
    assert len(cli.sql("select * from environments")) == 1


@pytest.mark.long
def test_changes_at_once_lose_none(cli):
    processes = [cli.spawn("env", "set", f"V{n}", stdin=-1) for n in range(6)]
    for number, process in enumerate(processes):
        process.stdin.write(str(number))
        process.stdin.close()
    assert [process.wait() for process in processes] == [0] * 6
    assert cli.variables() == {"COOKIE": "a&b&c"} | {f"V{n}": str(n) for n in range(6)}


def test_exec_gives_the_childs_status_and_withholds_our_settings(cli):
    cli.env["PGPASSWORD"] = "secret"
    script = 'echo "$COOKIE $PGPASSWORD$CRONLEDGER_HOME"; exit 7'
    process = cli.spawn("env", "exec", "sh", "-c", script)
    assert (process.communicate()[0], process.returncode) == ("a&b&c \n", 7)
    assert cli.records("audit")[-1]["operation"] == "env.read"


def test_values_are_for_those_who_manage_secrets(cli):
    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "operator")
    assert len(cli.records("env", "list", *cli.as_user("ann"))) == 4
    for command in (("get", "COOKIE"), ("set", "COOKIE"), ("exec", "true")):
        cli.refused("role_lacks_permission", *cli.as_user("ann"), "env", *command, input="x")


def secret_keys(cli):
    return [key["id"] for key in cli.records("keys", "list") if key["keyring"] == "secret"]


def test_a_key_is_retired_only_when_no_newest_version_needs_it(cli):
    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "admin")
    cli.ok("project", "create", "other")
    cli.ok("env", "set", "A", "--project", "other", input="a")
    (old,) = secret_keys(cli)
    assert cli.result("keys", "rotate", *cli.as_user("ann"))["projects"] == ["default"]
    assert "other" in cli.refused("key_is_needed", "keys", "retire", old, "--yes")
    cli.ok("keys", "rotate", "--keyring", "secret")
    assert "unreadable" in cli.refused("confirmation_required", "keys", "retire", old)
    cli.ok("keys", "retire", old, "--yes")
    assert (old in secret_keys(cli), cookie(cli)) == (False, "a&b&c")


def test_a_missing_keyring_is_never_replaced(cli, panel):
    (keyring := cli.home / "keyrings" / "secret.json").unlink()
    cli.ok("init", "--project", "other")
    for command in (("env", "list"), ("keys", "rotate"), ("env", "set", "A", "--project", "other")):
        cli.refused("file_missing", *command, input="a")
    assert (cli.run("verify").exit_code, keyring.exists()) == (1, False)


def test_a_wrong_key(cli):
    keyring = cli.home / "keyrings" / "secret.json"
    text = keyring.read_text()
    start = text.index('"secret": "') + len('"secret": "')
    keyring.write_text(text[:start] + "0" * 64 + text[start + 64 :])
    cli.refused("secret_not_authentic", "env", "list")
    keyring.write_text(text.replace(secret_keys(cli)[0], "another"))
    cli.refused("secret_key_unknown", "env", "list")


@pytest.mark.parametrize("how", ["tampered", "swapped"])
def test_a_spoilt_envelope(cli, how):
    before = set(cli.home.glob("secrets/*/*"))
    cli.ok("env", "set", "A", input="a")
    if cli.engine == "postgres":
        (older,), (newest,) = before, set(cli.home.glob("secrets/*/*")) - before
        flipped = newest.read_text().replace('"ciphertext": "', '"ciphertext": "AAAA')
        newest.write_text(older.read_text() if how == "swapped" else flipped)
    else:
        older = "(select nonce, ciphertext from secret_envelopes where version = 1)"
        new = older if how == "swapped" else "(nonce, zeroblob(99))"
        sqlite3.connect(cli.location).executescript(
            "drop trigger secret_envelopes_no_update;"
            f"update secret_envelopes set (nonce, ciphertext) = {new} where version = 2"
        )
    cli.refused("secret_not_authentic", "env", "list")
    assert "secret_not_authentic" in cli.run("verify").stdout


@pytest.mark.only("postgres")
def test_a_restore_gets_past_a_version_whose_secret_is_lost(cli):
    cli.ok("env", "set", "KEPT", input="k")
    before = set(cli.home.glob("secrets/*/*"))
    cli.ok("env", "set", "A", input="a")
    (written,) = set(cli.home.glob("secrets/*/*")) - before
    written.unlink()
    cli.refused("secret_file_missing", "env", "set", "A", input="b")
    cli.ok("env", "restore", "2")
    assert cookie(cli) == "a&b&c"
    assert "KEPT" in cli.ok("env", "list")


@pytest.mark.only("postgres")
def test_the_secrets_folder_is_read_afresh_wherever_it_is(cli):
    moved = next(cli.home.glob("secrets/*")).rename(cli.folder / "volume")
    cli.refused("secret_file_missing", "env", "list")
    cli.sql("alter sequence secret_versions restart")  # as after restoring an older dump
    cli.env["CRONLEDGER_SECRETS"] = str(moved)
    assert "version 2." in cli.ok("env", "set", "A", input="a")
    assert cookie(cli) == "a&b&c"

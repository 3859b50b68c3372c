"""Two stores in one home have one keyring."""

import shutil

import pytest


def secret_keys(cli):
    return [key["id"] for key in cli.records("keys", "list") if key["keyring"] == "secret"]


def second_store(cli, migrated_file, path):
    """Both stores get a secret. Returns the options that choose the second."""
    options = ("--db", shutil.copy(migrated_file, path))
    cli.ok("init", *options)
    cli.ok("env", "set", "A", input="first")
    cli.ok("env", "set", "A", *options, input="second")
    return options


@pytest.mark.parametrize("where", ["elsewhere", "in the home, unlisted", "elsewhere, read since"])
def test_a_key_goes_only_when_each_store_has_retired_it(cli, migrated_file, where):
    folder = cli.home if "home" in where else cli.folder
    second = second_store(cli, migrated_file, folder / "second.sqlite")
    if where != "elsewhere":
        (cli.home / "key-users.json").unlink()  # as in a home from before there was one
    if "read since" in where:
        cli.ok("env", "list", *second)
    (old,) = secret_keys(cli)
    cli.ok("keys", "rotate")
    assert "second.sqlite" in cli.refused("key_is_shared", "keys", "retire", old, "--yes")
    assert cli.ok("env", "get", "A", *second) == "second\n"
    cli.refused("key_is_needed", "keys", "retire", old, "--yes", *second)
    cli.ok("keys", "rotate", *second)
    cli.ok("keys", "retire", old, "--yes", *second)
    assert old not in secret_keys(cli)
    assert (cli.ok("env", "get", "A"), cli.ok("env", "get", "A", *second)) == (
        "first\n",
        "second\n",
    )


def test_the_homes_first_store_is_found_though_it_left_no_word(cli, migrated_file):
    second = second_store(cli, migrated_file, cli.folder / "second.sqlite")
    (cli.home / "key-users.json").unlink()
    (old,) = secret_keys(cli)
    cli.ok("keys", "rotate", *second)
    cli.refused("key_is_shared", "keys", "retire", old, "--yes", *second)
    assert cli.ok("env", "get", "A") == "first\n"


def test_a_store_that_is_gone_can_be_forgotten(cli, migrated_file):
    path = cli.folder / "second.sqlite"
    second_store(cli, migrated_file, path)
    path.unlink()
    (old,) = secret_keys(cli)
    cli.ok("keys", "rotate")
    cli.refused("key_is_shared", "keys", "retire", old, "--yes")
    cli.refused("key_user_unknown", "keys", "retire", old, "--yes", "--forget-store", "typo")
    cli.ok("keys", "retire", old, "--yes", "--forget-store", path)
    assert old not in secret_keys(cli)


def test_the_list_of_keys_names_its_zone(cli):
    assert "CREATED (UTC)" in cli.ok("keys", "list")


@pytest.mark.only("sqlite")
def test_a_store_that_the_home_never_saw_loses_nothing_to_a_retirement(cli):
    cli.ok("env", "set", "A", input="first")
    cli.sql(f"vacuum into '{cli.folder / 'copy.sqlite'}'")
    (cli.folder / "copy.sqlite").chmod(0o600)
    (old,) = secret_keys(cli)
    cli.ok("keys", "rotate")
    cli.ok("keys", "retire", old, "--yes")
    assert cli.ok("env", "get", "A", "--db", cli.folder / "copy.sqlite") == "first\n"
    cli.refused("key_is_shared", "keys", "retire", old, "--yes", "--destroy")


def test_a_retired_key_can_be_reinstated_until_it_is_destroyed(cli):
    for value in ("first", "second"):
        cli.ok("env", "set", "A", input=value)
    (old,) = secret_keys(cli)
    cli.ok("keys", "rotate")
    assert "--destroy" in cli.ok("keys", "retire", old, "--yes")
    assert [key["id"] for key in cli.records("keys", "list", "--retired")] == [old]
    cli.refused("secret_key_unknown", "env", "restore", 1)
    cli.ok("keys", "reinstate", old)
    cli.ok("env", "restore", 1)
    cli.ok("keys", "retire", old, "--yes")
    assert cli.result("keys", "retire", old, "--yes", "--destroy")["destroyed"]
    assert old not in (cli.home / "keyrings/secret.json").read_text()
    cli.refused("key_unknown", "keys", "reinstate", old)
    assert cli.ok("env", "get", "A") == "first\n"


def test_a_store_whose_secrets_are_out_of_sight_loses_nothing_either(cli, migrated_file):
    second = second_store(cli, migrated_file, cli.folder / "second.sqlite")
    (cli.home / "key-users.json").unlink()  # as in a home from before there was one
    (old,) = secret_keys(cli)
    cli.ok("keys", "rotate")
    cli.ok("keys", "retire", old, "--yes")
    assert cli.ok("env", "get", "A", *second) == "second\n"

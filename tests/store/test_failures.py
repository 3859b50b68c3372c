"""Each way in which a store cannot be used has its own code."""

import sqlite3

import pytest

from cronledger.model.environment import Bundle
from cronledger.model.errors.refusal import Refusal
from cronledger.store.sqlite import SqliteStore


@pytest.mark.only("sqlite")
def test_a_folder_in_place_of_the_file(cli):
    cli.refused("store_not_opened", "task", "list", "--db", cli.home)


@pytest.mark.only("sqlite")
def test_an_old_sqlite(cli, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 39, 4))
    cli.refused("store_engine_too_old", "task", "list")


def test_a_file_that_is_moved_while_it_is_open(tmp_path):
    with SqliteStore(tmp_path / "here", create=True) as store:
        store.run_script("create table t (a)")
        (tmp_path / "here").rename(tmp_path / "there")
        with pytest.raises(Refusal, match="store_was_moved"):
            store.run_script("insert into t values (1)")


def test_a_secret_from_a_newer_release():
    with pytest.raises(Refusal, match="store_secret_is_newer"):
        Bundle.from_bytes(b'{"schema": "cronledger/later@v9"}')


@pytest.mark.only("postgres")
def test_what_is_wrong_with_a_servers_address(cli, server, database):
    for code, location in (
        ("store_database_missing", server.url("nowhere", "first")),
        ("store_login_rejected", server.url(database, "nobody")),
        ("db_password_misplaced", f"host={server.folder} dbname= password=x"),
        ("db_url_invalid", server.url(database, "first:%zz")),
    ):
        cli.refused(code, "task", "list", "--db", location)

"""A store that `init` makes from schema.sql and seed.sql equals one that the stream makes."""

import re

import pytest

from cronledger.model.errors.refusal import Refusal
from cronledger.store.migrate import create_from_schema_file, create_or_migrate, migrate
from cronledger.store.schema_file import sqlite_seed
from cronledger.store.sqlite import SEED_FILE, SqliteStore

PRAGMAS = "application_id user_version auto_vacuum journal_mode page_size integrity_check".split()


def contents(path, make):
    """Triggers fire in an order that follows their rowids, so that order counts too."""
    with SqliteStore(path, create=True) as store:
        began = store.connection.execute("select unixepoch() * 1000").fetchone()[0]
        make(store)
        ask = store.connection.execute
        found = {name: ask(f"pragma {name}").fetchall() for name in PRAGMAS}
        found["objects"] = ask(
            "select type, name, tbl_name, sql from sqlite_schema order by tbl_name, type, rowid"
        ).fetchall()
        now = range(began, store.now_ms() + 1)
        for table in (name for kind, name, *_ in found["objects"] if kind == "table"):
            found[table] = [
                ["now" if isinstance(value, int) and value in now else value for value in row]
                for row in ask(f"select * from {table}")
            ]
    return found


def test_it_equals_a_migrated_store(tmp_path):
    created = contents(tmp_path / "created", create_from_schema_file)
    assert created == contents(tmp_path / "migrated", migrate)
    assert created["operations"]


def test_the_seed_file_is_current_and_holds_no_time():
    assert SEED_FILE.read_text("utf-8") == sqlite_seed(), "run `make generated`"
    assert not re.search(r"\b\d{13}\b", SEED_FILE.read_text("utf-8"))


def test_whoever_comes_second_finds_nothing_to_do():
    with SqliteStore(None) as store:
        create_from_schema_file(store)
        create_from_schema_file(store)
        assert migrate(store) == []


def test_a_failure_leaves_the_store_empty(tmp_path):
    with SqliteStore(tmp_path / "store", create=True) as store:
        store.run_script("pragma max_page_count = 200")
        with pytest.raises(Refusal) as refused:
            create_or_migrate(store)
        assert (refused.value.code, list(store.rows("catalog"))) == ("disk_full", [])

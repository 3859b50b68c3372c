"""On SQLite: WAL for daily work, and a rollback journal for a first load."""

import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from cronledger.store.base import Store
from cronledger.store.connect import connect
from tests.support.driver import BOUND_BY_MODES
from tests.support.panels import add_envs, make_panel

pytestmark = pytest.mark.only("sqlite")

MIB = 1024 * 1024


@pytest.fixture
def other(cli):
    """Somebody else, who has the store open."""
    with closing(sqlite3.connect(cli.location, isolation_level=None)) as connection:
        connection.execute("select * from projects").fetchall()
        yield connection


@pytest.fixture
def journals(monkeypatch):
    """The journal under which each batch and each step of an Env plan is sealed."""
    found, call = [], Store.call

    def note_and_call(store, name, /, **parameters):
        if name in ("seal_adoption", "seal_env_step"):
            found.append(call(store, "journal")["journal_mode"])
        return call(store, name, **parameters)

    monkeypatch.setattr(Store, "call", note_and_call)
    return found


def test_only_the_first_load_goes_without_wal(fresh, panel, journals):
    add_envs(panel, [("COOKIE", "a")])
    fresh.ok("adopt", panel, "--yes")
    assert (journals, fresh.sql("pragma journal_mode")) == (["delete", "delete"], [("wal",)])
    fresh.ok("adopt", panel, "--yes", "--accept-shell")
    assert journals[2:] == ["wal"]


def test_a_first_load_beside_a_reader(cli, panel, other, journals):
    other.execute("begin")
    assert other.execute("select count(*) from tasks").fetchall() == [(0,)]
    assert cli.result("adopt", add_envs(panel, [("COOKIE", "a")]), "--yes")["tasks"] == 3
    assert other.execute("select count(*) from tasks").fetchall() == [(0,)]
    assert (journals, cli.result("verify")["tasks"]) == (["wal", "wal"], 3)


def test_the_next_write_brings_wal_back_and_a_read_does_not(cli):
    cli.sql("pragma journal_mode = delete")  # as a killed first load leaves it
    cli.ok("task", "list")
    assert "not using WAL" in cli.result("db", "status")["warnings"][0]
    assert cli.sql("pragma journal_mode") == [("delete",)]
    cli.ok("task", "add", "new", "--command", "true")
    assert cli.sql("pragma journal_mode") == [("wal",)]
    assert cli.result("db", "status")["warnings"] == []


def test_a_long_writer_blocks_no_reader(cli, panel, other):
    cli.ok("adopt", panel, "--yes")
    other.execute("begin exclusive")
    other.execute("create table large as select zeroblob(?) as bytes", [8 * MIB])
    assert len(cli.records("task", "list")) == cli.result("verify")["tasks"] == 3


def test_the_wal_is_private_synced_and_cut_back(cli, other):
    wal, index = Path(f"{cli.location}-wal"), Path(f"{cli.location}-shm")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (wal, index)] == [0o600, 0o600]
    with connect(cli.location) as store:
        assert store.connection.execute("pragma synchronous").fetchone() == (3,)
    other.execute("create table large as select zeroblob(?) as bytes", [8 * MIB])
    assert wal.stat().st_size > 8 * MIB
    cli.ok("task", "add", "new", "--command", "true")
    assert wal.stat().st_size <= 4 * MIB


@pytest.mark.parametrize(("name", "mode"), [("store.sqlite", 0o400), (".", 0o500)])
def test_a_read_only_store_can_be_read(cli, name, mode):
    (cli.home / name).chmod(mode)
    assert cli.spawn("verify", prefix=BOUND_BY_MODES).wait() == 0
    adding = cli.spawn("task", "add", "new", "--command", "true", prefix=BOUND_BY_MODES)
    assert "error: store_read_only: " in adding.communicate()[1]
    assert [path.name for path in cli.home.glob("store*")] == ["store.sqlite"]


def test_a_database_that_is_not_ours_keeps_its_journal(fresh):
    foreign = make_panel(fresh.folder / "foreign", [{}])
    before = foreign.read_bytes()
    for command in (("init",), ("db", "migrate"), ("task", "list")):
        fresh.refused("not_a_store", *command, "--db", foreign)
    assert foreign.read_bytes() == before

"""Reading the panel's file without changing it."""

import os
import shutil
import sqlite3

import pytest

from cronledger.panel import fence
from cronledger.panel.source import PanelLocation
from tests.support.panels import edit

pytestmark = pytest.mark.only("sqlite")


def files_beside(path):
    """The -shm file is shared memory, which every reader of a WAL writes."""
    found = (each for each in path.parent.glob(f"{path.name}*") if not each.name.endswith("-shm"))
    return {each.name: each.read_bytes() for each in found}


def snapshot_of_live(panel, folder, *statements):
    """The files as a kill would leave them after these statements."""
    live = sqlite3.connect(panel, isolation_level=None)
    for statement in statements:
        live.execute(statement)
    folder.mkdir()
    for each in panel.parent.glob(f"{panel.name}*"):
        shutil.copy(each, folder)
    live.close()
    return folder / panel.name


def test_a_leftover_wal_is_read_and_left(fresh, panel):
    changes = ("pragma journal_mode = wal", "delete from Crontabs where id > 1")
    source = snapshot_of_live(panel, fresh.folder / "copy", *changes)
    before = files_beside(source)
    assert fresh.result("adopt", source, "--yes")["rows"] == 1
    assert files_beside(source) == before
    assert len(before) == 2


def test_a_closed_wal_database_gains_no_files(fresh, panel):
    edit(panel, "pragma journal_mode = wal")
    before = files_beside(panel)
    assert fresh.result("adopt", panel, "--yes")["rows"] == 6
    assert files_beside(panel) == before


def test_a_hot_journal_is_refused_and_left(fresh, panel):
    spill = "update Crontabs set log_path = hex(zeroblob(500000))"
    source = snapshot_of_live(panel, fresh.folder / "copy", "pragma cache_size = 1", "begin", spill)
    before = files_beside(source)
    fresh.refused("source_hot_journal", "adopt", source, "--yes")
    assert files_beside(source) == before


def test_a_locked_panel_is_busy(fresh, panel, monkeypatch):
    monkeypatch.setattr(fence, "LOCK_WAIT_SECONDS", 0.1)
    writer = sqlite3.connect(panel, isolation_level=None)
    writer.execute("begin immediate")
    fresh.refused("source_busy", "inspect", panel)
    writer.close()


def test_a_file_that_we_may_not_write_is_fenced_by_a_read_lock(fresh, panel, monkeypatch):
    # Root may write any file, so the answer is given here.
    monkeypatch.setattr(os, "access", lambda *_: False)
    with fence.Fence(PanelLocation(panel)), pytest.raises(sqlite3.OperationalError, match="locked"):
        sqlite3.connect(panel, timeout=0, isolation_level=None).execute("delete from Crontabs")
    edit(panel, "pragma journal_mode = wal")
    fresh.refused("source_unfenceable", "inspect", panel)


def test_odd_paths(fresh, panel):
    folder = fresh.folder / "青龙 #1?[a]%20"
    folder.mkdir()
    source = shutil.copy(panel, folder)
    assert fresh.result("adopt", source, "--yes", "--home", folder / "home")["tasks"] == 3
    assert (folder / "home" / "store.sqlite").exists()


def scribble(path):
    (page,) = sqlite3.connect(path).execute(
        "select rootpage from sqlite_schema where name = 'Envs'"
    )
    with path.open("r+b") as file:
        file.seek((page[0] - 1) * 4096)
        file.write(b"\xff" * 4096)


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda path: path.unlink(), "source_unreadable"),
        (lambda path: path.write_text(""), "source_empty"),
        (lambda path: path.write_text("\n<!DOCTYPE html>"), "source_is_a_web_page"),
        (lambda path: path.write_text("PK" * 100), "source_not_a_panel"),
        (scribble, "source_corrupt"),
        (lambda path: edit(path, "drop table Crontabs"), "source_not_a_panel"),
        (lambda path: os.truncate(path, 5000), "source_corrupt"),
    ],
)
def test_a_wrong_source_makes_nothing(fresh, panel, spoil, code):
    spoil(panel)
    fresh.refused(code, "adopt", panel, "--yes")
    assert not fresh.home.exists()


def test_the_panel_is_never_taken_for_the_store(cli, panel):
    before = panel.read_bytes()
    cli.refused("not_a_store", "adopt", panel, "--yes", "--db", panel)
    assert panel.read_bytes() == before


def test_the_store_is_never_taken_for_a_panel(cli):
    cli.refused("source_is_a_store", "adopt", cli.location, "--yes")

"""Migrations, their lock, readiness and verify, on SQLite."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from cronledger.model.resources import LOCK_FILE, SQL
from cronledger.store import lock
from cronledger.store.base import Role
from cronledger.store.connect import connect
from cronledger.store.schema_file import sqlite_schema

pytestmark = pytest.mark.only("sqlite")

LAST = lock.locked_stream("sqlite")[-1]


def test_schema_sql_is_current():
    assert (SQL / "sqlite" / "schema.sql").read_text() == sqlite_schema(), (
        "run `cronledger db lock`"
    )


@pytest.fixture
def migrations(tmp_path, monkeypatch):
    """A copy of the stream and its lock, to tamper with."""
    monkeypatch.setattr(lock, "SQL", shutil.copytree(SQL, tmp_path / "sql"))
    monkeypatch.setattr(lock, "LOCK_FILE", Path(shutil.copy(LOCK_FILE, tmp_path)))
    return tmp_path / "sql" / "sqlite" / "migrations"


def append_comment(folder):
    with (folder / "0004_tasks.sql").open("a") as file:
        file.write("-- edited\n")


def swap(folder):
    (folder / "0004_tasks.sql").rename(folder / "0005_tasks.sql")
    (folder / "0005_triggers.sql").rename(folder / "0004_triggers.sql")


@pytest.mark.parametrize(
    ("tamper", "code", "name"),
    [
        (append_comment, "migration_edited", "0004_tasks"),
        (lambda folder: (folder / "0004_tasks.sql").unlink(), "migration_missing", "0004_tasks"),
        (lambda folder: (folder / "0099_mine.sql").touch(), "migration_added", "0099_mine"),
        (swap, "migration_reordered", "0004_tasks"),
    ],
)
def test_the_lock_pins_the_stream(cli, panel, migrations, tamper, code, name):
    tamper(migrations)
    for command in (("db", "migrate"), ("db", "lock", "--check"), ("adopt", panel, "--yes")):
        assert name in cli.refused(code, *command)


def drop_the_last_released(folder):
    for path in sorted(folder.iterdir())[lock.releases()[-1] - 1 :]:
        path.unlink()


@pytest.mark.parametrize(
    ("tamper", "name"),
    [
        (append_comment, "0004_tasks"),
        (swap, "0004_tasks"),
        (lambda folder: (folder / "0003_between.sql").touch(), "0004_tasks"),
        (drop_the_last_released, f"{lock.releases()[-1]:04}_"),
    ],
)
def test_a_released_migration_is_never_pinned_again(fresh, migrations, tamper, name):
    tamper(migrations)
    assert f"sqlite migration {name}" in fresh.refused("migration_is_released", "db", "lock")
    assert lock.LOCK_FILE.read_bytes() == LOCK_FILE.read_bytes()


def add_migration(folder, text="-- nothing yet\n"):
    (path := folder / f"{LAST.position + 1:04}_next.sql").write_text(text)
    lock.write_lock()
    return path


def test_the_lock_only_grows_and_a_release_freezes_it(fresh, migrations, monkeypatch):
    monkeypatch.setattr("cronledger.cli.upkeep.db.SCHEMA_FILE", fresh.folder / "schema.sql")
    monkeypatch.setattr("cronledger.cli.upkeep.db.SEED_FILE", fresh.folder / "seed.sql")
    added = add_migration(migrations)
    before, after = (set(file.read_text().splitlines()) for file in (LOCK_FILE, lock.LOCK_FILE))
    assert (before - after, len(after - before)) == (set(), 1)
    added.write_text("-- edited\n")
    fresh.ok("db", "lock", "--release")
    added.write_text("-- edited again\n")
    assert added.stem in fresh.refused("migration_is_released", "db", "lock")


def test_the_store_remembers_what_a_new_lock_forgets(cli, migrations):
    add_migration(migrations)
    cli.ok("db", "migrate")
    edited = add_migration(migrations, "-- edited\n")
    assert edited.stem in cli.refused("store_history_differs", "db", "status")


def test_a_store_between_releases_waits_to_be_migrated(cli, migrations):
    add_migration(migrations)
    cli.ok("db", "migrate")
    (added := migrations / f"{LAST.position + 2:04}_later.sql").touch()
    lock.write_lock()
    for command in (("db", "status"), ("task", "list")):
        assert added.stem in cli.refused("store_needs_migration", *command)
    assert cli.result("db", "migrate") == {"applied": [added.stem]}
    assert cli.result("db", "status")["status"] == "ready"


def test_a_script_is_split_where_sqlite_would_split_it(cli, migrations):
    text = "-- one; two\ncreate table t (a); insert into t values ('x;\ny'); -- it's; over\n"
    add_migration(migrations, text + "insert into t values ('no semicolon')")
    cli.ok("db", "migrate")
    assert cli.sql("select a from t") == [("x;\ny",), ("no semicolon",)]


def test_a_migration_that_fails_leaves_the_store_and_no_copy(cli, migrations):
    add_migration(migrations, "create table t (a); insert into t values ('unfinished);")
    cli.refused("store_failed", "db", "migrate")
    assert cli.sql("select name from sqlite_schema where name = 't'") == []
    assert [path.name for path in cli.home.glob("*store*")] == ["store.sqlite"]


@pytest.mark.parametrize(
    "statement",
    [
        f"insert into schema_migrations select {LAST.position + 1},"
        f" '{LAST.position + 1:04}_future', '{'a' * 64}', now_ms from clock",
        "insert into capabilities"
        f" select count(*) + 1, 'future', 1, {LAST.position} from capabilities",
    ],
)
def test_a_newer_store_is_refused(cli, panel, statement):
    cli.sql(statement)
    for command in (("db", "status"), ("db", "migrate"), ("adopt", panel, "--yes")):
        cli.refused("store_is_newer", *command)


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("drop trigger task_revisions_no_update", "task_revisions_no_update is missing"),
        ("drop table triggers", "table triggers is missing"),
        ("alter table tasks add column note text", "table tasks is altered"),
        ("create trigger mine before insert on Tasks begin select raise(ignore); end", "mine"),
    ],
)
def test_readiness_is_checked_before_a_write(cli, panel, statement, named):
    decision = cli.decision(panel)
    cli.sql(statement)
    for command in (("db", "status"), ("publish", decision, panel), ("user", "add", "ann")):
        assert named in cli.refused("store_schema_differs", *command)


@pytest.mark.parametrize(
    "location",
    [
        *("postgresql:/x", "postgres:x", "POSTGRESQL://", " postgresql://", "sqlite:///x"),
        *("sqlite:x", ":memory:", "file:x?mode=ro", "~no-such-user/x", "Server=x;Database=y"),
        *("db.example:5432", "dba@db.example:5432/cron", "first.last:secret@db.example"),
    ],
)
def test_what_is_not_meant_as_a_path_makes_no_file(fresh, monkeypatch, location):
    monkeypatch.chdir(fresh.folder)
    fresh.refused("db_location_unknown", "db", "migrate", "--db", location)
    assert list(fresh.folder.iterdir()) == []


def test_paths_that_look_odd(fresh, monkeypatch, migrated_file):
    monkeypatch.chdir(fresh.folder)
    fresh.env["HOME"] = str(fresh.folder)
    for location, name in (("~/in home", "in home"), ("./a=b", "a=b"), ("c:d", "c:d")):
        shutil.copy(migrated_file, name)
        assert fresh.result("db", "status", "--db", location)["engine"] == "sqlite"
    fresh.ok("db", "migrate", "--home", "host=x")
    assert Path("host=x/store.sqlite").exists()


def test_a_dba_may_add_to_the_store(cli):
    cli.sql("create table notes (text)")
    cli.sql("create index by_name on task_revisions (name)")
    cli.sql("vacuum")
    assert cli.result("db", "status")["status"] == "ready"


KILLED_MIGRATOR = """
import os, signal, sys
from cronledger.store.connect import connect
from cronledger.store.migrate import migrate

def die_there(statement):
    if sys.argv[2] in statement:
        os.kill(os.getpid(), signal.SIGKILL)

store = connect(sys.argv[1], create=True)
store.connection.execute("pragma cache_size = 1")  # so that the file is part written
store.connection.set_trace_callback(die_there)
migrate(store)
"""


@pytest.mark.parametrize("moment", ["create table tasks", "'0004_tasks'", "commit;"])
def test_a_killed_migrate_is_finished_by_the_next(fresh, moment):
    store = fresh.folder / "store"
    killed = subprocess.run([sys.executable, "-c", KILLED_MIGRATOR, store, moment], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert len(fresh.result("db", "migrate", "--db", store)["applied"]) == LAST.position


def test_the_printed_script_makes_a_ready_store(fresh):
    store = fresh.folder / "store"
    sqlite3.connect(store).executescript(fresh.ok("db", "sql").removeprefix(".bail on"))
    assert fresh.result("db", "status", "--db", store)["status"] == "ready"


def test_two_migrators_do_no_harm(fresh):
    processes = [fresh.spawn("db", "migrate") for _ in range(2)]
    applied = sorted(process.communicate()[0].count("applied") for process in processes)
    assert ([process.returncode for process in processes], applied) == ([0, 0], [0, LAST.position])


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("update task_revisions set name = 'other'", "content_digest_differs"),
        ("update trigger_revisions set enabled = 0", "content_digest_differs"),
        ("update legacy_adoption_tasks set row_ordinal = row_ordinal + 9", "mutation_id_differs"),
        ("update legacy_adoptions set plan_digest = zeroblob(32)", "publication_digest_differs"),
        ("delete from trigger_revisions where trigger_no = 2", "ledger_counts_differ"),
        ("delete from legacy_adoptions", "batch_not_sealed"),
        ("delete from tasks where task_key = 1", "task_head_differs"),
        ("delete from triggers", "trigger_head_differs"),
        ("delete from audit_events where audit_key = 1", "audit_event_missing"),
    ],
)
def test_verify_finds_what_was_done_behind_the_guards(cli, panel, statement, fault):
    cli.ok("adopt", panel, "--yes")
    guards = cli.sql("select name, sql from sqlite_schema where type = 'trigger'")
    with sqlite3.connect(cli.location) as db:
        db.executescript(
            "begin;"
            + "".join(f"drop trigger {name};" for name, _ in guards)
            + f"{statement};"
            + "".join(f"{definition};" for _, definition in guards)
        )
    result = cli.run("verify")
    assert (result.exit_code, f"{fault}: " in result.stdout) == (1, True)


@pytest.mark.parametrize("lost", ["", "keyrings"])
def test_verify_fails_on_a_store_whose_keys_are_lost(cli, lost):
    cli.ok("env", "set", "A", input="1")
    if cli.engine == "sqlite":
        cli.env["CRONLEDGER_DB"] = str(shutil.copy(cli.location, cli.folder / "restored.sqlite"))
    (cli.home / lost).rename(cli.folder / "aside")
    cli.refused("verify_failed", "verify")
    assert "no secret" in cli.ok("verify", "--no-secrets")


@pytest.mark.parametrize("place", ["vault://secret", "vault:/a/b", "Vault://a/b", "vault://a/../b"])
def test_a_misspelt_vault_path_never_becomes_a_folder(cli, place, monkeypatch):
    monkeypatch.chdir(cli.folder)
    cli.refused("secrets_place_invalid", "env", "set", "A", "--secrets", place, input="1")


def test_vault_is_never_passed_over(cli):
    cli.env |= {"VAULT_ADDR": "http://vault.invalid", "VAULT_TOKEN": "HIDDEN"}
    setting = ("env", "set", "A", "--secrets", "vault://secret/cron")
    on_sqlite = cli.engine == "sqlite"
    cli.refused(
        "vault_needs_postgres" if on_sqlite else "vault_address_invalid", *setting, input="1"
    )
    cli.ok(*setting[:3], input="1")
    cli.refused(
        "vault_needs_postgres" if on_sqlite else "secrets_are_elsewhere", *setting, input="2"
    )


def test_a_query_may_be_asked_while_anothers_rows_are_read(cli):
    for name in ("a", "b"):
        cli.ok("project", "create", name)
    with connect(cli.location, Role.OPERATOR) as store:
        listed = partial(store.rows, "own_projects", subject_id="owner")
        pairs = [(a["id"], b["id"]) for a in listed() for b in listed()]
    assert pairs == [(a, b) for a in ("a", "b", "default") for b in ("a", "b", "default")]

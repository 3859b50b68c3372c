"""A SQLite store upgrades itself, after keeping a copy."""

import json
import resource
import signal
import stat
from pathlib import Path

import pytest

from cronledger.store.connect import connect
from tests.support.driver import BOUND_BY_MODES
from tests.upgrade.fixtures import COPY, FIRST, RELEASES, contents, killed_upgrade, pending

pytestmark = pytest.mark.only("sqlite")

MIGRATIONS = Path(__file__).parents[2] / "sql" / "sqlite" / "migrations"
WITH_YOYO = (MIGRATIONS, "--database", "cronledger+sqlite:///home/store.sqlite")


def beside_the_store(cli):
    """Each file's bytes, the store's among them."""
    return {path.name: path.read_bytes() for path in cli.home.glob("*store*")}


def by_a_command(cli):
    result = cli.run("task", "list", "--json")
    assert all(json.loads(line)["id"] for line in result.stdout.splitlines())
    return result.stderr


def by_migrating(cli):
    return cli.run("db", "migrate").stderr


def by_yoyo(cli):
    return cli.yoyo("apply", *WITH_YOYO).stderr


@pytest.mark.parametrize("use", [by_a_command, by_migrating, by_yoyo])
def test_it_keeps_a_private_copy_and_says_so_once(old, use):
    before, copy = contents(old.location), old.home / COPY
    (line,) = use(old).splitlines()
    assert (str(copy) in line, pending("sqlite")[-1] in line) == (True, True)
    assert (contents(copy), stat.S_IMODE(copy.stat().st_mode)) == (before, 0o600)
    assert old.sql("pragma journal_mode") == [("wal",)]
    assert old.result("db", "status")["warnings"] == []
    assert (use(old), set(beside_the_store(old))) == ("", {"store.sqlite", COPY})


@pytest.mark.parametrize("release", RELEASES[1:])
def test_a_later_release_gets_a_copy_only_if_it_has_migrations_pending(old, release):
    before = contents(old.location)
    expected = [f"store.sqlite.before-{release + 1:04}"] if pending("sqlite", release) else []
    assert len(by_a_command(old).splitlines()) == len(expected)
    copies = {path.name: contents(path) for path in old.home.glob("*before*")}
    assert copies == dict.fromkeys(expected, before)


def test_a_json_refusal_carries_the_notice(old):
    refusal = json.loads(old.run("task", "show", "nosuch", "--json").stderr)
    assert (refusal["error"], COPY in refusal["notices"][0]) == ("task_unknown", True)


def test_looking_changes_nothing(old):
    before = beside_the_store(old)
    status = old.result("db", "status")
    assert (len(status["migrations"]), status["contract_version"]) == (FIRST, 5)
    assert "on first use" in status["warnings"][0]
    listed = [line.split() for line in old.yoyo("list", *WITH_YOYO).stdout.splitlines()]
    assert [words[1] for words in listed if words[0] == "U"] == pending("sqlite")
    rehearsal = old.run("adopt", old.folder / "panel", "--dry-run", "--project", "third", "--json")
    assert (json.loads(rehearsal.stdout)["status"], rehearsal.stderr) == ("created", "")
    assert beside_the_store(old) == before


def test_of_several_at_once_one_upgrades(old):
    before = contents(old.location)
    processes = [old.spawn("task", "list") for _ in range(3)]
    notices = sorted(process.communicate()[1].count("\n") for process in processes)
    assert ([process.returncode for process in processes], notices) == ([0] * 3, [0, 0, 1])
    assert (contents(old.home / COPY), len(list(old.home.glob("*before*")))) == (before, 1)


@pytest.mark.parametrize(
    "moment", [("after", "leave_no_journal"), ("before", "commit"), ("after", "commit")]
)
def test_after_a_kill_there_is_one_whole_copy(old, moment):
    before = contents(old.location)
    assert killed_upgrade(old.location, *moment) == -signal.SIGKILL
    assert all(contents(copy) == before for copy in old.home.glob("*before*"))
    assert old.result("verify")["status"] == "ok"
    assert set(beside_the_store(old)) == {"store.sqlite", COPY}
    assert contents(old.home / COPY) == before


def test_an_earlier_copy_is_never_overwritten(old):
    (old.home / COPY).write_bytes(b"of a store that was here before")
    before = contents(old.location)
    assert f"{COPY}.2" in old.run("task", "list").stderr
    assert (old.home / COPY).read_bytes() == b"of a store that was here before"
    assert contents(old.home / f"{COPY}.2") == before


@pytest.mark.parametrize("room", [0.5, 1], ids=["for half a copy", "for the copy alone"])
def test_a_write_that_fails_leaves_the_old_store(old, room):
    """`make faults` does this on a disk that is really full."""
    before, most = contents(old.location), int(Path(old.location).stat().st_size * room)
    limited = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))}
    assert "error: store_io_failed: " in old.spawn("task", "list", **limited).communicate()[1]
    assert contents(old.location) == before
    assert old.result("verify")["status"] == "ok"
    assert set(beside_the_store(old)) == {"store.sqlite", COPY}


@pytest.mark.parametrize(("name", "mode"), [("store.sqlite", 0o400), (".", 0o500)])
def test_a_read_only_store_is_read_and_left(old, name, mode):
    before = beside_the_store(old)
    (old.home / name).chmod(mode)
    assert old.spawn("verify", prefix=BOUND_BY_MODES).communicate()[0].startswith("ok: ")
    adding = ("task", "add", "new", "--command", "true")
    said = old.spawn(*adding, prefix=BOUND_BY_MODES).communicate()[1]
    assert "error: store_read_only: " in said
    assert old.spawn("db", "status", prefix=BOUND_BY_MODES).wait() == 0
    assert beside_the_store(old) == before


@pytest.mark.parametrize(
    ("statement", "code", "named"),
    [
        ("drop trigger audit_events_no_update", "store_schema_differs", "audit_events_no_update"),
        ("alter table runs add column note text", "store_schema_differs", "table runs is altered"),
        (
            "create trigger mine after insert on runs begin select 1; end",
            "store_schema_differs",
            "trigger mine is not ours",
        ),
    ],
)
def test_a_changed_schema_is_named_and_left(old, statement, code, named):
    old.sql(statement)
    before = beside_the_store(old)
    for command in (("db", "status"), ("db", "migrate"), ("task", "list")):
        assert named in old.refused(code, *command)
    assert beside_the_store(old) == before


def test_a_name_that_the_upgrade_needs_is_named_and_left(old):
    with connect(old.location, upgrade=False) as store:
        ours = store.expected_catalog()
        name = min(ours.keys() - store.catalog(ours).keys()).split()[1].upper()
    old.sql(f"create table {name} (note)")
    before = beside_the_store(old)
    for command in (("db", "status"), ("task", "list")):
        assert f"table {name}" in old.refused("upgrade_name_taken", *command)
    assert beside_the_store(old) == before


def test_what_a_dba_added_survives(old):
    for table, column in old.sql(
        "select t.name, c.name from sqlite_schema as t, pragma_table_info(t.name) as c"
        " where t.type = 'table' and t.name not glob 'sqlite_*' and c.cid = 0"
    ):
        old.sql(f"create index my_index_on_{table} on {table} ({column} desc)")
        old.sql(f"create view my_view_of_{table} as select {column} from {table}")
    for statement in (
        'create index "my index" on runs (state, exit_code) where exit_code <> 0',
        "create table my_notes (run_id references runs, note)",
        "insert into my_notes values (2, 'expected')",
        "create index my_other_index on my_notes (note)",
        "create view my_failures as select note from runs join my_notes using (run_id)",
        "create trigger my_forgetting instead of delete on my_failures"
        " begin delete from my_notes where run_id in (select run_id from runs); end",
        "create view my_broken_view as select * from long_gone",
    ):
        old.sql(statement)
    mine = "select name, sql from sqlite_schema where name like 'my%' order by name"
    before = old.sql(mine)
    assert old.result("verify")["status"] == "ok"
    assert (old.sql(mine), old.sql("select * from my_failures")) == (before, [("expected",)])


def test_an_index_that_cannot_be_put_back_is_named(old):
    with connect(old.location, upgrade=False) as store:
        store.connection.create_function("mine", 1, str, deterministic=True)
        store.connection.execute("create index by_mine on runs (mine(state))")
    assert "index by_mine" in old.refused("upgrade_loses_object", "task", "list")
    assert set(beside_the_store(old)) == {"store.sqlite"}
    old.sql("drop index by_mine")
    assert old.result("verify")["status"] == "ok"


@pytest.mark.only("sqlite")
@pytest.mark.parametrize("release", RELEASES)
def test_a_released_store_is_copied_to_postgresql_as_it_lies(old, server, database):
    before, url = contents(old.location), server.url(database)
    assert old.result("db", "copy", url)["secrets"]
    assert contents(old.location) == before
    assert old.result("verify", "--db", url) == old.result("verify")

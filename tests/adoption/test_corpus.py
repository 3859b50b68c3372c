"""Databases that QingLong's own code wrote."""

import json
import re
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest

from tests.support.server import program

VERSIONS = "2.11.0 2.11.3 2.13.9 2.15.6 2.15.7 2.15.20 2.17.13 2.19.2 2.20.2 2.21.0".split()

PANELS = [*(f"v{version}" for version in VERSIONS), "upgraded"]
# Panels differ in how they are read, which no engine has a part in.
every_panel = pytest.mark.parametrize(
    ("engine", "version"),
    [
        *(("sqlite", panel) for panel in PANELS),
        *(("postgres", panel) for panel in (PANELS[0], *PANELS[-2:])),
    ],
)


@pytest.fixture
def source(version, corpus, tmp_path):
    copy = tmp_path / "source.sqlite"
    return shutil.copyfile(corpus / "panels" / version / "database.sqlite", copy)


@every_panel
@pytest.mark.long
def test_only_panel_commands_and_subscribed_rows_stay_behind(fresh, source):
    before = source.read_bytes()
    result = fresh.result("adopt", source, "--yes", "--accept-shell")
    assert source.read_bytes() == before

    db = sqlite3.connect(source)
    db.row_factory = lambda cursor, row: dict(sqlite3.Row(cursor, row))
    rows = db.execute("select * from Crontabs order by id").fetchall()
    kept = [row for row in rows if not row["command"].startswith("ql ") and not row.get("sub_id")]
    tasks = fresh.records("task", "list")
    assert [(t["id"], t["name"], t["enabled"]) for t in tasks] == [
        (
            f"legacy-cron:{row['id']}",
            row["name"] or f"Legacy Crontab {row['id']}",
            not row["isDisabled"],
        )
        for row in kept
    ]
    pinned = [task["labels"].get("qinglong.io/legacy-pinned") for task in tasks]
    assert pinned == ["true" if row["isPinned"] else None for row in kept]
    assert (result["rows"], result["skipped"]) == (len(rows), len(rows) - len(kept))
    assert fresh.result("adopt", source, "--yes", "--accept-shell")["status"] == "existing"
    assert fresh.result("verify")["status"] == "ok"


@every_panel
def test_no_canary_gets_out(cli, source):
    assert b"CANARY" in source.read_bytes()
    decision = cli.decision(source)
    commands = [
        ("inspect", source),
        ("adopt", source, "--dry-run"),
        ("publish", decision, source),
        ("adopt", source, "--yes"),
        ("task", "list"),
        ("ledger",),
        ("audit",),
        ("verify",),
    ]
    seen = [cli.run(*command, *form) for command in commands for form in ((), ("--json",))]
    assert {result.exit_code for result in seen} == {0}
    tables = ("audit_events", "legacy_adoptions", "legacy_adoption_tasks")
    texts = [
        *(result.output for result in seen),
        *(str(cli.sql(f"select * from {table}")) for table in tables),
        cli.sheet(source).read_text(),
        decision.read_text(),
    ]
    assert [text for text in texts if "CANARY" in text] == []


@every_panel
@pytest.mark.long
def test_tasks_get_the_panels_variables_and_nothing_is_in_the_clear(fresh, corpus, source, version):
    fresh.ok("adopt", source, "--yes", "--accept-shell")
    found = fresh.variables()
    if version == "upgraded" or version >= "v2.17":
        expected = json.loads((corpus / "panels" / version / "expected.json").read_text())
        assert found == expected["env"]["bash"]
    else:  # the panel itself mangled these
        stored = sqlite3.connect(source).execute(
            "select name, value from Envs where name in ('DOLLAR', 'BACKTICK', 'BACKSLASH')"
        )
        literal = dict(stored)
        assert (len(literal), literal.items() <= found.items()) == (3, True)

    in_home = b"".join(path.read_bytes() for path in fresh.home.rglob("*") if path.is_file())
    assert set(re.findall(rb"CANARY_\w+", in_home)) <= {b"CANARY_cmdtoken"}


EVERYTHING = ("--yes", "--accept-shell", "--map-subscriptions")
ARCHIVES = "2.15.20/data 2.17.13/data 2.21.0/data 2.21.0/data-with-config-scripts".split()


def check_whole_adoption(cli, source):
    result = cli.result("adopt", source, *EVERYTHING)
    assert set(result["skipped_by_reason"]) == {"panel_command_unsupported"}
    assert cli.result("verify", "--source", source)["status"] == "ok"
    if cli.engine == "sqlite":
        stored = Path(cli.location).read_bytes()
    else:
        stored = subprocess.check_output([program("pg_dump"), cli.server.url(cli.database)])
    assert set(re.findall(rb"CANARY\w*", stored)) == {b"CANARY_cmdtoken"}
    assert "CANARY" not in cli.ok("adopt", source, *EVERYTHING) + cli.ok("subscription", "list")


@every_panel
@pytest.mark.long
def test_a_whole_database(fresh, source):
    check_whole_adoption(fresh, source)


@pytest.mark.parametrize("archive", ARCHIVES)
@pytest.mark.long
def test_a_whole_archive(fresh, corpus, archive):
    check_whole_adoption(fresh, corpus / "panels" / f"v{archive}.tgz")


@pytest.mark.only("sqlite")
@pytest.mark.parametrize("name", ["", "crontab.db", "env.db"])
def test_nedb_files(fresh, corpus, name):
    source = corpus / "panels" / "nedb-v2.10.13" / name
    assert "2.11 to 2.18" in fresh.refused("source_is_nedb", "adopt", source, "--yes")

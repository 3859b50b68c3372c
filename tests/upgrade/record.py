"""Have a release fill a store on each engine, and keep what it wrote as the tests' fixtures.

python -m tests.upgrade.record 0027 tests/upgrade/released/0027

A release is named by its last migration. Record with the oldest PostgreSQL that is supported,
since pg_restore cannot read a later one's dump.
"""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from tests.conftest import JOB_ROLES
from tests.support.driver import Driver, PostgresDriver
from tests.support.server import HASTY, Server, program
from tests.upgrade.known import PASSPHRASE
from tests.upgrade.recording import use_0019, use_0027
from tests.upgrade.recording.release import Release, install

USES = {"0019": use_0019, "0027": use_0027}
# A home and a backup hold full paths, so these must say nothing of whoever records them.
SCRATCH = Path("/tmp/cronledger-recording")
LEFT_OUT = shutil.ignore_patterns("panel", "db", "store.sqlite*", "nodes", "reserve")


def dump_of_file(path):
    with closing(sqlite3.connect(path)) as db:
        (application_id,) = db.execute("pragma application_id").fetchone()
        return "\n".join([f"PRAGMA application_id = {application_id};", *db.iterdump(), ""])


def dump_of_database(url):
    dump = subprocess.check_output([program("pg_dump"), url], text=True)
    noise = r"(?m)^(--|-- Name: .*|\\(un)?restrict .*)\n"
    return re.sub(r"\n{3,}", "\n\n", re.sub(noise, "", dump))


def record_sqlite(command, use):
    cli = Driver(SCRATCH / "sqlite")
    cli.folder.mkdir()
    release = Release(command, cli)
    use.use(release)
    if use.HAS_BACKUPS:  # first, since the store in it has the backup's own audit event
        release.run("backup cron.backup", input=PASSPHRASE)
    write_outputs(release, use.OUTPUTS)
    (cli.folder / "store.sql").write_text(dump_of_file(cli.location), "utf-8")
    return cli.folder


def record_postgres(command, use, server):
    cli = PostgresDriver(SCRATCH / "postgres", server, "cron")
    cli.folder.mkdir()
    release = Release(command, cli)
    server.sql("create database cron")
    release.run(f"db migrate --db {server.url('cron')}")
    server.sql(f"create role first login in role {JOB_ROLES}")
    server.sql("create role ann login")
    server.sql("create role saver login in role ql3_owner")
    server.sql("grant connect on database cron to first, saver")
    if server.sql("select rolname from pg_roles where rolname = 'ql3_gateway'"):
        server.sql("grant ql3_gateway to first")
    use.use(release)
    write_outputs(release, use.OUTPUTS)
    (cli.folder / "store.sql").write_text(dump_of_database(server.url("cron")), "utf-8")
    for part in ("roles", "database"):
        shutil.copy(SCRATCH / "release/source/sql/postgres/grants" / f"{part}.sql", cli.folder)
    if use.HAS_BACKUPS:  # as docs/postgres.md says: the dump, and then the rest
        dumping = ("--format=custom", "--file", cli.folder / "cron.dump")
        subprocess.run([program("pg_dump"), *dumping, server.url("cron", "saver")], check=True)
        release.run("backup cron.backup", input=PASSPHRASE)
    return cli.folder


def write_outputs(release, lines):
    outputs = {line: release.records(line) for line in lines}
    text = json.dumps(outputs, ensure_ascii=False, indent=1) + "\n"
    (release.cli.folder / "outputs.json").write_text(text, "utf-8")


def keep(folder, target):
    shutil.copytree(folder, target, ignore=LEFT_OUT)
    (target / "panel.sql").write_text(dump_of_file(folder / "panel"), "utf-8")


def record(use, target):
    SCRATCH.mkdir(mode=0o700)
    try:
        command = install(use.COMMIT, SCRATCH / "release")
        keep(record_sqlite(command, use), target / "sqlite")
        with Server(**HASTY) as server:
            keep(record_postgres(command, use, server), target / "postgres")
    finally:
        shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    record(USES[sys.argv[1]], Path(sys.argv[2]))

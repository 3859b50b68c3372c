"""Put back the home, the store and the files that record.py kept of a release."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from cronledger.store.lock import locked_stream
from tests.support.server import program, psql
from tests.upgrade.known import PASSPHRASE

RECORDINGS = Path(__file__).parent / "released"
# Each release, by its number of migrations. Only the first is sure to have some pending.
RELEASES = sorted(int(folder.name) for folder in RECORDINGS.glob("[0-9]*"))
FIRST = RELEASES[0]
COPY = f"store.sqlite.before-{FIRST + 1:04}"
CHANGES_WITH_TIME = {"next_at_ms"}

_KILLED_UPGRADE = """
import os, signal, sys
from cronledger.store.base import Store
from cronledger.store.connect import connect
from cronledger.store.migrate import migrate

location, moment, query = sys.argv[1:]
call = Store.call

def call_or_die(store, name, /, **parameters):
    if (moment, query) == ("before", name):
        os.kill(os.getpid(), signal.SIGKILL)
    row = call(store, name, **parameters)
    if (moment, query) == ("after", parameters.get("name", name)):
        os.kill(os.getpid(), signal.SIGKILL)
    return row

store = connect(location, upgrade=False)
if store.engine == "sqlite":
    store.connection.execute("pragma cache_size = 1")  # so that the file is part written
Store.call = call_or_die
migrate(store)
"""


def recording(engine, release=FIRST):
    return RECORDINGS / f"{release:04}" / engine


def pending(engine, release=FIRST):
    return [migration.name for migration in locked_stream(engine)[release:]]


def recorded_outputs(engine, release=FIRST):
    return json.loads((recording(engine, release) / "outputs.json").read_text("utf-8"))


def as_far_as(recorded, found):
    """What was found, without the keys that the release did not have."""
    if isinstance(recorded, dict) and isinstance(found, dict):
        return {
            key: value if key in CHANGES_WITH_TIME else as_far_as(value, found[key])
            for key, value in recorded.items()
            if key in found
        }
    if isinstance(recorded, list) and isinstance(found, list) and len(recorded) == len(found):
        return list(map(as_far_as, recorded, found))
    return found


def restore(cli, release=FIRST):
    """The store, the home and the other files, as the release left them."""
    shutil.copytree(recording(cli.engine, release), cli.folder, dirs_exist_ok=True)
    _load(cli.folder / "panel.sql", cli.folder / "panel")
    if cli.engine == "sqlite":
        _load(cli.folder / "store.sql", cli.location)
    else:
        _run_script(cli, cli.folder / "store.sql")
        cli.server.sql(f"grant connect on database {cli.database} to first")  # not in a dump
    if (cli.home / "scripts.json").exists():
        _point_at_scripts(cli.home / "scripts.json", cli.folder / "data" / "scripts")
    for path in (cli.home, *cli.home.rglob("*"), *cli.folder.glob("*.decision")):
        path.chmod(0o700 if path.is_dir() else 0o600)  # which git does not keep
    return cli


def restore_backup(cli, release):
    """From the release's backup alone, as docs/backups.md and docs/postgres.md say."""
    recorded = recording(cli.engine, release)
    if cli.engine == "postgres":
        _run_script(cli, recorded / "roles.sql")
        into = ("--dbname", cli.server.url(cli.database), "--single-transaction")
        subprocess.run([program("pg_restore"), *into, recorded / "cron.dump"], check=True)
        _run_script(cli, recorded / "database.sql")
        cli.server.sql(f"grant connect on database {cli.database} to first")
    scripts = cli.folder / "data" / "scripts"
    cli.ok("restore", recorded / "cron.backup", "--scripts", scripts, input=PASSPHRASE)
    return cli


def upgrade(cli):
    """SQLite does it on first use."""
    if cli.engine == "postgres":
        cli.ok("db", "migrate", *cli.as_user("postgres"))
    else:
        cli.ok("project", "list")
    return cli


def _run_script(cli, path):
    assert psql(cli.server.url(cli.database), path.read_text("utf-8")).stderr == ""


def _point_at_scripts(path, scripts):
    """The home remembers the folder in which it was recorded."""
    document = json.loads(path.read_text("utf-8"))
    document["folders"] = dict.fromkeys(document["folders"], str(scripts))
    path.write_text(json.dumps(document), "utf-8")


def _load(dump, path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(dump.read_text("utf-8"))


def contents(path):
    """Everything in a SQLite file, once it is known to be sound."""
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
        return list(db.iterdump())


def killed_upgrade(location, moment, query):
    """The exit status of an upgrade that dies before or after a query, or a migration's record."""
    command = [sys.executable, "-c", _KILLED_UPGRADE, location, moment, query]
    return subprocess.run(command, check=False).returncode

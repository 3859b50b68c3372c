"""Put back the home, the store and the files that record.py kept of a release."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from cronledger.store.lock import locked_stream
from tests.support.server import psql

RELEASED = 19
FIXTURES = Path(__file__).parent / "released" / f"{RELEASED:04}"
COPY = f"store.sqlite.before-{RELEASED + 1:04}"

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


def pending(engine):
    return [migration.name for migration in locked_stream(engine)[RELEASED:]]


def recorded_outputs(engine):
    return json.loads((FIXTURES / engine / "outputs.json").read_text("utf-8"))


def restore(cli):
    shutil.copytree(FIXTURES / cli.engine, cli.folder, dirs_exist_ok=True)
    _load(cli.folder / "panel.sql", cli.folder / "panel")
    if cli.engine == "sqlite":
        _load(cli.folder / "store.sql", cli.location)
    else:
        loaded = psql(cli.server.url(cli.database), (cli.folder / "store.sql").read_text("utf-8"))
        assert loaded.stderr == ""
        cli.server.sql(f"grant connect on database {cli.database} to first")  # not in a dump
    for path in (cli.home, *cli.home.rglob("*"), *cli.folder.glob("*.decision")):
        path.chmod(0o700 if path.is_dir() else 0o600)  # which git does not keep
    return cli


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

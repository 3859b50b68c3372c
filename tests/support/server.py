"""A private PostgreSQL server, on a Unix socket, started by pytest-postgresql, even for root.

`python -m tests.support.server` installs PostgreSQL if it is missing and that can be done unasked.
"""

import atexit
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from glob import glob
from pathlib import Path
from urllib.parse import quote

import psycopg
from mirakuru.base import cleanup_subprocesses
from pytest_postgresql.executors import PostgreSQLExecutor

from tests.support.sessions import end_idle_sessions

SUPERUSER = "postgres"
# Under /var/tmp, since a server that root starts runs as nobody, who cannot enter most homes.
CONDA_PREFIX = f"/var/tmp/cronledger-postgresql-{os.getuid()}"
PLACES = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    f"{CONDA_PREFIX}/bin",
)
HOW = """\
The tests need PostgreSQL's server programs, 15 or later, and found none. Install them, as with
`apt install postgresql`, or name the folder that holds initdb in POSTGRES_BIN."""
# For tests that do not cut the power.
HASTY = {"fsync": "off", "synchronous_commit": "off", "full_page_writes": "off"}

# It would kill any server whose random tag holds our pid's digits, another test run's too.
atexit.unregister(cleanup_subprocesses)


def find_binaries():
    if chosen := os.environ.get("POSTGRES_BIN"):
        return Path(chosen)
    on_path = [Path(found).resolve().parent for found in [shutil.which("initdb")] if found]
    folders = on_path + [Path(found) for place in PLACES for found in sorted(glob(place))[::-1]]
    return next((folder for folder in folders if (folder / "initdb").exists()), None)


def program(name):
    folder = find_binaries()
    if not folder:
        raise RuntimeError(HOW)
    return folder / name


def psql(url, script):
    end_idle_sessions()
    command = [program("psql"), "--no-psqlrc", "--quiet", url]
    return subprocess.run(command, input=script, text=True, capture_output=True, check=False)


class SocketExecutor(PostgreSQLExecutor):
    """The plugin would watch a TCP port. Ours has none, since it trusts whoever connects."""

    def pre_start_check(self):
        return False

    def after_start_check(self):
        return self.process.poll() == 0  # pg_ctl has waited for the server


class StandbyExecutor(SocketExecutor):
    def init_directory(self):
        """pg_basebackup has filled it."""


class Server:
    def __init__(self, standby_of=None, inside=(), prefix=(), **settings):
        """Its programs start through `inside`, as root, and then through `prefix`, as nobody."""
        self.primary, self.inside, self.prefix = standby_of, inside, prefix
        self.folder = Path(tempfile.mkdtemp(prefix="cronledger-pg-"))
        self.data, self.log = self.folder / "data", self.folder / "log"
        if os.geteuid() == 0:
            shutil.chown(self.folder, "nobody")
        settings = {"listen_addresses": "", "fsync": "on"} | settings  # the plugin turns fsync off
        self.executor = (StandbyExecutor if standby_of else SocketExecutor)(
            executable=str(self.runnable("pg_ctl")),
            host=str(self.folder),
            port=5432,
            datadir=str(self.data),
            unixsocketdir=str(self.folder),
            logfile=str(self.log),
            startparams="--wait --silent",
            dbname="postgres",
            user=SUPERUSER,
            sleep=0.02,
            postgres_options=" ".join(f"-c {name}='{value}'" for name, value in settings.items()),
        )

    def __enter__(self):
        if self.primary:
            following = ("--dbname", self.primary.url("postgres"), "--write-recovery-conf")
            copying = ("--pgdata", self.data, "--checkpoint=fast", *following)
            subprocess.run([self.runnable("pg_basebackup"), *copying], check=True)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def runnable(self, name):
        """PostgreSQL refuses to run as root, so root gets a script that becomes nobody."""
        if os.geteuid() != 0 and not self.prefix:
            return program(name)
        as_nobody = ("setpriv", "--reuid=nobody", "--regid=65534", "--clear-groups")
        account = as_nobody if os.geteuid() == 0 else ()
        command = shlex.join([*self.inside, *account, *self.prefix, str(program(name))])
        script = self.folder / name
        script.write_text(f'#!/bin/sh\ncd / && exec {command} "$@"\n')
        script.chmod(0o700)
        return script

    def start(self):
        self.executor.start()

    def stop(self):
        """At once, as a crash would. The plugin's own stop is orderly."""
        stopping = ("stop", "--pgdata", self.data, "--mode", "immediate")
        subprocess.run([self.executor.executable, *stopping], check=False, capture_output=True)
        self.executor.kill()

    def url(self, database, login=SUPERUSER):
        return f"postgresql://{login}@/{database}?host={quote(str(self.folder))}&port=5432"

    def sql(self, statement, database="postgres", login=SUPERUSER):
        end_idle_sessions()
        with psycopg.connect(self.url(database, login), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    @contextmanager
    def database(self, name, template="template1"):
        """A context in which the database exists."""
        self.sql(f'create database "{name}" template "{template}" strategy file_copy')
        try:
            yield
        finally:
            self.sql(f'drop database if exists "{name}" with (force)')


def install():
    quietly = {"env": os.environ | {"DEBIAN_FRONTEND": "noninteractive"}, "check": False}
    if os.geteuid() == 0 and shutil.which("apt-get"):
        subprocess.run(["apt-get", "update", "-qq"], **quietly)
        subprocess.run(["apt-get", "install", "-qq", "postgresql"], **quietly)
    for conda in filter(shutil.which, ("micromamba", "mamba", "conda")):
        if not find_binaries():
            create = ("create", "-y", "-p", CONDA_PREFIX, "-c", "conda-forge", "postgresql")
            subprocess.run([conda, *create], **quietly)


if __name__ == "__main__":
    if not find_binaries():
        install()
    sys.exit(None if find_binaries() else HOW)

"""A private PostgreSQL server, on a Unix socket, for root or anyone else.

`python -m tests.server` installs PostgreSQL if it is missing and that can be done unasked.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from glob import glob
from pathlib import Path
from urllib.parse import quote

import psycopg
from pytest_postgresql.janitor import DatabaseJanitor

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


class Server:
    def __init__(self, standby_of=None, **settings):
        self.primary = standby_of
        self.folder = Path(tempfile.mkdtemp(prefix="cronledger-pg-"))
        self.data, self.log = self.folder / "data", self.folder / "log"
        self.settings = {"listen_addresses": "", "unix_socket_directories": self.folder} | settings
        self.account = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(self.folder, "nobody")
            self.account = {"user": "nobody", "group": 65534, "extra_groups": []}

    def __enter__(self):
        options = ("--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        if self.primary:
            following = ("--dbname", self.primary.url("postgres"), "--write-recovery-conf")
            self.run("pg_basebackup", "--pgdata", self.data, "--checkpoint=fast", *following)
        else:
            self.run("initdb", "--pgdata", self.data, "--username", SUPERUSER, *options)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def run(self, name, *arguments, check=True):
        env = {key: value for key, value in os.environ.items() if not key.startswith("PG")}
        command = [program(name), *arguments]
        options = {"cwd": self.folder, "env": env, "stdout": subprocess.DEVNULL, **self.account}
        subprocess.run(command, check=check, **options)

    def start(self):
        options = " ".join(f"-c {name}='{value}'" for name, value in self.settings.items())
        self.run("pg_ctl", "start", "--pgdata", self.data, "--log", self.log, "-o", options)

    def stop(self):
        """At once, as a crash would."""
        self.run("pg_ctl", "stop", "--pgdata", self.data, "--mode", "immediate", check=False)

    def url(self, database, login=SUPERUSER):
        return f"postgresql://{login}@/{database}?host={quote(str(self.folder))}&port=5432"

    def sql(self, statement, database="postgres", login=SUPERUSER):
        with psycopg.connect(self.url(database, login), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def database(self, name, template=None):
        """A context in which the database exists."""
        where = {"user": SUPERUSER, "host": str(self.folder), "port": 5432}
        return DatabaseJanitor(dbname=name, template_dbname=template, **where)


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

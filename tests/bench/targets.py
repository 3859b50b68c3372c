"""Empty places to load a panel into, on each engine."""

import shutil
import sqlite3
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from tests.bench.measure import CRONLEDGER, Goal, measure
from tests.support.server import Server


class SqliteTargets:
    engine, most_mib, most_idle_mib = "SQLite", 56, Goal(40, limit=50)

    def __init__(self, folder):
        self.folder = folder

    def empty(self, name):
        return self.folder / f"{name}.sqlite"

    def store(self, name, program=CRONLEDGER):
        """The start of a command line for a store of its own."""
        return (*program, "--home", self.folder / name, "--db", self.empty(name))

    def cost(self, name, *command):
        """Of a command that writes to the place of this name."""
        before, cost = self.size(name), measure(*command)
        return cost._replace(size=self.size(name), growth=self.size(name) - before)

    def size(self, name):
        return self.empty(name).stat().st_size if self.empty(name).exists() else 0

    def peers(self, panel):
        return {}

    def reader(self, name):
        return closing(sqlite3.connect(self.empty(name)))

    def backends(self, name):
        return []


class PostgresTargets(SqliteTargets):
    engine, most_mib, most_idle_mib = "PostgreSQL", 72, 55

    def __init__(self, folder, server, databases):
        super().__init__(folder)
        self.server, self.databases = server, databases

    def empty(self, name):
        self.databases.enter_context(self.server.database(name))
        self.server.sql("checkpoint")  # so that no job pays for the one before
        return self.server.url(name)

    def store(self, name, program=CRONLEDGER):
        command = super().store(name, program)
        measure(*command, "db", "migrate")
        return command

    def cost(self, name, *command):
        """What counts as written is the server's write-ahead log."""
        position = "select (pg_current_wal_insert_lsn() - '0/0')::bigint"
        ((before,),), cost = self.server.sql(position), super().cost(name, *command)
        return cost._replace(written=self.server.sql(position)[0][0] - before)

    def size(self, name):
        return self.server.sql(f"select pg_database_size('{name}')")[0][0]

    def reader(self, name):
        return psycopg.connect(self.server.url(name), autocommit=True, options="-c search_path=ql3")

    def backends(self, name):
        ours = f"datname = '{name}' and application_name = 'cronledger'"
        return [pid for (pid,) in self.server.sql(f"select pid from pg_stat_activity where {ours}")]

    def peers(self, panel):
        if not shutil.which("pgloader"):
            return {}
        self.empty("peer")
        target = f"postgresql://postgres@unix:{self.server.folder}:5432/peer"
        options = ("--root-dir", self.folder / "pgloader", "--cast", "type number to bigint")
        cost = self.cost("peer", "pgloader", *options, f"sqlite://{panel}", target)
        assert self.server.sql("select count(*) from crontabs", "peer")[0][0] > 0
        return {"pgloader": cost}


@contextmanager
def sqlite_rounds():
    @contextmanager
    def one_round():
        with TemporaryDirectory() as folder:
            yield SqliteTargets(Path(folder))

    yield one_round


@contextmanager
def postgres_rounds():
    """The server has PostgreSQL's default settings."""

    @contextmanager
    def one_round():
        with TemporaryDirectory() as folder, ExitStack() as databases:
            yield PostgresTargets(Path(folder), server, databases)

    with Server() as server:
        yield one_round

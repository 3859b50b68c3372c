"""A scratch SQLite database, in memory."""

import sqlite3
from contextlib import closing, contextmanager

from tests.schema.scratch import Definition, Scratch
from tests.schema.statements import words

_OBJECTS = """
select type, name, tbl_name, sql from sqlite_schema
where sql is not null and name not glob 'sqlite_*' order by rowid
"""


class SqliteScratch(Scratch):
    engine = "sqlite"

    @contextmanager
    def empty(self):
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as self.connection:
            yield

    def execute(self, statement):
        return self.connection.execute(statement).fetchall()

    def attempt(self, script):
        """Returns the error, if there is one."""
        try:
            self.connection.executescript(script)
        except sqlite3.Error as error:
            return str(error)
        return None

    def definitions(self):
        """ALTER TABLE edits a table's text in its own layout, so only the words count there."""
        return {
            _key(kind, name, table): Definition(words(sql) if kind in ("table", "index") else sql)
            for kind, name, table, sql in self.execute(_OBJECTS)
        }

    def dependants(self):
        """Pairs of an object and one that must go with it. SQLite looks up other names at use."""
        return [
            (f"view {table}", _key(kind, name, table))
            for kind, name, table, _ in self.execute(_OBJECTS)
            if kind == "trigger"
        ]

    def drop(self, key):
        return f"drop {key.partition(' on ')[0]};"


def _key(kind, name, table):
    return (f"{kind} {name} on {table}" if kind == "trigger" else f"{kind} {name}").lower()

"""A bare connection, as a DBA's shell would have it."""

import sqlite3
from contextlib import contextmanager
from uuid import uuid4

import psycopg
import pytest
from psycopg.types.string import TextLoader


class Database:
    """Statements are written with ? for their parameters."""

    def value(self, statement, *parameters):
        return self.run(statement, *parameters)[0][0]

    def count(self, relation):
        return self.value(f"select count(*) from {relation}")

    def insert(self, table, columns, verb="insert"):
        values = [
            "(select now_ms from clock)" if value is NOW else "?" for value in columns.values()
        ]
        self.run(
            f"{verb} into {table} ({', '.join(columns)}) values ({', '.join(values)})",
            *(value for value in columns.values() if value is not NOW),
        )

    def ask(self, routine, subject, **arguments):
        """Call a routine that audits itself. Returns the outcome and the reason."""
        event_id = str(uuid4())
        self.call(routine, event_id=event_id, subject_id=subject, **arguments)
        return self.run("select outcome, reason from audit_events where event_id = ?", event_id)[0]

    @contextmanager
    def refuses(self, rule, *, postgres=None):
        """The block must fail by this rule's name. The transaction around it goes on.

        Where a statement breaks two rules, PostgreSQL may meet another one first.
        """
        rule = postgres if postgres and self.engine == "postgres" else rule
        self.run("savepoint attempt")
        with pytest.raises(self.error) as caught:
            yield
        self.run("rollback to attempt")
        self.run("release attempt")
        assert self.rule_of(caught.value) == rule


NOW = object()  # stands for the database's clock in an inserted row


class Sqlite(Database):
    engine = "sqlite"
    profile = "standalone"
    error = sqlite3.IntegrityError

    def __init__(self, path):
        self.location = path
        self.connection = sqlite3.connect(path, isolation_level=None)
        self.run("pragma synchronous = off")

    def run(self, statement, *parameters):
        return self.connection.execute(statement, parameters).fetchall()

    def begin(self):
        self.run("begin immediate")

    def call(self, routine, **arguments):
        self.insert(routine, arguments)

    def feed(self, routine, rows):
        for row in rows:
            self.insert(routine, row)

    def add_first_user(self, name):
        self.call("add_first_user", subject_id=name, credential_digest=bytes(32))

    def add_subject(self, by, name, kind="user"):
        return self.ask(
            "add_subject", by, new_subject_id=name, kind=kind, credential_digest=bytes(32)
        )

    def drop_trigger(self, table, name):
        self.run(f"drop trigger {name}_{table.removesuffix('_revisions')}s")

    def tables(self):
        return {
            name
            for (name,) in self.run(
                "select name from sqlite_schema where type = 'table' and name not glob 'sqlite_*'"
            )
        }

    def columns(self, table):
        return [name for (name,) in self.run("select name from pragma_table_info(?)", table)]

    def rule_of(self, error):
        return str(error).removeprefix("CHECK constraint failed: ")


class Postgres(Database):
    """The login is `owner`, or a call's subject_id. Each has the rights of the schema's owner."""

    engine = "postgres"
    profile = "cluster"
    error = psycopg.IntegrityError

    def __init__(self, url):
        self.location = url
        self.connection = psycopg.connect(url, autocommit=True)
        self.connection.adapters.register_loader("uuid", TextLoader)
        self.run("set search_path = ql3")
        self.log_in("owner")

    def log_in(self, login):
        self.run(f'set session authorization "{login}"')

    def run(self, statement, *parameters):
        cursor = self.connection.execute(statement.replace("?", "%s"), parameters or None)
        return cursor.fetchall() if cursor.description else []

    def begin(self):
        self.run("begin isolation level serializable")

    def call(self, routine, subject_id="owner", **arguments):
        named = ", ".join(f"{name} => ?" for name in arguments)
        self.log_in(subject_id)
        rows = self.run(f"select * from {routine}({named})", *arguments.values())
        self.log_in("owner")
        return rows

    def feed(self, routine, rows):
        if rows:
            self.call(f"{routine}s", **{name: [row[name] for row in rows] for name in rows[0]})

    def add_first_user(self, name):
        self.call("add_first_user", subject_id=name)

    def add_subject(self, by, name, kind="user"):
        return self.ask("add_subject", by, new_subject_id=name, kind=kind)

    def drop_trigger(self, table, name):
        self.run(f"drop trigger {name} on {table}")

    def tables(self):
        return {
            name for (name,) in self.run("select tablename from pg_tables where schemaname = 'ql3'")
        }

    def columns(self, table):
        found = self.connection.execute(f"select * from {table} limit 0").description
        return [column.name for column in found]

    def rule_of(self, error):
        return error.diag.constraint_name

"""A bare connection, as a DBA's shell would have it."""

import sqlite3
from contextlib import contextmanager
from uuid import uuid4

import pytest


class Database:
    """Statements are written with ? for their parameters."""

    def value(self, statement, *parameters):
        return self.run(statement, *parameters)[0][0]

    def count(self, relation):
        return self.value(f"select count(*) from {relation}")

    def insert(self, table, columns, verb="insert"):
        values = [self.now if value is NOW else "?" for value in columns.values()]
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
    def refuses(self, rule):
        """The block must fail by this rule's name. The transaction around it goes on."""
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
    now = "(select now_ms from clock)"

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
        self.run(f"drop trigger {name}")

    def rule_of(self, error):
        return str(error).removeprefix("CHECK constraint failed: ")

"""One PostgreSQL database and session for test after test, while none of them commits.

A new database, and a new session's first plans, take ten times as long as most of these tests.
"""

from contextlib import ExitStack, closing, contextmanager
from uuid import uuid4

from tests.support.sql.database import Postgres


class Reused(ExitStack):
    def __init__(self, server, prepare):
        super().__init__()
        self.server, self.prepare = server, prepare
        self.db, self.sequences = None, []

    @contextmanager
    def lent(self):
        """As `prepare` left it."""
        db, self.db = self.db or self._make(), None
        first = self._new_transaction_id(db)
        yield db
        if db.connection.closed:
            return
        db.run("rollback")
        db.run("reset session authorization")
        # The whole server is asked, since the test may have had other sessions.
        if db.value(
            "select count(*) from generate_series(?::bigint + 1, ?::bigint - 1) as id"
            " where pg_xact_status(id::text::xid8) <> 'aborted'",
            first,
            self._new_transaction_id(db),
        ):
            return
        # What a rollback leaves.
        db.run("reset all; set search_path = ql3; close all; discard sequences")
        db.run("select pg_advisory_unlock_all()")
        for sequence in self.sequences:
            db.run("select setval(?::regclass, ?, ?)", *sequence)
        db.log_in("owner")
        self.db = db

    def _make(self):
        self.close()
        self.enter_context(self.server.database(name := f"test_{uuid4().hex}", "migrated"))
        db = Postgres(self.server.url(name))
        self.enter_context(closing(db.connection))
        self.prepare(db)
        self.sequences = [
            db.run(f"select '{name}', last_value, is_called from {name}")[0]
            for (name,) in db.run("select sequencename from pg_sequences")
        ]
        return db

    def _new_transaction_id(self, db):
        return int(db.value("select pg_current_xact_id()::text"))

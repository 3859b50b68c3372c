"""The store in the schema ql3 of a PostgreSQL database."""

import os
import re
import socket
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, ClassVar

import psycopg
from psycopg import sql
from psycopg.pq import TransactionStatus
from psycopg.rows import dict_row
from psycopg.types.string import TextLoader

from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.resources import SQL, named_queries
from cronledger.store.base import Catalog, Chunk, Role, Row, Store
from cronledger.store.pooling import require_own_session
from cronledger.store.postgres_errors import LOCK_TIMED_OUT, refusal_for
from cronledger.store.postgres_settings import connection_settings

CATALOG_FILE = SQL / "postgres" / "catalog.txt"
_OLDEST_SERVER = 15_00_00
_USABLE = (TransactionStatus.IDLE, TransactionStatus.INTRANS)
_PLACEHOLDER = re.compile(r"'[^']*'|::|:(\w+)|\?")


class PostgresStore(Store):
    engine = "postgres"
    profiles = ("cluster",)
    is_postgres = True
    chunk_bytes, chunk_tasks = 512 * 1024, 2500
    connection: psycopg.Connection[Row]
    _last_seen: ClassVar[tuple[Row, Catalog]] = ({}, {})  # a stamp, and the catalog at it

    def __init__(self, url: str, role: Role | None) -> None:
        super().__init__()
        self._role: Role | None = None
        self._stream: Iterator[Row] = iter(())
        self._unread = deque[Row]()
        if role == Role.GATEWAY:
            self.queries = self.queries | named_queries(SQL / "postgres" / "gateway.sql")
        with self.refusing():
            settings = connection_settings(url, role)
            connect = partial(psycopg.connect, autocommit=True, row_factory=dict_row, **settings)
            self.connection = connect()
        self.is_on_a_socket = self.connection.info.host.startswith(("/", "@"))
        try:
            with self.refusing():
                require_own_session(self.connection, connect, self.queries["backend"][0])
            if self.connection.info.server_version < _OLDEST_SERVER:
                found = self.connection.info.parameter_status("server_version")
                raise Refusal("store_engine_too_old", needed="PostgreSQL 15", found=found)
            self.connection.adapters.register_loader("uuid", TextLoader)
            self.call("configure_connection")
            self._set_role(role)
        except Refusal:
            self.connection.close()
            raise

    @contextmanager
    def acting_as(self, role: Role) -> Iterator[None]:
        before = self._role
        self._set_role(role)
        try:
            yield
        finally:
            if self.connection.info.transaction_status in _USABLE:
                self._set_role(before)

    @contextmanager
    def taking_turn(self) -> Iterator[None]:
        if self.in_transaction:  # a dry run, which already has its turn
            yield
            return
        with self._naming_lock_holders():
            self._begin("take_turn")
        try:
            yield
        finally:
            with suppress(Refusal):  # a lost connection has ended it
                self.call("end_turn")

    @contextmanager
    def transaction(self, *, keep: bool = True, begin: str = "begin") -> Iterator[None]:
        with self._naming_lock_holders(), super().transaction(keep=keep, begin=begin):
            yield

    @contextmanager
    def _naming_lock_holders(self) -> Iterator[None]:
        """Adds the holders' process ids to a lock timeout, once the waiter has rolled back."""
        try:
            yield
        except Refusal as refusal:
            is_usable = self.connection.info.transaction_status in _USABLE
            if refusal.details.get("cause") is LOCK_TIMED_OUT and is_usable:
                pids = " or ".join(str(row["pid"]) for row in self.rows("lock_holders"))
                if pids:
                    refusal.details["cause"] = Phrase(
                        "lock_held_by", cause=LOCK_TIMED_OUT, pids=pids
                    )
            raise

    def _set_role(self, role: Role | None) -> None:
        known = self.call("role", role=role)
        if role and not known:
            raise Refusal("store_needs_migration", what=Phrase("role_of_a_migration", role=role))
        try:
            self.call("take_role", role=role or "none")
        except Refusal as refusal:
            if refusal.code == "privilege_missing":
                raise Refusal("database_role_missing", role=role, **known) from None
            raise
        self._role = role

    def rows(self, query: str, /, **parameters: object) -> Iterator[Row]:
        """Streams a query's rows. An unfinished earlier stream is first read into memory."""
        self._unread.extend(self._stream)
        stream = self._stream = self._answer(query, parameters)
        unread = self._unread = deque[Row]()
        try:
            for row in stream:
                yield row
                while unread:
                    yield unread.popleft()
        finally:
            stream.close()

    def _answer(self, query: str, parameters: dict[str, object]) -> Generator[Row]:
        *first, last = map(_for_psycopg, self.queries[query])
        with self.refusing(), self.connection.cursor() as cursor:
            for statement in first:
                cursor.execute(statement, parameters)
            if last.startswith(("select", "with")):
                # Only `execute` keeps a query's plan, and only `stream` holds one row at a time.
                run = partial(cursor.execute, prepare=True) if self.is_resident else cursor.stream
                yield from run(last, parameters)
            else:
                cursor.execute(last, parameters)

    def load(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> int:
        """Copies rows into a table, and returns how many there were."""
        names = sql.SQL(", ").join(map(sql.Identifier, columns))
        statement = sql.SQL(self.queries["load_table"][0]).format(sql.Identifier(table), names)
        with self.refusing(), self.connection.cursor() as cursor:
            with cursor.copy(statement) as stream:
                for row in rows:
                    stream.write_row(row)
            return cursor.rowcount

    def refresh_statistics(self) -> None:
        if not self.in_transaction:
            self.call("refresh_statistics")

    def listen(self, query: str) -> None:
        """Runs a LISTEN query, after which `take_notices` reports other sessions' notices."""
        self._senders: set[int] = set()
        self.connection.add_notify_handler(lambda notice: self._senders.add(notice.pid))
        self._backend_pid = self.call("backend")["pid"]
        self.call(query)

    def take_notices(self) -> bool:
        """Whether another session has sent a NOTIFY since the last call. It does not wait."""
        with self.refusing():
            self.connection.pgconn.consume_input()
            self._senders.update(
                each.be_pid for each in iter(self.connection.pgconn.notifies, None)
            )
        senders, self._senders = self._senders, set()
        return bool(senders - {self._backend_pid})

    def break_off(self) -> None:
        with (
            suppress(OSError, psycopg.Error),
            socket.socket(fileno=os.dup(self.connection.fileno())) as line,
        ):
            line.shutdown(socket.SHUT_RDWR)

    def feed(self, query: str, rows: Chunk) -> None:
        (statement,) = self.queries[query]
        if columns := [list(column) for column in zip(*rows, strict=True)]:
            with self.refusing():
                self.connection.execute(_for_psycopg(statement), columns)

    @contextmanager
    def refusing(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise refusal_for(error) from None

    def catalog(self, ours: Catalog) -> Catalog:
        """Returns the schema's objects, without the indexes that a DBA has added."""
        if (found := self._fingerprints()) == ours:
            return ours
        return {
            name: found[name] for name in found if name in ours or not name.startswith("index ")
        }

    def _fingerprints(self) -> Catalog:
        """Returns the objects' fingerprints, which are slow and so cached until a change."""
        stamp = self.call("catalog_stamp")
        seen_at, found = PostgresStore._last_seen
        if stamp != seen_at:
            found = {row["name"]: row["definition"] for row in self.rows("catalog")}
            # Were the schema changed meanwhile, this stamp would be a past one, and match no more.
            PostgresStore._last_seen = (stamp, found)
        return found

    def expected_catalog(self) -> Catalog:
        return _catalog_of_file()

    @property
    def in_transaction(self) -> bool:
        status = self.connection.info.transaction_status
        return status in (TransactionStatus.INTRANS, TransactionStatus.INERROR)

    @property
    def can_commit(self) -> bool:
        return self.connection.info.transaction_status == TransactionStatus.INTRANS


@cache
def _for_psycopg(statement: str) -> str:
    """Rewrites a query's placeholders from SQLite's style to psycopg's."""

    def replace(found: re.Match[str]) -> str:
        if found[0] == "?":
            return "%b"
        return f"%({found[1]})s" if found[1] else found[0]

    return _PLACEHOLDER.sub(replace, statement.replace("%", "%%"))


@cache
def _catalog_of_file() -> Catalog:
    lines = CATALOG_FILE.read_text("utf-8").splitlines()
    return dict(line.split("\t") for line in lines if not line.startswith("#"))

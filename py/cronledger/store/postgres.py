"""The store in the schema ql3 of a PostgreSQL database."""

import json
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
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import PGconn, TransactionStatus
from psycopg.rows import dict_row
from psycopg.types.string import TextLoader

from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.resources import SQL, named_queries
from cronledger.store.base import Catalog, Chunk, Role, Row, Store
from cronledger.store.location import may_hold_a_password
from cronledger.store.pooling import require_own_session

CATALOG_FILE = SQL / "postgres" / "catalog.txt"
_OLDEST_SERVER = 15_00_00
# In half a minute, where the system's own settings take hours.
_NOTICE_A_DEAD_NETWORK = {
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}
_NEVER_QUOTED = ("password", "sslpassword", "oauth_issuer", "oauth_client_secret")
_USABLE = (TransactionStatus.IDLE, TransactionStatus.INTRANS)
_PLACEHOLDER = re.compile(r"'[^']*'|::|:(\w+)|\?")
# A failed login has no SQLSTATE.
_COMPLAINTS_AT_LOGIN = {
    "disk_full": "could not write init file|No space left on device",
    "store_login_rejected": (
        "authentication failed|no password supplied|pg_hba.conf|not permitted to log in"
        '|role ".*" does not exist|permission denied for database'
    ),
    "store_database_missing": 'database ".*" does not exist',
}
_STANDBY_AT_LOGIN = "session is read-only"  # as libpq says, when it looks for a primary
_LOCK_TIMED_OUT = Phrase("lock_timed_out")
_CODE_OF_STATE = {
    "25006": "store_is_a_standby",
    "40001": "store_contended",
    "40P01": "store_contended",
    "42501": "privilege_missing",
    "53100": "disk_full",
    "58030": "store_io_failed",
}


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
            settings = _connection_settings(url, role)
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
            self._take(role)
        except Refusal:
            self.connection.close()
            raise

    @contextmanager
    def acting_as(self, role: Role) -> Iterator[None]:
        before = self._role
        self._take(role)
        try:
            yield
        finally:
            if self.connection.info.transaction_status in _USABLE:
                self._take(before)

    @contextmanager
    def taking_turn(self) -> Iterator[None]:
        if self.in_transaction:  # a rehearsal, which has its turn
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
        """They can be asked for only once the transaction that waited has been rolled back."""
        try:
            yield
        except Refusal as refusal:
            is_usable = self.connection.info.transaction_status in _USABLE
            if refusal.details.get("cause") is _LOCK_TIMED_OUT and is_usable:
                pids = " or ".join(str(row["pid"]) for row in self.rows("lock_holders"))
                if pids:
                    refusal.details["cause"] = Phrase(
                        "lock_held_by", cause=_LOCK_TIMED_OUT, pids=pids
                    )
            raise

    def _take(self, role: Role | None) -> None:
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
        """The connection carries one answer at a time, so an unfinished one is read ahead."""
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
                run = cursor.execute if self.is_resident else cursor.stream
                yield from run(last, parameters)
            else:
                cursor.execute(last, parameters)

    def load(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> int:
        """Returns how many there were."""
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
        """The query is a LISTEN. `take_notices` then tells of what other sessions send."""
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
            raise _refusal_for(error) from None

    def catalog(self, ours: Catalog) -> Catalog:
        """A DBA may add indexes. Anything else goes in another schema."""
        found = self._fingerprints()
        return {
            name: found[name] for name in found if name in ours or not name.startswith("index ")
        }

    def _fingerprints(self) -> Catalog:
        """They take longer than most writes do, so a process asks again only after a change."""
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


def _connection_settings(url: str, role: Role | None) -> dict[str, Any]:
    """libpq's errors quote what they cannot use, which in a misspelt URL may be the password."""
    try:
        given = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        raise Refusal("db_url_invalid") from None
    where = f"{given.get('host')} {given.get('dbname')}"
    if re.search(r"(?<![ ,])@", where):
        raise Refusal("db_password_misplaced")
    # As when a setting before it was left empty, or was ended with a semicolon.
    if any(may_hold_a_password(str(given[name])) for name in given if name not in _NEVER_QUOTED):
        raise Refusal("db_password_misplaced")
    if not re.fullmatch(r"[\d,]*", str(given.get("port", ""))):
        raise Refusal("db_url_invalid")
    defaults = {"fallback_application_name": "cronledger", **_NOTICE_A_DEAD_NETWORK}
    defaults["connect_timeout"] = "10"
    if role in (Role.RUNTIME, Role.GATEWAY):  # of several hosts, never a standby
        defaults["target_session_attrs"] = "read-write"
    chosen = _chosen_anywhere(url)
    defaults = {name: chosen.get(name, value) for name, value in defaults.items()}
    return {**defaults, **given, "client_encoding": "utf8"}


def _chosen_anywhere(url: str) -> dict[str, str]:
    """In the URL, a service file or the environment. libpq reads all three when it begins to
    connect, and an sslmode that it does not know makes it stop there."""
    attempt = PGconn.connect_start(make_conninfo(url, sslmode="none").encode())
    options = attempt.info
    attempt.finish()
    return {
        option.keyword.decode(): option.val.decode(errors="replace")
        for option in options
        if option.val and option.val != option.compiled
    }


@cache
def _for_psycopg(statement: str) -> str:
    """The queries mark their parameters as SQLite's do."""

    def replace(found: re.Match[str]) -> str:
        if found[0] == "?":
            return "%b"
        return f"%({found[1]})s" if found[1] else found[0]

    return _PLACEHOLDER.sub(replace, statement.replace("%", "%%"))


def _refusal_for(error: psycopg.Error) -> Refusal:
    """Never the error's DETAIL, nor the message of a data error: both quote values."""
    state, diagnosis = error.sqlstate or "", error.diag
    if state.startswith("23") and diagnosis.constraint_name:
        facts = diagnosis.message_hint if state == "23000" else None
        return Refusal(diagnosis.constraint_name, **json.loads(facts or "{}"))
    cause = diagnosis.message_primary or str(error).partition("\n")[0]
    if isinstance(error, psycopg.DataError):
        cause = type(error).__name__
    if state == "55P03":
        return Refusal("store_contended", cause=_LOCK_TIMED_OUT)
    if not state and _STANDBY_AT_LOGIN in str(error):
        return Refusal("store_is_a_standby")
    for code, complaint in _COMPLAINTS_AT_LOGIN.items():
        if not state and re.search(complaint, cause):
            return Refusal(code, cause=cause)
    lost = isinstance(error, psycopg.OperationalError) and state[:3] in ("", "080", "57P")
    code = "store_unreachable" if lost else _CODE_OF_STATE.get(state, "store_failed")
    return Refusal(code, cause=cause)


@cache
def _catalog_of_file() -> Catalog:
    lines = CATALOG_FILE.read_text("utf-8").splitlines()
    return dict(line.split("\t") for line in lines if not line.startswith("#"))

"""Hold a panel's database still, without changing a byte of it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from cronledger.model.errors.refusal import Refusal
from cronledger.model.resources import SQL, named_queries
from cronledger.panel.source import PanelLocation

QUERIES = named_queries(SQL / "sqlite" / "panel.sql")
LOCK_WAIT_SECONDS = 10


class Fence:
    """While it is held, nobody commits to the file.

    Nothing else in this process may open the file: closing it would drop the lock.
    """

    def __init__(self, source: PanelLocation) -> None:
        self.source = source
        self.path, self._unpacked = source.path, source.unpacked
        self._connections = ExitStack()

    def __enter__(self) -> "Fence":
        if self._unpacked:  # our own copy, which nobody else can reach
            self.connection, self._uses_wal = _prepared(self._unpacked), False
            self._identity = self._identify(self.source.archive_status or self.path.stat())
            with self.refusing():
                self._run("define_views")
            return self
        try:
            before = self.path.stat()
        except OSError as error:
            raise Refusal("source_unreadable", path=self.path, cause=error.strerror) from None
        with ExitStack() as connections, self.refusing():
            self._lock(connections)
            self._identity = self._identify(self.path.stat())
            if self._identity[:2] != (before.st_dev, before.st_ino):
                raise Refusal("source_swapped")
            self._connections = connections.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._connections.close()

    def _lock(self, connections: ExitStack) -> None:
        real = self.path.resolve()
        had_wal = Path(f"{real}-wal").exists()
        # A read-only connection refuses a hot journal, which a writable one would roll back.
        reader = connections.enter_context(closing(_connect(real, "ro")))
        self._uses_wal = reader.execute(QUERIES["journal_mode"][0]).fetchone()[0] == "wal"
        if os.access(real, os.W_OK):
            self.connection = connections.enter_context(closing(_connect(real, "rw")))
            fence = "fence_writers"
        elif self._uses_wal:
            raise Refusal("source_unfenceable")
        else:
            self.connection, fence = reader, "fence_commits"
        self._run("define_views")
        self._run(fence)
        # The last to close a WAL folds it into the file, unless it is read-only. So the reader
        # outlives the writer, except where the WAL is an empty one of our own making.
        if reader is not self.connection and not had_wal:
            reader.close()

    def _run(self, query: str) -> None:
        for statement in QUERIES[query]:
            self.connection.execute(statement).fetchall()

    def confirm(self) -> None:
        """Refuse unless the path still leads to the file that was fenced, unchanged."""
        try:
            unchanged = self._identify(self.path.stat()) == self._identity
        except OSError:
            unchanged = False
        if not unchanged:
            raise Refusal("source_swapped")

    def _identify(self, status: os.stat_result) -> tuple[int, ...]:
        # A checkpoint by the panel may write to a fenced WAL database, and changes no row.
        if self._uses_wal:
            return status.st_dev, status.st_ino
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns

    @contextmanager
    def refusing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0)
            if code == sqlite3.SQLITE_READONLY_ROLLBACK:
                raise Refusal("source_hot_journal") from None
            name = {
                sqlite3.SQLITE_BUSY: "source_busy",
                sqlite3.SQLITE_CORRUPT: "source_corrupt",
                sqlite3.SQLITE_NOTADB: "source_not_a_panel",
                sqlite3.SQLITE_READONLY: "source_unfenceable",
            }.get(code & 0xFF, "source_unreadable")
            raise Refusal(name, path=self.path, cause=error, seconds=LOCK_WAIT_SECONDS) from None


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    uri = f"{path.as_uri()}?mode={mode}"
    return _prepared(
        sqlite3.connect(uri, uri=True, isolation_level=None, timeout=LOCK_WAIT_SECONDS)
    )


def _prepared(connection: sqlite3.Connection) -> sqlite3.Connection:
    # One row with a stray byte must not stop the others.
    connection.text_factory = partial(bytes.decode, errors="surrogateescape")
    return connection

"""The store in one SQLite file."""

import mmap
import os
import re
import sqlite3
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.resources import SQL
from cronledger.store.base import Catalog, Chunk, Row, Store
from cronledger.store.sqlite_hashing import add_hashing

SCHEMA_FILE = SQL / "sqlite" / "schema.sql"
SEED_FILE = SQL / "sqlite" / "seed.sql"
_OLDEST_SQLITE = (3, 40)
_LOCK_WAIT_SECONDS = 30
_GROUP_SIZES = (250, 50, 10, 3, 1)  # few, since each is a statement to prepare and keep
_RULE = re.compile(r"(?:CHECK constraint failed: )?(\w+)")
# An extended result code is its primary one, plus a multiple of 256.
_CODE_OF_ERROR = {
    sqlite3.SQLITE_BUSY: "store_busy",
    sqlite3.SQLITE_FULL: "disk_full",
    sqlite3.SQLITE_IOERR_SHMSIZE: "disk_full",
    sqlite3.SQLITE_READONLY: "store_read_only",
    sqlite3.SQLITE_READONLY_DBMOVED: "store_was_moved",
    sqlite3.SQLITE_CANTOPEN: "store_not_opened",
    sqlite3.SQLITE_IOERR: "store_io_failed",
    sqlite3.SQLITE_NOTADB: "not_a_store",
    sqlite3.SQLITE_CORRUPT: "store_damaged",
}

# Without these, the driver makes and discards two exceptions for each such value that it binds.
sqlite3.register_adapter(bytes, bytes)
sqlite3.register_adapter(bool, int)


class SqliteStore(Store):
    engine = "sqlite"
    profiles = ("standalone", "edge")
    is_postgres = False
    chunk_bytes, chunk_tasks = 256 * 1024, 250
    connection: sqlite3.Connection

    def __init__(self, path: Path | None, *, create: bool = False, alone: bool = False) -> None:
        """With no path, a store in memory. To be `alone` in it takes no room on the disk."""
        super().__init__()
        self.path = path
        self._is_loading = False
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise Refusal(
                "store_engine_too_old", needed="SQLite 3.40", found=sqlite3.sqlite_version
            )
        if path and not path.exists():
            if not create:
                raise Refusal("not_initialised", what=Phrase("the_store_at", path=path))
            # It holds commands, and SQLite would let every account read it.
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        try:
            self.connection = sqlite3.connect(
                _uri_of(path) if path else "file::memory:",
                uri=True,
                isolation_level=None,
                check_same_thread=False,
                timeout=_LOCK_WAIT_SECONDS,
            )
        except sqlite3.Error as error:
            raise Refusal("store_not_opened", cause=f"{error} ({path})") from None
        # Raw SQL can store bytes that are not UTF-8. They must not make a whole list unreadable.
        self.connection.text_factory = partial(bytes.decode, errors="replace")
        add_hashing(self.connection)
        try:
            if alone:
                self.call("keep_others_out")
            self.call("configure_connection")
        except Refusal:
            self.connection.close()
            raise

    def close(self) -> None:
        if self._is_loading:
            self._is_loading = False
            self.prepare_for_daily_work()
        super().close()

    def prepare_for_daily_work(self) -> None:
        """Change to WAL. Until that succeeds, each write tries again, and `db status` warns."""
        if not self.path or self._is_loading or self.in_transaction:
            return
        with suppress(Refusal):
            if self.call("journal")["journal_mode"] != "wal":
                is_ours = self.call("store_kind")["kind"] == "store"
                if is_ours and _can_share_memory(self.path.resolve().parent):
                    self.call("use_wal")

    def prepare_for_bulk_load(self) -> None:
        """WAL would write a first load twice. SQLite stays in it if the store is shared."""
        if not self.in_transaction and not self.call("holds_tasks"):
            with suppress(Refusal):
                self.call("use_rollback_journal")
                self._is_loading = True

    def make_room(self) -> None:
        try:
            self.call("checkpoint")
        except Refusal as refusal:
            if refusal.code != "disk_full":  # the next write may still fit in the WAL
                raise

    def release_memory(self) -> None:
        self.call("release_memory")

    def become_shrinkable(self) -> None:
        if not self.path or self.in_transaction or self.call("free_space")["is_shrinkable"]:
            return
        if self.call("store_kind")["kind"] == "empty":
            self.call("start_shrinkable")
            return
        try:
            self.call("rewrite_as_shrinkable")
        finally:
            self.call("configure_connection")
        self.call("checkpoint")

    def release_space(self, most_pages: int) -> bool:
        free = self.call("free_space")
        if not (free["is_shrinkable"] and free["pages"]):
            return False
        self.make_room()
        with self.transaction():
            for _ in range(min(free["pages"], most_pages)):
                self.call("release_a_page")
        self.make_room()  # only this cuts the file
        return bool(free["pages"] > most_pages)

    def rows(self, query: str, /, **parameters: object) -> Iterator[Row]:
        with self.refusing():
            for statement in self.queries[query]:
                cursor = self.connection.execute(statement, parameters)
            columns = [column[0] for column in cursor.description or ()]
            for row in cursor:
                yield dict(zip(columns, row, strict=True))

    def whole_table(self, table: str, columns: Sequence[str]) -> Generator[Sequence[Any]]:
        """Text that is not UTF-8 is refused, where `rows` would mend it."""
        names = ", ".join(f'"{column}"' for column in columns)
        statement = self.queries["whole_table"][0].format(names, f'"{table}"')
        lenient = self.connection.text_factory
        self.connection.text_factory = bytes.decode
        try:
            with self.refusing():
                yield from self.connection.execute(statement)
        except UnicodeError:
            raise Refusal("copy_row_refused", table=table, cause=Phrase("text_not_utf8")) from None
        finally:
            self.connection.text_factory = lenient

    def feed(self, query: str, rows: Chunk) -> None:
        """Many rows to a statement: one each makes a large publish take 70% longer.

        A group that breaks a rule is undone, and smaller groups then close in on the row.
        """
        (statement,) = self.queries[query]
        done = 0
        with self.refusing():
            for size in _GROUP_SIZES:
                while done + size <= len(rows):
                    values = list(chain.from_iterable(rows[done : done + size]))
                    try:
                        self.connection.execute(_for_rows(statement, size), values)
                    except sqlite3.IntegrityError as error:
                        if size > 1:
                            break
                        code = _refusal_for(error).code
                        raise Refusal(code, position=done, cause=error) from None
                    done += size

    def run_script(self, script: str) -> None:
        """A statement at a time, since executescript() would commit the open transaction."""
        statement = ""
        with self.refusing():
            for piece in script.split(";"):
                statement += f"{piece};"
                if sqlite3.complete_statement(statement):
                    self.connection.execute(statement).fetchall()
                    statement = ""
            self.connection.execute(statement)  # a last comment, or an error

    @contextmanager
    def refusing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise _refusal_for(error) from None

    def catalog(self, ours: Catalog) -> Catalog:
        """A DBA may add tables, views and indexes. A trigger on what is ours could undo a write."""
        owned = {}
        for found in self.rows("catalog"):
            name, parent = catalog_key(found), found["parent"].lower()
            is_on_ours = f"table {parent}" in ours or f"view {parent}" in ours
            if name in ours or (found["kind"] == "trigger" and is_on_ours):
                owned[name] = found["definition"]
        return owned

    def expected_catalog(self) -> Catalog:
        return _catalog_of_schema_file()

    @property
    def in_transaction(self) -> bool:
        return self.connection.in_transaction


def catalog_key(found: Row) -> str:
    return f"{found['kind']} {found['name']}"


def is_writable(path: Path) -> bool:
    """The folder counts too, since the journal goes there."""
    return os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)


def _uri_of(path: Path) -> str:
    """Reading WAL takes files beside the store, which a read-only one cannot have."""
    real = path.resolve()
    if is_writable(real) or any(Path(f"{real}{end}").exists() for end in ("-wal", "-journal")):
        return f"{real.as_uri()}?mode=rw"
    return f"{real.as_uri()}?mode=ro&immutable=1"


def _can_share_memory(folder: Path) -> bool:
    """WAL needs it, and a router's JFFS2 lacks it. SQLite would find out after the change."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.truncate(1)
            mmap.mmap(file.fileno(), 1).close()
    except OSError:
        return False
    return True


def _for_rows(statement: str, count: int) -> str:
    """The same INSERT, with its row of placeholders so many times."""
    target, keyword, row = statement.removesuffix(";").rpartition("values")
    return target + keyword + ",".join([row] * count)


@cache
def _catalog_of_schema_file() -> Catalog:
    """The file has each definition as SQLite keeps it."""
    catalog = {}
    for statement in SCHEMA_FILE.read_text("utf-8").split("\nCREATE ")[1:]:
        kind, name, _ = statement.removeprefix("UNIQUE ").replace('"', "").split(maxsplit=2)
        catalog[f"{kind.lower()} {name}"] = "CREATE " + statement.removesuffix(";\n")
    return catalog


def _refusal_for(error: sqlite3.Error) -> Refusal:
    """SQLite's messages name rules and columns, never values, so they may be passed on."""
    if isinstance(error, sqlite3.IntegrityError) and (rule := _RULE.fullmatch(str(error))):
        return Refusal(rule[1])
    extended = getattr(error, "sqlite_errorcode", 0)
    code = _CODE_OF_ERROR.get(extended) or _CODE_OF_ERROR.get(extended % 256, "store_failed")
    return Refusal(code, cause=error)

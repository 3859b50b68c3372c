"""The store in one SQLite file."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain
from pathlib import Path

from cronledger.model.refusal import Refusal
from cronledger.model.resources import SQL
from cronledger.store.base import Catalog, Chunk, Row, Store
from cronledger.store.sqlite_hashing import add_hashing

SCHEMA_FILE = SQL / "sqlite" / "schema.sql"
_OLDEST_SQLITE = (3, 40)
_LOCK_WAIT_SECONDS = 30
_GROUP_SIZES = (250, 50, 10, 3, 1)  # few, since each is a statement to prepare and keep
_RULE = re.compile(r"(?:CHECK constraint failed: )?(\w+)")

# Without these, the driver makes and discards two exceptions for each such value that it binds.
sqlite3.register_adapter(bytes, bytes)
sqlite3.register_adapter(bool, int)


class SqliteStore(Store):
    engine = "sqlite"
    profiles = ("standalone", "edge")
    is_server = False
    chunk_bytes, chunk_tasks = 256 * 1024, 250
    connection: sqlite3.Connection

    def __init__(self, path: Path | None, *, create: bool = False) -> None:
        """With no path, a store in memory."""
        super().__init__()
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise Refusal("store_failed", cause=f"SQLite {sqlite3.sqlite_version} is before 3.40")
        if path and not path.exists():
            if not create:
                raise Refusal("not_initialised", what=f"The store {path}")
            # It holds commands, and SQLite would let every account read it.
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        uri = f"{path.absolute().as_uri()}?mode=rw" if path else "file::memory:"
        try:
            self.connection = sqlite3.connect(
                uri,
                uri=True,
                isolation_level=None,
                check_same_thread=False,
                timeout=_LOCK_WAIT_SECONDS,
            )
        except sqlite3.Error as error:
            raise Refusal("store_failed", cause=f"{error} ({path})") from None
        # Raw SQL can store bytes that are not UTF-8. They must not make a whole list unreadable.
        self.connection.text_factory = partial(bytes.decode, errors="replace")
        add_hashing(self.connection)
        self.call("configure_connection")

    def rows(self, query: str, /, **parameters: object) -> Iterator[Row]:
        with self.refusing():
            for statement in self.queries[query]:
                cursor = self.connection.execute(statement, parameters)
            columns = [column[0] for column in cursor.description or ()]
            for row in cursor:
                yield dict(zip(columns, row, strict=True))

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

    @contextmanager
    def refusing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise _refusal_for(error) from None

    def catalog(self) -> Catalog:
        """A DBA may add tables, views and indexes. A trigger on what is ours could undo a write."""
        ours, owned = self.expected_catalog(), {}
        for found in self.rows("catalog"):
            name, parent = f"{found['kind']} {found['name']}", found["parent"].lower()
            is_on_ours = f"table {parent}" in ours or f"view {parent}" in ours
            if name in ours or (found["kind"] == "trigger" and is_on_ours):
                owned[name] = found["definition"]
        return owned

    def expected_catalog(self) -> Catalog:
        return _catalog_of_schema_file()

    @property
    def in_transaction(self) -> bool:
        return self.connection.in_transaction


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
    code = {
        sqlite3.SQLITE_BUSY: "store_busy",
        sqlite3.SQLITE_FULL: "disk_full",
        sqlite3.SQLITE_NOTADB: "not_a_store",
        sqlite3.SQLITE_CORRUPT: "store_damaged",
    }.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
    return Refusal(code or "store_failed", cause=error)

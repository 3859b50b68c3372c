"""A database for the panel, built in memory, since it holds cookies in the clear."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import Any

from cronledger.model.canonical import is_storable
from cronledger.model.errors.refusal import Refusal
from cronledger.model.resources import SQL, named_queries
from cronledger.model.urls import without_credentials
from cronledger.panel.reader import Panel

_QUERIES = named_queries(SQL / "sqlite" / "panel_export.sql")
_WAL_FLAGS = slice(18, 20)


class NewPanel:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def run(self, query: str, row: Mapping[str, Any] | None = None) -> list[int]:
        """The ids that its last statement returns."""
        bound = {key: _bindable(value) for key, value in (row or {}).items()}
        for statement in _QUERIES[query]:
            returned = self._connection.execute(statement, bound).fetchall()
        return sorted(row_id for (row_id,) in returned)

    def complete_tables(self) -> None:
        with closing(sqlite3.connect(":memory:")) as model:
            wanted = NewPanel(model)._created_columns()
        present = {(table.lower(), name.lower()) for table, name, _ in self._created_columns()}
        for table, name, kind in wanted:
            if (table.lower(), name.lower()) not in present:
                self._connection.execute(_QUERIES["add_column"][0].format(table, name, kind))

    def _created_columns(self) -> list[tuple[str, str, str]]:
        self.run("create_tables")
        return self._connection.execute(_QUERIES["columns"][0]).fetchall()

    def tables_with_twins(self) -> Iterator[str]:
        """Gives the others their unique keys. A panel that was born in 2.11.0 has none either."""
        for table in ("Crontabs", "Envs", "Subscriptions"):
            try:
                self.run(f"unique_{table}")
            except sqlite3.IntegrityError:
                yield table

    def to_bytes(self) -> bytes:
        self.run("finish")
        return self._connection.serialize()


def image_of(panel: Panel) -> bytearray:
    with panel.fence.refusing():
        image = bytearray(panel.fence.connection.serialize())
    image[_WAL_FLAGS] = b"\1\1"  # a database in memory has no WAL
    return image


@contextmanager
def new_panel(old: bytearray | None) -> Iterator[NewPanel]:
    """Its three tables are empty, and an old panel's rows are set aside."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        connection.create_function("public_url", 1, _public_url)
        panel = NewPanel(connection)
        try:
            if old:
                connection.deserialize(old)  # first, as SQLite may crash on an earlier statement
            panel.complete_tables()
            panel.run("set_old_rows_aside")
            panel.run("create_tables")
            yield panel
        except sqlite3.Error as error:
            raise Refusal("export_failed", cause=error) from None


def dated(created_at_ms: int, updated_at_ms: int, birth: str | None = None) -> dict[str, str]:
    """An adopted row keeps its birth, by which the store would know it again."""
    created = datetime.fromtimestamp(created_at_ms // 1000, UTC)
    return {
        "timestamp": f"{created:%a %b %d %Y %H:%M:%S} GMT+0000 (Coordinated Universal Time)",
        "created_at": birth or panel_time(created_at_ms),
        "updated_at": panel_time(updated_at_ms),
    }


def panel_time(instant_ms: int) -> str:
    instant = datetime.fromtimestamp(instant_ms // 1000, UTC)
    return f"{instant:%Y-%m-%d %H:%M:%S}.{instant_ms % 1000:03} +00:00"


def _bindable(value: Any) -> Any:
    if isinstance(value, str) and not is_storable(value):
        return value.encode(errors="surrogateescape")
    return value


def _public_url(url: bytes | None) -> str:
    return without_credentials((url or b"").decode(errors="replace"))

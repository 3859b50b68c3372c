"""A fenced panel's rows and settings."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from cronledger.legacy.fence import QUERIES, Fence
from cronledger.model.canonical import domain
from cronledger.model.progress import Progress, unwatched
from cronledger.model.refusal import Refusal
from cronledger.model.timezones import timezone_named

DEFAULT_TIMEZONE = "Asia/Shanghai"
_CHUNK_ROWS = 250
_ROW_DOMAIN = domain("source-row")
# ASCII only, so that it also takes bytes that are not UTF-8.
_definition_json = json.JSONEncoder(
    separators=(",", ":"), check_circular=False, default=lambda blob: {"blob": blob.hex()}
).encode


class Crontab(NamedTuple):
    """A row's definition. SQLite lets any column hold any type."""

    id: int
    name: Any
    command: Any
    schedule: Any
    extra_schedules: Any
    labels: Any
    is_disabled: Any
    is_pinned: Any
    is_system: Any
    sub_id: Any
    task_before: Any
    task_after: Any
    log_name: Any
    work_dir: Any
    allow_multiple_instances: Any
    created_at: Any

    def digest(self) -> str:
        return hashlib.sha256(_ROW_DOMAIN + _definition_json(self).encode()).hexdigest()

    def birth(self) -> str | None:
        """createdAt as provenance keeps it: with the id, it tells this row from another panel's."""
        return None if self.created_at is None else ascii(str(self.created_at))[1:-1]


class Inventory:
    """The digest of a whole panel, fed its rows' digests in order."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256(domain("inventory"))

    def add(self, source_digest: str) -> None:
        self._hash.update(source_digest.encode())

    def hexdigest(self) -> str:
        return self._hash.hexdigest()


class Panel:
    def __init__(self, fence: Fence, progress: Progress) -> None:
        self.fence = fence
        self._progress = progress
        if not {"id", "command", "schedule"} <= self._columns("Crontabs"):
            raise Refusal("source_not_a_panel", path=fence.path, cause="it has no Crontabs table")
        self.row_count: int
        self.row_count, distinct_ids = self._query("crontab_count").fetchone()
        if distinct_ids != self.row_count:
            cause = "its Crontabs rows do not each have an id of their own"
            raise Refusal("source_not_a_panel", path=fence.path, cause=cause)

    def timezone(self, chosen: str | None = None) -> ZoneInfo:
        """The chosen zone, else the panel's setting, else that of the panel's image."""
        if not chosen and {"type", "info"} <= self._columns("Auths"):
            setting = self._query("timezone").fetchone()
            chosen = str(setting[0]) if setting and setting[0] else None
        return timezone_named(chosen or DEFAULT_TIMEZONE)

    def chunks(self, stage: str) -> Iterator[list[Crontab]]:
        """Every row, in the order of the ids."""
        done = 0
        with self.fence.refusing():
            cursor = self._query("crontabs")
            while chunk := cursor.fetchmany(_CHUNK_ROWS):
                yield list(map(Crontab._make, chunk))
                done += len(chunk)
                self._progress(stage, done, self.row_count)

    def rows(self, stage: str) -> Iterator[Crontab]:
        for chunk in self.chunks(stage):
            yield from chunk

    def inventory_digest(self) -> str:
        inventory = Inventory()
        for row in self.rows("Checking the panel"):
            inventory.add(row.digest())
        return inventory.hexdigest()

    def _columns(self, table: str) -> set[str]:
        return {name for (name,) in self._query("table_columns", table=table)}

    def _query(self, name: str, **parameters: object) -> sqlite3.Cursor:
        with self.fence.refusing():
            return self.fence.connection.execute(QUERIES[name][0], parameters)


@contextmanager
def open_panel(path: Path, progress: Progress = unwatched) -> Iterator[Panel]:
    with Fence(path) as fence:
        yield Panel(fence, progress)

"""Copies of a SQLite store: the one that is kept beside it before an upgrade, and a backup's."""

import filecmp
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from cronledger.store.sqlite import SqliteStore


class StoreFileCopy:
    def __init__(self, store_path: Path, label: str) -> None:
        self._source = store_path.resolve()
        self.path = Path(f"{self._source}.{label}")
        # Always the same name, so that what a kill leaves is cleared by the next attempt.
        self._draft = self._source.with_name(f".draft-{self._source.name}")

    @contextmanager
    def taken(self) -> Iterator[None]:
        """Copies the store. The caller holds the write lock, has not written, and commits next.

        The copy gets its name only if the block succeeds. Otherwise the store needs none.
        """
        try:
            self._write_draft()
            yield
            self._name_draft()
        finally:
            self._draft.unlink(missing_ok=True)

    def _write_draft(self) -> None:
        _copy(self._source, self._draft)
        _sync(self._draft)

    def _name_draft(self) -> None:
        """Gives the draft the first free name, since an existing file may be an only copy."""
        first, numbers = self.path, count(2)
        while os.path.lexists(self.path) and not self._is_same_as_draft(self.path):
            self.path = Path(f"{first}.{next(numbers)}")
        self._draft.replace(self.path)
        _sync(self.path.parent)

    def _is_same_as_draft(self, path: Path) -> bool:
        return path.is_file() and filecmp.cmp(path, self._draft, shallow=False)


@contextmanager
def snapshot_of(store_path: Path, folder: Path) -> Iterator[Path]:
    """Yields a temporary copy of the store. One caller at a time may use the folder."""
    draft = folder / ".draft-snapshot"  # what a kill leaves is cleared by the next
    try:
        _copy(store_path, draft)
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _copy(store_path: Path, path: Path) -> None:
    path.unlink(missing_ok=True)
    # Through SQLite, since closing the store's file in any other way would drop our lock.
    with SqliteStore(store_path) as source, SqliteStore(path, create=True) as copy:
        copy.call("leave_no_journal")
        with source.refusing():
            source.connection.backup(copy.connection)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

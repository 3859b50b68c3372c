"""A `serve`'s connection to the store, which is made anew whenever it cannot be trusted."""

import os
from collections.abc import Callable
from contextlib import suppress

from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Store
from cronledger.store.sqlite import SqliteStore

_Stamp = tuple[int, int]  # a file's inode, and when it last changed


class StoreConnection:
    def __init__(self, connect: Callable[[], Store], on_change: Callable[[], None]) -> None:
        """`on_change` must close this process's other connections to the file."""
        self._connect, self._on_change = connect, on_change
        self.store: Store | None = None
        self._stamp: _Stamp | None = None
        self._has_written = False

    def open(self) -> Store:
        store = self._connect()
        store.call("limit_waits")
        self.store, self._stamp = store, _stamp_of(store)
        return store

    def close(self) -> None:
        store, self.store = self.store, None
        if store:
            store.connection.close()

    def check_file(self) -> bool:
        """Let go of a SQLite file that somebody has changed. Returns whether it is another file."""
        if not (self.store and self._stamp) or (stamp := _stamp_of(self.store)) == self._stamp:
            return False
        self._on_change()
        is_replaced = stamp is None or stamp[0] != self._stamp[0]
        if is_replaced and self._has_written:  # or those pages would be taken for the new file's
            self._empty_the_wal(self.store)
        self.close()
        return is_replaced

    def end_tick(self, *, has_written: bool) -> None:
        """When work pauses, the store's own file is made whole, as whoever copies it expects."""
        if self.store and self._stamp:
            if has_written:
                self._has_written = True
            elif self._has_written:
                self._has_written = not self._empty_the_wal(self.store)
            stamp = _stamp_of(self.store)
            if stamp and stamp[0] == self._stamp[0]:
                self._stamp = stamp

    def _empty_the_wal(self, store: Store) -> bool:
        try:
            with suppress(Refusal):
                return not store.call("empty_the_wal")["busy"]
            return False
        finally:
            store.call("limit_waits")


def _stamp_of(store: Store) -> _Stamp | None:
    if isinstance(store, SqliteStore) and store.path:
        with suppress(OSError):
            found = os.stat(store.path)
            return found.st_ino, found.st_mtime_ns
    return None

"""A `serve`'s connection to the store, which is made anew whenever it cannot be trusted."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import give_notice
from cronledger.runtime.node.store_watch import PostgresWatch, SqliteWatch
from cronledger.runtime.wakeup import Wakeup, uptime
from cronledger.store.base import Store
from cronledger.store.pool import Pool
from cronledger.store.sqlite import SqliteStore

if TYPE_CHECKING:
    from cronledger.store.postgres import PostgresStore

_QUIET_SECONDS = 0.2  # after the last write, until the WAL is emptied
_UNWATCHED_SECONDS = 0.25
_NOT_WATCHED = (
    "store_not_watched: The kernel cannot watch the store's file ({cause}), so this node looks for"
    " work four times a second. Raise fs.inotify.max_user_instances and max_user_watches."
)

_Stamp = tuple[int, int]  # a file's inode, and when it last changed


class StoreConnection:
    def __init__(self, connect: Callable[[], Store], others: Pool) -> None:
        """`others` has the connections of this process's listeners."""
        self._connect, self.others = connect, others
        self.store: Store | None = None
        self._former_store: Store | None = None  # also once it is closed
        self._stamp: _Stamp | None = None
        self._is_replaced = False
        self._watch: PostgresWatch | SqliteWatch | None = None
        self._written_at: float | None = None  # while the WAL holds what the file lacks

    @property
    def has_written(self) -> bool:
        return self._written_at is not None

    def open(self) -> Store:
        # The stamp is taken first, so that a file which is replaced meanwhile does not pass for it.
        former, stamp = self._stamp, _stamp_of(self._former_store)
        store = self._connect()
        store.call("limit_waits")
        self.store = self._former_store = store
        self._stamp = stamp or _stamp_of(store)
        self._is_replaced |= bool(former and stamp and former[0] != stamp[0])
        try:
            if store.is_postgres:
                self._watch = PostgresWatch(cast("PostgresStore", store))
            else:
                self._watch = SqliteWatch(store, lambda: _stamp_of(store) != self._stamp)
        except Refusal:
            self.close()
            raise
        except OSError as error:
            give_notice(_NOT_WATCHED.format(cause=error.strerror))
        return store

    def close(self) -> None:
        store, watch, self.store, self._watch = self.store, self._watch, None, None
        if watch:
            watch.close()
        if store:
            store.connection.close()

    def sleep(self, wakeup: Wakeup, seconds: float) -> None:
        """Sleeps until the time is up, the thread is woken, or another connection has written."""
        if self._watch:
            with suppress(Refusal, OSError):  # the next tick meets the fault, and reports it
                return self._watch.sleep(wakeup, seconds)
        wakeup.wait(min(seconds, _UNWATCHED_SECONDS))
        return None

    def check_file(self) -> None:
        """Closes the connection if another process has changed or replaced the SQLite file."""
        if not (self.store and self._stamp) or (stamp := _stamp_of(self.store)) == self._stamp:
            return
        self.others.close_idle()
        is_replaced = stamp is None or stamp[0] != self._stamp[0]
        if is_replaced and self.has_written:  # or those pages would be taken for the new file's
            self._empty_the_wal(self.store)
        self.close()
        self._is_replaced |= is_replaced

    def take_replacement(self) -> bool:
        """Returns whether the store's file has been replaced since the last call."""
        is_replaced, self._is_replaced = self._is_replaced, False
        return is_replaced

    def end_tick(self, *, has_written: bool) -> None:
        """Empties the WAL once writes have paused, so that a copy of the file alone is complete."""
        if self.store and self._stamp:
            if has_written:
                self._written_at = uptime()
            elif self._written_at and uptime() >= self._written_at + _QUIET_SECONDS:
                self._written_at = None if self._empty_the_wal(self.store) else uptime()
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


def _stamp_of(store: Store | None) -> _Stamp | None:
    if isinstance(store, SqliteStore) and store.path:
        with suppress(OSError):
            found = os.stat(store.path)
            return found.st_ino, found.st_mtime_ns
    return None

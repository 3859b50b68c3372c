"""How a node sleeps until another connection has written to its store."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from cronledger.runtime.linux import create_file_watch, watch_file
from cronledger.runtime.wakeup import Wakeup, uptime
from cronledger.store.base import Store

if TYPE_CHECKING:
    from cronledger.store.postgres import PostgresStore

_FIRST_LOOK_SECONDS = 0.001


class PostgresWatch:
    """Listens for the triggers of runs/waking.sql, on the node's own connection."""

    def __init__(self, store: "PostgresStore") -> None:
        self._store = store
        store.listen("listen_for_work")

    def sleep(self, wakeup: Wakeup, seconds: float) -> None:
        until = uptime() + seconds
        while not self._store.take_notices() and uptime() < until:
            if wakeup.wait(until - uptime(), self._store.connection.fileno()):
                return

    def close(self) -> None:
        """Does nothing, since the listening ends with the connection."""


class SqliteWatch:
    """Has the kernel report each write to the store's files, whichever process makes it.

    A commit shows only after its writer has synced those files, and the kernel does not report
    that. So each write is followed by a few looks at the store, at longer and longer intervals.
    """

    def __init__(self, store: Store, is_file_changed: Callable[[], bool]) -> None:
        self._store, self._path = store, store.call("store_file")["file"]
        self._is_file_changed = is_file_changed
        self._written_at = uptime()
        self._version = store.call("data_version")
        self._watch_fd = create_file_watch()
        try:
            watch_file(self._watch_fd, self._path)
        except OSError:
            self.close()
            raise

    def sleep(self, wakeup: Wakeup, seconds: float) -> None:
        until = uptime() + seconds
        with suppress(FileNotFoundError):  # the store may change to WAL at any time
            watch_file(self._watch_fd, f"{self._path}-wal")
        while not (self._is_file_changed() or self._has_a_new_commit()) and uptime() < until:
            # A writer that is at work reports each page, so the watch is left alone meanwhile.
            if self._take_events():
                self._written_at = uptime()
                is_woken = wakeup.wait(_FIRST_LOOK_SECONDS)
            else:
                is_woken = wakeup.wait(min(self._next_look(), until - uptime()), self._watch_fd)
            if is_woken:
                return

    def close(self) -> None:
        os.close(self._watch_fd)

    def _next_look(self) -> float:
        """Returns the seconds until the next look. No disk takes a minute to sync."""
        since = uptime() - self._written_at
        return max(since / 2, _FIRST_LOOK_SECONDS) if since < 60 else math.inf

    def _take_events(self) -> bool:
        with suppress(BlockingIOError):
            return bool(os.read(self._watch_fd, 65536))
        return False

    def _has_a_new_commit(self) -> bool:
        before, self._version = self._version, self._store.call("data_version")
        return self._version != before

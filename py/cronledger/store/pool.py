"""Connections for the threads that answer requests. Each is opened when it is first needed."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Store
from cronledger.store.sqlite import SqliteStore

_TURN_SECONDS = 10


class Pool:
    def __init__(self, connect: Callable[[], Store]) -> None:
        self._connect = connect
        self._idle: list[tuple[Store, int | None]] = []  # each with the inode of its file
        self._lock, self._writers = threading.Lock(), threading.Lock()

    @contextmanager
    def lend(self, *, to_write: bool = False) -> Iterator[Store]:
        store, inode = self._take()
        try:
            if to_write and not store.is_postgres:
                with self._turn():
                    yield store
            else:
                yield store
        finally:
            if store.in_transaction or _inode_of(store) != inode:
                store.close()
            else:
                with self._lock:
                    self._idle.append((store, inode))

    def close_idle(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for store, _ in idle:
            store.close()

    def _take(self) -> tuple[Store, int | None]:
        with self._lock:
            found = self._idle.pop() if self._idle else None
        if found:
            store, inode = found
            with suppress(Refusal):
                if _inode_of(store) == inode:
                    store.now_ms()  # refused if the connection is lost
                    return found
            # The server has restarted, or the file was replaced. That goes for the others too.
            store.close()
            self.close_idle()
        store = self._connect()
        store.call("wait_as_usual" if store.is_postgres else "wait_briefly")
        return store, _inode_of(store)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Queues our writers, since SQLite's lock has no queue and they could starve the node."""
        if not self._writers.acquire(timeout=_TURN_SECONDS):
            raise Refusal("store_busy")
        try:
            yield
        finally:
            self._writers.release()


def _inode_of(store: Store) -> int | None:
    if isinstance(store, SqliteStore) and store.path:
        with suppress(OSError):
            return os.stat(store.path).st_ino
    return None

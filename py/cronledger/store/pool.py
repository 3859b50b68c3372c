"""Connections for the threads that answer requests. Each is opened when it is first needed."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Store
from cronledger.store.sqlite import SqliteStore

_TURN_SECONDS, _UNUSED_SECONDS = 10, 30


class _Idle(NamedTuple):
    store: Store
    inode: int | None  # of its file
    since: float


class Pool:
    def __init__(self, connect: Callable[[], Store]) -> None:
        self._connect = connect
        self._idle: list[_Idle] = []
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
                    self._idle.append(_Idle(store, inode, time.monotonic()))

    def close_idle(self, for_seconds: float = 0) -> None:
        with self._lock:
            before = time.monotonic() - for_seconds
            closing = [each for each in self._idle if each.since <= before]
            self._idle = [each for each in self._idle if each.since > before]
        for each in closing:
            each.store.close()

    def close_unused(self) -> None:
        """Closes the connections that no request has needed lately: each holds megabytes."""
        self.close_idle(_UNUSED_SECONDS)

    def _take(self) -> tuple[Store, int | None]:
        with self._lock:
            found = self._idle.pop() if self._idle else None
        if found:
            store, inode, _ = found
            with suppress(Refusal):
                if _inode_of(store) == inode:
                    store.now_ms()  # refused if the connection is lost
                    return store, inode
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

"""A node's name, and how a machine finds the nodes that have died on it."""

import fcntl
import os
import secrets
import select
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from cronledger.keys.home import Home
from cronledger.keys.private_files import make_private_folder
from cronledger.store.base import Store
from cronledger.store.sqlite import SqliteStore


@contextmanager
def living_node(home: Home) -> Iterator[str]:
    """A new name, whose file in the home is locked for as long as this process lives."""
    node = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(3)}"
    make_private_folder(home.path / "nodes")
    draft, path = home.path / "nodes" / f".{node}", home.path / "nodes" / node
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        draft.rename(path)
        try:
            yield node
        finally:
            path.unlink(missing_ok=True)


def mark_as_serving(home: Home, node: str, store: Store) -> None:
    """A home may have several stores, and `task run` is a node too."""
    (home.path / "nodes" / node).write_bytes(_mark_of(store))


def serving_nodes(home: Home, store: Store) -> Iterator[tuple[str, int]]:
    """Each living `serve` of this home and store, and since when."""
    for path in sorted((home.path / "nodes").glob("[!.]*")):
        with suppress(FileNotFoundError), path.open("rb") as file:
            if file.read() == _mark_of(store) and _is_locked(file):
                yield path.name, path.stat().st_mtime_ns // 1_000_000


def _mark_of(store: Store) -> bytes:
    path = store.path if isinstance(store, SqliteStore) else None
    return os.fsencode(path.resolve() if path else store.engine)


def _is_locked(file: IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def bury_dead_nodes(home: Home, store: Store) -> None:
    """Their runs are lost now, rather than when their leases end."""
    for path in (home.path / "nodes").glob(f"{socket.gethostname()}:*"):
        with suppress(FileNotFoundError), path.open("rb") as file:
            if _is_locked(file):
                continue
            lost = {"node": path.name, "state": "lost", "reason": "node_died", "exit_code": None}
            with store.transaction():
                for run in list(store.rows("runs_of_node", node=path.name)):
                    store.call("finish_run", run_id=run["run_id"], **lost)
                if store.is_server:
                    store.call("leave_schedulers", node=path.name)
            path.unlink()


class Signals:
    """A sleep that ends when a child does, or when we are told to stop."""

    def __init__(self) -> None:
        self.stopping = False
        self._woken, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            # One that is ignored, as by nohup, stays so.
            if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._stop)

    def _stop(self, *_: object) -> None:
        self.stopping = True

    def sleep(self, seconds: float) -> None:
        if select.select([self._woken], [], [], max(seconds, 0))[0]:
            os.read(self._woken, 4096)

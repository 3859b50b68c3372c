"""A node's file in the home. It is locked while the node lives, and says how the node is doing."""

import fcntl
import json
import os
import secrets
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from cronledger.keys.home import Home
from cronledger.keys.private_files import make_private_folder
from cronledger.store.base import Store
from cronledger.store.sqlite import SqliteStore

_SIZE = 4096  # always, so that it can be written again on a full disk


class NodeFile(NamedTuple):
    path: Path
    is_alive: bool
    store: str | None  # a home may have several
    joined_at_ms: int | None  # only a `serve` has joined
    problems: list[str]


@contextmanager
def living_node(home: Home, leaves_work: Callable[[], bool] = lambda: False) -> Iterator[str]:
    """Yields a new node's name, and keeps its file in the home locked meanwhile.

    If it leaves work behind, the file stays, so that the next to come ends that work.
    """
    node = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(3)}"
    make_private_folder(home.path / "nodes")
    draft, path = home.path / "nodes" / f".{node}", home.path / "nodes" / node
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        draft.rename(path)
        try:
            yield node
        finally:
            if not leaves_work():
                path.unlink(missing_ok=True)


def store_name_of(store: Store) -> str:
    path = store.path if isinstance(store, SqliteStore) else None
    return str(path.resolve()) if path else store.engine


def node_file_text(
    store: str | None, joined_at_ms: int | None = None, problems: Iterable[str] = ()
) -> str:
    return json.dumps({"store": store, "joinedAtMs": joined_at_ms, "troubles": list(problems)})


def write_node_file(home: Home, node: str, description: str) -> None:
    with (home.path / "nodes" / node).open("r+b", buffering=0) as file:
        file.write(description.encode().ljust(_SIZE))


def note_store(home: Home, node: str, store: Store) -> None:
    """Names the store in the file of a node that is not a `serve`."""
    write_node_file(home, node, node_file_text(store_name_of(store)))


def node_files(home: Home, store: Store) -> Iterator[NodeFile]:
    """Yields the files of this store's nodes, and those that name no store."""
    for path in sorted((home.path / "nodes").glob("[!.]*")):
        with suppress(FileNotFoundError, ValueError), path.open("rb") as file:
            said = json.loads(file.read() or b"{}")
            is_alive = False
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                is_alive = True
            if said.get("store") in (None, store_name_of(store)):
                problems = said.get("troubles", [])
                yield NodeFile(path, is_alive, said.get("store"), said.get("joinedAtMs"), problems)

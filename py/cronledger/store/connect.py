"""From the --db setting to a store."""

from pathlib import Path

from cronledger.store.base import Store
from cronledger.store.sqlite import SqliteStore


def connect(location: str, *, create: bool = False) -> Store:
    return SqliteStore(Path(location), create=create)


def exists(location: str) -> bool:
    return Path(location).exists()

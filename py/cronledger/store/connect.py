"""From the --db setting to a store."""

from pathlib import Path

from cronledger.model.refusal import Refusal
from cronledger.store.base import Role, Store
from cronledger.store.sqlite import SqliteStore


def engine_of(location: str) -> str:
    if location.startswith(("postgresql://", "postgres://")):
        return "postgres"
    if "://" in location or "password=" in location:
        raise Refusal("db_url_invalid")  # as a path it would be printed
    return "sqlite"


def connect(location: str, role: Role | None = None, *, create: bool = False) -> Store:
    """The role is the one that a PostgreSQL login takes on. `create` makes a SQLite file."""
    if engine_of(location) == "sqlite":
        return SqliteStore(Path(location), create=create)
    try:
        from cronledger.store.postgres import PostgresStore
    except ImportError:
        raise Refusal("postgres_driver_missing") from None
    return PostgresStore(location, role)


def exists(location: str) -> bool:
    return engine_of(location) != "sqlite" or Path(location).exists()

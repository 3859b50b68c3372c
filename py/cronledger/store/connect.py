"""From the --db setting to a store."""

from cronledger.model.refusal import Refusal
from cronledger.store.base import Role, Store
from cronledger.store.location import engine_of, exists, path_of
from cronledger.store.migrate import migrate, upgrades_itself
from cronledger.store.sqlite import SqliteStore, is_writable

__all__ = ["connect", "connect_on_a_full_disk", "engine_of", "exists"]


def connect(
    location: str, role: Role | None = None, *, create: bool = False, upgrade: bool = True
) -> Store:
    """The role is the one that a PostgreSQL login takes on. `create` makes a SQLite file.

    A SQLite store of an earlier release is upgraded, unless `upgrade` is false.
    """
    if engine_of(location) == "postgres":
        return _connect_to_server(location, role)
    store = SqliteStore(path_of(location), create=create)
    try:
        if upgrade and upgrades_itself(store):
            if not is_writable(path_of(location)):
                return _upgraded_in_memory(store)
            migrate(store)
    except BaseException:
        store.close()
        raise
    return store


def connect_on_a_full_disk(location: str, role: Role) -> Store:
    """For a short command. With no room for SQLite's -shm file, others wait until it has ended."""
    try:
        return connect(location, role)
    except Refusal as refusal:
        if refusal.code != "disk_full" or engine_of(location) != "sqlite":
            raise
        store = SqliteStore(path_of(location), alone=True)
        if upgrades_itself(store):  # which takes room
            store.close()
            raise
        return store


def _upgraded_in_memory(read_only: SqliteStore) -> SqliteStore:
    """So that a backup from an earlier release can still be read where it lies."""
    copy = SqliteStore(None)
    with read_only, read_only.refusing():
        read_only.connection.backup(copy.connection)
    migrate(copy)
    copy.call("refuse_writes")
    return copy


def _connect_to_server(location: str, role: Role | None) -> Store:
    try:
        from cronledger.store.postgres import PostgresStore
    except ImportError:
        raise Refusal("postgres_driver_missing") from None
    return PostgresStore(location, role)

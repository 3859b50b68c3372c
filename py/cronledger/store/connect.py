"""Opening the store that the --db setting names."""

from typing import TYPE_CHECKING

from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Role, Store
from cronledger.store.location import engine_of, path_of
from cronledger.store.migrate import migrate, upgrades_itself
from cronledger.store.sqlite import SqliteStore, is_writable

if TYPE_CHECKING:
    from cronledger.store.postgres import PostgresStore


def connect(
    location: str, role: Role | None = None, *, create: bool = False, upgrade: bool = True
) -> Store:
    """Opens a store. A PostgreSQL login takes on `role`, and `create` makes a SQLite file.

    A SQLite store of an earlier release is upgraded, unless `upgrade` is false.
    """
    if engine_of(location) == "postgres":
        return connect_to_server(location, role)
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


def connect_as_any(location: str, *roles: Role, upgrade: bool = True) -> Store:
    """Connects with the first of the roles that the login has. A refusal names the first."""
    refusals: list[Refusal] = []
    for role in roles:
        try:
            return connect(location, role, upgrade=upgrade)
        except Refusal as refusal:
            if refusal.code != "database_role_missing" and not refusals:
                raise
            refusals.append(refusal)
    raise refusals[0]


def connect_unchanged(location: str) -> SqliteStore:
    """Opens a SQLite store without changing its file. An older one is upgraded in memory."""
    store = SqliteStore(path_of(location))
    return _upgraded_in_memory(store) if upgrades_itself(store) else store


def connect_on_a_full_disk(location: str, role: Role) -> Store:
    """Connects even with no room for SQLite's -shm file. Others then wait, so be brief."""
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
    """Returns an upgraded copy in memory, so that an old read-only backup can be read."""
    copy = SqliteStore(None)
    with read_only, read_only.refusing():
        read_only.connection.backup(copy.connection)
    migrate(copy)
    copy.call("refuse_writes")
    return copy


def connect_to_server(location: str, role: Role | None) -> "PostgresStore":
    try:
        from cronledger.store.postgres import PostgresStore
    except ImportError:
        raise Refusal("postgres_driver_missing") from None
    return PostgresStore(location, role)

"""Bring a store up to this release's stream."""

from cronledger.store.base import Store
from cronledger.store.readiness import pending_migrations


def migrate(store: Store) -> list[str]:
    """Apply what is pending, with its history, in one transaction. Returns the names.

    The transaction's lock dies with the process, so a kill leaves nothing to clean up, and a
    second migrator waits and then finds nothing to do.
    """
    with store.transaction(begin="begin_migration"):
        pending = pending_migrations(store)
        for migration in pending:
            from cronledger.store.yoyo_backend import apply

            apply(store, migration)
    return [migration.name for migration in pending]

"""yoyo, run inside the store's own transaction.

Left to itself yoyo records a migration after committing it, under a lock row that a kill leaves
behind, with a hash of the name alone. So it runs the steps, and schema_migrations is the record.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from yoyo.migrations import Migration as YoyoMigration

from cronledger.store.base import Store
from cronledger.store.lock import Migration


class _Backend:
    """As much of a yoyo backend as process_steps() uses."""

    has_transactional_ddl = True

    def __init__(self, store: Store) -> None:
        self.connection = store.connection
        self.DatabaseError = store.connection.DatabaseError

    def transaction(self) -> AbstractContextManager[None]:
        return nullcontext()

    def cursor(self) -> Any:
        return self.connection.cursor()


def apply(store: Store, migration: Migration) -> None:
    steps = YoyoMigration(migration.name, str(migration.path), str(migration.path.parent))
    with store.refusing():
        steps.process_steps(_Backend(store), "apply")
    store.call(
        "record_migration",
        position=migration.position,
        name=migration.name,
        checksum=migration.checksum,
    )

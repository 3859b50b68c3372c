"""What `db status` says of a store that is fit for use."""

from typing import NamedTuple

from cronledger.store.base import Store
from cronledger.store.migrate import upgrades_itself
from cronledger.store.readiness import (
    pending_migrations,
    require_migrated,
    require_ready,
    require_schema,
    require_sequences,
)
from cronledger.store.sqlite import SqliteStore
from cronledger.store.sqlite_upgrade import Upgrade


class StoreStatus(NamedTuple):
    engine: str
    migrations: list[str]
    contract_version: int
    capabilities: dict[str, int]
    warnings: list[str]


def status_of(store: Store) -> StoreStatus:
    """Describes the store, or refuses one that is unfit for use. It writes nothing."""
    with store.snapshot():
        if isinstance(store, SqliteStore) and upgrades_itself(store):
            pending = pending_migrations(store)
            Upgrade(store, pending)  # for its checks
            warnings = [
                f"The store is from an earlier release. It will upgrade to {pending[-1].name}"
                " on first use, after keeping a copy beside it."
            ]
        else:
            require_migrated(store)
            require_schema(store)  # to the letter, unlike readiness
            require_sequences(store, with_secrets=True)
            require_ready(store)
            warnings = [row["warning"] for row in store.rows("warnings")]
        migrations = [row["name"] for row in store.rows("applied_migrations")]
        contract = list(store.rows("capabilities"))
    capabilities = {row["capability"]: row["capability_version"] for row in contract}
    return StoreStatus(store.engine, migrations, len(contract), capabilities, warnings)

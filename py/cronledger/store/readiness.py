"""Whether a store is the one that this release was written for."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cronledger.model.errors.catalog import Listed, Phrase, Phrases
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Catalog, Store
from cronledger.store.lock import Migration, locked_stream

_READ_GRANTS = ("grant SELECT on ", "grant USAGE on schema ql3 to ")
_ON_BOTH = (
    "legacy_task_adoption",
    "legacy_env_application",
    "task_edit",
    "run_admission",
    "change_sets",
    "requests",
    "belongings",
    "scheduler",
    "pulls",
    "administration",
)
# The n-th entry is what contract version n added.
CONTRACT = {
    engine: [(capability, 1) for capability in (plans, *_ON_BOTH)]
    for engine, plans in (
        ("sqlite", "local_legacy_env_migration_plan"),
        ("postgres", "cluster_legacy_env_migration_plan"),
    )
}


def pending_migrations(store: Store) -> list[Migration]:
    """Returns the migrations that the store lacks, and refuses a history that is not ours."""
    stream = locked_stream(store.engine)
    kind = store.call("store_kind")["kind"]
    if kind == "foreign":
        raise Refusal("not_a_store")
    applied = list(store.rows("applied_migrations")) if kind == "store" else []
    if kind != "empty" and not applied:
        raise Refusal("store_half_made")
    for ours, theirs in zip(stream, applied, strict=False):
        if (ours.name, ours.checksum) != (theirs["name"], theirs["checksum"]):
            raise Refusal("store_history_differs", name=theirs["name"])
    if len(applied) > len(stream):
        raise Refusal(
            "store_is_newer", what=Phrase("migration_named", name=applied[len(stream)]["name"])
        )
    return stream[len(applied) :]


def require_migrated(store: Store) -> None:
    """Refuses a store that lacks a migration. This check is enough before a read."""
    if pending := pending_migrations(store):
        raise Refusal("store_needs_migration", what=Phrase("migration_named", name=pending[0].name))


def schema_changes(store: Store, expected: Catalog | None = None) -> list[Phrase]:
    """Lists how the store differs from the expected schema, by default the current one."""
    expected = expected or store.expected_catalog()
    found = store.catalog(expected)
    if found == expected:
        return []
    changes = [Phrase("object_missing", name=name) for name in expected if name not in found]
    changes += [Phrase("object_foreign", name=name) for name in found if name not in expected]
    return changes + [
        Phrase("object_disabled" if definition == "disabled" else "object_altered", name=name)
        for name, definition in found.items()
        if expected.get(name, definition) != definition
    ]


def require_schema(store: Store, expected: Catalog | None = None) -> None:
    if changes := schema_changes(store, expected):
        raise Refusal("store_schema_differs", changes=Phrases(changes))


def only_lets_read(change: Phrase) -> bool:
    """Returns whether the change is an added grant to read, which can break no rule."""
    return str(change.details["name"]).startswith(_READ_GRANTS) and change.key != "object_missing"


def require_ready(store: Store) -> None:
    """Refuses a store that is unfit for a write. SQLite checks again only after a change."""
    with suppress(Refusal):  # as when a table has gone, which the check explains
        if store.ready_at and store.ready_at == store.call("readiness_stamp"):
            return
    _check_readiness(store)
    if store.in_transaction and not (store.is_postgres or store.is_dry_run):
        store.ready_at = store.call("readiness_stamp")


def require_ready_but_for_grants(store: Store) -> list[Phrase]:
    """Checks readiness, and returns the grants to read that were added."""
    if store.is_postgres:
        return _check_readiness(store)
    with store.snapshot():
        require_ready(store)
    return []


def _check_readiness(store: Store) -> list[Phrase]:
    require_migrated(store)
    every_change = schema_changes(store)
    if changes := [change for change in every_change if not only_lets_read(change)]:
        raise Refusal("store_schema_differs", changes=Phrases(changes))
    ours = CONTRACT[store.engine]
    theirs = [(row["capability"], row["capability_version"]) for row in store.rows("capabilities")]
    if len(theirs) > len(ours):
        raise Refusal("store_is_newer", what=Phrase("contract_version", version=len(theirs)))
    for capability, version in ours:
        if (capability, version) not in theirs:
            raise Refusal("store_contract_differs", capability=f"{capability}: {version}")
    require_sequences(store, with_secrets=False)
    return every_change


def require_sequences(store: Store, *, with_secrets: bool) -> None:
    """Refuses a sequence that lags behind its table, which a write might not notice."""
    if not store.is_postgres:
        return
    lagging = store.rows("lagging_sequences", with_secrets=with_secrets)
    if names := [row["sequence_name"] for row in lagging]:
        raise Refusal("store_sequences_lag", names=Listed(names))


@contextmanager
def writing(store: Store, *, begin: str = "begin", keep: bool = True) -> Iterator[None]:
    """A write transaction, with readiness checked inside it."""
    with store.transaction(begin=begin, keep=keep):
        require_ready(store)
        yield

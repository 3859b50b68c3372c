"""Bring a store up to this release's stream, or print the SQL that does."""

from collections.abc import Iterator

from cronledger.model.resources import engine_queries
from cronledger.store.base import Store
from cronledger.store.lock import Migration, locked_stream, releases
from cronledger.store.readiness import pending_migrations
from cronledger.store.sqlite import SEED_FILE
from cronledger.store.steps import history_row, scripts_after, scripts_before

_SHELL_STOPS_AT_AN_ERROR = {"sqlite": ".bail on", "postgres": r"\set ON_ERROR_STOP on"}


def migrate(store: Store) -> list[str]:
    """Apply what is pending, with its history, in one transaction. Returns the names."""
    if not store.is_postgres and not pending_migrations(store):  # a server has grants to reset
        return []
    from cronledger.store.yoyo_backend import StoreBackend  # slow to import, and seldom needed

    return StoreBackend(store).apply_pending()


def create_or_migrate(store: Store) -> None:
    """Make an empty SQLite store into what the stream would make of it, or else migrate it."""
    if pending_migrations(store) and store.call("store_kind")["kind"] == "empty":
        create_from_schema_file(store)
    migrate(store)


def create_from_schema_file(store: Store) -> None:
    """The stream creates and then rebuilds much, which takes twice as long."""
    store.become_shrinkable()
    with store.transaction(begin="begin_setup"), store.refusing():
        if store.call("store_kind")["kind"] == "empty":  # asked again, under the lock
            definitions = store.expected_catalog().values()
            guards = [each for each in definitions if each.startswith("CREATE TRIGGER")]
            for definition in definitions:
                if not definition.startswith("CREATE TRIGGER"):
                    store.connection.execute(definition)
            store.run_script(SEED_FILE.read_text("utf-8"))
            for definition in guards:
                store.connection.execute(definition)
    store.prepare_for_daily_work()


def upgrades_itself(store: Store) -> bool:
    """Whether it is a SQLite store as an earlier release left it."""
    if store.is_postgres:
        return False
    pending = pending_migrations(store)
    return bool(pending) and pending[0].position - 1 in releases()


def migration_script(engine: str, applied: int = 0) -> Iterator[str]:
    """The same transaction, for psql or sqlite3, on a store that has so many migrations."""
    queries, stream = engine_queries(engine), locked_stream(engine)
    yield from [_SHELL_STOPS_AT_AN_ERROR[engine], *queries["begin_script"], *scripts_before(engine)]
    for migration in stream[applied:]:
        yield f"-- ======== {migration.name}\n\n{migration.path.read_text('utf-8')}"
        yield _filled_in(queries["record_migration"][0], migration)
    yield from [*scripts_after(engine), *queries["commit"]]


def _filled_in(statement: str, migration: Migration) -> str:
    # A number, a file's name and a hex digest: Python's literals are also SQL's.
    for name, value in history_row(migration).items():
        statement = statement.replace(f":{name}", repr(value))
    return statement

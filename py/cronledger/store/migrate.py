"""Bring a store up to this release's stream, or print the SQL that does."""

import re
from collections.abc import Iterator

from cronledger.model.resources import SQL, engine_queries
from cronledger.store.base import Store
from cronledger.store.lock import Migration, locked_stream
from cronledger.store.readiness import pending_migrations

_SHELL_STOPS_AT_AN_ERROR = {"sqlite": ".bail on", "postgres": r"\set ON_ERROR_STOP on"}


def _grants(name: str) -> str:
    return (SQL / "postgres" / "grants" / f"{name}.sql").read_text("utf-8")


def _around_migrations(engine: str) -> tuple[list[str], list[str]]:
    """The scripts that run before them, and those that run after."""
    if engine == "sqlite":
        return [], []
    become_owner = engine_queries(engine)["become_owner"]
    return [_grants("roles"), _grants("database"), *become_owner], [_grants("privileges")]


def migrate(store: Store) -> list[str]:
    """Apply what is pending, with its history, in one transaction. Returns the names.

    The transaction's lock dies with the process, so a kill leaves nothing to clean up, and a
    second migrator waits and then finds nothing to do.
    """
    before, after = _around_migrations(store.engine)
    with store.transaction(begin="begin_setup"):
        for script in before:
            store.run_script(script)
        pending = pending_migrations(store)
        for migration in pending:
            from cronledger.store.yoyo_backend import apply

            apply(store, migration)
        for script in after:
            store.run_script(script)
    return [migration.name for migration in pending]


def migration_script(engine: str, applied: int = 0) -> Iterator[str]:
    """The same transaction, for psql or sqlite3, on a store that has so many migrations."""
    queries, (before, after) = engine_queries(engine), _around_migrations(engine)
    stream = locked_stream(engine)
    yield from [_SHELL_STOPS_AT_AN_ERROR[engine], *queries["begin_script"], *before]
    for migration in stream[applied:]:
        yield f"-- ======== {migration.name}\n\n{migration.path.read_text('utf-8')}"
        yield _filled_in(queries["record_migration"][0], migration)
    yield from [*after, *queries["commit"]]


def _filled_in(statement: str, migration: Migration) -> str:
    # A number, a file's name and a hex digest: Python's literals are also SQL's.
    return re.sub(r":(\w+)", lambda found: repr(getattr(migration, found[1])), statement)

"""A yoyo backend on a store. `db migrate`, an upgrade and yoyo's own commands all use it.

yoyo's stock backends record a migration after committing it, under a lock row that a kill leaves
behind, with a hash of the name alone. This one has none of their tables: schema_migrations is the
history, checksums.lock covers the bytes, and the transaction is the lock.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NoReturn

from yoyo.backends.base import DatabaseBackend
from yoyo.migrations import MigrationList, get_migration_hash

from cronledger.model.errors.catalog import Listed, Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Store
from cronledger.store.lock import locked_stream, migrations_folder
from cronledger.store.readiness import pending_migrations
from cronledger.store.sqlite import SqliteStore
from cronledger.store.sqlite_upgrade import Upgrade
from cronledger.store.steps import run_migration, scripts_after, scripts_before


class StoreBackend(DatabaseBackend):  # type: ignore[misc]
    def __init__(self, store: Store) -> None:
        self.store = store

    @property
    def connection(self) -> Any:
        return self.store.connection

    def apply_pending(self) -> list[str]:
        """In one transaction, whose lock dies with the process. Returns the names.

        So a kill leaves nothing to clean up, and a second migrator waits and finds nothing to do.
        """
        store = self.store
        if not store.is_postgres and store.call("store_kind")["kind"] == "empty":
            store.become_shrinkable()
        with store.transaction(begin="begin_setup"):
            for script in scripts_before(store.engine):
                store.run_script(script)
            pending, upgrade = pending_migrations(store), None
            if isinstance(store, SqliteStore) and pending and pending[0].position > 1:
                upgrade = Upgrade(store, pending)
            with upgrade.safeguards() if upgrade else nullcontext():
                for migration in pending:
                    run_migration(store, migration)
            for script in scripts_after(store.engine):
                store.run_script(script)
        if upgrade:
            upgrade.announce()
            with suppress(Refusal):  # the next prune tries again, and says what is wrong
                store.become_shrinkable()
        store.prepare_for_daily_work()
        return [migration.name for migration in pending]

    def get_applied_migration_hashes(self) -> list[str]:
        pending = self._pending()
        stream = locked_stream(self.store.engine)
        return [get_migration_hash(each.name) for each in stream if each.name not in pending]

    def to_apply(self, migrations: MigrationList) -> MigrationList:
        """In the lock's order. yoyo would parse every file to look for dependencies."""
        self._check_source(migrations)
        pending = self._pending()
        return migrations.filter(lambda each: each.id in pending)

    def to_rollback(self, migrations: MigrationList) -> MigrationList:
        """`yoyo list` shows these as applied."""
        unapplied = self.to_apply(migrations)
        return migrations.replace([each for each in reversed(migrations) if each not in unapplied])

    def apply_migrations(self, migrations: MigrationList, force: bool = False) -> None:
        if force:
            raise Refusal("yoyo_not_allowed", what="--force")
        pending = self._pending()
        if migrations:
            # No release works on a store in between, and its new routines would be anyone's.
            if [each.id for each in self.to_apply(migrations)] != pending:
                raise Refusal("yoyo_applies_all", names=Listed(pending))
        elif pending:
            return  # each was declined at yoyo's prompt
        self.apply_pending()

    def apply_migrations_only(self, migrations: MigrationList, force: bool = False) -> None:
        self.apply_migrations(migrations, force)

    def apply_one(self, migration: Any, force: bool = False, mark: bool = True) -> None:
        if not mark:
            raise Refusal("yoyo_not_allowed", what=Phrase("yoyo_unrecorded"))
        self.apply_migrations(MigrationList([migration]), force)

    def rollback_migrations(self, *_: object, **__: object) -> NoReturn:
        raise Refusal("yoyo_not_allowed", what=Phrase("yoyo_rollback"))

    def mark_migrations(self, *_: object, **__: object) -> NoReturn:
        raise Refusal("yoyo_not_allowed", what=Phrase("yoyo_marking"))

    rollback_one = rollback_migrations
    mark_one = unmark_one = unmark_migrations = mark_migrations

    @contextmanager
    def lock(self, timeout: float = 10) -> Iterator[None]:
        """yoyo holds this over its prompts and for `list`, where it must keep nobody waiting."""
        yield

    def break_lock(self) -> None:
        """No lock outlives its process."""

    def init_database(self) -> None:
        """yoyo would make its lock table."""

    def ensure_internal_schema_updated(self) -> None:
        """yoyo would make its history tables."""

    def _pending(self) -> list[str]:
        return [migration.name for migration in pending_migrations(self.store)]

    def _check_source(self, migrations: MigrationList) -> None:
        """Our own files are what is run, so those that yoyo was given must be the same."""
        engine, given = self.store.engine, [*migrations, *migrations.post_apply]
        ours, locked = migrations_folder(engine), [each.name for each in locked_stream(engine)]
        if not given:
            raise Refusal("yoyo_source_differs", cause=Phrase("yoyo_found_nothing"), folder=ours)
        try:
            for path in (Path(each.path) for each in given):
                if path.stem not in locked or path.suffix != ".sql":
                    raise Refusal("migration_added", name=path.name)
            for folder in {Path(each.path).parent for each in given}:
                locked_stream(engine, folder)
        except Refusal as refusal:
            raise Refusal("yoyo_source_differs", cause=refusal.sentence, folder=ours) from None

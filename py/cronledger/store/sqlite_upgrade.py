"""Migrating a SQLite store that holds data: a check, a copy, and care for the DBA's objects."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from cronledger.model.errors.catalog import Listed, Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import give_notice
from cronledger.store.base import Catalog, Row
from cronledger.store.lock import Migration, locked_stream
from cronledger.store.readiness import require_schema
from cronledger.store.sqlite import SqliteStore, catalog_key, is_writable
from cronledger.store.sqlite_copy import StoreFileCopy
from cronledger.store.steps import run_migration


class Upgrade:
    def __init__(self, store: SqliteStore, pending: list[Migration]) -> None:
        """Writes nothing. Refuses a store on which the migrations would not do what they say."""
        self._store, self._pending = store, pending
        self._copy: StoreFileCopy | None = None
        ours = _catalog_before(pending[0])
        require_schema(store, ours)
        self._added = [each for each in store.rows("catalog") if catalog_key(each) not in ours]
        needed = {key.partition(" ")[2] for key in store.expected_catalog()}
        if taken := [catalog_key(each) for each in self._added if each["name"].lower() in needed]:
            raise Refusal("upgrade_name_taken", what=Listed(taken))

    @contextmanager
    def safeguards(self) -> Iterator[None]:
        """Around the migrations, inside their transaction."""
        store = self._store
        if store.path and not is_writable(store.path):
            raise Refusal("store_read_only")
        if store.path and not store.is_dry_run:
            self._copy = StoreFileCopy(store.path, f"before-{self._pending[0].position:04}")
        with self._copy.taken() if self._copy else nullcontext():
            # Rebuilding a table would rewrite the views and triggers that name it, or fail on them.
            for added in reversed(self._added):
                if added["kind"] in ("view", "trigger"):
                    store.run_script(added["removal"])
            yield
            self._put_back()

    def announce(self) -> None:
        """After the commit."""
        if self._copy:
            give_notice(
                f"Upgraded the store to {self._pending[-1].name}."
                f" A copy of it as it was is in {self._copy.path}."
            )

    def _put_back(self) -> None:
        """The DBA's views and triggers, and the indexes that went with a rebuilt table."""
        present = {catalog_key(each): each["definition"] for each in self._store.rows("catalog")}
        for added in self._added:
            definition = present.get(catalog_key(added))
            if definition is None:
                self._create(added)
            elif definition != added["definition"]:
                cause = Phrase("upgrade_rewrites_it")
                raise Refusal("upgrade_loses_object", what=catalog_key(added), cause=cause)

    def _create(self, added: Row) -> None:
        try:
            self._store.run_script(added["definition"])
        except Refusal as refusal:
            if refusal.code != "store_failed":
                raise
            what = catalog_key(added)
            raise Refusal("upgrade_loses_object", what=what, **refusal.details) from None


def _catalog_before(migration: Migration) -> Catalog:
    """The schema that the earlier migrations make."""
    with SqliteStore(None) as model:
        for earlier in locked_stream("sqlite")[: migration.position - 1]:
            run_migration(model, earlier)
        return {catalog_key(each): each["definition"] for each in model.rows("catalog")}

"""sql/sqlite/schema.sql and seed.sql: what the stream makes of an empty store."""

from collections import defaultdict
from collections.abc import Iterator

from cronledger.store.migrate import migrate
from cronledger.store.sqlite import SqliteStore

_SCHEMA_HEADER = """\
-- Today's schema: each table and view, followed by its indexes and triggers.
-- Generated from migrations/ by `cronledger db lock`. Readiness compares a store with it.
"""
_SEED_HEADER = """\
-- The rows that the migrations leave in a new store. With schema.sql, this makes one in half the
-- time. Generated from migrations/ by `cronledger db lock`.
"""


def sqlite_schema() -> str:
    by_relation = defaultdict(list)
    with SqliteStore(None) as store:
        migrate(store)
        for owned in store.rows("catalog"):
            by_relation[owned["parent"]].append(f"\n{owned['definition']};\n")
    return _SCHEMA_HEADER + "".join(map("".join, by_relation.values()))


def sqlite_seed() -> str:
    with SqliteStore(None) as store:
        migrate(store)
        return "\n".join([_SEED_HEADER, *_seed_statements(store), ""])


def _seed_statements(store: SqliteStore) -> Iterator[str]:
    yield f"pragma application_id = {store.call('store_kind')['application_id']:#x};"
    for table in list(store.rows("row_printers")):
        if rows := [row for (row,) in store.connection.execute(table["query"])]:
            yield f"\ninsert into {table['name']} values\n    " + ",\n    ".join(rows) + ";"

"""sql/sqlite/schema.sql: today's schema in one file, generated from the stream."""

from collections import defaultdict

from cronledger.store.migrate import migrate
from cronledger.store.sqlite import SqliteStore

_HEADER = """\
-- Today's schema: each table and view, followed by its indexes and triggers.
-- Generated from migrations/ by `cronledger db lock`. Readiness compares a store with it.
"""


def sqlite_schema() -> str:
    by_relation = defaultdict(list)
    with SqliteStore(None) as store:
        migrate(store)
        for owned in store.rows("catalog"):
            by_relation[owned["parent"]].append(f"\n{owned['definition']};\n")
    return _HEADER + "".join(map("".join, by_relation.values()))

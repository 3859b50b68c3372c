"""The login in db/keyv.sqlite, the cache of a panel since 2.18.

A task can write that file, so it is opened only as a copy in memory, and with limits.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from cronledger.model.folder import MAX_FILE_BYTES
from cronledger.model.resources import SQL, named_queries

_MOST_STEPS = 100_000


def cached_login(image: bytes) -> dict[str, Any]:
    """Returns the login in a cache's bytes, or raises ValueError if they are no cache."""
    with _opened(image) as cache:
        row = _run(cache, "login").fetchone()
        return dict(json.loads(row[0])["value"]) if row else {}


def with_login(image: bytes | None, login: dict[str, Any]) -> bytes:
    """Returns the cache with this login and its other rows. With no image, it makes a new one."""
    # With no spaces, as in the panel: scripts search the bytes for "token":"…".
    value = json.dumps({"value": login, "expires": None}, separators=(",", ":"))
    with _opened(image) as cache:
        _run(cache, "set_login", value=value)
        return cache.serialize()


@contextmanager
def _opened(image: bytes | None) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as cache:
        cache.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_FILE_BYTES)
        cache.set_progress_handler(lambda: 1, _MOST_STEPS)
        try:
            if image:
                cache.deserialize(image)
            else:
                _run(cache, "create")
            yield cache
        except (sqlite3.Error, LookupError, TypeError, RecursionError):
            raise ValueError from None


def _run(cache: sqlite3.Connection, query: str, **parameters: str) -> sqlite3.Cursor:
    for statement in named_queries(SQL / "sqlite" / "keyv.sql")[query]:
        cursor = cache.execute(statement, parameters)
    return cursor

"""SHA-256 for our queries on SQLite. The schema never uses these, so any shell can open a store."""

import hashlib
import sqlite3

from cronledger.model.canonical import domain
from cronledger.model.revisions import revision_mutation_id, task_digest, trigger_digest


class _Sha256OfAll:
    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def step(self, data: bytes) -> None:
        self._hash.update(data)

    def finalize(self) -> bytes:
        return self._hash.digest()


def _digest(name: str, lines: str | bytes | None) -> bytes:
    data = lines.encode() if isinstance(lines, str) else lines or b""
    return hashlib.sha256(domain(name) + data).digest()


def add_hashing(connection: sqlite3.Connection) -> None:
    for function in (revision_mutation_id, task_digest, trigger_digest):
        connection.create_function(function.__name__, -1, function, deterministic=True)
    connection.create_function("digest", 2, _digest, deterministic=True)
    connection.create_function("sha256_of_none", 0, hashlib.sha256().digest, deterministic=True)
    connection.create_aggregate("sha256_of_all", 1, _Sha256OfAll)  # type: ignore[arg-type]

"""checksums.lock: the order and the bytes of each engine's migrations."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from cronledger.model.canonical import domain
from cronledger.model.refusal import Refusal
from cronledger.model.resources import LOCK_FILE, SQL

_HEADER = """\
# Written by `cronledger db lock`. Each checksum covers its migration's name and bytes, and all
# the migrations before it in its stream.
"""


class Migration(NamedTuple):
    position: int
    name: str
    checksum: str
    path: Path


def stream_on_disk(engine: str) -> list[Migration]:
    stream, previous = [], ""
    for position, path in enumerate(sorted((SQL / engine / "migrations").glob("[!.]*.sql")), 1):
        covered = domain("migration") + f"{previous}\n{path.stem}\n".encode() + path.read_bytes()
        previous = hashlib.sha256(covered).hexdigest()
        stream.append(Migration(position, path.stem, previous, path))
    return stream


def engines() -> list[str]:
    return sorted(folder.parent.name for folder in SQL.glob("*/migrations"))


def write_lock() -> None:
    lines = [
        f"{engine} {migration.name} {migration.checksum}\n"
        for engine in engines()
        for migration in stream_on_disk(engine)
    ]
    LOCK_FILE.write_text(_HEADER + "".join(lines), "utf-8")


def locked_stream(engine: str) -> list[Migration]:
    """The engine's migrations, once they are known to be the locked ones."""
    entries = map(str.split, LOCK_FILE.read_text("utf-8").splitlines())
    locked = {entry[1]: entry[2] for entry in entries if len(entry) == 3 and entry[0] == engine}
    stream = stream_on_disk(engine)
    found = [migration.name for migration in stream]

    added = [name for name in found if name not in locked]
    for name in locked:
        if name not in found:
            renumbered = any(_purpose(other) == _purpose(name) for other in added)
            raise Refusal("migration_reordered" if renumbered else "migration_missing", name=name)
    if added:
        raise Refusal("migration_added", name=added[0])
    for migration, (name, checksum) in zip(stream, locked.items(), strict=True):
        if migration.name != name:
            raise Refusal("migration_reordered", name=migration.name)
        if migration.checksum != checksum:
            raise Refusal("migration_edited", name=name)
    return stream


def _purpose(name: str) -> str:
    return name.partition("_")[2]

"""checksums.lock: the order and the bytes of each engine's migrations."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from cronledger.model.canonical import domain
from cronledger.model.errors.refusal import Refusal
from cronledger.model.resources import LOCK_FILE, SQL

_HEADER = """\
# Written by `cronledger db lock`. Each checksum covers its migration's name and bytes, and all
# the migrations before it in its stream. A `released` line gives the last migration of a release.
"""


class Migration(NamedTuple):
    position: int
    name: str
    checksum: str
    path: Path


def migrations_folder(engine: str) -> Path:
    return SQL / engine / "migrations"


def stream_on_disk(engine: str, folder: Path | None = None) -> list[Migration]:
    """Each write asks, so the files are hashed again only when one of them has changed."""
    folder = folder or migrations_folder(engine)
    files = []
    for name in sorted(os.listdir(folder)) if folder.is_dir() else ():
        if name.endswith(".sql") and not name.startswith("."):
            status = os.stat(os.path.join(folder, name))
            files.append((name, status.st_size, status.st_ctime_ns))
    return list(_hashed(folder, tuple(files)))


@lru_cache(maxsize=4)
def _hashed(folder: Path, files: tuple[tuple[str, int, int], ...]) -> list[Migration]:
    stream, previous = [], ""
    for position, (name, _, _) in enumerate(files, 1):
        path = folder / name
        covered = domain("migration") + f"{previous}\n{path.stem}\n".encode() + path.read_bytes()
        previous = hashlib.sha256(covered).hexdigest()
        stream.append(Migration(position, path.stem, previous, path))
    return stream


def engines() -> list[str]:
    return sorted(folder.parent.name for folder in SQL.glob("*/migrations"))


def releases() -> list[int]:
    """How many migrations each release has."""
    return [int(number) for (number,) in _lines_of("released")]


def write_lock(*, release: bool = False) -> None:
    """Pin the files, of which only the unreleased may have changed. `release` freezes them all."""
    released, lines = set(releases()), []
    frozen = max(released, default=0)
    streams = {engine: stream_on_disk(engine) for engine in engines()}
    for engine, stream in streams.items():
        found = [[migration.name, migration.checksum] for migration in stream]
        for index, pinned in enumerate(_lines_of(engine)[:frozen]):
            if index >= len(found) or found[index] != pinned:
                raise Refusal("migration_is_released", engine=engine, name=pinned[0])
        lines += [f"{engine} {name} {checksum}\n" for name, checksum in found]
    if release:
        released.add(max(map(len, streams.values())))
    marks = [f"released {number:04}\n" for number in sorted(released)]
    LOCK_FILE.write_text("".join([_HEADER, *marks, *lines]), "utf-8")


def locked_stream(engine: str, folder: Path | None = None) -> list[Migration]:
    """The engine's migrations, once they are known to be the locked ones."""
    locked = {fields[0]: fields[1] for fields in _lines_of(engine) if len(fields) == 2}
    stream = stream_on_disk(engine, folder)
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


def _lines_of(first_word: str) -> list[list[str]]:
    """The other fields of each line of the lock that begins with this word."""
    lines = map(str.split, LOCK_FILE.read_text("utf-8").splitlines())
    return [fields[1:] for fields in lines if fields and fields[0] == first_word]


def _purpose(name: str) -> str:
    return name.partition("_")[2]

"""The parts of the machine that a sandbox may reach."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple


class Access(Enum):
    READ = auto()
    WRITE = auto()
    USE = auto()  # a device or a socket, which takes data but cannot be changed itself


class Area(NamedTuple):
    path: str  # with no link in it
    access: Access = Access.READ
    # Its device and inode, where a script could swap it for a link before the start.
    identity: tuple[int, int] | None = None
    also_at: str = ""  # a second path for it, where the sandbox has a file system of its own

    def open(self) -> int:
        descriptor = os.open(self.path, os.O_PATH | os.O_NOFOLLOW)
        found = os.fstat(descriptor)
        if stat.S_ISLNK(found.st_mode) or self.identity not in (None, identity_of(found)):
            raise OSError(0, "it was replaced", self.path)
        return descriptor


class Reach(NamedTuple):
    areas: tuple[Area, ...] = ()
    links: tuple[tuple[str, str], ...] = ()  # other names of areas, each with the true one

    def __or__(self, other: "Reach") -> "Reach":
        return Reach(self.areas + other.areas, self.links + other.links)


def identity_of(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def reach_of(paths: Iterable[str], hidden: Collection[str], access: Access = Access.READ) -> Reach:
    """Returns the areas of paths that no script can change, with links followed.

    Missing paths are left out.
    """
    real_paths = {path: os.path.realpath(path) for path in paths if os.path.exists(path)}
    kept: list[str] = []
    for real in sorted(set(real_paths.values())):
        is_covered = any(is_within(real, each) for each in kept)
        if not is_covered:
            kept += without(real, hidden)
    links = [(path, real) for path, real in real_paths.items() if path != real]
    # A folder that is taken entry by entry, such as /usr/lib, still needs the links in it.
    for folder in {os.path.dirname(path) for path in set(kept) - set(real_paths.values())}:
        with suppress(OSError), os.scandir(folder) as entries:
            links += [(each.path, os.readlink(each)) for each in entries if each.is_symlink()]
    return Reach(tuple(Area(path, access) for path in kept), tuple(links))


def without(path: str, hidden: Collection[str]) -> Iterator[str]:
    """Yields the path, or its entries if something in it is hidden: Landlock can only allow."""
    if not any(is_within(each, path) for each in hidden):
        yield path
    elif path not in hidden:
        with suppress(OSError), os.scandir(path) as entries:
            for entry in entries:
                if not entry.is_symlink():
                    yield from without(entry.path, hidden)

"""Adding folders to a tar stream while tasks are at work in them."""

import errno
import os
import pwd
import stat
import tarfile
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypedDict

from cronledger.keys.sealed_file import is_sealed
from cronledger.model.folder import Folder, Parts
from cronledger.upkeep.unpacking import UNPACKING_DRAFT

_IN_MEMORY_BYTES, _PIECE_BYTES = 4 * 1024 * 1024, 64 * 1024
_MOST_PARTS, _LONGEST_NAME_BYTES = 64, 3000  # so that a restore can make the path
# What a script can bring about, by its modes or by swapping a file for something else.
_OUT_OF_REACH = (errno.EACCES, errno.EPERM, errno.ELOOP, errno.ENOTDIR, errno.ENXIO, errno.EINVAL)


class Rules(NamedTuple):
    """For a folder in which tasks write. What cannot be taken is named, and stops no backup."""

    skips: Callable[[Parts, os.stat_result], bool] = lambda *_: False
    most_bytes: float = float("inf")
    names_links: bool = True  # those that lead out of it


class LeftOut(TypedDict):
    path: str
    reason: str  # unreadable, too_large, too_deep or linked


class Packing:
    def __init__(
        self, archive: tarfile.TarFile, private: Path, skipped: Iterable[os.stat_result]
    ) -> None:
        """A large file passes through the private folder."""
        self._archive, self._private = archive, private
        self._skipped = set(map(_identity, skipped))
        # These are of the folder that is being added.
        self._name, self._top, self._room = "", Path(), 0.0
        self._rules: Rules | None = None
        self.outward_links: list[Path] = []
        self.left_out: list[LeftOut] = []

    def add_bytes(self, name: str, data: bytes) -> None:
        member = tarfile.TarInfo(name)
        member.size = len(data)
        self._archive.addfile(member, BytesIO(data))

    def add_file(self, name: str, file: BinaryIO) -> None:
        """Adds a file that nobody else is writing."""
        status = os.fstat(file.fileno())
        member = _member(name, status, tarfile.REGTYPE)
        member.size = status.st_size
        self._archive.addfile(member, file)

    def add_folder(self, name: str, path: Path, rules: Rules | None = None) -> int:
        """Adds a folder, and returns how many files it has. No link inside it is followed.

        With no rules it is a folder of our own, which is taken whole or not at all.
        """
        folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            return self._add_top(name, path.resolve(), folder, rules)
        finally:
            os.close(folder)

    def add_inner_folder(self, name: str, base: Folder, parts: Parts, rules: Rules) -> None:
        """Adds a folder on the way to which a script could put a link."""
        with suppress(FileNotFoundError), base.opened(parts) as folder:
            self._add_top(name, base.path.joinpath(*parts), folder, rules)

    def leave_out(self, path: Path, reason: str) -> None:
        self.left_out.append(LeftOut(path=str(path), reason=reason))

    def _add_top(self, name: str, path: Path, folder: int, rules: Rules | None) -> int:
        self._name, self._top, self._rules = name, path, rules
        self._room = (rules or Rules()).most_bytes
        return self._add_opened([], folder)

    def _add_opened(self, parts: Parts, folder: int) -> int:
        self._archive.addfile(self._member(parts, os.fstat(folder), tarfile.DIRTYPE))
        names = [name for name in sorted(os.listdir(folder)) if parts or name != UNPACKING_DRAFT]
        return sum(self._add_child([*parts, name], folder) for name in names)

    def _add_child(self, parts: Parts, folder: int) -> int:
        self._archive.members.clear()  # type: ignore[attr-defined]  # it would keep them all
        path = self._top.joinpath(*parts)
        try:
            found = self._open(parts, folder)
        except FileNotFoundError:  # a task has deleted it meanwhile
            return 0
        except OSError as error:
            if not (self._rules and error.errno in _OUT_OF_REACH):
                raise OSError(error.errno, error.strerror, str(path)) from None
            self.leave_out(path, "unreadable")
            return 0
        if found is None:
            return 0
        if isinstance(found, tarfile.TarInfo):
            self._archive.addfile(found)
            return 0
        try:
            status = os.fstat(found)
            if stat.S_ISDIR(status.st_mode):
                return self._add_opened(parts, found)
            is_wanted = stat.S_ISREG(status.st_mode) and self._is_wanted(path, found, folder)
            if is_wanted:
                self._add_changing_file(self._member(parts, status, tarfile.REGTYPE), found)
            return int(is_wanted)
        finally:
            os.close(found)

    def _open(self, parts: Parts, folder: int) -> int | tarfile.TarInfo | None:
        """Returns a file's or a folder's descriptor, a link's member, or None to skip it."""
        path, status = self._top.joinpath(*parts), os.lstat(parts[-1], dir_fd=folder)
        if _identity(status) in self._skipped or (self._rules and self._rules.skips(parts, status)):
            return None
        if len(parts) > _MOST_PARTS or len(os.fsencode("/".join(parts))) > _LONGEST_NAME_BYTES:
            self.leave_out(path, "too_deep")
        elif stat.S_ISLNK(status.st_mode):
            member = self._member(parts, status, tarfile.SYMTYPE)
            member.linkname = self._portable(path, os.readlink(parts[-1], dir_fd=folder))
            return member
        elif stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode):
            return os.open(parts[-1], os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        return None  # a socket or a pipe holds nothing

    def _is_wanted(self, path: Path, file: int, folder: int) -> bool:
        """Says whether to pack a file. An earlier backup is left out, or each would double."""
        status = os.fstat(file)
        if self._rules is None:
            return True
        if is_sealed(file):
            return False
        # Restored, another user's secret would be a file of the script that linked it here.
        is_anothers = status.st_uid != os.fstat(folder).st_uid and not status.st_mode & stat.S_IROTH
        if status.st_nlink > 1 and is_anothers:
            self.leave_out(path, "linked")
        elif status.st_size > self._room:
            self.leave_out(path, "too_large")
        else:
            self._room -= status.st_size
            return True
        return False

    def _portable(self, link: Path, target: str) -> str:
        """Returns a link's target, made relative if it lies inside the folder."""
        real = Path(os.path.normpath(link.parent / target))
        with suppress(OSError, RecursionError):  # a chain that is changing, or has no end
            real = Path(os.path.realpath(link.parent / target))
        if not real.is_relative_to(self._top):
            if not self._rules or self._rules.names_links:
                self.outward_links.append(link)
            return target
        return os.path.relpath(real, link.parent) if os.path.isabs(target) else target

    def _add_changing_file(self, member: tarfile.TarInfo, descriptor: int) -> None:
        """Adds a file as far as it had grown. It is copied first, since tar needs its size."""
        rest = os.fstat(descriptor).st_size
        with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(self._private)) as copy:
            while piece := os.read(descriptor, min(rest, _PIECE_BYTES)):
                rest -= copy.write(piece)
            member.size = copy.tell()
            copy.seek(0)
            self._archive.addfile(member, copy)

    def _member(self, parts: Parts, status: os.stat_result, kind: bytes) -> tarfile.TarInfo:
        return _member("/".join([self._name, *parts]), status, kind)


def _member(name: str, status: os.stat_result, kind: bytes) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.type, member.mode, member.mtime = kind, status.st_mode & 0o777, int(status.st_mtime)
    member.uname = _name_of_user(status.st_uid)
    return member


@cache
def _name_of_user(user_id: int) -> str:
    """Returns a user's name, or "" for a sandbox's id, which gets its files back when it starts."""
    try:
        return pwd.getpwuid(user_id).pw_name
    except KeyError:
        return ""


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino

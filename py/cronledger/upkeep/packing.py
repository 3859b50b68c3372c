"""Adding folders to a tar stream while tasks are at work in them."""

import os
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path

_IN_MEMORY_BYTES = 4 * 1024 * 1024


class Packing:
    def __init__(
        self, archive: tarfile.TarFile, private: Path, left_out: Iterable[os.stat_result]
    ) -> None:
        """A large file passes through the private folder."""
        self._archive, self._private = archive, private
        self._left_out = set(map(_identity, left_out))
        self._top = Path()
        self.outward_links: list[Path] = []

    def add_bytes(self, name: str, data: bytes) -> None:
        member = tarfile.TarInfo(name)
        member.size = len(data)
        self._archive.addfile(member, BytesIO(data))

    def add_file(self, name: str, path: Path) -> None:
        """One that nobody else is writing."""
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            member = _member(name, status, tarfile.REGTYPE)
            member.size = status.st_size
            self._archive.addfile(member, file)

    def add_folder(self, name: str, path: Path) -> int:
        """Returns how many files it has. No link inside it is followed."""
        self._top = path.resolve()
        return self._add_opened(name, self._top, os.open(path, os.O_RDONLY | os.O_DIRECTORY))

    def _add_opened(self, name: str, path: Path, folder: int) -> int:
        files = 0
        try:
            self._archive.addfile(_member(name, os.fstat(folder), tarfile.DIRTYPE))
            for child in sorted(os.listdir(folder)):
                with suppress(FileNotFoundError):  # a task has deleted it meanwhile
                    files += self._add_child(f"{name}/{child}", path / child, folder)
        finally:
            os.close(folder)
        return files

    def _add_child(self, name: str, path: Path, folder: int) -> int:
        self._archive.members.clear()  # type: ignore[attr-defined]  # it would keep them all
        with _naming(path):
            status = os.lstat(path.name, dir_fd=folder)
        if _identity(status) in self._left_out:
            return 0
        if stat.S_ISLNK(status.st_mode):
            member = _member(name, status, tarfile.SYMTYPE)
            member.linkname = self._portable(path, os.readlink(path.name, dir_fd=folder))
            self._archive.addfile(member)
        elif stat.S_ISDIR(status.st_mode):
            return self._add_opened(name, path, _open(path, folder))
        elif stat.S_ISREG(status.st_mode):
            self._add_changing_file(_member(name, status, tarfile.REGTYPE), _open(path, folder))
            return 1
        return 0  # a socket or a pipe holds nothing

    def _portable(self, link: Path, target: str) -> str:
        """A link to a place inside the folder will lead there under any other path too."""
        real = Path(os.path.realpath(link.parent / target))
        if not real.is_relative_to(self._top):
            self.outward_links.append(link)
            return target
        return os.path.relpath(real, link.parent) if os.path.isabs(target) else target

    def _add_changing_file(self, member: tarfile.TarInfo, descriptor: int) -> None:
        """tar needs the size first."""
        with (
            open(descriptor, "rb") as file,
            tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(self._private)) as copy,
        ):
            shutil.copyfileobj(file, copy)
            member.size = copy.tell()
            copy.seek(0)
            self._archive.addfile(member, copy)


def _open(path: Path, folder: int) -> int:
    with _naming(path):
        return os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _member(name: str, status: os.stat_result, kind: bytes) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.type, member.mode, member.mtime = kind, status.st_mode & 0o777, int(status.st_mtime)
    return member


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino

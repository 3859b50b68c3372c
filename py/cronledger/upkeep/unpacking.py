"""Filling an empty folder from a tar stream, whole or not at all."""

import os
import shutil
import tarfile
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Self

from cronledger.model.errors.refusal import Refusal

_DRAFT = ".draft-unpacking"
_NOT_CONTENT = {_DRAFT, "lost+found"}


def is_vacant(folder: Path) -> bool:
    """What a killed attempt has left does not count."""
    if not os.path.lexists(folder):
        return True
    return folder.is_dir() and set(os.listdir(folder)) <= _NOT_CONTENT


class Unpacking:
    """The draft is inside the folder, which may be a mount point. Without `keep`, nothing stays."""

    def __init__(self, folder: Path) -> None:
        if not is_vacant(folder):
            raise Refusal("folder_not_empty", path=folder)
        self.folder, self._draft = folder, folder / _DRAFT
        self._links: dict[Path, str] = {}
        self._made = [each for each in (folder, *folder.parents) if not each.exists()]
        self.files = 0

    def __enter__(self) -> Self:
        shutil.rmtree(self._draft, ignore_errors=True)
        self._draft.mkdir(0o700, parents=True)
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._draft, ignore_errors=True)
        for folder in self._made:
            with suppress(OSError):  # it has been filled
                folder.rmdir()

    def drafted(self, name: PurePosixPath) -> Path:
        if name.is_absolute() or ".." in name.parts or name.parts[:1] == (_DRAFT,):
            raise tarfile.TarError("a name in it leads out of its folder")
        return self._draft / name

    def add(self, archive: tarfile.TarFile, member: tarfile.TarInfo, name: PurePosixPath) -> None:
        """A folder, a file or a symbolic link. Links are made last, so that none is followed."""
        path = self.drafted(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if member.isdir():
            path.mkdir(exist_ok=True)
            if name.parts:
                path.chmod(member.mode & 0o755 | 0o700)
        elif member.issym():
            self._links[path] = member.linkname
        elif content := archive.extractfile(member):
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
            path.chmod(member.mode & 0o755 | 0o600)
            with suppress(OverflowError, ValueError):  # a time that no clock has shown
                os.utime(path, (member.mtime, member.mtime))
            self.files += 1

    def add_copy(self, original: PurePosixPath, name: PurePosixPath) -> bool:
        """For a hard link. Whether its original is here."""
        source, path = self.drafted(original), self.drafted(name)
        if not source.is_file() or source == path:
            return False
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, path)
        self.files += 1
        return True

    def make_links(self) -> None:
        for path, target in self._links.items():
            if os.path.lexists(path):
                raise tarfile.TarError("a link in it has the name of a file or a folder")
            path.symlink_to(target)

    def remove_outward_links(self) -> list[str]:
        inside = self._draft.resolve()
        outward = [
            link for link in self._links if not Path(os.path.realpath(link)).is_relative_to(inside)
        ]
        for link in outward:
            link.unlink()
        return [str(link.relative_to(self._draft)) for link in outward]

    def keep(self, last: str = "") -> None:
        """The file named `last` arrives after all the others."""
        os.sync()  # once, and not for each of thousands of small files
        for name in sorted(os.listdir(self._draft), key=lambda name: name == last):
            os.rename(self._draft / name, self.folder / name)
        self._made = []
        os.sync()

"""Filling an empty folder from a tar stream, whole or not at all."""

import os
import pwd
import shutil
import tarfile
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Self

from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Folder
from cronledger.runtime.launch.stand_ins import has_stand_in
from cronledger.upkeep.merging import merge

UNPACKING_DRAFT = ".draft-unpacking"
_NOT_CONTENT = {UNPACKING_DRAFT, "lost+found"}


def is_vacant(folder: Path) -> bool:
    """Says whether a folder is missing, or has only a killed attempt's draft and our stand-ins."""
    if not os.path.lexists(folder):
        return True
    return folder.is_dir() and all(
        name in _NOT_CONTENT or has_stand_in(Folder(folder), [name]) for name in os.listdir(folder)
    )


class Unpacking:
    """The draft is inside the folder, which may be a mount point. Without `keep`, nothing stays."""

    def __init__(self, folder: Path, *, is_ours: bool = False, merges: bool = False) -> None:
        """Our own archive's modes and users are believed. With `merges` it may be in use."""
        self._is_ours, self._merges = is_ours, merges
        self._top: tarfile.TarInfo | None = None
        self.differing: list[Path] = []  # where it had something else, which stays
        if not (merges or is_vacant(folder)):
            raise Refusal("folder_not_empty", path=folder)
        self.folder, self._draft = folder, folder / UNPACKING_DRAFT
        self._links: dict[Path, str] = {}
        self._made = [each for each in (folder, *folder.parents) if not each.exists()]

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
        if name.is_absolute() or ".." in name.parts or name.parts[:1] == (UNPACKING_DRAFT,):
            raise tarfile.TarError("a name in it leads out of its folder")
        return self._draft / name

    def add(self, archive: tarfile.TarFile, member: tarfile.TarInfo, name: PurePosixPath) -> None:
        """Drafts a folder, a file or a link. Links are made last, so that none is followed."""
        path = self.drafted(name)
        self._make_parents(path)
        if member.isdir() and not name.parts:
            self._top = member
        elif member.isdir():
            path.mkdir(exist_ok=True)
            self._give_mode(path, member, 0o700)
        elif member.issym():
            self._links[path] = member.linkname
        elif content := archive.extractfile(member):
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
            self._give_mode(path, member, 0o400 if self._is_ours else 0o600)
            with suppress(OverflowError, ValueError):  # a time that no clock has shown
                os.utime(path, (member.mtime, member.mtime))

    def _make_parents(self, path: Path) -> None:
        """Makes the folders that the archive does not list, open to any task whatever the umask."""
        if not path.parent.is_dir():
            for parent in reversed([each for each in path.parents if not each.is_dir()]):
                parent.mkdir()
                parent.chmod(0o755)

    def _give_mode(self, path: Path, member: tarfile.TarInfo, least: int) -> None:
        """Sets a path's mode. Root also gives it back to its user, if it knows the name."""
        path.chmod(member.mode & (0o777 if self._is_ours else 0o755) | least)
        if self._is_ours and os.geteuid() == 0 and member.uname not in ("", "root"):
            with suppress(KeyError, PermissionError):  # or the disk knows no owners
                user = pwd.getpwnam(member.uname)
                os.chown(path, user.pw_uid, user.pw_gid)

    def add_file(self, source: Path, name: PurePosixPath) -> None:
        """Drafts a file or a link, as it is on the disk."""
        self._make_parents(path := self.drafted(name))
        shutil.copy2(source, path, follow_symlinks=False)

    def add_copy(self, original: PurePosixPath, name: PurePosixPath) -> bool:
        """Copies a file in the place of a hard link. Returns whether its original is here."""
        source, path = self.drafted(original), self.drafted(name)
        if not source.is_file() or source == path:
            return False
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, path)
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
        """Moves the draft into the folder. The file named `last` arrives after all the others."""
        os.sync()  # once, and not for each of thousands of small files
        if self._merges:
            self.differing = list(merge(self._draft, Folder(self.folder)))
        else:
            for name in sorted(os.listdir(self._draft), key=lambda name: name == last):
                os.rename(self._draft / name, self.folder / name)
        shutil.rmtree(self._draft)  # before the folder may become another user's
        if self._top and self._made:
            self._give_mode(self.folder, self._top, 0o700)
        elif self._top and not self._merges:  # one that was made for us is only ever closed further
            with suppress(PermissionError):
                self.folder.chmod(self.folder.stat().st_mode & (self._top.mode | 0o7700))
        self._made = []
        os.sync()

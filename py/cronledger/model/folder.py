"""A folder that nothing leads out of.

Each step is taken from the descriptor of the last and follows no link, so not even a task that
swaps a folder for a link at the right moment can steer us elsewhere.
"""

import errno
import fcntl
import os
import re
import secrets
import shutil
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from cronledger.model.canonical import is_storable
from cronledger.model.errors.refusal import Refusal

MAX_FILE_BYTES = 8 * 1024 * 1024
DRAFT_PREFIX = ".draft-"
_DRAFT_OF_A_SAVE = re.compile(rf"{re.escape(DRAFT_PREFIX)}[0-9a-f]{{16}}")
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_CODE_OF_ERROR = {
    errno.ELOOP: "path_is_a_link",
    errno.ENOTDIR: "path_is_a_link",
    errno.EISDIR: "path_is_a_folder",
    errno.ENOENT: "path_unknown",
    errno.ENAMETOOLONG: "path_invalid",
}

Parts = Sequence[str]


class FolderEntry(NamedTuple):
    name: str
    is_folder: bool
    size: int
    changed_at_ms: int


def parts_of(*texts: str | None) -> list[str]:
    """The names along a path. One that begins with a slash begins at the folder."""
    parts = [part for text in texts for part in (text or "").split("/") if part not in ("", ".")]
    if ".." in parts or len(parts) > 64 or not all(map(is_storable, parts)):
        raise Refusal("path_invalid")
    return parts


class Folder:
    def __init__(
        self, path: Path, withheld_names: Collection[str] = (), withheld: Collection[Path] = ()
    ) -> None:
        """What has one of the names, or is one of the files or folders, is out of reach."""
        self.path, self._withheld_names = path, withheld_names
        self._withheld = {_identity(each.stat()) for each in withheld if each.exists()}

    def entries(self, parts: Parts) -> list[FolderEntry]:
        """Lists a folder, with its folders first. Links, and what is withheld, are left out."""
        found = []
        with self._errors(), suppress(FileNotFoundError), self.opened(parts) as folder:
            for name in filter(is_storable, os.listdir(folder)):
                with suppress(FileNotFoundError, Refusal):
                    found.append(_entry(name, self._checked(name, os.lstat(name, dir_fd=folder))))
        return sorted(found, key=lambda entry: (not entry.is_folder, entry.name))

    def entry(self, parts: Parts) -> FolderEntry | None:
        with self._errors(), suppress(FileNotFoundError), self._beside(parts) as (folder, name):
            if status := self._status(folder, name):
                return _entry(name, status)
        return None

    def read(self, parts: Parts) -> bytes | None:
        with self._errors(), suppress(FileNotFoundError), self._beside(parts) as (folder, name):
            data = self.read_in(folder, name, MAX_FILE_BYTES + 1)
            if len(data) > MAX_FILE_BYTES:
                raise Refusal("file_too_large")
            return data
        return None

    def read_in(self, folder: int, name: str, most: int = -1) -> bytes:
        # Without O_NONBLOCK, a named pipe would hang us.
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            self._checked(name, os.fstat(descriptor))
            with open(descriptor, "rb", closefd=False) as file:
                return file.read(most)
        finally:
            os.close(descriptor)

    def write(
        self,
        parts: Parts,
        data: bytes,
        *,
        mode: int | None = None,
        owner: tuple[int, int] | None = None,
    ) -> None:
        with self.writing(parts, data, mode=mode, owner=owner):
            pass

    # Each of the next four does all that needs room, or could be refused, before its block.
    # The change is completed if the block ends well, and otherwise leaves nothing.

    @contextmanager
    def writing(
        self,
        parts: Parts,
        data: bytes,
        *,
        mode: int | None = None,
        owner: tuple[int, int] | None = None,
    ) -> Iterator[None]:
        """Writes a file whole or not at all.

        Unless they are given, a file keeps its owner and mode, and a new one is its folder's.
        """
        draft = DRAFT_PREFIX + secrets.token_hex(8)
        with ExitStack() as stack:
            stack.enter_context(self.making_folder(parts[:-1]))
            with self._errors(), self._beside(parts) as (folder, name):
                before = self._status(folder, name)
                if before and stat.S_ISDIR(before.st_mode):
                    raise Refusal("path_is_a_folder")
                _remove_dead_drafts(folder)
                descriptor, is_named = _open_draft(folder, draft)
                stack.callback(os.close, descriptor)
                stack.callback(self._discard, [*parts[:-1], draft])
                with open(descriptor, "wb", closefd=False) as file:
                    file.write(data)
                if owner:
                    os.fchown(descriptor, *owner)
                else:
                    own_like(descriptor, before or os.fstat(folder))
                os.fchmod(descriptor, mode or (before.st_mode & 0o777 if before else 0o644))
                os.fsync(descriptor)
            yield
            with self._errors(), self._beside(parts) as (folder, name):
                if not is_named:
                    os.link(f"/proc/self/fd/{descriptor}", draft, dst_dir_fd=folder)
                os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
                os.fsync(folder)

    @contextmanager
    def making_folder(self, parts: Parts) -> Iterator[None]:
        missing = [parts[:end] for end in range(len(parts), 0, -1) if not self.entry(parts[:end])]
        try:
            with self._errors(), self.opened(parts, making=True):
                pass
            yield
        except BaseException:
            for each in missing:
                with suppress(OSError, Refusal), self._beside(each) as (folder, name):
                    os.rmdir(name, dir_fd=folder)
            raise

    @contextmanager
    def renaming(self, parts: Parts, new_parts: Parts) -> Iterator[None]:
        with ExitStack() as stack:
            with self._errors():
                folder, name = stack.enter_context(self._beside(parts))
                new_folder, new_name = stack.enter_context(self._beside(new_parts))
                if not (status := self._status(folder, name)):
                    raise Refusal("path_unknown")
                self._require_nothing_withheld(parts, status)
                if self._status(new_folder, new_name):
                    raise Refusal("file_exists", path="/".join(new_parts))
                if list(new_parts[: len(parts)]) == list(parts):  # into itself
                    raise Refusal("path_invalid")
                _require_writable(folder, new_folder)
            yield
            with self._errors():
                os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=new_folder)

    @contextmanager
    def removing(self, parts: Parts) -> Iterator[None]:
        with self._errors(), suppress(FileNotFoundError), self._beside(parts) as (folder, name):
            self._require_nothing_withheld(parts, self._status(folder, name))
            _require_writable(folder)
        yield
        self.remove(parts)

    def remove(self, parts: Parts) -> None:
        """A folder goes with all that is in it."""
        with self._errors(), suppress(FileNotFoundError), self._beside(parts) as (folder, name):
            status = self._status(folder, name)
            self._require_nothing_withheld(parts, status)
            if status and stat.S_ISDIR(status.st_mode):
                shutil.rmtree(name, dir_fd=folder)
            else:
                os.unlink(name, dir_fd=folder)

    def first_link(self, parts: Parts) -> str | None:
        """The path of a symbolic link in that folder, at any depth."""
        if not ((entry := self.entry(parts)) and entry.is_folder):
            return None
        with self._errors(), self._beside(parts) as (above, name):
            for top, folders, files, folder in os.fwalk(name, dir_fd=above):
                for each in folders + files:
                    if stat.S_ISLNK(os.lstat(each, dir_fd=folder).st_mode):
                        return "/".join([*parts[:-1], top, each])
        return None

    def _discard(self, parts: Parts) -> None:
        with suppress(OSError, Refusal), self._beside(parts) as (folder, name):
            os.unlink(name, dir_fd=folder)

    def _require_nothing_withheld(self, parts: Parts, status: os.stat_result | None) -> None:
        if status and stat.S_ISDIR(status.st_mode):
            with self.opened(parts) as top:
                for _, folders, files, folder in os.fwalk(dir_fd=top):
                    inside = (os.lstat(name, dir_fd=folder) for name in folders + files)
                    if not self._withheld.isdisjoint(map(_identity, inside)):
                        raise Refusal("file_withheld")

    @contextmanager
    def _beside(self, parts: Parts) -> Iterator[tuple[int, str]]:
        if not parts:
            raise Refusal("path_invalid")
        self._check_name(parts[-1])
        with self.opened(parts[:-1]) as folder:
            yield folder, parts[-1]

    @contextmanager
    def opened(self, parts: Parts, *, making: bool = False) -> Iterator[int]:
        """The descriptor of a folder in it."""
        if making and not os.path.lexists(self.path):
            self.path.mkdir(parents=True)
        # The owner may have made the folder itself a link. The user of --run-as may not.
        is_ours = self.path.lstat().st_uid in (0, os.geteuid())
        folder = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY if is_ours else _FOLDER)
        try:
            self._checked("", os.fstat(folder))
            for name in parts:
                self._check_name(name)
                is_new = making and not self._status(folder, name)
                if is_new:
                    os.mkdir(name, dir_fd=folder)
                parent, folder = folder, os.open(name, _FOLDER, dir_fd=folder)
                above = os.fstat(parent)
                os.close(parent)
                self._checked(name, os.fstat(folder))
                if is_new:
                    own_like(folder, above)
            yield folder
        finally:
            os.close(folder)

    def _status(self, folder: int, name: str) -> os.stat_result | None:
        try:
            return self._checked(name, os.lstat(name, dir_fd=folder))
        except FileNotFoundError:
            return None

    def _checked(self, name: str, status: os.stat_result) -> os.stat_result:
        self._check_name(name)
        is_file = stat.S_ISREG(status.st_mode)
        if not (is_file or stat.S_ISDIR(status.st_mode)):
            raise Refusal("path_is_a_link")
        is_private_elsewhere = is_file and status.st_nlink > 1 and not status.st_mode & stat.S_IROTH
        if _identity(status) in self._withheld or is_private_elsewhere:
            raise Refusal("file_withheld")
        return status

    def _check_name(self, name: str) -> None:
        if name.lower() in self._withheld_names:
            raise Refusal("file_withheld")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in _CODE_OF_ERROR:
                raise Refusal(_CODE_OF_ERROR[error.errno]) from None
            # Its own file name may be a draft's, which tells the owner nothing.
            raise OSError(error.errno, error.strerror, str(self.path)) from None


def _open_draft(folder: int, name: str) -> tuple[int, bool]:
    """Locked while its writer lives. Where it can have no name yet, a kill leaves nothing of it."""
    try:
        descriptor, is_named = os.open(".", os.O_WRONLY | os.O_TMPFILE, 0o600, dir_fd=folder), False
    except OSError as error:
        if error.errno not in (errno.EOPNOTSUPP, errno.EISDIR):
            raise
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor, is_named = os.open(name, flags, 0o600, dir_fd=folder), True
    with suppress(OSError):  # a file system with no locks has its drafts left alone
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return descriptor, is_named


def _remove_dead_drafts(folder: int) -> None:
    for name in filter(_DRAFT_OF_A_SAVE.fullmatch, os.listdir(folder)):
        with suppress(OSError):  # as when its writer lives
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
                os.unlink(name, dir_fd=folder)
            finally:
                os.close(descriptor)


def _require_writable(*folders: int) -> None:
    if not all(os.access(".", os.W_OK, dir_fd=folder) for folder in folders):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))


def _entry(name: str, status: os.stat_result) -> FolderEntry:
    is_folder = stat.S_ISDIR(status.st_mode)
    return FolderEntry(name, is_folder, status.st_size, status.st_mtime_ns // 10**6)


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def own_like(descriptor: int, other: os.stat_result) -> None:
    """Gives a file the other's owner, so that the user of --run-as can still change it."""
    if os.geteuid() == 0:
        os.fchown(descriptor, other.st_uid, other.st_gid)

"""Brings one checkout on the disk to another tree.

A list beside it has each content that a pull has put there, and only those are ever deleted. What
else is in a file's way is set aside, and the rest stays. A folder with no list, or with a .git, is
the panel's clone: there nothing tells old files from a person's, so all that differs is set aside.
"""

import errno
import fcntl
import hashlib
import json
import os
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Folder, own_like
from cronledger.model.text import printable
from cronledger.runtime.launch.checkout_paths import FILES, NOTES, Checkout, entered
from cronledger.subscriptions.fetch.checkout_tree import checkout_tree, folders_above
from cronledger.subscriptions.fetch.programs import Programs
from cronledger.subscriptions.fetch.repository import Repository, TreeEntry

_MOST_NAMED = 10
_ASIDE = "replaced"
_MOST_ASIDE, _ASIDE_SECONDS = 50, 30 * 86400  # for one path, as with a script's versions
_PIECE_BYTES = 1024 * 1024
_NOT_ON_THIS_DISK = (errno.EINVAL, errno.EILSEQ, errno.ENAMETOOLONG)
_NO_LINK_NO_WAIT = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class CheckoutWriter(ExitStack):
    """From `lock` on, nobody else changes the checkout. Paths are below `repo` or `raw`."""

    def __init__(self, checkout: Checkout, programs: Programs, say: Callable[[str], None]) -> None:
        super().__init__()
        self.checkout, self._programs, self._say = checkout, programs, say
        self.wanted: dict[str, TreeEntry] = {}
        self._in_place: set[str] = set()
        self._drafts: dict[str, str] = {}  # the name of each stale path's draft

    def lock(self) -> None:
        self._top = self.enter_context(self.checkout.root.opened(self.checkout.kind))
        self._notes = self.enter_context(entered(self._top, [NOTES]))
        self.folder = _folder_at(self._top)
        flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        lock = os.open(self.checkout.note_name("lock"), flags, 0o600, dir_fd=self._notes)
        self.callback(os.close, lock)
        while not _takes_lock(lock):
            self._programs.check_time()
            time.sleep(0.1)
        self._listed = self._read_list()
        self._is_the_panels = self._listed is None or self.checkout.is_the_panels_clone

    def draft(self, repository: Repository, commit: str, *, is_news: bool = True) -> None:
        """Does all that could fail for lack of room or rights. The checkout stays as it is."""
        files, left_out = checkout_tree(repository, commit)
        if is_news:
            self._tell("left out of the checkout", left_out)
        name, is_file = self.checkout.name, self.checkout.kind == FILES
        self.wanted = {name if is_file else f"{name}/{file.path}": file for file in files}
        found = self._found()
        self._in_place = {
            path for path, file in self.wanted.items() if found.get(path) == file.blob
        }
        stale = [path for path in self.wanted if path not in self._in_place]
        changing = [*stale, *self._going(found)]
        for path in {"", *folders_above(changing)} if changing else ():
            folder = self.folder.path / path
            if os.path.isdir(folder) and not os.access(folder, os.W_OK | os.X_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        drafts = [self.checkout.note_name("drafts")]
        _folder_at(self._notes).remove(drafts)
        if not stale:
            return
        self.callback(_folder_at(self._notes).remove, drafts)
        self._drafts_folder = self.enter_context(entered(self._notes, drafts))
        self._drafts = {path: str(number) for number, path in enumerate(stale)}
        paths_of = defaultdict(list)
        for path in stale:
            paths_of[self.wanted[path].blob].append(path)
        for blob, size, stream in repository.streams(paths_of):
            start = stream.tell()
            for path in paths_of[blob]:
                stream.seek(start)
                self._write_draft(path, stream, size)
        self._sync()

    def install(self) -> None:
        """Puts the drafts in place. It looks again, so that what was written meanwhile counts.

        With no draft before it, it empties the checkout of all that pulls have put there.
        """
        found = self._found()
        going, known = self._going(found), self._listed or set()
        ours = {path for path in going if (path, found[path]) in known and not self._is_the_panels}
        if going or self._drafts or not self.wanted:
            _folder_at(self._notes).remove([self.checkout.note_name("commit")])
        # A clone's .git goes last, and the list comes after it: until then it is the panel's.
        others = sorted(set(going) - ours, key=lambda path: (path.endswith("/.git"), path))
        for path in others:
            self._set_aside(path, found[path])
        aside = self.checkout.root.path / self.checkout.kind / NOTES / _ASIDE
        self._tell(f"set aside in {aside}, since no pull here wrote it", others)
        listed = {(path, file.blob) for path, file in self.wanted.items()}
        self._write_list(listed | {(path, found[path]) for path in ours})
        for path in ours - self._drafts.keys():
            with self._beside(path) as (folder, name), suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)
        self.remove_empty_folders(folders_above(going) - folders_above(self.wanted))
        lost = [path for path in self._drafts if not self._put_in_place(path)]
        self._tell("left out of the checkout, since the disk takes no such name", lost)
        for path in self._in_place:
            self._mend_mode(path)
        if going or self._drafts:
            self._sync()
        self._write_list(listed)

    def note(self, commit: str) -> None:
        """Notes that the checkout has this commit, and that the scripts do too."""
        if not self.wanted:  # a commit with no files still has its folder
            self.enter_context(entered(self._top, self.checkout.parts[1:]))
        notes, name = _folder_at(self._notes), [self.checkout.note_name("commit")]
        if notes.read(name) != (text := f"{commit} {self.checkout.root.project_id}".encode()):
            notes.write(name, text)

    def remove_empty_folders(self, paths: Collection[str]) -> None:
        for path in sorted(paths, reverse=True):
            *way, name = path.split("/")
            with suppress(OSError, Refusal), self.folder.opened(way) as folder:
                os.rmdir(name, dir_fd=folder)

    def _found(self) -> dict[str, str]:
        """Lists what is there but not in place. Only a path of a pull's gets a digest."""
        paths, found = self._pulled_paths(), {}
        folders = folders_above(paths)

        def look(above: int, path: str) -> None:
            name = path.rpartition("/")[2]
            with suppress(FileNotFoundError):
                mode = os.lstat(name, dir_fd=above).st_mode
                if stat.S_ISDIR(mode) and path in folders:
                    with _opened(above, name) as folder:
                        for each in os.listdir(folder):
                            look(folder, f"{path}/{each}")
                elif path not in self._in_place:
                    is_pulled_file = path in paths and stat.S_ISREG(mode)
                    found[path] = _blob_id_of(above, name) if is_pulled_file else ""

        with suppress(FileNotFoundError), self.folder.opened(self.checkout.parts[1:-1]) as above:
            look(above, self.checkout.name)
        return found

    def _going(self, found: Mapping[str, str]) -> list[str]:
        """Chooses what must go: all at a pull's paths, and all that differs in a panel's clone."""
        ours = self._pulled_paths() | folders_above(self.wanted)
        others = (path for path in found if path not in self._in_place)
        return [path for path in others if self._is_the_panels or path in ours]

    def _pulled_paths(self) -> set[str]:
        return {*self.wanted, *(path for path, _ in self._listed or ())}

    def _write_draft(self, path: str, stream: IO[bytes], size: int) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(self._drafts[path], flags, 0o600, dir_fd=self._drafts_folder)
        with open(descriptor, "wb") as file:
            for left in range(size, 0, -_PIECE_BYTES):
                file.write(stream.read(min(left, _PIECE_BYTES)))
            with suppress(PermissionError):  # as on a disk with FAT
                own_like(descriptor, os.fstat(self._top))
                os.fchmod(descriptor, 0o755 if self.wanted[path].is_program else 0o644)

    def _put_in_place(self, path: str) -> bool:
        """Gives a draft its name. Returns False if the disk takes no such name."""
        try:
            with self._beside(path) as (folder, name):
                with suppress(FileNotFoundError):
                    if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
                        self._set_aside(path, "")
                        self._tell("set aside, since a file takes its place", [path])
                os.replace(
                    self._drafts[path], name, src_dir_fd=self._drafts_folder, dst_dir_fd=folder
                )
        except OSError as error:
            if error.errno not in _NOT_ON_THIS_DISK:
                raise
            return False
        return True

    def _mend_mode(self, path: str) -> None:
        is_program = self.wanted[path].is_program
        with suppress(OSError):
            if bool(os.lstat(path, dir_fd=self._top).st_mode & stat.S_IXUSR) != is_program:
                with self._beside(path) as (folder, name), _opened(folder, name) as file:
                    if os.fstat(file).st_nlink == 1:  # its other name may be anywhere
                        os.fchmod(file, 0o755 if is_program else 0o644)

    def _set_aside(self, path: str, digest: str) -> None:
        """Moves a file out of a pull's way. The same content is kept once."""
        *way, name = path.split("/")
        stem = os.fsdecode(os.fsencode(name)[:220])
        kept = f"{stem}~{digest[-10:] or format(time.time_ns(), 'x')}"
        with self._beside(path) as (old, _), entered(self._notes, [_ASIDE, *way]) as new:
            os.replace(name, kept, src_dir_fd=old, dst_dir_fd=new)
            _prune(new, stem)

    def _tell(self, what: str, paths: list[str]) -> None:
        if paths:
            named = ", ".join(path[:300] for path in paths[:_MOST_NAMED])
            self._say(printable(f"{what}: {named}" + ", …" * (len(paths) > _MOST_NAMED)))

    @contextmanager
    def _beside(self, path: str) -> Iterator[tuple[int, str]]:
        *way, name = path.split("/")
        with entered(self._top, way) as folder:
            yield folder, name

    def _read_list(self) -> set[tuple[str, str]] | None:
        with suppress(FileNotFoundError, ValueError, TypeError):
            data = self.folder.read_in(self._notes, self.checkout.note_name("files"))
            return {(str(path), str(digest)) for path, digest in json.loads(data)}
        return None

    def _write_list(self, listed: set[tuple[str, str]]) -> None:
        if listed != self._listed:
            name = self.checkout.note_name("files")
            _folder_at(self._notes).write([name], json.dumps(sorted(listed)).encode())
            self._listed = listed

    def _sync(self) -> None:
        self._programs.sync_disk(self.checkout.root.path / self.checkout.kind)


def _folder_at(descriptor: int) -> Folder:
    return Folder(Path(f"/proc/self/fd/{descriptor}"))


@contextmanager
def _opened(folder: int, name: str) -> Iterator[int]:
    descriptor = os.open(name, _NO_LINK_NO_WAIT, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _blob_id_of(folder: int, name: str) -> str:
    with _opened(folder, name) as descriptor, open(descriptor, "rb", closefd=False) as file:
        start = hashlib.sha1(b"blob %d\0" % os.fstat(descriptor).st_size, usedforsecurity=False)
        return hashlib.file_digest(file, lambda: start).hexdigest()


def _takes_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # any other is a file system with no locks
        return not isinstance(error, BlockingIOError)
    return True


def _prune(folder: int, stem: str) -> None:
    """Deletes old set-aside copies of a file, which a script may rewrite at each run."""
    names = (name for name in os.listdir(folder) if name.rpartition("~")[0] == stem)
    kept = sorted((os.lstat(name, dir_fd=folder).st_ctime, name) for name in names)
    for kept_at, name in kept[:-_MOST_ASIDE]:
        if kept_at < time.time() - _ASIDE_SECONDS:
            with suppress(Refusal):  # a link, which takes no room
                _folder_at(folder).remove([name])

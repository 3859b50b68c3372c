"""Taking what scripts have kept beside them, such as caches and logins, to their new folder.

The store has decided what moves. If a pull is killed, the next one does all of this again.
"""

import errno
import os
import stat
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Folder
from cronledger.model.text import printable
from cronledger.runtime.launch.stand_ins import withdraw_stand_ins
from cronledger.store.base import Row

_MADE_AGAIN = ("node_modules", "__pycache__")
_DEEPEST_COPY = 40


class Mover:
    def __init__(
        self,
        scripts: Folder,
        wanted: Collection[str],
        retired: Iterable[str],
        say: Callable[[str], None],
    ) -> None:
        """`wanted` has the paths of the pull's files, and `retired` of the scripts that go."""
        self._scripts, self._wanted, self._say = scripts, wanted, say
        self._going = set(retired)
        self._pulled: set[PurePosixPath] = set()  # the pull's own files, which stay or go
        self._above_pulled: set[PurePosixPath] = set()

    def follow(self, moves: Collection[Row], folder: str) -> set[str]:
        """Returns the paths of the files that are now to be removed."""
        renames = [move for move in moves if not (move["is_folder"] or move["is_shared"])]
        self._going |= {move["old_path"] for move in renames}
        if moves:
            self._pulled = set(map(PurePosixPath, [*self._wanted, *self._going]))
            self._above_pulled = {above for path in self._pulled for above in path.parents}
        for move in moves:
            if move["is_folder"] and move["old_path"] != folder:
                old, new = PurePosixPath(move["old_path"]), PurePosixPath(folder)
                self._carry(old, new, copies=bool(move["is_shared"]))
        for old, new in sorted({_folders_of(move) for move in renames}):
            if old != new:  # other scripts may stay, and need the same files
                self._carry(old, new, copies=True, is_renamed=True)
        return self._going.difference(self._wanted)

    def _carry(
        self, old: PurePosixPath, new: PurePosixPath, *, copies: bool, is_renamed: bool = False
    ) -> None:
        for folder in (old, new):
            withdraw_stand_ins(self._scripts, folder.parts, keeping=self._wanted)
        for name, mode in self._modes_in(old).items():
            source, target, is_folder = old / name, new / name, stat.S_ISDIR(mode)
            if source == new or source in new.parents or (copies and name in _MADE_AGAIN):
                continue
            if is_renamed and (source in self._pulled or source in self._above_pulled):
                continue
            if target in self._pulled and not is_folder:
                if not copies:
                    self._going.add(str(source))
                continue
            is_taken = os.path.lexists(self._scripts.path / target) or target in self._above_pulled
            if is_folder and target not in self._pulled and (copies or is_taken):
                self._carry(source, target, copies=copies)
            elif is_taken or target in self._pulled or not self._take(source, target, mode, copies):
                self._say(printable(f"left: {source}, which could not be taken to {new}"))

    def _modes_in(self, folder: PurePosixPath) -> dict[str, int]:
        modes = {}
        try:
            if len(folder.parts) > _DEEPEST_COPY:
                raise Refusal("path_invalid")
            with self._scripts.opened(folder.parts) as opened:
                for name in sorted(os.listdir(opened)):
                    with suppress(FileNotFoundError):
                        modes[name] = os.lstat(name, dir_fd=opened).st_mode
        except FileNotFoundError:
            pass
        except (Refusal, NotADirectoryError, PermissionError):
            self._say(printable(f"left: {folder}, which could not be read"))
        return modes

    def _take(self, source: PurePosixPath, target: PurePosixPath, mode: int, copies: bool) -> bool:
        try:
            if copies:
                if (data := self._scripts.read(source.parts)) is not None:
                    self._scripts.write(target.parts, data, mode=mode & 0o777)
            elif stat.S_ISLNK(mode):  # as it is, and without following it
                with (
                    self._scripts.opened(source.parent.parts) as old,
                    self._scripts.opened(target.parent.parts, making=True) as new,
                ):
                    os.rename(source.name, target.name, src_dir_fd=old, dst_dir_fd=new)
            else:
                with (
                    self._scripts.making_folder(target.parent.parts),
                    self._scripts.renaming(source.parts, target.parts),
                ):
                    pass
        except Refusal:
            return False
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):  # the next pull goes on from here
                raise
            return False
        return True


def _folders_of(move: Row) -> tuple[PurePosixPath, PurePosixPath]:
    return PurePosixPath(move["old_path"]).parent, PurePosixPath(move["new_path"]).parent

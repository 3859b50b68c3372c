"""Adding a restored folder to one that is in use, in which nothing is replaced."""

import filecmp
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from cronledger.model.folder import Folder, Parts


def merge(draft: Path, folder: Folder, parts: Parts = ()) -> Iterator[Path]:
    """Yields each path at which the folder has something else than the draft."""
    with folder.opened(parts) as target:
        there = Path(f"/proc/self/fd/{target}")  # so that no link on the way is followed
        for ours in sorted(draft.iterdir()):
            theirs = there / ours.name
            if not os.path.lexists(theirs):
                shutil.move(ours, theirs)  # which copies if that folder is another disk's
            elif _kind_of(ours) == _kind_of(theirs) == stat.S_IFDIR:
                yield from merge(ours, folder, [*parts, ours.name])
            elif not _are_alike(ours, theirs):
                yield folder.path.joinpath(*parts, ours.name)


def _kind_of(path: Path) -> int:
    return stat.S_IFMT(path.lstat().st_mode)


def _are_alike(ours: Path, theirs: Path) -> bool:
    if _kind_of(ours) != _kind_of(theirs):
        return False
    if ours.is_symlink():
        return ours.readlink().name == theirs.readlink().name  # ours may have been made relative
    return os.access(theirs, os.R_OK) and filecmp.cmp(ours, theirs, shallow=False)

"""The folder that a sandbox has to itself: its HOME, its /tmp, and its own stand-in for /ql.

The script can change all of it, so nothing here follows a link.
"""

import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cronledger.model.folder import DRAFT_PREFIX, Folder, own_like
from cronledger.runtime.launch.panel_folders import IN_DATA, IN_ROOT, SOURCED, with_files


class Copy(NamedTuple):
    """A file to copy in, such as a script among the owner's, which the sandbox cannot reach."""

    source: Folder
    parts: Sequence[str]
    changed_at_ms: int


# A folder's entries. A text is a link's target.
Tree = dict[str, "Tree | Copy | str"]


def tree_of(scripts: Tree, in_data: Tree) -> Tree:
    data: Tree = {**{name: {} for name in IN_DATA.values()}, "scripts": scripts, **in_data}
    root: Tree = {**{name: {} for name in IN_ROOT.values()}, "data": data}
    for path, source in SOURCED.items():
        put(root, path.split("/"), str(source))
    return {"home": {}, "tmp": {}, "ql": root}


def variables_of(private: Path) -> dict[str, str]:
    root, data = private / "ql", private / "ql" / "data"
    folders = {"QL_DIR": root, "dir_root": root, "dir_data": data, "dir_scripts": data / "scripts"}
    folders |= {name: root / folder for name, folder in IN_ROOT.items()}
    return with_files(folders | {name: data / folder for name, folder in IN_DATA.items()})


def put(tree: Tree, parts: Sequence[str], entry: "Tree | Copy | str") -> None:
    for name in parts[:-1]:
        below = tree.setdefault(name, {})
        if not isinstance(below, dict):
            return
        tree = below
    tree[parts[-1]] = entry


def lay_out(folder: int, tree: Tree) -> None:
    """Makes what is missing. What the script has put beside it stays."""
    with os.scandir(folder) as entries:
        present = {entry.name: entry for entry in entries}
        for name, wanted in tree.items():
            found = present.get(name)
            with suppress(FileExistsError):  # another start was quicker
                if isinstance(wanted, dict):
                    _make_folder(folder, name, found, wanted)
                elif isinstance(wanted, Copy):
                    _copy(folder, name, found, wanted)
                else:
                    _link(folder, name, found, wanted)


def _make_folder(folder: int, name: str, found: os.DirEntry[str] | None, tree: Tree) -> None:
    if found and not found.is_dir(follow_symlinks=False):
        os.unlink(name, dir_fd=folder)
        found = None
    if not found:
        with suppress(FileExistsError):
            os.mkdir(name, 0o700, dir_fd=folder)
    if tree or not found:
        below = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
        try:
            if not found:
                own_like(below, os.fstat(folder))
            lay_out(below, tree)
        finally:
            os.close(below)


def _link(folder: int, name: str, found: os.DirEntry[str] | None, target: str) -> None:
    if found and found.is_dir(follow_symlinks=False):
        with suppress(OSError):  # unless the script has kept something in it
            os.rmdir(name, dir_fd=folder)
    elif found and found.is_symlink() and os.readlink(name, dir_fd=folder) == target:
        return
    elif found:
        os.unlink(name, dir_fd=folder)
    os.symlink(target, name, dir_fd=folder)


def _copy(folder: int, name: str, found: os.DirEntry[str] | None, copy: Copy) -> None:
    """Copies a file if its source is newer. The copy may be a cache that the script has renewed."""
    if found and found.stat(follow_symlinks=False).st_mtime_ns // 10**6 > copy.changed_at_ms:
        return
    draft = f"{DRAFT_PREFIX}{secrets.token_hex(8)}"
    with open(
        os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o700, dir_fd=folder), "wb"
    ) as file:
        own_like(file.fileno(), os.fstat(folder))
        file.write(copy.source.read(copy.parts) or b"")
    os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)

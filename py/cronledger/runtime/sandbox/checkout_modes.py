"""The modes of checkouts, for a sandbox whose user id has to go through the real folders."""

import os
import stat
from collections.abc import Iterable

from cronledger.runtime.launch.checkout_paths import FILES, FOLDERS, Checkout, CheckoutRoot
from cronledger.runtime.sandbox.users import close_to_others


def make_way_passable(checkout: Checkout) -> None:
    """Lets other users pass through the folders above this checkout."""
    for depth in range(1, len(checkout.parts)):
        with checkout.root.opened(*checkout.parts[:depth]) as folder:
            if not (mode := stat.S_IMODE(os.fstat(folder).st_mode)) & stat.S_IXOTH:
                os.fchmod(folder, mode | stat.S_IXOTH)


def open_to(checkout: Checkout, user: int | None, group: int | None) -> None:
    """Gives a checkout this owner and this reading group, and closes it to other users."""
    *way, name = checkout.parts
    with checkout.root.opened(*way) as folder:
        entry = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        found = os.fstat(entry)
        is_folder = stat.S_ISDIR(found.st_mode)
        if is_folder and ".git" in (names := os.listdir(entry)):
            close_to_others(f"/proc/self/fd/{entry}", set(names) - {".git"}, None)
        ids = (user or found.st_uid, group or found.st_gid)
        mode = found.st_mode & 0o700 | (found.st_mode & 0o500) >> 3
        differs = (found.st_uid, found.st_gid, found.st_mode & 0o777) != (*ids, mode)
        if differs and (is_folder or found.st_nlink == 1):  # a file's other name may be anywhere
            os.fchown(entry, *ids)
            os.fchmod(entry, mode)
    finally:
        os.close(entry)


def folders_to_close(
    root: CheckoutRoot, data_folders: Iterable[str], places: Iterable[str]
) -> dict[str, set[str]]:
    """Returns each folder that holds checkouts, with the names in it that must stay passable."""
    paths = (f"{top}/{kind}" for top in (*data_folders, root.path) for kind in (FOLDERS, FILES))
    left_open: dict[str, set[str]] = {
        os.path.realpath(path): set()
        for path in paths
        if not (os.path.islink(path) and os.lstat(path).st_uid)  # as a task could make one
    }
    for place in places:  # a branch with a slash in its name makes folders on the way
        path = os.path.realpath(root.path / FOLDERS)
        for name in place.split("/")[:-1]:
            if path in left_open and not os.path.islink(f"{path}/{name}"):
                left_open[path].add(name)
                left_open.setdefault(f"{path}/{name}", set())
            path = f"{path}/{name}"
    return left_open

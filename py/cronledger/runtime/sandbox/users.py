"""A user id for each sandbox, when the node is root, and the files that go with it."""

import grp
import os
import pwd
import secrets
import stat
from collections.abc import Collection
from contextlib import suppress

from cronledger.keys.home import Home
from cronledger.keys.private_files import read_document, write_document
from cronledger.model.errors.catalog import Phrase

# Above the users of a NAS, and within the 65,536 ids of a rootless container.
USER_IDS = range(20_000, 60_000)

_SCHEMA = "cronledger/sandbox-users@v1"
_NO_LINK_NO_WAIT = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def user_id_of(home: Home, project_id: str, sandbox: str) -> int:
    """Returns the sandbox's user id. It is drawn at random, so that two homes seldom share one."""
    name = f"{project_id}/{sandbox}"
    if user_id := _known(home).get(name):
        return user_id
    with home.locked():
        known = _known(home)
        while name not in known:
            drawn = secrets.choice(USER_IDS)
            if drawn not in known.values() and not _is_an_account(drawn):
                known[name] = drawn
        write_document(home.path / "sandbox-users.json", _SCHEMA, {"users": known}, replace=True)
    return known[name]


def _known(home: Home) -> dict[str, int]:
    if not (path := home.path / "sandbox-users.json").exists():
        return {}
    with read_document(path, _SCHEMA, Phrase("settings_file")) as document:
        return dict(document["users"])


def _is_an_account(number: int) -> bool:
    for look_up in (pwd.getpwuid, grp.getgrgid):
        with suppress(KeyError):
            return bool(look_up(number))
    return False


def give_folder(
    folder: int, user_id: int, group_id: int | None, spared: Collection[str] = ()
) -> None:
    """Gives the user a folder with all that is in it, or later what is new at its top.

    The group is that of the owner's code, which goes on writing there.
    """
    is_given = _is_given(os.fstat(folder), user_id, group_id)
    for name in os.listdir(folder):
        with suppress(FileNotFoundError):
            found = os.lstat(name, dir_fd=folder)
            is_plain = stat.S_ISDIR(found.st_mode) or stat.S_ISREG(found.st_mode)
            is_done = is_given and _is_given(found, user_id, group_id)
            if is_plain and name not in spared and not is_done:
                _give_entry(os.open(name, _NO_LINK_NO_WAIT, dir_fd=folder), user_id, group_id)
    if not is_given:  # last, so that a walk which was cut off is made again
        _own(folder, user_id, group_id)


def _is_given(found: os.stat_result, user_id: int, group_id: int | None) -> bool:
    return found.st_uid == user_id and group_id in (None, found.st_gid)


def _give_entry(descriptor: int, user_id: int, group_id: int | None) -> None:
    try:
        found = os.fstat(descriptor)
        if stat.S_ISDIR(found.st_mode):
            give_folder(descriptor, user_id, group_id)
        elif found.st_nlink == 1:  # its other name may be anywhere
            _own(descriptor, user_id, group_id)
    finally:
        os.close(descriptor)


def _own(descriptor: int, user_id: int, group_id: int | None) -> None:
    """Gives a file to the user, and makes it writable, as it was for root whatever its mode."""
    os.fchown(descriptor, user_id, -1 if group_id is None else group_id)
    mode = os.fstat(descriptor).st_mode & 0o777 | stat.S_IRUSR | stat.S_IWUSR
    os.fchmod(descriptor, mode if group_id is None else mode | (mode & stat.S_IRWXU) >> 3)


def close_to_others(path: str, left_open: Collection[str], owners: tuple[int, int] | None) -> None:
    """Takes other users' rights to a folder's entries away, where only modes confine a script.

    `owners` are the user and group of --run-as, who keep the access that they had.
    """
    folder = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        _take_from_others(folder, stat.S_IROTH | stat.S_IWOTH, owners)
        for name in os.listdir(folder) if os.path.isdir(path) else ():
            found = os.lstat(name, dir_fd=folder)
            rights = stat.S_IWOTH if name in left_open else stat.S_IRWXO
            if found.st_mode & rights and stat.S_IFMT(found.st_mode) in (
                stat.S_IFDIR,
                stat.S_IFREG,
            ):
                entry = os.open(name, _NO_LINK_NO_WAIT, dir_fd=folder)
                try:
                    _take_from_others(entry, rights, owners)
                finally:
                    os.close(entry)
    finally:
        os.close(folder)


def _take_from_others(descriptor: int, rights: int, owners: tuple[int, int] | None) -> None:
    found = os.fstat(descriptor)
    mode = stat.S_IMODE(found.st_mode)
    if mode & rights:
        if owners and found.st_uid != owners[0]:
            os.fchown(descriptor, -1, owners[1])
            mode |= (mode & stat.S_IRWXO) << 3
        os.fchmod(descriptor, mode & ~rights)

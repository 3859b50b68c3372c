"""Room on the home's disk, held back for the commands that free space or stop a writer."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from cronledger.keys.home import Home
from cronledger.model.errors.refusal import Refusal

_MIB = 1024 * 1024
_RESERVE_BYTES = 4 * _MIB
_NEARLY_FULL_BYTES = 64 * _MIB
# The reserve is freed in parts, so that a runaway writer cannot take all of it at once.
_PART_BYTES = _MIB // 2

_Result = TypeVar("_Result")


def is_nearly_full(path_or_fd: Path | str | int) -> bool:
    """Returns whether the disk has little room left. One that reports no size is never full."""
    disk = os.statvfs(path_or_fd)
    return disk.f_bavail * disk.f_frsize < _margin_bytes(disk)


def keep_reserve(home: Home) -> None:
    """Creates or refills the reserve, unless that would leave the disk nearly full."""
    # Whatever keeps it from being made also fails the next write, which says why.
    with suppress(OSError):
        disk, held = os.statvfs(home.path), _held_bytes(home)
        missing = min(_RESERVE_BYTES, disk.f_blocks * disk.f_frsize // 16) - held
        if 0 < missing <= disk.f_bavail * disk.f_frsize - _margin_bytes(disk):
            flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
            with open(os.open(_file(home), flags, 0o600), "wb") as file:
                file.seek(held)
                file.write(os.urandom(missing))  # zeros take no room on a disk that compresses


def with_room(home: Home, attempt: Callable[[], _Result]) -> _Result:
    """Calls an atomic `attempt`, and frees a part of the reserve whenever the disk is full."""
    while True:
        try:
            return attempt()
        except Refusal as refusal:
            if refusal.code != "disk_full" or not _free_a_part(home):
                raise


def _free_a_part(home: Home) -> bool:
    """Frees a part of the reserve if the home's disk is the full one. Returns whether it did."""
    held = _held_bytes(home)
    if not held or not is_nearly_full(home.path):
        return False
    if held > _PART_BYTES:
        os.truncate(_file(home), held - _PART_BYTES)
    else:
        _file(home).unlink(missing_ok=True)
    return True


def _held_bytes(home: Home) -> int:
    try:
        return _file(home).lstat().st_size
    except FileNotFoundError:
        return 0


def _margin_bytes(disk: os.statvfs_result) -> int:
    return min(_NEARLY_FULL_BYTES, disk.f_blocks * disk.f_frsize // 10)


def _file(home: Home) -> Path:
    return home.path / "reserve"

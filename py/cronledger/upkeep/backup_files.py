"""Backups on the disk: writing one whole or not at all, dated names, and keeping the newest."""

import fcntl
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from cronledger.keys.private_files import DRAFT_PREFIX, require_unused, sync_folder
from cronledger.keys.sealed_file import is_sealed
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Store

_DRAFT = f"{DRAFT_PREFIX}backup-"


def dated_path(store: Store, folder: Path) -> Path:
    now_ms = store.now_ms()
    date = datetime.fromtimestamp(now_ms // 1000, UTC).strftime("%Y%m%dT%H%M%S")
    return folder / f"{_prefix_of(store)}{date}.{now_ms % 1000:03}Z.backup"


def remove_older(store: Store, newest: Path, keep: int) -> list[str]:
    """Deletes this store's older dated files. `newest` stays, whatever the clock has said."""
    dated = re.compile(re.escape(_prefix_of(store)) + r"[0-9]{8}T[0-9]{6}\.[0-9]{3}Z\.backup")
    others = [path for path in newest.parent.iterdir() if dated.fullmatch(path.name)]
    older = sorted((path for path in others if path != newest), reverse=True)[keep - 1 :]
    for path in older:
        path.unlink(missing_ok=True)
    return list(map(str, older))


def _prefix_of(store: Store) -> str:
    """Returns how this store's dated files begin. The engine tells a store from its `db copy`."""
    return f"cronledger-{store.engine}-{store.call('backup_state')['store_tag']}-"


def require_folder(folder: Path) -> None:
    """We never make the folder, since a missing one may be on a disk that is not mounted."""
    if not folder.is_dir():
        raise Refusal("backup_folder_missing", folder=folder)


@contextmanager
def new_backup_file(path: Path) -> Iterator[BinaryIO]:
    """Yields a new file that has no name until it is whole, so that a kill leaves nothing.

    A disk that cannot do that, as a USB stick's, gets a draft, which the next backup clears away.
    """
    require_folder(path.parent)
    _remove_dead_drafts(path.parent)
    draft = path.with_name(_DRAFT + secrets.token_hex(8))
    try:
        descriptor = os.open(path.parent, os.O_WRONLY | os.O_TMPFILE, 0o600)
    except OSError:
        try:
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with open(descriptor, "wb") as file:
            with suppress(OSError):  # a share with no locks, whose drafts nobody can take for dead
                fcntl.flock(file, fcntl.LOCK_EX)
            yield file
            file.flush()
            os.fsync(descriptor)
            require_unused(path)
            if draft.exists():
                draft.rename(path)
            else:  # with a src_dir_fd, which an absolute path ignores, Python follows the link
                os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def _remove_dead_drafts(folder: Path) -> None:
    """Deletes the drafts of backups that were killed. A living backup keeps its draft locked."""
    for path in folder.glob(f"{DRAFT_PREFIX}*"):
        with suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
                if path.name.startswith(_DRAFT) or is_sealed(descriptor):
                    path.unlink()
            finally:
                os.close(descriptor)

"""A private log file for each run, on the node that ran it."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from cronledger.keys.home import Home
from cronledger.keys.private_files import make_private_folder
from cronledger.store.base import Row


def log_path(home: Home, run: Row) -> Path:
    """The time tells it from a run of the same number in another store, or before a restore."""
    return home.path / "logs/{project_id}/{run_id}-{admitted_at_ms}.log".format_map(run)


def open_log(path: Path) -> IO[bytes]:
    make_private_folder(path.parent)
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
    return open(os.open(path, flags, 0o600), "ab", buffering=0)


def old_logs(home: Home, project_id: str | None, age_ms: int) -> Iterator[tuple[int, Path]]:
    """The logs that nothing has written to for so long, each with its run's id."""
    for path in home.path.glob(f"logs/{project_id or '*'}/[0-9]*-*.log"):
        if path.stat().st_mtime <= time.time() - age_ms / 1000:
            yield int(path.name.partition("-")[0]), path

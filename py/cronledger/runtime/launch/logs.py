"""A private log file for each run, on the node that ran it."""

import os
from pathlib import Path
from typing import IO

from cronledger.keys.home import Home
from cronledger.keys.private_files import make_private_folder
from cronledger.store.base import Row


def log_path(home: Home, run: Row) -> Path:
    return logs_folder(home, run["project_id"]) / stored_name(run["run_id"], run["admitted_at_ms"])


def logs_folder(home: Home, project_id: str) -> Path:
    return home.path / "logs" / project_id


def stored_name(run_id: int, admitted_at_ms: int) -> str:
    """Returns a log's file name.

    The time in it tells the run from one of the same number in another store, or before a restore.
    """
    return f"{run_id}-{admitted_at_ms}.log"


def installation_log(home: Home, project_id: str) -> Path:
    """Returns the path of the log of a node's last installation of the Project's libraries."""
    return logs_folder(home, project_id) / "libraries.log"


def open_log(path: Path) -> IO[bytes]:
    make_private_folder(path.parent)
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
    return open(os.open(path, flags, 0o600), "ab", buffering=0)

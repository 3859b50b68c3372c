"""What this machine is installing for a Project, and what has failed.

Each node has libraries of its own, so this is a file in its home and no table.
"""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from cronledger.keys.home import Home
from cronledger.keys.private_files import create_private, make_private_folder
from cronledger.runtime.launch.logs import installation_log, open_log
from cronledger.scripts.libraries.folders import Failure
from cronledger.scripts.libraries.names import Kind, Library

CUT_OFF = "installation_was_cut_off"


class Progress:
    def __init__(self, home: Home, project_id: str) -> None:
        log = installation_log(home, project_id)
        self._path, self._lock = log.with_suffix(".json"), log.with_suffix(".lock")

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """Marks an installation as under way, by a lock that ends with its process."""
        with open_log(self._lock) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def is_at_work(self) -> bool:
        try:
            with open(os.open(self._lock, os.O_RDONLY), "rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True
        return False

    def failures(self) -> dict[Library, Failure]:
        """Reads the failures. A library counts as cut off until its outcome is noted."""
        rows = json.loads(self._path.read_bytes()) if self._path.exists() else []
        return {Library(*each): Failure(Library(*each), *rest) for each, *rest in rows}

    def note(self, kind: Kind, failures: Iterable[Failure]) -> None:
        """Replaces the failures of one kind."""
        others = [each for each in self.failures().values() if each.library.kind != kind]
        make_private_folder(self._path.parent)
        with create_private(self._path, replace=True) as file:
            file.write(json.dumps([*others, *failures]).encode())

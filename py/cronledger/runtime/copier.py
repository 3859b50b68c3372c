"""A process writes to a pipe, never to its log: `echo > /dev/stderr` would truncate a file."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

# A process of its own, so that output flows while the node waits, or is dead. When the disk is
# full the rest is dropped, and the task goes on.
_COPY = ("/bin/sh", "-c", "command -p cat || command -p cat > /dev/null")
_DRAIN_SECONDS = 1


class Copiers:
    def __init__(self) -> None:
        self._started: list[subprocess.Popen[bytes]] = []

    @contextmanager
    def pipe_into(self, file: IO[bytes], user_id: int | None) -> Iterator[int]:
        """The end to give to a process that is started in the block."""
        reading, writing = os.pipe()
        with open(reading, "rb") as from_task, open(writing, "wb"):
            if user_id is not None:
                os.fchown(writing, user_id, -1)  # or it could not open /dev/stderr
            streams: dict[str, Any] = {
                "stdin": from_task,
                "stdout": file,
                "stderr": subprocess.DEVNULL,
            }
            copier = subprocess.Popen(_COPY, cwd="/", env={}, start_new_session=True, **streams)
            self._started.append(copier)
            yield writing

    def drain(self) -> None:
        """Not for long: what a task left in the background may keep its pipe open."""
        deadline = time.monotonic() + _DRAIN_SECONDS
        for copier in self._started:
            with suppress(subprocess.TimeoutExpired):
                copier.wait(deadline - time.monotonic())

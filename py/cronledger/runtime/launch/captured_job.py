"""A child job of a node, whose output is kept in memory until it has ended."""

import subprocess
from collections.abc import Callable
from typing import IO

from cronledger.runtime.linux import create_memory_file
from cronledger.store.base import Row

StartChildJob = Callable[[Row, IO[bytes] | int], subprocess.Popen[bytes]]


class CapturedJob:
    def __init__(self, start: StartChildJob, job: Row) -> None:
        self._output = open(create_memory_file("output"), "w+b")  # noqa: SIM115
        self.process = start(job, self._output)

    def take_lines(self) -> list[str]:
        """Returns what the process has printed. Call it once, when the process has ended."""
        with self._output as output:
            output.seek(0)
            return output.read().decode(errors="replace").splitlines()

"""Files in memory through which a process reports to its node."""

import os
from dataclasses import replace

from cronledger.runtime.launch.descriptors import copy_above_scripts_own
from cronledger.runtime.launch.process import Launch
from cronledger.runtime.linux import create_memory_file

ASKED = "TASK_ASKED"  # the names of the variables that a script has read
GATHERED = "TASK_GATHERED"  # NAME=VALUE, for each variable that the hooks have left
HOOKED = "TASK_HOOKED"  # the same, to be masked, where the script is in no sandbox

_MOST_BYTES = {ASKED: 256 * 1024, GATHERED: 16 * 1024 * 1024, HOOKED: 16 * 1024 * 1024}


class Output:
    def __init__(self, name: str) -> None:
        self._name = name
        with open(create_memory_file(name), "rb") as file:
            self._descriptor = copy_above_scripts_own(file)

    def given_to(self, launch: Launch) -> Launch:
        return replace(launch, outputs=launch.outputs | {self._name: self._descriptor})

    @property
    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def entries(self) -> list[str]:
        """Returns what the process has written, split at the NUL after each entry."""
        size = min(self.size, _MOST_BYTES[self._name])
        return os.pread(self._descriptor, size, 0).decode(errors="surrogateescape").split("\0")[:-1]

    def close(self) -> None:
        os.close(self._descriptor)

"""A small process that outlives its node, so that the node's runs do not."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from contextlib import suppress

from cronledger.runtime.launch.process import LAUNCHER


class Guardian:
    def __init__(self) -> None:
        read_fd, self._line = os.pipe()
        os.set_blocking(self._line, False)
        quiet = subprocess.DEVNULL
        with open(read_fd, "rb") as from_node:
            self._process = subprocess.Popen(
                [shutil.which("bash") or "/bin/sh", LAUNCHER / "guardian.sh"],
                cwd="/",
                env={},
                stdin=from_node,
                stdout=quiet,
                stderr=quiet,
                start_new_session=True,
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def tell(
        self, groups: Iterable[int], exclusive: Iterable[int] = (), seconds: int = 86400
    ) -> None:
        """Names the groups to kill if we die.

        The exclusive ones are also killed unless the guardian is told again within `seconds`.
        """
        self._send(f"watch|{max(seconds, 1)}|{_for_kill(exclusive)}|{_for_kill(groups)}")

    def expect(self, mark: str) -> None:
        """Has each process with this NAME=VALUE killed if we die, until `forget` is called."""
        self._send(f"begin|{mark}")

    def forget(self, mark: str) -> None:
        self._send(f"end|{mark}")

    def _send(self, line: str) -> None:
        with suppress(OSError):
            os.write(self._line, f"{line}\n".encode())

    def close(self) -> None:
        os.close(self._line)


def _for_kill(groups: Iterable[int]) -> str:
    """Writes the groups as kill(1) takes them, as negative numbers."""
    return " ".join(f"-{group}" for group in groups)

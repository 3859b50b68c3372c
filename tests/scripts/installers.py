"""Programs that stand for npm and pip, and that a test can hold up."""

import os

_INSTALLER = """#!/bin/sh
case "$*" in *install*) ;; *) exit 0;; esac
echo "$(basename "$0") $*" >> "$(dirname "$0")/calls"
case "$*" in *slow*) while [ -e "$(dirname "$0")/hold" ]; do sleep 0.05; done;; esac
case "$*" in *absent*) echo "ERROR: No matching distribution found for absent"; exit 1;; esac
"""


class Installers:
    """One that gets `slow` waits while `hold` is there, and one that gets `absent` fails."""

    def __init__(self, cli):
        (folder := cli.folder / "bin").mkdir()
        for name in ("npm", "python3"):
            (folder / name).write_text(_INSTALLER)
            (folder / name).chmod(0o755)
        self.hold, self._calls = folder / "hold", folder / "calls"
        self._calls.touch()
        self._seen = 0
        cli.env["PATH"] = f"{folder}:{os.environ['PATH']}"

    def called(self):
        """Which were called since this was last asked."""
        # Emptying the file instead would lose a call that comes just after the reading.
        lines = self._calls.read_text().splitlines()[self._seen :]
        self._seen += len(lines)
        return {line.split()[0] for line in lines}

"""Has a pattern applied by a process of its own, since no thread of ours could be stopped.

RE2 would need no process, but it has no wheels for musl or 32-bit ARM, and no look-arounds.
"""

import json
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from cronledger.runtime.linux import create_memory_file

MOST_GISTS = 10_000  # the scanner stops after one more
NO_PATTERN_STATUS = 3


class Scan(NamedTuple):
    status: int  # the scanner's, as Popen gives it
    printed: list[str]


def scan(pattern: str, output: Iterable[bytes]) -> Scan:
    """Runs the scanner on the output to its end. What it found before being killed is kept."""
    with open(create_memory_file("matches"), "rb") as answer:
        with (
            suppress(BrokenPipeError),
            subprocess.Popen(
                [sys.executable, "-P", "-m", "cronledger.runtime.fail_on.scanner"],
                stdin=subprocess.PIPE,
                stdout=answer,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for the run
            ) as scanner,
        ):
            assert scanner.stdin
            scanner.stdin.write(f"{json.dumps(pattern)}\n".encode())
            scanner.stdin.writelines(output)
        answer.seek(0)
        return Scan(scanner.wait(), answer.read().decode(errors="replace").split("\n")[:-1])

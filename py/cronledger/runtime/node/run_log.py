"""One run's pipe and log file.

A process writes to a pipe, never to its log: `echo > /dev/stderr` would truncate a file.
"""

import fcntl
import os
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, NamedTuple

from cronledger.runtime.fail_on.check import OutputCheck
from cronledger.runtime.masking.masker import Masker
from cronledger.runtime.masking.matcher import Matcher
from cronledger.runtime.node.disk_reserve import is_nearly_full
from cronledger.runtime.node.limited_output import (
    CheckedOutput,
    LimitedOutput,
)

_TAIL_BYTES = 16 * 1024


class SoFar(NamedTuple):
    """All that a run has printed up to now."""

    size: int  # of the log's file
    end: bytes  # what is past the limit, and not yet in the file


class Log:
    """A run's pipe, and the file into which that is copied with its secrets masked."""

    def __init__(
        self, file: IO[bytes], most_bytes: int, masker: Masker, check: OutputCheck | None = None
    ) -> None:
        self.reading, self.writing = os.pipe()
        os.set_blocking(self.reading, False)
        # A run's user can open /dev/stderr, and no script can read there what a hook writes.
        os.fchmod(self.writing, 0o222)
        self.is_written = False  # all that came before the run ended
        self.is_being_copied = threading.Event()
        self.bytes_read = 0
        self.tail = b""  # the last of what was written, and so masked
        self.masker, self.check = masker, check
        self._file, self._most_bytes = file, most_bytes
        self._to_file = (
            CheckedOutput(self._write, most_bytes, masker, check)
            if check
            else LimitedOutput(self._write, most_bytes, masker)
        )
        self._outputs = [self._to_file]

    def _write(self, masked: bytes) -> int:
        self.tail = (self.tail + masked[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        return self._file.write(masked)

    def show_unmasked(self, show: Callable[[bytes], None]) -> None:
        def write(data: bytes) -> int:
            show(data)
            return len(data)

        self._outputs.insert(0, LimitedOutput(write, self._most_bytes, Masker(Matcher)))

    def copy(self) -> bool:
        """Copies all that is in the pipe, and returns whether more may come."""
        try:
            data = os.read(self.reading, fcntl.fcntl(self.reading, fcntl.F_GETPIPE_SZ))
        except BlockingIOError:
            return True
        self.bytes_read += len(data)
        if data and self._to_file.room > 0 and is_nearly_full(self._file.fileno()):
            self._to_file.run_out_of_disk()
        for output in self._outputs:
            output.add(data)
        return bool(data)

    def write_held(self) -> None:
        self._to_file.write_held()

    def so_far(self) -> SoFar:
        self.copy()
        end = self._to_file.masked_end()
        return SoFar(os.fstat(self._file.fileno()).st_size, end)

    def write_end(self) -> None:
        for output in self._outputs:
            output.write_end()
        self.is_written = True

    def close(self) -> None:
        self.write_held()
        os.close(self.reading)
        with suppress(OSError):
            self._file.close()

    def abandon(self) -> None:
        """Closes the log, and has `cat` drain the pipe so that no writer dies of SIGPIPE."""
        os.set_blocking(self.reading, True)
        quiet = subprocess.DEVNULL
        with suppress(OSError):
            subprocess.Popen(
                ["cat"],
                cwd="/",
                stdin=self.reading,
                stdout=quiet,
                stderr=quiet,
                start_new_session=True,
            )
        self.close()

"""Copies what runs print into their logs, on one thread, within a limit and the disk's reserve.

A process writes to a pipe, never to its log: `echo > /dev/stderr` would truncate a file.
"""

import fcntl
import os
import select
import subprocess
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from cronledger.runtime.node.disk_reserve import is_nearly_full
from cronledger.runtime.wakeup import Wakeup

_LONGEST_END = 1024 * 1024
_END_ON_A_FULL_DISK = 4096
_MOST_LINGERING = 100


class Log:
    """Output is written as it comes. Past the limit, its last part is held until the run ends."""

    def __init__(self, file: IO[bytes], most_bytes: int, user_id: int | None) -> None:
        self.reading, self.writing = os.pipe()
        os.set_blocking(self.reading, False)
        if user_id is not None:
            os.fchown(self.writing, user_id, -1)  # or it could not open /dev/stderr
        self.is_written = False  # all that came before the run ended
        self._file, self._end, self._dropped = file, bytearray(), 0
        self._end_bytes = min(most_bytes // 2, _LONGEST_END)
        self._room = most_bytes - self._end_bytes - 200  # and a line between the two
        self._why = "the log is over its limit"

    def copy(self) -> bool:
        """All that is in the pipe. Returns whether more may come."""
        try:
            data = os.read(self.reading, fcntl.fcntl(self.reading, fcntl.F_GETPIPE_SZ))
        except BlockingIOError:
            return True
        if data and self._room > 0 and is_nearly_full(self._file.fileno()):
            self._run_out_of_disk()
        written = self._write(data[: self._room]) if self._room > 0 else 0
        self._room -= written
        self._end += data[written:]
        if (excess := len(self._end) - self._end_bytes) > 0:
            del self._end[:excess]
            self._dropped += excess
        return bool(data)

    def write_end(self) -> None:
        if self._dropped:
            self._write(f"\n[cronledger: {self._dropped:,} bytes left out: {self._why}]\n".encode())
        self._write(bytes(self._end))
        self._end, self._dropped, self.is_written = bytearray(), 0, True
        if self._room <= 0:  # what the run left in the background gets no second end
            self._end_bytes = 0

    def close(self) -> None:
        os.close(self.reading)
        with suppress(OSError):
            self._file.close()

    def abandon(self) -> None:
        """What still writes to the pipe would die of SIGPIPE if nothing read it."""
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

    def _run_out_of_disk(self) -> None:
        self._room, self._why = 0, "the disk is nearly full"
        self._end_bytes = min(self._end_bytes, _END_ON_A_FULL_DISK)

    def _write(self, data: bytes) -> int:
        try:
            written = self._file.write(data) if data else 0
        except OSError:
            written = 0
        if written < len(data):
            self._run_out_of_disk()
        return written


class LogWriter:
    def __init__(self, on_written: Callable[[], None]) -> None:
        self._on_written, self._wakeup = on_written, Wakeup()
        self._asked: deque[Callable[[], None]] = deque()
        self._logs: dict[int, Log] = {}  # by the pipe's descriptor
        self._poll = select.poll()
        self._poll.register(self._wakeup.read_fd, select.POLLIN)
        self.is_closed = False
        threading.Thread(target=self._work, daemon=True).start()

    def add(self, log: Log) -> None:
        self._ask(lambda: self._add(log))

    def finish(self, log: Log) -> None:
        """Its run has ended. What that left in the background may go on writing."""
        os.close(log.writing)
        self._ask(lambda: self._finish(log))

    def afterwards(self, act: Callable[[], None]) -> None:
        """Once the logs that were finished so far are written. It must not wait."""
        self._ask(act)

    def close(self) -> None:
        self._ask(self._close)

    def _ask(self, work: Callable[[], None]) -> None:
        self._asked.append(work)
        self._wakeup.wake()

    def _work(self) -> None:
        while not self.is_closed:
            for descriptor, _ in self._poll.poll():
                if descriptor in self._logs and not self._logs[descriptor].copy():
                    self._end(self._logs[descriptor])
            self._wakeup.wait(0)
            while self._asked:
                self._asked.popleft()()

    def _add(self, log: Log) -> None:
        self._logs[log.reading] = log
        self._poll.register(log.reading, select.POLLIN)

    def _finish(self, log: Log) -> None:
        if not log.is_written:
            # The first read empties the pipe. The second tells whether it still has a writer.
            if log.copy() and log.copy():
                log.write_end()
            else:
                self._end(log)
        lingering = [each for each in self._logs.values() if each.is_written]
        for each in lingering[:-_MOST_LINGERING]:
            self._forget(each).abandon()
        self._on_written()

    def _end(self, log: Log) -> None:
        if not log.is_written:
            log.write_end()
        self._forget(log).close()

    def _forget(self, log: Log) -> Log:
        self._poll.unregister(log.reading)
        return self._logs.pop(log.reading)

    def _close(self) -> None:
        for log in list(self._logs.values()):
            self._forget(log).abandon()
        self.is_closed = True

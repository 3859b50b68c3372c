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
from queue import Empty, SimpleQueue
from typing import IO, NamedTuple

from cronledger.runtime.fail_on.check import OutputCheck
from cronledger.runtime.masking.accounts import without_marks
from cronledger.runtime.masking.masker import Masker
from cronledger.runtime.masking.matcher import Matcher
from cronledger.runtime.node.disk_reserve import is_nearly_full
from cronledger.runtime.wakeup import Wakeup, uptime

_LONGEST_END = 1024 * 1024
_END_ON_A_FULL_DISK = 4096
_TAIL_BYTES = 16 * 1024
_MOST_LINGERING = 100
_TRICKLE_BYTES, _GATHER_SECONDS = 16 * 1024, 0.002
_PAUSE_SECONDS = 0.1  # after which a last letter or two no longer wait for the rest of a secret


class _LimitedOutput:
    """Writes output as it comes. Past the limit, it holds the last part until the run ends."""

    def __init__(self, write: Callable[[bytes], int], most_bytes: int, masker: Masker) -> None:
        self._write_some, self._masker = write, masker
        self._end, self._dropped = bytearray(), 0
        self._end_bytes = min(most_bytes // 2, _LONGEST_END)
        self.room = most_bytes - self._end_bytes - 200  # and a line between the two
        self._why = "the log is over its limit"

    def add(self, data: bytes) -> None:
        """Writes or holds the data. What is held is masked at the end, when most is dropped."""
        if self.room > 0:
            self._write_masked(self._masker.feed(data))
        else:
            self._keep(self._masker.take_held() + data)

    def write_held(self) -> None:
        if self.room > 0:
            self._write_masked(self._masker.flush())

    def masked_end(self) -> bytes:
        """Returns what would be added to the log if the run ended now."""
        self.write_held()
        end, self._end = bytes(self._end) + self._masker.take_held(), bytearray()
        self._keep(self._masker.flush(end))  # a label may be longer than its secret
        gap = f"\n[cronledger: {self._dropped:,} bytes left out: {self._why}]\n"
        return (gap.encode() if self._dropped else b"") + self._end

    def write_end(self) -> None:
        self._write(self.masked_end())
        self._end, self._dropped = bytearray(), 0
        if self.room <= 0:  # what the run left in the background gets no second end
            self._end_bytes = 0

    def run_out_of_disk(self) -> None:
        self.room, self._why = 0, "the disk is nearly full"
        self._end_bytes = min(self._end_bytes, _END_ON_A_FULL_DISK)

    def _write_masked(self, data: bytes) -> None:
        written = self._write(data[: self.room])
        self.room -= written
        self._keep(data[written:])

    def _keep(self, data: bytes) -> None:
        self._end += data
        if (excess := len(self._end) - self._end_bytes) > 0:
            del self._end[:excess]
            self._dropped += excess

    def _write(self, data: bytes) -> int:
        try:
            written = self._write_some(data) if data else 0
        except OSError:
            written = 0
        if written < len(data):
            self.run_out_of_disk()
        return written


class SoFar(NamedTuple):
    """All that a run has printed up to now."""

    size: int  # of the log's file
    end: bytes  # what is past the limit, and not yet in the file


class _CheckedOutput(_LimitedOutput):
    """Also feeds a fail-on check, which needs even what is past the limit masked at once."""

    def __init__(
        self, write: Callable[[bytes], int], most_bytes: int, masker: Masker, check: OutputCheck
    ) -> None:
        super().__init__(write, most_bytes, Masker(Matcher))
        self._first_masker, self._check = masker, check
        masker.marks_accounts = True

    def add(self, data: bytes) -> None:
        if self.room > 0 or self._end_bytes:
            self._pass_on(self._first_masker.feed(data))

    def write_held(self) -> None:
        self._pass_on(self._first_masker.flush())

    def write_end(self) -> None:
        self.write_held()
        super().add(self._check.note.encode())
        super().write_end()

    def _pass_on(self, masked: bytes) -> None:
        self._check.feed(masked)
        super().add(without_marks(masked))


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
            _CheckedOutput(self._write, most_bytes, masker, check)
            if check
            else _LimitedOutput(self._write, most_bytes, masker)
        )
        self._outputs = [self._to_file]

    def _write(self, masked: bytes) -> int:
        self.tail = (self.tail + masked[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        return self._file.write(masked)

    def show_unmasked(self, show: Callable[[bytes], None]) -> None:
        def write(data: bytes) -> int:
            show(data)
            return len(data)

        self._outputs.insert(0, _LimitedOutput(write, self._most_bytes, Masker(Matcher)))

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


class LogWriter:
    def __init__(self, on_written: Callable[[], None]) -> None:
        self._on_written, self._wakeup = on_written, Wakeup()
        self._asked: deque[Callable[[], None]] = deque()
        self._logs: dict[int, Log] = {}  # by the pipe's descriptor
        self._poll = select.poll()
        self._poll.register(self._wakeup.read_fd, select.POLLIN)
        self._write_held_at: dict[Log, float] = {}
        self._awaiting_check: set[Log] = set()  # their runs have ended
        self.terminal: Callable[[bytes], None] | None = None  # gets all output, and must not wait
        self.is_closed = False
        threading.Thread(target=self._work, daemon=True).start()

    def add(self, log: Log) -> None:
        if self.terminal:
            log.show_unmasked(self.terminal)
        if log.check:
            log.check.on_progress = lambda: self._ask(lambda: self._follow_check(log))
        self._ask(lambda: self._add(log))

    def finish(self, log: Log) -> None:
        """Completes the log of a run that has ended. Its background processes may go on writing."""
        if check := log.check:
            self._ask(lambda: self._end_check(log, check))
        else:
            self._let_go(log)

    def catch_up(self, log: Log, seconds: float) -> SoFar | None:
        """Waits until the pipe's content is in the log. Returns None if that takes too long."""
        answer: SimpleQueue[SoFar | None] = SimpleQueue()
        log.is_being_copied.wait(seconds)  # a process is started before its log is added
        self._ask(lambda: answer.put(log.so_far() if log in self._logs.values() else None))
        with suppress(Empty):
            return answer.get(timeout=seconds)
        return None

    def afterwards(self, act: Callable[[], None]) -> None:
        """Calls `act`, which must not wait, once the logs that are finished have been written."""
        self._ask(act)

    def close(self) -> None:
        self._ask(self._close)

    def _ask(self, work: Callable[[], None]) -> None:
        self._asked.append(work)
        self._wakeup.wake()

    def _let_go(self, log: Log) -> None:
        os.close(log.writing)
        self._ask(lambda: self._finish(log))

    def _end_check(self, log: Log, check: OutputCheck) -> None:
        """Tells the check that the output has ended.

        The log stays open until the check is over, for its note.
        """
        log.copy()
        log.write_held()
        self._awaiting_check.add(log)
        check.end()
        self._follow_check(log)

    def _follow_check(self, log: Log) -> None:
        """Pauses the reading of a pipe while its check is behind, so that only that run waits."""
        if log.check and self._logs.get(log.reading) is log:
            self._poll.modify(log.reading, 0 if log.check.is_behind else select.POLLIN)
            if log.check.findings and log in self._awaiting_check:
                self._awaiting_check.remove(log)
                self._let_go(log)

    def _work(self) -> None:
        while not self.is_closed:
            patience_ms = _PAUSE_SECONDS * 1000 if self._write_held_at else None
            ready, polled_at = self._poll.poll(patience_ms), uptime()
            sizes = [self._copy(self._logs[each]) for each, _ in ready if each in self._logs]
            for log, due_at in list(self._write_held_at.items()):
                if due_at <= polled_at:
                    del self._write_held_at[log]
                    log.write_held()
            # A chatty run writes line by line, and each reading has a cost of its own.
            is_a_trickle = bool(sizes) and max(sizes) < _TRICKLE_BYTES
            self._wakeup.wait(_GATHER_SECONDS if is_a_trickle else 0)
            while self._asked:
                self._asked.popleft()()

    def _copy(self, log: Log) -> int:
        """Copies from one pipe, and returns how many bytes it read."""
        self._write_held_at.pop(log, None)
        before = log.bytes_read
        if not log.copy():
            self._end(log)
        elif log.masker.holds_little:
            self._write_held_at[log] = uptime() + _PAUSE_SECONDS
        self._follow_check(log)
        return log.bytes_read - before

    def _add(self, log: Log) -> None:
        self._logs[log.reading] = log
        self._poll.register(log.reading, select.POLLIN)
        log.is_being_copied.set()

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
        self._write_held_at.pop(log, None)
        return self._logs.pop(log.reading)

    def _close(self) -> None:
        for log in list(self._logs.values()):
            self._forget(log).abandon()
        self.is_closed = True

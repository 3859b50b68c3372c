"""The thread that copies what all runs print into their logs."""

import os
import select
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from cronledger.runtime.fail_on.check import OutputCheck
from cronledger.runtime.node.run_log import Log, SoFar
from cronledger.runtime.wakeup import Wakeup, uptime

_MOST_LINGERING = 100
_TRICKLE_BYTES, _GATHER_SECONDS = 16 * 1024, 0.002
_PAUSE_SECONDS = 0.1  # after which a last letter or two no longer wait for the rest of a secret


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
            self._close_pipe(log)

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

    def _close_pipe(self, log: Log) -> None:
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
                self._close_pipe(log)

    def _work(self) -> None:
        while not self.is_closed:
            timeout_ms = _PAUSE_SECONDS * 1000 if self._write_held_at else None
            ready, polled_at = self._poll.poll(timeout_ms), uptime()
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

"""A node's threads. The main one supervises; another talks to the store and starts processes."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from cronledger.runtime.launch.descriptors import raise_limit_on_open_files
from cronledger.runtime.launch.job import Ending
from cronledger.runtime.launch.start_failures import start_failure_of
from cronledger.runtime.node.log_writer import LogWriter
from cronledger.runtime.node.supervisor import Supervisor
from cronledger.runtime.wakeup import Signals, Wakeup, uptime

_LAST_REPORT_SECONDS = 5


class Node:
    def __init__(self, name: str, stop_reason: str) -> None:
        raise_limit_on_open_files()
        self.name, self.stop_as = name, Ending("cancelled", stop_reason)
        self._wakeup, self.work_wakeup = Wakeup(), Wakeup()
        self._signals = Signals(self._wakeup)
        self.supervisor = Supervisor(self._wakeup)
        self.logs = LogWriter(on_written=self.work_wakeup.wake)
        self.is_over = False  # the worker must end, whatever it has not yet reported
        self._failure: BaseException | None = None

    @property
    def is_stopping(self) -> bool:
        return self._signals.stopping

    def fail(self, failure: BaseException) -> None:
        """Has `run` stop every process and then raise this failure."""
        self._failure = self._failure or failure
        self._signals.stopping = True
        self._wakeup.wake()

    def tell_of_failed_start(self, error: Exception, open_log: Callable[[], IO[bytes]]) -> Ending:
        """Writes why a run did not start to its log and the terminal. Returns its ending."""
        failure = start_failure_of(error)
        line = f"cronledger: {failure.sentence}\n".encode(errors="replace")
        if self.logs.terminal:
            self.logs.terminal(line)
        with suppress(OSError), open_log() as log:
            log.write(line)
        return Ending("failed", failure.reason)

    def run(
        self, work: Callable[[], None], check_health: Callable[[], None] = lambda: None
    ) -> bool:
        """Runs `work` on a thread, and supervises until it and every process have ended.

        Returns False if the work had to be abandoned. `check_health` is called at least once a
        second, and must not wait.
        """
        is_working, leave_at = True, None

        def worker() -> None:
            nonlocal is_working
            try:
                work()
            except BaseException as error:
                self.fail(error)
            is_working = False
            self._wakeup.wake()

        threading.Thread(target=worker, daemon=True).start()
        while is_working or self.supervisor.is_busy:
            pause = self.supervisor.watch(self.stop_as if self.is_stopping else None)
            check_health()
            if self.is_stopping and not self.supervisor.is_busy:
                leave_at = leave_at or uptime() + _LAST_REPORT_SECONDS
                if not is_working or uptime() >= leave_at:
                    break
                self.work_wakeup.wake()
            self._wakeup.wait(pause)
        self.is_over = True
        self.logs.close()
        leave_at = uptime() + 1
        while not self.logs.is_closed and uptime() < leave_at:
            self._wakeup.wait(0.005)
        if self._failure:
            raise self._failure
        return not is_working

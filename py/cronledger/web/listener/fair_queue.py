"""Threads that take waiting work from each source in turn, so that none can crowd out another."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from cronledger.web.listener.connection import Connection


@dataclass(order=True)
class _Job:
    is_ordinary: bool
    round: int
    arrival: int
    connection: Connection = field(compare=False)
    work: Callable[[], None] = field(compare=False)


class FairQueue:
    def __init__(self, threads: int) -> None:
        self._waiting: list[_Job] = []
        self._changed, self._arrivals, self._round = threading.Condition(), count(), 0
        for _ in range(threads):
            threading.Thread(target=self._work, daemon=True).start()

    def add(
        self, connection: Connection, work: Callable[[], None], *, goes_first: bool = False
    ) -> None:
        with self._changed:
            own = (each for each in self._waiting if each.connection.source == connection.source)
            its_round = max((each.round + 1 for each in own), default=self._round)
            job = _Job(not goes_first, its_round, next(self._arrivals), connection, work)
            self._waiting.append(job)
            self._changed.notify()

    def take_out_beyond(self, most: int) -> Connection | None:
        """Removes and returns the last in line, if more than `most` are waiting."""
        with self._changed:
            if len(self._waiting) <= most:
                return None
            self._waiting.remove(last := max(self._waiting))
            return last.connection

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                self._waiting.remove(job := min(self._waiting))
                if job.is_ordinary:
                    self._round = job.round
            try:
                job.work()
            except Exception:  # not even an error could be answered, as when memory is short
                with suppress(Exception):
                    job.connection.in_the_loop(job.connection.handle_close)

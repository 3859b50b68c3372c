"""Watches a node's processes: their ends, their time limits, and their leases.

It runs on the main thread, and waits for nothing: not the store, a pipe, a terminal or a disk.
Other threads start the processes, and hand them over.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from cronledger.runtime.launch.guardian import Guardian
from cronledger.runtime.launch.job import Ending, Job
from cronledger.runtime.launch.staged_job import StagedJob
from cronledger.runtime.wakeup import Wakeup, uptime

# These count from the last renewal. Another node may start the task after 60 seconds.
_GIVE_UP_SECONDS, _GIVE_UP_GRACE_SECONDS, _GUARDIAN_SECONDS = 50, 5, 57


@dataclass(eq=False)
class Watched:
    job: Job | StagedJob
    is_exclusive: bool  # no second copy of its task may live beside it
    on_end: Callable[[Ending], None]  # must not wait
    stop_as: Ending | None = None  # any thread may ask


class Supervisor:
    def __init__(self, wakeup: Wakeup) -> None:
        self._wakeup = wakeup
        self._arriving: deque[Watched] = deque()
        self._watched: list[Watched] = []
        self._guardian: Guardian | None = None
        # None where being kept out of the store loses no run, as on SQLite.
        self.leases_renewed_at: float | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._arriving or self._watched)

    def prepare(self, mark: str) -> None:
        """Tells the guardian the mark of a run that this thread is about to start."""
        if not (self._guardian and self._guardian.is_alive):
            former, self._guardian = self._guardian, Guardian()
            if former:
                former.close()
        self._guardian.expect(mark)

    def forget(self, mark: str) -> None:
        """Withdraws the mark of a run that has ended, so that its background processes live on."""
        if self._guardian:
            self._guardian.forget(mark)

    def add(self, watched: Watched) -> None:
        self._arriving.append(watched)
        self._wakeup.wake()

    def stop(self, watched: Watched, ending: Ending) -> None:
        if not watched.stop_as:
            watched.stop_as = ending
            self._wakeup.wake()

    def watch(self, stop_all_as: Ending | None) -> float:
        """Stops and reaps the jobs, and returns how long to sleep unless a child ends."""
        was_busy = self.is_busy
        while self._arriving:
            self._watched.append(self._arriving[0])
            self._arriving.popleft()
        renewed_at = self.leases_renewed_at
        unrenewed = 0 if renewed_at is None else uptime() - renewed_at
        for each in list(self._watched):
            if each.is_exclusive and unrenewed >= _GIVE_UP_SECONDS:
                each.job.stop(Ending("lost", "lease_not_renewed"), _GIVE_UP_GRACE_SECONDS)
            elif stop_as := each.stop_as or stop_all_as:
                each.job.stop(stop_as)
            if ending := each.job.poll():
                each.on_end(ending)
                self._watched.remove(each)
        if was_busy and self._guardian:
            self._guardian.tell(
                [each.job.group for each in self._watched],
                [each.job.group for each in self._watched if each.is_exclusive],
                int(min(_GUARDIAN_SECONDS - unrenewed, _GIVE_UP_SECONDS)),
            )
        return min([1, *(each.job.seconds_to_next_look for each in self._watched)])

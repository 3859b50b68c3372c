"""Several jobs in turn, which the supervisor watches as one."""

import threading
from collections.abc import Generator

from cronledger.runtime.launch.job import GRACE_SECONDS, Ending, Job

Stages = Generator[Job, Ending, Ending]


class StagedJob:
    """Runs jobs in turn, and is watched like one.

    A thread starts each later job, as that may wait.
    """

    def __init__(self, stages: Stages) -> None:
        self._stages, self._job = stages, next(stages)
        self._starter: threading.Thread | None = None
        self._ending: Ending | None = None
        self._stopped_as: tuple[Ending, float] | None = None

    @property
    def group(self) -> int:
        return self._job.group

    @property
    def seconds_to_next_look(self) -> float:
        return 0.001 if self._starter else self._job.seconds_to_next_look

    def stop(self, ending: Ending, grace: float = GRACE_SECONDS) -> None:
        self._stopped_as = self._stopped_as or (ending, grace)
        if not self._starter:
            self._job.stop(*self._stopped_as)

    def poll(self) -> Ending | None:
        if self._starter and self._starter.is_alive():
            return None
        self._starter = None
        if self._ending:
            return self._ending
        if self._stopped_as:
            self._job.stop(*self._stopped_as)
        if ending := self._job.poll():
            self._starter = threading.Thread(target=self._go_on, args=(ending,), daemon=True)
            self._starter.start()
        return None

    def _go_on(self, ending: Ending) -> None:
        try:
            self._job = self._stages.send(ending)
        except StopIteration as end:
            self._ending = end.value
        except BaseException:
            self._ending = Ending("failed", "start_failed")
            raise

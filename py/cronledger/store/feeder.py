"""Let the database work on one chunk while the caller prepares the next.

With a core to spare, publishing 10,000 tasks takes up to 1.25 times as long without this.
"""

import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

# The writer needs the interpreter's lock between two statements. By default it would wait 5 ms for
# it each time, and the database would stand idle.
_SWITCH_SECONDS = 0.0001


class Feeder:
    """Writes one chunk at a time in a thread. Nothing else may use the store meanwhile."""

    def __enter__(self) -> Self:
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._under_way: Future[None] | None = None
        self._usual_switch_seconds = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        return self

    def submit(self, write_chunk: Callable[[], None]) -> None:
        """Starts writing a chunk once the one before has ended, and raises that one's refusal."""
        if self._under_way:
            self._under_way.result()
        self._under_way = self._worker.submit(write_chunk)

    def __exit__(self, error_type: object, *_: object) -> None:
        self._worker.shutdown()
        sys.setswitchinterval(self._usual_switch_seconds)
        if self._under_way and not error_type:
            self._under_way.result()

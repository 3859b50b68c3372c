"""Writing lines to a pipe or a file that may block."""

import select
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from cronledger.runtime.wakeup import Wakeup, uptime


class BackgroundWriter:
    """Delivers texts on a thread of its own. The sender never waits, and never fails."""

    def __init__(self, deliver: Callable[[str], None], most_waiting: int) -> None:
        self._deliver, self._wakeup = deliver, Wakeup()
        self._waiting: deque[str] = deque(maxlen=most_waiting)  # the oldest are dropped
        self._is_delivering = False
        threading.Thread(target=self._work, daemon=True).start()

    def send(self, text: str) -> None:
        self._waiting.append(text)
        self._wakeup.wake()

    def finish(self, seconds: float) -> None:
        deadline = uptime() + seconds
        while (self._waiting or self._is_delivering) and uptime() < deadline:
            select.select([], [], [], 0.01)

    def _work(self) -> None:
        while True:
            self._wakeup.wait()
            self._is_delivering = True
            while self._waiting:
                with suppress(OSError):
                    self._deliver(self._waiting.popleft())
            self._is_delivering = False

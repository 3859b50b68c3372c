"""How a node's threads sleep, and wake each other."""

import os
import select
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress


def uptime() -> float:
    """Seconds that no setting of the clock moves, and that go on while the machine sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Bell:
    """A pipe, so that a signal can ring it too, and so that it can be polled beside others."""

    def __init__(self) -> None:
        self.heard, self.rope = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._poll = select.poll()
        self._poll.register(self.heard, select.POLLIN)

    def ring(self) -> None:
        with suppress(BlockingIOError):
            os.write(self.rope, b".")

    def wait(self, seconds: float | None = None) -> None:
        if self._poll.poll(None if seconds is None else max(seconds, 0) * 1000):
            os.read(self.heard, 4096)


class Signals:
    """Rings a bell when a child ends, or when we are told to stop."""

    def __init__(self, bell: Bell) -> None:
        self.stopping = False
        signal.set_wakeup_fd(bell.rope, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            # One that is ignored, as by nohup, stays so.
            if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._stop)

    def _stop(self, *_: object) -> None:
        self.stopping = True


class Messenger:
    """Delivers texts on a thread of its own. The sender never waits, and never fails."""

    def __init__(self, deliver: Callable[[str], None], most_waiting: int) -> None:
        self._deliver, self._bell = deliver, Bell()
        self._waiting: deque[str] = deque(maxlen=most_waiting)  # the oldest give way
        self._is_delivering = False
        threading.Thread(target=self._work, daemon=True).start()

    def send(self, text: str) -> None:
        self._waiting.append(text)
        self._bell.ring()

    def finish(self, seconds: float) -> None:
        deadline = uptime() + seconds
        while (self._waiting or self._is_delivering) and uptime() < deadline:
            select.select([], [], [], 0.01)

    def _work(self) -> None:
        while True:
            self._bell.wait()
            self._is_delivering = True
            while self._waiting:
                with suppress(OSError):
                    self._deliver(self._waiting.popleft())
            self._is_delivering = False

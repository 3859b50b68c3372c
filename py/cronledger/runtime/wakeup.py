"""How a node's threads sleep, and wake each other."""

import os
import select
import signal
import time
from contextlib import suppress


def uptime() -> float:
    """Returns seconds since boot, which include sleep and ignore any setting of the clock."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Wakeup:
    """Lets a thread sleep until another wakes it.

    It is a pipe, so that a signal can write to it and it can be polled beside other descriptors.
    """

    def __init__(self) -> None:
        self.read_fd, self.write_fd = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    def wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self.write_fd, b".")

    def wait(self, seconds: float | None = None, *others: int) -> bool:
        """Sleeps, and returns whether it was woken.

        It also ends when one of `others` is readable.
        """
        poll = select.poll()
        for descriptor in (self.read_fd, *others):
            poll.register(descriptor, select.POLLIN)
        ready = dict(poll.poll(None if seconds is None else max(seconds, 0) * 1000))
        return self.read_fd in ready and bool(os.read(self.read_fd, 4096))


class Signals:
    """Wakes a thread when a child ends, or when we are told to stop."""

    def __init__(self, wakeup: Wakeup) -> None:
        self.stopping = False
        signal.set_wakeup_fd(wakeup.write_fd, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            # One that is ignored, as by nohup, stays so.
            if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._stop)

    def _stop(self, *_: object) -> None:
        self.stopping = True

"""Shows a foreground run's output from a thread of its own, since a pager may wait."""

import threading
from collections import deque
from collections.abc import Callable

from cronledger.runtime.node.threads import Node
from cronledger.runtime.wakeup import Wakeup, uptime

_LOOK_SECONDS = 0.1

_PIECES_AT_ONCE = 64


class TerminalWriter:
    def __init__(self, show: Callable[[bytes], None], node: Node) -> None:
        self._show, self._node = show, node
        self._waiting: deque[bytes] = deque()  # no more than a log's limit
        node.logs.terminal = self._waiting.append
        self._wakeup, self._done_wakeup = Wakeup(), Wakeup()
        self._is_done = False
        self._failure: OSError | None = None
        threading.Thread(target=self._work, daemon=True).start()

    def finish(self) -> None:
        """Waits until the reader has all the output, or for a second if we were told to stop."""
        self._wakeup.wake()
        leave_at = None
        while not self._is_done and (leave_at is None or uptime() < leave_at):
            self._done_wakeup.wait(_LOOK_SECONDS)
            if self._node.is_stopping:
                leave_at = leave_at or uptime() + 1
        if self._failure:
            raise self._failure

    def _work(self) -> None:
        try:
            while True:
                is_last = self._node.is_over
                while count := min(len(self._waiting), _PIECES_AT_ONCE):
                    self._show(b"".join(self._waiting.popleft() for _ in range(count)))
                if is_last:
                    break
                self._wakeup.wait(_LOOK_SECONDS)
        except OSError as error:  # as when the reader has gone
            self._failure = error
            self._node.fail(error)
        self._is_done = True
        self._done_wakeup.wake()

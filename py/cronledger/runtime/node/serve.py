"""`serve`: a supervisor, a worker that may get stuck on the store, and a word when it does."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from cronledger.runtime.node.connection import Session
from cronledger.runtime.node.dispatcher import Dispatcher, Limits
from cronledger.runtime.node.node_problems import Troubles
from cronledger.runtime.node.runner import Site
from cronledger.runtime.node.threads import Node, living_node
from cronledger.runtime.wakeup import Messenger, uptime
from cronledger.store.base import Store

_STUCK_SECONDS, _BREAK_OFF_SECONDS = 5, 30
_MOST_AT_ONCE, _FEWEST_AT_ONCE = 64, 4
_BYTES_FOR_A_RUN = 48 * 1024 * 1024  # about what Node takes
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def default_concurrency() -> int:
    """Most scripts sleep, so it is memory that limits them, and not the processors."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for limit in _MEMORY_LIMITS:  # a container's
        with suppress(OSError, ValueError):
            memory = min(memory, int(Path(limit).read_text()))
    return max(_FEWEST_AT_ONCE, min(_MOST_AT_ONCE, memory // _BYTES_FOR_A_RUN))


class Server:
    def __init__(
        self,
        connect: Callable[[], Store],
        site: Site,
        limits: Limits,
        say: Callable[[str], None],
        on_file_change: Callable[[], None] = lambda: None,
    ) -> None:
        """`say` is called on a thread of its own. If it waits or fails, only lines are lost."""
        self._session = Session(connect, on_file_change)
        self._site, self._limits, self._say = site, limits, say

    def serve(self, first_lines: Iterable[str] = ()) -> None:
        """Until SIGTERM. Then the running tasks are stopped, and recorded."""
        home = self._site.home
        home.create()
        voice = Messenger(self._say, most_waiting=1000)
        for line in first_lines:
            voice.send(line)
        with living_node(home) as name:
            node, troubles = Node(name, stop_reason="shutdown"), Troubles(home, name, voice.send)
            worker = Dispatcher(self._session, self._site, self._limits, node, troubles, voice.send)
            try:
                if not node.run(worker.work, lambda: self._look_in(worker, troubles)):
                    voice.send("The store did not take the last endings. They will count as lost.")
            finally:
                troubles.finish()
                voice.finish(1)

    def _look_in(self, worker: Dispatcher, troubles: Troubles) -> None:
        stuck_for = uptime() - worker.turned_at
        troubles.note("worker", "store_not_answering" if stuck_for > _STUCK_SECONDS else None)
        store = self._session.store
        if store and stuck_for > _BREAK_OFF_SECONDS:
            store.break_off()

"""`serve`: it runs the supervisor and the worker, and reports a worker that is stuck."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from cronledger.model.errors import catalog
from cronledger.runtime.context import NodeContext
from cronledger.runtime.node.background_writer import BackgroundWriter
from cronledger.runtime.node.connection import StoreConnection
from cronledger.runtime.node.dispatcher import Dispatcher, Limits
from cronledger.runtime.node.node_files import living_node
from cronledger.runtime.node.node_problems import NodeProblems
from cronledger.runtime.node.threads import Node
from cronledger.runtime.node.vault_watch import OUT_OF_REACH
from cronledger.store.base import Store
from cronledger.store.pool import Pool

_STUCK_SECONDS, _BREAK_OFF_SECONDS = 5, 30
_MOST_AT_ONCE, _FEWEST_AT_ONCE = 64, 4
_BYTES_FOR_A_RUN = 48 * 1024 * 1024  # about what Node takes
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def default_concurrency() -> int:
    """Returns how many runs fit in memory. Most scripts sleep, so the processors do not count."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for limit in _MEMORY_LIMITS:  # a container's
        with suppress(OSError, ValueError):
            memory = min(memory, int(Path(limit).read_text()))
    return max(_FEWEST_AT_ONCE, min(_MOST_AT_ONCE, memory // _BYTES_FOR_A_RUN))


class Server:
    def __init__(
        self,
        connect: Callable[[], Store],
        node_context: NodeContext,
        limits: Limits,
        say: Callable[[str], None],
        pool: Pool,
        listener_problems: Callable[[], Mapping[str, str | None]] = dict,
        set_readiness: Callable[[bool], None] = lambda _: None,
    ) -> None:
        """`say` is called on a thread of its own. If it waits or fails, only lines are lost."""
        self._connection = StoreConnection(connect, pool)
        self._node_context, self._limits, self._say = node_context, limits, say
        self._listener_problems, self._set_readiness = listener_problems, set_readiness

    def serve(self, first_lines: Iterable[str] = ()) -> None:
        """Serves until SIGTERM, and then stops the running tasks and records their ends."""
        home = self._node_context.home
        home.create()
        catalog.read_files()  # now, since a node in trouble may be unable to open a file
        log = BackgroundWriter(self._say, most_waiting=1000)
        for line in first_lines:
            log.send(line)
        with living_node(home) as name:
            node = Node(name, stop_reason="shutdown")
            problems = NodeProblems(home, name, log.send)
            worker = Dispatcher(
                self._connection, self._node_context, self._limits, node, problems, log.send
            )
            try:
                if not node.run(worker.work, lambda: self._check_health(worker, problems)):
                    log.send("The store did not take the last endings. They will count as lost.")
            finally:
                problems.finish()
                log.finish(1)

    def _check_health(self, worker: Dispatcher, problems: NodeProblems) -> None:
        stuck_for = worker.stuck_seconds
        problems.note("worker", "store_not_answering" if stuck_for > _STUCK_SECONDS else None)
        for topic, code in self._listener_problems().items():
            problems.note(topic, code)
        self._set_readiness(not any(code.startswith(OUT_OF_REACH) for code in problems.codes))
        store = self._connection.store
        if store and stuck_for > _BREAK_OFF_SECONDS:
            store.break_off()

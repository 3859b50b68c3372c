"""One run in the foreground, with its output passed on unmasked as it comes."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import give_notice
from cronledger.runtime.context import NodeContext
from cronledger.runtime.node.disk_reserve import keep_reserve
from cronledger.runtime.node.node_files import describe, name_of, write_node_file
from cronledger.runtime.node.runner import Runner
from cronledger.runtime.node.threads import Node
from cronledger.runtime.wakeup import Wakeup, uptime
from cronledger.store.base import Row, Store

TICK_SECONDS = 0.1
_PIECES_AT_ONCE = 64
PASSING = ("store_busy", "store_contended", "disk_full")


def run_requested(
    store: Store, node_context: NodeContext, run: Row, show: Callable[[bytes], None]
) -> None:
    """Carries out a run, and returns when it has ended or was settled without a start.

    `show` is called on a thread of its own, so a pager that waits holds up nothing else.
    """
    node = Node(run["node"], stop_reason="stopped")
    keep_reserve(node_context.home)
    with suppress(OSError):
        write_node_file(node_context.home, node.name, describe(name_of(store)))
    store.call("limit_waits")
    follower = Follower(show, node)
    runner = Runner(node_context, node, lambda *_: None, give_notice)
    run_to_its_end(store, node, lambda: _work(store, node, runner, run))
    follower.finish()


def run_to_its_end(store: Store, node: Node, work: Callable[[], None]) -> None:
    if not node.run(work):
        store.break_off()
        Wakeup().wait(2.5)  # for the worker to let go of the connection
        raise Refusal("store_unreachable", cause=Phrase("ending_not_taken"))


def _work(store: Store, node: Node, runner: Runner, run: Row) -> None:
    while not node.is_over:
        try:
            runner.exchange(store)
            ours = runner.follow(store)
            if not (ours or runner.is_busy):
                return
            if node.is_stopping and not runner.is_busy:
                stopped = {"state": "cancelled", "reason": "stopped", "exit_code": None}
                store.call("finish_run", run_id=run["run_id"], node=node.name, **stopped)
            elif not runner.is_busy:
                runner.exchange(store, most=1, shared=False)
                runner.follow(store)
        except Refusal as refusal:
            if refusal.code not in PASSING:
                raise
        node.work_wakeup.wait(TICK_SECONDS)


class Follower:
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
            self._done_wakeup.wait(TICK_SECONDS)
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
                self._wakeup.wait(TICK_SECONDS)
        except OSError as error:  # as when the reader has gone
            self._failure = error
            self._node.fail(error)
        self._is_done = True
        self._done_wakeup.wake()

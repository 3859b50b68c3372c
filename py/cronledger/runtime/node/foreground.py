"""One run in the foreground, with its output passed on unmasked as it comes."""

from collections.abc import Callable
from contextlib import suppress

from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import give_notice
from cronledger.runtime.context import NodeContext
from cronledger.runtime.node.disk_reserve import keep_reserve
from cronledger.runtime.node.node_files import note_store
from cronledger.runtime.node.runner import Runner
from cronledger.runtime.node.terminal_writer import TerminalWriter
from cronledger.runtime.node.threads import Node
from cronledger.runtime.wakeup import Wakeup
from cronledger.store.base import Row, Store

TICK_SECONDS = 0.1
TRANSIENT_CODES = ("store_busy", "store_contended", "disk_full")


def run_requested(
    store: Store, node_context: NodeContext, run: Row, show: Callable[[bytes], None]
) -> None:
    """Carries out a run, and returns when it has ended or was settled without a start.

    `show` is called on a thread of its own, so a pager that waits holds up nothing else.
    """
    node = Node(run["node"], stop_reason="stopped")
    keep_reserve(node_context.home)
    with suppress(OSError):
        note_store(node_context.home, node.name, store)
    store.call("limit_waits")
    terminal = TerminalWriter(show, node)
    runner = Runner(node_context, node, lambda *_: None, give_notice)
    run_to_its_end(store, node, lambda: _work(store, node, runner, run))
    terminal.finish()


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
            if refusal.code not in TRANSIENT_CODES:
                raise
        node.work_wakeup.wait(TICK_SECONDS)

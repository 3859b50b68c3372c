"""One run in the foreground, with its log passed on as it grows."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import IO

from cronledger.runtime.logs import log_path
from cronledger.runtime.node import Signals
from cronledger.runtime.runner import Runner, Site
from cronledger.store.base import Row, Store

_TICK_SECONDS = 0.1


def run_requested(store: Store, site: Site, run: Row, show: Callable[[bytes], None]) -> None:
    """Returns when the run has ended, or has been settled without a start."""
    signals, runner = Signals(), Runner(site, run["node"], lambda *_: None)
    path, log = log_path(site.home, run), None
    with ExitStack() as files:

        def show_more(log: IO[bytes] | None) -> IO[bytes] | None:
            log = log or (files.enter_context(path.open("rb")) if path.exists() else None)
            while log and (data := log.read(65536)):
                show(data)
            return log

        try:
            while (ours := runner.follow(store)) or runner.is_busy:
                if signals.stopping and not runner.is_busy:
                    stopped = {"state": "cancelled", "reason": "stopped", "exit_code": None}
                    store.call("finish_run", run_id=run["run_id"], node=runner.node, **stopped)
                elif signals.stopping:
                    runner.stop_all("stopped")
                elif ours and ours[0]["state"] == "queued":
                    with store.transaction():
                        store.call("start_runs", node=runner.node, most=1, shared=False)
                    runner.follow(store)
                signals.sleep(_TICK_SECONDS if runner.running or ours else 0)
                runner.watch()
                log = show_more(log)
        finally:
            runner.stop_all("stopped")
            while runner.running:
                signals.sleep(_TICK_SECONDS)
                runner.watch()
            runner.report(store)
        show_more(log)

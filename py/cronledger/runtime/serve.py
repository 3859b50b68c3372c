"""The loop of `serve`: admit what is due, start what is queued, and outlast an absent store."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from cronledger.model.refusal import Refusal
from cronledger.runtime.extra import Extras
from cronledger.runtime.job import Ending
from cronledger.runtime.logs import old_logs
from cronledger.runtime.node import Signals, bury_dead_nodes, living_node, mark_as_serving
from cronledger.runtime.runner import Runner, Site
from cronledger.runtime.scheduler import Scheduler
from cronledger.store.base import Row, Store
from cronledger.store.readiness import require_ready

_TICK_SECONDS = 0.25
_RETRY_SECONDS = 1
_ASLEEP_SECONDS = 120
# After so long without the store, leases may have ended. Their nodes get time to reconnect.
_OUTAGE_SECONDS, _REJOIN_SECONDS = 15, 15
_RETENTION_SECONDS = 3600
_PASSING = ("store_busy", "store_contended", "store_unreachable", "store_failed", "disk_full")


class Limits(NamedTuple):
    concurrency: int  # 0 only admits
    keep_ms: int


class Server:
    def __init__(
        self, connect: Callable[[], Store], site: Site, limits: Limits, say: Callable[[str], None]
    ) -> None:
        self._connect, self._site, self._limits, self._say = connect, site, limits, say
        self._session: tuple[Store, Scheduler] | None = None
        self._extras = Extras(site.home, say)
        self._schema_seen: object = None
        self._has_booted, self._trouble = False, ""
        self._ticked_at, self._expire_at = time.time(), 0.0
        self._answered_at, self._start_runs_at = time.monotonic(), 0.0

    def serve(self) -> None:
        """Until SIGTERM. Then the running tasks are stopped, and recorded."""
        signals = Signals()
        self._site.home.create()
        with living_node(self._site.home) as node:
            runner = Runner(self._site, node, self._tell_of)
            try:
                while not signals.stopping:
                    runner.watch()
                    self._extras.watch()
                    signals.sleep(min(self._try_tick(runner), runner.seconds_to_deadline))
            finally:
                self._shut_down(runner, signals)

    def _tell_of(self, run: Row, ending: Ending) -> None:
        detail = ending.reason or f"exit code {ending.exit_code}"
        self._say(f"run {run['run_id']} of {run['task_id']}: {ending.state} ({detail})")

    def _try_tick(self, runner: Runner) -> float:
        """Returns how long to sleep."""
        try:
            pause = self._tick(runner)
        except Refusal as refusal:
            if refusal.code not in _PASSING:
                raise
            if refusal.code != self._trouble:
                self._say(f"{refusal.code}: {refusal.sentence} Trying again.")
            self._trouble, pause = refusal.code, _RETRY_SECONDS
            if refusal.code == "store_unreachable" and self._session:
                self._session[0].connection.close()
                self._session = None
        else:
            if self._trouble:
                self._say("The store is back.")
            self._trouble, self._answered_at = "", time.monotonic()
        self._ticked_at = time.time()
        return pause

    def _tick(self, runner: Runner) -> float:
        store, scheduler = self._session or self._open_session(runner.node)
        pulse = store.call("pulse")
        if pulse["schema_changes"] != self._schema_seen:
            require_ready(store)
            self._schema_seen = pulse["schema_changes"]
        if time.time() - self._ticked_at > _ASLEEP_SECONDS:
            scheduler.was_asleep(pulse["now_ms"])
        if not self._has_booted:
            self._boot(store, runner)

        runner.report(store)
        settled = scheduler.tick(pulse)
        starting = self._is_past_outage() and pulse["has_queue"] and self._limits.concurrency
        if starting:
            room = self._limits.concurrency - len(runner.running)
            with store.transaction():
                store.call("start_runs", node=runner.node, most=room, shared=True)
        if starting or runner.is_busy or self._trouble:
            runner.follow(store)
        if time.monotonic() >= self._expire_at:
            self._expire(store, runner)

        until_due = ((pulse["due_at_ms"] or 0) - pulse["now_ms"]) / 1000
        return 0 if settled else until_due if 0 < until_due < _TICK_SECONDS else _TICK_SECONDS

    def _is_past_outage(self) -> bool:
        now = time.monotonic()
        if self._trouble and now - self._answered_at > _OUTAGE_SECONDS:
            self._start_runs_at = now + _REJOIN_SECONDS
        return now >= self._start_runs_at

    def _open_session(self, node: str) -> tuple[Store, Scheduler]:
        store = self._connect()
        store.call("limit_waits")
        # First, or a node that has just died would make its own absence look like no downtime.
        bury_dead_nodes(self._site.home, store)
        mark_as_serving(self._site.home, node, store)
        self._session, self._schema_seen = (store, Scheduler(store, node)), None
        return self._session

    def _boot(self, store: Store, runner: Runner) -> None:
        node = runner.node
        with store.transaction():
            # A run whose lease has ended is not "still running".
            store.call("start_runs", node=node, most=0, shared=False)
            store.call("admit_boot_runs", node=node)
        self._has_booted = True
        self._say(f"Serving as {node}.")
        if self._limits.concurrency:
            self._extras.start(store, runner)

    def _expire(self, store: Store, runner: Runner) -> None:
        with store.transaction():
            store.call("expire_runs", age_ms=self._limits.keep_ms)
        with suppress(OSError):
            for run_id, path in old_logs(self._site.home, None, self._limits.keep_ms):
                if run_id not in runner.running:
                    path.unlink()
        self._expire_at = time.monotonic() + _RETENTION_SECONDS

    def _shut_down(self, runner: Runner, signals: Signals) -> None:
        runner.stop_all("shutdown")
        self._extras.stop_all()
        while runner.running or self._extras.running:
            signals.sleep(0.05)
            self._extras.watch()
            runner.watch()
        if self._session:
            with self._session[0] as store, suppress(Refusal):  # else their leases will end
                runner.report(store)
                if store.is_server:
                    store.call("leave_schedulers", node=runner.node)

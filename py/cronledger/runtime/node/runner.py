"""Starts the runs that the store gives a node, and reports how they end. On the worker thread."""

import errno
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import IO

from cronledger.model.errors.refusal import Refusal
from cronledger.model.specs import TaskSpec
from cronledger.runtime.context import NodeContext
from cronledger.runtime.fail_on.findings import NOT_APPLIED, Findings
from cronledger.runtime.launch.job import TIMED_OUT_STATUS, Ending
from cronledger.runtime.launch.logs import log_path, open_log
from cronledger.runtime.node.run_log import Log
from cronledger.runtime.node.starts import Starts
from cronledger.runtime.node.supervisor import Watched
from cronledger.runtime.node.threads import Node
from cronledger.runtime.sandbox.launcher import Started
from cronledger.runtime.wakeup import uptime
from cronledger.store.base import Row, Store

RENEW_SECONDS = 3
_FRESH_LEASE_SECONDS = 20
LOG_TIMEOUT_SECONDS = 2
_CHECK_TIMEOUT_SECONDS = 60
_ENDINGS_REMEMBERED = 2000


@dataclass
class _Held:
    """A run, from its start until the store has taken its ending."""

    run: Row
    watched: Watched | None = None
    log: Log | None = None
    started: Started | None = None
    ending: Ending | None = None  # the supervisor sets it
    ended_at: float = 0
    findings: Findings | None = None  # of its pattern, once they are part of the ending
    is_ours: bool = True  # false once the store no longer gives it to this node
    waiting_since: float | None = None  # set while it waits for a checkout

    @property
    def is_ready_to_report(self) -> bool:
        """Whether the run has ended and its log is complete, or the disk has taken too long."""
        has_log = not self.log or self.log.is_written
        is_checked = self.log and self.log.check and not self.log.check.is_dropped
        timeout = _CHECK_TIMEOUT_SECONDS if is_checked else LOG_TIMEOUT_SECONDS
        return bool(self.ending) and (has_log or uptime() > self.ended_at + timeout)


class Runner:
    def __init__(
        self,
        node_context: NodeContext,
        node: Node,
        on_end: Callable[[Row, Ending], None],
        say: Callable[[str], None],
    ) -> None:
        self._node_context, self._node, self._on_end = node_context, node, on_end
        self.starts = Starts(node_context, node, say)
        # By id and admission, since a store that is restored may use an id again.
        self._held: dict[tuple[int, int], _Held] = {}
        # Such a store, or a standby that lagged, may also show a finished run as still running.
        self._reported: dict[tuple[int, int], Ending | None] = {}
        self._renewed_at = self.last_start_at = 0.0

    @property
    def is_busy(self) -> bool:
        return bool(self._held)

    @property
    def is_waiting(self) -> bool:
        """Whether a run waits for a checkout, or an ending for its log or for the store."""
        return any(held.waiting_since or held.ending for held in self._held.values())

    @property
    def renew_at(self) -> float:
        return self._renewed_at + RENEW_SECONDS if self._held else 0

    def renew_soon(self) -> None:
        self._renewed_at = 0

    def exchange(
        self,
        store: Store,
        *,
        most: int | None = None,
        shared: bool = True,
        by_settings: bool = False,
        has_clock_stepped: Callable[[Store], bool] = lambda _: False,
    ) -> None:
        """Reports endings, renews leases, and claims runs up to `most`, in one transaction."""
        if self._node.is_stopping:
            for held in filter(lambda held: held.waiting_since, self._held.values()):
                self._stop(held, self._node.stop_as)
        ended = {key: held for key, held in self._held.items() if held.is_ready_to_report}
        running, now, node = len(self._held) - len(ended), uptime(), self._node.name
        renewing = (running > 0 or most is not None) and now - self._renewed_at >= RENEW_SECONDS
        if not (ended or renewing or most is not None):
            return
        for held in ended.values():
            self._take_findings(held)
            if held.log and held.ending and held.ending.state == "failed":
                self.starts.note_missing_library(store, held.run, held.log)
        with store.transaction():
            for held in ended.values():
                if held.is_ours and held.ending:
                    self._report(store, held.run["run_id"], held.ending, held.findings)
            if renewing:
                store.call("renew_leases", node=node)
            # After a step that nobody has noted yet, every lease may look long ended.
            if most is not None and not has_clock_stepped(store):
                store.call(
                    "start_runs",
                    node=node,
                    most=most - running,
                    shared=shared,
                    by_settings=by_settings,
                )
        for key, held in ended.items():
            self.starts.forget_run(store, held.run, held.started)
            self._reported[key] = self._held.pop(key).ending
            # Both refer back to `held`, and that cycle would keep the run's Envs in memory.
            held.watched = held.started = None
        while len(self._reported) > _ENDINGS_REMEMBERED:
            del self._reported[next(iter(self._reported))]
        if renewing:
            self._renewed_at = now
            self._node.supervisor.leases_renewed_at = now if store.is_postgres else None

    def follow(self, store: Store) -> list[Row]:
        """Starts and stops this node's runs as the store says, and returns their rows."""
        found = store.rows("runs_of_node", node=self._node.name)
        ours = {(run["run_id"], run["admitted_at_ms"]): run for run in found}
        for key, held in self._held.items():
            if key not in ours:
                held.is_ours = False
                self._stop(held, Ending("lost", "lease_ended"))
            elif ours[key]["stop_requested"]:
                self._stop(held, Ending("cancelled", "stopped"))
        for key, run in ours.items():
            since = self._held[key].waiting_since if key in self._held else None
            if key in self._reported and key not in self._held:
                self._held[key] = _Held(run, ending=self._reported[key])
            elif run["state"] == "running" and (since or key not in self._held):
                if uptime() - self._renewed_at > _FRESH_LEASE_SECONDS:
                    # These rows may be stale by now. Nothing would wake us to read them again.
                    self.exchange(store, most=0, shared=False)
                    return self.follow(store)
                self._held[key] = self._start(store, run, since or uptime())
                self.last_start_at = uptime()
        return list(ours.values())

    def _stop(self, held: _Held, ending: Ending) -> None:
        if held.waiting_since:
            held.waiting_since = None
            self._ended(held, ending)
        elif held.watched:
            self._node.supervisor.stop(held.watched, ending)

    def _take_findings(self, held: _Held) -> None:
        if held.ending and held.log and held.log.check and not held.findings:
            held.findings = held.log.check.findings or Findings(fault=NOT_APPLIED)
            held.ending = held.findings.ending_after(held.ending)
            self._on_end(held.run, held.ending)

    def _report(self, store: Store, run_id: int, ending: Ending, findings: Findings | None) -> None:
        facts = {"run_id": run_id, "node": self._node.name, **ending._asdict()}
        if findings and findings.digest:
            store.call("finish_matched_run", **facts, digest=findings.digest, lines=findings.lines)
        else:
            store.call("finish_run", **facts)

    def _start(self, store: Store, run: Row, since: float) -> _Held:
        held, file = _Held(run), None
        try:
            spec = TaskSpec.from_json(run["spec_json"])
            if not self.starts.may_start(store, run, spec, uptime() - since):
                return _Held(run, waiting_since=since)
            file = self._open_log(spec, run)
            on_end = partial(self._process_ended, held, spec)
            held.watched, held.log, held.started = self.starts.start_run(
                store, run, spec, file, on_end
            )
            self._node.supervisor.add(held.watched)
        except Exception as error:  # one bad task never stops the others
            if isinstance(error, Refusal) and error.code.startswith("store_"):
                raise  # the run is still ours, and is tried again
            path = log_path(self._node_context.home, run)
            ending = self._node.tell_of_failed_start(error, lambda: file or open_log(path))
            self._ended(held, ending)
        return held

    def _open_log(self, spec: TaskSpec, run: Row) -> IO[bytes]:
        if spec.log_name != os.devnull:
            try:
                return open_log(log_path(self._node_context.home, run))
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):  # it may be what frees space
                    raise
        return open(os.devnull, "ab", buffering=0)

    def _process_ended(self, held: _Held, spec: TaskSpec, ending: Ending) -> None:
        if spec.invocation.kind == "shell" and ending == Ending("failed", None, TIMED_OUT_STATUS):
            ending = ending._replace(state="timed_out")
        self._ended(held, ending)

    def _ended(self, held: _Held, ending: Ending) -> None:
        held.ended_at, held.ending = uptime(), ending
        if not (held.log and held.log.check):  # or its findings may yet change the ending
            self._on_end(held.run, ending)
        if held.is_ready_to_report:  # or else the log writer wakes it
            self._node.work_wakeup.wake()

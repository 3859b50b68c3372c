"""A node for one run of a script that has no task. It is started as any run is."""

import os
from collections.abc import Callable
from contextlib import suppress

from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import give_notice
from cronledger.model.specs import TaskSpec
from cronledger.runtime.context import NodeContext
from cronledger.runtime.launch.job import Ending
from cronledger.runtime.launch.logs import log_path, open_log
from cronledger.runtime.node.foreground import TICK_SECONDS, TRANSIENT_CODES, run_to_its_end
from cronledger.runtime.node.node_files import note_store
from cronledger.runtime.node.runner import LOG_TIMEOUT_SECONDS, RENEW_SECONDS
from cronledger.runtime.node.starts import Starts
from cronledger.runtime.node.terminal_writer import TerminalWriter
from cronledger.runtime.node.threads import Node
from cronledger.runtime.wakeup import uptime
from cronledger.store.base import Row, Store

_LOOK_SECONDS = 0.3
_NO_TASK = {
    "number": 0,
    "task_id": "",
    "is_as_adopted": False,
    "had_more_words": False,
    "sandbox_label": None,
    "fail_on": None,
}


class ScriptRun:
    def __init__(self, store: Store, node_context: NodeContext, node_name: str, run: Row) -> None:
        """Takes a `run` with at least its id and its project_id."""
        self._store, self._node_context = store, node_context
        self._node = Node(node_name, stop_reason="stopped")
        self._key = {"id": run["id"], "project_id": run["project_id"]}
        self._ending: Ending | None = None
        self._renewed_at = uptime()
        self._parent: int | None = None

    def carry_out(self, spec: TaskSpec, show: Callable[[bytes], None] | None = None) -> None:
        """Claims the run and runs it to its end.

        `show` gets the output unmasked. Without `show`, the run is stopped when our parent process
        ends.
        """
        store, node = self._store, self._node
        with suppress(OSError):
            note_store(self._node_context.home, node.name, store)
        with store.transaction():
            store.call("claim_script_run", id=self._key["id"], node=node.name)
        if (run := store.call("script_run", **self._key)).get("node") != node.name:
            raise Refusal("run_unknown", project_id=self._key["project_id"], run_id=self._key["id"])
        envs_ref = store.call("project_sandboxes", project_id=run["project_id"])["envs_ref"]
        store.call("limit_waits")
        self._parent = None if show else os.getppid()
        terminal = TerminalWriter(show, node) if show else None
        run_to_its_end(
            store, node, lambda: self._work(run | _NO_TASK | {"secret_ref": envs_ref}, spec)
        )
        if terminal:
            terminal.finish()

    def _work(self, run: Row, spec: TaskSpec) -> None:
        try:
            ending = self._watch(run, spec)
        except Exception as error:
            if self._node.supervisor.is_busy:
                raise
            path = log_path(self._node_context.home, run)
            ending = self._node.tell_of_failed_start(error, lambda: open_log(path))
        while not (self._tell("finish_script_run", **ending._asdict()) or self._node.is_over):
            self._node.work_wakeup.wait(TICK_SECONDS)

    def _tell(self, routine: str, **facts: object) -> bool:
        """Calls the routine, and returns False if the store cannot take a write just now."""
        try:
            with self._store.transaction():
                self._store.call(routine, node=self._node.name, **facts)
        except Refusal as refusal:
            if refusal.code not in TRANSIENT_CODES:
                raise
            return False
        return True

    def _watch(self, run: Row, spec: TaskSpec) -> Ending:
        store, node, since = self._store, self._node, uptime()
        starts = Starts(self._node_context, node, give_notice)
        while not (stop := self._stop_as()) and not starts.may_start(
            store, run, spec, uptime() - since
        ):
            node.work_wakeup.wait(TICK_SECONDS)
        if stop:
            return stop
        file = open_log(log_path(self._node_context.home, run))
        watched, log, started = starts.start_run(store, run, spec, file, self._ended)
        node.supervisor.add(watched)
        while not self._ending:
            if stop := self._stop_as():
                node.supervisor.stop(watched, stop)
            node.work_wakeup.wait(_LOOK_SECONDS)
        # Whoever sees that it has ended finds its whole log, unless the disk hangs.
        leave_at = uptime() + LOG_TIMEOUT_SECONDS
        while not log.is_written and uptime() < leave_at:
            node.work_wakeup.wait(TICK_SECONDS)
        starts.forget_run(store, run, started if started.sandbox else None)
        return self._ending

    def _ended(self, ending: Ending) -> None:
        self._ending = ending
        self._node.work_wakeup.wake()

    def _stop_as(self) -> Ending | None:
        """Renews the lease, and returns the ending with which to stop the run, if it must stop."""
        if self._parent not in (None, os.getppid()):
            return Ending("cancelled", "shutdown")
        if uptime() - self._renewed_at >= RENEW_SECONDS and self._tell("renew_script_run"):
            self._renewed_at = uptime()
        is_asked = self._store.call("script_run", **self._key).get("stop_requested", True)
        return self._node.stop_as if is_asked or self._node.is_stopping else None

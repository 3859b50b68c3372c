"""How `serve` makes backups: it claims one that is due, and gives it to a process of its own."""

import subprocess
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple
from uuid import uuid4

from cronledger.keys.backup_passphrase import has_passphrase
from cronledger.model.backup_schedule import next_backup_ms
from cronledger.model.errors.refusal import Refusal, refusal_for_os_error
from cronledger.runtime.context import NodeContext
from cronledger.runtime.launch.captured_job import CapturedJob
from cronledger.runtime.wakeup import uptime
from cronledger.store.base import Row, Store

_LOOK_SECONDS, _RENEW_SECONDS, _LONGEST_SECONDS = 30, 15, 6 * 3600
# A node without the passphrase leaves the backup to the others for so long, and then fails it.
_LEFT_TO_OTHERS_SECONDS = 300


class _Job(NamedTuple):
    audit_key: int
    child: CapturedJob
    started_at: float


class ScheduledBackups:
    def __init__(self, node_context: NodeContext, say: Callable[[str], None]) -> None:
        self._node_context, self._say = node_context, say
        self._job: _Job | None = None
        self.look_at = self._renew_at = 0.0
        self._due_since: float | None = None

    @property
    def is_waiting(self) -> bool:
        """Whether a backup is under way."""
        return self._job is not None

    def step(self, store: Store, now_ms: int, *, has_edits: bool) -> bool:
        """Starts a due backup or follows the running one, and returns whether one is running.

        A refusal is only logged, so that it does not slow the scheduler.
        """
        try:
            if self._job:
                self._follow(store, self._job)
            elif self._node_context.start_child_job and (has_edits or uptime() >= self.look_at):
                self.look_at = uptime() + _LOOK_SECONDS
                self._look(store, now_ms)
        except Refusal as refusal:
            self._say(f"backup: {refusal}")
        return self._job is not None

    def finish(self, store: Store | None) -> None:
        """Stops the running backup. That is no failure, and the next node makes it again."""
        if job := self._job:
            job.child.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                job.child.process.wait(2)
            if store:
                with suppress(Refusal):
                    _report(store, job.audit_key, "cancelled")

    def _look(self, store: Store, now_ms: int) -> None:
        state = store.call("backup_state")
        due_ms = next_backup_ms(state, now_ms)
        if due_ms is None or due_ms > now_ms:
            self._due_since = None
            if due_ms:
                self.look_at = min(self.look_at, uptime() + (due_ms - now_ms) / 1000)
        elif self._is_ours_to_try(store, state):
            with store.transaction():
                asked = {"event_id": str(uuid4()), "after_key": state["newest_key"]}
                claimed = store.call("claim_backup", **asked)
            if claimed:
                self._start(store, claimed["audit_key"])

    def _is_ours_to_try(self, store: Store, state: Row) -> bool:
        if not store.is_postgres or has_passphrase(self._node_context.home, state["passphrase_id"]):
            return True
        self._due_since = self._due_since or uptime()
        return uptime() - self._due_since >= _LEFT_TO_OTHERS_SECONDS

    def _start(self, store: Store, audit_key: int) -> None:
        start_child_job = self._node_context.start_child_job
        assert start_child_job
        try:
            child = CapturedJob(start_child_job, {"project": None, "backup": audit_key})
        except OSError as error:
            refusal = refusal_for_os_error(error)
            _report(store, audit_key, "failed", refusal.code)
            raise refusal from None
        self._job = _Job(audit_key, child, uptime())
        self._renew_at = uptime() + _RENEW_SECONDS

    def _follow(self, store: Store, job: _Job) -> None:
        """Renews the job's lease, or reports its end. A job records its own end unless it dies."""
        is_overdue = uptime() - job.started_at > _LONGEST_SECONDS
        if job.child.process.poll() is None and not is_overdue:
            if uptime() >= self._renew_at:
                self._renew_at = uptime() + _RENEW_SECONDS
                _report(store, job.audit_key, "running")
            return
        job.child.process.kill()
        self._job, self.look_at = None, uptime() + 1
        for line in job.child.take_lines() or ["cut off"]:
            self._say(f"backup: {line}")
        if job.child.process.returncode != 0:
            error = "backup_timed_out" if is_overdue else "backup_was_cut_off"
            _report(store, job.audit_key, "failed", error)


def _report(store: Store, audit_key: int, state: str, error: str | None = None) -> None:
    with store.transaction():
        store.call("report_backup", audit_key=audit_key, state=state, error=error, left_out=None)

"""How `serve` installs a new Project's usual libraries, in a process of its own."""

import os
import re
import signal
import subprocess
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import IO, NamedTuple

from cronledger.model.errors.refusal import Refusal, refusal_for_os_error
from cronledger.runtime.context import NodeContext
from cronledger.runtime.launch.logs import installation_log, open_log
from cronledger.runtime.wakeup import uptime
from cronledger.store.base import Store

_LOOK_SECONDS, _LONGEST_SECONDS = 30, 2 * 3600


class _Order(NamedTuple):
    project_id: str
    audit_key: int
    network_key: int | None  # changes with the Project's mirrors and proxy


class _Job(NamedTuple):
    order: _Order
    process: subprocess.Popen[bytes]
    output: IO[bytes]
    started_at: float

    def stop(self, signal_number: int) -> None:
        """Signals the job with its npm or pip. Its id is safe to use until it is waited for."""
        if self.process.returncode is None:
            with suppress(OSError):
                os.killpg(self.process.pid, signal_number)


class LibraryOrders:
    def __init__(self, node_context: NodeContext, say: Callable[[str], None]) -> None:
        self._node_context, self._say = node_context, say
        self._job: _Job | None = None
        self._look_at = 0.0
        # A restart or a new mirror may have mended the cause, so each is tried, due or not.
        self._tried: set[_Order] = set()

    @property
    def is_waiting(self) -> bool:
        """Whether an installation is under way, or the next may begin."""
        return self._job is not None or not self._look_at

    def step(self, store: Store, *, has_edits: bool) -> None:
        has_ended = self._job and self._job.process.poll() is not None
        if has_edits or has_ended or uptime() >= self._look_at:
            self._look_at = uptime() + _LOOK_SECONDS
            try:
                self._look(store)
            except Refusal as refusal:  # it must not slow the scheduler
                self._say(f"libraries: {refusal}")

    def finish(self) -> None:
        """Stops the installation. That is no failure, and the next node makes it again."""
        if self._job:
            self._job.stop(signal.SIGTERM)
            self._tell(self._job.order, "are left to the next `serve`.")

    def _look(self, store: Store) -> None:
        is_due = {
            _Order(row["project_id"], row["audit_key"], row["network_key"]): row["is_due"]
            for row in store.rows("library_order_schedules")
        }
        if job := self._job:
            self._follow(store, job, is_due.keys())
        elif waiting := [each for each in is_due if is_due[each] or each not in self._tried]:
            try:
                self._start(store, waiting[0])
            except OSError as error:
                refusal = refusal_for_os_error(error)
                self._report(store, waiting[0], refusal.code, refusal.sentence)

    def _start(self, store: Store, order: _Order) -> None:
        if not (start_child_job := self._node_context.start_child_job):
            return
        self._tried.add(order)
        project_id = order.project_id
        listed = list(store.rows("ordered_libraries", project_id=project_id))
        path = installation_log(self._node_context.home, project_id)
        path.unlink(missing_ok=True)
        with open_log(path) as log:
            output = path.open("rb")
            job = {"project": project_id, "libraries": listed, "is_ordered": True}
            self._job = _Job(order, start_child_job(job, log), output, uptime())
        self._say(f"libraries: Installing those of Project {project_id}. The log is {path}.")

    def _follow(self, store: Store, job: _Job, orders: Collection[_Order]) -> None:
        """Reports the job's end, or kills a job that is overdue or outdated.

        An outdated job could wait an hour for a registry that is no longer wanted.
        """
        is_outdated = job.order not in orders
        if job.process.returncode is None:
            if is_outdated or uptime() - job.started_at > _LONGEST_SECONDS:
                job.stop(signal.SIGKILL)
            return
        self._job = None
        with job.output as output:
            last_line = output.read().decode(errors="replace").rstrip().rpartition("\n")[2]
        refusal = re.match(r"error: ([a-z_]{1,40}): (.*)", last_line)
        if job.process.returncode == 0:
            self._report(store, job.order, None)
        elif is_outdated:
            if any(each.project_id == job.order.project_id for each in orders):
                self._tell(job.order, "start again, since a mirror or the proxy has changed.")
            else:
                self._tell(job.order, "are now left to `deps install`, or Install in the console.")
            self._look_at = 0
        elif refusal and refusal[1] == "libraries_busy":
            self._tell(job.order, "are being installed by another process.")
        elif refusal:
            self._report(store, job.order, refusal[1], refusal[2])
        else:
            cut_off = Refusal("installation_was_cut_off")
            self._report(store, job.order, cut_off.code, cut_off.sentence)

    def _tell(self, order: _Order, outcome: str) -> None:
        self._say(f"libraries: Those of Project {order.project_id} {outcome}")

    def _report(self, store: Store, order: _Order, error: str | None, cause: str = "") -> None:
        self._tell(order, f"will be tried again. {error}: {cause}" if error else "are installed.")
        with store.transaction():
            store.call("finish_library_order", audit_key=order.audit_key, error=error)
        self._look_at = 0  # another Project's may be waiting

"""Keeps a script from starting while its checkout is at another commit than its own.

One that is behind, as after an upgrade or a restore, is written by a child process while runs wait.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from cronledger.model.errors.refusal import Refusal
from cronledger.model.shell.pulled_code import place_named_in
from cronledger.model.specs import TaskSpec
from cronledger.runtime.context import NODE, NodeContext
from cronledger.runtime.launch.captured_job import CapturedJob
from cronledger.runtime.launch.checkout_paths import Checkout
from cronledger.runtime.sandbox.grants import PROJECT_SANDBOX
from cronledger.runtime.sandbox.project import ProjectSandboxes
from cronledger.runtime.sandbox.project_layout import shares_its_folders
from cronledger.runtime.wakeup import uptime
from cronledger.store.base import Row, Store

_READING_SECONDS, _AGAIN_SECONDS = 1, 300
# A task that names no such folder may still read it, but must not wait for a server that is down.
_OTHERS_WAIT_SECONDS = 20
_SECONDS_FOR_A_NEW_PULL = 10  # `serve` makes one that was cut off again


class _Job(NamedTuple):
    child: CapturedJob
    places: set[str]  # runs wait for these, since they are tried for the first time


def checkouts_behind(
    node_context: NodeContext, store: Store, project_id: str
) -> dict[Checkout, Row]:
    """Returns the checkouts that differ from what the view `checkouts` says, with their rows."""
    if not (rows := list(store.rows("checkouts", project_id=project_id))):
        return {}
    behind, root = {}, node_context.checkout_root(project_id)
    for row in rows:
        checkout = root.checkout(row["place"], is_file=row["is_file"])
        # Nothing can renew a removed subscription's. Only a copy of the panel's could mislead.
        may_mislead = checkout.is_there if row["is_file"] else checkout.is_the_panels_clone
        if (may_mislead or not row["is_removed"]) and not checkout.is_at(row["commit_id"]):
            behind[checkout] = row
    if (
        behind
        and (project := store.recall("project_sandboxes", project_id=project_id))["is_sandboxed"]
    ):
        first = project["first_project_id"]
        if shares_its_folders(node_context, project_id, first):  # it may neither see nor write them
            return {}
    return behind


class CheckoutWatch:
    def __init__(self, node_context: NodeContext, say: Callable[[str], None] = lambda _: None):
        self._node_context, self._say = node_context, say
        self._in_order_at: dict[str, float] = {}  # by Project, like the next two
        self._jobs: dict[str, _Job] = {}
        self._tried_at: dict[str, dict[tuple[str, str], float]] = {}  # by place and commit

    def forget(self) -> None:
        self._in_order_at.clear()

    def behind(self, store: Store, project_id: str) -> dict[Checkout, Row]:
        """Returns the Project's outdated checkouts, and starts a child process to update them."""
        if uptime() < self._in_order_at.get(project_id, -_READING_SECONDS) + _READING_SECONDS:
            return {}
        self.reap()
        behind = checkouts_behind(self._node_context, store, project_id)
        if not behind:
            self._in_order_at[project_id] = uptime()
        rows = [row for row in behind.values() if not (row["is_unfinished"] or row["is_removed"])]
        self._start_job(project_id, rows)
        return behind

    def may_start(
        self,
        store: Store,
        project: ProjectSandboxes,
        spec: TaskSpec,
        sandbox: str | None,
        waited: float,
    ) -> bool:
        """Returns False while the run has to wait, and refuses it if waiting will not help."""
        behind, job = self.behind(store, project.project_id), self._jobs.get(project.project_id)
        for checkout, row in behind.items():
            is_its_own = _is_own(project, spec, sandbox, row)
            is_coming = row["is_being_pulled"] and row["is_unfinished"] and checkout.is_there
            if is_coming or (job and row["place"] in job.places):
                if is_its_own or waited < _OTHERS_WAIT_SECONDS:
                    return False
            elif is_its_own and checkout.is_there and not row["is_removed"]:
                if not row["is_unfinished"]:
                    raise Refusal("checkout_is_stale", subscription=row["subscription_id"])
                if self._node_context.subject_id == NODE and waited < _SECONDS_FOR_A_NEW_PULL:
                    return False
                raise Refusal("pull_is_unfinished", subscription=row["subscription_id"])
        return True

    def wait(self, store: Store, project: ProjectSandboxes, spec: TaskSpec, sandbox: str) -> None:
        """Waits for the checkout of a `task` inside a run.

        The wait is short, since the caller may be a hook of the very pull that it waits for.
        """
        since = uptime()
        while not self.may_start(store, project, spec, sandbox, uptime() - since):
            if uptime() - since > _OTHERS_WAIT_SECONDS:
                raise Refusal("pull_is_unfinished", subscription=sandbox.partition("/")[2])
            time.sleep(0.2)

    def notes(
        self, store: Store, project: ProjectSandboxes, spec: TaskSpec, sandbox: str | None
    ) -> list[str]:
        """Returns notes on outdated checkouts, for the log of a run that starts all the same."""
        notes, is_outside = [], sandbox in (None, PROJECT_SANDBOX)
        for checkout, row in self.behind(store, project.project_id).items():
            is_its_own = _is_own(project, spec, sandbox, row)
            cure = f"`cronledger subscription pull {row['subscription_id']}` mends that."
            if row["is_removed"]:
                notes += [f"{checkout.path} is the panel's copy, and may be old."] * is_its_own
            elif checkout.is_there and is_outside:
                notes.append(f"{checkout.path} is not at the installed commit. {cure}")
            elif is_its_own:
                notes.append(f"{row['place']} has no checkout here. {cure}")
        return notes

    def reap(self) -> None:
        for project_id, job in list(self._jobs.items()):
            if job.child.process.poll() is not None:
                del self._jobs[project_id]
                if not job.child.process.returncode:
                    self._tried_at.pop(project_id, None)
                for line in job.child.take_lines():
                    self._say(f"checkouts of Project {project_id}: {line}")

    def finish(self) -> None:
        for job in self._jobs.values():
            job.child.process.terminate()

    def _start_job(self, project_id: str, rows: list[Row]) -> None:
        """Starts a child process to update the checkouts.

        After a failure it tries again now and then, and no run waits for that.
        """
        keys, before = {(row["place"], row["commit_id"]) for row in rows}, self._tried_at
        tried = {key: at for key, at in before.get(project_id, {}).items() if key in keys}
        self._tried_at[project_id], start = tried, self._node_context.start_child_job
        new = {place for place, _ in keys - tried.keys()}
        is_due = new or any(uptime() > at + _AGAIN_SECONDS for at in tried.values())
        if start and is_due and project_id not in self._jobs:
            tried.update(dict.fromkeys(keys, uptime()))
            with suppress(OSError):  # the runs then say what they lack
                child = CapturedJob(start, {"project": project_id, "checkouts": True})
                self._jobs[project_id] = _Job(child, new)


def _is_own(project: ProjectSandboxes, spec: TaskSpec, sandbox: str | None, row: Row) -> bool:
    """Returns whether the task plainly uses that checkout. A line with `ql` updates it instead."""
    invocation, place = spec.invocation, row["place"]
    text = " ".join([invocation.command, *invocation.args, spec.work_dir or ""])
    if "ql" in text.split():
        return False
    sandbox = sandbox or project.sandbox_of_script(spec, project.run_env)
    return bool(place_named_in(text, [place])) or project.sandbox_at(place) == sandbox

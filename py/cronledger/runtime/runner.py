"""A node: starts the runs that the store gives it, and reports how they end."""

import os
import pwd
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import IO, NamedTuple

from cronledger.keys.home import Home
from cronledger.keys.vault import Vault
from cronledger.model.refusal import Refusal
from cronledger.model.scripts import needs_scripts_folder
from cronledger.model.specs import TaskSpec
from cronledger.runtime.account import popen_options
from cronledger.runtime.commands import CannotStart
from cronledger.runtime.job import TIMED_OUT_STATUS, Ending, Job
from cronledger.runtime.kit import Source, kit_of
from cronledger.runtime.launch import Kit, launch_of
from cronledger.runtime.logs import log_path, open_log
from cronledger.runtime.surroundings import Surroundings
from cronledger.store.base import Row, Store

_RENEW_SECONDS = 5


class Site(NamedTuple):
    """What a node has at hand."""

    home: Home
    vault_of: Callable[[Store], Vault]
    scripts_of: Callable[[str], Path | None]  # by Project
    run_as: pwd.struct_passwd | None = None


class _Running(NamedTuple):
    run: Row
    job: Job
    log: IO[bytes]
    is_shell: bool


class Runner:
    def __init__(self, site: Site, node: str, on_end: Callable[[Row, Ending], None]) -> None:
        self._site, self.node, self._on_end = site, node, on_end
        self.running: dict[int, _Running] = {}
        # Kept until the store has taken them, which may be after a reconnection.
        self._unreported: dict[int, Ending] = {}
        self._renewed_at = time.monotonic()
        self._surroundings = Surroundings(site.home, site.run_as)

    @property
    def is_busy(self) -> bool:
        return bool(self.running or self._unreported)

    @property
    def seconds_to_deadline(self) -> float:
        left = (each.job.seconds_left for each in self.running.values())
        return min((seconds for seconds in left if seconds is not None), default=float("inf"))

    def watch(self) -> None:
        """Needs no store, so timeouts hold between two attempts to reach it."""
        for run_id, (run, job, log, is_shell) in list(self.running.items()):
            if ending := job.poll():
                if is_shell and ending == Ending("failed", None, TIMED_OUT_STATUS):
                    ending = ending._replace(state="timed_out")
                log.close()
                del self.running[run_id]
                self._ended(run, ending)

    def stop_all(self, reason: str) -> None:
        for each in self.running.values():
            each.job.stop(Ending("cancelled", reason))

    def report(self, store: Store) -> None:
        if self._unreported:
            with store.transaction():
                for run_id, ending in self._unreported.items():
                    store.call("finish_run", run_id=run_id, node=self.node, **ending._asdict())
            self._unreported.clear()

    def follow(self, store: Store) -> list[Row]:
        """Do what the store says of this node's runs, and return them."""
        self.report(store)
        ours = {run["run_id"]: run for run in store.rows("runs_of_node", node=self.node)}
        for run_id, each in self.running.items():
            if run_id not in ours:
                each.job.stop(Ending("lost", "lease_ended"))
            elif ours[run_id]["stop_requested"]:
                each.job.stop(Ending("cancelled", "stopped"))
        kit_for = cache(partial(self.kit, store))  # runs that start together share one reading
        for run_id, run in ours.items():
            if run["state"] == "running" and run_id not in self.running:
                self._start(run, kit_for)
        if ours and time.monotonic() - self._renewed_at >= _RENEW_SECONDS:
            with store.transaction():
                store.call("renew_leases", node=self.node)
            self._renewed_at = time.monotonic()
        return list(ours.values())

    def _start(self, run: Row, kit_for: Callable[[str, str | None], Kit]) -> None:
        spec, log = TaskSpec.from_json(run["spec_json"]), None
        try:
            path = (
                Path(os.devnull) if spec.log_name == os.devnull else log_path(self._site.home, run)
            )
            log = open_log(path)
            if needs_scripts_folder(spec) and not self._site.scripts_of(run["project_id"]):
                sentence = "no scripts folder is known: name it with --scripts"
                raise CannotStart("scripts_folder_missing", sentence)
            kit = kit_for(run["project_id"], run["secret_ref"])
            kit = replace(
                kit,
                variables=kit.variables | {"ID": str(run["number"])},
                is_adopted=run["task_id"].startswith("legacy-cron:"),
            )
            job = self.start_job(spec, kit, log)
            self.running[run["run_id"]] = _Running(run, job, log, spec.invocation.kind == "shell")
            return
        except Refusal as refusal:
            if refusal.code.startswith("store_"):
                raise  # the run is still ours, and is tried again
            reason, sentence = refusal.code, f"{refusal.sentence} {refusal.advice}"
        except CannotStart as error:
            reason, sentence = error.reason, error.sentence
        except (OSError, ValueError) as error:  # one bad task never stops the others
            reason, sentence = "start_failed", getattr(error, "strerror", "its spec cannot be run")
        if log:
            with log, suppress(OSError):
                log.write(f"cronledger: {sentence}\n".encode(errors="replace"))
        self._ended(run, Ending("failed", reason))

    def _ended(self, run: Row, ending: Ending) -> None:
        self._unreported[run["run_id"]] = ending
        self._on_end(run, ending)

    def kit(self, store: Store, project_id: str, secret_ref: str | None) -> Kit:
        site, account = self._site, {}
        if user := site.run_as:
            account = {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
        vault, scripts = site.vault_of(store), site.scripts_of(project_id)
        return kit_of(Source(project_id, vault, self._surroundings, scripts, account), secret_ref)

    def start_job(self, spec: TaskSpec, kit: Kit, log: IO[bytes]) -> Job:
        as_user = popen_options(self._site.run_as) if self._site.run_as else {}
        launch = launch_of(spec, kit)
        return Job(launch, log, start_new_session=True, stdin=subprocess.DEVNULL, **as_user)

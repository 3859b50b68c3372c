"""A node: starts the runs that the store gives it, and reports how they end."""

import os
import pwd
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from cronledger.keys.home import Home
from cronledger.keys.vault import Vault
from cronledger.model.environment import child_environment, variables
from cronledger.model.refusal import Refusal
from cronledger.model.specs import TaskSpec
from cronledger.runtime.account import popen_options
from cronledger.runtime.commands import CannotStart, Environment, commands_of_task
from cronledger.runtime.job import TIMED_OUT_STATUS, Ending, Job
from cronledger.runtime.logs import log_path, open_log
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
        for run_id, run in ours.items():
            if run["state"] == "running" and run_id not in self.running:
                self._start(store, run)
        if ours and time.monotonic() - self._renewed_at >= _RENEW_SECONDS:
            with store.transaction():
                store.call("renew_leases", node=self.node)
            self._renewed_at = time.monotonic()
        return list(ours.values())

    def _start(self, store: Store, run: Row) -> None:
        spec, log = TaskSpec.from_json(run["spec_json"]), None
        try:
            path = (
                Path(os.devnull) if spec.log_name == os.devnull else log_path(self._site.home, run)
            )
            log = open_log(path)
            scripts = self._site.scripts_of(run["project_id"])
            commands = commands_of_task(spec, scripts, self._environment(store, run))
            job = Job(commands, log, _time_limit_ms(store, run, spec), **self._options(log))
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

    def _environment(self, store: Store, run: Row) -> Environment:
        values = variables(self._site.vault_of(store).open(run["secret_ref"]).rows)
        if account := self._site.run_as:
            own = {"HOME": account.pw_dir, "USER": account.pw_name, "LOGNAME": account.pw_name}
            values = own | values
        return child_environment(values)

    def _options(self, log: IO[bytes]) -> dict[str, Any]:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log}
        as_user = popen_options(self._site.run_as) if self._site.run_as else {}
        return {"start_new_session": True, **streams, **as_user}


def _time_limit_ms(store: Store, run: Row, spec: TaskSpec) -> int | None:
    if spec.invocation.timeout_ms or spec.invocation.command.startswith("task -m"):
        return spec.invocation.timeout_ms
    settings = {row["name"]: row["value"] for row in store.rows("settings", **run)}
    return int(settings["time-limit"] or 0) or None

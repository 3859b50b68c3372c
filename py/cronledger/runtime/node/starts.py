"""Gives a run its Envs, its token and its masked log, and has it launched. On the worker thread."""

import os
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple

from cronledger.model.environment import Bundle
from cronledger.model.errors.refusal import Refusal
from cronledger.model.hooks import EXTRA
from cronledger.model.libraries import last_missing_module
from cronledger.model.scripts import needs_scripts_folder
from cronledger.model.specs import TaskSpec
from cronledger.runtime.context import NodeContext
from cronledger.runtime.fail_on.check import OutputCheck
from cronledger.runtime.launch.commands import CannotStart
from cronledger.runtime.launch.environment import ProjectFiles, run_environment_of
from cronledger.runtime.launch.hook_faults import hook_faults
from cronledger.runtime.launch.job import Ending
from cronledger.runtime.launch.libraries import libraries_folder
from cronledger.runtime.launch.logs import log_path, open_log
from cronledger.runtime.launch.panel_folders import PanelFolders
from cronledger.runtime.launch.process import DROPPED_WORDS, notes_on, spec_of_shell_text
from cronledger.runtime.launch.script_socket import ScriptSocket
from cronledger.runtime.masking.given import Maskers
from cronledger.runtime.masking.masked_remarks import masked_remarks
from cronledger.runtime.node.hook_logs import HookLogs
from cronledger.runtime.node.missing_library import is_a_missing_library
from cronledger.runtime.node.orphans import RUN_VARIABLE, end_pulls_of_dead_nodes, run_mark
from cronledger.runtime.node.run_log import Log
from cronledger.runtime.node.supervisor import Watched
from cronledger.runtime.node.threads import Node
from cronledger.runtime.sandbox.checkout_watch import CheckoutWatch
from cronledger.runtime.sandbox.grants import note_asks
from cronledger.runtime.sandbox.launcher import Launcher, Placement, Started
from cronledger.runtime.sandbox.project import ProjectSandboxes
from cronledger.runtime.wakeup import uptime
from cronledger.store.base import Row, Store

_READING_SECONDS = 1
_ASKS_REMEMBERED = 20_000
_MOST_NOTES = 10

_OnEnd = Callable[[Ending], None]
_Streams = Mapping[str, int]


class _Reading(NamedTuple):
    """A Project as it is now, with one version of its Envs."""

    project: ProjectSandboxes
    version: Bundle


class Starts:
    def __init__(self, node_context: NodeContext, node: Node, say: Callable[[str], None]) -> None:
        self._node_context, self._node = node_context, node
        self.checkouts = CheckoutWatch(node_context, say)
        self._panel_folders = PanelFolders(node_context.home, node_context.run_as)
        answer = node_context.answer_scripts
        self._script_socket = ScriptSocket(answer, node_context.run_as) if answer else None
        self._launcher, self._maskers = Launcher(node_context), Maskers()
        self._hook_logs = HookLogs(node.logs, node_context.run_as)
        self._readings: dict[tuple[str, str | None], _Reading] = {}
        self._read_at = 0.0
        self._noted: set[tuple[str, str, str, bool]] = set()

    def forget_environments(self) -> None:
        self._readings.clear()
        self.checkouts.forget()

    def may_start(self, store: Store, run: Row, spec: TaskSpec, waited: float) -> bool:
        """Returns False while the run must wait for a checkout."""
        if not self.checkouts.behind(store, run["project_id"]):
            return True
        end_pulls_of_dead_nodes(self._node_context.home, store)
        project, _ = self._read(store, run["project_id"], run["secret_ref"])
        return self.checkouts.may_start(store, project, spec, run["sandbox"], waited)

    def start_run(
        self, store: Store, run: Row, spec: TaskSpec, file: IO[bytes], on_end: _OnEnd
    ) -> tuple[Watched, Log, Started]:
        """Starts a run, which the caller hands to the supervisor.

        The returned log owns `file`. If the start fails, the caller still owns it.
        """
        if needs_scripts_folder(spec) and not self._node_context.scripts_of(run["project_id"]):
            sentence = "no scripts folder is known: name it with --scripts"
            raise CannotStart("scripts_folder_missing", sentence)
        project, version = self._read(store, run["project_id"], run["secret_ref"])
        mark = run_mark(self._node.name, run["run_id"])
        own = {"ID": str(run["number"]), RUN_VARIABLE: mark}
        run_env = replace(
            project.run_env,
            variables=project.run_env.variables | own,
            is_adopted=run["task_id"].startswith("legacy-cron:"),
            is_as_adopted=bool(run["is_as_adopted"]),
        )
        faults = list(hook_faults(spec, run_env))
        notes = faults + notes_on(spec, run_env) + [DROPPED_WORDS] * run["had_more_words"]
        notes += self.checkouts.notes(store, project, spec, run["sandbox"])
        masker = self._maskers.new(version, run_env.hooks, spec.before_hook)

        def access_of(sandbox: str | None) -> dict[str, str]:
            if not self._script_socket:
                return {}
            access = self._script_socket.admit(run["run_id"], self._node.name, sandbox)
            self._script_socket.mask_answers(access, masker)
            return access

        def launch(streams: _Streams) -> Started:
            _write_notes(streams, notes)
            placement = Placement(run["sandbox"], run["sandbox_label"])
            path = log_path(self._node_context.home, run)
            for_hooks = self._hook_logs.admit(run, spec, run_env, log, path)
            return self._launcher.start(
                store, project, spec, run_env, streams, access_of, placement, masker, for_hooks
            )

        def ended(ending: Ending) -> None:
            if faults and ending.state == "succeeded":
                ending = ending._replace(state="failed", reason="hook_unreadable")
            on_end(ending)

        check = OutputCheck(run["fail_on"], masked_remarks(version)) if run["fail_on"] else None
        log = Log(file, run_env.log_limit_bytes, masker, check)
        watched, started = self._watch(
            launch, mark, log, ended, is_exclusive=spec.overlap != "allow"
        )
        return watched, log, started

    def note_missing_library(self, store: Store, run: Row, log: Log) -> None:
        """Records which library a failed run lacked. Call it before the ending is reported."""
        if not (missing := last_missing_module(log.tail.decode(errors="replace"))):
            return
        project_id, context = run["project_id"], self._node_context
        # It is only a help, and the store refuses a name that is not plain. The log has the cause.
        with suppress(Refusal, OSError):
            run_env = self._read(store, project_id, run["secret_ref"]).project.run_env
            libraries = libraries_folder(context.home, project_id, context.scripts_of(project_id))
            spec, whose = TaskSpec.from_json(run["spec_json"]), {"node": self._node.name}
            if is_a_missing_library(missing, spec, run_env, libraries):
                with store.transaction():
                    named = {"kind": missing.kind, "package": missing.package}
                    store.call("note_missing_library", run_id=run["run_id"], **whose, **named)

    def forget_run(self, store: Store, run: Row, started: Started | None) -> None:
        """Drops a run's tokens and records what it asked for, once the store has its ending."""
        self._hook_logs.forget(run)
        if self._script_socket:
            self._script_socket.forget(run["run_id"])
        if not started:
            return
        project_id, asker = run["project_id"], started.sandbox or f"task/{run['number']}"
        news = {(project_id, asker, *each) for each in started.asks.items()} - self._noted
        if news:
            with suppress(Refusal):  # it is only a help, and the next run asks again
                secret_store = self._node_context.secret_store_of(store)
                note_asks(secret_store, project_id, asker, started.asks)
                self._noted = self._noted | news if len(self._noted) < _ASKS_REMEMBERED else news

    def start_extra(self, store: Store, row: Row, path: Path, on_end: _OnEnd) -> Watched | None:
        """Starts extra.sh for a row of projects_with_extra. Returns None if it has no code."""
        project_id, socket = row["project_id"], self._script_socket
        project, version = self._read(store, project_id, row["secret_ref"])
        if not (script := project.run_env.hooks.get(EXTRA)):
            return None
        run_env, spec = project.run_env.with_config_only(), spec_of_shell_text(script)
        mark = run_mark(self._node.name, f"{project_id}/{EXTRA}")
        run_env = replace(run_env, variables=run_env.variables | {RUN_VARIABLE: mark})
        masker = self._maskers.new(version, run_env.hooks, None)

        def access_of(sandbox: str | None) -> dict[str, str]:
            return socket.admit_extra(project_id) if socket and not sandbox else {}

        def launch(streams: _Streams) -> Started:
            _write_notes(streams, self.checkouts.notes(store, project, spec, None))
            return self._launcher.start(
                store, project, spec, run_env, streams, access_of, masker=masker
            )

        def ended(ending: Ending) -> None:
            if socket:
                socket.forget_extra(project_id)
            on_end(ending)

        path.unlink(missing_ok=True)
        log = Log(open_log(path), run_env.log_limit_bytes, masker)
        return self._watch(launch, mark, log, ended, is_exclusive=False)[0]

    def _read(self, store: Store, project_id: str, secret_ref: str | None) -> _Reading:
        """Reads a Project's environment. Runs that start within a second share one reading."""
        if uptime() - self._read_at > _READING_SECONDS:
            self._readings, self._read_at = {}, uptime()
        if (project_id, secret_ref) not in self._readings:
            # One SecretStore, which asks only once where the secrets are.
            secret_store_of = lru_cache(maxsize=1)(self._node_context.secret_store_of)
            context = self._node_context._replace(secret_store_of=secret_store_of)
            secret_store, scripts = secret_store_of(store), context.scripts_of(project_id)
            source = ProjectFiles(
                project_id, secret_store, self._panel_folders, scripts, context.run_as
            )
            version = secret_store.open(secret_ref)
            run_env = run_environment_of(source, version)
            if context.hand_over_tokens:
                context.hand_over_tokens(project_id, run_env.variables)
            project = ProjectSandboxes(context, store, project_id, run_env)
            self._readings[project_id, secret_ref] = _Reading(project, version)
        return self._readings[project_id, secret_ref]

    def _watch(
        self,
        launch: Callable[[_Streams], Started],
        mark: str,
        log: Log,
        on_end: _OnEnd,
        *,
        is_exclusive: bool,
    ) -> tuple[Watched, Started]:
        supervisor, entry = self._node.supervisor, f"{RUN_VARIABLE}={mark}"
        try:
            supervisor.prepare(entry)
            started = launch(
                {"stdin": subprocess.DEVNULL, "stdout": log.writing, "stderr": log.writing}
            )
        except BaseException:
            supervisor.forget(entry)
            os.close(log.reading)
            os.close(log.writing)
            raise
        self._node.logs.add(log)

        def ended(ending: Ending) -> None:
            supervisor.forget(entry)
            started.finish()
            if log.check and ending.state in ("cancelled", "lost"):
                log.check.drop()
            self._node.logs.finish(log)
            on_end(ending)

        return Watched(started.job, is_exclusive, ended), started


def _write_notes(streams: _Streams, notes: list[str]) -> None:
    """Writes the first few notes into the log. Nobody reads the pipe yet, so it must not fill."""
    for note in notes[:_MOST_NOTES]:
        os.write(streams["stderr"], os.fsencode(f"cronledger: {note[:1000]}\n"))

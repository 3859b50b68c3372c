"""extra.sh, which sets up a machine: each `serve` runs it once, at its start."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO

from cronledger.keys.home import Home
from cronledger.model.hooks import CONFIG, EXTRA
from cronledger.model.refusal import Refusal
from cronledger.model.specs import Invocation, TaskSpec
from cronledger.runtime.commands import CannotStart
from cronledger.runtime.job import Ending, Job
from cronledger.runtime.logs import open_log
from cronledger.runtime.runner import Runner
from cronledger.store.base import Store


class Extras:
    """They are no runs: they belong to no task, and hold no slot."""

    def __init__(self, home: Home, say: Callable[[str], None]) -> None:
        self._home, self._say = home, say
        self.running: dict[str, tuple[Job, IO[bytes]]] = {}  # by Project

    def start(self, store: Store, runner: Runner) -> None:
        for project in list(store.rows("projects_with_extra")):
            project_id = project["project_id"]
            try:
                kit = runner.kit(store, project_id, project["secret_ref"])
                if script := kit.hooks.get(EXTRA):
                    config = {name: text for name, text in kit.hooks.items() if name == CONFIG}
                    kit = replace(kit, hooks=config, time_limit_ms=None)
                    # The new line keeps a first word `task` from making it a task's line.
                    spec = TaskSpec(Invocation("shell", f"\n{script}"), "allow")
                    log = open_log(self._log_path(project_id))
                    log.truncate(0)
                    self.running[project_id] = (runner.start_job(spec, kit, log), log)
            except (Refusal, CannotStart) as error:
                self._say(f"extra.sh of Project {project_id} did not start: {error.sentence}")
            except OSError as error:
                self._say(f"extra.sh of Project {project_id} did not start: {error.strerror}")

    def watch(self) -> None:
        for project_id, (job, log) in list(self.running.items()):
            if ending := job.poll():
                log.close()
                del self.running[project_id]
                outcome = f"{ending.state} (exit code {ending.exit_code})"
                where = self._log_path(project_id)
                self._say(f"extra.sh of Project {project_id}: {outcome}. Its log is {where}.")

    def stop_all(self) -> None:
        for job, _ in self.running.values():
            job.stop(Ending("cancelled"))

    def _log_path(self, project_id: str) -> Path:
        return self._home.path / "logs" / project_id / "extra.log"

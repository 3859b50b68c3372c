"""A subscription's shell lines, run as a task's would be: as the tasks' user, with their Envs."""

import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace

from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.context import NodeContext
from cronledger.runtime.launch.commands import CannotStart
from cronledger.runtime.launch.environment import ProjectFiles, run_environment_of
from cronledger.runtime.launch.job import Ending, Job
from cronledger.runtime.launch.panel_folders import PanelFolders
from cronledger.runtime.launch.process import spec_of_shell_text
from cronledger.runtime.launch.staged_job import StagedJob
from cronledger.runtime.launch.start_failures import start_failure_of
from cronledger.runtime.masking.given import Maskers
from cronledger.runtime.sandbox.launcher import Launcher, Placement
from cronledger.runtime.sandbox.project import ProjectSandboxes
from cronledger.store.policy import Actor
from cronledger.subscriptions.fetch.programs import Programs

_SHOWN_BYTES = 256 * 1024


def run_hook(
    actor: Actor,
    node_context: NodeContext,
    envs_ref: str | None,
    hook: tuple[str, str],
    programs: Programs,
    say: Callable[[str], None],
) -> None:
    which, text = hook
    project_id, account = actor.project_id, node_context.run_as
    secret_store = node_context.secret_store_of(actor.store)
    folders, scripts = PanelFolders(node_context.home, account), node_context.scripts_of(project_id)
    files = ProjectFiles(project_id, secret_store, folders, scripts, account)
    version = secret_store.open(envs_ref)
    run_env = run_environment_of(files, version)
    run_env = replace(run_env.with_config_only(), time_limit_ms=None)  # a pull has its own
    masker = Maskers().new(version, run_env.hooks)
    spec = spec_of_shell_text(f'cd "$QL_DIR"\n{text}')
    with tempfile.TemporaryFile(dir=programs.scratch) as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        project = ProjectSandboxes(node_context, actor.store, project_id, run_env)
        try:
            placement = Placement(project.sandbox_run_by(text))
            started = Launcher(node_context).start(
                actor.store,
                project,
                spec,
                project.run_env,
                streams,
                placement=placement,
                masker=masker,
            )
        except (CannotStart, Refusal) as error:
            say(f"The hook {which} the pull did not start: {start_failure_of(error).sentence}")
            return
        try:
            ending = _wait_for(started.job, programs)
        finally:
            started.finish()
            output.seek(0)
            shown = masker.flush(output.read(_SHOWN_BYTES))
            for line in shown.decode(errors="replace").splitlines():
                say(line)
    if ending.exit_code:
        say(f"The hook {which} the pull ended with {ending.exit_code}.")


def _wait_for(job: Job | StagedJob, programs: Programs) -> Ending:
    programs.watch([job.group])
    ending, check_at = None, 0.0
    try:
        while not (ending := job.poll()):
            if time.monotonic() >= check_at:
                programs.check_time()
                check_at = time.monotonic() + 1
            time.sleep(0.02)
        return ending
    finally:
        if not ending:
            job.stop(Ending("cancelled"), grace=0)
            job.poll()
        programs.watch([])

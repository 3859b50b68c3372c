"""Which library a failed run lacked. A script chooses the name, so little is taken on trust."""

from pathlib import Path

from cronledger.model.libraries import MissingModule
from cronledger.model.scripts import place_of
from cronledger.model.shell.task_line import SCRIPT_SUFFIXES
from cronledger.model.specs import TaskSpec
from cronledger.runtime.launch.libraries import is_installed
from cronledger.runtime.launch.process import RunEnvironment


def is_a_missing_library(
    missing: MissingModule, spec: TaskSpec, run_env: RunEnvironment, libraries: Path
) -> bool:
    if is_installed(libraries, missing.kind, missing.package):  # a part of it is what is missing
        return False
    return missing.is_known or not (
        missing.quotes_any(run_env.envs.values())
        or missing.is_in(_own_folders(spec, Path(run_env.scripts)))
    )


def _own_folders(spec: TaskSpec, scripts: Path) -> set[Path]:
    """Returns the folders of the task's scripts, and those above them."""
    command = spec.invocation.command
    words = [command, *spec.invocation.args, *(word.strip("'\";") for word in command.split())]
    named = [
        place_of(word, scripts, spec.work_dir) for word in words if word.endswith(SCRIPT_SUFFIXES)
    ]
    above = {folder for place in named for folder in place.script.parents}
    return {place.folder for place in named} | {
        each for each in above if each.is_relative_to(scripts)
    }

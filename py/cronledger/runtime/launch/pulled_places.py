"""Which pulled place, if any, holds the file that a command starts."""

import os
from pathlib import Path

from cronledger.model.scripts import place_of
from cronledger.model.shell.task_line import (
    SCRIPT_SUFFIXES,
)
from cronledger.model.specs import TaskSpec
from cronledger.runtime.launch.commands import (
    command_of,
)
from cronledger.runtime.launch.process import RunEnvironment, in_data_folder, parsed, work_dir_of


def place_started_by(spec: TaskSpec, run_env: RunEnvironment) -> str | None:
    """Returns the pulled place that holds the script or program of a single command, if any."""
    started = _files_started_by(spec, run_env) if run_env.places else []
    # Also by the folders on the way, since a script may have made its own file a link.
    ways = (way for each in started for way in (each, *map(str, Path(each).parents)))
    paths = {os.path.realpath(way) for way in ways if len(way) > len(run_env.scripts)}
    paths.update(map(os.path.realpath, started))
    fitting = (
        place for place in run_env.places for path in paths if f"{path}/".startswith(f"{place}/")
    )
    return max(fitting, key=len, default=None)


def is_newer_than_the_places(spec: TaskSpec, run_env: RunEnvironment) -> bool:
    """Returns whether a command starts a file that a pull may have brought during this run."""
    files = filter(os.path.exists, _files_started_by(spec, run_env))
    return any(os.stat(file).st_ctime >= run_env.places_read_at for file in files)


def _files_started_by(spec: TaskSpec, run_env: RunEnvironment) -> list[str]:
    invocation = in_data_folder(parsed(spec, run_env).invocation, run_env)
    if invocation.kind == "shell":
        return []
    command = command_of(invocation, Path(run_env.scripts), work_dir_of(spec, run_env))
    files = [word for word in command.words if word.startswith("/")]
    # The other words are the script's own arguments.
    return files[: 2 if command.form == "program" else 1]


def without_the_owners_link(spec: TaskSpec, run_env: RunEnvironment) -> TaskSpec:
    """Names a pulled script by its real path, since a sandbox cannot follow a link outside it."""
    invocation = in_data_folder(parsed(spec, run_env).invocation, run_env)
    if invocation.kind == "shell" or not invocation.command.endswith(SCRIPT_SUFFIXES):
        return spec
    named = place_of(invocation.command, Path(run_env.scripts), work_dir_of(spec, run_env)).script
    if (real := os.path.realpath(named)) == str(named):
        return spec
    place = place_started_by(spec, run_env)
    as_named = os.path.join(
        os.path.realpath(run_env.scripts), os.path.relpath(named, run_env.scripts)
    )
    if not place or f"{as_named}/".startswith(f"{place}/"):
        return spec
    command = os.path.relpath(real, os.path.realpath(run_env.scripts))
    return spec._replace(invocation=invocation._replace(command=command), work_dir=None)

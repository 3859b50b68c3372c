"""The `task` command of a shell line or a script. It starts what a task of its own would."""

import json
import os
import sys
from contextlib import suppress
from dataclasses import replace
from glob import glob
from pathlib import Path
from typing import NoReturn

from cronledger.model.shell.task_line import TaskLineError, parse_task_arguments
from cronledger.model.specs import TaskSpec
from cronledger.runtime.launch.commands import CannotStart
from cronledger.runtime.launch.guardian import Guardian
from cronledger.runtime.launch.job import (
    GRACE_SECONDS,
    TIMED_OUT_STATUS,
    Ending,
    Job,
    cannot_start,
    environment_of,
    files_in_memory,
    words_of,
)
from cronledger.runtime.launch.launcher.log_so_far import LOG_PATH, LOG_START, size_so_far
from cronledger.runtime.launch.process import (
    DROPPED_WORDS,
    FIRST_COMMAND,
    RUN_ENVIRONMENT_FILE,
    Launch,
    RunEnvironment,
    launch_of,
)
from cronledger.runtime.launch.pulled_places import is_newer_than_the_places, place_started_by
from cronledger.runtime.launch.starter_client import (
    STARTER_SOCKET,
    current_places,
    run_in_its_sandbox,
)
from cronledger.runtime.linux import exec_program
from cronledger.runtime.wakeup import Signals, Wakeup


def main() -> NoReturn:
    try:
        run_env = environment_of_this_run()
        own = run_env.first_command if FIRST_COMMAND in os.environ else {}
        invocation = parse_task_arguments(sys.argv[1:], as_the_panel=run_env.is_as_adopted)
        if invocation != parse_task_arguments(sys.argv[1:], as_the_panel=False):
            print(f"cronledger: {DROPPED_WORDS}", file=sys.stderr, flush=True)
        spec = TaskSpec(invocation, "allow", **own)
        if LOG_PATH in os.environ and FIRST_COMMAND not in os.environ:
            run_env.variables.update(_own_part_of_the_log())
        if STARTER_SOCKET in os.environ and is_newer_than_the_places(spec, run_env):
            run_env = replace(run_env, places=[*run_env.places, *current_places()])
        if place_started_by(spec, run_env):
            sys.exit(run_in_its_sandbox(spec, run_env))
        launch = launch_of(spec, run_env)
        if not launch.time_limit_ms:
            exec_launch(launch)
        sys.exit(_watch(launch))
    except TaskLineError as error:
        print(f"task: {error}", file=sys.stderr)
        sys.exit(2)
    except CannotStart as error:
        print(f"task: {error.sentence}", file=sys.stderr)
        sys.exit(127)


def environment_of_this_run() -> RunEnvironment:
    """Reads the RunEnvironment that the node gave to this run.

    Python and Node close their children's descriptors, so it also looks among those of the run's
    first process.
    """
    for path in (os.environ.get(RUN_ENVIRONMENT_FILE, ""), *glob(f"/proc/{os.getsid(0)}/fd/*")):
        with suppress(OSError):
            if os.readlink(path).startswith(f"/memfd:{RUN_ENVIRONMENT_FILE}"):
                fields = json.loads(Path(path).read_bytes())
                fields["variables"] = dict(os.environ)
                return RunEnvironment(**fields)
    raise CannotStart("start_failed", "it works only within a run, and this one has ended")


def _own_part_of_the_log() -> dict[str, str]:
    """Returns variables that hide earlier output from the hooks of this `task`, as in the panel."""
    variables = {LOG_PATH: f"{os.environ[LOG_PATH].removesuffix('.log')}-{os.getpid()}.log"}
    with suppress(OSError):  # the hooks after it then fail in the same way, and say so
        variables[LOG_START] = str(size_so_far())
    return variables


def exec_launch(launch: Launch) -> NoReturn:
    try:
        with files_in_memory(launch) as files:
            for descriptor in files.values():
                os.set_inheritable(descriptor, True)
            os.chdir(launch.folder)
            exec_program(words_of(launch), environment_of(launch, files))
    except OSError as error:
        raise cannot_start(error, launch) from None


def _watch(launch: Launch) -> int:
    # Its processes leave the run's group, so a stop is passed on, and so is our death.
    wakeup, guardian = Wakeup(), Guardian()
    signals, job = Signals(wakeup), Job(launch, process_group=0)
    while not (ending := job.poll()):
        guardian.tell([job.group])
        if signals.stopping:
            job.stop(Ending("cancelled"), GRACE_SECONDS / 2)  # it ends before ours
        wakeup.wait(job.seconds_to_next_look)
    guardian.tell([])
    return TIMED_OUT_STATUS if ending.state == "timed_out" else ending.exit_code or 0

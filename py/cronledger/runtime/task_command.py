"""The `task` command of a shell line. It starts what a typed task would."""

import os
import signal
import sys
import time
from pathlib import Path
from typing import NoReturn

from cronledger.model.task_line import TaskLineError, parse_task_arguments
from cronledger.runtime.commands import CannotStart, Command, commands_of_line
from cronledger.runtime.job import (
    GRACE_SECONDS,
    TIMED_OUT_STATUS,
    Ending,
    Job,
    become,
    cannot_start,
)


def main() -> NoReturn:
    try:
        invocation = parse_task_arguments(sys.argv[1:])
        where = (Path(os.environ["TASK_SCRIPTS"]), os.environ["TASK_WORK_DIR"])
        commands = commands_of_line(invocation, *where, dict(os.environb))
        if len(commands) == 1 and not invocation.timeout_ms:
            _become(commands[0])
        sys.exit(_watch(Job(commands, sys.stdout.buffer, invocation.timeout_ms, process_group=0)))
    except TaskLineError as error:
        print(f"task: {error}", file=sys.stderr)
        sys.exit(2)
    except CannotStart as error:
        print(f"task: {error.sentence}", file=sys.stderr)
        sys.exit(127)


def _become(command: Command) -> NoReturn:
    try:
        os.chdir(command.folder)
        become(command.words, command.environment)
    except OSError as error:
        raise cannot_start(error, command) from None


def _watch(job: Job) -> int:
    # Its processes have left the run's group, so a stop is passed on. Their grace ends before ours.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: job.stop(Ending("cancelled"), GRACE_SECONDS / 2))
    while not (ending := job.poll()):
        time.sleep(0.05)
    return TIMED_OUT_STATUS if ending.state == "timed_out" else ending.exit_code or 0

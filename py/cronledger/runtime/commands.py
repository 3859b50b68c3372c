"""From a task's spec to the processes that carry it out."""

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from cronledger.model.scripts import needs_scripts_folder, place_of, work_folder
from cronledger.model.specs import Invocation, TaskSpec
from cronledger.model.task_line import SCRIPT_SUFFIXES

Environment = dict[bytes, bytes]

_INTERPRETERS = {
    ".js": "node",
    ".mjs": "node",
    ".ts": "ts-node-transpile-only",
    ".py": "python3",
    ".pyc": "python3",
    ".sh": "bash",
}
# The panel's `task` is a shell script, so it runs these, to no lasting effect.
_BUILTINS = ("cd", "export", "set", "unset", "source", ".", ":", "eval", "exit", "ulimit", "umask")
# The texts are arguments, and never part of this script. What the first hook exports reaches the
# line; the line's `exit` does not skip the second; the status is the line's.
_SHELL = """task_before=$1 task_line=$2 task_after=$3; set --
eval "$task_before"
(eval "$task_line")
task_status=$?
eval "$task_after"
exit "$task_status"
"""


class CannotStart(Exception):
    """The reason is a code for the store. The sentence is for the run's private log."""

    def __init__(self, reason: str, sentence: str) -> None:
        self.reason, self.sentence = reason, sentence


class Command(NamedTuple):
    words: list[str]
    folder: Path
    environment: Environment


def commands_of_task(
    spec: TaskSpec, scripts: Path | None, environment: Environment
) -> list[Command]:
    """With no scripts folder a task starts in the root, never in whatever folder we are in."""
    if not scripts and needs_scripts_folder(spec):
        sentence = "no scripts folder is known: name it with --scripts"
        raise CannotStart("scripts_folder_missing", sentence)
    scripts = scripts or Path("/")
    environment = _for_scripts(environment, scripts, spec.work_dir)
    if spec.invocation.kind == "direct":
        return commands_of_line(spec.invocation, scripts, spec.work_dir, environment)
    texts = (spec.before_hook or "", spec.invocation.command, spec.after_hook or "")
    return [
        Command(["bash", "-c", _SHELL, "bash", *texts], _base(scripts, spec.work_dir), environment)
    ]


def commands_of_line(
    invocation: Invocation, scripts: Path, work_dir: str | None, environment: Environment
) -> list[Command]:
    """One command, or with `conc` one for each account."""
    words, folder = _words(invocation, scripts, work_dir)
    if not invocation.account_variable:
        return [Command(words, folder, environment)]
    name = invocation.account_variable.encode()
    accounts = environment[name].split(b"&") if environment.get(name) else []
    chosen = [accounts[n - 1] for n in account_numbers(invocation.account_list, len(accounts))]
    if not chosen:
        raise CannotStart("account_missing", f"{invocation.account_variable} has no such account")
    values = chosen if invocation.mode == "conc" else [b"&".join(chosen)]
    return [Command(words, folder, environment | {name: value}) for value in values]


def account_numbers(account_list: str | None, count: int) -> list[int]:
    """Those that exist, in the order given, once each."""
    numbers: list[int] = []
    for term in (account_list or "1-max").replace("max", str(count)).split():
        ends = [min(int(end[:9]), count + 1) for end in re.split("[-~_]", term)]
        step = 1 if ends[0] <= ends[-1] else -1
        numbers += range(ends[0], ends[-1] + step, step)
    return [number for number in dict.fromkeys(numbers) if 1 <= number <= count]


def _words(invocation: Invocation, scripts: Path, work_dir: str | None) -> tuple[list[str], Path]:
    command, args = invocation.command, list(invocation.args)
    if command.endswith(SCRIPT_SUFFIXES):
        folder, script = place_of(command, scripts, work_dir)
        if not script.is_file():
            raise CannotStart("script_missing", f"there is no script {script}")
        return [_INTERPRETERS[command[command.rindex(".") :]], str(script), *args], folder
    if command in _BUILTINS:
        return ["bash", "-c", '"$@"', "task", command, *args], _base(scripts, work_dir)
    if args and args[0].endswith(SCRIPT_SUFFIXES):  # as in `node folder/x.js`
        folder, script = place_of(args[0], scripts, work_dir)
        if os.path.isfile(script) and "/" not in command:
            return [command, str(script), *args[1:]], folder
    return [command, *args], _base(scripts, work_dir)


def _base(scripts: Path, work_dir: str | None) -> Path:
    folder = work_folder(scripts, work_dir) or scripts
    if not folder.is_dir():
        raise CannotStart("scripts_folder_missing", f"there is no folder {folder}")
    return folder


def _for_scripts(environment: Environment, scripts: Path, work_dir: str | None) -> Environment:
    def with_folder(name: bytes, folder: Path, *, first: bool = False) -> Environment:
        folders = [environment.get(name, b""), os.fsencode(folder)]
        return {name: b":".join(filter(None, folders[::-1] if first else folders))}

    environment = {b"PATH": os.defpath.encode(), b"PYTHONUNBUFFERED": b"1"} | environment
    added = with_folder(b"PATH", Path(__file__).with_name("bin"), first=True) | {
        b"TASK_PYTHON": os.fsencode(sys.executable),
        b"TASK_SCRIPTS": os.fsencode(scripts),
        b"TASK_WORK_DIR": (work_dir or "").encode(),
    }
    if (deps := scripts.parent / "deps").is_dir():
        added |= with_folder(b"NODE_PATH", deps) | with_folder(b"PYTHONPATH", deps)
    return environment | added

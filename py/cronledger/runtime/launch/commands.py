"""Which program a `task` line starts, with which words, and in which folder."""

import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from cronledger.model.scripts import place_of, work_folder
from cronledger.model.shell.task_line import SCRIPT_SUFFIXES, SHELL_BUILTINS
from cronledger.model.specs import Invocation

_INTERPRETERS = {
    ".js": "node",
    ".mjs": "node",
    ".ts": "ts-node-transpile-only",
    ".py": "python3",
    ".pyc": "python3",
}


class CannotStart(Exception):
    """A failure to start, with a reason code for the store and a sentence for the run's log."""

    def __init__(self, reason: str, sentence: str) -> None:
        self.reason, self.sentence = reason, sentence


class ProgramCall(NamedTuple):
    form: str  # interpreted (Node or Python), sourced (.sh), program, or a shell's line
    words: list[str]
    folder: Path


def command_of(invocation: Invocation, scripts: Path, work_dir: str | None) -> ProgramCall:
    name, args = invocation.command, list(invocation.args)
    if not name.endswith(SCRIPT_SUFFIXES):
        return _program(name, args, scripts, work_dir)
    folder, script = place_of(name, scripts, work_dir)
    if not os.path.isfile(script):
        raise CannotStart("script_missing", f"there is no script {script}")
    if name.endswith(".sh"):
        return ProgramCall("sourced", [str(script), *args], folder)
    interpreter = _INTERPRETERS[name[name.rindex(".") :]]
    return ProgramCall("interpreted", [interpreter, str(script), *args], folder)


def _program(name: str, args: list[str], scripts: Path, work_dir: str | None) -> ProgramCall:
    folder = base_folder(scripts, work_dir)
    if name in SHELL_BUILTINS:  # the panel's `task` runs these, to no lasting effect
        return ProgramCall("program", ["bash", "-c", '"$@"', "task", name, *args], folder)
    if "/" in name or not shutil.which(name):
        own = place_of(name, scripts, work_dir)
        if os.path.isfile(own.script):
            name = str(own.script)
            # `/bin/rm ./*` must not start in /bin.
            if own.folder.is_relative_to(scripts) or own.folder.name not in ("bin", "sbin"):
                folder = own.folder
        elif "/" in name:
            name = str(scripts / name)
    for place, word in enumerate(args):
        if word.endswith(SCRIPT_SUFFIXES):  # as in `python3 -u folder/x.py`
            given = place_of(word, scripts, work_dir)
            if os.path.isfile(given.script):
                args[place], folder = str(given.script), given.folder
            break
    return ProgramCall("program", [name, *args], folder)


def base_folder(scripts: Path, work_dir: str | None) -> Path:
    folder = work_folder(scripts, work_dir) or scripts
    if not os.path.isdir(folder):
        raise CannotStart("scripts_folder_missing", f"there is no folder {folder.resolve()}")
    return folder


def account_ranges(account_list: str | None) -> list[str]:
    """Returns the list's ranges as FIRST-LAST, where each end is a number or the word max."""
    ranges = []
    for term in (account_list or "1-max").split():
        ends = [end if end == "max" else str(int(end[:9])) for end in re.split("[-~_]", term)]
        ranges.append(f"{ends[0]}-{ends[-1]}")
    return ranges


def has_any_account(ranges: list[str], value: str) -> bool:
    count = value.count("&") + 1 if value else 0
    ends = (sorted(map(int, text.replace("max", str(count)).split("-"))) for text in ranges)
    return any(max(first, 1) <= min(last, count) for first, last in ends)

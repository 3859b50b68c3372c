"""Where a task's script is, and where it starts, as the panel's `task` has it."""

from pathlib import Path
from typing import NamedTuple

from cronledger.model.specs import TaskSpec
from cronledger.model.task_line import SCRIPT_SUFFIXES

_PANEL_FOLDERS = ("/ql/data/scripts", "/ql/scripts")


class Place(NamedTuple):
    folder: Path
    script: Path


def _under(scripts: Path, path: str) -> Path:
    """The panel's own scripts folder is ours now."""
    for folder in _PANEL_FOLDERS:
        if path == folder or path.startswith(f"{folder}/"):
            return scripts / path.removeprefix(folder).lstrip("/")
    return scripts / path


def work_folder(scripts: Path, work_dir: str | None) -> Path | None:
    """None unless there is such a folder: the panel then falls back, too."""
    folder = _under(scripts, work_dir) if work_dir else None
    return folder if folder and folder.is_dir() else None


def place_of(script: str, scripts: Path, work_dir: str | None) -> Place:
    """In a work folder, the script's path is cut to its name."""
    path = _under(scripts, script)
    folder = work_folder(scripts, work_dir) or path.parent
    return Place(folder, folder / path.name)


def script_of(spec: TaskSpec) -> str | None:
    """The script that a task starts with, if it plainly names one."""
    invocation = spec.invocation
    words = invocation.command.split()[1:2] if invocation.kind == "shell" else [invocation.command]
    return words[0] if words and words[0].endswith(SCRIPT_SUFFIXES) else None


def needs_scripts_folder(spec: TaskSpec) -> bool:
    script = script_of(spec)
    if script is None:
        return False
    return not place_of(script, Path(), spec.work_dir).script.is_absolute()

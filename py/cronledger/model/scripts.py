"""Where a task's script is, and where it starts, as the panel's `task` has it."""

import hashlib
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from cronledger.model.errors.refusal import Refusal
from cronledger.model.shell.task_line import SCRIPT_SUFFIXES
from cronledger.model.specs import TaskSpec

_PANEL_FOLDERS = ("/ql/data/scripts", "/ql/scripts")
# Before 2.12 the panel had these folders in /ql itself.
_PANEL_DATA = re.compile(
    r"(?<![\w./~-])/ql(?:/data|(?=/(?:scripts|config|log|repo|raw|db|deps)(?![\w.-])))(?![\w.-])"
)
_PANEL_SHELL = re.compile(r"(?<![\w./~}-])/ql/(?=(?:shell|\.env)(?![\w.-]))")


class Place(NamedTuple):
    folder: Path
    script: Path


def data_folder_of(scripts: Path) -> Path | None:
    """The panel's data folder, if that is where the scripts are."""
    data = scripts.parent
    if scripts.name != "scripts" or data == data.parent:
        return None
    has_its_folders = any(os.path.isdir(data / name) for name in ("db", "config", "deps"))
    return data if data.name == "data" or has_its_folders else None


def with_data_folder(text: str, data: str) -> str:
    """The text with /ql/data replaced."""
    return _PANEL_DATA.sub(lambda _: data, text) if "/ql" in text else text


def with_panels_folders(shell_text: str, data: str) -> str:
    """The text with /ql/data, /ql/shell and /ql/.env replaced."""
    return with_data_folder(_PANEL_SHELL.sub("$QL_DIR/", shell_text), data)


def _under(scripts: Path, path: str) -> Path:
    """The panel's own scripts folder is ours now."""
    for folder in _PANEL_FOLDERS:
        if path == folder or path.startswith(f"{folder}/"):
            return scripts / path.removeprefix(folder).lstrip("/")
    return scripts / with_data_folder(path, str(scripts.parent))


def work_folder(scripts: Path, work_dir: str | None) -> Path | None:
    """Returns a task's work folder, or None if it is missing. The panel then falls back too."""
    folder = _under(scripts, work_dir) if work_dir else None
    return folder if folder and os.path.isdir(folder) else None


def place_of(script: str, scripts: Path, work_dir: str | None) -> Place:
    """Says where a script is and where it starts. In a work folder, its path is cut to its name."""
    path = _under(scripts, script)
    folder = work_folder(scripts, work_dir) or path.parent
    return Place(folder, folder / path.name)


def script_of(spec: TaskSpec) -> str | None:
    """The script that a task starts with, if it plainly names one."""
    invocation = spec.invocation
    word = invocation.command
    if invocation.kind == "shell":
        first, *others = word.split(maxsplit=2) or [""]
        word = others[0] if first == "task" and others else ""
    return word if word.endswith(SCRIPT_SUFFIXES) else None


def lacks_its_script(spec: TaskSpec, scripts: Path | None, coming: Collection[str] = ()) -> bool:
    """Says whether a task's script is missing. `coming` has the paths about to be written."""
    script = script_of(spec)
    if script is None:
        return False
    if not (spec.work_dir or coming or script.startswith("/") or "/ql" in script):
        # As nearly every task is, and a review asks about each: making a Path takes far longer.
        return not (scripts and scripts.is_absolute() and os.path.isfile(f"{scripts}/{script}"))
    found = place_of(script, scripts or Path(), spec.work_dir).script
    if coming and os.path.relpath(found, scripts) in coming:
        return False
    return not (found.is_absolute() and os.path.isfile(found))


def is_writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK | os.X_OK, effective_ids=True)


def require_writable(folder: Path) -> None:
    if not is_writable(folder):
        raise Refusal("scripts_folder_not_writable", path=folder)


def needs_scripts_folder(spec: TaskSpec) -> bool:
    script = script_of(spec)
    return bool(script and not place_of(script, Path(), spec.work_dir).script.is_absolute())


def blob_id(data: bytes) -> str:
    """The digest that git gives a file's content."""
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()

"""Where a Project's libraries are, and which Python they are for."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from cronledger.keys.home import Home
from cronledger.model.libraries import python_package
from cronledger.model.scripts import data_folder_of

_TELL_WHICH = "import sys; print('%d.%d' % sys.version_info[:2], sys.prefix)"
_TIMEOUT_SECONDS = 10


def libraries_folder(home: Home, project_id: str, scripts: Path | None) -> Path:
    """Returns the folder that holds a Project's node/node_modules and python/.

    It is by the scripts if there are any, since the user of --run-as cannot enter the home.
    """
    if scripts is None:
        return home.path.absolute() / "libraries" / project_id
    return (data_folder_of(scripts) or scripts) / ".cronledger" / project_id


def is_installed(folder: Path, kind: str, package: str) -> bool:
    if kind == "node":
        return os.path.isdir(folder / "node" / "node_modules" / package)
    found = (path.name.partition("-")[0] for path in (folder / "python").glob("*.dist-info"))
    return package in map(python_package, found)


def python_of_libraries() -> str:
    """Returns the version and the prefix of the node's `python3`, whose pip installs them."""
    program, ours = Path(shutil.which("python3") or "/"), Path(sys.executable)
    try:
        if program.parent == ours.parent and program.samefile(ours):
            return "{}.{} {}".format(*sys.version_info[:2], sys.prefix)
        return _ask_python(program, program.stat().st_mtime_ns) if program.name else ""
    except (OSError, subprocess.SubprocessError):
        return ""  # then every Python gets them


@cache
def _ask_python(program: Path, _changed_at_ns: int) -> str:
    """Asks a Python for its version and prefix. Its path may be a version manager's shim."""
    said = subprocess.check_output(
        [program, "-I", "-c", _TELL_WHICH],
        cwd="/",
        stdin=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        timeout=_TIMEOUT_SECONDS,
    )
    return os.fsdecode(said).strip()

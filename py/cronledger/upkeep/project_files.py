"""Which of a Project's files a backup takes: its scripts, its data folder and its sandboxes."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from cronledger.keys.home import Home
from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Folder, Parts
from cronledger.model.panel_files import OF_THE_PANEL
from cronledger.runtime.launch.libraries import libraries_folder
from cronledger.runtime.launch.panel_folders import IN_ROOT, data_folder
from cronledger.runtime.launch.stand_ins import has_stand_in
from cronledger.upkeep.packing import Packing, Rules

BESIDE_SCRIPTS = ("config", "deps")
SANDBOXES = ".sandboxes"
SCRIPTS_IN_A_SANDBOX = ("ql", "data", "scripts")
_LIBRARIES = ".cronledger"
# Logs, the panel's own checkouts and libraries; and what has a part of its own in the backup.
NOT_OF_THE_DATA = {
    *("log", "syslog", "repo", "raw", "dep_cache", "node_modules", _LIBRARIES),
    *("scripts", "ssh.d", *BESIDE_SCRIPTS),
}
_TEMPORARY = (("tmp",), ("ql", IN_ROOT["dir_tmp"]))
# Anything may lie in these, and must not fill the disk of the backups.
DATA_BYTES, SANDBOX_BYTES = 1024**3, 256 * 1024**2


def sandboxes_folder(home: Home, project_id: str, scripts: Path | None) -> Path:
    return libraries_folder(home, project_id, scripts).parent / SANDBOXES


def pack_scripts(packing: Packing, home: Home, number: int, project_id: str, scripts: Path) -> int:
    """Packs a scripts folder and all that is beside it. Returns the number of its files."""
    data = data_folder(home, project_id, scripts)
    if data.is_dir():
        packing.add_folder(f"data-{number}", data, Rules(_is_no_data, DATA_BYTES))
    for name in BESIDE_SCRIPTS:
        if (data / name).is_dir():
            packing.add_folder(f"{name}-{number}", data / name, Rules())
    sandboxes = sandboxes_folder(home, project_id, scripts)
    pack_sandboxes(packing, f"sandboxes-{number}", sandboxes, scripts)
    among_scripts = Rules(partial(_is_ours, Folder(scripts)))
    return packing.add_folder(f"scripts-{number}", scripts, among_scripts)


def pack_data_in_home(packing: Packing, home: Home, project_id: str) -> None:
    """Packs the data folder of a Project that has no scripts folder."""
    if (data := data_folder(home, project_id, None)).is_dir():

        def skips(parts: Parts, status: os.stat_result) -> bool:
            return parts[0] not in BESIDE_SCRIPTS and _is_no_data(parts, status)

        packing.add_folder(f"home/data/{project_id}", data, Rules(skips, DATA_BYTES))


def _is_ours(scripts: Folder, parts: Parts, _: os.stat_result) -> bool:
    return tuple(parts) == (_LIBRARIES,) or has_stand_in(scripts, parts)


def _is_no_data(parts: Parts, _: os.stat_result) -> bool:
    return parts[0] in NOT_OF_THE_DATA or "/".join(parts) in OF_THE_PANEL


def pack_sandboxes(packing: Packing, name: str, path: Path, scripts: Path | None) -> None:
    """Packs each sandbox under its own size limit, so that none can crowd out another."""
    base, above = Folder(Path(os.path.realpath(path.parent.parent))), list(path.parts[-2:])
    rules = Rules(partial(_is_made_anew, scripts), SANDBOX_BYTES, names_links=False)
    for project in _folders_in(packing, base, above):
        for sandbox in _folders_in(packing, base, [*above, project]):
            parts = [*above, project, sandbox]
            add = partial(
                packing.add_inner_folder, f"{name}/{project}/{sandbox}", base, parts, rules
            )
            _or_name_it(packing, base.path.joinpath(*parts), add)


def _folders_in(packing: Packing, base: Folder, parts: Parts) -> list[str]:
    names: list[str] = []

    def look() -> None:
        names.extend(entry.name for entry in base.entries(parts) if entry.is_folder)

    _or_name_it(packing, base.path.joinpath(*parts), look)
    return names


def _or_name_it(packing: Packing, path: Path, take: Callable[[], object]) -> None:
    try:
        take()
    except (Refusal, PermissionError) as error:
        if isinstance(error, Refusal) and not error.code.startswith("path_"):
            raise
        packing.leave_out(path, "unreadable")


def _is_made_anew(scripts: Path | None, parts: Parts, status: os.stat_result) -> bool:
    """Says whether a sandbox's path is temporary, or an unchanged copy of a script."""
    if tuple(parts) in _TEMPORARY:
        return True
    if scripts and tuple(parts[:3]) == SCRIPTS_IN_A_SANDBOX and stat.S_ISREG(status.st_mode):
        with suppress(OSError):
            changed_at_ns = scripts.joinpath(*parts[3:]).lstat().st_ctime_ns
            return status.st_mtime_ns // 10**6 <= changed_at_ns // 10**6
    return False

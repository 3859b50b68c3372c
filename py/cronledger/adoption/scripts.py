"""The scripts in a panel's backup, which have no folder yet."""

import os
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from cronledger.keys.home import Home
from cronledger.model.notices import give_notice
from cronledger.panel.archive import opened, script_named
from cronledger.panel.source import PanelLocation
from cronledger.upkeep.unpacking import Unpacking, is_vacant


class ScriptsOffer(NamedTuple):
    folder: Path
    names: frozenset[str]


def find_scripts(
    source: PanelLocation, chosen: Path | None, home: Home, project_id: str
) -> tuple[Path | None, ScriptsOffer | None]:
    """The folder that has the scripts, or else what can fill one. No file is ever replaced."""
    if not source.archived_scripts:
        return chosen or source.scripts_folder, None
    folder = chosen or home.own_scripts_folder(project_id)
    if is_vacant(folder):
        return chosen, ScriptsOffer(folder, source.archived_scripts)
    if not any(os.path.lexists(folder / name) for name in source.archived_scripts):
        give_notice(f"warning: the backup's scripts are not unpacked, as {folder} is not empty.")
    return folder, None


def unpack_scripts(source: PanelLocation, folder: Path) -> int:
    """Returns how many files there are."""
    left_out = []
    with Unpacking(folder) as unpacking:
        with opened(source.path) as (archive, members):
            for member in members:
                if not (name := script_named(member.name)):
                    continue
                if member.isreg() or member.isdir() or member.issym():
                    unpacking.add(archive, member, PurePosixPath(name))
                    continue
                original = script_named(member.linkname) if member.islnk() else None
                if original and unpacking.add_copy(PurePosixPath(original), PurePosixPath(name)):
                    continue
                left_out.append(name)
            unpacking.make_links()
        left_out += unpacking.remove_outward_links()
        unpacking.keep()
    for name in left_out:
        give_notice(f"warning: {name} is not unpacked: it is no file, or leads out of the scripts.")
    return unpacking.files

"""Bringing a panel's scripts, if they are in a backup or the Project has a folder already."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from cronledger.keys.home import Home
from cronledger.model.folder import Folder
from cronledger.model.hooks import HOOK_NAMES
from cronledger.model.notices import give_notice
from cronledger.model.panel_files import LOGIN_FILE, OF_THE_PANEL, TOKEN_FILE
from cronledger.model.scripts import data_folder_of, is_writable
from cronledger.panel.archive import opened, script_named
from cronledger.panel.source import PanelLocation
from cronledger.runtime.launch.libraries import libraries_folder
from cronledger.runtime.launch.panel_folders import data_folder
from cronledger.runtime.launch.stand_ins import NOTIFIERS, withdraw_stand_ins
from cronledger.runtime.sandbox.users import give_folder
from cronledger.scripts.data_folder import is_unused
from cronledger.upkeep.project_files import BESIDE_SCRIPTS, NOT_OF_THE_DATA
from cronledger.upkeep.unpacking import Unpacking, is_vacant

# The panel's secrets must not be copied to where `retire` would not find them.
_NOT_COPIED = {
    *OF_THE_PANEL,
    *(f"config/{name}" for name in (*HOOK_NAMES, LOGIN_FILE, TOKEN_FILE, "bak")),
    "scripts/.cronledger",
}
_OF_NO_SCRIPT = {"db", "upload", "lost+found"}
_MOST_NAMED = 10


class Copy(NamedTuple):
    source: Path
    target: Path
    names: frozenset[str]


class ScriptsOffer(NamedTuple):
    folder: Path
    names: frozenset[str]
    copies: tuple[Copy, ...] = ()  # from a panel's data folder. Without any, a backup is unpacked.


def folder_in_use(chosen: Path | None, home: Home, project_id: str) -> Path | None:
    """The home's own folder gives way to a panel's, as long as nothing is in it."""
    return None if chosen and is_unused(home, project_id, chosen) else chosen


def find_scripts(
    source: PanelLocation, chosen: Path | None, home: Home, project_id: str, adopted_at_ms: int
) -> tuple[Path | None, ScriptsOffer | None]:
    """The folder that has the scripts, and what can be added to it. No file is ever replaced.

    What an earlier adoption has brought is not offered again, since the owner may have deleted it.
    """
    is_the_projects = bool(chosen and chosen == home.scripts_folder(project_id) and chosen.is_dir())
    if source.archived_scripts:
        folder = chosen or home.own_scripts_folder(project_id)
        has_any = _has_any(folder, source.archived_scripts)
        may_add = is_the_projects and not (adopted_at_ms and has_any) and is_writable(folder)
        if is_vacant(folder) or may_add:
            return chosen, ScriptsOffer(folder, source.archived_scripts)
        if not has_any:
            give_notice(
                f"warning: the backup's scripts are not unpacked, as {folder} is not empty."
            )
        return folder, None
    ours, theirs = folder_in_use(chosen, home, project_id), source.scripts_folder
    if theirs and chosen and not ours and libraries_folder(home, project_id, chosen).is_dir():
        give_notice("warning: the panel's data folder will be used, so run `deps install` again.")
    if not (ours and theirs and is_the_projects and is_writable(ours)) or _overlap(ours, theirs):
        return ours or theirs, None
    data = data_folder(home, project_id, ours)
    _name_what_stays(theirs, data)
    since_ms = adopted_at_ms if _has_any(ours, _files(theirs, home, 0)) else 0
    targets = {"scripts": ours} | {name: data / name for name in BESIDE_SCRIPTS}
    copies = [
        Copy(each := theirs.with_name(name), target, frozenset(_files(each, home, since_ms)))
        for name, target in targets.items()
    ]
    due = tuple(copy for copy in copies if copy.names)
    return ours, ScriptsOffer(ours, copies[0].names, due) if due else None


def _has_any(folder: Path, names: Iterable[str]) -> bool:
    """If it has none of the panel's scripts, no adoption has brought them."""
    return any(
        os.path.lexists(folder / name) and PurePosixPath(name).name not in NOTIFIERS
        for name in names
    )


def _name_what_stays(theirs: Path, data: Path) -> None:
    """Warn of the rest of a data folder, which may hold the panel's program and is not copied."""
    if not (around := data_folder_of(theirs)):
        return
    names = sorted(set(os.listdir(around)) - NOT_OF_THE_DATA - _OF_NO_SCRIPT)
    if left := [name for name in names if not os.path.lexists(data / name)]:
        give_notice(
            f"warning: tasks have {data} as their data folder. If they need any of these, copy it"
            f" there from {around}: {', '.join(left)}"
        )


def _overlap(one: Path, other: Path) -> bool:
    one, other = one.resolve(), other.resolve()
    return one.samefile(other) or one.is_relative_to(other) or other.is_relative_to(one)


def _files(folder: Path, home: Home, since_ms: int) -> Iterator[str]:
    """The files and links in it that have been written since then."""
    for top, folders, files in os.walk(folder):
        for name in (*folders, *files):
            path = Path(top, name)
            relative, status = path.relative_to(folder), path.lstat()
            if f"{folder.name}/{relative}" in _NOT_COPIED or path == home.path.absolute():
                folders[:] = [each for each in folders if each != name]
            elif stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK):  # noqa: SIM102
                if not since_ms or status.st_mtime_ns // 10**6 > since_ms:
                    yield str(relative)


def bring_scripts(source: PanelLocation, offer: ScriptsOffer) -> int:
    """Returns how many files are new among the scripts."""
    for script in map(PurePosixPath, offer.names):
        if script.name in NOTIFIERS:  # the panel's own wins, as it may hold the owner's keys
            withdraw_stand_ins(Folder(offer.folder), script.parent.parts)
    lacking = [name for name in offer.names if not os.path.lexists(offer.folder / name)]
    differing = [] if offer.copies else _unpack(source, offer.folder)
    for copy in offer.copies:
        with Unpacking(copy.target, merges=True) as unpacking:
            for name in copy.names:
                unpacking.add_file(copy.source / name, PurePosixPath(name))
            differing += _keep(unpacking)
    for path in differing[:_MOST_NAMED]:
        give_notice(f"warning: {path} stays as it is. The panel's file of that name differs.")
    if more := differing[_MOST_NAMED:]:
        give_notice(f"warning: {len(more):,} more files stay as they are, and differ too.")
    return sum(os.path.lexists(offer.folder / name) for name in lacking)


def _unpack(source: PanelLocation, folder: Path) -> list[Path]:
    left_out = []
    with Unpacking(folder, merges=not is_vacant(folder)) as unpacking:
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
        differing = _keep(unpacking)
    for name in left_out:
        give_notice(f"warning: {name} is not unpacked: it is no file, or leads out of the scripts.")
    return differing


def _keep(unpacking: Unpacking) -> list[Path]:
    """The new files belong to whoever has the folder, such as the user of --run-as."""
    if os.geteuid() == 0 and (user_id := unpacking.folder.stat().st_uid):
        draft = os.open(unpacking.drafted(PurePosixPath()), os.O_RDONLY | os.O_NOFOLLOW)
        try:
            give_folder(draft, user_id, None)
        finally:
            os.close(draft)
    unpacking.keep()
    return unpacking.differing

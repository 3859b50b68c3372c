"""A backup, into a home that is not there yet. Its scripts may go elsewhere than they were."""

import gzip
import json
import os
import tarfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypedDict

from cronledger.keys.home import Home
from cronledger.keys.sealed_file import Unsealing, read_header
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.launch.panel_folders import config_folder
from cronledger.upkeep.backup import BESIDE_SCRIPTS, MANIFEST, Manifest
from cronledger.upkeep.unpacking import Unpacking, is_vacant


class Places(NamedTuple):
    """Each path is absolute, with no `..`."""

    home: Home
    project_id: str
    scripts: Path | None = None  # for that Project, or for the only folder that there is
    secrets: Path | None = None
    leaves_scripts: bool = False  # they are still there


class Restored(TypedDict):
    engine: str
    made_at_ms: int
    vault: str | None
    has_libraries: bool
    scripts: dict[str, str]  # by Project
    former_scripts: list[str]  # the folders that are now elsewhere


def restore(path: Path, places: Places, passphrase: Callable[[], str]) -> Restored:
    with path.open("rb") as file:
        header = read_header(file, path)
        _check(places)
        sealed = Unsealing(file, path, header, passphrase())
        try:
            with gzip.GzipFile(fileobj=sealed) as stream:
                return _unpack(stream, places)
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError):
            raise Refusal("backup_damaged", path=path) from None


def _check(places: Places) -> None:
    home = places.home.path
    if not is_vacant(home):
        raise Refusal("home_not_empty", path=home)
    if home.exists() and home.stat().st_uid != os.geteuid():
        raise Refusal("file_not_owned", what=Phrase("home_folder"), path=home)
    if places.scripts and home.is_relative_to(places.scripts):
        raise Refusal("home_among_scripts", path=places.scripts)


def _unpack(stream: gzip.GzipFile, places: Places) -> Restored:
    with tarfile.open(fileobj=stream, mode="r|") as archive, ExitStack() as drafts:
        manifest = _read_manifest(archive)
        scripts = _scripts_folders(manifest, places)
        folders = _Folders(places.home, _folder_of_each_part(manifest, places, scripts), drafts)
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # it would keep them all
            folders.add(archive, member)
        while stream.read(1024 * 1024):
            pass  # only its end proves it whole
        folders.keep(scripts)
    return Restored(
        engine=manifest["engine"],
        made_at_ms=manifest["made_at_ms"],
        vault=manifest["vault"],
        has_libraries=manifest["has_libraries"],
        scripts={project_id: str(folder) for project_id, folder in scripts.items()},
        former_scripts=[
            each["path"]
            for each in manifest["scripts"]
            if Path(each["path"]) not in scripts.values()
        ],
    )


def _read_manifest(archive: tarfile.TarFile) -> Manifest:
    first = archive.next()
    content = archive.extractfile(first) if first and first.name == MANIFEST else None
    if content is None:
        raise tarfile.TarError
    manifest: Manifest = json.load(content)
    return manifest


def _scripts_folders(manifest: Manifest, places: Places) -> dict[str, Path]:
    chosen: dict[str, Path] = {}
    if places.scripts and not manifest["scripts"]:
        return {places.project_id: places.scripts}
    for folder in manifest["scripts"]:
        is_meant = places.project_id in folder["projects"] or len(manifest["scripts"]) == 1
        if places.scripts and is_meant:
            path = places.scripts
        elif places.leaves_scripts:
            path = Path(folder["path"])
        else:
            path = places.home.own_scripts_folder(folder["projects"][0])
        if places.leaves_scripts and not path.is_dir():
            raise Refusal("backup_lacks_scripts", project_id=folder["projects"][0], folder=path)
        chosen |= dict.fromkeys(folder["projects"], path)
    if places.scripts and places.scripts not in chosen.values():
        raise Refusal("backup_lacks_project", project_id=places.project_id, known=", ".join(chosen))
    return chosen


def _folder_of_each_part(
    manifest: Manifest, places: Places, scripts: dict[str, Path]
) -> dict[str, Path]:
    home = places.home.path
    parts = {"home": home, "secrets": places.secrets or home / f"secrets/{manifest['store_id']}"}
    for number, folder in enumerate([] if places.leaves_scripts else manifest["scripts"]):
        project_id = folder["projects"][0]
        data = config_folder(places.home, project_id, scripts[project_id]).parent
        parts |= {f"{name}-{number}": data / name for name in BESIDE_SCRIPTS}
        parts[f"scripts-{number}"] = scripts[project_id]
    return parts


class _Folders:
    """One draft for the home with all that goes into it, and one for each folder outside."""

    def __init__(self, home: Home, parts: dict[str, Path], drafts: ExitStack) -> None:
        self._parts, self._drafts = parts, drafts
        self._home = drafts.enter_context(Unpacking(home.path))
        self._outside: dict[Path, Unpacking] = {}

    def add(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        part, _, name = member.name.partition("/")
        folder = self._parts.get(part)
        if folder is None:
            return
        if folder.is_relative_to(self._home.folder):
            inside = PurePosixPath(folder.relative_to(self._home.folder), name)
            self._home.add(archive, member, inside)
            return
        if folder not in self._outside:
            self._outside[folder] = self._drafts.enter_context(Unpacking(folder))
        self._outside[folder].add(archive, member, PurePosixPath(name))

    def keep(self, scripts: dict[str, Path]) -> None:
        """The store comes last, so that it is never there without the rest."""
        draft = Home(self._home.drafted(PurePosixPath()))
        for project_id, folder in scripts.items():
            draft.remember_scripts(project_id, Home(self._home.folder).as_remembered(folder))
        for each in (*self._outside.values(), self._home):
            each.make_links()
        for each in self._outside.values():
            each.keep()
        self._home.folder.chmod(0o700)
        self._home.keep(last=draft.default_store.name)

"""A backup, into a home that is not there yet. Its scripts may go elsewhere than they were."""

import gzip
import json
import os
import tarfile
import time
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypedDict

from cronledger.keys.home import Home
from cronledger.keys.sealed_file import Unsealing, read_header
from cronledger.model.errors.catalog import Listed, Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Folder
from cronledger.model.scripts import data_folder_of, is_writable
from cronledger.runtime.launch.panel_folders import data_folder
from cronledger.upkeep.backup import MANIFEST, Manifest
from cronledger.upkeep.missing_libraries import RESTORED_MARK
from cronledger.upkeep.project_files import BESIDE_SCRIPTS, SCRIPTS_IN_A_SANDBOX, sandboxes_folder
from cronledger.upkeep.unpacking import Unpacking, is_vacant


class Places(NamedTuple):
    """Each path is absolute, with no `..`."""

    home: Home
    project_id: str
    scripts: Path | None = None  # for that Project, or for the only folder that there is
    secrets: Path | None = None
    leaves_scripts: bool = False  # they are still there

    def leaves(self, scripts: Path) -> bool:
        """Says whether these scripts stay as they are. Those in the home were lost with it."""
        return self.leaves_scripts and not scripts.is_relative_to(self.home.path)


class Restored(TypedDict):
    engine: str
    made_at_ms: int
    digest: str | None  # of the checkpoint that the backup made
    vault: str | None
    has_libraries: bool
    scripts: dict[str, str]  # by Project
    former_scripts: list[str]  # the folders that are now elsewhere
    data: dict[str, str]  # by Project, the folder with config and deps
    not_restored: list[str]  # since something else is there, or nothing can be written


class _Part(NamedTuple):
    """Where one of the backup's top folders goes."""

    folder: Path
    root: Path  # the folder whose draft takes it
    merges: bool = False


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
        data = {name: _data_folder(places, name, folder) for name, folder in scripts.items()}
        folders = _Folders(places.home, _parts(manifest, places, scripts, data), drafts)
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # it would keep them all
            folders.add(archive, member)
        while stream.read(1024 * 1024):
            pass  # only its end proves it whole
        folders.keep(scripts, data)
        folders.renew_copies(places)
    return Restored(
        engine=manifest["engine"],
        made_at_ms=manifest["made_at_ms"],
        digest=manifest.get("digest"),
        vault=manifest["vault"],
        has_libraries=manifest["has_libraries"],
        scripts={project_id: str(folder) for project_id, folder in scripts.items()},
        former_scripts=[
            each["path"]
            for each in manifest["scripts"]
            if Path(each["path"]) not in scripts.values()
        ],
        data={project_id: str(folder) for project_id, folder in data.items()},
        not_restored=list(map(str, folders.not_restored)),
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
        elif places.leaves_scripts and not folder.get("is_in_home"):
            path = Path(folder["path"])
        else:
            path = places.home.own_scripts_folder(folder["projects"][0])
        if places.leaves(path) and not path.is_dir():
            raise Refusal("backup_lacks_scripts", project_id=folder["projects"][0], folder=path)
        chosen |= dict.fromkeys(folder["projects"], path)
    if places.scripts and places.scripts not in chosen.values():
        raise Refusal("backup_lacks_project", project_id=places.project_id, known=Listed(chosen))
    return chosen


def _data_folder(places: Places, project_id: str, scripts: Path) -> Path:
    """Chooses the folder around the scripts if it can, since --run-as cannot enter the home."""
    around = scripts.parent
    is_alone = not around.exists() or set(os.listdir(around)) <= {scripts.name, "lost+found"}
    has_room = is_alone and (not around.exists() or is_writable(around))
    is_new = scripts.name == "scripts" and not places.leaves(scripts)
    if is_new and has_room and not places.home.path.is_relative_to(around):
        return around
    return data_folder(places.home, project_id, scripts)


def _parts(
    manifest: Manifest, places: Places, scripts: dict[str, Path], data: dict[str, Path]
) -> dict[str, _Part]:
    """Places each top folder. Data is merged, but with new scripts config and deps are not."""
    home = places.home.path
    secrets = places.secrets or home / f"secrets/{manifest['store_id']}"
    parts = {"home": _Part(home, home), "secrets": _Part(secrets, secrets)}
    for number, listed in enumerate(manifest["scripts"]):
        project_id = listed["projects"][0]
        folder, around = scripts[project_id], data[project_id]
        is_left = places.leaves(folder)
        for name in BESIDE_SCRIPTS:
            parts[f"{name}-{number}"] = _Part(around / name, around / name, is_left)
        parts[f"data-{number}"] = _Part(around, around, merges=True)
        if not is_left:
            parts[f"scripts-{number}"] = _Part(folder, folder)
        base = around if around == folder.parent else folder
        sandboxes = base.joinpath(*sandboxes_folder(places.home, project_id, folder).parts[-2:])
        parts[f"sandboxes-{number}"] = _Part(sandboxes, base, base == around or is_left)
    return parts


class _Folders:
    """One draft for the home with all that goes into it, and one for each folder outside."""

    def __init__(self, home: Home, parts: dict[str, _Part], drafts: ExitStack) -> None:
        self._parts, self._drafts = parts, drafts
        self._home = drafts.enter_context(Unpacking(home.path, is_ours=True))
        self._outside: dict[Path, Unpacking] = {}
        self._copies: list[tuple[Path, PurePosixPath]] = []
        self.not_restored: list[Path] = []

    def add(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        top, _, name = member.name.partition("/")
        part = self._parts.get(top)
        unpacking = self._unpacking_of(part) if part else None
        if not (part and unpacking):
            return
        if unpacking is self._home:
            member.uname = ""  # all that is in the home is its owner's
        inside = PurePosixPath(part.folder.relative_to(unpacking.folder), name)
        unpacking.add(archive, member, inside)
        is_a_copy = PurePosixPath(name).parts[2:5] == SCRIPTS_IN_A_SANDBOX
        if top.startswith("sandboxes-") and is_a_copy and member.isreg():
            self._copies.append((unpacking.folder, inside))

    def _unpacking_of(self, part: _Part) -> Unpacking | None:
        if part.root.is_relative_to(self._home.folder):
            return self._home
        if part.root not in self._outside:
            nearest = next(each for each in (part.root, *part.root.parents) if each.exists())
            if part.merges and not is_writable(nearest):
                if part.root not in self.not_restored:
                    self.not_restored.append(part.root)
                return None
            unpacking = Unpacking(part.root, is_ours=True, merges=part.merges)
            self._outside[part.root] = self._drafts.enter_context(unpacking)
        return self._outside[part.root]

    def keep(self, scripts: dict[str, Path], data: dict[str, Path]) -> None:
        """Puts the drafts in place. The store comes last, so it is never there without the rest."""
        draft = Home(self._home.drafted(PurePosixPath()))
        for project_id, folder in scripts.items():
            draft.remember_scripts(project_id, Home(self._home.folder).as_remembered(folder))
        for folder in filter(Path.is_dir, draft.path.iterdir()):
            folder.chmod(0o700)
        (draft.path / RESTORED_MARK).touch(0o600)
        for each in (*self._outside.values(), self._home):
            each.make_links()
        for each in self._outside.values():
            each.keep()
            self.not_restored += each.differing
        for project_id, folder in scripts.items():
            around = data[project_id]
            if around == folder.parent and around in self._outside and not data_folder_of(folder):
                (around / "deps").mkdir()  # by which a data folder is known
        self._home.folder.chmod(0o700)
        self._home.keep(last=draft.default_store.name)

    def renew_copies(self, places: Places) -> None:
        """A sandbox has changed these copies of scripts. They must look newer than the restored
        scripts, or its next start would overwrite them.
        """
        now_ns = time.time_ns() + 10**6
        for root, path in self._copies:
            if places.leaves(root):
                continue
            with suppress(OSError, Refusal), Folder(root).opened(path.parts[:-1]) as folder:
                os.utime(path.name, ns=(now_ns, now_ns), dir_fd=folder, follow_symlinks=False)

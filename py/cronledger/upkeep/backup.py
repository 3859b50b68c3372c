"""One encrypted file with the store, the keys, the secrets and the scripts."""

import gzip
import json
import os
import tarfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict

from cronledger.keys.envelopes import Envelopes
from cronledger.keys.home import Home
from cronledger.keys.kept_secrets import newest_secrets
from cronledger.keys.private_files import create_private, require_unused
from cronledger.keys.sealed_file import sealing
from cronledger.keys.secret_store import SecretStore
from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import give_notice
from cronledger.runtime.launch.panel_folders import config_folder
from cronledger.store.policy import Actor, perform
from cronledger.store.sqlite import SqliteStore
from cronledger.store.sqlite_copy import snapshot_of
from cronledger.upkeep.packing import Packing

MANIFEST = "manifest.json"
BESIDE_SCRIPTS = ("config", "deps")
# Logs and libraries are left out: they are large, and the libraries are built for one machine.
_OF_THE_HOME = "keyrings credentials decisions token-files repos kept versions panels".split()
_ATTEMPTS, _PULL_WAIT_SECONDS = 3, 120

ScriptsOf = Callable[[str], Path | None]


class ScriptsFolder(TypedDict):
    path: str  # where it was
    projects: list[str]


class Manifest(TypedDict):
    engine: str
    made_at_ms: int
    store_id: str | None  # on PostgreSQL
    vault: str | None  # if the secrets are there
    has_libraries: bool
    scripts: list[ScriptsFolder]


class Backup(Manifest):
    script_files: int
    outward_links: list[str]  # what they lead to is not in it


class _PulledMeanwhile(Exception):
    """The store and the scripts may be of different commits."""


def back_up(
    actor: Actor,
    secret_store: SecretStore,
    scripts_of: ScriptsOf,
    path: Path,
    passphrase: Callable[[], str],
) -> Backup:
    require_unused(path)
    chosen = passphrase()
    perform(actor, "begin_backup")
    _tell_of_lost_secrets(secret_store)
    folders = _scripts_folders(actor, scripts_of)
    for _ in range(_ATTEMPTS):
        try:
            # Only a rename works on every file system, a USB stick's too.
            with (
                _between_pulls(actor) as require_no_pull,
                create_private(path, replace=True) as file,
            ):
                with (
                    sealing(file, chosen) as sealed,
                    gzip.GzipFile("", "wb", compresslevel=6, fileobj=sealed) as zipped,
                    tarfile.open(fileobj=zipped, mode="w|") as archive,
                ):
                    done = _pack(archive, actor, secret_store, folders, os.fstat(file.fileno()))
                require_no_pull()
                require_unused(path)
            return done
        except _PulledMeanwhile:
            continue
    raise Refusal("backup_meets_pulls")


def _pack(
    archive: tarfile.TarFile,
    actor: Actor,
    secret_store: SecretStore,
    folders: list[ScriptsFolder],
    itself: os.stat_result,
) -> Backup:
    store, home, custody = actor.store, secret_store.home, secret_store.custody
    manifest = Manifest(
        engine=store.engine,
        made_at_ms=store.now_ms(),
        store_id=str(store.call("store_identity")["store_id"]) if store.is_postgres else None,
        vault=custody.place,
        has_libraries=bool(store.call("any_library")),
        scripts=folders,
    )
    # Opening a SQLite store's files, as among the scripts, would drop our lock on them.
    in_use = store.path if isinstance(store, SqliteStore) else None
    ours = [Path(f"{in_use}{end}") for end in ("", "-wal", "-shm")] if in_use else []
    left_out = [path.stat() for path in (home.path, *ours) if path.exists()]
    packing = Packing(archive, home.path, [itself, *left_out])
    packing.add_bytes(MANIFEST, json.dumps(manifest).encode())
    with home.locked():  # so that no key is retired between the secrets and their keyring
        if in_use:
            with snapshot_of(in_use, home.path) as snapshot:
                packing.add_file("home/store.sqlite", snapshot)
        elif isinstance(custody, Envelopes) and custody.folder.is_dir():
            packing.add_folder("secrets", custody.folder)
        for name in _OF_THE_HOME:
            if (home.path / name).is_dir():
                packing.add_folder(f"home/{name}", home.path / name)
    script_files = sum(
        _pack_scripts(packing, home, number, folder) for number, folder in enumerate(folders)
    )
    links = list(map(str, packing.outward_links))
    return Backup(**manifest, script_files=script_files, outward_links=links)


def _pack_scripts(packing: Packing, home: Home, number: int, folder: ScriptsFolder) -> int:
    scripts = Path(folder["path"])
    data = config_folder(home, folder["projects"][0], scripts).parent
    for name in BESIDE_SCRIPTS:
        if (data / name).is_dir():
            packing.add_folder(f"{name}-{number}", data / name)
    return packing.add_folder(f"scripts-{number}", scripts)


def _scripts_folders(actor: Actor, scripts_of: ScriptsOf) -> list[ScriptsFolder]:
    projects_of: dict[Path, list[str]] = {}
    for project in list(actor.store.rows("projects")):
        folder, is_active = scripts_of(project["id"]), project["status"] == "active"
        if folder and folder.is_dir():
            projects_of.setdefault(folder, []).append(project["id"])
        elif folder and is_active:
            raise Refusal("backup_lacks_scripts", project_id=project["id"], folder=folder)
        else:
            give_notice(
                f"warning: the backup has no scripts of Project {project['id']}."
                " If it has any, name their folder with --scripts."
            )
    return [ScriptsFolder(path=str(path), projects=ids) for path, ids in projects_of.items()]


def _tell_of_lost_secrets(secret_store: SecretStore) -> None:
    """The rest is still worth saving."""
    for line in () if secret_store.is_external else newest_secrets(secret_store.store):
        try:
            secret_store.read(line["secret_ref"])
        except Refusal as refusal:
            give_notice(f"warning: the backup lacks a secret ({refusal.code}). {refusal.sentence}")


@contextmanager
def _between_pulls(actor: Actor) -> Iterator[Callable[[], None]]:
    """A pull commits its tasks first, and then renames its files."""
    deadline = time.monotonic() + _PULL_WAIT_SECONDS
    while (before := actor.store.call("pull_mark"))["running"]:
        if time.monotonic() > deadline:
            raise Refusal("backup_meets_pulls")
        time.sleep(0.5)

    def require_no_pull() -> None:
        if actor.store.call("pull_mark")["pulls"] != before["pulls"]:
            raise _PulledMeanwhile

    yield require_no_pull

"""One encrypted file with the store, the keys, the secrets and the scripts."""

import gzip
import json
import os
import tarfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NotRequired, TypedDict

from cronledger.keys.envelopes import Envelopes
from cronledger.keys.home import Home
from cronledger.keys.private_files import require_unused
from cronledger.keys.sealed_file import sealing
from cronledger.keys.secret_store import SecretStore
from cronledger.keys.seen_checkpoints import SEEN_FILE
from cronledger.ledger.checkpoints import make_checkpoint
from cronledger.model.errors.refusal import Refusal, as_refusal
from cronledger.model.notices import give_notice
from cronledger.runtime.launch.panel_folders import data_folder
from cronledger.runtime.node.orphans import end_pulls_of_dead_nodes
from cronledger.scripts.data_folder import is_unused
from cronledger.store.base import Row, Store
from cronledger.store.policy import Actor, perform
from cronledger.store.sqlite import SqliteStore
from cronledger.store.sqlite_copy import snapshot_of
from cronledger.upkeep import project_files
from cronledger.upkeep.backup_files import dated_path, new_backup_file, remove_older
from cronledger.upkeep.packing import LeftOut, Packing

MANIFEST = "manifest.json"
# Logs and libraries are left out: they are large, and the libraries are built for one machine.
_OF_THE_HOME = "keyrings credentials decisions token-files repos kept versions panels".split()
_ATTEMPTS, _PULL_WAIT_SECONDS = 3, 120

ScriptsOf = Callable[[str], Path | None]


class ScriptsFolder(TypedDict):
    path: str  # where it was
    projects: list[str]
    is_in_home: NotRequired[bool]  # and so is lost with it


class Manifest(TypedDict):
    engine: str
    made_at_ms: int
    store_id: str | None  # on PostgreSQL
    vault: str | None  # if the secrets are there
    has_libraries: bool
    digest: NotRequired[str | None]  # of the newest checkpoint; older backups have none
    scripts: list[ScriptsFolder]


class Backup(Manifest):
    file: str
    script_files: int
    outward_links: list[str]  # what they lead to is not in it
    left_out: list[LeftOut]
    removed: list[str]  # older backups


class _PulledMeanwhile(Exception):
    """The store and the scripts may be of different commits."""


def back_up(
    actor: Actor,
    secret_store: SecretStore,
    scripts_of: ScriptsOf,
    path: Path,
    passphrase: Callable[[], str],
    *,
    is_a_folder: bool = False,
    keep: int | None = None,
) -> Backup:
    """Writes a new file, or a dated one in a folder, of which the newest `keep` then stay."""
    if not is_a_folder:
        require_unused(path)
    chosen, store = passphrase(), actor.store
    audit_key = perform(actor, "begin_backup", operation="store.backup")["audit_key"]
    with recording(store, audit_key) as report:
        for refusal in lost_secrets(secret_store):  # the rest is still worth saving
            give_notice(f"warning: the backup lacks a secret ({refusal.code}). {refusal.sentence}")
        if is_a_folder:
            path = dated_path(store, path)
        done = write_backup(actor, secret_store, scripts_of, path, chosen, audit_key)
        report("made", len(done["left_out"]))
    if keep:
        done["removed"] = remove_older(store, path, keep)
    return done


@contextmanager
def recording(store: Store, audit_key: int) -> Iterator[Callable[[str, int | None], None]]:
    """Yields a function that records how a backup ended. A failure of the block is recorded too."""

    def report(state: str, left_out: int | None, error: str | None = None) -> None:
        with store.transaction():
            store.call(
                "report_backup", audit_key=audit_key, state=state, error=error, left_out=left_out
            )

    try:
        yield report
    except (Refusal, OSError) as error:
        refusal = as_refusal(error)
        with suppress(Refusal):  # which must not hide the cause
            report("failed", None, refusal.code)
        raise


def write_backup(
    actor: Actor,
    secret_store: SecretStore,
    scripts_of: ScriptsOf,
    path: Path,
    passphrase: str,
    audit_key: int,
) -> Backup:
    """Writes the file of a backup that the caller has begun in the store."""
    projects = list(secret_store.store.rows("projects_to_back_up"))
    folders = _scripts_folders(secret_store.home, projects, scripts_of)
    end_pulls_of_dead_nodes(secret_store.home, secret_store.store)
    digest = _checkpoint_digest(actor, secret_store.home)
    for _ in range(_ATTEMPTS):
        with (
            suppress(_PulledMeanwhile),
            _between_pulls(secret_store.store) as require_no_pull,
            new_backup_file(path) as file,
        ):
            with (
                sealing(file, passphrase) as sealed,
                gzip.GzipFile("", "wb", compresslevel=6, fileobj=sealed) as zipped,
                tarfile.open(fileobj=zipped, mode="w|") as archive,
            ):
                done = _pack(archive, secret_store, projects, folders, file, audit_key, digest)
            require_no_pull()
            done["file"] = str(path)
            return done
    raise Refusal("backup_meets_pulls")


def _checkpoint_digest(actor: Actor, home: Home) -> str | None:
    try:
        return str(make_checkpoint(actor, home)["digest"])
    except Refusal as refusal:  # the rest is still worth saving
        give_notice(f"warning: the backup has no checkpoint ({refusal.code}). {refusal.sentence}")
        return None


def _pack(
    archive: tarfile.TarFile,
    secret_store: SecretStore,
    projects: list[Row],
    folders: list[ScriptsFolder],
    itself: BinaryIO,
    audit_key: int,
    digest: str | None,
) -> Backup:
    store, home, custody = secret_store.store, secret_store.home, secret_store.custody
    manifest = Manifest(
        engine=store.engine,
        made_at_ms=store.now_ms(),
        store_id=str(store.call("store_identity")["store_id"]) if store.is_postgres else None,
        vault=custody.place,
        has_libraries=any(project["has_libraries"] for project in projects),
        scripts=folders,
        digest=digest,
    )
    # Opening a SQLite store's files, as among the scripts, would drop our lock on them.
    in_use = store.path if isinstance(store, SqliteStore) else None
    ours = [Path(f"{in_use}{end}") for end in ("", "-wal", "-shm")] if in_use else []
    if store.is_postgres and isinstance(custody, Envelopes):
        ours.append(custody.folder)  # it has a part of its own, and may lie in a data folder
    skipped = [path.stat() for path in (home.path, *ours) if path.exists()]
    packing = Packing(archive, home.path, [os.fstat(itself.fileno()), *skipped])
    packing.add_bytes(MANIFEST, json.dumps(manifest).encode())
    with home.locked():  # so that no key is retired between the secrets and their keyring
        if in_use:
            with _snapshot(in_use, home, audit_key) as snapshot:
                packing.add_file("home/store.sqlite", snapshot)
            # Not on PostgreSQL, whose dump was taken before and so lacks the newest checkpoint.
            with suppress(FileNotFoundError), (home.path / SEEN_FILE).open("rb") as seen:
                packing.add_file(f"home/{SEEN_FILE}", seen)
        elif isinstance(custody, Envelopes) and custody.folder.is_dir():
            packing.add_folder("secrets", custody.folder)
        for name in _OF_THE_HOME:
            if (home.path / name).is_dir():
                packing.add_folder(f"home/{name}", home.path / name)
    script_files = _pack_projects(packing, home, projects, folders)
    return Backup(
        **manifest,
        file="",
        script_files=script_files,
        outward_links=list(map(str, packing.outward_links)),
        left_out=packing.left_out,
        removed=[],
    )


def _snapshot(store_path: Path, home: Home, audit_key: int) -> BinaryIO:
    """Opens a nameless copy of the store, in which this backup is recorded as made."""
    with snapshot_of(store_path, home.path) as path:
        with SqliteStore(path) as copy:
            copy.call("leave_no_journal")
            copy.call("report_backup", audit_key=audit_key, state="made", error=None, left_out=None)
        return path.open("rb")


def _pack_projects(
    packing: Packing, home: Home, projects: list[Row], folders: list[ScriptsFolder]
) -> int:
    script_files, taken = 0, set()
    for number, folder in enumerate(folders):
        first, scripts = folder["projects"][0], Path(folder["path"])
        script_files += project_files.pack_scripts(packing, home, number, first, scripts)
        taken.add(data_folder(home, first, scripts))
    for project_id in (project["project_id"] for project in projects):
        if data_folder(home, project_id, None) not in taken:
            project_files.pack_data_in_home(packing, home, project_id)
    in_home = project_files.sandboxes_folder(home, "any", None)
    name = f"home/{in_home.relative_to(home.path.absolute())}"
    project_files.pack_sandboxes(packing, name, in_home, None)
    return script_files


def _scripts_folders(home: Home, projects: list[Row], scripts_of: ScriptsOf) -> list[ScriptsFolder]:
    projects_of: dict[Path, list[str]] = {}
    for project in projects:
        folder, is_active = scripts_of(project["project_id"]), project["status"] == "active"
        if folder and is_unused(home, project["project_id"], folder):
            folder = None
        if folder and folder.is_dir():
            projects_of.setdefault(folder, []).append(project["project_id"])
        elif folder and is_active:
            raise Refusal("backup_lacks_scripts", project_id=project["project_id"], folder=folder)
        else:
            give_notice(
                f"warning: the backup has no scripts of Project {project['project_id']}."
                " If it has any, name their folder with --scripts."
            )
    folders = [ScriptsFolder(path=str(path), projects=ids) for path, ids in projects_of.items()]
    for each in folders:
        if Path(each["path"]).is_relative_to(home.path.absolute()):
            each["is_in_home"] = True
    return folders


def lost_secrets(secret_store: SecretStore) -> Iterator[Refusal]:
    """Yields a refusal for each secret that a run may need and that cannot be read."""
    if secret_store.is_external:
        return
    for secret in list(secret_store.store.rows("secrets_to_back_up")):
        try:
            secret_store.read_through(secret["secret_ref"])
        except Refusal as refusal:
            yield refusal


@contextmanager
def _between_pulls(store: Store) -> Iterator[Callable[[], None]]:
    """Waits for running pulls, and yields a check that no other has begun since."""
    deadline = time.monotonic() + _PULL_WAIT_SECONDS
    while (before := store.call("pull_mark"))["running"]:
        if time.monotonic() > deadline:
            raise Refusal("backup_meets_pulls")
        time.sleep(0.5)

    def require_no_pull() -> None:
        if store.call("pull_mark")["pulls"] != before["pulls"]:
            raise _PulledMeanwhile

    yield require_no_pull

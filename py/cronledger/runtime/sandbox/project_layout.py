"""Where a Project's files are on this node, and which files no sandbox may reach."""

import os
import pwd
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cronledger.keys.envelopes import Envelopes
from cronledger.keys.home import Home
from cronledger.keys.secret_store import SecretStore
from cronledger.model.scripts import data_folder_of
from cronledger.runtime.context import NodeContext
from cronledger.runtime.launch.checkout_paths import CheckoutRoot
from cronledger.runtime.sandbox.areas import is_within
from cronledger.runtime.sandbox.system_areas import installations
from cronledger.store.base import Row


@dataclass(frozen=True)
class ProjectLayout:
    """Where a node keeps one Project's files, and what no sandbox of it may reach."""

    project_id: str
    home: Home
    folders: Mapping[str, str]  # the panel's, by their variables, as the owner's code has them
    libraries: Path
    own_files: frozenset[str]  # the home, the store and the secrets
    projects_folders: frozenset[str]  # every Project's scripts and data folder
    places: Collection[Row]  # of its subscriptions, among the scripts
    checkouts: CheckoutRoot
    is_sandboxed: bool
    shares_its_folders: bool  # with a Project that came before it
    has_a_channel: bool
    store_is_on_a_socket: bool
    run_as: pwd.struct_passwd | None

    @cached_property
    def scripts(self) -> Path:
        return Path(os.path.realpath(self.folders["dir_scripts"]))


def is_withheld(path: str, own_files: Collection[str], home: Home) -> bool:
    """Returns whether no grant can open the path. In the home, only data folders can be granted."""
    real_home = os.path.realpath(home.path)
    spared = {real_home} if path.startswith(f"{real_home}/files/") else set()
    return any(is_within(path, each) for each in own_files if each not in spared)


def own_files(secret_store: SecretStore) -> frozenset[str]:
    paths: list[Path | str] = [secret_store.home.path, os.path.expanduser("~/.pgpass")]
    if not secret_store.store.is_postgres:
        file = secret_store.store.call("store_file")["file"]
        paths += [file + ending for ending in ("", "-wal", "-shm", "-journal")]
    elif isinstance(secret_store.custody, Envelopes) and secret_store.custody.chosen_folder:
        paths.append(secret_store.custody.chosen_folder)
    return frozenset(map(os.path.realpath, paths))


def folders_of(node_context: NodeContext, project_id: str) -> set[str]:
    """Returns a Project's scripts folder, and the data folder around it."""
    scripts = node_context.scripts_of(project_id)
    folders = (scripts, data_folder_of(scripts)) if scripts else ()
    return {os.path.realpath(folder) for folder in folders if folder}


def panels_secret_files(folders: set[str]) -> set[str]:
    """Returns the files with the panel's JWT secret and its Envs.

    They lie above its data folder, or where npm has installed it.
    """
    roots = {os.path.dirname(folder) for folder in folders if not folder.endswith("/scripts")}
    roots |= {f"{top}/lib/node_modules/@whyour/qinglong" for top in ("/usr", *installations())}
    paths = (f"{root}/{name}" for root in roots for name in (".env", "shell/preload"))
    return {path for path in paths if os.path.exists(path) and os.path.realpath(path) == path}


def shares_its_folders(node_context: NodeContext, project_id: str, first_project_id: str) -> bool:
    """Returns whether a Project shares folders with the first one, as all do under --scripts."""
    return project_id != first_project_id and any(
        is_within(ours, theirs) or is_within(theirs, ours)
        for ours in folders_of(node_context, project_id)
        for theirs in folders_of(node_context, first_project_id)
    )

"""What stands in for the panel's /ql: the folders that scripts and hooks know by variables.

Each one is there when a task starts, since `rm -rf $dir_tmp/*` must never mean the root.
"""

import os
import pwd
import re
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

from cronledger.keys.home import Home
from cronledger.keys.private_files import make_private_folder
from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Folder
from cronledger.model.scripts import data_folder_of
from cronledger.runtime.launch.checkout_paths import checkout_root, entered

_SHELL = Path(__file__).with_name("shell")
# What scripts source, by its path in $QL_DIR.
SOURCED = {
    ".env": _SHELL / "dotenv",
    **{f"shell/{path}": _SHELL / path for path in "share.sh api.sh env.sh preload/env.sh".split()},
}
IN_DATA = {
    "dir_config": "config",
    "dir_log": "log",
    "dir_repo": "repo",
    "dir_raw": "raw",
    "dir_db": "db",
    "dir_dep": "deps",
}
# The folders that the panel keeps for itself. Here they last as long as the node.
IN_ROOT = {
    "dir_tmp": ".tmp",
    "dir_shell": "shell",
    "dir_preload": "preload",
    "dir_sample": "sample",
    "dir_static": "static",
    "dir_list_tmp": "lists",
    "dir_update_log": "update",
}
_FILES = {
    "file_config_user": ("dir_config", "config.sh"),
    "file_auth_user": ("dir_config", "auth.json"),
    "file_auth_token": ("dir_config", "token.json"),
    "file_sharecode": ("dir_config", "sharecode.sh"),
    "file_extra_shell": ("dir_config", "extra.sh"),
    "file_task_before": ("dir_config", "task_before.sh"),
    "file_task_before_js": ("dir_config", "task_before.js"),
    "file_task_before_py": ("dir_config", "task_before.py"),
    "file_task_after": ("dir_config", "task_after.sh"),
    "file_notify_js": ("dir_scripts", "sendNotify.js"),
    "file_notify_py": ("dir_scripts", "notify.py"),
    "file_preload_js": ("dir_preload", "sitecustomize.js"),
    "file_config_sample": ("dir_sample", "config.sample.sh"),
    "file_auth_sample": ("dir_sample", "auth.sample.json"),
    "file_task_sample": ("dir_sample", "task.sample.sh"),
    "file_extra_sample": ("dir_sample", "extra.sample.sh"),
    "file_notify_js_sample": ("dir_sample", "notify.js"),
    "file_notify_py_sample": ("dir_sample", "notify.py"),
}
# Scripts leave these variables unquoted, and /ql/data is replaced inside shell lines.
_NEEDS_NO_QUOTING = re.compile(r"[\w./@+-]+")


class PanelFolders:
    """Makes the folders for one node. It owns their parents, so a task cannot swap in a link."""

    def __init__(self, home: Home, run_as: pwd.struct_passwd | None) -> None:
        self._home, self._run_as = home, run_as
        self._temporary: tempfile.TemporaryDirectory[str] | None = None

    def variables(self, project_id: str, scripts: Path | None) -> dict[str, str]:
        root = self._temporary_folder() / project_id
        _make_passable(root)
        data = self._data_folder(project_id, scripts, root)
        if data != root / "data":
            _link(root / "data", data)
        if not _NEEDS_NO_QUOTING.fullmatch(str(data)):
            data = root / "data"

        checkouts = self._checkouts_elsewhere(project_id, scripts, data)
        folders = {"QL_DIR": root, "dir_root": root, "dir_data": data}
        folders["dir_scripts"] = data / "scripts"
        for name, folder in IN_ROOT.items():
            folders[name] = self._made_for_tasks(root / folder)
        for name, folder in IN_DATA.items():
            try:
                folders[name] = self._made_for_tasks(data / folder)
            except OSError:  # a data folder that is mounted read-only
                folders[name] = self._made_for_tasks(root / folder)
        _copy_sourced_files(root)
        return with_files(folders | checkouts)

    def _checkouts_elsewhere(
        self, project_id: str, scripts: Path | None, data: Path
    ) -> dict[str, Path]:
        """Links a temporary data folder to the lasting checkouts, and returns their variables."""
        checkouts, folders = checkout_root(self._home, project_id, scripts, self._run_as), {}
        for name in ("dir_repo", "dir_raw") if checkouts.way else ():
            path = checkouts.path / IN_DATA[name]
            with suppress(OSError, Refusal), checkouts.opened(path.name):
                _link(data / path.name, path)
                if _NEEDS_NO_QUOTING.fullmatch(str(path)):
                    folders[name] = path
        return folders

    def _temporary_folder(self) -> Path:
        """Returns the node's temporary folder, and makes it anew if the system has removed it."""
        with suppress(FileNotFoundError):
            if self._temporary and os.lstat(self._temporary.name).st_uid == os.geteuid():
                return Path(self._temporary.name)
        usual = tempfile.gettempdir()
        parent = usual if _NEEDS_NO_QUOTING.fullmatch(usual) else "/tmp"
        self._temporary = tempfile.TemporaryDirectory(
            prefix="cronledger-", dir=parent, ignore_cleanup_errors=True
        )
        os.chmod(self._temporary.name, 0o711 if self._run_as else 0o700)
        return Path(self._temporary.name)

    def _data_folder(self, project_id: str, scripts: Path | None, root: Path) -> Path:
        """Returns the panel's data folder, or else makes one of our own around the scripts."""
        if scripts and (data := data_folder_of(scripts)):
            return data
        if self._run_as:  # who cannot enter the home
            data = root / "data"
        else:
            make_private_folder(self._home.path / "data")
            data = self._home.path.absolute() / "data" / project_id
        _make_passable(data)
        # The link is this node's choice, and what tasks keep meanwhile is never replaced by it.
        _link(data / "scripts", scripts or self._made_for_tasks(data / "own-scripts"))
        return data

    def _made_for_tasks(self, folder: Path) -> Path:
        if not os.path.isdir(folder):
            folder.mkdir(0o755 if folder.name == "deps" else 0o700)  # sandboxes read that
            if self._run_as:
                os.lchown(folder, self._run_as.pw_uid, self._run_as.pw_gid)
        return folder


def with_files(folders: dict[str, Path]) -> dict[str, str]:
    """Returns the variables of these folders, and of the panel's files in them."""
    files = {name: f"{folders[folder]}/{file}" for name, (folder, file) in _FILES.items()}
    return {name: str(folder) for name, folder in folders.items()} | files


def _copy_sourced_files(root: Path) -> None:
    """Copies in the files that scripts source. Through a link, a script could write our own."""
    for path, source in SOURCED.items():
        if not os.path.lexists(root / path):
            *way, name = path.split("/")
            with (
                suppress(OSError, Refusal),  # as when a task has put something in its way
                Folder(root).opened([]) as top,
                entered(top, way) as folder,
                open(name, "xb", opener=partial(os.open, dir_fd=folder)) as file,
            ):
                os.fchmod(file.fileno(), 0o644)
                file.write(source.read_bytes())


def _make_passable(folder: Path) -> None:
    if not os.path.isdir(folder):
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)


def _link(link: Path, target: Path) -> None:
    if not (link.is_symlink() and link.readlink() == target):
        draft = link.with_name(f".{link.name}-{os.getpid()}")
        draft.symlink_to(target)
        draft.replace(link)


def data_folder(home: Home, project_id: str, scripts: Path | None) -> Path:
    """Returns the folder that tasks know as $dir_data."""
    around = data_folder_of(scripts) if scripts else None
    return around or home.path / "data" / project_id


def config_folder(home: Home, project_id: str, scripts: Path | None) -> Path:
    """Returns the folder that tasks know as $dir_config."""
    return data_folder(home, project_id, scripts) / "config"

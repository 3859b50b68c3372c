"""Giving a Project a data folder: the one that its owner names, or else one of the home's own."""

import os
import pwd
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from cronledger.keys.home import Home
from cronledger.keys.private_files import make_private_folder
from cronledger.model.folder import Folder
from cronledger.model.notices import give_notice
from cronledger.runtime.launch.libraries import libraries_folder
from cronledger.runtime.launch.panel_folders import data_folder
from cronledger.runtime.launch.stand_ins import has_stand_in
from cronledger.runtime.sandbox.users import give_folder

_MOVED_OUT = "cronledger-data-"  # begins the name of the folder that then holds the data folder


class ScriptsFolders:
    """Finds each Project's scripts folder. `named` is that of --scripts, for every Project."""

    def __init__(self, home: Home, named: Path | None, account: pwd.struct_passwd | None) -> None:
        self._home, self._named, self._account = home, named, account
        self._provided: set[tuple[str, Path | None]] = set()

    def find(self, project_id: str) -> Path | None:
        return self._named or self._home.scripts_folder(project_id)

    def provide(self, project_id: str) -> Path | None:
        """Finds the folder, which it first makes or moves if need be."""
        if (key := (project_id, self.find(project_id))) not in self._provided:
            provide_data_folder(self._home, project_id, self._named, self._account)
            self._provided.add(key)
        scripts = self.find(project_id)
        # With no folder at all, the tasks that need no script still run.
        is_out_of_reach = self._account and self.is_in_the_home(project_id)
        if scripts and is_out_of_reach and is_unused(self._home, project_id, scripts):
            return None
        return scripts

    def is_in_the_home(self, project_id: str) -> bool:
        scripts = self.find(project_id)
        return bool(scripts and scripts.is_relative_to(self._home.path.absolute()))


def is_own(home: Home, project_id: str, scripts: Path) -> bool:
    """Says whether cronledger chose this folder, and not the owner."""
    is_moved_out = scripts.parent.parent.name.startswith(_MOVED_OUT)
    return is_moved_out or scripts == home.own_scripts_folder(project_id)


def is_unused(home: Home, project_id: str, scripts: Path) -> bool:
    """Says whether cronledger chose this folder, and it has only logs, libraries and stand-ins."""
    if not (is_own(home, project_id, scripts) and scripts.is_dir()):
        return False
    made_anew = (scripts.with_name("log"), libraries_folder(home, project_id, scripts))
    for top, folders, files in os.walk(scripts.parent):
        if not all(has_stand_in(Folder(Path(top)), [name]) for name in files):
            return False
        folders[:] = [name for name in folders if Path(top, name) not in made_anew]
    return True


def set_up_data_folder(home: Home, project_id: str, named: Path | None) -> Path:
    """Remembers the named scripts folder, and makes the Project's if it is not there."""
    before = home.scripts_folder(project_id)
    scripts = named or before or _make_own(home, project_id)
    home.remember_scripts(project_id, scripts)
    if before and before != scripts and is_own(home, project_id, before):  # noqa: SIM102
        if before.is_dir() and not is_unused(home, project_id, before):
            give_notice(f"warning: the Project's earlier scripts stay in {before}.")
    try:
        _make_if_missing(home, project_id, scripts)
    except OSError as error:  # on a server, it may be a folder of the nodes alone
        give_notice(f"warning: {scripts} is not there, and cannot be made: {error.strerror}.")
    return scripts


def provide_data_folder(
    home: Home, project_id: str, named: Path | None, account: pwd.struct_passwd | None
) -> None:
    """Makes the folder ready before scripts are written or run. `account` is the user of --run-as.

    A home that nobody has set up, as a PostgreSQL node's, gets no folder of its own, since the
    nodes must share theirs. Nor is a folder that has vanished made again: its disk may be missing.
    """
    scripts = named or home.scripts_folder(project_id)
    if scripts is None and home.is_set_up:
        scripts = _make_own(home, project_id)
        home.remember_scripts(project_id, scripts)
    if scripts and not named and is_own(home, project_id, scripts):
        if account and scripts == home.own_scripts_folder(project_id):
            _move_out(home, project_id, account)
        elif not scripts.exists():
            _finish_moving_out(home, project_id)
    elif scripts and account:
        with suppress(OSError):  # it is missing or read-only, which `status` and pulls say
            if not (os.listdir(scripts) or scripts.lstat().st_uid or scripts.is_symlink()):
                os.lchown(scripts, account.pw_uid, account.pw_gid)


def _make_if_missing(home: Home, project_id: str, scripts: Path) -> None:
    if os.path.lexists(scripts):
        return
    for folder in reversed([each for each in (scripts, *scripts.parents) if not each.exists()]):
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)  # whatever the umask, since tasks may run as another user
    is_alone = set(os.listdir(scripts.parent)) <= {"scripts", "lost+found"}
    if is_alone and not data_folder(home, project_id, None).exists():
        (deps := scripts.with_name("deps")).mkdir()  # by which a data folder is known
        deps.chmod(0o755)


def _make_own(home: Home, project_id: str) -> Path:
    """Makes the home's own data folder, with what the tasks kept while there was none."""
    scripts, former = home.own_scripts_folder(project_id), data_folder(home, project_id, None)
    data, link = scripts.parent, former / "scripts"
    with home.locked():
        make_private_folder(data.parent.parent)
        data.parent.mkdir(exist_ok=True)
        # With a link to another folder, it belongs to a node that is started with --scripts.
        if former.is_dir() and not (link.is_symlink() and link.readlink().name != "own-scripts"):
            if (former / "own-scripts").is_dir() and not data.exists():
                former.rename(data)
            else:
                shutil.copytree(former, data, symlinks=True, dirs_exist_ok=True)
        if scripts.is_symlink():
            scripts.unlink()
        old, new = (libraries_folder(home, project_id, each) for each in (None, scripts))
        for source, target in (
            (data / "own-scripts", scripts),
            (old, new),
            (old.with_name(".sandboxes") / project_id, new.with_name(".sandboxes") / project_id),
        ):
            if source.is_dir() and not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                source.rename(target)
        _make_if_missing(home, project_id, scripts)
    return scripts


def _move_out(home: Home, project_id: str, account: pwd.struct_passwd) -> None:
    """Moves the data folder out of the home, which --run-as cannot enter, if one rename can."""
    scripts = home.own_scripts_folder(project_id)
    with home.locked():
        if home.scripts_folder(project_id) != scripts or not scripts.is_dir():
            return
        trial = Path(tempfile.mkdtemp(prefix=_MOVED_OUT, dir=scripts.parent.parent))
        try:
            outside = trial.rename(_open_folder_above(home) / trial.name)
        except OSError:  # the home is a disk or a container's volume, and nothing beside it lasts
            trial.rmdir()
            return
        outside.chmod(0o711)
        _hand_over(scripts, account)
        home.note_scripts(project_id, outside / "data" / "scripts")
    _finish_moving_out(home, project_id)
    give_notice(
        f"moved: the data folder of Project {project_id}, to {outside}/data, where"
        f" {account.pw_name} can reach it. Whatever names {scripts.parent} needs an edit."
    )


def _finish_moving_out(home: Home, project_id: str) -> None:
    """Renames the data folder to its remembered place. It also finishes a move that was killed."""
    with home.locked():
        data, scripts = home.own_scripts_folder(project_id).parent, home.scripts_folder(project_id)
        if scripts and data.is_dir() and not scripts.parent.exists():
            with suppress(FileNotFoundError):  # the new place has vanished, which `status` says
                data.rename(scripts.parent)


def _open_folder_above(home: Home) -> Path:
    """Finds the nearest folder above the home that every user can enter."""
    nearest = Path("/")
    for folder in reversed(home.path.resolve().parents):
        if not folder.stat().st_mode & stat.S_IXOTH:
            break
        nearest = folder
    return Path("/var/lib") if nearest == Path("/") else nearest


def _hand_over(scripts: Path, account: pwd.struct_passwd) -> None:
    """Gives the user all in the data folder but not the folder, so no task can put a link there."""
    data = os.open(scripts.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        give_folder(data, account.pw_uid, None, spared=[".cronledger"])
        os.fchown(data, os.geteuid(), -1)
        os.fchmod(data, 0o711)
    finally:
        os.close(data)
    scripts.chmod(0o751)  # the users of the sandboxes pass through it
    if (ours := scripts.with_name(".cronledger")).is_dir():
        ours.chmod(0o755)

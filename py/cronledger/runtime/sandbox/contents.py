"""Which of the scripts a sandbox has: folders where they are, and copies of single files."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Folder, parts_of
from cronledger.model.scripts import place_of, work_folder
from cronledger.model.shell.task_line import SCRIPT_SUFFIXES
from cronledger.model.specs import TaskSpec
from cronledger.runtime.launch.stand_ins import NOTIFIERS
from cronledger.store.base import Row

_NOT_OF_THE_SCRIPTS = ("node_modules", "__pycache__", ".git")


class Contents(NamedTuple):
    """The paths among the scripts that a sandbox has."""

    folders: Sequence[str] = ()
    copied: Sequence[str] = ()  # files, or folders with all their files


def contents_of_places(places: Iterable[Row], sandbox: str) -> Contents:
    own = [place for place in places if place["sandbox"] == sandbox]
    files = [place["place"] for place in own if place["is_file"]]
    folders = [place["place"] for place in own if not place["is_file"]]
    return Contents(folders, [*files, *NOTIFIERS] if files else ())


def contents_of_task(spec: TaskSpec, scripts: Path) -> Contents:
    """Returns what a task's sandbox gets: copies, since another task may run the originals."""
    line = " ".join([spec.invocation.command, *spec.invocation.args])
    words = [spec.invocation.command, *spec.invocation.args, *re.split(r"""[\s'";&|()<>]+""", line)]
    named = [word for word in words if word.endswith(SCRIPT_SUFFIXES)]
    paths = [place_of(word, scripts, spec.work_dir).script for word in named]
    paths += filter(None, [work_folder(scripts, spec.work_dir)])
    relative = {os.path.relpath(path, scripts) for path in paths if os.path.exists(path)}
    tops = {path.partition("/")[0] for path in relative if not path.startswith(".")}
    return Contents((), [*sorted(tops), *NOTIFIERS])


def files_in(scripts: Folder, path: str) -> Iterator[tuple[list[str], os.stat_result]]:
    """Yields the file at the path, or those in the folder. Links and libraries are left out."""
    *above, name = parts_of(path)
    with suppress(FileNotFoundError, NotADirectoryError, Refusal), scripts.opened(above) as parent:
        found = os.lstat(name, dir_fd=parent)
        if stat.S_ISREG(found.st_mode):
            yield [*above, name], found
            return
        for top, folders, files, folder in os.fwalk(name, dir_fd=parent):
            folders[:] = [each for each in folders if each not in _NOT_OF_THE_SCRIPTS]
            for file in files:
                with suppress(FileNotFoundError):
                    if stat.S_ISREG((found := os.lstat(file, dir_fd=folder)).st_mode):
                        yield [*above, *top.split("/"), file], found

"""Which tasks use a script, or anything in a folder. Only the disk knows where a line leads."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cronledger.model.folder import Parts
from cronledger.model.scripts import place_of, work_folder
from cronledger.model.specs import TaskSpec
from cronledger.scripts.files import Scripts
from cronledger.tasks.read import TaskSummary, list_tasks
from cronledger.tasks.selection import Selection

_SCRIPTS_FOLDER = re.compile(
    r"^\$\{?(?:dir_scripts\}?|dir_data\}?/scripts|QL_DIR\}?/data/scripts)/"
)


def tasks_using(scripts: Scripts, parts: Parts) -> list[TaskSummary]:
    """Lists the unarchived tasks whose line or work folder names the path."""
    wanted = f"{os.path.normpath(scripts.path.joinpath(*parts))}/"
    scripts.entry(parts)  # refuses what is not there
    # A line may have quoted the name in pieces.
    search = re.split(r"""[\s'"\\]""", "".join(parts[-1:]))[-1]
    return [
        task
        for task in list_tasks(scripts.actor, Selection(search=search, search_in=("spec",)))
        if any(
            f"{os.path.normpath(path)}/".startswith(wanted)
            for path in _paths_named_by(task.spec, scripts.path)
        )
    ]


def _paths_named_by(spec: TaskSpec, scripts: Path) -> Iterator[Path]:
    if folder := work_folder(scripts, spec.work_dir):
        yield folder
    before = ""
    for word in (_SCRIPTS_FOLDER.sub(lambda _: f"{scripts}/", each) for each in _words_of(spec)):
        if before == "cd":
            folder = place_of(word, scripts, None).script
        if word != "task" and word.strip("./"):
            yield place_of(word, scripts, spec.work_dir).script
            if folder:
                yield folder / word
        before = word


def _words_of(spec: TaskSpec) -> Iterator[str]:
    if spec.invocation.kind != "shell":
        yield from (spec.invocation.command, *spec.invocation.args)
        return
    words = shlex.shlex(spec.invocation.command, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    with suppress(ValueError):  # from a quote that is not closed, as in a here-document
        yield from words

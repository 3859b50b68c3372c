"""Which of a Project's names a sandbox's files mention.

We look for the names that exist, and not for ways to read one: a third of real scripts are
obfuscated, and their README is then the only place that names their variables.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from cronledger.keys.home import Home
from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Folder
from cronledger.model.scripts import data_folder_of
from cronledger.runtime.launch.stand_ins import has_stand_in
from cronledger.runtime.sandbox.contents import Contents, files_in
from cronledger.store.base import Row
from cronledger.subscriptions.fetch.programs import Programs
from cronledger.subscriptions.fetch.repository import Repository
from cronledger.subscriptions.paths import repository_path

_WORD = re.compile(rb"[A-Za-z_][A-Za-z0-9_]*")
_DOCUMENT = re.compile(r"(?i)(?:^|/)readme[^/]*$|\.md$")
_MOST_DOCUMENTS, _GIT_SECONDS = 200, 30


def mentioned(names: Collection[str], texts: Iterable[bytes]) -> set[str]:
    """Finds the names that the texts have as whole words."""
    missing = {name.encode() for name in names}
    for text in texts:
        missing.difference_update(_WORD.findall(text))
        if not missing:
            break
    return {name for name in names if name.encode() not in missing}


def installed_texts(scripts: Path, contents: Contents) -> Iterator[bytes]:
    """Yields a sandbox's files, and the documents in the panel's checkout, which no pull copies."""
    for path in (*contents.folders, *contents.copied):
        yield from _texts_in(Folder(scripts), path, re.compile(""))
    if data := data_folder_of(scripts):
        for path in contents.folders:
            yield from _texts_in(Folder(data / "repo"), path, _DOCUMENT)


def _texts_in(folder: Folder, path: str, wanted: re.Pattern[str]) -> Iterator[bytes]:
    for parts, _ in files_in(folder, path):
        if wanted.search("/".join(parts)) and not has_stand_in(folder, parts):
            with suppress(Refusal, PermissionError):  # too large, or what the script has locked
                yield folder.read(parts) or b""


def pulled_documents(home: Home, head: Row) -> Iterator[bytes]:
    """Yields the documents of the commit that runs, if it was pulled into this home."""
    path = repository_path(home, head)
    if head["commit_id"] and path.is_dir():
        repository = Repository(path, Programs(_GIT_SECONDS, path))
        if repository.has(head["commit_id"]):
            entries = repository.entries(head["commit_id"])
            blobs = [entry.blob for entry in entries if _DOCUMENT.search(entry.path)]
            yield from (text for _, text in repository.contents(set(blobs[:_MOST_DOCUMENTS])))

"""What a commit comes to: the files to have, the scripts among them, and their headers."""

import hashlib
import json
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cronledger.model.canonical import digest
from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Folder, Parts
from cronledger.model.scripts import blob_id, data_folder_of
from cronledger.store.base import Row
from cronledger.subscriptions.edit import place_of
from cronledger.subscriptions.fetch.choosing import Choice, Filters, choose
from cronledger.subscriptions.fetch.headers import Header, read_header
from cronledger.subscriptions.fetch.programs import MAX_FILES, Programs
from cronledger.subscriptions.fetch.repository import Repository
from cronledger.subscriptions.install import FileInstaller, Wanted
from cronledger.subscriptions.read import FILE_KIND

_NOTIFIERS = ("sendNotify.js", "notify.py")


@dataclass
class Plan:
    commit: str
    folder: str  # empty for a single file
    files: dict[str, Wanted] = field(default_factory=dict)  # by their paths among the scripts
    scripts: list[str] = field(default_factory=list)
    local: dict[str, tuple[Folder, Parts]] = field(default_factory=dict)  # not from the commit
    headers: dict[str, Header] = field(default_factory=dict)

    def content_digest(self, head: Row, rules: Row) -> bytes:
        """Of all that could make a difference to a file or a task."""
        switches = [bool(rules["adds"]), bool(rules["archives"])]
        facts = [self.commit, switches, head["removals"], self.scripts, self.files]
        return digest("pull", json.dumps(facts))

    def read(self, repository: Repository, installer: FileInstaller, *, is_news: bool) -> None:
        """Drafts each file that is not in place, and reads the headers if the store needs them."""
        scripts = set(self.scripts) if is_news else set()
        paths_of = defaultdict(list)
        for path, file in self.files.items():
            if path in self.local and path in installer.stale:
                folder, parts = self.local[path]
                installer.draft(path, folder.read(parts) or b"")
            elif path in scripts or path in installer.stale:
                paths_of[file.digest].append(path)
        for blob, data in repository.contents(paths_of):
            for path in paths_of[blob]:
                if path in installer.stale:
                    installer.draft(path, data)
                if path in scripts and self.folder:
                    self.headers[path] = read_header(data, path.rpartition("/")[2])
                elif path in scripts:
                    name = path.removeprefix("raw_")
                    self.headers[path] = read_header(data, name, reads_name_label=False)

    def listed_scripts(self, subscription_id: int, rules: Row) -> Iterator[list[str | None]]:
        """As the store takes them. Those that name no schedule share one, as in the panel."""
        usual = rules["default_schedule"] or f"{random.randrange(59)} {random.randrange(23)} * * *"
        for path, header in self.headers.items():
            task_id = f"s{subscription_id}-{hashlib.sha256(path.encode()).hexdigest()[:12]}"
            yield [path, task_id, header.name, None if header.fault else header.schedule or usual]


def plan_of(
    commit: str,
    spec: Row,
    rules: Row,
    repository: Repository,
    scripts: Folder,
    programs: Programs,
) -> Plan:
    if spec["kind"] == FILE_KIND:
        (entry,) = repository.entries(commit)
        path = f"raw_{place_of(spec)}"
        return Plan(commit, "", {path: Wanted(entry.blob)}, [path])
    plan = Plan(commit, place_of(spec))
    filters = Filters(**{name: spec.get(name) for name in Filters._fields})
    _lay_out(
        plan, choose(repository, commit, filters, rules["extensions"] or "", programs), scripts
    )
    return plan


def _lay_out(plan: Plan, choice: Choice, scripts: Folder) -> None:
    """In the panel's order, in which each overwrites those before it."""

    def take_local(folder: Folder, parts: Parts) -> None:
        path = "/".join([plan.folder, *parts])
        plan.files[path] = Wanted(blob_id(folder.read(parts) or b""))
        plan.local[path] = folder, parts

    def take_from_commit(path_in_commit: str, wanted: Wanted) -> None:
        path = f"{plan.folder}/{path_in_commit}"
        plan.files[path] = wanted
        plan.local.pop(path, None)

    for entry in scripts.entries([]):
        if entry.name in _NOTIFIERS and not entry.is_folder:
            take_local(scripts, [entry.name])
    for file in choice.dependences:
        take_from_commit(file.path, Wanted(file.blob, file.is_program))
    if deps := _deps_beside(scripts.path):
        for parts in _files_in(deps, []):
            take_local(deps, parts)
            if len(plan.local) > MAX_FILES:
                raise Refusal("deps_folder_too_large")
    for file in choice.scripts:
        take_from_commit(file.path, Wanted(file.blob, file.is_program))
    plan.scripts = [f"{plan.folder}/{file.path}" for file in choice.scripts]


def _deps_beside(scripts: Path) -> Folder | None:
    data = data_folder_of(scripts)
    return Folder(data / "deps") if data else None


def _files_in(folder: Folder, parts: Parts) -> Iterator[Parts]:
    for entry in folder.entries(parts):
        if entry.is_folder:
            yield from _files_in(folder, [*parts, entry.name])
        else:
            yield [*parts, entry.name]

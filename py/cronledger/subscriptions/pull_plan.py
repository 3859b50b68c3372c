"""What a commit comes to: the files to have, the scripts among them, and their headers."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from cronledger.model.canonical import digest, is_storable
from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Folder, Parts
from cronledger.model.line_ends import SHELL_SUFFIXES, runnable
from cronledger.model.scripts import blob_id
from cronledger.model.text import printable
from cronledger.runtime.launch.stand_ins import NOTIFIERS, as_copy, has_stand_in
from cronledger.store.base import Row
from cronledger.subscriptions.edit import place_of
from cronledger.subscriptions.fetch.choosing import Choice, Unmatched, choose
from cronledger.subscriptions.fetch.headers import Header, read_header
from cronledger.subscriptions.fetch.programs import MAX_FILES, Programs
from cronledger.subscriptions.fetch.repository import Repository
from cronledger.subscriptions.fetch.source import Remote
from cronledger.subscriptions.install import FileInstaller, Wanted
from cronledger.subscriptions.read import FILE_KIND


@dataclass
class Plan:
    commit: str
    folder: str  # empty for a single file
    files: dict[str, Wanted] = field(default_factory=dict)  # by their paths among the scripts
    scripts: list[str] = field(default_factory=list)
    local: dict[str, tuple[Folder, Parts]] = field(default_factory=dict)  # not from the commit
    headers: dict[str, Header] = field(default_factory=dict)
    file_name: str = ""  # of a single file, by which its header may name it
    taskless: set[str] = field(default_factory=set)  # of another `ql` line, which adds no tasks
    renames: dict[str, tuple[str, int]] = field(default_factory=dict)  # old paths, and likeness
    unmatched: Sequence[Unmatched] = ()  # of the subscription's own filters
    has_dependences: bool = False
    mended: dict[str, str] = field(default_factory=dict)  # the commit's blob, which has CRLF

    def content_digest(self, head: Row, rules: Row) -> bytes:
        """Hashes all that could make a difference to a file or a task."""
        switches = [bool(rules["adds"]), bool(rules["archives"])]
        facts = [self.commit, switches, head["removals"], self.scripts, self.files]
        facts += sorted(self.taskless)
        if not head["gives_default_schedule"]:  # only then, so that earlier digests still match
            facts.append(False)
        return digest("pull", json.dumps(facts))

    def mend_line_ends(self, repository: Repository) -> None:
        """Plans shell scripts and programs without CRLF, so that they can run."""
        paths_of = defaultdict(list)
        for path, file in self.files.items():
            if path not in self.local and (file.is_program or path.endswith(SHELL_SUFFIXES)):
                paths_of[file.digest].append(path)
        for blob, data in repository.contents(paths_of) if paths_of else ():
            for path in paths_of[blob]:
                if (mended := runnable(path, data)) != data:
                    self.mended[path] = blob
                    self.files[path] = self.files[path]._replace(digest=blob_id(mended))

    def read(self, repository: Repository, installer: FileInstaller, *, is_news: bool) -> None:
        """Drafts each file that is not in place, and reads the headers if the store needs them."""
        scripts = set(self.scripts) if is_news else set()
        paths_of = defaultdict(list)
        for path, file in self.files.items():
            if path in self.local and path in installer.stale:
                folder, parts = self.local[path]
                installer.draft(path, _read_local(folder, parts))
            elif path in scripts or path in installer.stale:
                paths_of[self.mended.get(path, file.digest)].append(path)
        for blob, data in repository.contents(paths_of):
            for path in paths_of[blob]:
                if path in installer.stale:
                    installer.draft(path, runnable(path, data) if path in self.mended else data)
                if path in scripts and self.folder:
                    self.headers[path] = read_header(data, path.rpartition("/")[2])
                elif path in scripts:
                    self.headers[path] = read_header(data, self.file_name, reads_name_label=False)

    def find_renames(self, repository: Repository, source: Remote, earlier: str | None) -> None:
        """Notes the renames that git finds. The store has other signs, if git cannot tell."""
        if not (self.folder and earlier and earlier != self.commit):
            return
        with suppress(Refusal):
            repository.require(source, earlier, is_file=False)
        if repository.has(earlier):
            for old, new, likeness in repository.renames(earlier, self.commit):
                if is_storable(old):
                    self.renames[f"{self.folder}/{new}"] = f"{self.folder}/{old}", likeness

    def listed_scripts(self, subscription_id: int) -> Iterator[list[object]]:
        """Lists the scripts for reconcile_pull, which decides for those whose schedule is empty."""
        for path, header in self.headers.items():
            task_id = f"s{subscription_id}-{hashlib.sha256(path.encode()).hexdigest()[:12]}"
            yield [
                path,
                "" if path in self.taskless else task_id,
                header.name,
                None if header.fault else header.schedule or "",
                *self.renames.get(path, ()),
            ]


def plan_of(
    commit: str,
    place: str,
    lines: Sequence[Row],
    repository: Repository,
    scripts: Folder,
    deps: Folder,
    programs: Programs,
) -> Plan:
    """Plans a commit. `lines` are the spec, and then the filters of the other `ql` lines."""
    if lines[0]["kind"] == FILE_KIND:
        (entry,) = repository.entries(commit)
        return Plan(commit, "", {place: Wanted(entry.blob)}, [place], file_name=place_of(lines[0]))
    plan, choices, with_tasks = Plan(commit, place), [], set()
    for line in lines:
        choices.append(choose(repository, commit, line, programs))
        if line.get("adds", True):
            with_tasks |= {f"{place}/{file.path}" for file in choices[-1].scripts}
    together = Choice(
        sorted({file for choice in choices for file in choice.scripts}),
        sorted({file for choice in choices for file in choice.dependences}),
    )
    _lay_out(plan, together if choices[1:] else choices[0], scripts, deps)
    plan.taskless = set(plan.scripts) - with_tasks
    plan.unmatched, plan.has_dependences = choices[0].unmatched, bool(together.dependences)
    return plan


def _lay_out(plan: Plan, choice: Choice, scripts: Folder, deps: Folder) -> None:
    """Adds the files in the panel's order, in which each overwrites those before it."""

    def take_local(folder: Folder, parts: Parts) -> None:
        path = "/".join([plan.folder, *parts])
        plan.files[path] = Wanted(blob_id(_read_local(folder, parts)))
        plan.local[path] = folder, parts

    def take_from_commit(path_in_commit: str, wanted: Wanted) -> None:
        path = f"{plan.folder}/{path_in_commit}"
        plan.files[path] = wanted
        plan.local.pop(path, None)

    for entry in scripts.entries([]):
        if entry.name in NOTIFIERS and not (entry.is_folder or has_stand_in(scripts, [entry.name])):
            take_local(scripts, [entry.name])
    for file in choice.dependences:
        take_from_commit(file.path, Wanted(file.blob, file.is_program))
    for parts in _files_in(deps, []):
        take_local(deps, parts)
        if len(plan.local) > MAX_FILES:
            raise Refusal("deps_folder_too_large")
    for file in choice.scripts:
        take_from_commit(file.path, Wanted(file.blob, file.is_program))
    plan.scripts = [f"{plan.folder}/{file.path}" for file in choice.scripts]


def _read_local(folder: Folder, parts: Parts) -> bytes:
    path = printable(str(folder.path.joinpath(*parts)))
    try:
        return as_copy("/".join(parts), folder.read(parts) or b"")
    except Refusal as refusal:
        if refusal.code == "file_too_large":
            raise Refusal("deps_file_too_large", path=path) from None
        raise
    except OSError as error:  # which names only the folder
        raise OSError(error.errno, error.strerror, path) from None


def _files_in(folder: Folder, parts: Parts) -> Iterator[Parts]:
    for entry in folder.entries(parts):
        if entry.is_folder:
            yield from _files_in(folder, [*parts, entry.name])
        else:
            yield [*parts, entry.name]

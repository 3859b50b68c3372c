"""Putting a pull's files among the scripts.

Every new content is first written beside them, and synced. Only once the store has the pull do the
files get their names, each in one step, and what they replace is first kept as a version. What is
left undone then, the next pull finds by digest.
"""

import errno
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from cronledger.keys.home import Home
from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import DRAFT_PREFIX, MAX_FILE_BYTES, Folder
from cronledger.model.scripts import blob_id, require_writable
from cronledger.runtime.context import NODE
from cronledger.runtime.launch.stand_ins import is_copy, is_stand_in, withdraw_stand_ins
from cronledger.scripts.recording import Recorder, Text
from cronledger.store.base import Row
from cronledger.store.policy import Actor
from cronledger.store.readiness import writing
from cronledger.subscriptions.fetch.programs import Programs
from cronledger.subscriptions.replacing import Found, Replacing, edits_by_path, pulled_among


class Wanted(NamedTuple):
    digest: str
    is_program: bool = False


class FileInstaller:
    def __init__(self, actor: Actor, scripts: Folder, subscription_id: int, home: Home) -> None:
        self._actor, self._scripts, self._subscription_id = actor, scripts, subscription_id
        operation = "script.keep" if actor.subject_id == NODE else "script.replace"
        self._recorder = Recorder(actor, home, operation)
        self._drafts_name = f"{DRAFT_PREFIX}pull-{actor.project_id}-{subscription_id}"
        self._drafts = -1  # the descriptor of their folder, while it is open
        self._numbers: dict[str, str] = {}  # the name of each stale file's draft
        self._known: set[str] = set()  # the edited files whose wanted text an earlier pull had
        self._is_first = False
        self._left_by_edits: set[str] = set()
        self.stale: dict[str, Wanted] = {}  # what is not as upstream has it
        self.kept_aside: list[str] = []  # what was replaced, though no pull had written it
        self.edits_kept: list[str] = []
        self.files_written = 0

    @contextmanager
    def of(self, wanted: Mapping[str, Wanted]) -> Iterator[None]:
        """Looks at what is there. Nothing but `install` changes it."""
        found = {path: blob_id(data) for path, data, _ in self._contents(wanted)}
        edits = edits_by_path(self._actor)
        edited = {path for path in wanted if path in edits and edits[path]["state"] != "replaced"}
        self.stale = {
            path: file
            for path, file in wanted.items()
            if found.get(path) != file.digest or path in edited
        }
        self._known = pulled_among(self._actor, {path: wanted[path].digest for path in edited})
        key = {"project_id": self._actor.project_id, "subscription_id": self._subscription_id}
        self._is_first = not self._actor.store.call("any_pull", **key)
        self._numbers = {path: str(number) for number, path in enumerate(self.stale)}
        for parts in {(), *_by_folder(self.stale)} if self.stale else ():
            if (folder := self._scripts.path.joinpath(*parts)).is_dir():
                require_writable(folder)
        self._scripts.remove([self._drafts_name])
        with ExitStack() as stack:
            if self.stale:
                stack.callback(self._scripts.remove, [self._drafts_name])
                drafts = self._scripts.opened([self._drafts_name], making=True)
                self._drafts = stack.enter_context(drafts)
            yield

    def draft(self, path: str, data: bytes) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        mode = 0o755 if self.stale[path].is_program else 0o644
        with open(os.open(self._numbers[path], flags, mode, dir_fd=self._drafts), "wb") as file:
            file.write(data)

    def make_safe(self, programs: Programs) -> None:
        """Does all that could fail for lack of room, before the store is told of the pull."""
        if self.stale:
            self._decide([])
            programs.sync_disk(self._scripts.path)

    def follow_with_edits(self, moves: Sequence[Row]) -> None:
        """Moves the owner's edits to their new paths. It must run before the files move."""
        if moves and (edits := edits_by_path(self._actor)):
            with writing(self._actor.store):
                found = self._found(edits)
                decided = Replacing(self._actor, self._recorder, self._subscription_id, found)
                moved = decided.follow(moves)
                self._record(decided)
            offered = {
                old: self.stale[new].digest for old, new in moved.items() if new in self.stale
            }
            self._known |= {moved[old] for old in pulled_among(self._actor, offered)}
            self._left_by_edits = set(moved)

    def install(self, going: Iterable[str]) -> None:
        """Puts the drafts in place. It looks again under the lock, so a save meanwhile counts."""
        going = self._once_pulled(going)
        if not (self.stale or going):
            return
        with writing(self._actor.store):
            decided = self._decide(going)
            self._record(decided)
        held = self.edits_kept = decided.held
        written = [path for path in self.stale if path not in held]
        for parts, names in _by_folder(written).items():
            with self._scripts.opened(parts, making=True) as folder:
                for name, path in names:
                    self._give_to_the_owner_of(folder, self._numbers[path])
                    os.replace(
                        self._numbers[path], name, src_dir_fd=self._drafts, dst_dir_fd=folder
                    )
        for path, data in decided.put_back.items():
            is_program = path in self.stale and self.stale[path].is_program
            self._scripts.write(path.split("/"), data, mode=0o755 if is_program else None)
        self.files_written = len(written) + len(decided.put_back)
        self._unlink([path for path in going if path in decided.found and path not in held])

    def _decide(self, going: list[str]) -> Replacing:
        found = self._found([*self.stale, *going])
        decided = Replacing(self._actor, self._recorder, self._subscription_id, found)
        left = self._left_by_edits.intersection(going, found)
        decided.decide_for_removal(left)
        decided.kept_aside.clear()  # they are not replaced
        for path in filter(decided.concerns, [*self.stale, *(set(going) - left)]):
            offered = None
            if path in self.stale:
                offered = self._text(self._scripts.read_in(self._drafts, self._numbers[path]))
            decided.decide(path, offered, is_new=path not in self._known, is_first=self._is_first)
        return decided

    def _record(self, decided: Replacing) -> None:
        if decided.records:
            with self._recorder.change([str(self._subscription_id)]):
                for record in decided.records:
                    record()
        self.kept_aside = decided.kept_aside

    def _give_to_the_owner_of(self, folder: int, draft: str) -> None:
        """Gives a draft to its folder's owner, since a sandbox may change its own files."""
        if os.geteuid() == 0:
            found = os.fstat(folder)
            os.chown(draft, found.st_uid, found.st_gid, dir_fd=self._drafts, follow_symlinks=False)

    def remove(self, paths: Iterable[str]) -> None:
        """Removes the files that pulls put there, after their subscription has been removed."""
        with writing(self._actor.store):
            found = self._found(self._once_pulled(paths))
            decided = Replacing(self._actor, self._recorder, self._subscription_id, found)
            decided.decide_for_removal(found)
            self._record(decided)
            self._actor.store.after_commit(lambda: self._unlink(list(found)))

    def _once_pulled(self, paths: Iterable[str]) -> list[str]:
        asked = {"project_id": self._actor.project_id, "paths_json": json.dumps(list(paths))}
        ours = [row["path"] for row in self._actor.store.rows("paths_that_were_pulled", **asked)]
        return [path for path in ours if not (self._scripts.path / path).is_dir()]

    def _unlink(self, paths: list[str]) -> None:
        for path in paths:
            self._scripts.remove(path.split("/"))
        for parts in _by_folder(paths):
            self._remove_if_empty(parts)

    def _found(self, paths: Iterable[str]) -> dict[str, Found]:
        return {
            path: Found(self._text(data, status.st_mtime_ns // 10**6), status.st_ctime_ns // 10**6)
            for path, data, status in self._contents(paths)
            # A run may have renewed the copy of the owner's notifier, which is nobody's edit.
            if not (path in self.stale and is_copy(path.rpartition("/")[2], data))
        }

    def _text(self, data: bytes, written_at_ms: int | None = None) -> Text:
        if len(data) > MAX_FILE_BYTES:
            return Text(blob_id(data), len(data), written_at_ms)
        return self._recorder.text(data, written_at_ms)

    def _contents(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes, os.stat_result]]:
        """Reads those of the files that are there. A stand-in of ours counts as no file."""
        for parts, names in _by_folder(paths).items():
            opening = self._scripts.opened(parts)
            with _naming(names[0][1]), suppress(FileNotFoundError), opening as folder:
                there = set(os.listdir(folder))
                for name, path in names:
                    if name in there:
                        with _naming(path):
                            data = self._scripts.read_in(folder, name)
                        if not is_stand_in(name, data):
                            yield path, data, os.lstat(name, dir_fd=folder)

    def _remove_if_empty(self, parts: tuple[str, ...]) -> None:
        with suppress(OSError):
            while parts:
                withdraw_stand_ins(self._scripts, parts, only_if_alone=True)
                with self._scripts.opened(parts[:-1]) as parent:
                    os.rmdir(parts[-1], dir_fd=parent)
                parts = parts[:-1]


def _by_folder(paths: Iterable[str]) -> dict[tuple[str, ...], list[tuple[str, str]]]:
    """Maps each folder to the names and paths of its files."""
    grouped = defaultdict(list)
    for path in paths:
        *parts, name = path.split("/")
        grouped[tuple(parts)].append((name, path))
    return grouped


@contextmanager
def _naming(path: str) -> Iterator[None]:
    """Turns the error of a link or a folder in a file's way into a refusal that names the path."""
    try:
        yield
    except (NotADirectoryError, IsADirectoryError):
        raise Refusal("script_path_is_taken", path=path) from None
    except OSError as error:
        if error.errno != errno.ELOOP:
            raise
        raise Refusal("script_path_is_taken", path=path) from None
    except Refusal as refusal:
        if refusal.code not in ("path_is_a_link", "file_withheld"):
            raise
        raise Refusal("script_path_is_taken", path=path) from None

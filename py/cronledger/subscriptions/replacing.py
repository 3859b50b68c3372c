"""What a pull finds where it would write or remove a file: what is kept, and what stays in place.

A file's time tells whether a script of the subscription wrote it. A script can set that time, so it
only decides how many versions are kept. For a change to stay in place, the owner must have kept the
file, and the time of its inode, which no script can set, must lie outside every run too.
"""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import MAX_FILE_BYTES
from cronledger.scripts.recording import HELD, Recorder, Text, times_in_runs
from cronledger.store.base import Row
from cronledger.store.policy import Actor


class Found(NamedTuple):
    text: Text
    inode_changed_at_ms: int


class Replacing:
    """The decisions for some files. `records` are the calls that write them down."""

    def __init__(
        self, actor: Actor, recorder: Recorder, subscription_id: int, found: Mapping[str, Found]
    ) -> None:
        self._recorder, self._subscription_id, self.found = recorder, subscription_id, found
        self._edits = edits_by_path(actor)
        self._pulled = pulled_among(actor, {path: each.text.digest for path, each in found.items()})
        strange = [each for path, each in found.items() if path not in self._pulled]
        times = [
            at for each in strange for at in (each.text.written_at_ms, each.inode_changed_at_ms)
        ]
        self._in_runs = times_in_runs(actor, subscription_id, times)
        self.records: list[Callable[[], None]] = []
        self.held: list[str] = []  # the owner's text stays
        self.put_back: dict[str, bytes] = {}  # and these of them are not as the owner left them
        self.kept_aside: list[str] = []  # replaced, though no pull wrote them

    def concerns(self, path: str) -> bool:
        return path in self.found or path in self._edits

    def decide(self, path: str, offered: Text | None, *, is_new: bool, is_first: bool) -> None:
        """`offered` is None if upstream has dropped the file. `is_new` if no pull had that text."""
        edit, found = self._edits.get(path), self.found.get(path)
        if edit and edit["state"] in HELD and self._hold(edit, found, offered, is_new=is_new):
            return
        upstream = offered.digest if offered else ""
        is_edit = bool(found and found.text.digest != upstream and self._keep(path, found))
        is_released = edit and edit["state"] == "released"
        if found and is_edit and not (edit and is_released and edit["digest"] == found.text.digest):
            # Before its first pull, a panel has left older texts of upstream's there.
            if not is_first:
                self._put_edit(path, "replaced", found.text.digest, upstream)
        elif edit and (
            edit["state"] == "released" or (edit["state"] in HELD and edit["digest"] == upstream)
        ):
            self.records.append(partial(self._recorder.forget_edit, path))
        if offered is None:
            self._put_version(path, "removed", None)
        elif found:
            self._put_version(path, "pulled", offered)

    def _keep(self, path: str, found: Found) -> bool:
        """Makes a version of what is about to go. Returns whether a person may have written it."""
        origin = self._origin(path, found)
        if origin == "found" and found.text.size > MAX_FILE_BYTES:
            raise Refusal("script_too_large_to_keep", path=path)
        self._put_version(path, origin, found.text)
        if origin != "pulled" and found.text.size <= MAX_FILE_BYTES:
            self.kept_aside.append(path)
        return origin == "found"

    def _hold(self, edit: Row, found: Found | None, offered: Text | None, *, is_new: bool) -> bool:
        """Returns whether the owner's text stays."""
        path, mine, upstream = edit["path"], edit["digest"], offered.digest if offered else ""
        if found and self._has_changed_on_the_disk(edit, found):
            if not self._is_surely_the_owners(found):
                return False
            mine = found.text.digest
            self._put_version(path, "found", found.text)
        has_changed = is_new if edit["upstream"] is None else upstream != edit["upstream"]
        if has_changed and upstream == edit["digest"] == mine:
            return False  # upstream has taken the edit
        if not found or found.text.digest != mine:
            if (data := self._recorder.texts.read(mine)) is None:
                return False  # it was made on a node with another home
            self.put_back[path] = data
            if found and path not in self._pulled:
                self._keep(path, found)
        if offered and upstream not in (edit["upstream"], mine):
            self._put_version(path, "offered", offered)
        if (mine, upstream) != (edit["digest"], edit["upstream"]):
            self._put_edit(path, "outdated" if has_changed else edit["state"], mine, upstream)
        self.held.append(path)
        return True

    def follow(self, moves: Sequence[Row]) -> dict[str, str]:
        """Moves each edit with its file. Returns the new path of each that is kept."""
        moved = {}
        for path, edit in self._edits.items():
            steps = list(_steps_of(path, moves))
            data = self._recorder.texts.read(edit["digest"]) if steps else None
            if data is None or edit["subscription_id"] != self._subscription_id:
                continue
            if (at_the_end := self._edits.get(steps[-1][0])) and at_the_end["state"] in HELD:
                continue  # as after a pull that was killed
            mine, state, upstream = Text(edit["digest"], len(data)), edit["state"], edit["upstream"]
            found = self.found.get(path) if state in HELD else None
            if (
                found
                and self._has_changed_on_the_disk(edit, found)
                and self._is_surely_the_owners(found)
            ):
                mine = found.text
                self._put_version(path, "saved", mine)
                self._put_edit(path, state, mine.digest, upstream)
            old_path = path
            for new_path, is_shared in steps:
                self._put_version(new_path, "saved", mine)
                self._put_edit(new_path, state, mine.digest, upstream)
                if not is_shared:
                    self.records.append(partial(self._recorder.forget_edit, old_path))
                old_path = new_path
            if state in HELD:
                moved[path] = old_path
        return moved

    def _has_changed_on_the_disk(self, edit: Row, found: Found) -> bool:
        """Says whether the file has a new text that no pull or run seems to have written."""
        return found.text.digest != edit["digest"] and self._origin(edit["path"], found) == "found"

    def _is_surely_the_owners(self, found: Found) -> bool:
        """Says whether the file changed outside every run, and is small enough to keep."""
        return found.inode_changed_at_ms not in self._in_runs and found.text.size <= MAX_FILE_BYTES

    def decide_for_removal(self, paths: Collection[str]) -> None:
        """Keeps a version of each file whose subscription goes, or whose edit has moved."""
        for path in paths:
            self._keep(path, self.found[path])
            self._put_version(path, "removed", None)

    def _origin(self, path: str, found: Found) -> str:
        if path in self._pulled:
            return "pulled"
        is_the_owners = self._edits.get(path, {}).get("digest") == found.text.digest
        return "run" if found.text.written_at_ms in self._in_runs and not is_the_owners else "found"

    def _put_version(self, path: str, origin: str, text: Text | None) -> None:
        if not text or text.size <= MAX_FILE_BYTES:
            self.records.append(partial(self._recorder.put_version, path, origin, text))

    def _put_edit(self, path: str, state: str, digest: str, upstream: str | None) -> None:
        facts = (self._subscription_id, state, digest, upstream)
        self.records.append(partial(self._recorder.put_edit, path, *facts))


def _steps_of(path: str, moves: Sequence[Row]) -> Iterator[tuple[str, bool]]:
    """Yields each new path, and whether another subscription stays at the one before it."""
    for move in moves:
        old = move["old_path"]
        if path == old or (move["is_folder"] and path.startswith(f"{old}/")):
            path = move["new_path"] + path.removeprefix(old)
            yield path, bool(move["is_shared"])


def edits_by_path(actor: Actor) -> dict[str, Row]:
    rows = actor.store.rows("script_edits", project_id=actor.project_id)
    return {row["path"]: row for row in rows}


def pulled_among(actor: Actor, digests: Mapping[str, str]) -> set[str]:
    """Returns the paths at which a pull has once put that text."""
    if not digests:
        return set()
    asked = {"project_id": actor.project_id, "files_json": json.dumps([*digests.items()])}
    return {row["path"] for row in actor.store.rows("files_that_were_pulled", **asked)}

"""What one commit of a subscription changes against another, for a person to review."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, NamedTuple

from cronledger.model.canonical import digest
from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.context import NodeContext
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize
from cronledger.subscriptions.fetch.choosing import Unmatched, apply_filters
from cronledger.subscriptions.fetch.patches import ROLES, ChangedFile, read_part, write_patch
from cronledger.subscriptions.fetch.programs import Programs
from cronledger.subscriptions.paths import repository_path
from cronledger.subscriptions.pull_records import repository_with
from cronledger.subscriptions.ql_lines import filter_lines
from cronledger.subscriptions.read import FILE_KIND, earlier_commit

_FILTER_SECONDS = 600
_PIECE_BYTES, _PIECE_LINES, _PIECE_FILES = 40_000, 1200, 50
_CHANGES = ("changed", "added", "removed")
_PLACE_BYTES = 8


class Piece(NamedTuple):
    parts: list[tuple[ChangedFile, list[str]]]
    next_start: int | None


@dataclass
class Differences:
    files: list[ChangedFile]  # by their paths
    unmatched: list[Unmatched]  # in the newer commit
    _patch: IO[bytes]

    @property
    def installed(self) -> list[ChangedFile]:
        """Lists the files that a pull copies to the scripts, with changed scripts first."""
        chosen = (file for file in self.files if file.role != "checkout")
        return sorted(chosen, key=lambda f: (ROLES.index(f.role), _CHANGES.index(f.change)))

    @property
    def checkout_only(self) -> list[ChangedFile]:
        return [file for file in self.files if file.role == "checkout"]

    def named(self, path: str) -> list[ChangedFile]:
        if not (found := [file for file in self.files if file.path == path]):
            raise Refusal("file_does_not_differ")
        return found

    def patch_of(self, file: ChangedFile) -> Iterator[bytes]:
        return read_part(self._patch, file.start, file.end)

    def piece(self, files: Sequence[ChangedFile], start: int) -> Piece:
        """Returns as many changed lines as fit on a page, from the byte `start` on."""
        parts = list[tuple[ChangedFile, list[str]]]()
        passed, room, lines_left = 0, _PIECE_BYTES, _PIECE_LINES
        for file in files:
            size = file.end - file.body
            while (skipped := max(start - passed, 0)) < size:
                if room <= 0 or lines_left <= 0 or len(parts) == _PIECE_FILES:
                    return Piece(parts, start)
                data = self._whole_lines(file.body + skipped, file.end, room, lines_left)
                lines = data.decode(errors="replace").removesuffix("\n").split("\n")
                parts.append((file, lines))
                start += len(data)
                room -= len(data)
                lines_left -= len(lines)
            passed += size
        return Piece(parts, None)

    def _whole_lines(self, start: int, end: int, most_bytes: int, most_lines: int) -> bytes:
        self._patch.seek(start)
        data = self._patch.read(min(most_bytes, end - start))
        if (lines := data.split(b"\n", most_lines))[most_lines:]:
            return data[: len(data) - len(lines[-1])]
        if not data.endswith(b"\n"):
            data += self._patch.readline(_PIECE_BYTES)
        return data


def unfolded(files: Sequence[ChangedFile]) -> list[ChangedFile]:
    """Chooses the files to show unasked. A bulky text is chosen only if it would bury no other."""
    texts = [file for file in files if file.bulk != "binary"]
    return texts if len(texts) == 1 else [file for file in texts if not file.bulk]


def commits_to_compare(actor: Actor, head: Row) -> tuple[str | None, str]:
    """Returns the running commit and the waiting one, or else the earlier and the running one."""
    if head["waiting_commit"]:
        return head["commit_id"], head["waiting_commit"]
    if not head["commit_id"]:
        raise Refusal("commit_unknown", subscription=head["subscription_id"])
    return earlier_commit(actor, head), head["commit_id"]


@contextmanager
def differences(
    actor: Actor, node_context: NodeContext, head: Row, old: str | None, new: str
) -> Iterator[Differences]:
    """Compares two commits. The result stays in a file, or git would work it out for each page.

    It holds the patch, then the list of files, and then the place of that list.
    """
    authorize(actor, "script.read", f"subscription {head['subscription_id']}")
    lines = filter_lines(actor, head)
    name = digest("differences", json.dumps([old, new, lines])).hex()
    path = repository_path(node_context.home, head) / f"{name}.diff"
    try:
        kept: IO[bytes] = path.open("rb")
    except FileNotFoundError:
        kept = _work_out(actor, node_context, head, (old, new), lines, path)
    with kept:
        end = kept.seek(-_PLACE_BYTES, os.SEEK_END)
        place = int.from_bytes(kept.read(), "big")
        files, unmatched = json.loads(b"".join(read_part(kept, place, end)))
        yield Differences(
            [ChangedFile(*each) for each in files], [Unmatched(*each) for each in unmatched], kept
        )


def _work_out(
    actor: Actor,
    node_context: NodeContext,
    head: Row,
    commits: tuple[str | None, str],
    lines: list[Row],
    path: Path,
) -> IO[bytes]:
    repository = repository_with(actor, node_context, head, *commits)
    programs, is_file = Programs(_FILTER_SECONDS, path.parent), lines[0]["kind"] == FILE_KIND
    with NamedTemporaryFile(dir=path.parent) as draft:
        files = write_patch(repository, commits, None if is_file else lines, programs, draft.file)
        choice = (
            None if is_file else apply_filters(repository.entries(commits[1]), lines[0], programs)
        )
        place = draft.seek(0, os.SEEK_END)
        draft.write(
            json.dumps([list(map(astuple, files)), choice.unmatched if choice else []]).encode()
        )
        draft.write(place.to_bytes(_PLACE_BYTES, "big"))
        draft.flush()
        os.fsync(draft.fileno())
        for earlier in set(path.parent.glob("*.diff")) - {path}:
            earlier.unlink(missing_ok=True)
        with suppress(FileExistsError):  # another request was quicker
            os.link(draft.name, path)
        return Path(draft.name).open("rb")

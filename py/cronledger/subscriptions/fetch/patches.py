"""The files that differ between two commits, each with its part of one patch."""

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

from cronledger.model.text import printable
from cronledger.subscriptions.fetch.choosing import apply_filters, files_behind_links
from cronledger.subscriptions.fetch.programs import Programs
from cronledger.subscriptions.fetch.repository import Repository, TreeEntry

ROLES = ("script", "helper", "checkout")
_LONGEST_LINE_BYTES, _MOST_BYTES, _MOST_LINES = 2000, 40_000, 1000
_READ_BYTES = 65_536
_BEGINNING = re.compile(rb"diff --git a/(\d+) ")


@dataclass
class ChangedFile:
    path: str
    change: str  # added, changed or removed
    role: str  # script or helper, which a pull copies to the scripts; or checkout
    size: int
    is_link: bool  # its difference is that of the file behind it, since a pull copies that
    becomes_executable: bool
    lines_added: int = 0
    lines_removed: int = 0
    bulk: str | None = None  # binary, minified or large: why its difference would bury others
    # Places in the patch: of git's heading, of the first changed lines, and of the end.
    start: int = 0
    body: int = 0
    end: int = 0


class _File(NamedTuple):
    entry: TreeEntry
    role: str
    is_link: bool


def write_patch(
    repository: Repository,
    commits: tuple[str | None, str],
    lines: Sequence[Mapping[str, Any]] | None,
    programs: Programs,
    patch: IO[bytes],
) -> list[ChangedFile]:
    """Returns the files, by their paths. `lines` has the filters, and a single file has none."""
    old, new = (_files(repository, each, lines, programs) if each else {} for each in commits)
    files, olds, news = list[ChangedFile](), [], []
    for path in sorted(old.keys() | new.keys()):
        before, after = old.get(path), new.get(path)
        if before and after and before.entry == after.entry:
            continue
        # git gets numbers for names, so that no name can be taken for a part of the patch.
        number = f"{len(files):06}"
        olds += [before.entry._replace(path=number)] if before else []
        news += [after.entry._replace(path=number)] if after else []
        entry, role, is_link = after or old[path]
        change = "changed" if before and after else "added" if after else "removed"
        was_program = bool(before and before.entry.is_program)
        becomes_executable = entry.is_program and not was_program
        files.append(
            ChangedFile(printable(path), change, role, entry.size, is_link, becomes_executable)
        )
    with repository.diff(olds, news) as output:
        _copy(output, patch, files)
    for file in files:
        file.bulk = _bulk_of(file, patch)
    return files


def _files(
    repository: Repository,
    commit: str,
    lines: Sequence[Mapping[str, Any]] | None,
    programs: Programs,
) -> dict[str, _File]:
    entries = repository.entries(commit)
    choices = [apply_filters(entries, line, programs) for line in lines or ()]
    roles = {entry: "helper" for choice in choices for entry in choice.dependences}
    roles |= {entry: "script" for choice in choices for entry in choice.scripts}
    copies, usual = files_behind_links(repository, entries, entries), ROLES[2 if lines else 0]
    return {
        entry.path: _File(copies.get(entry, entry), roles.get(entry, usual), entry.is_link)
        for entry in entries
    }


def _copy(output: IO[bytes], patch: IO[bytes], files: Sequence[ChangedFile]) -> None:
    """Gives each heading its file's name, and notes the places and the counts."""
    file, number, is_heading, begins_a_line = None, b"", False, True
    while data := output.readline(_LONGEST_LINE_BYTES):
        if begins_a_line and (found := _BEGINNING.match(data)):
            number, is_heading = found[1], True
            if file is not files[int(number)]:  # a link that becomes a file has two parts
                file = files[int(number)]
                file.start = patch.tell()
        assert file
        if is_heading and data.startswith(b"@@"):
            is_heading, file.body = False, file.body or patch.tell()
        if is_heading:
            data = data.replace(b"/" + number, b"/" + file.path.encode())
        elif begins_a_line:
            file.lines_added += data.startswith(b"+")
            file.lines_removed += data.startswith(b"-")
        else:
            file.bulk = "minified"
        begins_a_line = data.endswith(b"\n")
        patch.write(data)
        file.end = patch.tell()
    for file in files:
        file.body = file.body or file.end


def _bulk_of(file: ChangedFile, patch: IO[bytes]) -> str | None:
    """A NUL does not keep a script from running, so that alone does not make it binary."""
    if any(b"\0" in data for data in read_part(patch, file.body, file.end)):
        if file.role != "script":
            return "binary"
        try:
            for _ in codecs.iterdecode(read_part(patch, file.body, file.end), "utf-8"):
                pass
        except UnicodeDecodeError:
            return "binary"
    if file.end - file.body > _MOST_BYTES:
        return file.bulk or "large"
    return "large" if file.lines_added + file.lines_removed > _MOST_LINES else None


def read_part(patch: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    patch.seek(start)
    for place in range(start, end, _READ_BYTES):
        yield patch.read(min(_READ_BYTES, end - place))

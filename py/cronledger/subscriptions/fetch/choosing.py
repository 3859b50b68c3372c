"""Which of a commit's files are scripts, and which are only copied."""

import posixpath
import re
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cronledger.model.errors.catalog import Listed, Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.text import UNPRINTABLE, printable
from cronledger.subscriptions.fetch.programs import Programs
from cronledger.subscriptions.fetch.repository import Repository, TreeEntry

_FILTER_SECONDS, _FILTER_MEMORY = 3, 256 * 1024 * 1024
_ACTS_IN_A_SHELL = re.compile(r"""['"`\\]|\$[({]""")
_LONGEST_NAME_BYTES, _LONGEST_LINK_BYTES = 255, 4096
_EXAMPLES = 8


class Filters(NamedTuple):
    whitelist: str | None = None
    blacklist: str | None = None
    dependences: str | None = None


class Unmatched(NamedTuple):
    """A filter that has not done what its owner meant, and the files that it was tried on."""

    kind: str  # extensions, whitelist, blacklist, idle_blacklist or dependences
    pattern: str
    files: int
    examples: list[str]

    @property
    def leaves_no_script(self) -> bool:
        return self.kind in ("extensions", "whitelist", "blacklist")

    @property
    def phrase(self) -> Phrase:
        if not self.files:
            return Phrase("repository_has_no_file")
        paths = [f"`{path}`" for path in self.examples]
        examples = Listed(paths, has_more=self.files > len(paths))
        details = {"pattern": self.pattern, "count": self.files, "examples": examples}
        return Phrase(f"unmatched_{self.kind}", **details)


class Choice(NamedTuple):
    scripts: list[TreeEntry]
    dependences: list[TreeEntry]
    unmatched: Sequence[Unmatched] = ()


def check_filters(filters: Filters, programs: Programs) -> None:
    for name in Filters._fields:
        _matching(programs, filters, name, [])


def apply_filters(entries: list[TreeEntry], line: Mapping[str, Any], programs: Programs) -> Choice:
    """`line` has the filters and the extensions, by their names."""
    filters = Filters(*map(line.get, Filters._fields))
    extensions = line["extensions"] or ""
    endings = tuple(f".{word.removeprefix('.')}" for word in re.findall(r"[^\s|,]+", extensions))
    wanted = candidates = [entry for entry in entries if entry.path.endswith(endings)]
    if filters.whitelist:
        wanted = _matching(programs, filters, "whitelist", candidates)
    unwanted = set(_matching(programs, filters, "blacklist", candidates))
    scripts = [entry for entry in wanted if entry not in unwanted]
    dependences = _matching(programs, filters, "dependences", candidates)

    unmatched = []

    def note(kind: str, pattern: str | None, tried: list[TreeEntry]) -> None:
        nearest = sorted(tried, key=lambda entry: entry.path.count("/"))[:_EXAMPLES]
        examples = [printable(entry.path)[:100] for entry in nearest]
        unmatched.append(Unmatched(kind, pattern or "", len(tried), examples))

    if not candidates:
        note("extensions", extensions, entries)
    elif not wanted:
        # The file that was meant may be there, with another extension.
        if others := _matching(programs, filters, "whitelist", entries):
            note("extensions", extensions, others)
        else:
            note("whitelist", filters.whitelist, candidates)
    elif not scripts:
        note("blacklist", filters.blacklist, wanted)
    elif filters.blacklist and not unwanted:
        note("idle_blacklist", filters.blacklist, candidates)
    if candidates and filters.dependences and not dependences:
        note("dependences", filters.dependences, candidates)
    return Choice(scripts, dependences, unmatched)


def choose(
    repository: Repository, commit: str, line: Mapping[str, Any], programs: Programs
) -> Choice:
    """Chooses the files that a pull copies. Refuses the pull if one cannot be copied safely."""
    entries = repository.entries(commit)
    scripts, dependences, unmatched = apply_filters(entries, line, programs)
    for entry in (*scripts, *dependences):
        _check_path(entry.path)
    files = files_behind_links(repository, entries, [*scripts, *dependences])
    for entry in (*scripts, *dependences):
        if entry.is_link and entry not in files:
            raise Refusal("repository_path_leads_out", path=printable(entry.path))
    return Choice(
        scripts=[files.get(entry, entry) for entry in scripts],
        dependences=[files.get(entry, entry) for entry in dependences],
        unmatched=unmatched,
    )


def _matching(
    programs: Programs, filters: Filters, name: str, entries: Sequence[TreeEntry]
) -> list[TreeEntry]:
    """Filters with grep, as the panel does: Python's patterns differ and cannot be stopped."""
    pattern = getattr(filters, name)
    if not pattern:
        return []
    named = {"field": name, "name": Phrase(f"the_filter_{name}")}
    lines = "".join(f"{printable(entry.path)}\n" for entry in entries).encode()
    try:
        with programs.run(
            ["grep", "-a", "-E", "-n", "-e", pattern],
            given=lines,
            variables={"LC_ALL": "C.UTF-8"},
            most_memory=_FILTER_MEMORY,
            seconds=_FILTER_SECONDS,
        ) as ended:
            if ended.status not in (0, 1):
                cause = ended.errors.strip().rpartition("grep: ")[2]
                if not cause or "memory exhausted" in cause.lower():
                    raise Refusal("filter_too_costly", **named)
                raise Refusal("filter_invalid", cause=printable(cause), **named)
            return [entries[int(line.partition(b":")[0]) - 1] for line in ended.output]
    except subprocess.TimeoutExpired:
        raise Refusal("filter_too_costly", **named) from None


def _check_path(path: str) -> None:
    parts = path.split("/")
    if any(part.lower() in ("", ".", "..", ".git") for part in parts):
        raise Refusal("repository_path_leads_out", path=printable(path))
    is_odd = UNPRINTABLE.search(path) or _ACTS_IN_A_SHELL.search(path)
    if is_odd or len(parts) > 32 or max(len(part.encode()) for part in parts) > _LONGEST_NAME_BYTES:
        raise Refusal("repository_name_is_unsafe", path=printable(path)[:300])


def files_behind_links(
    repository: Repository, entries: list[TreeEntry], chosen: list[TreeEntry]
) -> dict[TreeEntry, TreeEntry]:
    """A link to one of the commit's own files is taken as a copy of it."""
    links = [entry for entry in chosen if entry.is_link and entry.size <= _LONGEST_LINK_BYTES]
    targets = dict(repository.contents({link.blob for link in links}))
    files = {entry.path: entry for entry in entries if not entry.is_link} if links else {}
    found = {}
    for link in links:
        target = targets[link.blob].decode(errors="surrogateescape")
        path = posixpath.normpath(posixpath.join(posixpath.dirname(link.path), target))
        if path in files:
            found[link] = files[path]._replace(path=link.path)
    return found

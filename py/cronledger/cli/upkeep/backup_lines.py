"""What is said of backups, by the commands and in the log of `serve`."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo

from cronledger.cli.common.output import counted
from cronledger.model.units.instants import local_time
from cronledger.upkeep.backup import Backup
from cronledger.upkeep.backup_schedule import BackupStatus

_MOST_NAMED = 10
_REASONS = {
    "unreadable": "it cannot be read",
    "too_large": "its folder holds more than a backup takes",
    "too_deep": "its path is too long",
    "linked": "it is a hard link to another user's private file",
}


def first_few(lines: Sequence[str]) -> Iterator[str]:
    yield from lines[:_MOST_NAMED]
    if len(lines) > _MOST_NAMED:
        yield f"The same goes for {len(lines) - _MOST_NAMED:,} more, which --json lists."


def backup_lines(done: Backup) -> Iterator[str]:
    held = "the store, its keys and secrets"
    if done["engine"] == "postgres":
        held = "the keys" if done["vault"] else "the keys and secrets"
    yield from first_few(
        [
            f"The link {link} leads out of its folder. What it leads to is not in the backup."
            for link in done["outward_links"]
        ]
    )
    yield from first_few(
        [f"{each['path']} is left out: {_REASONS[each['reason']]}." for each in done["left_out"]]
    )
    for folder in done["scripts"]:
        yield f"The scripts of Project {', '.join(folder['projects'])} are from {folder['path']}."
    files = counted(done["script_files"], "script file")
    yield f"created: {done['file']}, with {held}, and {files}."
    if digest := done.get("digest"):
        yield f"digest: {digest}"
    if done["removed"]:
        yield f"removed: {counted(len(done['removed']), 'older backup')}."
    if done["engine"] == "postgres":
        yield "The database is not in it. Keep it with a pg_dump that was taken just before."
    if done["vault"]:
        yield f"The secrets are not in it: they are in {done['vault']}."
    yield "Left out: logs, libraries, other backups, and the old panel's database and checkouts."
    yield "Without the passphrase nobody can open it."


def status_line(found: BackupStatus, zone: tzinfo) -> str:
    last = "none on record"
    if found["made_at_ms"] is not None:
        last = f"{_age(found['age_ms'] or 0)} ago"
        if found["left_out"]:
            last += f", without {counted(found['left_out'], 'file')} that it named"
    if found["is_running"]:
        return f"Backup: {last}; one is being made"
    if found["next_at_ms"] is None:
        return f"Backup: {last}; none is scheduled (see `cronledger backup --help`)"
    return f"Backup: {last}; the next is due at {local_time(found['next_at_ms'], zone)}"


def _age(age_ms: int) -> str:
    for unit, size in (("day", 86_400_000), ("hour", 3_600_000)):
        if age_ms >= 2 * size:
            return counted(age_ms // size, unit)
    return counted(age_ms // 60_000, "minute")

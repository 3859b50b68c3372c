"""`env import`: adding the variables of a config.sh, or of the panel's exported JSON."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cronledger.adoption.env_sync import NAME_IS_TAKEN, import_lines
from cronledger.legacy.config_file import Line, read_config
from cronledger.legacy.env_export import Entry, read_export
from cronledger.model.environment import Bundle
from cronledger.model.refusal import Refusal
from cronledger.review.env_decision import by_name

_NO_EXPORT = ("not an export", "not exported")


class EnvFile(NamedTuple):
    unit: str  # what its lines' numbers count
    add_to: Callable[[Bundle], list[Line]]  # says what became of each, without values


def read_env_file(path: Path) -> EnvFile:
    if entries := read_export(path):
        return EnvFile("entry", partial(_import_entries, entries=entries))
    lines = read_config(path)
    if not any(line.name and line.left_because not in _NO_EXPORT for line in lines):
        raise Refusal("env_file_unknown", path=path, cause="it has no `export NAME=value` line")
    return EnvFile("line", partial(import_lines, lines=lines))


def _import_entries(bundle: Bundle, entries: list[Entry]) -> list[Line]:
    """Rows of one name become its accounts, in the file's order."""
    active, judged = by_name(bundle.rows), []
    kept = {(row.name, row.value) for row in bundle.rows}
    for number, name, row, left_because in entries:
        if name in active:
            left_because = NAME_IS_TAKEN
        elif row and not row.enabled and (name, row.value) in kept:
            left_because = "it is here already"
        elif row:
            bundle.add(row)
        judged.append(Line(number, name, left_because=left_because))
    return judged

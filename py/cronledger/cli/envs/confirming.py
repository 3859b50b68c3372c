"""Saying what a change to the Envs takes away: before it on a terminal, and after it anywhere."""

import sys
from collections.abc import Iterator, Sequence

from cronledger.cli.common.output import counted, say
from cronledger.cli.common.prompt import is_at_a_terminal, require_agreement
from cronledger.cli.common.table import print_table
from cronledger.envs.changes import ChangedRow, RowChange, shown_changes

_ROWS_NAMED = 20
_WORDS = {"value": "other value", "remark": "other remark", "details": "other details"}


def may_ask(*, yes: bool) -> bool:
    return not yes and is_at_a_terminal()


def confirm_losses(lost: Sequence[RowChange]) -> None:
    if lost:
        say_what_will_go(lost)
        require_agreement("Go ahead?", yes=False)


def say_what_will_go(lost: Sequence[RowChange]) -> None:
    if lost:
        _list(f"This takes something from {counted(len(lost), 'row')}:", lost)


def say_what_went(lost: Sequence[RowChange], version: int | None) -> None:
    if lost:
        _list(f"That took something from {counted(len(lost), 'row')}:", lost)
        say(f"To get it back: cronledger env restore {version}", sys.stderr)


def say_what_would_change(changes: Sequence[RowChange]) -> None:
    if changes:
        _list(f"This would change {counted(len(changes), 'row')}:", changes, len(changes))


def _list(heading: str, changes: Sequence[RowChange], most: int = _ROWS_NAMED) -> None:
    say(heading, sys.stderr)
    cells = [
        ["", each["name"] or "(no name)", f"row {each['id']}: {_in_words(each)}", each["remark"]]
        for each in shown_changes(changes[:most])
    ]
    if len(changes) > most:
        cells.append(["", "", f"and {counted(len(changes) - most, 'more row')}", ""])
    print_table(cells, sys.stderr, elastic=[1, 3])


def _in_words(change: ChangedRow) -> str:
    return ", ".join(_WORDS.get(word, word) for word in change["what"])


def change_cells(changes: Sequence[ChangedRow], *, most: int) -> Iterator[tuple[str, str]]:
    """Yields each changed row's variable, and what became of the row."""
    for change in changes[:most]:
        what = _in_words(change)
        if remark := change["remark"]:
            yield change["name"] or "(no name)", f"{what}: {remark} #{change['id']}"
        else:
            yield change["name"] or "(no name)", f"row {change['id']}: {what}"
    if len(changes) > most:
        yield "", f"and {counted(len(changes) - most, 'more row')}"

"""Saying what a change to the Envs takes away: before it on a terminal, and after it anywhere."""

import sys
from collections.abc import Iterator, Sequence

from cronledger.cli.output import counted, say
from cronledger.cli.prompt import is_at_a_terminal, require_agreement
from cronledger.model.env_changes import ChangedRow, RowChange
from cronledger.model.text import printable

_ROWS_NAMED = 20
_WORDS = {"value": "other value", "remark": "other remark", "details": "other details"}


def may_ask(*, yes: bool) -> bool:
    """A script goes on, and is told afterwards."""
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


def _list(heading: str, lost: Sequence[RowChange]) -> None:
    say(heading, sys.stderr)
    for line in change_lines([change.shown() for change in lost], most=_ROWS_NAMED, width=78):
        say(f"  {line}", sys.stderr)


def change_lines(changes: Sequence[ChangedRow], *, most: int, width: int) -> Iterator[str]:
    for change in changes[:most]:
        what = ", ".join(_WORDS.get(word, word) for word in change["what"])
        ending = f" row {change['id']}: {what}"
        name = clipped(change["name"] or "(no name)", max(width - len(ending), 12))
        yield clipped(name + ending, width)
    if len(changes) > most:
        yield f"and {counted(len(changes) - most, 'more row')}"


def clipped(text: str, width: int) -> str:
    from rich.cells import cell_len, set_cell_size  # slow to load, and seldom needed

    text = printable(text)
    return text if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"

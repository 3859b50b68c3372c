"""cronledger env history and restore"""

from collections.abc import Iterable, Iterator
from datetime import datetime

import click

from cronledger.cli.env_losses import change_lines, clipped, confirm_losses, may_ask, say_what_went
from cronledger.cli.options import yes_option
from cronledger.cli.output import print_json, print_result, print_table
from cronledger.cli.settings import Command, Settings, json_option, pass_settings
from cronledger.model.timezones import timezone_named
from cronledger.operations import env_history
from cronledger.operations.env_history import MOST_ENTRIES, HistoryRow
from cronledger.operations.envs import Revision
from cronledger.store.base import Role

_ENTRIES_SHOWN, _CHANGES_SHOWN = 30, 5
# With the version and the time, these make 80 columns.
_SUBJECT_CELLS, _CHANGE_CELLS = 10, 41
_POSITIVE = click.IntRange(1, MOST_ENTRIES)
_ACTIONS = {
    "env.keep": "taken from the panel",
    "env.apply": "taken from the panel",
    "env.rollback": "rolled back to this version",
    "env.rotate": "encrypted under a new key",
}


@click.command(cls=Command)
@click.option("--limit", type=_POSITIVE, metavar="N", help="Default: 30; all with --json.")
@json_option
@pass_settings
def history(settings: Settings, limit: int | None) -> None:
    """List the versions, newest first: who changed which rows, and never a value.

    Times are in the Project's zone.
    """
    default = MOST_ENTRIES if settings.as_json else _ENTRIES_SHOWN
    with settings.actor(Role.OPERATOR) as actor:
        entries = env_history.history(actor, settings.vault(actor.store), limit or default)
        if settings.as_json:
            for entry in entries:
                print_json(entry)
        else:
            print_table(_table(entries))


def _table(entries: Iterable[HistoryRow]) -> Iterator[list[object]]:
    yield ["VERSION", "TIME", "BY", "CHANGES"]
    for entry in entries:
        time = datetime.fromtimestamp(
            entry["occurred_at_ms"] / 1000, timezone_named(entry["timezone"])
        )
        subject = clipped(entry["subject"], _SUBJECT_CELLS)
        first, *others = list(_what_happened(entry)) or ["no row changed"]
        yield [entry["version"] or "none", f"{time:%Y-%m-%d %H:%M}", subject, first]
        for line in others:
            yield ["", "", "", line]


def _what_happened(entry: HistoryRow) -> Iterator[str]:
    if entry["restored_version"]:
        yield f"restored version {entry['restored_version']}"
    elif entry["operation"] in _ACTIONS:
        yield _ACTIONS[entry["operation"]]
    if entry["changes"] is None:
        yield f"cannot compare: {entry['unreadable']}"
    else:
        yield from change_lines(entry["changes"], most=_CHANGES_SHOWN, width=_CHANGE_CELLS)


@click.command(cls=Command)
@click.argument("version", type=_POSITIVE)
@yes_option
@json_option
@pass_settings
def restore(settings: Settings, version: int, yes: bool) -> None:
    """Make every row what it was in an earlier version.

    That is a new version, so it can be undone in the same way.
    """

    def ask(trial: Revision[None]) -> None:
        confirm_losses(trial.lost)

    with settings.actor(Role.OPERATOR) as actor:
        vault = settings.vault(actor.store)
        done = env_history.restore(actor, vault, version, ask if may_ask(yes=yes) else None)
    line = f"Restored version {version}. The next run gets it as version {done.version}."
    print_result(
        {**done.shown(), "restored_version": version},
        line if done.version else "It is so already. Nothing was changed.",
        as_json=settings.as_json,
    )
    say_what_went(done.lost, done.previous_version)


COMMANDS = [history, restore]

"""cronledger env history, restore and undo"""

from collections.abc import Callable, Iterable, Iterator
from zoneinfo import ZoneInfo

import click

from cronledger.cli.common.global_options import Command, GlobalOptions, pass_options
from cronledger.cli.common.options import yes_option
from cronledger.cli.common.output import Columns, Record, print_json, print_list, print_result
from cronledger.cli.envs.confirming import (
    change_cells,
    confirm_losses,
    may_ask,
    say_what_went,
    say_what_would_change,
)
from cronledger.envs import history as env_history
from cronledger.envs.changes import shown_changes
from cronledger.envs.history import HistoryRow
from cronledger.envs.versions import MOST_ENTRIES, EnvChange
from cronledger.ledger.actors import who_did
from cronledger.model.units.instants import local_time
from cronledger.settings.values import project_zone
from cronledger.store.base import Role

_ENTRIES_SHOWN, _CHANGES_SHOWN = 30, 5
_COLUMNS = ("version", "time", "by", "variable", "change")
_POSITIVE = click.IntRange(1, MOST_ENTRIES)
_ACTIONS = {
    "env.keep": "taken from the panel",
    "env.apply": "taken from the panel",
    "env.rollback": "rolled back to it",
    "env.rotate": "under a new key",
}


@click.command(cls=Command)
@click.option("--limit", type=_POSITIVE, metavar="N", help="Default: 30; all with --json.")
@pass_options
def history(options: GlobalOptions, limit: int | None) -> None:
    """List the versions, newest first: who changed which rows, and never a value.

    Times are in the Project's zone.
    """
    default = MOST_ENTRIES if options.as_json else _ENTRIES_SHOWN
    with options.actor(Role.OPERATOR) as actor:
        entries = env_history.history(actor, options.secret_store(actor.store), limit or default)
        if options.as_json:
            for entry in entries:
                print_json(entry)
            return
        zone = project_zone(actor)
        columns: Columns = {key.upper(): key for key in _COLUMNS}
        shorten = ("BY", "VARIABLE", "CHANGE")
        print_list(_lines(entries, zone), columns, as_json=False, shorten=shorten, zone=zone)


def _lines(entries: Iterable[HistoryRow], zone: ZoneInfo) -> Iterator[Record]:
    """Yields a line for each change. A version's first line says when, and who."""
    for entry in entries:
        time = local_time(entry["occurred_at_ms"], zone, seconds=False)
        heading = {
            "version": entry["version"] or "none",
            "time": time,
            "by": who_did(entry, entry["subject"]),
        }
        for variable, change in list(_what_happened(entry)) or [("", "no row changed")]:
            yield {**heading, "variable": variable, "change": change}
            heading = dict.fromkeys(heading, "")


def _what_happened(entry: HistoryRow) -> Iterator[tuple[str, str]]:
    if entry["restored_version"]:
        yield "", f"restored version {entry['restored_version']}"
    elif entry["undone_version"]:
        yield "", f"undid version {entry['undone_version']}"
    elif entry["operation"] in _ACTIONS:
        yield "", _ACTIONS[entry["operation"]]
    if entry["unreadable"] == "secret_pruned":
        yield "", "pruned" if entry["pruned"] else "the one before was pruned"
    elif entry["changes"] is None:
        yield "", str(entry["unreadable"])
    else:
        yield from change_cells(entry["changes"], most=_CHANGES_SHOWN)


def _of_a_version(command: Callable[..., None]) -> Callable[..., None]:
    version = click.argument("version", type=_POSITIVE)
    dry_run = click.option("--dry-run", is_flag=True, help="List what would change, and stop.")
    return version(dry_run(yes_option(pass_options(command))))


@click.command(cls=Command)
@_of_a_version
def restore(options: GlobalOptions, version: int, yes: bool, dry_run: bool) -> None:
    """Make every row what it was in an earlier version.

    Later changes are lost, and a terminal lists them first. That is a new version, so it can be
    undone in the same way.
    """
    with options.actor(Role.OPERATOR) as actor:
        secret_store, ask = options.secret_store(actor.store), _ask if may_ask(yes=yes) else None
        done = env_history.restore(actor, secret_store, version, ask, dry_run=dry_run)
    _report(options, done, {"restored_version": version}, f"Restored version {version}.", dry_run)


@click.command(cls=Command)
@_of_a_version
def undo(options: GlobalOptions, version: int, yes: bool, dry_run: bool) -> None:
    """Take back the change that one version made, and keep the later ones.

    It is refused if a later change has set the same field of the same row otherwise.
    """
    with options.actor(Role.OPERATOR) as actor:
        secret_store, ask = options.secret_store(actor.store), _ask if may_ask(yes=yes) else None
        done = env_history.undo(actor, secret_store, version, ask, dry_run=dry_run)
    _report(options, done, {"undone_version": version}, f"Undid version {version}.", dry_run)


def _ask(trial: EnvChange[None]) -> None:
    confirm_losses(trial.lost)


def _report(
    options: GlobalOptions, done: EnvChange[None], target: Record, line: str, dry_run: bool
) -> None:
    record = {**done.shown(), **target, "changes": shown_changes(done.changes)}
    if dry_run:
        say_what_would_change(done.changes)
        record["status"], line = "dry_run", "That was a dry run. Nothing was changed."
    elif done.version:
        line += f" The next run gets version {done.version}."
    else:
        line = "It is so already. Nothing was changed."
    print_result(record, line, as_json=options.as_json)
    if done.version:
        say_what_went(done.lost, done.previous_version)


COMMANDS = [history, restore, undo]

"""cronledger undo"""

import click

from cronledger.cli.common.global_options import NAME, Command, GlobalOptions, pass_options
from cronledger.cli.common.output import (
    Columns,
    Record,
    by_column,
    counted,
    print_list,
    print_result,
    time_column,
)
from cronledger.ledger import undo as undoing
from cronledger.ledger.actors import who_is
from cronledger.model.units.instants import local_time
from cronledger.settings.values import project_zone
from cronledger.store.base import Role
from cronledger.store.policy import Actor

_CHANGES_SHOWN = 30


@click.command(cls=Command)
@click.argument("event", type=NAME, required=False)
@click.option(
    "--list", "lists", is_flag=True, help="Only list the last 30 changes, with their ids."
)
@pass_options
def undo(options: GlobalOptions, event: str | None, lists: bool) -> None:
    """Take back a change of tasks or settings: by default, your own last change.

    EVENT is the change's id, or its first 8 characters. It is refused if one of those tasks or
    settings has been changed since. An undo is a change too, so it can be undone.
    """
    if lists and event is not None:
        raise click.UsageError("Give EVENT or --list, not both.")
    with options.actor(Role.OPERATOR) as actor:
        if lists:
            _print_changes(options, actor)
            return
        zone = project_zone(actor)
        change, event_id = undoing.undo(actor, event)
        author = who_is(actor.store, change["subject"])
    time = local_time(change["occurred_at_ms"], zone, seconds=False)
    print_result(
        {"status": "created", "event_id": event_id, "undone": change},
        f"created: undid {change['operation']} of {_what(change)}, by {author} at {time}.",
        f"`cronledger undo {event_id[:8]}` makes that change again.",
        as_json=options.as_json,
    )


def _print_changes(options: GlobalOptions, actor: Actor) -> None:
    zone = project_zone(actor)
    columns: Columns = {
        "EVENT": lambda change: change["event_id"][:8],
        "TIME": time_column("occurred_at_ms", zone, seconds=False),
        "BY": by_column("subject", actor.store),
        "OPERATION": "operation",
        "OF": _what,
    }
    changes = undoing.recent_changes(actor, _CHANGES_SHOWN)
    print_list(changes, columns, as_json=options.as_json, shorten=("BY", "OF"), zone=zone)


def _what(change: Record) -> str:
    count = change["tasks"] + change["settings"]
    if change["operation"].endswith(".undo"):
        return str(change["target"][:8])
    if count == 1 and change["target"]:
        return str(change["target"])
    return counted(count, "task" if change["tasks"] else "setting")

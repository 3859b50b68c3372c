"""cronledger notify"""

import sys
from functools import partial

import click

from cronledger.cli.channel_prompts import ask_for_channel, ask_for_fields
from cronledger.cli.common.global_options import NAME, GlobalOptions, Group, pass_options
from cronledger.cli.common.hidden_input import read_hidden
from cronledger.cli.common.output import (
    Columns,
    Record,
    by_column,
    print_list,
    print_result,
    time_column,
)
from cronledger.ledger.actors import who_is
from cronledger.notifications import addresses, channels
from cronledger.notifications.send.setting import Setting
from cronledger.notifications.send.table import Service, service_named, services
from cronledger.settings.values import project_zone
from cronledger.store.base import Role, Store


def _not_an_address(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    if name and ("/" in name or "{" in name):  # or an error would quote it
        raise click.BadParameter("give a name here, and the address on standard input")
    return name


def _service(_: click.Context, __: click.Parameter, name: str | None) -> Service | None:
    if name is not None and (name.isdigit() or not service_named(name)):
        raise click.BadParameter("`cronledger notify services` lists the types")
    return service_named(name) if name else None


def _piped() -> str | None:
    """Reads the piped text, or returns None at a terminal."""
    if click.get_current_context().args or not sys.stdin:
        raise click.UsageError("Give the key on standard input: arguments are seen by everyone.")
    if sys.stdin.isatty():
        return None
    return sys.stdin.buffer.read(2 * addresses.MAX_ADDRESS_BYTES).decode(errors="surrogateescape")


_name_argument = click.argument("name", type=NAME, callback=_not_an_address)


@click.group(cls=Group)
def notify() -> None:
    """Choose where failures are told, and see what was sent."""


@notify.command(context_settings={"allow_extra_args": True})
@_name_argument
@click.option("--service", metavar="TYPE", callback=_service, help="As `notify services` has it.")
@click.option("--replace", is_flag=True, help="Give a channel of this name a new address.")
@pass_options
def add(options: GlobalOptions, name: str, service: Service | None, replace: bool) -> None:
    """Add a channel. Its service and key are asked for.

    Or pipe in a Bark URL, a ServerChan key, a bot's webhook URL, an Apprise URL, or JSON with a
    `type` and its fields. With --service, pipe in just the key.
    """
    piped = _piped()
    address = ask_for_channel(service) if piped is None else addresses.read_address(piped, service)
    with options.actor(Role.OPERATOR) as actor:
        secret_store = options.secret_store(actor.store)
        channels.add_channel(actor, secret_store, name, address, replace=replace)
    known = address.service if isinstance(address, Setting) else None
    label = f" ({known.label})" if known else ""
    line = f"created: {name}{label}. Try it with `cronledger notify test {name}`."
    result = {"status": "created", "name": name, "type": known.type if known else None}
    print_result(result, line, as_json=options.as_json)


@notify.command(context_settings={"allow_extra_args": True})
@_name_argument
@pass_options
def edit(options: GlobalOptions, name: str) -> None:
    """Change some of a channel's fields. Each is asked for, and a blank keeps it.

    Or pipe in the new key, or JSON with the fields to change, in which null removes one.
    """
    piped = _piped()
    with options.actor(Role.OPERATOR) as actor:
        secret_store = options.secret_store(actor.store)
        saved = channels.channel_to_edit(actor, secret_store, name)
        has_changed = channels.edit_channel(
            actor, secret_store, saved, _edited(saved.setting, piped)
        )
    status = "edited" if has_changed else "unchanged"
    line = f"{status}: {name}. Try it with `cronledger notify test {name}`."
    print_result({"status": status, "name": name}, line, as_json=options.as_json)


def _edited(setting: Setting | None, piped: str | None) -> addresses.Address | None:
    if setting and piped is None:
        return ask_for_fields(setting)
    text = read_hidden("New URL, or a blank to keep it") if piped is None else piped
    if not text.strip():
        return None
    if setting:
        return addresses.with_changes(setting, addresses.changes_in(text, setting.service))
    return addresses.read_address(text)


@notify.command("services")
@pass_options
def list_services(options: GlobalOptions) -> None:
    """List the types of channel, and their fields."""
    found = [
        {
            "type": each.type,
            "service": str(each.label),
            "needed": [name for name, field in each.fields.items() if field.needed],
            "optional": [name for name, field in each.fields.items() if not field.needed],
        }
        for each in services().values()
    ]
    columns: Columns = {
        "TYPE": "type",
        "SERVICE": "service",
        "FIELDS": lambda each: " ".join(
            each["needed"] + [f"[{name}]" for name in each["optional"]]
        ),
    }
    print_list(found, columns, as_json=options.as_json)


@notify.command("list")
@pass_options
def list_channels(options: GlobalOptions) -> None:
    """List the channels, and how the last attempt at each went."""
    with options.actor(Role.OPERATOR) as actor:
        zone = project_zone(actor)
        columns: Columns = {
            "NAME": "name",
            "BY": by_column("created_by", actor.store),
            "QUEUED": "queued",
            "LAST TRIED": time_column("tried_at_ms", zone),
            "ERROR": "error",
        }
        found = channels.list_channels(actor)
        print_list(found, columns, as_json=options.as_json, shorten=("BY",), zone=zone)


@notify.command()
@click.argument("name", type=NAME, required=False, callback=_not_an_address)
@pass_options
def test(options: GlobalOptions, name: str | None) -> None:
    """Send a test to a channel, or to each, and wait for the answer. It needs no `serve`."""
    with options.actor(Role.OPERATOR) as actor:
        names = channels.try_channels(actor, options.secret_store(actor.store), name)
    line = f"sent: {', '.join(names)}."
    print_result({"status": "sent", "channels": names}, line, as_json=options.as_json)


@notify.command()
@_name_argument
@pass_options
def remove(options: GlobalOptions, name: str) -> None:
    """Remove a channel, and give up what is waiting for it."""
    with options.actor(Role.OPERATOR) as actor:
        channels.remove_channel(actor, options.secret_store(actor.store), name)
    print_result({"status": "removed", "name": name}, f"Removed {name}.", as_json=options.as_json)


@notify.command()
@click.option(
    "--limit", type=click.IntRange(1, 1_000_000), default=50, metavar="N", help="Default: 50."
)
@pass_options
def log(options: GlobalOptions, limit: int) -> None:
    """List the notifications of the last 30 days, the newest first. Never a script's text."""
    with options.actor(Role.OPERATOR) as actor:
        zone = project_zone(actor)
        columns: Columns = {
            "TIME": time_column("queued_at_ms", zone, seconds=False),
            "CHANNEL": "channel",
            "KIND": "kind",
            "ABOUT": partial(_about, actor.store),
            "STATE": "state",
            "ERROR": "error",
        }
        found = channels.notification_log(actor, limit)
        print_list(found, columns, as_json=options.as_json, shorten=("ABOUT",), zone=zone)


def _about(store: Store, notification: Record) -> object:
    if notification["run_id"]:
        return f"run {notification['run_id']} of {notification['task_name']}"
    if notification["kind"] == "message":
        return who_is(store, notification["detail"])
    return notification["detail"]

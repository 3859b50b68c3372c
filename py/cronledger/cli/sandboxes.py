"""cronledger env grant, revoke and grants, and the options that open a sandbox further."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

import click

from cronledger.cli.common.global_options import NAME, Command, GlobalOptions, pass_options
from cronledger.cli.common.node_context import grant_by_mention
from cronledger.cli.common.options import with_options
from cronledger.cli.common.output import Columns, Record, print_list, print_result
from cronledger.model.notices import give_notice
from cronledger.sandboxes import edit, read
from cronledger.store.base import Role
from cronledger.store.policy import Actor

_FINDERS = {
    "subscription": read.holder_of_subscription,
    "task": read.holder_of_task,
    "app": read.holder_of_app,
}


def _to_a_holder(command: Callable[..., None]) -> Callable[..., None]:
    return with_options(
        pass_options(command),
        [
            click.argument("names", metavar="NAME...", type=NAME, nargs=-1, required=True),
            click.option("--subscription", type=NAME, help="Its id, name or alias."),
            click.option("--task", type=NAME, metavar="TASK", help="The sandbox that it runs in."),
            click.option("--app", type=NAME, help="It then has only what it is granted."),
        ],
    )


def _change(
    options: GlobalOptions, names: tuple[str, ...], chosen: dict[str, str], *, is_granted: bool
) -> None:
    given = {kind: name for kind, name in chosen.items() if name}
    if len(given) != 1:
        raise click.UsageError("Give one of --subscription, --task and --app.")
    ((kind, name),) = given.items()
    with options.actor(Role.OPERATOR) as actor:
        holder, secret_store = _FINDERS[kind](actor, name), options.secret_store(actor.store)
        is_changed = edit.grant_variables(actor, secret_store, holder, names, is_granted=is_granted)
        grant_by_mention(options, actor)
        summary = read.summary_of(actor, secret_store, holder)
    status = "created" if is_changed else "existing"
    line = f"{status}: {kind} {name} has {', '.join(summary['granted']) or 'no variable'}."
    record = {"status": status, "holder": holder, "granted": summary["granted"]}
    print_result(record, line, as_json=options.as_json)
    if summary["trusted"]:
        give_notice("warning: it is trusted, so it gets every variable all the same.")


@click.command(cls=Command)
@_to_a_holder
def grant(options: GlobalOptions, /, names: tuple[str, ...], **chosen: str) -> None:
    """Give variables to a subscription's scripts, a sandboxed task or an app.

    A NAME may be a pattern, such as 'Ray_*', and need not exist yet.
    """
    _change(options, names, chosen, is_granted=True)


@click.command(cls=Command)
@_to_a_holder
def revoke(options: GlobalOptions, /, names: tuple[str, ...], **chosen: str) -> None:
    """Take variables back. No mention or pattern gives them again."""
    _change(options, names, chosen, is_granted=False)


def _holder(use: Record) -> str:
    kind, _, number = use["holder"].partition("/")
    return f"app {use['name']}" if kind == "app" else f"{kind} {number} {use['name']}"


@click.command(cls=Command)
@click.argument("name", type=NAME, required=False)
@pass_options
def grants(options: GlobalOptions, name: str | None) -> None:
    """List who has each variable, who has read it, and who asked for it in vain."""
    columns: Columns = {
        "VARIABLE": "variable",
        "WHO": _holder,
        "STATE": "state",
        "BY": "by",
        "READ": lambda use: "yes" if use["is_used"] else None,
    }
    with options.actor(Role.OPERATOR) as actor:
        uses = read.list_uses(actor, options.secret_store(actor.store))
    shown = [use for use in uses if not name or fnmatchcase(name, use["variable"])]
    print_list(shown, columns, as_json=options.as_json, shorten=("WHO",))


def path_options(command: Callable[..., None]) -> Callable[..., None]:
    helps = {
        "--allow": "Let its sandbox read this file or folder too.",
        "--allow-write": "And write it.",
        "--disallow": "Take that back.",
    }
    flags = [
        click.option(flag, type=NAME, multiple=True, metavar="PATH", help=text)
        for flag, text in helps.items()
    ]
    return with_options(command, flags)


def take_paths(given: dict[str, Any]) -> dict[str, str | None]:
    """Takes the paths out of a command's options, each with its access."""
    accesses = {"allow": "read", "allow_write": "write", "disallow": None}
    return {path: access for key, access in accesses.items() for path in given.pop(key)}


def open_further(
    options: GlobalOptions,
    actor: Actor,
    holder: str,
    paths: dict[str, str | None],
    is_trusted: bool | None = None,
) -> bool:
    """Opens paths to a sandbox, or trusts it. Returns whether anything was different."""
    secret_store = options.secret_store(actor.store)
    is_changed = bool(paths) and edit.allow_paths(actor, secret_store, holder, paths)
    if is_trusted is not None:
        is_changed |= edit.trust(actor, secret_store, holder, is_trusted=is_trusted)
    if is_trusted:
        give_notice("warning: its scripts now run as your own do, with every variable and file.")
    return is_changed


COMMANDS = [grant, revoke, grants]

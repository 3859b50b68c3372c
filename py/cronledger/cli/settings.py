"""cronledger setting"""

import os
from pathlib import Path

import click

from cronledger.access.scopes import code_warning, scopes_in
from cronledger.cli.common.global_options import NAME, TEXT, GlobalOptions, Group, pass_options
from cronledger.cli.common.hidden_input import read_password
from cronledger.cli.common.output import Columns, by_column, print_list, print_result, time_column
from cronledger.cli.common.prompt import is_at_a_terminal
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import give_notice
from cronledger.model.ssh_keys import read_key_file
from cronledger.settings import values
from cronledger.store.base import Role


@click.group(cls=Group)
def setting() -> None:
    """Look at and change a Project's settings."""


@setting.command("list")
@pass_options
def list_settings(options: GlobalOptions) -> None:
    """List every setting, with its value or its default."""
    columns: Columns = {"NAME": "name", "VALUE": "value", "SET": "is_set", "MEANING": "meaning"}
    with options.actor(Role.OPERATOR) as actor:
        found = values.list_settings(actor)
    print_list(found, columns, as_json=options.as_json, shorten=("VALUE", "MEANING"))


# A key begins with dashes, and click would quote it as an unknown option.
@setting.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("name", type=NAME)
@click.argument("value", type=TEXT)
@pass_options
def set_setting(options: GlobalOptions, name: str, value: str) -> None:
    """Give a setting a value, as a new revision.

    For ssh-key, VALUE is the key's file. For it, a mirror or a proxy, - reads the value from
    standard input, which keeps a login out of the shell's history.
    """
    if name == "ssh-key" and value == "-" and is_at_a_terminal():
        raise click.UsageError("Name the key's file, or pipe the key.")
    if value == "-" and name.endswith(("-key", "-mirror", "-proxy")):
        value = read_password(name)
    elif name == "ssh-key" and os.path.exists(value):
        value = read_key_file(Path(value))
    elif name == "ssh-key" and "-----" not in value and not value.startswith(("SHA256:", "ssh-")):
        raise Refusal("setting_invalid", name=name, cause=Phrase("key_file_missing"))
    _set(options, name, value)


@setting.command()
@click.argument("name", type=NAME)
@pass_options
def unset(options: GlobalOptions, name: str) -> None:
    """Go back to a setting's default."""
    _set(options, name, None)


def _set(options: GlobalOptions, name: str, value: str | None) -> None:
    with options.actor(Role.OPERATOR) as actor:
        now, changed = values.set_setting(actor, options.secret_store(actor.store), name, value)
        if now["name"] == "script-scopes" and (
            warning := code_warning(actor, scopes_in(value or ""))
        ):
            give_notice(f"warning: {warning}")
    status = "created" if changed else "existing"
    lines = [f"{status}: {name} is {now['value'] or 'none'}."]
    if name == "timezone" and changed:
        lines.append("Schedules keep the zones that they have. `task edit --timezone` moves one.")
    print_result({"status": status, **now}, *lines, as_json=options.as_json)


@setting.command()
@pass_options
def history(options: GlobalOptions) -> None:
    """List who set what, and when."""
    with options.actor(Role.OPERATOR) as actor:
        zone = values.project_zone(actor)
        columns: Columns = {
            "TIME": time_column("created_at_ms", zone),
            "BY": by_column("created_by", actor.store),
            "NAME": "name",
            "VALUE": lambda revision: (
                "(default)" if revision["value"] is None else revision["value"]
            ),
        }
        found = values.setting_history(actor)
        print_list(found, columns, as_json=options.as_json, shorten=("BY", "VALUE"), zone=zone)

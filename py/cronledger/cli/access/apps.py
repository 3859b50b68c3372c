"""cronledger app"""

from pathlib import Path

import click

from cronledger.access import apps
from cronledger.access.token_files import (
    TOKEN_DAYS,
    TokenFiles,
    remove_with_files,
    reset_with_files,
    token_files_of,
)
from cronledger.cli.common.global_options import (
    NAME,
    GlobalOptions,
    Group,
    json_option,
    pass_options,
)
from cronledger.cli.common.output import Columns, print_list, print_result
from cronledger.model.units.instants import local_time
from cronledger.settings.values import project_zone
from cronledger.store.base import Role
from cronledger.store.policy import Actor, authorize

_name_argument = click.argument("name", type=NAME)
_SCOPE_HELP = (
    "envs, crons, subscriptions, logs, scripts, configs, system or metrics. May be repeated."
)


@click.group(cls=Group)
def app() -> None:
    """Let programs call the API, each with an id, a secret and its scopes."""


@app.command()
@_name_argument
@click.option("--scope", "scopes", type=NAME, multiple=True, required=True, help=_SCOPE_HELP)
@click.option(
    "--token-files",
    is_flag=True,
    help="Put a token in config/auth.json and token.json, for old scripts. Any script can read it.",
)
@json_option
@pass_options
def add(options: GlobalOptions, name: str, scopes: tuple[str, ...], token_files: bool) -> None:
    """Add an app, and show its secret, once."""
    with options.actor(Role.ADMIN) as actor:
        files = _token_files(options, actor) if token_files else None
        if files:
            authorize(actor, "app.add")
            files.check(name)
        days = TOKEN_DAYS if token_files else None
        credentials = apps.add_app(actor, name, _split(scopes), token_days=days)
        _show(options, name, credentials, files.write(name, credentials) if files else [])


@app.command("list")
@json_option
@pass_options
def list_apps(options: GlobalOptions) -> None:
    """List the apps, and when each last got a token."""
    with options.actor(Role.ADMIN) as actor:
        zone = project_zone(actor)
        columns: Columns = {
            "NAME": "name",
            "CLIENT ID": "client_id",
            "SCOPES": "scopes",
            "LAST TOKEN": lambda found: (
                local_time(at, zone, seconds=False) if (at := found["token_issued_at_ms"]) else None
            ),
        }
        found = apps.list_apps(actor)
        print_list(found, columns, as_json=options.as_json, shorten=("NAME", "SCOPES"), zone=zone)


@app.command()
@_name_argument
@click.option("--scope", "scopes", type=NAME, multiple=True, help="In place of those that it has.")
@json_option
@pass_options
def reset(options: GlobalOptions, name: str, scopes: tuple[str, ...]) -> None:
    """Give an app a new secret, which ends its tokens."""
    with options.actor(Role.ADMIN) as actor:
        files = _token_files(options, actor)
        credentials, written = reset_with_files(actor, files, name, _split(scopes) or None)
        _show(options, name, credentials, written)


@app.command()
@_name_argument
@json_option
@pass_options
def remove(options: GlobalOptions, name: str) -> None:
    """Remove an app. Its tokens end at once."""
    with options.actor(Role.ADMIN) as actor:
        lines = [f"removed: {name}."]
        if remove_with_files(actor, _token_files(options, actor), name):
            lines.append("auth.json and token.json are as they were before.")
    print_result({"status": "removed", "name": name}, *lines, as_json=options.as_json)


def _split(scopes: tuple[str, ...]) -> list[str]:
    return " ".join(scopes).replace(",", " ").split()


def _token_files(options: GlobalOptions, actor: Actor) -> TokenFiles:
    return token_files_of(actor, options.home_folder, options.scripts_folder(actor.project_id))


def _show(
    options: GlobalOptions, name: str, credentials: apps.Credentials, files: list[Path]
) -> None:
    written = list(map(str, files))
    print_result(
        {"status": "created", "name": name, **credentials._asdict(), "token_files": written},
        f"client_id: {credentials.client_id}",
        f"client_secret: {credentials.client_secret}",
        "The secret is not shown again. `cronledger serve --listen HOST:PORT` serves the API.",
        *(f"A token of it is in {path}." for path in written),
        as_json=options.as_json,
    )

"""cronledger app"""

from functools import partial
from pathlib import Path

import click

from cronledger.access import apps
from cronledger.access.scopes import code_warning, scopes_in
from cronledger.access.token_files import (
    TOKEN_DAYS,
    TokenFiles,
    remove_with_files,
    reset_with_files,
)
from cronledger.cli.common.global_options import NAME, GlobalOptions, Group, pass_options
from cronledger.cli.common.node_context import provided_scripts
from cronledger.cli.common.output import Columns, print_list, print_result, time_column
from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import give_notice
from cronledger.model.panel_files import CACHE
from cronledger.sandboxes.edit import grant_variables
from cronledger.settings.values import project_zone
from cronledger.store.base import Role
from cronledger.store.policy import Actor, authorize

_name_argument = click.argument("name", type=NAME)


class _ScopeOption(click.Option):
    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        """Adds the list of scopes to the help. It is loaded only when the help is shown."""
        record = super().get_help_record(ctx)
        return record and (record[0], f"{Refusal('scopes_are_known').advice} {record[1]}")


_scope_option = partial(
    click.option, "--scope", "scopes", cls=_ScopeOption, type=NAME, multiple=True
)


@click.group(cls=Group)
def app() -> None:
    """Let programs call the API, each with an id, a secret and its scopes."""


@app.command()
@_name_argument
@_scope_option(help="May be repeated.")
@click.option(
    "--variable",
    "variables",
    type=NAME,
    multiple=True,
    help="It sees and changes only these. May be repeated. With no --scope, it has envs.",
)
@click.option(
    "--token-files",
    is_flag=True,
    help="Put a token in auth.json, token.json and keyv.sqlite, for your own old scripts.",
)
@pass_options
def add(
    options: GlobalOptions,
    name: str,
    scopes: tuple[str, ...],
    variables: tuple[str, ...],
    token_files: bool,
) -> None:
    """Add an app, and show its secret, once."""
    if not (scopes or variables):
        raise click.UsageError("Give --scope, or --variable.")
    scopes, credentials = scopes or ("envs",), apps.new_credentials()
    if variables:  # first, so that it never has more
        with options.actor(Role.OPERATOR) as actor:
            holder, secret_store = f"app/{credentials.client_id}", options.secret_store(actor.store)
            grant_variables(actor, secret_store, holder, variables, is_granted=True)
    with options.actor(Role.ADMIN) as actor:
        files = _token_files(options, actor) if token_files else None
        if files:
            authorize(actor, "app.add", name)
            files.check(name)
        days = TOKEN_DAYS if token_files else None
        apps.add_app(actor, name, scopes_in(*scopes), credentials, days)
        _show(options, name, credentials, files.write(actor, name, credentials) if files else [])
        _warn_of_code(actor, scopes_in(*scopes))


@app.command("list")
@pass_options
def list_apps(options: GlobalOptions) -> None:
    """List the apps, and when each last got a token."""
    with options.actor(Role.ADMIN) as actor:
        zone = project_zone(actor)
        columns: Columns = {
            "NAME": "name",
            "CLIENT ID": "client_id",
            "SCOPES": "scopes",
            "LAST TOKEN": time_column("token_issued_at_ms", zone, seconds=False),
        }
        found = apps.list_apps(actor)
        print_list(found, columns, as_json=options.as_json, shorten=("NAME", "SCOPES"), zone=zone)


@app.command()
@_name_argument
@_scope_option(help="They replace those that it has.")
@pass_options
def reset(options: GlobalOptions, name: str, scopes: tuple[str, ...]) -> None:
    """Give an app a new secret, which ends its tokens."""
    with options.actor(Role.ADMIN) as actor:
        files = _token_files(options, actor)
        credentials, written = reset_with_files(actor, files, name, scopes_in(*scopes) or None)
        _show(options, name, credentials, written)
        _warn_of_code(actor, scopes_in(*scopes))


@app.command()
@_name_argument
@pass_options
def remove(options: GlobalOptions, name: str) -> None:
    """Remove an app. Its tokens end at once."""
    with options.actor(Role.ADMIN) as actor:
        lines = [f"removed: {name}."]
        if remove_with_files(actor, _token_files(options, actor), name):
            lines.append("The token files no longer hold a token of it.")
    print_result({"status": "removed", "name": name}, *lines, as_json=options.as_json)


def _warn_of_code(actor: Actor, scopes: list[str]) -> None:
    if warning := code_warning(actor, scopes):
        give_notice(f"warning: {warning}")


def _token_files(options: GlobalOptions, actor: Actor) -> TokenFiles:
    return TokenFiles(options.home_folder, actor.project_id, provided_scripts(options, actor))


def _show(
    options: GlobalOptions, name: str, credentials: apps.Credentials, files: list[Path]
) -> None:
    written = {
        "token_files": [str(path) for path in files if path.name != CACHE],
        "token_cache": next((str(path) for path in files if path.name == CACHE), None),
    }
    print_result(
        {"status": "created", "name": name, **credentials._asdict(), **written},
        f"client_id: {credentials.client_id}",
        f"client_secret: {credentials.client_secret}",
        "The secret is not shown again. `cronledger serve --listen HOST:PORT` serves the API.",
        *(f"A token of it is in {path}." for path in files),
        as_json=options.as_json,
    )

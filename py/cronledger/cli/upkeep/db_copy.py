"""cronledger db copy"""

from pathlib import Path

import click

from cronledger.cli.common.global_options import NAME, Command, GlobalOptions, pass_options
from cronledger.cli.common.output import counted, print_result
from cronledger.keys.credentials import authenticate
from cronledger.keys.secret_store import SecretStore
from cronledger.store.base import Role
from cronledger.store.connect import connect_to_server, connect_unchanged
from cronledger.store.location import engine_of
from cronledger.store.policy import Actor
from cronledger.upkeep.store_copy import CopyResult, copy_store, require_owner


def _pairs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = [text.partition("=") for text in given]
    if not all(user and login for user, _, login in pairs):
        raise click.BadParameter("write USER=LOGIN")
    return {user: login for user, _, login in pairs}


@click.command(cls=Command)
@click.argument("url", type=NAME)
@click.option(
    "--login",
    "logins",
    type=NAME,
    multiple=True,
    metavar="USER=LOGIN",
    callback=_pairs,
    help="Default: yours for the first user, and their own names for the rest. May be repeated.",
)
@click.option("--dry-run", is_flag=True, help="Do all but write the secrets, and roll back.")
@pass_options
def copy(options: GlobalOptions, url: str, logins: dict[str, str], dry_run: bool) -> None:
    """Copy the SQLite store into an empty, migrated PostgreSQL one, whole or not at all.

    You must own a Project, and your login needs ql3_owner. The secrets go to --secrets, or into
    the home. The source is only read.
    """
    if (engine_of(options.location), engine_of(url)) != ("sqlite", "postgres"):
        raise click.UsageError("--db must be a SQLite store, and URL a PostgreSQL one.")
    with (
        connect_unchanged(options.location) as source,
        connect_to_server(url, Role.OWNER) as target,
    ):
        copier = authenticate(source, options.home_folder, options.user)
        require_owner(Actor(source, copier, options.project_id))
        secret_store, place = SecretStore(source, options.home_folder), options.secrets_folder
        done = copy_store(source, secret_store, target, logins, place, dry_run=dry_run)
    lines = _lines(done, dry_run)
    if isinstance(place, Path) and not dry_run:
        lines.append("Give every command and node that folder as --secrets or CRONLEDGER_SECRETS.")
    print_result({**done, "dry_run": dry_run}, *lines, as_json=options.as_json)


def _lines(done: CopyResult, dry_run: bool) -> list[str]:
    lines = [f"The user {user} is the login {login}." for user, login in done["logins"].items()]
    lines += [f"The table {name} is not ours, and stays behind." for name in done["left_behind"]]
    if done["unreadable"]:
        lines.append(f"{counted(len(done['unreadable']), 'old secret')} could no longer be read.")
    rows = done["rows"]
    kinds = {"task_revisions": "task revision", "audit_events": "audit event", "runs": "run"}
    what = ", ".join(counted(rows[table], noun) for table, noun in kinds.items())
    what += f" and {counted(done['secrets'], 'secret')}"
    if dry_run:
        return [*lines, f"Dry run, rolled back. A real one would copy {what}."]
    advice = "From now on give that URL as --db or CRONLEDGER_DB. Never serve both stores."
    return [*lines, f"created: {what}; every digest is equal.", advice]

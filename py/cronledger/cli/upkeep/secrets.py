"""cronledger secrets"""

from pathlib import Path

import click

from cronledger.cli.common.global_options import NAME, GlobalOptions, Group, pass_options
from cronledger.cli.common.output import counted, print_result
from cronledger.keys.vault_path import secrets_place
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Role
from cronledger.upkeep.secret_moves import move_secrets


@click.group(cls=Group)
def secrets() -> None:
    """Choose where a PostgreSQL store keeps its secrets."""


@secrets.command()
@click.argument("place", type=NAME)
@pass_options
def move(options: GlobalOptions, place: str) -> None:
    """Move every version between a folder and Vault, and delete it where it was.

    PLACE is vault://MOUNT/PATH, a folder's full path, or `home` for the home's own. You must own
    each Project that has secrets.
    """
    target = None if place == "home" else secrets_place(place)
    if isinstance(target, Path) and not target.is_absolute():  # more likely vault:// was left out
        raise Refusal("secrets_place_invalid")
    with options.actor(Role.OPERATOR) as actor:
        done = move_secrets(actor, options.secret_store(actor.store), target)
    lines = [f"{done['status']}: {counted(done['moved'], 'version')} moved to {place}."]
    if done["unreadable"]:
        lines.append(f"{counted(len(done['unreadable']), 'old version')} could no longer be read.")
    if done["status"] == "created":
        lines.append("Restart each node that was given the old place with --secrets.")
    if isinstance(target, Path):
        lines.append("Give every command and node that folder as --secrets or CRONLEDGER_SECRETS.")
    print_result(done, *lines, as_json=options.as_json)

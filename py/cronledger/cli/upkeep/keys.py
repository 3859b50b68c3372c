"""cronledger keys"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC
from functools import partial

import click

from cronledger.cli.common.global_options import NAME, GlobalOptions, Group, pass_options
from cronledger.cli.common.options import yes_option
from cronledger.cli.common.output import Columns, print_list, print_result, time_column
from cronledger.cli.common.prompt import require_agreement
from cronledger.keys.secret_store import SecretStore
from cronledger.store.base import Role
from cronledger.store.policy import Actor
from cronledger.upkeep import keyrings


@click.group(cls=Group)
def keys() -> None:
    """List, rotate and retire the keys that sign decisions and encrypt Envs."""


@contextmanager
def _opened(options: GlobalOptions) -> Iterator[tuple[Actor, SecretStore]]:
    with options.actor(Role.OPERATOR) as actor:
        yield actor, options.secret_store(actor.store)


@keys.command("list")
@click.option("--retired", is_flag=True, help="Those that are retired, and not yet destroyed.")
@pass_options
def list_keys(options: GlobalOptions, retired: bool) -> None:
    """List the keys' ids, never the keys."""
    columns: Columns = {
        "KEY": "id",
        "KEYRING": "keyring",
        "IN USE": "active",
        "CREATED (UTC)": time_column("created_at_ms", UTC),  # a key has no Project, so no zone
    }
    found = keyrings.list_keys(options.home_folder, retired=retired)
    print_list(found, columns, as_json=options.as_json)


@keys.command()
@click.option(
    "--keyring",
    "only",
    type=click.Choice([keyrings.DECISION, keyrings.SECRET]),
    help="Default: both.",
)
@pass_options
def rotate(options: GlobalOptions, only: str | None) -> None:
    """Use new keys from now on.

    Older decisions still verify. Each environment that you may manage gets a new version, encrypted
    under the new key.
    """
    done = keyrings.rotate(options.home_folder, partial(_opened, options), only)
    print_result(
        done,
        *(f"The {purpose} key is now {key_id}." for purpose, key_id in done["keys"].items()),
        *(f"Project {project_id} is encrypted under it." for project_id in done["projects"]),
        as_json=options.as_json,
    )


@keys.command()
@click.argument("key_id", type=NAME)
@click.option(
    "--forget-store",
    "gone_stores",
    type=NAME,
    multiple=True,
    metavar="NAME",
    help="A store of this home that is gone, as the refusal names it. May be repeated.",
)
@click.option("--destroy", is_flag=True, help="Erase the key, for good.")
@yes_option
@pass_options
def retire(
    options: GlobalOptions, key_id: str, gone_stores: tuple[str, ...], destroy: bool, yes: bool
) -> None:
    """Take an old key out of use.

    What it signed can no longer be published, and this store can no longer read what it encrypted.
    A key that the newest version of an environment needs is never retired. Where several stores
    share the home, run this on each. Without --destroy the key stays in the keyring's file, and
    serves any store that the home did not know of.
    """

    def ask() -> None:
        how_long = "for good, in every copy of a store" if destroy else "until it is reinstated"
        warning = f"The older versions that key {key_id} encrypted will be unreadable {how_long}."
        click.echo(warning, err=True)
        require_agreement("Destroy it?" if destroy else "Retire it?", yes=yes)

    home, open_store = options.home_folder, partial(_opened, options)
    purpose = keyrings.retire(home, open_store, key_id, ask, gone_stores, destroy=destroy)
    line = f"Key {key_id} is retired, and destroyed."
    if not destroy:
        line = (
            f"Key {key_id} is retired, but still in the keyring's file."
            f" To erase it: cronledger keys retire {key_id} --destroy"
        )
    record = {"id": key_id, "keyring": purpose, "destroyed": destroy}
    print_result(record, line, as_json=options.as_json)


@keys.command()
@click.argument("key_id", type=NAME)
@pass_options
def reinstate(options: GlobalOptions, key_id: str) -> None:
    """Take back the retiring of a key that was not destroyed."""
    record = {"id": key_id, "keyring": keyrings.reinstate(options.home_folder, key_id)}
    print_result(record, f"Key {key_id} is no longer retired.", as_json=options.as_json)

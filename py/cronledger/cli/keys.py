"""cronledger keys"""

from datetime import UTC

import click

from cronledger.cli.options import yes_option
from cronledger.cli.output import Columns, print_list, print_result, time_column
from cronledger.cli.prompt import require_agreement
from cronledger.cli.settings import NAME, Group, Settings, json_option, pass_settings
from cronledger.keys.keyring import Keyring
from cronledger.operations import secret_keys
from cronledger.store.base import Role

PURPOSES = ("decision", "secret")


@click.group(cls=Group)
def keys() -> None:
    """List, rotate and retire the keys that sign decisions and encrypt Envs."""


def _purposes(settings: Settings) -> list[str]:
    """There is no secret keyring until the first secret."""
    has_secrets = settings.home_folder.keyring_file("secret").exists()
    return list(PURPOSES if has_secrets else PURPOSES[:1])


@keys.command("list")
@json_option
@pass_settings
def list_keys(settings: Settings) -> None:
    """List the keys' ids, never the keys."""
    records = [
        {
            "id": key.key_id,
            "keyring": purpose,
            "active": key is held[-1],
            "created_at_ms": key.created_at_ms,
        }
        for purpose in _purposes(settings)
        for held in [Keyring(settings.home_folder, purpose).keys()]
        for key in held
    ]
    columns: Columns = {
        "KEY": "id",
        "KEYRING": "keyring",
        "IN USE": "active",
        "CREATED": time_column("created_at_ms", UTC),
    }
    print_list(records, columns, as_json=settings.as_json)


@keys.command()
@click.option("--keyring", "only", type=click.Choice(PURPOSES), help="Default: both.")
@json_option
@pass_settings
def rotate(settings: Settings, only: str | None) -> None:
    """Use new keys from now on.

    Older decisions still verify. Each environment that you may manage gets a new version, encrypted
    under the new key.
    """
    new_keys: dict[str, str] = {}
    projects: list[str] = []
    if only != "decision":
        with settings.actor(Role.OPERATOR) as actor:
            if only or "secret" in _purposes(settings) or actor.store.call("holds_secrets"):
                key, projects = secret_keys.rotate(actor, settings.vault(actor.store))
                new_keys["secret"] = key.key_id
    if only != "secret":
        new_keys["decision"] = Keyring(settings.home_folder, "decision").rotate().key_id
    print_result(
        {"keys": new_keys, "projects": projects},
        *(f"The {purpose} key is now {key_id}." for purpose, key_id in new_keys.items()),
        *(f"Project {project_id} is encrypted under it." for project_id in projects),
        as_json=settings.as_json,
    )


@keys.command()
@click.argument("key_id", type=NAME)
@yes_option
@json_option
@pass_settings
def retire(settings: Settings, key_id: str, yes: bool) -> None:
    """Destroy an old key.

    What it signed can no longer be published, and what it encrypted can no longer be read. A key
    that the newest version of an environment needs is never retired.
    """
    home = settings.home_folder
    is_secret = "secret" in _purposes(settings) and Keyring(home, "secret").find(key_id)
    if is_secret:
        with settings.actor(Role.OPERATOR) as actor:
            secret_keys.require_unneeded(actor, settings.vault(actor.store), key_id)
        warning = f"The older versions that key {key_id} encrypted will be unreadable for good."
        click.echo(warning, err=True)
        require_agreement("Retire it?", yes=yes)
    purpose = "secret" if is_secret else "decision"
    Keyring(home, purpose).retire(key_id)
    record = {"id": key_id, "keyring": purpose}
    print_result(record, f"Key {key_id} is retired.", as_json=settings.as_json)

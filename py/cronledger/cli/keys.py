"""cronledger keys"""

import click

from cronledger.cli.output import Columns, print_list, print_result, time_column
from cronledger.cli.settings import NAME, Group, Settings, json_option, pass_settings
from cronledger.keys.keyring import Keyring


@click.group(cls=Group)
def keys() -> None:
    """List, rotate and retire the keys that sign decisions."""


@keys.command("list")
@json_option
@pass_settings
def list_keys(settings: Settings) -> None:
    """List the keys' ids, never the keys."""
    held = Keyring(settings.home_folder, "decision").keys()
    records = [
        {
            "id": key.key_id,
            "keyring": "decision",
            "active": key is held[-1],
            "created_at_ms": key.created_at_ms,
        }
        for key in held
    ]
    columns: Columns = {
        "KEY": "id",
        "KEYRING": "keyring",
        "IN USE": "active",
        "CREATED": time_column("created_at_ms"),
    }
    print_list(records, columns, as_json=settings.as_json)


@keys.command()
@json_option
@pass_settings
def rotate(settings: Settings) -> None:
    """Sign with a new key from now on. Older decisions still verify."""
    key = Keyring(settings.home_folder, "decision").rotate()
    record = {"id": key.key_id, "keyring": "decision"}
    print_result(record, f"Key {key.key_id} is now in use.", as_json=settings.as_json)


@keys.command()
@click.argument("key_id", type=NAME)
@json_option
@pass_settings
def retire(settings: Settings, key_id: str) -> None:
    """Destroy an old key. What it signed can no longer be published."""
    Keyring(settings.home_folder, "decision").retire(key_id)
    record = {"id": key_id, "keyring": "decision"}
    print_result(record, f"Key {key_id} is retired.", as_json=settings.as_json)

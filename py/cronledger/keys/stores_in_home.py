"""The stores in a home that hold something under a key, whether or not they have left word."""

import json
from collections.abc import Iterator
from pathlib import Path

from cronledger.keys.envelopes import ENVELOPE_FILES, server_store_name
from cronledger.keys.home import Home
from cronledger.keys.private_files import DRAFT_PREFIX
from cronledger.model.errors.refusal import Refusal
from cronledger.store.sqlite import SqliteStore


def stores_holding(home: Home, key_id: str) -> Iterator[str]:
    """Yields the stores with a secret under the key, as `SecretStore.store_name` names them."""
    for path in home.path.glob("*.sqlite"):
        if not path.name.startswith(DRAFT_PREFIX) and _file_holds(path, key_id):
            yield path.name
    for folder in home.path.glob("secrets/*/"):
        if any(_envelope_is_under(path, key_id) for path in folder.glob(ENVELOPE_FILES)):
            yield server_store_name(folder.name)


def _file_holds(path: Path, key_id: str) -> bool:
    try:
        with SqliteStore(path) as store:  # as it is: looking must not upgrade it
            return bool(store.call("keeps_envelopes") and store.call("holds_key", key_id=key_id))
    except Refusal as refusal:
        if refusal.code != "not_a_store":
            raise
        return False


def _envelope_is_under(path: Path, key_id: str) -> bool:
    try:
        return bool(json.loads(path.read_bytes())["keyId"] == key_id)
    except (ValueError, TypeError, LookupError):
        return False  # no key would open it

"""A keyring: the keys of one purpose, of which the newest is in use."""

import secrets
import time
from typing import NamedTuple

from cronledger.keys.home import Home
from cronledger.keys.private_files import DRAFT_PREFIX, read_document, write_document
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal

_KEY_BYTES = 32


class Key(NamedTuple):
    key_id: str
    secret: bytes
    created_at_ms: int
    is_retired: bool = False

    def __repr__(self) -> str:
        return f"Key({self.key_id})"


class Keyring:
    def __init__(self, home: Home, purpose: str) -> None:
        self._home = home
        self._path = home.keyring_file(purpose)
        # The purpose is part of the schema, so one keyring cannot stand in for another.
        self._schema = f"cronledger/{purpose}-keyring@v1"

    def keys(self) -> list[Key]:
        """The oldest first, with those that are retired."""
        with read_document(self._path, self._schema, Phrase("keyring_file")) as document:
            keys = [
                Key(
                    str(key["id"]),
                    bytes.fromhex(key["secret"]),
                    int(key["createdAtMs"]),
                    bool(key.get("retired")),
                )
                for key in document["keys"]
            ]
            if {len(key.secret) for key in keys} != {_KEY_BYTES}:
                raise ValueError
            return keys

    def active(self) -> Key:
        return self.keys()[-1]

    def find(self, key_id: str, *, or_retired: bool = False) -> Key | None:
        usable = (key for key in self.keys() if or_retired or not key.is_retired)
        return next((key for key in usable if key.key_id == key_id), None)

    def create_if_missing(self) -> None:
        with self._home.locked():
            if not self._path.exists():
                self._write([_new_key()], replace=False)

    def rotate(self) -> Key:
        """Add a key and use it from now on. The older ones still verify."""
        with self._home.locked():
            key = _new_key()
            self._write([*self.keys(), key], replace=True)
            return key

    def set_retired(self, key_id: str, *, is_retired: bool) -> None:
        with self._home.locked():
            keys = self.keys()
            place = _place_of_old_key(keys, key_id)
            keys[place] = keys[place]._replace(is_retired=is_retired)
            self._write(keys, replace=True)

    def destroy(self, key_id: str) -> None:
        with self._home.locked():
            keys = self.keys()
            del keys[_place_of_old_key(keys, key_id)]
            self._write(keys, replace=True)

    def _write(self, keys: list[Key], *, replace: bool) -> None:
        for draft in self._path.parent.glob(f"{DRAFT_PREFIX}*"):
            draft.unlink()  # left by a kill, it would keep a key that is later destroyed
        listed = [
            {"id": key.key_id, "secret": key.secret.hex(), "createdAtMs": key.created_at_ms}
            | ({"retired": True} if key.is_retired else {})
            for key in keys
        ]
        write_document(self._path, self._schema, {"keys": listed}, replace=replace)


def _place_of_old_key(keys: list[Key], key_id: str) -> int:
    ids = [key.key_id for key in keys]
    if ids[-1] == key_id:
        raise Refusal("key_is_active", key_id=key_id)
    if key_id not in ids:
        raise Refusal("key_unknown", key_id=key_id)
    return ids.index(key_id)


def _new_key() -> Key:
    return Key(secrets.token_hex(8), secrets.token_bytes(_KEY_BYTES), time.time_ns() // 1_000_000)

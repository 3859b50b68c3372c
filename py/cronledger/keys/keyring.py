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

    def __repr__(self) -> str:
        return f"Key({self.key_id})"


class Keyring:
    def __init__(self, home: Home, purpose: str) -> None:
        self._home = home
        self._path = home.keyring_file(purpose)
        # The purpose is part of the schema, so one keyring cannot stand in for another.
        self._schema = f"cronledger/{purpose}-keyring@v1"

    def keys(self) -> list[Key]:
        with read_document(self._path, self._schema, Phrase("keyring_file")) as document:
            keys = [
                Key(str(key["id"]), bytes.fromhex(key["secret"]), int(key["createdAtMs"]))
                for key in document["keys"]
            ]
            if {len(key.secret) for key in keys} != {_KEY_BYTES}:
                raise ValueError
            return keys

    def active(self) -> Key:
        return self.keys()[-1]

    def find(self, key_id: str) -> Key | None:
        return next((key for key in self.keys() if key.key_id == key_id), None)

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

    def retire(self, key_id: str) -> None:
        with self._home.locked():
            keys = self.keys()
            if keys[-1].key_id == key_id:
                raise Refusal("key_is_active", key_id=key_id)
            kept = [key for key in keys if key.key_id != key_id]
            if kept == keys:
                raise Refusal("key_unknown", key_id=key_id)
            self._write(kept, replace=True)

    def _write(self, keys: list[Key], *, replace: bool) -> None:
        for draft in self._path.parent.glob(f"{DRAFT_PREFIX}*"):
            draft.unlink()  # left by a kill, it would keep a key that is later retired
        listed = [
            {"id": key.key_id, "secret": key.secret.hex(), "createdAtMs": key.created_at_ms}
            for key in keys
        ]
        write_document(self._path, self._schema, {"keys": listed}, replace=replace)


def _new_key() -> Key:
    return Key(secrets.token_hex(8), secrets.token_bytes(_KEY_BYTES), time.time_ns() // 1_000_000)

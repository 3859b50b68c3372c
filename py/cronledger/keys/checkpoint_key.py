"""The key of the checkpoints. It is never rotated, since the oldest checkpoint needs it too."""

import hashlib
import hmac
import os
import secrets

from cronledger.keys.home import Home
from cronledger.keys.private_files import read_document, write_document
from cronledger.model.errors.catalog import Phrase

_FILE, _SCHEMA = "keyrings/checkpoint.json", "cronledger/checkpoint-key@v1"


class CheckpointKey:
    def __init__(self, secret: bytes) -> None:
        self.for_rows = hmac.digest(secret, b"rows", "sha256")
        self.for_checkpoints = hmac.digest(secret, b"checkpoints", "sha256")
        proof = hmac.digest(secret, b"proof", "sha256")
        self.key_id = hashlib.sha256(proof).hexdigest()
        self.shown = {"key_id": self.key_id, "proof": proof}  # all that the store learns of it


def read_key(home: Home) -> CheckpointKey | None:
    if not os.path.lexists(home.path / _FILE):
        return None
    with read_document(home.path / _FILE, _SCHEMA, Phrase("keyring_file")) as document:
        return CheckpointKey(bytes.fromhex(document["key"]))


def read_or_make_key(home: Home) -> CheckpointKey:
    """Returns the key that all the stores of a home share."""
    with home.locked():
        if key := read_key(home):
            return key
        secret = secrets.token_bytes(32)
        write_document(home.path / _FILE, _SCHEMA, {"key": secret.hex()})
        return CheckpointKey(secret)

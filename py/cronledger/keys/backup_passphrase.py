"""The passphrase of scheduled backups. It lies with the keyrings, which are worth as much.

The store has only its id, so a node with an earlier passphrase makes no backup under that one.
"""

import os
import secrets
from pathlib import Path

from cronledger.keys.home import Home
from cronledger.keys.private_files import read_document, write_document
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal

_SCHEMA = "cronledger/backup-passphrase@v1"


def passphrase_file(home: Home, passphrase_id: str) -> Path:
    return home.keyring_file(f"backup-{passphrase_id}")


def has_passphrase(home: Home, passphrase_id: str) -> bool:
    return os.path.lexists(passphrase_file(home, passphrase_id))


def keep_passphrase(home: Home, passphrase: str) -> str:
    """Returns its new id."""
    passphrase_id = secrets.token_hex(8)
    write_document(passphrase_file(home, passphrase_id), _SCHEMA, {"passphrase": passphrase})
    return passphrase_id


def read_passphrase(home: Home, passphrase_id: str) -> str:
    path = passphrase_file(home, passphrase_id)
    if not has_passphrase(home, passphrase_id):
        raise Refusal("backup_passphrase_missing", path=path)
    with read_document(path, _SCHEMA, Phrase("settings_file")) as document:
        return str(document["passphrase"])

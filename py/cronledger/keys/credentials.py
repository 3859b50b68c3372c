"""The strong principal: a user who holds a credential file whose digest the store knows."""

import os
import secrets

from cronledger.keys.home import Home
from cronledger.keys.private_files import read_document, write_document
from cronledger.model.canonical import digest
from cronledger.model.refusal import Refusal
from cronledger.store.base import Store

_SCHEMA = "cronledger/credential@v1"


def authenticate(store: Store, home: Home, user: str | None) -> str:
    """The subject's id. With no user named, the store's first."""
    user = user or store.call("first_user").get("subject_id")
    if user is None:
        raise Refusal("not_initialised", what="The store")
    held = digest("credential", user, _read_secret(home, user))
    if not store.call("credential_holder", subject_id=user, credential_digest=held):
        raise Refusal("credential_rejected", user=user)
    return user


class NewCredential:
    """Register the digest, then save the file, then commit.

    The file of an interrupted attempt, or of another store of this home, is used again.
    """

    def __init__(self, home: Home, user: str) -> None:
        self._path = home.credential_file(user)
        self._is_saved = os.path.lexists(self._path)
        self._secret = _read_secret(home, user) if self._is_saved else secrets.token_hex(32)
        self.digest = digest("credential", user, self._secret)

    def save(self) -> None:
        if not self._is_saved:
            write_document(self._path, _SCHEMA, {"secret": self._secret})


def _read_secret(home: Home, user: str) -> str:
    with read_document(home.credential_file(user), _SCHEMA, "credential") as document:
        return bytes.fromhex(document["secret"]).hex()

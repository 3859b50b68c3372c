"""The strong principal: a server's login, or the holder of a credential file that a store knows."""

import os
import secrets

from cronledger.keys.home import Home
from cronledger.keys.private_files import read_document, write_document
from cronledger.model.canonical import digest
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Store

_SCHEMA = "cronledger/credential@v1"


def authenticate(store: Store, home: Home, user: str | None) -> str:
    """The subject's id. With no login and no user named, the store's first."""
    first = store.call("first_user").get("subject_id")
    if first is None:
        raise Refusal("not_initialised", what=Phrase("the_store"))
    if store.is_postgres:
        login: str = store.call("login")["subject_id"]
        if user not in (None, login):
            raise Refusal("user_is_the_login", login=login)
        return login
    user = user or str(first)
    held = digest("credential", user, _read_secret(home, user))
    if not store.call("credential_holder", subject_id=user, credential_digest=held):
        raise Refusal("credential_rejected", user=user)
    return user


class NewCredential:
    """Register the digest, then save the file, then commit. A server's login needs neither.

    The file of an interrupted attempt, or of another store of this home, is used again.
    """

    def __init__(self, store: Store, home: Home, user: str) -> None:
        self.digest: bytes | None = None
        self._home, self._user = home, user
        self._new_secret: str | None = None
        if store.is_postgres:
            return
        if os.path.lexists(home.credential_file(user)):
            secret = _read_secret(home, user)
        else:
            secret = self._new_secret = secrets.token_hex(32)
        self.digest = digest("credential", user, secret)

    def save(self) -> None:
        if self._new_secret:
            path = self._home.credential_file(self._user)
            write_document(path, _SCHEMA, {"secret": self._new_secret})


def _read_secret(home: Home, user: str) -> str:
    with read_document(home.credential_file(user), _SCHEMA, Phrase("credential_file")) as document:
        return bytes.fromhex(document["secret"]).hex()

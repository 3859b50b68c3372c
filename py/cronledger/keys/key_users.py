"""Which of a home's stores use which of its secret keys.

They share one keyring, and none can see into another, so each leaves word in the home.
"""

import os
from collections.abc import Iterable

from cronledger.keys.home import Home
from cronledger.keys.private_files import read_document, write_document
from cronledger.model.errors.catalog import Phrase

_SCHEMA = "cronledger/key-users@v1"


class KeyUsers:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._path = home.path / "key-users.json"

    def of(self, key_id: str) -> dict[str, bool]:
        """Each store that has used the key, and whether it still does."""
        return self._read().get(key_id, {})

    def note(self, key_id: str, stores: Iterable[str], *, in_use: bool) -> None:
        noted = dict.fromkeys(stores, in_use)
        # No key can be retired in a home that is mounted read-only.
        if noted.items() <= self.of(key_id).items() or not os.access(self._home.path, os.W_OK):
            return
        with self._home.locked():
            keys = self._read()
            keys.setdefault(key_id, {}).update(noted)
            write_document(self._path, _SCHEMA, {"keys": keys}, replace=True)

    def _read(self) -> dict[str, dict[str, bool]]:
        if not self._path.exists():
            return {}
        with read_document(self._path, _SCHEMA, Phrase("key_users_file")) as document:
            return {key_id: dict(stores) for key_id, stores in dict(document["keys"]).items()}

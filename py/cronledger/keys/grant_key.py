"""The key under which a Project's grants know the names of its variables."""

import hmac
import secrets
from typing import Self

from cronledger.keys.cipher import decrypt, encrypt
from cronledger.keys.secret_store import SecretStore
from cronledger.store.base import Row

_NONCE_BYTES = 12


class GrantKey:
    def __init__(self, secret: bytes, *, is_kept: bool) -> None:
        self.secret, self.is_kept = secret, is_kept
        self._for_digests = hmac.digest(secret, b"grant digest", "sha256")
        self._for_sealing = hmac.digest(secret, b"grant seal", "sha256")

    @classmethod
    def of(cls, secret_store: SecretStore, project: Row) -> Self | None:
        """Returns the key of a row of project_sandboxes.

        Until a key is kept, it is the salt of the Envs, so a node that may only read secrets can
        still make the first grants. A Project with neither has none.
        """
        if project["key_ref"]:
            return cls(secret_store.read(project["key_ref"]), is_kept=True)
        if project["envs_ref"]:
            return cls(secret_store.open(project["envs_ref"]).salt.encode(), is_kept=False)
        return None

    @classmethod
    def new(cls) -> Self:
        return cls(secrets.token_hex(32).encode(), is_kept=False)

    def digest(self, name: str) -> str:
        return hmac.digest(self._for_digests, name.encode(), "sha256").hex()

    def seal(self, name: str) -> str:
        nonce, digest = secrets.token_bytes(_NONCE_BYTES), self.digest(name).encode()
        return (nonce + encrypt(self._for_sealing, nonce, name.encode(), digest)).hex()

    def name_in(self, row: Row) -> str:
        """Opens the name of a grant or an ask. It is empty if another key sealed it."""
        sealed = bytes.fromhex(row["sealed_name"])
        nonce, ciphertext = sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
        return decrypt(self._for_sealing, nonce, ciphertext, row["item"].encode()).decode()

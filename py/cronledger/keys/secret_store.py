"""Custody of a store's secrets, wherever they are kept. PostgreSQL has only their SecretRefs."""

from collections.abc import Iterator
from functools import cached_property

from cronledger.keys.envelopes import Envelopes
from cronledger.keys.home import Home
from cronledger.keys.keyring import Keyring
from cronledger.keys.secret_ref import SecretRef
from cronledger.keys.vault import VaultSecrets
from cronledger.keys.vault_path import SecretsPlace, VaultPath, secrets_place
from cronledger.model.canonical import canonical_json
from cronledger.model.environment import Bundle
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Store

SECRET_NAME = "environment"
Custody = Envelopes | VaultSecrets


class SecretStore:
    def __init__(self, store: Store, home: Home, folder: SecretsPlace | None = None) -> None:
        """With no folder or path, they are where the store says, or else in the home."""
        self.store, self.home, self._chosen = store, home, folder

    @cached_property
    def custody(self) -> Custody:
        """There is no fallback: a choice that differs from the store's is refused."""
        store, chosen = self.store, self._chosen
        recorded = store.call("custody").get("place") if store.is_postgres else None
        if chosen is None:
            return custody_at(store, self.home, secrets_place(recorded) if recorded else None)
        custody = custody_at(store, self.home, chosen)
        if custody.place != recorded and store.call("holds_secrets"):
            raise Refusal("secrets_are_elsewhere", place=recorded or Phrase("a_folder"))
        return custody

    @property
    def is_external(self) -> bool:
        return isinstance(self.custody, VaultSecrets)

    @property
    def keyring(self) -> Keyring:
        return Keyring(self.home, "secret")

    @property
    def store_name(self) -> str:
        return Envelopes(self.store, self.home).store_name

    def open(self, secret_ref: str | None) -> Bundle:
        """The Envs. No reference is an empty bundle."""
        return Bundle() if secret_ref is None else Bundle.from_bytes(self.read(secret_ref))

    def read(self, secret_ref: str) -> bytes:
        """Afresh each time."""
        return self.custody.read(parsed_ref(secret_ref))

    def next_ref(self, project_id: str, name: str = SECRET_NAME) -> SecretRef:
        while True:
            ref = SecretRef(project_id, name, self.store.call("next_secret_version")["version"])
            # A database restored from a dump may be behind its secrets.
            if not self.custody.has(ref):
                return ref

    def keep(self, ref: SecretRef, bundle: Bundle) -> None:
        self.write(ref, bundle.to_bytes())

    def write(self, ref: SecretRef, plain: bytes) -> None:
        """Within the transaction that will refer to it. It is kept for good when this returns."""
        if self.store.is_postgres:
            self.store.call("hold_custody", place=self.custody.place)
        self.custody.write(ref, plain)

    def require_within_reach(self) -> None:
        """Asks an external one whether it answers, and takes the token."""
        if self.is_external:
            self.custody.require_within_reach(SecretRef("", SECRET_NAME, 0))

    def key_id_of(self, secret_ref: str) -> str | None:
        """None if no key of ours encrypts it."""
        if isinstance(self.custody, VaultSecrets):
            return None
        return self.custody.envelope(parsed_ref(secret_ref)).key_id

    def remove_destroyed(self) -> Iterator[str]:
        """Those that are still there, though the store has destroyed their versions."""
        if self.store.is_postgres and self.store.call("store_identity"):
            names = canonical_json(self.custody.names())
            for found in list(self.store.rows("files_of_destroyed_secrets", names_json=names)):
                self.custody.remove(found["name"])
                yield found["name"]


def custody_at(store: Store, home: Home, place: SecretsPlace | None) -> Custody:
    if not isinstance(place, VaultPath):
        return Envelopes(store, home, place)
    if not store.is_postgres:
        raise Refusal("vault_needs_postgres")
    return VaultSecrets(place, str(store.call("store_identity").get("store_id")))


def parsed_ref(secret_ref: str) -> SecretRef:
    try:
        return SecretRef.parse(secret_ref)
    except ValueError as error:
        raise Refusal("store_damaged", cause=error) from None

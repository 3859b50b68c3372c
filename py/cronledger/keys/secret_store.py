"""Custody of a store's secrets, wherever they are kept. PostgreSQL has only their SecretRefs."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import ClassVar

from cronledger.keys.env_chain import Link, next_delta, read_chain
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
# What an old version may have come to. Any other refusal may pass, and stops the work.
LOST = ("secret_key_unknown", "secret_file_missing", "vault_lacks_secret")
Custody = Envelopes | VaultSecrets


class SecretStore:
    # The version that was opened last, by its own content, so that its bases are read only once.
    _last_opened: ClassVar[tuple[bytes, Bundle] | None] = None

    def __init__(self, store: Store, home: Home, folder: SecretsPlace | None = None) -> None:
        """With no folder or path, they are where the store says, or else in the home."""
        self.store, self.home, self._chosen = store, home, folder

    @cached_property
    def custody(self) -> Custody:
        """There is no fallback: a choice that differs from the store's is refused."""
        store, chosen = self.store, self._chosen
        recorded = store.recall("custody").get("place") if store.is_postgres else None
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
        if secret_ref is None:
            return Bundle()
        with self._one_connection():
            plain, last = self.read(secret_ref), SecretStore._last_opened
            if last and last[0] == plain:
                return last[1].copy()
            chain = read_chain(self.custody.read, parsed_ref(secret_ref), plain)
        SecretStore._last_opened = plain, chain[-1].bundle.copy()
        return chain[-1].bundle

    def chain(self, secret_ref: str | None) -> list[Link]:
        """A version of the Envs after those that it is built on, each read afresh."""
        if secret_ref is None:
            return []
        with self._one_connection():
            return read_chain(self.custody.read, parsed_ref(secret_ref))

    def _one_connection(self) -> AbstractContextManager[None]:
        custody = self.custody
        return custody.one_connection() if isinstance(custody, VaultSecrets) else nullcontext()

    def read_through(self, secret_ref: str) -> list[SecretRef]:
        """Read any secret, with all that it is built on. Returns each one that this took."""
        ref = parsed_ref(secret_ref)
        if ref.name != SECRET_NAME:
            self.read(secret_ref)
            return [ref]
        return list(dict.fromkeys([ref, *(link.ref for link in self.chain(secret_ref))]))

    def read(self, secret_ref: str) -> bytes:
        """Reads a secret afresh, with no cache."""
        return self.custody.read(parsed_ref(secret_ref))

    def next_ref(self, project_id: str, name: str = SECRET_NAME) -> SecretRef:
        while True:
            ref = SecretRef(project_id, name, self.store.call("next_secret_version")["version"])
            # A database restored from a dump may be behind its secrets.
            if not self.custody.has(ref):
                return ref

    def keep_after(self, chain: list[Link], ref: SecretRef, bundle: Bundle) -> SecretRef | None:
        """Keep only what has changed, where that pays. Returns the base, if it has one."""
        whole = bundle.to_bytes()
        delta = next_delta(chain, bundle, len(whole))
        if delta and self.store.call("may_build_on", base_ref=str(delta.base))["is_possible"]:
            # Another store of the home may have rotated the key, and a chain keeps to one.
            key_id = self.key_id_of(delta.base)
            if key_id is None or key_id == self.keyring.active().key_id:
                self.write(ref, delta.plain, key_id)
                return delta.base
        self.write(ref, whole)
        return None

    def keep_whole_copy(self, secret_ref: str) -> None:
        """Copies a version whole under its own key, so that retiring that key takes both."""
        ref = parsed_ref(secret_ref)
        copy, bundle = ref.whole_copy, self.chain(secret_ref)[-1].bundle
        if self.custody.has(copy):  # a pruning that was cut off may have left it
            self._hold_custody()
        else:
            self.write(copy, bundle.to_bytes(), self.key_id_of(ref))
        if Bundle.from_bytes(self.custody.read(copy)) != bundle:
            raise Refusal("secret_not_authentic", version=ref.version)
        self.store.call("keep_whole_copy", secret_ref=secret_ref, copy_ref=str(copy))

    def write(self, ref: SecretRef, plain: bytes, key_id: str | None = None) -> None:
        """Writes a secret durably. Call it within the transaction that will refer to the secret."""
        self._hold_custody()
        if isinstance(self.custody, Envelopes):
            self.custody.write(ref, plain, key_id)
        else:
            self.custody.write(ref, plain)

    def _hold_custody(self) -> None:
        if self.store.is_postgres:
            if isinstance(self.custody, Envelopes):
                self.custody.create_first_keyring()
            self.present_keys()
            self.store.call("hold_custody", place=self.custody.place)

    def present_keys(self, *others: Custody) -> None:
        """Show PostgreSQL that we have its key. It then knows all the keys that we have."""
        if self.store.is_postgres:
            proofs = [proof for each in (self.custody, *others) for proof in each.key_proofs()]
            self.store.call("present_keys", proofs=proofs)

    def require_within_reach(self) -> None:
        """Asks an external one whether it answers, and takes the token."""
        if self.is_external:
            self.custody.require_within_reach(SecretRef("", SECRET_NAME, 0))

    def key_id_of(self, ref: SecretRef) -> str | None:
        """Returns the id of the key that encrypts a secret, or None if Vault keeps it."""
        if isinstance(self.custody, VaultSecrets):
            return None
        return self.custody.envelope(ref).key_id

    def remove_destroyed(self) -> Iterator[str]:
        """Deletes the files of destroyed versions, and yields their names."""
        if self.store.is_postgres and self.store.recall("store_identity"):
            names = canonical_json(self.custody.names())
            for found in list(self.store.rows("files_of_destroyed_secrets", names_json=names)):
                self.custody.remove(found["name"])
                yield found["name"]


def custody_at(store: Store, home: Home, place: SecretsPlace | None) -> Custody:
    if not isinstance(place, VaultPath):
        return Envelopes(store, home, place)
    if not store.is_postgres:
        raise Refusal("vault_needs_postgres")
    return VaultSecrets(place, str(store.recall("store_identity").get("store_id")))


def parsed_ref(secret_ref: str) -> SecretRef:
    try:
        return SecretRef.parse(secret_ref)
    except ValueError as error:
        raise Refusal("store_damaged", cause=error) from None

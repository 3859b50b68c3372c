"""Secrets under the home's keyring: each version is one AES-256-GCM envelope.

SQLite keeps the envelopes in a table. For PostgreSQL they are files.
"""

import base64
import hmac
import json
import secrets
from contextlib import nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from cronledger.keys.cipher import decrypt, encrypt
from cronledger.keys.home import Home
from cronledger.keys.key_users import KeyUsers
from cronledger.keys.keyring import Key, Keyring
from cronledger.keys.private_files import make_private_folder, write_document
from cronledger.keys.secret_ref import SecretRef
from cronledger.model.canonical import canonical_json
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Store

ENVELOPE_FILES = "[0-9a-f]" * 64  # each is named by a SHA-256
_SCHEMA = "cronledger/secret-envelope@v1"
_NONCE_BYTES = 12


class Envelope(NamedTuple):
    key_id: str
    nonce: bytes
    ciphertext: bytes


class Envelopes:
    place = None  # the store is not told which folder, since each machine may mount it elsewhere

    def __init__(self, store: Store, home: Home, folder: Path | None = None) -> None:
        self._store, self._home, self.chosen_folder = store, home, folder
        self._keys_in_use: dict[str, Key] = {}  # found in the keyring, and noted as this store's

    @property
    def keyring(self) -> Keyring:
        return Keyring(self._home, "secret")

    @cached_property
    def store_name(self) -> str:
        """Returns the home's name for this store. It stays the same if the home moves."""
        if self._store.is_postgres:
            return server_store_name(self._store_id)
        path = Path(self._store.call("store_file")["file"]).resolve()
        home = self._home.path.resolve()
        return str(path.relative_to(home) if path.is_relative_to(home) else path)

    @cached_property
    def folder(self) -> Path:
        if self.chosen_folder:
            return self.chosen_folder
        return self._home.path / "secrets" / self._store_id

    @cached_property
    def _store_id(self) -> str:
        return str(self._store.recall("store_identity")["store_id"])

    def read(self, ref: SecretRef) -> bytes:
        envelope = self.envelope(ref)
        key = self._keys_in_use.get(envelope.key_id) or self._key(envelope.key_id, ref)
        plain = decrypt(key.secret, envelope.nonce, envelope.ciphertext, _bound_to(ref, key))
        if not plain:
            raise Refusal("secret_not_authentic", version=ref.version)
        # A store that an older release wrote may be missing from the list of the key's users.
        # A damaged list must stop no task, so it is left to `write` and `keys retire` to report.
        if key.key_id not in self._keys_in_use:
            with suppress(OSError, Refusal):
                KeyUsers(self._home).note(key.key_id, [self.store_name], in_use=True)
            self._keys_in_use[key.key_id] = key
        return plain

    def write(self, ref: SecretRef, plain: bytes, key_id: str | None = None) -> None:
        self.create_first_keyring()
        key = self._key(key_id, ref) if key_id else self.keyring.active()
        nonce = secrets.token_bytes(_NONCE_BYTES)
        KeyUsers(self._home).note(key.key_id, [self.store_name], in_use=True)
        ciphertext = encrypt(key.secret, nonce, plain, _bound_to(ref, key))
        if self._store.is_postgres:
            sealed = {"nonce": nonce, "ciphertext": ciphertext}
            encoded = {name: base64.b64encode(data).decode() for name, data in sealed.items()}
            make_private_folder(self.folder.parent)
            write_document(self.folder / ref.file_name, _SCHEMA, {"keyId": key.key_id, **encoded})
        else:
            envelope = Envelope(key.key_id, nonce, ciphertext)._asdict()
            number = -ref.version if ref.is_whole_copy else ref.version
            self._store.call("keep_envelope", version=number, secret_ref=str(ref), **envelope)

    def create_keyring(self) -> None:
        self._home.create()
        self.keyring.create_if_missing()

    def create_first_keyring(self) -> None:
        if not self._holds_secrets():  # else a new keyring would hide the loss of the old one
            self.create_keyring()

    def key_proofs(self) -> list[bytes]:
        """Returns a proof of each key. It opens no envelope, and serves no other store."""
        purpose = f"cronledger/key-proof@v1 {self.store_name}".encode()
        keys = self.keyring.keys()
        return [hmac.digest(key.secret, purpose, "sha256") for key in keys]

    def has(self, ref: SecretRef) -> bool:
        return self._store.is_postgres and (self.folder / ref.file_name).exists()

    def names(self) -> list[str]:
        """Lists the names of the envelopes' files."""
        files = self.folder.glob(ENVELOPE_FILES) if self._store.is_postgres else ()
        return [path.name for path in files]

    def remove(self, name: str) -> None:
        # A backup holds this lock. One that has not listed a version's copy still needs its base.
        with self._home.locked() if self._home.path.is_dir() else nullcontext():
            (self.folder / name).unlink(missing_ok=True)

    def require_within_reach(self, ref: SecretRef) -> None:
        if self._store.is_postgres and not self.folder.is_dir():
            raise Refusal("secret_file_missing", version=ref.version, folder=self.folder)

    def envelope(self, ref: SecretRef) -> Envelope:
        try:
            if not self._store.is_postgres:
                return Envelope(**self._store.call("envelope", secret_ref=str(ref)))
            # It may be a link on a mounted volume that anyone can read: the key is what is private.
            document = json.loads((self.folder / ref.file_name).read_bytes())
            return Envelope(
                key_id=str(document["keyId"]),
                nonce=base64.b64decode(document["nonce"]),
                ciphertext=base64.b64decode(document["ciphertext"]),
            )
        except FileNotFoundError:
            raise Refusal("secret_file_missing", version=ref.version, folder=self.folder) from None
        except (ValueError, TypeError, LookupError):
            raise Refusal("secret_not_authentic", version=ref.version) from None

    def _key(self, key_id: str, ref: SecretRef) -> Key:
        """A retired key still serves a store that has not given it up: the home did not know it."""
        key = self.keyring.find(key_id, or_retired=True)
        if key and not (key.is_retired and self._has_given_up(key)):
            return key
        raise Refusal("secret_key_unknown", version=ref.version)

    def _has_given_up(self, key: Key) -> bool:
        return KeyUsers(self._home).of(key.key_id).get(self.store_name) is False

    def _holds_secrets(self) -> bool:
        has_files = self._store.is_postgres and any(self.folder.glob(ENVELOPE_FILES))
        return has_files or bool(self._store.call("holds_secrets"))


def server_store_name(store_id: object) -> str:
    """Names a PostgreSQL store by its id, since its URL may hold a password."""
    return f"postgresql:{store_id}"


def _bound_to(ref: SecretRef, key: Key) -> bytes:
    """The associated data, so that no envelope opens in another's place."""
    facts = {"projectId": ref.project_id, "name": ref.name, "version": ref.version}
    return canonical_json({**facts, "keyId": key.key_id, "schema": _SCHEMA}).encode()

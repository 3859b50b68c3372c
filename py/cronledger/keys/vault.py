"""Custody of a Project's Envs and hooks: each version is one AES-256-GCM envelope.

SQLite keeps the envelopes in a table. For PostgreSQL they are files, and the database has only
their SecretRefs.
"""

import base64
import hashlib
import json
import secrets
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from cronledger.keys.cipher import decrypt, encrypt
from cronledger.keys.home import Home
from cronledger.keys.key_users import KeyUsers
from cronledger.keys.keyring import Key, Keyring
from cronledger.keys.private_files import make_private_folder, write_document
from cronledger.model.canonical import canonical_json
from cronledger.model.environment import Bundle
from cronledger.model.refusal import Refusal
from cronledger.model.secret_ref import SecretRef
from cronledger.store.base import Store

SECRET_NAME = "environment"
_SCHEMA = "cronledger/secret-envelope@v1"
_NONCE_BYTES = 12
ENVELOPE_FILES = "[0-9a-f]" * 64  # each is named by a SHA-256


class Envelope(NamedTuple):
    key_id: str
    nonce: bytes
    ciphertext: bytes


class Vault:
    def __init__(self, store: Store, home: Home, folder: Path | None = None) -> None:
        self.store, self.home = store, home
        self._chosen_folder = folder

    @property
    def keyring(self) -> Keyring:
        return Keyring(self.home, "secret")

    @cached_property
    def store_name(self) -> str:
        """What the home knows this store by. A file in the home keeps its name if that moves."""
        if self.store.is_server:
            return server_store_name(self.store.call("store_identity")["store_id"])
        path, home = Path(self.store.call("store_file")["file"]).resolve(), self.home.path.resolve()
        return str(path.relative_to(home) if path.is_relative_to(home) else path)

    def open(self, secret_ref: str | None) -> Bundle:
        """The Envs. No reference is an empty bundle."""
        return Bundle() if secret_ref is None else Bundle.from_bytes(self.read(secret_ref))

    def read(self, secret_ref: str) -> bytes:
        """Afresh each time."""
        ref = parsed_ref(secret_ref)
        envelope = self.envelope(ref)
        key = self.keyring.find(envelope.key_id)
        if key is None:
            raise Refusal("secret_key_unknown", version=ref.version)
        plain = decrypt(key.secret, envelope.nonce, envelope.ciphertext, _bound_to(ref, key))
        if not plain:
            raise Refusal("secret_not_authentic", version=ref.version)
        # An older release left no word of the keys that it used. Failing to make up for that
        # must stop no task: `keep` and `keys retire` report what is wrong with the list.
        with suppress(OSError, Refusal):
            KeyUsers(self.home).note(key.key_id, [self.store_name], in_use=True)
        return plain

    def next_ref(self, project_id: str, name: str = SECRET_NAME) -> SecretRef:
        while True:
            ref = SecretRef(project_id, name, self.store.call("next_secret_version")["version"])
            # A database restored from a dump may be behind its folder.
            if not (self.store.is_server and self._file(ref).exists()):
                return ref

    def keep(self, ref: SecretRef, bundle: Bundle) -> None:
        self.write(ref, bundle.to_bytes())

    def write(self, ref: SecretRef, plain: bytes) -> None:
        """Within the transaction that will refer to it. A file is on the disk when this returns."""
        if not self._holds_secrets():  # else a new keyring would hide the loss of the old one
            self.home.create()
            self.keyring.create_if_missing()
        key, nonce = self.keyring.active(), secrets.token_bytes(_NONCE_BYTES)
        KeyUsers(self.home).note(key.key_id, [self.store_name], in_use=True)
        ciphertext = encrypt(key.secret, nonce, plain, _bound_to(ref, key))
        if self.store.is_server:
            sealed = {"nonce": nonce, "ciphertext": ciphertext}
            encoded = {name: base64.b64encode(data).decode() for name, data in sealed.items()}
            make_private_folder(self._folder().parent)
            write_document(self._file(ref), _SCHEMA, {"keyId": key.key_id, **encoded})
        else:
            envelope = Envelope(key.key_id, nonce, ciphertext)._asdict()
            self.store.call("keep_envelope", version=ref.version, secret_ref=str(ref), **envelope)

    def envelope(self, ref: SecretRef) -> Envelope:
        try:
            if not self.store.is_server:
                return Envelope(**self.store.call("envelope", secret_ref=str(ref)))
            # It may be a link on a mounted volume that anyone can read: the key is what is private.
            document = json.loads(self._file(ref).read_bytes())
            return Envelope(
                key_id=str(document["keyId"]),
                nonce=base64.b64decode(document["nonce"]),
                ciphertext=base64.b64decode(document["ciphertext"]),
            )
        except FileNotFoundError:
            raise Refusal(
                "secret_file_missing", version=ref.version, folder=self._folder()
            ) from None
        except (ValueError, TypeError, LookupError):
            raise Refusal("secret_not_authentic", version=ref.version) from None

    def key_id_of(self, secret_ref: str) -> str:
        return self.envelope(parsed_ref(secret_ref)).key_id

    def require_folder(self, ref: SecretRef) -> None:
        """Whoever destroys this version must be where its file is."""
        if self.store.is_server and not self._folder().is_dir():
            raise Refusal("secret_file_missing", version=ref.version, folder=self._folder())

    def destroyed_files(self) -> list[Path]:
        """Those that are still there, though the store has destroyed their versions."""
        if not self.store.is_server or not self.store.call("store_identity"):
            return []
        names = canonical_json([path.name for path in self._folder().glob(ENVELOPE_FILES)])
        found = self.store.rows("files_of_destroyed_secrets", names_json=names)
        return [self._folder() / each["name"] for each in list(found)]

    def _holds_secrets(self) -> bool:
        has_files = self.store.is_server and any(self._folder().glob(ENVELOPE_FILES))
        return has_files or bool(self.store.call("holds_secrets"))

    def _folder(self) -> Path:
        if self._chosen_folder is None:
            store_id = self.store.call("store_identity")["store_id"]
            self._chosen_folder = self.home.path / "secrets" / store_id
        return self._chosen_folder

    def _file(self, ref: SecretRef) -> Path:
        return self._folder() / hashlib.sha256(str(ref).encode()).hexdigest()


def server_store_name(store_id: object) -> str:
    """Never its URL, which may hold a password."""
    return f"postgresql:{store_id}"


def parsed_ref(secret_ref: str) -> SecretRef:
    try:
        return SecretRef.parse(secret_ref)
    except ValueError as error:
        raise Refusal("store_damaged", cause=error) from None


def _bound_to(ref: SecretRef, key: Key) -> bytes:
    """The associated data, so that no envelope opens in another's place."""
    facts = {"projectId": ref.project_id, "name": ref.name, "version": ref.version}
    return canonical_json({**facts, "keyId": key.key_id, "schema": _SCHEMA}).encode()

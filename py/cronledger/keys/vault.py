"""Secrets in the KV v2 engine of a HashiCorp Vault. Each version is a key, written once."""

import base64
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import urljoin, urlsplit

from cronledger.keys.secret_ref import SecretRef
from cronledger.keys.vault_path import VaultPath
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal

_SCHEMA = "cronledger/vault-secret@v1"
PROOF = SecretRef("", "key-proof", 1)
_TIMEOUT_SECONDS = 5
_RETRY_RENEWAL_SECONDS, _LATEST_RENEWAL_SECONDS = 60, 3600


class _NotThere(Exception):
    pass


class VaultSecrets:
    # After a wait in vain, the runs that come next fail at once, and hold up no scheduler.
    _silent_until: ClassVar[float] = 0
    # The token that was renewed last, and when it is due again.
    _renewal: ClassVar[tuple[str, float]] = "", 0

    def __init__(self, path: VaultPath, store_id: str) -> None:
        self.place, self._mount = str(path), path.mount
        self._folder = f"{path.path}/{store_id}"  # so that two stores can share a path
        self._clients: list[Any] | None = None  # within one_connection, once it has connected

    @contextmanager
    def one_connection(self) -> Iterator[None]:
        """Shares a connection between several reads, since connecting takes longer than reading."""
        clients: list[Any] = []
        self._clients = clients
        try:
            yield
        finally:
            self._clients = None
            for client in clients:
                client.adapter.close()

    def read(self, ref: SecretRef) -> bytes:
        """Its first version, whatever has been written over it since."""
        try:
            with self._engine() as engine:
                answer = engine.read_secret_version(
                    self._key(ref.file_name), 1, self._mount, raise_on_deleted_version=True
                )
        except _NotThere:
            raise Refusal("vault_lacks_secret", version=ref.version, place=self.place) from None
        with suppress(ValueError, TypeError, LookupError):
            kept = answer["data"]["data"]
            if (kept["schema"], kept["secretRef"]) == (_SCHEMA, str(ref)):
                return base64.b64decode(kept["content"], validate=True)
        raise Refusal("secret_not_authentic", version=ref.version)

    def write(self, ref: SecretRef, plain: bytes) -> None:
        content = base64.b64encode(plain).decode()
        document = {"schema": _SCHEMA, "secretRef": str(ref), "content": content}
        try:
            with self._engine() as engine:
                key = self._key(ref.file_name)
                answer = engine.create_or_update_secret(key, document, 0, self._mount)
        except _NotThere:
            raise Refusal("vault_engine_missing", mount=self._mount) from None
        if not isinstance(answer, dict):  # another engine takes it, and answers with no version
            with suppress(Refusal, _NotThere), self._engine() as engine:
                engine.delete_latest_version_of_secret(key, self._mount)
            raise Refusal("vault_is_not_kv2", mount=self._mount)

    def key_proofs(self) -> list[bytes]:
        """Vault has the key, so a random secret beside the others stands for it."""
        try:
            return [self.read(PROOF)]
        except Refusal as refusal:
            if refusal.code != "vault_lacks_secret":
                raise
        self.write(PROOF, proof := secrets.token_bytes(32))
        return [proof]

    def has(self, ref: SecretRef) -> bool:
        with suppress(_NotThere), self._engine() as engine:
            return bool(engine.read_secret_metadata(self._key(ref.file_name), self._mount))
        return False

    def names(self) -> list[str]:
        with suppress(_NotThere), self._engine() as engine:
            return list(engine.list_secrets(self._folder, self._mount)["data"]["keys"])
        return []

    def remove(self, name: str) -> None:
        with suppress(_NotThere), self._engine() as engine:
            engine.delete_metadata_and_all_versions(self._key(name), self._mount)

    def require_within_reach(self, ref: SecretRef) -> None:
        self.has(ref)

    def renew_token(self) -> bool | None:
        """Renews the token after a third of its time. Returns whether it did; None if not due."""
        now, (renewed, due_at) = time.monotonic(), VaultSecrets._renewal
        if (token := _token()) == renewed and now < due_at:
            return None
        seconds = 0
        try:
            with suppress(_NotThere, TypeError, LookupError), self._client() as client:
                seconds = client.auth.token.renew_self()["auth"]["lease_duration"]
        except Refusal as refusal:
            if refusal.code not in ("vault_token_rejected", "vault_refused"):
                raise
        pause = min(seconds / 3, _LATEST_RENEWAL_SECONDS) or _RETRY_RENEWAL_SECONDS
        VaultSecrets._renewal = token, now + pause
        return bool(seconds)

    def _key(self, name: str) -> str:
        return f"{self._folder}/{name}"

    @contextmanager
    def _engine(self) -> Iterator[Any]:
        with self._client() as client:
            yield client.secrets.kv.v2

    @contextmanager
    def _client(self) -> Iterator[Any]:
        """A new client each time, so that a token which an agent has renewed is picked up."""
        try:
            import hvac
            import requests
        except ImportError:
            raise Refusal("vault_client_missing") from None
        address = _address()
        if time.monotonic() < VaultSecrets._silent_until:
            raise Refusal("vault_unreachable", cause=Phrase("vault_is_silent"))
        client = self._clients.pop() if self._clients else _new_client(address)
        try:
            yield client
        except hvac.exceptions.InvalidPath:
            raise _NotThere from None
        except (hvac.exceptions.Forbidden, hvac.exceptions.Unauthorized):
            raise Refusal("vault_token_rejected") from None
        except hvac.exceptions.VaultError as error:
            raise _refusal_for(str(error)) from None
        except requests.exceptions.SSLError:
            raise Refusal("vault_certificate_untrusted") from None
        except requests.Timeout:
            VaultSecrets._silent_until = time.monotonic() + 2 * _TIMEOUT_SECONDS
            raise Refusal("vault_unreachable", cause=Phrase("vault_is_silent")) from None
        except (requests.exceptions.InvalidHeader, UnicodeEncodeError):  # they quote the token
            raise Refusal("vault_token_malformed") from None
        except (requests.RequestException, OSError):
            raise Refusal("vault_unreachable", cause=Phrase("vault_not_connected")) from None
        finally:
            if self._clients is None:
                client.adapter.close()
            else:
                self._clients.append(client)


def _new_client(address: str) -> Any:
    import hvac

    from cronledger.model.proxy_adapter import ProxyAdapter

    if not (token := _token()):
        raise Refusal("vault_token_missing")
    client = hvac.Client(
        address,
        token,
        verify=os.environ.get("VAULT_CACERT") or os.environ.get("VAULT_CAPATH") or True,
        timeout=_TIMEOUT_SECONDS,
        namespace=os.environ.get("VAULT_NAMESPACE"),
    )
    ProxyAdapter(has_secret=True).mount_on(client.session)
    client.session.hooks["response"].append(_check_redirect)
    return client


def _check_redirect(answer: Any, **_: object) -> None:
    """A standby sends us on to the active server, and the token and the secret go along."""
    if answer.is_redirect and not _is_private(urljoin(answer.url, answer.headers["Location"])):
        raise Refusal("vault_redirects_to_http")


def _token() -> str:
    """A file is read afresh each time, so that it can be replaced."""
    named = os.environ.get("VAULT_TOKEN_FILE")
    if not named and (token := os.environ.get("VAULT_TOKEN")):
        return token
    path = Path(os.path.expanduser(named or "~/.vault-token"))
    try:
        return path.read_text("latin-1").strip()
    except FileNotFoundError:
        return ""
    except OSError:
        raise Refusal("vault_token_unreadable", path=path) from None


def _address() -> str:
    if not _is_private(address := os.environ.get("VAULT_ADDR", "")):
        raise Refusal("vault_address_invalid")
    return address


def _is_private(url: str) -> bool:
    """Plain HTTP only to an agent on this machine."""
    with suppress(ValueError):
        parts = urlsplit(url)
        host = "127.0.0.1" if parts.hostname == "localhost" else parts.hostname or ""
        if parts.scheme == "https":
            return bool(host)
        return parts.scheme == "http" and ip_address(host).is_loopback
    return False


def _refusal_for(complaint: str) -> Refusal:
    if "Vault is sealed" in complaint:
        return Refusal("vault_sealed")
    if "not initialized" in complaint:
        return Refusal("vault_not_initialised")
    if "check-and-set" in complaint:
        return Refusal("vault_secret_exists")
    return Refusal("vault_refused", cause=" ".join(complaint.partition(", on ")[0].split())[:200])

"""Mirrors, proxies and the SSH key. The value of each is public, and its secret is kept apart."""

from typing import NamedTuple

from cronledger.keys.kept_secrets import put_secret, secret_ref_of
from cronledger.keys.secret_store import LOST, SecretStore
from cronledger.model.endpoints import HIDDEN_LOGIN, parse_mirror, parse_proxy, with_login
from cronledger.model.errors.catalog import PhrasedError
from cronledger.model.errors.refusal import Refusal
from cronledger.model.ssh_keys import parse_ssh_key
from cronledger.store.base import Row
from cronledger.store.policy import Actor

CODE_KINDS = ("mirror", "proxy", "key")
_KIND = "setting"


class Parts(NamedTuple):
    value: str | None  # a URL without its login, or a key's fingerprint
    secret: str = ""

    def __repr__(self) -> str:
        return f"Parts({self.value})"


def parts_of(kind: str, text: str) -> Parts:
    if kind == "key":
        return Parts(*parse_ssh_key(text))
    endpoint = parse_proxy(text) if kind == "proxy" else parse_mirror(text)
    return Parts(endpoint.public_url, endpoint.login)


def shown(kind: str, value: str, *, has_secret: bool) -> str:
    return with_login(value, HIDDEN_LOGIN) if has_secret and kind != "key" else value


def change_of(actor: Actor, secret_store: SecretStore, now: Row, text: str) -> Parts | None:
    """Returns the new parts, or None if nothing changes. *** keeps the same host's login."""
    kind, has_secret = now["kind"], bool(now["secret_name"])
    if now["value"] and text.strip() == shown(kind, now["value"], has_secret=has_secret):
        return None
    parts = parts_of(kind, text)
    if parts.secret == HIDDEN_LOGIN:
        if not has_secret or _host(kind, text) != _host(kind, now["value"]):
            raise PhrasedError("login_not_kept")
        parts = parts._replace(secret=_secret_of(actor, secret_store, now))
    try:
        is_same = parts.value == now["value"] and parts.secret == _secret_of(
            actor, secret_store, now
        )
    except Refusal as refusal:  # one that is lost can still be given again
        if refusal.code not in LOST:
            raise
        return parts
    return None if is_same else parts


def keep_secret(actor: Actor, secret_store: SecretStore, event: Row, name: str, text: str) -> None:
    """Writes a setting's secret in the open change set, where `put_setting` finds it."""
    put_secret(actor, secret_store, _KIND, f"{name}/{event['audit_key']}", text.encode())


def whole_value(actor: Actor, secret_store: SecretStore, name: str) -> str:
    """Returns a URL with its login, or the key itself, or "" if it is not set. Never show it."""
    row = actor.store.call("setting", project_id=actor.project_id, name=name)
    secret = _secret_of(actor, secret_store, row)
    return secret if row["kind"] == "key" else with_login(row["value"] or "", secret)


def _host(kind: str, text: str) -> str:
    return (parse_proxy if kind == "proxy" else parse_mirror)(text).host


def _secret_of(actor: Actor, secret_store: SecretStore, setting: Row) -> str:
    secret_ref = setting["secret_name"] and secret_ref_of(actor, _KIND, setting["secret_name"])
    return secret_store.read(secret_ref).decode() if secret_ref else ""

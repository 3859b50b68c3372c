"""Getting a token, and acting on one. The store judges both."""

import hashlib
import hmac
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple
from uuid import UUID

from cronledger.model.errors.refusal import Refusal
from cronledger.model.units.duration import DAY_MS
from cronledger.store.base import Row, Store
from cronledger.store.policy import Actor


class Token(NamedTuple):
    text: str
    expires_at_ms: int


def digest_of(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()


def has_passwords(store: Store) -> bool:
    return bool(store.call("has_passwords")["has_any"])


def app_token(store: Store, client_id: str, secret: str, address: str = "") -> Token:
    """Returns an app's token, the same all day, so that frequent logins do not fill the store."""
    day = store.now_ms() // DAY_MS
    derived = hmac.digest(secret.encode(), f"{client_id} {day}".encode(), "sha256")
    return register(store, client_id, secret, str(UUID(bytes=derived[:16], version=4)), address)


def register(
    store: Store,
    client_id: str,
    secret: str,
    token: str,
    address: str = "",
    expires_by_ms: int | None = None,
) -> Token:
    with store.transaction():
        issued = store.call(
            "issue_token",
            kind="app",
            login=client_id,
            secret=secret,
            secret_digest=digest_of(secret),
            token_digest=digest_of(token),
            address=address,
            expires_by_ms=expires_by_ms,
        )
    if not issued:  # only now, since the failure had to be committed
        raise Refusal("secret_rejected")
    return Token(token, issued["expires_at_ms"])


def register_for_run(store: Store, token: str, run_id: int, node: str, sandbox: str | None) -> None:
    with store.transaction():
        store.call(
            "issue_run_token",
            run_id=run_id,
            node=node,
            token_digest=digest_of(token),
            sandbox=sandbox,
        )


@contextmanager
def acting_on(store: Store, token: str) -> Iterator[Actor]:
    """Yields the token's holder, for one request."""
    with one_request(store):
        holder = _holder_of(store, token)
        yield Actor(store, holder["subject_id"], holder["project_id"])


@contextmanager
def one_request(store: Store) -> Iterator[None]:
    """Caches answers for one request. On PostgreSQL it is also one transaction."""
    refused = None
    with store.transaction() if store.is_postgres else nullcontext():
        try:
            store.allowed, store.recalled = {}, {}
            yield
        except Refusal as refusal:
            # What an operation began it has rolled back, and a denial's audit row must stay.
            if not store.can_commit:
                raise
            refused = refusal
        finally:
            store.allowed = store.recalled = None
    if refused:
        raise refused


def _holder_of(store: Store, token: str) -> Row:
    holder = store.call("present_token", token=token, token_digest=digest_of(token))
    if not holder.get("project_id"):  # a user's is for the console
        raise Refusal("token_is_alive")
    return holder

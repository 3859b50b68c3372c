"""A home's two keyrings: one signs decisions, and one encrypts Envs."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from typing import TypedDict

from cronledger.keys.home import Home
from cronledger.keys.keyring import Keyring
from cronledger.keys.secret_store import SecretStore
from cronledger.model.errors.refusal import Refusal
from cronledger.store.policy import Actor
from cronledger.upkeep import secret_keys

DECISION, SECRET = "decision", "secret"

# Called only for a secret key: a reviewer's machine has a decision keyring, and may have no store.
OpenStore = Callable[[], AbstractContextManager[tuple[Actor, SecretStore]]]


class KeyRow(TypedDict):
    id: str
    keyring: str
    active: bool
    created_at_ms: int


class Rotation(TypedDict):
    keys: dict[str, str]  # the new key of each keyring
    projects: list[str]  # now encrypted under it


def list_keys(home: Home, *, retired: bool = False) -> Iterator[KeyRow]:
    for purpose in [DECISION, SECRET] if _has_secret_keyring(home) else [DECISION]:
        keys = Keyring(home, purpose).keys()
        for key in (key for key in keys if key.is_retired == retired):
            yield KeyRow(
                id=key.key_id,
                keyring=purpose,
                active=key is keys[-1],
                created_at_ms=key.created_at_ms,
            )


def rotate(home: Home, open_store: OpenStore, only: str | None = None) -> Rotation:
    done = Rotation(keys={}, projects=[])
    if only != DECISION:
        with open_store() as (actor, secret_store):
            # Secrets with no keyring are refused, and not passed over.
            if secret_store.is_external:
                if only:
                    raise Refusal("vault_has_the_key")
            elif only or _has_secret_keyring(home) or actor.store.call("holds_secrets"):
                key, done["projects"] = secret_keys.rotate(actor, secret_store)
                done["keys"][SECRET] = key.key_id
    if only != SECRET:
        done["keys"][DECISION] = Keyring(home, DECISION).rotate().key_id
    return done


def retire(
    home: Home,
    open_store: OpenStore,
    key_id: str,
    ask: Callable[[], None],
    gone_stores: Collection[str] = (),
    *,
    destroy: bool = False,
) -> str:
    """Retires a key, and returns its keyring's name. For a secret key, `ask` may first refuse.

    No home can know of every copy of a store, so the key stays in its file unless it is destroyed.
    """
    purpose = _purpose_of(home, key_id)
    if purpose == SECRET:
        with open_store() as (actor, secret_store):
            secret_keys.require_unneeded(actor, secret_store, key_id, gone_stores)
            ask()
            # While the question waited, a rollback or another store may have come to need it.
            secret_keys.require_unneeded(actor, secret_store, key_id)
    if destroy:
        Keyring(home, purpose).destroy(key_id)
    else:
        Keyring(home, purpose).set_retired(key_id, is_retired=True)
    return purpose


def reinstate(home: Home, key_id: str) -> str:
    """Reinstates a key, and returns its keyring's name. It opens no store, which may need it."""
    purpose = _purpose_of(home, key_id)
    Keyring(home, purpose).set_retired(key_id, is_retired=False)
    return purpose


def _purpose_of(home: Home, key_id: str) -> str:
    is_secret = _has_secret_keyring(home) and Keyring(home, SECRET).find(key_id, or_retired=True)
    return SECRET if is_secret else DECISION


def _has_secret_keyring(home: Home) -> bool:
    """Says whether the secret keyring exists, as it does from the first secret on."""
    return home.keyring_file(SECRET).exists()

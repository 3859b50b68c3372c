"""Secrets beside the Envs, each with a line of revisions of its own."""

from collections.abc import Mapping

from cronledger.keys.secret_store import SecretStore
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Row, Store
from cronledger.store.policy import Actor, performing


def newest_secrets(store: Store) -> list[Row]:
    """Lists every secret that a run may need, in every Project, with the Envs."""
    return [*store.rows("environments"), *store.rows("all_kept_secrets")]


def put_secrets(
    actor: Actor,
    secret_store: SecretStore,
    operation: str,
    kind: str,
    contents: Mapping[str, bytes | None],
    seen: Mapping[str, int] | None = None,
) -> None:
    """Writes secrets under one audit event. None removes one. `seen` comes from `revisions_of`."""
    with performing(actor, "begin_secret_change", operation=operation, target=", ".join(contents)):
        if seen is not None and seen != revisions_of(actor, kind):
            raise Refusal("edited_meanwhile")
        for name, content in contents.items():
            put_secret(actor, secret_store, kind, name, content)


def revisions_of(actor: Actor, kind: str) -> dict[str, int]:
    """The newest of each that is not removed, by name."""
    rows = actor.store.rows("kept_secrets", project_id=actor.project_id, kind=kind)
    return {row["name"]: row["revision"] for row in rows}


def secret_ref_of(actor: Actor, kind: str, name: str, revision: int | None = None) -> str | None:
    """Returns the reference of that revision, or of the newest. A removal has none."""
    revision = revision and min(revision, 2**31)  # a typed number may be too large for the store
    asked = {"project_id": actor.project_id, "kind": kind, "name": name, "revision": revision}
    return actor.store.call("secret_revision", **asked).get("secret_ref")


def encrypt_anew(actor: Actor, secret_store: SecretStore) -> None:
    """Gives each of the Project's secrets a revision under the key that is now active."""
    if not _of_project(actor):
        return
    with performing(actor, "begin_secret_change", operation="env.rotate", target=None):
        for secret in _of_project(actor):  # read again, under the Project's lock
            content = secret_store.read(secret["secret_ref"])
            put_secret(actor, secret_store, secret["kind"], secret["name"], content)


def _of_project(actor: Actor) -> list[Row]:
    found = actor.store.rows("all_kept_secrets")
    return [secret for secret in found if secret["project_id"] == actor.project_id]


def put_secret(
    actor: Actor, secret_store: SecretStore, kind: str, name: str, content: bytes | None
) -> None:
    """Writes a secret under the audit event that the transaction has already."""
    secret_ref = None
    if content is not None:
        ref = secret_store.next_ref(actor.project_id, kind)
        secret_store.write(ref, content)
        secret_ref = str(ref)
    actor.store.call("put_secret", kind=kind, name=name, secret_ref=secret_ref)

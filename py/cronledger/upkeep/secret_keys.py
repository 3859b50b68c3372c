"""Rotating and retiring the keys that encrypt Envs and hooks."""

from collections.abc import Collection

from cronledger.envs.versions import revise
from cronledger.keys.kept_secrets import encrypt_anew, newest_secrets
from cronledger.keys.key_users import KeyUsers
from cronledger.keys.keyring import Key
from cronledger.keys.secret_store import SECRET_NAME, SecretStore, parsed_ref
from cronledger.keys.stores_in_home import stores_holding
from cronledger.model.errors.catalog import Listed
from cronledger.model.errors.refusal import Refusal
from cronledger.store.policy import Actor, authorize


def rotate(actor: Actor, secret_store: SecretStore) -> tuple[Key, list[str]]:
    """Adds a key, and appends a version under it in each Project that the actor may manage."""
    authorize(actor, "env.rotate")
    store, question = actor.store, {"subject_id": actor.subject_id, "operation": "env.rotate"}
    with_envs = {line["project_id"] for line in store.rows("environments")}
    projects = [
        project_id
        for project_id in sorted({line["project_id"] for line in newest_secrets(store)})
        if store.call("allowed_fence", project_id=project_id, **question)
    ]
    key = secret_store.keyring.rotate()
    for project_id in projects:
        there = actor._replace(project_id=project_id)
        if project_id in with_envs:
            revise(there, secret_store, lambda _: None, "env.rotate")
        encrypt_anew(there, secret_store)
    return key, projects


def require_unneeded(
    actor: Actor, secret_store: SecretStore, key_id: str, gone_stores: Collection[str] = ()
) -> None:
    """Gives the key up for this store, and refuses unless the home's other stores have done so."""
    authorize(actor, "env.rotate")
    if secret_store.keyring.active().key_id == key_id:
        raise Refusal("key_is_active", key_id=key_id)
    if actor.store.is_postgres:
        actor.store.call("require_every_secret_in_sight")
        if not secret_store.is_external:
            secret_store.present_keys()  # or it might know none but this one
    for line in newest_secrets(actor.store):
        if key_id in _keys_of(secret_store, line["secret_ref"]):
            raise Refusal("key_is_needed", key_id=key_id, project_id=line["project_id"])

    users = KeyUsers(secret_store.home)
    in_use = dict.fromkeys(stores_holding(secret_store.home, key_id), True) | users.of(key_id)
    if unknown := set(gone_stores) - in_use.keys():
        raise Refusal("key_user_unknown", key_id=key_id, store=min(unknown))
    given_up = {secret_store.store_name, *gone_stores}
    users.note(key_id, given_up, in_use=False)
    if others := sorted(name for name in in_use if in_use[name] and name not in given_up):
        raise Refusal("key_is_shared", key_id=key_id, stores=Listed(others))


def _keys_of(secret_store: SecretStore, secret_ref: str) -> set[str | None]:
    """Returns the ids of a version's key, and of the keys of the versions that it is built on."""
    refs = [parsed_ref(secret_ref)]
    if refs[0].name == SECRET_NAME and not secret_store.is_external:
        refs = secret_store.read_through(secret_ref)
    return {secret_store.key_id_of(ref) for ref in refs}

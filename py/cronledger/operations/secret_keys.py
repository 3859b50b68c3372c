"""Rotating and retiring the keys that encrypt Envs."""

from collections.abc import Collection

from cronledger.keys.key_users import KeyUsers
from cronledger.keys.keyring import Key
from cronledger.keys.neighbours import stores_holding
from cronledger.keys.vault import Vault
from cronledger.model.refusal import Refusal
from cronledger.operations.envs import change
from cronledger.store.policy import Actor, authorize


def rotate(actor: Actor, vault: Vault) -> tuple[Key, list[str]]:
    """Add a key, and append a version under it in each Project that the actor may manage."""
    authorize(actor, "env.rotate")
    store, question = actor.store, {"subject_id": actor.subject_id, "operation": "env.rotate"}
    projects = [
        line["project_id"]
        for line in list(store.rows("environments"))
        if store.call("allowed_fence", project_id=line["project_id"], **question)
    ]
    key = vault.keyring.rotate()
    for project_id in projects:
        change(actor._replace(project_id=project_id), vault, lambda _: None, "env.rotate")
    return key, projects


def require_unneeded(
    actor: Actor, vault: Vault, key_id: str, gone_stores: Collection[str] = ()
) -> None:
    """Give the key up for this store, and refuse unless the home's other stores have done so."""
    authorize(actor, "env.rotate")
    if vault.keyring.active().key_id == key_id:
        raise Refusal("key_is_active", key_id=key_id)
    for line in list(actor.store.rows("environments")):
        if vault.key_id_of(line["secret_ref"]) == key_id:
            raise Refusal("key_is_needed", key_id=key_id, project_id=line["project_id"])

    users = KeyUsers(vault.home)
    in_use = dict.fromkeys(stores_holding(vault.home, key_id), True) | users.of(key_id)
    if unknown := set(gone_stores) - in_use.keys():
        raise Refusal("key_user_unknown", key_id=key_id, store=min(unknown))
    given_up = {vault.store_name, *gone_stores}
    users.note(key_id, given_up, in_use=False)
    if others := sorted(name for name in in_use if in_use[name] and name not in given_up):
        raise Refusal("key_is_shared", key_id=key_id, stores=", ".join(others))

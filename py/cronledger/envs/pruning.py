"""Destroying old versions of the Envs on request, also on a full disk."""

import time
from collections.abc import Callable
from functools import partial

from cronledger.keys.secret_store import SecretStore, parsed_ref
from cronledger.model.notices import give_notice
from cronledger.runtime.node.disk_reserve import with_room
from cronledger.runtime.node.stepwise_deletion import (
    PAUSE_SECONDS,
    OldSecrets,
    release_space,
)
from cronledger.store.policy import Actor, authorize


def prune_envs(
    actor: Actor,
    secret_store: SecretStore,
    age_ms: int,
    ask: Callable[[list[int]], None] | None = None,
) -> list[int]:
    """Destroy the versions that were replaced so long ago, and return their numbers.

    `ask` is shown them first, with no lock held, and raises a refusal to stop.
    """
    authorize(actor, "env.prune")
    store, versions = actor.store, []
    asked = {"project_id": actor.project_id, "replaced_by_ms": store.now_ms() - age_ms}
    refs = [found["secret_ref"] for found in store.rows("secrets_to_prune", **asked)]
    if refs:
        secret_store.custody.require_within_reach(parsed_ref(refs[0]))
        if ask:
            ask(sorted(parsed_ref(ref).version for ref in refs))
    secrets = OldSecrets("env.prune", refs)
    while not secrets.is_done:
        versions += with_room(secret_store.home, partial(secrets.step, actor, secret_store))
        time.sleep(PAUSE_SECONDS)
    list(secret_store.remove_destroyed())
    release_space(store, secret_store.home, has_deleted=bool(versions))
    if staying := sorted({parsed_ref(ref).version for ref in refs} - set(versions)):
        give_notice(
            f"These versions stay: {', '.join(map(str, staying))}. Each has come to be needed,"
            " or is the base of a version that cannot be read now. `env history` shows those."
        )
    return sorted(versions)

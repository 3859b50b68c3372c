"""The accounts that a script or an app has taken out, and dismissing them."""

from collections.abc import Collection

from cronledger.keys.secret_store import SecretStore
from cronledger.model.canonical import canonical_json
from cronledger.model.errors.catalog import Phrase
from cronledger.runtime.masking.lost_accounts import LostAccount, losses_in_words, named_losses
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize, perform
from cronledger.store.targets import named

_NAMED_IN_A_PROBLEM = 5


def lost_accounts(
    actor: Actor, secret_store: SecretStore, row_ids: Collection[int] = ()
) -> list[LostAccount]:
    """Lists the lost accounts with these row ids, or all of them."""
    return list(named_losses(secret_store, _losses(actor, "env.list", row_ids)))


def describe_losses(actor: Actor, secret_store: SecretStore) -> Phrase:
    return losses_in_words(secret_store, _losses(actor, "env.list"), _NAMED_IN_A_PROBLEM)


def dismiss_losses(actor: Actor, row_ids: Collection[int] = ()) -> list[int]:
    """Dismisses lost accounts, and returns their row ids."""
    if ids := [loss["row_id"] for loss in _losses(actor, "env.dismiss", row_ids)]:
        perform(
            actor,
            "dismiss_lost_accounts",
            operation="env.dismiss",
            target=named(f"row {each}" for each in ids),
            row_ids_json=canonical_json(ids),
        )
    return ids


def _losses(actor: Actor, operation: str, row_ids: Collection[int] = ()) -> list[Row]:
    authorize(actor, operation, named(f"row {each}" for each in row_ids))
    found = actor.store.rows("lost_accounts", project_id=actor.project_id)
    return [loss for loss in found if not row_ids or loss["row_id"] in row_ids]

"""Discarding the batches that raw SQL committed without a seal."""

from cronledger.store.policy import Actor, authorize, require_allowed, verdict_of
from cronledger.store.readiness import writing


def discard_batches(actor: Actor) -> list[str]:
    """Discards the unsealed batches, and returns their ids. On PostgreSQL none can commit."""
    store = actor.store
    authorize(actor, "batch.discard")
    if store.is_postgres:
        return []
    with writing(store):
        found = list(store.rows("unsealed_batches_of_project", project_id=actor.project_id))
        verdict = verdict_of(actor, "discard_batches", operation="batch.discard") if found else {}
    require_allowed(verdict)
    return [row["mutation_id"] for row in found]

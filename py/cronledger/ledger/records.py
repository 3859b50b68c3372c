"""The audit trail and the ledger of batches. With no Project named, those of all."""

from collections.abc import Iterator
from typing import TypedDict, cast

from cronledger.store.base import Row, Store
from cronledger.store.policy import Actor, authorize


class AuditEvent(TypedDict):
    event_id: str
    operation: str
    project: str | None
    subject: str
    target: str | None
    outcome: str
    reason: str
    project_version: int | None
    binding_version: int | None
    occurred_at_ms: int


class Batch(TypedDict):
    mutation_id: str
    decision_id: str
    project: str
    profile: str
    reviewer: str
    rows: int
    tasks: int
    triggers: int
    skipped: int
    subscriptions: int
    plan_digest: str
    inventory_digest: str
    decision_set_digest: str
    receipt_digest: str
    authorization_file_digest: str
    publication_digest: str
    last_legacy_id: int | None
    created_at_ms: int


def audit_trail(store: Store, project_id: str | None) -> Iterator[AuditEvent]:
    return cast(Iterator[AuditEvent], store.rows("audit_trail", project_id=project_id))


def audit_page(actor: Actor, before: int, most: int) -> list[Row]:
    """The newest first, from before this audit_key."""
    authorize(actor, "role.read")
    who = {"project_id": actor.project_id, "subject_id": actor.subject_id}
    return list(actor.store.rows("audit_page", before=before, most=most, **who))


def project_ledger(actor: Actor) -> list[Batch]:
    authorize(actor, "role.read")
    return list(ledger(actor.store, actor.project_id))


def ledger(store: Store, project_id: str | None) -> Iterator[Batch]:
    return cast(Iterator[Batch], store.rows("ledger", project_id=project_id))

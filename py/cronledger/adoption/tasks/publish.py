"""Publish a signed decision: every adopted row, in one transaction, or none."""

from pathlib import Path
from typing import NamedTuple

from cronledger.adoption.fencing import fenced_for_batch
from cronledger.adoption.review.decision import Decision
from cronledger.adoption.review.signing import check_lifetime
from cronledger.adoption.tasks.batch import write_batch
from cronledger.keys.keyring import Keyring
from cronledger.model.progress import Progress, unwatched
from cronledger.model.revisions import derived_id
from cronledger.panel.reader import Panel
from cronledger.panel.source import PanelLocation
from cronledger.store.base import Store
from cronledger.store.policy import Actor, authorize
from cronledger.store.readiness import writing


class Publication(NamedTuple):
    status: str  # created, or existing
    project: str
    timezone: str
    rows: int
    tasks: int
    triggers: int
    skipped: int
    mutation_id: str | None = None
    decision_id: str | None = None


def publish(
    store: Store,
    subject_id: str,
    keyring: Keyring,
    decision_path: Path,
    source: PanelLocation,
    *,
    project_id: str | None = None,
    mutation_id: str | None = None,
    progress: Progress = unwatched,
) -> Publication:
    """The numbers are the eight steps of docs/architecture.md."""
    started_at_ms = store.now_ms()
    # 1. Fence the source.
    with fenced_for_batch(store, source, progress) as panel:
        return publish_from(
            panel,
            store,
            subject_id,
            keyring,
            decision_path,
            started_at_ms=started_at_ms,
            project_id=project_id,
            mutation_id=mutation_id,
        )


def publish_from(
    panel: Panel,
    store: Store,
    subject_id: str,
    keyring: Keyring,
    decision_path: Path,
    *,
    started_at_ms: int,
    project_id: str | None = None,
    mutation_id: str | None = None,
) -> Publication:
    # 2. Authenticate the decision, and check it against the source.
    with Decision(decision_path, keyring) as decision:
        terms = decision.terms
        actor = Actor(store, subject_id, decision.project_for(project_id))
        decision.check(panel)
        if not store.call("is_published", decision_id=terms.decision_id):  # a replay may be late
            check_lifetime(actor, terms, started_at_ms)
        mutation_id = mutation_id or derived_id("batch-mutation", terms.decision_id)
        facts = {"mutation_id": mutation_id, **decision.ledger_facts()}
        store.prepare_for_bulk_load()
        replayed = store.retrying(lambda: _attempt(actor, panel, decision, facts, started_at_ms))
    store.refresh_statistics()

    return Publication(
        status="existing" if replayed else "created",
        project=terms.project_id,
        timezone=decision.timezone,
        rows=decision.receipt["rowCount"],
        tasks=decision.receipt["taskCount"],
        triggers=decision.receipt["triggerCount"],
        skipped=decision.receipt["skippedCount"],
        mutation_id=mutation_id,
        decision_id=terms.decision_id,
    )


def _attempt(
    actor: Actor, panel: Panel, decision: Decision, facts: dict[str, object], started_at_ms: int
) -> bool:
    """Whether it was a replay. Each attempt reads the panel and the decision from their start."""
    # 3. Ask the policy.  4. A refusal commits its audit row alone.
    fence = authorize(actor, "task.adopt")
    # 5. Begin the one transaction; the routine rechecks the fence and looks for a replay.
    with writing(actor.store, begin="begin_batch"):
        arguments = {**decision.terms._asdict(), **facts, **fence, "started_at_ms": started_at_ms}
        begun = actor.store.call("begin_adoption", subject_id=actor.subject_id, **arguments)
        if not begun["replayed"]:
            # 6. Consume source, decision and candidates in lockstep.  7. Write and seal.
            write_batch(actor.store, facts, panel, decision)
        # 8. Both files must still be the ones that were checked.
        panel.fence.confirm()
        decision.confirm()
    return bool(begun["replayed"])

"""Adopting tasks with no sheet: review in one pass, then sign and publish what was shown."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

from cronledger.adoption.export.returning import require_no_row_of_ours
from cronledger.adoption.review.decision import write_decision
from cronledger.adoption.review.dispositions import DecidedRow
from cronledger.adoption.review.signing import check_batch_size, new_terms, signed_in_home
from cronledger.adoption.review.summary import Choices, Summary, review
from cronledger.adoption.tasks.history import StoredHistory
from cronledger.adoption.tasks.publish import Publication, publish_from
from cronledger.keys.home import Home
from cronledger.keys.keyring import Keyring
from cronledger.panel.reader import Panel
from cronledger.panel.subscriptions import PanelSubscription
from cronledger.store.policy import Actor, authorize


@dataclass
class Proposal:
    """The suggestions for a panel. They wait in a file, so that no fence is held over a prompt."""

    actor: Actor
    summary: Summary
    subscriptions: list[PanelSubscription] | None
    decided_rows: BinaryIO

    def publish(
        self, panel: Panel, home: Home, *, profile: str | None, keep_decision: bool
    ) -> Publication:
        actor, summary = self.actor, self.summary
        if not (summary.tasks or summary.subscriptions):
            return Publication(
                status="existing",
                project=actor.project_id,
                timezone=summary.timezone,
                rows=summary.rows,
                tasks=summary.adopted_before,
                triggers=summary.triggers_adopted_before,
                skipped=summary.rows - summary.adopted_before,
            )

        keyring, terms = Keyring(home, "decision"), new_terms(actor, profile)
        self.decided_rows.seek(0)
        with signed_in_home(home, terms, keep=keep_decision) as path:
            rows = map(DecidedRow.from_line, self.decided_rows)
            subscriptions, take_ql = self.subscriptions, summary.choices.take_ql
            write_decision(path, keyring, terms, summary.timezone, rows, subscriptions, take_ql)
            return publish_from(
                panel,
                actor.store,
                actor.subject_id,
                keyring,
                path,
                started_at_ms=terms.issued_at_ms,
            )


@contextmanager
def propose(panel: Panel, actor: Actor, home: Home, choices: Choices) -> Iterator[Proposal]:
    """The panel is read on entry, and may be let go while the proposal lives."""
    authorize(actor, "task.adopt")
    check_batch_size(actor.store, panel.row_count)
    require_no_row_of_ours(panel, actor.store, actor.project_id)
    history = StoredHistory(actor.store, actor.project_id, panel)
    with tempfile.TemporaryFile(dir=home.path) as decided_rows:
        summary = review(
            panel, choices, history, lambda _, decided: decided_rows.write(decided.to_line())
        )
        check_batch_size(actor.store, summary.rows, summary.triggers)
        subscriptions = panel.subscriptions() if choices.map_subscriptions else None
        yield Proposal(actor, summary, subscriptions, decided_rows)

"""Taking the panel's later edits and deletions, as one change set that the owner has seen."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cronledger.adoption.review.summary import EXAMPLES_KEPT
from cronledger.adoption.tasks.drift import Drift
from cronledger.adoption.tasks.history import StoredHistory
from cronledger.model.canonical import canonical_json
from cronledger.model.errors.refusal import Refusal
from cronledger.model.revisions import legacy_task_id
from cronledger.model.specs import TriggerSpec
from cronledger.panel.reader import Panel
from cronledger.store.change_sets import change_set
from cronledger.store.policy import Actor
from cronledger.tasks.edit import planned_triggers


class Consent(NamedTuple):
    edits: bool
    shell: bool  # also to edited commands and hooks that need one


class PanelEdit(NamedTuple):
    """One row, by the names of its fields and never their values."""

    id: int
    name: str
    deleted: bool
    fields: list[str]  # that the panel has changed, and the store lacks
    replaces: list[str]  # those of them that the owner has changed too
    keeps: list[str]  # the owner's other changes
    obstacle: str | None
    needs_shell: bool


@dataclass
class Edits:
    """What a review found. It holds counts and examples, however large the panel."""

    rows: int = 0
    ready: int = 0  # that consent to the edits is enough for, if only to disable
    ready_with_shell: int = 0
    awaiting_shell: int = 0
    changed_here_too: int = 0
    examples: list[PanelEdit] = field(default_factory=list)
    digest: bytes = b""  # of every row and head, so that nothing unseen is taken

    def add(self, drift: Drift) -> None:
        self.rows += 1
        if _to_take(drift, shell=False):
            self.ready += 1
        if _to_take(drift, shell=True):
            self.ready_with_shell += 1
        if drift.needs_shell:
            self.awaiting_shell += 1
        self.digest = _chained(self.digest, drift)
        edit = _described(drift)
        if edit.replaces:
            self.changed_here_too += 1
        # A loss of the owner's work is named, however many plain edits come before it.
        if self.rows <= EXAMPLES_KEPT or (edit.replaces and self.changed_here_too <= EXAMPLES_KEPT):
            self.examples.append(edit)

    def to_take(self, consent: Consent) -> int:
        if not consent.edits:
            return 0
        return self.ready_with_shell if consent.shell else self.ready


class Followed(NamedTuple):
    edited: int = 0
    archived: int = 0
    left: int = 0  # rows that still differ


def review_edits(panel: Panel, actor: Actor) -> Edits:
    edits = Edits()
    for drift in _drifts(panel, actor):
        edits.add(drift)
    return edits


def take_edits(
    panel: Panel, actor: Actor, reviewed: Edits, consent: Consent, timezone: str
) -> Followed:
    """All that was reviewed and agreed to, or nothing if either side has moved since."""
    if not reviewed.to_take(consent):
        return Followed(left=reviewed.rows)
    edited = archived = left = 0
    with change_set(actor, "task.follow", "the panel's edits"):
        digest = b""
        for drift in _drifts(panel, actor):
            digest = _chained(digest, drift)
            taken = _to_take(drift, shell=consent.shell)
            if taken is not drift:  # not at all, or only its disabling
                left += 1
            if taken:
                _write(actor, taken, timezone)
                if taken.merged().archived:
                    archived += 1
                else:
                    edited += 1
        if digest != reviewed.digest:
            raise Refusal("edits_changed_meanwhile")
        panel.fence.confirm()
    return Followed(edited, archived, left)


def _drifts(panel: Panel, actor: Actor) -> Iterator[Drift]:
    return StoredHistory(actor.store, actor.project_id, panel).drifts(panel)


def _chained(digest: bytes, drift: Drift) -> bytes:
    facts = f"{drift.legacy_id} {drift.source_digest} {drift.task.revision}"
    return hashlib.sha256(digest + facts.encode()).digest()


def _to_take(drift: Drift, *, shell: bool) -> Drift | None:
    """Of a row that may not be taken, a disabling still is: it starts nothing."""
    if drift.obstacle is None or (shell and drift.needs_shell):
        return drift
    if drift.disables:
        return drift._replace(edits={"enabled": False}, source_digest=None)
    return None


def _described(drift: Drift) -> PanelEdit:
    fields, own = drift.fields, drift.own_fields
    return PanelEdit(
        id=drift.legacy_id,
        name=drift.task.definition.name,
        deleted=drift.source_digest is None,
        fields=fields,
        replaces=[name for name in own if name in fields],
        keeps=[name for name in own if name not in drift.edits],
        obstacle=drift.obstacle,
        needs_shell=drift.needs_shell,
    )


def _write(actor: Actor, drift: Drift, timezone: str) -> None:
    """An edit that was made by hand too is noted all the same, so that it is taken only once."""
    task_id, merged = legacy_task_id(drift.legacy_id), drift.merged()
    digests = merged.digests()
    triggers = drift.task.triggers
    if merged.schedules != drift.task.definition.schedules:
        wanted = [TriggerSpec("cron" if text else "boot", text) for text in merged.schedules]
        triggers = planned_triggers(actor, task_id, wanted, first_timezone=timezone)
    actor.store.call("put_task", task_id=task_id, **drift.task.revised(merged, triggers))
    actor.store.call(
        "follow_row",
        task_id=task_id,
        source_digest=bytes.fromhex(drift.source_digest) if drift.source_digest else None,
        field_digests_json=canonical_json(
            drift.known | {name: digests[name] for name in drift.edits}
        ),
        is_gone=merged.archived,
    )

"""Account for every row of a panel: is it in the store, and is it the same there?"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cronledger.adoption.fencing import fenced
from cronledger.adoption.review.dispositions import (
    ALREADY_ADOPTED,
    CHANGED,
    ID_REUSED,
    SKIP,
    Finding,
    findings,
)
from cronledger.adoption.tasks.drift import ARCHIVED_HERE
from cronledger.adoption.tasks.history import StoredHistory
from cronledger.keys.secret_store import SecretStore
from cronledger.model.environment import Bundle, EnvRow
from cronledger.model.progress import Progress, unwatched
from cronledger.panel.reader import Panel
from cronledger.panel.source import PanelLocation
from cronledger.store.policy import Actor, authorize

EQUAL, SKIPPED = "equal", "skipped"
_STATE_OF_EARLIER = {ALREADY_ADOPTED: EQUAL, CHANGED: "changed"}


class ComparedRow(NamedTuple):
    kind: str
    id: int
    name: str | None
    state: str  # equal, skipped, changed, new or vanished
    why: str | None = None


@dataclass
class Comparison:
    counts: dict[str, Counter[str]] = field(default_factory=dict)
    rows: list[ComparedRow] = field(default_factory=list)  # all but the equal ones
    task_fields: dict[int, tuple[str, ...]] = field(default_factory=dict)  # that differ, by id

    def fields_of(self, account: ComparedRow) -> tuple[str, ...]:
        return self.task_fields.get(account.id, ()) if account.kind == "task" else ()

    @property
    def differences(self) -> int:
        return sum(row.state != SKIPPED for row in self.rows)


def compare(actor: Actor, secret_store: SecretStore, panel: Panel) -> Comparison:
    authorize(actor, "env.read")
    environment = actor.store.call("environment", project_id=actor.project_id)
    bundle, result = secret_store.open(environment["secret_ref"]), Comparison()
    history = StoredHistory(actor.store, actor.project_id, panel)
    for accounts in (
        _tasks(panel, history, result.task_fields),
        compare_envs(panel.envs(), bundle),
    ):
        for account in accounts:
            result.counts.setdefault(account.kind, Counter())[account.state] += 1
            if account.state != EQUAL:
                result.rows.append(account)
    return result


def compare_source(
    actor: Actor, secret_store: SecretStore, source: PanelLocation, progress: Progress = unwatched
) -> Comparison:
    with fenced(actor.store, source, progress) as panel:
        return compare(actor, secret_store, panel)


def _state_of_task(finding: Finding, history: StoredHistory) -> tuple[str, str | None]:
    """With the reason, if there is one."""
    if earlier := finding.earlier:
        if earlier.is_archived:
            return SKIPPED, ARCHIVED_HERE
        if earlier.code == ID_REUSED and history.is_settled(finding.row.id):
            return SKIPPED, ID_REUSED
        if "enabled" in earlier.fields and finding.row.is_disabled:
            return "changed", "disabled_in_panel"
        return _STATE_OF_EARLIER.get(earlier.code, "new"), None
    if finding.adoption and finding.row.id > history.last_reviewed_id:
        return "new", None
    if finding.suggestion(accept_shell=False) == SKIP:
        return SKIPPED, finding.obstacle()[0]
    return SKIPPED, "left_out_in_review"


def _tasks(
    panel: Panel, history: StoredHistory, fields: dict[int, tuple[str, ...]]
) -> Iterator[ComparedRow]:
    panel.maps_subscriptions = history.has_subscriptions
    for finding in findings(panel, history.timezone or panel.timezone().key, history):
        state, why = _state_of_task(finding, history)
        if finding.earlier and finding.earlier.fields:
            fields[finding.row.id] = finding.earlier.fields
        yield ComparedRow("task", finding.row.id, finding.assessment.name, state, why)
    for legacy_id in history.vanished():
        yield ComparedRow("task", legacy_id, None, "vanished")
    for each in panel.mapped_subscriptions():
        state = _STATE_OF_EARLIER.get(history.of_subscription(each) or "", "new")
        yield ComparedRow("subscription", each.id, each.name, state)


def compare_envs(panel_rows: list[EnvRow], bundle: Bundle) -> Iterator[ComparedRow]:
    stored = {row.origin: row for row in bundle.rows if row.origin}
    place_in_panel, place_here = _places(panel_rows), _places(bundle.rows)
    for row in panel_rows:
        kept = stored.pop(row.origin, None) if row.origin else None
        has_moved = place_in_panel.get(row.origin) != place_here.get(row.origin)
        if kept is None:
            yield ComparedRow("env", row.id, row.name, "new")
        elif kept.skipped:
            yield ComparedRow("env", row.id, row.name, SKIPPED, "left_out_in_review")
        elif has_moved or kept._replace(id=row.id) != row:
            yield ComparedRow("env", row.id, row.name, "changed")
        else:
            yield ComparedRow("env", row.id, row.name, EQUAL)
    for origin, row in stored.items():
        if row.enabled:
            yield ComparedRow("env", origin[0], row.name, "vanished")


def _places(rows: list[EnvRow]) -> dict[object, int]:
    """The order of a variable's accounts is part of its value."""
    counts: Counter[str | None] = Counter()
    places: dict[object, int] = {}
    for row in rows:
        if row.is_active:
            counts[row.name] += 1
            places[row.origin] = counts[row.name]
    return places

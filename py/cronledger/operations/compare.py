"""Account for every row of a panel: is it in the store, and is it the same there?"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cronledger.adoption.history import StoredHistory
from cronledger.keys.vault import Vault
from cronledger.legacy.panel import Panel
from cronledger.model.environment import Bundle, EnvRow
from cronledger.review.dispositions import ALREADY_ADOPTED, CHANGED, SKIP, findings
from cronledger.store.policy import Actor, authorize

EQUAL, SKIPPED = "equal", "skipped"
_STATE_OF_EARLIER = {ALREADY_ADOPTED: EQUAL, CHANGED: "changed"}


class Account(NamedTuple):
    kind: str
    id: int
    name: str | None
    state: str  # equal, skipped, changed, new or vanished
    why: str | None = None


@dataclass
class Comparison:
    counts: dict[str, Counter[str]] = field(default_factory=dict)
    rows: list[Account] = field(default_factory=list)  # all but the equal ones

    @property
    def differences(self) -> int:
        return sum(row.state != SKIPPED for row in self.rows)


def compare(actor: Actor, vault: Vault, panel: Panel) -> Comparison:
    authorize(actor, "env.read")
    environment = actor.store.call("environment", project_id=actor.project_id)
    bundle, result = vault.open(environment["secret_ref"]), Comparison()
    history = StoredHistory(actor.store, actor.project_id, panel)
    for accounts in (_tasks(panel, history), _envs(panel.envs(), bundle)):
        for account in accounts:
            result.counts.setdefault(account.kind, Counter())[account.state] += 1
            if account.state != EQUAL:
                result.rows.append(account)
    return result


def _tasks(panel: Panel, history: StoredHistory) -> Iterator[Account]:
    panel.maps_subscriptions = history.has_subscriptions
    for finding in findings(panel, history.timezone or panel.timezone().key, history):
        row = ("task", finding.row.id, finding.assessment.name)
        if finding.earlier and finding.earlier.code == CHANGED and finding.row.is_disabled:
            yield Account(*row, "changed", "disabled_in_panel")
        elif finding.earlier:
            yield Account(*row, _STATE_OF_EARLIER.get(finding.earlier.code, "new"))
        elif finding.adoption and finding.row.id > history.last_reviewed_id:
            yield Account(*row, "new")
        elif finding.suggestion(accept_shell=False) == SKIP:
            yield Account(*row, SKIPPED, finding.obstacle()[0])
        else:
            yield Account(*row, SKIPPED, "left_out_in_review")
    for legacy_id in history.vanished():
        yield Account("task", legacy_id, None, "vanished")
    for each in panel.mapped_subscriptions():
        state = _STATE_OF_EARLIER.get(history.of_subscription(each) or "", "new")
        yield Account("subscription", each.id, each.name, state)


def _envs(panel_rows: list[EnvRow], bundle: Bundle) -> Iterator[Account]:
    stored = {row.origin: row for row in bundle.rows if row.origin}
    places = (_places(panel_rows), _places(bundle.rows))
    for row in panel_rows:
        kept, named = stored.pop(row.origin or (0, None), None), ("env", row.id, row.name)
        if kept is None:
            yield Account(*named, "new")
        elif kept.skipped:
            yield Account(*named, SKIPPED, "left_out_in_review")
        elif (
            kept._replace(id=row.id) == row and len({each.get(row.origin) for each in places}) == 1
        ):
            yield Account(*named, EQUAL)
        else:
            yield Account(*named, "changed")
    for origin, row in stored.items():
        if row.enabled:
            yield Account("env", origin[0], row.name, "vanished")


def _places(rows: list[EnvRow]) -> dict[object, int]:
    """The order of a variable's accounts is part of its value."""
    counts: Counter[str | None] = Counter()
    places: dict[object, int] = {}
    for row in rows:
        if row.is_active:
            counts[row.name] += 1
            places[row.origin] = counts[row.name]
    return places

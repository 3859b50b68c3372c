"""The totals of a review. Every row is counted once."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cronledger.adoption.review.dispositions import (
    ADOPT_SHELL,
    ALREADY_ADOPTED,
    CHANGED,
    SKIP,
    DecidedRow,
    Finding,
    History,
    findings,
)
from cronledger.model.scripts import lacks_its_script
from cronledger.panel.classify import AWAITS_CONSENT, CLASS_OF_REASON, NEEDS_SHELL
from cronledger.panel.left_behind import left_behind
from cronledger.panel.reader import Panel

EXAMPLES_KEPT = 50


class Example(NamedTuple):
    legacy_id: int
    name: str
    detail: str


@dataclass
class Tally:
    """Rows by a code, with the first few of each."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: defaultdict[str, list[Example]] = field(default_factory=lambda: defaultdict(list))

    def add(self, finding: Finding, code: str, detail: str = "") -> None:
        self.counts[code] += 1
        if self.counts[code] <= EXAMPLES_KEPT:
            self.examples[code].append(Example(finding.row.id, finding.assessment.name, detail))


@dataclass(frozen=True)
class Choices:
    """What the reviewer asked for."""

    timezone: str | None = None
    accept_shell: bool = False
    map_subscriptions: bool = False
    scripts: Path | None = None
    coming_scripts: frozenset[str] = frozenset()  # those that will be unpacked there
    take_ql: bool = False


@dataclass
class Summary:
    choices: Choices
    timezone: str
    rows: int = 0
    tasks: int = 0
    shell_tasks: int = 0
    triggers: int = 0
    subscriptions: int = 0
    triggers_adopted_before: int = 0
    scripts_missing: int = 0
    awaiting_ql: int = 0
    earlier_timezone: str | None = None
    skipped: Tally = field(default_factory=Tally)
    notices: Tally = field(default_factory=Tally)
    vanished: list[int] = field(default_factory=list)
    changed_subscriptions: list[str] = field(default_factory=list)
    left_behind: dict[str, str] = field(default_factory=dict)

    def add(self, finding: Finding, decided: DecidedRow) -> None:
        self.rows += 1
        if decided.disposition == SKIP:
            code, detail = finding.obstacle()
            self.skipped.add(finding, code, detail)
            if detail == AWAITS_CONSENT:
                self.awaiting_ql += 1
            if finding.earlier:
                self.triggers_adopted_before += finding.earlier.triggers
        else:
            self.tasks += 1
            if decided.disposition == ADOPT_SHELL:
                self.shell_tasks += 1
            self.triggers += decided.trigger_count
            for notice in finding.notices:
                self.notices.add(finding, notice)
        candidate = finding.assessment.candidate
        is_ours = decided.disposition != SKIP or finding.earlier is not None
        scripts, coming = self.choices.scripts, self.choices.coming_scripts
        if is_ours and candidate and lacks_its_script(candidate.spec, scripts, coming):
            self.scripts_missing += 1

    @property
    def adopted_before(self) -> int:
        return self.skipped.counts[ALREADY_ADOPTED] + self.skipped.counts[CHANGED]

    @property
    def awaiting_shell(self) -> int:
        """The skipped rows that --accept-shell would bring along."""
        counts = self.skipped.counts
        return sum(counts[code] for code in counts if CLASS_OF_REASON.get(code) == NEEDS_SHELL)

    @property
    def awaiting_mapping(self) -> int:
        return self.skipped.counts["subscription_binding_requires_mapping"]


def review(
    panel: Panel, choices: Choices, history: History, note: Callable[[Finding, DecidedRow], object]
) -> Summary:
    """Suggest a decision for each row, in one pass."""
    panel.maps_subscriptions, panel.takes_ql = choices.map_subscriptions, choices.take_ql
    summary = Summary(
        choices,
        panel.timezone(choices.timezone or history.timezone).key,
        earlier_timezone=history.timezone,
    )
    for finding in findings(panel, summary.timezone, history):
        decided = finding.decide(finding.suggestion(accept_shell=choices.accept_shell))
        summary.add(finding, decided)
        note(finding, decided)
    for subscription in panel.mapped_subscriptions():
        earlier = history.of_subscription(subscription)
        if earlier is None:
            summary.subscriptions += 1
        elif earlier == CHANGED:
            summary.changed_subscriptions.append(subscription.name)
    summary.vanished, summary.left_behind = history.vanished(), left_behind(panel, choices.scripts)
    return summary

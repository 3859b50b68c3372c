"""The totals of a review. Every row is counted once."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from cronledger.legacy.classify import CLASS_OF_REASON, NEEDS_SHELL
from cronledger.review.dispositions import (
    ADOPT_SHELL,
    ALREADY_ADOPTED,
    SKIP,
    DecidedRow,
    Finding,
)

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


@dataclass
class Summary:
    timezone: str
    rows: int = 0
    tasks: int = 0
    shell_tasks: int = 0
    triggers: int = 0
    triggers_adopted_before: int = 0
    skipped: Tally = field(default_factory=Tally)
    notices: Tally = field(default_factory=Tally)

    def add(self, finding: Finding, decided: DecidedRow) -> None:
        self.rows += 1
        if decided.disposition == SKIP:
            self.skipped.add(finding, *finding.obstacle())
            self.triggers_adopted_before += finding.triggers_adopted or 0
            return
        self.tasks += 1
        self.shell_tasks += decided.disposition == ADOPT_SHELL
        self.triggers += decided.trigger_count
        for notice in finding.notices:
            self.notices.add(finding, notice)

    @property
    def adopted_before(self) -> int:
        return self.skipped.counts[ALREADY_ADOPTED]

    @property
    def awaiting_shell(self) -> int:
        """The skipped rows that --accept-shell would bring along."""
        counts = self.skipped.counts
        return sum(counts[code] for code in counts if CLASS_OF_REASON.get(code) == NEEDS_SHELL)

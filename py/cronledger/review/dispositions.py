"""What may be decided about a row, and what we suggest."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from cronledger.legacy.classify import LOSSLESS, NEEDS_SHELL, Assessment, classify
from cronledger.legacy.notices import DOWNLOADS_AND_RUNS, notices
from cronledger.legacy.panel import Crontab, Panel

ADOPT = "adopt"
ADOPT_SHELL = "adopt_shell_compatibility"
SKIP = "skip"
DISPOSITIONS = (ADOPT, ADOPT_SHELL, SKIP)

# Any row may be skipped. These classes may also be adopted, each by its own word.
ADOPTION_OF_CLASS = {LOSSLESS: ADOPT, NEEDS_SHELL: ADOPT_SHELL}
ALREADY_ADOPTED = "already_adopted"

# Given a chunk of rows, those that an earlier batch took: the id, and the triggers it got.
History = Callable[[list[Crontab]], Mapping[int, int]]


def no_history(rows: list[Crontab]) -> Mapping[int, int]:
    return {}


class DecidedRow(NamedTuple):
    legacy_id: int
    row_class: str
    disposition: str
    trigger_count: int
    source_digest: str

    def to_line(self) -> bytes:
        legacy_id, row_class, disposition, trigger_count, source_digest = self
        return f"{legacy_id} {row_class} {disposition} {trigger_count} {source_digest}\n".encode()

    @classmethod
    def from_line(cls, line: bytes) -> "DecidedRow":
        legacy_id, row_class, disposition, trigger_count, source_digest = line.decode().split()
        return cls(int(legacy_id), row_class, disposition, int(trigger_count), source_digest)


class Finding(NamedTuple):
    """All that a review knows of a row."""

    row: Crontab
    assessment: Assessment
    notices: list[str]
    triggers_adopted: int | None  # by an earlier batch

    @property
    def adoption(self) -> str | None:
        """The word that adopts this row, if one does."""
        if self.triggers_adopted is not None:
            return None
        return ADOPTION_OF_CLASS.get(self.assessment.row_class)

    def suggestion(self, *, accept_shell: bool) -> str:
        adoption = self.adoption
        if DOWNLOADS_AND_RUNS in self.notices or (adoption == ADOPT_SHELL and not accept_shell):
            return SKIP
        return adoption or SKIP

    def obstacle(self) -> tuple[str, str]:
        """The code and the detail that weigh most against adopting a row that has any."""
        if self.triggers_adopted is not None:
            return ALREADY_ADOPTED, ""
        if self.adoption and DOWNLOADS_AND_RUNS in self.notices:
            return DOWNLOADS_AND_RUNS, ""
        return next(iter(self.assessment.reasons.items()))

    def decide(self, disposition: str) -> DecidedRow:
        trigger_count = 0 if disposition == SKIP else len(self.assessment.triggers)
        row_class = self.assessment.row_class
        return DecidedRow(self.row.id, row_class, disposition, trigger_count, self.row.digest())


def findings(panel: Panel, timezone: str, history: History = no_history) -> Iterator[Finding]:
    for chunk in panel.chunks("Reviewing"):
        adopted = history(chunk)
        for row in chunk:
            assessment = classify(row, timezone)
            yield Finding(row, assessment, notices(row, assessment), adopted.get(row.id))

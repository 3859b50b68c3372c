"""What may be decided about a row, and what we suggest."""

from collections.abc import Iterator
from typing import NamedTuple

from cronledger.model.shell.downloads import DOWNLOADS_AND_RUNS
from cronledger.panel.classify import LOSSLESS, NEEDS_SHELL, Assessment, classify
from cronledger.panel.notices import notices
from cronledger.panel.reader import Crontab, Panel
from cronledger.panel.subscriptions import PanelSubscription

ADOPT = "adopt"
ADOPT_SHELL = "adopt_shell_compatibility"
SKIP = "skip"
DISPOSITIONS = (ADOPT, ADOPT_SHELL, SKIP)

# Any row may be skipped. These classes may also be adopted, each by its own word.
ADOPTION_OF_CLASS = {LOSSLESS: ADOPT, NEEDS_SHELL: ADOPT_SHELL}
ALREADY_ADOPTED, CHANGED, ID_REUSED = "already_adopted", "changed_since_adoption", "id_reused"


class Earlier(NamedTuple):
    """An earlier batch took a row with this id, so it can only be skipped."""

    code: str
    triggers: int
    fields: tuple[str, ...] = ()  # that the panel has changed, and the store lacks
    is_archived: bool = False  # by the owner, so that no edit is taken


class History:
    """What earlier batches took. This one knows of none."""

    timezone: str | None = None

    def of_rows(self, rows: list[Crontab]) -> dict[int, Earlier]:
        return {}

    def of_subscription(self, subscription: PanelSubscription) -> str | None:
        return None

    def vanished(self) -> list[int]:
        """The adopted ids that of_rows() has not met."""
        return []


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
    earlier: Earlier | None

    @property
    def adoption(self) -> str | None:
        """The word that adopts this row, if one does."""
        if self.earlier:
            return None
        return ADOPTION_OF_CLASS.get(self.assessment.row_class)

    def suggestion(self, *, accept_shell: bool) -> str:
        adoption = self.adoption
        if DOWNLOADS_AND_RUNS in self.notices or (adoption == ADOPT_SHELL and not accept_shell):
            return SKIP
        return adoption or SKIP

    def obstacle(self) -> tuple[str, str]:
        """The code and the detail that weigh most against adopting a row that has any."""
        if self.earlier:
            fields = ", ".join(self.earlier.fields)
            return (
                self.earlier.code,
                f"{fields} (archived here)" if self.earlier.is_archived else fields,
            )
        if self.adoption and DOWNLOADS_AND_RUNS in self.notices:
            return DOWNLOADS_AND_RUNS, ""
        return next(iter(self.assessment.reasons.items()))

    def decide(self, disposition: str) -> DecidedRow:
        trigger_count = 0 if disposition == SKIP else len(self.assessment.triggers)
        row_class = self.assessment.row_class
        return DecidedRow(self.row.id, row_class, disposition, trigger_count, self.row.digest())


def findings(panel: Panel, timezone: str, history: History) -> Iterator[Finding]:
    mapped = panel.maps_subscriptions
    subscription_ids = {each.id for each in panel.subscriptions()}
    for chunk in panel.chunks("Reviewing"):
        earlier = history.of_rows(chunk)
        for row in chunk:
            assessment = classify(row, timezone, mapped, panel.takes_ql)
            noticed = notices(row, assessment)
            if mapped and row.sub_id and row.sub_id not in subscription_ids:
                noticed.append("subscription_gone")
            yield Finding(row, assessment, noticed, earlier.get(row.id))

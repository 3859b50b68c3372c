"""The review sheet: a header that pins the panel, then a line for each row."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cronledger.adoption.review.dispositions import (
    DISPOSITIONS,
    SKIP,
    DecidedRow,
    Finding,
    History,
    findings,
)
from cronledger.adoption.review.sheet_lines import read_lines
from cronledger.adoption.review.summary import Choices, Summary, review
from cronledger.keys.private_files import create_private
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.text import printable
from cronledger.model.units.timezones import timezone_named
from cronledger.panel.reader import Panel

_FORMAT = "cronledger/review-sheet@v1"
_HEADER = """\
# sheet: {format}
# project: {project}
# timezone: {timezone}
# inventory: {inventory}
# subscriptions: {subscriptions}
#
# Change the first word of a line to decide that row. Leave the lines above as they are.
#
#   adopt                      for a lossless row
#   adopt_shell_compatibility  for a row that needs a shell: it will run under bash
#   skip                       for any row: it stays behind
#
# Then run: cronledger sign SHEET SOURCE -o DECISION

"""
_FINGERPRINT_LENGTH = 8


def write_sheet(
    path: Path, panel: Panel, project_id: str, choices: Choices, history: History
) -> Summary:
    panel.maps_subscriptions = choices.map_subscriptions
    pinned = {
        "project": project_id,
        "timezone": panel.timezone(choices.timezone or history.timezone).key,
        "inventory": panel.inventory_digest(),
        "subscriptions": "mapped" if choices.map_subscriptions else "unmapped",
    }
    with create_private(path) as file:
        file.write(_HEADER.format(format=_FORMAT, **pinned).encode())

        def write_line(finding: Finding, decided: DecidedRow) -> None:
            file.write(_line(finding, decided).encode())

        return review(panel, choices, history, write_line)


def _line(finding: Finding, decided: DecidedRow) -> str:
    earlier = [finding.earlier.code] if finding.earlier else []
    codes = ", ".join([*earlier, *finding.assessment.reasons, *finding.notices])
    comment = printable(finding.assessment.name) + (f" ({codes})" if codes else "")
    # The fingerprint lets `sign` say which row changed. Only the inventory decides that one did.
    fingerprint = decided.source_digest[:_FINGERPRINT_LENGTH]
    return f"{decided.disposition:<5} {decided.legacy_id:<4} # {comment} [{fingerprint}]\n"


@dataclass
class Sheet:
    project_id: str
    timezone: str
    inventory_digest: str
    maps_subscriptions: bool
    dispositions: dict[int, str]
    fingerprints: dict[int, str]

    def decided_rows(self, panel: Panel, history: History) -> Iterator[DecidedRow]:
        """The panel's rows, each with the one decision that the sheet gives it."""
        if panel.inventory_digest() != self.inventory_digest:
            raise self._change_in(panel)
        undecided = dict(self.dispositions)
        for finding in findings(panel, self.timezone, history):
            disposition = undecided.pop(finding.row.id, None)
            if disposition is None:
                raise Refusal("sheet_decision_missing", row=finding.row.id)
            if disposition not in (SKIP, finding.adoption):
                raise _forbidden(finding, disposition)
            yield finding.decide(disposition)
        if undecided:
            raise Refusal("sheet_row_unknown", row=min(undecided))

    def _change_in(self, panel: Panel) -> Refusal:
        unseen, changes, unchanged = set(self.dispositions), {}, 0
        for row_id, source_digest in panel.digests():
            if row_id not in unseen:
                changes[row_id] = Phrase("row_added")
            elif source_digest.startswith(self.fingerprints.get(row_id, "")):
                unchanged += 1
            else:
                changes[row_id] = Phrase("row_edited")
            unseen.discard(row_id)
        changes |= dict.fromkeys(unseen, Phrase("row_removed"))
        if not changes and self.maps_subscriptions:
            return Refusal("subscriptions_changed")
        if not changes or (not unchanged and len(changes) > 1):
            return Refusal("sheet_of_other_source")
        return Refusal("source_changed", row=min(changes), change=changes[min(changes)])


def _forbidden(finding: Finding, disposition: str) -> Refusal:
    assessment = finding.assessment
    if finding.earlier:
        why = finding.earlier.code
    elif assessment.reasons:
        why = f"{assessment.row_class} ({', '.join(assessment.reasons)})"
    else:
        why = assessment.row_class
    skip = f"`{SKIP}`"
    return Refusal(
        "sheet_decision_forbidden",
        row=finding.row.id,
        why=why,
        disposition=disposition,
        allowed=Phrase("either", one=f"`{finding.adoption}`", other=skip)
        if finding.adoption
        else skip,
    )


def read_sheet(path: Path) -> Sheet:
    fields = ("project", "timezone", "inventory", "subscriptions")
    header, dispositions, fingerprints = read_lines(path, _FORMAT, fields, DISPOSITIONS)
    return Sheet(
        project_id=header["project"],
        timezone=timezone_named(header["timezone"]).key,
        inventory_digest=header["inventory"],
        maps_subscriptions=header["subscriptions"] == "mapped",
        dispositions=dispositions,
        fingerprints=fingerprints,
    )

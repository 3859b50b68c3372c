"""The signed decision about a panel's tasks."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeVar

from cronledger.adoption.review.dispositions import ADOPTION_OF_CLASS, SKIP, DecidedRow
from cronledger.adoption.review.signed_file import SignedFile, Terms, write_signed
from cronledger.keys.keyring import Keyring
from cronledger.model.canonical import canonical_json, digest, domain
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.panel.reader import Inventory, Panel
from cronledger.panel.subscriptions import PanelSubscription

_Row = TypeVar("_Row", bound=tuple[Any, ...])
_PURPOSE = "task-decision"
_PERMITTED_PAIRS = [rf"\w+ {SKIP}"] + [
    f"{row_class} {adoption}" for row_class, adoption in ADOPTION_OF_CLASS.items()
]
_PERMITTED_LINE = re.compile(rf"-?\d+ (?:{'|'.join(_PERMITTED_PAIRS)}) ".encode())


class Receipt:
    """The counts and digests of the rows that pass through it."""

    def __init__(self, timezone: str, subscriptions: list[PanelSubscription]) -> None:
        self._timezone, self._subscriptions = timezone, subscriptions
        self._inventory = Inventory()
        self._decision_set = hashlib.sha256(domain("decision-set"))
        self.rows = self.tasks = self.triggers = 0

    def add(self, decided: DecidedRow) -> bytes:
        line = decided.to_line()
        self._inventory.add(decided.source_digest)
        self._decision_set.update(line)
        self.rows += 1
        if decided.disposition != SKIP:
            self.tasks += 1
        self.triggers += decided.trigger_count
        return line

    def to_document(self) -> dict[str, object]:
        inventory = self._inventory.hexdigest(self._subscriptions)
        return {
            "planDigest": digest("task-plan", inventory, self._timezone).hex(),
            "inventoryDigest": inventory,
            "decisionSetDigest": self._decision_set.hexdigest(),
            "rowCount": self.rows,
            "taskCount": self.tasks,
            "triggerCount": self.triggers,
            "skippedCount": self.rows - self.tasks,
        }


def write_decision(
    path: Path,
    keyring: Keyring,
    terms: Terms,
    timezone: str,
    rows: Iterable[DecidedRow],
    subscriptions: list[PanelSubscription] | None,
    take_ql: bool = False,
) -> Receipt:
    """The subscriptions are None unless they are mapped."""
    receipt = Receipt(timezone, subscriptions or [])
    header = {"timezone": timezone, "mapSubscriptions": subscriptions is not None}
    if take_ql:
        header["takeQl"] = True
    lines = map(receipt.add, rows)
    write_signed(path, keyring.active(), _PURPOSE, terms, header, lines, receipt.to_document)
    return receipt


class Decision(SignedFile):
    def __init__(self, path: Path, keyring: Keyring) -> None:
        super().__init__(path, keyring, _PURPOSE)
        self.timezone: str = self.header["timezone"]

    def check(self, panel: Panel) -> None:
        """Refuse unless the panel is the reviewed one, and each disposition fits its class."""
        panel.maps_subscriptions = self.header["mapSubscriptions"]
        panel.takes_ql = self.header.get("takeQl", False)
        if panel.inventory_digest() != self.receipt["inventoryDigest"]:
            for (row_id, source_digest), decided in self.beside(panel.digests()):
                if source_digest != decided.source_digest:
                    raise self._changed(row_id, Phrase("row_edited"))
            raise Refusal("subscriptions_changed")
        for line in self.body():
            if not _PERMITTED_LINE.match(line):
                self.confirm()
                raise Refusal("decision_forbidden", row=DecidedRow.from_line(line).legacy_id)

    def beside(self, rows: Iterable[_Row]) -> Iterator[tuple[_Row, DecidedRow]]:
        """Rows that begin with their id, and their decisions, in lockstep."""
        for row, decided in zip_longest(rows, self._decided_rows()):
            if row is None or (decided is not None and decided.legacy_id < row[0]):
                assert decided
                raise self._changed(decided.legacy_id, Phrase("row_removed"))
            if decided is None or row[0] < decided.legacy_id:
                raise self._changed(row[0], Phrase("row_added"))
            yield row, decided

    def _changed(self, row_id: int, change: Phrase) -> Refusal:
        self.confirm()  # it may be this file that changed
        return Refusal("source_changed", row=row_id, change=change)

    def ledger_facts(self) -> dict[str, object]:
        """What the ledger keeps of a checked decision."""
        receipt = self.receipt
        return {
            "decision_id": self.terms.decision_id,
            "project_id": self.terms.project_id,
            "profile": self.terms.profile,
            "plan_digest": bytes.fromhex(receipt["planDigest"]),
            "inventory_digest": bytes.fromhex(receipt["inventoryDigest"]),
            "decision_set_digest": bytes.fromhex(receipt["decisionSetDigest"]),
            "receipt_digest": digest(
                "receipt", canonical_json(self.header), canonical_json(receipt)
            ),
            "authorization_file_digest": self.digest,
            "row_count": receipt["rowCount"],
            "task_count": receipt["taskCount"],
            "trigger_count": receipt["triggerCount"],
            "skipped_count": receipt["skippedCount"],
        }

    def _decided_rows(self) -> Iterator[DecidedRow]:
        try:
            yield from map(DecidedRow.from_line, self.body())
        except ValueError:
            self.confirm()
            raise Refusal("decision_malformed") from None

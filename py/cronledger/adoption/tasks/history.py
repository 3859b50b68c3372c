"""What earlier batches took from a panel."""

from collections import defaultdict
from collections.abc import Iterator

from cronledger.adoption.review.dispositions import (
    ALREADY_ADOPTED,
    CHANGED,
    ID_REUSED,
    Earlier,
    History,
)
from cronledger.adoption.subscription_ids import moved_ids
from cronledger.adoption.tasks.drift import ARCHIVED_HERE, Drift, drift_of_lost_row, drift_of_row
from cronledger.model.canonical import canonical_json
from cronledger.panel.reader import Crontab, Panel
from cronledger.panel.subscriptions import PanelSubscription
from cronledger.store.base import Row, Store

_CHUNK_ROWS = 250


class StoredHistory(History):
    def __init__(self, store: Store, project_id: str, panel: Panel) -> None:
        self._store, self._project_id = store, project_id
        self._seen: set[int] = set()
        ledger = list(store.rows("ledger", project_id=project_id))
        self.last_reviewed_id = max((batch["last_legacy_id"] for batch in ledger), default=0)
        # The same id, born at another time, is another row. With no row in common, so is the panel.
        self._is_same_panel = bool(ledger) and any(
            origin["legacy_created_at"] == row.birth()
            for chunk in panel.chunks("Comparing")
            for row, origin in self._origins(chunk)
        )
        self._subscriptions = {
            row["id"]: row for row in store.rows("subscriptions", project_id=project_id)
        }
        self._moved_ids = moved_ids(store, project_id, panel)
        self.timezone = store.call("adopted_timezone", project_id=project_id).get("timezone")

    def _origins(self, rows: list[Crontab]) -> list[tuple[Crontab, Row]]:
        by_id = {row.id: row for row in rows}
        return [(by_id[each["legacy_id"]], each) for each in self._known(list(by_id))]

    def _known(self, legacy_ids: list[int]) -> list[Row]:
        asked = {"project_id": self._project_id, "legacy_ids": canonical_json(legacy_ids)}
        return list(self._store.rows("adopted_rows", **asked))

    def _ends(self, origins: list[Row]) -> dict[int, list[Row]]:
        """The first and last revisions of each row's task, by the task's key."""
        ends = defaultdict(list)
        if origins:
            keys_json = canonical_json([origin["task_key"] for origin in origins])
            for each in self._store.rows("first_and_last_definitions", task_keys_json=keys_json):
                ends[each["task_key"]].append(each)
        return ends

    def _edited(self, origins: list[tuple[Crontab, Row]]) -> dict[int, Drift]:
        """Of the rows that are still the adopted ones, those that are not as they were taken."""
        same = [(row, each) for row, each in origins if each["legacy_created_at"] == row.birth()]
        self._seen.update(row.id for row, _ in same)
        moved = [(row, each) for row, each in same if each["source_digest"] != row.digest()]
        ends = self._ends([each for _, each in moved])
        return {row.id: drift_of_row(each, ends[each["task_key"]], row) for row, each in moved}

    def of_rows(self, rows: list[Crontab]) -> dict[int, Earlier]:
        if not self._is_same_panel:
            return {}
        found, origins = {}, self._origins(rows)
        edited = self._edited(origins)
        for row, origin in origins:
            triggers, drift = origin["trigger_count"], edited.get(row.id)
            if origin["legacy_created_at"] != row.birth():
                found[row.id] = Earlier(ID_REUSED, 0)
            elif drift and drift.fields:
                is_archived = drift.obstacle == ARCHIVED_HERE
                found[row.id] = Earlier(CHANGED, triggers, tuple(drift.fields), is_archived)
            else:
                found[row.id] = Earlier(ALREADY_ADOPTED, triggers)
        return found

    def drifts(self, panel: Panel) -> Iterator[Drift]:
        """The rows that the panel has edited, and then those that it has lost.

        A panel with no row in common has lost none: it is another panel.
        """
        if not self._is_same_panel:
            return
        for chunk in panel.chunks("Looking for edits"):
            for _, drift in sorted(self._edited(self._origins(chunk)).items()):
                if drift.edits and drift.obstacle != ARCHIVED_HERE:
                    yield drift
        lost = self.vanished()
        for start in range(0, len(lost), _CHUNK_ROWS):
            origins = self._known(lost[start : start + _CHUNK_ROWS])
            ends = self._ends(origins)
            for origin in sorted(origins, key=lambda each: each["legacy_id"]):
                yield drift_of_lost_row(origin, ends[origin["task_key"]])

    def vanished(self) -> list[int]:
        if not self.last_reviewed_id:
            return []
        adopted = self._store.rows("adopted_ids", project_id=self._project_id)
        return [row["legacy_id"] for row in adopted if row["legacy_id"] not in self._seen]

    def is_settled(self, legacy_id: int) -> bool:
        """Whether nothing is left to do about the loss of this adopted row."""
        return all(row["is_gone"] or row["archived"] for row in self._known([legacy_id]))

    def of_subscription(self, subscription: PanelSubscription) -> str | None:
        stored = self._subscriptions.get(self._moved_ids.get(subscription.id, subscription.id))
        if stored is None or stored["legacy_created_at"] != subscription.birth:
            return None
        return ALREADY_ADOPTED if stored["spec_json"] == subscription.spec_json else CHANGED

    @property
    def has_subscriptions(self) -> bool:
        """Whether any came from a panel."""
        return any(row["is_adopted"] for row in self._subscriptions.values())

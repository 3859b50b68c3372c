"""What earlier batches took from a panel."""

from cronledger.legacy.panel import Crontab, Panel
from cronledger.legacy.subscriptions import Subscription
from cronledger.model.canonical import canonical_json
from cronledger.review.dispositions import ALREADY_ADOPTED, CHANGED, ID_REUSED, Earlier, History
from cronledger.store.base import Row, Store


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
        self.timezone = store.call("adopted_timezone", project_id=project_id).get("timezone")

    def _origins(self, rows: list[Crontab]) -> list[tuple[Crontab, Row]]:
        by_id = {row.id: row for row in rows}
        asked = {"project_id": self._project_id, "legacy_ids": canonical_json(list(by_id))}
        return [
            (by_id[each["legacy_id"]], each) for each in self._store.rows("adopted_rows", **asked)
        ]

    def of_rows(self, rows: list[Crontab]) -> dict[int, Earlier]:
        if not self._is_same_panel:
            return {}
        found = {}
        for row, origin in self._origins(rows):
            if origin["legacy_created_at"] != row.birth():
                found[row.id] = Earlier(ID_REUSED, 0)
            else:
                code = ALREADY_ADOPTED if origin["source_digest"] == row.digest() else CHANGED
                found[row.id] = Earlier(code, origin["trigger_count"])
                self._seen.add(row.id)
        return found

    def vanished(self) -> list[int]:
        if not self.last_reviewed_id:
            return []
        adopted = self._store.rows("adopted_ids", project_id=self._project_id)
        return [row["legacy_id"] for row in adopted if row["legacy_id"] not in self._seen]

    def of_subscription(self, subscription: Subscription) -> str | None:
        stored = self._subscriptions.get(subscription.id)
        if stored is None or stored["legacy_created_at"] != subscription.birth:
            return None
        return ALREADY_ADOPTED if stored["spec_json"] == subscription.spec_json else CHANGED

    @property
    def has_subscriptions(self) -> bool:
        return bool(self._subscriptions)

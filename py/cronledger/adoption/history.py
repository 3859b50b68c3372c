"""Which of a panel's rows an earlier batch took."""

from cronledger.legacy.panel import Crontab
from cronledger.model.canonical import canonical_json
from cronledger.review.dispositions import History, no_history
from cronledger.store.base import Store


def history_of(store: Store, project_id: str) -> History:
    def adopted(rows: list[Crontab]) -> dict[int, int]:
        births = {row.id: row.birth() for row in rows}
        found = store.rows(
            "adopted_rows", project_id=project_id, legacy_ids=canonical_json(list(births))
        )
        return {
            origin["legacy_id"]: origin["trigger_count"]
            for origin in found
            # The same id, born at another time, is another panel's row.
            if origin["legacy_created_at"] == births[origin["legacy_id"]]
        }

    return adopted if list(store.rows("ledger", project_id=project_id)) else no_history

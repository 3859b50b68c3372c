"""A panel that runs on our export knows rows that have no origin here to be matched by."""

from cronledger.model.errors.refusal import Refusal
from cronledger.panel.reader import Panel
from cronledger.panel.writer import panel_time
from cronledger.store.base import Row, Store


def require_no_row_of_ours(panel: Panel, store: Store, project_id: str) -> None:
    tasks = _births(list(store.rows("tasks_born_here", project_id=project_id)))
    origins = store.rows("subscription_origins", project_id=project_id)
    subscriptions = _births([each for each in origins if not each["legacy_created_at"]])
    has_our_task = tasks and not tasks.isdisjoint(panel.optional("Crontabs", "crontab_births"))
    if has_our_task or any(
        (each.id, each.birth) in subscriptions for each in panel.subscriptions()
    ):
        raise Refusal("source_is_our_export", project_id=project_id)


def _births(rows: list[Row]) -> set[tuple[int, str]]:
    return {(row["id"], panel_time(row["added_at_ms"])) for row in rows}

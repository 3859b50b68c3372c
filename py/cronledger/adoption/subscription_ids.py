"""The ids that a panel's subscriptions have in a Project which had some of its own first."""

from itertools import count

from cronledger.panel.reader import Panel
from cronledger.store.base import Store

# One step stays below the ids that next_subscription_ids gives after an adoption.
# forget_subscription, in panel_export.sql, knows the step too.
_STEP = 500


def moved_ids(store: Store, project_id: str, panel: Panel) -> dict[int, int]:
    """By the panel's id. One that is not listed stays as it is.

    An id that is taken here moves up in steps, to the first that neither side uses. The
    subscription's time of creation finds it there again, whatever the panel adds or deletes later.
    """
    stored = {row["id"]: row for row in store.rows("subscriptions", project_id=project_id)}
    own = {number for number, row in stored.items() if not row["is_adopted"]}
    births = {each.id: each.birth for each in panel.subscriptions()} if own else {}
    adopted = {number: stored[number]["legacy_created_at"] for number in stored.keys() - own}
    ids: dict[int, int] = {}
    # Downwards, so that of two with one time of creation the higher keeps its own id.
    for theirs in sorted(births.keys() & stored.keys(), reverse=True):
        for ours in range(theirs, max(stored) + 1, _STEP):
            if ours in adopted and adopted[ours] == births[theirs]:
                ids[theirs] = ours
                del adopted[ours]
                break
    # A row may name a subscription that the panel has lost. It must not join one of ours.
    lost = {number for number in own if number <= _STEP}
    taken = own | set(ids.values())
    for theirs in sorted(((births.keys() | lost) & taken) - ids.keys()):
        used = births.keys() | (stored.keys() if theirs in births else own) | set(ids.values())
        ids[theirs] = next(ours for ours in count(theirs + _STEP, _STEP) if ours not in used)
    return {theirs: ours for theirs, ours in ids.items() if theirs != ours}

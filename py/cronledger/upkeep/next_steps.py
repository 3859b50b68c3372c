"""What a newcomer has still to do in a Project."""

from pathlib import Path
from typing import TypedDict

from cronledger.ledger.records import ledger
from cronledger.runtime.context import NodeContext
from cronledger.store.policy import Actor
from cronledger.subscriptions.read import heads
from cronledger.upkeep.plain_copies import known_panels, panel_beside


class Steps(TypedDict):
    channel: bool
    variable: bool
    subscription: bool


def steps_taken(actor: Actor) -> Steps:
    """Says which first steps are done. The caller must be allowed to read the Project."""
    store, project = actor.store, {"project_id": actor.project_id}
    return Steps(
        channel=bool(store.recall("project_sandboxes", **project).get("has_a_channel")),
        variable=bool(store.call("environment", **project).get("secret_ref")),
        subscription=bool(list(heads(actor))),
    )


def panel_to_adopt(actor: Actor, node_context: NodeContext) -> Path | None:
    """Returns the data folder, if a panel lies in it and the Project has adopted none."""
    data = panel_beside(node_context.scripts_of(actor.project_id))
    if not data or known_panels(node_context.home, actor.project_id, None):
        return None
    return None if list(ledger(actor)) else data

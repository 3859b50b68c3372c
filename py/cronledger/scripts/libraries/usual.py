"""The usual libraries: those that a new Project gets, and that `serve` installs by itself."""

import os

from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import give_notice
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize, perform


def give_usual_libraries(creator: Actor) -> None:
    """Lists the usual libraries and orders their installation, unless the environment declines."""
    if os.environ.get("CRONLEDGER_NO_LIBRARIES", "0") not in ("", "0"):
        return
    try:
        perform(creator, "order_usual_libraries", operation="library.install")
    except Refusal as refusal:
        if refusal.code != "only_a_node_admin_lets_code_out":
            raise
        give_notice(f"warning: the usual libraries were not listed. {refusal.sentence}")
    else:
        give_notice("`serve` installs the usual libraries. `cronledger deps list` shows them.")


def library_order(actor: Actor) -> Row:
    """Returns the order with its last `error`, or an empty row if nothing is ordered."""
    authorize(actor, "task.read")
    return actor.store.call("library_order", project_id=actor.project_id)

"""What a monitor asks about a Project."""

from typing import NamedTuple

from cronledger.keys.home import Home
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize
from cronledger.upkeep.nodes import NodeStatus, living_nodes


class Health(NamedTuple):
    figures: Row  # the Project's row of the view project_health
    nodes: list[NodeStatus]


def project_health(actor: Actor, home: Home) -> Health:
    authorize(actor, "metrics.read")
    figures = actor.store.call("project_health", project_id=actor.project_id)
    return Health(figures, living_nodes(actor, home))


def count_faults(actor: Actor) -> int:
    """Of the whole store. It recomputes every digest, as `verify` does."""
    authorize(actor, "metrics.read")
    if actor.store.is_postgres:
        return int(actor.store.call("fault_count")["count"])
    return sum(1 for _ in actor.store.rows("faults"))

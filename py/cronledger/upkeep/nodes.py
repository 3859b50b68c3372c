"""The nodes that are alive."""

from typing import TypedDict, cast

from cronledger.keys.home import Home
from cronledger.runtime.node.node_files import node_files
from cronledger.store.policy import Actor


class NodeStatus(TypedDict):
    node: str
    joined_at_ms: int
    troubles: list[str]


def living_nodes(actor: Actor, home: Home) -> list[NodeStatus]:
    """Lists the living nodes. One of this home is found even while it cannot reach the store."""
    nodes: dict[str, NodeStatus] = {}
    if actor.store.is_postgres:
        for row in actor.store.rows("living_schedulers"):
            nodes[row["node"]] = cast(NodeStatus, row | {"troubles": row["troubles"].split()})
    for file in node_files(home, actor.store):
        name = file.path.name
        # One that is in good health, and is not in the server's list, serves another database.
        is_ours = name in nodes or file.problems or not actor.store.is_postgres
        if file.is_alive and file.joined_at_ms and is_ours:
            nodes[name] = {
                "node": name,
                "joined_at_ms": file.joined_at_ms,
                "troubles": file.problems,
            }
    return list(nodes.values())


def notifications_wait(actor: Actor, home: Home) -> bool:
    """Says whether notifications are queued with no node to send them."""
    is_queued = actor.store.call("any_queued_notification", project_id=actor.project_id)
    return bool(is_queued) and not living_nodes(actor, home)

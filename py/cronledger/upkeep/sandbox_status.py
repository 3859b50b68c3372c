"""What `status` says of the sandboxes on this machine."""

import os
from typing import TypedDict

from cronledger.model.errors.catalog import Phrase, Phrases
from cronledger.runtime.context import NodeContext
from cronledger.runtime.sandbox.probe import Probed, probe
from cronledger.store.policy import Actor

_LAYERS = {
    "landlock": Phrase("by_landlock"),
    "view": Phrase("by_a_view"),
    "own_user": Phrase("by_a_user_id"),
}


class SandboxStatus(TypedDict):
    holds: bool
    layers: list[str]  # of landlock, view and own_user
    gaps: list[str]
    message: str
    trusted: list[str]  # the subscriptions' sandboxes that the owner has turned off


def probe_for(actor: Actor, node_context: NodeContext) -> Probed:
    scripts = node_context.scripts_of(actor.project_id)
    folders = [os.path.realpath(scripts)] if scripts else []
    return probe(folders, store_is_on_a_socket=actor.store.is_on_a_socket)


def phrase_for(found: Probed) -> Phrase:
    if not found["holds"]:
        return Phrase("no_sandbox_holds", cause=found["cause"])
    layers = Phrases([_LAYERS[name] for name in found["layers"]])
    if not found["gaps"]:
        return Phrase("sandboxes_hold", layers=layers)
    gaps = Phrases([Phrase(f"gap_{name}") for name in found["gaps"]])
    return Phrase("sandboxes_hold_in_part", layers=layers, gaps=gaps)


def sandbox_status(actor: Actor, node_context: NodeContext) -> SandboxStatus:
    found = probe_for(actor, node_context)
    trusted = actor.store.rows("trusted_sandboxes", project_id=actor.project_id)
    return SandboxStatus(
        holds=found["holds"],
        layers=found["layers"],
        gaps=found["gaps"],
        message=str(phrase_for(found)),
        trusted=[row["sandbox"] for row in trusted],
    )


def has_sandboxes_here(actor: Actor, node_context: NodeContext) -> bool:
    """Says whether this machine runs a sandbox. With PostgreSQL, it may run nothing at all."""
    scripts, project = node_context.scripts_of(actor.project_id), {"project_id": actor.project_id}
    if actor.store.is_postgres and not (scripts and scripts.is_dir()):
        return False
    if any(not place["is_trusted"] for place in actor.store.rows("sandbox_places", **project)):
        return True
    return bool(actor.store.recall("project_sandboxes", **project).get("is_sandboxed"))

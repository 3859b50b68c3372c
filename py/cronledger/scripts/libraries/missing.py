"""The libraries for which runs have failed. A script chose each name, so it is only offered."""

from typing import TypedDict, cast

from cronledger.runtime.context import NodeContext
from cronledger.runtime.launch.libraries import is_installed
from cronledger.scripts.libraries.install import folder_of
from cronledger.scripts.libraries.names import Kind
from cronledger.store.policy import Actor, authorize

_MOST_WANTED = 50


class MissingLibrary(TypedDict):
    kind: Kind
    package: str
    name: str  # to put on the list, perhaps with a version
    standing: str  # wanted, ordered, listed, or installed since


class WantedLibrary(TypedDict):
    kind: Kind
    package: str
    name: str
    tasks: int  # that lacked it in their last run
    run_id: int  # the newest of those


def missing_library(actor: Actor, node_context: NodeContext, run_id: int) -> MissingLibrary | None:
    authorize(actor, "task.read", f"run {run_id}")
    project_id = actor.project_id
    if not (found := actor.store.call("missing_library", project_id=project_id, run_id=run_id)):
        return None
    if is_installed(folder_of(actor, node_context), found["kind"], found["package"]):
        found["standing"] = "installed"
    return cast(MissingLibrary, found)


def wanted_libraries(actor: Actor) -> list[WantedLibrary]:
    """Lists the libraries that runs have lacked and that are not on the list, the newest first."""
    authorize(actor, "task.read")
    found = actor.store.rows("wanted_libraries", project_id=actor.project_id, most=_MOST_WANTED)
    return cast(list[WantedLibrary], list(found))

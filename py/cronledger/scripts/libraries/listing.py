"""The list of the libraries that a Project's scripts need."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import TypedDict

from cronledger.ledger.undo import find_change
from cronledger.model.errors.refusal import Refusal
from cronledger.scripts.libraries.names import Kind, Library
from cronledger.store.policy import Actor, authorize, performing
from cronledger.store.readiness import writing
from cronledger.store.targets import named


class ListedLibrary(TypedDict):
    kind: Kind
    name: str
    created_by: str
    created_at_ms: int


class _NothingChanged(Exception):
    """Rolls the event back."""


def never_listed(actor: Actor, libraries: list[Library]) -> list[Library]:
    """Keeps the libraries that the Project has never had, so that no removed one comes back."""
    authorize(actor, "task.read")
    known = set(_read(actor, "libraries_ever_listed"))
    packages = {each.identity for each in known}
    # Of several names for one package, only the one that the store would take is ever listed.
    chosen = {each.identity: each for each in libraries}
    chosen |= {each.identity: each for each in libraries if not each.is_bare}
    return [
        each
        for each in chosen.values()
        if each not in known and not (each.is_bare and each.identity in packages)
    ]


def add_libraries(actor: Actor, libraries: Iterable[Library]) -> list[Library]:
    """Adds libraries, and returns those that are new. If none is, no event is kept.

    A name with a version replaces any other of its package.
    """
    return _put(actor, "library.add", libraries)


def remove_libraries(actor: Actor, libraries: list[Library]) -> list[Library]:
    """Takes all of these off the list, or none."""
    try:
        return _put(actor, "library.remove", libraries)
    except Refusal as refusal:
        if refusal.code != "library_is_listed":
            raise
    listed = listed_libraries(actor)
    packages = {each.identity for each in listed}
    unknown = [each for each in libraries if not (each.is_bare and each.identity in packages)]
    names = " ".join(each.name for each in unknown if each not in listed)
    raise Refusal("library_unknown", names=names)


def undo_removal(actor: Actor, event: str) -> None:
    """Lists again what the event removed. It refuses if the list has changed since."""
    authorize(actor, "library.add", event)
    event_id = find_change(actor, event)["event_id"]
    with writing(actor.store):
        # The write comes first, since it takes the Project's lock.
        added = add_libraries(actor, _read(actor, "libraries_of_event", event_id=event_id))
        last_two = list(actor.store.rows("last_two_library_changes", project_id=actor.project_id))
        if not added or last_two[-1]["event_id"] != event_id:
            raise Refusal("libraries_edited_meanwhile")


def listed_libraries(actor: Actor) -> list[Library]:
    """Reads the list. The caller must have asked the policy."""
    return _read(actor, "libraries")


def _put(actor: Actor, operation: str, libraries: Iterable[Library]) -> list[Library]:
    listed = list(libraries)
    authorize(actor, operation, lambda: named(each.name for each in listed))
    asked = json.dumps(listed)
    putting = performing(actor, "put_libraries", operation=operation, libraries_json=asked)
    with suppress(_NothingChanged), putting as event:
        if not (changed := _read(actor, "libraries_of_event", event_id=event["event_id"])):
            raise _NothingChanged
    return changed


def _read(actor: Actor, query: str, **parameters: object) -> list[Library]:
    rows = actor.store.rows(query, project_id=actor.project_id, **parameters)
    return [Library(row["kind"], row["name"]) for row in rows]

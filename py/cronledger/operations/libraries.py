"""The list of the libraries that a Project's scripts need, and installing it."""

import json
import pwd
import subprocess
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from cronledger.model.libraries import Kind, Library
from cronledger.model.refusal import Refusal
from cronledger.runtime.installation import install
from cronledger.runtime.logs import open_log
from cronledger.runtime.runner import Site
from cronledger.store.policy import Actor, authorize, perform, require_allowed, verdict_of
from cronledger.store.readiness import writing

_installers: dict[str, subprocess.Popen[bytes]] = {}  # by Project


class ListedLibrary(TypedDict):
    kind: Kind
    name: str
    created_by: str
    created_at_ms: int


class NamedLibrary(TypedDict):
    kind: Kind
    name: str


class FailedLibrary(NamedLibrary):
    lines: list[str]
    kept: bool  # what an earlier installation brought of it is still in place


class Installed(TypedDict):
    folder: str
    installed: list[NamedLibrary]
    failed: list[FailedLibrary]
    system: list[str]  # listed, and left to the owner


class _NothingChanged(Exception):
    """Rolls the event back."""


def list_libraries(actor: Actor) -> list[ListedLibrary]:
    authorize(actor, "task.read")
    return [
        {
            "kind": row["kind"],
            "name": row["name"],
            "created_by": row["created_by"],
            "created_at_ms": row["created_at_ms"],
        }
        for row in actor.store.rows("libraries", project_id=actor.project_id)
    ]


def never_listed(actor: Actor, libraries: Iterable[Library]) -> list[Library]:
    """Those that the Project has never had, so that a removed one does not come back."""
    authorize(actor, "task.read")
    known = set(_read(actor, "libraries_ever_listed"))
    return [library for library in libraries if library not in known]


def add_libraries(actor: Actor, libraries: Iterable[Library]) -> list[Library]:
    """Returns those that were not on the list. If there are none, no event is kept."""
    return _put(actor, "library.add", libraries)


def remove_libraries(actor: Actor, libraries: list[Library]) -> list[Library]:
    """All of them, or none."""
    try:
        return _put(actor, "library.remove", libraries)
    except Refusal as refusal:
        if refusal.code != "library_is_listed":
            raise
    listed = _read(actor, "libraries")
    names = " ".join(each.name for each in libraries if each not in listed)
    raise Refusal("library_unknown", names=names)


def install_libraries(
    actor: Actor, folder: Path, account: pwd.struct_passwd | None, report: Callable[[str], None]
) -> Installed:
    perform(actor, "begin_library_install")
    listed = _read(actor, "libraries")
    installed, failed = install(folder, listed, account, report)
    return {
        "folder": str(folder),
        "installed": [{"kind": kind, "name": name} for kind, name in installed],
        "failed": [
            {"kind": kind, "name": name, "lines": lines, "kept": is_kept}
            for (kind, name), lines, is_kept in failed
        ],
        "system": [name for kind, name in listed if kind == "system"],
    }


def start_installing(actor: Actor, site: Site) -> None:
    """In a process of its own, since it takes minutes. `installation_log` has what it says."""
    perform(actor, "begin_library_install")
    errand = {"project": actor.project_id, "libraries": _read(actor, "libraries")}
    if site.start_errand and not is_installing(actor):
        path = installation_log(site, actor.project_id)
        path.unlink(missing_ok=True)
        with open_log(path) as log:
            _installers[actor.project_id] = process = site.start_errand(errand, log)
        threading.Thread(target=process.wait, daemon=True).start()


def is_installing(actor: Actor) -> bool:
    """By a process that this one started."""
    process = _installers.get(actor.project_id)
    return process is not None and process.returncode is None


def installation_log(site: Site, project_id: str) -> Path:
    return site.home.path / "logs" / project_id / "libraries.log"


def _put(actor: Actor, operation: str, libraries: Iterable[Library]) -> list[Library]:
    asked = {"operation": operation, "libraries_json": json.dumps(list(libraries))}
    with suppress(_NothingChanged), writing(actor.store):
        verdict = verdict_of(actor, "put_libraries", **asked)
        changed = _read(actor, "libraries_of_event", event_id=verdict["event_id"])
        if verdict["outcome"] == "allowed" and not changed:
            raise _NothingChanged
    require_allowed(verdict)
    return changed


def _read(actor: Actor, query: str, **parameters: object) -> list[Library]:
    rows = actor.store.rows(query, project_id=actor.project_id, **parameters)
    return [Library(row["kind"], row["name"]) for row in rows]

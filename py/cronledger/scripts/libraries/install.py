"""Installing the libraries on a Project's list: by hand, from the console, or on order."""

import threading
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

from cronledger.model.errors.refusal import Refusal, as_refusal
from cronledger.runtime.context import NodeContext
from cronledger.runtime.launch.libraries import libraries_folder
from cronledger.runtime.launch.logs import installation_log, open_log
from cronledger.scripts.libraries import folders
from cronledger.scripts.libraries.folders import Failure, in_place
from cronledger.scripts.libraries.names import Kind, Library
from cronledger.scripts.libraries.progress import CUT_OFF, Progress
from cronledger.settings.installers import installer_variables
from cronledger.store.base import Row
from cronledger.store.policy import Actor, perform

LANGUAGES: tuple[Kind, ...] = ("node", "python")


class Scope(NamedTuple):
    """A language is installed if its list has changed, and otherwise only if this says so."""

    afresh: Sequence[Kind] = ()
    if_failed: Sequence[Kind] = ()


EVERYTHING, WHAT_IS_LACKING = Scope(afresh=LANGUAGES), Scope(if_failed=LANGUAGES)


class _Request(NamedTuple):
    listed: list[Row]
    scope: Scope


# By Project, while a thread works for it: what is to be installed next, if anything.
_next_requests: dict[str, _Request | None] = {}
_running: dict[str, _Request] = {}
_next_requests_lock = threading.Lock()


class NamedLibrary(TypedDict):
    kind: Kind
    name: str


class FailedLibrary(NamedLibrary):
    lines: list[str]
    code: str  # npm_missing, pip_missing, registry_unreachable or library_not_installed
    kept: bool  # what an earlier installation brought of it is still in place


class Installed(TypedDict):
    folder: str
    installed: list[NamedLibrary]
    failed: list[FailedLibrary]
    system: list[str]  # listed, and left to the owner


def install_libraries(
    actor: Actor, node_context: NodeContext, report: Callable[[str], None], scope: Scope
) -> Installed:
    """Installs the list. It waits for an ordered installation, which gives way, and no other."""
    waits = _has_order(actor)
    return install_list(actor, node_context, *_begin(actor, scope), report, waits=waits)


def install_list(
    actor: Actor,
    node_context: NodeContext,
    listed: Iterable[Row],
    scope: Scope,
    report: Callable[[str], None],
    *,
    waits: bool,
) -> Installed:
    """Installs a list that the policy has allowed. Every installation comes through here."""
    folder, account = folder_of(actor, node_context), node_context.run_as
    libraries = [Library(**each) for each in listed]
    progress = Progress(node_context.home, actor.project_id)
    installed, failed, due = list[Library](), list[Failure](), list(LANGUAGES)

    def note_the_rest_as_failed(code: str, *lines: str) -> None:
        for kind in due:
            whole = in_place(folder, kind) - progress.failures().keys()
            rest = (each for each in libraries if each.kind == kind and each not in whole)
            progress.note(kind, [Failure(each, list(lines), code) for each in rest])

    try:
        network = installer_variables(actor, node_context.secret_store_of(actor.store))
        with folders.held(folder, account, report if waits else None), progress.at_work():
            due = due_kinds(folder, progress, libraries, scope)
            note_the_rest_as_failed(CUT_OFF)
            for kind in LANGUAGES:
                if kind not in due:
                    report(f"Nothing has changed for {kind}.")
                    continue
                result = folders.install(folder, kind, libraries, account, report, network)
                progress.note(kind, result.failed)
                installed += result.installed
                failed += result.failed
                due.remove(kind)
    except (Refusal, OSError) as error:
        if (refusal := as_refusal(error)).code != "libraries_busy":
            note_the_rest_as_failed(refusal.code, refusal.sentence, refusal.advice)
        raise
    return {
        "folder": str(folder),
        "installed": [{"kind": kind, "name": name} for kind, name in installed],
        "failed": [
            {"kind": kind, "name": name, "lines": lines, "code": code, "kept": is_kept}
            for (kind, name), lines, code, is_kept in failed
        ],
        "system": [name for kind, name in libraries if kind == "system"],
    }


def folder_of(actor: Actor, node_context: NodeContext) -> Path:
    project_id = actor.project_id
    return libraries_folder(node_context.home, project_id, node_context.scripts_of(project_id))


def due_kinds(
    folder: Path, progress: Progress, libraries: Sequence[Library], scope: Scope
) -> list[Kind]:
    failures, due = progress.failures(), []
    for kind in LANGUAGES:
        failed = {each for each in failures if each.kind == kind}
        is_unfinished = any(failures[each].code == CUT_OFF for each in failed)
        wanted = {each for each in libraries if each.kind == kind}
        has_changed = is_unfinished or wanted != in_place(folder, kind) | failed
        if has_changed or kind in scope.afresh or (failed and kind in scope.if_failed):
            due.append(kind)
    return due


def start_installing(actor: Actor, node_context: NodeContext, scope: Scope) -> str:
    """Installs in a process of its own, as that takes minutes. `installation_log` has its output.

    Returns `begun`, `queued` behind one that is under way, or `needless`.
    """
    assert node_context.start_child_job
    project_id, progress = actor.project_id, Progress(node_context.home, actor.project_id)
    listed, scope = _begin(actor, scope)
    with _next_requests_lock:
        is_busy = is_installing(actor) or progress.is_at_work()
        libraries = [Library(**each) for each in listed]
        if not (is_busy or due_kinds(folder_of(actor, node_context), progress, libraries, scope)):
            return "needless"
        if not is_installing(actor):
            work = (node_context, project_id)
            threading.Thread(target=_install_in_turn, args=work, daemon=True).start()
        elif waiting := _next_requests[project_id]:
            afresh, if_failed = waiting.scope
            scope = Scope([*afresh, *scope.afresh], [*if_failed, *scope.if_failed])
        _next_requests[project_id] = _Request(listed, scope)
    return "queued" if is_busy else "begun"


def is_installing(actor: Actor) -> bool:
    """Says whether this process has started an installation that has not ended."""
    return actor.project_id in _next_requests


def requested_libraries(actor: Actor, node_context: NodeContext) -> list[Library]:
    """Lists the libraries that this process has been asked for, and has yet to install."""
    project_id = actor.project_id
    folder, progress = folder_of(actor, node_context), Progress(node_context.home, project_id)
    libraries = []
    for request in filter(None, (_running.get(project_id), _next_requests.get(project_id))):
        listed = [Library(**each) for each in request.listed]
        # The one that runs tries nothing twice.
        scope = request.scope if request is _next_requests.get(project_id) else Scope()
        due = due_kinds(folder, progress, listed, scope)
        libraries += [each for each in listed if each.kind in due]
    return libraries


def _has_order(actor: Actor) -> bool:
    return bool(actor.store.call("library_order", project_id=actor.project_id))


def _begin(actor: Actor, scope: Scope) -> _Request:
    """Audits an installation. It replaces any order, and so retries what that has failed at."""
    if _has_order(actor):
        scope = scope._replace(if_failed=LANGUAGES)
    perform(actor, "begin_library_install", operation="library.install")
    listed = list(actor.store.rows("libraries_to_install", project_id=actor.project_id))
    return _Request(listed, scope)


def _install_in_turn(node_context: NodeContext, project_id: str) -> None:
    assert node_context.start_child_job
    path = installation_log(node_context.home, project_id)
    while True:
        with _next_requests_lock:
            if not (request := _next_requests[project_id]):
                del _next_requests[project_id]
                return
            _next_requests[project_id], _running[project_id] = None, request
        try:
            path.unlink(missing_ok=True)
            with open_log(path) as log:
                job = {"libraries": request.listed, "scope": request.scope, "is_ordered": False}
                node_context.start_child_job({"project": project_id, **job}, log).wait()
        except OSError:
            del _next_requests[project_id]
            raise
        finally:
            del _running[project_id]

"""Whether each library on the list is installed on this machine, and if not, why."""

import re
from typing import NamedTuple, cast

from cronledger.model.errors.catalog import Phrase
from cronledger.notifications.causes import Cause
from cronledger.runtime.context import NodeContext
from cronledger.scripts.libraries.folders import DOES_NOT_LOAD, Failure, in_place
from cronledger.scripts.libraries.install import (
    LANGUAGES,
    folder_of,
    is_installing,
    requested_libraries,
)
from cronledger.scripts.libraries.installers import NOT_INSTALLED
from cronledger.scripts.libraries.listing import ListedLibrary
from cronledger.scripts.libraries.names import Library
from cronledger.scripts.libraries.progress import CUT_OFF, Progress
from cronledger.scripts.libraries.usual import library_order
from cronledger.store.base import Row
from cronledger.store.policy import Actor, may

# The first that fits what npm or pip said last.
_CAUSES = {
    "library_does_not_load": re.escape(DOES_NOT_LOAD),
    "library_version_unknown": r"ETARGET|notarget|from versions: (?!none)",
    "library_not_in_registry": r"\b(?:E?404)\b|No matching distribution",
    "library_conflicts": r"ERESOLVE|ResolutionImpossible|conflicting dependencies",
    "library_does_not_build": r"gyp|[Ff]ailed (?:to )?build|subprocess-exited|metadata.generation",
}


class LibraryState(ListedLibrary):
    state: str  # installed, failed, installing, queued, waiting (for Install) or manual
    error: str | None  # the code of a failure
    cause: Phrase | None
    lines: list[str]  # the installer's last, for whoever may read logs
    kept: bool  # though it failed, an earlier copy is in place


class LibraryStates(NamedTuple):
    libraries: list[LibraryState]
    is_busy: bool  # an installation is under way, or `serve` is about to begin one


def library_states(actor: Actor, node_context: NodeContext) -> LibraryStates:
    order = library_order(actor)  # which also asks the policy
    listed = list(actor.store.rows("libraries_and_their_origins", project_id=actor.project_id))
    is_ordered = bool(order) and not order["error"]
    folder, progress = folder_of(actor, node_context), Progress(node_context.home, actor.project_id)
    # In the order in which an installation passes them, so that none seems to fall back.
    coming, is_at_work = requested_libraries(actor, node_context), progress.is_at_work()
    failures, may_read_logs = progress.failures(), may(actor, "log.read")
    is_at_work = is_at_work or progress.is_at_work()
    present = {each for kind in LANGUAGES for each in in_place(folder, kind)}

    def state_of(entry: Row) -> LibraryState:
        library, is_usual = Library(entry["kind"], entry.pop("installed_as")), entry.pop("is_usual")
        failure = failures.get(library)
        if library.kind == "system":
            state = "manual"
        elif failure and failure.code == CUT_OFF and is_at_work:
            state = "installing"
        elif library in present and not failure:
            state = "installed"
        elif library in coming or (is_ordered and is_usual):
            state = "queued"
        else:
            state = "failed" if failure else "waiting"
        shown = failure if state == "failed" else None
        return {
            **cast(ListedLibrary, entry),
            "state": state,
            "error": shown.code if shown else None,
            "cause": _cause_of(shown) if shown else None,
            "lines": shown.lines if shown and may_read_logs else [],
            "kept": bool(shown and shown.is_kept),
        }

    return LibraryStates(
        list(map(state_of, listed)), is_at_work or is_ordered or is_installing(actor)
    )


def _cause_of(failure: Failure) -> Phrase:
    said = "\n".join(failure.lines) if failure.code == NOT_INSTALLED else ""
    fitting = (Phrase(key) for key, words in _CAUSES.items() if re.search(words, said))
    return next(fitting, Cause(failure.code))

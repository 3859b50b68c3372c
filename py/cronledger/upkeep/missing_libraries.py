"""The libraries that a new home, or a restored one, still lacks."""

from pathlib import Path

from cronledger.keys.home import Home
from cronledger.model.errors.catalog import Phrase
from cronledger.runtime.launch.libraries import libraries_folder
from cronledger.scripts.libraries.listing import listed_libraries
from cronledger.store.policy import Actor

# An empty file in the home. Without it, the owner may have installed them by other means.
RESTORED_MARK = "restored"
_CAUSES = ("order_npm_missing", "order_pip_missing", "order_registry_unreachable")


def missing_libraries(actor: Actor, home: Home, scripts: Path | None) -> list[str]:
    """Names the libraries that a restored home lacks. The caller must have asked the policy."""
    if not (home.path / RESTORED_MARK).exists():
        return []
    folder = libraries_folder(home, actor.project_id, scripts)
    return [
        library.name
        for library in listed_libraries(actor)
        if library.kind != "system" and not (folder / library.kind).is_dir()
    ]


def cause_of_failed_order(code: str) -> Phrase:
    """Words a failed installation, of which the store keeps only the code."""
    key = f"order_{code}"
    return Phrase(key) if key in _CAUSES else Phrase("order_failed")

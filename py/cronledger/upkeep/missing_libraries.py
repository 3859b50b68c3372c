"""The libraries that a restored home still lacks, since no backup has them."""

from pathlib import Path

from cronledger.keys.home import Home
from cronledger.runtime.launch.libraries import libraries_folder
from cronledger.scripts.libraries.listing import listed_libraries
from cronledger.store.policy import Actor

# An empty file in the home. Without it, the owner may have installed them by other means.
RESTORED_MARK = "restored"


def missing_libraries(actor: Actor, home: Home, scripts: Path | None) -> list[str]:
    """For a caller that may read the Project."""
    if not (home.path / RESTORED_MARK).exists():
        return []
    folder = libraries_folder(home, actor.project_id, scripts)
    return [
        library.name
        for library in listed_libraries(actor)
        if library.kind != "system" and not (folder / library.kind).is_dir()
    ]

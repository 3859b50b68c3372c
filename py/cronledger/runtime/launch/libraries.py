"""Where a Project's libraries are."""

from pathlib import Path

from cronledger.keys.home import Home
from cronledger.model.scripts import data_folder_of


def libraries_folder(home: Home, project_id: str, scripts: Path | None) -> Path:
    """It holds node/node_modules and python/.

    It is by the scripts if there are any, since the user of --run-as cannot enter the home.
    """
    if scripts is None:
        return home.path.absolute() / "libraries" / project_id
    return (data_folder_of(scripts) or scripts) / ".cronledger" / project_id

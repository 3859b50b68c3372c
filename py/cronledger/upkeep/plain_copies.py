"""What a Project's old panels still keep in plain text on this machine."""

import os
from pathlib import Path

from cronledger.keys.home import Home
from cronledger.keys.private_files import read_document, write_document
from cronledger.model.errors.catalog import Phrase
from cronledger.model.panel_files import CACHE, DATABASE, has_content, is_our_cache, plain_files
from cronledger.model.scripts import data_folder_of

PANELS_FOLDER = "panels"  # in the home
_SCHEMA = "cronledger/panel-sources@v1"


def remember_panel(home: Home, project_id: str, database: Path) -> None:
    path = os.path.abspath(database)
    if not os.access(home.path, os.W_OK):  # `publish` also works with a home that is read-only
        return
    with home.locked():
        known = _remembered(home)
        if path not in known.setdefault(project_id, []):
            known[project_id].append(path)
            write_document(_note_file(home), _SCHEMA, {"sources": known}, replace=True)


def known_panels(home: Home, project_id: str, scripts: Path | None) -> list[Path]:
    """Lists the databases and archives that were adopted, and the database beside the scripts."""
    paths = [Path(path) for path in _remembered(home).get(project_id, [])]
    data = data_folder_of(scripts) if scripts else None
    files = [data / "db" / name for name in (DATABASE, CACHE)] if data else []
    if data and any(os.path.exists(file) and not is_our_cache(file) for file in files):
        paths.append(data / "db" / DATABASE)
    return list({os.path.realpath(path): path for path in paths}.values())


def panel_beside(scripts: Path | None) -> Path | None:
    """Returns the data folder around the scripts, if a panel's database lies in it."""
    data = data_folder_of(scripts) if scripts else None
    return data if data and has_content(data / "db" / DATABASE) else None


def plain_copies(home: Home, project_id: str, scripts: Path | None) -> list[str]:
    panels = known_panels(home, project_id, scripts)
    return [str(path) for database in panels for path in plain_files(database).values()]


def _note_file(home: Home) -> Path:
    return home.path / PANELS_FOLDER / "sources.json"


def _remembered(home: Home) -> dict[str, list[str]]:
    if not os.path.exists(_note_file(home)):
        return {}
    with read_document(_note_file(home), _SCHEMA, Phrase("settings_file")) as document:
        return dict(document["sources"])

"""What an owner may bring: the panel's database, its data folder, or a backup of that."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.panel_files import is_retired_note
from cronledger.model.scripts import data_folder_of
from cronledger.panel.archive import GZIP_MAGIC, unpacked
from cronledger.panel.config_folder import ConfigFiles, ConfigFolder

# From the data folder, the folder above it, or the one below.
_DATABASE_PLACES = ("db", "data/db", ".")
_TAR_MAGIC_AT = 257


class PanelLocation(NamedTuple):
    path: Path  # of the database, or of the archive
    unpacked: Connection | None = None  # an archive's database
    archived_config: ConfigFiles | None = None
    archive_status: os.stat_result | None = None  # from before it was unpacked
    archived_scripts: frozenset[str] = frozenset()

    @property
    def scripts_folder(self) -> Path | None:
        folder = self.path.absolute().parent
        scripts = folder.parent / "scripts"
        return scripts if not self.unpacked and folder.name == "db" and scripts.is_dir() else None

    def config_folder(self, scripts: Path | None) -> ConfigFolder | None:
        """The source's own, or else the one beside the scripts. None if neither can be found."""
        if self.archived_config:
            return ConfigFolder.of_archive(self.archived_config)
        folder = self.path.absolute().parent
        if not self.unpacked and folder.name == "db":
            return ConfigFolder.at(folder.parent / "config")
        data = data_folder_of(scripts) if scripts else None
        return ConfigFolder.at(data / "config") if data else None


@contextmanager
def located(path: Path) -> Iterator[PanelLocation]:
    """Nothing in it is run, and of an archive only the database and the hooks are read."""
    try:
        path = _database_in(path) if path.is_dir() else path
        head, status = _head(path), path.stat()
    except OSError as error:
        raise Refusal("source_unreadable", path=path, cause=error.strerror) from None
    if head.startswith(GZIP_MAGIC) or head.startswith(b"ustar", _TAR_MAGIC_AT):
        with unpacked(path) as (connection, contents):
            yield PanelLocation(path, connection, contents.config, status, contents.scripts)
        return
    start = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    if not head:
        raise Refusal("source_empty", path=path)
    if is_retired_note(head):
        raise Refusal("source_is_retired", path=path)
    if head.startswith(b"cronledger/backup@"):
        raise Refusal("source_is_our_backup", path=path)
    if start.startswith(b"<"):
        raise Refusal("source_is_a_web_page", path=path)
    if start.startswith(b'{"') and path.suffix == ".db":
        raise Refusal("source_is_nedb", path=path)
    yield PanelLocation(path)


def database_of(path: Path) -> Path:
    """The full path of a source's database or archive, or of where its database was."""
    if path.is_dir():
        places = [path / place / "database.sqlite" for place in _DATABASE_PLACES]
        path = next(filter(Path.exists, places), places[0])
    return Path(os.path.abspath(path))


def _database_in(folder: Path) -> Path:
    for place in _DATABASE_PLACES:
        if (folder / place / "database.sqlite").exists():
            return folder / place / "database.sqlite"
    if any((folder / place / "crontab.db").exists() for place in _DATABASE_PLACES):
        raise Refusal("source_is_nedb", path=folder)
    raise Refusal("source_not_a_panel", path=folder, cause=Phrase("folder_lacks_database"))


def _head(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise Refusal("source_not_a_panel", path=path, cause=Phrase("panel_is_no_file"))
    with path.open("rb") as file:
        return file.read(512)

"""Reading a retired panel, with no plain copy of it under any name on the disk."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from cronledger.adoption.retirement.sealed_copy import SealedCopy, sealed_copies
from cronledger.keys.secret_store import SecretStore
from cronledger.model.panel_files import LOGIN_FILE, data_folder_around, has_content
from cronledger.panel.config_folder import ConfigFolder
from cronledger.panel.reader import checked_source
from cronledger.panel.source import PanelLocation, database_of
from cronledger.store.policy import Actor

_SQLITE_MAGIC = b"SQLite format 3\0"


def source_or_sealed_copy(
    actor: Actor, secret_store: SecretStore, source: Path
) -> AbstractContextManager[PanelLocation]:
    database = database_of(source)
    if not has_content(database):
        for copy in sealed_copies(actor, secret_store):
            for name, path in copy.files.items():
                if path == database.resolve():
                    return _opened(copy, name)
    return checked_source(source)


@contextmanager
def _opened(copy: SealedCopy, name: str) -> Iterator[PanelLocation]:
    copy.check()
    data = data_folder_around(copy.database)
    texts = ConfigFolder.at(data / "config").texts if data else {}
    config = {name: text.encode(errors="surrogateescape") for name, text in texts.items()}
    with tempfile.TemporaryFile(dir=copy.path.parent) as file:
        for member, content in copy.members():
            if member.name == name:
                shutil.copyfileobj(content, file)
            elif member.name == f"config/{LOGIN_FILE}":
                config[LOGIN_FILE] = content.read()
        file.seek(0)
        if file.read(len(_SQLITE_MAGIC)) != _SQLITE_MAGIC:  # so it is the panel's backup
            with checked_source(Path(f"/proc/self/fd/{file.fileno()}")) as source:
                yield source
            return
        file.seek(0)
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
            connection.deserialize(file.read())
            yield PanelLocation(copy.path, connection, config)

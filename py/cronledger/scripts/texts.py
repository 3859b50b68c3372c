"""The texts of a Project's script versions: one private file for each, named by its digest."""

import os
from pathlib import Path

from cronledger.keys.home import Home
from cronledger.keys.private_files import make_private_folder, sync_folder
from cronledger.model.scripts import blob_id

_SYNCED_ONE_BY_ONE = 16


class Texts:
    def __init__(self, home: Home, project_id: str) -> None:
        self.folder = home.path / "versions" / project_id
        self._unsynced: set[Path] = set()

    def add(self, data: bytes) -> str:
        """Stores a text and returns its digest. No version names it until it has been synced."""
        digest = blob_id(data)
        if self.read(digest) is None:
            self.create()
            # It is not cut first, since another process may be writing the same bytes.
            with open(os.open(self.folder / digest, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.write(data)
                file.truncate()
        self._unsynced.add(self.folder / digest)
        return digest

    def create(self) -> None:
        make_private_folder(self.folder.parent)
        make_private_folder(self.folder)

    def read(self, digest: str) -> bytes | None:
        """Returns the text, or None if it is missing or not whole."""
        try:
            data = (self.folder / digest).read_bytes()
        except FileNotFoundError:
            return None
        return data if blob_id(data) == digest else None

    def remove(self, digest: str) -> None:
        (self.folder / digest).unlink(missing_ok=True)
        self._unsynced.discard(self.folder / digest)

    def sync(self) -> None:
        if len(self._unsynced) > _SYNCED_ONE_BY_ONE:
            os.sync()
        elif self._unsynced:
            for path in (*self._unsynced, self.folder):
                sync_folder(path)
        self._unsynced.clear()

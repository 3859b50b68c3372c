"""The home: one private folder for keys, credentials, decisions and, by default, the store."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cronledger.keys.private_files import (
    make_private_folder,
    read_document,
    require_private,
    write_document,
)
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal

_SCRIPTS_SCHEMA = "cronledger/scripts-folders@v1"


@dataclass(frozen=True)
class Home:
    path: Path

    @property
    def default_store(self) -> Path:
        return self.path / "store.sqlite"

    @property
    def is_set_up(self) -> bool:
        """Says whether `init`, `adopt` or `serve` has set it up. A PostgreSQL node's is not."""
        return os.path.exists(self.path / "keyrings" / "decision.json")

    def keyring_file(self, purpose: str) -> Path:
        return self._checked() / "keyrings" / f"{purpose}.json"

    def credential_file(self, user: str) -> Path:
        return self._checked() / "credentials" / f"{user}.json"

    def decision_file(self, decision_id: str) -> Path:
        return self._checked() / "decisions" / f"{decision_id}.decision"

    def scripts_folder(self, project_id: str) -> Path | None:
        folder = self.scripts_folders().get(project_id)
        return Path(folder) if folder else None

    def own_scripts_folder(self, project_id: str) -> Path:
        """Returns the folder of a Project whose owner names none. It is laid out as a panel's."""
        return self.path.absolute() / "files" / project_id / "data" / "scripts"

    def as_remembered(self, folder: Path) -> Path:
        """A folder inside the home moves with it."""
        home = self.path.absolute()
        return folder.relative_to(home) if folder.is_relative_to(home) else folder

    def remember_scripts(self, project_id: str, folder: Path) -> None:
        with self.locked():
            self.note_scripts(project_id, folder)

    def note_scripts(self, project_id: str, folder: Path) -> None:
        """The same, for a caller that holds the lock."""
        known, name = self._remembered(), str(self.as_remembered(folder))
        if known.get(project_id) != name:
            document = {"folders": known | {project_id: name}}
            write_document(self.path / "scripts.json", _SCRIPTS_SCHEMA, document, replace=True)

    def scripts_folders(self) -> dict[str, str]:
        home = self.path.absolute()
        return {project_id: str(home / name) for project_id, name in self._remembered().items()}

    def _remembered(self) -> dict[str, str]:
        if not (self.path / "scripts.json").exists():
            return {}
        with read_document(
            self.path / "scripts.json", _SCRIPTS_SCHEMA, Phrase("settings_file")
        ) as document:
            return dict(document["folders"])

    def create(self) -> None:
        make_private_folder(self.path)
        # A folder that was made for us can be closed. One with other files is not ours to change.
        if not any(self.path.iterdir()):
            self.path.chmod(0o700)
        self._checked()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps two changes to a keyring from losing one."""
        descriptor = os.open(self._checked(), os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def _checked(self) -> Path:
        if not self.path.is_dir():
            raise Refusal("not_initialised", what=Phrase("the_home_at", path=self.path))
        require_private(self.path.stat(), Phrase("home_folder"), self.path)
        return self.path

"""A retired panel's files, as one encrypted archive in the home.

Its passphrase is a secret of the store, so it follows a rotation of the keys, a move and a copy.
"""

import gzip
import io
import json
import secrets
import tarfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Self

from cronledger.keys.kept_secrets import put_secrets
from cronledger.keys.private_files import create_private, make_private_folder, open_private
from cronledger.keys.sealed_file import Unsealing, read_header, sealing
from cronledger.keys.secret_store import SecretStore
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.store.policy import Actor
from cronledger.upkeep.plain_copies import PANELS_FOLDER

_KIND, _SCHEMA = "retirement", "cronledger/retirement@v1"


@dataclass(frozen=True)
class SealedCopy:
    name: str  # the time at which it was made
    path: Path
    database: Path  # or the archive, as the owner named it
    files: dict[str, Path]  # where each was, by its name in the copy
    passphrase: str = field(repr=False)

    @classmethod
    def new(
        cls, actor: Actor, secret_store: SecretStore, database: Path, files: dict[str, Path]
    ) -> Self:
        name = str(actor.store.now_ms())
        return cls(name, _path_of(actor, secret_store, name), database, files, secrets.token_hex())

    def write(self, contents: Mapping[str, bytearray]) -> None:
        """The contents stand in for the files of those names."""
        make_private_folder(self.path.parent)
        with (
            create_private(self.path) as file,
            sealing(file, self.passphrase) as sealed,
            gzip.GzipFile("", "wb", compresslevel=6, fileobj=sealed) as zipped,
            tarfile.open(fileobj=zipped, mode="w|", dereference=True) as archive,
        ):
            for name, path in self.files.items():
                member = archive.gettarinfo(path, name)
                if name in contents:
                    member.size = len(contents[name])
                with io.BytesIO(contents[name]) if name in contents else path.open("rb") as content:
                    archive.addfile(member, content)

    def members(self) -> Iterator[tuple[tarfile.TarInfo, IO[bytes]]]:
        """Only its end proves it whole, so `check` comes before any use of it."""
        with open_private(self.path, Phrase("sealed_panel_file")) as file:
            sealed = Unsealing(file, self.path, read_header(file, self.path), self.passphrase)
            with (
                gzip.GzipFile(fileobj=sealed) as stream,
                tarfile.open(fileobj=stream, mode="r|") as archive,
            ):
                for member in archive:
                    if content := archive.extractfile(member):
                        yield member, content
                stream.read()

    def check(self) -> None:
        try:
            for _ in self.members():
                pass
        except Refusal as refusal:
            if refusal.code in ("backup_unknown", "backup_damaged", "passphrase_rejected"):
                raise Refusal("sealed_panel_damaged", path=self.path) from None
            raise

    def record(self, actor: Actor, secret_store: SecretStore) -> None:
        document = {
            "schema": _SCHEMA,
            "passphrase": self.passphrase,
            "database": str(self.database),
            "files": {name: str(path) for name, path in self.files.items()},
        }
        content = {self.name: json.dumps(document).encode()}
        put_secrets(actor, secret_store, "retirement.add", _KIND, content)

    def discard(self, actor: Actor, secret_store: SecretStore) -> None:
        put_secrets(actor, secret_store, "retirement.remove", _KIND, {self.name: None})
        self.path.unlink()

    def is_of(self, source: Path) -> bool:
        """The source is its database or archive, or a folder above that."""
        return self.database.resolve().is_relative_to(source.resolve()) or (
            self.database.parent.resolve().is_relative_to(source.resolve())
        )


def sealed_copies(actor: Actor, secret_store: SecretStore) -> list[SealedCopy]:
    """The newest first."""
    copies = []
    for row in list(actor.store.rows("kept_secrets", project_id=actor.project_id, kind=_KIND)):
        document = json.loads(secret_store.read(row["secret_ref"]))
        if document["schema"] != _SCHEMA:
            raise Refusal("store_secret_is_newer", schema=document["schema"])
        copy = SealedCopy(
            name=row["name"],
            path=_path_of(actor, secret_store, row["name"]),
            database=Path(document["database"]),
            files={name: Path(path) for name, path in document["files"].items()},
            passphrase=document["passphrase"],
        )
        copies.append(copy)
    return sorted(copies, key=lambda copy: copy.name, reverse=True)


def _path_of(actor: Actor, secret_store: SecretStore, name: str) -> Path:
    return secret_store.home.path.absolute() / PANELS_FOLDER / f"{actor.project_id}-{name}.sealed"

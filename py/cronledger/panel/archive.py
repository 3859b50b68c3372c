"""The database, the hooks and the scripts inside a panel's backup."""

import os
import re
import shutil
import sqlite3
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

from cronledger.model.errors.refusal import Refusal
from cronledger.model.hooks import MAX_HOOK_BYTES
from cronledger.panel.config_folder import CONFIG_FILES, ConfigFiles

if TYPE_CHECKING:
    from tarfile import TarFile, TarInfo

GZIP_MAGIC = b"\x1f\x8b"
MAX_DATABASE_BYTES = 2 * 1024**3
_IN_DB_FOLDER = re.compile(r"(?:\./)?(?:(?:ql/)?data/)?db/([^/]+)")
_IN_CONFIG_FOLDER = re.compile(r"(?:\./)?(?:(?:ql/)?data/)?config/([^/]+)")
_IN_SCRIPTS_FOLDER = re.compile(r"(?s)(?:\./)?(?:(?:ql/)?data/)?scripts/(.+)")
_WAL_FLAGS_AT = 18
_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")


class Contents(NamedTuple):
    config: ConfigFiles
    scripts: frozenset[str]  # the files' names, below the scripts folder


def script_named(member_name: str) -> str | None:
    found = _IN_SCRIPTS_FOLDER.fullmatch(member_name)
    return found[1] if found else None


@contextmanager
def opened(path: Path) -> Iterator[tuple["TarFile", Iterator["TarInfo"]]]:
    """For one pass over its members. Damage is refused, also past the last of them."""
    import gzip
    import tarfile

    def members() -> Iterator["TarInfo"]:
        while member := archive.next():
            # tarfile would remember every member, and a backup may hold years of logs.
            archive.members.clear()  # type: ignore[attr-defined]
            yield member

    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek().startswith(GZIP_MAGIC) else file
            with tarfile.open(fileobj=stream, mode="r|") as archive:
                yield archive, members()
            while stream.read(1024 * 1024):
                pass  # gzip's checksum is at the very end
    except EOFError:
        raise Refusal("archive_truncated", path=path) from None
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error) as error:
        raise Refusal("archive_damaged", path=path, cause=error) from None


@contextmanager
def unpacked(path: Path) -> Iterator[tuple[sqlite3.Connection, Contents]]:
    """The database's copy holds cookies in the clear. It loses its name before it gets a byte, so
    that not even a kill can leave it behind."""
    descriptor, name = tempfile.mkstemp(prefix="cronledger-")
    with open(descriptor, "wb") as copy:
        try:
            uri = f"{Path(name).as_uri()}?mode=ro&nolock=1"
            connection = sqlite3.connect(uri, uri=True, isolation_level=None)
        finally:
            Path(name).unlink()
        with closing(connection):
            contents = _unpack(path, copy)
            copy.flush()
            if os.pread(descriptor, 2, _WAL_FLAGS_AT) == b"\2\2":
                os.pwrite(descriptor, b"\1\1", _WAL_FLAGS_AT)  # a file with no name has no WAL
            yield connection, contents


def _unpack(path: Path, copy: IO[bytes]) -> Contents:
    seen, scripts = set(), set()
    config: ConfigFiles = {}
    with opened(path) as (archive, members):
        for member in members:
            found = _IN_DB_FOLDER.fullmatch(member.name)
            name = found[1] if found else ""
            content = archive.extractfile(member) if found and member.isreg() else None
            if name == "database.sqlite":
                if content is None or name in seen:
                    raise Refusal("archive_database_not_a_file", path=path)
                if member.size > MAX_DATABASE_BYTES:
                    raise Refusal("archive_too_large", path=path, size=member.size)
                shutil.copyfileobj(content, copy)
            elif content and _holds_changes(name, content.read(len(_JOURNAL_MAGIC))):
                raise Refusal("archive_has_journal", path=path)
            seen.add(name)
            found = _IN_CONFIG_FOLDER.fullmatch(member.name)
            if found and found[1] in CONFIG_FILES and member.isreg():
                content = archive.extractfile(member)
                config[found[1]] = content.read(MAX_HOOK_BYTES + 1) if content else b""
            script = script_named(member.name)
            if script and not member.isdir() and "node_modules/" not in script:
                scripts.add(script)
    if "database.sqlite" not in seen:
        code = "source_is_nedb" if "crontab.db" in seen else "archive_has_no_database"
        raise Refusal(code, path=path)
    return Contents(config, frozenset(scripts))


def _holds_changes(name: str, start: bytes) -> bool:
    if name == "database.sqlite-journal":
        return start == _JOURNAL_MAGIC
    return name == "database.sqlite-wal" and bool(start)

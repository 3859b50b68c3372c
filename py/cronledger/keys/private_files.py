"""Files of authority: created exclusively and whole, and read only if nobody else could write."""

import errno
import json
import os
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal

DRAFT_PREFIX = ".draft-"


def require_private(status: os.stat_result, what: Phrase, path: Path) -> None:
    if status.st_uid != os.geteuid():
        raise Refusal("file_not_owned", what=what, path=path)
    if status.st_mode & 0o077:
        wanted = 0o700 if stat.S_ISDIR(status.st_mode) else 0o600
        mode = stat.S_IMODE(status.st_mode)
        raise Refusal("file_not_private", what=what, path=path, mode=mode, wanted=wanted)


def open_private(path: Path, what: Phrase) -> BinaryIO:
    try:
        # Without O_NONBLOCK, a named pipe in the file's place would hang us.
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        raise Refusal("file_missing", what=what, path=path) from None
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise Refusal("file_is_symlink", what=what, path=path) from None
        raise
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise Refusal("file_not_regular", what=what, path=path)
        require_private(status, what, path)
    except Refusal:
        os.close(descriptor)
        raise
    return os.fdopen(descriptor, "rb")


def require_unused(path: Path) -> None:
    if os.path.lexists(path):
        raise Refusal("file_exists", path=path)


@contextmanager
def create_private(path: Path, *, replace: bool = False) -> Iterator[BinaryIO]:
    """Write a 0600 file, which gets its name only when it is whole and on the disk."""
    try:
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=DRAFT_PREFIX)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        if replace:
            os.replace(draft, path)
        else:
            os.link(draft, path)  # fails if the name is taken
    except FileExistsError:
        raise Refusal("file_exists", path=path) from None
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
    sync_folder(path.parent)


def make_private_folder(path: Path) -> None:
    if not path.is_dir():
        path.mkdir(0o700, parents=True, exist_ok=True)
        sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_document(
    path: Path, schema: str, document: Mapping[str, object], *, replace: bool = False
) -> None:
    make_private_folder(path.parent)
    with create_private(path, replace=replace) as file:
        file.write(json.dumps({"schema": schema, **document}, indent=2).encode() + b"\n")


@contextmanager
def read_document(path: Path, schema: str, what: Phrase) -> Iterator[dict[str, Any]]:
    """A private JSON file. A field that the block finds missing or misshapen is damage too."""
    with open_private(path, what) as file:
        try:
            document = json.load(file)
            if document["schema"] != schema:
                raise ValueError
            yield document
        except (ValueError, TypeError, LookupError):
            raise Refusal("file_damaged", what=what, path=path) from None

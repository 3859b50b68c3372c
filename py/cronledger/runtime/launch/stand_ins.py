"""The notify.py and sendNotify.js that we put where a panel puts its own, unless one is there.

Scripts look for those files before they import them. A stand-in only loads the built-in notifier
of the release that runs. Its first line has a digest of the rest, so we know that of any release,
and one that somebody has changed is theirs.

Where the owner has a notifier of their own, a pulled folder gets a copy of it instead, since a
sandbox cannot read the original. A copy's last line has its digest, so each run can renew it.
"""

import hashlib
import os
import re
from codecs import BOM_UTF8
from collections.abc import Container, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import MAX_FILE_BYTES, Folder, Parts, parts_of

NOTIFIERS = ("sendNotify.js", "notify.py")

_TEXTS = Path(__file__).with_name("launcher") / "notifiers"
_MOST_BYTES, _MOST_OF_A_PACKAGE = 4096, 65536
_FIRST_LINE = re.compile(rb"(?:#|//) cronledger's stand-in ([0-9a-f]{16})\. .*\n")
_LAST_LINE = re.compile(rb"\n(?:#|//) cronledger's copy ([0-9a-f]{16})\. .*\n")
_IS_MODULE = re.compile(rb'"type"\s*:\s*"module"')


def is_stand_in(name: str, data: bytes) -> bool:
    if name not in NOTIFIERS:
        return False
    data = data.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")  # an editor may have saved it
    found = _FIRST_LINE.match(data)
    return bool(found and found[1].decode() == _digest(data[found.end() :]))


def has_stand_in(scripts: Folder, parts: Parts) -> bool:
    return parts[-1] in NOTIFIERS and is_stand_in(parts[-1], _start_of(scripts, parts) or b"")


def as_copy(name: str, data: bytes) -> bytes:
    """Returns a file of the owner's as a pulled folder gets it. Only a notifier gains a line."""
    if name not in NOTIFIERS or not data:
        return data
    comment = "#" if name.endswith(".py") else "//"
    last = f"{comment} cronledger's copy {_digest(data)}. It follows your own {name}."
    return data + f"\n{last}\n".encode()


def is_copy(name: str, data: bytes) -> bool:
    """Returns whether the file is an unchanged copy of the owner's notifier."""
    if name not in NOTIFIERS:
        return False
    found = _LAST_LINE.fullmatch(data, data.rfind(b"\n", 0, -1))
    return bool(found and found[1].decode() == _digest(data[: found.start()]))


def place_stand_ins(path: Path, pulled_folders: Iterable[str], deps: Path | None = None) -> None:
    """Puts the notifiers in the scripts folder and in each pulled folder.

    Where none can be written, as on a read-only disk, the preloads still answer an import.
    """
    scripts = Folder(path)
    folders = [folder for folder in ("", *pulled_folders) if os.path.isdir(path / folder)]
    for name in NOTIFIERS:
        copy = _copy_of_the_owners(name, deps, path) if folders[1:] else None
        for folder in folders:
            with suppress(OSError, Refusal):
                _place(scripts, parts_of(folder, name), copy if folder else None)


def _copy_of_the_owners(name: str, *folders: Path | None) -> bytes | None:
    for folder in filter(None, folders):
        data = _start_of(Folder(folder), [name], MAX_FILE_BYTES + 1)
        if data and len(data) <= MAX_FILE_BYTES and not is_stand_in(name, data):
            return as_copy(name, data)
    return None


def withdraw_stand_ins(
    scripts: Folder, folder: Parts, *, only_if_alone: bool = False, keeping: Container[str] = ()
) -> None:
    """Removes our notifiers from a folder that is to move or go. The next run brings them back."""
    with suppress(OSError, Refusal), scripts.opened(folder) as opened:
        names = os.listdir(opened)
        paths = ([*folder, name] for name in names if name in NOTIFIERS)
        ours = [
            path[-1]
            for path in paths
            if "/".join(path) not in keeping
            and _is_ours(path, _start_of(scripts, path, MAX_FILE_BYTES) or b"")
        ]
        if len(ours) == len(names) or not only_if_alone:
            for name in ours:
                os.unlink(name, dir_fd=opened)


def _is_ours(parts: Parts, data: bytes) -> bool:
    """Returns whether we put the file there. A copy in the scripts folder itself is the owner's."""
    return is_stand_in(parts[-1], data) or (len(parts) > 1 and is_copy(parts[-1], data))


def _place(scripts: Folder, parts: Parts, copy: bytes | None) -> None:
    found = _start_of(scripts, parts, MAX_FILE_BYTES)
    if found is not None and (found == copy or not _is_ours(parts, found)):
        return
    if found != (wanted := copy or _text(_suffix(scripts, parts))):
        with scripts.writing(parts, wanted):
            if _start_of(scripts, parts, MAX_FILE_BYTES) != found:  # a pull or a save was quicker
                raise FileExistsError


def _suffix(scripts: Folder, parts: Parts) -> str:
    """Chooses the stand-in's kind. The nearest package.json says if a .js file is an ES module."""
    if parts[-1].endswith(".py"):
        return "py"
    for depth in reversed(range(len(parts))):
        if package := _start_of(scripts, [*parts[:depth], "package.json"], _MOST_OF_A_PACKAGE):
            return "mjs" if _IS_MODULE.search(package) else "js"
    return "js"


def _start_of(scripts: Folder, parts: Parts, most: int = _MOST_BYTES) -> bytes | None:
    """Reads a file's start.

    Returns None if it is missing, and b"" if it is unreadable or a link.
    """
    try:
        with scripts.opened(parts[:-1]) as folder:
            return scripts.read_in(folder, parts[-1], most)
    except FileNotFoundError:
        return None
    except (OSError, Refusal):
        return b""


@cache
def _text(suffix: str) -> bytes:
    rest = (_TEXTS / f"stand_in.{suffix}").read_bytes()
    comment = "#" if suffix == "py" else "//"
    first = f"{comment} cronledger's stand-in {_digest(rest)}. Replace it to use your own.\n"
    return first.encode() + rest


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]

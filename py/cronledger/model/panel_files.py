"""The files in which a panel keeps secrets in plain text."""

import fcntl
import os
import re
import signal
import stat
from pathlib import Path

DATABASE, CACHE, LOGIN_FILE, TOKEN_FILE = (
    "database.sqlite",
    "keyv.sqlite",
    "auth.json",
    "token.json",
)
SIDECARS = ("-wal", "-shm", "-journal")
# With no database at all, a panel that is started again would let its first visitor in.
RETIRED_NOTE = b"""cronledger/retired@v1
This panel's database is sealed in cronledger's home. `cronledger retire --undo` brings it back.
This note stands in its place, so that the panel cannot start anew with no password.
"""

_OUR_APPLICATION_ID, _APPLICATION_ID_AT = b"cron", 68  # in the header of a SQLite file
_HAS_A_SECRET = re.compile(rb'"(?:password|client_secret)"\s*+:\s*+(?!"")')
_OF_NEDB = ("app.db", "auth.db", "cookie.db", "crontab.db", "env.db", "setting.db")
_ENV_FILES = ("env.sh", "env.js", "env.py")
_IN_DATA_FOLDER = (
    *(f"db/{CACHE}{end}" for end in ("", *SIDECARS)),
    *(f"db/{name}" for name in _OF_NEDB),
    *(f"config/{name}" for name in (*_ENV_FILES, "cookie.sh", "crontab.list")),
    "config/dependence-proxy.sh",
)
OF_THE_PANEL = {*_IN_DATA_FOLDER, *(f"db/{DATABASE}{end}" for end in ("", *SIDECARS))}
_ABOVE_DATA_FOLDER = tuple(f"shell/preload/{name}" for name in (*_ENV_FILES, "notify.json"))


def data_folder_around(database: Path) -> Path | None:
    return database.parent.parent if database.parts[-2:] == ("db", DATABASE) else None


def is_retired_note(head: bytes) -> bool:
    return head.startswith(RETIRED_NOTE.splitlines()[0])


def has_content(database: Path) -> bool:
    """Says whether the file is neither missing, empty nor our note. It opens the file."""
    return _is_filled(Path(os.path.realpath(database))) and not is_retired_note(_start_of(database))


def is_our_cache(path: Path) -> bool:
    """Says whether we made the file for an app's token, and no panel has put secrets there."""
    start = _start_of(path) if _is_filled(path) else b""
    is_marked = start.startswith(_OUR_APPLICATION_ID, _APPLICATION_ID_AT)
    return is_marked and not _HAS_A_SECRET.search(start)


def is_held_open(path: Path) -> bool:
    """Linux gives a write lease only on a file that nobody else has open, in any container.

    Raises OSError where the kernel will not say.
    """
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        # The usual signal for a broken lease would end this process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)  # which ends the lease
    return False


def plain_files(database: Path, *, with_tokens: bool = False) -> dict[str, Path]:
    """Finds the files that are there, by their names in a data folder. An archive counts too.

    The token files may hold a token of ours, so they count only if asked for, or for a password.
    """
    real, data = Path(os.path.realpath(database)), data_folder_around(database)
    name = f"db/{DATABASE}" if data else database.name
    files = {name: real} if has_content(database) else {}
    files |= {name + end: Path(f"{real}{end}") for end in SIDECARS}
    if data:
        files |= {name: data / name for name in _IN_DATA_FOLDER}
        files |= {name: data.parent / name for name in _ABOVE_DATA_FOLDER}
        if is_our_cache(data / "db" / CACHE):
            del files[f"db/{CACHE}"]
        if not os.path.islink(data / "ssh.d"):
            files |= {f"ssh.d/{key.name}": key for key in sorted((data / "ssh.d").glob("*"))}
        login = data / "config" / LOGIN_FILE
        if with_tokens or (_is_filled(login) and _HAS_A_SECRET.search(_start_of(login))):
            files[f"config/{LOGIN_FILE}"] = login
        if with_tokens:
            files[f"config/{TOKEN_FILE}"] = data / "config" / TOKEN_FILE
    return {name: path for name, path in files.items() if _is_filled(path)}


def _is_filled(path: Path) -> bool:
    """A link is not, since a task may have made it."""
    try:
        status = path.lstat()
    except OSError:
        return False
    return stat.S_ISREG(status.st_mode) and status.st_size > 0


def _start_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(64 * 1024)
    except OSError:  # it is there all the same
        return b""

"""Sealing a panel's plain-text files in the home, and then removing them."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cronledger.adoption.fencing import fenced
from cronledger.adoption.retirement.in_use import require_closed
from cronledger.adoption.retirement.sealed_copy import SealedCopy
from cronledger.adoption.retirement.untaken import untaken_changes
from cronledger.adoption.tasks.compare import ComparedRow
from cronledger.keys.home import Home
from cronledger.keys.private_files import create_private, sync_folder
from cronledger.keys.secret_store import SecretStore
from cronledger.model.errors.catalog import Listed
from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Folder
from cronledger.model.panel_files import (
    CACHE,
    LOGIN_FILE,
    RETIRED_NOTE,
    SIDECARS,
    has_content,
    plain_files,
)
from cronledger.model.progress import unwatched
from cronledger.model.scripts import is_writable
from cronledger.panel.reader import checked_source
from cronledger.panel.source import database_of, located
from cronledger.panel.writer import image_of
from cronledger.store.policy import Actor, authorize
from cronledger.upkeep.plain_copies import known_panels

_ROWS_NAMED = 10


class Terms(NamedTuple):
    keeps_tokens: bool  # the token files hold a token of one of our apps
    accept_differences: bool = False
    panel_is_stopped: bool = False


class Retiring(NamedTuple):
    """A panel that has passed the checks."""

    database: Path
    files: dict[str, Path]
    stamps: dict[Path, tuple[int, int, int]]  # from before it was compared
    image: bytearray | None  # of a database, with its WAL folded in


def panels_to_retire(
    home: Home, project_id: str, scripts: Path | None, source: Path | None
) -> list[Path]:
    """The source's database, or those that the home knows of."""
    if source is None:
        if known := known_panels(home, project_id, scripts):
            return known
        raise Refusal("panel_is_unknown", project_id=project_id)
    database = database_of(source)
    if not (os.path.exists(database) or plain_files(database)):
        with located(source):  # which says what is wrong with it
            pass
    return [database]


def retire_panels(
    actor: Actor,
    secret_store: SecretStore,
    databases: list[Path],
    terms: Terms,
    ask: Callable[[list[Path]], None],
) -> list[SealedCopy]:
    """Nothing is removed before its copy has been read back, and the store has its passphrase."""
    authorize(actor, "retirement.add")
    panels = [_checked(actor, secret_store, each, terms) for each in databases if plain_files(each)]
    if panels:
        ask([path for panel in panels for path in panel.files.values()])
    copies = []
    for panel in panels:
        copies.append(_seal(actor, secret_store, panel, terms))
        _remove(panel, terms)
    return copies


def _checked(actor: Actor, secret_store: SecretStore, database: Path, terms: Terms) -> Retiring:
    files = plain_files(database, with_tokens=not terms.keeps_tokens)
    _require_stopped(database, files, terms)
    for path in files.values():
        if not is_writable(path.parent):
            raise Refusal("panel_folder_not_writable", path=path.parent)
    stamps, image = _stamps(files), None
    if has_content(database):
        with checked_source(database) as source, fenced(actor.store, source, unwatched) as panel:
            if not terms.accept_differences:
                _require_none(untaken_changes(actor, secret_store, panel), database)
            image = None if source.unpacked else image_of(panel)
    return Retiring(database, files, stamps, image)


def _require_stopped(database: Path, files: dict[str, Path], terms: Terms) -> None:
    held_open = [
        path for path in files.values() if path == database.resolve() or path.name == CACHE
    ]
    require_closed(held_open, known_to_be=terms.panel_is_stopped)


def _require_none(changes: list[ComparedRow], database: Path) -> None:
    if changes:
        rows = Listed(f"{row.kind} {row.id} ({row.state})" for row in changes[:_ROWS_NAMED])
        raise Refusal("panel_has_changed", path=database, count=len(changes), rows=rows)


def _stamps(files: dict[str, Path]) -> dict[Path, tuple[int, int, int]]:
    """Our own reading may rewrite a -shm file."""
    found = {path: path.stat() for path in files.values() if not path.name.endswith("-shm")}
    return {path: (each.st_ino, each.st_size, each.st_mtime_ns) for path, each in found.items()}


def _seal(actor: Actor, secret_store: SecretStore, panel: Retiring, terms: Terms) -> SealedCopy:
    real, files, contents = panel.database.resolve(), panel.files, {}
    if panel.image:
        files = {name: path for name, path in files.items() if path not in _sidecars(real)}
        contents = {name: panel.image for name, path in files.items() if path == real}
    copy = SealedCopy.new(actor, secret_store, panel.database, files)
    copy.write(contents)
    try:
        copy.check()
        now = plain_files(panel.database, with_tokens=not terms.keeps_tokens)
        _require_stopped(panel.database, now, terms)
        if _stamps(now) != panel.stamps:
            raise Refusal("panel_changed_meanwhile", path=panel.database)
    except BaseException:
        copy.path.unlink()
        raise
    copy.record(actor, secret_store)  # if its answer is lost, the file may yet be needed
    return copy


def _remove(panel: Retiring, terms: Terms) -> None:
    """A database outlasts the other files, and its WAL outlasts it, so a kill spoils neither."""
    real = panel.database.resolve()
    for path in panel.files.values():
        if terms.keeps_tokens and path.name == LOGIN_FILE:
            _keep_only_the_token(path)
        elif not (panel.image and path in (real, *_sidecars(real))):
            path.unlink(missing_ok=True)
    if panel.image:
        with create_private(real, replace=True) as note:
            note.write(RETIRED_NOTE)
        for path in _sidecars(real):
            path.unlink(missing_ok=True)
    for folder in {path.parent for path in panel.files.values()}:
        sync_folder(folder)


def _keep_only_the_token(path: Path) -> None:
    kept = {}
    with suppress(ValueError, TypeError, LookupError):
        kept = {"token": json.loads(path.read_bytes())["token"]}
    Folder(path.parent).write([path.name], json.dumps(kept).encode())


def _sidecars(database: Path) -> list[Path]:
    return [Path(f"{database}{end}") for end in SIDECARS]

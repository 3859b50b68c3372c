"""An app's token where old scripts look for one: in auth.json, token.json and keyv.sqlite.

The panel keeps its own login in those files, so only the token's keys are set, and what they held
before is kept in the home until the app is removed.
"""

import json
import os
import pwd
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cronledger.access.apps import Credentials, remove_app, reset_app
from cronledger.access.token_cache import cached_login, with_login
from cronledger.access.tokens import Token, app_token, digest_of
from cronledger.keys.home import Home
from cronledger.keys.private_files import read_document, write_document
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal, as_refusal
from cronledger.model.folder import DRAFT_PREFIX, Folder
from cronledger.model.notices import give_notice
from cronledger.model.panel_files import (
    CACHE,
    DATABASE,
    LOGIN_FILE,
    SIDECARS,
    TOKEN_FILE,
    is_held_open,
    is_our_cache,
    plain_files,
)
from cronledger.runtime.launch.panel_folders import data_folder
from cronledger.store.policy import Actor, authorize

TOKEN_DAYS = 3650  # nothing renews the token
_SCHEMA = "cronledger/token-files@v1"
_TRIAL = f"{DRAFT_PREFIX}token"
# Scripts take the newest file, so the cache, which a task's user may be unable to read, is first.
_KEYS = {CACHE: ("token", "tokens"), LOGIN_FILE: ("token",), TOKEN_FILE: ("value", "expiration")}

_Document = dict[str, Any]


class TokenFiles:
    def __init__(self, home: Home, project_id: str, scripts: Path | None) -> None:
        data = data_folder(home, project_id, scripts)
        self._config, self._db = Folder(data / "config"), Folder(data / "db")
        self._cache = data / "db" / CACHE
        self._note = home.path / "token-files" / f"{project_id}.json"

    @property
    def app(self) -> str | None:
        """The name of the app whose token the files hold."""
        return self._noted().get("app")

    def check(self, name: str) -> None:
        """Refuses files that cannot take the app's token. Call it before a secret is made."""
        if self.app not in (None, name):
            raise Refusal("token_files_are_taken", name=self.app)
        for file in (LOGIN_FILE, TOKEN_FILE):
            self._read(file)
        self._write(_TRIAL, {})
        self._config.remove([_TRIAL])

    def write(self, actor: Actor, name: str, credentials: Credentials) -> list[Path]:
        return self._put(name, app_token(actor.store, *credentials))

    def put_back_the_token(self) -> None:
        """Writes the token again, after the panel's files were taken away or brought back."""
        if (name := self.app) and (token := self._token()):
            self._put(name, token)

    def restore(self) -> None:
        noted = self._noted()
        if is_our_cache(self._cache):
            self._db.remove([CACHE])
        for file, before in noted["before"].items():
            with _unless_the_cache_fails(file):
                document = self._read(file) or {}
                if not _has_our_token(noted, file, document):
                    continue  # the panel has run since, and written its own
                rest = _without(document, _KEYS[file])
                if rest.get("password") == "":
                    rest = _without(rest, ("username", "password"))
                if before is None and not rest:
                    self._config.remove([file])
                else:
                    access = noted.get("cache_access") if file == CACHE else None
                    self._write(file, rest | (before or {}), access)
        self._note.unlink()

    def prepare(self, user: pwd.struct_passwd | None, folders: Mapping[str, str]) -> None:
        """Gives the files to the --run-as user before a run, and makes a missing cache."""
        if not self._note.exists():
            return
        # No backup has the cache. A task may have spoiled a file, which must stop no other task.
        with suppress(Refusal, OSError):
            if not os.path.lexists(self._cache) and (token := self._token()):
                self._write(CACHE, _with_token(CACHE, {}, self._noted()["app"], token))
        if not user:
            return
        for file in _KEYS:
            with suppress(Refusal):
                self._copy_for_user(
                    file, user, Path(folders["dir_db" if file == CACHE else "dir_config"])
                )

    def _put(self, name: str, token: Token) -> list[Path]:
        noted: _Document = self._noted() | {"app": name, "digest": _hex_digest(token.text)}
        before, found = noted.setdefault("before", {}), {}
        for file, keys in _KEYS.items():
            with _unless_the_cache_fails(file):
                document = found[file] = self._read(file)
                if file != CACHE:
                    before.setdefault(file, None if document is None else _only(document, keys))
                elif not (document is None or file in before or is_our_cache(self._cache)):
                    status = self._cache.lstat()
                    noted["cache_access"] = [status.st_mode & 0o777, status.st_uid, status.st_gid]
                    before[file] = _only(document, keys)
        write_document(self._note, _SCHEMA, noted, replace=True)
        written = []
        for file, document in found.items():
            with _unless_the_cache_fails(file):
                self._write(file, _with_token(file, document or {}, name, token))
                written.append(self._folder_of(file).path / file)
        return sorted(written)

    def _token(self) -> Token | None:
        document = self._read(TOKEN_FILE) or {}
        seconds = document.get("expiration")
        if _has_our_token(self._noted(), TOKEN_FILE, document) and isinstance(seconds, int):
            return Token(document["value"], seconds * 1000)
        return None

    def _copy_for_user(self, file: str, user: pwd.struct_passwd, folder: Path) -> None:
        """Copies a file for the user, but only if it holds our token and so is not another."""
        noted, theirs = self._noted(), Folder(folder)
        data = self._folder_of(file).read([file])
        if not data or (theirs.read([file]) == data and _is_private_to(folder / file, user)):
            return
        if not _has_our_token(noted, file, self._parsed(file, data)):
            return
        if file == CACHE and not is_our_cache(self._cache):
            # The panel's has its password and its apps' secrets, so no user gains it through us.
            mode, user_id, _ = noted.get("cache_access", (0, None, None))
            if not (mode & stat.S_IROTH or user_id == user.pw_uid):
                return
            self._require_a_closed_cache()
        if file != CACHE or not any(
            name.startswith("db/") for name in plain_files(folder / DATABASE)
        ):
            _give_folder_to(theirs, user)
        theirs.write([file], data, mode=0o600, owner=(user.pw_uid, user.pw_gid))

    def _noted(self) -> _Document:
        if not self._note.exists():
            return {}
        with read_document(self._note, _SCHEMA, Phrase("token_note_file")) as document:
            return document

    def _folder_of(self, file: str) -> Folder:
        return self._db if file == CACHE else self._config

    def _read(self, file: str) -> _Document | None:
        data = self._folder_of(file).read([file])
        return None if data is None else self._parsed(file, data)

    def _parsed(self, file: str, data: bytes) -> _Document:
        with suppress(ValueError, RecursionError):
            if file == CACHE:
                return cached_login(data)
            if isinstance(document := json.loads(data if data.strip() else b"{}"), dict):
                return document
        raise self._damaged(file)

    def _damaged(self, file: str) -> Refusal:
        path = self._folder_of(file).path / file
        return Refusal("file_damaged", what=Phrase("any_file"), path=path)

    def _write(self, file: str, document: _Document, access: list[int] | None = None) -> None:
        """Writes one of the files. `access` is a mode, a user and a group."""
        if file == CACHE:
            self._require_a_closed_cache()
            try:
                data = with_login(self._db.read([CACHE]), document)
            except ValueError:
                raise self._damaged(CACHE) from None
        else:
            data = json.dumps(document, ensure_ascii=False).encode(errors="backslashreplace")
        owner = (access[1], access[2]) if access and os.geteuid() == 0 else None
        self._folder_of(file).write([file], data, mode=access[0] if access else 0o600, owner=owner)

    def _require_a_closed_cache(self) -> None:
        """Refuses a cache that a panel has open, since replacing it would break the panel."""
        if not self._db.entry([CACHE]) or is_our_cache(self._cache):
            return
        is_open = any(os.path.lexists(f"{self._cache}{end}") for end in SIDECARS)
        with suppress(OSError):  # where the kernel will not say
            is_open = is_open or is_held_open(self._cache)
        if is_open:
            raise Refusal("panel_cache_is_open", path=self._cache)


def reset_with_files(
    actor: Actor, files: TokenFiles, name: str, scopes: Iterable[str] | None = None
) -> tuple[Credentials, list[Path]]:
    """Resets an app, and writes its new token if the files held its old one."""
    if files.app != name:
        return reset_app(actor, name, scopes), []
    authorize(actor, "app.reset", name)
    files.check(name)
    credentials = reset_app(actor, name, scopes)
    return credentials, files.write(actor, name, credentials)


def remove_with_files(actor: Actor, files: TokenFiles, name: str) -> bool:
    """Removes an app, and returns whether the files held its token and were restored."""
    try:
        remove_app(actor, name)
    except Refusal as refusal:
        # An earlier attempt may have ended the tokens, and then failed at the files.
        if refusal.code != "app_exists" or files.app != name:
            raise
    if files.app != name:
        return False
    files.restore()
    return True


@contextmanager
def _unless_the_cache_fails(file: str) -> Iterator[None]:
    """Turns a failure at the cache into a warning, so the other files still get the token."""
    try:
        yield
    except (Refusal, OSError) as error:
        if file != CACHE:
            raise
        refusal = as_refusal(error)
        give_notice(f"warning: {CACHE} is left as it is. {refusal}")


def _with_token(file: str, document: _Document, name: str, token: Token) -> _Document:
    ours = {
        "token": token.text,
        "tokens": {"desktop": [{"value": token.text, "platform": "desktop"}]},
        "value": token.text,
        "expiration": token.expires_at_ms // 1000,
    }
    if file != TOKEN_FILE and document.keys().isdisjoint(("username", "password")):
        # Scripts read both before they try the token. No panel takes an empty password.
        document = {"username": name, "password": ""} | document
    return document | _only(ours, _KEYS[file])


def _has_our_token(noted: _Document, file: str, document: _Document) -> bool:
    return _hex_digest(str(document.get(_KEYS[file][0]))) == noted.get("digest")


def _is_private_to(path: Path, user: pwd.struct_passwd) -> bool:
    status = path.lstat()
    return (status.st_uid, stat.S_IMODE(status.st_mode)) == (user.pw_uid, 0o600)


def _give_folder_to(folder: Folder, user: pwd.struct_passwd) -> None:
    """Gives the user a folder that a node without --run-as had made private to root."""
    with folder.opened([]) as descriptor:
        status = os.fstat(descriptor)
        if (status.st_uid, stat.S_IMODE(status.st_mode)) == (0, 0o700):
            os.fchown(descriptor, user.pw_uid, user.pw_gid)


def _only(document: _Document, keys: tuple[str, ...]) -> _Document:
    return {key: document[key] for key in keys if key in document}


def _without(document: _Document, keys: tuple[str, ...]) -> _Document:
    return {key: document[key] for key in document if key not in keys}


def _hex_digest(token: str) -> str:
    return digest_of(token).hex()

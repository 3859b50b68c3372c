"""The panel's own login.

Before 2.18 it is in config/auth.json. Since then it is a row of Auths, which the panel fills from
that file or else with admin/admin, and it believes its cache, db/keyv.sqlite, before that row.
"""

import json
import secrets
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from cronledger.model.errors.refusal import Refusal
from cronledger.model.panel_files import CACHE, LOGIN_FILE
from cronledger.panel.config_folder import ConfigFolder
from cronledger.panel.fence import QUERIES

_DEFAULT = "admin"
_LOGIN_KEYS = ("username", "password", "twoFactorActivated", "twoFactorSecret")


def new_login() -> dict[str, str]:
    return {"username": _DEFAULT, "password": secrets.token_hex(12)}


def login_in_file(config: ConfigFolder) -> dict[str, object] | None:
    """Without its sessions. None unless somebody has chosen a password."""
    with suppress(ValueError, RecursionError):
        found = json.loads(config.texts.get(LOGIN_FILE, ""))
        if isinstance(found, dict) and found.get("password") not in (None, "", _DEFAULT):
            return {key: found[key] for key in _LOGIN_KEYS if key in found}
    return None


def require_no_default_login_beside(database: Path) -> None:
    """A new panel that was started once has cached its default, and would ignore any other."""
    cache = database.absolute().with_name(CACHE)
    if not cache.is_file():
        return
    # What is no such cache gives the panel no login either.
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{cache.as_uri()}?mode=ro", uri=True)) as connection,
    ):
        if connection.execute(QUERIES["caches_default_login"][0]).fetchone():
            raise Refusal("panel_caches_default_login", path=cache)

"""What the --db setting means. Until it is known to be a path, it may hold a password."""

import os
import re
from pathlib import Path

from cronledger.model.errors.refusal import Refusal

_URL_SCHEMES = ("postgresql://", "postgres://")  # libpq takes these in lower case only
_SETTING = re.compile(r"\s*\w+\s*=")
_LIBPQ_SETTING = re.compile(
    r"(^|\s)(host|hostaddr|port|dbname|user|password|passfile|service|options|sslmode)\s*="
)
_MAY_HOLD_A_PASSWORD = re.compile(r"://|(password|pwd)\s*=", re.IGNORECASE)
# As in postgresql:/x, file:x, :memory:, Server=db, and ~nobody-of-that-name.
_MEANT_AS_NO_PATH = re.compile(r"\s*[\w+]*\s*[:=]|~")
# As in db.example:5432/cron and first.last:secret@db.example/cron.
_URL_WITHOUT_A_SCHEME = re.compile(r"[\w.@-]+:(\d+(/|$)|[^/]*@)")


def engine_of(location: str) -> str:
    if location.startswith(_URL_SCHEMES):
        return "postgres"
    if _SETTING.match(location) and _LIBPQ_SETTING.search(location):
        if os.path.isfile(location):  # an earlier release took it for a path
            raise Refusal("db_is_ambiguous")
        return "postgres"
    path_of(location)
    return "sqlite"


def path_of(location: str) -> Path:
    """Returns the SQLite file's path. An odd name must exist already, or be written ./NAME."""
    if may_hold_a_password(location):
        raise Refusal("db_location_unknown")
    if os.path.exists(location):
        return Path(location)
    expanded = os.path.expanduser(location)
    if _MEANT_AS_NO_PATH.match(expanded) or _URL_WITHOUT_A_SCHEME.match(expanded):
        raise Refusal("db_location_unknown")
    return Path(expanded)


def may_hold_a_password(text: str) -> bool:
    return _MAY_HOLD_A_PASSWORD.search(text) is not None


def exists(location: str) -> bool:
    return engine_of(location) != "sqlite" or path_of(location).exists()

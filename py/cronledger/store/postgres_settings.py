"""From a libpq URL or string to the settings of a connection."""

import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import PGconn

from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Role
from cronledger.store.location import may_hold_a_password

# These notice a dead network in half a minute. The system's defaults take hours.
_KEEPALIVES = {
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}
_NEVER_QUOTED = ("password", "sslpassword", "oauth_issuer", "oauth_client_secret")


def connection_settings(url: str, role: Role | None) -> dict[str, Any]:
    """Parses the URL and adds our defaults. libpq's errors are hidden: they quote passwords."""
    try:
        given = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        raise Refusal("db_url_invalid") from None
    where = f"{given.get('host')} {given.get('dbname')}"
    if re.search(r"(?<![ ,])@", where):
        raise Refusal("db_password_misplaced")
    # As when a setting before it was left empty, or was ended with a semicolon.
    if any(may_hold_a_password(str(given[name])) for name in given if name not in _NEVER_QUOTED):
        raise Refusal("db_password_misplaced")
    if not re.fullmatch(r"[\d,]*", str(given.get("port", ""))):
        raise Refusal("db_url_invalid")
    defaults = {"fallback_application_name": "cronledger", **_KEEPALIVES}
    defaults["connect_timeout"] = "10"
    if role in (Role.RUNTIME, Role.GATEWAY):  # of several hosts, never a standby
        defaults["target_session_attrs"] = "read-write"
    chosen = _chosen_anywhere(url)
    defaults = {name: chosen.get(name, value) for name, value in defaults.items()}
    return {**defaults, **given, "client_encoding": "utf8"}


def _chosen_anywhere(url: str) -> dict[str, str]:
    """Returns the libpq settings that the URL, a service file or the environment chooses."""
    # libpq reads all three when it begins to connect, and stops at an sslmode that it lacks.
    attempt = PGconn.connect_start(make_conninfo(url, sslmode="none").encode())
    options = attempt.info
    attempt.finish()
    return {
        option.keyword.decode(): option.val.decode(errors="replace")
        for option in options
        if option.val and option.val != option.compiled
    }

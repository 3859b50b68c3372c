"""Translating the PostgreSQL driver's errors into refusals."""

import json
import re

import psycopg

from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal

# A failed login has no SQLSTATE.
_LOGIN_ERRORS = {
    "disk_full": "could not write init file|No space left on device",
    "store_login_rejected": (
        "authentication failed|no password supplied|pg_hba.conf|not permitted to log in"
        '|role ".*" does not exist|permission denied for database'
    ),
    "store_database_missing": 'database ".*" does not exist',
}
_STANDBY_AT_LOGIN = "session is read-only"  # as libpq says, when it looks for a primary
LOCK_TIMED_OUT = Phrase("lock_timed_out")
_CODE_OF_STATE = {
    "25006": "store_is_a_standby",
    "40001": "store_contended",
    "40P01": "store_contended",
    "42501": "privilege_missing",
    "53100": "disk_full",
    "58030": "store_io_failed",
}


def refusal_for(error: psycopg.Error) -> Refusal:
    """Translates a driver error, without its DETAIL or a data error's text: both quote values."""
    state, diagnosis = error.sqlstate or "", error.diag
    if state.startswith("23") and diagnosis.constraint_name:
        facts = diagnosis.message_hint if state == "23000" else None
        return Refusal(diagnosis.constraint_name, **json.loads(facts or "{}"))
    cause = diagnosis.message_primary or str(error).partition("\n")[0]
    if isinstance(error, psycopg.DataError):
        cause = type(error).__name__
    if state == "55P03":
        return Refusal("store_contended", cause=LOCK_TIMED_OUT)
    if not state and _STANDBY_AT_LOGIN in str(error):
        return Refusal("store_is_a_standby")
    for code, complaint in _LOGIN_ERRORS.items():
        if not state and re.search(complaint, cause):
            return Refusal(code, cause=cause)
    lost = isinstance(error, psycopg.OperationalError) and state[:3] in ("", "080", "57P")
    code = "store_unreachable" if lost else _CODE_OF_STATE.get(state, "store_failed")
    return Refusal(code, cause=cause)

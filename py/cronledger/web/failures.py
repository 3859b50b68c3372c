"""Whatever a handler has raised, as a refusal."""

import traceback
from collections.abc import Callable
from pathlib import Path

from flask import request
from werkzeug.exceptions import HTTPException

from cronledger.model.errors.refusal import Refusal, refusal_for_os_error

TOO_LARGE = ("body_too_large", "body_needs_a_login", "form_has_too_many_fields")


def refusal_for(error: Exception, say: Callable[[str], None]) -> Refusal:
    """Turns any error into a refusal, and logs one that is a fault of ours."""
    match error:
        case Refusal():
            return error
        case HTTPException(code=404 | 405):
            return Refusal("route_unknown")
        case HTTPException(code=413):
            return Refusal("body_too_large")
        case HTTPException():
            return Refusal("request_unreadable")
        case OSError():
            return refusal_for_os_error(error)
    # Its text, like the query, may hold a secret.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
    say(f"request_failed: {request.endpoint}: {where}")
    return Refusal("request_failed")

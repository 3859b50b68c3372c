"""Answers in the panel's envelope, with the statuses that its clients know."""

import json
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import Any

from flask import Flask, Response, request

from cronledger.model.errors.refusal import Category, Refusal
from cronledger.web.api.common.shapes import Misshapen
from cronledger.web.failures import TOO_LARGE, refusal_for

# Each is HTTP's status, and the envelope's code.
_OF_CATEGORY = {
    Category.INVALID: (400, 400),
    Category.FORBIDDEN: (403, 403),
    Category.CONFLICT: (409, 409),
    Category.NOT_FOUND: (500, 500),  # odd, but it is what the panel says of an unknown id
    Category.UNAVAILABLE: (503, 503),
}
_OF_CODE = {
    **dict.fromkeys(("token_missing", "token_is_alive", "scope_missing"), (401, 401)),
    **dict.fromkeys(("secret_rejected", "nothing_to_add"), (200, 400)),
    **dict.fromkeys(("no_channel", "message_not_sent"), (200, 400)),
    **dict.fromkeys(("file_withheld", "path_is_a_link", "path_invalid"), (200, 403)),
    "config_file_is_not_data": (200, 403),
    "token_fits_its_holder": (401, 401),  # its run has just ended
    "route_unknown": (404, 404),
    **dict.fromkeys(TOO_LARGE, (413, 413)),
    "login_is_not_locked": (429, 429),
    "request_failed": (500, 500),
    "route_not_offered": (501, 501),
}
_UNIQUE_FIELDS = {
    "env_row_is_unique": ("value", "name"),
    "task_row_is_unique": ("name", "command", "schedule"),
    "subscription_alias_is_unique": ("alias",),
}


def json_bytes(document: object) -> bytes:
    text = json.dumps(document, ensure_ascii=False, separators=(",", ":"), check_circular=False)
    # A byte of an adopted value that was not UTF-8 goes out as JSON's own escape.
    return text.encode(errors="backslashreplace")


def json_response(document: Mapping[str, Any], status: int = 200) -> Response:
    return response_of(json_bytes(document), status)


def response_of(encoded: bytes | Iterable[bytes], status: int = 200) -> Response:
    """Makes a response of JSON that is already encoded."""
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return Response(encoded, status, headers, content_type="application/json; charset=utf-8")


@lru_cache(maxsize=4096)
def iso_time(instant_ms: int) -> str:
    instant = datetime.fromtimestamp(instant_ms // 1000, UTC)
    return f"{instant:%Y-%m-%dT%H:%M:%S}.{instant_ms % 1000:03}Z"


@lru_cache(maxsize=4096)
def javascript_time(instant_ms: int, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(instant_ms // 1000, zone):%a %b %d %Y %H:%M:%S GMT%z (%Z)}"


def answer_errors(app: Flask, say: Callable[[str], None]) -> None:
    @app.errorhandler(Exception)
    def answer(error: Exception) -> Response:
        if isinstance(error, Misshapen):
            return _misshapen(error)
        return _refused(refusal_for(error, say))


def _refused(refusal: Refusal) -> Response:
    if fields := _UNIQUE_FIELDS.get(refusal.code):
        errors = [
            {"message": f"{field} must be unique", "type": "unique violation", "path": field}
            for field in fields
        ]
        return json_response({"code": 400, "message": "Validation error", "errors": errors}, 500)
    status, code = _OF_CODE.get(refusal.code) or _OF_CATEGORY[refusal.category]
    if refusal.code == "body_needs_a_login" and "Authorization" in request.headers:
        status = code = 401  # at which clients get a new token
    return json_response({"code": code, "message": str(refusal)}, status)


def _misshapen(error: Misshapen) -> Response:
    if request.path.startswith("/qlapi/"):
        return json_response({"code": 400, "message": error.message}, 400)
    found = {"source": error.source, "keys": [error.key], "message": error.message}
    document = {"statusCode": 400, "error": "Bad Request", "message": "Validation failed"}
    return json_response(document | {"validation": {error.source: found}}, 400)

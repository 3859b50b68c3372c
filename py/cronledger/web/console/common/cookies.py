"""The cookies: the session's token, the known browser, the last notice, and the language.

A form's token and a notice are signed with the session's, so no key has to be kept or shared.
"""

import re
import secrets
from contextlib import suppress
from typing import NamedTuple

from flask import Response, g, request
from itsdangerous import BadData, Signer, URLSafeSerializer

_TOKEN = re.compile(r"[\w-]{43}", re.ASCII)
_DAY_SECONDS = 86_400
_SECONDS_KEPT = {
    "session": 7 * _DAY_SECONDS,
    "notice": 60,
    "second-factor": _DAY_SECONDS,
    "language": 365 * _DAY_SECONDS,
    "browser": 365 * _DAY_SECONDS,
}
_LONGEST_NOTICE = 3500  # browsers drop a cookie of over 4 KiB


class Notice(NamedTuple):
    text: str
    undo: str | None = None  # the URL that takes the action back


def read(kind: str) -> str:
    return request.cookies.get(_name(kind), "")


def write(response: Response, kind: str, value: str) -> None:
    """Sets a cookie, or removes it if the value is empty."""
    response.set_cookie(
        _name(kind),
        value,
        max_age=_SECONDS_KEPT[kind] if value else 0,
        path=request.script_root or "/",
        secure=request.is_secure or request.headers.get("Origin", "").startswith("https:"),
        httponly=True,
        samesite="Lax",
    )


def _name(kind: str) -> str:
    """Returns a cookie's name, with the port, since all ports of a host share its cookies."""
    port = request.host.rpartition(":")[2]
    return f"cronledger-{kind}-{port}" if port.isdecimal() else f"cronledger-{kind}"


def session_token() -> str:
    token = g.get("new_token") or read("session")
    return token if _TOKEN.fullmatch(token) else ""


def form_token() -> str:
    """Returns a CSRF token. Before a login it is signed with a session that is nobody's."""
    if not session_token():
        g.new_token = secrets.token_urlsafe(32)
    return Signer(session_token(), "form").sign(secrets.token_hex(8)).decode()


def is_from_here() -> bool:
    return request.headers.get("Sec-Fetch-Site", "none") in ("same-origin", "none")


def is_our_form() -> bool:
    is_signed = Signer(session_token(), "form").validate(request.form.get("csrf", ""))
    return bool(is_from_here() and session_token() and is_signed)


def leave_notice(response: Response, notice: Notice) -> None:
    signed = _notices().dumps(notice)
    if len(signed) > _LONGEST_NOTICE:
        signed = _notices().dumps(Notice(notice.text[:300], notice.undo))
    write(response, "notice", signed)


def take_notice() -> Notice | None:
    """Takes the notice to show once. A page that only refreshes itself gets none."""
    if read("notice") and "X-Refresh" not in request.headers:
        g.notice_is_taken = True
        with suppress(BadData):
            return Notice(*_notices().loads(read("notice")))
    return None


def offer_key(response: Response, key: str) -> None:
    """Remembers the key of a second factor that is being set up."""
    write(response, "second-factor", Signer(session_token(), "second-factor").sign(key).decode())


def offered_key() -> str | None:
    """Returns the second factor's key that this session was offered, if any."""
    with suppress(BadData):
        return Signer(session_token(), "second-factor").unsign(read("second-factor")).decode()
    return None


def write_pending(response: Response) -> None:
    if "new_token" in g:
        write(response, "session", g.new_token)
    if "new_browser_cookie" in g:
        write(response, "browser", g.new_browser_cookie)
    if "notice_is_taken" in g:
        write(response, "notice", "")
    if "chosen_language" in g:
        write(response, "language", g.chosen_language)


def _notices() -> URLSafeSerializer:
    return URLSafeSerializer(session_token(), "notice")

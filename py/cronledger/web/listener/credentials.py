"""What the store says of the token or the cookies in a request's head."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from werkzeug.http import parse_cookie

from cronledger.access.known_browsers import known_browser
from cronledger.access.sessions import in_session
from cronledger.model.errors.refusal import Refusal
from cronledger.web.gateway import Gateway

_MOST_COOKIES_TRIED = 8


def holder_of(gateway: Gateway, headers: Mapping[str, str]) -> str | None:
    """Returns the subject whose live token or session the request has."""
    scheme, _, token = headers.get("AUTHORIZATION", "").partition(" ")
    if scheme.lower() == "bearer" and token.isprintable():
        with _unless_ended(), gateway.acting_on(token.strip(), to_write=False) as actor:
            return actor.subject_id
    for token in _cookies(headers, "session"):
        with _unless_ended(), gateway.pool.lend() as store, in_session(store, token) as user:
            return user.name
    return None


def is_from_a_known_browser(gateway: Gateway, headers: Mapping[str, str]) -> bool:
    if not (cookies := _cookies(headers, "browser")):
        return False
    with gateway.pool.lend() as store:
        return any(known_browser(store, cookie) for cookie in cookies)


def _cookies(headers: Mapping[str, str], kind: str) -> list[str]:
    """Returns our cookies of a kind, which include those of consoles on the host's other ports."""
    cookies = parse_cookie(headers.get("COOKIE", "")).items()
    found = (text for name, text in cookies if name.startswith(f"cronledger-{kind}"))
    return [text for text in found if text.isprintable()][:_MOST_COOKIES_TRIED]


@contextmanager
def _unless_ended() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        if refusal.code not in ("token_is_alive", "token_fits_its_holder"):
            raise

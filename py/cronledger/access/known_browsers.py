"""The cookie of a browser that has logged in, so that a stranger's guesses cannot lock it out.

It opens nothing. It is signed with the password's salt, and so ends when the password changes.
"""

import hmac
import secrets
from contextlib import suppress
from typing import NamedTuple

from cronledger.store.base import Store


class KnownBrowser(NamedTuple):
    user: str
    id: str


def new_browser_cookie(store: Store, user: str) -> str:
    return _cookie_of(store, KnownBrowser(user, secrets.token_hex(4))) or ""


def known_browser(store: Store, cookie: str) -> KnownBrowser | None:
    with suppress(ValueError):
        user, browser_id, _ = cookie.split(".")
        browser = KnownBrowser(bytes.fromhex(user).decode(), browser_id)
        expected = _cookie_of(store, browser) if browser.user.isprintable() else None
        if expected and hmac.compare_digest(expected.encode(), cookie.encode()):
            return browser
    return None


def _cookie_of(store: Store, browser: KnownBrowser) -> str | None:
    if not (key := store.call("password_stretching", login=browser.user).get("stretching")):
        return None
    signed = f"{browser.user.encode().hex()}.{browser.id}"
    return f"{signed}.{hmac.digest(key.encode(), signed.encode(), 'sha256').hex()}"

"""The URL of a proxy or a mirror, as people type it, taken apart from its login."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote_to_bytes

from cronledger.model.errors.catalog import PhrasedError
from cronledger.model.proxies import is_nearby
from cronledger.model.text import JS_SPACE, UNPRINTABLE

HIDDEN_LOGIN = "***"
_PROXY_PORTS = {"http": 80, "https": 443, "socks5": 1080}
_SPELLINGS = {"socks": "socks5", "socks5h": "socks5"}
_QUOTES = "\"'“”‘’"
_FULL_WIDTH = str.maketrans("：／．。", ":/..")
_LONGEST_URL, _LONGEST_LOGIN_PART = 1000, 4096
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+]*)[:：][/／]{2}")
_PLACE = re.compile(
    r"(?![0-9]+(?:[:/]|$))(\w[\w.-]*|\[[0-9A-Fa-f:.]+\])(?::([0-9]{1,5}))?(/[\w.~%+/-]*)?", re.ASCII
)


@dataclass(frozen=True)
class Endpoint:
    scheme: str
    host: str  # an IPv6 address has its brackets
    port: int | None
    path: str  # with no slash at its end
    login: str = field(repr=False)  # USER:PASSWORD, both percent-encoded, or empty

    @property
    def place(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    @property
    def public_url(self) -> str:
        return f"{self.scheme}://{self.place}{self.path}"

    @property
    def url(self) -> str:
        return with_login(self.public_url, self.login)

    @property
    def user_and_password(self) -> list[bytes]:
        return [unquote_to_bytes(part) for part in self.login.split(":")]


def with_login(public_url: str, login: str) -> str:
    return public_url.replace("://", f"://{login}@", 1) if login else public_url


def parse_proxy(text: str) -> Endpoint:
    """Reads a proxy's URL, which is HTTP by default. It gets a port, as programs differ on that."""
    scheme, login, rest = _split(text)
    scheme = _SPELLINGS.get(scheme, scheme or "http")
    place = _place(rest)
    if scheme not in _PROXY_PORTS or not place or place[2]:
        raise PhrasedError("not_a_proxy")
    return Endpoint(scheme, place[0], place[1] or _PROXY_PORTS[scheme], "", _encoded(login))


def parse_mirror(text: str) -> Endpoint:
    """Reads a mirror's URL. It is HTTPS by default, and HTTP for a host nearby."""
    scheme, login, rest = _split(text)
    if re.match(r"[\w.-]+(:[0-9]+)?/", login):  # this may be a host, and an @ in its path
        raise PhrasedError("login_unclear")
    if scheme not in ("", "http", "https") or not (place := _place(rest)):
        raise PhrasedError("not_a_mirror")
    usual = "http" if is_nearby(f"//{place[0]}") and place[1] != 443 else "https"
    return Endpoint(scheme or usual, *place, _encoded(login))


def _split(text: str) -> tuple[str, str, str]:
    """A password may hold anything, so the login goes up to the last @."""
    text = text.strip(JS_SPACE + _QUOTES)
    scheme = _SCHEME.match(text)
    login, _, rest = text[scheme.end() if scheme else 0 :].rpartition("@")
    return scheme[1].lower() if scheme else "", login, rest.translate(_FULL_WIDTH)


def _place(text: str) -> tuple[str, int | None, str] | None:
    found = _PLACE.fullmatch(text) if len(text) <= _LONGEST_URL else None
    if not found or (found[2] and not 0 < int(found[2]) < 65536):
        return None
    return found[1].lower(), int(found[2]) if found[2] else None, (found[3] or "").rstrip("/")


def _encoded(login: str) -> str:
    if login in ("", HIDDEN_LOGIN):
        return login
    user, _, password = login.partition(":")
    if UNPRINTABLE.search(login) or max(len(user), len(password)) > _LONGEST_LOGIN_PART:
        raise PhrasedError("login_unusable")
    return ":".join(quote(unquote_to_bytes(part), safe="") for part in (user, password))

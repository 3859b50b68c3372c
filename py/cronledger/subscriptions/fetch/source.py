"""Where a subscription's scripts come from, with all of it that must stay secret."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Self
from urllib.parse import unquote

from cronledger.model.endpoints import Endpoint, parse_proxy
from cronledger.model.errors.refusal import Refusal
from cronledger.model.proxies import goes_through
from cronledger.model.text import UNPRINTABLE
from cronledger.model.urls import without_credentials

_SCHEMA = "cronledger/subscription-source@v1"
# No other transport: ext:: and its kind run a command.
_WITH_SCHEME = re.compile(r"(https?|ssh|git|file)://(?!-)\S*[^\s/]/*")
_LIKE_SCP = re.compile(r"(?:\w[\w.-]*@)?\w[\w.-]*:(?![:-]|//)\S+")
_BRANCH = re.compile(r"(?![-/.])(?!.*(?:\.\.|//|/\.|@\{))[^\s~^:?*\[\\]+(?<![./])")
_FIT_FOR_A_NAME = re.compile(r"\w[\w.+@%~=,-]*(?:/\w[\w.+@%~=,-]*)*")


@dataclass(frozen=True, repr=False)
class Remote:
    url: str = ""  # as it was given
    username: str = ""
    password: str = ""
    private_key: str = ""
    proxy: str = ""
    before: str = ""  # shell lines
    after: str = ""

    @property
    def public_url(self) -> str:
        return without_credentials(self.url)

    @property
    def is_all_public(self) -> bool:
        return self == Remote(self.public_url)

    @property
    def is_ssh(self) -> bool:
        return self.url.startswith("ssh://") or bool(_LIKE_SCP.fullmatch(self.url))

    @property
    def proxy_endpoint(self) -> Endpoint:
        try:
            return parse_proxy(self.proxy)
        except ValueError as error:
            raise Refusal("proxy_invalid", cause=error) from None

    @property
    def login(self) -> tuple[str, str] | None:
        """Returns the user and the password for HTTP, from the fields or else from the URL."""
        if self.username or self.password:
            return self.username, self.password
        scheme, _, rest = self.url.partition("://")
        host_and_path = self.public_url.partition("://")[2]
        user, found, _ = rest.rpartition(f"@{host_and_path}")
        if not (found and scheme.startswith("http")):
            return None
        name, _, password = user.partition(":")
        return unquote(name), unquote(password)

    @property
    def secrets(self) -> list[str]:
        """Lists the texts that no log may show."""
        query = self.url.partition("?")[2]
        proxy_login = self.proxy.split("://", 1)[-1].rpartition("@")[0]
        return [text for text in (*(self.login or ()), query, proxy_login) if len(text) > 2]

    def at(self, url: str) -> Self:
        """A URL that shows no credential keeps those that there are, if its host is the same."""
        if url == self.public_url:
            return self
        if origin_of(url) != origin_of(self.url):
            return replace(self, url=url, username="", password="", private_key="")
        if url != without_credentials(url) and url.startswith("http"):
            return replace(self, url=url, username="", password="")
        if not url.startswith("http") and url == without_credentials(url):
            user = re.match(r"(?:\w+://)?([^/@]+@)", self.url)  # git@, which is never shown
            url = re.sub(r"^(\w+://)?", lambda start: start[0] + (user[1] if user else ""), url)
        username, password = self.login or ("", "")
        return replace(self, url=url, username=username, password=password)

    def through(self, proxy: str) -> Self:
        return self if proxy == without_credentials(self.proxy) else replace(self, proxy=proxy)

    def with_defaults(self, setting: Callable[[str], str]) -> Self:
        """The Project's proxy and key stand in for its own. Each is read only if it is of use."""
        proxy, key = self.proxy, self.private_key
        if not proxy and (self.is_ssh or self.url.startswith("http")):
            proxy, origin = setting("pull-proxy"), origin_of(self.url)
            if proxy and not goes_through(proxy, origin if "://" in origin else f"ssh://{origin}"):
                proxy = ""
        if self.is_ssh:
            key = key or setting("ssh-key")
        return replace(self, proxy=proxy, private_key=key)

    def to_bytes(self) -> bytes:
        return json.dumps({"schema": _SCHEMA, **asdict(self)}).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        document = json.loads(data)
        if (schema := document.pop("schema")) != _SCHEMA:
            raise Refusal("store_secret_is_newer", schema=schema)
        return cls(**document)


def origin_of(url: str) -> str:
    found = re.match(r"\w+://[^/]*|[^:]*", without_credentials(url))
    return found[0] if found else ""


def check_url(url: str, *, is_file: bool) -> None:
    is_known = _WITH_SCHEME.fullmatch(url) or (not is_file and _LIKE_SCP.fullmatch(url))
    public = without_credentials(url)
    if not is_known or UNPRINTABLE.search(url) or len(url) > 4096 or re.search(r"(^|//)-", public):
        raise Refusal("url_invalid")
    if is_file and not url.startswith(("http://", "https://", "file://")):
        raise Refusal("url_invalid")
    # git would hand these to its helper as an argument, which everyone can see.
    if not is_file and ("?" in url.rpartition("@")[2] or re.search(r"://.*://[^/]*@", url)):
        raise Refusal("url_shows_a_credential")
    if not is_file and not url.startswith("http") and re.search(r"://[^/@]*:[^/]*@", url):
        raise Refusal("url_shows_a_credential")


def check_branch(branch: str | None) -> None:
    if branch and (not _BRANCH.fullmatch(branch) or UNPRINTABLE.search(branch)):
        raise Refusal("branch_invalid")


def folder_of(url: str, branch: str | None) -> str:
    """OWNER_REPOSITORY, and _BRANCH if one is named, as the panel has it."""
    *_, owner, repository = ["", *without_credentials(url).rstrip("/").split("/")]
    if not owner:  # as in host:repository.git
        owner, _, repository = repository.rpartition(":")
    owner = re.split("[:.]", owner)[-1]
    words = [owner, repository.rpartition(".")[0] or repository]
    if branch:
        words.append(branch)
    return _fit("_".join(words))


def file_name_of(url: str) -> str:
    """FOLDER_FILE, which the panel keeps with raw_ in front."""
    *_, folder, file = without_credentials(url).rstrip("/").split("/")
    return _fit(f"{re.split('[:.]', folder)[-1]}_{file}")


def _fit(name: str) -> str:
    if not _FIT_FOR_A_NAME.fullmatch(name) or len(name.encode()) > 240:
        raise Refusal("folder_name_invalid")
    return name

"""When a request may go through a proxy that the environment names."""

import socket
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from urllib.parse import urlsplit


def is_this_machine(url: str) -> bool:
    """By its spelling, of which 127.1 and ::ffff:127.0.0.1 are two. No name is looked up."""
    with suppress(ValueError, OSError):
        host = (urlsplit(url).hostname or "").removesuffix(".")
        if host == "localhost" or host.endswith(".localhost"):
            return True
        address = ip_address(host if ":" in host else socket.inet_aton(host))
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        return address.is_loopback or address.is_unspecified
    return False


def may_use_proxy(url: str, *, has_secret: bool) -> bool:
    """A proxy reads all of plain HTTP, and takes this machine's address for its own."""
    return not is_this_machine(url) and (url.lower().startswith("https:") or not has_secret)


def with_proxy_only_for_tls(variables: Mapping[str, str]) -> dict[str, str]:
    """The environment for a process whose requests all hold secrets, and are made by a library."""
    # A name in lower case sorts later, and so wins, as it does in the libraries.
    given = {name.lower(): text for name, text in sorted(variables.items())}
    kept = {name: text for name, text in variables.items() if not name.lower().endswith("_proxy")}
    if proxy := given.get("https_proxy") or given.get("all_proxy"):
        direct = given.get("no_proxy", "")
        kept["https_proxy"] = proxy
        kept["no_proxy"] = direct if direct == "*" else f"{direct},localhost,127.0.0.0/8,::1"
    return kept

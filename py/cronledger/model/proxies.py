"""When a request may go through a proxy that the environment or a setting names."""

import socket
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from urllib.parse import urlsplit

_LOCAL_DOMAINS = (".local", ".lan", ".home", ".home.arpa", ".internal", ".localdomain", ".svc")


def may_use_proxy(url: str, *, has_secret: bool) -> bool:
    """A proxy takes this machine's address for its own, and reads all of plain HTTP.

    So does any hop to a public host, to which the proxy may be the only way.
    """
    is_readable = has_secret and not url.lower().startswith("https:")
    return not (is_nearby(url) if is_readable else _is_this_machine(url))


def goes_through(proxy_url: str, url: str) -> bool:
    """Says whether a setting's proxy is used: not where it cannot reach, nor against no_proxy."""
    from urllib.request import proxy_bypass  # which is large

    if _is_this_machine(url) and not _is_this_machine(proxy_url):
        return False
    if is_nearby(url) and not is_nearby(proxy_url):
        return False
    return not proxy_bypass("".join(url.split("/")[2:3]))


def is_nearby(url: str) -> bool:
    """Says whether the host is this machine or on a private network, by its spelling alone."""
    host = _host_of(url)
    if not isinstance(host, str):
        return not host.is_global
    return bool(host) and ("." not in host or host.endswith((".localhost", *_LOCAL_DOMAINS)))


def _is_this_machine(url: str) -> bool:
    host = _host_of(url)
    if isinstance(host, str):
        return f".{host}".endswith(".localhost")
    return host.is_loopback or host.is_unspecified


def _host_of(url: str) -> str | IPv4Address | IPv6Address:
    """127.1 and ::ffff:127.0.0.1 are addresses too, and the same one."""
    name = ""
    with suppress(ValueError, OSError):
        name = (urlsplit(url).hostname or "").removesuffix(".")
        if ":" not in name:
            return IPv4Address(socket.inet_aton(name))
        address = IPv6Address(name)
        return address.ipv4_mapped or address
    return name


def with_proxy_only_for_tls(variables: Mapping[str, str]) -> dict[str, str]:
    """The environment for a process in which a library sends a secret to a host nearby."""
    # A name in lower case sorts later, and so wins, as it does in the libraries.
    given = {name.lower(): text for name, text in sorted(variables.items())}
    kept = {name: text for name, text in variables.items() if not name.lower().endswith("_proxy")}
    if proxy := given.get("https_proxy") or given.get("all_proxy"):
        direct = given.get("no_proxy", "")
        kept["https_proxy"] = proxy
        kept["no_proxy"] = direct if direct == "*" else f"{direct},localhost,127.0.0.0/8,::1"
    return kept

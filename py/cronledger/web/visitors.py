"""Where a request comes from, judged by its address."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from flask import request

from cronledger.model.errors.refusal import Refusal
from cronledger.web.address import is_public
from cronledger.web.gateway import Gateway


def parse_address(text: str) -> IPv4Address | IPv6Address | None:
    """Parses a client's address, to which a proxy may have added a port or an IPv6 prefix."""
    host = text.strip()
    if host.startswith("["):
        host = host[1:].partition("]")[0]
    elif host.count(":") == 1:
        host = host.partition(":")[0]
    try:
        address = ip_address(host.partition("%")[0])
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def forwarded_for(header: str) -> str:
    """Returns the header's last entry, which the proxy added. A client may forge the others."""
    return header.rpartition(",")[2].strip()


def source_of(text: str) -> str:
    """Returns one name for all the addresses that one client can choose among."""
    address = parse_address(text)
    if address is None:
        return "unknown"
    if address.is_loopback:
        return "localhost"
    return str(ip_network((address, 64), strict=False) if address.version == 6 else address)


def plain_http_refusal(gateway: Gateway) -> Refusal | None:
    """Returns a refusal if this request may not carry a password or an app's secret."""
    if request.is_secure or gateway.allows_http_login:
        return None
    address = parse_address(request.remote_addr or "")
    if address and not is_public(address) and not (address := _public_client_in_the_clear()):
        return None
    return Refusal("login_needs_https", address=address or "?")


def _public_client_in_the_clear() -> IPv4Address | IPv6Address | None:
    """Returns the public HTTP client that an untrusted proxy reports. It serves only to refuse."""
    headers = request.headers
    scheme = headers.get("X-Forwarded-Proto") or headers.get("Origin", "").partition(":")[0]
    client = parse_address(forwarded_for(headers.get("X-Forwarded-For", "")))
    return client if scheme.lower() == "http" and client and is_public(client) else None


def require_safe_for_secrets(gateway: Gateway) -> None:
    if refusal := plain_http_refusal(gateway):
        raise refusal

"""Parsing HOST:PORT, and listening there."""

import errno
import os
import socket
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network
from typing import NamedTuple, Self

from cronledger.model.errors.refusal import Refusal

_NOT_ON_THIS_MACHINE = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
# Loopback, private, link-local, and the shared range of carriers and Tailscale.
_NOT_PUBLIC = [
    ip_network(each)
    for each in """
        127.0.0.0/8 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 169.254.0.0/16 100.64.0.0/10
        ::1 fc00::/7 fe80::/10
    """.split()
]

Network = IPv4Network | IPv6Network


def is_public(address: IPv4Address | IPv6Address) -> bool:
    return not any(address in network for network in _NOT_PUBLIC)


def parse_network(text: str) -> Network:
    try:
        return ip_network(text, strict=False)
    except ValueError:
        raise ValueError(
            "not an address or a network, such as 127.0.0.1 or 172.16.0.0/12"
        ) from None


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parses HOST:PORT. With no host, the address is loopback."""
        host, _, port = text.rpartition(":")
        if not (port.isascii() and port.isdigit() and int(port) <= 65535):
            raise ValueError("not HOST:PORT, such as 127.0.0.1:5700")
        return cls(host.strip("[]") or "127.0.0.1", int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def listen(self) -> list[socket.socket]:
        """Listens on each address of the host, since Node may take localhost for ::1."""
        sockets, failure = [], None
        try:
            found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            raise Refusal("listen_host_unknown", address=self) from None
        for family, where in dict.fromkeys((each[0], each[4]) for each in found):
            try:
                sockets.append(socket.create_server(where, family=family, backlog=128))
            except OSError as error:
                failure = error
                if error.errno not in _NOT_ON_THIS_MACHINE:
                    sockets.clear()
                    break
        if not sockets and failure:
            raise Refusal("listen_failed", address=self, cause=os.strerror(failure.errno or 0))
        return sockets

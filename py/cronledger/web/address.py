"""From HOST:PORT to sockets that listen."""

import errno
import os
import socket
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import NamedTuple, Self

from cronledger.model.errors.refusal import Refusal

_NOT_ON_THIS_MACHINE = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)

Network = IPv4Network | IPv6Network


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
        """With no host, it is for this machine alone."""
        host, _, port = text.rpartition(":")
        if not (port.isascii() and port.isdigit() and int(port) <= 65535):
            raise ValueError("not HOST:PORT, such as 127.0.0.1:5700")
        return cls(host.strip("[]") or "127.0.0.1", int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def listen(self) -> list[socket.socket]:
        """On each address of the host, since Node may take localhost for ::1."""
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

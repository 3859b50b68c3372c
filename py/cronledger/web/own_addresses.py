"""The addresses at which a person may find a listener. Nothing is sent to learn them."""

import fcntl
import os
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from ipaddress import IPv4Address

from cronledger.web.address import Address, is_public

_GET_ADDRESS = 0x8915  # SIOCGIFADDR
_OF_CONTAINERS = ("docker", "veth", "virbr", "podman", "cni", "lxc")
_SIGNS_OF_A_CONTAINER = ("/.dockerenv", "/run/.containerenv", "/run/secrets/kubernetes.io")
_MOST_SHOWN = 4


def addresses_to_visit(bound: Sequence[Address]) -> list[Address]:
    """Lists the addresses to show, with 0.0.0.0 replaced by the private ones and loopback."""
    found = []
    for address in bound:
        hosts = {"::": ["::1"]}.get(address.host, [address.host])
        if address.host == "0.0.0.0":
            hosts = [*list(_private_hosts())[: _MOST_SHOWN - 1], "127.0.0.1"]
        found += [Address(host, address.port) for host in hosts]
    return list(dict.fromkeys(found))


def _private_hosts() -> Iterator[str]:
    """Yields the machine's private addresses. A container has none that a visitor can reach."""
    if any(map(os.path.exists, _SIGNS_OF_A_CONTAINER)):
        return
    for name, address in _interfaces():
        is_local = address.is_loopback or address.is_link_local
        if not (is_local or is_public(address) or name.startswith(_OF_CONTAINERS)):
            yield str(address)


def _interfaces() -> Iterator[tuple[str, IPv4Address]]:
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as asker:
        for _, name in socket.if_nameindex():
            with suppress(OSError):  # it has no address
                answer = fcntl.ioctl(asker, _GET_ADDRESS, struct.pack("256s", os.fsencode(name)))
                yield name, IPv4Address(answer[20:24])

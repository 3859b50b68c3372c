"""A connection through an HTTP or SOCKS5 proxy. As a program, this is ssh's ProxyCommand.

It takes HOST and PORT. The proxy is in the variable PULL_PROXY, since it may hold a login.
"""

import base64
import os
import re
import selectors
import socket
import ssl
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from ipaddress import ip_address

from cronledger.model.endpoints import Endpoint, parse_proxy

_SILENT_SECONDS = 60
_LONGEST_HEAD, _CHUNK = 65536, 65536


class LoginRefused(OSError):
    def __str__(self) -> str:
        return "the proxy refuses the login"  # a pull looks for these words


class _OtherProtocol(OSError):
    def __str__(self) -> str:
        return "it closed the connection, or is another kind of proxy"


def connect(proxy: Endpoint, host: str, port: int) -> socket.socket:
    """The proxy looks the host up, since it may be the only one who can."""
    name = proxy.host.strip("[]")
    with ExitStack() as unless_open:
        link = socket.create_connection((name, proxy.port), _SILENT_SECONDS)
        unless_open.enter_context(link)
        if proxy.scheme == "https":
            link = ssl.create_default_context().wrap_socket(link, server_hostname=name)
            unless_open.enter_context(link)
        ask = _ask_socks if proxy.scheme == "socks5" else _ask_http
        try:
            ask(link, proxy, host, port)
        except ConnectionError:
            raise _OtherProtocol from None
        link.settimeout(None)
        unless_open.pop_all()
    return link


def basic_login(endpoint: Endpoint) -> str:
    return base64.b64encode(b":".join(endpoint.user_and_password)).decode()


def read_head(link: socket.socket) -> bytes:
    """Reads an HTTP head byte by byte, since what follows it belongs to the tunnel."""
    head = bytearray()
    while not head.endswith((b"\n\r\n", b"\n\n")):
        head += _read(link, 1)
        if len(head) > _LONGEST_HEAD or not head[:1].isalpha():
            raise _OtherProtocol
    return bytes(head)


def _ask_http(link: socket.socket, proxy: Endpoint, host: str, port: int) -> None:
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    login = f"Proxy-Authorization: Basic {basic_login(proxy)}\r\n" if proxy.login else ""
    link.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{login}\r\n".encode())
    if not (status := re.match(rb"HTTP/\S+ +([0-9]{3})", read_head(link))):
        raise _OtherProtocol
    if status[1] == b"407":
        raise LoginRefused
    if not status[1].startswith(b"2"):
        raise OSError(f"it answers {status[1].decode()} for {target}")


def _ask_socks(link: socket.socket, proxy: Endpoint, host: str, port: int) -> None:
    """RFC 1928, and RFC 1929 for the login."""
    link.sendall(b"\5\2\0\2" if proxy.login else b"\5\1\0")
    version, method = _read(link, 2)
    if version != 5:
        raise _OtherProtocol
    if method == 2 and proxy.login:
        link.sendall(b"\1" + b"".join(map(_counted, proxy.user_and_password)))
        method = _read(link, 2)[1]
    if method:
        raise LoginRefused
    try:
        address = ip_address(host)
        place = (b"\1" if address.version == 4 else b"\4") + address.packed
    except ValueError:
        place = b"\3" + _counted(host.encode())
    link.sendall(b"\5\1\0" + place + port.to_bytes(2))
    _, failure, _, kind = _read(link, 4)
    if failure:
        raise OSError(f"it cannot reach {host}:{port} (SOCKS reply {failure})")
    _read(link, ({1: 4, 4: 16}.get(kind) or _read(link, 1)[0]) + 2)


def _counted(text: bytes) -> bytes:
    if len(text) > 255:
        raise OSError("SOCKS5 takes no name or password of over 255 bytes")
    return bytes([len(text)]) + text


def _read(link: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := link.recv(size - len(data))):
            raise _OtherProtocol
        data += more
    return data


def relay(far: socket.socket, near_fd: int, send_near: Callable[[bytes], object]) -> None:
    """Copies bytes both ways until either side ends."""
    with selectors.PollSelector() as waiting, suppress(ConnectionError):
        for each in (far, near_fd):
            waiting.register(each, selectors.EVENT_READ)
        while True:
            is_buffered = isinstance(far, ssl.SSLSocket) and far.pending()
            for ready in [far] if is_buffered else [key.fileobj for key, _ in waiting.select()]:
                data = far.recv(_CHUNK) if ready is far else os.read(near_fd, _CHUNK)
                if not data:
                    return
                (send_near if ready is far else far.sendall)(data)


def _write_out(data: bytes) -> None:
    while data:
        data = data[os.write(1, data) :]


def main() -> None:
    text, host, port = os.environ["PULL_PROXY"], sys.argv[1], int(sys.argv[2])
    proxy = parse_proxy(text)
    try:
        try:
            link = connect(proxy, host, port)
        except _OtherProtocol:
            if "://" in text:
                raise
            # For ssh, the panel takes a proxy with no scheme for a SOCKS one.
            link = connect(replace(proxy, scheme="socks5"), host, port)
        relay(link, 0, _write_out)
    except OSError as error:
        sys.exit(f"proxy {proxy.public_url}: {error.strerror or error}")


if __name__ == "__main__":
    main()

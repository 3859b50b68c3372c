"""The listener's loop. It reads whole requests before a thread takes one, so a slow client holds
no thread, and it closes the connections that keep it waiting."""

import logging
import os
import socket
import struct
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from flask import Flask
from waitress import wasyncore
from waitress.server import BaseWSGIServer, create_server

from cronledger.model.errors.refusal import Refusal
from cronledger.web import limits
from cronledger.web.address import Network
from cronledger.web.gateway import Gateway
from cronledger.web.listener import eviction
from cronledger.web.listener.admission import Admission
from cronledger.web.listener.connection import Connection
from cronledger.web.visitors import source_of

_SWEEP_SECONDS = 0.25
_FULL_FOR_LONG_SECONDS = 5
_PEER_CREDENTIALS = struct.Struct("3i")  # the process, its user and its group


def serve_forever(
    app: Flask, sockets: Sequence[socket.socket], gateway: Gateway, proxies: Sequence[Network] = ()
) -> None:
    # It would log a request's path, and write to a pipe that may be full.
    logging.getLogger("waitress").setLevel(logging.CRITICAL + 1)
    listener = _Listener(app, sockets, gateway, proxies)
    while True:
        with suppress(MemoryError):  # closing the overdue connections frees some
            listener.poll_once()


class _Listener:
    def __init__(
        self,
        app: Flask,
        sockets: Sequence[socket.socket],
        gateway: Gateway,
        proxies: Sequence[Network],
    ) -> None:
        self._polled: dict[int, Any] = {}
        create_server(
            app,
            map=self._polled,
            sockets=list(sockets),
            max_request_header_size=limits.HEAD_BYTES,
            clear_untrusted_proxy_headers=False,  # proxies.py alone reads them
            ident="cronledger",
            # Our own threads and limits take the place of these.
            threads=0,
            connection_limit=sys.maxsize,
            channel_timeout=sys.maxsize,
            max_request_body_size=sys.maxsize,
        )
        self._acceptors: list[Any] = [
            each for each in self._polled.values() if isinstance(each, BaseWSGIServer)
        ]
        for acceptor in self._acceptors:
            acceptor.channel_class = self._accept
        self._admission = Admission(gateway, proxies, self._connections)
        self._crowding = gateway.crowding
        is_for_scripts = sockets[0].family == socket.AF_UNIX
        self._problem = "scripts_socket_crowded" if is_for_scripts else "listener_crowded"
        self._sweep_at = 0.0
        self._full_since: float | None = None

    def poll_once(self) -> None:
        now = time.monotonic()
        if now >= self._sweep_at:
            self._sweep_at = now + _SWEEP_SECONDS
            self._close_the_slow(now)
        has_room = self._make_room(now)
        for acceptor in self._acceptors:
            acceptor.accepting = has_room  # otherwise newcomers wait in the kernel's queue
        self._admission.release_held_bodies()
        wasyncore.poll2(1 if has_room else _SWEEP_SECONDS / 5, self._polled)

    def _connections(self) -> list[Connection]:
        return [each for each in list(self._polled.values()) if isinstance(each, Connection)]

    def _accept(
        self, acceptor: Any, peer: socket.socket, address: Any, *more: Any, **named: Any
    ) -> None:
        source = _session_of(peer) if peer.family == socket.AF_UNIX else source_of(address[0])
        Connection(self._admission.judge, source, acceptor, peer, address, *more, **named)

    def _close_the_slow(self, now: float) -> None:
        for each in eviction.overdue(self._connections(), now):
            each.drop(HTTPStatus.REQUEST_TIMEOUT, Refusal("request_too_slow"))
        for each in eviction.beyond_their_share(self._connections(), now):
            self._evict(each)

    def _make_room(self, now: float) -> bool:
        connections = self._connections()
        if len(connections) < limits.CONNECTIONS:
            if len(connections) <= limits.CONNECTIONS // 2:
                self._full_since = None
            return True
        if leaving := eviction.first_to_make_room(connections, now):
            self._evict(leaving)
            return len(connections) == limits.CONNECTIONS
        self._full_since = self._full_since or now
        if now - self._full_since > _FULL_FOR_LONG_SECONDS:  # and so it is no mere burst
            self._crowding.note(self._problem, eviction.busiest_source(connections))
        return False

    def _evict(self, connection: Connection) -> None:
        if not connection.is_idle:
            self._crowding.note(self._problem, connection.source)
        connection.drop(HTTPStatus.SERVICE_UNAVAILABLE, Refusal("too_many_connections"))


def _session_of(peer: socket.socket) -> str:
    """Returns a script's process session, which stands for its address: each run has one."""
    try:
        packed = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER_CREDENTIALS.size)
        return str(os.getsid(_PEER_CREDENTIALS.unpack(packed)[0]))
    except OSError:
        return "unknown"

"""waitress, which reads whole requests before a thread takes one, so a slow client holds none."""

import json
import logging
import socket
from collections.abc import Sequence
from typing import Any

from flask import Flask
from waitress.channel import HTTPChannel
from waitress.server import BaseWSGIServer, create_server
from waitress.task import ErrorTask

from cronledger.web.gateway import MAX_BODY_BYTES

_THREADS = 3
_MOST_CONNECTIONS = 250
_IDLE_SECONDS = 30


class _ErrorInTheEnvelope(ErrorTask):
    """For what never reaches a handler, such as a request that is not HTTP."""

    def execute(self) -> None:
        request: Any = self.request
        error = request.error
        body = json.dumps({"code": error.code, "message": error.reason}).encode()
        self.status = f"{error.code} {error.reason}"
        self.response_headers = [("Content-Type", "application/json")]
        self.set_close_on_finish()
        self.content_length = len(body)
        self.write(body)


class _Channel(HTTPChannel):
    error_task_class = _ErrorInTheEnvelope


def serve_forever(app: Flask, sockets: Sequence[socket.socket]) -> None:
    # It would log a request's path, and write to a pipe that may be full.
    logging.getLogger("waitress").setLevel(logging.CRITICAL + 1)
    listeners: dict[int, Any] = {}
    server = create_server(
        app,
        map=listeners,
        sockets=list(sockets),
        threads=_THREADS,
        connection_limit=_MOST_CONNECTIONS,
        channel_timeout=_IDLE_SECONDS,
        cleanup_interval=5,
        # A client that is cut off while it sends never reads why. So a handler refuses most.
        max_request_body_size=8 * MAX_BODY_BYTES,
        max_request_header_size=64 * 1024,
        clear_untrusted_proxy_headers=False,  # proxies.py alone reads them
        asyncore_use_poll=True,
        ident="cronledger",
    )
    for listener in listeners.values():
        if isinstance(listener, BaseWSGIServer):
            listener.channel_class = _Channel
    server.run()

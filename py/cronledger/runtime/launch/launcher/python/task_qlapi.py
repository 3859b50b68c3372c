"""QLAPI, loaded when a script first touches it. This may be any Python 3."""

from __future__ import annotations

import _socket
import json
import os
import runpy
from collections.abc import Callable
from typing import Any

_METHODS = """
    getEnvs getEnvById createEnv updateEnv deleteEnvs enableEnvs disableEnvs moveEnv updateEnvNames
    systemNotify getCronDetail createCron updateCron deleteCrons getCrons getCronById enableCrons
    disableCrons runCrons
""".split()
_TIMEOUT_SECONDS = 30
_BUILT_IN_NOTIFIER = os.path.join(os.path.dirname(__file__), "../notifiers/notify.py")


class Client:
    def __init__(self, socket_path: str, token: str) -> None:
        self._socket_path, self._token = socket_path, token

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method not in _METHODS:
            raise AttributeError(f"QLAPI has no {method}")
        return lambda argument=None: self.call(method, argument or {})

    def notify(self, title: str, content: str, **settings: object) -> None:
        """Sends a message through the notifier among the scripts, or else the built-in one."""
        own = os.environ.get("file_notify_py", "")  # noqa: SIM112
        notifier = own if os.path.isfile(own) else _BUILT_IN_NOTIFIER
        runpy.run_path(notifier)["send"](title, content, **settings)

    def call(self, method: str, argument: object) -> Any:
        body = json.dumps(argument)  # in ASCII, so its length is in bytes
        request = [
            f"POST /qlapi/{method} HTTP/1.0",  # whose answer ends with the connection
            f"Authorization: Bearer {self._token}",
            f"Content-Length: {len(body)}",
            "",
            body,
        ]
        try:
            head, _, text = self._exchange("\r\n".join(request).encode()).partition(b"\r\n\r\n")
        except OSError as error:
            raise _failure(str(error)) from None
        if not text:
            raise _failure("cronledger did not answer")
        answer = json.loads(text)
        if head.split()[1] != b"200":
            raise _failure(answer["message"])
        return answer

    def _exchange(self, request: bytes) -> bytes:
        """Sends a request on a raw socket, and returns the answer.

        Scripts swap socket.socket for a proxy's, and one named email.py breaks http.client.
        """
        connection = _socket.socket(_socket.AF_UNIX)
        try:
            connection.settimeout(_TIMEOUT_SECONDS)
            connection.connect(self._socket_path)
            connection.sendall(request)
            return b"".join(iter(lambda: connection.recv(65536), b""))
        finally:
            connection.close()


def _failure(details: str) -> Exception:
    return Exception(f"2 UNKNOWN: {details}")  # as the panel's reads

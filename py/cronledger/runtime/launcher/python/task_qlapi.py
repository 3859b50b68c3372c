"""QLAPI, loaded when a script first touches it. This may be any Python 3."""

from __future__ import annotations

import http.client
import json
import os
import runpy
import socket
from collections.abc import Callable
from typing import Any

_METHODS = """
    getEnvs getEnvById createEnv updateEnv deleteEnvs enableEnvs disableEnvs moveEnv updateEnvNames
    systemNotify getCronDetail createCron updateCron deleteCrons getCrons getCronById enableCrons
    disableCrons runCrons
""".split()
_PATIENCE_SECONDS = 30


class Client:
    def __init__(self, socket_path: str, token: str) -> None:
        self._socket_path, self._token = socket_path, token

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method not in _METHODS:
            raise AttributeError(f"QLAPI has no {method}")
        return lambda argument=None: self._call(method, argument or {})

    def notify(self, title: str, content: str, **settings: object) -> None:
        """The panel's own notifier, which reads its channels from variables. Without it, ours."""
        notifier = os.environ["file_notify_py"]  # noqa: SIM112
        if os.path.isfile(notifier):
            runpy.run_path(notifier)["send"](title, content, **settings)
        else:
            self._call("systemNotify", {"title": title, "content": content})

    def _call(self, method: str, argument: object) -> Any:
        connection = http.client.HTTPConnection("localhost")
        try:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(_PATIENCE_SECONDS)
            connection.sock.connect(self._socket_path)
            headers = {"Authorization": f"Bearer {self._token}"}
            connection.request("POST", f"/qlapi/{method}", json.dumps(argument), headers)
            response = connection.getresponse()
            answer = json.load(response)
        finally:
            connection.close()
        if response.status != 200:
            raise Exception(f"2 UNKNOWN: {answer['message']}")  # as the panel's reads
        return answer

"""Gives a run's hooks its masked log, which they look for at $dir_log/$log_path.

The log itself is in the home, which neither the user of --run-as nor a sandbox can enter. So the
hooks' shell asks for the text, and writes the copy with no more rights than it has.
"""

import os
import pwd
import re
import secrets
import socket
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cronledger.model.log_names import log_file, log_folder
from cronledger.model.specs import TaskSpec
from cronledger.model.units.timezones import timezone_named
from cronledger.runtime.launch.launcher.log_so_far import LOG_PATH, LOG_SOCKET, LOG_TOKEN
from cronledger.runtime.launch.private_socket import PrivateSocket, on_a_thread_each
from cronledger.runtime.launch.process import RunEnvironment, shell_hooks
from cronledger.runtime.node.log_writer import LogWriter
from cronledger.runtime.node.run_log import Log
from cronledger.store.base import Row

# As in the panel, log_path is not exported, so only a hook or a file that it sources can see it.
_MAY_READ_THE_LOG = re.compile(r"log_path|log_dir|(?<![\w./-])(?:source|\.)[ \t]")
# Hooks leave the path unquoted, and a stranger may have named the script or its logs.
_PLAIN_FOLDER = re.compile(r"[\w@+-][\w.@+-]{0,80}(?:/[\w@+-][\w.@+-]{0,80}){0,8}")
_TIMEOUT_SECONDS = 30


class _Admitted(NamedTuple):
    run: Row
    log: Log
    path: Path


class HookLogs:
    def __init__(self, logs: LogWriter, run_as: pwd.struct_passwd | None) -> None:
        self._logs, self._socket = logs, PrivateSocket(on_a_thread_each(self._answer), run_as)
        self._admitted: dict[str, _Admitted] = {}  # by token

    def admit(
        self, run: Row, spec: TaskSpec, run_env: RunEnvironment, log: Log, path: Path
    ) -> dict[str, str]:
        """Returns the variables with which a run's hooks get its log, if any hook may read it."""
        if not any(map(_MAY_READ_THE_LOG.search, shell_hooks(spec, run_env).values())):
            return {}
        folder = log_folder(spec.log_name, spec.invocation.command, run["number"])
        if not _PLAIN_FOLDER.fullmatch(folder):
            folder = f"task_{run['number']}"
        zone = timezone_named(run_env.variables["TZ"])
        file = log_file(run["run_id"], run["started_at_ms"], zone)
        socket_path, token = self._socket.path(), secrets.token_urlsafe(24)
        self._admitted[token] = _Admitted(run, log, path)
        return {LOG_SOCKET: socket_path, LOG_TOKEN: token, LOG_PATH: f"{folder}/{file}"}

    def forget(self, run: Row) -> None:
        kept = self._admitted.items()
        self._admitted = {
            token: each for token, each in kept if each.run["run_id"] != run["run_id"]
        }

    def _answer(self, connection: socket.socket) -> None:
        with connection, suppress(OSError, ValueError):
            connection.settimeout(_TIMEOUT_SECONDS)
            token, _, start = connection.recv(100).decode().partition(" ")
            admitted = self._admitted.get(token)
            if not (admitted and (so_far := self._logs.catch_up(admitted.log, _TIMEOUT_SECONDS))):
                return
            connection.sendall(b"%d\n" % so_far.size)
            if start:
                if (count := so_far.size - int(start)) > 0:
                    with open(os.open(admitted.path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
                        connection.sendfile(file, int(start), count)
                connection.sendall(so_far.end)

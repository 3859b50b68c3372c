"""A Unix socket on which a node answers its own runs."""

import os
import pwd
import select
import socket
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress

_LONGEST_FOLDER = 60  # a socket's path has at most 107 bytes


class PrivateSocket:
    """A Unix socket in a temporary folder. At the first call, `answer` gets it on a thread."""

    def __init__(
        self, answer: Callable[[socket.socket], None], run_as: pwd.struct_passwd | None
    ) -> None:
        self._answer, self._run_as = answer, run_as
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._path = ""

    def path(self) -> str:
        if not os.path.exists(self._path):  # the system may have cleaned it away
            self._listen()
        return self._path

    def _listen(self) -> None:
        usual = tempfile.gettempdir()
        parent = usual if len(os.fsencode(usual)) <= _LONGEST_FOLDER else "/tmp"
        self._folder = tempfile.TemporaryDirectory(
            prefix="cronledger-", dir=parent, ignore_cleanup_errors=True
        )
        path, listener = f"{self._folder.name}/api", socket.socket(socket.AF_UNIX)
        listener.bind(path)
        os.chmod(path, 0o600)
        if self._run_as:
            os.chown(path, self._run_as.pw_uid, self._run_as.pw_gid)
            os.chmod(self._folder.name, 0o711)
        listener.listen(128)
        self._path = path
        threading.Thread(target=self._await_a_call, args=(listener,), daemon=True).start()

    def _await_a_call(self, listener: socket.socket) -> None:
        with listener:  # if answering fails, callers are refused and do not hang
            calls = select.poll()
            calls.register(listener, select.POLLIN)
            calls.poll()
            self._answer(listener)


def open_to_all_users(path: str) -> None:
    """Lets sandboxes with user ids of their own connect. A caller still needs a token."""
    os.chmod(path, 0o666)
    os.chmod(os.path.dirname(path), 0o711)


def on_a_thread_each(answer: Callable[[socket.socket], None]) -> Callable[[socket.socket], None]:
    """Returns a loop for a PrivateSocket, which answers each connection on a thread of its own."""

    def accept(listener: socket.socket) -> None:
        while True:
            with suppress(ConnectionError):
                connection, _ = listener.accept()
                threading.Thread(target=answer, args=(connection,), daemon=True).start()

    return accept

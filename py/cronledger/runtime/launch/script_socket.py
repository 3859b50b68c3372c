"""The private socket through which a node's scripts call QLAPI, each with its run's token.

Most runs never call. So nothing that answers is loaded until one does, and the store learns of a
token only when it is first shown.
"""

import os
import pwd
import secrets
import select
import socket
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakValueDictionary

from cronledger.runtime.masking.masker import Masker

SOCKET_VARIABLE, TOKEN_VARIABLE = "TASK_API_SOCKET", "TASK_API_TOKEN"
_LONGEST_FOLDER = 60  # a socket's path has at most 107 bytes


class Unregistered(NamedTuple):
    run_id: int
    node: str
    sandbox: str | None


@dataclass(repr=False)
class ScriptTokens:
    """The tokens that the store does not know."""

    unregistered: dict[str, Unregistered] = field(default_factory=dict)  # until they are shown
    of_extra: dict[str, str] = field(default_factory=dict)  # for `ql` alone, each in this Project
    # Of each token's log, for as long as that is written.
    maskers: WeakValueDictionary[str, Masker] = field(default_factory=WeakValueDictionary)


Answerer = Callable[[socket.socket, ScriptTokens], None]  # which answers on the socket for ever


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


class ScriptSocket:
    def __init__(self, answer: Answerer, run_as: pwd.struct_passwd | None) -> None:
        self._tokens = ScriptTokens()
        self._socket = PrivateSocket(lambda listener: answer(listener, self._tokens), run_as)

    def admit(self, run_id: int, node: str, sandbox: str | None) -> dict[str, str]:
        """Issues a token to a run, or to its script in a sandbox, and returns the variables."""
        variables = self._new_variables()
        self._tokens.unregistered[variables[TOKEN_VARIABLE]] = Unregistered(run_id, node, sandbox)
        return variables

    def admit_extra(self, project_id: str) -> dict[str, str]:
        variables = self._new_variables()
        self._tokens.of_extra[variables[TOKEN_VARIABLE]] = project_id
        return variables

    def mask_answers(self, variables: dict[str, str], masker: Masker) -> None:
        """Has the masker learn the values that QLAPI shows to the run with these variables."""
        self._tokens.maskers[variables[TOKEN_VARIABLE]] = masker

    def forget(self, run_id: int) -> None:
        for token, run in list(self._tokens.unregistered.items()):
            if run.run_id == run_id:
                self._tokens.unregistered.pop(token, None)

    def forget_extra(self, project_id: str) -> None:
        for token, whose in list(self._tokens.of_extra.items()):
            if whose == project_id:
                del self._tokens.of_extra[token]

    def _new_variables(self) -> dict[str, str]:
        return {SOCKET_VARIABLE: self._socket.path(), TOKEN_VARIABLE: secrets.token_urlsafe(24)}

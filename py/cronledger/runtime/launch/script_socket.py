"""The private socket through which a node's scripts call QLAPI, each with its run's token.

Most runs never call. So nothing that answers is loaded until one does, and the store learns of a
token only when it is first shown.
"""

import pwd
import secrets
import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakValueDictionary

from cronledger.runtime.launch.private_socket import (
    PrivateSocket,
)
from cronledger.runtime.masking.masker import Masker

SOCKET_VARIABLE, TOKEN_VARIABLE = "TASK_API_SOCKET", "TASK_API_TOKEN"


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

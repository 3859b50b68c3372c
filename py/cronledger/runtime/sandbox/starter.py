"""Starts a pulled script in its sandbox, for a `task` that the owner's code has called.

That `task` could not do it: under --run-as it has no right to change its user.
"""

import json
import os
import secrets
import select
import socket
import stat
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import NamedTuple

from cronledger.model.errors.refusal import Refusal
from cronledger.model.specs import TaskSpec
from cronledger.runtime.context import NodeContext
from cronledger.runtime.launch.commands import CannotStart
from cronledger.runtime.launch.guardian import Guardian
from cronledger.runtime.launch.job import GRACE_SECONDS, TIMED_OUT_STATUS, Ending
from cronledger.runtime.launch.private_socket import PrivateSocket, on_a_thread_each
from cronledger.runtime.launch.process import RunEnvironment
from cronledger.runtime.launch.staged_job import StagedJob
from cronledger.runtime.launch.start_failures import start_failure_of
from cronledger.runtime.launch.starter_client import STARTER_SOCKET, STARTER_TOKEN
from cronledger.runtime.sandbox.checkout_watch import CheckoutWatch
from cronledger.runtime.sandbox.grants import note_asks
from cronledger.runtime.sandbox.project import Outside, ProjectSandboxes

_REQUEST_SECONDS, _LONGEST_PAUSE_SECONDS, _LONGEST_REQUEST = 5, 0.25, 64 * 1024 * 1024
_NOT_STARTED = 127


class Caller(NamedTuple):
    project: ProjectSandboxes
    outside: Outside
    access_of: Callable[[str], Mapping[str, str]]  # to QLAPI, for a script in this sandbox


class Starter:
    def __init__(self, node_context: NodeContext) -> None:
        self._node_context = node_context
        self._socket = PrivateSocket(on_a_thread_each(self._answer), node_context.run_as)
        self._callers: dict[str, Caller] = {}  # by token

    def new_variables(self) -> dict[str, str]:
        return {STARTER_SOCKET: self._socket.path(), STARTER_TOKEN: secrets.token_urlsafe(24)}

    def admit(self, variables: Mapping[str, str], caller: Caller) -> None:
        self._callers[variables[STARTER_TOKEN]] = caller

    def forget(self, variables: Mapping[str, str]) -> None:
        self._callers.pop(variables.get(STARTER_TOKEN, ""), None)

    def _answer(self, connection: socket.socket) -> None:
        with connection, suppress(OSError), ExitStack() as stack:
            connection.settimeout(_REQUEST_SECONDS)
            token, descriptors, *_ = socket.recv_fds(connection, 100, 4, socket.MSG_CMSG_CLOEXEC)
            for descriptor in descriptors:
                stack.callback(os.close, descriptor)
            caller = self._callers.get(token.decode(errors="replace"))
            if caller and len(descriptors) == 4:
                connection.sendall(b"%d" % self._run(caller, connection, *descriptors))
            elif caller and not descriptors:
                with suppress(Refusal), self._node_context.open_store() as store:
                    places = caller.project.read_again(store).run_env.places
                    connection.sendall(json.dumps(places).encode())

    def _run(self, caller: Caller, connection: socket.socket, request: int, *streams: int) -> int:
        asks: dict[str, bool] = {}
        try:
            name, job = self._start(caller, os.pread(request, _LONGEST_REQUEST, 0), streams, asks)
        except Exception as error:
            os.write(streams[2], os.fsencode(f"task: {start_failure_of(error).sentence}\n"))
            return _NOT_STARTED
        ending = _watch(job, connection)
        if asks:
            with suppress(Refusal), self._node_context.open_store() as store:
                secret_store = self._node_context.secret_store_of(store)
                note_asks(secret_store, caller.project.project_id, name, asks)
        if ending.state == "timed_out":
            return TIMED_OUT_STATUS
        return _NOT_STARTED if ending.exit_code is None else ending.exit_code

    def _start(
        self, caller: Caller, request: bytes, streams: tuple[int, ...], asks: dict[str, bool]
    ) -> tuple[str, StagedJob]:
        """Starts the script. The caller chooses the variables and the hooks, and we the rest."""
        asked, ours = json.loads(request), caller.outside.run_env
        spec = TaskSpec.from_json(asked["spec"])
        run_env = replace(RunEnvironment(**asked["run_env"]), scripts=ours.scripts, data=ours.data)
        for descriptor in streams[1:]:  # so that another user can open /dev/stderr
            if os.readlink(f"/proc/self/fd/{descriptor}").startswith("pipe:"):
                os.fchmod(descriptor, stat.S_IMODE(os.fstat(descriptor).st_mode) | 0o222)
        named = dict(zip(("stdin", "stdout", "stderr"), streams, strict=True))
        with self._node_context.open_store() as store:
            project = caller.project.read_again(store)
            run_env = replace(run_env, places=project.run_env.places)
            outside = caller.outside._replace(run_env=run_env)
            if not (name := project.sandbox_of_script(spec, run_env)):
                raise CannotStart("start_failed", "its script has moved")
            watch = CheckoutWatch(self._node_context._replace(start_child_job=None))
            watch.wait(store, project, spec, name)
            access = caller.access_of(name)
            return name, project.start_inside(store, name, spec, outside, access, named, asks)


def _watch(job: StagedJob, connection: socket.socket) -> Ending:
    """Waits for the job's end. It stops the job if the caller closes the connection or dies."""
    guardian, hang_up, pause = Guardian(), select.poll(), 0.002
    hang_up.register(connection, select.POLLIN)
    try:
        while not (ending := job.poll()):
            guardian.tell([job.group])
            if hang_up.poll(max(min(pause, job.seconds_to_next_look), 0) * 1000):
                hang_up.unregister(connection)
                job.stop(Ending("cancelled"), GRACE_SECONDS / 2)
            pause = min(pause * 1.1, _LONGEST_PAUSE_SECONDS)
        guardian.tell([])
        return ending
    finally:
        guardian.close()

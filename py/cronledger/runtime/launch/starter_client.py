"""Asking the node to start a pulled script, which a `task` inside a run must not start itself."""

import json
import os
import signal
import socket
from contextlib import suppress

from cronledger.model.specs import TaskSpec
from cronledger.runtime.launch.commands import CannotStart
from cronledger.runtime.launch.process import RunEnvironment
from cronledger.runtime.linux import create_memory_file

STARTER_SOCKET, STARTER_TOKEN = "TASK_STARTER_SOCKET", "TASK_STARTER_TOKEN"


def run_in_its_sandbox(spec: TaskSpec, run_env: RunEnvironment) -> int:
    """Has the node run a pulled script with our streams, and returns its exit status."""
    status = b""
    with socket.socket(socket.AF_UNIX) as node, open(create_memory_file("task"), "w") as request:
        json.dump({"spec": spec.to_json(), "run_env": vars(run_env)}, request)
        request.flush()
        with suppress(OSError, KeyError):
            node.connect(os.environ[STARTER_SOCKET])
            socket.send_fds(node, [os.environ[STARTER_TOKEN].encode()], [request.fileno(), 0, 1, 2])
            signal.signal(signal.SIGTERM, lambda *_: node.shutdown(socket.SHUT_WR))
            status = node.recv(100)
    if not status:
        raise CannotStart(
            "start_failed", "a pulled script starts only while its caller's run lasts"
        )
    return int(status)


def current_places() -> list[str]:
    """Asks the node for the places whose scripts start in a sandbox, as the store has them now."""
    answer = b""
    with socket.socket(socket.AF_UNIX) as node, suppress(OSError, KeyError):
        node.connect(os.environ[STARTER_SOCKET])
        node.sendall(os.environ[STARTER_TOKEN].encode())
        answer = node.makefile("rb").read()
    if not answer:
        raise CannotStart(
            "start_failed",
            "its script is newer than the run, and the node did not say whether a pull brought it",
        )
    return list(json.loads(answer))

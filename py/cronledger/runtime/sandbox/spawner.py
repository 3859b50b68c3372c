"""Starting a process inside a fence, through the spawner: a small process that forks for us.

Entering a fence takes Python code between fork and exec. A node is slow to fork, because it is
large, and that code could meet a lock which another of its threads held.
"""

import errno
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from cronledger.runtime.launch.process import LAUNCHER
from cronledger.runtime.linux import create_memory_file
from cronledger.runtime.sandbox.fence import Fence
from cronledger.runtime.sandbox.spawning import Request

Stream = int | IO[bytes]  # a descriptor, DEVNULL or a file

_PROGRAM = """
import sys
sys.path.append(sys.argv[1])
from cronledger.runtime.sandbox.spawning import serve
serve()
"""


class Spawned:
    """A child of the spawner, whose id stays its own until we have seen it end."""

    def __init__(self, pid: int, line: socket.socket) -> None:
        self.pid, self.line = pid, line
        self._status: int | None = None

    def poll(self) -> int | None:
        """Returns the exit status as Popen does. If the spawner dies, it counts as killed."""
        if self._status is None:
            with suppress(BlockingIOError):
                self._status = int(self.line.recv(16, socket.MSG_DONTWAIT) or -signal.SIGKILL)
                self.line.close()
        return self._status


class _Spawner:
    def __init__(self) -> None:
        self.line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        python = [sys.executable, "-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}"]
        with theirs:
            self.process = subprocess.Popen(
                [*python, "-c", _PROGRAM, str(LAUNCHER.parents[3])],
                cwd="/",
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )


_spawner: _Spawner | None = None
_starting = threading.Lock()


def spawn(
    fence: Fence,
    words: list[bytes],
    *,
    env: dict[bytes, bytes],
    cwd: Path | str,
    stdin: Stream,
    stdout: Stream,
    stderr: Stream,
    pass_fds: Sequence[int] = (),
) -> Spawned:
    """Starts a program as Popen would, but inside the fence and in a session of its own."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    report_fd, childs_fd = os.pipe()
    with ExitStack() as on_failure, open(report_fd, "rb", buffering=0) as report:
        on_failure.enter_context(ours)
        with theirs, ExitStack() as sent:
            sent.callback(os.close, childs_fd)
            request = sent.enter_context(open(create_memory_file("request"), "wb"))
            pickle.dump(Request(fence, words, env, str(cwd), [0, 1, 2, *pass_fds]), request)
            request.seek(0)
            streams = [_descriptor_of(each, sent) for each in (stdin, stdout, stderr)]
            descriptors = [theirs.fileno(), childs_fd, request.fileno(), *streams, *pass_fds]
            socket.send_fds(_line_to_the_spawner(), [b"."], descriptors)
        pid, *failure = map(int, report.read().split() or (0, errno.ECHILD))
        if failure:
            raise OSError(failure[0], os.strerror(failure[0]))
        on_failure.pop_all()
    return Spawned(pid, ours)


def _descriptor_of(stream: Stream, closing: ExitStack) -> int:
    if stream == subprocess.DEVNULL:
        return closing.enter_context(open(os.devnull, "r+b", buffering=0)).fileno()
    return stream if isinstance(stream, int) else stream.fileno()


def _line_to_the_spawner() -> socket.socket:
    """Starts a spawner if none is alive. It ends when we do."""
    global _spawner
    with _starting:
        if _spawner and _spawner.process.poll() is not None:
            _spawner.line.close()
            _spawner = None
        _spawner = _spawner or _Spawner()
        return _spawner.line

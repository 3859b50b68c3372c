"""The spawner's own program. It imports little, and only its children read the requests.

A request is one message of descriptors: a line for the exit status, a pipe for the child's report,
a file with the Request, and then those that the program gets. The child reports its id, and an
errno if it could not become the program.
"""

import errno
import fcntl
import os
import pickle
import select
import signal
import socket
import warnings  # noqa: F401 - os.execvpe imports it, and would do so inside the fence
from contextlib import suppress
from typing import NamedTuple, NoReturn

from cronledger.runtime.linux import exec_program
from cronledger.runtime.sandbox.fence import Fence
from cronledger.runtime.wakeup import Signals, Wakeup

_MOST_DESCRIPTORS = 64
_NOT_STARTED = 126


class Request(NamedTuple):
    fence: Fence
    words: list[bytes]
    environment: dict[bytes, bytes]
    folder: str
    numbers: list[int]  # under which the program gets its descriptors


def serve() -> None:
    """Answers the node, which is on standard input, until that has ended."""
    node, node_pid, wakeup = socket.socket(fileno=0), os.getppid(), Wakeup()
    Signals(wakeup)  # a SIGTERM to a whole service must leave us to report the last endings
    running: dict[int, int] = {}  # each child's line
    ended: dict[int, int] = {}  # each line's child, which is reaped once the node has closed it
    poll = select.poll()
    for descriptor in (node.fileno(), wakeup.read_fd):
        poll.register(descriptor, select.POLLIN)
    while True:
        for descriptor, _ in poll.poll():
            if descriptor == node.fileno():
                word, descriptors, *_ = socket.recv_fds(node, 1, _MOST_DESCRIPTORS)
                if not word:
                    return
                running |= _fork(*descriptors)
            elif descriptor == wakeup.read_fd:
                wakeup.wait(0)
                for pid in [pid for pid, line in running.items() if _tell_of_ending(pid, line)]:
                    ended[line := running.pop(pid)] = pid
                    poll.register(line, select.POLLIN)
                    os.kill(node_pid, signal.SIGCHLD)
            else:
                poll.unregister(descriptor)
                os.close(descriptor)
                os.waitpid(ended.pop(descriptor), 0)


def _fork(line: int, report: int, request: int, *given: int) -> dict[int, int]:
    """Returns the new child with its line, or nothing if it could not fork."""
    for descriptor in (line, report, request, *given):
        os.set_inheritable(descriptor, False)
    try:
        return {os.fork() or _become_the_program(report, request, given): line}
    except OSError as error:
        os.write(report, b"0 %d" % (error.errno or errno.EAGAIN))
        os.close(line)
        return {}
    finally:
        for descriptor in (report, request, *given):
            os.close(descriptor)


def _become_the_program(report: int, request_fd: int, given: tuple[int, ...]) -> NoReturn:
    try:
        os.setsid()
        os.write(report, b"%d" % os.getpid())
        request: Request = pickle.loads(os.read(request_fd, os.fstat(request_fd).st_size))
        # A descriptor that we hold may have a number that the program needs for another.
        above = max(request.numbers) + 1
        report, *moved = (fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, above) for fd in (report, *given))
        for descriptor, number in zip(moved, request.numbers, strict=True):
            os.dup2(descriptor, number)
        _enter(request)
        exec_program(request.words, request.environment)
    except Exception as error:
        os.write(report, b" %d" % (getattr(error, "errno", None) or errno.EINVAL))
    finally:
        os._exit(_NOT_STARTED)


def _enter(request: Request) -> None:
    """Enters the fence, and only then the folder, since that may be a link."""
    try:
        request.fence.enter()
        os.chdir(request.folder)
    except OSError as error:
        os.write(2, os.fsencode(f"cronledger: the sandbox could not be set up: {error}\n"))
        os._exit(_NOT_STARTED)


def _tell_of_ending(pid: int, line: int) -> bool:
    """Sends the child's exit status to the node, and returns False if it is still running."""
    if end := os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        status = end.si_status if end.si_code == os.CLD_EXITED else -end.si_status
        with suppress(OSError):  # the node has given it up
            os.write(line, b"%d" % status)
    return bool(end)

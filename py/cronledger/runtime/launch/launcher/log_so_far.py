"""Asks the node for this run's log. task.bash runs it as a program, which prints the log.

It imports nothing of cronledger's, so that it starts quickly.
"""

import os
import socket
import sys
from collections.abc import Iterator

LOG_SOCKET, LOG_TOKEN = "TASK_LOG_SOCKET", "TASK_LOG_TOKEN"
LOG_PATH, LOG_START = "TASK_LOG_PATH", "TASK_LOG_START"  # its name, and where this script's begins


def _ask(start: str) -> Iterator[bytes]:
    """Yields the node's answer: a line with the size of the log, and then the text from `start`."""
    with socket.socket(socket.AF_UNIX) as node, node.makefile("rb") as answer:
        node.connect(os.environ[LOG_SOCKET])
        node.sendall(f"{os.environ[LOG_TOKEN]} {start}".encode())
        if not (size := answer.readline()):
            raise ConnectionError("its run has ended, or its disk does not answer")
        yield size
        yield from iter(lambda: answer.read(64 * 1024), b"")


def size_so_far() -> int:
    size, *_ = _ask("")
    return int(size)


if __name__ == "__main__":
    try:
        pieces = _ask(os.environ.get(LOG_START, "0"))
        next(pieces)
        sys.stdout.buffer.writelines(pieces)
        sys.stdout.flush()
    except OSError as error:
        sys.exit(f"cronledger: the log could not be copied to $log_path: {error}")

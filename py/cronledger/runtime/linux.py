"""Linux's calls, through the C library, since not every build of Python has them."""

import ctypes
import os
import signal
from typing import NoReturn

libc = ctypes.CDLL(None, use_errno=True)

_MFD_CLOEXEC = 1
_IN_MODIFY, _IN_ATTRIB, _IN_MOVE_SELF = 0x2, 0x4, 0x800
# Not every C library wraps it. The number is the same everywhere but on MIPS, where it fails.
_SYS_PIDFD_SEND_SIGNAL = 424


def create_memory_file(name: str) -> int:
    """Returns the descriptor of a new file that is on no disk. /proc shows it as /memfd:NAME."""
    return checked(libc.memfd_create(name.encode(), _MFD_CLOEXEC))


def create_file_watch() -> int:
    """Returns an inotify descriptor, which becomes readable when a watched file changes."""
    return checked(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))


def watch_file(watch_fd: int, path: str) -> None:
    """Watches for the file to be written, moved or replaced. It does not open the file."""
    events = _IN_MODIFY | _IN_ATTRIB | _IN_MOVE_SELF
    checked(libc.inotify_add_watch(watch_fd, os.fsencode(path), events))


def send_signal(process_fd: int, number: int) -> None:
    """Signals the process whose folder in /proc is open, and never a later one with its id."""
    syscall(_SYS_PIDFD_SEND_SIGNAL, process_fd, number, 0, 0)


def exec_program(words: list[str] | list[bytes], environment: dict[bytes, bytes]) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvpe(words[0], words, environment)


def syscall(*numbers: int) -> int:
    return checked(libc.syscall(*map(ctypes.c_long, numbers)))


def checked(result: int) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result

"""The descriptors that runs need, and the limit on open files that they must fit under."""

import errno
import fcntl
import os
import resource
from typing import IO

_ABOVE_SCRIPTS_OWN = 300  # scripts take descriptors such as 9 and 200 for their locks
_FOR_A_RUN = 6
# Enough for any --concurrency. No higher, since some programs close each number in turn.
_ENOUGH = 65_536


def copy_above_scripts_own(file: IO[bytes]) -> int:
    try:
        return fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, _ABOVE_SCRIPTS_OWN)
    except OSError:  # Linux says "Invalid argument" if the limit is below that number
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE)) from None


def raise_limit_on_open_files() -> None:
    """Raises the soft limit, which systemd and most shells leave at 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _ENOUGH)), hard))


def runs_within_limit_on_open_files() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return max((soft - _ABOVE_SCRIPTS_OWN) // _FOR_A_RUN, 1)

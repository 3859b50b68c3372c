"""Whether a panel is running: it keeps its databases open for as long as it does."""

import fcntl
import signal
from collections.abc import Iterable
from pathlib import Path

from cronledger.model.errors.refusal import Refusal


def require_closed(paths: Iterable[Path], *, known_to_be: bool) -> None:
    """Linux gives a write lease only on a file that nobody else has open, in any container.

    `known_to_be` is the owner's word, which counts only where the kernel will not say.
    """
    for path in paths:
        with path.open("rb") as file:  # closing it ends the lease
            try:
                # The usual signal for a broken lease would end this process.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            except BlockingIOError:
                raise Refusal("panel_is_running", path=path) from None
            except OSError as error:
                if not known_to_be:
                    raise Refusal("panel_may_be_running", path=path, cause=error.strerror) from None

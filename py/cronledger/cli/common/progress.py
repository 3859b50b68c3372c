"""Progress on standard error: one line that is rewritten on a terminal, a log elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from cronledger.model.progress import Progress

_QUIET_SECONDS = 1.0  # short work shows nothing
_BAR_CELLS = 24


class _Reporter:
    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._next_report = time.monotonic() + _QUIET_SECONDS
        self._line_is_open = False

    def __call__(self, stage: str, done: int, total: int) -> None:
        if done >= total:
            self.clear()
        elif (now := time.monotonic()) >= self._next_report:
            self._next_report = now + (0.1 if self._on_terminal else 3)
            if self._on_terminal:
                bar = ("#" * (_BAR_CELLS * done // total)).ljust(_BAR_CELLS, ".")
                sys.stderr.write(f"\r{stage} [{bar}] {done:,} of {total:,}\x1b[K")
                self._line_is_open = True
            else:
                sys.stderr.write(f"{stage}: {done:,} of {total:,}\n")
            sys.stderr.flush()

    def clear(self) -> None:
        if self._line_is_open:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._line_is_open = False


@contextmanager
def showing_progress() -> Iterator[Progress]:
    reporter = _Reporter()
    try:
        yield reporter
    finally:
        reporter.clear()

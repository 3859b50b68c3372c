"""Takes one run's masked output to its scanner, without ever making the log writer wait.

Most runs print little, so their scanner starts only at the end, and lives for a moment.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from queue import SimpleQueue

from cronledger.runtime.fail_on.findings import Findings, findings_of
from cronledger.runtime.fail_on.scanning import NO_PATTERN_STATUS, Scan, scan

_MOST_WAITING_BYTES = 128 * 1024
_FAILED = Scan(1, [])


class OutputCheck:
    """Applies a fail-on pattern to one run's output. The log writer feeds it and ends it."""

    def __init__(self, pattern: str, remarks: Mapping[int, str]) -> None:
        self._pattern, self._remarks = pattern, remarks
        self._waiting: SimpleQueue[bytes] = SimpleQueue()  # an empty piece ends them
        self._fed_bytes = self._taken_bytes = 0  # each has one thread that writes it
        self._has_started = self._has_ended = self.is_dropped = False
        self._findings: Findings | None = None
        self.on_progress: Callable[[], None] = lambda: None  # must not wait

    @property
    def findings(self) -> Findings | None:
        """The result, or None until the check is over."""
        return Findings() if self.is_dropped else self._findings

    @property
    def note(self) -> str:
        return (self.findings or Findings()).note

    @property
    def is_behind(self) -> bool:
        return self._fed_bytes - self._taken_bytes > _MOST_WAITING_BYTES and not self.findings

    def feed(self, masked: bytes) -> None:
        if masked and not (self._has_ended or self.findings):
            self._waiting.put(masked)
            self._fed_bytes += len(masked)
            if self.is_behind:
                self._start()

    def end(self) -> None:
        self._has_ended = True
        self._waiting.put(b"")
        if not self._fed_bytes:
            self._findings = Findings()
        elif not self.is_dropped:
            self._start()

    def drop(self) -> None:
        """Discards the check, since a stopped run has neither failed nor succeeded."""
        self.is_dropped = True

    def _start(self) -> None:
        if not self._has_started:
            self._has_started = True
            try:
                threading.Thread(target=self._work, daemon=True).start()
            except RuntimeError:  # the system has no thread to spare
                self._findings = findings_of(_FAILED, {})

    def _work(self) -> None:
        try:
            found = scan(self._pattern, self._pieces())
        except OSError:
            found = _FAILED
        is_no_pattern = found.status == NO_PATTERN_STATUS  # raw SQL has stored it
        self._findings = findings_of(_FAILED if is_no_pattern else found, self._remarks)
        self.on_progress()

    def _pieces(self) -> Iterator[bytes]:
        while piece := self._waiting.get():
            self._taken_bytes += len(piece)
            self.on_progress()
            yield piece

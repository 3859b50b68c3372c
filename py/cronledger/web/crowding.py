"""Whom the listeners have lately turned away, for `status`."""

import time

from cronledger.web import limits


class Crowding:
    def __init__(self) -> None:
        self._reports: dict[str, tuple[str, float]] = {}  # by code: the problem, and its end

    def note(self, code: str, source: str) -> None:
        """The first source is named while it lasts, so that a flood makes one line in the log."""
        problem = self.problems().get(code) or f"{code}:{source}"
        self._reports[code] = problem, time.monotonic() + limits.REPORTED_SECONDS

    def problems(self) -> dict[str, str | None]:
        """By code, as NodeProblems takes them. One that is over is None."""
        now = time.monotonic()
        reports = self._reports.copy().items()
        return {code: problem if now < end else None for code, (problem, end) in reports}

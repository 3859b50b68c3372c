"""Whom the listeners have lately turned away, for `status`."""

import time

from cronledger.web import limits


class Crowding:
    def __init__(self) -> None:
        self._reports: dict[str, tuple[str, float]] = {}  # by code: the problem, and its end

    def note(self, code: str, source: str) -> None:
        """Records a rejection. The first source stays named, so a flood logs one line."""
        problem = self.problems().get(code) or f"{code}:{source}"
        self._reports[code] = problem, time.monotonic() + limits.REPORTED_SECONDS

    def problems(self) -> dict[str, str | None]:
        """Returns each code's problem for NodeProblems, or None for one that is over."""
        now = time.monotonic()
        reports = self._reports.copy().items()
        return {code: problem if now < end else None for code, (problem, end) in reports}

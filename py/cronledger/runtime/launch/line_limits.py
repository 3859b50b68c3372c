"""The time limit of a whole shell line in which each `task` has a limit of its own."""

import re
from contextlib import suppress

from cronledger.model.units.duration import parse_duration_ms

CALLS_TASK = re.compile(r"(?:^|[\s;&|(`])task[ \t]+(?:(?:-l[ \t]+)?-l?m[ \t]*['\"]?([\w.]+))?")
# A loop's body, a function's body, or a program that calls its arguments again and again.
_REPEATS_TASK = re.compile(
    r"[\s;]do\s(?=.*\btask[ \t].*[\s;&]done\b)"
    r"|(?:\(\)|\bfunction[ \t]+[\w-]+)\s*\{(?=.*\btask[ \t].*\})"
    r"|(?:\bxargs|\bparallel|-exec)[ \t](?=[^;&|\n]*\btask[ \t])",
    re.DOTALL,
)
_LEAST_FOR_THE_REST_MS = 10_000  # in which a `task` that has timed out can still run its hooks


def limit_of_line(line: str, projects_limit_ms: int) -> int | None:
    """The limits of its `task` commands together, and the Project's once more for the rest.

    A line that may repeat a `task` has no such sum, so only each `task` is limited.
    """
    if _REPEATS_TASK.search(line):
        return None
    limits = [max(projects_limit_ms, _LEAST_FOR_THE_REST_MS)]
    for own in CALLS_TASK.findall(line):
        limits.append(projects_limit_ms)
        with suppress(ValueError):  # it has no -m, or one that the shell has yet to expand
            limits[-1] = parse_duration_ms(own) or projects_limit_ms
    return sum(limits)

"""What a command costs, and how a figure stands to its bar."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

MIB = 1024 * 1024
CRONLEDGER = (sys.executable, "-m", "cronledger")
TIMED = (sys.executable, Path(__file__).with_name("timed.py"))
_GAUGE = (sys.executable, "-S", Path(__file__).with_name("gauge.py"))
os.environ["CRONLEDGER_NO_LIBRARIES"] = "1"  # or a measured `serve` would install them
_TIMES = ("seconds", "writing_seconds")


class Cost(NamedTuple):
    seconds: float
    peak_mib: float
    written: int
    writing_seconds: float  # known only of a command that was TIMED
    size: int = 0  # of the store afterwards
    growth: int = 0


class Goal(NamedTuple):
    """In place of a bar that is missed, for a reason that docs/performance.md gives.

    The limit is about a third above the usual figure, or a tenth for memory, so that a change
    which makes the figure worse still fails.
    """

    goal: float
    limit: float


def judged(label, figure, most):
    goal, limit = most if isinstance(most, Goal) else (most, most)
    verdict = "met" if figure <= goal else "SHORT" if figure <= limit else "MISSED"
    allowed = f"{goal}" if goal == limit else f"{goal}, and fails past {limit}"
    return f"{verdict:6} {label}: {figure:.3g}; the bar is {allowed}"


def records(*command):
    """What a command prints with --json, to check that the measured one had work to do."""
    printed = subprocess.check_output([*map(str, command), "--json"])
    return list(map(json.loads, printed.splitlines()))


def measure(*command, statuses=(0,)):
    ran = subprocess.run(list(map(str, _GAUGE + command)), capture_output=True, check=False)
    if ran.returncode not in statuses or re.search(
        rb'(?m)^(Traceback|error:|{"error")', ran.stderr
    ):
        sys.exit(f"{command} failed:\n{ran.stderr.decode()}")
    seconds, peak_kib, written = ran.stdout.split()
    writing = sum(map(float, re.findall(rb"(?m)^writing (\S+)$", ran.stderr)))
    return Cost(float(seconds), int(peak_kib) / 1024, int(written), writing)


def typical(costs, average=median):
    """The average time of several runs, with the most memory and bytes that any of them took."""
    times = {name: average(getattr(each, name) for each in costs) for name in _TIMES}
    return Cost(*map(max, zip(*costs, strict=True)))._replace(**times)

"""Run a command, and take its time, its peak memory and the bytes that it wrote. Linux only."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

MIB = 1024 * 1024
CRONLEDGER = (sys.executable, "-m", "cronledger")
TIMED = (sys.executable, Path(__file__).with_name("timed.py"))
_TIMES = ("seconds", "writing_seconds")


class Cost(NamedTuple):
    seconds: float
    peak_mib: float
    written: int
    writing_seconds: float  # known only of a command that was TIMED
    size: int = 0  # of the store afterwards
    growth: int = 0


def measure(*command):
    started = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    errors = process.stderr.read()
    # Leave the process unreaped for a moment: its counters are still in /proc.
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    seconds = time.perf_counter() - started
    counters = dict(map(str.split, Path(f"/proc/{process.pid}/io").read_text().splitlines()))
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} failed:\n{errors.decode()}")
    writing = sum(map(float, re.findall(rb"(?m)^writing (\S+)$", errors)))
    return Cost(seconds, usage.ru_maxrss / 1024, int(counters["wchar:"]), writing)


def typical(costs):
    """The median time of several runs, with the most memory and bytes that any of them took."""
    times = {name: median(getattr(each, name) for each in costs) for name in _TIMES}
    return Cost(*map(max, zip(*costs, strict=True)))._replace(**times)

"""Run a command, and print its seconds, its peak KiB and the bytes that it wrote. Linux only.

This is a small process of its own, since a child's peak starts at its parent's size.
"""

import os
import sys
import time

quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
started = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
# Leave the child unreaped for a moment: its counters are still in /proc.
os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
seconds = time.perf_counter() - started
with open(f"/proc/{child}/io") as lines:
    counters = dict(map(str.split, lines))
_, status, usage = os.wait4(child, 0)
print(seconds, usage.ru_maxrss, counters["wchar:"])
sys.exit(status != 0)

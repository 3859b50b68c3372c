"""Three nodes under random kills, pauses and clock steps. SOAK_SECONDS and SOAK_SEED vary it."""

import os
import random
import re
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path
from statistics import median

import pytest

from tests.faults.clock import DAY, HOUR, Clock
from tests.faults.cluster import Cluster

SECONDS = int(os.environ.get("SOAK_SECONDS", "600"))
SEED = int(os.environ.get("SOAK_SEED", "1"))
# Each task's period, and how long it sleeps.
TASKS = {"quick": (1, 0), "close": (2, 1.9), "slow": (3, 7), "long": (5, 100), "rare": (20, 0)}
STEPS = (400 * DAY, 8 * HOUR, -8 * HOUR, 20, -20)
PAUSES = (1, 3, 8, 20, 35, 65)
CRASH = r"PANIC.*|\(PID \d+\) (?:was terminated|exited with).*"


class Soak:
    def __init__(self, cluster, clock):
        self.cluster, self.clock, self.random = cluster, clock, random.Random(SEED)
        self.elder, *self.others = (cluster.serve() for _ in range(3))
        self.runs = {}  # every row that was seen, since a correction or retention deletes some
        self.samples, self.stepped, self.faults = [], [], Counter()
        self.resume_at = {}

    def watch(self, seconds):
        ends_at = time.monotonic() + seconds
        while time.monotonic() < ends_at:
            time.sleep(0.5)
            for node in [node for node, at in self.resume_at.items() if at < time.monotonic()]:
                node.resume()
                del self.resume_at[node]
            process = Path(f"/proc/{self.elder.process.pid}")
            pages = int((process / "statm").read_text().split()[1])
            descriptors = len(list((process / "fd").iterdir()))
            self.samples.append((pages * os.sysconf("SC_PAGE_SIZE") / 2**20, descriptors))
        self.note_runs()

    def note_runs(self):
        self.runs |= {run.id: run for run in self.cluster.runs()}

    def kill(self):
        node = self.others.pop(self.random.randrange(2))
        node.process.kill()
        node.process.wait()
        self.watch(self.random.uniform(0, 3))
        self.others.append(self.cluster.spawn())

    def pause(self):
        node, seconds = self.random.choice(self.others), self.random.choice(PAUSES)
        if node not in self.resume_at:
            node.pause()
            self.resume_at[node] = time.monotonic() + seconds

    def step(self):
        step, began = self.random.choice(STEPS), time.time()
        self.clock.set(step)
        self.watch(self.random.uniform(1, 5))
        self.clock.set(0)
        near = step if abs(step) < HOUR else 0  # such a step lands among the soak's own instants
        self.stepped.append((began + min(near, 0) - 1, time.time() + max(near, 0) + 1))

    def run(self):
        ends_at = time.monotonic() + SECONDS
        while time.monotonic() < ends_at:
            for fault in self.random.sample([self.kill, self.pause] * 3 + [self.step], 7):
                self.watch(self.random.uniform(4, 12))
                fault()
                self.faults[fault.__name__] += 1
        self.resume_at = dict.fromkeys(self.resume_at, 0)
        self.watch(65)  # after a step, a task whose run was lost waits for a minute

    def account_for(self, name, began, ended):
        """Returns how many occurrences were checked, and the gaps that no count explains."""
        period, checked, unexplained = TASKS[name][0], 0, []
        rows = {
            run.scheduled_at_ms // 1000: run
            for run in self.runs.values()
            if run.task == name and began <= run.scheduled_at_ms / 1000 <= ended
        }
        assert (min(rows) < began + period + 70, max(rows) > ended - period - 5) == (True, True)
        for earlier, later in pairwise(sorted(rows)):
            if not any(earlier <= end and start <= later for start, end in self.stepped):
                checked += (due := (later - earlier) // period)
                if due != 1 + (rows[earlier].passed_over or 0):
                    unexplained.append((rows[earlier], rows[later]))
        return checked, unexplained


@pytest.mark.timeout(SECONDS + 300)
def test_soak(engine, tmp_path, stack):
    clock = Clock(stack)
    cluster = Cluster(engine, tmp_path, stack, clock)
    for name, (period, seconds) in TASKS.items():
        cluster.add_probe(name, seconds, "--schedule", f"*/{period} * * * * *")
    soak, began = Soak(cluster, clock), time.time()
    soak.run()
    ended, problems = time.time(), cluster.problems()
    assert [node.process.poll() for node in (soak.elder, *soak.others)] == [None] * 3
    for node in (soak.elder, *soak.others):
        node.end()
    soak.note_runs()

    accounts = [soak.account_for(name, began, ended) for name in TASKS]
    checked = sum(count for count, _ in accounts)
    quarter = len(soak.samples) // 4
    early, late = soak.samples[quarter : 2 * quarter], soak.samples[-quarter:]
    memory = [median(mib for mib, _ in part) for part in (early, late)]
    descriptors = [min(count for _, count in part) for part in (early, late)]
    starts = {name: len(cluster.starts(name)) for name in TASKS}
    print(f"{engine}, seed {SEED}, {ended - began:.0f} s: {dict(soak.faults)}")
    print(f"rows: {dict(Counter(run.state for run in soak.runs.values()))}")
    if engine == "postgres":
        print(f"the server's crashes: {re.findall(CRASH, cluster.server.log.read_text())}")
    print(f"starts: {starts}; occurrences checked: {checked}")
    print(
        "the oldest node: {:.1f} to {:.1f} MiB, {} to {} descriptors".format(*memory, *descriptors)
    )

    assert [instant for name in TASKS for instant in cluster.ran_twice(name, soak.runs)] == []
    assert cluster.overlaps() == []
    assert [gap for _, gaps in accounts for gap in gaps] == []
    assert (checked > SECONDS / 4, all(starts.values()), problems) == (True, True, [])
    assert memory[1] - memory[0] < 4
    assert descriptors[1] - descriptors[0] <= 3 * len(TASKS)  # a live run has three

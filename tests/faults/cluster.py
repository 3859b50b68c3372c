"""Nodes on a store of their own, and tasks that leave their own evidence."""

import json
import signal
import subprocess
import time
from collections import Counter, namedtuple
from pathlib import Path

from tests.support.driver import Driver, PostgresDriver
from tests.support.server import HASTY, Server
from tests.support.serving import add, wait_for

Run = namedtuple("Run", "id task state reason scheduled_at_ms started_at_ms passed_over node")
Start = namedtuple("Start", "node run_id pid")

PROBE = """\
exec 9>> {folder}/{name}.lock
flock -n 9 || echo "{name} $TASK_RUN" >> {folder}/overlaps
echo "$TASK_RUN/$$" >> {folder}/{name}.starts
exec sleep {seconds}
"""


def lives(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def seconds_until(condition, at_most):
    began = time.monotonic()
    wait_for(condition, at_most)
    return time.monotonic() - began


class Node:
    def __init__(self, cli, log, options, prefix):
        self.log = log
        with log.open("w") as file:
            self.process = cli.spawn(
                "serve", "--scripts", cli.folder, *options, prefix=prefix, stdout=file, stderr=file
            )

    @property
    def name(self):
        """Waits until it serves."""
        wait_for(lambda: self.said("Serving as ") or self.process.poll() is not None)
        assert self.said("Serving as "), self.log.read_text()
        return self.log.read_text().partition("Serving as ")[2].partition(".\n")[0]

    def said(self, words):
        return words in self.log.read_text()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def end(self):
        self.resume()
        self.process.terminate()
        try:
            self.process.wait(20)
        finally:
            self.process.kill()
        assert not self.said("Traceback"), self.log.read_text()


class Cluster:
    def __init__(self, engine, folder, stack, clock=None, server=None):
        """The store follows the clock: on PostgreSQL the server does, on SQLite each process."""
        self.folder, self._stack, self._started = folder, stack, 0
        self._prefix = clock.prefix if clock else ()
        if engine == "postgres":
            self.server = server or stack.enter_context(Server(prefix=self._prefix, **HASTY))
            self.server.sql("create database ledger")
            self.cli, self._prefix = PostgresDriver(folder, self.server, "ledger", "postgres"), ()
            self.cli.ok("db", "migrate")
        else:
            self.cli = Driver(folder)
        self.cli.ok("init")
        (folder / "overlaps").touch()

    def spawn(self, *options, prefix=()):
        self._started += 1
        log = self.folder / f"node{self._started}.log"
        node = Node(self.cli, log, options, (*prefix, *self._prefix))
        self._stack.callback(node.end)
        return node

    def serve(self, *options, prefix=()):
        node = self.spawn(*options, prefix=prefix)
        assert node.name
        return node

    def add_probe(self, name, seconds, *options, limit=""):
        """A task that sleeps. It notes each start, and any copy of itself that it finds alive."""
        script = self.folder / f"{name}.sh"
        script.write_text(PROBE.format(folder=self.folder, name=name, seconds=seconds))
        (self.folder / f"{name}.starts").touch()
        add(self.cli, name, f"task {limit} {script}", *options)

    def starts(self, name):
        lines = (self.folder / f"{name}.starts").read_text().split("\n")[:-1]
        marks = (line.split("/") for line in lines)
        return [Start(node, int(run_id), int(pid)) for node, run_id, pid in marks]

    def start_of(self, name, number=0, within=40):
        return wait_for(lambda: self.starts(name)[number:], within)[0]

    def next_start(self, name, within):
        return self.start_of(name, len(self.starts(name)), within)

    def overlaps(self):
        return (self.folder / "overlaps").read_text().splitlines()

    def runs(self, task=None):
        rows = self.cli.sql(
            "select run_id, task_id, state, reason, scheduled_at_ms, started_at_ms, passed_over,"
            " node from runs join tasks using (task_key) order by run_id"
        )
        return [run for run in map(Run._make, rows) if task in (None, run.task)]

    def run(self, start):
        return next(run for run in self.runs() if run.id == start.run_id)

    def ran_twice(self, name, runs_by_id):
        """The occurrences that the task itself saw more than once."""
        seen = Counter(runs_by_id[start.run_id].scheduled_at_ms for start in self.starts(name))
        return [instant for instant, count in seen.items() if count > 1]

    def problems(self):
        """What `status` names, from a process that has the store's clock."""
        process = self.cli.spawn("status", "--json", prefix=self._prefix, stderr=subprocess.STDOUT)
        said = json.loads(process.communicate()[0])
        found = [said["error"]] if "error" in said else [p["problem"] for p in said["problems"]]
        assert process.returncode == (1 if found else 0), said
        # A probe that sleeps through its own schedule is rightly said to hang.
        return [problem for problem in found if problem != "task_hangs"]

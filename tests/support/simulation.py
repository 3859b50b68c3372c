"""Nodes under a clock that the test moves, so that a month takes seconds.

The store, the scheduler, the summaries and the notifier are the product's. The processes of runs
and the network are not: the test says how each run ends, and whether a message arrives.
"""

import hashlib
from contextlib import ExitStack
from types import SimpleNamespace
from typing import NamedTuple

from cronledger.cli.common.global_options import GlobalOptions
from cronledger.cli.common.node_context import node_context_of
from cronledger.notifications import outbox
from cronledger.notifications.send.delivery import Delivery
from cronledger.runtime.node import notifier
from cronledger.runtime.node.scheduler import Scheduler
from cronledger.runtime.node.summaries import DailySummaries
from cronledger.runtime.wakeup import Wakeup
from cronledger.store import readiness
from cronledger.store.base import Role
from cronledger.store.connect import connect

MINUTE_MS = 60_000
_CLOCKS = {
    "sqlite": (
        "create table fake_clock as select {} as now_ms",
        "drop view clock",
        "create view clock as select now_ms from fake_clock",
    ),
    "postgres": (
        "create table public.fake_clock as select {}::bigint as now_ms",
        "grant select on public.fake_clock to public",
        "create or replace view clock as select (select now_ms from public.fake_clock)",
    ),
}
_NEXT_DUE = """
    select min(at_ms) from (
        select due_at_ms as at_ms from triggers
        union all select delayed_until_ms from runs where finished_at_ms is null
        union all select due_at_ms from notifications where state = 'queued'
    ) as due where at_ms > {}
"""


class Outcome(NamedTuple):
    exit_code: int = 0
    matching_lines: str = ""
    hangs: bool = False


class Node:
    """One `serve`. Each of its runs takes a minute, unless it hangs."""

    def __init__(self, world, name):
        self.world, self.name, self.running = world, name, {}
        self.store = world.enter_context(connect(world.cli.location, role=Role.RUNTIME))
        secret_store_of, problems = world.node_context.secret_store_of, world.problems
        self.scheduler, self.summaries = Scheduler(name, print), DailySummaries(print)
        self.notifier = notifier.Notifier(
            lambda *_: name, secret_store_of, problems, Wakeup(), print
        )
        self.scheduler.join(self.store, [])

    def write(self, routine, **arguments):
        with self.store.transaction():
            self.store.call(routine, node=self.name, **arguments)

    def stay_alive(self):
        self.scheduler.report_presence(self.store, [])
        if self.running:
            self.write("renew_leases")

    def tick(self):
        """Whether it has done anything."""
        store, has_acted = self.store, self.end_runs()
        pulse = store.call("pulse")
        if pulse["has_queue"] or pulse["has_ending_lease"]:
            has_acted |= self.start_a_run()
        if self.scheduler.tick(store, pulse):
            return True
        has_acted |= self.summaries.step(store, pulse["now_ms"])
        if self.notifier.step(store, pulse):
            is_killed = self.name in self.world.killed_while_sending
            self.notifier.finish(None if is_killed else store)
            if is_killed:
                self.world.killed_while_sending.clear()
                self.world.switch_off(self.name)
            return True
        return has_acted

    def start_a_run(self):
        """One at a time, so that the nodes share the work."""
        self.write("start_runs", most=len(self.running) + 1, shared=True, by_settings=False)
        runs = self.store.rows("runs_of_node", node=self.name)
        new = [run for run in list(runs) if run["run_id"] not in self.running]
        for run in new:
            ends_at_ms = self.world.now_ms + MINUTE_MS
            self.running[run["run_id"]] = ends_at_ms, self.world.outcome_of(run["task_id"])
            self.world.look_at(ends_at_ms)
        return bool(new)

    def end_runs(self):
        count = len(self.running)
        for run in list(self.store.rows("runs_of_node", node=self.name)) if count else ():
            ends_at_ms, (exit_code, lines, hangs) = self.running[run["run_id"]]
            ending = {"run_id": run["run_id"], "exit_code": exit_code}
            if run["stop_requested"]:
                self.write("finish_run", **ending, state="cancelled", reason="stopped")
            elif hangs or self.world.now_ms < ends_at_ms:
                continue
            elif lines:
                found = {"digest": hashlib.sha256(lines.encode()).digest(), "lines": lines}
                self.write("finish_matched_run", **ending, **found, state="failed")
            else:
                state = "failed" if exit_code else "succeeded"
                self.write("finish_run", **ending, state=state, reason=None)
            del self.running[run["run_id"]]
        return len(self.running) < count


class World(ExitStack):
    def __init__(self, cli, monkeypatch, now_ms, outcome_of):
        super().__init__()
        self.cli, self.now_ms, self.outcome_of = cli, now_ms, outcome_of
        self.nodes, self.received, self.looks = {}, [], set()
        self.is_online, self.killed_while_sending = True, set()
        self.problems = SimpleNamespace(codes=[], note=self.note_problem)
        options = GlobalOptions(str(cli.home), cli.env.get("CRONLEDGER_DB"))
        self.node_context = node_context_of(options, None, warns=False)
        for statement in _CLOCKS[cli.engine]:
            cli.sql(statement.format(now_ms))
        self.clock = self.enter_context(cli.plain_connection())
        monkeypatch.setattr(readiness, "schema_changes", lambda *_: [])  # the clock is one
        monkeypatch.setattr(notifier, "uptime", lambda: self.now_ms / 1000)
        monkeypatch.setattr(outbox, "deliver", self.deliver)

    def note_problem(self, topic, code):
        assert code is None, topic

    def deliver(self, _address, message, **_):
        if not self.is_online:
            return Delivery("unreachable")
        self.received.append((self.now_ms, message))
        return Delivery(None)

    def switch_on(self, *names):
        for name in names:
            self.nodes[name] = Node(self, name)

    def switch_off(self, *names):
        """As by a power cut."""
        for name in names:
            self.nodes.pop(name).store.close()

    def look_at(self, *instants_ms):
        self.looks.update(instants_ms)

    def go_on_until(self, end_ms):
        """From each instant at which something is due to the next."""
        while True:
            self.settle()
            if self.now_ms == end_ms:
                return
            (due_ms,) = self.clock.execute(_NEXT_DUE.format(self.now_ms)).fetchone()
            self.now_ms = min(at for at in (end_ms, due_ms or 0, *self.looks) if at > self.now_ms)
            self.clock.execute(f"update fake_clock set now_ms = {self.now_ms}")

    def settle(self):
        for node in self.nodes.values():
            node.stay_alive()
        acting = True
        while acting:
            acting = [node for node in list(self.nodes.values()) if node.tick()]

"""The worker thread of `serve`. It admits due runs, starts queued ones, and survives outages."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple
from uuid import uuid4

from cronledger.model.errors.refusal import Refusal, as_refusal
from cronledger.model.notices import listening
from cronledger.runtime.context import NODE, NodeContext
from cronledger.runtime.launch.descriptors import runs_within_limit_on_open_files
from cronledger.runtime.launch.job import Ending
from cronledger.runtime.node.backups import ScheduledBackups
from cronledger.runtime.node.checkpoints import DailyCheckpoint
from cronledger.runtime.node.connection import StoreConnection
from cronledger.runtime.node.disk_reserve import is_nearly_full, keep_reserve
from cronledger.runtime.node.extra import start_extra
from cronledger.runtime.node.heap import release_free_memory
from cronledger.runtime.node.library_orders import LibraryOrders
from cronledger.runtime.node.node_files import store_name_of
from cronledger.runtime.node.node_problems import NodeProblems
from cronledger.runtime.node.notifier import Notifier
from cronledger.runtime.node.orphans import end_runs_of_dead_nodes
from cronledger.runtime.node.puller import Puller
from cronledger.runtime.node.retention import Retention
from cronledger.runtime.node.runner import Runner
from cronledger.runtime.node.scheduler import Scheduler
from cronledger.runtime.node.summaries import DailySummaries
from cronledger.runtime.node.threads import Node
from cronledger.runtime.node.vault_watch import VaultWatch
from cronledger.runtime.wakeup import uptime
from cronledger.store.base import Row, Store
from cronledger.store.policy import Actor
from cronledger.store.readiness import require_ready

# A write to the store wakes the worker. It also looks by itself at each round, and soon again
# while there is work that it could not finish.
_ROUND_SECONDS, _SOON_SECONDS, _RETRY_SECONDS = 5, 0.25, 1
_AFTER_AN_EDIT_SECONDS = 0.05  # after an edit, so that a stream of edits does not cost a tick each
_STEP_SECONDS, _ASLEEP_SECONDS = 5, 120
# After so long without the store, or a step of its clock, other nodes' leases may look ended.
_OUTAGE_SECONDS, _REJOIN_SECONDS = 15, 3
_LONG_WAIT_MS, _LONG_LOCK_SECONDS = 30_000, 5
_NO_FAULT_OF_THE_CONNECTION = ("store_busy", "store_contended", "disk_full", "store_schema_differs")
# At the start, any other refusal is a mistake in the set-up.
_TRANSIENT_AT_THE_START = """
    disk_full store_busy store_contended store_failed store_is_a_standby store_unreachable
    store_not_opened store_was_moved store_io_failed store_login_rejected store_database_missing
""".split()
_DUE_TIMES = ("due_at_ms", "waiting_since_ms", "notification_due_at_ms")  # of the pulse
_NEEDS_A_NEWER_NODE = ("store_is_newer", "store_secret_is_newer")


class Limits(NamedTuple):
    concurrency: int  # 0 only admits
    keep_ms: int | None  # None leaves it to each Project's setting
    by_settings: bool = False  # whether the Projects' settings may change the concurrency


class _Answer(NamedTuple):
    """When the store last gave its pulse, by its clock and by ours."""

    now_ms: int
    at: float


class Dispatcher:
    def __init__(
        self,
        connection: StoreConnection,
        node_context: NodeContext,
        limits: Limits,
        node: Node,
        problems: NodeProblems,
        say: Callable[[str], None],
    ) -> None:
        self._connection, self._node_context, self._limits = connection, node_context, limits
        self._node, self._problems, self._say = node, problems, say
        self._runner = Runner(node_context, node, self._tell_of, say)
        self._scheduler = Scheduler(node.name, say)
        self._retention = Retention(node_context, limits.keep_ms)
        self._vault = VaultWatch(node_context, problems, say)
        self._notifier = Notifier(
            self._vault.address_of, node_context.secret_store_of, problems, node.work_wakeup, say
        )
        self._summaries = DailySummaries(say)
        self._puller = Puller(node_context, say)
        self._backups = ScheduledBackups(node_context, say)
        self._libraries = LibraryOrders(node_context, say)
        self._checkpoint = DailyCheckpoint(node_context, problems, say)
        # When the tick began, or the sleep will end.
        self._awake_at = uptime()
        self._answer: _Answer | None = None
        self._schema_seen: object = None
        self._edits_seen: object = None
        self._most: int | None = None  # runs at once, until the next edit
        self._has_told_of_open_files = False
        self._has_booted, self._is_recovering = False, False
        self._has_seen_a_step, self._has_waited_for_leases = False, False
        self._start_runs_at = self._next_round_at = self._ignore_writes_until = 0.0

    @property
    def stuck_seconds(self) -> float:
        """Starting hundreds of runs makes a long tick, but each start shows that it goes on."""
        return uptime() - max(self._awake_at, self._runner.last_start_at)

    def work(self) -> None:
        node = self._node
        while not node.is_over and (self._runner.is_busy or not node.is_stopping):
            self._awake_at = uptime()
            with listening(self._say):
                pause = self._try_tick()
            self._sleep(pause)
        store = self._connection.store
        self._puller.finish()
        self._runner.starts.checkouts.finish()
        self._backups.finish(store)
        self._checkpoint.finish()
        self._libraries.finish()
        self._notifier.finish(store)
        if store and store.is_postgres:
            with suppress(Refusal):  # else it is taken for gone a little later
                store.call("leave_schedulers", node=node.name)
        self._connection.close()

    def _sleep(self, seconds: float) -> None:
        self._awake_at, wakeup = uptime() + seconds, self._node.work_wakeup
        rest = (
            seconds if self._is_recovering else min(seconds, self._ignore_writes_until - uptime())
        )
        if not wakeup.wait(rest):
            self._connection.sleep(wakeup, self._awake_at - uptime())

    def _tell_of(self, run: Row, ending: Ending) -> None:
        detail = ending.reason or f"exit code {ending.exit_code}"
        self._say(f"run {run['run_id']} of {run['task_id']}: {ending.state} ({detail})")

    def _try_tick(self) -> float:
        """Makes one tick, reports any fault, and returns how long to sleep."""
        try:
            pause = self._tick()
        except (Refusal, OSError) as error:
            refusal = as_refusal(error)
            is_set_up_wrongly = not self._has_booted and refusal.code not in _TRANSIENT_AT_THE_START
            if refusal.code in _NEEDS_A_NEWER_NODE or is_set_up_wrongly:
                self._node.fail(refusal)
            else:
                self._problems.note("store", refusal.code, f"{refusal.sentence} Trying again.")
            if refusal.code not in _NO_FAULT_OF_THE_CONNECTION:
                self._connection.close()
            self._is_recovering, self._has_waited_for_leases = True, False
            return _RETRY_SECONDS
        self._problems.note("store", None)
        self._is_recovering = False
        return pause

    def _tick(self) -> float:
        runner, store = self._runner, self._store()
        pulse = store.call("pulse")
        self._follow_the_clock(store, pulse)
        has_edits = pulse["edits"] != self._edits_seen
        self._edits_seen = pulse["edits"]
        if has_edits:
            self._most = None
        if has_edits or not runner.is_busy:
            runner.starts.forget_environments()
        was_busy = runner.is_busy
        # Our own runs come first: a stop needs no write, and so works on a full disk.
        if self._is_recovering or (was_busy and has_edits):
            runner.follow(store)
            runner.exchange(store)
        if self._node.is_stopping:
            runner.exchange(store)
            return _SOON_SECONDS
        self._require_ready(store, pulse)
        if not self._has_booted:
            self._boot(store)

        self._let_other_nodes_renew(store, pulse)
        may_start = self._limits.concurrency > 0 and uptime() >= self._start_runs_at
        starting = bool(may_start and pulse["has_queue"])
        most = self._most_at_once(store) if starting else None
        runner.exchange(
            store,
            most=most,
            by_settings=self._limits.by_settings,
            has_clock_stepped=self._has_clock_stepped,
        )
        if starting or runner.is_busy:
            runner.follow(store)
        has_settled = self._scheduler.tick(store, pulse)
        if uptime() >= self._next_round_at:
            self._make_round(store)
        self._note_delays(pulse, may_start=may_start)
        if not has_settled:  # so that a summary after downtime has all that was missed
            was_busy |= self._summaries.step(store, pulse["now_ms"])
        was_busy |= self._notifier.step(store, pulse)
        if self._limits.concurrency:
            self._puller.step(store, pulse["now_ms"], has_edits=has_edits)
            was_busy |= self._backups.step(store, pulse["now_ms"], has_edits=has_edits)
            self._checkpoint.step(store)
            self._libraries.step(store, has_edits=has_edits)
        has_expired = self._retention.step(store)
        self._connection.end_tick(
            has_written=has_edits or was_busy or starting or has_settled or has_expired
        )

        if has_edits and not starting:
            self._ignore_writes_until = uptime() + _AFTER_AN_EDIT_SECONDS
        return 0 if has_settled else self._pause(store, pulse, has_more_to_delete=has_expired)

    def _pause(self, store: Store, before: Row, *, has_more_to_delete: bool) -> float:
        """Returns how long to sleep. Our own writes do not wake us, so it reads the pulse again."""
        pulse, read_at, starts_runs = before, self._awake_at, self._limits.concurrency > 0
        had_queue = starts_runs and before["has_queue"]
        if not had_queue:  # with a queue it soon looks again anyway
            pulse, read_at = store.call("pulse"), uptime()
        has_queue, has_messages = starts_runs and pulse["has_queue"], pulse["has_due_notifications"]
        if (has_queue and not had_queue) or (has_messages and not before["has_due_notifications"]):
            return 0
        due_ms = (pulse[name] for name in _DUE_TIMES)
        instants = [
            read_at + (each - pulse["now_ms"]) / 1000
            for each in due_ms
            if each and each > before["now_ms"]
        ]
        instants.append(self._next_round_at)
        timers = (
            self._start_runs_at,
            self._runner.renew_at,
            self._puller.look_at,
            self._backups.look_at,
            *self._notifier.timers,
        )
        instants += (each for each in timers if each > self._awake_at)
        has_a_child = starts_runs and any(
            part.is_waiting
            for part in (self._puller, self._backups, self._libraries, self._checkpoint)
        )
        if (
            has_queue
            or has_messages
            or has_more_to_delete
            or pulse["edits"] != before["edits"]
            or pulse["has_ending_lease"]
            or (pulse["due_at_ms"] or math.inf) <= pulse["now_ms"]
            or self._connection.has_written
            or self._scheduler.is_waiting
            or self._runner.is_waiting
            or has_a_child
        ):
            instants.append(uptime() + _SOON_SECONDS)
        return max(min(instants) - uptime(), 0)

    def _most_at_once(self, store: Store) -> int:
        """Returns how many runs the node may have at once.

        A Project's setting may raise the default. The store enforces a setting that is lower.
        """
        if self._most is None:
            asked = store.call("node_limits")["concurrency"] if self._limits.by_settings else None
            wanted = max(self._limits.concurrency, asked or 0)
            self._most = min(wanted, runs_within_limit_on_open_files())
            if self._most < wanted and not self._has_told_of_open_files:
                self._has_told_of_open_files = True
                self._say(
                    f"warning: the limit on open files allows {self._most} runs at once, not"
                    f" {wanted}. Raise `ulimit -Hn`, or LimitNOFILE in a systemd unit."
                )
        return self._most

    def _store(self) -> Store:
        self._connection.check_file()
        if self._connection.store:
            return self._connection.store
        store = self._connection.open()
        if self._connection.take_replacement():
            self._say("store_replaced: The store's file was replaced. Going on with the new one.")
            self._is_recovering = True
            self._scheduler.note_downtime()
        self._problems.serve_store(store_name_of(store))
        self._schema_seen, self._next_round_at = None, 0
        self._scheduler.plan_again()
        self._puller.look_soon()
        if not self._has_booted:
            # First, or a node that has just died would make its absence look like no downtime.
            self._end_runs_of_dead_nodes(store)
        self._scheduler.join(store, self._problems.codes)
        return store

    def _follow_the_clock(self, store: Store, pulse: Row) -> None:
        before, self._answer = self._answer, _Answer(pulse["now_ms"], time.monotonic())
        if before:
            elapsed = self._answer.at - before.at
            step = (pulse["now_ms"] - before.now_ms) / 1000 - elapsed
            self._has_seen_a_step |= abs(step) > _STEP_SECONDS
            # An answer that was long on its way shows an old time.
            if abs(step) > _STEP_SECONDS and uptime() - self._awake_at < _STEP_SECONDS:
                self._say(
                    f"clock_stepped: The clock moved by {step:+,.0f} s, or the machine slept."
                )
            if step > _STEP_SECONDS or elapsed > _OUTAGE_SECONDS:
                self._start_runs_at, self._next_round_at = uptime() + _REJOIN_SECONDS, 0
                self._runner.renew_soon()
                self._puller.look_soon()
                self._scheduler.join(store, self._problems.codes)
            if step > _ASLEEP_SECONDS or elapsed > _ASLEEP_SECONDS:
                self._scheduler.note_downtime()
        if pulse["clock_went_back"]:
            with store.transaction():
                store.call("correct_clock", event_id=str(uuid4()))
            self._scheduler.plan_again()
            self._say("clock_corrected: The clock has gone back. The schedules now follow it.")
            pulse |= store.call("pulse")

    def _has_clock_stepped(self, store: Store) -> bool:
        """Says whether the store's clock has jumped since this tick's pulse."""
        assert self._answer
        moved = (store.now_ms() - self._answer.now_ms) / 1000
        return abs(moved - (time.monotonic() - self._answer.at)) > _STEP_SECONDS

    def _let_other_nodes_renew(self, store: Store, pulse: Row) -> None:
        """Gives other nodes time to renew their leases after a clock step or a long lock.

        It comes before runs are started, since start_runs takes every ended lease for a dead
        node's.
        """
        if self._has_seen_a_step:
            with store.transaction():
                store.call("note_clock_step", node=self._node.name)
            self._has_seen_a_step = False
        if pulse["has_ending_lease"] and not self._has_waited_for_leases:
            # Its node may be waiting for a lock. Once we can write, so can it.
            with store.transaction():
                store.call("renew_leases", node=self._node.name)
            self._start_runs_at = uptime() + _REJOIN_SECONDS
        self._has_waited_for_leases = bool(pulse["has_ending_lease"])

    def _require_ready(self, store: Store, pulse: Row) -> None:
        if pulse["schema_changes"] != self._schema_seen:
            require_ready(store)
            self._schema_seen = pulse["schema_changes"]

    def _boot(self, store: Store) -> None:
        extras = list(store.rows("projects_with_extra")) if self._limits.concurrency else []
        if self._limits.concurrency:
            self._judge_grants(store)
            for project in list(store.rows("projects_with_sandboxes")):
                self._runner.starts.checkouts.behind(store, project["project_id"])
        with store.transaction():
            store.call("admit_boot_runs", node=self._node.name)
        self._has_booted = True
        self._say(f"Serving as {self._node.name}.")
        for project in extras:
            start_extra(
                project, store, self._node_context.home, self._node, self._runner.starts, self._say
            )

    def _judge_grants(self, store: Store) -> None:
        """Judges each Project's grants, which gives a store of an older release its first ones."""
        for project in list(store.rows("projects_with_sandboxes")):
            try:
                self._node_context.judge_grants(Actor(store, NODE, project["project_id"]))
            except Refusal as refusal:  # each run tries again, and fails with the cause
                if refusal.code.startswith("store_"):
                    raise
                self._say(f"{refusal.code}: No variable could be granted. {refusal.sentence}")

    def _make_round(self, store: Store) -> None:
        """Does the upkeep that is due every few seconds, and not at each tick."""
        home = self._node_context.home
        keep_reserve(home)
        self._problems.note("disk", "disk_nearly_full" if is_nearly_full(home.path) else None)
        self._vault.step(store)
        self._runner.starts.checkouts.reap()
        self._end_runs_of_dead_nodes(store)
        self._scheduler.report_presence(store, self._problems.codes)
        self._connection.others.close_unused()
        if not self._runner.is_busy:
            store.release_memory()
            release_free_memory()
        self._next_round_at = uptime() + _ROUND_SECONDS

    def _end_runs_of_dead_nodes(self, store: Store) -> None:
        for run_id in end_runs_of_dead_nodes(self._node_context.home, store):
            self._say(f"run {run_id}: lost (node_died)")

    def _note_delays(self, pulse: Row, *, may_start: bool) -> None:
        waited_ms = pulse["now_ms"] - (pulse["waiting_since_ms"] or pulse["now_ms"])
        # After a sleep, a run whose delay has ended looks late before we have tried to start it.
        is_stalled = may_start and waited_ms > _LONG_WAIT_MS
        self._problems.note("queue", "queue_stalled" if is_stalled else None)
        locked = self._scheduler.projects_locked_for(_LONG_LOCK_SECONDS)
        self._problems.note("lock", f"project_locked:{','.join(locked)}" if locked else None)

"""How `serve` pulls: it sees which are due, and gives each to a process of its own."""

import subprocess
from collections.abc import Callable
from contextlib import suppress

from cronledger.model.errors.refusal import Refusal
from cronledger.model.pull_schedule import next_pull_ms
from cronledger.runtime.context import NodeContext
from cronledger.runtime.launch.start_failures import start_failure_of
from cronledger.runtime.wakeup import uptime
from cronledger.store.base import Row, Store

_MOST_AT_ONCE = 2
_LOOK_SECONDS, _PAUSE_SECONDS = 30, 60

_Key = tuple[str, int]  # the ids of a Project and of its subscription


class Puller:
    def __init__(self, node_context: NodeContext, say: Callable[[str], None]) -> None:
        self._start_child_job, self._say = node_context.start_child_job, say
        self._going: dict[_Key, tuple[subprocess.Popen[bytes], int]] = {}
        # Where a process of ours failed: the attempt that it was to follow, and when to try again.
        self._failed: dict[_Key, tuple[int, float]] = {}
        self.look_at = 0.0

    @property
    def is_waiting(self) -> bool:
        """Whether a pull is under way."""
        return bool(self._going)

    def step(self, store: Store, now_ms: int, *, has_edits: bool) -> None:
        if self._reap() or has_edits or uptime() >= self.look_at:
            self.look_at = uptime() + _LOOK_SECONDS
            for subscription in list(store.rows("pull_schedules")):
                wait = self._seconds_until_due(subscription, now_ms)
                if subscription["retry_at_ms"]:
                    wait = min(wait, (subscription["retry_at_ms"] - now_ms) / 1000)
                if wait > 0:
                    self.look_at = min(self.look_at, uptime() + wait)
                else:
                    self._start(subscription)

    def look_soon(self) -> None:
        self.look_at = 0

    def finish(self) -> None:
        """Stops the running pulls. The next node makes them again."""
        for process, _ in self._going.values():
            process.terminate()
        for process, _ in self._going.values():
            with suppress(subprocess.TimeoutExpired):
                process.wait(2)

    def _seconds_until_due(self, subscription: Row, now_ms: int) -> float:
        if subscription["lease_until_ms"]:  # a node is pulling it, or died doing so
            is_alive = subscription["since_ms"] - 60_000 <= now_ms <= subscription["lease_until_ms"]
            return 2 if is_alive else 0
        if subscription["is_wanted"]:
            return 0
        if subscription["schedule"]:
            if subscription["since_ms"] > now_ms + 60_000:  # the clock was ahead
                return 0
            with suppress(Refusal):  # `status` tells of a schedule that cannot be read
                zone, since_ms = subscription["timezone"], subscription["since_ms"]
                return (next_pull_ms(subscription["schedule"], zone, since_ms) - now_ms) / 1000
        return _LOOK_SECONDS

    def _start(self, subscription: Row) -> None:
        key = subscription["project_id"], subscription["subscription_id"]
        after = subscription["attempt_id"]
        failed_after, again_at = self._failed.get(key, (None, 0.0))
        is_paused = failed_after == after and uptime() < again_at
        if is_paused or key in self._going or len(self._going) >= _MOST_AT_ONCE:
            return
        if self._start_child_job:
            job = {"project": key[0], "subscription": key[1], "after_attempt": after}
            try:
                self._going[key] = self._start_child_job(job, subprocess.PIPE), after
            except Exception as error:  # the tasks run all the same
                self._tell_of(key, f"did not start: {start_failure_of(error).sentence}")
                self._failed[key] = after, uptime() + _PAUSE_SECONDS

    def _reap(self) -> bool:
        ended = {key: each for key, each in self._going.items() if each[0].poll() is not None}
        for key, (process, after) in ended.items():
            del self._going[key]
            said = process.communicate()[0].decode(errors="replace").strip().rpartition("\n")[2]
            self._tell_of(key, said or "by another node")
            if process.returncode:
                self._failed[key] = after, uptime() + _PAUSE_SECONDS
        return bool(ended)

    def _tell_of(self, key: _Key, outcome: str) -> None:
        self._say(f"pull of subscription {key[1]} of Project {key[0]}: {outcome}")

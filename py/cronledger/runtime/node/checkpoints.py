"""How `serve` makes a checkpoint a day, in a process of its own, and tells why it cannot."""

import re
from collections.abc import Callable

from cronledger.keys.checkpoint_key import read_key
from cronledger.keys.seen_checkpoints import last_seen
from cronledger.model.errors.refusal import Refusal, as_refusal
from cronledger.runtime.context import NodeContext
from cronledger.runtime.launch.captured_job import CapturedJob
from cronledger.runtime.node.node_problems import NodeProblems
from cronledger.runtime.wakeup import uptime
from cronledger.store.base import Store

FIRST_JOB_SECONDS = 120  # the tasks that were missed come first
_LOOK_SECONDS, _RETRY_SECONDS = 30, 3600


class DailyCheckpoint:
    def __init__(
        self, node_context: NodeContext, problems: NodeProblems, say: Callable[[str], None]
    ) -> None:
        self._home, self._start = node_context.home, node_context.start_child_job
        self._problems, self._say = problems, say
        self._job: CapturedJob | None = None
        self._look_at, self._start_at = 0.0, uptime() + FIRST_JOB_SECONDS

    @property
    def is_waiting(self) -> bool:
        """Whether a checkpoint is being made."""
        return self._job is not None

    def step(self, store: Store) -> None:
        if self._job:
            if self._job.process.poll() is not None:
                self._end(self._job)
        elif uptime() >= self._look_at:
            self._look_at = uptime() + _LOOK_SECONDS
            try:
                self._look(store)
            except (Refusal, OSError) as error:
                refusal = as_refusal(error)
                if refusal.code.startswith("store_"):
                    raise
                self._problems.note("checkpoint", f"checkpoint_failing:{refusal.code}")

    def finish(self) -> None:
        if self._job:
            self._job.process.terminate()

    def _look(self, store: Store) -> None:
        key, seen = read_key(self._home), last_seen(self._home, store)
        standings = {row["key_id"]: row for row in store.rows("checkpoint_standings")}
        ours = standings.get(key.key_id) if key else None
        # The first key must be made where it lasts: in an owner's home, and not in a pod's.
        may_begin = not store.is_postgres or (self._home.path / "keyrings/decision.json").exists()
        lacks_key = not ours and bool(standings or not (key or may_begin))
        self._problems.note("checkpoint key", "checkpoint_key_missing" if lacks_key else None)
        # The job also checks and notes a newest checkpoint that is not the one this home saw.
        if lacks_key or (ours and not ours["is_due"] and seen and seen.digest == ours["digest"]):
            self._problems.note("checkpoint", None)
        elif self._start and uptime() >= self._start_at:
            self._start_at = uptime() + _RETRY_SECONDS
            self._job = CapturedJob(self._start, {"project": None, "checkpoint": True})

    def _end(self, job: CapturedJob) -> None:
        self._job, lines, process = None, job.take_lines(), job.process
        for line in lines:
            self._say(f"checkpoint: {line}")
        refusal = re.search(r"(?m)^error: (\w+):", "\n".join(lines))
        failure = f"checkpoint_failing:{refusal[1] if refusal else process.returncode}"
        self._problems.note("checkpoint", failure if process.returncode else None)

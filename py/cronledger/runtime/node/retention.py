"""What a scheduler deletes by itself: old runs, their logs, and old versions of the Envs."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator

from cronledger.model.errors.refusal import Refusal, refusal_for_os_error
from cronledger.model.units.duration import DAY_MS
from cronledger.runtime.context import NODE, NodeContext
from cronledger.runtime.node.stepwise_deletion import (
    PAGES_IN_A_STEP,
    OldRuns,
    OldSecrets,
    StepSize,
    old_log_pages,
    remove_logs_of_deleted_runs,
)
from cronledger.store.base import Store
from cronledger.store.policy import Actor

_ROUND_SECONDS, _RETRY_SECONDS = 3600, 300
_USUAL_KEEP_MS = 30 * DAY_MS


class Retention:
    """Deletes in rounds of a few jobs. Each job is a generator that yields after a short step."""

    _store: Store  # that of the step under way: a scheduler may reconnect between two

    def __init__(self, node_context: NodeContext, keep_ms: int | None) -> None:
        """With no `keep_ms`, runs and logs go by each Project's setting, Envs after 30 days."""
        self._node_context, self._keep_ms = node_context, keep_ms
        self._jobs: deque[Iterator[None]] = deque()
        self._due_at = time.monotonic()

    def step(self, store: Store) -> bool:
        """Makes one step if any is due, and returns whether more are waiting.

        A job that is refused waits for the next round, which then comes early. The rest go on.
        """
        if not self._jobs:
            if time.monotonic() < self._due_at:
                return False
            self._due_at = time.monotonic() + _ROUND_SECONDS
            self._jobs += [self._runs(), self._logs(), self._secrets(), self._space()]
        self._store = store
        try:
            next(self._jobs[0])
        except StopIteration:
            self._jobs.popleft()
        except (Refusal, OSError) as error:
            self._jobs.popleft()
            self._due_at = time.monotonic() + _RETRY_SECONDS
            if isinstance(error, OSError):
                raise refusal_for_os_error(error) from None
            raise
        return bool(self._jobs)

    def _runs(self) -> Iterator[None]:
        keep_ms = self._keep_ms
        runs = OldRuns(None, None if keep_ms is None else self._store.now_ms() - keep_ms)
        while not runs.is_done:
            runs.step(self._store, "expire_listed_runs")
            yield

    def _logs(self) -> Iterator[None]:
        keep_ms = self._keep_ms
        if keep_ms is None:  # the shortest will do, since a log stays as long as its run
            keep_ms = self._store.call("node_limits")["keep_ms"] or _USUAL_KEEP_MS
        for logs in old_log_pages(self._node_context.home, None, keep_ms):
            remove_logs_of_deleted_runs(self._store, logs)
            yield

    def _secrets(self) -> Iterator[None]:
        refs_of_project = defaultdict(list)
        keep_ms = _USUAL_KEEP_MS if self._keep_ms is None else self._keep_ms
        replaced_by_ms = self._store.now_ms() - keep_ms
        for found in self._store.rows("secrets_to_expire", replaced_by_ms=replaced_by_ms):
            refs_of_project[found["project_id"]].append(found["secret_ref"])
        for project_id, refs in refs_of_project.items():
            secrets = OldSecrets("env.expire", refs)
            while not secrets.is_done:
                yield
                secret_store = self._node_context.secret_store_of(self._store)
                secrets.step(Actor(self._store, NODE, project_id), secret_store)
        for _ in self._node_context.secret_store_of(self._store).remove_destroyed():
            yield

    def _space(self) -> Iterator[None]:
        step_size = StepSize(PAGES_IN_A_STEP)
        while step_size.take(self._store.release_space):
            yield

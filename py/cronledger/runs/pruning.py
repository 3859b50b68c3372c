"""Deleting old runs on request, also on a full disk."""

import time
from collections.abc import Callable
from functools import partial

from cronledger.keys.home import Home
from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.node.disk_reserve import with_room
from cronledger.runtime.node.stepwise_deletion import (
    PAUSE_SECONDS,
    OldRuns,
    old_log_pages,
    release_space,
    remove_files,
    remove_logs_of_deleted_runs,
)
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize, perform


class RunPruning:
    """Deletes old runs under one audit event, in as many transactions as it takes."""

    def __init__(self, actor: Actor, home: Home, age_ms: int) -> None:
        self._actor, self._home, self._age_ms = actor, home, age_ms
        self._runs = self._logs = 0

    def run(self) -> tuple[int, int]:
        """Prunes, and returns how many runs and how many of this machine's logs were deleted."""
        actor, store = self._actor, self._actor.store
        event = self._logs_first_if_full(
            lambda: perform(actor, "begin_pruning", operation="run.prune")
        )
        runs = OldRuns(actor.project_id, event["occurred_at_ms"] - self._age_ms)
        authority = {"event_id": event["event_id"], "subject_id": actor.subject_id}
        step = partial(runs.step, store, "prune_listed_runs", **authority)
        while True:
            self._runs += self._logs_first_if_full(step).get("deleted", 0)
            if runs.is_done:
                break
            time.sleep(PAUSE_SECONDS)
        # On a server, another machine may have deleted the runs whose logs are here.
        if self._runs or store.is_postgres:
            for logs in old_log_pages(self._home, actor.project_id, self._age_ms):
                self._logs += remove_logs_of_deleted_runs(store, logs)
        release_space(store, self._home, has_deleted=self._runs > 0)
        return self._runs, self._logs

    def _logs_first_if_full(self, attempt: Callable[[], Row]) -> Row:
        try:
            return with_room(self._home, attempt)
        except Refusal as refusal:
            if refusal.code != "disk_full" or not self._remove_logs_ahead():
                raise
        return attempt()

    def _remove_logs_ahead(self) -> bool:
        """Deletes the logs of runs that will go or have gone. Returns whether there was any."""
        actor, store = self._actor, self._actor.store
        authorize(actor, "run.prune")
        before, ended_by_ms = self._logs, store.now_ms() - self._age_ms
        going = set(OldRuns(actor.project_id, ended_by_ms).that_may_go(store))
        for logs in old_log_pages(self._home, actor.project_id, self._age_ms):
            self._logs += remove_logs_of_deleted_runs(store, logs)
            self._logs += remove_files([path for path in logs if logs[path] in going])
        return self._logs > before

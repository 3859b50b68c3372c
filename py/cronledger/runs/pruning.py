"""Deleting old runs and old versions of the Envs on request, also on a full disk."""

import time
from collections.abc import Callable
from functools import partial

from cronledger.keys.home import Home
from cronledger.keys.secret_store import Vault, parsed_ref
from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import give_notice
from cronledger.runtime.node.disk_reserve import keep_reserve, with_room
from cronledger.runtime.node.sweeping import (
    PAGES_IN_A_STEP,
    OldRuns,
    OldSecrets,
    Stride,
    old_log_pages,
    remove_files,
    remove_logs_of_deleted_runs,
)
from cronledger.store.base import Row, Store
from cronledger.store.policy import Actor, authorize, perform

# Between two steps. SQLite has no queue of writers: one that waits must find the store free.
_PAUSE_SECONDS = 0.02


class RunPruning:
    """Under one audit event, in as many transactions as it takes."""

    def __init__(self, actor: Actor, home: Home, age_ms: int) -> None:
        self._actor, self._home, self._age_ms = actor, home, age_ms
        self._runs = self._logs = 0

    def carry_out(self) -> tuple[int, int]:
        """How many runs were deleted, and how many of this machine's logs."""
        actor, store = self._actor, self._actor.store
        event = self._logs_first_if_full(partial(perform, actor, "begin_pruning"))
        runs = OldRuns(actor.project_id, event["occurred_at_ms"] - self._age_ms)
        authority = {"event_id": event["event_id"], "subject_id": actor.subject_id}
        step = partial(runs.step, store, "prune_listed_runs", **authority)
        while True:
            self._runs += self._logs_first_if_full(step).get("deleted", 0)
            if runs.is_done:
                break
            time.sleep(_PAUSE_SECONDS)
        # On a server, another machine may have deleted the runs whose logs are here.
        if self._runs or store.is_server:
            for logs in old_log_pages(self._home, actor.project_id, self._age_ms):
                self._logs += remove_logs_of_deleted_runs(store, logs)
        _release_space(store, self._home, has_deleted=self._runs > 0)
        return self._runs, self._logs

    def _logs_first_if_full(self, attempt: Callable[[], Row]) -> Row:
        try:
            return with_room(self._home, attempt)
        except Refusal as refusal:
            if refusal.code != "disk_full" or not self._remove_logs_ahead():
                raise
        return attempt()

    def _remove_logs_ahead(self) -> bool:
        """Those whose runs are to go, or have gone. Whether there was any."""
        actor, store = self._actor, self._actor.store
        authorize(actor, "run.prune")
        before, ended_by_ms = self._logs, store.now_ms() - self._age_ms
        going = set(OldRuns(actor.project_id, ended_by_ms).that_may_go(store))
        for logs in old_log_pages(self._home, actor.project_id, self._age_ms):
            self._logs += remove_logs_of_deleted_runs(store, logs)
            self._logs += remove_files([path for path in logs if logs[path] in going])
        return self._logs > before


def prune_envs(
    actor: Actor, vault: Vault, age_ms: int, ask: Callable[[list[int]], None] | None = None
) -> list[int]:
    """Destroy the versions that were replaced so long ago, and return their numbers.

    `ask` is shown them first, with no lock held, and raises a refusal to stop.
    """
    authorize(actor, "env.prune")
    store, versions = actor.store, []
    asked = {"project_id": actor.project_id, "replaced_by_ms": store.now_ms() - age_ms}
    refs = [found["secret_ref"] for found in store.rows("secrets_to_prune", **asked)]
    if refs:
        vault.custody.require_within_reach(parsed_ref(refs[0]))
        if ask:
            ask([parsed_ref(ref).version for ref in refs])
    secrets = OldSecrets("env.prune", refs)
    while not secrets.is_done:
        versions += with_room(vault.home, partial(secrets.step, actor))
        time.sleep(_PAUSE_SECONDS)
    list(vault.remove_destroyed())
    _release_space(store, vault.home, has_deleted=bool(versions))
    return versions


def _release_space(store: Store, home: Home, *, has_deleted: bool) -> None:
    """What was deleted stays so if this fails, and the store uses its room again."""
    stride = Stride(PAGES_IN_A_STEP)
    try:
        if has_deleted:
            store.become_shrinkable()
        while with_room(home, partial(stride.take, store.release_space)):
            time.sleep(_PAUSE_SECONDS)
    except Refusal as refusal:
        give_notice(f"The store's file could not be made smaller. {refusal.sentence}")
    if has_deleted:
        keep_reserve(home)

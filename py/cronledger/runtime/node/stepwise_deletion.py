"""Deleting in short steps, as `runs prune`, `env prune` and a scheduler's retention all do."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

from cronledger.keys.home import Home
from cronledger.keys.secret_store import LOST, SecretStore, parsed_ref
from cronledger.model.canonical import canonical_json
from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import give_notice
from cronledger.runtime.node.disk_reserve import keep_reserve, with_room
from cronledger.store.base import Row, Store
from cronledger.store.policy import Actor, require_allowed, verdict_of
from cronledger.store.readiness import writing

RUNS_IN_A_STEP, SECRETS_IN_A_STEP, PAGES_IN_A_STEP = 2000, 200, 1024
FILES_IN_A_STEP = 500
# SQLite has no queue of writers, so one that waits needs a pause between two steps to get in.
PAUSE_SECONDS = 0.02
_LOG_NAME = re.compile(r"([0-9]{1,18})-.*\.log")

_Result = TypeVar("_Result")


class StepSize:
    """How much one step takes on. A step needs room on the disk before it frees any."""

    def __init__(self, most: int) -> None:
        self._longest = self._most = most

    def take(self, step: Callable[[int], _Result]) -> _Result:
        """Calls `step` with a smaller size each time that the disk is full."""
        while True:
            try:
                return step(self._most)
            except Refusal as refusal:
                if refusal.code != "disk_full":
                    raise
                if self._most == 1:
                    self._most = self._longest  # for a caller that makes room, and tries again
                    raise
                self._most = max(self._most // 4, 1)


class OldRuns:
    """One walk over the runs that ended by some time, which never comes back to one that stays."""

    def __init__(self, project_id: str | None, ended_by_ms: int | None) -> None:
        """Takes None for every Project, and None for the time that each one's setting gives."""
        self._asked = {"project_id": project_id, "ended_by_ms": ended_by_ms}
        self._after = {"after_ms": 0, "after_run_id": 0}
        self._step_size = StepSize(RUNS_IN_A_STEP)
        self.is_done = False

    def step(self, store: Store, routine: str, **arguments: object) -> Row:
        """Hands the next page's runs to the routine. If none may go, nothing is written."""

        def delete(most: int) -> Row:
            page, answer = self._page(store, most), {}
            if run_ids := [run["run_id"] for run in page if run["may_go"]]:
                store.make_room()
                with store.transaction():
                    answer = store.call(routine, run_ids_json=canonical_json(run_ids), **arguments)
            self._pass(page, most)
            return answer

        return self._step_size.take(delete)

    def that_may_go(self, store: Store) -> Iterator[int]:
        """Yields the ids of all the runs that may go, and deletes nothing."""
        while not self.is_done:
            page = self._page(store, RUNS_IN_A_STEP)
            yield from (run["run_id"] for run in page if run["may_go"])
            self._pass(page, RUNS_IN_A_STEP)

    def _page(self, store: Store, most: int) -> list[Row]:
        return list(store.rows("old_runs", most=most, **self._asked, **self._after))

    def _pass(self, page: list[Row], most: int) -> None:
        self.is_done = len(page) < most
        if page:
            last = page[-1]
            self._after = {"after_ms": last["finished_at_ms"], "after_run_id": last["run_id"]}


class _NothingWent(Exception):
    """Rolls back a step that could destroy nothing, so that it leaves no event at every round."""


class OldSecrets:
    """Destroys versions of a Project's Envs in audited steps, each base after its dependants."""

    def __init__(self, operation: str, secret_refs: list[str]) -> None:
        self._operation, self._left = operation, secret_refs
        self._step_size = StepSize(SECRETS_IN_A_STEP)

    @property
    def is_done(self) -> bool:
        return not self._left

    def step(self, actor: Actor, secret_store: SecretStore) -> list[int]:
        """Destroys the next few versions, and returns their numbers."""

        def destroy(most: int) -> list[int]:
            refs = self._left[:most]
            actor.store.make_room()
            with suppress(_NothingWent), writing(actor.store):
                verdict, versions = self._destroy(actor, refs)
                if verdict["outcome"] == "allowed":
                    if _copy_what_is_built_on(secret_store, refs):
                        versions += self._destroy(actor, refs)[1]
                    if not versions:
                        raise _NothingWent
            require_allowed(verdict)
            self._left = self._left[most:]
            return sorted(versions)

        return self._step_size.take(destroy)

    def _destroy(self, actor: Actor, refs: list[str]) -> tuple[Row, list[int]]:
        asked = [parsed_ref(ref).version for ref in refs]
        target = f"versions {min(asked)} to {max(asked)}"
        listed = {"secret_refs_json": canonical_json(refs)}
        verdict = verdict_of(
            actor, "destroy_secrets", operation=self._operation, target=target, **listed
        )
        gone = actor.store.rows("secrets_destroyed_by", audit_key=verdict["audit_key"], **listed)
        return verdict, [parsed_ref(each["secret_ref"]).version for each in gone]


def _copy_what_is_built_on(secret_store: SecretStore, base_refs: list[str]) -> bool:
    """Copies in full the versions that build on these bases.

    Returns whether there was any. A base holds replaced values, so the versions that stay must stop
    needing it.
    """
    has_copied, listed = False, canonical_json(base_refs)
    for version in list(secret_store.store.rows("versions_built_on", secret_refs_json=listed)):
        try:
            secret_store.keep_whole_copy(version["secret_ref"])
            has_copied = True
        except Refusal as refusal:
            # Its key or its file may come back, so it keeps its base.
            if refusal.code not in LOST:
                raise
    return has_copied


def old_log_pages(home: Home, project_id: str | None, age_ms: int) -> Iterator[dict[Path, int]]:
    """Yields pages, perhaps empty, of the logs unchanged for `age_ms`, with their runs' ids."""
    written_by = time.time() - age_ms / 1000
    for folder in home.path.glob(f"logs/{project_id or '*'}/"):
        with os.scandir(folder) as entries:
            while page := list(islice(entries, FILES_IN_A_STEP)):
                yield {
                    Path(entry): int(name[1])
                    for entry in page
                    if (name := _LOG_NAME.fullmatch(entry.name)) and _is_old(entry, written_by)
                }


def _is_old(entry: os.DirEntry[str], written_by: float) -> bool:
    try:
        return entry.stat().st_mtime <= written_by
    except FileNotFoundError:  # another process has deleted it
        return False


def remove_logs_of_deleted_runs(store: Store, logs: dict[Path, int]) -> int:
    if not logs:
        return 0
    found = store.rows("known_runs", run_ids_json=canonical_json(list(logs.values())))
    known = {run["run_id"] for run in found}
    return remove_files([path for path, run_id in logs.items() if run_id not in known])


def remove_files(paths: list[Path]) -> int:
    for path in paths:
        path.unlink(missing_ok=True)
    return len(paths)


def release_space(store: Store, home: Home, *, has_deleted: bool) -> None:
    """Shrinks the store's file. If that fails, the store reuses the freed room itself."""
    step_size = StepSize(PAGES_IN_A_STEP)
    try:
        if has_deleted:
            store.become_shrinkable()
        while with_room(home, partial(step_size.take, store.release_space)):
            time.sleep(PAUSE_SECONDS)
    except Refusal as refusal:
        give_notice(f"The store's file could not be made smaller. {refusal.sentence}")
    if has_deleted:
        keep_reserve(home)

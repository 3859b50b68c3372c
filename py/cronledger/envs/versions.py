"""Daily work on a Project's environment. A change is one new version, and no task revision."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypedDict, TypeVar

from cronledger.envs.account_changes import AccountChange, account_changes
from cronledger.envs.accounts import account_warnings
from cronledger.envs.changes import ChangedRow, RowChange, losses, row_changes, shown_changes
from cronledger.keys.env_chain import Link
from cronledger.keys.secret_store import LOST, SecretStore, parsed_ref
from cronledger.model.canonical import canonical_json
from cronledger.model.environment import Bundle
from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import give_notice
from cronledger.store.policy import Actor, authorize, perform, performing

MOST_ENTRIES = 2**63 - 1
_Result = TypeVar("_Result")


class _Unchanged(Exception):
    """Rolls back a change that has turned out to be none."""


class _ToKeep(NamedTuple):
    bundle: Bundle
    chain: list[Link]  # what it may be built on
    changes: list[AccountChange]


class RevisionRow(TypedDict):
    status: str  # created, or existing
    version: int | None
    previous_version: int | None
    lost: list[ChangedRow]


@dataclass(frozen=True)
class EnvChange(Generic[_Result]):
    """What an edit did, or would do."""

    result: _Result
    changes: list[RowChange]
    previous_version: int | None
    version: int | None = None  # none while nothing is written
    warnings: Sequence[str] = ()  # about the variables that it changes

    @property
    def lost(self) -> list[RowChange]:
        return losses(self.changes)

    def shown(self) -> RevisionRow:
        return RevisionRow(
            status="created" if self.version else "existing",
            version=self.version,
            previous_version=self.previous_version,
            lost=shown_changes(self.lost),
        )


# A function that is shown the trial of an edit, and raises a refusal to stop it.
Ask = Callable[[EnvChange[_Result]], None]


def newest(
    actor: Actor, secret_store: SecretStore, *, with_values: bool, operation: str = "env.list"
) -> Bundle:
    """Opens the newest version. A reading `with_values` is audited."""
    if with_values:
        perform(actor, "begin_environment_change", operation="env.read", target=None)
    else:
        authorize(actor, operation)
    return secret_store.open(
        actor.store.call("environment", project_id=actor.project_id)["secret_ref"]
    )


@contextmanager
def ignoring_unreadable_secrets() -> Iterator[None]:
    """Swallows a refusal, unless it is the store's own. A page must work without its secrets."""
    try:
        yield
    except Refusal as refusal:
        if refusal.code.startswith("store_"):
            raise


def revise(
    actor: Actor,
    secret_store: SecretStore,
    edit: Callable[[Bundle], _Result],
    operation: str = "env.edit",
    *,
    target: str | None = None,
    ask: Ask[_Result] | None = None,
    dry_run: bool = False,
    warns: bool = True,
) -> EnvChange[_Result]:
    """Edit the newest version under the Project's lock.

    With `ask`, the edit is first tried with no lock held, and may then lose no more than it did.
    A dry run is that trial alone. A caller that cannot show warnings spares their cost.
    """
    store, trial = actor.store, None
    if ask or dry_run:
        authorize(actor, operation, target)
        base = store.call("environment", project_id=actor.project_id)
        trial, _ = _try(actor, secret_store, base["secret_ref"], edit, operation, warns)
        if dry_run or not ask:
            return trial
        ask(trial)
    try:
        with performing(actor, "begin_environment_change", operation=operation, target=target):
            base = store.call("environment", project_id=actor.project_id)
            done, to_keep = _try(actor, secret_store, base["secret_ref"], edit, operation, warns)
            if trial and not set(done.lost) <= set(trial.lost):
                raise Refusal("envs_changed_meanwhile")
            if to_keep is None:
                raise _Unchanged
            ref = secret_store.next_ref(actor.project_id)
            built_on = secret_store.keep_after(to_keep.chain, ref, to_keep.bundle)
            store.call("append_environment", after_position=base["position"], secret_ref=str(ref))
            if built_on:
                store.call("build_on", base_ref=str(built_on))
            if to_keep.changes:
                store.call("note_account_changes", changes_json=canonical_json(to_keep.changes))
    except _Unchanged:
        return done
    for warning in done.warnings:
        give_notice(warning)
    return replace(done, version=ref.version)


def _try(
    actor: Actor,
    secret_store: SecretStore,
    secret_ref: str | None,
    edit: Callable[[Bundle], _Result],
    operation: str,
    warns: bool,
) -> tuple[EnvChange[_Result], _ToKeep | None]:
    """Applies the edit to a copy, and returns the change and the bundle to keep, if any."""
    is_rewritten = operation == "env.rotate"
    try:
        chain = secret_store.chain(secret_ref)
    except Refusal as refusal:
        # A restore is the way out of a lost version, so it must not need that one.
        if operation != "env.restore" or refusal.code not in LOST:
            raise
        chain, is_rewritten = _newest_readable(actor, secret_store), True
    bundle = chain[-1].bundle.copy() if chain else Bundle()
    before, pinned = list(bundle.rows), bundle.pinned_ids
    result = edit(bundle)
    differences = row_changes(before, bundle.rows, pinned ^ bundle.pinned_ids)
    revision = EnvChange(result, differences, version_of(secret_ref))
    if (bundle.rows, bundle.pinned_ids) == (before, pinned) and not is_rewritten:
        return revision, None
    bundle.check()
    now_ms = secret_store.store.now_ms()
    bundle.note_changes(before, now_ms)
    changed = {row.name for row in set(bundle.rows) - set(before)} if warns else set()
    warnings = account_warnings([row for row in bundle.rows if row.name in changed])
    changes = account_changes(chain[-1].bundle if chain else Bundle(), bundle, now_ms)
    to_keep = _ToKeep(bundle, [] if is_rewritten else chain, changes)
    return replace(revision, warnings=warnings), to_keep


def _newest_readable(actor: Actor, secret_store: SecretStore) -> list[Link]:
    """Finds the newest readable version, with which a restore of a lost one is compared."""
    asked = {"project_id": actor.project_id, "most": MOST_ENTRIES, "skipped": 0}
    for entry in list(actor.store.rows("environment_history", **asked)):
        try:
            if not entry["is_pruned"]:
                return secret_store.chain(entry["secret_ref"])
        except Refusal as refusal:
            if refusal.code not in LOST:
                raise
    return []


def version_of(secret_ref: str | None) -> int | None:
    return parsed_ref(secret_ref).version if secret_ref else None

"""Rolling a plan back, and saying what that takes away."""

from collections.abc import Callable
from typing import NamedTuple

from cronledger.adoption.envs.steps import ROLL_BACK, Step, take_step
from cronledger.envs.changes import RowChange, losses, row_changes
from cronledger.envs.versions import version_of
from cronledger.keys.secret_store import SecretStore
from cronledger.model.errors.refusal import Refusal
from cronledger.model.progress import Progress, unwatched
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize


class Undoing(NamedTuple):
    version: int | None  # the one that goes out of effect
    lost: list[RowChange] | None  # none if that version cannot be read


def roll_back(
    actor: Actor,
    secret_store: SecretStore,
    plan: Row,
    ask: Callable[[Undoing], None] | None = None,
    progress: Progress = unwatched,
    *,
    may_drop_edits: bool = True,
) -> tuple[Step, Undoing | None]:
    """`ask` is called with no lock held, and raises a refusal to stop."""
    agreed, done = None, None
    if ask and plan["state"] == "applied":
        authorize(actor, ROLL_BACK)
        agreed = _undoing(actor, secret_store, plan)
        ask(agreed)

    def under_the_lock() -> None:
        nonlocal done
        done = _undoing(actor, secret_store, plan)
        if agreed and done != agreed:
            raise Refusal("envs_changed_meanwhile")
        if not may_drop_edits and done.lost and _was_edited(actor, secret_store, plan):
            raise Refusal("env_rollback_needs_yes")

    step = take_step(actor, secret_store, plan, ROLL_BACK, progress, once_allowed=under_the_lock)
    return step, done


def _was_edited(actor: Actor, secret_store: SecretStore, plan: Row) -> bool:
    newest = actor.store.call("environment", project_id=actor.project_id)["secret_ref"]
    try:
        planned = secret_store.open(plan["secret_ref"])
    except Refusal:  # pruned, or under a retired key, so an edit cannot be ruled out
        return True
    return planned.rows != secret_store.open(newest).rows


def _undoing(actor: Actor, secret_store: SecretStore, plan: Row) -> Undoing:
    store, project_id = actor.store, actor.project_id
    base = store.call("environment_at", project_id=project_id, position=plan["base_position"])
    base_rows = secret_store.open(base.get("secret_ref")).rows
    newest = store.call("environment", project_id=project_id)["secret_ref"]
    try:
        lost = losses(row_changes(secret_store.open(newest).rows, base_rows))
    except Refusal:  # a rollback is the way out of a version that is spoilt
        lost = None
    return Undoing(version_of(newest), lost)

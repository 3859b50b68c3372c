"""Asking the store's policy. Its refusals are committed before they are raised."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from uuid import uuid4

from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Row, Store
from cronledger.store.readiness import writing
from cronledger.store.targets import Target, fitted

_REASONS = (
    "role_missing",
    "role_revoked",
    "role_lacks_permission",
    "project_archived",
    "scope_missing",
    "agent_needs_approval",
    "owner_required",
    "policy_unavailable",
)


class Actor(NamedTuple):
    """An authenticated subject, at work in one Project of a store."""

    store: Store
    subject_id: str
    project_id: str


def authorize(actor: Actor, operation: str, target: Target = None) -> Row:
    """The fence under which the operation is allowed. Only a refusal is audited."""
    question = {"project_id": actor.project_id, "operation": operation}
    allowed, key = actor.store.allowed, (actor.subject_id, actor.project_id, operation)
    if allowed and key in allowed:
        return allowed[key]
    # A grant between the two calls leaves nothing to refuse: ask again.
    while not (fence := actor.store.call("allowed_fence", subject_id=actor.subject_id, **question)):
        perform(actor, "record_refusal", operation=operation, target=_text_of(target))
    if allowed is not None:
        allowed[key] = fence
    return fence


def _text_of(target: Target) -> str | None:
    text = target() if callable(target) else target
    return fitted(text) if text else None


def may(actor: Actor, operation: str) -> bool:
    """For a caller that has another way if the answer is no. Nothing is audited."""
    allowed, key = actor.store.allowed, (actor.subject_id, actor.project_id, operation)
    if allowed and key in allowed:
        return True
    who = {"subject_id": actor.subject_id, "project_id": actor.project_id}
    fence = actor.store.call("allowed_fence", operation=operation, **who)
    if fence and allowed is not None:
        allowed[key] = fence
    return bool(fence)


@contextmanager
def auditing(actor: Actor, code: str, operation: str, target: Target) -> Iterator[None]:
    """A write that is refused half way leaves no event, so this records the denial behind it."""
    try:
        yield
    except Refusal as refusal:
        if refusal.code == code:
            with writing(actor.store):
                verdict_of(actor, "record_refusal", operation=operation, target=_text_of(target))
        raise


def authorize_anywhere(actor: Actor, operation: str) -> None:
    """For what spans the Projects. Whoever may do it in none is refused in their chosen one."""
    if not is_allowed_anywhere(actor, operation):
        authorize(actor, operation)


def authorize_in_store(actor: Actor, operation: str) -> None:
    """For an operation that belongs to no Project."""
    while not is_allowed_anywhere(actor, operation):
        perform(actor, "record_refusal", operation=operation, project_id=None, target=None)


def is_allowed_anywhere(actor: Actor, operation: str) -> bool:
    question = {"subject_id": actor.subject_id, "operation": operation}
    return bool(actor.store.call("allowed_anywhere", **question))


def perform(actor: Actor, routine: str, *, operation: str, **arguments: object) -> Row:
    """Call a routine that audits itself as this operation. Returns its event."""
    with writing(actor.store):
        verdict = verdict_of(actor, routine, operation=operation, **arguments)
    require_allowed(verdict)
    return verdict


@contextmanager
def performing(actor: Actor, routine: str, *, operation: str, **arguments: object) -> Iterator[Row]:
    """Calls the routine, and runs the block in the same transaction if the policy allows it."""
    with writing(actor.store):
        verdict = verdict_of(actor, routine, operation=operation, **arguments)
        if verdict["outcome"] == "allowed":
            yield verdict
    require_allowed(verdict)


def verdict_of(actor: Actor, routine: str, *, operation: str, **arguments: object) -> Row:
    """The same, within the caller's transaction."""
    asked = {"subject_id": actor.subject_id, "project_id": actor.project_id, "operation": operation}
    try:
        verdict = actor.store.call(routine, event_id=str(uuid4()), **asked | arguments)
    except Refusal as refusal:
        # Past the limit of refusals SQLite raises the reason alone, with no event to quote.
        if refusal.code in _REASONS:
            refusal.details = asked | refusal.details
        raise
    if verdict and actor.store.ql_call:
        call_event_id = actor.store.ql_call
        actor.store.call("note_ql_act", event_id=verdict["event_id"], call_event_id=call_event_id)
    return verdict


def require_allowed(verdict: Row) -> None:
    if verdict and verdict["outcome"] != "allowed":
        raise Refusal(verdict["reason"], **verdict)


def holder_of(actor: Actor) -> str | None:
    """Whose grants bound a sandboxed script, or an app for some variables. Others have none."""
    if not actor.subject_id.startswith(("run/", "app/")):
        return None
    holder: str | None = actor.store.call("own_holder", subject_id=actor.subject_id).get("holder")
    return holder


def sandbox_of_caller(actor: Actor) -> str | None:
    return holder_of(actor) if actor.subject_id.startswith("run/") else None

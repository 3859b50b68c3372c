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
    """Returns the fence under which the operation is allowed, or audits and raises a refusal."""
    # A grant between the two calls leaves nothing to refuse: ask again.
    while not (fence := _allowed_fence(actor, operation)):
        perform(actor, "record_refusal", operation=operation, target=_text_of(target))
    return fence


def _text_of(target: Target) -> str | None:
    text = target() if callable(target) else target
    return fitted(text) if text else None


def may(actor: Actor, operation: str) -> bool:
    """Returns whether the policy allows the operation. Nothing is audited."""
    return bool(_allowed_fence(actor, operation))


def _allowed_fence(actor: Actor, operation: str) -> Row:
    """Asks the policy, and remembers a permission until the request ends."""
    allowed, key = actor.store.allowed, (actor.subject_id, actor.project_id, operation)
    if allowed and key in allowed:
        return allowed[key]
    who = {"subject_id": actor.subject_id, "project_id": actor.project_id}
    fence = actor.store.call("allowed_fence", operation=operation, **who)
    if fence and allowed is not None:
        allowed[key] = fence
    return fence


@contextmanager
def auditing(actor: Actor, code: str, operation: str, target: Target) -> Iterator[None]:
    """Audits a denial if the block is refused with `code`, since its own event is rolled back."""
    try:
        yield
    except Refusal as refusal:
        if refusal.code == code:
            with writing(actor.store):
                verdict_of(actor, "record_refusal", operation=operation, target=_text_of(target))
        raise


def authorize_anywhere(actor: Actor, operation: str) -> None:
    """Requires the operation in some Project. A refusal is audited in the actor's own."""
    if not is_allowed_anywhere(actor, operation):
        authorize(actor, operation)


def authorize_in_store(actor: Actor, operation: str) -> None:
    """Requires an operation that belongs to no Project."""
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
    """Calls a routine that audits itself, in the caller's transaction, and returns its event."""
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
    """Returns the sandbox or app whose grants limit the actor, or None if none do."""
    if not actor.subject_id.startswith(("run/", "app/")):
        return None
    holder: str | None = actor.store.call("own_holder", subject_id=actor.subject_id).get("holder")
    return holder


def sandbox_of_caller(actor: Actor) -> str | None:
    return holder_of(actor) if actor.subject_id.startswith("run/") else None

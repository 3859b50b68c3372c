"""The audit trail and the ledger of batches. Everywhere means in each of the reader's Projects."""

from collections.abc import Iterator
from typing import NamedTuple, TypedDict, cast

from cronledger.ledger.actors import RunAct
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize, authorize_anywhere

# Those of the view operation_kinds, and one for every refusal.
KINDS = (
    "tasks",
    "runs",
    "envs",
    "scripts",
    "subscriptions",
    "settings",
    "access",
    "upkeep",
    "refused",
)
_LARGEST = 2**63 - 1
_PAGE = 40


class AuditEvent(RunAct):
    event_id: str
    operation: str
    project: str | None
    subject: str  # whose act it was
    judged_as: str  # whom the policy judged, which differs for a run's `ql` line
    target: str | None
    outcome: str
    reason: str
    project_version: int | None
    binding_version: int | None
    occurred_at_ms: int
    claimed_target: str | None
    touched: str | None
    touched_count: int
    refusals_left_out_until_ms: int | None
    login_change: str | None


class Batch(TypedDict):
    mutation_id: str
    decision_id: str
    project: str
    profile: str
    reviewer: str
    rows: int
    tasks: int
    triggers: int
    skipped: int
    subscriptions: int
    plan_digest: str
    inventory_digest: str
    decision_set_digest: str
    receipt_digest: str
    authorization_file_digest: str
    publication_digest: str
    last_legacy_id: int | None
    created_at_ms: int


class AuditFilter(NamedTuple):
    """The events wanted: from `since_ms` to just before `until_ms`, and of what is given."""

    since_ms: int = 0
    until_ms: int = _LARGEST
    subject: str | None = None
    task: str | None = None
    kind: str | None = None


def audit_trail(actor: Actor, wanted: AuditFilter, *, everywhere: bool) -> Iterator[AuditEvent]:
    everywhere = everywhere and wanted.task is None
    if everywhere:
        authorize_anywhere(actor, "audit.read")
    else:
        authorize(actor, "audit.read", wanted.task)
    query = "audit_trail" if wanted.subject is None else "audit_trail_of_subject"
    rows = actor.store.rows(
        query if wanted.task is None else "audit_trail_of_task",
        project_id=None if everywhere else actor.project_id,
        **_parameters(actor, wanted),
    )
    return map(_event, rows)


def _parameters(actor: Actor, wanted: AuditFilter) -> Row:
    if wanted.since_ms >= wanted.until_ms:
        raise Refusal("audit_period_empty")
    return {
        "subject_id": actor.subject_id,
        "since_ms": wanted.since_ms,
        "until_ms": wanted.until_ms,
        "by": wanted.subject,
        "task_id": None if wanted.task is None else _task_id(actor, wanted.task),
        "kind": wanted.kind,
    }


def _event(row: Row) -> AuditEvent:
    row |= {"project": row["project_id"], "subject": row["subject_id"]}
    return cast(AuditEvent, {key: row[key] for key in AuditEvent.__annotations__})


def _task_id(actor: Actor, task: str) -> str:
    found = list(actor.store.rows("audit_task", project_id=actor.project_id, task=task))
    if not found or [row["name"] for row in found] == [task, task]:
        raise Refusal("audit_names_one_task")
    return str(found[0]["task_id"])


class AuditPage(NamedTuple):
    lines: list[Row]
    next_before: int | None


def audit_page(
    actor: Actor,
    wanted: AuditFilter,
    utc_offset_ms: int,
    *,
    before: int | None,
    unfolded: str | None,
) -> AuditPage:
    """Returns a page of events below the key `before`. `unfolded` names an ungrouped operation."""
    authorize(actor, "audit.read", wanted.task)
    rows = actor.store.rows(
        "audit_page",
        project_id=actor.project_id,
        before=before or _LARGEST,
        most=_PAGE + 1,
        utc_offset_ms=utc_offset_ms,
        unfolded=unfolded,
        **_parameters(actor, wanted),
    )
    if not (lines := list(rows)):
        return AuditPage([], None)
    next_key = lines.pop()["audit_key"] if len(lines) > _PAGE else lines[0]["older_key"]
    return AuditPage(lines, next_key and next_key + 1)


def audit_names(actor: Actor, kind: str) -> list[Row]:
    """Lists the Project's tasks, subscriptions, users or apps, with the removed ones."""
    return list(actor.store.rows("audit_names", project_id=actor.project_id, kind=kind))


def ledger(actor: Actor, *, everywhere: bool = False) -> Iterator[Batch]:
    (authorize_anywhere if everywhere else authorize)(actor, "ledger.read")
    project_id = None if everywhere else actor.project_id
    rows = actor.store.rows("own_ledger", project_id=project_id, subject_id=actor.subject_id)
    return cast(Iterator[Batch], rows)

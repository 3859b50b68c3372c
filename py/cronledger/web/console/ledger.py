"""The audit trail, undoing a change in it, and the ledger of adoptions."""

from flask import Response, request

from cronledger.ledger import records
from cronledger.ledger.undo import undo, undoing_operations
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import number
from cronledger.web.console.common.language import _, _n
from cronledger.web.console.common.request_context import RequestContext, done, render, url

_PAGE = 50
_NEWEST = 2**63 - 1


@pages.show("/audit", "audit.read")
def audit(context: RequestContext) -> Response:
    events = records.audit_page(context.actor, number("before") or _NEWEST, _PAGE + 1)
    return render(
        "ledger/audit",
        events=events[:_PAGE],
        has_older=len(events) > _PAGE,
        undone_by=undoing_operations(context.actor),
    )


def undo_of_tasks(event_id: str | None) -> str | None:
    return event_id and url("ledger.undo_tasks", event=event_id)


def undo_of_settings(event_id: str | None) -> str | None:
    return event_id and url("ledger.undo_settings", event=event_id)


# Two pages, since each page names the one operation that it needs.
@pages.act("/tasks/undo", "task.undo")
def undo_tasks(context: RequestContext) -> Response:
    return _undo(context)


@pages.act("/settings/undo", "setting.undo")
def undo_settings(context: RequestContext) -> Response:
    return _undo(context)


def _undo(context: RequestContext) -> Response:
    change, event_id = undo(context.actor, request.args.get("event", ""))
    if count := change["tasks"]:
        text = _n("Undone in {count} task.", "Undone in {count} tasks.", count)
        return done(text, undo=undo_of_tasks(event_id))
    return done(_("The settings are as they were."), undo=undo_of_settings(event_id))


@pages.show("/ledger", "ledger.read")
def ledger(context: RequestContext) -> Response:
    return render("ledger/ledger", batches=list(records.ledger(context.actor))[::-1])

"""The audit trail, and the ledger of adoptions."""

from datetime import date, datetime, timedelta

from flask import Response, request

from cronledger.ledger import records
from cronledger.ledger.undo import undoing_operations
from cronledger.model.errors.refusal import Refusal
from cronledger.runs.by_day import span_of
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import Form, number
from cronledger.web.console.common.request_context import RequestContext, render
from cronledger.web.console.ledger.sentences import Sentences


@pages.show("/audit", "audit.read")
def audit(context: RequestContext) -> Response:
    form = Form(
        {name: request.args.get(name, "").strip() for name in ("day", "by", "task", "kind")}
    )
    page, before = records.AuditPage([], None), number("before")
    with form.showing_refusals():
        wanted, shown_ms = records.AuditFilter(), context.now_ms
        if form["day"]:
            wanted = records.AuditFilter(*_span(context, form["day"]))
            shown_ms = wanted.since_ms
        wanted = wanted._replace(
            subject=form["by"] or None, task=form["task"] or None, kind=form["kind"] or None
        )
        offset = datetime.fromtimestamp(shown_ms // 1000, context.zone).utcoffset() or timedelta()
        page = records.audit_page(
            context.actor,
            wanted,
            offset // timedelta(milliseconds=1),
            before=before,
            unfolded=request.args.get("each") or None,
        )
    return form.render(
        "ledger/audit",
        page=page,
        sentences=Sentences(context),
        undone_by=undoing_operations(context.actor),
    )


def _span(context: RequestContext, day: str) -> tuple[int, int]:
    try:
        if (chosen := date.fromisoformat(day)).year > 1970:
            return span_of(chosen, context.zone)
    except (ValueError, OverflowError):
        pass
    raise Refusal("request_parameter_invalid", parameter="day")


@pages.show("/ledger", "ledger.read")
def ledger(context: RequestContext) -> Response:
    return render("ledger/ledger", batches=list(records.ledger(context.actor))[::-1])

"""The audit trail, and the ledger of adoptions."""

from flask import Response

from cronledger.ledger import records
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import number
from cronledger.web.console.common.request_context import RequestContext, render

_PAGE = 50
_NEWEST = 2**63 - 1


@pages.show("/audit", "audit.read")
def audit(context: RequestContext) -> Response:
    events = records.audit_page(context.actor, number("before") or _NEWEST, _PAGE + 1)
    return render("ledger/audit", events=events[:_PAGE], has_older=len(events) > _PAGE)


@pages.show("/ledger", "ledger.read")
def ledger(context: RequestContext) -> Response:
    return render("ledger/ledger", batches=list(records.ledger(context.actor))[::-1])

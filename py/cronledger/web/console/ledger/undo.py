"""Undoing a change of tasks or settings."""

from flask import Response, request

from cronledger.ledger.undo import undo
from cronledger.web.console.common import pages
from cronledger.web.console.common.language import _, _n
from cronledger.web.console.common.request_context import RequestContext, done, url


def undo_of_tasks(event_id: str | None) -> str | None:
    return event_id and url("ledger.undo.of_tasks", event=event_id)


def undo_of_settings(event_id: str | None) -> str | None:
    return event_id and url("ledger.undo.of_settings", event=event_id)


# Two pages, since each page names the one operation that it needs.
@pages.act("/tasks/undo", "task.undo")
def of_tasks(context: RequestContext) -> Response:
    return _undo(context)


@pages.act("/settings/undo", "setting.undo")
def of_settings(context: RequestContext) -> Response:
    return _undo(context)


def _undo(context: RequestContext) -> Response:
    change, event_id = undo(context.actor, request.args.get("event", ""))
    if count := change["tasks"]:
        text = _n("Undone in {count} task.", "Undone in {count} tasks.", count)
        return done(text, undo=undo_of_tasks(event_id))
    return done(_("The settings are as they were."), undo=undo_of_settings(event_id))

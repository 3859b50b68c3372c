"""The versions of the Envs: taking one change back, and bringing a whole version back."""

from flask import Response, request

from cronledger.envs import history
from cronledger.envs.changes import shown_changes
from cronledger.envs.versions import EnvChange
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import number, page_number
from cronledger.web.console.common.language import _
from cronledger.web.console.common.request_context import RequestContext, render, url, way_back
from cronledger.web.console.envs.returning import changed

_PAGE = 10
_MOST_LISTED = 200


@pages.show("/variables/history", "env.list")
def listing(context: RequestContext) -> Response:
    page = page_number()
    if version := number("version"):
        page = history.versions_after(context.actor, version) // _PAGE + 1
    entries = list(
        history.history(context.actor, context.secret_store, _PAGE + 1, (page - 1) * _PAGE)
    )
    return render(
        "envs/variable_history", entries=entries[:_PAGE], page=page, has_older=len(entries) > _PAGE
    )


@pages.form("/variables/history/<number:version>/restore", "env.restore")
def restore(context: RequestContext, version: int) -> Response:
    actor, secret_store = context.actor, context.secret_store
    if request.method != "POST":
        return _ask(history.restore(actor, secret_store, version, dry_run=True), version)
    change = history.restore(actor, secret_store, version, after_version=number("after") or 0)
    text = _("The variables are as in version {version}.", version=version)
    return changed(context, change, text)


@pages.form("/variables/history/<number:version>/undo", "env.undo")
def undo(context: RequestContext, version: int) -> Response:
    actor, secret_store = context.actor, context.secret_store
    if request.method != "POST":
        return _ask(history.undo(actor, secret_store, version, dry_run=True), version)
    change = history.undo(actor, secret_store, version)
    text = _("The change of version {version} was taken back.", version=version)
    return changed(context, change, text)


def _ask(trial: EnvChange[None], version: int) -> Response:
    """Shows what going back would change, with the losses first."""
    changes = sorted(trial.changes, key=lambda change: not change.is_loss)
    return render(
        "envs/variable_going_back",
        version=version,
        changes=shown_changes(changes[:_MOST_LISTED]),
        total=len(changes),
        lost=len(trial.lost),
        newest=trial.previous_version or 0,
        back=way_back() if "back" in request.args else url("envs.history.listing"),
    )

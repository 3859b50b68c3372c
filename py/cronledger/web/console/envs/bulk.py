"""One act on all the ticked rows: one version, and so one Undo."""

from functools import partial

from flask import Response, request

from cronledger.envs import edit as editor
from cronledger.envs.edit import Fields
from cronledger.envs.listing import RowChoice
from cronledger.model.errors.refusal import Refusal
from cronledger.web.console.common import pages
from cronledger.web.console.common.language import _n
from cronledger.web.console.common.request_context import RequestContext
from cronledger.web.console.envs.returning import changed, revise, row_ids


def _chosen() -> RowChoice:
    if not (ids := row_ids(*request.form.getlist("row"))):
        raise Refusal("env_none_chosen")
    return RowChoice(ids=ids)


@pages.act("/variables/enable", "env.edit")
def enable(context: RequestContext) -> Response:
    change = revise(context, partial(editor.update, choice=_chosen(), fields=Fields(enabled=True)))
    text = _n("{count} row was enabled.", "{count} rows were enabled.", len(change.changes))
    return changed(context, change, text)


@pages.act("/variables/disable", "env.edit")
def disable(context: RequestContext) -> Response:
    change = revise(context, partial(editor.update, choice=_chosen(), fields=Fields(enabled=False)))
    text = _n("{count} row was disabled.", "{count} rows were disabled.", len(change.changes))
    return changed(context, change, text)


@pages.act("/variables/remove", "env.edit")
def remove(context: RequestContext) -> Response:
    change = revise(context, partial(editor.remove, choice=_chosen()))
    text = _n("{count} row was removed.", "{count} rows were removed.", len(change.changes))
    return changed(context, change, text)

"""The Envs, by name. A value is shown or searched only when that is asked for, which is audited."""

from functools import partial
from itertools import groupby

from flask import Response, request

from cronledger.envs import edit as editor
from cronledger.envs import lost, read
from cronledger.envs.edit import Fields
from cronledger.envs.listing import one_row, put_before
from cronledger.model.errors.refusal import Refusal
from cronledger.sandboxes.read import list_uses, users_of
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import number, page_number
from cronledger.web.console.common.language import _
from cronledger.web.console.common.request_context import (
    RequestContext,
    done,
    go_to,
    render,
    url,
    way_back,
)
from cronledger.web.console.envs.returning import (
    PAGE_SIZE,
    changed,
    filtered_accounts,
    filters,
    list_at,
    newest,
    revise,
)

_MOST_FOUND = 200  # their ids go into a URL
_MOST_CHOSEN = 2000  # and these into the page


@pages.show("/variables", "env.list")
def listing(context: RequestContext) -> Response:
    accounts = filtered_accounts(newest(context))
    page = min(page_number(), max(len(accounts) - 1, 0) // PAGE_SIZE + 1)
    shown = accounts[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    groups = [(name, list(rows)) for name, rows in groupby(shown, lambda each: each.row["name"])]
    uses = list_uses(context.actor, context.secret_store)
    has_more = len(shown) < len(accounts) <= _MOST_CHOSEN
    return render(
        "envs/variables",
        groups=groups,
        uses_of={name: users_of(name or "", uses) for name, _rows in groups},
        filters=filters(),
        all_ids=[each.row["id"] for each in accounts] if has_more else [],
        total=len(accounts),
        page=page,
        page_size=PAGE_SIZE,
    )


@pages.act("/variables/search", "env.read")
def search_values(context: RequestContext) -> Response:
    """Searches the values. The text comes in the body, and only the ids go into the URL."""
    found = read.search_values(context.actor, context.secret_store, request.form.get("part", ""))
    if len(found) > _MOST_FOUND:
        raise Refusal("env_search_too_wide", count=len(found), most=_MOST_FOUND)
    ids = ",".join(str(each.row["id"]) for each in found)
    return go_to(url("envs.rows.listing", rows=ids or "0"))  # which is no row's id


@pages.act("/variables/<number:row_id>/value", "env.read")
def value(context: RequestContext, row_id: int) -> Response:
    (row,) = read.read_rows(context.actor, context.secret_store, one_row(row_id))
    return render("envs/variable_value", row=row)


@pages.act("/variables/<number:row_id>/enable", "env.edit")
def enable(context: RequestContext, row_id: int) -> Response:
    edit = partial(editor.update, choice=one_row(row_id), fields=Fields(enabled=True))
    return changed(context, revise(context, edit), _("Enabled."))


@pages.act("/variables/<number:row_id>/disable", "env.edit")
def disable(context: RequestContext, row_id: int) -> Response:
    edit = partial(editor.update, choice=one_row(row_id), fields=Fields(enabled=False))
    return changed(context, revise(context, edit), _("Disabled."))


@pages.act("/variables/<number:row_id>/remove", "env.edit")
def remove(context: RequestContext, row_id: int) -> Response:
    """Removes a row, and returns to the row below it, or else to the last one."""
    ids = [each.row["id"] for each in filtered_accounts(newest(context))]
    change = revise(context, partial(editor.remove, choice=one_row(row_id)))
    place = ids.index(row_id) if row_id in ids else 0
    neighbour_id = next(iter(ids[place + 1 :] or ids[:place][-1:]), None)
    return changed(context, change, _("Removed."), list_at(newest(context), neighbour_id))


@pages.act("/variables/<number:row_id>/move", "env.edit")
def move(context: RequestContext, row_id: int) -> Response:
    """Moves a row past its neighbour, and follows it if that is on another page."""
    if other_id := number("before"):
        change = revise(context, lambda bundle: put_before(bundle, row_id, other_id))
    elif below_id := number("after"):
        change = revise(context, lambda bundle: put_before(bundle, below_id, row_id))
    else:
        raise Refusal("request_parameter_invalid", parameter="before")
    location = list_at(newest(context), row_id)
    is_same_page = location.partition("#")[0] == way_back()
    return changed(context, change, _("Moved."), None if is_same_page else location)


@pages.act("/variables/lost/dismiss", "env.dismiss")
def dismiss_lost(context: RequestContext) -> Response:
    lost.dismiss_losses(context.actor)
    return done(_("Dismissed."))

"""The forms for a new variable, or more accounts of one, and for one row."""

from flask import Response, request

from cronledger.envs import edit as editor
from cronledger.envs import read
from cronledger.envs.edit import Fields
from cronledger.envs.importing import EnvFile, is_comment, pasted_entries, pasted_value
from cronledger.envs.listing import one_row
from cronledger.model.accounts import identity_of
from cronledger.model.environment import Bundle
from cronledger.model.errors.refusal import Refusal
from cronledger.model.text import PADDING
from cronledger.sandboxes.read import list_uses, users_of
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import Form
from cronledger.web.console.common.language import _
from cronledger.web.console.common.request_context import RequestContext, url
from cronledger.web.console.envs.preview import preview_of
from cronledger.web.console.envs.returning import changed, filters, list_at, newest, revise

_FIELDS = {
    "env_name": "name",
    "value_": "value",
    "env_value": "value",
    "env_row_is": "value",
    "env_total": "value",
    "env_match": "key",
}


@pages.form("/variables/new", "env.edit")
def add(context: RequestContext) -> Response:
    blank = dict.fromkeys(("value", "remark", "splits", "key"), "")
    form, preview = Form({"name": request.args.get("name", ""), **blank}), None
    if form.is_sent:
        with form.showing_refusals(_FIELDS):
            name, remark = form.required("name").strip(PADDING), form["remark"].strip()
            if not (lines := pasted_entries(name, form["value"].split("\n"), remark)):
                raise Refusal("field_missing", field="value")
            entries = lines if form["splits"] else pasted_entries(name, [form["value"]], remark)
            if "as_new" not in request.form:
                is_a_list = (
                    sum(bool(each.row and identity_of(each.row.value)) for each in lines) > 1
                )
                listed = [each for each in lines if not is_comment(each)]
                pasted = EnvFile("", "line", listed if is_a_list else entries, is_bare=True)
                preview = preview_of(context, pasted, form["key"], name)
            if preview is None or preview.only_adds:
                rows = [each.row for each in (preview.outcomes if preview else entries)]
                wanted = [Fields(name, row.value, remark) for row in rows if row]
                change = revise(context, lambda bundle: editor.add(bundle, wanted))
                location = list_at(newest(context), change.result[0].id)
                return changed(context, change, _("Added to {name}.", name=name), location)
            if preview.is_confirmed:
                change = preview.carry_out(context)
                kinds = [outcome.what for outcome in change.result]
                text = _(
                    "{replaced} replaced, {added} added.",
                    replaced=kinds.count("replaced"),
                    added=kinds.count("added"),
                )
                first_id = next((each.row.id for each in change.result if each.row), None)
                return changed(context, change, text, list_at(newest(context), first_id))
    back = url("envs.rows.listing", **filters(), page=request.args.get("page", ""))
    return form.render("envs/variable_new", preview=preview, back=back)


@pages.form("/variables/<number:row_id>", "env.edit")
def edit(context: RequestContext, row_id: int) -> Response:
    """An empty value stays as it is."""
    bundle = newest(context)
    (row,) = one_row(row_id).find(bundle)
    mark = read.fingerprint(bundle, row_id)
    saved = {"name": row.name or "", "value": "", "remark": row.remark or "", "mark": mark}
    form = Form(saved | {"enable": "on"})
    if form.is_sent:
        with form.showing_refusals(_FIELDS):
            name = form.required("name").strip(PADDING)
            value = pasted_value(name, form["value"]) or None
            if (name, value or row.value, form["remark"]) != (row.name, row.value, saved["remark"]):
                form.require_no_edit_between()
            enables = bool(form["enable"]) and value not in (None, row.value) and not row.enabled

            def save(now: Bundle) -> None:
                read.require_as_seen(now, row_id, mark)
                fields = Fields(name, value, form["remark"], enabled=enables or None)
                editor.update(now, one_row(row_id), fields)

            change = revise(context, save)
            text = _("Saved, and enabled.") if enables else _("Saved.")
            return changed(context, change, text, list_at(newest(context), row_id))
    return form.render(
        "envs/variable_form",
        account=read.accounts_by_name(bundle, row_ids=[row_id])[0],
        uses=users_of(row.name or "", list_uses(context.actor, context.secret_store)),
        filters=filters(),
        back=list_at(bundle, row_id),
    )

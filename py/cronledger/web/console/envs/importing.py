"""Importing many variables, or a list of cookies, from a paste or a file."""

from functools import partial

from flask import Response, request

from cronledger.envs.importing import env_file_of, import_file
from cronledger.model.canonical import is_storable
from cronledger.model.errors.refusal import Refusal
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import Form
from cronledger.web.console.common.language import _
from cronledger.web.console.common.request_context import RequestContext, render
from cronledger.web.console.envs.preview import preview_of
from cronledger.web.console.envs.returning import revise, undo_of
from cronledger.web.console.sandboxes import with_new_grants

_FIELDS = {
    "env_match": "key",
    "env_import": "name",
    "env_name": "name",
    "env_": "text",
    "config_": "text",
}


@pages.form("/variables/import", "env.edit")
def import_many(context: RequestContext) -> Response:
    form, preview = Form(dict.fromkeys(("text", "key", "name", "file_name"), "")), None
    if form.is_sent:
        with form.showing_refusals(_FIELDS):
            if upload := request.files.get("file"):
                text, path = upload.read().decode(errors="surrogateescape"), str(upload.filename)
            else:
                form.required("text")
                text, path = form["text"], form["file_name"] or _("The pasted text")
            file, name = env_file_of(text, path), form["name"].strip() or None
            if name and not file.is_bare:
                raise Refusal("env_import_has_names")
            found = preview_of(context, file, form["key"], name)
            if found is None or found.is_confirmed:
                plain = partial(import_file, file=file)
                change = found.carry_out(context) if found else revise(context, plain)
                granted = with_new_grants(context, "").strip()
                shown = {"outcomes": change.result, "granted": granted, "undo": undo_of(change)}
                return render("envs/variable_imported", 201, **shown)
            if upload:  # a browser will not send it again, so the form has to hold it
                if not is_storable(text):
                    raise Refusal("config_not_text", path=path)
                form.changed |= {"text": text.replace("\r\n", "\n"), "file_name": path}
            preview = found
    return form.render("envs/variable_import", preview=preview)

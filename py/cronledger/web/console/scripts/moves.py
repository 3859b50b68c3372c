"""Renaming and moving scripts and folders, and deleting folders. Each first names their tasks."""

from flask import Response

from cronledger.model.folder import Parts
from cronledger.scripts.files import Scripts
from cronledger.tasks.script_users import tasks_using
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import Form
from cronledger.web.console.common.language import _
from cronledger.web.console.common.request_context import RequestContext, done, url
from cronledger.web.console.scripts.paths import asked_path, path_url

_FIELDS = dict.fromkeys(("file_", "path_", "pulled_"), "target")


def _render(form: Form, template: str, files: Scripts, parts: Parts) -> Response:
    return form.render(
        template,
        parts=parts,
        tasks=tasks_using(files, parts),
        is_pulled=bool(files.pulled_place(parts)),
        cancel_url=path_url("listing" if files.entry(parts).is_folder else "one", parts),
    )


@pages.form("/scripts/move", "script.write")
def move(context: RequestContext) -> Response:
    files, parts = asked_path(context)
    is_folder, form = files.entry(parts).is_folder, Form({"target": "/".join(parts)})
    if form.is_sent:
        with form.showing_refusals(_FIELDS):
            new_parts = files.move(parts, form.required("target"))
            text = _("Nothing was different.") if new_parts == parts else _("It has its new path.")
            return done(text, path_url("listing" if is_folder else "one", new_parts))
    return _render(form, "scripts/move", files, parts)


@pages.form("/scripts/folder/remove", "script.write")
def remove(context: RequestContext) -> Response:
    files, parts = asked_path(context)
    files.entry(parts)
    form = Form({})
    if form.is_sent:
        with form.showing_refusals():
            files.remove(parts)
            return done(_("Removed."), url("scripts.versions.changes"))
    return _render(form, "scripts/remove_folder", files, parts)

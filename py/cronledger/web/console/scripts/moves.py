"""Renaming and moving scripts and folders, and deleting folders. Each first names their tasks."""

from flask import Response, request

from cronledger.model.folder import Parts, parts_of
from cronledger.scripts.files import Scripts, scripts_of
from cronledger.tasks.script_users import tasks_using
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import Form
from cronledger.web.console.common.language import _
from cronledger.web.console.common.request_context import RequestContext, done, url

_FIELDS = dict.fromkeys(("file_", "path_", "pulled_"), "target")


def _asked(context: RequestContext) -> tuple[Scripts, list[str]]:
    return scripts_of(context.actor, context.node_context), parts_of(request.args.get("path"))


def _page_of(parts: Parts, *, is_folder: bool) -> str:
    return url(f"scripts.files.{'listing' if is_folder else 'one'}", path="/".join(parts))


def _render(form: Form, template: str, files: Scripts, parts: Parts) -> Response:
    return form.render(
        template,
        parts=parts,
        tasks=tasks_using(files, parts),
        is_pulled=bool(files.pulled_place(parts)),
        cancel_url=_page_of(parts, is_folder=files.entry(parts).is_folder),
    )


@pages.form("/scripts/move", "script.write")
def move(context: RequestContext) -> Response:
    files, parts = _asked(context)
    is_folder, form = files.entry(parts).is_folder, Form({"target": "/".join(parts)})
    if form.is_sent:
        with form.showing_refusals(_FIELDS):
            new_parts = files.move(parts, form.required("target"))
            text = _("Nothing was different.") if new_parts == parts else _("It has its new path.")
            return done(text, _page_of(new_parts, is_folder=is_folder))
    return _render(form, "scripts/move", files, parts)


@pages.form("/scripts/folder/remove", "script.write")
def remove(context: RequestContext) -> Response:
    files, parts = _asked(context)
    files.entry(parts)
    form = Form({})
    if form.is_sent:
        with form.showing_refusals():
            files.remove(parts)
            return done(_("Removed."), url("scripts.versions.changes"))
    return _render(form, "scripts/remove_folder", files, parts)

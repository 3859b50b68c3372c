"""The scripts folder: browsing, reading, editing and uploading."""

from typing import Any

from flask import Response, request

from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import parts_of
from cronledger.model.line_ends import runnable
from cronledger.scripts.files import Scripts
from cronledger.scripts.versions import edit_of
from cronledger.subscriptions.read import find_subscription
from cronledger.tasks.script_users import tasks_using
from cronledger.web.api.common.downloads import download as as_download
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import Form, page_number
from cronledger.web.console.common.language import _, _n
from cronledger.web.console.common.request_context import RequestContext, done, render, url
from cronledger.web.console.scripts.paths import asked_path, path_url
from cronledger.web.console.scripts.runs import chosen_words, run_and_return, shown_run

_PAGE = 100
_SHOWN_CHARACTERS, _EDITED_BYTES = 60_000, 1024 * 1024
_FIELDS = {"file_exists": "name", "path_": "name", "file_withheld": "name"}


def _content(files: Scripts, parts: list[str]) -> bytes:
    if (data := files.read(parts)) is None:
        raise Refusal("path_unknown")
    return data


def _text_of(data: bytes) -> str | None:
    try:
        return None if b"\0" in data else data.decode()
    except UnicodeError:
        return None


def _ownership(context: RequestContext, files: Scripts, parts: list[str]) -> dict[str, Any]:
    """Returns the subscription that pulls the file, and the state of any edit to it."""
    if (owner := files.owner(parts)) is None:
        return {"owner": None, "edit": None}
    return {"owner": find_subscription(context.actor, owner), "edit": edit_of(files, parts)}


@pages.show("/scripts", "script.read")
def listing(context: RequestContext) -> Response:
    files, parts = asked_path(context)
    search, page = request.args.get("search", "").strip().lower(), page_number()
    entries = [entry for entry in files.entries(parts) if search in entry.name.lower()]
    shown = entries[(page - 1) * _PAGE : page * _PAGE]
    return render(
        "scripts/scripts",
        parts=parts,
        entries=shown,
        total=len(entries),
        page=page,
        page_size=_PAGE,
    )


@pages.show("/scripts/file", "script.read")
def one(context: RequestContext) -> Response:
    files, parts = asked_path(context)
    data = _content(files, parts)
    text = _text_of(data)
    return render(
        "scripts/script",
        parts=parts,
        size=len(data),
        text=None if text is None else text[:_SHOWN_CHARACTERS],
        is_cut=len(text or "") > _SHOWN_CHARACTERS,
        is_editable=text is not None and len(data) <= _EDITED_BYTES,
        tasks=tasks_using(files, parts),
        **shown_run(context, files, parts),
        **_ownership(context, files, parts),
    )


@pages.show("/scripts/download", "script.read")
def download(context: RequestContext) -> Response:
    files, parts = asked_path(context)
    data = _content(files, parts)
    return as_download(parts[-1], data)


@pages.form("/scripts/edit", "script.write")
def edit(context: RequestContext) -> Response:
    files, parts = asked_path(context)
    data = _content(files, parts)
    if (text := _text_of(data)) is None:
        raise Refusal("file_is_not_text")
    form = Form({"text": text, "is_for_now": ""})
    if form.is_sent:
        with form.showing_refusals():
            form.require_no_edit_between()
            runs = "runs" in request.form
            words = chosen_words(context, files, parts) if runs else []
            # A browser does not tell which line ends were typed, so the file keeps its own.
            edited = form["text"].replace("\n", "\r\n" if "\r\n" in text else "\n").encode()
            # Saving also mends a shell script that came with CRLF.
            if is_new := form["text"] != form.saved["text"] or runnable(parts[-1], data) != data:
                files.replace(parts, data, edited, is_kept=not form["is_for_now"])
            if runs:
                return run_and_return(context, files, parts, words, "edit")
            return done(
                _("Saved.") if is_new else _("Nothing was different."), path_url("one", parts)
            )
    elif len(data) > _EDITED_BYTES:
        raise Refusal("file_too_large_to_edit")
    shown = _ownership(context, files, parts) | shown_run(context, files, parts)
    return form.render("scripts/script_form", parts=parts, is_new=False, **shown)


@pages.form("/scripts/new", "script.write")
def add(context: RequestContext) -> Response:
    files, folder = asked_path(context)
    form = Form({"name": "", "text": ""})
    if form.is_sent:
        with form.showing_refusals(_FIELDS):
            parts = parts_of(*folder, form.required("name"))
            files.replace(parts, None, form["text"].encode())
            return done(_("Saved."), path_url("one", parts))
    return form.render("scripts/script_form", parts=folder, is_new=True, is_script=False)


@pages.form("/scripts/upload", "script.write")
def upload(context: RequestContext) -> Response:
    files, folder = asked_path(context)
    form = Form({"files": "", "replaces": ""})
    if form.is_sent:
        with form.showing_refusals({"file_": "files", "path_": "files"}):
            sent = {
                str(file.filename): file.read() for file in request.files.getlist("files") if file
            }
            if not sent:
                raise Refusal("field_missing", field="files")
            files.write_all(folder, sent, replacing=bool(form["replaces"]))
            text = _n("{count} file uploaded.", "{count} files uploaded.", len(sent))
            if len(sent) == 1:
                return done(text, path_url("one", parts_of(*folder, *sent)))
            return done(text, path_url("listing", folder))
    return form.render("scripts/script_upload", parts=folder)


@pages.act("/scripts/remove", "script.write")
def remove(context: RequestContext) -> Response:
    files, parts = asked_path(context)
    _content(files, parts)  # one file, and never a folder
    files.remove(parts)
    return done(_("Removed."), url("scripts.versions.history", path="/".join(parts)))

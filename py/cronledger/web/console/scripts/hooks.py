"""config.sh and the global hooks. They are secrets, so opening one is audited."""

from pathlib import Path

from flask import Response, request

from cronledger.model.canonical import is_storable
from cronledger.model.errors.refusal import Refusal
from cronledger.model.hooks import HOOK_NAMES, hook_text
from cronledger.scripts import hooks
from cronledger.web.console.common import pages, words
from cronledger.web.console.common.forms import Form, number
from cronledger.web.console.common.language import _
from cronledger.web.console.common.request_context import RequestContext, done, render, url

_REVISIONS_SHOWN = 10


def _folder(context: RequestContext) -> Path | None:
    return hooks.config_folder_of(context.node_context.scripts_of(context.project_id))


def _notice_of(saved: hooks.Saved) -> str:
    if saved.settings:
        names = " · ".join(_(words.SETTINGS[name]) for name in saved.settings)
        return _("Saved. These settings are now as it says: {names}", names=names)
    return _("Saved.") if saved.hooks else _("Nothing was different.")


@pages.show("/hooks", "task.read")
def listing(context: RequestContext) -> Response:
    found = hooks.list_hooks(context.actor, context.secret_store, _folder(context))
    return render("scripts/hooks", hooks={hook["name"]: hook for hook in found})


@pages.show("/hooks/<name>", "hook.set", writes=True)
@pages.act("/hooks/<name>", "hook.set")
def edit(context: RequestContext, name: str) -> Response:
    """Edits a hook. With `revision` or `from_file`, the form starts with that text."""
    actor, secret_store = context.actor, context.secret_store
    seen = hooks.hook_revisions(actor)
    if name not in HOOK_NAMES:
        raise Refusal("page_unknown")
    text = hooks.show_hook(actor, secret_store, name) if name in seen else ""
    form = Form({"text": text, "accepts_downloads": ""})
    if form.is_sent:
        with form.showing_refusals({"hook_": "text"}):
            form.require_no_edit_between()
            if "text" in form.changed:
                form.required("text")  # its first lines stay, so that an error names the right one
                text = hook_text(name, form["text"].rstrip().encode() + b"\n")
            accepts = bool(form["accepts_downloads"])
            texts = {name: text} if text else {}
            saved = hooks.set_hooks(
                actor, secret_store, texts, _folder(context), accept_downloads=accepts, seen=seen
            )
            return done(_notice_of(saved), url("scripts.hooks.listing"))
    elif request.method == "GET" and (revision := number("revision")):
        form.changed["text"] = hooks.show_hook(actor, secret_store, name, revision)
    elif request.method == "GET" and "from_file" in request.args:
        form.changed["text"] = hooks.show_hook_file(actor, _folder(context), name)
    history = [each for each in hooks.hook_history(actor) if each["name"] == name][::-1]
    return form.render(
        "scripts/hook_form",
        name=name,
        is_kept=name in seen,
        is_utf8=is_storable(text),
        history=history[:_REVISIONS_SHOWN],
    )


@pages.act("/hooks/<name>/remove", "hook.remove")
def remove(context: RequestContext, name: str) -> Response:
    hooks.remove_hook(context.actor, context.secret_store, name)
    return done(_("Removed."), url("scripts.hooks.listing"))

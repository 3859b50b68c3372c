"""The scripts' libraries, and installing them."""

from flask import Response, request

from cronledger.ledger.undo import find_change
from cronledger.model.errors.refusal import Refusal
from cronledger.runs.logs import piece_of
from cronledger.runtime.launch.logs import installation_log
from cronledger.scripts.libraries import install as installing
from cronledger.scripts.libraries import listing as libraries
from cronledger.scripts.libraries.missing import wanted_libraries
from cronledger.scripts.libraries.names import KINDS, Kind, Library, read_entry
from cronledger.scripts.libraries.states import library_states
from cronledger.scripts.libraries.typed import read_typed
from cronledger.scripts.libraries.usual import library_order
from cronledger.upkeep.missing_libraries import cause_of_failed_order
from cronledger.web.console.common import pages, words
from cronledger.web.console.common.forms import Form
from cronledger.web.console.common.language import _
from cronledger.web.console.common.request_context import RequestContext, done, url


def _kind(text: str) -> Kind:
    for kind in KINDS:
        if kind == text:
            return kind
    raise Refusal("request_parameter_invalid", parameter="kind")


@pages.show("/libraries", "task.read")
@pages.act("/libraries", "library.add")
def listing(context: RequestContext) -> Response:
    form = Form({"kind": "node", "names": ""})
    if form.is_sent:
        with form.showing_refusals({"library_": "names"}):
            kind = _kind(form["kind"])
            entry = read_typed(kind, form.required("names"))
            added = libraries.add_libraries(context.actor, entry.libraries)
            text = _added(added, kind) if added else _("Nothing was different.")
            if entry.had_options:
                text += " " + _("Options were dropped. A mirror is set in the settings.")
            return done(text, url("scripts.libraries.listing"))
    states = library_states(context.actor, context.node_context)
    log = installation_log(context.node_context.home, context.project_id)
    order = library_order(context.actor)
    return form.render(
        "scripts/libraries",
        libraries=states.libraries,
        wanted_libraries=wanted_libraries(context.actor),
        order_failure=cause_of_failed_order(order["error"]) if order.get("error") else None,
        is_installing=states.is_busy,
        log=piece_of(log, None).text if context.may("log.read") and log.exists() else None,
    )


def _added(added: list[Library], chosen: Kind) -> str:
    """Says what was added, and whether a pasted command chose another kind of library."""
    if others := [each for each in added if each.kind != chosen]:
        kind = _(words.CHOICES["library"][others[0].kind])
        return _("That is a command for {kind} libraries, so they are listed as such.", kind=kind)
    return _("Added to the list. Install it when it is complete.")


@pages.act("/libraries/remove", "library.remove")
def remove(context: RequestContext) -> Response:
    library = Library(_kind(request.args.get("kind", "")), request.args.get("name", ""))
    libraries.remove_libraries(context.actor, [library])
    undo = url("scripts.libraries.undo_removal", event=find_change(context.actor, None)["event_id"])
    return done(_("Removed. The next installation deletes it."), undo=undo)


@pages.act("/libraries/undo", "library.add")
def undo_removal(context: RequestContext) -> Response:
    libraries.undo_removal(context.actor, request.args.get("event", ""))
    return done(_("Added to the list. Install it when it is complete."))


@pages.act("/libraries/install", "library.install")
def install(context: RequestContext) -> Response:
    """Starts an installation. A name is added first, and a kind limits what is retried."""
    scope = installing.EVERYTHING if "afresh" in request.args else installing.WHAT_IS_LACKING
    if request.args.keys() & {"kind", "name"}:
        kind = _kind(request.args.get("kind", ""))
        scope = installing.Scope(if_failed=[kind])
        if name := request.args.get("name"):
            libraries.add_libraries(context.actor, read_entry(kind, name).libraries)
    texts = {
        "begun": _("The installation has begun."),
        "queued": _("Another installation is under way. This one follows it."),
        "needless": _("Everything on the list is installed already."),
    }
    return done(texts[installing.start_installing(context.actor, context.node_context, scope)])

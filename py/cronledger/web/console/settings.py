"""The Project's settings, and who changed them."""

from flask import Response

from cronledger.access.scopes import code_warning, scopes_in
from cronledger.runtime.fail_on.patterns import SUGGESTED
from cronledger.settings.values import list_settings, set_settings, setting_history
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import Form
from cronledger.web.console.common.language import _, say_phrase
from cronledger.web.console.common.request_context import RequestContext, done, url
from cronledger.web.console.ledger.undo import undo_of_settings

_HISTORY_SHOWN = 10


@pages.show("/settings", "task.read")
@pages.act("/settings", "setting.set")
def general(context: RequestContext) -> Response:
    """Shows and saves the settings. An empty field means the default."""
    settings = list_settings(context.actor)
    form = Form(
        {each["name"]: (each["value"] or "") if each["is_set"] else "" for each in settings}
    )
    if form.is_sent:
        with form.showing_refusals():
            form.require_no_edit_between()
            if not form.changed:
                return done(_("Nothing was different."), url("settings.general"))
            texts = {name: text.strip() or None for name, text in form.changed.items()}
            event_id = set_settings(context.actor, texts, settings, context.secret_store)
            warning = code_warning(context.actor, scopes_in(texts.get("script-scopes") or ""))
            said = f" {say_phrase(warning)}" if warning else ""
            return done(_("Saved.") + said, url("settings.general"), undo_of_settings(event_id))
    history = list(setting_history(context.actor, _HISTORY_SHOWN))
    by_name = {each["name"]: each for each in settings}
    return form.render("settings/settings", settings=by_name, history=history)


@pages.act("/settings/suggested-pattern", "setting.set")
def take_pattern(context: RequestContext) -> Response:
    event_id = set_settings(context.actor, {"fail-on": SUGGESTED})
    return done(_("Saved."), url("settings.general"), undo_of_settings(event_id))

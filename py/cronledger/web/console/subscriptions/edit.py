"""Listing, adding, editing and removing subscriptions."""

from collections.abc import Mapping

from flask import Response, request

from cronledger.scripts.files import scripts_folder_of
from cronledger.subscriptions import edit as subscription_edits
from cronledger.subscriptions import pull_records
from cronledger.subscriptions.edit import DAILY, SubscriptionEdit
from cronledger.subscriptions.pasted import subscribe_to_pasted
from cronledger.subscriptions.read import find_subscription, list_subscriptions, show_subscription
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import Form
from cronledger.web.console.common.language import _, _n
from cronledger.web.console.common.request_context import RequestContext, done, render, url

_SPEC = "url name branch schedule whitelist blacklist dependences extensions".split()
_SWITCHES = ("adds_tasks", "archives_tasks")
_SOURCE = "username password private_key proxy before after".split()  # never shown again
_FIELDS = {
    "url_": "url",
    "ql_line": "url",
    "folder_name": "url",
    "subscription_alias": "url",
    "branch_": "branch",
    "pull_schedule": "schedule",
}


@pages.show("/subscriptions", "subscription.read")
def listing(context: RequestContext) -> Response:
    return render(
        "subscriptions/subscriptions", subscriptions=list(list_subscriptions(context.actor))
    )


def _edit(texts: Mapping[str, str]) -> SubscriptionEdit:
    options: dict[str, bool | None] = {
        name: texts[name] == "true" if texts[name] else None for name in _SWITCHES if name in texts
    }
    if "needs_review" in texts:
        options["needs_review"] = bool(texts["needs_review"])
    if "no_default_schedule" in texts:
        options["gives_default_schedule"] = not texts["no_default_schedule"]
    source = dict.fromkeys(_SOURCE, "") if texts.get("forgets") else {}
    source |= {name: texts[name].strip() for name in _SOURCE if texts.get(name, "").strip()}
    return SubscriptionEdit(
        {name: texts[name].strip() for name in _SPEC if name in texts}, options, source
    )


@pages.form("/subscriptions/new", "subscription.add")
def add(context: RequestContext) -> Response:
    names = (*_SPEC, *_SWITCHES, *_SOURCE, "needs_review", "no_default_schedule", "is_file")
    form = Form(dict.fromkeys(names, "") | {"schedule": DAILY})
    scripts_folder_of(context.actor, context.node_context)  # or no pull could work
    if form.is_sent:
        with form.showing_refusals(_FIELDS):
            actor, text, given = context.actor, form.required("url"), _edit(form.changed)
            added = subscribe_to_pasted(
                actor, context.secret_store, text, given, is_file=bool(form["is_file"])
            )
            subscription_edits.request_pulls(actor, "subscription.start", added)
            if added[1:]:
                return done(
                    _("{count} subscriptions added. They are being pulled.", count=len(added)),
                    url("subscriptions.edit.listing"),
                )
            return done(
                _("Added. The first pull is on its way."),
                url("subscriptions.pulls.one", subscription_id=added[0]),
            )
        # What is wrong with a field that nobody typed in has come from a pasted line.
        form.errors = {
            name if name in ("", *form.changed) else "url": refusal
            for name, refusal in form.errors.items()
        }
    return form.render("subscriptions/subscription_form", subscription=None)


@pages.form("/subscriptions/<number:subscription_id>/edit", "subscription.edit")
def edit(context: RequestContext, subscription_id: int) -> Response:
    head = find_subscription(context.actor, subscription_id)
    shown: Mapping[str, object] = show_subscription(context.actor, head["subscription_id"])
    form = Form(
        {name: str(shown[name] or "") for name in _SPEC}
        | {name: "" if shown[name] is None else str(shown[name]).lower() for name in _SWITCHES}
        | {"needs_review": "on" if shown["review"] else ""}
        | {"no_default_schedule": "" if shown["gives_default_schedule"] else "on"}
        | dict.fromkeys((*_SOURCE, "forgets"), "")
    )
    if form.is_sent:
        with form.showing_refusals(_FIELDS):
            form.require_no_edit_between()
            changes = _edit(form.changed)
            is_changed = subscription_edits.edit_subscription(
                context.actor, context.secret_store, head, changes
            )
            text = (
                _("Saved. The next pull follows it.") if is_changed else _("Nothing was different.")
            )
            return done(text, url("subscriptions.pulls.one", subscription_id=subscription_id))
    return form.render(
        "subscriptions/subscription_form", subscription=shown, has_secret=bool(head["secret_ref"])
    )


@pages.act("/subscriptions/<number:subscription_id>/enable", "subscription.edit")
def enable(context: RequestContext, subscription_id: int) -> Response:
    head = find_subscription(context.actor, subscription_id)
    subscription_edits.switch(context.actor, context.secret_store, [head], is_on=True)
    return done(_("It is pulled on its schedule."))


@pages.act("/subscriptions/<number:subscription_id>/disable", "subscription.edit")
def disable(context: RequestContext, subscription_id: int) -> Response:
    head = find_subscription(context.actor, subscription_id)
    subscription_edits.switch(context.actor, context.secret_store, [head], is_on=False)
    return done(_("It is no longer pulled by itself. Its tasks go on."))


@pages.act("/subscriptions/<number:subscription_id>/remove", "subscription.remove")
def remove(context: RequestContext, subscription_id: int) -> Response:
    head, with_work = find_subscription(context.actor, subscription_id), "with_work" in request.form
    archived, kept = pull_records.remove(
        context.actor, context.node_context, [head], with_work=with_work
    )
    text = _n(
        "Removed, and {count} task archived.", "Removed, and {count} tasks archived.", archived
    )
    if kept:
        text += " " + _("Files that you had changed are among the changed and deleted scripts.")
    return done(text if with_work else _("Removed."), url("subscriptions.edit.listing"))

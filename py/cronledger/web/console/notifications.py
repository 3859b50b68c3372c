"""Where failures are told, and what was sent. An address is never shown again."""

from flask import Response

from cronledger.notifications import channels
from cronledger.notifications.send.failures import cause_of
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import Form
from cronledger.web.console.common.language import _
from cronledger.web.console.common.request_context import RequestContext, done, render, url

_LOG_SHOWN = 20


@pages.show("/channels", "task.read")
def listing(context: RequestContext) -> Response:
    return render(
        "notifications/channels",
        channels=list(channels.list_channels(context.actor)),
        log=list(channels.notification_log(context.actor, _LOG_SHOWN)),
        cause_of=cause_of,
    )


@pages.form("/channels/new", "channel.set")
def add(context: RequestContext) -> Response:
    form = Form({"name": "", "address": ""})
    if form.is_sent:
        with form.showing_refusals(
            {"channel_name": "name", "audit_names": "name", "channel_": "address"}
        ):
            name, address = form.required("name"), form.required("address")
            channels.add_channel(context.actor, context.secret_store, name, address)
            return done(_("Added. Send a test to be sure of it."), url("notifications.listing"))
    return form.render("notifications/channel_form")


@pages.act("/channels/<name>/test", "channel.test")
def test(context: RequestContext, name: str) -> Response:
    channels.queue_test(context.actor, name)
    return done(_("A test is on its way. Its result appears below."))


@pages.act("/channels/<name>/remove", "channel.remove")
def remove(context: RequestContext, name: str) -> Response:
    channels.remove_channel(context.actor, context.secret_store, name)
    return done(_("Removed."))

"""Where failures are told, and what was sent. A key is never shown again."""

from flask import Response, request

from cronledger.notifications import channels
from cronledger.notifications.addresses import Address, read_address, with_changes
from cronledger.notifications.send.failures import cause_of
from cronledger.notifications.send.setting import Setting
from cronledger.notifications.send.table import Field, services
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import Form
from cronledger.web.console.common.language import _
from cronledger.web.console.common.request_context import RequestContext, done, render, url

_LOG_SHOWN = 20
_NAME_REFUSALS = {"channel_name": "name", "audit_names": "name"}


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
    service = services().get(request.args.get("service", ""))
    setting = Setting(service) if service else None
    form = Form({"name": service.type.lower() if service else ""} | _blanks(setting))
    if form.is_sent:
        with form.showing_refusals(_NAME_REFUSALS | _places(setting)):
            name = form.required("name")
            channels.add_channel(context.actor, context.secret_store, name, _typed(form, setting))
            return done(_("Added. Send a test to be sure of it."), url("notifications.listing"))
    return _render(form, None, setting)


@pages.form("/channels/<channel>/edit", "channel.set")
def edit(context: RequestContext, channel: str) -> Response:
    saved = channels.channel_to_edit(context.actor, context.secret_store, channel)
    form = Form(_blanks(saved.setting))
    if form.is_sent:
        with form.showing_refusals(_places(saved.setting)):
            address = _typed(form, saved.setting) if form.changed else None
            channels.edit_channel(context.actor, context.secret_store, saved, address)
            return done(_("Saved. Send a test to be sure of it."), url("notifications.listing"))
    return _render(form, channel, saved.setting)


def _blanks(setting: Setting | None) -> dict[str, str]:
    """Returns the form's fields, all blank, so that no page holds a saved key or its digest."""
    if not setting:
        return {"address": ""}
    names = setting.service.fields
    return dict.fromkeys([*names, *(f"remove-{name}" for name in names)], "")


def _places(setting: Setting | None) -> dict[str, str]:
    return {} if setting else {"channel_": "address"}


def _typed(form: Form, setting: Setting | None) -> Address:
    if not setting:
        return read_address(form.required("address"))
    names = setting.service.fields
    removed = {name: "" for name in names if form[f"remove-{name}"]}
    return with_changes(
        setting, removed | {name: form[name] for name in names if form[name].strip()}
    )


def _render(form: Form, name: str | None, setting: Setting | None) -> Response:
    return form.render(
        "notifications/channel_form",
        name=name,
        setting=setting,
        services=services().values(),
        choices_of=_choices_of,
    )


def _choices_of(field: Field) -> dict[str, str]:
    return {"": "—"} | {each: each for each in field.choices}


@pages.act("/channels/<name>/test", "channel.test")
def test(context: RequestContext, name: str) -> Response:
    channels.queue_test(context.actor, name)
    return done(_("A test is on its way. Its result appears below."))


@pages.act("/channels/<name>/remove", "channel.remove")
def remove(context: RequestContext, name: str) -> Response:
    channels.remove_channel(context.actor, context.secret_store, name)
    return done(_("Removed."))

"""A script's `notificationInfo`, which is merged over a saved channel as in the panel."""

from collections.abc import Mapping

from cronledger.keys.secret_store import SecretStore
from cronledger.model.canonical import as_storable
from cronledger.model.errors.refusal import Refusal
from cronledger.notifications.send.delivery import Message, deliver
from cronledger.notifications.send.failures import Unfit, cause_of
from cronledger.notifications.send.setting import Setting, service_of, setting_in
from cronledger.store.policy import Actor, authorize

_WAITED_SECONDS = 20  # a script waits 30 for its answer


def send_with_setting(
    actor: Actor, secret_store: SecretStore, info: Mapping[str, object], title: str, content: str
) -> None:
    """The result of the merge is kept nowhere, so this waits for the end."""
    authorize(actor, "notify.send")
    given = {name: value for name, value in info.items() if value is not None}
    if given.get("type") == "":
        del given["type"]
    try:
        setting = _merged(actor, secret_store, given)
    except Unfit as unfit:
        raise Refusal("message_not_sent", cause=unfit) from None
    message = Message(as_storable(title), as_storable(content))
    if error := deliver(setting.address, message, _WAITED_SECONDS).error:
        raise Refusal("message_not_sent", cause=cause_of(error))


def _merged(actor: Actor, secret_store: SecretStore, given: Mapping[str, object]) -> Setting:
    service = service_of(given) if "type" in given else None
    for row in list(actor.store.rows("lent_channels", subject_id=actor.subject_id)):
        saved = _saved_setting(secret_store.read(row["secret_ref"]).decode())
        if saved and (saved.service is service if service else given.keys() & saved.service.fields):
            return _over(saved, given, may_redirect=row["may_redirect"])
    if not service:
        raise Unfit("no_channel_to_merge")
    return Setting(service).changed(given).checked()


def _saved_setting(address: str) -> Setting | None:
    try:
        return setting_in(address)
    except Unfit:
        return None


def _over(saved: Setting, given: Mapping[str, object], *, may_redirect: bool) -> Setting:
    merged = saved.changed(given)
    redirecting = [
        name
        for name, field in saved.service.fields.items()
        if field.routes and merged.fields.get(name) != saved.fields.get(name)
    ]
    if may_redirect or not redirecting:
        return merged.checked()
    try:
        return Setting(saved.service).changed(given).checked()
    except Unfit as unfit:
        raise Unfit("saved_fields_withheld", name=redirecting[0], cause=unfit) from None

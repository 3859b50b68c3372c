"""What a person gives for a channel, checked and in the form in which it is kept."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from cronledger.model.canonical import is_storable
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.notifications.send.delivery import deliver
from cronledger.notifications.send.failures import Unfit, cause_of
from cronledger.notifications.send.setting import Setting, json_fields, service_of, setting_in
from cronledger.notifications.send.table import Service

MAX_ADDRESS_BYTES = 64 * 1024
_FAULTS_OF_THE_SENDER = ("apprise_missing", "sender_failed", "timed_out")

Address = Setting | str  # a text is an Apprise URL that the table does not know


def read_address(text: str, service: Service | None = None) -> Address:
    """Reads JSON, a key or a URL. A bare key needs its service, unless its form gives that away."""
    text = _require_text(text)
    with refusing_unfit():
        if service:
            return with_changes(Setting(service), changes_in(text, service))
        if not text.startswith("{"):
            return setting_in(text) or text
        fields = json_fields(text)
        setting = Setting(service_of(fields))
        is_webhook = setting.service.type == "webhook"  # which may come with anything beside
        return setting.changed(fields) if is_webhook else setting.changed_by_hand(fields)


def changes_in(text: str, service: Service) -> dict[str, object]:
    """Reads a new key, or JSON in which a blank changes nothing and null removes a field."""
    if not (text := _require_text(text)).startswith("{"):
        return {service.key: text}
    with refusing_unfit():
        fields = json_fields(text)
        if service_of({"type": service.type} | fields) is not service:
            raise Unfit("service_type_differs")
    return {name: value for name, value in fields.items() if value != ""}


def with_changes(setting: Setting, changes: Mapping[str, object]) -> Setting:
    with refusing_unfit():
        return setting.changed_by_hand(changes)


def checked(address: Address) -> bytes:
    """Checks an address without sending anything, and returns it as it is kept."""
    with refusing_unfit():
        text = _require_text(address if isinstance(address, str) else address.checked().address)
    if isinstance(address, str) and "://" not in text:
        raise Refusal("channel_invalid", cause=Phrase("delivery_url_not_accepted"))
    needs_the_sender = isinstance(address, str) or address.service.type == "webhook"
    if needs_the_sender and (error := deliver(text, None).error):
        code = "channel_not_checked" if error in _FAULTS_OF_THE_SENDER else "channel_invalid"
        raise Refusal(code, cause=cause_of(error))
    return text.encode()


@contextmanager
def refusing_unfit() -> Iterator[None]:
    try:
        yield
    except Unfit as unfit:
        field = unfit.details.get("field")  # for a form, which shows the refusal beside it
        raise Refusal("channel_invalid", cause=unfit, field=field) from None


def _require_text(text: str) -> str:
    text = text.removeprefix("\ufeff").strip()
    if not text or not is_storable(text) or len(text.encode()) > MAX_ADDRESS_BYTES:
        raise Refusal("channel_invalid", cause=Phrase("address_not_text"))
    return text

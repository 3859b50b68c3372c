"""A channel as a service of the table and its fields: reading, recognising and checking one."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

from cronledger.model.canonical import is_storable
from cronledger.model.errors.catalog import Listed
from cronledger.notifications.send.failures import Unfit
from cronledger.notifications.send.mail_servers import mail_server
from cronledger.notifications.send.table import Field, Service, service_named, services
from cronledger.notifications.send.templates import fill

_LIST_ITEM = re.compile(r"[^\s;,；，、]+")
_CONTROL = re.compile(r"[\0-\x1f\x7f]")
_LONGEST_LINE = 4096  # which also bounds the time of the table's patterns


@dataclass(frozen=True)
class Setting:
    service: Service
    fields: Mapping[str, str] = field(default_factory=dict, repr=False)  # none is blank

    @property
    def address(self) -> str:
        """Returns the JSON in which the setting is kept."""
        return json.dumps({"type": self.service.type, **self.fields}, ensure_ascii=False)

    def changed(self, changes: Mapping[str, object]) -> Self:
        """A blank removes a field. What the service does not have is passed over."""
        given: dict[str, str] = {}
        for name, each in self.service.fields.items():
            if parts := [part for part in each.joins if changes.get(part)]:
                given[name] = "".join(_text_of(each, changes[part]) for part in parts)
            if name in changes and (changes[name] or name not in given):
                given[name] = _text_of(each, changes[name])
        # People paste a whole webhook URL where its key is asked for.
        for pasted, _ in _readings(given.get(self.service.key, ""), self.service):
            typed = {name: text for name, text in given.items() if text}
            given |= pasted | typed | {self.service.key: pasted[self.service.key]}
            break
        merged = {**self.fields, **given}
        return type(self)(self.service, {name: text for name, text in merged.items() if text})

    def changed_by_hand(self, changes: Mapping[str, object]) -> Self:
        """Applies changes, and refuses those with no effect, which a panel's setting may hold."""
        fields = self.service.fields
        known = {"type", *fields, *(part for each in fields.values() for part in each.joins)}
        if any(text and name not in known for name, text in changes.items()):
            raise Unfit("field_unknown", names=Listed(fields))
        setting = self.changed(changes)
        for name in setting.fields:
            if (other := fields[name].goes_with) and other not in setting.fields:
                raise _unfit("field_is_missing", fields[other])
        return setting

    def checked(self) -> Self:
        for each in self.service.fields.values():
            _check(each, self.fields.get(each.name, ""))
        if (names := self.service.needs_one_of) and not any(map(self.fields.get, names)):
            raise Unfit("fields_are_missing", field=names[0], names=Listed(names))
        if self.service.type == "email":
            mail_server(self.fields)
        return self

    def values(self) -> dict[str, str]:
        """Returns what the table's templates may name: the fields, their parts and defaults."""
        values = {**self.service.defaults, **self.fields}
        for name, each in self.service.fields.items():
            if parts := re.fullmatch(each.pattern, values.get(name, "")):
                found = {part: text.strip() for part, text in parts.groupdict("").items()}
                values |= {part: text for part, text in found.items() if text}
        return values


def setting_in(address: str) -> Setting | None:
    """Reads JSON, or a key or URL that the table knows. Gives None for what is left to Apprise."""
    if address.startswith("{"):
        given = json_fields(address)
        return Setting(service_of(given)).changed(given)
    for service in services().values():
        for fields, _ in _readings(address, service):
            return Setting(service).changed(fields)
    return None


def json_fields(text: str) -> dict[str, object]:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        raise Unfit("setting_not_json") from None
    return dict(fields)


def service_of(fields: Mapping[str, object]) -> Service:
    """A webhook needs no `type`."""
    if service := service_named(fields.get("type")):
        return service
    if "webhookUrl" in fields:
        return services()["webhook"]
    raise Unfit("service_type_unknown")


def is_made_from(url: str, setting: Setting) -> bool:
    """Says whether the URL is Apprise's for the setting's service, and has the setting's key."""
    text = unquote(" ".join(setting.fields.values()))
    return any(unquote(key) in text for _, key in _readings(url, setting.service))


def _readings(address: str, service: Service) -> Iterator[tuple[dict[str, str], str]]:
    """The fields and the key, by each of the service's patterns that fits."""
    for known in service.addresses if len(address) <= _LONGEST_LINE else ():
        if found := re.fullmatch(known["pattern"], address):
            parts = {name: text for name, text in found.groupdict().items() if text}
            named = {service.key: parts["key"], **parts}
            fields = {name: unquote(named[name]) for name in service.fields if name in named}
            yield fields | fill(known.get("fields", {}), parts), parts["key"]


def _text_of(each: Field, value: object) -> str:
    if isinstance(value, bool):
        value = int(value)
    if not isinstance(value, str | int | float | None):
        raise _unfit("field_is_malformed", each)
    text = "" if value is None else str(value)
    if each.kind == "list":
        return ";".join(_LIST_ITEM.findall(text))
    return text.strip()


def _check(each: Field, text: str) -> None:
    if not text:
        if each.needed:
            raise _unfit("field_is_missing", each)
        return
    is_no_line = each.kind != "lines" and (_CONTROL.search(text) or len(text) > _LONGEST_LINE)
    if is_no_line or not is_storable(text) or not re.fullmatch(each.pattern, text):
        raise _unfit("field_is_malformed", each)
    if each.kind == "url" and not is_web_url(text):
        raise _unfit("field_is_not_http", each)


def is_web_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _unfit(key: str, each: Field) -> Unfit:
    return Unfit(key, field=each.name, label=each.label)

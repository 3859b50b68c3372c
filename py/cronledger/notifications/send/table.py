"""The table of services. The head of services.toml says what each key means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from cronledger.model.errors.catalog import Phrase
from cronledger.model.tables import read_table

Rules = Mapping[str, Any]


class Label(Phrase):
    def __init__(self, english: str, chinese: str) -> None:
        self._texts = {"en": english, "zh": chinese}

    def text(self, language: str) -> str:
        return self._texts[language]


@dataclass(frozen=True)
class Field:
    name: str
    label: Label
    needed: bool = False
    shown: bool = False
    rare: bool = False
    routes: bool = False
    kind: str = "text"
    choices: Sequence[str] = ()
    pattern: str = "(?s).*"
    goes_with: str = ""
    joins: Sequence[str] = ()


@dataclass(frozen=True)
class Service:
    type: str
    label: Label
    fields: Mapping[str, Field]
    key: str
    number: int | None = None
    defaults: Mapping[str, str] = field(default_factory=dict)
    needs_one_of: Sequence[str] = ()
    request: Rules = field(default_factory=dict)
    cases: Sequence[Rules] = ()
    answer: Rules = field(default_factory=dict)
    addresses: Sequence[Rules] = ()
    apprise: Sequence[str] = ()


@cache
def services() -> dict[str, Service]:
    """Maps each type to its service, with the most used first."""
    return {
        name: _service(name, entry)
        for name, entry in read_table("notifications/send/services.toml").items()
    }


def _service(name: str, entry: dict[str, Any]) -> Service:
    fields = {each: Field(each, **_labelled(rules)) for each, rules in entry["fields"].items()}
    return Service(name, **_labelled(entry | {"fields": fields}))


def _labelled(rules: dict[str, Any]) -> dict[str, Any]:
    return rules | {"label": Label(*rules["label"])}


def service_named(given: object) -> Service | None:
    """Finds a service by its type, in any case, or by the panel's number for it."""
    name = str(given).strip().lower()
    name = "lark" if name == "feishu" else name  # as the panel's own scripts call it
    numbered = {str(each.number): each for each in services().values() if each.number is not None}
    named = {each.type.lower(): each for each in services().values()}
    return (named | numbered).get(name)

"""The panel's API apps, which it keeps in plain text."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from cronledger.model.canonical import is_storable
from cronledger.panel.reader import Panel

_CLIENT_ID = re.compile(r"[A-Za-z0-9_-]{1,128}")


@dataclass(frozen=True)
class PanelApp:
    name: str
    scopes: list[str]
    client_id: str
    secret: str = field(repr=False)
    tokens: dict[str, int] = field(repr=False)  # each with its end, in ms

    @property
    def is_usable(self) -> bool:
        has_name = self.name.isprintable() and 0 < len(self.name.encode()) <= 128
        has_secret = bool(self.secret) and is_storable(self.secret)
        return has_name and has_secret and _CLIENT_ID.fullmatch(self.client_id) is not None


def panel_apps(panel: Panel) -> list[PanelApp]:
    return [
        PanelApp(
            name or f"app-{number}",
            [scope for scope in _list_in(scopes) if isinstance(scope, str)],
            client_id or "",
            secret or "",
            _tokens_in(tokens),
        )
        for number, name, scopes, client_id, secret, tokens in panel.optional("Apps", "apps")
    ]


def _list_in(text: str | None) -> list[Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(text or "[]"), list):
            return found
    return []


def _tokens_in(text: str | None) -> dict[str, int]:
    tokens = {}
    for token in _list_in(text):
        match token:
            case {"value": str(value), "expiration": int(seconds)} if value.isprintable():
                tokens[value] = min(seconds, 2**40) * 1000
    return tokens

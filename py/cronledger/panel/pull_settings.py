"""What it takes to pull a panel's subscriptions: logins, proxies, hooks and switches."""

import json
from contextlib import suppress
from dataclasses import dataclass

from cronledger.panel.reader import Panel

_LOGIN_OF_TYPE = {"user-pwd": ("username", "password"), "ssh-key": ("private_key",)}


@dataclass(frozen=True, repr=False)
class PanelSource:
    url: str  # with its credentials
    secrets: dict[str, str]  # by the names of a Source's fields
    switches: dict[str, bool]


def panel_sources(panel: Panel) -> dict[int, PanelSource]:
    """By the subscriptions' ids."""
    sources = {}
    for row in panel.optional("Subscriptions", "subscription_sources"):
        subscription_id, url, pull_type, pull_option, proxy, before, after, adds, archives = row
        secrets = _login(pull_type, pull_option) | {
            "proxy": proxy,
            "before": before,
            "after": after,
        }
        sources[subscription_id] = PanelSource(
            url or "",
            {key: text for key, text in secrets.items() if text},
            {"adds_tasks": bool(adds), "archives_tasks": bool(archives)},
        )
    return sources


def _login(pull_type: str | None, pull_option: str | None) -> dict[str, str]:
    with suppress(ValueError, AttributeError, RecursionError):  # a pull then says that it needs one
        given = json.loads(pull_option or "{}")
        return {key: str(given.get(key) or "") for key in _LOGIN_OF_TYPE.get(pull_type or "", ())}
    return {}

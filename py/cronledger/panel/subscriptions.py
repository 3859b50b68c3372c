"""A panel's Subscriptions, without whatever may hold a credential."""

import json
from typing import Any, NamedTuple

from cronledger.model.canonical import canonical_json, digest
from cronledger.model.text import printable
from cronledger.model.urls import without_credentials

MAX_FIELD_LENGTH = 4096

_CARRIED = "alias blacklist branch dependences extensions kind name whitelist".split()


class PanelSubscription(NamedTuple):
    id: int
    birth: str | None
    name: str
    spec_json: str
    left_behind: list[str]

    def digest(self) -> str:
        return digest("source-subscription", f"{self.id} {self.birth}", self.spec_json).hex()


def read_subscription(row: dict[str, Any]) -> PanelSubscription:
    """From a row of the query `subscriptions`, in which all but the id and the flags is text."""
    url = row["url"] or ""
    fields = {key: row[key] for key in _CARRIED}
    fields |= {"url": without_credentials(url), "schedule": _schedule(row)}
    fields = {key: printable(text) if text else None for key, text in fields.items()}
    longest = max(len(text or "") for text in fields.values())
    dropped = {
        "the user or query of its URL": without_credentials(url) != url,
        "its password or key": row["has_credential"],
        "its proxy": row["has_proxy"],
        "its hooks": row["has_hooks"],
        "the end of an overlong field": longest > MAX_FIELD_LENGTH,
    }
    spec = {key: text[:MAX_FIELD_LENGTH] if text else None for key, text in fields.items()}
    return PanelSubscription(
        row["id"],
        None if row["created_at"] is None else printable(row["created_at"]),
        spec["name"] or spec["alias"] or f"Subscription {row['id']}",
        canonical_json({**spec, "enabled": bool(row["enabled"])}),
        [what for what, applies in dropped.items() if applies],
    )


def _schedule(row: dict[str, Any]) -> Any:
    if row["schedule_type"] != "interval":
        return row["schedule"]
    try:
        return "every {value} {type}".format_map(json.loads(row["interval_schedule"]))
    except (ValueError, TypeError, LookupError, RecursionError):
        return None

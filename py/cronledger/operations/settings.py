"""A Project's settings. The store knows which there are, and what each may hold."""

from collections.abc import Iterator
from typing import TypedDict
from zoneinfo import ZoneInfo

from cronledger.model.duration import format_duration, parse_duration_ms
from cronledger.model.refusal import Refusal
from cronledger.model.timezones import timezone_named
from cronledger.operations.change_sets import change_set
from cronledger.store.base import Store
from cronledger.store.policy import Actor, authorize


class Setting(TypedDict):
    name: str
    value: str | None  # as `set_setting` takes it
    is_set: bool
    revision: int
    meaning: str


class SettingRevision(TypedDict):
    name: str
    value: str | None
    revision: int
    created_by: str
    created_at_ms: int


def zone_of(store: Store, project_id: str) -> ZoneInfo:
    """UTC for a Project that is not there, or a name from raw SQL that is no zone."""
    try:
        found = store.call("project_timezone", project_id=project_id)
        return timezone_named(found.get("timezone", "UTC"))
    except Refusal as refusal:
        if refusal.code != "timezone_unknown":
            raise
        return ZoneInfo("UTC")


def project_zone(actor: Actor) -> ZoneInfo:
    return zone_of(actor.store, actor.project_id)


def list_settings(actor: Actor) -> list[Setting]:
    authorize(actor, "task.read")
    zone = project_zone(actor).key
    return [
        {
            "name": row["name"],
            "value": _shown(row["kind"], row["value"])
            or (zone if row["kind"] == "timezone" else row["value"]),
            "is_set": bool(row["is_set"]),
            "revision": row["revision"],
            "meaning": row["meaning"],
        }
        for row in actor.store.rows("settings", project_id=actor.project_id)
    ]


def setting_history(actor: Actor) -> Iterator[SettingRevision]:
    authorize(actor, "task.read")
    kinds = _kinds(actor)
    for row in actor.store.rows("setting_history", project_id=actor.project_id):
        yield {
            "name": row["name"],
            "value": _shown(kinds[row["name"]], row["value"]),
            "revision": row["revision"],
            "created_by": row["created_by"],
            "created_at_ms": row["created_at_ms"],
        }


def set_setting(actor: Actor, name: str, text: str | None) -> tuple[Setting, bool]:
    """None goes back to the default. Also says whether that made a difference."""
    authorize(actor, "setting.set")
    kinds = _kinds(actor)
    if name not in kinds:
        raise Refusal("setting_is_known")
    value = None if text is None else _stored(name, kinds[name], text.strip())
    before = _setting(actor, name)
    with change_set(actor, "setting.set", name):
        actor.store.call("put_setting", name=name, value=value)
    after = _setting(actor, name)
    return after, after != before


def _setting(actor: Actor, name: str) -> Setting:
    return next(setting for setting in list_settings(actor) if setting["name"] == name)


def _kinds(actor: Actor) -> dict[str, str]:
    rows = actor.store.rows("settings", project_id=actor.project_id)
    return {row["name"]: row["kind"] for row in rows}


def _shown(kind: str, value: str | None) -> str | None:
    return format_duration(int(value)) if value and kind == "duration" else value


def _stored(name: str, kind: str, text: str) -> str:
    if kind == "timezone":
        return timezone_named(text).key
    if kind == "scopes":
        return ",".join(sorted(set(text.replace(",", " ").split())))
    try:
        return str(parse_duration_ms(text))
    except ValueError as error:
        raise Refusal("setting_invalid", name=name, cause=error) from None

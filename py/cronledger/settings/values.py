"""A Project's settings. The store knows which there are, and what each may hold."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypedDict
from zoneinfo import ZoneInfo

from cronledger.keys.secret_store import SecretStore
from cronledger.model.cron import CronError, parse_cron
from cronledger.model.errors.catalog import PhrasedError
from cronledger.model.errors.refusal import Refusal
from cronledger.model.units.duration import format_duration, parse_duration_ms
from cronledger.model.units.languages import parse_language
from cronledger.model.units.size import format_size, parse_size
from cronledger.model.units.time_of_day import parse_time_of_day
from cronledger.model.units.timezones import timezone_named, timezone_or_utc
from cronledger.runtime.fail_on.patterns import OFF, checked_pattern
from cronledger.settings.secret_parts import CODE_KINDS, Parts, change_of, keep_secret, shown
from cronledger.store.base import EVERY_ROW, Row, Store
from cronledger.store.change_sets import auditing_code_edits, change_set
from cronledger.store.policy import Actor, authorize
from cronledger.store.targets import named

_HOUR_MS, _MOST_AT_ONCE = 3_600_000, 10_000
_TIME_OF_SWITCH: dict[str, str | None] = {
    **dict.fromkeys(("on", "yes", "true", "开", "开启"), "21:00"),
    **dict.fromkeys(("off", "no", "false", "关", "关闭")),
}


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
    """Returns a Project's zone, or UTC if the Project is missing or raw SQL stored no zone."""
    found = store.recall("project_timezone", project_id=project_id)
    return timezone_or_utc(found.get("timezone", "UTC"))


def project_zone(actor: Actor) -> ZoneInfo:
    return zone_of(actor.store, actor.project_id)


def project_pattern(actor: Actor) -> str | None:
    """Returns the pattern by which a run fails, unless its task has its own."""
    pattern: str | None = _row(actor, "fail-on")["value"]
    return None if pattern == OFF else pattern


def list_settings(actor: Actor) -> list[Setting]:
    authorize(actor, "task.read")
    zone = project_zone(actor).key
    return [
        Setting(
            name=row["name"],
            value=(row["value"] or zone) if row["kind"] == "timezone" else _shown(row),
            is_set=bool(row["is_set"]),
            revision=row["revision"],
            meaning=row["meaning"],
        )
        for row in actor.store.rows("settings", project_id=actor.project_id)
    ]


def setting_history(actor: Actor, newest: int | None = None) -> Iterator[SettingRevision]:
    """Lists every revision, oldest first, or else that many of the newest, newest first."""
    authorize(actor, "task.read")
    asked = {"direction": -1 if newest else 1, "most": newest or EVERY_ROW}
    for row in actor.store.rows("setting_history", project_id=actor.project_id, **asked):
        yield {
            "name": row["name"],
            "value": _shown(row),
            "revision": row["revision"],
            "created_by": row["created_by"],
            "created_at_ms": row["created_at_ms"],
        }


def set_setting(
    actor: Actor, secret_store: SecretStore, name: str, text: str | None
) -> tuple[Setting, bool]:
    """Sets a setting, or with None restores its default. Returns it, and whether it changed."""
    authorize(actor, "setting.set", name)
    before = list_settings(actor)
    set_settings(actor, {name: text}, secret_store=secret_store)
    after = next(each for each in list_settings(actor) if each["name"] == name)
    return after, after not in before


def set_settings(
    actor: Actor,
    texts: Mapping[str, str | None],
    seen: Sequence[Setting] = (),
    secret_store: SecretStore | None = None,
) -> str | None:
    """Sets several as one change set. One that is no longer as it was `seen` is a conflict.

    A mirror, a proxy or a key needs the secret store.
    Returns the event's id, or None if nothing was different.
    """
    changes = dict(_changes(actor, secret_store, texts))
    revisions = {setting["name"]: setting["revision"] for setting in seen}
    target = named(texts)
    with auditing_code_edits(actor, target), change_set(actor, "setting.set", target) as event:
        for name, (value, secret) in changes.items():
            if secret_store and secret:
                keep_secret(actor, secret_store, event, name, secret)
            with _refusing(name):
                actor.store.call(
                    "put_setting", name=name, value=value, after_revision=revisions.get(name)
                )
    return event["event_id"] if event["is_kept"] else None


def _changes(
    actor: Actor, secret_store: SecretStore | None, texts: Mapping[str, str | None]
) -> Iterator[tuple[str, Parts]]:
    for name, text in texts.items():
        row = _row(actor, name)
        if text is None or row["kind"] not in CODE_KINDS:
            yield name, Parts(checked_value(actor, name, text))
            continue
        assert secret_store
        authorize(actor, "setting.set", name)  # before any secret is read
        with _refusing(name):
            change = change_of(actor, secret_store, row, text)
        if change:
            yield name, change


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    """Names the setting in each refusal of the block, so that a form can mark that field."""
    try:
        yield
    except Refusal as refusal:
        refusal.details["field"] = name
        raise
    except (ValueError, CronError) as error:
        raise Refusal("setting_invalid", name=name, cause=error) from None


def checked_value(actor: Actor, name: str, text: str | None) -> str | None:
    """Checks a typed value, and returns it as the store keeps it."""
    kind = _row(actor, name)["kind"]
    if kind == "pattern" and text is not None:
        with _refusing(name):
            return checked_pattern(text)
    return None if text is None else _stored(name, kind, text.strip())


def _row(actor: Actor, name: str) -> Row:
    if row := actor.store.call("setting", project_id=actor.project_id, name=name):
        return row
    raise Refusal("setting_is_known")


def _shown(row: Row) -> str | None:
    kind = row["kind"]
    value: str | None = row["value"]
    if value and kind in CODE_KINDS:
        return shown(kind, value, has_secret=bool(row["secret_name"]))
    if value and kind in ("duration", "delay", "retention"):
        return format_duration(int(value))
    return format_size(int(value)) if value and kind == "size" else value


def _stored(name: str, kind: str, text: str) -> str | None:
    words = sorted(set(text.replace(",", " ").split()))
    with _refusing(name):
        match kind:
            case "timezone":
                return timezone_named(text).key
            case "duration" | "delay":
                return str(parse_duration_ms(text))
            case "retention":
                return str(_retention_ms(text))
            case "count":
                if not (text.isdecimal() and len(text) < 9 and 1 <= int(text) <= _MOST_AT_ONCE):
                    raise PhrasedError("not_a_count_up_to", most=_MOST_AT_ONCE)
                return str(int(text))
            case "size":
                return str(parse_size(text))
            case "schedule":
                return parse_cron(text).expression
            case "language":
                return parse_language(text)
            case "time" if text.lower() in _TIME_OF_SWITCH:
                return _TIME_OF_SWITCH[text.lower()]
            case "time":
                return parse_time_of_day(text)
            case "url":
                return _console_root(text)
            case "switch":
                return text.lower()
            case "minutes":
                if not all(re.fullmatch("[0-5]?[0-9]", word) for word in words):
                    raise PhrasedError("not_minutes")
                return ",".join(map(str, sorted(set(map(int, words)))))
            case _:
                return ",".join(word.removeprefix(".") for word in words)


def _retention_ms(text: str) -> int:
    """Parses a retention. A bare number is days, as in the panel."""
    days = re.fullmatch(r"([0-9.]+) *(?:d|days?|天)?", text, re.IGNORECASE)
    if (ms := parse_duration_ms(f"{days[1]}d" if days else text)) < _HOUR_MS:
        raise PhrasedError("retention_too_short")
    return ms


def _console_root(url: str) -> str:
    """Finds the console's root in the address of any of its pages."""
    scheme, mark, rest = url.partition("://")
    return scheme.lower() + mark + re.sub("/p/[^@]*$|/(login)?(\\?[^@]*)?$", "", rest)

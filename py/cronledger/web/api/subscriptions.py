"""/subscriptions"""

import json
from datetime import datetime
from typing import Any

from cronledger.model.errors.refusal import Refusal
from cronledger.model.pull_schedule import SECONDS_IN, interval_of
from cronledger.model.units.instants import local_time
from cronledger.model.urls import without_credentials
from cronledger.runs.named_logs import END_MARK
from cronledger.store.base import Row
from cronledger.subscriptions import edit as subscription_edits
from cronledger.subscriptions import pull_records
from cronledger.subscriptions.edit import SubscriptionEdit
from cronledger.subscriptions.read import FILE_KIND, head_named, heads, source_of
from cronledger.web.api.common import shapes
from cronledger.web.api.common.envelope import iso_time
from cronledger.web.api.common.routes import Answer, Caller, Routes
from cronledger.web.api.common.shapes import (
    IDS,
    MAYBE_TEXT,
    body,
    fields,
    id_in_path,
    number,
    or_null,
    text,
)
from cronledger.web.api.tasks.rows import pid_of

routes = Routes("subscription.read")

_AS_THEY_ARE = "name alias url whitelist blacklist dependences branch extensions".split()
_SWITCHES = {"autoAddCron": "adds_tasks", "autoDelCron": "archives_tasks"}
_SOURCE = {"proxy": "proxy", "sub_before": "before", "sub_after": "after"}
_LOGIN = dict.fromkeys(("username", "password", "private_key"), MAYBE_TEXT)
_STATUS = {"running": 0, "idle": 1, "queued": 3}
_REQUIRED = {"type": text, "url": text, "alias": text}
_OPTIONAL = {
    **{key: MAYBE_TEXT for key in (*_AS_THEY_ARE, *_SOURCE) if key not in _REQUIRED},
    **dict.fromkeys(("schedule", "schedule_type", "pull_type"), MAYBE_TEXT),
    **dict.fromkeys(_SWITCHES, shapes.anything),
    "interval_schedule": or_null(fields({"type": text, "value": number}, is_open=True)),
    "pull_option": or_null(fields({}, _LOGIN)),
}


@routes.on("GET", "/subscriptions")
def search(caller: Caller) -> Answer:
    ids = shapes.as_json(shapes.list_of(number))
    asked = shapes.query(optional={"searchValue": shapes.any_text, "ids": ids})
    wanted = asked.get("searchValue", "").lower()
    rows = []
    for head in reversed(heads(caller.actor)):
        row = _shown(caller, head)
        is_found = any(wanted in (row[key] or "").lower() for key in ("name", "url"))
        if is_found and (not asked.get("ids") or row["id"] in asked["ids"]):
            rows.append(row)
    return {"data": sorted(rows, key=lambda row: row["is_disabled"] or 0)}


@routes.on("GET", "/subscriptions/<word>")
def get(caller: Caller, word: str) -> Answer:
    return {"data": _shown(caller, head_named(caller.actor, id_in_path(word)))}


@routes.on("POST", "/subscriptions")
def create(caller: Caller) -> Answer:
    sent = dict.fromkeys(_SWITCHES) | body(fields(_REQUIRED, _OPTIONAL))
    edit = _edit(sent, {"is_pulled": True})
    added = subscription_edits.add_subscription(caller.actor, caller.secret_store, edit)
    row = _with_command(_shown(caller, head_named(caller.actor, added)))
    return {"data": {key: value for key, value in row.items() if value is not None or key in sent}}


@routes.on("PUT", "/subscriptions")
def update(caller: Caller) -> Answer:
    sent = body(fields(_REQUIRED | {"id": number}, _OPTIONAL))
    head = head_named(caller.actor, sent["id"])
    subscription_edits.edit_subscription(caller.actor, caller.secret_store, head, _edit(sent, {}))
    return {"data": _with_command(_shown(caller, head_named(caller.actor, sent["id"])))}


@routes.on("PUT", "/subscriptions/<any(run, stop):action>")
def request(caller: Caller, action: str) -> Answer:
    chosen = [head for head in _chosen(caller) if action == "run" or head["activity"] != "idle"]
    if ids := [head["subscription_id"] for head in chosen]:
        operation = "subscription.start" if action == "run" else "subscription.stop"
        subscription_edits.request_pulls(caller.actor, operation, ids)
    return {}


@routes.on("PUT", "/subscriptions/<any(enable, disable):action>")
def switch(caller: Caller, action: str) -> Answer:
    subscription_edits.switch(
        caller.actor, caller.secret_store, _chosen(caller), is_on=action == "enable"
    )
    return {}


@routes.on("DELETE", "/subscriptions")
def delete(caller: Caller) -> Answer:
    is_forced = shapes.query(optional={"force": shapes.any_text}).get("force") == "true"
    pull_records.remove(
        caller.actor, caller.gateway.node_context, _chosen(caller), with_work=is_forced
    )
    return {}


@routes.on("GET", "/subscriptions/<word>/log")
def last_log(caller: Caller, word: str) -> Answer:
    head = head_named(caller.actor, id_in_path(word))
    attempts = pull_records.started_attempts(caller.actor, head)
    if not attempts or head["activity"] == "queued":
        return {"data": ""}
    attempt, home = attempts[0], caller.gateway.node_context.home
    log = f"## Started {local_time(attempt['started_at_ms'], caller.zone)}\n\n"
    log += pull_records.log_of(home, attempt)
    if ended := attempt["finished_at_ms"]:
        log += f"\n## {attempt['state']} {local_time(ended, caller.zone)}{END_MARK}\n"
    return {"data": log}


@routes.on("GET", "/subscriptions/<word>/logs")
def logs(caller: Caller, word: str) -> Answer:
    head = head_named(caller.actor, id_in_path(word))
    found = [
        {
            "filename": _log_file(caller, each),
            "directory": head["alias"],
            "time": each["started_at_ms"],
        }
        for each in pull_records.started_attempts(caller.actor, head)
    ]
    return {"data": found} if found else {}


@routes.on("PUT", "/subscriptions/status", writes=False)
def set_status(_: Caller) -> Answer:
    raise Refusal("route_not_offered")


def _chosen(caller: Caller) -> list[Row]:
    ids = set(body(IDS))
    return [head for head in heads(caller.actor) if head["subscription_id"] in ids]


def _edit(sent: dict[str, Any], options: dict[str, Any]) -> SubscriptionEdit:
    if sent["type"] not in ("public-repo", "private-repo", FILE_KIND):
        raise shapes.Misshapen(("type",), "must be one of [public-repo, private-repo, file]")
    spec = {key: sent[key] for key in _AS_THEY_ARE if key in sent} | {"kind": sent["type"]}
    if sent.get("schedule_type") == "interval":
        interval = sent.get("interval_schedule") or {}
        if interval.get("type") not in SECONDS_IN:
            raise shapes.Misshapen(("interval_schedule",), "needs days, hours, minutes or seconds")
        spec["schedule"] = f"every {interval['value']} {interval['type']}"
    elif "schedule" in sent:
        spec["schedule"] = sent["schedule"]
    switches = {
        ours: sent[key] in (True, "true", "1") for key, ours in _SWITCHES.items() if key in sent
    }
    source = {ours: sent[key] or "" for key, ours in _SOURCE.items() if key in sent}
    # We never show a login, so one that comes back empty is not meant to be cleared.
    login = {key: value for key, value in (sent.get("pull_option") or {}).items() if value}
    return SubscriptionEdit(spec, options | switches, source | login)


def _shown(caller: Caller, head: Row) -> dict[str, Any]:
    spec, source = json.loads(head["spec_json"]), source_of(head, caller.secret_store)
    interval = interval_of(spec["schedule"])
    attempts = pull_records.started_attempts(caller.actor, head)
    pull_type = None
    if source.private_key:
        pull_type = "ssh-key"
    elif source.login:
        pull_type = "user-pwd"
    is_on = spec["enabled"] and (head["is_pulled"] or not spec["schedule"])
    return {
        "id": head["subscription_id"],
        **{key: spec[key] for key in _AS_THEY_ARE},
        "type": spec["kind"],
        "schedule": None if interval else spec["schedule"],
        "schedule_type": "interval" if interval else "crontab",
        "interval_schedule": {"type": interval[1], "value": interval[0]} if interval else None,
        "status": _STATUS[head["activity"]],
        "sub_before": source.before or None,
        "sub_after": source.after or None,
        "proxy": without_credentials(source.proxy) or None,
        "pull_type": pull_type,
        "pull_option": None,
        "pid": pid_of(attempts[0]["attempt_id"]) if attempts else None,
        "is_disabled": None if is_on else 1,
        "log_path": f"{spec['alias']}/{_log_file(caller, attempts[0])}" if attempts else None,
        **{key: int(head[ours] is None or head[ours]) for key, ours in _SWITCHES.items()},
        "createdAt": iso_time(head["added_at_ms"]),
        "updatedAt": iso_time(head["revised_at_ms"]),
    }


def _with_command(row: dict[str, Any]) -> dict[str, Any]:
    """Adds the command that the panel would run. It is only shown."""
    is_file = row["type"] == FILE_KIND
    keys = "url" if is_file else "url whitelist blacklist dependences branch extensions"
    words = [row[key] or "" for key in (*keys.split(), "proxy")]
    words += [json.dumps(bool(row[key])) for key in _SWITCHES]
    quoted = " ".join(json.dumps(word, ensure_ascii=False) for word in words)
    return row | {"command": f"SUB_ID={row['id']} ql {'raw' if is_file else 'repo'} {quoted}"}


def _log_file(caller: Caller, attempt: Row) -> str:
    started = datetime.fromtimestamp(attempt["started_at_ms"] // 1000, caller.zone)
    return f"{started:%Y-%m-%d-%H-%M-%S}.log"

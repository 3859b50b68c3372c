"""/envs"""

from functools import lru_cache, partial
from typing import Any
from zoneinfo import ZoneInfo

from flask import request

from cronledger.access.tokens import digest_of
from cronledger.envs import edit, listing
from cronledger.envs.edit import Fields
from cronledger.envs.listing import ListedEnv, RowChoice, labels_of, one_row
from cronledger.model.shell.task_line import is_shell_identifier
from cronledger.store.kept_answer import kept_answer
from cronledger.web.api.common import shapes
from cronledger.web.api.common.envelope import iso_time, javascript_time, json_bytes, response_of
from cronledger.web.api.common.labels import LABELS, RELABELLING, relabelling
from cronledger.web.api.common.routes import Answer, Caller, Routes
from cronledger.web.api.common.shapes import IDS, MAYBE_TEXT, body, fields, id_in_path, number, text

routes = Routes("env.list")


def _variable_name(value: Any, where: shapes.Where) -> str:
    if not is_shell_identifier(name := text(value, where)):
        pattern = "/^[a-zA-Z_][0-9a-zA-Z_]*$/"
        complaint = f'with value "{name[:100]}" fails to match the required pattern: {pattern}'
        raise shapes.Misshapen(where, complaint)
    return name


_MORE = {"remarks": MAYBE_TEXT, "labels": LABELS}
_NEW = {"value": text, "name": _variable_name}


@routes.on("GET", "/envs")
def search(caller: Caller) -> Answer:
    asked = shapes.query(optional={"searchValue": shapes.any_text})
    sought = asked.get("searchValue")

    def build() -> bytes:
        return _encoded(tuple(caller.envs.search(sought)), caller.zone)

    # For each token, since each one's first reading of a version is audited.
    question = ("envs", digest_of(caller.token), sought)
    return response_of(kept_answer(caller.actor.store, question, build))


@lru_cache(maxsize=1)
def _encoded(envs: tuple[ListedEnv, ...], zone: ZoneInfo) -> bytes:
    """Encodes a list once, though the store may change between a bot's polls."""
    return json_bytes({"code": 200, "data": [_shown(zone, env) for env in envs]})


@routes.on("GET", "/envs/<word>")
def get(caller: Caller, word: str) -> Answer:
    return {"data": _shown(caller.zone, caller.envs.find(id_in_path(word)))}


@routes.on("POST", "/envs")
def create(caller: Caller) -> Answer:
    return _add(caller, body(shapes.list_of(fields(_NEW, _MORE))))


@routes.on("POST", "/envs/upload")
def upload(caller: Caller) -> Answer:
    if "env" not in request.files:
        raise shapes.Misshapen(("env",), "is required")
    exported = shapes.parsed_json(request.files["env"].read())
    return _add(caller, shapes.list_of(fields(_NEW, _MORE, is_open=True))(exported, ()))


@routes.on("PUT", "/envs")
def update(caller: Caller) -> Answer:
    sent = body(fields({"value": text, "name": text, "id": number}, _MORE))
    return {"data": _shown(caller.zone, update_one(caller, sent["id"], _fields(sent)))}


@routes.on("DELETE", "/envs")
def delete(caller: Caller) -> Answer:
    remove_many(caller, body(IDS))
    return {}


@routes.on("PUT", "/envs/<any(enable, disable):action>")
def switch(caller: Caller, action: str) -> Answer:
    update_many(caller, body(IDS), Fields(enabled=action == "enable"))
    return {}


@routes.on("PUT", "/envs/<any(pin, unpin):action>")
def pin(caller: Caller, action: str) -> Answer:
    caller.envs.revise(partial(listing.pin, choice=_many(body(IDS)), is_pinned=action == "pin"))
    return {}


@routes.on("PUT", "/envs/<word>/move")
def move(caller: Caller, word: str) -> Answer:
    row_id, sent = id_in_path(word), body(fields({"toIndex": number}, {"fromIndex": number}))
    return {"data": _shown(caller.zone, move_one(caller, row_id, sent["toIndex"]))}


@routes.on("PUT", "/envs/name")
def rename(caller: Caller) -> Answer:
    sent = body(fields({"ids": IDS, "name": text}))
    update_many(caller, sent["ids"], Fields(name=sent["name"]))
    return {}


@routes.on("POST", "/envs/labels")
@routes.on("DELETE", "/envs/labels")
def relabel(caller: Caller) -> Answer:
    sent = body(RELABELLING)
    choice, change = _many(sent["ids"]), relabelling(sent["labels"])
    changed = caller.envs.revise_and_show(partial(edit.relabel, choice=choice, change=change))
    return {"data": [_shown(caller.zone, env) for env in changed]}


def add_many(caller: Caller, rows: list[Fields]) -> list[ListedEnv]:
    return caller.envs.revise_and_show(partial(edit.add, wanted=rows))


def update_one(caller: Caller, row_id: int, changes: Fields) -> ListedEnv:
    change = partial(edit.update, choice=one_row(row_id), fields=changes)
    return caller.envs.revise_and_show(change)[0]


def update_many(caller: Caller, ids: list[int], changes: Fields) -> None:
    caller.envs.revise(partial(edit.update, choice=_many(ids), fields=changes))


def remove_many(caller: Caller, ids: list[int]) -> None:
    caller.envs.revise(partial(edit.remove, choice=_many(ids)))


def move_one(caller: Caller, row_id: int, index: int) -> ListedEnv:
    return caller.envs.revise_and_show(partial(listing.move, row_id=row_id, index=index))[0]


def _many(ids: list[int]) -> RowChoice:
    return RowChoice(ids=ids, skips_unknown=True)


def _add(caller: Caller, rows: list[dict[str, Any]]) -> Answer:
    return {
        "data": [_shown(caller.zone, env) for env in add_many(caller, list(map(_fields, rows)))]
    }


def _fields(sent: dict[str, Any]) -> Fields:
    remark = shapes.cleared_if_null(sent, "remarks")
    return Fields(sent["name"], sent["value"], remark, sent.get("labels"))


def _shown(zone: ZoneInfo, env: ListedEnv) -> dict[str, Any]:
    return {
        "id": env.row.id,
        "value": env.row.value,
        "timestamp": javascript_time(env.changed_at_ms, zone),
        "status": 0 if env.row.enabled else 1,
        "position": env.position,
        "name": env.row.name,
        "remarks": env.row.remark,
        "isPinned": int(env.is_pinned),
        "labels": labels_of(env.row),
        "createdAt": iso_time(env.created_at_ms),
        "updatedAt": iso_time(env.changed_at_ms),
    }

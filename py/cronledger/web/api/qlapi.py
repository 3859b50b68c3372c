"""QLAPI's methods. An answer of status 200 is returned to the script, and any other is thrown."""

from collections.abc import Callable, Mapping
from typing import Any

from cronledger.envs.edit import Fields
from cronledger.envs.listing import ListedEnv
from cronledger.model.errors.refusal import Refusal
from cronledger.notifications.channels import send_message
from cronledger.notifications.script_settings import send_with_setting
from cronledger.runtime.masking.secret_texts import Value
from cronledger.tasks.selection import Selection
from cronledger.web.api import envs
from cronledger.web.api.common import shapes
from cronledger.web.api.common.routes import Answer, Caller, Routes
from cronledger.web.api.common.shapes import Shape, any_text, fields, list_of, number, text
from cronledger.web.api.tasks import rows
from cronledger.web.api.tasks.crons import with_log_path

routes = Routes()

_Sent = dict[str, Any]
_Method = Callable[[Caller, _Sent], Answer]
_IDS = {"ids": list_of(number)}
_TEXT = shapes.or_number(any_text)  # scripts keep counts and times in Envs
_MAYBE_TEXT = shapes.or_null(_TEXT)
_NO_DATA: Mapping[str, Any] = {"code": 400, "data": None}


def _method(
    name: str,
    operation: str,
    needed: Mapping[str, Shape] = {},
    optional: Mapping[str, Shape] = {},
    if_missing: Mapping[str, Any] = {"code": 400},
) -> Callable[[_Method], _Method]:
    """Registers a QLAPI method. As in the panel, a missing key is answered, and not thrown."""

    def add(method: _Method) -> _Method:
        def handle(caller: Caller) -> Answer:
            nullable = {key: shapes.or_null(shape) for key, shape in {**needed, **optional}.items()}
            sent = shapes.body(fields({}, nullable, is_open=True))
            for key in needed:
                if not sent.get(key):
                    return {**if_missing, "message": f"{key} is required"}
            answer = method(caller, sent)
            if operation == "env.list":
                _mask_in_the_log(caller, answer)
            return answer

        # A message may take long, and must not keep the writers' turn meanwhile.
        writes = not name.startswith("get") and operation != "notify.send"
        routes.on("POST", f"/qlapi/{name}", operation, writes=writes)(handle)
        return method

    return add


def _mask_in_the_log(caller: Caller, answer: Answer) -> None:
    """Tells the run's masker of the values in an answer, before the script has them."""
    masker = caller.gateway.script_tokens.maskers.get(caller.token)
    if masker and isinstance(answer, Mapping) and (data := answer.get("data")):
        shown = data if isinstance(data, list) else [data]
        masker.learn(Value(env["name"], env["value"], env["id"]) for env in shown)


@_method("getEnvs", "env.list", optional={"searchValue": _TEXT})
def get_envs(caller: Caller, sent: _Sent) -> Answer:
    return {"data": list(map(_env, caller.envs.search(sent.get("searchValue"))))}


@_method("getEnvById", "env.list", {"id": number}, if_missing=_NO_DATA)
def get_env(caller: Caller, sent: _Sent) -> Answer:
    return {"data": _env(caller.envs.find(sent["id"]))}


_NEW_ENV = fields({"name": text, "value": _TEXT}, {"remarks": _MAYBE_TEXT}, is_open=True)


@_method("createEnv", "env.list", optional={"envs": list_of(_NEW_ENV)})
def create_envs(caller: Caller, sent: _Sent) -> Answer:
    if not sent.get("envs"):
        raise shapes.Misshapen(("envs",), "is required")
    wanted = [Fields(env["name"], env["value"], env.get("remarks")) for env in sent["envs"]]
    return {"data": list(map(_env, envs.add_many(caller, wanted)))}


_ENV_EDIT = {
    "id": shapes.or_null(number),
    **dict.fromkeys(("name", "value", "remarks"), _MAYBE_TEXT),
}


@_method("updateEnv", "env.list", {"env": fields({}, _ENV_EDIT, is_open=True)}, if_missing=_NO_DATA)
def update_env(caller: Caller, sent: _Sent) -> Answer:
    env = sent["env"]
    if not env.get("id"):
        return {**_NO_DATA, "message": "id is required"}
    changes = Fields(env.get("name") or None, env.get("value"), env.get("remarks"))
    return {"data": _env(envs.update_one(caller, env["id"], changes))}


@_method("deleteEnvs", "env.list", _IDS)
def delete_envs(caller: Caller, sent: _Sent) -> Answer:
    envs.remove_many(caller, sent["ids"])
    return {}


@_method("enableEnvs", "env.list", _IDS)
def enable_envs(caller: Caller, sent: _Sent) -> Answer:
    envs.update_many(caller, sent["ids"], Fields(enabled=True))
    return {}


@_method("disableEnvs", "env.list", _IDS)
def disable_envs(caller: Caller, sent: _Sent) -> Answer:
    envs.update_many(caller, sent["ids"], Fields(enabled=False))
    return {}


@_method("moveEnv", "env.list", {"id": number}, {"toIndex": number}, _NO_DATA)
def move_env(caller: Caller, sent: _Sent) -> Answer:
    return {"data": _env(envs.move_one(caller, sent["id"], sent.get("toIndex") or 0))}


@_method("updateEnvNames", "env.list", _IDS | {"name": any_text})
def rename_envs(caller: Caller, sent: _Sent) -> Answer:
    envs.update_many(caller, sent["ids"], Fields(name=sent["name"]))
    return {}


_WORDS = shapes.or_number(shapes.string)
_MESSAGE = {"title": _WORDS, "content": _WORDS, "notificationInfo": shapes.anything}


@_method("systemNotify", "notify.send", optional=_MESSAGE)
def notify(caller: Caller, sent: _Sent) -> Answer:
    title, content = sent.get("title") or "", sent.get("content") or ""
    info = sent.get("notificationInfo")
    if isinstance(info, dict) and any(value not in (None, "") for value in info.values()):
        send_with_setting(caller.actor, caller.secret_store, info, title, content)
    elif not send_message(caller.actor, title, content):
        raise Refusal("no_channel")
    return {"message": "It is on its way."}


@_method("getCrons", "task.read", optional={"searchValue": any_text})
def get_crons(caller: Caller, sent: _Sent) -> Answer:
    tasks = rows.listed(caller, rows.search_for(sent.get("searchValue")))
    return {"data": [_cron(rows.shown(caller, task)) for task in tasks]}


@_method("getCronById", "task.read", {"id": number}, if_missing=_NO_DATA)
def get_cron(caller: Caller, sent: _Sent) -> Answer:
    tasks = rows.listed(caller, Selection(numbers=(sent["id"],)))
    if tasks:
        return {"data": _cron(rows.shown(caller, tasks[0]))}
    return {"code": 404, "data": None, "message": "There is no such task."}


@_method("getCronDetail", "task.read", {"log_path": any_text}, if_missing=_NO_DATA)
def get_cron_by_log(caller: Caller, sent: _Sent) -> Answer:
    found = with_log_path(caller, sent["log_path"])
    return {"data": _cron(found) if found else None}


@_method("createCron", "task.read", rows.REQUIRED, rows.OPTIONAL, _NO_DATA)
def create_cron(caller: Caller, sent: _Sent) -> Answer:
    return {"data": _cron(rows.add(caller, sent))}


_CRON_EDIT = rows.REQUIRED | rows.OPTIONAL


@_method("updateCron", "task.read", {"id": number}, _CRON_EDIT, _NO_DATA)
def update_cron(caller: Caller, sent: _Sent) -> Answer:
    given = {key: value for key, value in sent.items() if value is not None}
    return {"data": _cron(rows.edit(caller, given))}


@_method("deleteCrons", "task.read", optional=_IDS)
def delete_crons(caller: Caller, sent: _Sent) -> Answer:
    rows.act(caller, "archive", sent.get("ids") or [])
    return {}


def _acting(action: str) -> _Method:
    def act(caller: Caller, sent: _Sent) -> Answer:
        rows.act(caller, action, sent["ids"])
        return {}

    return act


_method("enableCrons", "task.read", _IDS)(_acting("enable"))
_method("disableCrons", "task.read", _IDS)(_acting("disable"))
_method("runCrons", "task.read", _IDS)(_acting("run"))


def _env(env: ListedEnv) -> dict[str, Any]:
    return {
        "id": env.row.id,
        "name": env.row.name or "",
        "value": env.row.value or "",
        "remarks": env.row.remark or "",
        "status": 0 if env.row.enabled else 1,
        "position": str(env.position),
    }


def _cron(row: dict[str, Any]) -> dict[str, Any]:
    always = ("id", "command", "schedule", "labels", "status", "log_path")
    if_set = ("pid", "sub_id", "task_before", "task_after")
    return {
        **{key: row[key] for key in always},
        **{key: str(row[key]) for key in ("last_running_time", "last_execution_time")},
        **{key: row[key] for key in if_set if row[key] is not None},
        "name": row["name"] or "",
        "extra_schedules": row["extra_schedules"] or [],
    }

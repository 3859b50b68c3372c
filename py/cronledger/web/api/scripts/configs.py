"""/configs"""

from cronledger.model.folder import parts_of
from cronledger.model.hooks import HOOK_NAMES
from cronledger.scripts.config_files import ConfigFiles, configs_of
from cronledger.web.api.common import shapes
from cronledger.web.api.common.routes import Answer, Caller, Routes
from cronledger.web.api.common.shapes import any_text, body, fields, text

routes = Routes("config.read")


@routes.on("GET", "/configs/files")
def files(caller: Caller) -> Answer:
    return {"data": [{"title": name, "value": name} for name in _configs(caller).names()]}


@routes.on("GET", "/configs/detail")
def read(caller: Caller) -> Answer:
    return read_by_path(caller, shapes.query({"path": text})["path"])


@routes.on("GET", "/configs/<path:file>")
def read_by_path(caller: Caller, file: str) -> Answer:
    return {"data": (_configs(caller).read(parts_of(file)) or b"").decode(errors="replace")}


@routes.on("POST", "/configs/save")
def save(caller: Caller) -> Answer:
    sent = body(fields({"name": text, "content": any_text}))
    parts = parts_of(sent["name"])
    _configs(caller).write(parts, sent["content"].encode())
    if (name := "/".join(parts)) in HOOK_NAMES:
        return {"message": f"Saved. It runs once it is approved: cronledger hook import {name}"}
    return {"message": "Saved."}


def _configs(caller: Caller) -> ConfigFiles:
    return configs_of(caller.actor, caller.gateway.node_context)

"""/logs. A name is looked up among the runs, and is never a path on the disk."""

from contextlib import suppress
from typing import Any

from cronledger.runs.named_logs import NamedLog, NamedLogs
from cronledger.web.api.common import shapes
from cronledger.web.api.common.downloads import download
from cronledger.web.api.common.routes import Answer, Caller, Routes
from cronledger.web.api.common.shapes import MAYBE_TEXT, any_text, body, fields, text

routes = Routes("log.read")

_NAMED = fields({"filename": text}, {"path": MAYBE_TEXT, "type": MAYBE_TEXT})


@routes.on("GET", "/logs")
def tree(caller: Caller) -> Answer:
    folders = []
    for folder, logs in _logs(caller).by_folder().items():
        files = sorted(filter(None, map(_file, logs)), key=lambda file: file["title"], reverse=True)
        made = files[-1]["createTime"] if files else 0
        heading = {"title": folder, "key": folder, "type": "directory", "parent": ""}
        folders.append(heading | {"createTime": made, "children": files})
    return {"data": folders}


@routes.on("GET", "/logs/detail")
def read(caller: Caller) -> Answer:
    return read_by_path(caller, shapes.query({"file": text})["file"])


@routes.on("GET", "/logs/<path:file>")
def read_by_path(caller: Caller, file: str) -> Answer:
    return {"data": _text(caller, shapes.query(optional={"path": any_text}).get("path"), file)}


@routes.on("POST", "/logs/download", writes=False)
def download_log(caller: Caller) -> Answer:
    sent = body(_NAMED)
    return download(sent["filename"], _text(caller, sent.get("path"), sent["filename"]).encode())


@routes.on("DELETE", "/logs")
def delete(caller: Caller) -> Answer:
    sent = body(_NAMED)
    if sent.get("path"):
        _logs(caller).remove(sent["path"], sent["filename"])
    else:
        _logs(caller).remove(sent["filename"], None)
    return {}


def _logs(caller: Caller) -> NamedLogs:
    return NamedLogs(caller.actor, caller.gateway.node_context.home, "log.read")


def _text(caller: Caller, path: str | None, name: str) -> str:
    folder, _, file = (f"{path}/{name}" if path else name).rpartition("/")
    logs = _logs(caller)
    return next((logs.text_of(log) for log in logs.named(folder, file) if log.path.exists()), "")


def _file(log: NamedLog) -> dict[str, Any] | None:
    with suppress(FileNotFoundError):
        return {
            "title": log.file,
            "type": "file",
            "key": f"{log.folder}/{log.file}",
            "parent": log.folder,
            "size": log.path.stat().st_size,
            "createTime": log.run["started_at_ms"],
        }
    return None

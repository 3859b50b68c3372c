"""/logs. A name is looked up among the runs, and is never a path on the disk."""

from contextlib import ExitStack
from tempfile import SpooledTemporaryFile

from flask import request
from werkzeug.wsgi import wrap_file

from cronledger.runs.named_logs import LogOnDisk, NamedLogs
from cronledger.web.api.common import shapes
from cronledger.web.api.common.downloads import download
from cronledger.web.api.common.envelope import json_bytes, response_of
from cronledger.web.api.common.routes import Answer, Caller, Routes
from cronledger.web.api.common.shapes import MAYBE_TEXT, any_text, body, fields, text

routes = Routes("log.read")

_TREE_BYTES_IN_MEMORY = 1024 * 1024
_NAMED = fields({"filename": text}, {"path": MAYBE_TEXT, "type": MAYBE_TEXT})


@routes.on("GET", "/logs")
def tree(caller: Caller) -> Answer:
    """Lists every log. The answer may be many megabytes, so it is sent from a temporary file."""
    with ExitStack() as on_failure:
        answer = on_failure.enter_context(SpooledTemporaryFile(_TREE_BYTES_IN_MEMORY))
        answer.write(b'{"code":200,"data":[')
        for place, (folder, logs) in enumerate(_logs(caller).by_folder()):
            answer.write((b"," if place else b"") + _directory(folder, logs))
        answer.write(b"]}")
        answer.seek(0)
        on_failure.pop_all()
    response = response_of(wrap_file(request.environ, answer))
    response.direct_passthrough = True
    return response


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


def _directory(folder: str, logs: list[LogOnDisk]) -> bytes:
    """Writes a folder's JSON. A file's name needs no escaping, and `dumps` takes thrice as long."""
    logs, name = sorted(logs, reverse=True), json_bytes(folder).decode()[1:-1]
    files = ",".join(
        f'{{"title":"{file}","type":"file","key":"{name}/{file}","parent":"{name}",'
        f'"size":{size},"createTime":{started_at_ms}}}'
        for file, size, started_at_ms in logs
    )
    return (
        f'{{"title":"{name}","key":"{name}","type":"directory","parent":"",'
        f'"createTime":{logs[-1][2] if logs else 0},"children":[{files}]}}'
    ).encode()

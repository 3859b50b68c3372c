"""/scripts"""

from typing import Any

from flask import request

from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import FolderEntry, Parts, parts_of
from cronledger.scripts.files import Scripts, scripts_of
from cronledger.web.api.common import shapes
from cronledger.web.api.common.downloads import download
from cronledger.web.api.common.routes import Answer, Caller, Routes
from cronledger.web.api.common.shapes import MAYBE_TEXT, any_text, body, fields, text

routes = Routes("script.read")

_NAME, _PATH = {"filename": text}, {"path": MAYBE_TEXT}
_NOT_LISTED = ("node_modules", "__pycache__", ".pnpm-store")


@routes.on("GET", "/scripts")
def entries(caller: Caller) -> Answer:
    """Lists one folder, or with no path the whole tree."""
    path = shapes.query(optional=_PATH).get("path")
    return {"data": _listing(_scripts(caller), parts_of(path), is_deep=not path)}


@routes.on("GET", "/scripts/detail")
def read(caller: Caller) -> Answer:
    return read_by_path(caller, shapes.query({"file": text})["file"])


@routes.on("GET", "/scripts/<path:file>")
def read_by_path(caller: Caller, file: str) -> Answer:
    data = _scripts(caller).read(parts_of(shapes.query(optional=_PATH).get("path"), file))
    return {"data": (data or b"").decode(errors="replace")}


@routes.on("POST", "/scripts/download", writes=False)
def download_script(caller: Caller) -> Answer:
    sent = body(fields(_NAME, _PATH))
    data = _scripts(caller).read(_parts(sent))
    if data is None:
        raise Refusal("path_unknown")
    return download(sent["filename"], data)


@routes.on("POST", "/scripts")
def create(caller: Caller) -> Answer:
    optional = ("filename", "path", "content", "originFilename", "directory", "file")
    sent = body(fields({}, dict.fromkeys(optional, MAYBE_TEXT)))
    if sent.get("directory"):
        _scripts(caller).make_folder(parts_of(sent.get("path"), sent["directory"]))
        return {}
    sent = fields(_NAME, _PATH | {"content": MAYBE_TEXT}, is_open=True)(sent, ())
    uploaded = request.files.get("file")
    data = uploaded.read() if uploaded else (sent.get("content") or "").encode()
    _scripts(caller).write(_parts(sent), data)
    return {}


@routes.on("PUT", "/scripts")
def update(caller: Caller) -> Answer:
    sent = body(fields(_NAME | {"content": any_text}, _PATH))
    _scripts(caller).write(_parts(sent), sent["content"].encode())
    return {}


@routes.on("PUT", "/scripts/rename")
def rename(caller: Caller) -> Answer:
    sent = body(fields(_NAME | {"newFilename": text}, _PATH))
    _scripts(caller).rename(_parts(sent), parts_of(sent.get("path"), sent["newFilename"]))
    return {}


@routes.on("DELETE", "/scripts")
def delete(caller: Caller) -> Answer:
    _scripts(caller).remove(_parts(body(fields(_NAME, _PATH | {"type": MAYBE_TEXT}))))
    return {}


def _scripts(caller: Caller) -> Scripts:
    return scripts_of(caller.actor, caller.gateway.node_context)


def _parts(sent: dict[str, Any]) -> Parts:
    if not parts_of(sent["filename"]):  # or "." would mean its whole folder
        raise Refusal("path_invalid")
    return parts_of(sent.get("path"), sent["filename"])


def _listing(files: Scripts, parts: Parts, *, is_deep: bool) -> list[dict[str, Any]]:
    def shown(entry: FolderEntry) -> dict[str, Any]:
        inner = [*parts, entry.name]
        node: dict[str, Any] = {
            "title": entry.name,
            "type": "directory" if entry.is_folder else "file",
            "key": "/".join(inner),
            "parent": "/".join(parts),
            "createTime": entry.changed_at_ms,
        }
        if not entry.is_folder:
            return node | {"size": entry.size}
        goes_on = is_deep and len(inner) < 32
        return node | {"children": _listing(files, inner, is_deep=True) if goes_on else []}

    return [shown(entry) for entry in files.entries(parts) if entry.name not in _NOT_LISTED]

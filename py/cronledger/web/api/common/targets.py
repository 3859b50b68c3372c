"""What a refused call was about, for the audit trail. Never a command, or an Env's name."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from flask import request

from cronledger.model.errors.refusal import Refusal
from cronledger.store.targets import named
from cronledger.web.api.common.shapes import Misshapen, anything, body, number

_FILE_KEYS = ("path", "file", "filename")


def target_of(operation: str) -> str:
    """Returns the request's path, followed by the ids or the file that it names."""
    group = operation.partition(".")[0]
    sent: dict[str, Any] = {**request.args, "id": (request.view_args or {}).get("word")}
    with suppress(Refusal):
        found = body(anything)
        sent |= found if isinstance(found, dict) else {"ids": found}
    if group in ("script", "config", "log"):
        keys = (*_FILE_KEYS, "name") if group == "config" else _FILE_KEYS
        path = "/".join(part for key in keys if isinstance(part := sent.get(key), str) and part)
        return named(filter(None, (request.path, path)))
    prefix = "row " if group == "env" else ""
    return named([request.path, *(f"{prefix}{each}" for each in _ids(sent))])


def _ids(sent: dict[str, Any]) -> Iterator[int]:
    ids, env = sent.get("ids"), sent.get("env")
    one = env.get("id") if isinstance(env, dict) else sent.get("id")
    for each in ids if isinstance(ids, list) else [one]:
        with suppress(Misshapen):
            yield number(each, ())

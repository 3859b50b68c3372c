"""A task's `ql`. It may take minutes, so the task starts it and then polls for its output."""

import codecs
import os
import secrets
import subprocess
import tempfile
from dataclasses import dataclass, field
from typing import IO

from cronledger.model.errors.refusal import Refusal
from cronledger.model.shell.ql_line import subcommand_of
from cronledger.scripts.recording import file_change
from cronledger.store.base import Row
from cronledger.web.api.common.routes import Answer, Routes, required_token
from cronledger.web.api.common.shapes import any_text, body, fields, list_of, text
from cronledger.web.gateway import Gateway

routes = Routes()

_FOR_THE_NODE = ("repo", "raw", "rmlog")
_MOST_AT_ONCE = 16


@dataclass
class _ChildJob:
    process: subprocess.Popen[bytes]
    output: IO[bytes]
    shown: int = 0
    decoder: codecs.IncrementalDecoder = field(
        default_factory=lambda: codecs.getincrementaldecoder("utf-8")("replace")
    )


_jobs: dict[str, _ChildJob] = {}  # each by a name that only its caller knows


def start(gateway: Gateway) -> Answer:
    words = body(fields({"words": list_of(any_text)}))["words"]
    subcommand, _ = subcommand_of(words)
    if subcommand not in _FOR_THE_NODE or not gateway.node_context.start_child_job:
        raise Refusal("route_not_offered")
    caller = _caller(gateway, subcommand)
    if sum(each.process.poll() is None for each in list(_jobs.values())) >= _MOST_AT_ONCE:
        raise Refusal("too_many_pulls")
    output, name = tempfile.TemporaryFile(), secrets.token_hex(16)  # noqa: SIM115
    process = gateway.node_context.start_child_job(caller | {"words": words}, output)
    _jobs[name] = _ChildJob(process, output)
    for abandoned in list(_jobs)[: -4 * _MOST_AT_ONCE]:
        _forget(abandoned)
    return {"job": name}


def _forget(name: str) -> None:
    if job := _jobs.pop(name, None):  # another request may have come first
        job.output.close()


def _caller(gateway: Gateway, subcommand: str) -> Row:
    """Returns the caller's Project, and the audit event of its call."""
    token = required_token()
    # extra.sh is no run, and the owner has approved it.
    if project_id := gateway.script_tokens.of_extra.get(token):
        return {"project": project_id}
    with (
        gateway.acting_on(token, to_write=True) as actor,
        file_change(actor, "ql.call", [subcommand]) as event,
    ):
        return {"project": actor.project_id, "call": str(event["event_id"])}


def poll(_: Gateway) -> Answer:
    name = body(fields({"job": text}))["job"]
    if not (job := _jobs.get(name)):
        raise Refusal("token_is_alive")
    status = job.process.poll()
    data = os.pread(job.output.fileno(), 2**20, job.shown)
    job.shown += len(data)
    if is_over := status is not None and not data:
        _forget(name)
    return {"output": job.decoder.decode(data), "status": status if is_over else None}


routes.for_anyone("/qlapi/ql", start, "POST")
routes.for_anyone("/qlapi/qlNews", poll, "POST")

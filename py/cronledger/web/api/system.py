"""/auth, /user, /health and /system, and a clear answer for what the panel has and we leave out."""

from flask import request

from cronledger.access.tokens import app_token
from cronledger.model.errors.refusal import Refusal
from cronledger.notifications.channels import send_message
from cronledger.store.policy import authorize
from cronledger.web.api.common import shapes
from cronledger.web.api.common.envelope import iso_time, json_response
from cronledger.web.api.common.routes import ANY_TOKEN, Answer, Caller, Routes, bearer_token
from cronledger.web.api.common.shapes import body, fields, string, text
from cronledger.web.gateway import Gateway
from cronledger.web.visitors import require_safe_for_secrets

routes = Routes("system.read")

TOKEN_PATH = "/auth/token"
# Clients choose their calls by the version, so it is that of the panel whose protocol this is.
_PROTOCOL = {
    "isInitialized": True,
    "version": "2.21.0",
    "publishTime": 1781794800,
    "branch": "master",
    "changeLog": "This is cronledger, which speaks the protocol of QingLong 2.21.",
    "changeLogLink": "https://github.com/whyour/qinglong/releases",
}
_LEFT_OUT = {
    "system.read": (
        "PUT /system/<any('command-run', 'command-stop', 'update-check', update, reload):rest>",
        "PUT /system/<any(config, data, auth):group>/<path:rest>",
        "GET /system/log",
        "DELETE /system/log",
    ),
    "task.read": (
        "PUT /crons/status",
        "GET /crons/import",
        "POST /crons/views",
        "PUT /crons/views",
        "DELETE /crons/views",
        "PUT /crons/views/<rest>",
        "POST /crons/<word>/instances/<rest>/stop",
    ),
    "dashboard.read": ("POST /dashboard/record",),
    "script.read": ("PUT /scripts/<any(run, stop):rest>",),
    "config.read": ("GET /configs/samples",),
}


def token(gateway: Gateway) -> Answer:
    require_safe_for_secrets(gateway)
    sent = shapes.query({"client_id": text, "client_secret": text})
    with gateway.pool.lend(to_write=True) as store:
        address = (request.remote_addr or "")[:64]
        issued = app_token(store, sent["client_id"], sent["client_secret"], address)
    expiration = issued.expires_at_ms // 1000
    return {"data": {"token": issued.text, "token_type": "Bearer", "expiration": expiration}}


def about(gateway: Gateway) -> Answer:
    """Describes the protocol. It needs no token, but checks one that is sent."""
    if (sent := bearer_token()) and sent.isprintable():
        with gateway.acting_on(sent, to_write=False) as actor:
            authorize(actor, "system.read")
    return {"data": _PROTOCOL}


def health(gateway: Gateway) -> Answer:
    """Reports readiness. Anyone may ask, so the panel's figures are in /dashboard/system."""
    is_ready = gateway.is_ready()
    status = 200 if is_ready else 503
    data = {"status": "ok" if is_ready else "error", "services": {"http": True, "grpc": is_ready}}
    return json_response({"code": status, "data": data}, status)


routes.for_anyone(TOKEN_PATH, token)
routes.for_anyone("/system", about)
routes.for_anyone("/health", health)


@routes.on("GET", "/user", ANY_TOKEN)
def user(caller: Caller) -> Answer:
    """Names the token's holder. Scripts ask this to see whether their token works."""
    name = caller.actor.subject_id.removeprefix(f"app/{caller.actor.project_id}/")
    return {"data": {"username": name, "avatar": "", "twoFactorActivated": False}}


@routes.on("GET", "/system/config")
def settings(caller: Caller) -> Answer:
    times = dict.fromkeys(("createdAt", "updatedAt"), iso_time(0))
    info = {"timezone": caller.zone.key}
    return {"data": {"id": 1, "ip": None, "type": "systemConfig", "info": info, **times}}


@routes.on("PUT", "/system/notify")
def notify(caller: Caller) -> Answer:
    sent = body(fields({"title": string, "content": string}))
    if not send_message(caller.actor, sent["title"], sent["content"]):
        raise Refusal("no_channel")
    return {"message": "It is on its way."}


def left_out(_: Caller, **__: str) -> Answer:
    raise Refusal("route_not_offered")


for operation, lines in _LEFT_OUT.items():
    for line in lines:
        method, path = line.split(" ", 1)
        routes.on(method, path, operation, writes=False)(left_out)

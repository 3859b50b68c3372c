"""The one way to a handler: with a live token, whose holder the store lets at that group."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from flask import Flask, Response, request

from cronledger.envs.token_access import TokenEnvs
from cronledger.keys.secret_store import SecretStore
from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import listening
from cronledger.settings.values import project_zone
from cronledger.store.policy import Actor, authorize
from cronledger.web.api.common.envelope import json_response
from cronledger.web.api.common.targets import target_of
from cronledger.web.gateway import Gateway

Answer = Mapping[str, Any] | Response
ANY_TOKEN = "any token"  # in place of an operation, for a route that needs no scope


@dataclass
class Caller:
    actor: Actor
    token: str = field(repr=False)
    gateway: Gateway

    @cached_property
    def zone(self) -> ZoneInfo:
        return project_zone(self.actor)

    @cached_property
    def secret_store(self) -> SecretStore:
        return self.gateway.node_context.secret_store_of(self.actor.store)

    @property
    def envs(self) -> TokenEnvs:
        return TokenEnvs(self.actor, self.secret_store, self.token, partial(target_of, "env.edit"))


class Route(NamedTuple):
    method: str
    path: str
    handler: Callable[..., Answer]
    operation: str | None  # that the caller must be allowed. With none, anyone may call.
    writes: bool


class Routes:
    def __init__(self, operation: str | None = None) -> None:
        self._operation = operation
        self.all: list[Route] = []

    def on(
        self, method: str, path: str, operation: str | None = None, *, writes: bool | None = None
    ) -> Callable[[Callable[..., Answer]], Callable[..., Answer]]:
        """Registers a handler, which gets a Caller and the parts of the path."""
        needed = operation or self._operation
        if needed is None:
            raise TypeError(f"{path} names no operation")

        def add(handler: Callable[..., Answer]) -> Callable[..., Answer]:
            does_write = method != "GET" if writes is None else writes
            self.all.append(Route(method, path, handler, needed, does_write))
            return handler

        return add

    def for_anyone(
        self, path: str, handler: Callable[[Gateway], Answer], method: str = "GET"
    ) -> None:
        self.all.append(Route(method, path, handler, None, writes=False))

    def add_to(self, app: Flask, gateway: Gateway, prefix: str) -> None:
        for route in self.all:
            path = prefix + route.path
            app.add_url_rule(
                path,
                f"{route.method} {path}",
                partial(_answer, gateway, route),
                methods=[route.method],
                provide_automatic_options=False,
            )


def bearer_token() -> str | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def required_token() -> str:
    token = bearer_token()
    if not token or not token.isprintable():
        raise Refusal("token_missing")
    return token


def _answer(gateway: Gateway, route: Route, /, prefix: str = "", **parts: str) -> Response:
    with ExitStack() as stack:
        stack.enter_context(listening(lambda _: None))  # advice that is for a terminal
        if route.operation is None:
            answer = route.handler(gateway)
        else:
            token = required_token()
            actor = stack.enter_context(gateway.acting_on(token, to_write=route.writes))
            if route.operation != ANY_TOKEN:
                authorize(actor, route.operation, partial(target_of, route.operation))
            answer = route.handler(Caller(actor, token, gateway), **parts)
    return answer if isinstance(answer, Response) else json_response({"code": 200, **answer})

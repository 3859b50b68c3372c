"""The two applications: the listener's, and that of the scripts' socket."""

from flask import Flask

from cronledger.web.api import configs, crons, envs, logs, ql, qlapi, scripts, subscriptions, system
from cronledger.web.api.envelope import answer_errors
from cronledger.web.api.routes import Routes
from cronledger.web.gateway import Gateway

MAX_BODY_BYTES = 8 * 1024 * 1024
API_ROUTES = [
    module.routes for module in (system, envs, crons, subscriptions, logs, scripts, configs)
]


def listener_app(gateway: Gateway) -> Flask:
    return _app(gateway, API_ROUTES, ("/open", "/api"))


def scripts_app(gateway: Gateway) -> Flask:
    return _app(gateway, [qlapi.routes, ql.routes], ("",))


def _app(gateway: Gateway, groups: list[Routes], prefixes: tuple[str, ...]) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config.update(MAX_CONTENT_LENGTH=MAX_BODY_BYTES, MAX_FORM_MEMORY_SIZE=MAX_BODY_BYTES)
    app.url_map.strict_slashes = app.url_map.merge_slashes = False
    for routes in groups:
        for prefix in prefixes:
            routes.add_to(app, gateway, prefix)
    answer_errors(app, gateway.say)
    return app

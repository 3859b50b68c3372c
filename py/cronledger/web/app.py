"""The two applications: the listener's, and that of the scripts' socket."""

from collections.abc import Iterable, Sequence
from functools import cache
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask

from cronledger.web import monitoring
from cronledger.web.address import Network
from cronledger.web.api import dashboard, envs, notifier, ql, qlapi, runs, subscriptions, system
from cronledger.web.api.common.envelope import answer_errors
from cronledger.web.api.common.routes import Routes
from cronledger.web.api.cross_origin import CrossOrigin
from cronledger.web.api.scripts import configs, files
from cronledger.web.api.tasks import crons
from cronledger.web.bodies import bound_bodies
from cronledger.web.gateway import Gateway
from cronledger.web.proxies import trusting_proxies

_API_PREFIXES = ("/open", "/api")
_EITHER_PREFIX = "/<any(open, api):prefix>"
API_ROUTES = [
    module.routes
    for module in (system, envs, crons, subscriptions, runs, files, configs, dashboard)
]


@cache
def cross_origin() -> CrossOrigin:
    """Returns the CORS rules: for the routes that need a token, and the one that gives it."""
    of_the_api = (
        (route.method, _EITHER_PREFIX + route.path)
        for routes in API_ROUTES
        for route in routes.all
        if route.operation or route.path == system.TOKEN_PATH
    )
    return CrossOrigin([*of_the_api, ("GET", "/metrics")])


def listener_app(gateway: Gateway, proxies: Sequence[Network] = ()) -> Flask:
    """Builds the API, and at every other path the console, which loads at its first request."""
    app = _app(gateway, API_ROUTES, _EITHER_PREFIX)
    monitoring.Monitor(gateway).add_to(app)
    cross_origin().add_to(app)
    api = app.wsgi_app

    @cache
    def console() -> WSGIApplication:
        from cronledger.web.console.app import console_app

        return console_app(gateway).wsgi_app

    def dispatch(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        first_part = "/" + environ["PATH_INFO"].lstrip("/").partition("/")[0].lower()
        if first_part in (*_API_PREFIXES, *monitoring.PATHS):
            return api(environ, start_response)
        return console()(environ, start_response)

    app.wsgi_app = trusting_proxies(proxies, dispatch)  # type: ignore[method-assign,assignment]
    return app


def scripts_app(gateway: Gateway) -> Flask:
    return _app(gateway, [qlapi.routes, notifier.routes, ql.routes], "")


def _app(gateway: Gateway, groups: list[Routes], prefix: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    bound_bodies(app)
    app.url_map.strict_slashes = app.url_map.merge_slashes = False
    for routes in groups:
        routes.add_to(app, gateway, prefix)
    answer_errors(app, gateway.say)
    return app

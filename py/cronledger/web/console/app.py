"""The console's application: its pages, its templates' helpers, and the headers of every answer."""

from importlib import import_module

from flask import Flask, Response
from jinja2 import StrictUndefined
from werkzeug.routing import IntegerConverter

from cronledger.model.errors.catalog import Listed, Phrase
from cronledger.web.bodies import bound_bodies
from cronledger.web.console.common import advice, assets, cookies, display, language, words
from cronledger.web.console.common.errors import answer_errors
from cronledger.web.console.common.page_guard import PageGuard
from cronledger.web.console.common.pages import PAGES
from cronledger.web.console.common.request_context import can, here, url, way_back
from cronledger.web.console.ledger.acts import operation_label
from cronledger.web.gateway import Gateway

# Importing a module lists its pages.
_PAGE_MODULES = """
    access.account access.apps access.first_visit
    envs.bulk envs.editing envs.history envs.importing envs.rows
    ledger.records ledger.undo notifications runs sandboxes
    scripts.files scripts.hooks scripts.libraries scripts.moves scripts.runs scripts.versions
    settings subscriptions.edit subscriptions.pulls tasks.edit tasks.read upkeep
""".split()
for _module in _PAGE_MODULES:
    import_module(f"{__package__}.{_module}")

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self';"
    " img-src 'self'; connect-src 'self'; manifest-src 'self'; form-action 'self';"
    " base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
_IN_TEMPLATES = (
    language._,
    language._n,
    language.language,
    language.advice_for,
    language.say_phrase,
    advice.say_problem,
    advice.say_refusal,
    operation_label,
    Listed,
    Phrase,
    cookies.form_token,
    cookies.take_notice,
    assets.asset,
    can,
    here,
    url,
    way_back,
)


class _Number(IntegerConverter):
    """A number in a path, small enough for either engine."""

    regex = "[0-9]{1,18}"


def console_app(gateway: Gateway) -> Flask:
    app = Flask(__name__, static_folder=None)
    bound_bodies(app)
    app.url_map.strict_slashes = app.url_map.merge_slashes = False
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True, "undefined": StrictUndefined}
    app.jinja_env.globals |= {helper.__name__: helper for helper in _IN_TEMPLATES}
    app.jinja_env.globals |= {"show": display, "words": words}
    app.url_map.converters["number"] = _Number
    answer = PageGuard(gateway).answer
    for page in PAGES.values():
        app.add_url_rule(
            page.path, page.name, answer, methods=[page.method], provide_automatic_options=False
        )
    answer_errors(app, gateway.say)
    app.after_request(_finished)
    return app


def _finished(response: Response) -> Response:
    cookies.write_pending(response)
    response.headers.update(_HEADERS)
    if not response.cache_control.immutable:
        response.headers["Cache-Control"] = "no-store"
    return response

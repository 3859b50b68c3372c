"""What a handler has at hand, and its two kinds of answer: a page, or a redirect with a notice."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

from flask import Response, g, render_template, request, url_for

from cronledger.access.sessions import Origin, User
from cronledger.envs.log_remarks import with_remarks
from cronledger.keys.secret_store import SecretStore
from cronledger.runtime.context import NodeContext
from cronledger.store.policy import Actor
from cronledger.web.console.common import cookies
from cronledger.web.console.common.cookies import Notice
from cronledger.web.console.common.pages import PAGES, Needs
from cronledger.web.gateway import Gateway

_OUR_PATH = re.compile(r"/(?![/\\])[!-~]*")


@dataclass
class RequestContext:
    gateway: Gateway
    user: User
    now_ms: int
    project_id: str = ""  # of the path. The account's pages have none.
    zone: ZoneInfo = ZoneInfo("UTC")  # noqa: RUF009
    is_archived: bool = False

    @property
    def actor(self) -> Actor:
        return Actor(self.user.store, self.user.name, self.project_id)

    @property
    def node_context(self) -> NodeContext:
        return self.gateway.node_context

    @cached_property
    def secret_store(self) -> SecretStore:
        return self.node_context.secret_store_of(self.user.store)

    @cached_property
    def shown_project(self) -> str:
        """The Project that the page's links lead into."""
        projects = list(self.user.permissions)
        usual = (self.project_id, request.args.get("in"), "default", *projects)
        return next((each for each in usual if each in projects), "")

    def may(self, operation: str) -> bool:
        return operation in self.user.permissions.get(self.shown_project, ())

    def with_remarks(self, log: str) -> str:
        return with_remarks(self.actor, self.secret_store, log) if self.may("env.list") else log


def can(page: str, method: str = "GET") -> bool:
    """Whether to show a link or a button. PageGuard asks the store again."""
    needs = PAGES[page, method].needs
    return isinstance(needs, Needs) or bool(g.context.may(needs))


def url(page: str, /, **parts: Any) -> str:
    needs = (PAGES.get((page, "GET")) or PAGES[page, "POST"]).needs
    if not isinstance(needs, Needs):
        parts.setdefault("project", g.context.shown_project)
    elif needs is Needs.SESSION and "context" in g and len(g.context.user.permissions) > 1:
        parts["in"] = g.context.shown_project
    return url_for(page, **{key: part for key, part in parts.items() if part != ""})


def here(**changes: object) -> str:
    """Returns this page's URL with a changed query, or after a button that of its page."""
    if request.method == "POST" and (request.endpoint, "GET") not in PAGES:
        return way_back()
    query = {**request.args, "lang": None, **changes}
    text = urlencode({key: value for key, value in query.items() if value not in (None, "")})
    return quote(request.script_root + request.path) + (f"?{text}" if text else "")


def way_back() -> str:
    """Returns the URL to go back to, which is never on another site."""
    asked = request.values.get("back", "")
    if not asked and "context" in g and g.context.project_id:
        return url("upkeep.glance")
    is_ours = _OUR_PATH.fullmatch(asked) and asked.startswith(quote(request.script_root) + "/")
    return asked if is_ours else url_for("upkeep.home")


def origin() -> Origin:
    address, browser = request.remote_addr or "", request.user_agent.string
    return Origin(ascii(address)[1:-1][:64], ascii(browser)[1:-1][:200])


def render(template: str, status: int = 200, /, **values: object) -> Response:
    html = render_template(f"{template}.html", context=g.get("context"), **values)
    # A byte of an adopted text that was not UTF-8 is shown as a question mark.
    return Response(html.encode(errors="replace"), status, content_type="text/html; charset=utf-8")


def go_to(location: str, *, with_the_form: bool = False) -> Response:
    return Response(status=307 if with_the_form else 303, headers={"Location": location})


def done(text: str, location: str | None = None, undo: str | None = None) -> Response:
    """Redirects with a notice, by default to the page that the button was on."""
    response = go_to(location or way_back())
    cookies.leave_notice(response, Notice(text, undo))
    return response

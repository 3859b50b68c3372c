"""The page of the one-time link, at which the owner of a new store picks a password."""

from functools import cache
from urllib.parse import urlsplit
from zoneinfo import available_timezones

from flask import Response, g, request, url_for

from cronledger.access.known_browsers import new_browser_cookie
from cronledger.access.setup_link import owner_of_link, setup_stage, use_setup_link
from cronledger.model.errors.refusal import Refusal
from cronledger.model.units.timezones import DEFAULT_TIMEZONE
from cronledger.upkeep.plain_copies import panel_beside
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import Form
from cronledger.web.console.common.language import LANGUAGES, _, language
from cronledger.web.console.common.pages import Needs
from cronledger.web.console.common.request_context import done, go_to, origin, render
from cronledger.web.gateway import Gateway
from cronledger.web.visitors import parse_address, plain_http_refusal

_FIELDS = {
    "setup_link_": "link",
    "password_invalid": "password",
    "passwords_differ": "again",
    "timezone_": "timezone",
}


@pages.form("/setup", Needs.NOTHING)
def set_up(gateway: Gateway) -> Response:
    if refusal := plain_http_refusal(gateway):
        return render("access/needs_https", 403, refusal=refusal)
    with gateway.pool.lend() as store:
        if setup_stage(store) != "new":
            return go_to(url_for("access.account.log_in", spent=1))
        # With no zone of its own, a Project gets the panel's when that is adopted.
        has_a_panel = _has_a_panel(gateway)
        chosen = {"language": language(), "timezone": "" if has_a_panel else DEFAULT_TIMEZONE}
        form = Form({"link": "", "password": "", "again": "", **chosen})
        if form.is_sent:
            with form.showing_refusals(_FIELDS):
                token = form["link"].strip().rpartition("#")[2]
                owner = owner_of_link(store, token)
                if form["password"] != form["again"]:
                    raise Refusal("passwords_differ")
                settings = {name: form[name] for name in chosen if form[name]}
                g.new_token = use_setup_link(
                    store, token, form["password"], settings, origin(), _console_url()
                )
                g.new_browser_cookie = new_browser_cookie(store, owner.subject_id)
                if form["language"] in LANGUAGES:
                    g.language = g.chosen_language = form["language"]
                said = _("You are logged in. Next time, the user is {user}.", user=owner.subject_id)
                return done(said, url_for("upkeep.glance", project=owner.project_id))
    return form.render("access/first_visit", zones=_zones(), has_a_panel=has_a_panel)


def _has_a_panel(gateway: Gateway) -> bool:
    context = gateway.node_context
    return any(panel_beside(context.scripts_of(each)) for each in context.home.scripts_folders())


@cache
def _zones() -> list[str]:
    return sorted(name for name in available_timezones() if "/" in name or name == "UTC")


def _console_url() -> str | None:
    """Returns this visit's address, unless a phone could not use it or a proxy has hidden it."""
    host, ours = urlsplit(request.host_url).hostname or "", request.host_url.rstrip("/")
    address = parse_address(host)
    is_local = address and (address.is_loopback or address.is_unspecified)
    if is_local or host.rpartition(".")[2] == "localhost":
        return None
    return request.url_root if request.headers.get("Origin", ours) == ours else None

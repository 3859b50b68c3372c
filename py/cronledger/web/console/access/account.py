"""Logging in and out, and one's own password, second factor and sessions."""

from flask import Response, g, request, url_for

from cronledger.access import sessions
from cronledger.access.known_browsers import new_browser_cookie
from cronledger.access.setup_link import setup_stage
from cronledger.access.tokens import has_passwords
from cronledger.keys.passwords import new_second_factor, provisioning_uri, second_factor_of
from cronledger.model.errors.refusal import Refusal
from cronledger.settings.values import zone_of
from cronledger.web.console.common import cookies, interrupted, pages
from cronledger.web.console.common.forms import Form
from cronledger.web.console.common.language import _
from cronledger.web.console.common.pages import Needs
from cronledger.web.console.common.request_context import (
    RequestContext,
    done,
    go_to,
    origin,
    render,
    way_back,
)
from cronledger.web.gateway import Gateway
from cronledger.web.visitors import plain_http_refusal, require_safe_for_secrets

_FIELDS = {
    "password_rejected": "password",
    "password_invalid": "new",
    "code_": "code",
    "passwords_differ": "again",
}


@pages.form("/login", Needs.NOTHING)
def log_in(gateway: Gateway) -> Response:
    if refusal := plain_http_refusal(gateway):
        return render("access/needs_https", 403, refusal=refusal)
    form = Form({"user": "", "password": "", "code": ""})
    kept = request.form.get("kept")
    if "interrupted" in request.args:  # what was posted is another form
        kept = interrupted.packed_fields() if cookies.is_from_here() else None
        form.is_sent, form.errors = False, {}
    with gateway.pool.lend() as store:
        if form.is_sent:
            with form.showing_refusals():
                given = form.required("user"), form["password"], form["code"]
                g.new_token = sessions.log_in(store, *given, origin(), cookies.read("browser"))
                g.new_browser_cookie = new_browser_cookie(store, given[0])
                return go_to(way_back(), with_the_form=bool(kept))
        has_ended = "ended" in request.args
        stage = None if has_passwords(store) else setup_stage(store)
        return form.render("access/login", stage=stage, has_ended=has_ended, kept=kept)


@pages.act("/logout", Needs.SESSION)
def log_out(context: RequestContext) -> Response:
    sessions.end_sessions(context.user, this_one=True)
    return go_to(url_for("access.account.log_in"))


@pages.show("/account", Needs.SESSION)
def own(context: RequestContext) -> Response:
    context.zone = zone_of(context.user.store, context.shown_project)
    return render(
        "access/account",
        sessions=sessions.list_sessions(context.user),
        has_second_factor=sessions.has_second_factor(context.user),
    )


@pages.act("/account/other-sessions/end", Needs.SESSION)
def end_other_sessions(context: RequestContext) -> Response:
    sessions.end_sessions(context.user, this_one=False)
    return done(_("The other sessions have ended."))


@pages.form("/account/password", Needs.SESSION)
def password(context: RequestContext) -> Response:
    require_safe_for_secrets(context.gateway)
    form = Form({"password": "", "new": "", "again": ""})
    if form.is_sent:
        with form.showing_refusals(_FIELDS):
            if form["new"] != form["again"]:
                raise Refusal("passwords_differ")
            sessions.change_password(context.user, origin(), form["password"], form["new"])
            return go_to(url_for("access.account.log_in", ended=1))
    return form.render("access/password")


@pages.form("/account/second-factor", Needs.SESSION)
def second_factor(context: RequestContext) -> Response:
    """Turns the second factor on if it is off, and off if it is on."""
    import segno

    require_safe_for_secrets(context.gateway)
    is_on = sessions.has_second_factor(context.user)
    form = Form({"password": "", "code": ""})
    sent = request.form.get("key") if form.is_sent else None
    # A phone often reloads the page when its owner comes back from the authenticator.
    key = "" if is_on else sent or cookies.offered_key() or new_second_factor()
    if form.is_sent:
        with form.showing_refusals(_FIELDS):
            sessions.set_second_factor(context.user, origin(), form["password"], key, form["code"])
            response = go_to(url_for("access.account.log_in", ended=1))
            cookies.write(response, "second-factor", "")
            return response
    if is_on:
        return form.render("access/second_factor", key=None)
    uri = provisioning_uri(second_factor_of(key), context.user.name)
    picture = segno.make(uri).svg_inline(omitsize=True, light="#fff", svgclass="qr")
    response = form.render("access/second_factor", key=key, uri=uri, picture=picture)
    cookies.offer_key(response, key)
    return response

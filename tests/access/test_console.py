"""Passwords, the second factor, sessions, and proxies."""

import base64
import time
from ipaddress import ip_network

import pytest
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP

from cronledger.web.app import listener_app
from tests.support.api_clients import InProcess, Listening
from tests.support.console_client import PASSWORD, P, Visitor
from tests.support.serving import add

REJECTED = "The name, the password or the code is wrong."


def is_in(browser):
    return browser.get("/account").status == 200


def code_of(key, seconds_off=0):
    return TOTP(base64.b32decode(key), 6, SHA1(), 30).generate(time.time() + seconds_off).decode()


def test_with_no_password_nobody_gets_in_and_serve_says_so(cli, data):
    with InProcess(cli) as client:
        browser = Visitor(client.app)
        assert "No password has been set" in browser.get("/login").text
        assert REJECTED in browser.log_in(cli.first_user, "").text
    cli.ok("task", "add", "a", "--command", "true")  # or `serve` would offer its one-time link
    with cli.spawn("serve", "--listen", "127.0.0.1:0") as process:
        lines = [next(process.stderr) for _ in range(3)]
        process.terminate()
    assert any("`cronledger user password NAME`" in line for line in lines)


@pytest.mark.only("sqlite")
def test_a_password_is_stretched_and_may_be_piped_as_people_save_it(cli, data, monkeypatch):
    monkeypatch.undo()
    cli.refused("password_invalid", "user", "password", "owner", input="short\n")
    cli.refused("password_is_a_users", "user", "password", "nobody", input=PASSWORD)
    cli.ok("user", "password", "owner", input="\ufeffcafe\u0301 au lait\r\n")
    assert cli.sql("select stretching from password_revisions")[0][0].startswith(
        "scrypt 32768 8 3 "
    )
    with InProcess(cli) as client:
        assert Visitor(client.app).log_in("owner", "caf\xe9 au lait").status == 303


def test_ten_failures_lock_that_address_alone(cli, app):
    browser = Visitor(app)
    assert REJECTED in browser.log_in("nobody").text
    for _ in range(10):
        page = browser.log_in(cli.first_user, "wrong guess")
        assert (page.status, REJECTED in page.text, "wrong guess" in page.html) == (
            403,
            True,
            False,
        )
    assert browser.log_in(cli.first_user).status == 429
    assert Visitor(app, REMOTE_ADDR="127.0.0.2").log_in(cli.first_user).status == 303
    cli.ok("user", "password", cli.first_user, input=PASSWORD)
    assert browser.log_in(cli.first_user).status == 303


def test_a_user_with_no_role_is_told_so_wherever_the_login_leads(cli, app):
    cli.ok("user", "add", "ann")
    cli.ok("user", "password", "ann", input=PASSWORD)
    browser = Visitor(app)
    browser.log_in("ann")
    for path in ("/", f"{P}/", f"{P}/tasks"):
        assert "You have no role in any Project." in browser.then(browser.get(path)).text


def test_a_new_password_that_is_sent_twice_is_confirmed_twice(owner):
    path, new = "/account/password", {"new": "a longer one", "again": "a longer one"}
    shown = owner.get(path)
    answers = [owner.send(path, shown, password=PASSWORD, **new) for _ in range(2)]
    assert [each.location for each in answers] == ["/login?ended=1"] * 2


def test_a_second_factors_key_outlasts_a_reload_but_not_its_session(cli, owner):
    path = "/account/second-factor"
    key = owner.get(path).value("key")
    assert owner.post(path, {"csrf": "forged", "key": "A" * 32}).status == 403
    assert owner.get(path).value("key") == key
    owner.press("/logout")
    owner.log_in(cli.first_user)
    assert owner.get(path).value("key") != key


@pytest.mark.only("sqlite")
@pytest.mark.parametrize(
    ("back", "landing"),
    [
        (f"{P}/runs?state=failed",) * 2,
        *((to, "/") for to in ("//a.test", "/\\a.test", "http://a.test", "/\t/a")),
    ],
)
def test_a_login_leads_back_but_never_to_another_site(app, back, landing):
    browser = Visitor(app)
    before = browser.get("/login").headers["Set-Cookie"]
    answer = browser.post(
        "/login", {"user": "owner", "password": PASSWORD}, query_string={"back": back}
    )
    assert answer.location == landing
    cookie = answer.headers["Set-Cookie"]
    assert cookie.partition(";")[0] != before.partition(";")[0]
    assert ("HttpOnly" in cookie, "SameSite=Lax" in cookie, "Secure" in cookie) == (
        True,
        True,
        False,
    )


def test_a_form_of_another_session_or_site_changes_nothing(cli, app, visitor):
    add(cli, "job", "true")
    owner, other = visitor(), visitor()
    for fields, headers in (
        ({"csrf": ""}, {}),
        ({"csrf": other.csrf}, {}),
        ({}, {"Sec-Fetch-Site": "same-site"}),
    ):
        assert owner.post(f"{P}/tasks/disable?task=1", fields, headers=headers).status == 403
    assert cli.result("task", "show", "job")["enabled"]
    assert Visitor(app).post("/login", {"user": cli.first_user, "password": PASSWORD}).status == 403


def test_what_ends_a_session(cli, visitor):
    first, second, third, operator = visitor(), visitor(), visitor(), visitor("operator")
    kept = third.client.get_cookie("cronledger-session").value
    third.press("/logout")
    third.client.set_cookie("cronledger-session", kept)
    assert list(map(is_in, (first, second, third))) == [True, True, False]
    first.press("/account/other-sessions/end")
    assert list(map(is_in, (first, second, operator))) == [True, False, True]
    cli.ok("role", "revoke", "operator")
    assert list(map(is_in, (first, operator))) == [True, False]
    cli.ok("user", "password", cli.first_user, input="another one")
    assert not is_in(first)


def test_a_password_ends_with_its_setters_role_even_if_it_was_changed(cli, app, visitor):
    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "owner")
    new = {"new": "a longer one", "again": "a longer one"}
    visitor("viewer").send("/account/password", password=PASSWORD, **new)
    browser = Visitor(app)
    browser.log_in("viewer", "a longer one")
    assert is_in(browser)
    revoked = cli.result("role", "revoke", cli.first_user, *cli.as_user("ann"))
    assert (revoked["lapsed_passwords"], is_in(browser)) == (["viewer"], False)


def test_even_a_viewer_changes_their_own_password(visitor):
    viewer, path = visitor("viewer"), "/account/password"
    new = {"new": "a longer one", "again": "a longer one"}
    assert "not your password" in viewer.send(path, password="guess", **new).about("password")
    assert "differ" in viewer.send(path, password=PASSWORD, new="x" * 8, again="y").about("again")
    assert "log in again" in viewer.save(path, password=PASSWORD, **new).text
    assert not is_in(viewer)
    assert (viewer.log_in("viewer").status, viewer.log_in("viewer", new["new"]).status) == (
        403,
        303,
    )


def test_a_second_factor(cli, owner):
    path, user = "/account/second-factor", cli.first_user
    shown = owner.get(path)
    key = shown.value("key")
    refused = owner.send(path, shown, password=PASSWORD, code=code_of(key, 300))
    assert ("not the present code" in refused.about("code"), refused.value("key")) == (True, key)
    owner.save(path, shown, password=PASSWORD, code=code_of(key))
    assert base64.b32decode(key) not in bytes(
        cli.sql("select second_factor from current_passwords")[0][0]
    )
    for wrong in ("", code_of(key, 300), "六"):
        assert REJECTED in owner.log_in(user, code=wrong).text
    code = code_of(key)
    assert REJECTED in owner.log_in(user, "wrong guess", code).text
    assert owner.log_in(user, code=f"{code[:3]} {code[3:]}").status == 303
    assert REJECTED in owner.log_in(user, code=code).text

    owner.save("/account/password", password=PASSWORD, new="a longer one", again="a longer one")
    assert owner.log_in(user, "a longer one").status == 403
    assert owner.log_in(user, "a longer one", code_of(key, 30)).status == 303
    owner.save(path, password="a longer one")
    assert owner.log_in(user, "a longer one").status == 303


FORWARDED = {
    "X-Forwarded-For": "192.0.2.7",
    "X-Forwarded-Proto": "https",
    "X-Forwarded-Prefix": "/ql",
}


@pytest.mark.only("sqlite")
def test_behind_a_proxy_every_url_has_its_prefix(cli, app):
    add(cli, "job", "true")
    with InProcess(cli) as client:
        behind = listener_app(client.gateway, [ip_network("127.0.0.0/8")]).test_client(False)
        shown = behind.get("/login", headers=FORWARDED)
        csrf = shown.text.partition('name="csrf" value="')[2].partition('"')[0]
        headers = FORWARDED | {"Cookie": shown.headers["Set-Cookie"].partition(";")[0]}
        fields = {"csrf": csrf, "user": "owner", "password": PASSWORD}
        answer = behind.post("/login", data=fields, headers=headers)
        cookie = answer.headers["Set-Cookie"]
        assert (answer.location, "Secure" in cookie, "Path=/ql;" in cookie) == ("/ql/", True, True)
        headers["Cookie"] = cookie.partition(";")[0]
        assert "192.0.2.7" in behind.get("/account", headers=headers).text
        html = behind.get(f"{P}/tasks", headers=headers).text
        assert html.count('="/') == html.count('="/ql/') > 20


@pytest.mark.only("sqlite")
@pytest.mark.parametrize(("proxy", "prefix"), [(None, ""), ("192.0.2.1", ""), ("127.0.0.1", "/ql")])
def test_forwarded_headers_count_only_from_a_named_proxy(cli, data, proxy, prefix):
    with Listening(cli, *(("--trusted-proxy", proxy) if proxy else ())) as server:
        assert f'href="{prefix}/static/' in server.send("GET", "/login", None, FORWARDED).text


@pytest.mark.parametrize("is_logged_in_anew", [False, True])
def test_a_form_that_outlives_its_session_is_shown_again_and_not_carried_out(
    cli, owner, is_logged_in_anew
):
    path, typed = f"{P}/tasks/new", {"name": "签到", "command": "true"}
    fields = owner.get(path).fields | typed
    cli.ok("user", "password", cli.first_user, input=PASSWORD)
    if is_logged_in_anew:
        owner.log_in(cli.first_user)
    page = owner.post(path, fields)
    if not is_logged_in_anew:
        assert "Your session has ended" in page.text
        action, fields = page.undo  # the one form with an action of its own
        proof = {"user": cli.first_user, "password": PASSWORD}
        page = owner.post(action, fields | proof)
    assert ({name: page.value(name) for name in typed}, PASSWORD in page.html) == (typed, False)
    assert (page.status, cli.records("task", "list")) == (403, [])
    assert ("is not saved yet" in page.text, "another site" in page.text) == (True, False)
    owner.save(path, page)
    assert cli.result("task", "list")["name"] == "签到"

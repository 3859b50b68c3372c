"""No password or secret crosses the internet in the clear, and no stranger locks the owner out."""

import base64
from ipaddress import ip_network

import pytest

from cronledger.web.app import listener_app
from tests.support.api_clients import InProcess, Listening
from tests.support.console_client import PASSWORD, Visitor

PUBLIC = "203.0.113.9"
NOT_PUBLIC = """
    127.0.0.1 10.1.2.3 172.31.0.1 192.168.1.2 169.254.3.4 100.101.102.103 ::1 fe80::1%eth0
    fd7a:115c:a1e0::1 ::ffff:192.168.1.2 192.168.1.2:4711 [fd00::1]:4711
""".split()
ALSO_PUBLIC = f"172.32.0.1 100.128.0.1 2001:db8::1 ::ffff:{PUBLIC} {PUBLIC}:80 unknown".split()


@pytest.mark.only("sqlite")
def test_the_login_page_asks_for_no_password_over_plain_http_from_a_public_address(cli, app):
    with InProcess(cli) as client:
        behind = listener_app(client.gateway, [ip_network("127.0.0.1")])

        def is_asked(peer, forwarded="", scheme="http"):
            headers = {"X-Forwarded-For": forwarded, "X-Forwarded-Proto": scheme}
            page = Visitor(behind, REMOTE_ADDR=peer).get("/login", headers=headers)
            assert ("password" in page.fields) != ("--trusted-proxy" in page.text)
            return "password" in page.fields

        assert [each for each in NOT_PUBLIC if not is_asked("127.0.0.1", each)] == []
        assert [each for each in ALSO_PUBLIC if is_asked("127.0.0.1", each)] == []
        assert is_asked("127.0.0.1", PUBLIC, "https")
        assert not is_asked("127.0.0.1", f"10.0.0.1, {PUBLIC}")
        assert not is_asked(PUBLIC, "10.0.0.1", "https")


@pytest.mark.only("sqlite")
def test_each_way_to_send_a_secret_is_refused_before_it_is_judged(cli, app, owner):
    tool = cli.result("app", "add", "tool", "--scope", "metrics")
    pair = {key: tool[key] for key in ("client_id", "client_secret")}
    basic = {
        "Authorization": f"Basic {base64.b64encode(':'.join(pair.values()).encode()).decode()}"
    }
    form = owner.get("/login")
    owner.client.environ_base["REMOTE_ADDR"] = PUBLIC
    for page in (
        owner.send("/login", form, user="owner", password=PASSWORD),
        owner.get("/account/password"),
        owner.post("/account/second-factor", {"password": PASSWORD}),
        owner.get("/open/auth/token", query_string=pair),
        owner.get("/api/auth/token", query_string=pair | {"client_secret": "wrong"}),
        owner.get("/metrics", headers=basic),
    ):
        assert (page.status, "login_needs_https" in page.html) == (403, True)
    assert cli.sql("select count(*) from tokens union all select count(*) from login_failures") == [
        (1,),
        (0,),
    ]
    assert owner.get("/open/auth/token", query_string=pair, base_url="https://host").status == 200


@pytest.mark.only("sqlite")
def test_the_owner_may_allow_it(cli, data):
    tool = cli.result("app", "add", "tool", "--scope", "envs")
    pair = {key: tool[key] for key in ("client_id", "client_secret")}
    with Listening(cli, "--trusted-proxy", "127.0.0.1", "--allow-http-login") as server:
        assert server.ok("GET", "auth/token", headers={"X-Forwarded-For": PUBLIC}, **pair)["token"]


def test_wrong_guesses_from_its_address_do_not_lock_out_a_browser_that_has_logged_in(
    cli, app, visitor
):
    owner, viewer, stranger, user = visitor(), visitor("viewer"), Visitor(app), cli.first_user
    for _ in range(10):
        stranger.log_in(user, "wrong guess")
    mark = owner.client.get_cookie("cronledger-browser").value
    name, _, signature = mark.split(".")
    for forged in (f"{name}.00000000.{signature}", "00.a.b", "zz"):
        stranger.client.set_cookie("cronledger-browser", forged)
        assert stranger.log_in(user).status == 429
    assert viewer.log_in(user).status == 429  # its mark is another user's
    assert owner.log_in(user).status == 303
    for _ in range(10):
        owner.log_in(user, "wrong guess")
    assert owner.log_in(user).status == 429


@pytest.mark.only("sqlite")
def test_a_proxy_that_nobody_has_named_is_believed_when_it_tells_of_plain_http(cli, app):
    def answer(**headers):
        browser = Visitor(app)
        form = browser.get("/login").fields | {"user": "owner", "password": PASSWORD}
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return browser.post("/login", form, headers=named)

    for clear in ({"X_Forwarded_Proto": "http"}, {"Origin": "http://localhost"}):
        assert "login_needs_https" in answer(X_Forwarded_For=PUBLIC, **clear).html
        assert answer(X_Forwarded_For="192.168.1.9", **clear).status == 303
    by_tls = answer(X_Forwarded_For=PUBLIC, Origin="https://localhost")
    assert (by_tls.status, "Secure" in by_tls.headers["Set-Cookie"]) == (303, True)

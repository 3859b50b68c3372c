"""`serve` on an empty home, and the page of its one-time link."""

import re
import shutil
import socket
from ipaddress import IPv4Address

import pytest

from cronledger.cli.common.global_options import GlobalOptions
from cronledger.cli.runtime import listening
from cronledger.cli.runtime.first_start import setup_lines, setup_of
from cronledger.upkeep.first_start import FirstStart
from cronledger.web import own_addresses
from cronledger.web.address import Address, parse_network
from cronledger.web.app import listener_app
from tests.support.api_clients import InProcess
from tests.support.console_client import PASSWORD, P, Visitor
from tests.support.data_folder import make_data
from tests.support.serving import add, stop

sqlite = pytest.mark.only("sqlite")
BOUND = [Address("127.0.0.1", 5700)]
NAS = {"base_url": "http://192.168.1.2:5700"}


def start(cli, bound=BOUND, **more):
    """What `serve` does before it schedules. Returns what it would say."""
    env = {name.removeprefix("CRONLEDGER_").lower(): text for name, text in cli.env.items()}
    given = {name: env.get(name) for name in ("home", "db", "scripts")} | more
    first = FirstStart(setup_of(GlobalOptions(**given)))
    first.prepare(has_addresses=bool(bound))
    return "\n".join(first.lines + setup_lines(first, bound, has_passwords=False))


def token_in(said):
    return re.search(r"/setup#(\S+)", said)[1]


def choose(browser, link, typed=(), **request):
    fields = browser.get("/setup", **request).fields
    chosen = {"link": link, "password": PASSWORD, "again": PASSWORD, **dict(typed)}
    return browser.post("/setup", fields | chosen, **request)


def settings(cli):
    return {
        each["name"]: each["value"] for each in cli.records("setting", "list") if each["is_set"]
    }


def test_from_an_empty_home_to_the_overview(fresh):
    old, said = token_in(start(fresh)), start(fresh)
    token = token_in(said)
    assert "created" not in said
    with InProcess(fresh) as client:
        browser = Visitor(client.app)
        assert "one-time link that serve printed" in browser.get("/login").text
        for link, typed, field, words in (
            (old, {}, "link", "from before a restart"),
            (token[:-1], {"again": "other"}, "link", "incomplete"),
            (token, {"again": "other"}, "again", "differ"),
            (token, {"password": "short", "again": "short"}, "password", "1,024"),
            (token, {"timezone": "Mars/Base"}, "timezone", "Mars/Base"),
            (token, {"language": "tlh"}, "language", "zh"),
        ):
            assert words in choose(browser, link, typed).about(field)
        assert choose(browser, token, {"csrf": "stale"}).status == 403
        assert (fresh.sql("select count(*) from password_revisions"), settings(fresh)) == (
            [(0,)],
            {},
        )
        client.token = token
        assert client.call("GET", "envs").status == 401

        typed = {"language": "zh", "timezone": "Europe/Rome"}
        answer = choose(browser, f" http://nas/setup#{token}\n", typed, **NAS)
        overview = browser.get(answer.location, **NAS)
        assert f"用户名是 {fresh.first_user}" in overview.text
        steps = {f"{P}/{page}/new" for page in ("channels", "variables", "subscriptions")}
        assert steps <= set(overview.links)
        assert settings(fresh) == typed | {"console-url": NAS["base_url"]}
        fresh.ok("env", "set", "COOKIE", input="a")
        assert browser.get(P, **NAS).text.count("已完成") == 1

        late = Visitor(client.app)
        late.get("/login")
        again = late.post("/setup", {"link": token, "password": "x" * 9, "again": "x" * 9})
        assert "no longer works" in late.then(again).text
        assert late.log_in(fresh.first_user).status == 303
    assert "/setup" not in start(fresh)
    fresh.ok("verify")


@sqlite
@pytest.mark.parametrize(
    ("visit", "url"),
    [
        ({"base_url": "http://localhost:5700"}, None),
        ({"base_url": "http://[::1]:5700"}, None),
        ({"base_url": "http://backend:5700", "headers": {"Origin": "https://cron.example"}}, None),
        (
            {
                "headers": {
                    "Origin": "https://cron.example",
                    "X-Forwarded-For": "203.0.113.9",
                    "X-Forwarded-Proto": "https",
                    "X-Forwarded-Host": "cron.example",
                }
            },
            "https://cron.example",
        ),
    ],
)
def test_the_visits_address_is_kept_only_if_others_can_use_it(cli, visit, url):
    token = token_in(start(cli))
    with InProcess(cli) as client:
        browser = Visitor(listener_app(client.gateway, [parse_network("127.0.0.1")]))
        assert choose(browser, token, **visit).status == 303
    assert settings(cli).get("console-url") == url


@sqlite
def test_no_password_from_a_public_address_and_a_prefix_is_kept(cli):
    token = token_in(start(cli))
    with InProcess(cli) as client:
        outsider = Visitor(client.app, REMOTE_ADDR="203.0.113.9")
        typed = {"link": token, "password": PASSWORD, "again": PASSWORD}
        for answer in (outsider.get("/setup"), outsider.post("/setup", typed)):
            assert (answer.status, "login_needs_https" in answer.text) == (403, True)
        answer = choose(Visitor(client.app), token, base_url="http://nas.lan/cron")
    assert (answer.location, settings(cli)["console-url"]) == (f"/cron{P}/", "http://nas.lan/cron")


@sqlite
def test_a_store_in_use_prints_no_link_and_ends_the_one_before(cli):
    start(cli)
    add(cli, "job", "true")
    said = start(cli)
    assert ("/setup" in said, "user password" in said) == (False, True)
    with InProcess(cli) as client:
        browser = Visitor(client.app)
        assert "This store is in use" in browser.then(browser.get("/setup")).text


@sqlite
def test_a_lost_or_mistyped_store_is_not_replaced(fresh):
    typo, store = fresh.folder / "stroe.sqlite", fresh.home / "store.sqlite"
    fresh.refused("not_initialised", "serve", "--db", typo)
    assert not fresh.home.exists()
    start(fresh)
    fresh.refused("store_is_missing", "serve", "--db", typo)
    fresh.move_home(
        shutil.copytree(fresh.home, fresh.folder / "lost", ignore=lambda *_: [store.name])
    )
    fresh.refused("store_is_missing", "serve")
    (emptied := fresh.home / store.name).touch()
    fresh.refused("store_is_missing", "serve")
    assert (typo.exists(), emptied.stat().st_size) == (False, 0)


@sqlite
@pytest.mark.parametrize(
    "step",
    [
        "access.users.create_or_migrate",
        "access.users.add_first_key",
        "access.users.Keyring",
        "upkeep.first_start.set_up_data_folder",
    ],
)
def test_a_setup_that_was_cut_off_is_finished_by_the_next_start(fresh, monkeypatch, step):
    def die(*_):
        raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(f"cronledger.{step}", die)
        with pytest.raises(SystemExit):
            start(fresh, project="lab")
    assert token_in(start(fresh, project="lab")) != token_in(start(fresh))
    assert fresh.sql("select project_id from projects") == [("lab",)]
    assert (fresh.home / "files/lab/data/scripts").is_dir()
    assert (fresh.home / "keyrings/decision.json").exists()


@sqlite
def test_a_panel_in_the_data_folder_is_named_and_can_still_be_adopted(fresh):
    data = make_data(fresh, {}, [{"id": 7, "command": "true"}])
    fresh.env["CRONLEDGER_SCRIPTS"] = str(data / "scripts")
    said = start(fresh)
    assert f"cronledger adopt {data}" in said
    with InProcess(fresh) as client:
        browser = Visitor(client.app)
        overview = browser.then(choose(browser, token_in(said))).text
        assert (f"adopt {data}" in overview, "retire" in overview) == (True, False)
        fresh.ok("adopt", data, "--yes", "--timezone", "Asia/Tokyo")
        overview = browser.get(P).text
    assert (f"adopt {data}" in overview, "Asia/Tokyo" in overview) == (False, True)
    assert [task["number"] for task in fresh.records("task", "list")] == [7]


@pytest.mark.only("postgres")
def test_on_a_server_only_a_login_that_may_sets_it_up_and_only_the_owner_gets_a_link(fresh):
    login = f"node_{fresh.database}"
    fresh.sql(f"create role {login} login in role ql3_runtime, ql3_gateway")
    node = {"db": fresh.server.url(fresh.database, login), "home": str(fresh.folder / "node")}
    try:
        said = start(fresh, **node)
        assert ("ql3_admin" in said, fresh.sql("select * from projects")) == (True, [])
        assert "/setup#" in start(fresh)
        for other in (node, node | {"db": fresh.server.url(fresh.database, "ann")}):
            assert "/setup" not in start(fresh, **other)
        assert not (fresh.folder / "node" / "files").exists()
    finally:
        fresh.sql(f"drop role {login}")


@pytest.mark.only("postgres")
def test_a_home_with_keys_sets_up_no_other_database(fresh):
    (fresh.home / "keyrings").mkdir(parents=True)
    (fresh.home / "keyrings/secret.json").touch()
    assert "Check --db" in start(fresh)
    assert fresh.sql("select * from projects") == []


@sqlite
def test_a_home_that_a_bare_serve_has_set_up_keeps_its_console(fresh):
    assert "created: Project default" in start(fresh, bound=())
    with socket.create_server(("127.0.0.1", 0)) as panel:
        taken = panel.getsockname()[1]
        fresh.change_python(f"import {listening.__name__} as m; m.USUAL_PORT = {taken}")
        process = fresh.spawn("serve")
        link = next(line for line in process.stderr if "/setup#" in line or "Serving" in line)
        next(line for line in process.stderr if line.startswith("Serving"))
        stop(process)
    assert re.fullmatch(rf" +http://127.0.0.1:(?!{taken}/)\d+/setup#[\w-]{{32}}\n", link)
    files = [path for path in fresh.home.rglob("*") if path.is_file()]
    assert [path for path in files if token_in(link).encode() in path.read_bytes()] == []


def test_the_addresses_that_are_printed(monkeypatch, tmp_path):
    assert ("lo", IPv4Address("127.0.0.1")) in list(own_addresses._interfaces())
    hosts = {"lo": "127.0.0.1", "wan": "203.0.113.9", "docker0": "172.17.0.1", "br-lan": "10.0.0.1"}
    interfaces = [(name, IPv4Address(host)) for name, host in hosts.items()]
    monkeypatch.setattr(own_addresses, "_interfaces", lambda: interfaces)
    for sign, host, shown in (
        ("none", "0.0.0.0", ["10.0.0.1:80", "127.0.0.1:80"]),
        (".", "0.0.0.0", ["127.0.0.1:80"]),
        ("none", "::", ["[::1]:80"]),
        ("none", "192.168.1.2", ["192.168.1.2:80"]),
    ):
        monkeypatch.setattr(own_addresses, "_SIGNS_OF_A_CONTAINER", [tmp_path / sign])
        assert list(map(str, own_addresses.addresses_to_visit([Address(host, 80)]))) == shown

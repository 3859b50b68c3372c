"""Who gets in, on every route."""

import json

import pytest

from cronledger.access.tokens import register_for_run
from cronledger.store.base import Role
from cronledger.store.connect import connect
from cronledger.web.api import qlapi
from cronledger.web.app import API_ROUTES, scripts_app
from tests.support.api_clients import EVERY_SCOPE, InProcess, path_of
from tests.support.data_folder import make_data
from tests.support.driver import BOUND_BY_MODES
from tests.support.panels import add_rows, edit

ROUTES = [route for group in API_ROUTES for route in group.all]
FOR_ANYONE = {"/auth/token", "/system", "/health"}
# One of each shape that a route takes, aimed at the first Env, task and script.
BODIES = [
    [1],
    {"ids": [1], "labels": ["x"]},
    {"ids": [1], "name": "X"},
    {"id": 1, "name": "X", "value": "x"},
    {"id": 1, "command": "x", "schedule": "@once"},
    {"fromIndex": 0, "toIndex": 1},
    {"filename": "a.sh"},
]


def written(cli):
    return cli.sql(
        "select count(*) from audit_events join operations using (operation)"
        " where outcome = 'allowed' and not is_read and project_id = 'default'"
    )


def token_of_a_run(cli, api, token="of-a-run"):
    """Its run is going until the function that is returned is called."""
    api.ok("PUT", "crons/run", [api.add_task("true", name=token)])
    with connect(cli.location, Role.RUNTIME) as store, store.transaction():
        store.call("start_runs", node="a", most=1, shared=True, by_settings=False)
        run_id = store.call("runs_of_node", node="a")["run_id"]
        register_for_run(store, token, run_id, "a", None)

    def end():
        with connect(cli.location, Role.RUNTIME) as store:
            ending = {"state": "succeeded", "reason": None, "exit_code": 0}
            store.call("finish_run", run_id=run_id, node="a", **ending)

    return token, end


def test_every_route_needs_a_live_token_with_its_scope(cli, api):
    assert {route.path for route in ROUTES if not route.operation} == FOR_ANYONE
    paths = [rule.rule for rule in api.app.url_map.iter_rules()]
    assert len([path for path in paths if path not in ("/health", "/metrics")]) == len(ROUTES)
    assert len(ROUTES) > 50
    cli.ok("setting", "set", "script-scopes", ",".join(EVERY_SCOPE))
    ended, end = token_of_a_run(cli, api)
    api.with_token(ended).ok("GET", "envs")
    end()
    removed, reset = api.with_app("removed"), api.with_app("reset")
    cli.ok("app", "remove", "removed")
    cli.ok("app", "reset", "reset")
    lacking = {
        scope: api.with_app(f"no-{scope}", set(EVERY_SCOPE) - {scope}) for scope in EVERY_SCOPE
    }
    before = written(cli)
    for route in (route for route in ROUTES if route.operation):
        callers = [
            (api.with_token(None), "token_missing"),
            (api.with_token(ended), "token_is_alive"),
            (removed, "token_is_alive"),
            (reset, "token_is_alive"),
        ]
        for prefix in ("/open", "/api"):
            for client, code in callers:
                reply = client.call(route.method, prefix + path_of(route), [1])
                assert (reply.status, reply.refusal) == (401, code), route
        if route.path == "/user":  # which needs no scope
            continue
        reply = lacking[route.path.split("/")[1]].call(route.method, "/open" + path_of(route), [1])
        assert (reply.status, reply.refusal) == (401, "scope_missing"), route
    assert written(cli) == before


def test_every_qlapi_method_needs_a_live_run_with_its_scope(cli, api):
    token, end = token_of_a_run(cli, api)
    cli.ok("setting", "set", "script-scopes", "logs")
    scripts = api.with_token(token)
    scripts.app = scripts_app(api.gateway)

    def refusals(client):
        return {client.call("POST", route.path, {}).refusal for route in qlapi.routes.all}

    assert refusals(scripts.with_token(None)) == {"token_missing"}
    assert refusals(scripts) == {"scope_missing"}
    end()
    assert refusals(scripts) == {"token_is_alive"}
    assert api.call("POST", "/qlapi/getEnvs", {}).status == 404


def test_no_route_reaches_another_project(cli, api, data):
    api.add_envs(("HIDDEN", "HIDDEN"), ("B", "b"))
    api.add_task("echo HIDDEN", name="HIDDEN")
    api.ok("POST", "scripts", {"filename": "a.sh", "content": "HIDDEN"})
    api.ok("POST", "configs/save", {"name": "1", "content": "HIDDEN"})
    assert cli.spawn("task", "run", "HIDDEN").wait() == 0
    cli.ok("project", "create", "other")
    del cli.env["CRONLEDGER_SCRIPTS"]  # which would be every Project's
    before = written(cli)
    with InProcess(cli) as anyone:
        other = anyone.with_app("theirs", EVERY_SCOPE, "--project", "other")
        for route in ROUTES:
            for body in [None] if route.method == "GET" else BODIES:
                reply = other.call(route.method, "/open" + path_of(route), body)
                assert "HIDDEN" not in reply.text, route
    assert written(cli) == before
    assert (data / "scripts/a.sh").exists()


def test_ten_wrong_secrets_lock_the_login_and_tell_of_it(cli, api, webhook):
    cli.ok("notify", "add", "hook", input=webhook.address())
    app = cli.result("app", "add", "bot", "--scope", "envs")
    held = api.logged_in(app)
    for _ in range(10):
        reply = api.call("GET", "auth/token", client_id=app["client_id"], client_secret="HIDDEN")
        assert (reply.status, reply.json["code"], "HIDDEN" in reply.text) == (200, 400, False)
    reply = api.call("GET", "auth/token", **app)
    assert (reply.status, reply.refusal) == (429, "login_is_not_locked")
    held.ok("GET", "envs")
    told = cli.result("notify", "log")
    assert (told["kind"], told["detail"]) == ("login_locked", "app/default/bot from 127.0.0.1")


def test_a_bot_that_polls_is_audited_once_for_each_version(cli, api):
    app = cli.result("app", "add", "bot", "--scope", "envs")
    for value in "ab":
        api.add_envs(("A", value))
        for _ in range(3):
            api.logged_in(app).ok("GET", "envs")
    events = [event for event in cli.records("audit") if event["subject"] == "app/default/bot"]
    assert [event["operation"] for event in events] == ["env.read"] * 2
    assert cli.sql("select count(*) from tokens where subject_id like '%bot'") == [(1,)]


def test_a_denial_is_audited(cli, api):
    api.with_app("narrow", ["logs"]).call("GET", "envs")
    last = cli.records("audit")[-1]
    assert (last["subject"], last["reason"]) == ("app/default/narrow", "scope_missing")


def test_apps_are_listed_reset_and_removed(cli, api):
    app = cli.result("app", "add", "bot", "--scope", "envs", "--scope", "crons")
    cli.refused("app_name_is_unique", "app", "add", "bot", "--scope", "envs")
    cli.refused("scopes_are_known", "app", "add", "other", "--scope", "everything")
    anew = cli.result("app", "reset", "bot", "--scope", "logs")
    assert anew["client_id"] == app["client_id"]
    assert api.call("GET", "auth/token", **app).refusal == "secret_rejected"
    api.logged_in(anew).ok("GET", "logs")
    assert {app["name"]: app["scopes"] for app in cli.records("app", "list")}["bot"] == ["logs"]
    assert anew["client_secret"] not in cli.ok("app", "list") + cli.ok("audit")
    cli.ok("app", "remove", "bot")
    for command in ("reset", "remove"):
        cli.refused("app_exists", "app", command, "bot")


def test_token_files_keep_the_panels_login_and_are_put_back(cli, api, data):
    auth, token = data / "config/auth.json", data / "config/token.json"
    panels = {"username": "admin", "password": "密码", "token": "the panel's"}
    auth.write_text("\ufeff" + json.dumps(panels))
    cli.ok("app", "add", "old", "--scope", "envs", "--token-files")
    cli.refused("token_files_are_taken", "app", "add", "more", "--scope", "envs", "--token-files")
    first = json.loads(token.read_text())["value"]
    cli.ok("app", "reset", "old")
    lent = json.loads(auth.read_text())
    assert lent == panels | {"token": json.loads(token.read_text())["value"]}
    assert api.with_token(lent["token"]).ok("GET", "/api/envs") == []
    assert api.with_token(lent["token"]).call("GET", "/api/crons").status == 401
    assert api.with_token(first).call("GET", "/api/envs").status == 401
    cli.ok("app", "remove", "old")
    assert (json.loads(auth.read_text()), token.exists()) == (panels, False)


@pytest.mark.only("sqlite")
def test_token_files_that_cannot_be_written_leave_nothing_stuck(cli, data):
    adding = ("app", "add", "old", "--scope", "envs", "--token-files")

    def fails_while_read_only(*command):
        (data / "config").chmod(0o555)
        said = cli.spawn(*command, prefix=BOUND_BY_MODES).communicate()[1]
        (data / "config").chmod(0o755)
        return f"Permission denied: {data}/config" in said

    assert fails_while_read_only(*adding)
    (data / "config/auth.json").write_text("[]")
    cli.refused("file_damaged", *adding)
    (data / "config/auth.json").write_text("\n")
    cli.ok(*adding)
    assert fails_while_read_only("app", "remove", "old")
    assert cli.records("app", "list") == []
    cli.ok("app", "remove", "old")
    assert {file.name: file.read_text() for file in data.glob("config/*")} == {"auth.json": "{}"}


@pytest.mark.parametrize("options", [(), ("--all",)])
def test_the_panels_apps_come_only_on_consent_and_only_once(cli, options):
    data = make_data(cli, {}, ["true"])
    app = {"scopes": '["envs", "unheard-of"]', "client_id": "id", "client_secret": "HIDDEN"}
    tokens = json.dumps([{"value": "old", "expiration": 1}])
    rows = app | {"name": "bot", "tokens": tokens}, app | {"name": "system"}, {"name": "blank"}
    columns = "id integer primary key, name, scopes, client_id, client_secret, tokens"
    edit(data / "db/database.sqlite", f"create table Apps ({columns})")
    add_rows(data / "db/database.sqlite", "Apps", *rows)
    adopted = cli.result("adopt", data, "--yes", *options)
    scopes = {each["name"]: each["value"] for each in cli.records("setting", "list")}
    assert ("crons" in scopes["script-scopes"], "apps" in adopted["left_behind"]) == (
        bool(options),
        not options,
    )
    assert "apps_unusable" in adopted["left_behind"]
    with InProcess(cli) as api:
        assert api.call("GET", "auth/token", **app).json["code"] == (200 if options else 400)
        assert api.with_token("old").call("GET", "envs").status == 401
    if options:
        cli.ok("app", "remove", "bot")
        assert cli.result("adopt", data, "--yes", "--all")["apps"] == []

"""Every route, as nobody and as each role."""

import json
import re

import pytest

from cronledger.web.console.app import console_app
from cronledger.web.console.common.pages import PAGES, Needs
from tests.support.console_client import P, Visitor
from tests.support.git_host import script
from tests.support.serving import add
from tests.web.bad_texts import BAD_TEXTS, status_for

MARKUP = "<script>alert(1)</script>\"'><img src=x onerror=alert(1)>{{7*7}}"
ROLES = ("viewer", "operator", "admin", "owner")
# Written out here, so that a page which asks for too little fails. Any other is for an admin.
LEAST_ROLE = {
    "viewer": """
        GET:upkeep.* GET:tasks.read.* GET:tasks.edit.preview GET:runs.listing GET:runs.one
        GET:envs.*.listing GET:subscriptions.edit.listing GET:subscriptions.pulls.one
        GET:settings.* GET:scripts.hooks.listing GET:scripts.libraries.* GET:notifications.listing
        GET:access.apps.listing GET:ledger.* .*:access.account.* GET:common.assets.*
    """,
    "operator": """
        .*:tasks.read.* .*:tasks.edit.(edit|bring_back) .*:runs[.].* POST:ledger.undo.of_tasks
        .*:subscriptions.edit.(edit|enable|disable) .*:subscriptions.pulls.(pull|stop)
        POST:tasks.edit.take_pattern
    """,
}


def least_role(page):
    for role, patterns in LEAST_ROLE.items():
        if any(re.fullmatch(each, f"{page.method}:{page.name}") for each in patterns.split()):
            return role
    return "admin"


@pytest.fixture
def paths(cli, data, host, panel):
    """Something of every kind, with markup wherever text can go. Gives each page's path."""
    (data / "scripts" / "a.py").write_text(f"# {MARKUP}")
    (data / "scripts" / "<img src=x>.py").touch()
    for folder in ("move", "remove"):
        (data / "scripts" / folder).mkdir()
    cli.ok("adopt", panel, "--yes")
    add(cli, MARKUP, "printf '%s%s<script>' HID DEN", "--id", "job", "--label", MARKUP)
    cli.ok("task", "edit", "job", "--before", f"# {MARKUP}")
    cli.spawn("task", "run", "job").communicate()
    cli.spawn("script", "run", "a.py").communicate()
    ((script_run,),) = cli.sql("select audit_key from script_runs")
    cli.ok("env", "set", "COOKIE", "--remark", MARKUP, input=f"HIDDEN{MARKUP}")
    cli.ok("env", "set", "TO_UNDO", input="HIDDEN")
    cli.ok("hook", "set", "config.sh", input=f"# HIDDEN</textarea>{MARKUP}")
    cli.ok("app", "add", MARKUP, "--scope", "envs")
    cli.ok("deps", "add", "node", "axios")
    channel = {"type": "bark", "barkPush": "http://127.0.0.1:9/HIDDEN", "barkGroup": MARKUP}
    cli.ok("notify", "add", "phone", input=json.dumps(channel))
    files = {"b.py": script(name="<img src=x>", prints=MARKUP)}
    repository = host.repository("owner/repo.git", files)
    cli.ok("subscription", "add", repository.url, "--name", MARKUP, "--before", "true HIDDEN")
    cli.ok("subscription", "pull", 1001)
    cli.ok("script", "keep", "owner_repo/b.py")
    row_id = next(row["id"] for row in cli.records("env", "list") if row["name"] == "COOKIE")
    parts = {
        "project": "default",
        "task": "job",
        "channel": "phone",
        "run_id": 1,
        "row_id": row_id,
        "version": cli.result("env", "history", "--limit", 1)["version"],
        "subscription_id": 1001,
    }

    def path_of(page):
        name = "console.css" if page.name.startswith("common.assets") else "config.sh"
        path = re.sub(r"<(?:\w+:)?(\w+)>", lambda part: str(parts.get(part[1], name)), page.path)
        if page.name.startswith("scripts.versions"):
            return f"{path}?path=owner_repo/b.py&version=1"
        if page.name.startswith("scripts.moves"):
            return f"{path}?path={page.name.rpartition('.')[2]}"
        if page.name.startswith("scripts.runs"):
            return f"{path.replace('/runs/1/', f'/runs/{script_run}/')}?path=owner_repo"
        is_file = page.name in ("scripts.files.one", "scripts.files.edit", "scripts.files.download")
        return f"{path}?path=a.py" if is_file else f"{path}?new={repository.first}"

    return {page: path_of(page) for page in PAGES.values()}


def test_no_route_bypasses_the_guard_and_three_are_open():
    app = console_app(type("Gateway", (), {"say": print}))
    assert {view.__qualname__ for view in app.view_functions.values()} == {"PageGuard.answer"}
    are_open = {page.name for page in PAGES.values() if page.needs is Needs.NOTHING}
    assert are_open == {
        "access.account.log_in",
        "access.first_visit.set_up",
        "common.assets.static_file",
    }


def test_every_route_as_nobody_and_as_each_role(cli, app, visitor, paths):
    guarded = {page: path for page, path in paths.items() if page.needs is not Needs.NOTHING}
    assert len(guarded) > 80
    events = len(cli.records("audit"))
    nobody = Visitor(app)
    nobody.get("/login")
    for page, path in guarded.items():
        answer = nobody.get(path) if page.method == "GET" else nobody.post(path)
        assert (answer.status, answer.location.partition("?")[0]) == (303, "/login"), page
    assert len(cli.records("audit")) == events

    adapter = console_app(type("Gateway", (), {"say": print})).url_map.bind("")
    for role in ROLES:
        browser = visitor(None if role == "owner" else role)

        def may(page, role=role):
            return ROLES.index(role) >= ROLES.index(least_role(page))

        for page, path in guarded.items():
            if page.method == "POST":
                # One that is let in fails at its token, so nothing is changed for the next.
                answer = browser.post(path, {"csrf": "stale"})
                code = "form_is_stale" if may(page) else "role_lacks_permission"
                assert (answer.status, code in answer.text) == (403, True), (role, page)
                continue
            answer = browser.get(path)
            allowed = 303 if page.name == "upkeep.home" else 200
            assert answer.status == (allowed if may(page) else 403), (role, page, answer.text)
            assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
            assert answer.headers["Cache-Control"] == "no-store"
            shows_secrets = page.name in (
                "runs.one",
                "runs.log",
                "runs.download",
                "scripts.hooks.edit",
            )
            assert ("HIDDEN" in answer.html) == (shows_secrets and role != "viewer" and may(page))
            if answer.status != 303 and answer.headers["Content-Type"].startswith("text/html"):
                assert (answer.tags.count("script"), answer.tags.count("img")) in ((1, 1), (0, 0))
                for method, urls in (("GET", answer.links), ("POST", answer.buttons)):
                    for url in (url for url in urls if url[0] == "/" and "lang=" not in url):
                        name, _ = adapter.match(re.split("[?#]", url)[0], method)
                        assert may(PAGES[name, method]), (role, page, url)


@pytest.mark.long
def test_each_page_answers_bad_text_as_it_should(cli, owner, paths):
    """Each field and each part of the query, with each kind of bad text."""
    asked = "page before start task path script search label state sort subscription old commit"
    asked += " revision after version kind name seen schedules timezone in back lang"
    left_out = ("scripts.libraries.install", "access.account.log_out", "access.first_visit.set_up")
    removals = ("remove", "archive")
    pages = [page for page in paths if page.name not in left_out]
    pages.sort(key=lambda page: page.name.endswith(removals))
    shown = (page for page in pages if page.method == "GET" and (page.name, "POST") in PAGES)
    forms = {page.name: owner.get(paths[page]).fields for page in shown}
    for text in ("\0", *BAD_TEXTS):
        for page in pages:
            if page.name.endswith(removals) and text != BAD_TEXTS[-1]:
                continue
            path, junk = paths[page].partition("?")[0], dict.fromkeys(asked.split(), text)
            if page.method == "GET":
                answer = owner.client.get(path, query_string=junk)
            else:
                typed = {name: text for name in forms.get(page.name, junk) if name != "seen"}
                answer = owner.client.post(paths[page], data=typed | {"csrf": owner.csrf})
            assert answer.status_code == status_for(page, text), (page, text[:9], answer.text)


@pytest.mark.parametrize(
    ("path", "status", "location"),
    [
        ("/P/default/tasks", 404, None),
        ("//p/default/tasks", 303, "/login?back=/p/default/tasks"),
        ("/static/../p/default/tasks", 404, None),
        ("/static/app.py", 404, None),
    ],
)
@pytest.mark.only("sqlite")
def test_a_path_in_disguise_leads_nowhere(app, path, status, location):
    answer = Visitor(app).get("/", environ_overrides={"PATH_INFO": path})
    assert (answer.status, answer.location) == (status, location)


def test_another_project_is_not_there_until_one_has_a_role_in_it(cli, visitor):
    cli.ok("project", "create", "other")
    add(cli, "Theirs", "true", "--project", "other")
    admin = visitor("admin")
    for project in ("other", "absent"):
        assert admin.get(f"/p/{project}/tasks").status == 404
        assert admin.post(f"/p/{project}/tasks/disable", {"task": "1"}).status == 404
    cli.ok("role", "grant", "admin", "viewer", "--project", "other")
    assert "/p/other/" in admin.get(f"{P}/tasks").links
    assert "Theirs" in admin.get("/p/other/tasks").text
    assert "Theirs" not in admin.get(f"{P}/tasks").text
    assert admin.post("/p/other/tasks/disable", {"task": "1"}).status == 403
    denied = [event for event in cli.records("audit") if event["outcome"] == "denied"]
    assert [(each["subject"], each["operation"]) for each in denied] == [("admin", "task.disable")]


def test_the_api_takes_no_session_and_the_console_no_apps_token(cli, app, owner):
    session = owner.client.get_cookie("cronledger-session").value
    assert owner.get("/api/crons", headers={"Authorization": f"Bearer {session}"}).status == 401
    tool = cli.result("app", "add", "tool", "--scope", "crons")
    asked = {key: tool[key] for key in ("client_id", "client_secret")}
    token = owner.client.get("/open/auth/token", query_string=asked).json["data"]["token"]
    owner.client.set_cookie("cronledger-session", token)
    assert owner.get(f"{P}/tasks").location.startswith("/login")


def test_no_form_with_a_stale_token_writes_though_it_is_shown_again(cli, data, owner, paths):
    def state():
        events = [each for each in cli.records("audit") if each["operation"] != "hook.read"]
        return events, sorted(data.rglob("*"))

    before = state()
    for page, path in paths.items():
        # A store that is in use shows no form at /setup.
        if page.method == "POST" and (page.name, "GET") in PAGES and page.path != "/setup":
            shown = owner.get(path).fields
            typed = {name: "a" for name in shown if name not in ("seen", "kind", "key")}
            assert owner.post(path, shown | typed).status == 403, page
    assert state() == before


def test_an_archived_project_says_so_and_offers_no_change(cli, owner):
    add(cli, "job", "true")
    cli.ok("project", "archive", "default")
    page = owner.get(f"{P}/task/1")
    assert ("This Project is archived" in page.text, page.buttons) == (True, [])
    assert "All is well" not in owner.get(P).text

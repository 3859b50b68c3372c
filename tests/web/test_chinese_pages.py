"""No page in Chinese shows a code, or a word of English that its owner has not typed."""

import json
import re
from collections import Counter
from urllib.parse import parse_qs, urlsplit

import pytest

from cronledger.model.errors.catalog import KINDS, declared
from cronledger.web.console.app import console_app
from cronledger.web.console.common.language import chinese_pages
from cronledger.web.console.common.pages import PAGES
from tests.support.api_clients import InProcess
from tests.support.console_client import P
from tests.support.git_host import script
from tests.support.serving import add
from tests.web.foreign_words import foreign_words

ROUTES = console_app(type("Gateway", (), {"say": print})).url_map.bind("")
# Names that can only be Latin, and what the example panel has.
TYPED = "owner first operator phone COOKIE axios a.py b.py owner_repo config.sh".split()
TYPED += "key access_token text title content".split()  # as the services' own forms name them
NOT_CRAWLED = """
    common.assets.static_file access.account.log_in access.first_visit.set_up upkeep.home
    tasks.edit.preview runs.log scripts.runs.output
""".split()


@pytest.mark.parametrize(
    "html",
    [
        "<p>失败：task_still_running</p>",
        "<p>原因 <code>time-limit</code></p>",
        "<span>position 1</span>",
        '<button aria-label="Move up"></button>',
        "<pre>x</pre><p>It was stopped.</p>",
    ],
)
def test_the_check_finds_codes_and_english(html):
    assert foreign_words(html)
    assert not foreign_words("<p>已运行 <code>task a.py</code>，见 Python</p><pre>any text</pre>")


def test_no_chinese_text_has_an_english_sentence():
    texts = list(chinese_pages().values())
    for kind in KINDS:
        for entry in declared(kind).values():
            texts += entry["zh"].values() if isinstance(entry["zh"], dict) else [entry["zh"]]
    unquoted = (re.sub("`.*?`|{.*?}", "", text) for text in texts)
    assert [text for text in unquoted if re.search(r"(?:\b[a-z]+ ){3}[a-z]+", text)] == []


@pytest.fixture
def lived_in(cli, data, host, webhook, visitor):
    """A week's events, good and bad, with Chinese wherever the owner types."""
    (data / "scripts" / "a.py").write_text("import axios")
    add(cli, "签到", "task a.py", "--schedule", "0 8 * * *", "--retries", "1")
    add(cli, "跟随", "true", "--follows", "签到")
    add(cli, "旧的", "sleep 5", "--schedule", "0 9 * * *")
    cli.spawn("task", "run", "签到").communicate()
    cli.ok("task", "edit", "签到", "--overlap", "replace", "--misfire", "fire_once")
    cli.ok("task", "start", "旧的")
    cli.ok("task", "stop", "旧的")
    cli.ok("task", "archive", "旧的")
    cli.ok("task", "start", "跟随")
    for setting in ("time-limit 5m", "misfire fire_once", "language zh", "pull-adds-tasks true"):
        cli.ok("setting", "set", *setting.split())
    cli.ok("undo")
    for value in "12":
        cli.ok("env", "set", "COOKIE", "--remark", "大号", input=value)
    cli.ok("env", "get", "COOKIE")
    cli.ok("hook", "set", "config.sh", input="true")
    cli.ok("deps", "add", "node", "axios")
    cli.ok("notify", "add", "phone", input=webhook.address())
    webhook.status = 503
    cli.refused("channel_failed", "notify", "test")
    repository = host.repository("owner/repo.git", {"b.py": script(name="拉来的") + "# COOKIE"})
    cli.ok("subscription", "add", repository.url, "--name", "仓库")
    cli.ok("subscription", "pull", 1)
    cli.ok("script", "keep", "owner_repo/b.py")
    cli.ok("subscription", "edit", 1, "--review")
    repository.commit({"b.py": script(name="改过的")})
    cli.run("subscription", "pull", 1)
    cli.ok("subscription", "add", "--file", f"file://{cli.folder}/gone.py", "--name", "失效")
    cli.refused("source_not_found", "subscription", "pull", 2)
    with InProcess(cli) as client:
        app = client.with_app("更新器", ["envs"])
        app.ok("PUT", "envs/disable", [row["id"] for row in app.ok("GET", "envs")])
        app.call("GET", "crons")
    visitor("operator").post(f"{P}/variables/1/value")
    cli.ok("ledger", "checkpoint")
    assert json.loads(cli.run("status", "--json").stdout)["problems"]


def shape_of(link, method="GET"):
    """Links that differ only in what they name lead to the same kind of page."""
    parts = urlsplit(link)
    query = parse_qs(parts.query)
    name, _ = ROUTES.match(parts.path, method)
    return name, frozenset(query), *query.get("state", ())


def test_every_page_and_the_answer_to_every_button(lived_in, owner):
    owner.get(f"{P}?lang=zh")
    waiting, seen, visits, buttons, found = [P], set(), Counter(), {}, {}

    def read(page, where):
        if page.headers["Content-Type"].startswith("text/html"):
            found.update(dict.fromkeys(foreign_words(page.html, TYPED), where))

    while waiting:
        link = waiting.pop(0).partition("#")[0]
        if not link.startswith("/") or "lang=" in link or link in seen:
            continue
        seen.add(link)
        visits[shape := shape_of(link)] += 1
        if visits[shape] <= 4:
            read(page := owner.get(link), shape[0])
            waiting += page.links
            buttons |= {shape_of(each, "POST"): each for each in page.buttons}
            if "seen" in page.fields:  # a form, which is sent with nothing filled in
                empty = {name: "" for name in page.fields if name not in ("csrf", "seen")}
                buttons.setdefault((shape[0], "form"), (link, page.fields | empty))
    for (name, *_), button in sorted(buttons.items(), key=lambda each: "remove" in each[0][0]):
        if name not in ("access.account.log_out", "scripts.libraries.install"):
            answer = owner.post(*button) if isinstance(button, tuple) else owner.post(button)
            read(owner.get(answer.location) if answer.status == 303 else answer, f"POST {name}")
    assert not found, "\n".join(f"{where}: {text}" for text, where in found.items())
    every_page = {name for name, method in PAGES if method == "GET"}
    assert every_page - {name for name, *_ in visits} - set(NOT_CRAWLED) == set()


@pytest.mark.only("sqlite")
def test_a_page_that_the_role_does_not_permit(visitor):
    page = visitor("viewer").get(f"{P}/runs/search?lang=zh")
    assert (page.status, foreign_words(page.html, ["viewer"])) == (403, set())

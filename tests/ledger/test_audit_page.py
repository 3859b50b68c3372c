"""The audit page reads as sentences, folds what a program repeats, and can be filtered."""

import re

import pytest
from playwright.sync_api import expect

from cronledger.ledger import records
from tests.support.api_clients import InProcess
from tests.support.console_client import P
from tests.support.pasts import write_days_of_reads
from tests.support.serving import add


def lines(page):
    found = re.findall(r'(?s)<li class="row"><div class="body"><p>(.*?)</p>', page.html)
    return [" ".join(re.sub("<[^>]*>", "", line).split()) for line in found]


@pytest.fixture
def busy(cli, data):
    """An app has replaced one cookie five times, between two changes by a person."""
    add(cli, "签到", "true")
    with InProcess(cli) as client:
        app = client.with_app("更新器", ["envs"])
        (row,) = app.add_envs(("COOKIE", "0"))
        for value in range(1, 5):
            app.ok(
                "PUT", "envs", {"id": row, "name": "COOKIE", "value": str(value), "remarks": "小号"}
            )
        assert app.call("GET", "crons").status == 401
    cli.ok("setting", "set", "time-limit", "5m")


def test_each_event_is_a_sentence_that_links_to_what_it_names(cli, owner, busy):
    me = cli.first_user
    for name in "甲乙丙丁":
        add(cli, name, "true")
    cli.ok("task", "disable", 1, 2, 3, 4, 5)
    cli.ok("env", "get", "COOKIE")
    cli.ok("subscription", "add", "file:///nowhere/a.git", "--name", "仓库<b>")
    cli.ok("env", "grant", "COOKIE", "--subscription", 1)
    page = owner.get(f"{P}/audit?lang=zh")
    said = "\n".join(lines(page))
    for sentence in (
        f"{me} 修改了 仓库&lt;b&gt; 的授权",
        f"{me} 添加了订阅 仓库&lt;b&gt;",
        f"{me} 读取了环境变量 COOKIE（小号） 的值",
        f"{me} 修改了设置 超时时间",
        "应用 更新器 试图查看任务",
        f"{me} 添加了任务 签到",
    ):
        assert sentence in said
    assert re.search(f"{me} 禁用了任务 .+、.+、.+ 及另外 2 个", said)
    assert "权限范围不允许此操作" in page.text
    links = {link for link in page.links if link.startswith(P) and "/audit" not in link}
    assert {f"{P}/subscriptions/1", f"{P}/settings#f-time-limit"} <= links
    assert {owner.get(link.partition("#")[0]).status for link in links} == {200}
    cli.ok("subscription", "remove", 1)
    page = owner.get(f"{P}/audit?lang=en")
    assert lines(page)[0] == f"{me} removed the subscription 仓库&lt;b&gt;"
    assert f"{P}/subscriptions/1" not in page.links


def test_an_apps_day_is_one_line_which_unfolds(owner, busy):
    page = owner.get(f"{P}/audit")
    assert lines(page).count("The app 更新器 changed variables") == 1
    assert "5 times" in page.text
    unfolded = owner.get(next(link for link in page.links if "each=env.edit" in link))
    assert [line.startswith("The app 更新器 changed ") for line in lines(unfolded)] == [True] * 5


def test_the_filters(cli, owner, busy):
    def doers_and_acts(query):
        return [" ".join(line.split()[:5]) for line in lines(owner.get(f"{P}/audit?{query}"))]

    me = cli.first_user
    assert doers_and_acts("task=签到") == [f"{me} added the task 签到"]
    assert doers_and_acts("kind=settings")[0] == f"{me} changed the setting Time"
    assert doers_and_acts("kind=refused") == ["The app 更新器 tried to"]
    assert doers_and_acts(f"kind=envs&by={me}") == doers_and_acts("by=run") == []
    assert doers_and_acts("day=2001-01-01") == []
    today = re.search('datetime="(.{10})', owner.get(f"{P}/audit").html)[1]
    assert doers_and_acts(f"day={today}")[0] == doers_and_acts("")[0]
    for query in ("day=soon", "day=9999-12-31", "task=nothing"):
        assert owner.get(f"{P}/audit?{query}").status in (400, 404)
    assert [each["operation"] for each in cli.records("audit", "--kind", "refused")] == [
        "task.read"
    ]


@pytest.mark.parametrize(("days", "each_day", "page_size"), [(24, 288, 40), (3, 3500, 1)])
def test_paging_shows_every_event_once(cli, owner, monkeypatch, days, each_day, page_size):
    monkeypatch.setattr(records, "_PAGE", page_size)
    cli.ok("setting", "set", "timezone", "UTC")
    with cli.plain_connection() as db:
        write_days_of_reads(db, cli.engine == "sqlite", days, each_day)
    folds, singles, link = [], 0, f"{P}/audit?kind=envs"
    while link:
        page = owner.get(link)
        assert lines(page)
        folds += re.findall("([0-9,]+) times", page.text)
        singles += sum(line.startswith("ann read") for line in lines(page))
        link = next((each for each in page.links if "before=" in each and "lang" not in each), None)
    assert (folds, singles) == ([f"{each_day - 1:,}"] * days, days)


def test_finding_who_changed_what_in_a_browser(cli, busy, me):
    me.open("Audit trail")
    me.sees(me.say("{count} times").format(count=5))
    me.check()
    me.field("Who").select_option("app/default/更新器")
    me.page.wait_for_url("**by=app*")
    me.page.locator("a[href*='each=env.edit']").click()
    expect(me.page.locator(".trail li")).to_have_count(5)
    me.click("See what changed")
    me.sees("COOKIE")
    me.go(f"{P}/audit?kind=settings")
    me.page.locator(".trail").get_by_role("link", name=me.say("Time limit")).click()
    me.field("Pulled extensions").fill("*.js")
    me.click("Save")
    expect(me.field("Pulled extensions")).to_have_attribute("aria-invalid", "true")
    expect(me.field("Pulled extensions")).to_be_focused()

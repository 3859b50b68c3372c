"""Finding a text in the logs, by the command and on the page."""

import re
import tracemalloc
from html import unescape

import psycopg
import pytest

from cronledger.runs import search
from tests.support.console_client import P
from tests.support.pasts import DAY_MS, add_run
from tests.support.serving import add

NOON = 1_767_268_800_000  # of 2026-01-01, in UTC
on_sqlite = pytest.mark.only("sqlite")


def found(cli, *words):
    return [(each["run"], each["line"]) for each in cli.records("runs", "search", *words)]


@pytest.fixture
def three_days(cli):
    cli.ok("setting", "set", "timezone", "UTC")
    add(cli, "签到", "true")
    add(cli, "other", "true")
    add_run(cli, "failed", NOON, "ok\nCookie 已失效 a\ncookie <b>已失效 b\n".encode())
    add_run(cli, "succeeded", NOON + DAY_MS, "已失效 c".encode(), task_key=2)
    add_run(cli, "succeeded", NOON + 2 * DAY_MS)
    add_run(cli, "missed", NOON + 3 * DAY_MS, has_started=False)


def test_the_newest_run_comes_first_and_filters_narrow_it(cli, three_days, monkeypatch):
    monkeypatch.setattr(search, "_PAGE_ROWS", 2)
    first = [(1, "Cookie 已失效 a"), (1, "cookie <b>已失效 b")]
    assert found(cli, "已失效") == [(2, "已失效 c"), *first]
    assert found(cli, " COOKIE ") == found(cli, "已失效", "--task", "签到") == first
    assert found(cli, "已失效", "--until", "2026-01-02") == first
    assert found(cli, "已失效", "--since", "2026-01-02") == [(2, "已失效 c")]
    assert found(cli, "已失效", "--since", "2026-01-01 12:00:01", "--until", "2026-01-02") == first
    printed = cli.run("runs", "search", "失效 c")
    assert printed.stdout == "2026-01-02 12:00:00  run 2  2 other: 已失效 c\n"
    assert "1 run with no log on this machine" in printed.stderr
    assert "No log has that text" in cli.run("runs", "search", ".*").stderr
    for text in (" ", "a\nb", "x" * 201):
        cli.refused("search_text_invalid", "runs", "search", text)
    cli.refused("period_is_empty", "runs", "search", "a", "--since", "1h", "--until", "2h")
    cli.refused("task_unknown", "runs", "search", "a", "--task", "none")


def test_it_needs_the_right_to_read_logs_and_keeps_to_its_project(cli, three_days):
    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "viewer")
    cli.refused("role_lacks_permission", "runs", "search", "已失效", *cli.as_user("ann"))
    cli.refused("role_lacks_permission", "runs", "log", 1, *cli.as_user("ann"))
    cli.ok("subscription", "add", f"file://{cli.folder}/a.git")
    cli.refused("role_lacks_permission", "subscription", "log", 1, *cli.as_user("ann"))
    assert "已失效" not in str(cli.records("audit"))
    cli.ok("role", "grant", "ann", "operator")
    cli.ok("runs", "log", 1, *cli.as_user("ann"))
    cli.ok("project", "create", "other")
    assert found(cli, "已失效", "--project", "other") == []


@on_sqlite
def test_a_masked_secret_is_not_found(cli, owner):
    cli.ok("env", "set", "COOKIE", "--remark", "家人", input="k9x2mq-7h3j5l")
    add(cli, "job", "echo dead $COOKIE")
    cli.spawn("task", "run", "job").communicate()
    assert (found(cli, "k9x2mq"), found(cli, "dead")) == ([], [(1, "dead [COOKIE #1]")])
    assert "dead [COOKIE #1](家人)" in owner.get(f"{P}/runs/search?text=dead").text


@on_sqlite
def test_colours_encodings_and_broken_bytes(cli):
    add(cli, "job", "true")
    log = add_run(cli, "failed", NOON, b"")
    for output, text, lines in (
        ("已\x1b[1;31m失\x1b(B\x1b[m效\r\n".encode(), "已失效", ["已失效"]),
        (b"\x1b[31mred\x1b]0;title 31m\x07\n", "31m", []),
        ("账号已失效\n".encode("gbk") + "又失效\n".encode(), "失效", ["账号已失效", "又失效"]),
        ("cookie失效".encode("gbk"), "失效", ["cookie失效"]),  # which is valid UTF-8 too
        ("账号已过期 error".encode("gbk"), "error", ["账号已过期 error"]),
        ("已失效".encode(), "已失效".encode()[:2].decode("gbk"), []),
        ("账号".encode("gbk"), "账号".encode("gbk")[1:3].decode("gbk"), []),
        (b"\xff\0" + "已失效".encode() + b"\xe5", "失效", ["\ufffd\0已失效\ufffd"]),
        (b"get 1%\rget 2%\rdone\n", "get", ["get 1%"]),
    ):
        log.write_bytes(output)
        assert [line for _, line in found(cli, text)] == lines, output


@on_sqlite
def test_a_text_across_the_border_of_a_piece_is_found_once(cli, monkeypatch):
    monkeypatch.setattr(search, "_PIECE_BYTES", 1000)
    monkeypatch.setattr(search, "_OVERLAP_BYTES", 100)
    add(cli, "job", "true")
    log, text = add_run(cli, "failed", NOON, b""), "已\x1b[31m失效".encode()
    for filler in (b"x", b"123456789\n"):
        for offset in (985, 990, 999, 1000, 1090, 1099):
            log.write_bytes((filler * 2000)[:offset] + text + filler * 2000)
            (match,) = cli.records("runs", "search", "已失效")
            assert (match["offset"], "已失效" in match["line"]) == (offset, True)


@on_sqlite
def test_a_huge_log_of_one_line_takes_little_memory_and_its_link_shows_the_place(cli, owner):
    add(cli, "job", "true")
    half = "长".encode() * 3_000_000
    add_run(cli, "failed", NOON, half + b"needle" + half)
    found(cli, "warm up")
    tracemalloc.start()
    ((_, line),) = found(cli, "needle")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (line, peak < 3_000_000) == (f"…{'长' * 40}needle{'长' * 80}…", True)
    page = owner.get(f"{P}/runs/1?at={len(half)}")
    assert ('<mark id="found">needle长' in page.html, "\ufffd" in page.html) == (True, False)


@pytest.mark.parametrize(("name", "limit"), [("_SEARCH_SECONDS", 0), ("_PAGE", 1)])
def test_the_page_searches_in_shares_that_lose_and_repeat_nothing(
    owner, three_days, monkeypatch, name, limit
):
    monkeypatch.setattr(f"cronledger.web.console.runs.{name}", limit)
    further, links = [f"{P}/runs/search?text=已失效"], []
    while further:
        page = owner.get(further[0])
        shown = [link for link in page.links if "?at=" in link]
        further = list(map(unescape, re.findall('rel="next" href="([^"]*)"', page.html)))
        assert len(shown) <= 1
        links += shown
    assert links == [f"{P}/runs/2?at=0", f"{P}/runs/1?at=10", f"{P}/runs/1?at=32"]
    assert "found 3 lines. 1 run has no log" in page.text
    assert '<mark id="found">cookie &lt;b&gt;已失效 b</mark>' in owner.get(links[2]).html


@on_sqlite
def test_the_pages_filters_take_whole_days(owner, three_days):
    def page(query):
        return owner.get(f"{P}/runs/search?text=已失效&{query}")

    assert "found 2 lines" in page("since=2026-01-01&until=2026-01-01").text
    assert "found 1 line" in page("task=other").text
    assert "cookie &lt;b&gt;<mark>已失效</mark> b" in page("").html
    wrong = ("since=soon", "until=9999-12-31", "since=2026-01-03&until=2026-01-01", "task=none")
    assert [page(query).status for query in wrong] == [400, 400, 400, 404]


@pytest.mark.only("postgres")
def test_the_store_lists_no_runs_to_search_for_a_login_without_a_role(cli, three_days):
    def count():
        listed = "select count(*) from ql3.runs_to_search('default', null, null, null, null, 9)"
        with psycopg.connect(cli.as_user("ann")[1]) as session:
            return session.execute(listed).fetchone()[0]

    cli.ok("user", "add", "ann")
    assert count() == 0
    cli.ok("role", "grant", "ann", "operator")
    assert count() == 3

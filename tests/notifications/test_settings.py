"""Choosing the language, the console's address and the time of the summary."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from cronledger.model.units.time_of_day import parse_time_of_day
from cronledger.runtime.node.summaries import DailySummaries
from cronledger.store.base import Role
from cronledger.store.connect import connect
from tests.support.serving import add, wait_for


def setting(cli, name, *options):
    found = {each["name"]: each for each in cli.records(*options, "setting", "list")}[name]
    return found["value"] if found["is_set"] else None


def set_to_chinese(panel):
    with closing(sqlite3.connect(panel)) as db, db:
        db.execute("update Auths set info = json_set(info, '$.lang', 'zh')")


def test_a_time_of_day_as_people_type_it():
    for time, texts in {
        "21:00": "21:00,21,9pm,9 P.M.,21：00,２１:００,2100,21.00,21:00:00,21点,晚上9点,21h",
        "09:30": "9:30,09:30,930,9:30 am,9点半,上午9点30分",
        "00:00": "0,0:00,24:00,12am,晚上12点",
        "12:00": "12,12pm",
    }.items():
        assert dict.fromkeys(texts.split(","), time) == {
            text: parse_time_of_day(text) for text in texts.split(",")
        }
    for text in ("", "25:00", "9:60", "9:5", "-1", "noon", "0 21 * * *", "1 2", "9:30,21:00"):
        with pytest.raises(ValueError, match="time of day"):
            parse_time_of_day(text)


def test_the_settings_take_what_an_owner_would_type(cli):
    for name, text, kept in [
        ("daily-summary", "9:30", "09:30"),
        ("daily-summary", "ON", "21:00"),
        ("daily-summary", "off", None),
        ("language", "zh-CN", "zh"),
        ("console-url", "HTTP://nas:5700/", "http://nas:5700"),
        ("console-url", "https://a.example/cron/p/default/runs?x=1", "https://a.example/cron"),
        ("console-url", "http://p/login?back=/p/default/", "http://p"),
    ]:
        assert cli.result("setting", "set", name, text)["value"] == kept
    for url in ("http://ann:CANARY@nas", "http://ann:CANARY/p/x@nas", "nas:5700"):
        said = cli.refused("console_url_is_plain", "setting", "set", "console-url", url)
        assert "CANARY" not in said
    assert "en nor zh" in cli.refused("setting_invalid", "setting", "set", "language", "fr")


def test_init_takes_the_language_from_the_option_or_else_the_locale(cli):
    assert setting(cli, "language") is None
    cli.env |= {"LC_ALL": "", "LC_MESSAGES": None, "LANG": "zh_CN.UTF-8"}
    cli.ok("init")
    cli.ok("init", "--project", "new")
    assert (setting(cli, "language"), setting(cli, "language", "--project", "new")) == (None, "zh")
    cli.ok("init", "--project", "new", "--language", "en")
    assert setting(cli, "language", "--project", "new") == "en"
    assert cli.run("init", "--language", "fr").exit_code == 2


@pytest.mark.only("sqlite")
def test_init_and_adopt_ask_once_at_a_terminal(cli, panel, monkeypatch):
    for module in ("upkeep.init", "adoption.questions", "common.prompt"):
        monkeypatch.setattr(f"cronledger.cli.{module}.is_at_a_terminal", lambda: True)
    cli.ok("init", "--project", "new", input="fr\n中文\n")
    assert setting(cli, "language", "--project", "new") == "zh"
    set_to_chinese(panel)
    assert "中文) [zh]: " in cli.run("adopt", panel, "--all", input="en\ny\n").stderr
    assert "中文" not in cli.run("adopt", panel, "--all").stderr
    assert setting(cli, "language") == "en"


def test_adopt_takes_the_panels_language_unless_one_is_chosen(cli, panel):
    def adopt(*options):
        return cli.result("adopt", panel, "--yes", *options)["settings"].get("language")

    set_to_chinese(panel)
    assert [adopt(), adopt("--language", "en"), adopt()] == ["zh", "en", None]
    assert setting(cli, "language") == "en"


def test_an_idle_node_reads_once_a_minute_and_writes_once_a_day(cli, monkeypatch):
    cli.ok("setting", "set", "timezone", "UTC")
    set_the_summary_due(cli)
    asked, said = [], []
    with connect(cli.location, Role.RUNTIME) as store:
        rows, now_ms = store.rows, store.now_ms()
        monkeypatch.setattr(store, "rows", lambda name, **_: asked.append(name) or rows(name, **_))
        summaries = DailySummaries(said.append)
        steps = [summaries.step(store, now_ms + later) for later in (0, 0, 60_000)]
    assert (steps, asked.count("summary_schedules"), said) == ([True, False, False], 2, [])
    assert cli.sql("select count(*) from summaries") == [(1,)]


def set_the_summary_due(cli):
    """The second is the same unless a minute has begun, which the first would have missed."""
    for _ in range(2):
        cli.ok("setting", "set", "daily-summary", f"{datetime.now(UTC):%H:%M}")


@pytest.mark.only("sqlite")
def test_serve_sends_the_summary(cli, serve, webhook):
    cli.ok("notify", "add", "hook", input=webhook.address())
    add(cli, "签到", "false", "--no-notify")
    cli.run("task", "run", "签到")
    for name, value in [("language", "zh"), ("console-url", "http://nas"), ("timezone", "UTC")]:
        cli.ok("setting", "set", name, value)
    set_the_summary_due(cli)
    serve()
    (message,) = wait_for(webhook.messages)
    assert message["title"] == "每日汇总：成功 0 次，失败 1 次，错过 0 次"
    assert message["content"].endswith("\n失败：签到\n项目：default\nhttp://nas/p/default/runs")

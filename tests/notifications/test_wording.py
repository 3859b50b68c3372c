"""What a notification says: from the rows that the store's own rules write, and of every kind."""

import json
import re
from string import Formatter

import pytest

from cronledger.model.errors.catalog import Listed, declared, features
from cronledger.model.errors.refusal import Refusal
from cronledger.notifications.causes import cause_in_words
from cronledger.notifications.parts import parts_in, texts_in
from cronledger.notifications.wording import message_for, words_for
from cronledger.web.console.common import words
from tests.support.console_client import PASSWORD, Visitor
from tests.support.serving import add
from tests.support.sql import backups, pulls, script_versions
from tests.support.sql.changes import put_setting
from tests.support.sql.env_steps import dicts, edit_environment
from tests.support.sql.grants import note_asks
from tests.support.sql.hooks import put_channel
from tests.support.sql.runs import request, start
from tests.support.sql.tokens import issue, put_app

KINDS = texts_in("messages.toml")
URL = "https://例"  # no letters, so that any in a Chinese message are the product's
SUMMARY = {
    "timezone": "Asia/Shanghai",
    "since_ms": 0,
    "until_ms": 86_400_000,
    "outcomes": {
        "missed": {"runs": 2, "tasks": 1, "named": [["甲\n{x}", 2]]},
        "succeeded": {"runs": 18, "tasks": 18, "named": []},
        "failed": {"runs": 3, "tasks": 3, "named": [["乙", 1], ["丙", 1]]},
    },
}
FACTS = dict.fromkeys("subscription paths commit added retired login address machine".split(), "7")


@pytest.fixture
def row(db):
    """Of no kind yet."""
    return dict.fromkeys(db.columns("notifications_being_sent"), "7") | {
        "project_id": "p",
        "language": "en",
        "console_url": None,
        "facts_json": json.dumps(FACTS | SUMMARY | {"outcomes": {}}),
        "missing_library_json": None,
        "reason": None,
        "exit_code": 1,
    }


def placeholders(text):
    return {name for _, name, _, _ in Formatter().parse(text) if name}


@pytest.mark.only("sqlite")
def test_every_kind_is_whole_in_both_languages(db, row):
    table = db.value("select sql from sqlite_schema where name = 'notifications'")
    known = set(re.findall(r"'(\w+)'", re.search(r"kind in \(([^)]*)", table)[1]))
    assert known == {*KINDS, "message"} == set(words.NOTIFICATIONS)
    for kind, entry in KINDS.items():
        assert set(entry["en"]) == set(entry["zh"]), kind
        for part, text in entry["en"].items():
            assert placeholders(text) == placeholders(entry["zh"][part]), kind
            assert placeholders(text + entry.get("link", "")) <= set(words_for(row)), kind
        for language in ("en", "zh"):
            told = row | {"kind": kind, "language": language}
            alone, linked = message_for(told), message_for(told | {"console_url": f"{URL}/"})
            *lines, link = linked.content.splitlines()
            assert link.startswith(f"{URL}/p/p/"), kind
            assert (alone.title, URL in alone.content) == (linked.title, False)
            if "link" in entry:
                assert "`" not in linked.content, kind
                assert ("`" in alone.content) == ("command" in entry[language]), kind
            for text in (*alone, *lines):
                prose = re.sub("`[^`]*`|cronledger", "", text)
                foreign = "[A-Za-z]{2}" if language == "zh" else "[\u3000-\uffef]"
                assert (bool(text), re.search(foreign, prose)) == (True, None), (kind, text)


def test_every_part_has_both_languages():
    for table in texts_in("parts.toml").values():
        for key, texts in table.items():
            assert placeholders(texts["en"]) == placeholders(texts["zh"]), key


@pytest.mark.only("sqlite")
def test_a_summary_a_scripts_own_text_and_a_row_of_an_older_release(row):
    summary = row | {"kind": "daily_summary", "facts_json": json.dumps(SUMMARY)}
    assert message_for(summary) == (
        "Daily summary: 18 succeeded, 3 failed, 2 missed",
        "18 succeeded, 3 failed, 2 missed, from 1970-01-01 08:00 to 1970-01-02 08:00.\n"
        "Failed: 丙, 乙 and 1 more\nMissed: 甲\\n{x} (2 times)\nProject: p",
    )
    own = row | {"kind": "message", "title": "{a}", "content": "b", "console_url": URL}
    assert message_for(own) == ("{a}", "b")
    old = row | {"kind": "login_locked", "detail": "ann from ::1", "facts_json": None}
    assert message_for(old) == ("A login is locked", "ann from ::1\nProject: p")


def test_a_list_has_the_comma_of_its_language():
    refusal = Refusal("subscription_name_is_ambiguous", name="a", ids=Listed([1, 2], has_more=True))
    assert "1, 2, …" in "".join(refusal.said("en"))
    assert "1、2、…" in "".join(refusal.said("zh"))


def test_a_cause_is_in_words():
    for code, exit_code, said in [
        (None, 1, "exit code 1."),
        (None, 255, "exit code 255."),
        (None, 137, "memory ran out"),
        (None, 143, "signal 15"),
        ("lease_ended", 143, "stopped answering"),
        ("branch_unknown", None, "The repository has no such branch."),
        ("source_unreachable", None, "The source cannot be fetched."),
        ("run_unknown", None, "The log has the cause."),
        ("of_a_newer_release", None, "The log has the cause."),
    ]:
        assert said in cause_in_words(code, exit_code, "en")
    for language in ("en", "zh"):
        unknown = parts_in(language, "causes")["unknown"]
        for code in declared("errors"):
            said = cause_in_words(code, None, language)
            assert code not in said
            assert "{" not in said
            is_of_pulls = code in features()["subscriptions"]["errors"]
            is_usual = is_of_pulls and code.startswith(("source_", "repository_", "git_", "pull_"))
            assert not (is_usual and said == unknown), code


def test_the_stores_own_news_reaches_a_phone_in_chinese(db, sealed):
    edit_environment(db, "env.keep")
    put_channel(db, 11)
    put_setting(db, "language", "zh")
    put_setting(db, "console-url", "http://nas:5700")
    for run_id, (state, reason, exit_code) in enumerate(
        [("failed", None, 137), ("succeeded", None, 0), ("failed", "script_missing", None)], 1
    ):
        request(db, "owner")
        start(db, "mine")
        ending = {"state": state, "reason": reason, "exit_code": exit_code}
        db.call("finish_run", run_id=run_id, node="mine", **ending)
    pulls.pull(db, "a", subscription_id=1)
    for state, error in (("failed", "source_unreachable"), ("waiting", None)):
        pulls.begin(db, 1)
        pulls.finish(db, state, error)
    script_versions.begin(db)
    script_versions.put_version(db, 1)
    script_versions.put_edit(db, 1, "replaced")
    script_versions.finish(db)
    note_asks(db, "A")
    backups.put_schedule(db)
    backups.report(db, backups.claim(db), "failed", "backup_was_cut_off")
    put_app(db)
    for _ in range(10):
        issue(db, secret="wrong", address="::1")
    expected = [
        ("失败：被强制终止，多半是内存不足", "runs/1"),
        ("的运行 #2 已成功", "task/1"),
        ("失败：脚本不存在。", "runs/3"),
        ("：新增 1 个任务，归档 0 个：+f/a.js", "subscriptions/1"),
        (f"：{cause_in_words('source_unreachable', None, 'zh')}\n", "subscriptions/1"),
        ("：aaaaaaaaaaaa\n批准", "subscriptions/1"),
        ("：a.py\n这些文件", "scripts/changes"),
        ("属于订阅 #1，", "subscriptions/1"),
        (f"定时备份失败。{cause_in_words('backup_was_cut_off', None, 'zh')}", ""),
        ("app/p/tool 从 ::1 登录失败", "audit"),
    ]
    if db.engine == "postgres":
        db.call("note_secrets", machine="nas", failure="vault_sealed")
        expected.append(("nas 上需要密钥的运行都会失败。Vault", ""))
    db.run("update notifications set claim = 'mine'")
    for told, (said, page) in zip(dicts(db, "notifications_being_sent"), expected, strict=True):
        content = message_for(told).content
        assert said in content
        assert content.endswith(f"\n项目：p\nhttp://nas:5700/p/p/{page}")


@pytest.mark.only("sqlite")
def test_each_link_is_a_page_and_a_login_leads_back_to_it(cli, app):
    add(cli, "job", "true")
    cli.ok("task", "start", "job")
    cli.ok("subscription", "add", f"file://{cli.folder}/none.git")
    numbers = {"run_id": 1, "task": 1, "number": 1, "holder_page": "apps"}
    links = {entry.get("link", "").format_map(numbers) for entry in KINDS.values()}
    phone = Visitor(app)
    login = phone.get("/p/default/runs/1").location
    back = phone.send(login, user=cli.first_user, password=PASSWORD).location
    assert back == "/p/default/runs/1"
    assert {link for link in links if phone.get(f"/p/default/{link}").status != 200} == set()

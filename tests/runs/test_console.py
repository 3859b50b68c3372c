"""The pages of runs: what each figure opens, each reason's words, and a log as it is shown."""

import json
import re
from html import unescape
from pathlib import Path

import pytest

from cronledger.cli.common.output import log_printer
from cronledger.notifications.causes import cause_in_words
from cronledger.runs.logs import PIECE_BYTES, piece_of
from cronledger.web.console.common import words
from cronledger.web.console.common.display import log_text
from tests.support.console_client import P
from tests.support.pasts import DAY_MS, add_run, round_the_guards
from tests.support.serving import add

ROOT = Path(__file__).parents[2]
on_sqlite = pytest.mark.only("sqlite")


def runs_at(owner, url):
    found = (re.search(r"/runs/(\d+)$", link) for link in owner.get(url).links)
    return [int(each[1]) for each in found if each]


def test_each_figure_bar_and_tab_opens_what_it_counts(cli, owner):
    ((now_ms,),) = cli.sql("select now_ms from clock")
    hours = now_ms // 3_600_000 % 24 - 12  # a zone in which it is noon
    cli.ok("setting", "set", "timezone", f"Etc/GMT{hours:+d}")
    add(cli, "job", "true")
    add(cli, "off", "true")
    cli.ok("task", "disable", "off")
    for place, state in enumerate(("failed", "succeeded", "cancelled")):
        add_run(cli, state, now_ms - DAY_MS + place)
    for place, state in enumerate(("timed_out", "succeeded")):
        add_run(cli, state, now_ms - 9000 + place)
    add_run(cli, "cancelled", now_ms - 5000, has_started=False)
    html = owner.get(P).html
    enabled, succeeded, failed = map(unescape, re.findall('<a href="([^"]*)"><b', html))
    bars = re.findall('<li title="[^"]*"><a href="([^"]*)"', html)
    assert [runs_at(owner, url) for url in (succeeded, failed, *bars[-3:])] == [
        [5],
        [4],
        [],
        [2, 1],
        [5, 4],
    ]
    assert runs_at(owner, f"{bars[-2]}&task=job&state=failed") == [1]
    assert [link for link in owner.get(enabled).links if "/task/" in link] == [f"{P}/task/1"]
    for more in ("", "&task=job"):
        tabs = [f"{P}/runs?state={tab}{more}" for tab in ("unfinished", "stopped")]
        assert [runs_at(owner, url) for url in tabs] == [[6], [3]]
    assert owner.get(f"{P}/runs?day=today").status == 400


def literals(pattern, paths, quote):
    texts = (found for path in paths for found in re.findall(pattern, path.read_text("utf-8")))
    return {word for text in texts for word in re.findall(f"{quote}([a-z_]+){quote}", text)}


def test_every_state_cause_and_reason_has_its_words(engine):
    """Any word of a statement that gives a run a reason counts, unless it is known to be none."""
    schema = list((ROOT / "sql" / engine / "schema").rglob("*.sql"))
    states = literals(r"(?s)run_state_is_known check.*?\)\)", schema, "'")
    causes = literals(r"(?s)run_fields_match_cause check.*?end", schema, "'")
    assert (len(states), states - set(words.STATES), causes) == (9, set(), set(words.CAUSES))
    of_sql = literals(r"(?:insert into|update) runs\b[^;]*\breason\b[^;]*;", schema, "'")
    of_sql -= states | causes | {"cancel", "skip"}
    assert {"downtime", "task_still_running"} <= of_sql
    python = list((ROOT / "py/cronledger/runtime").rglob("*.py"))
    calls = r'(?:CannotStart\(\s*|Ending\("\w+", |stop_reason=|"reason": )"\w+"'
    of_python = literals(calls, python, '"') - states - {"reason"}
    unknown = cause_in_words("unheard_of", None, "zh")
    reasons = (of_sql | of_python) - set(words.REASONS)
    assert [code for code in reasons if cause_in_words(code, None, "zh") == unknown] == []


def english_in(page):
    main = re.search("(?s)<main.*</main>", page.html)[0]
    prose = re.sub('(?s)<(code|pre)\\b.*?</\\1>|<p class="zone">.*?</p>|<[^>]*>', " ", main)
    return re.findall("[A-Za-z_-]*[A-Za-z]{2}[A-Za-z_-]*", prose)


@on_sqlite
def test_no_reason_is_a_code_in_chinese_and_no_missing_log_is_offered(cli, owner):
    add(cli, "签到", "true")
    add_run(cli, "missed", 1000, has_started=False, reason="downtime")
    add_run(cli, "skipped", 2000, has_started=False, reason="task_still_running")
    add_run(cli, "lost", 3000, reason="node_died")
    add_run(cli, "failed", 4000, reason="unheard_of")
    cli.ok("task", "start", "1")
    for path in ("runs", "tasks", "task/1", *(f"runs/{run_id}" for run_id in range(1, 6))):
        page = owner.get(f"{P}/{path}?lang=zh")
        assert set(english_in(page)) <= {"Cookie", cli.first_user}, path
        assert re.findall('/download"(?! hidden)', page.html) == [], path
    assert "调度器没有在运行" in owner.get(f"{P}/runs/1").text


def test_the_overview_names_what_has_a_problem(cli, owner, host):
    add(cli, "甲", "true")
    add(cli, "乙", "true", "--follows", "1")
    cli.ok("task", "archive", "1")
    repository = host.repository("owner/repo.git", {"a.py": ""})
    cli.ok("subscription", "add", repository.url, "--name", "仓库", "--branch", "none")
    cli.run("subscription", "pull", "仓库")
    page = owner.get(f"{P}?lang=zh")
    assert ("任务 乙 跟随" in page.text, "订阅“仓库”最近" in page.text) == (True, True)
    assert {f"{P}/task/2", f"{P}/subscriptions/1"} <= set(page.links)
    assert [word for word in english_in(page) if "_" in word] == []


def test_a_run_that_is_told_to_stop_says_so_everywhere(cli, owner):
    add(cli, "job", "true")
    cli.ok("task", "start", "job")
    started = "state = 'running', node = 'a', started_at_ms = 1, lease_until_ms = 9e12"
    round_the_guards(cli, "runs", f"update runs set {started}")
    owner.press(owner.get(f"{P}/runs/1").button("/stop"))
    for path in ("runs/1", "runs", "task/1", "tasks", ""):
        assert "Stopping" in owner.get(f"{P}/{path}").text, path
    assert owner.get(f"{P}/runs/1").buttons == []
    assert "stopping" in cli.ok("runs", "list")

    ((admitted_at_ms,),) = cli.sql("select admitted_at_ms from runs")
    log = cli.home / f"logs/default/1-{admitted_at_ms}.log"
    log.parent.mkdir(parents=True)
    log.write_bytes(b"one\n1%\r2%\x1b[3")
    piece = json.loads(owner.get(f"{P}/runs/1/log").html)
    assert (piece["text"], piece["openLine"], piece["end"]) == ("one\n", "2%", 4)


def test_of_several_chosen_tasks_the_disabled_are_left_out(cli, owner):
    add(cli, "first", "true")
    add(cli, "second", "true", "--follows", "first")
    add(cli, "off", "true")
    cli.ok("task", "disable", "off")
    page = owner.press(f"{P}/tasks/start", task=["1", "3"])
    assert "1 task is queued. Left out, as disabled or held: 1." in page.text
    assert ("After first" in page.text, "No schedule" in page.text) == (True, False)
    owner.press(f"{P}/tasks/start", task="3")
    assert [run["task_name"] for run in cli.records("runs", "list")] == ["off", "first"]


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("\x1b[1;38:5:9mred\x1b(B\x1b[m\x0f.", "red."),
        ("\x1b]0;title\a\x1b]8;;http://a.test\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("\x1b[?25l\x1b7\x1b=\x1bP1$r\x1b\\\x1b[2 qa\a\x1bc", "a"),
        ("1%\r2%\r\x1b[K100%\r\nnext\r\r\n", "100%\nnext\n"),
        ("- wait\x1b[1G\\ wait\x1b[Gdone", "done"),
        ("wait |\b/\b-", "wait -"),
        ("\x1b]0;never closed\nnext\0\u202e", "0;never closed\nnext\\x00\\u202e"),
    ],
    ids=range(7),
)
def test_a_log_is_shown_as_a_terminal_left_it(printed, shown):
    assert log_text(printed) == shown


def test_a_terminal_gets_no_code_even_one_that_comes_in_two_parts(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    show = log_printer()
    for data in (b"a\x1b[3", b"1mred\x1b(", b"B\x1b]0;ti", b"tle\x1b", b"\\.\0\r\n"):
        show(data)
    assert capsys.readouterr().out == "ared.\\x00\r\n"


@pytest.mark.parametrize("line", ["\x1b[31m已失效\x1b[0m\n", "\x1b[31m已失效\x1b[0m", "长"])
@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_pieces_cut_no_code_and_no_character(tmp_path, line, encoding):
    (path := tmp_path / "log").write_bytes((line * PIECE_BYTES).encode(encoding))
    pieces = [piece_of(path, 0)]
    while pieces[-1].has_more:
        pieces.append(piece_of(path, pieces[-1].end))
    is_whole = "".join(log_text(each.text) for each in pieces) == log_text(line) * PIECE_BYTES
    assert (is_whole, len(pieces) > 1) == (True, True)

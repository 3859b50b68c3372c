"""Tasks and their runs."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from cronledger.runs.logs import PIECE_BYTES
from tests.support.console_client import P
from tests.support.pasts import add_old_runs
from tests.support.serving import add

EDIT = f"{P}/task/1/edit"


def shown(cli, task="1"):
    return cli.result("task", "show", task)


def listed(browser, query):
    links = browser.get(f"{P}/tasks?{query}").links
    return [int(link.rpartition("/")[2]) for link in links if "/task/" in link]


def test_a_task_is_added_with_every_field_and_an_untouched_form_changes_nothing(cli, owner):
    page = owner.save(
        f"{P}/tasks/new",
        name=" 签到 ",
        command="task a.js desi COOKIE 1-2\r\n",
        schedules="0 8 * * *\r\n\r\n@boot",
        timezone="asia/tokyo",
        misfire_policy="fire_once",
        overlap="replace",
        before_hook="echo 1\r\necho 2",
        after_hook="echo 3",
        work_dir="sub",
        log_name="mine",
        labels="b\r\na",
        pinned="on",
        notify=None,
    )
    assert "The task is added." in page.text
    task = shown(cli)
    assert (task["name"], task["command"]) == ("签到", "task a.js desi COOKIE 1-2")
    spec = [task["spec"][key] for key in "beforeHook afterHook workDir logName overlap".split()]
    assert spec == ["echo 1\necho 2", "echo 3", "sub", "mine", "replace"]
    triggers = [
        (each["expression"], each["timezone"], each["misfire_policy"]) for each in task["triggers"]
    ]
    assert triggers == [("0 8 * * *", "Asia/Tokyo", "fire_once"), (None, None, None)]
    assert set(task["labels"]) == {"a", "b", "cronledger/no-notify", "qinglong.io/legacy-pinned"}
    assert "Nothing was different." in owner.save(EDIT).text
    assert shown(cli) == task


@pytest.mark.parametrize(
    ("field", "text", "english", "chinese"),
    [
        ("schedules", "0 25 * * *", "its hour is out of range", "超出范围"),
        ("command", "task -m 'x", "quote is never closed", "引号没有闭合"),
        ("timezone", "Mars/Base", "Mars/Base", "时区"),
        ("name", " ", "This is needed", "必填"),
        ("name", "x" * 300, "255", "255"),
        ("labels", "cronledger/x", "cronledger/x", "标签"),
    ],
    ids=range(6),
)
def test_a_refused_form_keeps_what_was_typed_and_says_why_beside_the_field(
    cli, owner, field, text, english, chinese
):
    typed = {"name": "job", "command": "true", "after_hook": "echo '</textarea>'"} | {field: text}
    for language, words in (("en", english), ("zh", chinese)):
        page = owner.send(f"{P}/tasks/new?lang={language}", **typed)
        assert (page.status, {name: page.value(name) for name in typed}) == (400, typed)
        assert words in page.about(field)
    assert cli.records("task", "list") == []


def test_an_edit_over_anothers_is_a_conflict_and_a_second_save_keeps_both(cli, owner):
    add(cli, "job", "true", "--schedule", "0 8 * * *")
    opened = owner.get(EDIT)
    cli.ok("task", "edit", "1", "--schedule", "0 9 * * *", "--name", "theirs")
    conflict = owner.send(EDIT, opened, name="mine")
    assert (conflict.status, shown(cli)["name"]) == (409, "theirs")
    assert (conflict.value("name"), conflict.value("schedules")) == ("mine", "0 9 * * *")
    assert "theirs" in conflict.about("name")
    owner.save(EDIT, conflict)
    assert (shown(cli)["name"], shown(cli)["triggers"][0]["expression"]) == ("mine", "0 9 * * *")


def test_bringing_back_a_revision_lets_no_task_out_of_its_sandbox(cli, owner):
    add(cli, "job", "echo old")
    cli.ok("task", "edit", "1", "--command", "echo new", "--sandbox")
    owner.press(owner.get(f"{P}/task/1").button("revision=1"))
    task = shown(cli)
    assert (task["command"], task["labels"]) == ("task echo old", {"cronledger/sandbox": "own"})


def test_a_revision_is_shown_as_a_difference_and_brought_back(cli, owner):
    add(cli, "job", "echo old", "--schedule", "0 8 * * *")
    first = shown(cli)
    page = owner.save(EDIT, command="echo new", schedules="0 9 * * *\n0 10 * * *")
    assert "<del><code>task echo old</code></del><ins><code>task echo new</code></ins>" in page.html
    stale = page.button("bring-back")
    cli.ok("task", "disable", "1")
    assert owner.post(stale).status == 409
    page = owner.press(owner.get(f"{P}/task/1").button("revision=1"))
    task = shown(cli)
    assert (task["spec"], task["enabled"], task["revision"]) == (first["spec"], False, 4)
    assert [each["expression"] for each in task["triggers"] if each["enabled"]] == ["0 8 * * *"]
    owner.undo(page)
    assert shown(cli)["command"] == "task echo new"


def test_a_form_that_is_sent_twice_at_once_adds_one_task(cli, owner):
    form = owner.get(f"{P}/tasks/new")
    with ThreadPoolExecutor(3) as pool:
        sent = [
            pool.submit(owner.send, f"{P}/tasks/new", form, name="a", command="true")
            for _ in range(3)
        ]
    assert {each.result().location for each in sent} == {f"{P}/task/1"}
    assert len(cli.records("task", "list")) == 1
    owner.save(f"{P}/tasks/new", name="a", command="true")  # anew, so it is meant
    assert len(cli.records("task", "list")) == 2


def test_search_filters_order_and_pages(cli, owner, monkeypatch):
    add(cli, "乙 100%", "false", "--schedule", "0 0 1 1 *", "--label", "team=a")
    add(cli, "Beta", "echo NEEDLE", "--pin")
    add(cli, "Alpha", "true")
    add(cli, "Gone", "true")
    cli.run("task", "run", "1")
    cli.ok("task", "start", "2")
    cli.ok("task", "disable", "3")
    cli.ok("task", "archive", "4")
    for query, numbers in {
        "": [2, 1, 3],
        "search=needle": [2],
        "search=%25": [1],
        "search=3": [3],
        "state=failing": [1],
        "state=active": [2],
        "state=disabled": [3],
        "state=archived": [4],
        "label=team%3Da": [1],
        "sort=name": [3, 2, 1],
        "sort=last": [1, 2, 3],
        "sort=newest": [3, 2, 1],
    }.items():
        assert listed(owner, query) == numbers, query
    monkeypatch.setattr("cronledger.web.console.tasks.read._PAGE", 2)
    assert [listed(owner, f"page={page}") for page in (1, 2, 9)] == [[2, 1], [3], [2, 1]]


def test_undoing_a_bulk_action_touches_only_what_it_changed(cli, owner):
    def states():
        return [(task["enabled"], task["archived"]) for task in map(shown, [cli] * 3, "123")]

    for name in ("job a", "job b", "other"):
        add(cli, name, "true")
    cli.ok("task", "disable", "2")
    before = states()
    page = owner.press(f"{P}/tasks/disable", task=["1", "2"])
    assert "1 task disabled." in page.text
    owner.undo(page)
    assert states() == before
    page = owner.press(f"{P}/tasks/archive", task="1", everything="2", search="job")
    assert states() == [(False, True), (False, True), (True, False)]
    owner.undo(page)
    assert states() == before
    assert owner.post(f"{P}/tasks/archive").status == 400
    assert owner.post(f"{P}/tasks/archive", {"everything": "0", "search": "none"}).status == 404
    assert states() == before


def test_the_overview_says_how_things_are_in_both_languages(cli, owner, data):
    assert "There are no tasks yet." in owner.get(P).text
    add(cli, "good", "true", "--schedule", "0 0 1 1 *")
    cli.ok("task", "run", "1")
    assert "All is well." in owner.get(P).text
    add(cli, "bad", "false")
    cli.run("task", "run", "2")
    data.joinpath("scripts").rename(data / "elsewhere")
    page = owner.get(P)
    assert "All is well." not in page.text
    assert "1 task failed in its last run." in page.text
    assert ": 1 succeeded, 1 failed" in page.html
    assert "Put it back, or name another with --scripts." in page.text
    assert "脚本目录" in owner.get(P, headers={"Accept-Language": "fr, zh-TW;q=0.9, en;q=0.8"}).text


def test_runs_are_filtered_paged_and_stopped(cli, owner):
    def found(query):
        links = owner.get(f"{P}/runs?{query}").links
        return [int(link.rpartition("/")[2]) for link in links if re.search(r"/runs/\d", link)]

    add(cli, "old", "true", "--schedule", "0 0 1 1 *")
    add(cli, "bad", "false")
    add_old_runs(cli, 51)
    cli.run("task", "run", "2")
    queued = owner.press(f"{P}/tasks/start", task="2")
    assert (found("state=failed"), found("state=active"), found("task=bad")) == (
        [52],
        [53],
        [53, 52],
    )
    assert (len(found("")), found("before=4")) == (50, [3, 2, 1])
    assert owner.get(f"{P}/runs?task=none").status == 404
    owner.press(queued.button("/stop"))
    assert cli.records("runs", "list", "--limit", 1)[0]["state"] == "cancelled"


@pytest.mark.only("sqlite")
def test_a_long_log_comes_in_pieces_that_cut_no_character(cli, owner):
    add(cli, "job", "true")
    cli.ok("task", "run", "1")
    (log,) = cli.home.glob("logs/default/1-*.log")
    log.write_text("头\n" + "长" * 3_400_000 + "\n\x1b[31m<b>尾\x1b[0m\n")
    page = owner.get(f"{P}/runs/1")
    assert (len(page.html.encode()) < 90_000, "<b>尾" in page.text, "\ufffd" in page.html) == (
        True,
        True,
        False,
    )
    assert "头" in owner.get(f"{P}/runs/1?start=0").text
    assert owner.client.get(f"{P}/runs/1/download").data == log.read_bytes()
    assert json.loads(owner.get(f"{P}/runs/1/log").html)["end"] == log.stat().st_size

    log.write_text(whole := "a" + "长" * PIECE_BYTES)
    pieces = [{"text": "", "end": 0, "isBehind": True}]
    while pieces[-1]["isBehind"]:
        pieces.append(json.loads(owner.get(f"{P}/runs/1/log?start={pieces[-1]['end']}").html))
    assert "".join(piece["text"] for piece in pieces) == whole


@pytest.mark.only("sqlite")
def test_a_schedules_preview_merges_its_lines_in_their_zone(owner):
    asked = {"schedules": "0 8 1 1 *\n@boot\n0 9 1 1 *\n0 8 1 1 *", "timezone": "Asia/Tokyo"}
    html = owner.get(f"{P}/schedule", query_string=asked).html
    assert sorted((html.count("-01-01T08:00:00+09:00"), html.count("-01-01T09:00:00+09:00"))) == [
        2,
        3,
    ]

"""Runs that were missed in downtime: one message, one action, and what ends the problem."""

import json

import pytest

from cronledger.notifications.wording import message_for
from tests.support.sql.changes import (
    FIRST,
    SECOND,
    Change,
    add_task,
    ask_tasks,
    keys,
    put_setting,
    set_states,
)
from tests.support.sql.env_steps import dicts, edit_environment
from tests.support.sql.hooks import put_channel
from tests.support.sql.losses import counted, let_pass, stop_the_clock, told
from tests.support.sql.runs import FAR_OFF, admit, claims, fall_due, finish, start

DAY = 86_400


@pytest.fixture(autouse=True)
def phone(db, sealed):
    edit_environment(db, "env.keep")
    put_channel(db, 11)
    stop_the_clock(db)


def go_down(db, seconds=3600):
    """Every trigger falls due meanwhile."""
    fall_due(db, db.value("select now_ms + 1000 from clock"))
    let_pass(db, seconds)


def come_up(db, claimed=None):
    admit(db, claimed, since_ms=db.value("select now_ms from clock"))


def miss(db):
    go_down(db)
    come_up(db)


def overdue(db):
    return counted(db, "runs_missed", "missed_tasks")


def run_the_queue(db):
    start(db)
    for (run_id,) in db.run("select run_id from runs where state = 'running'"):
        finish(db, run_id)


def test_one_message_names_the_tasks_though_the_claims_come_apart(db):
    put_channel(db, 12, "mail")
    add_task(db, "quiet", name="quiet", labels_json='{"cronledger/no-notify":"true"}')
    for number in range(21):
        add_task(db, f"t{number}", name=f"{number:02}".ljust(60, "x"))
    go_down(db)
    first, *rest = sorted(json.loads(claims(db)))
    come_up(db, json.dumps([first]))
    assert told(db, 600) == []
    come_up(db, json.dumps(rest))
    assert told(db) == []
    names = ["job", "job", *(f"{number:02}".ljust(40, "x") for number in range(18))]
    assert told(db, 5) == told(db, 60) == [", ".join(names) + " (+3)"] * 2
    db.run("update notifications set claim = 'mine'")
    in_chinese = dicts(db, "notifications_being_sent")[0] | {"language": "zh"}
    assert f"{'、'.join(names)}，另有 3 个任务" in message_for(in_chinese).content
    assert overdue(db) == 24


def test_it_is_told_once_until_the_task_has_run_though_runs_are_pruned(db):
    miss(db)
    assert told(db, 5) == ["job, job"]
    db.run("delete from runs")
    miss(db)
    assert (told(db, 5), overdue(db)) == (["job, job"], 2)
    ask_tasks(db, "start_tasks", FIRST)
    run_the_queue(db)
    db.run("delete from runs")
    assert overdue(db) == 1
    miss(db)
    assert told(db, 5) == ["job, job", "job"]


def test_what_has_run_meanwhile_or_at_once_is_not_told(db):
    go_down(db)
    ask_tasks(db, "start_tasks", FIRST)
    run_the_queue(db)
    let_pass(db, 600)
    come_up(db)
    assert overdue(db) == 1
    ask_tasks(db, "start_tasks", SECOND)
    assert (told(db, 5), overdue(db)) == ([], 0)


def test_a_task_that_ran_through_a_sleep_is_not_overdue_but_one_that_died_is(db):
    ask_tasks(db, "start_tasks", FIRST)
    start(db, "alive")
    ask_tasks(db, "start_tasks", SECOND)
    start(db, "dead")
    miss(db)
    db.call("renew_leases", node="alive")
    assert (told(db, 5), overdue(db)) == (["job"], 1)


def test_a_run_by_hand_does_not_make_up_for_later_occurrences(db):
    go_down(db)
    ask_tasks(db, "start_tasks")
    run_the_queue(db)
    let_pass(db, 2 * DAY)
    come_up(db, json.dumps([[*claim, None, None, 2] for claim in json.loads(claims(db))]))
    assert overdue(db) == 2


def test_one_request_queues_one_run_of_each(db):
    def queued():
        return db.value("select count(*) from runs where cause = 'manual'")

    miss(db)
    add_task(db, "punctual")
    assert ask_tasks(db, "start_missed_tasks", subject="viewer")[0] == "denied"
    assert (queued(), overdue(db)) == (0, 2)
    assert ask_tasks(db, "start_missed_tasks")[0] == "allowed"
    assert (queued(), overdue(db)) == (2, 0)
    newest = "select operation, touched from audit_trail order by audit_key desc limit 1"
    assert db.run(newest) == [("task.start", "job, job")]
    ask_tasks(db, "stop_tasks", FIRST)
    assert overdue(db) == 1
    start(db)
    ask_tasks(db, "start_missed_tasks")
    assert (queued(), overdue(db)) == (3, 0)


def test_it_ends_with_disabling_dismissing_or_a_week(db):
    add_task(db, "yearly")
    miss(db)
    assert len(told(db, 5)) == 1
    set_states(db, "disable", FIRST)
    set_states(db, "enable", FIRST)
    assert ask_tasks(db, "dismiss_missed_tasks", subject="viewer")[0] == "denied"
    db.ask("create_project", "owner", project_id="q")
    ask_tasks(db, "dismiss_missed_tasks", subject="owner", project_id="q")
    assert overdue(db) == 2
    assert ask_tasks(db, "dismiss_missed_tasks", SECOND)[0] == "allowed"
    assert overdue(db) == 1
    let_pass(db, 7 * DAY)
    assert overdue(db) == 0
    miss(db)
    assert told(db, 5)[1:] == ["job, job, job"]


def test_what_a_clock_that_ran_ahead_has_missed_is_forgotten(db):
    let_pass(db, DAY)
    miss(db)
    let_pass(db, -DAY)
    db.call("correct_clock", event_id="00000000-0000-4000-8000-000000000000")
    assert (told(db, 5), overdue(db)) == ([], 0)


def test_the_setting_holds_unless_a_task_has_chosen(db):
    with Change(db, "task.edit") as change:
        change.put_task(SECOND, labels_json='{"cronledger/misfire":"skip"}')
    with db.refuses("setting_fits_its_kind"):
        put_setting(db, "misfire", "always")
    put_setting(db, "misfire", "fire_once")
    add_task(db, "new")
    miss(db)
    states = db.run("select state from runs order by task_key")
    assert (states, overdue(db)) == ([("queued",), ("missed",), ("queued",)], 1)


def test_only_a_missed_run_lists_its_task_and_only_once(db):
    go_down(db)
    admit(db, claims(db, FAR_OFF))
    (first,) = keys(db, FIRST)
    copy = (
        "insert into missed_tasks select task_key, run_id, 1, scheduled_at_ms, 1, false from runs"
    )
    with db.refuses("missed_task_has_missed_a_run"):
        db.run(f"{copy} where task_key = ?", first)
    run_the_queue(db)
    miss(db)
    with db.refuses("missed_task_is_listed_once"):
        db.run(f"{copy} where state = 'missed'")

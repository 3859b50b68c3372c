"""Runs that are asked for with no node, and stopping many at once."""

import psycopg
import pytest

from tests.support.sql.changes import FIRST, SECOND, add_other_project, ask_tasks, keys, set_states
from tests.support.sql.database import NOW
from tests.support.sql.env_steps import edit_environment
from tests.support.sql.runs import admit, fall_due, finish, request, start, states

pytestmark = pytest.mark.usefixtures("released")


@pytest.fixture
def released(db, sealed):
    edit_environment(db, "env.keep")


def test_any_scheduler_takes_one_and_a_run_by_hand_does_not(db):
    ask_tasks(db, "start_tasks")
    db.call("start_runs", node="by hand", most=9, shared=False)
    assert states(db) == ["queued"] * 2
    start(db, "a", most=1)
    start(db, "b")
    assert db.run("select cause, state, node from runs order by run_id") == [
        ("manual", "running", "a"),
        ("manual", "running", "b"),
    ]


def test_a_request_merges_with_a_waiting_run(db):
    ask_tasks(db, "start_tasks", FIRST)
    ask_tasks(db, "start_tasks")
    fall_due(db)
    admit(db)
    assert states(db) == ["queued"] * 2 + ["skipped"] * 2


def test_a_request_needs_the_policy_and_stays_in_its_project(db):
    add_other_project(db)
    assert ask_tasks(db, "start_tasks", subject="viewer") == ("denied", "role_lacks_permission")
    ask_tasks(db, "start_tasks", "theirs")
    assert states(db) == []


def test_a_disabled_tasks_run_is_cancelled(db):
    ask_tasks(db, "start_tasks")
    set_states(db, "disable", FIRST)
    start(db)
    assert states(db) == ["cancelled", "running"]


@pytest.mark.parametrize(
    ("operation", "task_id", "changes"),
    [
        ("task.run", FIRST, {}),
        ("task.stop", FIRST, {}),
        ("task.start", "theirs", {}),
        ("task.start", FIRST, {"node": "mine", "lease_until_ms": NOW}),
    ],
)
def test_a_run_with_no_node_needs_its_own_event(db, operation, task_id, changes):
    add_other_project(db)
    db.ask("record_decision", "admin", operation=operation, project_id="p", target=task_id)
    run = {"task_key": keys(db, task_id)[0], "task_revision": 1, "cause": "manual"}
    run |= {"audit_key": db.value("select audit_key from current_authority"), "state": "queued"}
    with db.refuses("run_is_authorized"):
        db.insert("runs", run | {"scheduled_at_ms": NOW, "admitted_at_ms": NOW} | changes)


def test_stopping_cancels_the_queued_and_flags_the_running(db):
    def runs():
        return db.run("select state, stop_requested from runs order by run_id")

    add_other_project(db)
    ask_tasks(db, "start_tasks", FIRST)
    start(db)
    finish(db, 1)
    ask_tasks(db, "start_tasks", FIRST, SECOND)
    ask_tasks(db, "start_tasks", "theirs", subject="owner", project_id="q")
    start(db)
    ask_tasks(db, "start_tasks", FIRST)
    request(db)
    before = runs()
    ask_tasks(db, "stop_tasks", subject="viewer")
    assert runs() == before
    ask_tasks(db, "stop_tasks", FIRST, "theirs")
    assert runs() == [
        ("succeeded", False),
        ("running", True),
        *[("running", False)] * 2,
        *[("cancelled", True)] * 2,
    ]


@pytest.mark.only("postgres")
def test_a_request_locks_its_tasks_as_all_who_queue_do(db):
    db.run("commit")
    db.begin()
    ask_tasks(db, "start_tasks", FIRST)
    with psycopg.connect(db.location) as other:
        free = other.execute("select task_id from ql3.tasks for no key update skip locked")
        assert free.fetchall() == [(SECOND,)]


@pytest.mark.parametrize(
    ("before", "after", "state"),
    [("disable", None, "running"), (None, "disable", "cancelled"), (None, "archive", "cancelled")],
)
def test_a_disabled_task_starts_only_if_it_was_asked_for_as_such(db, sealed, before, after, state):
    if before:
        set_states(db, before, "legacy-cron:1")
    ask_tasks(db, "start_tasks", "legacy-cron:1")
    if after:
        set_states(db, after, "legacy-cron:1")
    start(db)
    assert states(db) == [state]


def test_a_disabled_task_also_runs_by_hand_on_one_node(db):
    set_states(db, "disable", FIRST)
    request(db, "owner")
    start(db, "mine")
    assert states(db) == ["running"]


def test_an_archived_task_cannot_be_asked_for(db):
    set_states(db, "archive", FIRST)
    assert db.run("select obstacle from task_overview order by number") == [
        ("task_is_archived",),
        (None,),
    ]
    with db.refuses("requested_task_may_run"):
        ask_tasks(db, "start_tasks")
    with db.refuses("requested_task_may_run"):
        request(db)

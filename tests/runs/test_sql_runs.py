"""Admission, and the states of a run."""

import pytest

from tests.support.sql.batches import Batch, execution
from tests.support.sql.database import NOW
from tests.support.sql.env_steps import Plan, edit_environment
from tests.support.sql.runs import (
    FAR_OFF,
    Edit,
    admit,
    claims,
    due_run,
    fall_due,
    finish,
    request,
    start,
    states,
)
from tests.support.sql.work import work_of

CLOCK = "(select now_ms from clock)"


@pytest.fixture
def due(db, sealed):
    edit_environment(db, "env.keep")
    fall_due(db)


def test_a_claim_admits_once_and_advances_the_cursor(db, due):
    claimed = claims(db)
    admit(db, claimed)
    admit(db, claimed)
    admit(db)
    assert states(db) == ["queued"] * 2
    assert db.run("select cursor_ms, due_at_ms from triggers") == [(1000, FAR_OFF)] * 2


def test_a_held_task_is_not_admitted_and_a_claim_does_not_outlive_an_application(db, sealed):
    fall_due(db)
    admit(db)
    assert (states(db), db.run("select due_at_ms from triggers")) == ([], [(None,)] * 2)
    fall_due(db, 2000)
    claimed = claims(db)
    Plan(db).freeze().take("env.apply")
    admit(db, claimed)
    assert states(db) == []
    admit(db)
    assert db.run("select task_revision, trigger_revision from runs") == [(2, 2)] * 2


def test_an_archived_project_admits_nothing(db, due):
    db.ask("set_project_status", "owner", project_id="p", status="archived")
    with db.refuses("run_is_due"):
        db.insert("runs", due_run(db))
    admit(db)
    assert states(db) == []


def test_downtime_is_missed_and_lateness_is_not(db, due):
    admit(db, claims(db, 2000), since_ms=1001)
    admit(db, claims(db, 3000), since_ms=1001)
    admit(db, since_ms=1001)
    assert states(db) == ["missed"] * 2 + ["queued"] * 2 + ["skipped"] * 2


def test_an_occurrence_stays_settled_after_a_revision_and_a_pruning(db, due):
    run = due_run(db)
    admit(db, since_ms=1001)
    Edit(db).apply()
    db.run("delete from runs")
    with db.refuses("run_is_due"):
        db.insert("runs", run | {"task_revision": 2, "trigger_revision": 2})
    with db.refuses("schedule_is_due_after_cursor"):
        db.run("update triggers set due_at_ms = 1000, fence = fence + 1")


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"scheduled_at_ms": 999}, "run_is_due"),
        ({"task_revision": 2}, "run_is_due"),
        ({"trigger_revision": 2}, "run_is_due"),
        ({"cause": "boot"}, "run_is_due"),
        ({"cause": "whim"}, "run_fields_match_cause"),
        ({"admitted_at_ms": 1}, "time_is_the_databases"),
        ({"state": "missed", "finished_at_ms": 1}, "time_is_the_databases"),
        ({"state": "cancelled", "finished_at_ms": NOW}, "run_follows_its_states"),
        ({"node": "a", "lease_until_ms": 1}, "run_follows_its_states"),
        ({"state": "missed"}, "run_fields_match_state"),
        ({"exit_code": 0}, "exit_code_matches_state"),
        ({"reason": "task secret.js"}, "run_reason_is_a_code"),
        (
            {
                "cause": "manual",
                "trigger_no": None,
                "audit_key": 1,
                "node": "a",
                "lease_until_ms": 1,
            },
            "run_is_authorized",
        ),
    ],
)
def test_what_may_be_inserted(db, due, changes, rule):
    with db.refuses(rule):
        db.insert("runs", due_run(db, **changes))


def test_a_raw_run_is_alone_until_the_cursor_passes_it(db, due):
    db.insert("runs", due_run(db, state="missed", finished_at_ms=NOW))
    with db.refuses("occurrence_is_admitted_once"):
        db.insert("runs", due_run(db))
    with db.refuses("only_settled_runs_are_pruned"):
        db.run("delete from runs")
    admit(db, claims(db, 2000))
    db.insert("runs", due_run(db))
    fall_due(db, 3000)
    with db.refuses("queued_runs_merge"):
        db.insert("runs", due_run(db))


def test_a_run_records_what_it_started_with(db, due):
    admit(db)
    Edit(db).apply()
    edit_environment(db)
    start(db, most=1)
    newest = db.value("select secret_ref from current_environments")
    assert db.run("select task_revision, secret_ref, node from runs order by run_id") == [
        (2, newest, "a"),
        (1, None, None),
    ]


def test_a_task_disabled_while_queued_does_not_start(db, due):
    admit(db)
    Edit(db, "task.disable").apply(enabled=False)
    starting = f"state = 'running', node = 'a', lease_until_ms = 1, started_at_ms = {CLOCK}"
    with db.refuses("run_may_start"):
        db.run(f"update runs set {starting}")
    start(db)
    assert states(db) == ["cancelled", "running"]


@pytest.mark.only("postgres")
def test_the_pulse_reads_one_trigger_by_statistics_from_before_any_was_planned(db):
    Batch(db, range(1, 2001)).publish()
    db.run("analyze")
    fall_due(db, FAR_OFF)
    assert db.value("select due_at_ms from scheduler_pulse") == FAR_OFF
    assert work_of(db, lambda: db.run("table scheduler_pulse")) == 1


def test_a_long_queue_is_started_oldest_first_and_to_its_end(db):
    batch = Batch(db, legacy_ids=range(1, 301))
    batch.begin()
    batch.write_rows()
    batch.seal()
    edit_environment(db, "env.keep")
    fall_due(db)
    admit(db)
    start(db, most=200)
    assert states(db) == ["running"] * 200 + ["queued"] * 100
    start(db, most=200)
    assert states(db) == ["running"] * 300


@pytest.mark.parametrize(
    ("overlap", "then", "stop"),
    [("allow", "running", 0), ("skip", "skipped", 0), ("replace", "queued", 1)],
)
def test_overlap(db, due, overlap, then, stop):
    edit = Edit(db)
    db.insert("execution_revisions", {"execution_key": 900} | execution(overlap=overlap))
    edit.apply(execution_key=900)
    for next_ms in (2000, FAR_OFF):
        admit(db, claims(db, next_ms))
        start(db)
    first_task = "select state, stop_requested from runs where task_revision = 2 order by run_id"
    assert db.run(first_task) == [("running", stop), (then, 0)]


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ("state = 'queued'", "run_follows_its_states"),
        ("node = 'b'", "run_keeps_its_facts"),
        ("scheduled_at_ms = 5", "run_keeps_its_facts"),
        ("secret_ref = null", "run_keeps_its_facts"),
        ("passed_over = 7", "run_keeps_its_facts"),
        (f"commit_id = '{'a' * 40}'", "run_keeps_its_facts"),
        ("state = 'lost', finished_at_ms = 5, lease_until_ms = null", "time_is_the_databases"),
        (f"state = 'odd', finished_at_ms = {CLOCK}, lease_until_ms = null", "run_state_is_known"),
        (
            f"state = 'succeeded', finished_at_ms = {CLOCK}, lease_until_ms = null",
            "exit_code_matches_state",
        ),
    ],
)
def test_what_may_change(db, due, change, rule):
    admit(db)
    start(db)
    with db.refuses(rule):
        db.run(f"update runs set {change}")


def test_a_dead_nodes_runs_are_lost_and_it_cannot_finish_one(db, due):
    admit(db)
    start(db)
    first, second = (run_id for (run_id,) in db.run("select run_id from runs order by 1"))
    finish(db, first, node="b")
    db.run("update runs set lease_until_ms = 1 where run_id = ?", second)
    start(db, node="b")
    finish(db, second)
    assert states(db) == ["running", "lost"]
    finish(db, first)
    with db.refuses("finished_run_is_final"):
        db.run("update runs set exit_code = 1")


def test_a_run_by_hand_needs_the_policy_and_is_its_nodes_alone(db, due):
    request(db, "viewer")
    assert states(db) == []
    request(db)
    start(db)
    assert states(db) == ["queued"]

"""Schedules come back from a clock that was ahead; and a lost run may still be alive."""

from uuid import uuid4

import pytest

from tests.support.sql.batches import execution
from tests.support.sql.changes import put_setting
from tests.support.sql.env_steps import edit_environment
from tests.support.sql.hooks import put_channel
from tests.support.sql.runs import Edit, admit, fall_due, finish, start, states

NOW = "(select now_ms from clock)"
DAY_MS = 86_400_000


def without_guards(db, *statements):
    """What a store holds after its clock was ahead cannot be written at the right time."""
    if db.engine == "postgres":
        db.run("reset session authorization")
        for statement in ("set local session_replication_role = replica", *statements):
            db.run(statement)
        db.run("reset session_replication_role")
        db.log_in("owner")
        return
    guards = db.run(
        "select name, sql from sqlite_schema where name glob '*update_guard'"
        " or name = 'clock_mark_guard'"
    )
    for statement in (*(f"drop trigger {name}" for name, _ in guards), *statements):
        db.run(statement)
    for _, definition in guards:
        db.run(definition)


@pytest.fixture
def was_ahead(db, sealed):
    """Two occurrences of tomorrow are settled. The first ran, and the second is queued."""
    edit_environment(db, "env.keep")
    fall_due(db)
    admit(db)
    start(db, most=1)
    finish(db, 1)
    tomorrow = db.value(f"select {NOW}") + DAY_MS
    without_guards(
        db,
        f"update runs set scheduled_at_ms = {tomorrow}",
        f"update triggers set cursor_ms = {tomorrow}",
        f"update clock_mark set latest_ms = {tomorrow}",
    )
    return tomorrow


def correct(db):
    db.call("correct_clock", event_id=str(uuid4()))
    return db.run("select subject_id from audit_events where operation = 'clock.correct'")


def test_a_correction_is_audited_once_and_keeps_only_what_ran(db, was_ahead):
    assert correct(db) == correct(db) == [("cronledger/serve",)]
    assert states(db) == ["succeeded"]
    assert db.run(f"select distinct cursor_ms <= {NOW}, due_at_ms from triggers") == [(True, None)]


def test_what_a_correction_takes_back_is_in_no_summary(db, was_ahead):
    put_setting(db, "daily-summary", "21:00")
    correct(db)
    assert db.run("select outcome, runs from summary_counts") == [("succeeded", 1)]


def test_a_right_clock_is_not_corrected(db, sealed):
    assert correct(db) == []


def test_a_cursor_goes_back_only_to_the_present_and_only_in_a_correction(db, was_ahead):
    rewind = "update triggers set fence = fence + 1, cursor_ms = {}"
    with db.refuses("schedule_cursor_never_goes_back"):
        db.run(rewind.format(NOW))
    with db.refuses("clock_mark_is_kept"):
        db.run(f"update clock_mark set latest_ms = {NOW}")
    asked = {"operation": "clock.correct", "project_id": None, "target": None}
    subject = "cronledger/serve" if db.engine == "sqlite" else "owner"
    db.ask("record_decision", subject, **asked)
    with db.refuses("schedule_cursor_never_goes_back"):
        db.run(rewind.format(1))


def test_the_mark_cannot_be_put_ahead_to_allow_a_correction(db):
    with db.refuses("time_is_the_databases"):
        db.run(f"update clock_mark set latest_ms = {NOW} + 60000")


def forbid_overlap(db):
    """Of one of the two tasks."""
    edit_environment(db, "env.keep")
    edit = Edit(db)
    db.insert("execution_revisions", {"execution_key": 900} | execution(overlap="skip"))
    edit.apply(execution_key=900)


def test_a_task_waits_while_its_lost_run_may_be_alive(db, sealed):
    forbid_overlap(db)
    fall_due(db)
    admit(db)
    start(db, "a")
    db.run(f"update runs set lease_until_ms = {NOW} - 1000")
    fall_due(db, 2000)
    admit(db)
    start(db, "b")
    assert sorted(states(db)) == ["lost", "lost", "queued", "running"]  # the other may overlap
    with db.refuses("run_may_start"):
        db.run(
            "update runs set state = 'running', node = 'b', lease_until_ms = 1,"
            f" started_at_ms = {NOW} where state = 'queued'"
        )
    without_guards(db, f"update runs set may_live_until_ms = {NOW} - 1 where state = 'lost'")
    start(db, "b")
    assert states(db)[2:] == ["running", "running"]


@pytest.mark.parametrize("is_noted", [True, False])
def test_after_a_step_a_lost_run_may_be_alive_whatever_the_clock_says(db, sealed, is_noted):
    forbid_overlap(db)
    fall_due(db)
    admit(db)
    start(db, "a")
    db.run(f"update runs set lease_until_ms = {NOW} - {DAY_MS}")
    start(db, "b")
    without_guards(db, f"update runs set may_live_until_ms = {NOW} - 1")
    fall_due(db, 2000)
    admit(db)
    if is_noted:
        db.call("note_clock_step", **({"node": "b"} if db.engine == "sqlite" else {}))
    else:
        without_guards(db, f"update clock_mark set latest_ms = {NOW} + {DAY_MS}")
    start(db, "b")
    assert sorted(states(db)) == ["lost", "lost", "queued", "running"]
    without_guards(db, f"update clock_mark set stepped_at_ms = {NOW} - 61000, latest_ms = {NOW}")
    start(db, "b")
    assert states(db)[2:] == ["running", "running"]


def test_a_correction_brings_the_outbox_back_too(db, was_ahead):
    put_channel(db, 11)
    db.ask("send_message", "operator", project_id="p", title="a", content="b")
    db.run(f"update notifications set due_at_ms = {was_ahead}")
    correct(db)
    assert db.run(f"select due_at_ms <= {NOW} from notifications") == [(True,)]

"""Which secrets may be destroyed, and which runs deleted."""

import json
from uuid import uuid4

import pytest

from tests.support.sql import hooks
from tests.support.sql.database import NOW
from tests.support.sql.env_steps import Plan, decide, edit_environment, keep
from tests.support.sql.plans import secret_ref
from tests.support.sql.runs import admit, due_run, fall_due, finish, start

EVERY = range(1, 100)


def destroy(db, versions=EVERY, operation="env.prune", subject="admin"):
    if operation == "env.expire":
        subject = "cronledger/serve" if db.engine == "sqlite" else "owner"
    refs = json.dumps([secret_ref(version) for version in versions])
    asked = {"project_id": "p", "operation": operation, "target": None, "secret_refs_json": refs}
    return db.ask("destroy_secrets", subject, **asked)


def destroyed(db):
    refs = {ref for (ref,) in db.run("select secret_ref from destroyed_secrets")}
    return [version for version in EVERY if secret_ref(version) in refs]


def by_hand(db, version, **changes):
    audit_key = db.value("select max(audit_key) from audit_events")
    row = {"secret_ref": secret_ref(version), "project_id": "p", "audit_key": audit_key}
    db.insert("destroyed_secrets", row | changes)


def edit(db, times):
    for _ in range(times):
        edit_environment(db)


def test_the_line_stays_and_so_do_the_newest_and_the_hooks(db):
    edit(db, 3)
    hooks.begin(db)
    hooks.put_hook(db, 4)
    assert destroy(db) == ("allowed", "permitted")
    assert (destroyed(db), db.count("environments")) == ([1, 2], 3)
    for version in (3, 4, 5):
        with db.refuses("needed_secret_is_kept"):
            by_hand(db, version)
    with db.refuses("secret_is_destroyed_once"):
        by_hand(db, 1)


def test_it_takes_an_allowed_event_of_its_own(db):
    edit(db, 2)
    with db.refuses("destruction_is_authorized"):
        by_hand(db, 1)
    with db.refuses("destruction_is_authorized"):
        destroy(db, operation="env.edit")
    assert destroy(db, subject="operator") == ("denied", "role_lacks_permission")
    with db.refuses("destruction_is_authorized"):
        by_hand(db, 1)
    decide(db, "env.prune")
    with db.refuses("destruction_is_authorized"):
        by_hand(db, 1, project_id="q")
    by_hand(db, 1)


def test_what_a_rollback_needs_stays_until_completion(db, sealed):
    edit(db, 2)
    plan = Plan(db).freeze().take("env.apply")
    edit(db, 1)
    destroy(db)
    assert destroyed(db) == [1, 3]
    plan.take("env.complete")
    destroy(db)
    assert destroyed(db) == [1, 2, 3]


def test_a_version_that_came_back_stays_and_so_does_a_waiting_plans(db, sealed):
    edit(db, 1)
    Plan(db).freeze().take("env.apply").take("env.rollback")
    destroy(db)
    # On SQLite the next version is numbered after version 2.
    assert destroyed(db) == ([] if db.engine == "sqlite" else [2])
    plan = Plan(db).freeze()
    destroy(db)
    assert destroyed(db) == [2]
    plan.take("env.apply")


def test_a_live_runs_version_stays(db, sealed):
    Plan(db).freeze().take("env.apply").take("env.complete")
    fall_due(db)
    admit(db)
    start(db, most=1)
    edit(db, 2)
    destroy(db)
    assert destroyed(db) == [2]
    finish(db, db.value("select run_id from runs where state = 'running'"))
    destroy(db)
    assert destroyed(db) == [1, 2]


def test_expiry_leaves_twenty(db):
    edit(db, 21)
    assert destroy(db, [1], "env.expire") == ("allowed", "permitted")
    with db.refuses("expiry_keeps_the_newest_versions"):
        by_hand(db, 2)
    destroy(db, [2])
    assert destroyed(db) == [1, 2]


@pytest.mark.only("sqlite")
def test_an_envelope_goes_with_its_record_and_never_comes_back(db):
    edit(db, 3)
    destroy(db, [1])
    assert db.run("select version from secret_envelopes order by 1") == [(2,), (3,)]
    with db.refuses("secret_envelopes_append_only"):
        db.run("delete from secret_envelopes where version = 2")
    decide(db, "env.edit")
    with db.refuses("secret_ref_is_unique"):
        keep(db, secret_ref(1), version=4)


@pytest.fixture
def history(db, sealed):
    """The ids of one task's 23 ended runs. The cursor has not passed the last."""
    Plan(db).freeze().take("env.apply")
    for second in range(1, 24):
        fall_due(db, second * 1000)
        db.insert("runs", due_run(db, state="missed", finished_at_ms=NOW))
    return run_ids(db)


def run_ids(db):
    return [run_id for (run_id,) in db.run("select run_id from runs order by 1")]


def test_expiry_leaves_each_task_twenty_runs(db, history):
    db.call("expire_listed_runs", run_ids_json=json.dumps(history))
    assert run_ids(db) == history[3:]


def test_pruning_in_steps_is_for_whoever_began_it_and_still_may(db, history):
    def begin(subject):
        db.call(
            "begin_pruning", event_id=(event_id := str(uuid4())), subject_id=subject, project_id="p"
        )
        return event_id

    def prune(event_id, subject, listed):
        db.call(
            "prune_listed_runs",
            event_id=event_id,
            subject_id=subject,
            run_ids_json=json.dumps(listed),
        )

    allowed, denied = begin("operator"), begin("viewer")
    for event_id, subject in [(denied, "viewer"), (denied, "admin"), (allowed, "admin")]:
        with db.refuses("pruning_is_authorized"):
            prune(event_id, subject, history)
    prune(allowed, "operator", history[1:])
    assert run_ids(db) == [history[0], history[-1]]
    db.ask("bind_role", "owner", project_id="p", bound_subject_id="operator", role="viewer")
    with db.refuses("pruning_is_authorized"):
        prune(allowed, "operator", history)

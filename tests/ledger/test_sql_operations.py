"""The table of operations, and the authority that an event of each gives."""

import pytest

from tests.support.sql.batches import Batch
from tests.support.sql.changes import Change
from tests.support.sql.env_steps import Plan, decide, keep, new_secret, recipes

NEW = {
    "operation": "task.polish",
    "permission": "task.write",
    "allowed_when_archived": False,
    "is_read": False,
}


def test_only_a_migration_adds_one(db):
    with db.refuses("operations_come_from_migrations"):
        db.insert("operations", NEW)


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"batch_kind": "heap"}, "batch_kind_is_known"),
        ({"batch_kind": "change_set", "task_change": "polish"}, "task_change_is_known"),
        ({"task_change": "edit"}, "task_change_needs_a_change_set"),
        ({"is_read": True, "revises": "app"}, "read_writes_nothing"),
        ({"operation": "task.read"}, "operation_is_unique"),
    ],
)
def test_what_a_migration_may_add(db, changes, rule):
    guard = "operations_guard" if db.engine == "sqlite" else "closed on operations"
    db.run("commit")
    db.begin()
    db.run(f"drop trigger {guard}")
    unnamed = {"operation_is_unique": "UNIQUE constraint failed: operations.operation"}
    with db.refuses(unnamed.get(rule, rule), postgres=rule):
        db.insert("operations", NEW | changes)
    db.insert("operations", NEW)
    assert decide(db, "task.polish", "operator") == ("allowed", "permitted")


@pytest.mark.parametrize("reader", ["admin", "stranger"])
def test_an_audited_read_leaves_each_kind_of_batch_open(db, reader):
    batch = Batch(db)
    batch.begin()
    decide(db, "env.read", reader)
    batch.write_rows()
    batch.seal()

    plan = Plan(db).publish()
    decide(db, "env.read", reader)
    keep(db, plan.ref)
    db.call("freeze_env_items", first_task_key=1, last_task_key=9)
    db.call("freeze_env_plan", base_position=0)
    plan.begin("env.apply")
    decide(db, "env.read", reader)
    plan.write_receipts(plan.rebind())
    plan.seal()

    with Change(db, "task.disable") as change:
        decide(db, "env.read", reader)
        change.set_states("disable")
        decide(db, "task.read", reader)
    db.run("commit")
    assert recipes(db) == [True, True]
    assert db.run("select enabled from current_tasks") == [(False,)] * 2
    assert db.count("store_faults") == 0


@pytest.mark.parametrize(
    ("operation", "subject"), [("task.run", "admin"), ("task.edit", "viewer"), ("odd", "admin")]
)
def test_any_other_event_ends_the_batch(db, sealed, operation, subject):
    change = Change(db, "task.edit")
    decide(db, operation, subject)
    with db.refuses("write_is_in_open_batch"):
        change.put_task()
    with db.refuses("change_set_seals_open_batch"):
        change.seal()


def test_a_read_does_not_revive_a_refused_write(db):
    decide(db, "env.edit")
    decide(db, "env.edit", "viewer")
    decide(db, "env.read")
    assert db.count("current_authority") == 0
    with db.refuses("environment_is_authorized"):
        db.call("append_environment", after_position=0, secret_ref=new_secret(db))


@pytest.mark.only("sqlite")
@pytest.mark.parametrize(
    "forgery",
    [
        "outcome = 'allowed'",
        "audit_key = audit_key - 1",
        "operation = 'task.adopt'",
        "project_id = 'other'",
        "batch_kind = null",
        "task_change = 'reconcile'",
        "target = 'other'",
        "subject_id = 'admin'",
        "event_id = null",
    ],
)
def test_the_newest_write_cannot_be_forged(db, forgery):
    decide(db, "task.edit", "viewer")
    for verb in ("update", "update or ignore", "update or replace"):
        with db.refuses("newest_write_follows_the_audit"):
            db.run(f"{verb} newest_write set {forgery}")
    assert db.run("select * from newest_write") == db.run("select * from newest_write_in_audit")
    assert db.count("current_authority") == 0

"""Freezing a plan, applying it, and what may follow."""

from uuid import uuid4

import pytest

from tests.support.sql.batches import Batch
from tests.support.sql.database import NOW
from tests.support.sql.env_steps import (
    EVERY_TASK,
    Plan,
    decide,
    dicts,
    edit_environment,
    keep,
    recipes,
)

APPLY, ROLL_BACK, COMPLETE = "env.apply", "env.rollback", "env.complete"


@pytest.fixture
def plan(db, sealed):
    return Plan(db).freeze()


def state(db):
    return db.value("select state from env_plans order by plan_key desc")


def test_an_application_binds_repins_and_resets(db, plan):
    db.run("update triggers set cursor_ms = 5, due_at_ms = 9, fence = fence + 1")
    assert (db.count("held_tasks"), recipes(db)) == (2, [False, False])
    plan.take(APPLY)
    assert (db.count("held_tasks"), recipes(db), state(db)) == (0, [True, True], "applied")
    assert (
        db.run("select revision, fence, cursor_ms, due_at_ms from triggers") == [(2, 3, 5, 9)] * 2
    )
    assert db.value("select secret_ref from current_environments") == plan.ref
    assert (db.count("env_receipts"), db.count("store_faults")) == (4, 0)


def test_a_rollback_appends_and_holds_the_tasks_again(db, plan):
    plan.take(APPLY).take(ROLL_BACK)
    assert (db.count("held_tasks"), recipes(db), state(db)) == (2, [False, False], "rolled_back")
    assert (db.count("task_revisions"), db.count("environments")) == (6, 2)
    Plan(db).freeze().take(APPLY)
    assert recipes(db) == [True, True]


def test_a_replay_opens_nothing_even_after_later_changes(db, plan):
    plan.take(APPLY)
    edit_environment(db)
    plan.take(ROLL_BACK)
    events = db.count("audit_events")
    assert (plan.begin(APPLY), plan.begin(ROLL_BACK)) == (False, False)
    assert db.count("audit_events") == events


def test_a_step_is_for_those_who_manage_secrets(db, plan):
    assert not plan.begin(APPLY, "operator")
    assert db.value("select outcome from audit_events order by audit_key desc") == "denied"


@pytest.mark.parametrize(
    ("taken", "step", "rule"),
    [
        ((), ROLL_BACK, "plan_is_applied_first"),
        ((), COMPLETE, "plan_is_applied_first"),
        ((APPLY, COMPLETE), ROLL_BACK, "completion_is_final"),
        ((APPLY, ROLL_BACK), COMPLETE, "rollback_is_final"),
    ],
)
def test_steps_come_in_order(db, plan, taken, step, rule):
    for earlier in taken:
        plan.take(earlier)
    with db.refuses(rule):
        plan.begin(step)
    db.ask("record_decision", "admin", operation=step, project_id="p", target=plan.id)
    with db.refuses(rule):
        db.insert("env_steps", plan.step_row())


def test_a_plan_is_applied_once(db, plan):
    plan.take(APPLY).take(ROLL_BACK)
    db.ask("record_decision", "admin", operation=APPLY, project_id="p", target=plan.id)
    plan.event_id = db.value("select event_id from current_authority")
    plan.write_receipts(plan.rebind())
    with db.refuses("plan_takes_a_step_once"):
        plan.seal()


def test_a_moved_head_fails_the_whole_application(db, plan):
    db.drop_trigger("task_revisions", "adoption_only_creates")
    (mover := Batch(db, ())).begin()
    identity = {"task_key": mover.key_of(2), "task_id": "legacy-cron:2", "revision": 2}
    db.insert("task_revisions", mover.task_revision_row(**identity))
    with db.refuses("plan_heads_are_unmoved"):
        plan.begin(APPLY)
    # Nor does it help to go round the routine.
    db.ask("record_decision", "admin", operation=APPLY, project_id="p", target=plan.id)
    plan.event_id = db.value("select event_id from current_authority")
    recipe = {"recipe_key": 900, "secret_ref": plan.ref}
    db.insert("context_recipes", recipe | {"recipe_json": f'{{"secretRef":"{plan.ref}"}}'})
    plan.write_receipts(plan.rebind())
    with db.refuses("step_covers_its_items"):
        plan.seal()


def test_a_task_added_since_is_no_drift(db, plan):
    Batch(db, (3,)).publish()
    assert plan.begin(APPLY)
    plan.write_receipts(plan.rebind(tasks=slice(2)))
    plan.seal()
    assert (recipes(db), db.count("held_tasks")) == ([True, True, False], 0)


def test_a_changed_environment_fails_the_application(db, plan):
    edit_environment(db)
    with db.refuses("plan_environment_is_unmoved"):
        plan.begin(APPLY)


def forge_revision(receipts):
    receipts[0]["revision"] = 1


def forge_item(receipts):
    receipts[-1]["trigger_no"] = 9


@pytest.mark.parametrize(
    "spoil",
    [forge_revision, forge_item, list.pop, lambda all: all.append(all[0] | {"task_key": 900})],
)
def test_a_forged_or_missing_receipt(db, plan, spoil):
    plan.begin(APPLY)
    spoil(receipts := plan.rebind())
    plan.write_receipts(receipts)
    with db.refuses("each_revision_has_a_true_receipt"):
        db.insert("env_steps", plan.step_row())


@pytest.mark.parametrize(
    ("how", "rule"),
    [
        ({"task_changes": {"name": "other"}}, "each_revision_has_a_true_receipt"),
        ({"task_changes": {"recipe_key": 1}}, "each_revision_has_a_true_receipt"),
        ({"tasks": slice(1)}, "step_covers_its_items"),
        ({"triggers": slice(1)}, "step_covers_its_items"),
    ],
)
def test_an_application_does_all_of_its_plan_and_nothing_else(db, plan, how, rule):
    plan.begin(APPLY)
    plan.write_receipts(plan.rebind(**how))
    with db.refuses(rule):
        plan.seal()


@pytest.mark.parametrize("part", ["tasks", "triggers"])
def test_a_rollback_leaves_nothing_bound(db, plan, part):
    plan.take(APPLY).begin(ROLL_BACK)
    plan.write_receipts(plan.rebind(**{part: slice(1)}))
    with db.refuses("step_covers_its_items"):
        plan.seal()


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"task_count": 1}, "step_counts_its_batch"),
        ({"created_at_ms": 1}, "time_is_the_databases"),
        ({"operation": COMPLETE}, "step_seals_open_batch"),
        ({"audit_key": 1}, "step_seals_open_batch"),
    ],
)
def test_the_seal_tells_the_truth(db, plan, changes, rule):
    plan.begin(APPLY)
    plan.write_receipts(plan.rebind())
    with db.refuses(rule):
        db.insert("env_steps", plan.step_row(**changes))
    db.insert("env_steps", plan.step_row())


def test_a_sealed_step_takes_no_receipt(db, plan):
    plan.take(APPLY)
    with db.refuses("write_is_in_open_batch"):
        db.insert("env_receipts", dicts(db, "env_receipts")[0] | {"task_key": 900})


def test_only_a_frozen_plan_takes_a_step(db, sealed):
    with db.refuses("plan_is_frozen"):
        Plan(db).publish().begin(APPLY)


@pytest.mark.parametrize(
    "item",
    [
        "task_key, trigger_no, revision + 1 from item_heads",
        "task_key, trigger_no, revision from item_heads where trigger_no = 0",
        "task_key + 900, trigger_no, revision from item_heads",
    ],
)
def test_a_plan_freezes_every_head_as_it_is(db, sealed, item):
    plan = Plan(db).publish()
    keep(db, plan.ref)
    db.run(f"insert into env_plan_items select (select plan_key from open_plan), {item}")
    with db.refuses("plan_freezes_every_head"):
        db.call("freeze_env_plan", base_position=0)


def test_a_freeze_is_its_plans_own(db, sealed):
    with db.refuses("plan_freezes_every_head"):
        Plan(db, taskCount=1).freeze()
    Plan(db).freeze_items()
    with db.refuses("plan_environment_is_unmoved"):
        db.call("freeze_env_plan", base_position=1)
    db.call("freeze_env_plan", base_position=0)
    with db.refuses("freeze_is_of_new_plan"):
        db.insert("env_plan_items", dicts(db, "env_plan_items")[0] | {"task_key": 900})
    with db.refuses("freeze_is_of_new_plan"):
        db.insert("env_plan_freezes", dicts(db, "env_plan_freezes")[0] | {"plan_key": 900})


@pytest.mark.only("postgres")
def test_the_database_checks_a_plans_set_digests(db, sealed):
    with db.refuses("plan_freezes_every_head"):
        Plan(db, triggerRevisionSetDigest="0" * 64).freeze()


@pytest.mark.only("postgres")
def test_the_set_based_routine_writes_what_raw_sql_would(db, plan):
    plan.begin(APPLY)
    db.run("savepoint by_hand")
    plan.write_receipts(plan.rebind())
    tables = ("task_revisions", "trigger_revisions", "env_receipts")
    by_hand = [sorted(db.run(f"select * from {table}")) for table in tables]
    db.run("rollback to by_hand")
    db.call("rebind_items", **EVERY_TASK)
    assert [sorted(db.run(f"select * from {table}")) for table in tables] == by_hand
    with pytest.raises(db.error, match="batch_is_sealed_at_commit"):
        db.run("commit")


def test_envs_are_migrated_once(db, plan):
    plan.take(APPLY)
    with db.refuses("envs_are_migrated_once"):
        Plan(db).freeze()
    with db.refuses("envs_are_migrated_once"):
        edit_environment(db, "env.keep")


@pytest.mark.only("sqlite")
@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"decisionDigest": "B" * 64}, "plan_digests_are_sha256"),
        ({"disabledRowCount": 1}, "plan_conserves_rows"),
        ({"effectiveBindingCount": 0}, "plan_conserves_rows"),
        ({"taskCount": 100_001}, "plan_is_within_limits"),
        ({"totalEffectiveBytes": 1_048_577}, "plan_is_within_limits"),
        ({"schema": "other"}, "plan_json_is_canonical"),
    ],
)
def test_a_local_plans_rules(db, sealed, changes, rule):
    with db.refuses(rule):
        Plan(db, **changes).publish()


@pytest.mark.only("sqlite")
def test_a_local_plan_is_audited_and_replayed(db, plan):
    events = db.count("audit_events")
    plan.publish()
    assert db.count("audit_events") == events
    with db.refuses("mutation_conflict"):
        Plan(db, mutationId=plan.intent["mutationId"]).publish()
    table = "local_legacy_env_migration_plans"
    row = dicts(db, table)[0] | {"plan_id": str(uuid4()), "planned_at_ms": NOW}
    decide(db, "env.plan")
    with db.refuses("plan_mutation_id_is_unique"):
        db.insert(table, row)
    with db.refuses("plan_is_authorized"):
        db.insert(table, row | {"mutation_id": "another"})

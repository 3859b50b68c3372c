"""One event, any number of revisions, and a seal that counts them."""

import pytest

from tests.support.sql.batches import Batch
from tests.support.sql.changes import ARCHIVED, FIRST, SECOND, Change, add_other_project, set_states
from tests.support.sql.env_steps import Plan, dicts
from tests.support.sql.work import work_of

# Each change of state: those that lead to where it makes a difference, and what it then writes.
STATES = {
    "disable": ((), {"enabled": False}),
    "enable": (("disable",), {"enabled": True}),
    "archive": ((), {"enabled": False, "labels_json": ARCHIVED}),
    "restore": (("archive",), {"enabled": True}),
}
COUNTS = ("task_count", "trigger_count", "subscription_count", "setting_count")


def states(db):
    return db.run("select enabled, archived from current_tasks order by task_key")


def seal_row(change, **counts):
    return {"audit_key": change.audit_key} | dict.fromkeys(COUNTS, 0) | counts


@pytest.mark.parametrize("state", STATES)
def test_a_change_of_state_changes_nothing_else(db, sealed, state):
    earlier, honest = STATES[state]
    for each in earlier:
        set_states(db, each)
    change = Change(db, f"task.{state}")
    labels = '{"a":"b","cronledger/archived":"true"}' if state == "archive" else '{"a":"b"}'
    for smuggled in (
        {"command": "other.js"},
        {"name": "other"},
        {"labels_json": labels},
        {"triggers": [(True, "0 9 * * *")]},
        {"triggers": [(False, "0 8 * * *")]},
        {"triggers": [(True, "0 8 * * *")] * 2},
        {"task_id": "new"},
        {"enabled": not honest["enabled"], "labels_json": "{}"},
    ):
        with db.refuses("change_fits_its_operation"):
            change.put_task(**honest | smuggled)
            change.seal()
    with db.refuses("edit_repins_every_trigger"):
        change.put_task(**honest, triggers=())
        change.seal()
    change.put_task(**honest)
    change.seal()
    assert states(db)[0] == (honest["enabled"], state == "archive")


@pytest.mark.parametrize(
    ("operation", "task", "rule"),
    [
        ("task.add", {}, "change_fits_its_operation"),
        ("task.edit", {"task_id": "new"}, "change_fits_its_operation"),
        ("task.edit", {"enabled": False, "labels_json": ARCHIVED}, "change_fits_its_operation"),
        ("setting.set", {}, "change_fits_its_operation"),
        ("subscription.edit", {}, "change_fits_its_operation"),
        ("subscription.pull", {"labels_json": ARCHIVED}, "archived_task_is_final"),
        ("task.add", {"task_id": "legacy-cron:9"}, "legacy_ids_are_reserved"),
        ("task.add", {"after_revision": 0}, "task_id_is_unique"),
        ("task.edit", {"after_revision": 2}, "task_revisions_are_consecutive"),
    ],
)
def test_an_operation_does_only_its_own_work(db, sealed, operation, task, rule):
    change = Change(db, operation, "1")
    with db.refuses(rule):
        change.put_task(**task)


@pytest.mark.parametrize("operation", ["task.adopt", "env.apply", "task.read", "odd"])
def test_only_some_operations_open_one(db, operation):
    with db.refuses("operation_opens_a_change_set"):
        Change(db, operation)


def test_a_refused_event_opens_none(db, sealed):
    change = Change(db, "task.edit", subject="viewer")
    assert change.reason == "role_lacks_permission"
    with db.refuses("write_is_in_open_batch"):
        change.put_task()


def test_an_adoption_is_no_change_set(db, batch):
    with db.refuses("change_set_seals_open_batch"):
        db.call("seal_change_set", event_id=batch.id)


def test_a_task_is_revised_once(db, sealed):
    change = Change(db, "task.edit")
    change.put_task()
    with db.refuses("change_set_revises_a_task_once"):
        change.put_task()


def test_many_tasks_are_one_event_and_the_seal_counts_them(db):
    Batch(db, range(1, 31)).publish()
    set_states(db, "disable", FIRST)
    events = db.count("audit_events")
    change = Change(db, "task.disable")
    change.set_states("disable")
    held = seal_row(change, task_count=29, trigger_count=29)  # the first is disabled already
    for count in COUNTS:
        with db.refuses("change_set_counts_its_batch"):
            db.insert("change_sets", held | {count: held[count] + 1})
    with db.refuses("change_set_tasks_within_limit"):
        db.insert("change_sets", held | {"task_count": 100_001})
    change.seal()
    with db.refuses("write_is_in_open_batch"):
        change.put_task(enabled=False)
    db.run("commit")
    assert dicts(db, "change_sets")[-1] == held
    assert (db.count("audit_events"), db.count("store_faults")) == (events + 1, 0)
    assert states(db) == [(False, False)] * 30


def test_one_archived_task_fails_an_enabling_of_many(db, sealed):
    set_states(db, "disable")
    set_states(db, "archive", SECOND)
    change = Change(db, "task.enable")
    with db.refuses("archived_task_is_final"):
        change.set_states("enable")


def test_another_projects_task_is_out_of_reach(db, sealed):
    add_other_project(db)
    change = Change(db, "task.disable")
    if db.engine == "sqlite":  # where the caller picks the rows
        with db.refuses("write_is_in_open_batch"):
            change.set_states("disable", "theirs")
    else:
        change.set_states("disable", "theirs")
    change.seal()
    assert states(db) == [(True, False)] * 3


def test_restoring_gives_back_what_archiving_found(db, sealed):
    labels = r'{"a":"[1]","cronledger/pinned":"true","z":"\"中\"\n"}'
    with Change(db, "task.edit") as change:
        change.put_task(labels_json=labels)
    set_states(db, "disable", SECOND)
    kept = "select enabled, name, labels_json, spec_json from current_tasks order by task_key"
    before = db.run(kept)
    set_states(db, "restore")
    set_states(db, "archive")
    set_states(db, "archive")
    assert states(db) == [(False, True)] * 2
    for operation in ("task.edit", "task.enable", "task.disable"):
        with db.refuses("archived_task_is_final"):
            Change(db, operation).put_task(enabled=operation != "task.disable")
    set_states(db, "restore")
    assert db.run(kept) == before
    assert db.run("select revision from tasks order by task_key") == [(4,), (4,)]


@pytest.mark.only("postgres")
def test_one_with_no_seal_cannot_commit(db, sealed):
    Change(db, "task.disable").set_states("disable")
    with db.refuses("batch_is_sealed_at_commit"):
        db.run("set constraints all immediate")


@pytest.mark.only("sqlite")
@pytest.mark.parametrize("abandoned_steps", [0, 1])
def test_one_with_no_seal_never_comes_into_force(db, sealed, abandoned_steps):
    Change(db, "task.disable").put_task(enabled=False, triggers=[(True, "* * * * *")])
    assert db.run("select task_id from current_tasks") == [(SECOND,)]
    with db.refuses("change_follows_a_sealed_revision"):
        set_states(db, "enable")
    for _ in range(abandoned_steps):
        plan = Plan(db).freeze()
        plan.begin("env.apply")
        plan.rebind()
    with db.refuses("change_follows_a_sealed_revision"):
        Plan(db).freeze().take("env.apply")


def test_a_seal_costs_what_it_holds_and_not_what_the_store_does(db, sealed):
    def cost():
        change = Change(db, "subscription.pull", "1")
        change.put_task(task_id := f"new-{change.audit_key}")
        change.link(task_id)
        return work_of(db, change.seal)

    small = cost()
    Batch(db, range(10, 2010)).publish()
    if db.engine == "postgres":
        db.run("analyze")
    assert 0 < cost() < small + 200

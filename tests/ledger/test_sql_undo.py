"""An undo puts back all that one change set replaced, and never what came after it."""

import json
from uuid import uuid4

import pytest

from tests.support.sql.changes import FIRST, SECOND, Change, add_other_project, ids
from tests.support.sql.env_steps import Plan, edit_environment
from tests.support.sql.pulls import pull, subscribe
from tests.support.sql.tokens import put_app
from tests.support.sql.work import work_of

TWICE = ((True, "0 9 * * *"), (True, "0 10 * * *"))
CROSSES = "undo_crosses_no_later_change"


def undo(db, undone, subject="admin"):
    """Returns the undo's own event."""
    event_id = str(uuid4())
    asked = {"event_id": event_id, "project_id": "p", "undone_event_id": undone}
    db.call("undo_change_set", subject_id=subject, **asked)
    if db.engine == "sqlite" and db.count("open_undo"):
        db.run(
            "insert into task_revisions select task_key, revision, project_id, task_id, name,"
            " labels_json, enabled, execution_key, recipe_key, ?, ?,"
            " (select audit_key from open_batch) from tasks_to_undo",
            *ids().values(),
        )
        db.run(
            "insert into trigger_revisions select task_key, trigger_no, revision, task_revision,"
            " enabled, kind, expression, timezone, misfire_policy, spec_json, ?, ?"
            " from triggers_to_undo",
            *ids().values(),
        )
        db.call("seal_change_set", event_id=event_id)
    return event_id


def edit(db, task_id=FIRST, operation="task.edit", **changes):
    with Change(db, operation, task_id) as change:
        change.put_task(task_id, **changes)
    return change.event_id


def state(db, name, *task_ids):
    with Change(db, f"task.{name}") as change:
        change.set_states(name, *task_ids)
    return change.event_id


def setting(db, **values):
    with Change(db, "setting.set") as change:
        for name, value in values.items():
            db.call("put_setting", name=name.replace("_", "-"), value=value)
    return change.event_id


def event_of(db, operation):
    return db.value("select event_id from audit_events where operation = ?", operation)


def reason_of(db, event_id):
    return db.value("select reason from audit_events where event_id = ?", event_id)


def everything(db):
    return [
        db.run(f"{query} order by 1, 2")
        for query in (
            "select task_id, name, enabled, labels_json, spec_json from current_tasks",
            "select trigger_id, spec_json from current_triggers where enabled",
            "select name, value from current_settings where is_set",
        )
    ]


def test_each_change_is_undone_in_turn_and_each_undo_too(db, sealed):
    steps = [
        lambda: edit(db, name="other", command="other.js", triggers=TWICE),
        lambda: edit(db, labels_json='{"a":"b"}', triggers=[(False, each) for _, each in TWICE]),
        lambda: state(db, "disable", SECOND),
        lambda: state(db, "archive"),
        lambda: state(db, "restore"),
        lambda: state(db, "enable"),
        lambda: setting(db, time_limit="5", log_limit="5000"),
        lambda: setting(db, time_limit=None),
        lambda: setting(db, time_limit="6"),
    ]
    states, events = [everything(db)], []
    for step in steps:
        events.append(step())
        states.append(everything(db))
    for order in (states[-2::-1], states[1:], states[-2::-1]):
        undos = []
        for event, expected in zip(reversed(events), order, strict=True):
            undos.append(undo(db, event))
            assert everything(db) == expected
        events = undos
    assert db.count("store_faults") == 0


def test_a_task_that_was_added_is_archived(db):
    added = edit(db, "new", "task.add")
    before = everything(db)
    undone = undo(db, added)
    assert db.run("select enabled, archived from current_tasks") == [(False, True)]
    with db.refuses("change_is_undone_once"):
        undo(db, added)
    undo(db, undone)
    assert everything(db) == before


@pytest.mark.parametrize(
    ("earlier", "undone", "later"),
    [
        ([], "disable", ["edit"]),
        ([], "disable", ["enable", "disable"]),  # as it was left, but now by another's choice
        (["disable"], "enable", ["disable", "enable"]),
        ([], "archive", ["restore", "archive"]),
        (["archive"], "restore", ["edit"]),
    ],
)
def test_later_work_on_one_task_stops_all_of_it(db, sealed, earlier, undone, later):
    for each in earlier:
        state(db, each)
    event = state(db, undone)
    for each in later:
        edit(db, SECOND, name="theirs") if each == "edit" else state(db, each, SECOND)
    with db.refuses(CROSSES):
        undo(db, event)
    assert db.run("select item from undo_obstacles where event_id = ?", event) == [(SECOND,)]


def test_a_later_value_of_a_setting_stays(db):
    event = setting(db, time_limit="5", log_limit="5000")
    setting(db, log_limit="6000")
    setting(db, log_limit="5000")
    with db.refuses(CROSSES):
        undo(db, event)
    undo(db, last := setting(db, time_limit="6"))
    with db.refuses("change_is_undone_once"):
        undo(db, last)


def test_a_step_of_the_envs_is_not_in_the_way_and_is_kept(db, sealed):
    event = edit(db, name="other")
    Plan(db).publish().freeze().take("env.apply")
    recipes = db.run("select recipe_json from current_tasks")
    undo(db, event)
    assert db.run("select recipe_json from current_tasks where name = 'job'") == recipes


def test_it_takes_the_permission_of_what_it_does(db, sealed):
    for changes in ({"command": "other.js"}, {"labels_json": '{"cronledger/sandbox":"own"}'}):
        event = edit(db, **changes)
        with db.refuses("edit_keeps_the_code"):
            undo(db, event, "operator")
        undo(db, event)
    renamed, limited = edit(db, name="other"), setting(db, time_limit="5")
    before = everything(db)
    for event, subject in ((renamed, "viewer"), (limited, "operator")):
        assert reason_of(db, undo(db, event, subject)) == "role_lacks_permission"
    assert everything(db) == before
    assert reason_of(db, undo(db, renamed, "operator")) == "permitted"


def test_no_scope_allows_it(db):
    put_app(db, scopes=",".join(scope for (scope,) in db.run("select scope from known_scopes")))
    asked = "select reason from policy_decisions join scoped_subjects using (subject_id) where"
    found = db.run(f"{asked} operation in ('task.undo', 'setting.undo')")
    assert found == [("scope_missing",)] * 2


def test_what_is_no_change_of_this_projects_tasks_or_settings(db, sealed):
    add_other_project(db)
    subscribe(db)
    pull(db, ["a.js"])
    edit_environment(db)
    Change(db, "task.edit").seal()
    for rule, event in (
        ("undo_names_a_change", str(uuid4())),
        ("undo_names_a_change", event_of(db, "task.add")),  # the other Project's
        ("undo_names_a_change", event_of(db, "task.edit")),  # which wrote nothing
        ("undo_names_a_change", Change(db, "task.disable", subject="viewer").event_id),
        ("undo_leaves_adoptions_alone", event_of(db, "task.adopt")),
        ("undo_leaves_pulls_alone", event_of(db, "subscription.pull")),
        ("undo_leaves_envs_alone", event_of(db, "env.edit")),
        ("undo_is_for_tasks_and_settings", event_of(db, "subscription.add")),
    ):
        with db.refuses(rule):
            undo(db, event)


def test_an_undo_by_hand_writes_nothing_else(db, sealed):
    event = edit(db, name="other")
    for task_id, changes in (
        (FIRST, {"name": "third"}),
        (FIRST, {"command": "other.js"}),
        (FIRST, {"enabled": False}),
        (FIRST, {"labels_json": '{"a":"b"}'}),
        (FIRST, {"triggers": TWICE[:1]}),
        (FIRST, {"triggers": [(True, "0 8 * * *")] * 2}),
        (SECOND, {}),
    ):
        with db.refuses("undo_is_carried_out"), Change(db, "task.undo", event) as change:
            change.put_task(task_id, **changes)
    with db.refuses("undo_names_a_change"), Change(db, "task.undo", "several"):
        pass
    limited = setting(db, time_limit="5")
    with db.refuses("undo_is_carried_out"), Change(db, "setting.undo", limited):
        db.call("put_setting", name="time-limit", value="6")
    with db.refuses("undo_is_for_tasks_and_settings"), Change(db, "task.undo", limited):
        pass
    edit(db, name="later")
    with db.refuses(CROSSES), Change(db, "task.undo", event) as change:
        change.put_task()


def test_its_work_does_not_grow_with_the_other_tasks(db, sealed):
    def work():
        event = state(db, "disable", "mine")
        return work_of(db, lambda: undo(db, event))

    edit(db, "mine", "task.add")
    among_few = work()
    with Change(db, "task.add") as change:
        for number in range(150):
            change.put_task(f"other-{number}")
    assert 2 * work() < 3 * among_few


@pytest.mark.only("postgres")
def test_one_statement_does_it_and_a_refusal_names_the_task(db, sealed):
    event, later = state(db, "disable"), edit(db, SECOND, name="theirs")
    db.run("commit")
    with pytest.raises(db.error) as caught:
        db.run(f"select ql3.undo_change_set('{event}')")
    assert json.loads(caught.value.diag.message_hint)["title"] == f"theirs ({SECOND})"
    for each in (later, event):
        assert db.value(f"select outcome from ql3.undo_change_set('{each}')") == "allowed"
    assert db.run("select name, enabled from current_tasks") == [("job", True)] * 2

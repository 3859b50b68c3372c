"""A task's number is stable, and is never used again in its Project."""

import pytest

from tests.support.sql.batches import Batch
from tests.support.sql.changes import FIRST, Change, add_other_project, add_task, keys, set_states


def numbers(db):
    return dict(db.run("select task_id, number from current_tasks"))


def test_an_adopted_task_keeps_the_panels_id_where_that_is_free(db):
    add_task(db, "mine")
    Batch(db, (1, 2, 7, 2**53)).publish()
    assert numbers(db) == {
        "mine": 1,
        "legacy-cron:1": 8,
        "legacy-cron:2": 2,
        "legacy-cron:7": 7,
        f"legacy-cron:{2**53}": 9,
    }


def test_a_row_that_was_left_in_the_panel_keeps_its_id_free(db, sealed):
    add_task(db, "mine")
    Batch(db, (3,)).publish()
    assert (numbers(db)["legacy-cron:3"], numbers(db)["mine"]) == (3, 4)


def test_a_number_outlives_edits_and_archiving_and_each_project_counts_alone(db):
    add_task(db, "a")
    set_states(db, "archive")
    add_other_project(db)
    with Change(db, "task.add") as change:
        for task_id in "bcd":
            change.put_task(task_id)
    set_states(db, "restore", "a")
    with Change(db, "task.edit") as change:
        change.put_task("a", name="renamed")
    assert numbers(db) == {"a": 1, "b": 2, "c": 3, "d": 4, "theirs": 1}


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({}, "numbered_task_exists"),  # not before its seal
        ({"task_key": 900}, "numbered_task_exists"),
        ({"number": 1}, "task_number_is_unique"),
    ],
)
def test_only_a_seal_hands_one_out(db, sealed, changes, rule):
    Change(db, "task.add").put_task("new")
    row = {"task_key": keys(db, "new")[0], "project_id": "p", "number": 2**63 - 1}
    with db.refuses(rule):
        db.insert("task_numbers", row | changes)


def test_a_number_is_positive_behind_the_guard(db):
    if db.engine == "sqlite":  # whose guard comes before the CHECK
        db.run("drop trigger task_numbers_guard")
    with db.refuses("task_number_is_positive"):
        db.insert("task_numbers", {"task_key": 900, "project_id": "p", "number": 0})


def test_a_handle_is_the_number_unless_that_names_another_task(db):
    for task_id in ("mine", "yours", "2"):
        add_task(db, task_id)
    Batch(db, (1, 7)).publish()
    handles = dict(db.run("select task_id, handle from task_overview"))
    assert handles == {
        "mine": "mine",
        "yours": "yours",
        "2": "3",
        FIRST: FIRST,
        "legacy-cron:7": "7",
    }
    if db.engine == "postgres":
        for task_id, handle in handles.items():
            found = db.call("find_tasks", project_id="p", names=[handle])
            assert found == [(handle, *keys(db, task_id), handle)]

"""What a daily edit may do to a task."""

import pytest

from tests.support.sql.changes import ARCHIVED
from tests.support.sql.env_steps import edit_environment
from tests.support.sql.runs import Edit


def test_an_edit_moves_the_heads_and_the_fence(db, sealed):
    Edit(db).apply(name="renamed")
    assert db.run("select name, revision from current_tasks order by task_key")[0] == ("renamed", 2)
    assert db.run("select revision, fence from triggers order by task_key") == [(2, 2), (1, 1)]


@pytest.mark.parametrize(
    ("edit", "changes", "rule"),
    [
        ({}, {"repin": False}, "edit_repins_every_trigger"),
        ({}, {"recipe_key": 2}, "edit_keeps_the_environment"),
        ({}, {"labels_json": ARCHIVED}, "archived_task_is_final"),
        ({"operation": "task.add"}, {}, "change_fits_its_operation"),
        (
            {"operation": "task.disable"},
            {"enabled": False, "name": "x"},
            "change_fits_its_operation",
        ),
        (
            {"operation": "task.add", "target": "legacy-cron:9"},
            {"task_key": 900, "revision": 1, "task_id": "legacy-cron:9"},
            "legacy_ids_are_reserved",
        ),
    ],
)
def test_an_edits_rules(db, sealed, edit, changes, rule):
    edit_environment(db, "env.keep")
    opened = Edit(db, **edit)
    with db.refuses(rule):
        opened.apply(**changes)


def test_one_event_revises_a_task_once(db, sealed):
    edit = Edit(db)
    edit.revise()
    with db.refuses("change_set_revises_a_task_once"):
        edit.revise()


def test_an_archived_task_stays_so(db, sealed):
    Edit(db, "task.archive").apply(enabled=False, labels_json=ARCHIVED)
    with db.refuses("archived_task_is_final"):
        Edit(db, "task.enable").apply(enabled=True, labels_json="{}")

"""A daily edit is one revision, and no more."""

import pytest

from tests.sql.env_steps import edit_environment
from tests.sql.runs import Edit

ARCHIVED = '{"cronledger/archived":"true"}'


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
        ({"target": "legacy-cron:2"}, {}, "edit_seals_one_revision"),
        ({"operation": "task.add"}, {}, "edit_seals_one_revision"),
        (
            {"operation": "task.add", "target": "legacy-cron:9"},
            {"task_key": 900, "revision": 1, "task_id": "legacy-cron:9"},
            "legacy_ids_are_reserved",
        ),
    ],
)
def test_an_edits_rules(db, sealed, edit, changes, rule):
    edit_environment(db, "env.keep")
    seal = Edit(db, **edit).revise(**changes)
    with db.refuses(rule):
        db.insert("task_edits", seal)


def test_one_event_allows_one_revision(db, sealed):
    edit = Edit(db)
    edit.revise()
    with db.refuses("edit_seals_one_revision"):
        edit.apply()


def test_an_archived_task_stays_so(db, sealed):
    Edit(db, "task.archive").apply(enabled=False, labels_json=ARCHIVED)
    with db.refuses("archived_task_is_final"):
        Edit(db, "task.enable").apply(enabled=True, labels_json="{}")

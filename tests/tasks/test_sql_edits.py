"""A daily edit is one revision, and no more."""

import pytest

from tests.support.sql.batches import execution
from tests.support.sql.changes import ARCHIVED, FIRST, SECOND, ids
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
        ({"target": "legacy-cron:2"}, {}, "edit_seals_one_revision"),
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


@pytest.mark.parametrize(
    ("operation", "task_id", "after_revision"), [("task.add", FIRST, 1), ("task.edit", "new", 0)]
)
def test_revise_task_adds_or_edits_as_it_was_asked(db, sealed, operation, task_id, after_revision):
    task = {"after_revision": after_revision, "name": "job", "enabled": True, "labels_json": "{}"}
    task["spec_json"] = execution()["spec_json"]
    with db.refuses("edit_seals_one_revision"):
        if db.engine == "sqlite":
            Edit(db, operation, task_id)
            db.call("revise_task", **task, **ids())
        else:
            asked = {"project_id": "p", "operation": operation, "task_id": task_id}
            db.ask("revise_task", "operator", **asked, **task, triggers_json="[]")


def test_one_event_allows_one_revision(db, sealed):
    edit = Edit(db)
    seal = edit.revise()
    with db.refuses("change_set_revises_a_task_once"):
        edit.revise()
    edit.revise(task_key=sealed.key_of(2), task_id=SECOND, revision=2)
    with db.refuses("edit_seals_one_revision"):
        db.insert("task_edits", seal)


def test_an_archived_task_stays_so(db, sealed):
    Edit(db, "task.archive").apply(enabled=False, labels_json=ARCHIVED)
    with db.refuses("archived_task_is_final"):
        Edit(db, "task.enable").apply(enabled=True, labels_json="{}")

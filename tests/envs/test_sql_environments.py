"""The line of a Project's secrets."""

import pytest

from tests.support.sql.batches import Batch
from tests.support.sql.env_steps import Plan, decide, edit_environment, keep, new_secret
from tests.support.sql.plans import secret_ref


def entry(db, **changes):
    row = {
        "project_id": "p",
        "position": 2,
        "secret_ref": keep(db, new_secret(db)),
        "recipe_key": 1,
    }
    return row | {"audit_key": db.value("select audit_key from current_authority")} | changes


def test_an_edit_is_a_few_rows(db, sealed):
    edit_environment(db)
    edit_environment(db)
    assert db.run("select position, secret_ref from current_environments") == [(2, secret_ref(2))]
    assert (db.count("task_revisions"), db.count("held_tasks")) == (2, 2)


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"position": 1}, "environment_is_appended_in_order"),
        ({"position": 3}, "environment_is_appended_in_order"),
        ({"audit_key": 1}, "environment_is_authorized"),
        ({"secret_ref": None}, "environment_is_the_projects_secret"),
        ({"secret_ref": secret_ref(project_id="q")}, "environment_is_the_projects_secret"),
        ({"secret_ref": secret_ref(1)}, "only_a_rollback_goes_back"),
        ({"recipe_key": 2}, "environment_keeps_its_origin"),
    ],
)
def test_an_entrys_rules(db, changes, rule):
    edit_environment(db)
    decide(db, "env.edit")
    with db.refuses(rule):
        db.insert("environments", entry(db, **changes))
    db.insert("environments", row := entry(db))
    with db.refuses("environment_is_authorized"):
        db.insert("environments", row | {"position": 3, "secret_ref": keep(db, new_secret(db))})


@pytest.mark.parametrize(
    ("subject", "operation"), [("operator", "env.edit"), ("admin", "env.read")]
)
def test_an_entry_needs_authority(db, subject, operation):
    edit_environment(db)
    decide(db, operation, subject)
    with db.refuses("environment_is_authorized"):
        db.call("append_environment", after_position=1, secret_ref=secret_ref())


def test_an_entry_takes_only_the_version_that_was_issued_for_it(db):
    decide(db, "env.edit")
    abandoned = keep(db, new_secret(db))
    decide(db, "env.edit")
    issued = keep(db, new_secret(db))
    with db.refuses("environment_version_was_issued"):
        db.call("append_environment", after_position=0, secret_ref=abandoned)
    with db.refuses(
        "environment_is_the_projects_secret", postgres="environment_version_was_issued"
    ):
        db.call("append_environment", after_position=0, secret_ref=secret_ref(999))
    db.call("append_environment", after_position=0, secret_ref=issued)


def test_only_its_seal_writes_a_steps_entry(db, sealed):
    plan = Plan(db).freeze()
    plan.begin("env.apply")
    row = db.run("select 'p', 1, secret_ref, recipe_key, audit_key from open_env_step")[0]
    with db.refuses("environment_is_authorized"):
        db.insert("environments", dict(zip(db.columns("environments"), row, strict=True)))


def test_custody_releases_tasks_and_later_ones_must_carry_its_reference(db, sealed):
    edit_environment(db, "env.keep")
    assert db.count("held_tasks") == 0
    later = Batch(db, ())
    later.begin()
    db.insert("task_revisions", later.task_revision_row())
    db.insert("legacy_adoption_tasks", later.provenance_row(row_ordinal=1))
    with db.refuses("provenance_matches_task"):
        later.seal(task_count=1, skipped_count=0)


def test_a_recipe_is_authorized_and_is_its_columns(db):
    recipe = {"recipe_key": 900, "secret_ref": "x", "recipe_json": '{"secretRef":"x"}'}
    with db.refuses("recipe_is_authorized"):
        db.insert("context_recipes", recipe)
    decide(db, "env.keep")
    with db.refuses("recipe_json_is_canonical"):
        db.insert("context_recipes", recipe | {"recipe_json": "{}"})


@pytest.mark.only("sqlite")
def test_an_envelopes_rules(db):
    with db.refuses("secret_is_authorized"):
        keep(db, secret_ref())
    decide(db, "env.edit")
    with db.refuses("envelope_is_well_formed"):
        keep(db, secret_ref(), nonce=b"short")


@pytest.mark.parametrize("target", [None, "2", "01", "x", "9" * 30])
def test_an_undo_names_a_version_of_the_line(db, target):
    edit_environment(db)
    db.ask("record_decision", "admin", operation="env.undo", project_id="p", target=target)
    with db.refuses("env_undo_names_a_version"):
        db.insert("environments", entry(db))
    db.ask("record_decision", "admin", operation="env.undo", project_id="p", target="1")
    db.insert("environments", entry(db))
    db.call("build_on", base_ref=secret_ref(1))

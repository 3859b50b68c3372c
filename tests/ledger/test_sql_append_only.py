"""No table lets a row be changed, removed or replaced, unless the row is only working state."""

import pytest

from tests.support.sql.batches import Batch

# Each table: the rule that refuses an UPDATE, a DELETE, and a second copy of a row. None allows it.
RULES = {
    table: (f"{table}_append_only", f"{table}_append_only", duplicate)
    for table, duplicate in {
        "schema_migrations": "migrations_are_consecutive",
        "capabilities": "contract_versions_are_consecutive",
        "audit_events": "audit_keys_are_consecutive",
        "subjects": "subject_id_is_unique",
        "role_bindings": "binding_versions_are_consecutive",
        "context_recipes": "recipe_key_is_unique",
        "execution_revisions": "execution_key_is_unique",
        "task_revisions": "task_revisions_are_consecutive",
        "trigger_revisions": "trigger_revisions_are_consecutive",
        "legacy_adoptions": "batch_is_sealed_once",
        "legacy_adoption_tasks": "task_is_adopted_once",
        "subscription_revisions": "subscription_id_is_unique",
        "environments": "environment_is_appended_in_order",
        "environment_bases": "version_has_one_base",
        "whole_copies": "version_is_copied_once",
        "env_plan_items": "item_is_frozen_once",
        "env_plan_freezes": "plan_is_frozen_once",
        "env_receipts": "item_has_one_receipt",
        "env_steps": "step_is_sealed_once",
        "change_sets": "change_set_is_sealed_once",
        "followed_rows": "row_is_followed_once",
        "task_numbers": "task_is_numbered_once",
        "subscription_tasks": "task_has_one_subscription",
        "setting_revisions": "setting_revisions_are_consecutive",
        "library_revisions": "library_revisions_are_consecutive",
        "secret_revisions": "secret_revisions_are_consecutive",
        "destroyed_secrets": "secret_is_destroyed_once",
        "app_revisions": "app_revisions_are_consecutive",
        "password_revisions": "password_revisions_are_consecutive",
        "grant_revisions": "grant_revisions_are_consecutive",
        "backup_schedules": "backup_schedules_are_consecutive",
        "checkpoint_keys": "checkpoint_key_is_added_once",
        "checkpoints": "checkpoints_are_consecutive",
        "checkpoint_marks": "window_is_marked_once",
        "dropped_script_versions": "dropped_version_fills_its_gap",
        "script_edit_revisions": "edit_revisions_follow_the_edit",
        "variable_asks": "ask_is_noted_once",
        "pulls": "pulls_are_consecutive",
        "pulled_files": "file_is_listed_once",
        "pull_changes": "pull_changes_a_task_once",
        "event_tasks": "task_is_noted_once",
        "run_acts": "act_has_one_run",
        "pull_moves": "path_moves_once",
    }.items()
} | {
    "projects": ("project_is_authorized", "projects_are_kept", "project_id_is_unique"),
    "tasks": ("task_head_is_newest_revision", "tasks_are_kept", "task_key_is_unique"),
    "runs": (None, "only_settled_runs_are_pruned", "run_id_is_unique"),
    "triggers": ("schedule_fence_advances", "triggers_are_kept", "trigger_id_is_unique"),
    "task_edits": ("task_edits_append_only",) * 3,
    "operations": ("operations_come_from_migrations",) * 3,
    "clock_mark": ("time_is_the_databases", "clock_mark_is_kept", "clock_mark_is_kept"),
    "notifications": (
        "notification_keeps_its_facts",
        "queued_notification_is_kept",
        "notification_id_is_unique",
    ),
    "pull_attempts": ("finished_attempt_is_final", None, "attempt_id_is_unique"),
    "subscription_scripts": (
        "write_is_in_open_batch",
        "scripts_are_kept",
        "write_is_in_open_batch",
    ),
    "backups": ("finished_backup_is_final", "backups_are_kept", "backup_is_begun_once"),
    "script_versions": (
        "script_versions_append_only",
        "only_expired_versions_go",
        "script_versions_count_up",
    ),
    "script_edits": (*["script_change_is_authorized"] * 2, "edit_is_listed_once"),
    "script_runs": (None, "script_run_is_kept_for_30_days", "script_run_is_authorized"),
    "task_durations": (None, None, "task_has_one_duration"),
    "library_orders": ("library_order_is_authorized", None, "project_has_one_library_order"),
    "summaries": ("summary_is_sent_once",) * 3,
    "uncounted_runs": (None, None, "run_is_counted_once"),
    "alerts": (None, None, "alert_is_raised_once"),
    "missed_tasks": ("missed_task_has_missed_a_run", None, "missed_task_is_listed_once"),
    "account_losses": (
        "loss_keeps_its_facts",
        "loss_is_kept_until_it_is_over",
        "loss_is_noted_once",
    ),
    "token_reads": (None, None, None),  # test_tokens.py has the rules of these two
    "sessions": (None, None, "session_is_opened_once"),
    "told_matches": (None, None, "task_has_one_told_match"),
    "used_codes": ("code_is_used_once",) * 3,
    "login_failures": (None, None, None),
    "tokens": ("token_is_never_changed", None, "token_is_unique"),
}


PLAN_RULES = ("env_plans_append_only", "env_plans_append_only", "plan_id_is_unique")
ON_SQLITE = {
    "newest_write": (None, *["newest_write_follows_the_audit"] * 2),  # and test_operations.py
    "local_legacy_env_migration_plans": PLAN_RULES,
    "secret_envelopes": (*["secret_envelopes_append_only"] * 2, "secret_versions_are_consecutive"),
}
ON_POSTGRES = {
    "secret_custody": ("custody_is_authorized",) * 3,
    "local_legacy_env_migration_plans": ("local_plans_are_only_copied",) * 3,
    "cluster_legacy_env_migration_plans": PLAN_RULES,
    "token_reads": (None, None, "token_read_is_unique"),
    "subscription_scripts": (*RULES["subscription_scripts"][:2], "script_is_listed_once"),
    "subject_turns": (None, None, "subject_has_one_turn"),
    "schedulers": (None, None, "scheduler_is_unique"),
    # A transaction has one time, so the mark may already be now. test_sql_clock.py updates it.
    "clock_mark": (None, *RULES["clock_mark"][1:]),
    # Its guards refuse these copies before the key does.
    "audit_events": (*RULES["audit_events"][:2], "time_is_the_databases"),
    "subjects": (*RULES["subjects"][:2], "subject_is_authorized"),
    "tasks": (*RULES["tasks"][:2], "task_head_is_newest_revision"),
    "triggers": (*RULES["triggers"][:2], "trigger_head_is_newest_revision"),
}


@pytest.fixture
def rules(db, filled):
    return RULES | (ON_POSTGRES if db.engine == "postgres" else ON_SQLITE)


def test_every_table_is_listed_here_and_has_a_row(db, rules):
    assert {table for table in db.tables() if db.count(table)} == db.tables() == set(rules)


def test_update(db, rules):
    for table, (rule, _, _) in rules.items():
        column = db.columns(table)[0]
        if rule:  # test_runs.py has what may change in a run
            with db.refuses(rule):
                db.run(f"update {table} set {column} = {column}")


def test_delete(db, rules):
    for table, (_, rule, _) in rules.items():
        if rule:
            with db.refuses(rule):
                db.run(f"delete from {table}")


@pytest.mark.only("postgres")
def test_truncate(db, rules):
    db.run("commit")
    db.begin()
    for table, (_, rule, _) in rules.items():
        if rule:
            with db.refuses(rule):
                db.run(f"truncate {table} cascade")


def test_a_second_copy(db, rules):
    replacing = ("insert or replace", "insert or ignore") if db.engine == "sqlite" else ()
    for table, (_, _, rule) in rules.items():
        for verb in ("insert", *replacing) if rule else ():
            with db.refuses(rule):
                db.run(f"{verb} into {table} select * from {table}")


@pytest.mark.only("postgres")
def test_an_upsert_is_an_update(db, sealed):
    with db.refuses("task_revisions_append_only"):
        db.run(
            "insert into task_revisions select * from task_revisions"
            " on conflict (task_key, revision) do update set name = 'other'"
        )


@pytest.mark.only("sqlite")
@pytest.mark.parametrize(
    ("table", "new_key", "rule"),
    [
        ("audit_events", "audit_key", "audit_event_id_is_unique"),
        ("context_recipes", "recipe_key", "equal_recipes_are_one_row"),
        ("tasks", "task_key", "task_id_is_unique"),
        ("legacy_adoptions", "audit_key", "decision_is_published_once"),
        ("secret_envelopes", "version", "secret_ref_is_unique"),
        ("legacy_adoption_tasks", "task_key", "row_is_adopted_once"),
    ],
)
def test_replacing_by_a_second_unique_key(db, filled, table, new_key, rule):
    columns = db.columns(table)
    copied = [f"max({name}) + 1" if name == new_key else name for name in columns]
    with db.refuses(rule):
        db.run(f"insert or replace into {table} select {', '.join(copied)} from {table}")


def test_a_recipe_is_kept_once(db):
    db.ask("record_decision", "admin", operation="env.keep", project_id="p", target=None)
    with db.refuses("equal_recipes_are_one_row"):
        db.run("insert into context_recipes (recipe_json) select recipe_json from context_recipes")


def test_a_decision_is_published_once_even_past_begin_adoption(db, sealed):
    decision_id = sealed.facts["decision_id"]
    db.ask("record_decision", "admin", operation="task.adopt", project_id="p", target=decision_id)
    event_id = str(db.value("select event_id from current_authority"))
    with db.refuses("decision_is_published_once"):
        Batch(db, legacy_ids=(), mutation_id=event_id, decision_id=decision_id).seal()


@pytest.mark.only("postgres")
def test_a_heads_key_holds_behind_its_guard(db, sealed):
    db.run("alter table tasks disable trigger guard")
    with db.refuses("task_key_is_unique"):
        db.run("insert into tasks select task_key, revision, project_id, 'other' from tasks")


@pytest.mark.parametrize(
    ("statement", "rule"),
    [
        ("update tasks set revision = revision + 1", "task_head_is_newest_revision"),
        ("update triggers set trigger_no = 9, fence = fence + 1", "trigger_identity_is_fixed"),
        ("update triggers set revision = revision + 1", "trigger_head_is_newest_revision"),
        ("update triggers set due_at_ms = 9, fence = fence + 1", "schedule_is_due_after_cursor"),
        ("update triggers set fence = fence + 2", "schedule_fence_advances"),
        (
            "insert into tasks (task_key, project_id, task_id, revision) values (900, 'p', 'x', 1)",
            "task_head_is_newest_revision",
        ),
        (
            "insert into triggers values (900, 1, 1, 1, null, null)",
            "trigger_head_is_newest_revision",
        ),
    ],
)
def test_heads_follow_revisions_alone(db, sealed, statement, rule):
    with db.refuses(rule):
        db.run(statement)


def test_a_head_keeps_its_ids(db, sealed):
    with db.refuses("task_identity_is_fixed", postgres="task_head_is_newest_revision"):
        db.run("update tasks set task_id = 'x' || task_key")


@pytest.mark.parametrize("cursor", ["99", "null"])
def test_a_cursor_never_goes_back(db, sealed, cursor):
    db.run("update triggers set cursor_ms = 100, fence = fence + 1")
    with db.refuses("schedule_cursor_never_goes_back"):
        db.run(f"update triggers set cursor_ms = {cursor}, fence = fence + 1")

"""Every role against every table, view and routine."""

import re

import psycopg
import pytest

from tests.support.sql.batches import Batch
from tests.support.sql.env_steps import Plan
from tests.support.sql.plans import PLANS, plan_row

pytestmark = pytest.mark.only("postgres")

EVERY_JOB = "schema_migrations capabilities operations clock lagging_sequences"
SETTINGS = "own_settings own_timezones projects_in_sight"
POLICY = "allowed_fence record_refusal acting_subject allowed_operations"
ASKING = f"{EVERY_JOB} {SETTINGS} {POLICY} known_scopes store_setup visible_projects project_exists"
KEEPING = """current_subscriptions subscription_history own_environments
    own_current_environments store_identity next_secret_version append_environment
    own_secrets begin_secret_change put_secret"""
LIBRARIES = "current_libraries library_history put_libraries split_library"
INSTALLING = """begin_library_install own_libraries_to_install own_library_orders
    own_missing_libraries wanted_libraries"""
NODE = """start_runs runs_of_node renew_leases finish_run finish_matched_run issue_run_token
    claim_script_run renew_script_run finish_script_run"""
PRUNING = """own_prunable_secrets own_destroyed_secrets destroy_secrets old_runs known_runs
    own_needed_bases keep_whole_copy files_of_destroyed_secrets"""
SENDING = "notifications_of_claim finish_notification"
DAILY = """current_tasks task_history current_triggers trigger_history task_overview
    list_tasks unplanned_triggers
    run_history live_run_counts find_tasks list_runs start_tasks stop_tasks stop_run
    runs_to_search logs_of_tasks
    begin_change_set put_task change_task_states put_subscription link_task put_setting
    tasks_at seal_change_set planned_triggers run_states current_task_sandboxes task_sequels
    undo_change_set change_history ways_back
    begin_script_run stop_script_run
    overdue_task_overview start_missed_tasks dismiss_missed_tasks
    own_losses note_account_changes dismiss_lost_accounts
    projects_needing_a_scheduler task_logs run_logs begin_environment_change record_file_change"""
SUBSCRIBING = """subscription_overview subscription_members begin_new_subscription attempt_history
    pull_history pull_change_history script_history pulled_file_history projects_to_pull
    pull_schedule_history stand_in_schedules checkouts
    removed_subscriptions project_sandboxes sandbox_overview subscription_sandboxes
    current_grants grant_history ask_history projects_with_readable_grants put_grants
    begin_change_set put_subscription seal_change_set begin_secret_change put_secret"""
PULLING = f"""{SUBSCRIBING} pull_schedules scripts_to_remove pull_rules runs_whose_logs_stay
    any_secret note_asks pull_move_history ql_filters ql_lines
    begin_pull reconcile_pull finish_pull next_secret_version"""
DIGESTS = "digest json_text secret_ref project_of_secret_ref env_plan_digest"
VERSIONS = """script_version_history readable_script_edits script_claims script_run_times
    spent_script_texts projects_with_readable_scripts record_file_change put_script_version
    put_script_edit finish_script_change script_run_overview"""
CUSTODY = "own_custody present_keys hold_custody newest_secrets sees_whole_store"
SEEING_BACKUPS = "own_backup_state may_see_backups"
BACKING_UP = f"{SEEING_BACKUPS} projects_to_back_up report_backup"
CHECKPOINTS = """readable_checkpoints checkpoint_standings may_read_checkpoints add_checkpoint_key
    begin_checkpoint put_checkpoint put_checkpoint_marks hashed_rows end_of_window
    gaps_among_events"""
APPS = "app_overview put_app issue_token"
# What a role may select from, or call.
GRANTED = {
    "nobody": "",
    "ql3_admin": f"""{ASKING} {APPS} own_bindings set_password visible_lapsed_passwords
        issue_setup_link order_usual_libraries
        visible_subjects add_checkpoint_key
        add_first_user add_subject create_project set_project_status bind_role""",
    "ql3_automation_manager": f"""{ASKING} {KEEPING} {LIBRARIES} {APPS}
        {SUBSCRIBING} any_secret ql_lines {CHECKPOINTS} next_checkpoint_marks event_caption
        own_env_plans env_plan_limits own_env_steps env_custodies task_key_ranges
        check_decision begin_env_custody planned_revisions freeze_env_items freeze_env_plan
        adopt_subscriptions begin_env_step rebind_items seal_env_step
        own_batches batch_counts task_provenance trigger_provenance store_faults find_store_faults
        {PLANS}
        check_batch_size begin_adoption adopt_tasks adopt_triggers seal_adoption publish_env_plan
        known_rows adopted_definitions begin_change_set put_task follow_row planned_triggers
        put_setting old_runs
        seal_change_set
        {DIGESTS} {CUSTODY} refresh_statistics tasks_to_export""",
    "ql3_operator": f"""{ASKING} {KEEPING} {NODE} {DAILY} {VERSIONS}
        {LIBRARIES} {INSTALLING} note_missing_library {PULLING} request_pulls may_build_on build_on
        request_run disable_task enable_task set_schedule start_task
        setting_history project_problems own_schedulers require_every_secret_in_sight
        own_clock_fault {PRUNING} begin_pruning prune_listed_runs
        {SENDING} channel_overview notification_log begin_channel_test send_message
        claim_message_of_run
        {CUSTODY} secrets_to_move move_secrets
        {BACKING_UP} put_backup_schedule {CHECKPOINTS}
        run_actor note_ql_act begin_export begin_backup tasks_to_export app_overview""",
    "ql3_gateway": f"""{EVERY_JOB} {POLICY} {DAILY} current_subscriptions subscription_history
        run_actor known_scopes {SEEING_BACKUPS} {VERSIONS}
        issue_token present_token send_message token_projects note_token_read lent_channels
        presented_digest secret_digest next_edited_version append_environment may_build_on build_on
        {SUBSCRIBING} request_pulls password_stretching has_passwords open_session end_session
        setup_stage find_setup_link use_setup_link
        set_password audit_page audit_names count_runs put_app {LIBRARIES} {INSTALLING}
        begin_channel_test own_password live_sessions own_settings own_secrets
        own_environments own_batches own_schedulers own_clock_fault project_problems
        setting_history channel_overview notification_log
        app_overview hold_custody own_custody own_health count_store_faults own_holder
        dashboard_tasks dashboard_labels dashboard_runs
        ql_filters ql_lines pull_rules
        present_keys projects_in_sight""",
    "ql3_runtime": f"""{EVERY_JOB} {NODE} scheduler_pulse schedules triggers store_identity
        {SETTINGS} join_schedulers leave_schedulers admit_runs admit_boot_runs
        {BACKING_UP} claim_backup {VERSIONS} {CHECKPOINTS}
        setup_stage
        correct_clock note_clock_step locked_projects due_schedules
        own_losses delay_runs own_secrets projects_with_extra {PRUNING} expire_listed_runs
        {PULLING} {SENDING} notification_pulse note_conditions claim_notifications {CUSTODY}
        summary_schedules queue_summary
        library_order_schedules ordered_libraries finish_library_order note_missing_library
        split_library
        allowed_operations note_secrets channel_secrets note_ql_act""",
    "ql3_auditor": f"""{EVERY_JOB} {SETTINGS} {POLICY} audit_events adoption_ledger
        ownerless_projects readable_audit_events own_batches subjects store_setup
        audit_trail task_events task_names subject_events audit_names operation_kinds
        checkpoint_history""",
    "ql3_monitor": f"""{EVERY_JOB} store_faults find_store_faults living_schedulers clock_fault
        project_health recent_failures ownerless_projects""",
}


def is_permitted(db, role, statement):
    db.run("savepoint attempt")
    db.run(f"set local role {role}")
    try:
        db.run(statement)
    except psycopg.Error as error:
        return error.sqlstate != "42501"
    finally:
        db.run("rollback to attempt")
    return True


def attempts(db):
    """Each thing that could be tried, and a statement that tries it."""
    in_schema = "= 'ql3'::regnamespace"
    relations = f"select relname, relkind from pg_class where relnamespace {in_schema}"
    for name, kind in db.run(relations):
        if kind in "rv":
            yield name, f"select * from ql3.{name}"
        if kind == "r":
            column = db.columns(name)[0]
            yield f"insert:{name}", f"insert into ql3.{name} default values"
            yield f"update:{name}", f"update ql3.{name} set {column} = default"
            yield f"delete:{name}", f"delete from ql3.{name}"
            yield f"truncate:{name}", f"truncate ql3.{name} cascade"
        if kind == "S":
            yield f"draw:{name}", f"select nextval('ql3.{name}')"
    routines = (
        f"select proname, oidvectortypes(proargtypes) from pg_proc where pronamespace {in_schema}"
    )
    for name, types in db.run(routines):
        arguments = ", ".join(f"null::{each}" for each in types.split(", ") if each)
        yield name, f"select ql3.{name}({arguments})"
    yield "create", "create table ql3.mine ()"


@pytest.mark.parametrize("role", GRANTED)
def test_a_role_may_do_this_and_no_more(db, filled, role):
    db.run("reset session authorization")
    expected = set(GRANTED[role].split())
    if role == "nobody":
        db.run("create role nobody")  # never committed
        db.run("grant usage on schema ql3 to nobody")
    elif role == "ql3_automation_manager":
        expected.add(f"insert:{PLANS}")
    tried = list(attempts(db))
    assert {name for name, statement in tried if is_permitted(db, role, statement)} == expected
    assert len(tried) > 100


def test_the_manager_may_insert_a_plan_and_that_is_audited(db):
    db.add_subject("owner", "ann")
    db.ask("bind_role", "owner", project_id="p", bound_subject_id="ann", role="admin")
    db.log_in("ann")
    db.insert(PLANS, plan_row(db))
    db.log_in("owner")
    assert db.value("select operation from current_authority") == "env.plan"


def test_views_show_a_login_only_the_projects_that_it_may_read(db):
    db.add_subject("owner", "ann")
    Batch(db).publish()
    views = ("current_tasks", "task_history", "current_triggers", "trigger_history")
    for role, seen in (("viewer", 2), (None, 0)):
        db.ask("bind_role", "owner", project_id="p", bound_subject_id="ann", role=role)
        db.log_in("ann")
        assert [db.count(view) for view in views] == [seen] * 4


def test_explain_tells_nothing_of_another_projects_commands(db, sealed):
    def row_counts(guess):
        query = f"select from task_history where spec_json collate \"C\" >= '{guess}'"
        lines = db.run(f"explain (analyze, costs off, timing off, summary off) {query}")
        return re.findall(r"(?:rows=|loops=|Filter: )[\d.]+|never", str(lines))

    db.log_in("ann")
    for method in ("nestloop", "hashjoin"):
        db.run(f"set enable_{method} = off")
        assert row_counts("{") == row_counts("~") != []


def test_a_stranger_cannot_hold_up_a_project(db):
    db.ask("record_refusal", "stranger", operation="task.adopt", project_id="p")
    db.ask("set_project_status", "stranger", project_id="p", status="archived")
    with psycopg.connect(db.location) as other:
        assert other.execute("select 1 from ql3.projects for update nowait").fetchall() == [(1,)]


def test_every_definer_routine_pins_its_search_path(db):
    found = db.run(
        "select proconfig from pg_proc where pronamespace = 'ql3'::regnamespace and prosecdef"
    )
    assert {settings[0] for (settings,) in found} == {"search_path=ql3, pg_temp"}


def test_a_plans_secret_ref_is_shown_only_to_its_role_and_to_a_move(db, sealed):
    ref = Plan(db).freeze().ref
    showing = set()
    db.run("reset session authorization")
    for role in GRANTED.keys() - {"nobody"}:
        for (relation,) in db.run(
            "select relname from pg_class where relnamespace = 'ql3'::regnamespace"
            " and relkind in ('r', 'v') and has_table_privilege(?, oid, 'select')",
            role,
        ):
            db.run(f"set local role {role}")
            if ref in str(db.run(f"select * from ql3.{relation}")):
                showing.add(role)
            db.run("reset role")
    assert showing == {"ql3_automation_manager"}
    assert db.ask("move_secrets", "operator", place=None)[0] == "denied"
    assert db.run("table secrets_to_move") == []
    db.ask("move_secrets", "owner", place=None)
    assert db.run("table secrets_to_move") == [(ref,)]

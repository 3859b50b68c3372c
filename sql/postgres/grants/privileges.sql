-- Step 3, after every migration: what each role may do. Run it as a member of ql3_owner, in one
-- transaction. It can be rerun, and then takes back whatever else these roles were given.
--
-- Writes go through routines, which run as ql3_owner and judge the login by the policy. The INSERT
-- on plans is the only write granted on a table.

revoke all on schema ql3
from public, ql3_admin, ql3_automation_manager, ql3_operator, ql3_runtime, ql3_auditor, ql3_gateway,
    ql3_monitor cascade;
revoke all on all tables in schema ql3
from public, ql3_admin, ql3_automation_manager, ql3_operator, ql3_runtime, ql3_auditor, ql3_gateway,
    ql3_monitor cascade;
revoke all on all sequences in schema ql3
from public, ql3_admin, ql3_automation_manager, ql3_operator, ql3_runtime, ql3_auditor, ql3_gateway,
    ql3_monitor cascade;
revoke all on all routines in schema ql3
from public, ql3_admin, ql3_automation_manager, ql3_operator, ql3_runtime, ql3_auditor, ql3_gateway,
    ql3_monitor cascade;

-- Every command checks readiness.
grant usage on schema ql3
to ql3_admin, ql3_automation_manager, ql3_operator, ql3_runtime, ql3_auditor, ql3_gateway,
    ql3_monitor;
grant select on ql3.schema_migrations, ql3.capabilities, ql3.operations, ql3.clock
to ql3_admin, ql3_automation_manager, ql3_operator, ql3_runtime, ql3_auditor, ql3_gateway,
    ql3_monitor;
grant execute on function ql3.lagging_sequences
to ql3_admin, ql3_automation_manager, ql3_operator, ql3_runtime, ql3_auditor, ql3_gateway,
    ql3_monitor;

-- The roles that people work under ask the policy.
grant select on ql3.visible_projects
to ql3_admin, ql3_automation_manager, ql3_operator;
grant select on ql3.store_setup
to ql3_admin, ql3_automation_manager, ql3_operator, ql3_auditor;
grant execute on function ql3.project_exists
to ql3_admin, ql3_automation_manager, ql3_operator;
grant execute on function ql3.projects_in_sight
to ql3_admin, ql3_automation_manager, ql3_operator, ql3_runtime, ql3_auditor, ql3_gateway;
grant execute on function
    ql3.allowed_fence, ql3.record_refusal, ql3.acting_subject, ql3.allowed_operations
to ql3_admin, ql3_automation_manager, ql3_operator, ql3_gateway;

grant select on ql3.known_scopes
to ql3_admin, ql3_automation_manager, ql3_operator, ql3_gateway;

grant select on ql3.visible_subjects, ql3.own_bindings, ql3.visible_lapsed_passwords
to ql3_admin;
grant execute on function
    ql3.add_first_user, ql3.add_subject, ql3.create_project, ql3.set_project_status, ql3.bind_role,
    ql3.set_password
to ql3_admin;

-- Adoption brings the panel's apps and their tokens. These roles can try no other login.
grant select on ql3.app_overview
to ql3_admin, ql3_automation_manager;
grant execute on function ql3.put_app, ql3.issue_token
to ql3_admin, ql3_automation_manager;

grant select on ql3.current_subscriptions, ql3.subscription_history
to ql3_automation_manager, ql3_operator, ql3_gateway;

grant select on ql3.current_libraries, ql3.library_history
to ql3_automation_manager, ql3_operator;
grant execute on function ql3.put_libraries
to ql3_automation_manager, ql3_operator;
grant execute on function ql3.begin_library_install
to ql3_operator;
grant select on
    ql3.own_libraries_to_install, ql3.own_library_orders, ql3.own_missing_libraries,
    ql3.wanted_libraries
to ql3_operator, ql3_gateway;
grant execute on function ql3.split_library  -- it only computes, and those views call it
to ql3_automation_manager, ql3_operator, ql3_runtime, ql3_gateway;
grant execute on function ql3.order_usual_libraries
to ql3_admin;
grant select on ql3.library_order_schedules, ql3.ordered_libraries
to ql3_runtime;
grant execute on function ql3.finish_library_order
to ql3_runtime;
grant execute on function ql3.note_missing_library
to ql3_operator, ql3_runtime;

grant select on ql3.own_settings, ql3.own_timezones
to ql3_admin, ql3_automation_manager, ql3_operator, ql3_runtime, ql3_auditor;

-- References to secrets, which are of no use without the keyring and the files.
grant select on
    ql3.own_current_environments, ql3.own_environments, ql3.own_secrets, ql3.store_identity
to ql3_automation_manager, ql3_operator;
grant select on ql3.newest_secrets
to ql3_automation_manager, ql3_operator, ql3_runtime;
grant execute on function ql3.sees_whole_store
to ql3_automation_manager, ql3_operator, ql3_runtime;
grant execute on function ql3.allowed_operations  -- which those views call as the caller
to ql3_runtime;
grant execute on function ql3.require_every_secret_in_sight
to ql3_operator;
grant execute on function
    ql3.next_secret_version, ql3.append_environment, ql3.begin_secret_change, ql3.put_secret
to ql3_automation_manager, ql3_operator;

grant select on
    ql3.own_batches, ql3.batch_counts, ql3.task_provenance, ql3.trigger_provenance,
    ql3.store_faults, ql3.own_env_plans, ql3.env_plan_limits, ql3.own_env_steps, ql3.env_custodies,
    ql3.task_key_ranges
to ql3_automation_manager;
grant select, insert on ql3.cluster_legacy_env_migration_plans
to ql3_automation_manager;
grant execute on function
    ql3.check_batch_size, ql3.check_decision,
    ql3.begin_adoption, ql3.adopt_tasks, ql3.adopt_triggers,
    ql3.adopt_subscriptions, ql3.seal_adoption,
    ql3.begin_env_custody, ql3.planned_revisions, ql3.publish_env_plan,
    ql3.freeze_env_items, ql3.freeze_env_plan,
    ql3.begin_env_step, ql3.rebind_items, ql3.seal_env_step
to ql3_automation_manager;
-- Following the panel's edits is a change set, which builds on the adopted tasks as they are now.
grant select on ql3.known_rows, ql3.adopted_definitions
to ql3_automation_manager;
grant execute on function
    ql3.begin_change_set, ql3.planned_triggers, ql3.put_task, ql3.follow_row, ql3.put_setting,
    ql3.seal_change_set
to ql3_automation_manager;
-- These only compute. A direct INSERT of a plan needs them.
grant execute on function
    ql3.digest, ql3.json_text, ql3.secret_ref, ql3.project_of_secret_ref, ql3.env_plan_digest
to ql3_automation_manager;
grant execute on function ql3.find_store_faults
to ql3_automation_manager, ql3_monitor;

-- Daily work. Each of these asks the policy, so a gateway gets nothing of them without a token.
grant select on
    ql3.current_tasks, ql3.task_history, ql3.current_triggers, ql3.trigger_history,
    ql3.unplanned_triggers,
    ql3.task_overview, ql3.run_states, ql3.run_history, ql3.live_run_counts,
    ql3.task_logs, ql3.run_logs, ql3.projects_needing_a_scheduler
to ql3_operator, ql3_gateway;
grant execute on function
    ql3.find_tasks, ql3.list_tasks,
    ql3.tasks_at, ql3.list_runs, ql3.runs_to_search, ql3.logs_of_tasks, ql3.planned_triggers,
    ql3.begin_change_set, ql3.put_task, ql3.change_task_states, ql3.put_subscription,
    ql3.link_task, ql3.put_setting, ql3.seal_change_set,
    ql3.start_tasks, ql3.stop_tasks, ql3.stop_run, ql3.begin_environment_change,
    ql3.record_file_change
to ql3_operator, ql3_gateway;

grant select on ql3.change_history, ql3.ways_back
to ql3_operator, ql3_gateway;
grant execute on function ql3.undo_change_set
to ql3_operator, ql3_gateway;

grant select on ql3.setting_history, ql3.project_problems, ql3.own_schedulers, ql3.own_clock_fault
to ql3_operator;
grant execute on function
    ql3.request_run, ql3.disable_task, ql3.enable_task, ql3.set_schedule, ql3.start_task
to ql3_operator;

grant select on ql3.token_projects
to ql3_gateway;
grant execute on function
    ql3.issue_token, ql3.present_token, ql3.note_token_read,
    ql3.presented_digest, ql3.secret_digest, ql3.next_edited_version, ql3.append_environment
to ql3_gateway;

-- The console. Logging in needs the first two; all else shows or does nothing without a token.
grant execute on function
    ql3.password_stretching, ql3.has_passwords, ql3.open_session, ql3.end_session, ql3.set_password,
    ql3.audit_page, ql3.count_runs, ql3.put_app, ql3.put_libraries, ql3.begin_library_install,
    ql3.begin_channel_test
to ql3_gateway;
grant select on
    ql3.own_password, ql3.live_sessions, ql3.own_settings, ql3.own_secrets,
    ql3.own_environments, ql3.own_batches, ql3.own_schedulers, ql3.own_clock_fault,
    ql3.project_problems, ql3.setting_history, ql3.current_libraries, ql3.library_history,
    ql3.channel_overview, ql3.notification_log, ql3.app_overview
to ql3_gateway;

-- The first visit. Only the owner's own login gets a link, and a gateway spends it.
grant execute on function ql3.setup_stage
to ql3_runtime, ql3_gateway;
grant execute on function ql3.issue_setup_link
to ql3_admin;
grant execute on function ql3.find_setup_link, ql3.use_setup_link
to ql3_gateway;

-- A node is a scheduler, or an operator who runs a task by hand.
grant execute on function
    ql3.start_runs, ql3.runs_of_node, ql3.renew_leases, ql3.finish_run, ql3.issue_run_token
to ql3_operator, ql3_runtime;
grant execute on function ql3.finish_matched_run
to ql3_operator, ql3_runtime;

grant select on
    ql3.scheduler_pulse, ql3.schedules, ql3.triggers, ql3.store_identity, ql3.own_secrets,
    ql3.projects_with_extra
to ql3_runtime;
grant execute on function
    ql3.join_schedulers, ql3.leave_schedulers, ql3.admit_runs, ql3.admit_boot_runs,
    ql3.delay_runs, ql3.correct_clock, ql3.locked_projects, ql3.due_schedules,
    ql3.note_clock_step
to ql3_runtime;

-- Subscriptions. The views show a node every Project, and others those that they may read.
grant select on
    ql3.subscription_overview, ql3.subscription_members,
    ql3.attempt_history, ql3.pull_history, ql3.pull_change_history, ql3.script_history,
    ql3.pulled_file_history, ql3.removed_subscriptions, ql3.checkouts,
    ql3.pull_schedule_history, ql3.stand_in_schedules, ql3.ql_lines
to ql3_automation_manager, ql3_operator, ql3_runtime, ql3_gateway;
grant select on ql3.ql_filters, ql3.pull_rules
to ql3_operator, ql3_runtime, ql3_gateway;
grant select on ql3.pull_move_history
to ql3_operator, ql3_runtime;
grant execute on function
    ql3.projects_to_pull, ql3.begin_change_set, ql3.put_subscription, ql3.seal_change_set,
    ql3.begin_new_subscription, ql3.begin_secret_change, ql3.put_secret
to ql3_automation_manager, ql3_operator, ql3_runtime, ql3_gateway;
grant execute on function ql3.request_pulls
to ql3_operator, ql3_gateway;
grant select on ql3.pull_schedules, ql3.scripts_to_remove, ql3.runs_whose_logs_stay
to ql3_operator, ql3_runtime;
grant execute on function
    ql3.begin_pull, ql3.reconcile_pull, ql3.finish_pull, ql3.next_secret_version
to ql3_operator, ql3_runtime;
grant select on ql3.any_secret
to ql3_automation_manager, ql3_operator, ql3_runtime;

-- The versions of scripts, which hold no text. The views show nothing to a viewer or an operator.
grant select on
    ql3.script_version_history, ql3.readable_script_edits, ql3.script_claims, ql3.script_run_times,
    ql3.spent_script_texts
to ql3_operator, ql3_runtime, ql3_gateway;
grant execute on function
    ql3.projects_with_readable_scripts, ql3.record_file_change, ql3.put_script_version,
    ql3.put_script_edit, ql3.finish_script_change
to ql3_operator, ql3_runtime, ql3_gateway;

-- Runs of a script with no task. The console begins one, and a node of its own carries it out.
grant select on ql3.script_run_overview
to ql3_operator, ql3_runtime, ql3_gateway;
grant execute on function ql3.begin_script_run, ql3.stop_script_run
to ql3_operator, ql3_gateway;
grant execute on function ql3.claim_script_run, ql3.renew_script_run, ql3.finish_script_run
to ql3_operator, ql3_runtime;

-- Sandboxes and their grants, which hold no name of a variable.
grant select on
    ql3.project_sandboxes, ql3.sandbox_overview, ql3.subscription_sandboxes,
    ql3.current_grants, ql3.grant_history, ql3.ask_history
to ql3_automation_manager, ql3_operator, ql3_runtime, ql3_gateway;
grant execute on function ql3.projects_with_readable_grants, ql3.put_grants
to ql3_automation_manager, ql3_operator, ql3_runtime, ql3_gateway;
grant execute on function ql3.note_asks
to ql3_operator, ql3_runtime;
grant select on ql3.current_task_sandboxes, ql3.task_sequels
to ql3_operator, ql3_gateway;
grant select on ql3.own_holder
to ql3_gateway;

-- An edit of the Envs stores what it changed.
grant execute on function ql3.may_build_on, ql3.build_on
to ql3_operator, ql3_gateway;

-- Missed runs, and the accounts that a script or an app took out. A node names those in a message.
grant select on ql3.overdue_task_overview
to ql3_operator, ql3_gateway;
grant execute on function
    ql3.start_missed_tasks, ql3.dismiss_missed_tasks, ql3.note_account_changes,
    ql3.dismiss_lost_accounts
to ql3_operator, ql3_gateway;
grant select on ql3.own_losses
to ql3_operator, ql3_runtime, ql3_gateway;

-- Pruning, on request or as a scheduler's retention.
grant select on ql3.own_prunable_secrets, ql3.own_destroyed_secrets, ql3.own_needed_bases
to ql3_operator, ql3_runtime;
grant execute on function ql3.keep_whole_copy, ql3.files_of_destroyed_secrets
to ql3_operator, ql3_runtime;
grant execute on function ql3.destroy_secrets, ql3.old_runs, ql3.known_runs
to ql3_operator, ql3_runtime;
grant execute on function ql3.old_runs  -- `adopt` asks what the panel's retention would delete
to ql3_automation_manager;
grant execute on function ql3.begin_pruning, ql3.prune_listed_runs
to ql3_operator;
grant execute on function ql3.expire_listed_runs
to ql3_runtime;

-- The first two are for a DBA's own SQL. `audit` and `ledger` ask the policy.
grant select on
    ql3.audit_events, ql3.adoption_ledger, ql3.readable_audit_events, ql3.own_batches, ql3.subjects
to ql3_auditor;
grant execute on function
    ql3.allowed_fence, ql3.record_refusal, ql3.acting_subject, ql3.allowed_operations
to ql3_auditor;

grant select on ql3.audit_trail, ql3.task_events, ql3.task_names, ql3.subject_events,
    ql3.operation_kinds
to ql3_auditor;
grant select on ql3.audit_names to ql3_auditor, ql3_gateway;

-- Notifications. A claim is a random word, which only the sender that made it knows.
grant select on ql3.channel_overview, ql3.notification_log
to ql3_operator;
grant execute on function ql3.begin_channel_test, ql3.claim_message_of_run
to ql3_operator;
grant execute on function ql3.send_message
to ql3_operator, ql3_gateway;
grant select on ql3.lent_channels
to ql3_gateway;
grant execute on function ql3.notifications_of_claim, ql3.finish_notification
to ql3_operator, ql3_runtime;
grant select on ql3.notification_pulse
to ql3_runtime;
grant select on ql3.channel_secrets to ql3_runtime;
grant execute on function ql3.note_conditions, ql3.note_secrets, ql3.claim_notifications
to ql3_runtime;
grant select on ql3.summary_schedules to ql3_runtime;
grant execute on function ql3.queue_summary to ql3_runtime;

-- Where the secrets are.
grant select on ql3.own_custody
to ql3_automation_manager, ql3_operator, ql3_runtime;
grant execute on function ql3.present_keys, ql3.hold_custody
to ql3_automation_manager, ql3_operator, ql3_runtime, ql3_gateway;
grant select on ql3.secrets_to_move
to ql3_operator;
grant execute on function ql3.move_secrets
to ql3_operator;

-- Exports and backups.
grant select on ql3.tasks_to_export
to ql3_automation_manager, ql3_operator;
grant select on ql3.app_overview
to ql3_operator;
grant execute on function ql3.begin_export, ql3.begin_backup, ql3.put_backup_schedule
to ql3_operator;
grant select on ql3.own_backup_state
to ql3_operator, ql3_runtime, ql3_gateway;
grant execute on function ql3.may_see_backups
to ql3_operator, ql3_runtime, ql3_gateway;
grant select on ql3.projects_to_back_up
to ql3_operator, ql3_runtime;
grant execute on function ql3.report_backup
to ql3_operator, ql3_runtime;
grant execute on function ql3.claim_backup
to ql3_runtime;

grant execute on function ql3.refresh_statistics
to ql3_automation_manager;

-- Monitoring, by login and by token.
grant select on
    ql3.store_faults, ql3.living_schedulers, ql3.clock_fault, ql3.project_health, ql3.recent_failures
to ql3_monitor;
grant select on ql3.ownerless_projects
to ql3_auditor, ql3_monitor;
grant select on ql3.own_health, ql3.own_custody
to ql3_gateway;
grant execute on function ql3.count_store_faults
to ql3_gateway;
grant select on ql3.dashboard_tasks, ql3.dashboard_labels, ql3.dashboard_runs
to ql3_gateway;

-- Who did what. The first tells only of the events that the caller may read.
grant execute on function ql3.run_actor
to ql3_operator, ql3_gateway;
grant execute on function ql3.note_ql_act
to ql3_operator, ql3_runtime;

-- Checkpoints. Without the proof of a key that the store knows, the routines show and store nothing.
grant select on ql3.readable_checkpoints, ql3.checkpoint_standings
to ql3_automation_manager, ql3_operator, ql3_runtime;
grant execute on function
    ql3.may_read_checkpoints, ql3.begin_checkpoint, ql3.put_checkpoint, ql3.put_checkpoint_marks,
    ql3.hashed_rows, ql3.end_of_window, ql3.gaps_among_events
to ql3_automation_manager, ql3_operator, ql3_runtime;
grant execute on function ql3.add_checkpoint_key
to ql3_admin, ql3_automation_manager, ql3_operator, ql3_runtime;
grant execute on function ql3.next_checkpoint_marks, ql3.event_caption
to ql3_automation_manager;
grant select on ql3.checkpoint_history
to ql3_auditor;

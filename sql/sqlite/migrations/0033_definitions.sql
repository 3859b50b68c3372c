-- Generated from schema/ by `make generated`. Edit the subject files, not this one.

drop trigger admit_boot_runs_body;
drop trigger admit_runs_body;
drop trigger alerts_tell;
drop trigger audit_events_guard;
drop trigger begin_backup_body;
drop trigger begin_library_install_body;
drop trigger begin_pull_body;
drop trigger begin_secret_change_body;
drop trigger change_sets_carry_out_their_pull;
drop trigger change_sets_guard;
drop trigger claim_notifications_body;
drop trigger correct_clock_body;
drop trigger destroy_secrets_body;
drop trigger destroyed_secrets_guard;
drop trigger destroyed_secrets_take_envelope;
drop trigger env_receipts_no_delete;
drop trigger environments_guard;
drop trigger execution_revisions_no_delete;
drop trigger expire_runs_body;
drop trigger finish_notification_body;
drop trigger followed_rows_no_delete;
drop trigger issue_run_token_body;
drop trigger legacy_adoption_tasks_no_delete;
drop trigger locked_logins_tell;
drop trigger note_conditions_body;
drop trigger password_revisions_guard;
drop trigger plan_pull_body;
drop trigger prune_runs_body;
drop trigger pulled_files_guard;
drop trigger pulls_no_delete;
drop trigger pulls_tell;
drop trigger put_libraries_body;
drop trigger put_setting_body;
drop trigger put_subscription_body;
drop trigger queue_notice_body;
drop trigger record_decision_body;
drop trigger record_refusal_body;
drop trigger renew_leases_body;
drop trigger request_pulls_body;
drop trigger revise_task_body;
drop trigger revise_trigger_body;
drop trigger seal_task_edit_body;
drop trigger secret_envelopes_guard;
drop trigger secret_envelopes_no_delete;
drop trigger set_password_body;
drop trigger start_runs_body;
drop trigger start_tasks_body;
drop trigger stop_run_body;
drop trigger stop_tasks_body;
drop trigger subscription_revisions_fit;
drop trigger subscription_revisions_no_delete;
drop trigger subscription_scripts_update_guard;
drop trigger subscription_tasks_guard;
drop trigger subscription_tasks_no_delete;
drop trigger task_edits_guard;
drop trigger task_revisions_fit_their_change_set;
drop trigger task_revisions_no_delete;
drop trigger tasks_no_delete;
drop trigger tasks_update_guard;
drop trigger trigger_revisions_no_delete;
drop trigger triggers_no_delete;
drop view admit_runs;
drop trigger begin_channel_test_body;
drop view begin_channel_test;
drop view begin_library_install;
drop trigger begin_pruning_body;
drop view begin_pruning;
drop view begin_pull;
drop view begin_secret_change;
drop view changes_due;
drop view channel_overview;
drop view claim_notifications;
drop view clock_correction;
drop view clock_fault;
drop view correct_clock;
drop view current_libraries;
drop view current_settings;
drop trigger delay_runs_body;
drop view delay_runs;
drop view delayable_executions;
drop view destroy_secrets;
drop view ended_runs;
drop view environment_history;
drop trigger expire_listed_runs_body;
drop view expire_listed_runs;
drop view expire_runs;
drop view finish_notification;
drop trigger finish_pull_body;
drop view finish_pull;
drop trigger finish_run_body;
drop view finish_run;
drop view issue_run_token;
drop view known_scopes;
drop view known_settings;
drop view last_attempts;
drop view lease;
drop trigger link_task_body;
drop view link_task;
drop view next_notifications;
drop view next_subscription_ids;
drop trigger note_clock_step_body;
drop view note_clock_step;
drop view note_conditions;
drop view notification_log;
drop view notification_pulse;
drop view notifications_being_sent;
drop view plan_pull;
drop view policy_decisions;
drop view project_health;
drop view project_problems;
drop view project_timezones;
drop view projects_with_extra;
drop view prunable_secrets;
drop trigger prune_listed_runs_body;
drop view prune_listed_runs;
drop view prune_runs;
drop view pull_history;
drop view pull_schedules;
drop view put_libraries;
drop trigger put_secret_body;
drop view put_secret;
drop view put_setting;
drop view put_subscription;
drop view queue_notice;
drop view random_delays;
drop view recent_failures;
drop trigger record_file_change_body;
drop view record_file_change;
drop view record_refusal;
drop view request_pulls;
drop trigger request_run_body;
drop view request_run;
drop view revise_task;
drop view revise_trigger;
drop view role_permissions;
drop view run_logs;
drop view run_queue;
drop view run_subjects;
drop view running_subjects;
drop view runs_alive;
drop view runs_whose_logs_stay;
drop view schedules;
drop view scoped_subjects;
drop view scripts_to_remove;
drop view seal_task_edit;
drop view secret_history;
drop trigger send_message_body;
drop view send_message;
drop view set_password;
drop view setting_history;
drop view start_runs;
drop view start_tasks;
drop view startable_runs;
drop view stop_run;
drop view stop_tasks;
drop view store_faults;
drop view subscription_captions;
drop view subscription_history;
drop view subscription_overview;
drop view task_activity;
drop view task_board;
drop view task_channels;
drop view task_history;
drop view task_logs;
drop view task_overview;
drop view task_scripts;
drop view task_subscriptions;
drop view task_to_revise;
drop view task_words;
drop view tasks_to_add;
drop view token_holders;

-- This view says what each event that set a password did to the login.
create view password_changes as
select password.audit_key, password.subject_id, case
    when password.second_factor is not null and earlier.second_factor is null then 'second_factor_on'
    when password.second_factor is null and earlier.second_factor is not null
        then case when password.from_session then 'second_factor_off' else 'password_reset' end
    else 'password_changed'
end as login_change
from password_revisions as password
left join password_revisions as earlier
    on earlier.subject_id = password.subject_id and earlier.revision = password.revision - 1;

-- This view lists the permissions that each role has.
create view role_permissions (role, permission) as
values
    ('viewer',   'project.read'),
    ('operator', 'project.read'), ('operator', 'task.write'),
    ('admin',    'project.read'), ('admin',    'task.write'), ('admin', 'code.write'),
    ('admin',    'project.manage'), ('admin',  'secret.manage'),
    ('owner',    'project.read'), ('owner',    'task.write'), ('owner', 'code.write'),
    ('owner',    'project.manage'), ('owner',  'secret.manage'), ('owner', 'role.manage');

create view policy_decisions as
-- One row for each question that has an answer. With no row (the Project, the subject or the
-- operation is unknown) authorization is unavailable.
with judged as (
    select
        project.project_id, subject.subject_id, asked.operation,
        project.version as project_version, binding.version as binding_version,
        case
            when subject.kind = 'agent' and asked.permission <> 'project.read'
                then 'agent_needs_approval'
            when binding.state is null then 'role_missing'
            when binding.state = 'revoked' then 'role_revoked'
            when project.status = 'archived' and not asked.allowed_when_archived
                then 'project_archived'
            when (binding.role, asked.permission) not in (select * from role_permissions)
                then 'role_lacks_permission'
            else 'permitted'
        end as reason
    from projects as project
    cross join subjects as subject
    cross join project_operations as asked
    left join current_bindings as binding
        on binding.project_id = project.project_id and binding.subject_id = subject.subject_id
    union all
    select
        project.project_id, subject.subject_id, asked.operation, project.version, subject.revision,
        case
            when coalesce(instr(',' || subject.scopes || ',', ',' || asked.scope || ','), 0) = 0
                and not exists (
                    select 1 from further_operations as further
                    where further.operation = asked.operation
                      and instr(',' || subject.scopes || ',', ',' || further.scope || ',')
                )
                then 'scope_missing'
            when project.status = 'archived' and not asked.allowed_when_archived
                then 'project_archived'
            else 'permitted'
        end
    from scoped_subjects as subject
    join projects as project using (project_id)
    cross join project_operations as asked
    union all
    -- These belong to no Project. Any owner may ask, and so may the first user of a new store.
    select
        null, subject.subject_id, asked.operation, null, null,
        case
            when subject.kind = 'agent' then 'agent_needs_approval'
            when asked.permission = 'store.own' then 'permitted'
            when not exists (select 1 from projects) then 'permitted'
            when subject.subject_id
                in (select subject_id from current_bindings where role = 'owner')
                then 'permitted'
            else 'owner_required'
        end
    from subjects as subject
    join operations as asked on asked.permission in ('store.manage', 'store.own')
    union all
    select place.project_id, 'cronledger/serve', operation, null, null, 'permitted'
    from (select project_id from projects union all select null) as place
    join operations on permission = 'store.upkeep'
)
select
    project_id, subject_id, operation,
    case reason
        when 'permitted' then 'allowed'
        when 'agent_needs_approval' then 'approval_required'
        else 'denied'
    end as outcome,
    reason, project_version, binding_version
from judged;

-- This view lists who may decide what code runs in each Project.
create view code_writers as
select project_id, subject_id from policy_decisions
where operation = 'code.write' and outcome = 'allowed';

create view known_scopes (scope, writes_code) as
-- What an app or a run can be let at. A scope that writes code can read every secret through it.
values
    ('configs', false), ('crons', true), ('dashboard', false), ('dependencies', true),
    ('envs', false), ('envs-write', false), ('logs', false), ('metrics', false),
    ('scripts', true), ('subscriptions', true), ('system', false);

-- This view lists what a scope allows besides the operations that name it.
create view further_operations (scope, operation) as
select scope, 'code.write' from known_scopes where writes_code
union all
values ('envs-write', 'env.list'), ('envs-write', 'env.edit');

create view scoped_subjects as
-- They have scopes in place of a role, and belong to one Project.
select subject_id, project_id, scopes, revision from current_apps
union all
-- A run may call `ql` if that is its task, or if it could make such a task anyway.
select
    subject_id, project_id,
    iif(sandbox <> 'project', (
        select group_concat(scope) from sandbox_scopes
        where instr(',' || value || ',', ',' || scope || ',') and sandbox like sandboxes
    ), value || iif(instr(value, 'crons') or instr(value, 'subscriptions') or (
        select command || ' ' glob 'ql *' or command glob 'task ql *'
        from runs
        join task_revisions as task on task.task_key = runs.task_key and revision = task_revision
        join execution_revisions using (execution_key)
        where run_id = running_subjects.run_id
    ), ',ql', '')),
    revision
from running_subjects join current_settings using (project_id) where name = 'script-scopes';

-- This routine audits the setting of a user's password and, if that is allowed, appends the new
-- digest.
create view set_password (
    event_id, subject_id, user_id, stretching, secret_digest, second_factor, from_session
) as
select null, null, null, null, null, null, null where false;

-- This view shows who last set each user's password, not counting changes from a session.
create view password_setters as
select password.subject_id, event.subject_id as set_by
from password_revisions as password cross join audit_events as event using (audit_key)
where revision = (
    select max(revision) from password_revisions
    where subject_id = password.subject_id and not from_session
);

-- This view lists the passwords that open nothing, since the user has a role in a Project that the
-- setter does not own.
create view lapsed_passwords as
select subject_id, set_by from password_setters as password
where set_by <> subject_id and exists (
    select 1 from current_bindings as held
    where held.subject_id = password.subject_id and held.role is not null and not exists (
        select 1 from current_bindings
        where project_id = held.project_id and subject_id = password.set_by and role = 'owner'
    )
);

-- This view has a row while the store has its first user and Project, and nothing that a link could
-- hand over. Any write that is not named here puts the store in use, for good.
create view new_stores as
select subject_id, project_id from subjects, projects
where not exists (select 1 from password_revisions)
  and (select count(*) from projects) = 1
  and not exists (
      select 1 from audit_events cross join operations using (operation)
      where outcome = 'allowed' and not is_read and permission <> 'store.upkeep'
        and operation not like 'library.%'
        and operation
            not in ('project.create', 'ledger.checkpoint', 'setting.set', 'user.own_password')
  );

-- This view says whether the store is `empty`, `new` or `in_use`.
create view setup_stage (stage) as
select case
    when not exists (select 1 from projects) then 'empty'
    when exists (select 1 from new_stores) then 'new'
    else 'in_use'
end;

-- This view shows the link that works now, if there is one.
create view live_setup_links as
select token_digest, subject_id, store.project_id
from live_tokens join new_stores as store using (subject_id) where kind = 'setup';

-- This routine gives the owner of a new store a link, in place of any earlier one.
create view issue_setup_link (subject_id, token_digest) as
select null, null where false;

-- This routine spends a link on its owner's first password.
create view use_setup_link (event_id, token_digest, stretching, secret_digest) as
select null, null, null, null where false;

-- This view shows each running run as a subject, run/ID/TASK, even if its lease has ended. A pulled
-- script that the run starts with `task` is the subject run/ID/TASK/SANDBOX.
-- script_runs.sql says how those with no task are named.
create view run_subjects as
select
    'run/' || run_id || '/' || task_id as subject_id, project_id, run_id, node, lease_until_ms,
    sandbox, stop_requested
from runs indexed by live_runs cross join tasks using (task_key)
where state = 'running' and finished_at_ms is null
union all
select
    'run/' || run_id || '/' || task_id || '/subscription/' || subscription_id, project_id, run_id,
    node, lease_until_ms, 'subscription/' || subscription_id, stop_requested
from runs indexed by live_runs cross join tasks using (task_key)
cross join subscription_revisions as subscription using (project_id)
where state = 'running' and finished_at_ms is null and subscription.revision = 1
  and coalesce(sandbox, 'project') = 'project'
union all
select 'run/0/' || audit_key, project_id, 0, node, lease_until_ms, sandbox, stop_requested
from script_runs indexed by live_script_runs where node is not null and finished_at_ms is null
union all
select
    'run/0/' || run.audit_key || '/subscription/' || subscription_id, project_id, 0,
    node, lease_until_ms, 'subscription/' || subscription_id, stop_requested
from script_runs as run indexed by live_script_runs
cross join subscription_revisions as subscription using (project_id)
where node is not null and finished_at_ms is null and subscription.revision = 1
  and coalesce(sandbox, 'project') = 'project';

-- This view shows the subjects of the running runs whose leases still hold, and that nobody has
-- told to stop.
create view running_subjects as
select subject_id, project_id, run_id, node, sandbox
from run_subjects where lease_until_ms >= (select now_ms from clock) and not stop_requested;

create view token_holders (
    kind, login, subject_id, project_id, revision, secret_digest, lifetime_ms
) as
-- Who may have a token now, and the revision of the secret that it stands on.
select 'app', client_id, subject_id, project_id, revision, secret_digest, token_days * 86400000
from current_apps
union all
select 'user', subject_id, subject_id, null, revision, secret_digest, 7 * 86400000
from password_revisions as password
where revision
    = (select max(revision) from password_revisions where subject_id = password.subject_id)
  and subject_id not in (select subject_id from lapsed_passwords)
union all
select 'setup', null, subject_id, null, 0, null, 3600000 from new_stores
union all
select 'run', null, subject_id, project_id, 1, null, null from running_subjects;

create view issue_run_token (run_id, node, token_digest, sandbox) as
-- For the node that has the run. The sandbox is the run's own, or that of a script which it starts.
select null, null, null, null where false;

-- This view says whether each revision of a task has a line and a work folder that a panel once
-- had. Only such a task keeps the panel's ways with a missing folder and with spare words,
-- and only its .sh or its shell line is spared the Project's time limit.
create view task_origins as
select task_key, revision, exists (
    select 1 from task_revisions as earlier
    join execution_revisions as theirs using (execution_key)
    where earlier.task_key = task.task_key and earlier.revision <= task.revision
      and theirs.work_dir is ours.work_dir and (
          theirs.command = ours.command
          -- With its first hook a script is stored as a line, and without its last as a script.
          or theirs.kind <> ours.kind
          and coalesce(theirs.before_hook, theirs.after_hook, ours.before_hook, ours.after_hook) <> ''
          and 1 in (
              instr(ours.command || ' ', 'task ' || theirs.command || ' '),
              instr(theirs.command || ' ', 'task ' || ours.command || ' ')
          )
      )
      and (select operation from audit_events where audit_key = earlier.audit_key)
          in ('task.adopt', 'task.follow')
) as is_as_adopted
from task_revisions as task join execution_revisions as ours using (execution_key);

-- This view has one row: the schedule, the newest backup of any kind (made_at_ms) and of this
-- schedule (kept_at_ms), how this schedule's last attempt ended, and whether one is running.
create view backup_state as
select
    plan.revision, schedule, timezone, folder, keep, passphrase_id, made.started_at_ms as made_at_ms,
    made.left_out,
    (
        select started_at_ms from backups where revision = plan.revision and state = 'made'
        order by audit_key desc limit 1
    ) as kept_at_ms,
    coalesce(set_at_ms, 0) as set_at_ms, ended.started_at_ms as tried_at_ms, ended.error,
    coalesce(newest.audit_key, 0) as newest_key,
    case newest.state when 'running' then newest.lease_until_ms end as lease_until_ms,
    (select substr(cast(event_id as text), 1, 8) from audit_events order by audit_key limit 1) as store_tag
from clock
left join (
    select backup_schedules.*, occurred_at_ms as set_at_ms
    from backup_schedules join audit_events using (audit_key)
    where revision = (select max(revision) from backup_schedules)
) as plan on true
left join backups as made
    on made.audit_key = (select max(audit_key) from backups where state = 'made')
left join backups as newest
    on newest.audit_key = (select max(audit_key) from backups where revision is not null)
left join backups as ended on ended.audit_key = (
    select max(audit_key) from backups where revision = plan.revision and state in ('made', 'failed')
);

-- This view shows what a backup needs to know of each Project.
create view projects_to_back_up as
select
    project_id, status,
    (select secret_ref from current_environments where project_id = project.project_id) as envs_ref,
    exists (
        select 1 from library_revisions as library
        where project_id = project.project_id and is_listed and revision = (
            select max(revision) from library_revisions
            where project_id = library.project_id and kind = library.kind and name = library.name
        )
    ) as has_libraries
from projects as project;

-- This routine sets the schedule. With nulls it turns it off.
create view put_backup_schedule (
    event_id, subject_id, schedule, timezone, folder, keep, passphrase_id
) as select null, null, null, null, null, null, null where false;

-- This routine begins a scheduled backup for a node, unless another has begun one since after_key
-- or is still at one. An ended lease is a failure.
create view claim_backup (event_id, after_key) as
select null, null where false;

-- This routine ends a backup, or with the state `running` renews its lease. It does nothing to one
-- that has ended.
create view report_backup (audit_key, state, error, left_out) as
select null, null, null, null where false;

-- This view lists the operations that begin a checkpoint. Their target is the key's id.
create view checkpoint_operations (operation) as
values ('ledger.checkpoint'), ('ledger.keep'), ('ledger.accept_loss');

-- This view shows each key's newest checkpoint, whether anything has happened since, and whether
-- the daily one is due. A batch that was a gap is discarded by an event, which is news.
create view checkpoint_standings as
select
    key_id, checkpoint_no, digest, has_news,
    -- The difference either way, since a clock that was ahead must not stop the next one.
    has_news and coalesce(abs(now_ms - made_at_ms) >= 86400000, true) as is_due
from (
    select
        known.key_id, coalesce(checkpoint_no, 0) as checkpoint_no, digest, made_at_ms,
        digest is null or newest.audit_key < (select max(audit_key) from audit_events) as has_news
    from checkpoint_keys as known
    left join checkpoints as newest on newest.key_id = known.key_id
        and checkpoint_no = (select max(checkpoint_no) from checkpoints where key_id = known.key_id)
), clock;

-- This view shows each checkpoint, with who made it and when. Only `verify` can check a digest.
create view checkpoint_history as
select
    key_id, checkpoint_no, digest, subject_id as made_by, made_at_ms,
    strftime('%Y-%m-%dT%H:%M:%fZ', made_at_ms / 1000.0, 'unixepoch') as made_at,
    accepts_loss, audit_key, event_id
from checkpoints left join audit_events using (audit_key);

-- This routine adds a key. Any but the first must follow begin_checkpoint of ledger.accept_loss.
create view add_checkpoint_key (subject_id, key_id) as
select null, null where false;

-- This routine asks the policy for a checkpoint, and audits the answer. That event ends the
-- authority of the write before it, so nothing more is written under what will be covered.
create view begin_checkpoint (event_id, subject_id, operation, key_id) as
select null, null, null, null where false;

-- This view lists each row that checkpoints cover, by the event that wrote it.
create view covered_rows (audit_key, source, since, who, whom, fields) as
select * from covered_rows_of_users
union all
select audit_key, source, since, null, null, fields from other_covered_rows;

-- These rows name users. The names stand apart from the other fields, since `db copy` changes them.
create view covered_rows_of_users (audit_key, source, since, who, whom, fields) as
select
    audit_key, 'audit_events', 1, subject_id,
    case when is_about_a_user then target end,
    json_array(
        event_id, operation, project_id, case when not is_about_a_user then target end,
        outcome, reason, project_version, binding_version, occurred_at_ms
    )
from (
    select *, substr(operation, 1, 5) = 'user.' or operation in ('role.grant', 'role.revoke')
        as is_about_a_user
    from audit_events
) as event
union all
select cast(coalesce(audit_key, 0) as integer), 'subjects', 1, subject_id, null, json_array(kind)
from subjects
union all
select audit_key, 'role_bindings', 1, subject_id, null, json_array(project_id, version, state, role)
from role_bindings
union all
select audit_key, 'password_revisions', 1, subject_id, null, json_array(
    revision, stretching, hex(secret_digest), hex(second_factor), length(second_factor),
    from_session
)
from password_revisions;

-- These rows name no user.
create view other_covered_rows (audit_key, source, since, fields) as
-- Tasks. What has no audit key of its own goes with the task's revision.
select audit_key, 'task_revisions', 1, json_array(
    task_key, revision, project_id, task_id, name, labels_json, enabled, execution_key,
    recipe_key, hex(mutation_id), hex(content_digest)
)
from task_revisions
union all
select task.audit_key, 'trigger_revisions', 1, json_array(
    task.task_key, trigger_no, pinning.revision, task_revision, pinning.enabled, kind,
    expression, timezone, misfire_policy, spec_json, hex(pinning.mutation_id),
    hex(pinning.content_digest)
)
from task_revisions as task
cross join trigger_revisions as pinning
    on pinning.task_key = task.task_key and pinning.task_revision = task.revision
union all
select audit_key, 'execution_revisions', 1, json_array(
    execution_key, kind, command, args_json, mode, account_variable, account_list, timeout_ms,
    before_hook, after_hook, work_dir, log_name, overlap, spec_json
)
from task_revisions cross join execution_revisions using (execution_key)
union all
select audit_key, 'task_numbers', 1, json_array(task_key, task_numbers.project_id, number)
from task_revisions cross join task_numbers using (task_key) where revision = 1
union all
select audit_key, 'followed_rows', 1, json_array(
    task_key, revision, hex(source_digest), field_digests_json, is_gone
)
from task_revisions cross join followed_rows using (task_key, revision)
union all
select audit_key, 'change_sets', 1, json_array(
    task_count, trigger_count, subscription_count, setting_count
)
from change_sets
union all
select audit_key, 'task_edits', 1, json_array(task_key, revision)
from task_edits
union all
select audit_key, 'run_acts', 1, json_array(
    run_id, task_key, task_revision, request_key, origin_key, call_key
)
from run_acts
union all
select audit_key, 'event_tasks', 1, json_array(task_key)
from event_tasks

-- Adoption.
union all
select audit_key, 'legacy_adoptions', 1, json_array(
    mutation_id, decision_id, project_id, profile, hex(plan_digest), hex(inventory_digest),
    hex(decision_set_digest), hex(receipt_digest), hex(authorization_file_digest),
    hex(publication_digest), row_count, task_count, trigger_count, skipped_count,
    subscription_count, last_legacy_id, awaits_envs, created_at_ms
)
from legacy_adoptions
union all
select audit_key, 'legacy_adoption_tasks', 1, json_array(
    task_key, row_ordinal, legacy_id, legacy_created_at, hex(source_digest), disposition,
    subscription_id
)
from legacy_adoption_tasks
union all
-- A CHECK ties plan_json to these columns, and the engines print it differently.
select audit_key, 'env_plans', 1, json_array(
    plan_id, mutation_id, project_id, plan_digest, reconciliation_bundle_digest, decision_digest,
    candidate_set_digest, source_row_count, active_row_count, disabled_row_count,
    effective_binding_count, secret_ref, task_revision_set_digest, trigger_revision_set_digest,
    task_count, trigger_count, total_effective_bytes, planned_at_ms
)
from local_legacy_env_migration_plans as plan
cross join audit_events not indexed using (project_id)  -- by the window's keys
where target = plan_id and operation = 'env.plan' and outcome = 'allowed'
union all
select plan_key, 'env_plan_items', 1, json_array(task_key, trigger_no, revision)
from env_plan_items
union all
select plan_key, 'env_plan_freezes', 1, json_array(plan_id, base_position)
from env_plan_freezes
union all
select audit_key, 'env_steps', 1, json_array(
    plan_key, operation, task_count, trigger_count, created_at_ms
)
from env_steps
union all
select audit_key, 'env_receipts', 1, json_array(task_key, trigger_no, revision)
from env_receipts

-- Envs and other secrets, by reference.
union all
select audit_key, 'environments', 1, json_array(project_id, position, secret_ref, recipe_key)
from environments
union all
select audit_key, 'environment_bases', 1, json_array(project_id, position, base_position, depth)
from environments cross join environment_bases using (project_id, position)
union all
-- Each recipe comes with a version of the Envs, and the first with the store.
select audit_key, 'context_recipes', 1, json_array(recipe_key, recipe.secret_ref, recipe_json)
from environments cross join context_recipes as recipe using (recipe_key)
union all
select cast(0 as integer), 'context_recipes', 1, json_array(recipe_key, secret_ref, recipe_json)
from context_recipes where recipe_key = 1
union all
select audit_key, 'secret_revisions', 1, json_array(project_id, kind, name, revision, secret_ref)
from secret_revisions
union all
select audit_key, 'destroyed_secrets', 1, json_array(secret_ref, project_id)
from destroyed_secrets
union all
select audit_key, 'whole_copies', 1, json_array(secret_ref, copy_ref, project_id)
from whole_copies

-- Subscriptions and scripts.
union all
select audit_key, 'subscription_revisions', 1, json_array(
    project_id, subscription_id, revision, legacy_created_at, name, alias, kind, url, branch,
    whitelist, blacklist, dependences, extensions, schedule, enabled, spec_json,
    removed, adds_tasks, archives_tasks, is_pulled, needs_review,
    is_held, pinned_commit, gives_default_schedule
)
from subscription_revisions
union all
select audit_key, 'subscription_tasks', 1, json_array(task_key, subscription_id, script)
from subscription_tasks
union all
select audit_key, 'pulls', 1, json_array(
    project_id, subscription_id, pull_no, commit_id, folder, hex(content_digest), script_count
)
from pulls
union all
select audit_key, 'pull_changes', 1, json_array(task_id, change, script, schedule_from)
from pull_changes
union all
select audit_key, 'pull_moves', 1, json_array(old_path, new_path, is_folder, is_shared)
from pull_moves
union all
select audit_key, 'pulled_files', 1, json_array(project_id, subscription_id, path, digest)
from pulled_files
union all
select audit_key, 'script_versions', 1, json_array(
    project_id, path, version, origin, digest, size, written_at_ms
)
from script_versions
union all
-- A version that retention has dropped still reads as it did. Its dropping is a row of its own.
select audit_key, 'script_versions', 1, json_array(
    project_id, path, version, origin, digest, size, written_at_ms
)
from dropped_script_versions
union all
select dropping_key, 'dropped_script_versions', 1, json_array(project_id, path, version)
from dropped_script_versions
union all
select audit_key, 'script_edit_revisions', 1, json_array(
    project_id, path, revision, subscription_id, state, digest, upstream
)
from script_edit_revisions

-- Settings, libraries and rights.
union all
select audit_key, 'setting_revisions', 1, json_array(project_id, name, revision, value, secret_name)
from setting_revisions
union all
select audit_key, 'library_revisions', 1, json_array(project_id, kind, name, revision, is_listed)
from library_revisions
union all
select audit_key, 'backup_schedules', 1, json_array(
    revision, schedule, timezone, folder, keep, passphrase_id
)
from backup_schedules
union all
select audit_key, 'app_revisions', 1, json_array(
    project_id, name, revision, client_id, hex(secret_digest), scopes, token_days
)
from app_revisions
union all
select audit_key, 'grant_revisions', 1, json_array(
    project_id, holder, kind, item, revision, is_granted, sealed_name
)
from grant_revisions;

-- This view lists the batches that have no seal, except those that were discarded.
create view unsealed_batches as
select audit_key, mutation_id, project_id from batches as batch
-- With AND, SQLite would search the later events for every event, before it knows the batches.
where not sealed and iif(sealed, false,
    not exists (
        select 1 from audit_events
        where audit_key > batch.audit_key and project_id = batch.project_id
          and operation = 'batch.discard' and outcome = 'allowed'
    )
    or exists (select 1 from task_revisions where audit_key = batch.audit_key)
    or exists (select 1 from setting_revisions where audit_key = batch.audit_key)
    or exists (select 1 from subscription_revisions where audit_key = batch.audit_key)
    or exists (select 1 from subscription_tasks where audit_key = batch.audit_key)
    or exists (select 1 from pulls where audit_key = batch.audit_key)
);

-- This view lists the batches whose rows may be deleted now.
create view batches_to_discard as
select batch.audit_key
from current_authority as authority cross join batches as batch using (project_id)
where authority.operation = 'batch.discard' and not sealed;

-- This routine audits a discard and, if that is allowed, removes what each unsealed batch of the
-- Project wrote.
create view discard_batches (event_id, subject_id, project_id) as
select null, null, null where false;

-- This view shows every version of each Project's Envs, with the audit event that added it. It
-- holds no value.
create view environment_history as
select
    project_id, position, secret_ref, operation, subject_id,
    min(occurred_at_ms) over (partition by project_id order by position desc) as occurred_at_ms,
    event_id, target
from environments join audit_events using (audit_key, project_id);

create view possible_bases as
-- The living versions of the current audit event's Project, each at its first place in the line.
select entry.position, entry.secret_ref, coalesce(link.depth, 0) as depth
from environments as entry
left join environment_bases as link using (project_id, position)
where entry.project_id = (select project_id from current_authority)
  and entry.position = (
      select min(position) from environments indexed by environments_by_secret
      where secret_ref = entry.secret_ref
  )
  and not exists (select 1 from destroyed_secrets where secret_ref = entry.secret_ref);

create view needed_bases as
-- Each living version that cannot be read without its base.
select base.project_id, entry.secret_ref, base.secret_ref as base_ref
from environments as base
cross join environment_bases as link indexed by environment_bases_by_base
    on link.project_id = base.project_id and link.base_position = base.position
cross join environments as entry
    on entry.project_id = link.project_id and entry.position = link.position
where not exists (select 1 from destroyed_secrets where secret_ref = entry.secret_ref)
  and not exists (select 1 from whole_copies where secret_ref = entry.secret_ref);

create view build_on (base_ref) as
-- Records the base of the version that was just appended.
select null where false;

create view keep_whole_copy (secret_ref, copy_ref) as
-- Records a copy, after keep_envelope.
select null, null where false;

-- This view shows every row of secret_revisions, with who made it and when. It holds no value.
create view secret_history as
select
    project_id, kind, name, revision, secret_ref, operation,
    subject_id as created_by, occurred_at_ms as created_at_ms
from secret_revisions join attributed_events using (audit_key, project_id);

-- This routine audits a change or a reading of secrets. Then call keep_envelope and put_secret, for
-- each secret that changes.
create view begin_secret_change (event_id, subject_id, project_id, operation, target) as
select null, null, null, null, null where false;

-- This routine appends a revision of a hook, a channel or a source. A null reference removes it.
create view put_secret (kind, name, secret_ref) as
select null, null, null where false;

-- This view lists the versions that may go, each at its last place in the line. One that nothing
-- follows is the newest. Hooks, and the secret of a plan that was never applied, are in no line,
-- and so stay. A base goes only once it is out of needed_bases.
create view prunable_secrets as
select
    entry.project_id, entry.position, entry.secret_ref, event.occurred_at_ms as replaced_at_ms,
    not exists (
        select 1 from environments
        where project_id = entry.project_id and position = entry.position + 20
    ) as is_among_newest,
    (
        select max(link.depth)
        from environments as base indexed by environments_by_secret
        cross join environment_bases as link indexed by environment_bases_by_base
            on link.project_id = base.project_id and link.base_position = base.position
        where base.secret_ref = entry.secret_ref
    ) as depth_of_dependants
from environments as entry
cross join environments as successor
    on successor.project_id = entry.project_id and successor.position = entry.position + 1
cross join audit_events as event on event.audit_key = successor.audit_key
where entry.secret_ref is not null
  and not exists (select 1 from destroyed_secrets where secret_ref = entry.secret_ref)
  and not exists (
      select 1 from environments indexed by environments_by_secret
      where secret_ref = entry.secret_ref and project_id = entry.project_id
        and position > entry.position
  )
  -- What a rollback would go back to.
  and entry.secret_ref not in (
      select base.secret_ref
      from env_plans as plan cross join environments as base
          on base.project_id = plan.project_id and base.position = plan.base_position
      where plan.state = 'applied' and base.secret_ref is not null
  )
  and entry.secret_ref not in (
      select secret_ref from runs indexed by live_runs
      where finished_at_ms is null and secret_ref is not null
  )
  -- The next version is numbered after this one. PostgreSQL has a sequence instead.
  and entry.secret_ref <> (select secret_ref from secret_envelopes order by version desc limit 1);

-- This routine destroys versions of the Envs, for env.prune and env.expire. It skips those that are
-- no longer prunable.
create view destroy_secrets (
    event_id, subject_id, project_id, operation, target, secret_refs_json
) as
select null, null, null, null, null, null where false;

-- This routine destroys one version, so that a base is judged after those that are built on it.
create view destroy_unless_needed (secret_ref, project_id, audit_key) as
select null, null, null where false;

create view record_refusal (event_id, operation, project_id, subject_id, target) as
-- For a caller that only asked: an allowed question leaves no event.
select null, null, null, null, null where false;

create view store_faults (fault, item) as
-- Empty in a sound store. All but the first need a guard to have been dropped.
select 'batch_not_sealed', mutation_id from unsealed_batches
union all
select 'ledger_counts_differ', ledger.mutation_id
from legacy_adoptions as ledger
left join batch_contents as held using (audit_key)
where (held.task_count, held.provenance_count, held.trigger_count, held.subscription_count)
    is not (ledger.task_count, ledger.task_count, ledger.trigger_count, ledger.subscription_count)
union all
select 'receipts_differ', event.event_id
from env_steps as step
join audit_events as event using (audit_key)
where step.task_count + step.trigger_count
    <> (select count(*) from true_receipts where audit_key = step.audit_key)
union all
select 'frozen_items_differ', plan.plan_id
from env_plans as plan
where plan.task_count + plan.trigger_count
    <> (select count(*) from env_plan_items where plan_key = plan.plan_key)
union all
select 'environment_has_a_gap', project_id
from environments group by project_id having count(*) <> max(position)
union all
select 'revision_outside_batch', task_id
from task_revisions as task
where not exists (
    select 1 from batches where audit_key = task.audit_key and project_id = task.project_id
)
union all
select 'execution_without_task', cast(execution_key as text)
from execution_revisions
where execution_key not in (select execution_key from task_revisions)
union all
select 'task_head_differs', line.task_id
from (
    select task_key, project_id, task_id, max(revision) as newest, count(*) as revisions
    from task_revisions group by task_key
) as line
left join tasks as head using (task_key, project_id, task_id)
where head.revision is not line.newest or line.revisions <> line.newest
union all
select 'trigger_head_differs', task.task_id || ':cron:' || line.trigger_no
from (
    select task_key, trigger_no, max(revision) as newest, count(*) as revisions
    from trigger_revisions group by task_key, trigger_no
) as line
left join tasks as task using (task_key)
left join triggers as head using (task_key, trigger_no)
where head.revision is not line.newest or line.revisions <> line.newest
union all
select 'audit_event_missing', 'before ' || event_id
from audit_events
where audit_key > 1 and audit_key - 1 not in (select audit_key from audit_events)
union all
-- A Project is created, and then archived and restored in turn.
select 'project_head_differs', project_id
from (
    select coalesce(project_id, target) as project_id, count(*) as changes, max(audit_key) as newest
    from audit_events
    where operation in ('project.create', 'project.archive', 'project.restore') and outcome = 'allowed'
    group by 1
) as line
full join projects as head using (project_id)
where (head.version, head.audit_key, head.status = 'active')
    is not (line.changes, line.newest, line.changes % 2 = 1)
union all
select * from script_faults
union all
select 'change_set_counts_differ', event.event_id
from change_sets as seal
join audit_events as event using (audit_key)
where (task_count, trigger_count, subscription_count, setting_count) is not (
    select task_count, trigger_count, subscription_count, setting_count
    from change_set_contents where audit_key = seal.audit_key
)
union all
select 'task_has_no_number', task_id from current_tasks where number is null;

-- This view lists the channels that each running script may send through. Only one outside every
-- sandbox may change where a saved key goes.
create view lent_channels as
select subject_id, channel, secret_ref, sandbox is null as may_redirect
from running_subjects as run cross join channels using (project_id)
where exists (
    select 1 from policy_decisions
    where subject_id = run.subject_id and project_id = run.project_id
      and operation = 'notify.send' and outcome = 'allowed'
);

-- This view lists the libraries that come with every installation, those that a new Project's list
-- has at first, and the versions that are offered of some others.
create view usual_libraries (kind, package, version, comes) as
values
    -- The panel's image had these. ts-node fails with TypeScript 7, and undici 7 on Node 18.
    ('node', 'typescript', '@5', 'always'), ('node', 'ts-node', '@10', 'always'),
    ('node', 'undici', '@6', 'always'), ('python', 'requests', '', 'always'),
    -- The class Env, which most Node scripts carry, needs the first three.
    ('node', 'got', '@11', 'at_first'), ('node', 'tough-cookie', '@4', 'at_first'),
    ('node', 'iconv-lite', '', 'at_first'), ('node', 'axios', '@1', 'at_first'),
    ('node', 'crypto-js', '', 'at_first'), ('node', 'dotenv', '@16', 'at_first'),
    ('node', 'moment', '', 'at_first'), ('node', 'request', '', 'at_first'),
    ('python', 'beautifulsoup4', '', 'at_first'), ('python', 'pycryptodome', '', 'at_first'),
    ('python', 'rsa', '', 'at_first'),
    -- Like got, these are for `import` alone in their later versions.
    ('node', 'chalk', '@4', 'if_wanted'), ('node', 'nanoid', '@3', 'if_wanted'),
    ('node', 'node-fetch', '@2', 'if_wanted'), ('node', 'p-limit', '@3', 'if_wanted'),
    ('node', 'query-string', '@7', 'if_wanted'), ('node', 'uuid', '@9', 'if_wanted');

-- This view lists what an installation brings. A version on the list outranks the image's.
create view libraries_to_install as
select
    project_id, kind, package, package || usual.version as name, true as is_supplied, true as is_usual
from projects, usual_libraries as usual
where comes = 'always' and not exists (
    select 1 from listed_packages
    where project_id = projects.project_id and kind = usual.kind and package = usual.package
      and version <> ''
)
union all
select
    project_id, kind, package, name, false,
    (kind, name) in (select kind, package || version from usual_libraries where comes <> 'if_wanted')
from listed_packages
where version <> ''
   or (kind, package) not in (select kind, package from usual_libraries where comes = 'always');

-- This routine puts the usual libraries on a Project's list, and orders their installation.
create view order_usual_libraries (event_id, subject_id, project_id) as
select null, null, null where false;

-- This view lists the orders of those who may still install.
create view living_library_orders as
select ordered.*
from library_orders as ordered
join audit_events as event using (audit_key, project_id)
where event.operation = 'library.install' and exists (
    select 1 from policy_decisions
    where project_id = event.project_id and subject_id = event.subject_id
      and operation = 'library.install' and outcome = 'allowed'
);

-- This view says which orders are due. Each pause is four times the one before, from a minute up to
-- a day, or to an hour if it is the network that fails. network_key changes with the mirrors and the
-- proxy, and a node then tries at once.
create view library_order_schedules as
select
    project_id, audit_key,
    -- Without abs(), a clock that is put back would hold it up.
    error is null or abs(now_ms - tried_at_ms) >= min(
        60000 << 2 * min(attempts - 1, 9),
        case error when 'registry_unreachable' then 3600000 else 86400000 end
    ) as is_due,
    (
        select max(audit_key) from setting_revisions
        where project_id = ordered.project_id
          and name in ('node-mirror', 'python-mirror', 'library-proxy')
    ) as network_key
from living_library_orders as ordered, clock;

-- This view lists what a node installs by itself: never a name that anyone has added since.
create view ordered_libraries as
select project_id, kind, name, is_supplied from libraries_to_install
where is_usual and project_id in (select project_id from living_library_orders);

-- This routine records a node's attempt at an order, which has worked if the error is null.
create view finish_library_order (audit_key, error) as
select null, null where false;

-- This routine notes the library for which a run is about to fail. It does nothing unless the run is
-- still this node's.
create view note_missing_library (run_id, node, kind, package) as
select null, null, null, null where false;

-- This view shows the library that each run lacked, under the name to install. Its standing is
-- wanted (not on the list), ordered (`serve` is bringing it) or listed.
create view missing_libraries as
select
    run_id, task_key, task.project_id, missing_kind as kind, missing_library as package,
    coalesce(coming.name, missing_library || coalesce(usual.version, '')) as name,
    case
        when coming.name is null then 'wanted'
        when is_usual and task.project_id in (
            select project_id from living_library_orders where error is null
        ) then 'ordered'
        else 'listed'
    end as standing
from runs cross join tasks as task using (task_key)
left join libraries_to_install as coming
    on (coming.project_id, coming.kind, coming.package) = (task.project_id, missing_kind, missing_library)
left join usual_libraries as usual on (usual.kind, usual.package) = (missing_kind, missing_library)
where missing_library is not null;

-- This view lists the libraries that an enabled task lacked when it last ran, and that are not listed.
create view wanted_libraries as
select project_id, kind, package, name, count(*) as tasks, max(run_id) as run_id
from missing_libraries
where standing = 'wanted' and run_id in (
    select run_id
    from (
        select task_key, max(run_id) as run_id from runs indexed by runs_lacking_a_library
        where missing_library is not null group by task_key
    ) as lacking
    where exists (select 1 from runnable_tasks where task_key = lacking.task_key) and not exists (
        select 1 from runs
        where task_key = lacking.task_key and run_id > lacking.run_id and exit_code is not null
    )
)
group by project_id, kind, package, name;

-- This view has a row once the current audit event has appended a version of the Envs.
create view current_env_change as
select
    audit_key, project_id, subject_id glob 'run/*' or subject_id glob 'app/*' as is_by_a_program,
    (
        select started_at_ms from run_acts join runs using (run_id)
        where run_acts.audit_key = event.audit_key
    ) as run_started_at_ms
from current_authority as event cross join environments using (audit_key, project_id);

-- This view has one row: how long a message waits after the last change of a run and of an app,
-- and how long it waits at most.
create view loss_limits (run_pause_ms, app_pause_ms, longest_wait_ms) as
values (10000, 60000, 3600000);

-- This view shows each loss with who caused it, and with the version that names its row: the
-- one before the loss, or the newest once that is pruned.
create view loss_overview as
select
    loss.project_id, row_id, audit_key, change, told_key, is_over, occurred_at_ms, task_key, run_id,
    (
        select name from task_revisions where task_key = act.task_key and revision = act.task_revision
    ) as task_name,
    iif(subject_id glob 'app/*', substr(subject_id, length(loss.project_id) + 6), null) as app,
    coalesce(
        (
            select secret_ref from environments as earlier
            where project_id = version.project_id and position = version.position - 1
              and not exists (select 1 from destroyed_secrets where secret_ref = earlier.secret_ref)
        ),
        (select secret_ref from current_environments where project_id = version.project_id)
    ) as naming_ref
from account_losses as loss
cross join audit_events using (audit_key)
cross join environments as version using (audit_key)
left join run_acts as act using (audit_key);

-- This routine takes one row's change: added, enabled, edited (while enabled), disabled, removed
-- or other.
create view note_account_change (
    row_id, change, name_digest, value_digest, identity_digest, remark_digest, created_at_ms
) as
select null, null, null, null, null, null, null where false;

-- This routine follows append_environment. It takes the arguments of note_account_change for each
-- changed row, as an array of arrays.
create view note_account_changes (changes_json) as
select null where false;

-- This view lists the untold losses of each run that has ended, and of each app that has paused.
-- They share the told_key of their message.
create view losses_to_tell as
select project_id, row_id, audit_key, task_key, run_id, culprit, told_key
from (
    select
        project_id, row_id, audit_key, task_key, run_id, coalesce(task_name, app) as culprit,
        min(audit_key) over together as told_key, min(occurred_at_ms) over together as first_ms,
        max(occurred_at_ms) over together as last_ms
    from loss_overview where told_key is null and not is_over
    window together as (partition by project_id, run_id, app)
) as loss, clock, loss_limits
-- Without abs(), a clock that is put back would hold the message up.
where abs(now_ms - first_ms) >= longest_wait_ms
   or now_ms - last_ms >= iif(run_id is null, app_pause_ms, run_pause_ms)
      and not exists (select 1 from runs where run_id = loss.run_id and finished_at_ms is null);

-- This routine queues one message for each such run or app. claim_notifications calls it. The
-- sender reads the accounts' names from the Envs.
create view tell_of_lost_accounts (unused) as
select null where false;

-- This routine ends the losses of these rows, and leaves the Envs as they are.
create view dismiss_lost_accounts (event_id, subject_id, project_id, target, row_ids_json) as
select null, null, null, null, null where false;

-- This routine tells of a failed run, unless its task has been failing. runs/retries.sql calls it.
create view tell_of_failure (run_id) as
select null where false;

-- This view lists the channels to which the news of each task goes.
create view task_channels as
select task_key, project_id, task_id, channel
from tasks
cross join channels using (project_id)
cross join task_revisions using (task_key, revision, project_id, task_id)
where labels_json -> '$."cronledger/no-notify"' is null;

-- This routine queues a notification for each of a Project's channels, or with null for every
-- Project's. Other routines call it.
create view queue_notice (project_id, kind, detail) as
select null, null, null where false;

-- This routine is queue_notice for news whose words need more than one value.
create view queue_facts (project_id, kind, detail, facts_json) as
select null, null, null, null where false;

-- This routine tells of a stalled queue, a nearly full disk and a hanging run, once while each
-- lasts.
create view note_conditions (machine, disk_is_nearly_full) as
select null, null where false;

-- This routine queues a text of the caller's own for each channel.
create view send_message (event_id, subject_id, project_id, title, content) as
select null, null, null, null, null where false;

-- This routine queues a test, for the caller who claims it or else for a node.
create view begin_channel_test (event_id, subject_id, project_id, channel, claim) as
select null, null, null, null, null where false;

-- This view has one row, which tells a node whether a notification is due and whether
-- note_conditions has something to look at.
create view notification_pulse as
select
    exists (
        select 1 from notifications where due_at_ms <= (select now_ms from clock)
    )
        or exists (select 1 from missed_tasks where not is_told)
        or exists (select 1 from account_losses where told_key is null and not is_over)
        as has_due_notifications,
    exists (
        select 1 from alerts where topic in ('queue_stalled', 'disk_nearly_full', 'hang')
    ) or exists (select 1 from hanging_runs) as has_conditions,
    (select min(due_at_ms) from notifications where due_at_ms is not null)
        as notification_due_at_ms;

-- This view shows the next notification for each channel that nobody is sending to. A task's
-- notifications keep their order.
create view next_notifications as
select min(notification_id) as notification_id
from notifications as due indexed by queued_notifications
where state = 'queued' and due_at_ms <= (select now_ms from clock)
  and not exists (
      select 1 from notifications indexed by claimed_notifications
      where project_id = due.project_id and channel = due.channel and claim is not null
  )
  and not exists (
      select 1 from notifications indexed by queued_notifications
      where project_id = due.project_id and channel = due.channel and state = 'queued'
        and task_key = due.task_key and notification_id < due.notification_id
  )
group by project_id, channel;

-- This view shows each claimed notification with all that its sender needs, including a reference
-- to the channel's secret.
create view notifications_being_sent as
select
    audit_key,
    notification_id, claim, project_id, channel, kind, task, task_name, run_id, detail, title,
    content, (
        select secret_ref from channels
        where project_id = notification.project_id and channel = notification.channel
    ) as secret_ref, (
        select value from current_settings
        where project_id = notification.project_id and name = 'language'
    ) as language, (
        select value from current_settings
        where project_id = notification.project_id and name = 'console-url'
    ) as console_url,
    facts_json, (select reason from runs where run_id = notification.run_id) as reason,
    (select exit_code from runs where run_id = notification.run_id) as exit_code,
    (
        select json_object('kind', kind, 'package', package, 'name', name, 'standing', standing)
        from missing_libraries
        where run_id = notification.run_id and notification.kind in ('task_failed', 'output_matched')
    ) as missing_library_json,
    sent_parts
from notification_facts as notification where claim is not null;

-- This routine records an attempt to send, which succeeded if the error is null. It does nothing
-- unless the claim still holds.
create view finish_notification (notification_id, claim, error, sent_parts) as
select null, null, null, null where false;

-- This routine claims notifications to send. It also deletes those that have expired, and counts an
-- ended lease as a failed attempt.
create view claim_notifications (claim, most) as
select null, null where false;

-- This routine serves `task run`, when no node is there to send what its script said. It claims the
-- run's next message that nobody has tried. One that has failed holds up the rest for its channel.
create view claim_message_of_run (run_id, node, claim) as
select null, null, null where false;

-- This view shows what became of each notification. It never shows a message's text.
create view notification_log as
select
    notification_id, project_id, channel, kind, task, task_name, run_id, detail, queued_at_ms,
    state, attempts, tried_at_ms, error
from notification_facts;

-- This view shows each channel, with how the last attempt went since the channel was given its
-- address.
create view channel_overview as
select
    given.project_id, given.name, given.created_by, given.created_at_ms,
    (
        select count(*) from notifications
        where project_id = given.project_id and channel = given.name and state = 'queued'
    ) as queued,
    newest.tried_at_ms, newest.error
from channels
join secret_history as given
    on given.project_id = channels.project_id and given.kind = 'channel'
   and given.name = channels.channel and given.revision = (
       select max(revision) from secret_history
       where project_id = channels.project_id and kind = 'channel' and name = channels.channel
         and operation = 'channel.set'
   )
left join notifications as newest on newest.notification_id = (
    select notification_id from notifications
    where project_id = given.project_id and channel = given.name
      and tried_at_ms >= given.created_at_ms
    order by tried_at_ms desc, notification_id desc limit 1
);

create view refusal_limit (most, span_ms, most_tasks) as
-- How many refusals of one subject are recorded in each hour of the clock, and how many tasks one
-- of them notes.
select 200, 3600000, 50;

-- This view lists the refusals that reached the limit, each with the end of its hour.
create view last_refusals as
select audit_key, (occurred_at_ms / span_ms + 1) * span_ms as until_ms
from audit_events as event cross join refusal_limit
where outcome <> 'allowed' and most = (
    select count(*) from audit_events as earlier
    where earlier.subject_id = event.subject_id and earlier.outcome <> 'allowed'
      and earlier.occurred_at_ms >= event.occurred_at_ms / span_ms * span_ms
      and earlier.occurred_at_ms < (event.occurred_at_ms / span_ms + 1) * span_ms
      and earlier.audit_key <= event.audit_key
);

-- This view shows the row of run_acts that an event with a run as its subject must have.
create view due_acts as
select
    event.audit_key, run.run_id, run.task_key, run.task_revision, run.audit_key as request_key,
    case when parent.audit_key is null then run.audit_key else parent.origin_key end as origin_key
from audit_events as event
join runs as run on run.run_id = iif(event.subject_id glob 'run/*', cast(substr(event.subject_id, 5) as integer), null)
left join run_acts as parent on parent.audit_key = run.audit_key;

-- This view lists what a node may do for the `ql` command of a run.
create view ql_operations (operation) as
values
    ('subscription.add'), ('subscription.edit'), ('subscription.pull'), ('source.set'),
    ('script.replace'), ('grant.judge'),
    -- The same, by `serve`.
    ('subscription.keep'), ('subscription.refresh'), ('source.keep'), ('script.keep'), ('grant.keep'),
    -- Of these, only a refusal is recorded.
    ('subscription.read'), ('env.list'), ('code.write');

-- This routine notes that the node wrote an event for the `ql` command of one of its runs.
create view note_ql_act (act_event_id, call_event_id) as
select null, null where false;

-- This view shows each event under the subject whose act it is. What a node does for a `ql` line is
-- the run's act, though the policy judged the node or the user of `task run`.
create view attributed_events as
select
    audit_key, event_id, operation, project_id,
    coalesce((
        select asked.subject_id from run_acts join audit_events as asked on asked.audit_key = call_key
        where run_acts.audit_key = event.audit_key
    ), subject_id) as subject_id,
    subject_id as judged_as, target, outcome, reason, project_version, binding_version, occurred_at_ms
from audit_events as event;

-- This view says what keeps a task from starting even by hand, or null. Being disabled does not.
create view task_obstacles as
select head.task_key, case
    when archived then 'task_is_archived'
    when exists (select 1 from held_tasks where task_key = head.task_key) then 'task_is_held'
end as obstacle
from tasks as head cross join task_states using (task_key, revision);

create view schedules as
-- This view shows each trigger's schedule, and whether it is armed. A trigger is armed if it may
-- fire: it is enabled, and pins the head of a task that may run.
select
    head.*, pinning.task_revision, pinning.kind, pinning.expression, pinning.timezone,
    pinning.misfire_policy,
    pinning.enabled and exists (
        select 1 from runnable_tasks
        where task_key = head.task_key and revision = pinning.task_revision
    ) as armed
from triggers as head
cross join trigger_revisions as pinning using (task_key, trigger_no, revision);

create view admit_runs (claims_json, serving_since_ms) as
-- This routine queues the due runs of a list of claims, and advances their triggers. A claim is
-- [task key, trigger number, the fence that was read, the next occurrence]. One whose fence has
-- moved is ignored. What fell due before serving_since_ms fell in downtime.
select null, null where false;

create view request_run (event_id, subject_id, project_id, task_id, node) as
-- This routine queues a run that only this node will start.
select null, null, null, null, null where false;

create view start_tasks (event_id, subject_id, project_id, target, task_keys_json) as
-- This routine queues a run of each task, or ends the delay of the one that is waiting.
select null, null, null, null, null where false;

create view delayable_executions as
-- This view lists the executions that a random delay may apply to: those that begin with a script
-- and have no word after it, such as `now`.
select execution_key, script
from (
    select execution_key, mode, args_json, script, ltrim(substr(line, length(script) + 1)) as rest
    from (
        select *, iif(kind = 'direct', line, substr(line, 1, instr(line || ' ', ' ') - 1)) as script
        from (
            select *, iif(kind = 'direct', command, ltrim(substr(command, 6))) as line
            from execution_revisions where kind = 'direct' or command glob 'task *'
        )
    )
)
where mode = 'plain' and args_json = '[]'
  and (rest = '' or rest glob '[|&;<>#]*' or rest glob '[0-9]>*' or rest glob '-- *');

create view random_delays as
-- This view shows the random delay of each Project that has one. A list has a comma at each end, or
-- is null.
select
    project_id, cast(max(iif(name = 'random-delay', value, null)) as integer) as longest_ms,
    ',' || max(iif(name = 'random-delay-extensions', value, null)) || ',' as extensions,
    ',' || max(iif(name = 'random-delay-ignored-minutes', value, null)) || ',' as ignored_minutes
from current_settings group by project_id having longest_ms is not null;

create view delay_runs (claims_json) as
-- This routine gives random delays to the runs that admit_runs has queued in this transaction. Each
-- claim goes on with the occurrence, and its minute of the hour. A delay ends before the trigger's
-- next occurrence.
select null where false;

create view clock_fault as
-- This view has a row while the clock is behind a time that it has already shown.
select
    latest_ms, latest_ms - now_ms as behind_ms,
    strftime('%Y-%m-%dT%H:%M:%fZ', latest_ms / 1000.0, 'unixepoch') as latest
from clock_mark, clock
where latest_ms > now_ms + 5000;

create view clock_correction as
-- This view has a row while a correction of the clock is being made.
select audit_key from current_authority, clock_fault where operation = 'clock.correct';

create view correct_clock (event_id) as
-- This routine brings the schedules back to the present, if the clock has gone back. An occurrence
-- that ran ahead of its time keeps its row, which is what keeps it from being admitted again.
select null where false;

create view note_clock_step (node) as
-- This routine records that a node saw the clock jump.
select null where false;

-- This view shows each task's number, name and state.
create view dashboard_tasks as
select project_id, task_key, number, name, enabled, archived from task_overview;

-- This view lists the labels that a person has given to each task, as the API words them.
create view dashboard_labels as
select project_id, task_key, label.key || iif(label.value = '', '', '=' || label.value) as label
from task_overview, json_each(labels_json) as label
where label.key not glob 'cronledger/*' and label.key not glob 'qinglong.io/*';

-- This view shows the runs that are active, or that have succeeded or failed.
create view dashboard_runs as
select
    project_id, task_key, run_id, state, state = 'succeeded' as has_succeeded, started_at_ms,
    finished_at_ms, max(finished_at_ms - started_at_ms, 0) as duration_ms
from runs cross join tasks using (task_key)
where state in (select state from run_states where kind <> 'unfinished');

-- This routine notes those of the tasks that have a live run. For a refusal it notes those that
-- were asked for, unless the subject may not even read them.
create view note_tasks (task_keys_json) as
select null where false;

create view check_pattern (pattern) as
-- This routine checks the form of a pattern, for the guards. Whether it is a regular expression,
-- only the node can say.
select null where false;

-- This view gives the pattern that a run of each task's revision would get now, or null.
create view task_patterns as
select task_key, revision, nullif(coalesce(labels_json ->> '$."cronledger/fail-on"', (
    select value from current_settings where project_id = task.project_id and name = 'fail-on'
)), 'off') as pattern
from task_revisions as task;

-- This view lists the runs that end at this moment with matching lines. A notification may carry
-- the lines of no other.
create view runs_just_matched as
select run_id, task_key, project_id, task_id
from runs cross join tasks using (task_key), clock
where reason = 'output_matched' and finished_at_ms = now_ms;

create view finish_matched_run (run_id, node, state, exit_code, digest, lines) as
-- This routine is finish_run for a run that printed matching lines. They are told if they are news:
-- if the set is another, if an error has come or gone, or if another failure has been told since.
select null, null, null, null, null, null where false;

-- This view lists the runs that follow each run which is succeeding at this moment.
create view due_followers as
select run_id as after_run_id, link.task_key, link.revision as task_revision, run.audit_key
from runs as run
cross join tasks as followed using (task_key)
cross join task_links as link
    on link.project_id = followed.project_id and link.followed_id = followed.task_id
where finished_at_ms = (select now_ms from clock) and state = 'succeeded' and not stop_requested
  and exists (select 1 from runnable_tasks where task_key = link.task_key);

-- This view shows how long each run has taken, and the sign that it hangs, if there is one. Time
-- before a step of the clock does not count.
create view run_durations as
select
    run_id, task_key, duration_ms,
    case
        -- Retention leaves the newest 20, and no more are read however long the run lasts.
        when (
            select count(*) from (
                select reason from runs indexed by runs_of_task
                where task_key = run.task_key and run_id > run.run_id order by run_id desc limit 20
            ) where reason = 'task_still_running'
        ) >= 3 then 'task_hangs'
        when duration_ms > (
            select max(600000, 3 * longest_ms) from task_durations where task_key = run.task_key
        ) then 'task_overdue'
    end as sign
from (
    select
        runs.*, coalesce(finished_at_ms, now_ms) - iif(
            stepped_at_ms between started_at_ms and now_ms, stepped_at_ms, started_at_ms
        ) as duration_ms
    from runs cross join clock cross join clock_mark where started_at_ms is not null
) as run;

-- This view lists the runs that hang now. One whose lease has ended is abandoned, and not here.
create view hanging_runs as
select
    run_id, live.task_key, started_at_ms, stop_requested, duration_ms, sign,
    strftime('%Y-%m-%dT%H:%M:%fZ', started_at_ms / 1000.0, 'unixepoch') as started_at
from runs as live indexed by live_runs cross join run_durations using (run_id)
where finished_at_ms is null and state = 'running'
  and lease_until_ms >= (select now_ms from clock) and sign is not null;

-- This view lists the hanging runs that are worth a message and have had none. A task that is
-- simply slower than its schedule would send one for each run, so the fourth in a row has to take
-- three times as long as the last.
create view untold_hangs as
select run_id, task_key, project_id, duration_ms, sign
from hanging_runs as run cross join tasks as task using (task_key)
where not stop_requested
  and exists (select 1 from task_channels where task_key = run.task_key)
  and not exists (
      select 1 from task_durations
      where task_key = run.task_key and hangs_in_a_row >= 3 and run.duration_ms <= 3 * last_hang_ms
  )
  and not exists (
      select 1 from alerts
      where topic = 'hang' and project_id = task.project_id and subject = cast(run.run_id as text)
  );

-- For note_conditions. Runs of one task that hang side by side share one message.
create view note_hangs (nothing_is_needed) as
select null where false;

-- This view lists the tasks that the setting `misfire` has make up for a missed run. Every trigger
-- says `skip` unless it was told otherwise, so a label marks the tasks that chose to skip.
create view tasks_catching_up as
select task_key
from tasks as head cross join task_revisions using (task_key, revision)
where labels_json ->> '$."cronledger/misfire"' is not 'skip' and 'fire_once' = (
    select value from current_settings where project_id = head.project_id and name = 'misfire'
);

-- This view has one row: how long a message waits for more, how many tasks it names, and how long
-- a missed run counts as a problem.
create view missed_run_limits (pause_ms, most_names, kept_ms) as
values (5000, 20, 7 * 86400000);

-- This view lists the missed tasks that may run, have not been disabled since, and missed a run in
-- the last 7 days.
create view lasting_missed_tasks as
select missed.*, task.project_id
from missed_tasks as missed cross join runnable_tasks as task using (task_key)
where noted_at_ms > (select now_ms - kept_ms from clock, missed_run_limits)
  and not exists (
      select 1 from task_revisions
      where task_key = missed.task_key and revision > missed.task_revision and not enabled
  );

-- This view lists the tasks that have missed a run, and have no other waiting or running.
create view overdue_tasks as
select * from lasting_missed_tasks as missed
where not exists (
    select 1 from runs indexed by live_runs
    where task_key = missed.task_key and finished_at_ms is null
      and coalesce(lease_until_ms >= (select now_ms from clock), true)
);

-- This view shows the overdue tasks with their names.
create view overdue_task_overview as
select
    task_key, missed.project_id, head.task_id, task.name, due_at_ms,
    (select handle from task_handles where task_key = missed.task_key) as handle
from overdue_tasks as missed
cross join tasks as head using (task_key)
cross join task_revisions as task using (task_key, revision);

-- This view lists the Projects whose missed runs are all known. A downtime is settled in many
-- transactions, so until then some trigger is still overdue.
create view projects_with_missed_runs_to_tell as
select project_id
from (
    select project_id, max(noted_at_ms) as last_ms
    from missed_tasks indexed by untold_missed_tasks cross join tasks using (task_key)
    where not is_told group by project_id
) as untold
where last_ms <= (select now_ms - pause_ms from clock, missed_run_limits)
  and not exists (
      select 1 from triggers cross join tasks using (task_key)
      where due_at_ms < last_ms and project_id = untold.project_id
  );

-- This routine queues one message for each such Project. claim_notifications calls it.
create view tell_of_missed_runs (unused) as
select null where false;

-- This routine queues one run of each of these tasks that is still overdue.
create view start_missed_tasks (event_id, subject_id, project_id, target, task_keys_json) as
select null, null, null, null, null where false;

-- This routine forgets that these tasks have missed a run.
create view dismiss_missed_tasks (event_id, subject_id, project_id, target, task_keys_json) as
select null, null, null, null, null where false;

create view ended_runs as
-- This view shows the finished runs. A run is not settled while its trigger's cursor is behind it,
-- as after a clock was put back, or while it is being retried.
select
    run_id, finished_at_ms,
    (select project_id from tasks where task_key = run.task_key) as project_id,
    (cause <> 'schedule' or not exists (
        select 1 from triggers
        where task_key = run.task_key and trigger_no = run.trigger_no
          and cursor_ms < run.scheduled_at_ms
    )) and not exists (select 1 from failures_being_retried where run_id = run.run_id) as is_settled,
    (
        select run_id from runs indexed by runs_of_task
        where task_key = run.task_key and run_id > run.run_id order by run_id limit 1 offset 19
    ) is null as is_among_newest
from runs as run
where finished_at_ms is not null;

-- This view gives each Project the time by which a run must have ended to expire, by its setting.
create view run_expiries as
select project_id, now_ms - cast(value as integer) as ended_by_ms
from current_settings, clock where name = 'log-retention';

create view expire_listed_runs (run_ids_json) as
-- This routine is one step of a scheduler's retention, which leaves each task its newest 20 runs.
select null where false;

create view begin_pruning (event_id, subject_id, project_id) as
-- This routine audits run.prune. Then call prune_listed_runs, in as many transactions as it takes.
select null, null, null where false;

create view prune_listed_runs (event_id, subject_id, run_ids_json) as
-- This routine deletes the listed runs of the event's Project that had ended by its time, while the
-- policy still allows it.
select null, null, null where false;

create view run_queue as
-- This view says what is to be done with each queued run that cannot wait: the oldest, a node's
-- own, and those of a task that is running. The rest of a long queue is not judged at every start.
select
    run.run_id, run.task_key, run.node, task.project_id, task.revision,
    case
        when task.task_key is null then 'cancel'
        when run.task_key not in (select task_key from runs_alive) then 'start'
        else (
            select case
                when overlap = 'allow' then 'start'
                when run.task_key in (select task_key from runs_alive where is_in_doubt) then 'wait'
                else overlap
            end
            from execution_revisions where execution_key = task.execution_key
        )
    end as verdict
from runs as run indexed by live_runs
left join tasks as head using (task_key)
left join task_revisions as task
    on task.task_key = head.task_key and task.revision = head.revision
   and exists (select 1 from startable_runs where run_id = run.run_id)
where run.state = 'queued' and run.finished_at_ms is null
  and coalesce(run.delayed_until_ms, 0) <= (select now_ms from clock) and (
    run.run_id in (
        select run_id from runs indexed by live_runs
        where state = 'queued' and finished_at_ms is null
          and coalesce(delayed_until_ms, 0) <= (select now_ms from clock)
        order by run_id limit 256
    ) or run.node is not null or run.task_key in (
        select task_key from runs where state = 'running' and finished_at_ms is null
    ) or run.run_id in (select run_id from oldest_runs_of_projects)
);

-- This view lists the Projects that have the setting `concurrency`.
create view concurrency_limits as
select project_id, cast(value as integer) as most
from current_settings where name = 'concurrency' and is_set;

create view oldest_runs_of_projects as
-- This view lists the oldest queued runs of each Project, if one has a limit. The long queue of a
-- Project that is at its limit must not hide the runs of the others.
select run_id from (
    select run_id, row_number() over (partition by project_id order by run_id) as place
    from (select 1 from concurrency_limits where (select count(*) from projects) > 1 limit 1)
    cross join runs indexed by live_runs cross join tasks using (task_key)
    where state = 'queued' and finished_at_ms is null
      and coalesce(delayed_until_ms, 0) <= (select now_ms from clock)
)
where place <= 64;

create view lease (lease_until_ms) as
-- This view gives the time at which a lease taken now would end. A node renews it every few
-- seconds. When it ends, the node is taken for dead.
select now_ms + 30000 from clock;

create view start_runs (node, most, shared, by_settings) as
-- This routine settles the queue, and gives the node its own runs and, if it shares the work,
-- anyone's. With by_settings, the node runs no more of a Project's at once than its setting
-- `concurrency`.
select null, null, null, null where false;

create view finish_run (run_id, node, state, reason, exit_code) as
-- This routine records how a run ended, if the run is still this node's.
select null, null, null, null, null where false;

create view stop_run (event_id, subject_id, project_id, run_id) as
-- This routine cancels a queued run. A running one is flagged, for its node to act on.
select null, null, null, null where false;

create view startable_runs as
-- This view lists the runs whose task may start: it is enabled, or was asked for while disabled and
-- has not changed since.
select run.run_id, head.task_key, head.project_id, head.revision, task.execution_key
from runs as run
cross join tasks as head using (task_key)
cross join task_states as task on task.task_key = head.task_key and task.revision = head.revision
where exists (select 1 from runnable_tasks where task_key = head.task_key) or (
    run.audit_key is not null and run.task_revision = head.revision
    and (select status from projects where project_id = head.project_id) = 'active'
    and (select sealed from batches where audit_key = task.audit_key)
    and (select obstacle from task_obstacles where task_key = head.task_key) is null
);

create view stop_tasks (event_id, subject_id, project_id, target, task_keys_json) as
-- This routine does to each live run of these tasks what stop_run does to one.
select null, null, null, null, null where false;

-- This routine refuses a number of retries or a delay, of a task or a setting, that is out of range.
create view check_retries (retries, delay_ms) as
select null, null where false;

-- This view gives each task its number of retries and their delay: its own, or else its Project's.
create view task_retries as
select
    task_key,
    cast(coalesce(nullif(labels_json ->> '$."cronledger/retries"', ''), (
        select value from current_settings where project_id = head.project_id and name = 'retries'
    )) as integer) as retries,
    cast(coalesce(nullif(labels_json ->> '$."cronledger/retry-delay"', ''), (
        select value from current_settings
        where project_id = head.project_id and name = 'retry-delay'
    )) as integer) as retry_delay_ms
from tasks as head cross join task_revisions using (task_key, revision);

-- This view shows the retry that each run gets which is failing at this moment.
create view due_retries as
select
    run_id as after_run_id, task_key, task_revision, audit_key, attempt + 1 as attempt,
    -- The processes of a lost run may live a while longer.
    max(finished_at_ms + retry_delay_ms, coalesce(may_live_until_ms + 1, 0)) as delayed_until_ms
from runs as run cross join task_retries using (task_key)
where finished_at_ms = (select now_ms from clock) and state in failed_states
  and attempt <= retries and not stop_requested
  -- Its other accounts have done their work, and would do it again.
  and coalesce(reason, '') not in ('output_matched', 'pattern_too_slow', 'pattern_not_applied')
  -- Somebody watches a `task run`, and has its exit status.
  and not exists (
      select 1 from audit_events
      where audit_key = run.audit_key and operation = 'task.run' and run.cause = 'manual'
  )
  and exists (select 1 from startable_runs where run_id = run.run_id)
  -- The task's next run is there already.
  and not exists (
      select 1 from runs
      where task_key = run.task_key and state = 'queued' and finished_at_ms is null
        and node is null and cause <> 'retry'
  );

-- This view lists the retries that have not started. A task has one at most.
create view waiting_retries as
select run_id, task_key from runs indexed by live_runs
where state = 'queued' and finished_at_ms is null and cause = 'retry';

-- This view lists the failures whose retry has not ended. They are kept, as they may yet be told.
create view failures_being_retried as
select after_run_id as run_id from runs where finished_at_ms is null and cause = 'retry';

-- This routine ends the delay of a task's waiting retry.
create view hurry_retry (task_key) as
select null where false;

-- This view lists the unfinished runs and queued pulls, with the user or app behind each.
create view open_requests as
select asked.run_id, attempt_id, origin.project_id, origin.subject_id, origin.operation
from (
    select run_id, cast(null as bigint) as attempt_id, audit_key from runs where finished_at_ms is null
    union all
    select null, attempt_id, audit_key from pull_attempts
    where finished_at_ms is null and state = 'queued'
) as asked
left join run_acts as act on act.audit_key = asked.audit_key
-- What a run asks for, it asks for on behalf of whoever started it.
join audit_events as origin
    on origin.audit_key = case when act.audit_key is null then asked.audit_key else act.origin_key end
where origin.subject_id not glob 'run/*';

-- This view lists the open requests that their user or app may no longer make.
create view revoked_requests as
select run_id, attempt_id from open_requests as request join operations as asked using (operation)
where not exists (
    select 1 from current_bindings join role_permissions using (role)
    where project_id = request.project_id and subject_id = request.subject_id
      and permission = asked.permission
) and not exists (
    select 1 from current_apps
    where subject_id = request.subject_id and instr(',' || scopes || ',', ',' || asked.scope || ',')
);

-- This view lists the runs among revoked_requests.
create view revoked_runs as
select run_id from revoked_requests where run_id is not null;

-- This routine does to each of revoked_runs what stop_run does, and cancels revoked pulls.
create view end_revoked_runs (unused) as
select null where false;

create view runs_alive as
-- This view lists the runs whose processes may exist. Once its lease has ended, a run is in doubt.
select task_key, lease_until_ms < now_ms as is_in_doubt from runs, clock
where state = 'running' and finished_at_ms is null
union all
select task_key, true from runs, clock where may_live_until_ms between now_ms and now_ms + 30000
union all
-- After a step that time says nothing, so a lost run gets the whole minute that its node may need.
-- With > 0, and not IS NOT NULL, the planner takes the index lost_runs.
select task_key, true from clock cross join clock_mark cross join runs as lost
-- A step back shows at once, before any node has noted it.
where (now_ms between stepped_at_ms and stepped_at_ms + 60000 or latest_ms > now_ms + 5000)
  and may_live_until_ms > 0
  and not exists (
      select 1 from runs
      where task_key = lost.task_key and run_id > lost.run_id and started_at_ms is not null
  );

create view task_logs as
-- This view shows what the name of a task's logs is made from.
select head.task_key, head.project_id, number, log_name, command as program
from tasks as head
cross join task_numbers using (task_key, project_id)
cross join task_revisions using (task_key, revision)
cross join execution_revisions using (execution_key);

create view run_logs as
-- This view lists the runs that started, each of which has a log on its node.
select
    run_id, task_key, project_id, state, exit_code, node, admitted_at_ms, started_at_ms,
    finished_at_ms
from runs cross join tasks using (task_key) where started_at_ms is not null;

-- This view sorts the states of a run into kinds. It is the one definition of a failure.
create view run_states (state, kind) as
values
    ('queued', 'active'), ('running', 'active'),
    ('succeeded', 'succeeded'),
    ('failed', 'failed'), ('timed_out', 'failed'), ('lost', 'failed'),
    ('cancelled', 'unfinished'), ('skipped', 'unfinished'), ('missed', 'unfinished');

-- This view lists the states that count as a failure.
create view failed_states as
select state from run_states where kind = 'failed';

-- This view lists the subscriptions and Projects that run with no sandbox of their own.
create view trusted_holders as
select project_id, holder from grant_revisions as trust
where kind = 'trust' and is_granted and revision = (
    select max(revision) from grant_revisions
    where project_id = trust.project_id and holder = trust.holder and kind = 'trust' and item = ''
);

-- This view shows every revision of each grant, with who made it and when.
create view grant_history as
select
    project_id, holder, kind, item, revision, is_granted, sealed_name,
    operation = 'grant.set' as is_by_hand, subject_id as created_by,
    occurred_at_ms as created_at_ms
from grant_revisions join attributed_events using (audit_key, project_id);

-- This view shows the newest revision of each grant, whether it gives or withholds.
create view current_grants as
select * from grant_history as given
where revision = (
    select max(revision) from grant_revisions
    where project_id = given.project_id and holder = given.holder and kind = given.kind
      and item = given.item
);

-- This routine appends grants, given as [[holder, kind, item, is granted, sealed name], ...]. It
-- passes over what a person has already set so, and over what has been judged before. What a node
-- grants by itself is told through the channels.
create view put_grants (grants_json) as
select null where false;

-- This routine notes what a run or a new commit asked for, given as [[item, is withheld, sealed
-- name], ...]. A withheld variable that is new to the list is told through the channels, unless a
-- person revoked it.
create view note_asks (project_id, asker, asks_json) as
select null, null, null where false;

-- This view shows what each Project's scripts have asked for.
create view ask_history as
select * from variable_asks;

-- This view has one row: the Project that was created first. Its admins answer for the node.
create view first_project as
select project_id from role_bindings order by audit_key limit 1;

-- This view lists who may let code out of a Project's sandbox.
create view node_admins as
select subject_id from current_bindings join first_project using (project_id)
where (role, 'secret.manage') in (select * from role_permissions);

-- This view gives the folder or the single file, among the scripts, of each revision of each
-- subscription. The name is made from the URL as the panel makes it. A single file whose name
-- another URL had first gets its subscription's id as well.
create view subscription_places as
-- rtrim(text, replace(text, '/', '')) is the text up to its last slash.
with addresses as (
    select
        project_id, subscription_id, revision, audit_key, url, branch, kind is 'file' as is_file,
        rtrim(iif(instr(url, '/'), url, replace(url, ':', '/')), '/') as path
    from subscription_revisions where url is not null
),
halves as (select *, rtrim(path, replace(path, '/', '')) as head from addresses),
names as (
    select
        *, substr(path, length(head) + 1) as name,
        replace(replace(substr(head, 1, length(head) - 1), ':', '/'), '.', '/') as above
    from halves
),
parts as (
    select
        *, substr(above, length(rtrim(above, replace(above, '/', ''))) + 1) as owner,
        length(rtrim(name, replace(name, '.', ''))) - 1 as stem_length
    from names
),
claims as materialized (
    select
        project_id, subscription_id, revision, audit_key, url, is_file,
        iif(
            is_file, 'raw_' || owner || '_' || name,
            owner || '_' || iif(stem_length > 0, substr(name, 1, stem_length), name)
                || coalesce('_' || nullif(branch, ''), '')
        ) as panel_place,
        -- When it was given this URL, or was added again with it.
        case when is_file then (
            select min(audit_key) from subscription_revisions
            where project_id = parts.project_id and subscription_id = parts.subscription_id
              and url = parts.url and revision > (
                  select coalesce(max(revision), 0) from subscription_revisions
                  where project_id = parts.project_id and subscription_id = parts.subscription_id
                    and removed and revision < parts.revision
              )
        ) end as since_key
    from parts where not instr(coalesce(branch, ''), '..')
)
select
    project_id, subscription_id, revision, audit_key, is_file, panel_place,
    case when is_file and exists (
        select 1 from claims as other
        where project_id = claim.project_id and panel_place = claim.panel_place
          and subscription_id <> claim.subscription_id and url <> claim.url
          and (audit_key, subscription_id) < (claim.since_key, claim.subscription_id)
    ) and not exists (
        -- One that has pulled under the panel's name, as every one did in 0.2.0, keeps it.
        select 1 from subscription_scripts join pulls using (project_id, subscription_id)
        where project_id = claim.project_id and subscription_id = claim.subscription_id
          and script = panel_place and pull_no = last_pull_no and pulls.audit_key > since_key
    ) then 'raw_' || subscription_id || substr(panel_place, 4) else panel_place end as place,
    not exists (
        select 1 from subscription_revisions
        where project_id = claim.project_id and subscription_id = claim.subscription_id
          and revision > claim.revision
    ) as is_newest
from claims as claim;

-- This view gives each place its sandbox. A folder has that of the first subscription that had it,
-- which brings along the sandbox of its own first folder. That stays so when it moves or is
-- removed, since files may stay. A single file goes to the first subscription that still has it.
create view sandbox_places as
with claims as materialized (select * from subscription_places),
holders as materialized (
    select * from (
        select *, row_number() over (
            partition by project_id, place
            order by is_file and not is_there, audit_key, subscription_id
        ) as turn
        from (
            select *, count(*) filter (where is_newest)
                over (partition by project_id, place, subscription_id) > 0 as is_there
            from claims
        ) as judged
    ) as ranked
    where turn = 1
)
select project_id, place, is_file, 'subscription/' || coalesce((
    select first.subscription_id from claims join holders as first using (project_id, place)
    where project_id = holder.project_id and claims.subscription_id = holder.subscription_id
      and not claims.is_file and not holder.is_file
    order by claims.revision limit 1
), subscription_id) as sandbox
from holders as holder;

-- This view gives each subscription its sandbox. Two that pull into one folder share it.
create view subscription_sandboxes as
select project_id, subscription_id, sandbox, place
from subscription_heads
join subscription_places using (project_id, subscription_id, revision)
join sandbox_places using (project_id, place);

-- This view lists the Projects whose own tasks run in a sandbox.
create view sandboxed_projects as
select project_id from projects
where project_id not in (select project_id from first_project)
  and (project_id, 'project') not in (select project_id, holder from trusted_holders);

-- This view gives each execution's line and work folder as words between spaces, with a word ending
-- after each slash.
create view execution_words as
select execution_key, line glob '*[;&|<>`$(' || char(10) || ']*' as needs_a_shell, replace(
    replace(replace(replace(replace(replace(replace(replace(replace(replace(replace(replace(
        ' ' || line || ' ' || coalesce(work_dir || '/', ''),
    '''', ' '), '"', ' '), ';', ' '), '&', ' '), '|', ' '), '(', ' '), ')', ' '), '<', ' '),
    '`', ' '), char(9), ' '), char(10), ' '), '/', '/ '
) as words
from execution_revisions join execution_lines using (execution_key);

-- This view gives each revision of a task the sandbox whose place its line or its work folder
-- names, or null.
create view task_folders as
select task_key, revision, (
    select sandbox
    from (
        select
            sandbox, place, is_file, ' ' || replace(place, '/', '/ ') as word,
            -- In the owner's line of several commands, each `task` finds its script's sandbox.
            case when needs_a_shell and sandbox not in (
                select 'subscription/' || subscription_id from task_subscriptions
                where task_key = task.task_key and subscription_id is not null
            ) then replace(words, ' task ' || place, ' ') else words end as words
        from execution_words, sandbox_places
        where execution_key = task.execution_key and project_id = task.project_id
          -- `ql` works only outside. The node shuts in what such a line runs after it.
          and words not like ' task ql %' and words not like ' ql %'
    ) as candidates
    where instr(words, word || '/') > 0
       or instr(words, word || ' ') > 0 and (is_file or words like '% cd %')
       -- Its checkout: the folder itself in $dir_repo, or the file in $dir_raw, with no raw_.
       or instr(replace(words, '}', ''), 'repo/' || word || ' ') > 0
       or is_file and instr(words, 'raw') > 0 and instr(words, ' ' || substr(place, 5) || ' ') > 0
    order by length(place) desc, place limit 1
) as sandbox
from task_revisions as task;

-- This view gives each revision of a task the sandbox that it would run in now, or null.
create view task_sandboxes as
select task_key, revision, project_id, coalesce(
    (
        select sandbox from (
            select case
                when label = 'none' then null
                when label like 'subscription/%' then label
                else coalesce(
                    (
                        select sandbox from task_folders
                        where task_key = task.task_key and revision = task.revision
                    ),
                    (
                        select 'task/' || number from task_numbers
                        where task_key = task.task_key and label is not null
                    )
                )
            end as sandbox
            limit 1  -- so that it is worked out once
        ) as chosen
        where (task.project_id, sandbox) not in (select project_id, holder from trusted_holders)
    ),
    (select 'project' from sandboxed_projects where project_id = task.project_id)
) as sandbox
from (select *, labels_json ->> '$."cronledger/sandbox"' as label from task_revisions) as task;

-- This view gives each task's sandbox, or null.
create view current_task_sandboxes as
select project_id, task_key, sandbox
from tasks cross join task_sandboxes using (task_key, revision, project_id);

-- This view lists the places of each Project's sandboxes, and how each stands.
create view sandbox_overview as
select *, exists (
    select 1 from pull_attempts
    where project_id = box.project_id and 'subscription/' || subscription_id = box.sandbox
      and finished_at_ms is null and state = 'running'
) as is_being_pulled,
(project_id, sandbox) in (select project_id, holder from trusted_holders) as is_trusted
from sandbox_places as box;

-- This view tells a node how to shut in each Project's scripts, and which secret has the key of its
-- grants.
create view project_sandboxes as
select
    project_id, project_id in (select project_id from sandboxed_projects) as is_sandboxed,
    (select project_id from first_project) as first_project_id,
    (
        select secret_ref from current_secrets
        where project_id = project.project_id and kind = 'grant'
    ) as key_ref,
    (select secret_ref from current_environments where project_id = project.project_id) as envs_ref,
    project_id in (select project_id from channels) as has_a_channel
from projects as project;

-- This view lists the runs and apps that see only the variables of one holder of grants.
create view narrow_subjects as
select subject_id, project_id, sandbox as holder from run_subjects where sandbox <> 'project'
union all
select subject_id, project_id, 'app/' || client_id from current_apps as app
where exists (
    select 1 from grant_revisions
    where project_id = app.project_id and holder = 'app/' || app.client_id
);

-- This view has a row if the newest write is a sandboxed script's, with its sandbox.
create view writing_sandbox as
select audit_key, operation, sandbox
from current_authority cross join run_subjects using (subject_id) where sandbox <> 'project';

-- This routine refuses a sandboxed script for a revision of another sandbox's task. Its callers
-- share it, since SQLite would spend milliseconds on task_sandboxes for each trigger that names it.
create view require_own_revision (task_key, revision, is_a_follower) as
select null, null, null where false;

-- This routine refuses a sandboxed script that starts or stops a task of another sandbox.
create view require_own_tasks (task_keys_json) as
select null where false;

-- This routine refuses an allowed event in a sandboxed Project, unless its subject is an admin of
-- the first Project too. It guards what runs, or reads, with the node's own rights.
create view require_a_node_admin (unused) as
select null where false;

-- This view lists the scopes that a sandboxed script keeps, of those in the setting script-scopes.
-- A task's sandbox has the files that its line names, so it may edit no task.
create view sandbox_scopes (scope, sandboxes) as
values ('envs', '%'), ('envs-write', '%'), ('system', '%'), ('crons', 'subscription/%');

-- This view lists the runs of scripts that ended, or were lost, over 30 days ago.
create view expired_script_runs as
select project_id, audit_key
from script_runs join audit_events using (audit_key, project_id), clock, script_limits
where occurred_at_ms < now_ms - kept_ms and lease_until_ms < now_ms - kept_ms;

-- This view lists the subscriptions' folders and single files in which the script of each run lies.
create view script_run_places as
select run.audit_key, subscription_id, place
from script_runs as run join subscription_places using (project_id)
where substr(path || '/', 1, length(place) + 1) = place || '/';

-- This view gives each run of a script the sandbox that a task of that script would run in now, or
-- null.
create view script_run_sandboxes as
select audit_key, coalesce(
    (
        select sandbox from sandbox_places
        where project_id = run.project_id
          and place in (select place from script_run_places where audit_key = run.audit_key)
          and (project_id, sandbox) not in (select project_id, holder from trusted_holders)
        order by length(place) desc limit 1
    ),
    (
        select sandbox from current_task_sandboxes
        where task_key = run.task_key and project_id = run.project_id
    ),
    (select 'project' from sandboxed_projects where project_id = run.project_id)
) as sandbox
from script_runs as run;

-- This view shows the runs of scripts. One whose lease has ended is lost.
create view script_run_overview as
select
    audit_key as id, 0 as run_id, project_id, path, sandbox, node, stop_requested,
    run.reason, exit_code,
    case when state = 'running' and lease_until_ms < now_ms then 'lost' else state end as state,
    subject_id as started_by, started_at_ms as admitted_at_ms, started_at_ms, finished_at_ms
from script_runs as run join audit_events using (audit_key, project_id), clock;

-- This view lists the unfinished runs of scripts whose starter may no longer write code.
create view revoked_script_runs as
select audit_key from script_runs join audit_events as event using (audit_key, project_id)
where finished_at_ms is null and not exists (
    select 1 from current_bindings join role_permissions using (role)
    where project_id = event.project_id and subject_id = event.subject_id
      and permission = 'code.write'
);

-- This routine audits a run of a script, which a node then claims.
create view begin_script_run (event_id, subject_id, project_id, target, path, task_key) as
select null, null, null, null, null, null where false;

-- This routine gives a script's run to the first node that asks.
create view claim_script_run (id, node) as
select null, null where false;

-- This routine extends the lease of the node's run of a script.
create view renew_script_run (node) as
select null where false;

-- This routine records how the node's run of a script ended.
create view finish_script_run (node, state, reason, exit_code) as
select null, null, null, null where false;

-- This routine flags a script's run, for its node to stop.
create view stop_script_run (event_id, subject_id, project_id, target, id) as
select null, null, null, null, null where false;

-- This routine appends what an edit has become. The three triggers below call it.
create view note_script_edit (project_id, path) as
select null, null where false;

-- This view is a part of store_faults. A monitor reads that, so no item names a script.
create view script_faults (fault, item) as
with every_version as not materialized (
    select project_id, path, version, origin from script_versions
    union all
    select project_id, path, version, origin from dropped_script_versions
)
-- As in expired_script_versions, at the time of the dropping. An event is dated a moment before
-- its statements read the clock, so an hour is taken off the time that a version is kept.
select 'script_version_dropped_early', coalesce(written.event_id, gone.project_id)
from dropped_script_versions as gone
left join audit_events as written on written.audit_key = gone.audit_key
left join audit_events as dropping on dropping.audit_key = gone.dropping_key
where (
    dropping.operation in ('script.write', 'script.replace', 'script.keep')
    and written.occurred_at_ms < dropping.occurred_at_ms
        - (select kept_ms - 3600000 from script_limits)
    and (
        select iif(origin = 'run', most_run_versions, most_versions) from script_limits
    ) <= (select count(*) from (
        select 1 from every_version
        where project_id = gone.project_id and path = gone.path and version > gone.version
          and (origin = 'run') = (gone.origin = 'run')
        limit (select most_versions from script_limits)
    ))
) is not true
union all
select 'script_edit_differs', project_id
from script_edits as edit
where state in ('kept', 'outdated') and not exists (
    select 1 from script_versions
    where digest = edit.digest and project_id = edit.project_id and path = edit.path
)
union all
select 'script_edit_differs', project_id
from (
    select project_id, path from script_edits union select project_id, path from script_edit_revisions
) as touched
where (
    select subscription_id, state, digest, upstream from script_edits
    where project_id = touched.project_id and path = touched.path
) is not (
    select subscription_id, state, digest, upstream from script_edit_revisions
    where project_id = touched.project_id and path = touched.path order by revision desc limit 1
);

-- This view shows the current authority, if it is to change scripts.
create view script_authority as
select * from current_authority
where operation in ('script.write', 'script.replace', 'script.keep');

-- This view has one row: how long the versions and the runs of a script are kept, how many versions
-- outlast that, how many of those that were written during runs do, and how long a replaced text
-- counts as news.
create view script_limits (kept_ms, most_versions, most_run_versions, news_ms) as
values (30 * cast(86400000 as bigint), 50, 3, 7 * 86400000);

-- This view lists the versions that need not be kept: those that are over 30 days old, and
-- not among a script's newest 50, or its newest 3 that were written during runs. Both texts of a
-- kept edit stay.
create view expired_script_versions as
select project_id, path, version, digest from script_versions as kept
where (select occurred_at_ms from audit_events where audit_key = kept.audit_key)
    < (select now_ms - kept_ms from clock, script_limits)
and (
    select iif(origin = 'run', most_run_versions, most_versions) from script_limits
) <= (select count(*) from (
    select 1 from script_versions
    where project_id = kept.project_id and path = kept.path and version > kept.version
      and (origin = 'run') = (kept.origin = 'run')
    limit (select most_versions from script_limits)
) as newer)
and not exists (
    select 1 from script_edits
    where project_id = kept.project_id and path = kept.path and kept.digest in (digest, upstream)
      and state in ('kept', 'outdated') and not exists (
          select 1 from script_versions
          where digest = kept.digest and project_id = kept.project_id and path = kept.path
            and version > kept.version
      )
);

-- This view lists the expired versions of the scripts that are being changed.
create view leaving_script_versions as
select * from expired_script_versions
where (project_id, path) in (
    select project_id, path from script_versions
    where audit_key = (select audit_key from script_authority)
);

-- This view lists the texts that no version needs once finish_script_change is called.
create view spent_script_texts as
select distinct project_id, digest from leaving_script_versions as leaving
where digest is not null and not exists (
    select 1 from script_versions
    where digest = leaving.digest and project_id = leaving.project_id
      and (path, version) not in (select path, version from leaving_script_versions)
);

-- This view shows each version of each script, with who kept it and when.
create view script_version_history as
select
    project_id, path, version, origin, digest, size, subject_id as kept_by,
    occurred_at_ms as kept_at_ms, coalesce(written_at_ms, occurred_at_ms) as written_at_ms
from script_versions join attributed_events using (audit_key, project_id);

-- This view lists the paths that subscriptions write: the files that each has pulled, or
-- before its first pull its whole place.
create view script_claims as
select project_id, subscription_id, path, digest, false as is_folder
from subscription_heads join pulled_files using (project_id, subscription_id)
union all
select project_id, subscription_id, place, null, not is_file
from subscription_heads as head
join subscription_places using (project_id, subscription_id, revision)
where not exists (
    select 1 from pulls where project_id = head.project_id and subscription_id = head.subscription_id
);

-- This view shows the edits of the subscriptions that are not removed. One that a pull
-- replaced is shown for 7 days.
create view living_script_edits as
select edit.*, occurred_at_ms as changed_at_ms
from script_edits as edit
join audit_events using (audit_key, project_id)
where (project_id, subscription_id) in (select project_id, subscription_id from subscription_heads)
  and (state <> 'replaced' or occurred_at_ms > (select now_ms - news_ms from clock, script_limits));

-- This view gives each edit its new path, while a pull is moving its file.
create view moving_script_edits as
select
    project_id, subscription_id, state, digest,
    new_path || substr(path, length(old_path) + 1) as path
from pull_move_history join script_edits using (project_id, subscription_id)
where is_pending
  and (path = old_path or is_folder and substr(path, 1, length(old_path) + 1) = old_path || '/');

-- This view shows when each run was going, with the subscription of its task or its script.
create view script_run_times as
select
    task.project_id, task.subscription_id, sandbox, started_at_ms,
    coalesce(finished_at_ms, lease_until_ms) as ended_at_ms
from runs join task_subscriptions as task using (task_key)
where started_at_ms is not null
union all
select project_id, (
    select min(subscription_id) from script_run_places where audit_key = run.audit_key
), sandbox, started_at_ms, coalesce(finished_at_ms, lease_until_ms)
from script_runs as run;

-- This view lists what the current change has to tell. A file that changed during a run is told
-- unless that also happened in the last week.
create view script_news as
select
    project_id, subscription_id, path,
    case state when 'outdated' then 'edit_outdated' else 'edit_replaced' end as kind
from script_authority join script_edits using (project_id, audit_key) where is_news
union
select project_id, cast(target as bigint), path, 'edit_replaced'
from script_authority join script_versions as kept using (project_id, audit_key)
where operation <> 'script.write' and (
    origin = 'found' and not exists (
        select 1 from script_edits
        where project_id = kept.project_id and path = kept.path and state in ('kept', 'outdated')
    )
    or origin = 'run' and not exists (
        select 1 from script_versions join audit_events using (audit_key, project_id)
        where project_id = kept.project_id and path = kept.path and version < kept.version
          and origin = 'run' and occurred_at_ms > (select now_ms - news_ms from clock, script_limits)
    )
);

-- This routine adds a version, unless the script's newest one has that text.
create view put_script_version (path, origin, digest, size, written_at_ms) as
select null, null, null, null, null where false;

-- This routine sets the state of an edit. With no state it forgets the edit.
create view put_script_edit (path, subscription_id, state, digest, upstream) as
select null, null, null, null, null where false;

-- This routine tells the channels of what a pull met, and drops the expired versions.
create view finish_script_change (nothing_given) as
select null where false;

-- This routine audits a change to a file. The caller changes the file, if that is allowed, and then
-- commits.
create view record_file_change (event_id, subject_id, project_id, operation, path) as
select null, null, null, null, null where false;

-- This view splits each listed name into its package and the rest. Python's packages are compared
-- as PEP 503 has it. A URL, a path or a system package is a package of its own.
create view library_entries as
select
    project_id, kind, name, revision, audit_key,
    case
        when not is_plain then name
        when kind = 'node' then head
        else replace(replace(replace(replace(
            replace(lower(head), '_', '-'), '.', '-'), '-', '<>'), '><', ''), '<>', '-')
    end as package,
    iif(is_plain, rest, '') as version
from (
    select
        *, substr(name, 1, length(name) - length(rest)) as head,
        kind <> 'system' and rest <> name and name not glob '[.]*' and name not glob 'git@*:*'
            and rest || '@' glob iif(kind = 'node', '@*', '[[<>=~!@]*') as is_plain
    from (
        select library.*, ltrim(
            iif(kind = 'node' and name glob '@*/*', substr(name, instr(name, '/') + 1), name),
            (select characters from package_alphabet)
        ) as rest
        from library_revisions as library
        where is_listed and revision = (
            select max(revision) from library_revisions
            where project_id = library.project_id and kind = library.kind and name = library.name
        )
    )
);

-- This view has one row: the characters of a package's name.
create view package_alphabet (characters) as
values ('abcdefghijklmnopqrstuvwxyz-0123456789._ABCDEFGHIJKLMNOPQRSTUVWXYZ');

-- This view has one name for each package. Release 0.2.0 could list several: of those it takes the
-- newest that has a version.
create view listed_packages as
select project_id, kind, name, revision, audit_key, package, version
from (
    select *, row_number() over (
        partition by project_id, kind, package order by version = '', audit_key desc, name desc
    ) as turn
    from library_entries
)
where turn = 1;

-- This view shows the libraries that are on each Project's list now.
create view current_libraries as
select
    project_id, kind, name, revision, subject_id as created_by, occurred_at_ms as created_at_ms,
    package
from listed_packages join audit_events using (audit_key, project_id);

-- This routine writes one event, and a revision of each of these names under it.
create view revise_libraries (event_id, subject_id, project_id, operation, libraries_json) as
select null, null, null, null, null where false;

-- This routine adds or removes libraries, given as [[kind, name], ...]. A name with no version
-- means whichever is listed. Another version replaces that, which is first removed under an event
-- of its own.
create view put_libraries (event_id, subject_id, project_id, operation, libraries_json) as
select null, null, null, null, null where false;

-- This routine audits an installation, which runs other people's code. It takes the place of one
-- that was ordered.
create view begin_library_install (event_id, subject_id, project_id) as
select null, null, null where false;

-- This view lists the Projects whose extra.sh a node runs when it starts, with the Envs for it.
create view projects_with_extra as
select project_id, envs.secret_ref
from current_secrets join current_environments as envs using (project_id)
where kind = 'hook' and name = 'extra.sh'
  and project_id in (select project_id from projects where status = 'active');

-- This routine refuses all but http or https, a host, a port and a plain path. It goes into every
-- notification and into the setting's history, so it has no place for a login or a token.
create view check_url (url) as
select null where false;

-- This view lists the settings and their kinds. A duration is in ms, a size is in bytes, and commas
-- join a list.
create view known_settings (name, kind, default_value, meaning) as
values
    ('timezone', 'timezone', null, 'Of new schedules, of tasks'' clocks and of tables.'),
    ('language', 'language', 'en', 'Of notifications: en or zh.'),
    ('console-url', 'url', null, 'For links in notifications, such as http://192.168.1.2:5700.'),
    ('daily-summary', 'time', null, 'When to send the day''s counts, such as 21:00.'),
    ('time-limit', 'duration', null, 'For a task with no -m, unless it is an adopted .sh.'),
    ('log-limit', 'size', '10485760', 'For a run''s log, whose start and end are kept.'),
    ('log-retention', 'retention', '2592000000', 'How long finished runs and their logs are kept.'),
    ('concurrency', 'count', null, 'How many tasks run at once.'),
    ('fail-on', 'pattern', null, 'A run fails if it prints a line that matches this.'),
    ('misfire', 'misfire', 'skip', 'For a run that fell due in downtime: skip or fire_once.'),
    ('random-delay', 'duration', null, 'The longest wait of a scheduled script.'),
    ('random-delay-extensions', 'words', null, 'Only these scripts wait, such as js,py.'),
    ('random-delay-ignored-minutes', 'minutes', null, 'No wait at these minutes, such as 0,30.'),
    ('retries', 'retries', '0', 'How often a failed run is tried again, 10 at most.'),
    ('retry-delay', 'delay', '60000', 'The wait before a retry. A pull''s doubles each time.'),
    ('default-schedule', 'schedule', null, 'For a pulled script that names none.'),
    ('pull-extensions', 'words', 'js,py', 'The files that a pull takes.'),
    ('pull-adds-tasks', 'switch', 'true', 'Whether a new script gets a task.'),
    ('pull-archives-tasks', 'switch', 'true', 'Whether a vanished script loses its task.'),
    ('pull-time-limit', 'duration', '600000', 'For a pull, with its hooks.'),
    ('pull-retries', 'retries', '3', 'How often a pull is tried again if the network fails.'),
    ('pull-proxy', 'proxy', null, 'For a subscription with none, such as 127.0.0.1:7890.'),
    ('ssh-key', 'key', null, 'The private key of SSH subscriptions with none.'),
    ('node-mirror', 'mirror', null, 'For npm, such as https://registry.npmmirror.com.'),
    ('python-mirror', 'mirror', null, 'For pip, such as https://mirrors.aliyun.com/pypi/simple.'),
    ('library-proxy', 'proxy', null, 'For npm and pip, such as socks5://127.0.0.1:1080.'),
    ('script-scopes', 'scopes', 'envs,system', 'What the token of a run may do.');

-- This view lists the settings that decide what code runs. Only these may have a secret.
create view code_settings as
select name, kind from known_settings where kind in ('mirror', 'proxy', 'key');

-- This view lists the secrets that the open change set has written, each with its setting.
create view new_setting_secrets as
select setting.name as setting, secret.name as secret_name
from open_batch as batch
cross join code_settings as setting
cross join secret_revisions as secret
    on secret.project_id = batch.project_id and secret.kind = 'setting'
   and secret.name = setting.name || '/' || batch.audit_key;

-- This view has one row for each Project and setting, at revision 0 while it has never been set.
create view current_settings as
select
    project.project_id, known.name, known.kind, coalesce(own.value, known.default_value) as value,
    own.value is not null as is_set, coalesce(own.revision, 0) as revision, known.meaning,
    own.secret_name
from projects as project
cross join known_settings as known
left join setting_revisions as own
    on own.project_id = project.project_id and own.name = known.name and own.revision = (
        select max(revision) from setting_revisions as line
        where project_id = project.project_id and name = known.name
          and (select sealed from batches where audit_key = line.audit_key)
    );

-- This routine sets a setting in the open change set. A null value unsets, and what is so already
-- is not written again. after_revision is the one that the caller read, or null if a newer one is
-- no conflict. For a value with a login, or for a key, call put_secret first.
create view put_setting (name, value, after_revision) as
select null, null, null where false;

-- This view shows every revision of each setting, with who made it and when.
create view setting_history as
select
    project_id, name, revision, value, subject_id as created_by,
    min(occurred_at_ms) over (partition by project_id, name order by revision desc) as created_at_ms,
    secret_name
from setting_revisions as setting join audit_events using (audit_key, project_id)
where (select sealed from batches where audit_key = setting.audit_key);

-- This view gives each Project's zone: the setting, else the zone that its first schedule began
-- with, else that of the panel's image.
create view project_timezones as
select project_id, coalesce(value, (
    select timezone
    from task_numbers cross join trigger_revisions using (task_key)
    where project_id = setting.project_id and revision = 1 and timezone is not null
    order by number limit 1
), 'Asia/Shanghai') as timezone
from current_settings as setting where name = 'timezone';

-- This view shows each subscription's newest attempt that ended by itself.
create view last_attempts as
select * from pull_attempts as attempt
where attempt_id = (
    select max(attempt_id) from pull_attempts
    where project_id = attempt.project_id and subscription_id = attempt.subscription_id
      and finished_at_ms is not null and state <> 'cancelled'
);

-- This routine starts or stops pulls. subscription.start queues an attempt for any `serve`, and
-- subscription.stop ends those that live.
create view request_pulls (event_id, subject_id, project_id, operation, ids_json) as
select null, null, null, null, null where false;

-- This routine takes a subscription's one attempt for a node. With after_attempt_id, it does
-- nothing if another node has begun one since.
create view begin_pull (project_id, subscription_id, node, after_attempt_id, may_be_retried) as
select null, null, null, null, null where false;

-- This routine ends a node's one attempt. Whoever finds the node dead may end it too.
create view finish_pull (node, state, commit_id, error) as
select null, null, null, null where false;

-- This view has what a node needs to tell when each subscription is due. An attempt that was cut
-- off is made again, once.
create view pull_schedules as
select
    head.project_id, head.subscription_id,
    iif(is_pulled and enabled, schedule, null) as schedule,
    (select timezone from project_timezones where project_id = head.project_id) as timezone,
    coalesce(newest.attempt_id, 0) as attempt_id,
    coalesce(newest.started_at_ms, head.created_at_ms) as since_ms,
    iif(newest.state = 'running', newest.lease_until_ms, null) as lease_until_ms,
    exists (
        select 1 from pull_attempts
        where project_id = head.project_id and subscription_id = head.subscription_id
          and state = 'queued'
          -- A clock that has gone back ends a retry's wait.
          and (retry_at_ms is null
              or (select now_ms from clock) not between newest.started_at_ms and retry_at_ms - 1)
    ) or is_pulled and enabled and newest.error is 'pull_was_cut_off' and (
        select error from pull_attempts
        where project_id = head.project_id and subscription_id = head.subscription_id
          and attempt_id < newest.attempt_id
        order by attempt_id desc limit 1
    ) is not 'pull_was_cut_off' as is_wanted,
    (select secret_ref from current_environments where project_id = head.project_id) as envs_ref,
    (
        select retry_at_ms from pull_attempts
        where project_id = head.project_id and subscription_id = head.subscription_id
          and state = 'queued'
    ) as retry_at_ms
from subscription_heads as head
left join pull_attempts as newest on newest.attempt_id = (
    select max(attempt_id) from pull_attempts
    where project_id = head.project_id and subscription_id = head.subscription_id
      and started_at_ms is not null
)
where head.project_id in (select project_id from projects where status = 'active');

-- This view gives each folder or single file of a subscription the commit that its checkout must
-- have: that of the newest pull there. A pull is unfinished until an attempt has ended with its
-- files in place. A removed subscription counts only where no other has pulled.
create view checkouts as
select
    project_id, place, is_file, subscription_id, commit_id, is_unfinished, is_being_pulled,
    is_removed
from (
    select *, row_number() over (
        partition by project_id, place order by is_removed, audit_key desc
    ) as turn
    from (
        select
            project_id, subscription_id, commit_id, pull.audit_key, folder = '' as is_file,
            coalesce(nullif(folder, ''), (
                select min(script) from subscription_scripts
                where project_id = pull.project_id and subscription_id = pull.subscription_id
                  and last_pull_no = pull.pull_no
            )) as place,
            -- Only while the attempt that made the pull is still among those that are kept.
            coalesce((
                select min(started_at_ms) <= occurred_at_ms
                    and coalesce(max(pull_no), 0) < pull.pull_no
                from pull_attempts
                where project_id = pull.project_id and subscription_id = pull.subscription_id
            ), false) as is_unfinished,
            exists (
                select 1 from pull_attempts, clock
                where project_id = pull.project_id and subscription_id = pull.subscription_id
                  and state = 'running' and now_ms between started_at_ms and lease_until_ms
            ) as is_being_pulled,
            exists (
                select 1 from subscription_revisions
                where project_id = pull.project_id and subscription_id = pull.subscription_id
                  and removed and audit_key > pull.audit_key
            ) as is_removed
        from last_pulls as pull join audit_events using (audit_key, project_id)
    ) as pulled
) as ranked
where turn = 1;

-- This view has a row if the open pull puts its subscription's folder or single file under another
-- name than it had.
create view place_moves_due as
select audit_key, old_path, new_path, is_folder, exists (
    select 1 from subscription_places
    where project_id = moved.project_id and subscription_id <> moved.subscription_id
      and place = old_path and is_newest
) as is_shared
from (
    select
        audit_key, project_id, subscription_id, folder <> '' as is_folder,
        coalesce(nullif(folder, ''), (
            select min(script) from subscription_scripts
            where project_id = pull.project_id and subscription_id = pull.subscription_id
              and last_pull_no = pull.pull_no
        )) as new_path,
        case
            when pull_no > 1 then (
                select case when pull.folder <> '' then nullif(folder, '') when folder = '' then (
                    select min(script) from subscription_scripts
                    where project_id = pull.project_id and subscription_id = pull.subscription_id
                      and last_pull_no = pull.pull_no - 1
                ) end
                from pulls
                where project_id = pull.project_id and subscription_id = pull.subscription_id
                  and pull_no = pull.pull_no - 1
            )
            -- Before its first pull, an adopted one has its files where the panel put them.
            else (
                select panel_place from subscription_places join legacy_adoptions using (audit_key)
                where subscription_places.project_id = pull.project_id
                  and subscription_id = pull.subscription_id and is_file = (pull.folder = '')
            )
        end as old_path
    from open_pull as pull
) as moved
where old_path <> new_path;

-- This view shows each task of the open pull's Project, with the script that it has after the
-- moves.
create view pull_tasks as
with pull as materialized (
    select
        audit_key, project_id, subscription_id, pull_no, folder,
        (select old_path from pull_moves where audit_key = pull.audit_key and is_folder)
            as old_folder,
        exists (select 1 from pull_moves where audit_key = pull.audit_key and is_shared)
            as is_shared
    from open_pull as pull
),
found as materialized (
    select
        task.*, audit_key, pull.subscription_id as puller_id, pull_no, folder, old_folder,
        (task.subscription_id = pull.subscription_id) is true as is_ours,
        -- The owner's own tasks go along, unless what they name stays for another subscription.
        coalesce(task.subscription_id = pull.subscription_id, not is_shared) as follows
    from pull cross join task_scripts as task using (project_id)
),
placed as (
    select
        *,
        case when follows and instr(script, old_folder || '/') = 1
            then folder || substr(script, length(old_folder) + 1) else script end as script_there,
        case when follows and instr(linked_script, old_folder || '/') = 1
            then folder || substr(linked_script, length(old_folder) + 1) else linked_script
        end as linked_there
    from found
)
select
    audit_key, project_id, puller_id, pull_no, folder, old_folder, task_key, task_id,
    subscription_id, is_ours, follows, archived, is_retired, kind, spec_json,
    script as old_script, linked_script as old_linked_script,
    coalesce((
        select new_path from pull_moves
        where follows and audit_key = placed.audit_key and old_path = script_there
    ), script_there) as script,
    coalesce((
        select new_path from pull_moves
        where follows and audit_key = placed.audit_key and old_path = linked_there
    ), linked_there) as linked_script,
    case when follows and old_folder is not null
        then replace(words, ' ' || old_folder || '/', ' ' || folder || '/') else words end as words,
    kind = 'shell' or words <> '[]' as has_words
from placed;

-- This view lists what a rename may be between: the scripts that have gone and have a task, and
-- those that are there and have none.
create view unmatched_scripts as
with pull as materialized (
    select
        project_id, subscription_id, pull_no, folder,
        (select old_path from pull_moves where audit_key = pull.audit_key and is_folder)
            as old_folder
    from open_pull as pull
    -- With the same commit, only the filters can have changed.
    where folder <> '' and commit_id <> (
        select commit_id from pulls
        where project_id = pull.project_id and subscription_id = pull.subscription_id
          and pull_no = pull.pull_no - 1
    ) and exists (
        select 1 from subscription_scripts
        where project_id = pull.project_id and subscription_id = pull.subscription_id
          and last_pull_no < pull.pull_no
    )
),
task as materialized (select * from pull_tasks where is_ours or not is_retired),
line as materialized (
    select script, linked_script, words from task
    where has_words and (is_ours or instr(words, folder) > 0)
),
listed as (
    select *, row_number() over (partition by path order by last_pull_no desc) as turn from (
        select
            listed.*, pull_no,
            case when last_pull_no < pull_no and instr(script, old_folder || '/') = 1
                then folder || substr(script, length(old_folder) + 1) else script end as path
        from pull cross join subscription_scripts as listed using (project_id, subscription_id)
    ) as placed
),
judged as (
    select
        project_id, subscription_id, script, path, name, last_pull_no = pull_no as is_new,
        last_pull_no = pull_no - 1 as has_just_gone,
        substr(script, length(script) - length(name)) <> '/' || name as is_named,
        path in (select script from task)
            or path in (select linked_script from task where is_ours and linked_script is not null)
            as has_a_task
    from listed where turn = 1
)
select * from (
    select *, exists (
        select 1 from line
        where path in (line.script, linked_script) or instr(words, ' ' || path || ' ') > 0
    ) as is_in_a_line
    from judged where not (is_new and has_a_task)
) as loose
where case
    when is_new then not is_in_a_line
    -- A script that went earlier and still runs is the owner's by now.
    else (has_a_task or is_in_a_line)
        and (has_just_gone or path not in (select script from task where not archived))
end;

-- This routine records the open pull's moves. A renamed script is known by the name in its header,
-- by git's measure of likeness, or by its digest.
create view find_moves (scripts_json) as
select null where false;

-- This view shows the next revision of each task whose paths or schedule the open pull changes.
create view tasks_to_move as
with recursive task as materialized (
    select
        pull.audit_key, task.task_key, task.revision, task.project_id, task.task_id, task.name,
        task.enabled, task.labels_json, recipe_key, spec_json, change, script, schedule_from, folder,
        kind = 'shell' or args_json <> '[]' or work_dir is not null as has_words,
        (select old_path from pull_moves where audit_key = pull.audit_key and is_folder)
            as old_folder
    from open_pull as pull
    cross join pull_changes as planned using (audit_key)
    cross join tasks as head using (project_id, task_id)
    cross join task_revisions as task on task.task_key = head.task_key and task.revision = (
        select max(revision) from task_revisions
        where task_key = head.task_key and audit_key <> pull.audit_key
    )
    cross join execution_revisions using (execution_key)
    where change <> 'add' and schedule_from is not null or change in ('archive', 'restore', 'move')
      and exists (select 1 from pull_moves where audit_key = pull.audit_key)
),
renamed as materialized (
    select *, substr(old_path, length(folder) + iif(folder = '', 1, 2)) as old_name from (
        select task.*, old_path, new_path
        from task cross join pull_moves using (audit_key) where not has_words and new_path = script
        union all
        select task.*, old_path, new_path
        from task cross join pull_moves using (audit_key) where has_words and not is_folder
    )
    where instr(spec_json, old_name)
),
replacement as materialized (
    select *, row_number() over (partition by task_key order by turn, old_path) as step from (
        select task_key, 1 as turn, old_folder as old_path, folder as new_path
        from task where old_folder is not null
        union all
        select task_key, 2, old_path, new_path from renamed
        union all
        -- As in `cd FOLDER && node a.js`.
        select task_key, 3, old_name, substr(new_path, length(folder) + 2) from renamed
        where new_path = script and folder <> '' and instr(spec_json, coalesce(old_folder, folder))
          and not instr(spec_json, coalesce(old_folder, folder) || '/' || old_name)
    )
),
-- With no regular expressions, it goes from each place where a path is found to the next, and
-- replaces it there if it is a whole word.
rewriting (task_key, step, done, rest) as (
    select task_key, 1, '', spec_json from task
    union all
    select task_key, step + 1, '', done || rest
    from rewriting cross join replacement using (task_key, step) where not instr(rest, old_path)
    union all
    select
        task_key, step,
        done || substr(rest, 1, instr(rest, old_path) - 1) || iif(
            substr(rest, instr(rest, old_path) + length(old_path), 1)
                glob '[ "''`;&|<>)/' || char(92) || ']'
            and exists (
                select 1 from json_each(json_array(
                    '[ "''`;&|<>(=]', char(92) || '[nt]', './', 'scripts/', 'scripts}/',
                    'repo/', 'repo}/'
                ))
                where done || substr(rest, 1, instr(rest, old_path) - 1) glob '*' || value
            ),
            new_path, old_path
        ),
        substr(rest, instr(rest, old_path) + length(old_path))
    from rewriting cross join replacement using (task_key, step) where instr(rest, old_path)
),
rewritten as (select task_key, max(step), rest from rewriting where done = '' group by task_key)
select
    task.project_id, task.task_id, task.revision, task.name, rest as spec_json, recipe_json,
    coalesce((
        select next_enabled from task_transitions
        where (task_key, revision, change) = (task.task_key, task.revision, task.change)
    ), enabled) as enabled,
    coalesce((
        select next_labels_json from task_transitions
        where (task_key, revision, change) = (task.task_key, task.revision, task.change)
    ), labels_json) as labels_json
from task cross join rewritten using (task_key) cross join context_recipes using (recipe_key)
where change = 'move' or schedule_from is not null or rest <> task.spec_json;

-- This view shows what each pull moved. A move is pending until its files are known to be in place.
create view pull_move_history as
select project_id, subscription_id, pull_no, old_path, new_path, is_folder, is_shared, pull_no > (
    select coalesce(max(pull_no), 0) from pull_attempts
    where project_id = pull.project_id and subscription_id = pull.subscription_id
) as is_pending
from pull_history as pull join pull_moves using (audit_key);

-- This view shows each pull, with who made it, when, and how many tasks it added, retired and
-- restored.
create view pull_history as
select
    pull.*, event.subject_id as pulled_by, event.occurred_at_ms as pulled_at_ms,
    (select count(*) from pull_changes where audit_key = pull.audit_key and change = 'add')
        as added,
    (select count(*) from pull_changes where audit_key = pull.audit_key and change = 'archive')
        as retired,
    (select count(*) from pull_changes where audit_key = pull.audit_key and change = 'restore')
        as restored
from pulls as pull join attributed_events as event using (audit_key)
where exists (select 1 from change_sets where audit_key = pull.audit_key);

-- This view lists the scripts whose tasks were retired since the files were last known to be in
-- place, and still are.
create view scripts_to_remove as
select project_id, subscription_id, script
from pulls as pull cross join pull_changes using (audit_key)
where change = 'archive' and audit_key in (select audit_key from change_sets) and pull_no > (
    select coalesce(max(pull_no), 0) from pull_attempts
    where project_id = pull.project_id and subscription_id = pull.subscription_id
) and (
    select archived from task_scripts
    where project_id = pull.project_id and task_id = pull_changes.task_id
);

-- This view lists each set of filters that a `ql repo` subscription has had since it was added.
-- Several lines for one repository take turns in it.
create view ql_filters as
select
    project_id, subscription_id, whitelist, blacklist, dependences, extensions,
    coalesce(extensions, (
        select value from current_settings
        where project_id = used.project_id and name = 'pull-extensions'
    )) as chosen_extensions,
    coalesce(adds_tasks, (
        select value = 'true' from current_settings
        where project_id = used.project_id and name = 'pull-adds-tasks'
    )) as adds,
    max(revision) as revision,
    -- Long enough for a line that runs once a month.
    max(ended_at_ms) > (select now_ms from clock) - 40 * cast(86400000 as bigint) as is_recent
from (
    select
        subscription.*, lead(occurred_at_ms, 1, (select now_ms from clock)) over (
            partition by subscription.project_id, subscription_id order by revision
        ) as ended_at_ms
    from subscription_revisions as subscription join audit_events using (audit_key)
    where alias like 'ql:%'
) as used
where not exists (
    select 1 from subscription_revisions
    where project_id = used.project_id and subscription_id = used.subscription_id
      and removed and revision >= used.revision
)
group by project_id, subscription_id, whitelist, blacklist, dependences, extensions, adds_tasks;

-- This view lists each line of a task that may call `ql`, and whether the task still has it. What a
-- sandboxed script wrote is left out.
create view ql_lines as
select
    head.project_id, task_key, line,
    count(*) filter (where task.revision = head.revision and not archived) > 0 as is_live
from tasks as head
join task_states as task using (task_key)
join execution_revisions using (execution_key)
join execution_lines using (execution_key)
where (command = 'ql' or command like '%ql %')
  and coalesce(labels_json ->> '$."cronledger/sandbox"', '') not like 'subscription/%'
group by head.project_id, task_key, line;

-- This view gives each task's line as words between spaces, with paths from the scripts folder.
create view task_words as
select *, replace(replace(replace(
    ' ' || spaced || ' ', ' /ql/data/scripts/', ' '), ' /ql/scripts/', ' '), ' ./', ' '
) as words
from (
    select
        head.task_key, head.project_id, head.task_id, link.subscription_id,
        archived, kind, args_json, spec_json,
        -- A pull that moves a task gives it the script's new path.
        case when link.script is not null then coalesce((
            select script from task_revisions cross join pull_changes using (audit_key, task_id)
            where task_key = head.task_key order by revision desc limit 1
        ), link.script) end as linked_script,
        -- By the revision that archived it, since a move may have come after.
        case when archived then (
            select operation like 'subscription.%'
            from task_revisions cross join audit_events using (audit_key)
            where task_key = head.task_key and revision = 1 + (
                select coalesce(max(revision), 0) from task_states
                where task_key = head.task_key and not archived
            )
        ) else false end as is_retired,
        iif(kind = 'direct', command, replace(replace(replace(replace(replace(replace(replace(
            replace(command, char(9), ' '), char(10), ' '), '"', ' '), '''', ' '), ';', ' '),
            '&', ' '), '|', ' '), '>', ' '
        )) as spaced
    from tasks as head
    cross join task_states as task using (task_key, revision)
    cross join execution_revisions using (execution_key)
    cross join task_subscriptions as link on link.task_key = head.task_key
);

-- This view gives the script that each task starts with, and whether it was a subscription that
-- archived it.
create view task_scripts as
select
    task_key, project_id, task_id, subscription_id, linked_script, archived, is_retired, kind,
    spec_json,
    case
        when kind = 'direct' then substr(words, 2, length(words) - 2)
        -- What follows `task` and its -m, in a line that is kept whole.
        when words glob ' task *' then substr(rest, 1, instr(rest, ' ') - 1)
        else ''
    end as script,
    -- Where it may name others, as in `node x.js` or `sleep 9; task x.js`.
    iif(kind = 'direct', replace(replace(replace(
        args_json, '"/ql/data/scripts/', ' '), '"/ql/scripts/', ' '), '"', ' '
    ), words) as words
from (
    select *, ltrim(
        substr(words, iif(words glob ' task -m *', 10 + instr(substr(words, 10), ' '), 7))
    ) as rest
    from task_words
);

-- This view says how each subscription is pulled: by its own choices, or else by the settings.
create view pull_rules as
select
    project_id, subscription_id,
    coalesce(adds_tasks, setting.adds = 'true') as adds,
    coalesce(archives_tasks, setting.archives = 'true') as archives,
    coalesce(nullif(head.extensions, ''), setting.extensions) as extensions,
    default_schedule, cast(time_limit_ms as bigint) as time_limit_ms
from subscription_heads as head
join (
    select
        project_id,
        max(value) filter (where name = 'pull-adds-tasks') as adds,
        max(value) filter (where name = 'pull-archives-tasks') as archives,
        max(value) filter (where name = 'pull-extensions') as extensions,
        max(value) filter (where name = 'default-schedule') as default_schedule,
        max(value) filter (where name = 'pull-time-limit') as time_limit_ms
    from current_settings group by project_id
) as setting using (project_id);

-- This view lists what the open pull is to do. A task that is there keeps its name and all else,
-- and its schedule unless that is in stand_in_schedules.
create view changes_due as
with pull as materialized (
    select audit_key, project_id, subscription_id, pull_no, folder, adds, archives
    from open_pull join pull_rules using (project_id, subscription_id)
),
placed as materialized (select * from pull_tasks),
task as materialized (
    select
        *, last_pull_no = pull_no as is_present,
        last_pull_no = pull_no - 1 and pull_no > 1 as has_just_gone,
        -- A shell's word that has no extension, or a variable, may be only a part of a path.
        substr(script, 1, length(folder) + 1) = folder || '/' and (
            kind = 'direct' or substr(script, length(folder) + 1) glob '*.*'
                and script not glob '*[$*\]*'
        ) as is_in_folder
    from (
        select *, max(coalesce((
            select last_pull_no from subscription_scripts
            where project_id = placed.project_id and subscription_id = puller_id
              and script = placed.script
        ), 0), coalesce((
            select last_pull_no from subscription_scripts
            where project_id = placed.project_id and subscription_id = puller_id
              and script = old_script and old_script <> placed.script
        ), 0)) as last_pull_no  -- or 0, if it was never listed
        from placed limit -1
    ) as listed
),
line as materialized (
    select words from task
    where instr(words, coalesce(nullif(folder, ''), 'raw_')) > 0 and (is_ours or not is_retired)
),
verdict as materialized (
    select task_key, task_id, script, linked_script, archived, case
        when archives and not archived and not is_present and follows and case
            when is_ours then coalesce(script = linked_script, is_in_folder or has_just_gone)
            else has_just_gone
        end
        -- One that the owner has restored since its script went is theirs.
        and not exists (
            select 1 from task_states as archival
            cross join task_revisions as next
                on next.task_key = archival.task_key and next.revision = archival.revision + 1
            where archival.task_key = task.task_key and archival.archived and next.audit_key > (
                select audit_key from pulls
                where project_id = pull.project_id and subscription_id = pull.subscription_id
                  and pull_no = last_pull_no + 1
            )
        ) then 'archive'
        when adds and is_ours and is_retired and is_present and script not in (
            select script from task where is_ours and not archived and script = linked_script
        ) then 'restore'
        when follows and (
            script <> old_script or linked_script <> old_linked_script
            or instr(replace(replace(spec_json, '"', '/'), ' ', '/'), old_folder || '/') > 0
            or has_words and exists (
                select 1 from pull_moves
                where audit_key = pull.audit_key and not is_folder
                  and instr(words, ' ' || old_path || ' ') > 0
            )
        ) then 'move'
    end as change
    from pull, task
),
due as materialized (select * from schedules_due),
rescheduled as materialized (
    select task_key, due.schedule_from
    from pull join stand_in_schedules as given using (project_id, subscription_id)
    join verdict using (task_key) join due on due.script = verdict.script
    where verdict.script = linked_script and (not archived or change = 'restore')
      and due.schedule_from <> given.schedule_from
)
select 'add' as change, script, schedule_from, task_id || case
    -- The task that was first made for this path may have moved on.
    when exists (select 1 from tasks where project_id = pull.project_id and task_id = listed.task_id)
    then '-' || pull_no else ''
end as task_id
from pull cross join due as listed
where adds and task_id <> ''
  -- One that the owner archived counts as there, so that it stays so.
  and script not in (select script from task where is_ours or not is_retired)
  and script not in (select linked_script from task where is_ours and linked_script is not null)
  and not exists (select 1 from line where instr(words, ' ' || script || ' ') > 0)
  and not exists (
      select 1 from pull_moves where audit_key = pull.audit_key and new_path = script and (
          folder <> '' or exists (select 1 from line where instr(words, ' ' || old_path || ' ') > 0)
              and not is_shared
      )
  )
union all
select
    coalesce(change, 'schedule'),
    case change when 'move' then coalesce(linked_script, script) else script end,
    schedule_from, task_id
from verdict left join rescheduled using (task_key)
where change is not null or schedule_from is not null
union all
-- A task that was there before its subscription, as one of `ql repo` in the panel.
select 'recognise', script, null, min(task_id) from task
where is_present and subscription_id is null and not archived
  and script not in (select script from task where is_ours)
  and task_id not in (select task_id from verdict where change is not null)
group by script;

-- This view shows the tasks that the open pull is to add, for the caller to copy with their ids and
-- digests.
create view tasks_to_add as
select
    pull.project_id, pull_changes.task_id, script, name,
    json_object(
        'accountList', null, 'accountVariable', null, 'afterHook', null, 'args', json_array(),
        'beforeHook', null, 'command', script, 'kind', 'direct', 'logName', null, 'mode', 'plain',
        'overlap', 'skip', 'timeoutMs', null, 'workDir', null
    ) as spec_json
from open_pull as pull
cross join pull_changes using (audit_key)
cross join subscription_scripts using (project_id, subscription_id, script)
where change = 'add';

-- This routine records a pull in the open change set, and plans its changes. A file is [path,
-- digest]. A script is [path, task id, name, schedule], and then, if git takes it for a renamed
-- one, the old path and their likeness in percent. The schedule is empty if the script names none,
-- and null if it cannot be read.
create view plan_pull (attempt_id, commit_id, folder, content_digest, scripts_json, files_json) as
select null, null, null, null, null, null where false;

-- This view lists the errors of a pull that may pass by themselves.
create view passing_pull_errors (error) as
values
    ('source_unreachable'), ('source_server_failed'), ('pull_timed_out'), ('pull_was_cut_off'),
    ('vault_unreachable'), ('vault_sealed'),
    ('store_busy'), ('store_contended'), ('store_unreachable');

-- This view lists the subscriptions whose pulls may be retried, how often, and how soon at first.
create view pull_retry_rules as
select
    project_id, subscription_id, cast(retries.value as integer) as retries,
    cast(delay.value as integer) as delay_ms
from subscription_heads
join projects using (project_id)
join current_settings as retries using (project_id)
join current_settings as delay using (project_id)
where enabled and status = 'active' and retries.name = 'pull-retries' and delay.name = 'retry-delay';

-- This view shows the retry that each failed attempt calls for. Each pause is twice the one before.
create view due_pull_retries as
select attempt_id, try_no + 1 as try_no, finished_at_ms + (delay_ms << try_no - 1) as retry_at_ms
from pull_attempts join pull_retry_rules using (project_id, subscription_id)
where error in passing_pull_errors and try_no <= retries and not stop_requested;

-- This view lists the failed attempts that are news: the one before did not fail, or was not told.
create view untold_pull_failures as
select attempt_id from pull_attempts as attempt
where state = 'failed' and (follows_untold_failure or 'failed' is not (
    select state from pull_attempts
    where project_id = attempt.project_id and subscription_id = attempt.subscription_id
      and attempt_id < attempt.attempt_id and finished_at_ms is not null and state <> 'cancelled'
    order by attempt_id desc limit 1
));

-- This routine tells of a subscription's last attempt, which failed.
create view tell_of_failed_pull (project_id, subscription_id) as
select null, null where false;

-- This routine cancels the retries of subscriptions that are off or removed, or whose Project is
-- archived.
create view cancel_pull_retries (unused) as
select null where false;

-- This view shows all of a revision that decides which code is pulled. The rest is its name, and
-- whether and when it is pulled.
create view subscription_code as
select
    project_id, subscription_id, revision,
    json_array(
        legacy_created_at, alias, kind, url, branch, whitelist, blacklist, dependences, extensions,
        removed, adds_tasks, archives_tasks, needs_review, is_held, pinned_commit
    ) as fields
from subscription_revisions;

-- This view gives each task its subscription, or null. An adopted task has the one that the panel
-- gave it.
create view task_subscriptions as
select
    task.task_key, task.project_id,
    coalesce(link.subscription_id, origin.subscription_id) as subscription_id, link.script
from tasks as task
-- Unlike PostgreSQL, SQLite can commit a link whose batch was given up.
left join subscription_tasks as link on link.task_key = task.task_key and (
    (select sealed from batches where audit_key = link.audit_key)
    or link.audit_key = (select audit_key from newest_write)
)
left join legacy_adoption_tasks as origin on origin.task_key = task.task_key;

-- This routine revises a subscription in the open batch. after_revision is the one that the caller
-- read, or 0 for a new subscription.
create view put_subscription (
    subscription_id, after_revision, legacy_created_at, spec_json, options_json
) as
select null, null, null, null, null where false;

-- This routine makes a task stand for a script of the open change set's subscription.
create view link_task (task_id, script) as
select null, null where false;

-- This view shows every revision of each subscription, with who made it and when.
create view subscription_history as
select
    subscription.*, event.operation, event.subject_id as created_by,
    -- time_travel.sql says why the later revisions count.
    (
        select min(occurred_at_ms)
        from subscription_revisions as later join audit_events using (audit_key)
        where later.project_id = subscription.project_id
          and later.subscription_id = subscription.subscription_id
          and later.revision >= subscription.revision
    ) as created_at_ms
from subscription_revisions as subscription
join attributed_events as event using (audit_key)
where (select sealed from batches where audit_key = subscription.audit_key);

-- This view names each subscription as a notification does.
create view subscription_captions as
select
    project_id, subscription_id,
    subscription_id || coalesce(' (' || substr(name, 1, 60) || ')', '') as caption
from subscription_revisions as subscription
where revision = (
    select max(revision) from subscription_revisions
    where project_id = subscription.project_id and subscription_id = subscription.subscription_id
);

-- This view shows each current subscription with its last pull, its last attempt and any commit
-- that waits for review.
create view subscription_overview as
select
    head.project_id, head.subscription_id, head.revision, legacy_created_at, name, alias, spec_json,
    adds_tasks, archives_tasks, is_pulled, needs_review, is_held, pinned_commit,
    pull.pull_no, pull.commit_id, pull.content_digest, pull.pulled_at_ms,
    last.state as last_state, last.error as last_error,
    (
        select iif(
            state = 'waiting' and commit_id is not pull.commit_id and commit_id is not pinned_commit,
            commit_id, null
        )
        from pull_attempts
        where project_id = head.project_id and subscription_id = head.subscription_id
          and pull_attempts.commit_id is not null
        order by attempt_id desc limit 1
    ) as waiting_commit,
    coalesce((
        select max(state) from pull_attempts  -- running sorts after queued
        where project_id = head.project_id and subscription_id = head.subscription_id
          and finished_at_ms is null and retry_at_ms is null
    ), 'idle') as activity,
    (
        select secret_ref from current_secrets
        where project_id = head.project_id and kind = 'source'
          and name = cast(head.subscription_id as text)
    ) as secret_ref,
    (
        select created_at_ms from subscription_history
        where project_id = head.project_id and subscription_id = head.subscription_id
          and revision = 1
    ) as added_at_ms,
    (
        select count(*) from subscription_history
        where project_id = head.project_id and subscription_id = head.subscription_id and removed
    ) as removals,
    head.created_at_ms as revised_at_ms, gives_default_schedule, pull.script_count
from subscription_heads as head
left join last_pulls as pull using (project_id, subscription_id)
left join last_attempts as last using (project_id, subscription_id);

-- This view lists the runs whose logs `ql rmlog` spares: the live ones, and each task's newest.
create view runs_whose_logs_stay as
select project_id, run_id from runs join tasks using (task_key) where finished_at_ms is null
union
select project_id, (
    select run_id from runs where task_key = tasks.task_key and started_at_ms is not null
    order by run_id desc limit 1
)
from tasks;

-- This view gives each Project's next subscription id. It is well past those of an adopted panel,
-- which may go on adding its own until the cutover.
create view next_subscription_ids as
select project_id, 1 + max(
    (
        select coalesce(max(subscription_id), 0) from subscription_revisions
        where project_id = project.project_id
    ),
    iif(project_id in (select project_id from legacy_adoptions), 1000, 0)
) as subscription_id
from projects as project;

-- This routine begins the change set of a new subscription, whose id it chooses as the target.
create view begin_new_subscription (event_id, subject_id, project_id, operation) as
select null, null, null, null where false;

-- This view shows the schedule that each script of the open pull calls for, if it can be read.
create view schedules_due as
with pull as materialized (
    select project_id, subscription_id, pull_no, gives_default_schedule
    from open_pull join subscription_heads using (project_id, subscription_id)
)
select
    script, task_id,
    case when not is_default then 'header' when gives_default_schedule then 'default' else 'none' end
        as schedule_from,
    case when not is_default or gives_default_schedule then schedule end as expression
from pull cross join subscription_scripts using (project_id, subscription_id)
where last_pull_no = pull_no and schedule is not null;

-- This view shows each schedule that a pull gave, but for those that new tasks had from their
-- headers.
create view given_schedules as
select
    audit_key, project_id, subscription_id, pull_no, task_key, script, schedule_from,
    task.revision, (
        select expression from trigger_revisions
        where task_key = head.task_key and task_revision = task.revision and enabled
    ) as expression
from pulls cross join pull_changes using (audit_key)
cross join tasks as head using (project_id, task_id)
cross join task_revisions as task using (task_key, audit_key, project_id)
where schedule_from <> 'header' or schedule_from = 'header' and change <> 'add';

-- This view shows those of the sealed pulls.
create view pull_schedule_history as
select project_id, subscription_id, pull_no, script, schedule_from, expression
from given_schedules where audit_key in (select audit_key from change_sets);

-- This view lists the tasks that still have the default schedule, or none, as a pull left them.
create view stand_in_schedules as
select
    project_id, subscription_id, task_key, schedule_from, expression,
    (select linked_script from task_scripts where task_key = given.task_key and not archived)
        as live_script
from given_schedules as given
where schedule_from <> 'header' and audit_key in (select audit_key from change_sets)
  and not exists (
      select 1 from task_revisions as later cross join change_sets using (audit_key)
      where later.task_key = given.task_key and later.revision > given.revision and (
          exists (
              select 1 from pull_changes
              where audit_key = later.audit_key and task_id = later.task_id
                and schedule_from is not null
          ) or given.expression is not (
              select group_concat(coalesce(expression, kind)) from trigger_revisions
              where task_key = later.task_key and task_revision = later.revision and enabled
          )
      )
  );

-- This view shows the first trigger of each task whose schedule the open pull sets, for the caller
-- to copy once the task is revised. A zone and a misfire policy that it has stay.
create view triggers_to_schedule as
select
    project_id, task.task_id, task.task_key, task.revision as task_revision,
    schedule_from <> 'none' as enabled,
    json_object(
        'expression', iif(schedule_from = 'none', before.expression, listed.schedule),
        'kind', 'cron', 'misfirePolicy', coalesce(before.misfire_policy, 'skip'),
        'timezone', coalesce(before.timezone, (
            select timezone from project_timezones
            where project_id = (select project_id from open_pull)
        ))
    ) as spec_json
from open_pull cross join pull_changes using (audit_key)
cross join tasks as task using (project_id, task_id)
cross join subscription_scripts as listed using (project_id, subscription_id, script)
left join trigger_revisions as before
    on before.task_key = task.task_key and before.trigger_no = 1
   and before.task_revision = task.revision - 1
where schedule_from <> 'none' or schedule_from = 'none' and before.enabled;

-- This view lists the tasks to which the open pull has given another schedule than was due.
create view undue_schedules as
with due as materialized (select * from schedules_due)
select task.task_id
from open_pull as pull cross join pull_changes as planned using (audit_key)
cross join tasks as task using (project_id, task_id)
left join due using (script)
where change <> 'recognise' and case
    when planned.schedule_from is null then change = 'add' or exists (
        select trigger_no, enabled, spec_json from trigger_revisions
        where task_key = task.task_key and task_revision = task.revision
        except
        select trigger_no, enabled, spec_json from trigger_revisions
        where task_key = task.task_key and task_revision = task.revision - 1
    )
    else planned.schedule_from is not due.schedule_from or due.expression is not (
        select group_concat(coalesce(expression, kind)) from trigger_revisions
        where task_key = task.task_key and task_revision = task.revision and enabled
    ) or change <> 'add' and task.task_key not in (
        select task_key from open_pull join stand_in_schedules using (project_id, subscription_id)
    )
end;

-- This view has what a notification says of each kind of schedule that a pull gave.
create view schedule_news as
select audit_key, schedule_from, json_object(
    'count', count(*), 'schedule', min(expression),
    'scripts', json_group_array(script) filter (where place <= 10)
) as facts
from (
    select *, row_number() over (partition by audit_key, schedule_from order by script) as place
    from given_schedules
)
group by audit_key, schedule_from;

-- This view gives the time of the summary, for each Project that has one.
create view summary_times as
select
    project_id,
    (cast(substr(value, 1, 2) as integer) * 60 + cast(substr(value, 4) as integer)) * 60000
        as time_of_day_ms
from current_settings where name = 'daily-summary' and value is not null;

-- This view is the one definition of what a summary counts: each task's runs, by their outcome.
create view summary_counts as
select project_id, task_key, outcome, sum(runs) as runs
from (
    select
        project_id, task_key,
        -- A retry that was given up stands for the failure before it, which no summary has had.
        case
            when state in failed_states or state <> 'succeeded' and exists (
                select 1 from runs where run_id = run.run_id and cause = 'retry'
            ) then 'failed'
            else state
        end as outcome,
        1 as runs
    from uncounted_runs as run
    -- Of a run and its retries, the last attempt counts.
    where not exists (select 1 from runs where cause = 'retry' and after_run_id = run.run_id)
    union all
    select project_id, task_key, 'missed', passed_over from uncounted_runs where passed_over > 0
)
group by project_id, task_key, outcome;

-- This view adds up each outcome, and names the ten tasks that had it most often.
create view summary_outcomes as
select
    counted.project_id, outcome, sum(runs) as runs, count(*) as tasks,
    json_group_array(json_array(substr(name, 1, 40), runs))
        filter (where place <= 10 and outcome <> 'succeeded') as named_json
from (
    select
        *, row_number() over (partition by project_id, outcome order by runs desc, task_key) as place
    from summary_counts
) as counted
cross join tasks using (task_key) cross join task_revisions using (task_key, revision)
group by counted.project_id, outcome;

-- This view shows, for each active Project that has a summary, the local time before which the next
-- is not due, when it was turned on, and since when it counts. What was written by a clock that ran
-- ahead holds nothing up.
create view summary_schedules as
select
    project_id, timezone, time_of_day_ms, on_since_ms,
    coalesce((day + 1) * 86400000 + time_of_day_ms, 0) as next_local_ms,
    max(coalesce(queued_at_ms, 0), on_since_ms - 86400000) as counts_since_ms
from (
    select *, (
        select max(day) from summaries
        where project_id = summary.project_id and queued_at_ms <= (select now_ms from clock)
    ) as day, min(
        (select occurred_at_ms from audit_events order by audit_key desc limit 1),
        (
            select min(occurred_at_ms)
            from setting_revisions cross join audit_events using (audit_key, project_id)
            where project_id = summary.project_id and name = 'daily-summary' and revision > (
                select coalesce(max(revision), 0) from setting_revisions
                where project_id = summary.project_id and name = 'daily-summary' and value is null
            )
        )
    ) as on_since_ms
    from summary_times as summary
)
join projects using (project_id) join project_timezones using (project_id)
left join summaries using (project_id, day)
where status = 'active';

-- This routine queues the summary of the latest day whose time has come, unless it has been queued,
-- or that minute had passed when summaries were turned on. Days before that one get none.
create view queue_summary (project_id, utc_offset_ms) as
select null, null where false;

-- This view lists the tasks that follow another. It goes by each one's newest sealed revision, since
-- a batch that has no seal may yet be discarded.
create view task_links as
select
    project_id, task_key, task_id, revision, audit_key,
    cast(labels_json ->> '$."cronledger/follows"' as text) as followed_id
from task_revisions as task indexed by links_by_followed_task
where instr(labels_json, '"cronledger/follows":') and labels_json ->> '$."cronledger/follows"' <> ''
  and revision = (
      select revision from task_revisions as line
      where task_key = task.task_key
        and (select sealed from batches where audit_key = line.audit_key)
      order by revision desc limit 1
  );

-- This view lists the tasks of each batch that follow another one than they did before.
create view relinked_tasks as
select audit_key, project_id, task_key
from task_revisions as task
where case when instr(labels_json, '"cronledger/follows":') then
    labels_json ->> '$."cronledger/follows"' is not (
        select labels_json ->> '$."cronledger/follows"' from task_revisions
        where task_key = task.task_key and revision = task.revision - 1
    )
end;

-- This routine refuses a Project's chains unless each is whole, has an end, and has 32 tasks at most.
create view check_chains (project_id) as
select null where false;

-- This routine judges the retries and the chains that a batch has written.
create view check_sequels (audit_key) as
select null where false;

-- This routine refuses a sandboxed script that would decide when these tasks run, if a task outside
-- its sandbox comes after one of them.
create view require_own_followers (task_keys_json) as
select null where false;

-- This view lists the enabled tasks that follow an archived one, which starts them no more.
create view stranded_followers as
select link.project_id, link.task_key
from task_links as link
cross join task_revisions as follower using (task_key, revision)
cross join tasks as head on head.project_id = link.project_id and head.task_id = followed_id
cross join task_states as followed
    on followed.task_key = head.task_key and followed.revision = head.revision
where follower.enabled and followed.archived;

-- This view shows what comes after a run of each task: its retries, and the keys of its followers.
create view task_sequels as
select project_id, task_key, retries, retry_delay_ms, (
    select json_group_array(task_key) from task_links
    where project_id = head.project_id and followed_id = head.task_id
) as followers_json
from tasks as head cross join task_retries using (task_key);

-- This view shows what the panel tells tasks apart by: the name, the line and the first schedule.
create view task_identities as
select
    task_key, revision, audit_key, project_id, archived, name,
    (select line from execution_lines where execution_key = task.execution_key) as line,
    coalesce((
        select coalesce(expression, '@boot') from trigger_revisions
        where task_key = task.task_key and task_revision = task.revision and enabled
        order by trigger_no limit 1
    ), '@once') as schedule
from task_states as task;

create view task_code as
-- All of a revision that decides what runs, with what, and in which sandbox.
select
    task_key, revision, json_remove(spec_json, '$.overlap') as spec,
    (
        select json_group_object(key, value) from json_each(labels_json)
        where key glob 'cronledger/sandbox*'
    ) as sandbox
from task_revisions cross join execution_revisions using (execution_key);

create view start_task (subject_id, task, project_id) as
-- The task is named by its id, else its number, else its name. A denial is audited, and starts nothing.
select null, null, null where false;

-- A trigger has no variables, so start_task hands what it found to this routine.
create view start_named_task (subject_id, matches, project_id, task_id, task_key) as
select null, null, null, null, null where false;

-- This view shows every sealed revision of each task, with who made it and when.
create view task_history as
select *, strftime('%Y-%m-%dT%H:%M:%fZ', created_at_ms / 1000.0, 'unixepoch') as created_at
from (
    select
        task.task_key, task.project_id, task.task_id, task.revision, task.name, task.labels_json,
        task.enabled, execution.spec_json, recipe.recipe_json,
        lower(printf(
            '%s-%s-%s-%s-%s',
            hex(substr(task.mutation_id, 1, 4)), hex(substr(task.mutation_id, 5, 2)),
            hex(substr(task.mutation_id, 7, 2)), hex(substr(task.mutation_id, 9, 2)),
            hex(substr(task.mutation_id, 11))
        )) as mutation_id,
        lower(hex(task.content_digest)) as content_digest,
        event.event_id as batch_id, event.operation, event.subject_id as created_by,
        -- time_travel.sql says why the later revisions count.
        (
            select min(occurred_at_ms) from task_revisions as later join audit_events using (audit_key)
            where later.task_key = task.task_key and later.revision >= task.revision
              and (select sealed from batches where audit_key = later.audit_key)
        ) as created_at_ms
    from task_revisions as task
    join execution_revisions as execution using (execution_key)
    join context_recipes as recipe using (recipe_key)
    join attributed_events as event using (audit_key)
    where (select sealed from batches where audit_key = task.audit_key)
);

-- This view gives each execution's line as a person would type it. Lists show and search this line.
create view execution_lines as
select execution_key, iif(kind = 'shell', command, 'task ' || case
    when timeout_ms is null then ''
    when timeout_ms % 86400000 = 0 then printf('-m %dd ', timeout_ms / 86400000)
    when timeout_ms % 3600000 = 0 then printf('-m %dh ', timeout_ms / 3600000)
    when timeout_ms % 60000 = 0 then printf('-m %dm ', timeout_ms / 60000)
    when timeout_ms % 1000 = 0 then printf('-m %ds ', timeout_ms / 1000)
    else '-m ' || (timeout_ms / 1000.0) || 's '
end || (
    select group_concat(iif(
        word = '' or word glob '*[ |&;<>()$`*?[{#~"''' || char(9, 10, 92) || ']*',
        '''' || replace(word, '''', '''"''"''') || '''', word
    ), ' ')
    from (
        select '--' as word where command glob '-*'
        union all select command
        union all select mode where mode <> 'plain'
        union all select account_variable where account_variable is not null
        union all select value
            from json_each('[' || replace(json_quote(account_list), ' ', '","') || ']')
            where account_list is not null
        union all select '--' from json_each('["js", "mjs", "py", "pyc", "ts", "sh"]')
            where args_json <> '[]' and command glob '*.' || value
        union all select value from json_each(args_json)
    )
)) as line
from execution_revisions;

-- This view shows every task with all that a list filters, sorts or shows. A column is worked out
-- only if it is used.
create view task_overview as
select
    head.task_key, head.project_id, head.task_id, number, head.revision, name, enabled, archived,
    labels_json, spec_json, lower(hex(task.content_digest)) as content_digest,
    labels_json ->> '$."qinglong.io/legacy-pinned"' is 'true' as pinned,
    (select line from execution_lines where execution_key = task.execution_key) as line,
    (select handle from task_handles where task_key = head.task_key) as handle,
    exists (select 1 from held_tasks where task_key = head.task_key) as held,
    exists (select 1 from runnable_tasks where task_key = head.task_key) as runnable,
    (select obstacle from task_obstacles where task_key = head.task_key) as obstacle,
    (select subscription_id from task_subscriptions where task_key = head.task_key)
        as subscription_id,
    -- Each as [expression, zone].
    (
        select json_group_array(json_array(expression, timezone))
        from (
            select expression, timezone
            from triggers cross join trigger_revisions using (task_key, trigger_no, revision)
            where task_key = head.task_key and enabled order by trigger_no
        )
    ) as schedules_json,
    iif(enabled, (select min(due_at_ms) from triggers where task_key = head.task_key), null)
        as due_at_ms,
    coalesce((
        select max(state) from runs indexed by live_runs  -- running sorts after queued
        where task_key = head.task_key and finished_at_ms is null
    ), 'idle') as activity,
    (
        select state from runs where task_key = head.task_key and state <> 'skipped'
        order by run_id desc limit 1
    ) as last_state,
    -- It is enabled, and has failed since it last succeeded.
    enabled and (
        select state from runs
        where task_key = head.task_key and (state = 'succeeded' or state in failed_states)
        order by run_id desc limit 1
    ) <> 'succeeded' is true as failing,
    (
        select json_group_array(json_array(run_id, state, state in failed_states)) from (
            select run_id, state from runs where task_key = head.task_key and state <> 'skipped'
            order by run_id desc limit 10
        )
    ) as recent_runs_json,
    (
        select occurred_at_ms from task_revisions join audit_events using (audit_key)
        where task_key = head.task_key and revision = 1
    ) as added_at_ms,
    (select occurred_at_ms from audit_events where audit_key = task.audit_key) as revised_at_ms,
    -- Of its last run that started.
    last.run_id, last.started_at_ms, last.finished_at_ms
from task_numbers as numbered
cross join tasks as head using (task_key, project_id)
cross join task_states as task on task.task_key = head.task_key and task.revision = head.revision
cross join execution_revisions using (execution_key)
left join runs as last on last.run_id = (
    select run_id from runs where task_key = head.task_key and started_at_ms is not null
    order by run_id desc limit 1
)
-- A first revision has a number only once it is sealed.
where head.revision = 1 or (select sealed from batches where audit_key = task.audit_key);

-- This routine refuses a cron expression with a field that is malformed or out of range.
create view check_cron (expression) as
select null where false;

-- This view lists the enabled schedules for which no node has found a next time.
create view unplanned_triggers as
select task.project_id, task.task_id, expression, timezone
from triggers as head
cross join trigger_revisions as pinning using (task_key, trigger_no, revision)
cross join tasks as task using (task_key)
cross join task_revisions as newest on newest.task_key = task.task_key and newest.revision = task.revision
where head.due_at_ms is null and pinning.enabled and newest.enabled and kind = 'cron';

-- This view has one row: the date of the next write. A router that has not yet been told the time
-- shows a year before 2025, which is never believed.
create view write_date as
select coalesce((
    select occurred_at_ms from audit_events
    where audit_key = (select audit_key from newest_write) and occurred_at_ms > now_ms
      and (occurred_at_ms <= now_ms + 60000 or now_ms < unixepoch('2025-01-01') * 1000)
), now_ms) as date_ms
from clock;

-- This view shows each sealed revision of a task with the period in which it held. A view takes no
-- argument, so ask it: where valid_from <= INSTANT and INSTANT < valid_until.
create view tasks_at as
with periods as (
    select *, lead(valid_from_ms) over (partition by task_key order by revision) as valid_until_ms
    from (
        select
            task_key, revision, subject_id,
            min(occurred_at_ms) over (partition by task_key order by revision desc) as valid_from_ms
        from task_revisions as task cross join attributed_events using (audit_key)
        where (select sealed from batches where audit_key = task.audit_key)
    )
)
select
    task_key, project_id, task_id,
    (select number from task_numbers where task_key = task.task_key) as number,
    (select handle from task_handles where task_key = task.task_key) as handle,
    revision, name, enabled, archived, labels_json,
    (
        select json_group_array(json_array(expression, timezone))
        from (
            select expression, timezone from trigger_revisions as pinning
            where task_key = task.task_key and enabled and revision = (
                select max(revision) from trigger_revisions
                where task_key = pinning.task_key and trigger_no = pinning.trigger_no
                  and task_revision <= task.revision
            )
            order by trigger_no
        )
    ) as schedules_json,
    (select line from execution_lines where execution_key = task.execution_key) as line,
    (select spec_json from execution_revisions where execution_key = task.execution_key)
        as spec_json,
    lower(hex(content_digest)) as content_digest,
    (select subscription_id from task_subscriptions where task_key = task.task_key)
        as subscription_id,
    subject_id as created_by,
    strftime('%Y-%m-%dT%H:%M:%fZ', valid_from_ms / 1000.0, 'unixepoch') as valid_from,
    coalesce(
        strftime('%Y-%m-%dT%H:%M:%fZ', valid_until_ms / 1000.0, 'unixepoch'),
        '9999-12-31T23:59:59.999Z'
    ) as valid_until,
    valid_from_ms, valid_until_ms
from periods cross join task_states as task using (task_key, revision);

create view event_rows (audit_key, kind, item, name) as
-- This view lists what was written under each audit event. The casts give its parts one affinity,
-- without which SQLite would read them whole instead of searching their indexes.
select audit_key, cast('task' as text), task_id, name from task_revisions
union all
select noted.audit_key, cast('run' as text), task_id, cast((
    select name from task_revisions
    where task_key = noted.task_key and +audit_key < noted.audit_key order by revision desc limit 1
) as text)
from event_tasks as noted cross join tasks using (task_key)
union all
select audit_key, cast('setting' as text), name, name from setting_revisions
union all
select audit_key, cast('subscription' as text), cast(subscription_id as text),
    cast(coalesce(name, alias, subscription_id) as text)
from subscription_revisions
union all
select audit_key, cast('role' as text), subject_id, cast(subject_id || coalesce(': ' || role, '') as text)
from role_bindings
union all
select audit_key, cast('app' as text), name, name from app_revisions
union all
select audit_key, cast('grant' as text), holder,
    -- A variable's item is only a digest.
    cast(holder || ': ' || kind || iif(kind in ('read', 'write'), ' ' || item, '') as text)
from grant_revisions
union all
select audit_key, kind, name, name from secret_revisions
where kind <> 'setting' or revision > 1  -- the first is a part of the setting's own revision
union all
select audit_key, cast('library' as text), name, name from library_revisions
union all
select audit_key, cast('script' as text), path, path from script_versions
union all
-- Its event's target is the key's id, which a reader would take for the digest.
select audit_key, cast('checkpoint' as text), key_id, cast('checkpoint ' || checkpoint_no as text)
from checkpoints;

create view audit_touches as
-- For each event, how many things it touched, and the names of ten of them.
select
    audit_key,
    (
        -- The limit keeps the search inside, where it can use the indexes.
        select count(*) from (
            select 1 from event_rows where event_rows.audit_key = event.audit_key limit -1
        )
    ) as touched_count,
    (
        select group_concat(name, ', ') from (
            select name from (
                select name from event_rows where event_rows.audit_key = event.audit_key limit 10
            ) as few order by name
        ) as sorted
    ) as touched,
    (select item from event_rows where event_rows.audit_key = event.audit_key limit 1) as first_item
from audit_events as event;

create view audit_trail as
-- Each audit event, with what it really touched and whose act it was.
select
    event.audit_key, event.event_id,
    strftime('%Y-%m-%dT%H:%M:%fZ', event.occurred_at_ms / 1000.0, 'unixepoch') as occurred_at,
    event.operation, event.project_id, event.subject_id,
    case
        -- The targets of the others are an event, a plan, a file or a user, which no row replaces.
        when event.operation not in (
            'task.add', 'task.edit', 'task.enable', 'task.disable', 'task.archive', 'task.restore',
            'task.run', 'task.start', 'task.stop', 'setting.set', 'hook.set', 'hook.remove',
            'channel.set', 'channel.remove'
        ) then event.target
        when touches.touched_count = 0 then case when event.outcome <> 'allowed' then event.target end
        when touches.touched_count = 1 then touches.first_item
        when touches.touched_count <= 10 then touches.touched
        else touches.touched || ' (+' || (touches.touched_count - 10) || ')'
    end as target,
    event.outcome, event.reason,
    case when event.outcome = 'allowed' then touches.touched end as touched,
    case when event.outcome = 'allowed' then touches.touched_count else 0 end as touched_count,
    event.target as claimed_target,
    task.task_id as by_task, task.name as by_task_name, act.run_id as by_run,
    case when act.run_id is not null then coalesce(origin.subject_id, 'cronledger/serve') end
        as started_by,
    parent.run_id as started_by_run, event.judged_as,
    (
        select login_change from password_changes
        where subject_id = event.target and audit_key = event.audit_key
    ) as login_change,
    case when event.outcome <> 'allowed' then (
        select strftime('%Y-%m-%dT%H:%M:%fZ', until_ms / 1000.0, 'unixepoch')
        from last_refusals where audit_key = event.audit_key
    ) end as refusals_left_out_until,
    case when event.outcome <> 'allowed' then (
        select until_ms from last_refusals where audit_key = event.audit_key
    ) end as refusals_left_out_until_ms,
    event.project_version, event.binding_version, event.occurred_at_ms
from attributed_events as event
cross join audit_touches as touches on touches.audit_key = event.audit_key
left join run_acts as act on act.audit_key = event.audit_key
left join task_revisions as task on task.task_key = act.task_key and task.revision = act.task_revision
left join audit_events as origin on origin.audit_key = act.origin_key
left join run_acts as parent on parent.audit_key = act.request_key;

create view readable_audit_events as
-- For each reader: the events of their Projects, and their own outside any Project. Whoever may
-- list the users sees all of the latter, and the refusals that name a Project which is not there.
select reader.subject_id as reader_id, event.*
from subjects as reader cross join audit_trail as event
where case
    when event.project_id in (select project_id from projects)
        then (reader.subject_id, event.project_id) in (
            select subject_id, project_id from policy_decisions
            where operation = 'audit.read' and outcome = 'allowed'
        )
    else event.judged_as = reader.subject_id or reader.subject_id in (
        select subject_id from policy_decisions
        where operation = 'user.list' and outcome = 'allowed'
    )
end;

-- This view shows what each task can be called by.
create view task_names as
select tasks.project_id, tasks.task_id, number, name, task_key
from tasks join task_revisions using (task_key, revision) left join task_numbers using (task_key);

-- This view lists the events that revised, started or stopped each task, those of its script, and
-- the refusals that named it. An event may be listed twice.
create view task_events (project_id, task_id, audit_key) as
select task.project_id, task.task_id, revised.audit_key
from tasks as task cross join task_revisions as revised using (task_key)
union all
select project_id, task_id, audit_key from tasks cross join event_tasks using (task_key)
union all
select project_id, task_id, audit_key from tasks cross join run_acts using (task_key)
union all
-- A refusal names tasks as its caller did: by id, number or name, with commas between them.
select task.project_id, task.task_id, event.audit_key
from task_names as task cross join audit_events as event using (project_id)
where outcome <> 'allowed' and not exists (select 1 from event_tasks where audit_key = event.audit_key)
  and case
      when operation = 'run.stop'
          then target in (select cast(run_id as text) from runs where task_key = task.task_key)
      when operation like 'task.%' and operation <> 'task.add' or operation = 'code.write' then exists (
          select 1 from (
              select name from task_revisions
              where task_key = task.task_key and audit_key < event.audit_key
              order by revision desc limit 1
          ) as at_that_time
          where instr(', ' || target || ', ', ', ' || task.task_id || ', ') > 0
             or instr(', ' || target || ', ', ', ' || task.number || ', ') > 0
             or instr(', ' || target || ', ', ', ' || at_that_time.name || ', ') > 0
      )
  end;

-- This view lists the events of each subject, as attributed_events names it.
create view subject_events as
select *, strftime('%Y-%m-%dT%H:%M:%fZ', occurred_at_ms / 1000.0, 'unixepoch') as occurred_at
from (
    select subject_id, occurred_at_ms, audit_key from audit_events as event
    where not exists (select 1 from run_acts where audit_key = event.audit_key and call_key is not null)
    union all
    select asked.subject_id, event.occurred_at_ms, event.audit_key
    from audit_events as asked
    cross join run_acts as act on act.call_key = asked.audit_key
    cross join audit_events as event on event.audit_key = act.audit_key
    where asked.operation = 'ql.call'
) as filed;

-- This view sorts the operations into the kinds by which the trail is filtered.
create view operation_kinds as
select operation, case
    when operation in ('task.run', 'task.start', 'task.stop', 'task.dismiss') then 'runs'
    when word in ('run', 'log') then 'runs'
    when word = 'task' then 'tasks'
    when word = 'env' then 'envs'
    when word in ('script', 'hook', 'config', 'library', 'code') then 'scripts'
    when word in ('subscription', 'source', 'ql') then 'subscriptions'
    when word in ('setting', 'channel', 'notify') then 'settings'
    when word in ('user', 'role', 'app', 'grant') then 'access'
    else 'upkeep'
end as kind
from (select operation, substr(operation, 1, instr(operation, '.') - 1) as word from operations) as named;

-- This view names what a Project's events can be about, also what has been removed since.
create view audit_names as
select project_id, 'task' as kind, task_id as item, number, name, false as is_removed
from task_names
union all
select project_id, 'subscription', cast(subscription_id as text), subscription_id,
    coalesce(name, alias), removed
from subscription_revisions as newest
where revision = (
    select max(revision) from subscription_revisions
    where project_id = newest.project_id and subscription_id = newest.subscription_id
)
union all
select project_id, 'user', subject_id, null, subject_id, false from current_bindings
union all
select distinct project_id, 'app', client_id, null, name, false from app_revisions;

-- This view lists the operations that change something, each with the operation that undoes it, or
-- else with the kind of change that has another way back.
create view ways_back as
select
    operation,
    case
        when revises = 'setting' then 'setting.undo'
        when operation in ('task.adopt', 'task.follow') then null
        when operation like 'task.%' and batch_kind = 'change_set' then 'task.undo'
    end as undone_by,
    case
        when operation in ('task.adopt', 'task.follow') then 'adoption'
        when operation in ('subscription.pull', 'subscription.refresh') then 'pull'
        when operation like 'env.%' then 'envs'
    end as other_way
from operations
-- A judgement of grants only follows somebody's change.
where coalesce(batch_kind, revises) is not null and operation <> 'grant.judge';

-- This view shows each allowed event that changed something, and what its change set holds.
create view change_history as
select
    audit_key, event_id, project_id, operation, subject_id,
    (select target from audit_trail where audit_key = event.audit_key) as target,
    occurred_at_ms, undone_by, other_way, task_count, setting_count,
    strftime('%Y-%m-%dT%H:%M:%fZ', occurred_at_ms / 1000.0, 'unixepoch') as occurred_at
from attributed_events as event cross join ways_back using (operation)
left join change_sets using (audit_key)
where outcome = 'allowed';

-- This view gives each revision of a task the revision whose work it stands for. An undo stands for
-- what it put back, and 0 is the time before the task. A step of the Envs is nobody's edit.
create view revision_origins as
select task_key, revision, (
    with recursive steps (reached) as (
        select task.revision
        union all
        select iif(operation <> 'task.undo', reached, (
            select revision from task_revisions
            where task_key = task.task_key and revision < reached
              and audit_key = (select audit_key from audit_events where event_id = event.target)
        )) - 1
        from steps
        cross join task_revisions as step on step.task_key = task.task_key and step.revision = reached
        cross join audit_events as event using (audit_key)
        where operation = 'task.undo' or operation like 'env.%'
    )
    select min(reached) from steps
) as origin
from task_revisions as task;

-- This view does the same for each revision of a setting.
create view setting_origins as
select project_id, name, revision, (
    with recursive steps (reached) as (
        select setting.revision
        union all
        select (
            select min(revision) from setting_revisions
            where project_id = setting.project_id and name = setting.name and revision < reached
              and audit_key = (select audit_key from audit_events where event_id = event.target)
        ) - 1
        from steps
        cross join setting_revisions as step
            on (step.project_id, step.name, step.revision)
                = (setting.project_id, setting.name, reached)
        cross join audit_events as event using (audit_key)
        where operation = 'setting.undo'
    )
    select min(reached) from steps
) as origin
from setting_revisions as setting;

-- This view gives each revision of a task the newest one, leaving out that of the open batch.
create view revised_tasks as
select audit_key, task_key, revision, (
    select revision from task_revisions
    where task_key = task.task_key and audit_key is not (select audit_key from open_batch)
    order by revision desc limit 1
) as newest
from task_revisions as task;

-- This view lists, for each change, the tasks and settings that are no longer as it left them, with
-- the change that each had last. Later changes that were themselves undone are in nobody's way.
create view undo_obstacles as
select
    event.event_id, head.task_id as item, head.name || ' (' || head.task_id || ')' as title,
    later.operation as later_operation, later.subject_id as later_subject,
    now.origin = coalesce((
        select origin from revision_origins
        where task_key = changed.task_key and revision = changed.revision - 1
    ), 0) as is_undone
from audit_events as event
cross join revised_tasks as changed using (audit_key)
cross join task_revisions as head on head.task_key = changed.task_key and head.revision = newest
cross join revision_origins as now on now.task_key = changed.task_key and now.revision = newest
cross join attributed_events as later on later.audit_key = head.audit_key
where newest <> changed.revision and now.origin <> (
    select origin from revision_origins where task_key = changed.task_key and revision = changed.revision
)
union all
select
    event.event_id, name, name, later.operation, later.subject_id,
    now.origin = coalesce((
        select origin from setting_origins
        where (project_id, name, revision) = (changed.project_id, changed.name, changed.revision - 1)
    ), 0)
from audit_events as event
cross join setting_revisions as changed using (audit_key, project_id)
cross join current_settings as present using (project_id, name)
cross join setting_revisions as head using (project_id, name)
cross join setting_origins as now using (project_id, name)
cross join attributed_events as later on later.audit_key = head.audit_key
where head.revision = present.revision and now.revision = present.revision and now.origin <> (
    select origin from setting_origins
    where (project_id, name, revision) = (changed.project_id, changed.name, changed.revision)
);

-- This view has a row while an undo is open, with the change that it names, if its Project has that.
create view open_undo as
select
    batch.operation, batch.target, undone.audit_key as undone_key,
    undone_by, other_way, task_count, setting_count
from open_batch as batch
-- Not change_history, which SQLite would work out whole for an outer join.
left join audit_events as undone
    on undone.event_id = batch.target and undone.project_id = batch.project_id
   and undone.outcome = 'allowed'
left join ways_back on ways_back.operation = undone.operation
left join change_sets on change_sets.audit_key = undone.audit_key
where batch.operation in ('task.undo', 'setting.undo');

-- This view gives the next revision of each task that the open undo is about. It is the one before
-- the change, in today's environment. No task is ever deleted, so one that was added is archived.
create view tasks_to_undo as
select
    changed.task_key, newest + 1 as revision, old.project_id, old.task_id, old.name,
    iif(changed.revision = 1, old.next_labels_json, old.labels_json) as labels_json,
    changed.revision > 1 and old.enabled as enabled, old.execution_key, head.recipe_key,
    old.revision as old_revision
from revised_tasks as changed
cross join task_revisions as head on head.task_key = changed.task_key and head.revision = newest
cross join task_transitions as old
    on old.task_key = changed.task_key and old.revision = max(changed.revision - 1, 1)
   and old.change = 'archive'
where changed.audit_key = (select undone_key from open_undo);

-- This view gives the next revision of each of their triggers. One that came later is turned off.
create view triggers_to_undo as
select
    task.task_key, now.trigger_no, now.revision + 1 as revision, task.revision as task_revision,
    old.task_revision = old_revision and old.enabled as enabled, old.kind, old.expression,
    old.timezone, old.misfire_policy, old.spec_json, task.project_id, task.task_id
from tasks_to_undo as task
cross join trigger_revisions as now
    on now.task_key = task.task_key and now.task_revision = task.revision - 1
cross join trigger_revisions as old
    on old.task_key = task.task_key and old.trigger_no = now.trigger_no and old.revision = coalesce((
        select revision from trigger_revisions
        where task_key = task.task_key and trigger_no = now.trigger_no
          and task_revision = old_revision
    ), now.revision);

-- This view gives the value that the open undo puts back in each of its settings.
create view settings_to_undo as
select changed.name, old.value, old.secret_name
from setting_revisions as changed
left join setting_revisions as old
    on old.project_id = changed.project_id and old.name = changed.name and old.revision = (
        select max(revision) from setting_history
        where project_id = changed.project_id and name = changed.name and revision < changed.revision
    )
where changed.audit_key = (select undone_key from open_undo) and changed.revision = (
    select min(revision) from setting_revisions
    where audit_key = changed.audit_key and name = changed.name
);

-- This routine refuses the open undo unless its change can be taken back.
create view check_undo (undone_event_id) as
select null where false;

-- This routine audits the undo of a change and, if that is allowed, opens its change set and puts
-- back the settings.
create view undo_change_set (event_id, subject_id, project_id, undone_event_id) as
select null, null, null, null where false;

-- This view lists what keeps work from being done. It is empty when all is well. The subject is the
-- subscription or the channel that fails, or the run that hangs, and the code says why.
create view project_problems (project_id, problem, count, since_ms, subject, code) as
select project_id, 'triggers_late', count(*), min(due_at_ms), null, null
from schedules cross join tasks using (task_key)
where due_at_ms < (select now_ms - 10000 from clock) and armed
group by project_id
union all
select project_id, 'runs_waiting', count(*), min(admitted_at_ms), null, null
from runs indexed by live_runs cross join tasks using (task_key)
where finished_at_ms is null and state = 'queued'
  and coalesce(delayed_until_ms, admitted_at_ms) < (select now_ms - 30000 from clock)
group by project_id
union all
select project_id, 'runs_abandoned', count(*), min(lease_until_ms), null, null
from runs indexed by live_runs cross join tasks using (task_key)
where finished_at_ms is null and lease_until_ms < (select now_ms from clock)
group by project_id
union all
select project_id, 'task_hangs', count(*), min(started_at_ms), cast(min(run_id) as text), min(sign)
from hanging_runs cross join tasks using (task_key) group by project_id, task_key
union all
select project_id, 'tasks_held', count(*), null, null, null
from held_tasks join tasks using (task_key) group by project_id
union all
select project_id, 'followed_task_archived', 1, null, handle, null
from stranded_followers cross join task_handles using (task_key)
union all
select project_id, 'batch_not_sealed', count(*), null, null, null from unsealed_batches
group by project_id
union all
select
    project_id, case state when 'outdated' then 'edits_outdated' else 'edits_replaced' end,
    count(*), min(changed_at_ms), null, null
from living_script_edits where state in ('outdated', 'replaced') group by project_id, state
union all
select project_id, 'runs_missed', count(*), min(due_at_ms), null, null
from overdue_tasks group by project_id
union all
select project_id, 'accounts_lost', count(*), min(occurred_at_ms), null, null
from loss_overview where not is_over group by project_id
union all
select project_id, 'channel_failing', 1, tried_at_ms, name, error
from channel_overview where error is not null
union all
select project_id, 'libraries_failing', 1, tried_at_ms, null, error
from living_library_orders where error is not null
union all
select project_id, 'backup_failing', 1, tried_at_ms, null, error
from backup_state, projects where error is not null
union all
select project_id, 'pull_failing', 1, finished_at_ms, cast(subscription_id as text), error
from subscription_heads join last_attempts using (project_id, subscription_id)
where enabled and error is not null;

-- This view lists the Projects in which something is scheduled or queued.
create view projects_needing_a_scheduler as
select project_id from projects as project
where exists (select 1 from live_run_counts where project_id = project.project_id and state = 'queued')
   or exists (
       select 1 from tasks cross join schedules using (task_key)
       where project_id = project.project_id and armed
   );

-- This view has one row of figures for each Project. The queue's age is of its oldest run, after
-- any random delay.
create view project_health as
with live as (
    select
        project_id, count(*) filter (where state = 'queued') as queued_runs,
        count(*) filter (where state = 'running') as running_runs,
        count(*) filter (where lease_until_ms < now_ms) as abandoned_runs,
        min(coalesce(delayed_until_ms, admitted_at_ms)) filter (where state = 'queued') as since_ms
    from clock, runs indexed by live_runs cross join tasks using (task_key)
    where finished_at_ms is null group by project_id
),
ended as (
    select
        project_id, count(*) filter (where started_at_ms is not null) as runs,
        count(*) filter (where state in failed_states) as failures
    from runs indexed by runs_by_end cross join tasks using (task_key)
    where finished_at_ms > (select now_ms - 3600000 from clock) group by project_id
),
outbox as (
    select
        project_id, count(*) filter (where state = 'queued') as queued,
        min(queued_at_ms) filter (where state = 'queued') as since_ms,
        count(*) filter (where state = 'given_up') as given_up
    from notifications group by project_id
)
select
    project_id, status,
    (
        select count(*) from tasks as head cross join task_revisions using (task_key, revision)
        where head.project_id = project.project_id and enabled
    ) as enabled_tasks,
    coalesce(queued_runs, 0) as queued_runs, coalesce(running_runs, 0) as running_runs,
    coalesce(abandoned_runs, 0) as abandoned_runs,
    coalesce(max(0, now_ms - live.since_ms), 0) as queue_age_ms,
    (
        select count(*) from schedules cross join tasks using (task_key)
        where due_at_ms < now_ms - 10000 and armed and project_id = project.project_id
    ) as late_triggers,
    coalesce(ended.runs, 0) as runs_in_last_hour,
    coalesce(ended.failures, 0) as failures_in_last_hour,
    coalesce(outbox.queued, 0) as queued_notifications,
    coalesce(max(0, now_ms - outbox.since_ms), 0) as outbox_age_ms,
    coalesce(outbox.given_up, 0) as given_up_notifications,
    (select max(0, now_ms - made_at_ms) from backup_state where made_at_ms is not null) as backup_age_ms,
    (select count(error) from backup_state) as failing_backups,
    (
        select count(*) from hanging_runs cross join tasks using (task_key)
        where project_id = project.project_id
    ) as hanging_runs,
    (select count(*) from overdue_tasks where project_id = project.project_id) as missed_tasks,
    (
        select count(*) from account_losses where project_id = project.project_id and not is_over
    ) as lost_accounts
from projects as project
cross join clock
left join live using (project_id)
left join ended using (project_id)
left join outbox using (project_id);

-- This view shows the failed runs of the last 24 hours.
create view recent_failures as
select
    project_id, number as task_number, run_id, state, reason, exit_code, node, finished_at_ms,
    strftime('%Y-%m-%dT%H:%M:%fZ', finished_at_ms / 1000.0, 'unixepoch') as finished_at
from runs indexed by runs_by_end cross join task_numbers using (task_key)
where state in failed_states
  and finished_at_ms > (select now_ms - 86400000 from clock);

-- This trigger audits the failure that locks a login. Only logins that exist have failures.
create trigger lock_outs_are_audited after insert on login_failures
begin
    insert into record_decision
    select
        lower(printf(
            '%s-%s-4%.3s-8%.3s-%s', hex(randomblob(4)), hex(randomblob(2)), hex(randomblob(2)),
            hex(randomblob(2)), hex(randomblob(6))
        )),
        kind || '.lock', project_id, 'cronledger/serve', subject_id
    from locked_logins join token_holders as holder using (kind, login)
    where kind = new.kind and login = new.login and address = new.address
      -- Many addresses that guess at one login are one event in ten minutes.
      and not exists (
          select 1 from audit_events
          where subject_id = 'cronledger/serve'
            and occurred_at_ms between new.failed_at_ms - 600000 and new.failed_at_ms + 600000
            and operation = new.kind || '.lock' and target = holder.subject_id
      );
end;

-- The failures were guesses at a secret that is gone, so a new one ends a lock-out.
create trigger new_passwords_unlock after insert on password_revisions
begin delete from login_failures where kind = 'user' and login = new.subject_id; end;

create trigger new_app_secrets_unlock after insert on app_revisions
begin delete from login_failures where kind = 'app' and login = new.client_id; end;

create trigger password_revisions_guard before insert on password_revisions
begin
    select raise(abort, 'password_revisions_are_consecutive')
    where new.revision
        <> (select count(*) + 1 from password_revisions where subject_id = new.subject_id);
    select raise(abort, 'password_is_authorized')
    where exists (select 1 from password_revisions where audit_key = new.audit_key) or not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and target = new.subject_id and (
            operation = 'user.password' and not new.from_session
            or operation = 'user.own_password' and subject_id = target
        )
    );
    select raise(abort, 'password_is_a_users')
    where new.subject_id not in (select subject_id from subjects where kind = 'user');
    -- Whoever sets it can act as the user, and must gain nothing by that.
    select raise(abort, 'password_is_set_by_its_users_owner')
    from current_authority as setter
    where setter.subject_id <> new.subject_id and exists (
        select 1 from current_bindings as held
        where held.subject_id = new.subject_id and held.role is not null and not exists (
            select 1 from current_bindings
            where project_id = held.project_id and subject_id = setter.subject_id and role = 'owner'
        )
    );
end;

create trigger set_password_body instead of insert on set_password
begin
    insert into record_decision
    values (
        new.event_id, iif(new.user_id = new.subject_id, 'user.own_password', 'user.password'),
        null, new.subject_id, new.user_id
    );
    insert into password_revisions
    select
        new.user_id,
        (select count(*) + 1 from password_revisions where subject_id = new.user_id),
        new.stretching, new.secret_digest, audit_key, new.second_factor,
        coalesce(new.from_session, false)
    from current_authority;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

create trigger setup_links_guard before insert on tokens when new.revision = 0
begin
    select raise(abort, 'setup_link_is_the_only_one') from tokens where revision = 0;
end;

create trigger issue_setup_link_body instead of insert on issue_setup_link
begin
    delete from tokens where revision = 0;
    insert into tokens
    select new.token_digest, subject_id, revision, now_ms, now_ms + lifetime_ms
    from token_holders, clock where kind = 'setup' and subject_id = new.subject_id;
    select raise(abort, 'setup_link_is_for_a_new_store') where changes() = 0;
end;

create trigger use_setup_link_body instead of insert on use_setup_link
begin
    select raise(abort, 'setup_link_is_alive')
    where not exists (select 1 from live_setup_links where token_digest = new.token_digest);
    insert into set_password
    select new.event_id, subject_id, subject_id, new.stretching, new.secret_digest, null, false
    from tokens where token_digest = new.token_digest;
    delete from tokens where token_digest = new.token_digest;
end;

create trigger issue_run_token_body instead of insert on issue_run_token
begin
    insert into forget_dead_tokens values (null);
    insert into tokens
    select new.token_digest, subject_id, 1, now_ms, null
    from running_subjects, clock
    where run_id = new.run_id and node = new.node and sandbox is new.sandbox;
    select raise(abort, 'token_fits_its_holder') where changes() = 0;
end;

create trigger env_receipts_no_delete before delete on env_receipts
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'env_receipts_append_only'); end;

create trigger followed_rows_no_delete before delete on followed_rows
when exists (select 1 from task_revisions where task_key = old.task_key and revision = old.revision)
begin select raise(abort, 'followed_rows_append_only'); end;

create trigger legacy_adoption_tasks_no_delete before delete on legacy_adoption_tasks
when exists (select 1 from tasks where task_key = old.task_key)
begin select raise(abort, 'legacy_adoption_tasks_append_only'); end;

create trigger backup_schedules_guard before insert on backup_schedules
begin
    select raise(abort, 'backup_schedules_are_consecutive')
    where new.revision <> (select coalesce(max(revision), 0) + 1 from backup_schedules);
    select raise(abort, 'backup_schedule_is_authorized') where not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and operation = 'backup.schedule'
    );
end;

create trigger backup_schedules_no_update before update on backup_schedules
begin select raise(abort, 'backup_schedules_append_only'); end;

create trigger backup_schedules_no_delete before delete on backup_schedules
begin select raise(abort, 'backup_schedules_append_only'); end;

create trigger backups_guard before insert on backups
begin
    select raise(abort, 'backup_is_begun_once') from backups where audit_key = new.audit_key;
    select raise(abort, 'backup_is_authorized') where not exists (
        select 1 from audit_events
        where audit_key = new.audit_key and outcome = 'allowed'
          and occurred_at_ms = new.started_at_ms
          and operation = iif(new.revision is null, 'store.backup', 'backup.make')
    );
    select raise(abort, 'scheduled_backup_runs_alone') from backups
    where state = 'running' and revision is not null
      and new.state = 'running' and new.revision is not null;
end;

create trigger backups_begin_running after insert on backups
when new.state <> 'running'
begin select raise(abort, 'backup_begins_running'); end;

create trigger backups_update_guard before update on backups
when old.state <> 'running' or (new.audit_key, new.revision, new.started_at_ms)
    is not (old.audit_key, old.revision, old.started_at_ms)
begin select raise(abort, 'finished_backup_is_final'); end;

create trigger backups_no_delete before delete on backups
begin select raise(abort, 'backups_are_kept'); end;

-- A failure is told once, until a backup has been made. One by hand tells whoever makes it.
create trigger backups_tell before update of state on backups
when new.state = 'failed' and new.revision is not null
begin
    insert into queue_facts
    select null, 'backup_failed', new.error, json_object('error', new.error) from backup_state
    where error is null and revision = new.revision;
end;

create trigger put_backup_schedule_body instead of insert on put_backup_schedule
begin
    insert into record_decision values (new.event_id, 'backup.schedule', null, new.subject_id, null);
    insert into backup_schedules
    select
        (select coalesce(max(revision), 0) + 1 from backup_schedules),
        new.schedule, new.timezone, new.folder, new.keep, new.passphrase_id, audit_key
    from current_authority;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

create trigger begin_backup_body instead of insert on begin_backup
begin
    insert into record_decision values (new.event_id, 'store.backup', null, new.subject_id, null);
    insert into backups (audit_key, state, started_at_ms)
    select audit_key, 'running', occurred_at_ms from audit_events
    where event_id = new.event_id and outcome = 'allowed';
end;

create trigger claim_backup_body instead of insert on claim_backup
begin
    update backups set state = 'failed', error = 'backup_was_cut_off' from clock
    where state = 'running' and revision is not null
      and now_ms not between lease_until_ms - 120000 and lease_until_ms;
    insert into record_decision
    select new.event_id, 'backup.make', null, 'cronledger/serve', null from backup_state
    where schedule is not null and newest_key = new.after_key and lease_until_ms is null;
    insert into backups (audit_key, revision, state, started_at_ms, lease_until_ms)
    select audit_key, revision, 'running', occurred_at_ms, occurred_at_ms + 60000
    from audit_events, backup_state where event_id = new.event_id and outcome = 'allowed';
end;

create trigger report_backup_body instead of insert on report_backup
begin
    update backups
    set state = new.state, error = new.error, left_out = new.left_out,
        lease_until_ms = iif(revision is null, null, now_ms + 60000)
    from clock where audit_key = new.audit_key and state = 'running';
end;

create trigger checkpoint_keys_guard before insert on checkpoint_keys
begin
    select raise(abort, 'checkpoint_key_is_added_once') from checkpoint_keys where key_id = new.key_id;
    -- A node or an owner adds the first key, and only an audited owner another.
    select raise(abort, 'checkpoint_key_is_authorized')
    where not case
        when new.audit_key is null then not exists (select 1 from checkpoint_keys) and exists (
            select 1 from policy_decisions
            where subject_id = new.subject_id and outcome = 'allowed'
              and operation in ('ledger.checkpoint', 'ledger.keep')
        )
        else exists (
            select 1 from current_authority
            where audit_key = new.audit_key and operation = 'ledger.accept_loss'
              and subject_id = new.subject_id and target = new.key_id
        )
    end;
    -- A key's holder sees which tables each event wrote to.
    select raise(abort, 'checkpoint_key_needs_every_project')
    where new.subject_id <> 'cronledger/serve' and exists (
        select project_id from projects
        except
        select project_id from current_bindings where subject_id = new.subject_id and state = 'active'
    );
end;

create trigger checkpoint_keys_no_update before update on checkpoint_keys
begin select raise(abort, 'checkpoint_keys_append_only'); end;

create trigger checkpoint_keys_no_delete before delete on checkpoint_keys
begin select raise(abort, 'checkpoint_keys_append_only'); end;

create trigger checkpoints_guard before insert on checkpoints
begin
    select raise(abort, 'checkpoints_are_consecutive')
    from (
        select coalesce(max(checkpoint_no), 0) as checkpoint_no, max(audit_key) as audit_key
        from checkpoints where key_id = new.key_id
    )
    where new.checkpoint_no <> checkpoint_no + 1 or new.audit_key <= audit_key;
    select raise(abort, 'checkpoint_key_is_proven')
    where not exists (select 1 from checkpoint_keys where key_id = new.key_id);
    select raise(abort, 'checkpoint_is_authorized')
    where not exists (
        select 1 from audit_events
        where audit_key = new.audit_key and outcome = 'allowed' and occurred_at_ms = new.made_at_ms
          and new.accepts_loss = (operation = 'ledger.accept_loss')
          and operation in checkpoint_operations
          and target = new.key_id and new.former_names_json = '{}'
    );
end;

create trigger checkpoints_no_update before update on checkpoints
begin select raise(abort, 'checkpoints_append_only'); end;

create trigger checkpoints_no_delete before delete on checkpoints
begin select raise(abort, 'checkpoints_append_only'); end;

create trigger checkpoint_marks_guard before insert on checkpoint_marks
begin
    select raise(abort, 'window_is_marked_once')
    from checkpoint_marks where audit_key = new.audit_key and first_key = new.first_key;
    select raise(abort, 'marks_come_with_their_checkpoint')
    where not exists (select 1 from checkpoints where audit_key = new.audit_key and checkpoint_no = (
        select max(checkpoint_no) from checkpoints as chain where chain.key_id = checkpoints.key_id
    ));
end;

create trigger checkpoint_marks_no_update before update on checkpoint_marks
begin select raise(abort, 'checkpoint_marks_append_only'); end;

create trigger checkpoint_marks_no_delete before delete on checkpoint_marks
begin select raise(abort, 'checkpoint_marks_append_only'); end;

create trigger add_checkpoint_key_body instead of insert on add_checkpoint_key
begin
    insert into checkpoint_keys values (
        new.key_id, lower(hex(randomblob(32))), new.subject_id,
        (select audit_key from current_authority where operation = 'ledger.accept_loss')
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

create trigger begin_checkpoint_body instead of insert on begin_checkpoint
begin
    select raise(abort, 'checkpoint_is_authorized') where new.operation not in checkpoint_operations;
    select raise(abort, 'checkpoint_key_is_proven')
    where new.operation <> 'ledger.accept_loss'
      and not exists (select 1 from checkpoint_keys where key_id = new.key_id);
    insert into record_decision values (new.event_id, new.operation, null, new.subject_id, new.key_id);
end;

-- A task's revision takes with it all that hangs on it, so no single delete leaves a task broken.
create trigger task_revisions_are_discarded after delete on task_revisions
when old.audit_key in (select audit_key from batches_to_discard)
begin
    select raise(abort, 'discard_leaves_nothing_dangling')
    where old.revision <> (select revision from tasks where task_key = old.task_key)
       or old.revision = 1 and exists (select 1 from task_numbers where task_key = old.task_key)
       or exists (select 1 from runs where task_key = old.task_key and task_revision = old.revision)
       or exists (
           select 1 from env_plans cross join env_plan_items using (plan_key)
           where task_key = old.task_key and trigger_no = 0 and revision = old.revision
       );
    delete from trigger_revisions where task_key = old.task_key and task_revision = old.revision;
    delete from followed_rows where task_key = old.task_key and revision = old.revision;
    delete from tasks where task_key = old.task_key and old.revision = 1;
    delete from legacy_adoption_tasks where task_key = old.task_key and old.revision = 1;
    delete from subscription_tasks where task_key = old.task_key and old.revision = 1;
    update tasks set revision = old.revision - 1 where task_key = old.task_key;
end;

create trigger trigger_revisions_are_discarded after delete on trigger_revisions
when exists (select 1 from current_authority where operation = 'batch.discard')
begin
    delete from triggers
    where task_key = old.task_key and trigger_no = old.trigger_no and old.revision = 1;
    update triggers set revision = old.revision - 1, fence = fence + 1, due_at_ms = null
    where task_key = old.task_key and trigger_no = old.trigger_no;
end;

create trigger setting_revisions_are_discarded after delete on setting_revisions
begin
    select raise(abort, 'discard_leaves_nothing_dangling') from setting_revisions
    where project_id = old.project_id and name = old.name and revision > old.revision
      and audit_key not in (select audit_key from batches_to_discard);
end;

create trigger subscription_revisions_are_discarded after delete on subscription_revisions
begin
    select raise(abort, 'discard_leaves_nothing_dangling') from subscription_revisions
    where project_id = old.project_id and subscription_id = old.subscription_id
      and revision > old.revision and audit_key not in (select audit_key from batches_to_discard);
end;

-- Its scripts count as the previous pull's, so the next one retires those that it does not find.
create trigger pulls_are_discarded before delete on pulls
when old.audit_key in (select audit_key from batches_to_discard)
begin
    select raise(abort, 'discard_leaves_nothing_dangling') from pulls
    where project_id = old.project_id and subscription_id = old.subscription_id
      and pull_no > old.pull_no;
    update subscription_scripts set last_pull_no = old.pull_no - 1
    where project_id = old.project_id and subscription_id = old.subscription_id
      and last_pull_no = old.pull_no;
    delete from pull_changes where audit_key = old.audit_key;
    delete from pull_moves where audit_key = old.audit_key;
end;

-- Nothing follows a row of an unsealed batch, which could then no longer be discarded.
create trigger pulls_follow_sealed_work after insert on pulls
begin
    select raise(abort, 'unsealed_batch_is_not_built_upon')
    from pulls as earlier cross join batches as batch using (audit_key)
    where earlier.project_id = new.project_id and subscription_id = new.subscription_id
      and pull_no = new.pull_no - 1 and audit_key <> new.audit_key and not sealed;
end;

create trigger setting_revisions_follow_sealed_work after insert on setting_revisions
begin
    select raise(abort, 'unsealed_batch_is_not_built_upon')
    from setting_revisions as earlier cross join batches as batch using (audit_key)
    where earlier.project_id = new.project_id and name = new.name
      and revision = new.revision - 1 and audit_key <> new.audit_key and not sealed;
end;

create trigger subscription_revisions_follow_sealed_work after insert on subscription_revisions
begin
    select raise(abort, 'unsealed_batch_is_not_built_upon')
    from subscription_revisions as earlier cross join batches as batch using (audit_key)
    where earlier.project_id = new.project_id and subscription_id = new.subscription_id
      and revision = new.revision - 1 and audit_key <> new.audit_key and not sealed;
end;

create trigger discard_batches_body instead of insert on discard_batches
begin
    insert into record_decision
    values (new.event_id, 'batch.discard', new.project_id, new.subject_id, null);
    delete from pulls where audit_key in (select audit_key from batches_to_discard);
    delete from env_receipts where audit_key in (select audit_key from batches_to_discard);
    delete from subscription_tasks where audit_key in (select audit_key from batches_to_discard);
    delete from task_revisions where audit_key in (select audit_key from batches_to_discard);
    delete from setting_revisions where audit_key in (select audit_key from batches_to_discard);
    delete from subscription_revisions where audit_key in (select audit_key from batches_to_discard);
    delete from execution_revisions
    where exists (select 1 from current_authority)
      and execution_key not in (select execution_key from task_revisions);
end;

create trigger environments_guard before insert on environments
begin
    select raise(abort, 'environment_is_appended_in_order')
    from current_environments where project_id = new.project_id and position <> new.position - 1;
    -- One event allows one entry.
    select raise(abort, 'environment_is_authorized')
    where exists (
        select 1 from environments
        where project_id = new.project_id and position = new.position - 1
          and audit_key = new.audit_key
    ) or not exists (
        select 1 from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'environment'
    );
    select raise(abort, 'environment_is_the_projects_secret')
    from current_authority
    where (new.secret_ref is not null or operation <> 'env.rollback') and not exists (
        select 1 from secret_envelopes
        where secret_ref = new.secret_ref and project_id = new.project_id and version > 0
    );
    select raise(abort, 'secret_revision_has_its_own_secret')
    from secret_revisions where secret_ref = new.secret_ref;
    select raise(abort, 'only_a_rollback_goes_back')
    from current_authority join environments using (project_id)
    where operation <> 'env.rollback' and secret_ref = new.secret_ref;
    select raise(abort, 'env_undo_names_a_version')
    from audit_events as event
    where audit_key = new.audit_key and operation = 'env.undo' and not exists (
        select 1 from environments as entry join secret_envelopes as kept using (secret_ref)
        where entry.project_id = new.project_id and cast(kept.version as text) = event.target
    );
    select raise(abort, 'envs_are_migrated_once')
    from current_authority join current_environments using (project_id)
    where operation in ('env.keep', 'env.apply') and is_migrated;
    select raise(abort, 'environment_keeps_its_origin')
    from current_authority join current_environments as before using (project_id)
    where new.recipe_key is not case
        when operation in ('env.keep', 'env.apply')
            then (select recipe_key from context_recipes where secret_ref = new.secret_ref)
        when operation = 'env.rollback' then 1
        else before.recipe_key
    end;
    -- A plan brings its own secret, and a rollback goes back to an earlier one.
    select raise(abort, 'environment_version_was_issued')
    from current_authority
    where operation not in ('env.apply', 'env.rollback') and not exists (
        select 1 from secret_envelopes
        where secret_ref = new.secret_ref and audit_key = new.audit_key
    );
end;

create trigger environment_bases_guard before insert on environment_bases
begin
    select raise(abort, 'version_has_one_base')
    from environment_bases where project_id = new.project_id and position = new.position;
    -- A rotation and a panel's Envs are stored whole.
    select raise(abort, 'base_comes_with_its_version')
    where not exists (
        select 1 from current_authority join environments using (audit_key, project_id)
        where project_id = new.project_id and position = new.position
          and operation in ('env.edit', 'env.restore', 'env.undo')
    );
    select raise(abort, 'base_is_a_living_version')
    where new.base_position >= new.position or not exists (
        select 1 from possible_bases where position = new.base_position
    );
    select raise(abort, 'chain_of_bases_is_short')
    from possible_bases where position = new.base_position and new.depth <> depth + 1;
end;

create trigger environment_bases_no_update before update on environment_bases
begin select raise(abort, 'environment_bases_append_only'); end;

create trigger environment_bases_no_delete before delete on environment_bases
begin select raise(abort, 'environment_bases_append_only'); end;

create trigger build_on_body instead of insert on build_on
begin
    insert into environment_bases
    select project_id, newest.position, base.position, base.depth + 1
    from current_authority join current_environments as newest using (project_id)
    cross join possible_bases as base
    where base.secret_ref = new.base_ref;
    select raise(abort, 'base_is_a_living_version') where changes() = 0;
end;

create trigger whole_copies_guard before insert on whole_copies
begin
    select raise(abort, 'version_is_copied_once') from whole_copies where secret_ref = new.secret_ref;
    select raise(abort, 'copy_is_made_for_pruning')
    where not exists (
        select 1 from current_authority
        cross join possible_bases as version
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('env.prune', 'env.expire')
          and version.secret_ref = new.secret_ref and version.depth > 0
    );
    select raise(abort, 'copy_has_its_own_secret')
    where exists (select 1 from whole_copies where copy_ref = new.copy_ref) or not exists (
        select 1 from secret_envelopes where secret_ref = new.copy_ref and audit_key = new.audit_key
    );
end;

create trigger whole_copies_no_update before update on whole_copies
begin select raise(abort, 'whole_copies_append_only'); end;

create trigger whole_copies_no_delete before delete on whole_copies
begin select raise(abort, 'whole_copies_append_only'); end;

create trigger keep_whole_copy_body instead of insert on keep_whole_copy
begin
    insert into whole_copies
    select new.secret_ref, new.copy_ref, project_id, audit_key from current_authority;
    select raise(abort, 'copy_is_made_for_pruning') where changes() = 0;
end;

create trigger secret_envelopes_guard before insert on secret_envelopes
begin
    -- A whole copy takes no number from the versions: it has the negative of its version's.
    select raise(abort, 'secret_versions_are_consecutive')
    where case
        when (select operation from current_authority) in ('env.prune', 'env.expire')
            then new.version >= 0
              or exists (select 1 from secret_envelopes where version = new.version)
        else new.version <> (select coalesce(max(version), 0) + 1 from secret_envelopes)
    end;
    select raise(abort, 'secret_ref_is_unique')
    where exists (select 1 from secret_envelopes where secret_ref = new.secret_ref);
    -- A plan brings its secret, and its steps bring none.
    select raise(abort, 'secret_is_authorized')
    where not exists (
        select 1 from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id
          and (operation in ('env.plan', 'env.prune', 'env.expire', 'setting.set')
               or revises in ('environment', 'hook', 'channel', 'source', 'grant', 'retirement')
                  and batch_kind is null)
    );
end;

create trigger secret_envelopes_no_delete before delete on secret_envelopes
when not exists (
    select 1 from destroyed_secrets
    where secret_ref in (
        old.secret_ref, (select secret_ref from whole_copies where copy_ref = old.secret_ref)
    )
)
begin select raise(abort, 'secret_envelopes_append_only'); end;

create trigger secret_revisions_guard before insert on secret_revisions
begin
    select raise(abort, 'secret_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from secret_revisions
        where project_id = new.project_id and kind = new.kind and name = new.name
    );
    -- A rotation only writes again what is there.
    select raise(abort, 'secret_revision_is_authorized')
    where not exists (
        select 1 from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and case
            when operation = 'env.rotate' then (new.project_id, new.kind, new.name)
                in (select project_id, kind, name from current_secrets)
            else revises = new.kind
        end and (operation = new.kind || '.remove') = (new.secret_ref is null)
    );
    -- A source has the hooks, which run outside the sandbox. A node keeps only that of a `ql` line.
    select raise(abort, 'node_keeps_only_ql_sources') from current_authority
    where operation = 'source.keep' and not exists (
        select 1 from subscription_heads
        where project_id = new.project_id and cast(subscription_id as text) = new.name
          and alias glob 'ql:*'
    );
    select raise(abort, 'secret_revision_has_its_own_secret')
    where new.secret_ref is not null and (
        not exists (
            select 1 from secret_envelopes
            where secret_ref = new.secret_ref and audit_key = new.audit_key
        ) or new.secret_ref in (select secret_ref from secret_revisions)
        or new.secret_ref in (select secret_ref from environments)
    );
end;

create trigger secret_revisions_no_update before update on secret_revisions
begin select raise(abort, 'secret_revisions_append_only'); end;

create trigger secret_revisions_no_delete before delete on secret_revisions
begin select raise(abort, 'secret_revisions_append_only'); end;

create trigger destroyed_secrets_guard before insert on destroyed_secrets
begin
    select raise(abort, 'secret_is_destroyed_once')
    from destroyed_secrets where secret_ref = new.secret_ref;
    select raise(abort, 'destruction_is_authorized')
    where not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('env.prune', 'env.expire')
    );
    select raise(abort, 'needed_secret_is_kept')
    where not exists (
        select 1 from prunable_secrets
        where secret_ref = new.secret_ref and project_id = new.project_id
    );
    select raise(abort, 'base_outlives_what_is_built_on_it')
    from needed_bases where base_ref = new.secret_ref;
    -- Whatever the clock says.
    select raise(abort, 'expiry_keeps_the_newest_versions')
    from current_authority cross join prunable_secrets
    where operation = 'env.expire' and secret_ref = new.secret_ref and is_among_newest;
end;

create trigger destroyed_secrets_take_envelope after insert on destroyed_secrets
begin
    delete from secret_envelopes
    where secret_ref in (
        new.secret_ref, (select copy_ref from whole_copies where secret_ref = new.secret_ref)
    );
end;

create trigger begin_secret_change_body instead of insert on begin_secret_change
begin
    select raise(abort, 'secret_revision_is_authorized')
    where new.operation not glob 'hook.*' and new.operation not glob 'grant.*'
      and new.operation not glob 'retirement.*'
      and new.operation
          not in ('env.rotate', 'channel.set', 'channel.remove', 'source.set', 'source.keep');
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
end;

create trigger put_secret_body instead of insert on put_secret
begin
    select raise(abort, 'secret_revision_is_authorized')
    where not exists (select 1 from current_authority);
    insert into secret_revisions
    select
        project_id, new.kind, new.name,
        (
            select count(*) + 1 from secret_revisions
            where project_id = authority.project_id and kind = new.kind and name = new.name
        ),
        new.secret_ref, audit_key
    from current_authority as authority;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

create trigger destroy_secrets_body instead of insert on destroy_secrets
begin
    select raise(abort, 'destruction_is_authorized')
    where new.operation not in ('env.prune', 'env.expire');
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
    insert into destroy_unless_needed
    select secret_ref, new.project_id, audit_key
    from current_authority cross join prunable_secrets as secret
    where secret_ref in (select value from json_each(new.secret_refs_json))
      and +secret.project_id = new.project_id
    order by depth_of_dependants desc nulls first;
end;

create trigger destroy_unless_needed_body instead of insert on destroy_unless_needed
begin
    insert into destroyed_secrets
    select new.secret_ref, new.project_id, new.audit_key
    where not exists (select 1 from needed_bases where base_ref = new.secret_ref);
end;

create trigger audit_events_guard before insert on audit_events
begin
    select raise(abort, 'audit_keys_are_consecutive')
    where new.audit_key <> (select coalesce(max(audit_key), 0) + 1 from audit_events);
    select raise(abort, 'audit_event_id_is_unique')
    where exists (select 1 from audit_events where event_id = new.event_id);
    select raise(abort, 'time_is_the_databases')
    from clock, write_date where new.occurred_at_ms not in (now_ms, date_ms);
    select raise(abort, 'revisions_are_dated_in_order')
    from write_date where new.occurred_at_ms < date_ms;
    select raise(abort, 'audit_states_the_policy_decision')
    where (
        nullif(new.outcome, 'authorization_unavailable'), nullif(new.reason, 'policy_unavailable'),
        new.project_version, new.binding_version
    ) is not (
        select outcome, reason, project_version, binding_version
        from policy_decisions
        where project_id is new.project_id
          and subject_id = new.subject_id
          and operation = new.operation
    );
end;

-- A migration that adds rows drops this trigger, and makes it again.
create trigger operations_guard before insert on operations
begin select raise(abort, 'operations_come_from_migrations'); end;

create trigger operations_no_update before update on operations
begin select raise(abort, 'operations_come_from_migrations'); end;

create trigger record_decision_body instead of insert on record_decision
begin
    insert into audit_events (
        audit_key, event_id, operation, project_id, subject_id, target,
        outcome, reason, project_version, binding_version, occurred_at_ms
    )
    select
        (select coalesce(max(audit_key), 0) + 1 from audit_events),
        new.event_id, new.operation, new.project_id, new.subject_id, new.target,
        coalesce(decision.outcome, 'authorization_unavailable'),
        coalesce(decision.reason, 'policy_unavailable'),
        decision.project_version, decision.binding_version, write_date.date_ms
    from write_date
    left join policy_decisions as decision
        on decision.project_id is new.project_id
       and decision.subject_id = new.subject_id
       and decision.operation = new.operation;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

create trigger record_refusal_body instead of insert on record_refusal
when not exists (
    select 1 from policy_decisions
    where project_id is new.project_id and subject_id = new.subject_id
      and operation = new.operation and outcome = 'allowed'
)
begin
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
end;

create trigger library_orders_guard before insert on library_orders
begin
    select raise(abort, 'project_has_one_library_order')
    from library_orders where project_id = new.project_id;
    select raise(abort, 'library_order_is_authorized')
    where not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation = 'library.install'
    );
end;

create trigger library_orders_keep_their_event before update of project_id, audit_key on library_orders
begin select raise(abort, 'library_order_is_authorized'); end;

create trigger order_usual_libraries_body instead of insert on order_usual_libraries
begin
    insert into begin_library_install values (new.event_id, new.subject_id, new.project_id);
    insert into library_orders (project_id, audit_key)
    select project_id, audit_key from current_authority;
    insert into put_libraries
    select null, subject_id, project_id, 'library.add', (
        select json_group_array(json_array(kind, package || version)) from usual_libraries
        where comes = 'at_first' and (kind, package) not in (
            select kind, package from listed_packages where project_id = new.project_id
        )
    )
    from current_authority;
end;

create trigger finish_library_order_body instead of insert on finish_library_order
begin
    delete from library_orders where audit_key = new.audit_key and new.error is null;
    update library_orders set attempts = attempts + 1, tried_at_ms = now_ms, error = new.error
    from clock where audit_key = new.audit_key;
end;

create trigger note_missing_library_body instead of insert on note_missing_library
begin
    update runs set missing_kind = new.kind, missing_library = new.package
    where run_id = new.run_id and node = new.node and state = 'running';
end;

create trigger account_losses_guard before insert on account_losses
begin
    select raise(abort, 'loss_is_noted_once') from account_losses
    where project_id = new.project_id and row_id = new.row_id
      and (audit_key = new.audit_key or not is_over);
    select raise(abort, 'loss_is_a_programs_change')
    where not exists (
        select 1 from current_env_change
        where audit_key = new.audit_key and project_id = new.project_id and is_by_a_program
    );
end;

create trigger account_losses_keep_their_facts before update of
    project_id, row_id, audit_key, change, name_digest, value_digest, identity_digest, remark_digest
on account_losses
begin select raise(abort, 'loss_keeps_its_facts'); end;

create trigger account_losses_stay_over before update of is_over on account_losses
when new.is_over < old.is_over
begin select raise(abort, 'loss_keeps_its_facts'); end;

create trigger account_losses_delete_guard before delete on account_losses
when not old.is_over
begin select raise(abort, 'loss_is_kept_until_it_is_over'); end;

create trigger note_account_change_body instead of insert on note_account_change
begin
    -- A new row replaces the likeliest lost one of its variable, unless they are known to differ.
    -- A row that was there already replaces only one that is known to be the same account.
    update account_losses set is_over = true
    where (project_id, row_id, audit_key) = (
        select project_id, row_id, loss.audit_key
        from current_env_change cross join account_losses as loss using (project_id)
        where name_digest = new.name_digest and not is_over
          and new.change in ('added', 'enabled', 'edited') and (
              row_id = new.row_id or value_digest = new.value_digest or coalesce(
                  identity_digest = new.identity_digest,
                  new.change = 'added' and coalesce(remark_digest = new.remark_digest, true)
              )
          )
        order by
            row_id = new.row_id desc, value_digest = new.value_digest desc,
            identity_digest = new.identity_digest desc, remark_digest = new.remark_digest desc,
            loss.audit_key desc, row_id
        limit 1
    );
    -- Whatever a person does to the row shows that she knows.
    update account_losses set is_over = true
    from current_env_change as version
    where account_losses.project_id = version.project_id and row_id = new.row_id
      and (not is_by_a_program or new.change in ('added', 'enabled'));
    insert into account_losses
    select
        project_id, new.row_id, audit_key, new.change, new.name_digest, new.value_digest,
        new.identity_digest, new.remark_digest, null, false
    from current_env_change as version
    where is_by_a_program and new.change in ('disabled', 'removed')
      -- A script may keep a note in a variable for as long as it runs.
      and (new.change = 'removed' and new.created_at_ms >= run_started_at_ms) is not true
      and not exists (
          select 1 from account_losses
          where project_id = version.project_id and row_id = new.row_id and not is_over
      );
end;

create trigger note_account_changes_body instead of insert on note_account_changes
begin
    select raise(abort, 'loss_is_a_programs_change') where not exists (select 1 from current_env_change);
    insert into note_account_change
    select value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5, value ->> 6
    from json_each(new.changes_json)
    -- The losses come first, so that the same version may replace them.
    order by value ->> 1 not in ('disabled', 'removed'), key;
    delete from account_losses
    where project_id = (select project_id from current_env_change) and is_over and not exists (
        select 1 from notifications indexed by queued_notifications
        where project_id = account_losses.project_id and state = 'queued' and audit_key = told_key
    );
end;

-- After a rollback an id may come to stand for another row.
create trigger rollback_ends_losses after insert on environments
when (select operation from current_authority) = 'env.rollback'
begin
    update account_losses set is_over = true where project_id = new.project_id;
end;

create trigger tell_of_lost_accounts_body instead of insert on tell_of_lost_accounts
when exists (select 1 from losses_to_tell)
begin
    insert into notifications (
        project_id, channel, kind, task_key, run_id, detail, audit_key, queued_at_ms, due_at_ms
    )
    select
        project_id, channel, 'accounts_lost', task_key, run_id,
        substr(culprit || ': ' || group_concat('#' || row_id, ', '), 1, 255), told_key, now_ms, now_ms
    from (select * from losses_to_tell order by told_key, row_id) as loss
    cross join channels using (project_id), clock
    where task_key is null or exists (select 1 from task_channels where task_key = loss.task_key)
    group by told_key, channel;
    update account_losses set told_key = due.told_key
    from losses_to_tell as due
    where (account_losses.project_id, account_losses.row_id, account_losses.audit_key)
        = (due.project_id, due.row_id, due.audit_key);
end;

create trigger dismiss_lost_accounts_body instead of insert on dismiss_lost_accounts
begin
    insert into record_decision
    values (new.event_id, 'env.dismiss', new.project_id, new.subject_id, new.target);
    update account_losses set is_over = true
    where project_id = (select project_id from current_authority)
      and row_id in (select value from json_each(new.row_ids_json));
end;

create trigger notifications_guard before insert on notifications
begin
    select raise(abort, 'notification_id_is_unique')
    from notifications where notification_id = new.notification_id;
    select raise(abort, 'notification_begins_queued') where new.state <> 'queued';
    select raise(abort, 'notification_has_a_channel')
    where not exists (
        select 1 from channels where project_id = new.project_id and channel = new.channel
    );
    select raise(abort, 'message_is_authorized')
    where (new.kind = 'message' or coalesce(new.title, new.content) is not null) and not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation = 'notify.send'
    ) and not exists (
        select 1 from runs_just_matched
        where run_id = new.run_id and task_key = new.task_key and project_id = new.project_id
          and new.kind in ('output_matched', 'task_timed_out') and new.title is null
    );
end;

create trigger notifications_update_guard before update on notifications
begin
    select raise(abort, 'settled_notification_is_final') where old.state <> 'queued';
    select raise(abort, 'message_is_authorized')
    where (new.project_id, new.channel, new.kind) <> (old.project_id, old.channel, old.kind)
       or new.state = 'queued' and (new.title, new.content) is not (old.title, old.content);
end;

create trigger notifications_keep_their_facts
before update of notification_id, task_key, run_id, detail, audit_key, queued_at_ms, facts_json
on notifications when old.state = 'queued'
begin select raise(abort, 'notification_keeps_its_facts'); end;

create trigger notifications_delete_guard before delete on notifications
when old.state = 'queued'
begin select raise(abort, 'queued_notification_is_kept'); end;

create trigger alerts_tell after insert on alerts
when new.topic in ('queue_stalled', 'disk_nearly_full')
begin insert into queue_notice values (new.project_id, new.topic, nullif(new.subject, '')); end;

create trigger tell_of_failure_body instead of insert on tell_of_failure
begin
    insert into notifications (
        project_id, channel, kind, task_key, run_id, detail, queued_at_ms, due_at_ms
    )
    select
        project_id, channel, 'task_' || state, task_key, run_id,
        coalesce(reason, 'exit code ' || exit_code), now_ms, now_ms
    from runs cross join task_channels as task using (task_key), clock
    where run_id = new.run_id and not exists (
        select 1 from alerts
        where topic = 'task' and project_id = task.project_id and subject = task.task_id
    );
    insert into alerts
    select distinct 'task', project_id, task_id
    from runs cross join task_channels as task using (task_key)
    where run_id = new.run_id and not exists (
        select 1 from alerts
        where topic = 'task' and project_id = task.project_id and subject = task.task_id
    );
end;

create trigger runs_tell_of_recovery after update of state on runs
when new.state = 'succeeded' and exists (
    select 1 from tasks cross join alerts using (project_id)
    where task_key = new.task_key and topic = 'task' and subject = task_id
)
begin
    insert into notifications (project_id, channel, kind, task_key, run_id, queued_at_ms, due_at_ms)
    select project_id, channel, 'task_recovered', task_key, new.run_id, now_ms, now_ms
    from task_channels, clock where task_key = new.task_key;
    delete from alerts
    where topic = 'task'
      and (project_id, subject)
          = (select project_id, task_id from tasks where task_key = new.task_key);
end;

create trigger secret_revisions_end_channel after insert on secret_revisions
when new.kind = 'channel' and new.secret_ref is null
begin
    update notifications
    set state = 'given_up', claim = null, error = 'channel_removed', due_at_ms = now_ms + kept_ms,
        title = null, content = null, sent_parts = null
    from clock, outbox_limits
    where project_id = new.project_id and channel = new.name and state = 'queued';
end;

create trigger locked_logins_tell after insert on login_failures
begin
    -- No attempt is counted while it is locked. A user belongs to no Project, so all are told.
    insert into queue_facts
    select
        project_id, 'login_locked', subject_id || ' from ' || address,
        json_object('login', subject_id, 'address', address)
    from locked_logins join token_holders using (kind, login)
    where kind = new.kind and login = new.login and address = new.address;
end;

create trigger queue_notice_body instead of insert on queue_notice
begin insert into queue_facts values (new.project_id, new.kind, new.detail, null); end;

create trigger queue_facts_body instead of insert on queue_facts
begin
    insert into notifications (project_id, channel, kind, detail, facts_json, queued_at_ms, due_at_ms)
    select project_id, channel, new.kind, substr(new.detail, 1, 255), new.facts_json, now_ms, now_ms
    from channels, clock where new.project_id is null or project_id = new.project_id;
end;

create trigger note_conditions_body instead of insert on note_conditions
begin
    delete from alerts where topic = 'queue_stalled' and project_id not in stalled_projects;
    delete from alerts
    where topic = 'disk_nearly_full' and subject = new.machine and not new.disk_is_nearly_full;
    insert into alerts
    select 'queue_stalled', project_id, '' from channels where project_id in stalled_projects
    union
    select 'disk_nearly_full', project_id, new.machine from channels where new.disk_is_nearly_full
    except
    select * from alerts;
    insert into note_hangs values (null);
end;

create trigger send_message_body instead of insert on send_message
begin
    insert into record_decision
    values (new.event_id, 'notify.send', new.project_id, new.subject_id, null);
    select raise(abort, 'message_length_in_range') from current_authority
    where (
        length(cast(new.title as blob)) <= 1024 and length(cast(new.content as blob)) <= 65536
        and new.title || new.content <> ''
    ) is not true;
    select raise(abort, 'outbox_has_room')
    from current_authority cross join notifications indexed by queued_notifications
        using (project_id)
    where state = 'queued' group by channel having count(*) >= 1000;
    insert into notifications (
        project_id, channel, kind, detail, audit_key, title, content, queued_at_ms, due_at_ms
    )
    select
        project_id, channel, 'message', subject_id, audit_key, new.title, new.content,
        now_ms, now_ms
    from current_authority join channels using (project_id), clock;
end;

create trigger begin_channel_test_body instead of insert on begin_channel_test
begin
    insert into record_decision
    values (new.event_id, 'channel.test', new.project_id, new.subject_id, new.channel);
    insert into notifications (
        project_id, channel, kind, detail, audit_key, queued_at_ms, due_at_ms, attempts, claim
    )
    select
        project_id, new.channel, 'test', subject_id, audit_key, now_ms,
        -- With no claim, it is for a node to send.
        now_ms + iif(new.claim is null, 0, lease_ms), new.claim is not null, new.claim
    from current_authority, clock, outbox_limits;
end;

create trigger finish_notification_body instead of insert on finish_notification
begin
    update notifications
    set claim = null, error = new.error, tried_at_ms = now_ms,
        sent_parts = coalesce(new.sent_parts, sent_parts),
        -- Each pause is four times the one before.
        due_at_ms = now_ms + (first_pause_ms << 2 * (attempts - 1))
    from clock, outbox_limits
    where notification_id = new.notification_id and claim = new.claim
      and new.error is not null and attempts < most_attempts and kind <> 'test'
      -- Those who got it would get it again.
      and new.error <> 'partly_delivered';
    update notifications
    set state = iif(new.error is null, 'sent', 'given_up'), claim = null, error = new.error,
        tried_at_ms = now_ms, due_at_ms = now_ms + kept_ms, title = null, content = null,
        sent_parts = null
    from clock, outbox_limits
    where notification_id = new.notification_id and claim = new.claim;
end;

create trigger claim_notifications_body instead of insert on claim_notifications
begin
    insert into tell_of_missed_runs values (null);
    insert into tell_of_lost_accounts values (null);
    delete from notifications where notification_id in (
        select notification_id from notifications
        where due_at_ms <= (select now_ms from clock) and state <> 'queued' limit 500
    );
    insert into finish_notification
    select notification_id, claim, 'lease_ended', null from notifications
    where claim is not null and due_at_ms <= (select now_ms from clock);
    update notifications set claim = new.claim, attempts = attempts + 1, due_at_ms = now_ms + lease_ms
    from clock, outbox_limits
    where notification_id in (select * from next_notifications order by 1 limit max(new.most, 0));
end;

create trigger claim_message_of_run_body instead of insert on claim_message_of_run
begin
    update notifications set claim = new.claim, attempts = 1, due_at_ms = now_ms + lease_ms
    from clock, outbox_limits
    where notification_id = (
        select min(notification_id) from (
            select min(notification_id) as notification_id
            from notifications indexed by queued_notifications
            where state = 'queued' and kind = 'message' and detail glob 'run/' || new.run_id || '/*'
              and (exists (select 1 from runs where run_id = new.run_id and node = new.node) or exists (
                  select 1 from script_runs as run
                  where node = new.node and detail || '/' glob 'run/0/' || run.audit_key || '/*'
              ))
            group by channel having max(attempts) = 0
        ) as untried
    );
end;

create trigger refusals_are_bounded before insert on audit_events
when new.outcome <> 'allowed' and exists (
    select 1 from refusal_limit where most <= (
        select count(*) from audit_events
        where subject_id = new.subject_id and outcome <> 'allowed'
          and occurred_at_ms >= new.occurred_at_ms / span_ms * span_ms
          and occurred_at_ms < (new.occurred_at_ms / span_ms + 1) * span_ms
    )
)
begin
    select case new.reason
        when 'role_missing' then raise(abort, 'role_missing')
        when 'role_revoked' then raise(abort, 'role_revoked')
        when 'role_lacks_permission' then raise(abort, 'role_lacks_permission')
        when 'project_archived' then raise(abort, 'project_archived')
        when 'scope_missing' then raise(abort, 'scope_missing')
        when 'agent_needs_approval' then raise(abort, 'agent_needs_approval')
        when 'owner_required' then raise(abort, 'owner_required')
        else raise(abort, 'policy_unavailable')
    end;
end;

create trigger own_passwords_are_bounded before insert on audit_events
when new.outcome = 'allowed' and new.operation = 'user.own_password'
begin
    select raise(abort, 'password_changes_are_bounded') from refusal_limit where most <= (
        select count(*) from audit_events
        where subject_id = new.subject_id and operation = new.operation
          and occurred_at_ms >= new.occurred_at_ms / span_ms * span_ms
          and occurred_at_ms < (new.occurred_at_ms / span_ms + 1) * span_ms
    );
end;

create trigger run_acts_guard before insert on run_acts
begin
    select raise(abort, 'act_has_one_run') from run_acts where audit_key = new.audit_key;
    select raise(abort, 'act_is_its_runs')
    where not exists (
        select 1 from due_acts
        where audit_key = coalesce(new.call_key, new.audit_key)
          and (run_id, task_key, task_revision, request_key, origin_key) is
              (new.run_id, new.task_key, new.task_revision, new.request_key, new.origin_key)
    ) or new.call_key is not null and not exists (
        select 1 from audit_events as asked join audit_events as event using (project_id)
        where asked.audit_key = new.call_key and asked.operation = 'ql.call'
          and asked.outcome = 'allowed' and event.audit_key = new.audit_key
          and event.audit_key > asked.audit_key
          and event.audit_key = (select max(audit_key) from audit_events)
          and event.operation in (select operation from ql_operations)
          -- A person is a node only for her own `task run`, and only while that lasts.
          and (event.subject_id = 'cronledger/serve' or event.subject_id = (
              select subject_id from runs join audit_events using (audit_key)
              where run_id = new.run_id and finished_at_ms is null
          ))
    );
end;

create trigger run_acts_no_update before update on run_acts
begin select raise(abort, 'run_acts_append_only'); end;

create trigger run_acts_no_delete before delete on run_acts
begin select raise(abort, 'run_acts_append_only'); end;

create trigger audit_events_note_their_run after insert on audit_events
when new.subject_id glob 'run/*'
begin
    insert into run_acts select *, null from due_acts where audit_key = new.audit_key;
end;

create trigger note_ql_act_body instead of insert on note_ql_act
begin
    insert into run_acts
    select event.audit_key, run_id, task_key, task_revision, request_key, origin_key, act.audit_key
    from run_acts as act join audit_events as asked using (audit_key), audit_events as event
    where event.event_id = new.act_event_id and asked.event_id = new.call_event_id;
end;

create trigger admit_runs_body instead of insert on admit_runs
begin
    -- A claim may go on with the occurrence, its minute of the hour, and how many are passed over.
    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state, reason, finished_at_ms, passed_over
    )
    select
        task_key, task_revision, 'schedule', trigger_no, revision, due_at_ms, now_ms,
        case when missed then 'missed' when merged then 'skipped' else 'queued' end,
        case when missed then 'downtime' when merged then 'merged' end,
        iif(missed or merged, now_ms, null), passed_over
    from (
        select
            *, row_number() over (partition by task_key, missed order by due_at_ms) > 1 or exists (
                select 1 from runs
                where task_key = due.task_key and state = 'queued' and finished_at_ms is null
                  and node is null
            ) as merged
        from (
            select
                task_key, trigger_no, revision, task_revision, due_at_ms, now_ms,
                iif(due_at_ms < new.serving_since_ms and misfire_policy = 'skip', not exists (
                    select 1 from tasks_catching_up where task_key = schedules.task_key
                ), false) as missed,
                nullif(claim.value ->> 6, 0) as passed_over
            from clock cross join json_each(new.claims_json) as claim cross join schedules
            where task_key = claim.value ->> 0 and trigger_no = claim.value ->> 1
              and fence = claim.value ->> 2 and due_at_ms <= now_ms and armed
              and not exists (
                  select 1 from runs
                  where cause = 'schedule' and task_key = schedules.task_key
                    and trigger_no = schedules.trigger_no and scheduled_at_ms = due_at_ms
              )
        ) as due
    );
    -- A trigger with no due time gets its first here. One that is not armed is left with none.
    update triggers
    set fence = fence + 1, due_at_ms = iif(claim.armed, claim.next_ms, null),
        cursor_ms = coalesce(
            due_at_ms, max(coalesce(cursor_ms, 0), min(now_ms, claim.next_ms - 1)), cursor_ms
        )
    from (
        select task_key, trigger_no, armed, now_ms, value ->> 3 as next_ms
        from clock cross join json_each(new.claims_json) cross join schedules
        where task_key = value ->> 0 and trigger_no = value ->> 1 and fence = value ->> 2
          and coalesce(due_at_ms, 0) <= now_ms
        limit -1 offset 0  -- or the planner may read every claim again for each trigger
    ) as claim
    where triggers.task_key = claim.task_key and triggers.trigger_no = claim.trigger_no;
    update clock_mark set latest_ms = now_ms from clock where latest_ms < now_ms - 1000;
end;

create trigger admit_boot_runs_body instead of insert on admit_boot_runs
begin
    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state
    )
    select task_key, task_revision, 'boot', min(trigger_no), revision, now_ms, now_ms, 'queued'
    from schedules, clock
    where kind = 'boot' and armed
      and task_key not in (
          select task_key from runs
          where finished_at_ms is null and coalesce(lease_until_ms >= now_ms, true)
      )
    group by task_key;
    insert into hurry_retry
    select task_key from waiting_retries cross join schedules using (task_key)
    where kind = 'boot' and armed;
end;

create trigger request_run_body instead of insert on request_run
begin
    insert into record_decision
    values (new.event_id, 'task.run', new.project_id, new.subject_id, new.task_id);
    insert into runs (
        task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state,
        node, lease_until_ms
    )
    select
        task_key, revision, 'manual', audit_key, now_ms, now_ms, 'queued', new.node, lease_until_ms
    from current_authority join tasks using (project_id), clock, lease
    where task_id = target;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

create trigger start_tasks_body instead of insert on start_tasks
begin
    insert into record_decision
    values (new.event_id, 'task.start', new.project_id, new.subject_id, new.target);
    insert into require_own_tasks values (new.task_keys_json);
    insert into require_own_followers values (new.task_keys_json);
    insert into runs (
        task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state
    )
    select task_key, revision, 'manual', audit_key, now_ms, now_ms, 'queued'
    from current_authority cross join clock cross join tasks as task
    where task_key in (select value from json_each(new.task_keys_json))
      and +task.project_id = new.project_id and not exists (
          select 1 from runs
          where task_key = task.task_key and state = 'queued' and finished_at_ms is null
            and node is null
      );
    insert into note_tasks values (new.task_keys_json);
    -- Not null, or the time that it has waited would look like a stalled queue.
    update runs set delayed_until_ms = now_ms from clock
    where finished_at_ms is null and state = 'queued' and delayed_until_ms > now_ms
      and task_key in (select value from json_each(new.task_keys_json))
      and (select project_id from tasks where task_key = runs.task_key)
          = (select project_id from current_authority);
end;

create trigger delay_runs_body instead of insert on delay_runs
when exists (select 1 from random_delays)
begin
    update runs
    set delayed_until_ms = min(
        admitted_at_ms + 1 + abs(random() % drawn.longest_ms),
        coalesce(drawn.next_ms - 1000, admitted_at_ms + drawn.longest_ms)
    )
    from (
        select run.run_id, delay.longest_ms, claim.value ->> 3 as next_ms
        from random_delays as delay
        cross join json_each(new.claims_json) as claim
        cross join runs as run
            on run.cause = 'schedule' and run.task_key = claim.value ->> 0
           and run.trigger_no = claim.value ->> 1 and run.scheduled_at_ms = claim.value ->> 4
        cross join task_revisions as task
            on task.task_key = run.task_key and task.revision = run.task_revision
        cross join delayable_executions using (execution_key)
        where task.project_id = delay.project_id
          and run.state = 'queued' and run.delayed_until_ms is null
          and not instr(coalesce(ignored_minutes, ''), ',' || (claim.value ->> 5) || ',')
          and exists (
              select 1 from json_each('["js", "mjs", "py", "pyc", "ts", "sh"]') as known
              where script glob '*.' || known.value
                and coalesce(instr(extensions, ',' || known.value || ','), true)
          )
        limit -1 offset 0
    ) as drawn
    where runs.run_id = drawn.run_id;
end;

create trigger correct_clock_body instead of insert on correct_clock
when exists (select 1 from clock_fault)
begin
    insert into record_decision
    select
        new.event_id, 'clock.correct', null, 'cronledger/serve',
        'back by ' || (behind_ms / 1000) || ' s'
    from clock_fault;
    update runs set state = 'cancelled', finished_at_ms = now_ms from clock
    where finished_at_ms is null and state = 'queued' and cause = 'schedule'
      and scheduled_at_ms > now_ms;
    delete from uncounted_runs where run_id in (
        select run_id from runs, clock
        where cause = 'schedule' and started_at_ms is null and scheduled_at_ms > now_ms
    );
    delete from runs
    where cause = 'schedule' and started_at_ms is null
      and scheduled_at_ms > (select now_ms from clock);
    update runs
    set lease_until_ms = min(runs.lease_until_ms, lease.lease_until_ms), delayed_until_ms = null
    from lease where finished_at_ms is null;
    update triggers set fence = fence + 1, cursor_ms = min(cursor_ms, now_ms), due_at_ms = null
    from clock where due_at_ms > now_ms or cursor_ms > now_ms;
    update notifications set due_at_ms = now_ms + iif(claim is null, 0, lease_ms)
    from clock, outbox_limits where state = 'queued' and due_at_ms > now_ms + lease_ms;
    update clock_mark set latest_ms = now_ms from clock;
end;

create trigger note_clock_step_body instead of insert on note_clock_step
begin
    update clock_mark set latest_ms = now_ms, stepped_at_ms = now_ms
    from clock where latest_ms <= now_ms;
end;

create trigger event_tasks_guard before insert on event_tasks
begin
    select raise(abort, 'task_is_noted_once')
    from event_tasks where audit_key = new.audit_key and task_key = new.task_key;
    select raise(abort, 'event_notes_its_own_tasks')
    where not exists (
        select 1 from newest_write as event cross join task_numbers as task
        where event.audit_key = new.audit_key and task_key = new.task_key
          and +task.project_id = event.project_id
          and operation in ('task.run', 'task.start', 'task.stop', 'run.stop')
          and case when outcome = 'allowed' then
              exists (select 1 from runs where task_key = new.task_key and finished_at_ms is null)
              or exists (select 1 from runs where task_key = new.task_key and audit_key = new.audit_key)
          else
              (select count(*) from event_tasks where audit_key = new.audit_key)
                  < (select most_tasks from refusal_limit)
          end
    );
end;

create trigger event_tasks_no_update before update on event_tasks
begin select raise(abort, 'event_tasks_append_only'); end;

create trigger event_tasks_no_delete before delete on event_tasks
begin select raise(abort, 'event_tasks_append_only'); end;

-- This trigger notes the task of each run that was asked for, whatever inserts it.
create trigger requested_runs_are_noted after insert on runs
when new.cause = 'manual' and not exists (
    select 1 from event_tasks where audit_key = new.audit_key and task_key = new.task_key
)
begin
    insert into event_tasks values (new.audit_key, new.task_key);
end;

create trigger note_tasks_body instead of insert on note_tasks
begin
    insert into event_tasks
    select event.audit_key, task_key from newest_write as event cross join task_numbers as task
    where task_key in (select value from json_each(new.task_keys_json))
      and +task.project_id = event.project_id
      and not exists (
          select 1 from event_tasks where audit_key = event.audit_key and task_key = task.task_key
      )
      and case when event.outcome = 'allowed' then
          exists (select 1 from runs where task_key = task.task_key and finished_at_ms is null)
      else exists (
          select 1 from policy_decisions
          where project_id = event.project_id and subject_id = event.subject_id
            and operation = 'task.read' and outcome = 'allowed'
      ) end
    order by task_key
    limit (select iif(outcome = 'allowed', -1, most_tasks) from newest_write, refusal_limit);
end;

create trigger told_matches_guard before insert on told_matches
begin
    select raise(abort, 'task_has_one_told_match') from told_matches where task_key = new.task_key;
end;

create trigger check_pattern_body instead of insert on check_pattern
begin
    select raise(abort, 'pattern_is_one_short_line')
    where length(new.pattern) not between 1 and 1000 or instr(cast(new.pattern as blob), x'00')
       or new.pattern glob '*[' || char(1) || '-' || char(31, 127) || '-' || char(159) || ']*';
end;

create trigger task_revisions_check_pattern after insert on task_revisions
when instr(new.labels_json, '"cronledger/fail-on"') and json_valid(new.labels_json)
begin insert into check_pattern values (new.labels_json ->> '$."cronledger/fail-on"'); end;

create trigger setting_revisions_check_pattern before insert on setting_revisions
when new.name in (select name from known_settings where kind = 'pattern')
begin insert into check_pattern values (new.value); end;

create trigger finish_matched_run_body instead of insert on finish_matched_run
begin
    select raise(abort, 'matched_run_has_failed')
    where (new.state in ('failed', 'timed_out') and new.exit_code is not null) is not true;
    select raise(abort, 'matched_lines_in_range')
    where (length(cast(new.lines as blob)) between 1 and 4096) is not true;
    select raise(abort, 'match_digest_is_sha256') where length(new.digest) is not 32;
    select raise(ignore) where not exists (
        select 1 from runs where run_id = new.run_id and node = new.node and finished_at_ms is null
    );

    delete from told_matches
    where task_key = (select task_key from runs where run_id = new.run_id) and (
        (digest, has_error) <> (new.digest, new.exit_code <> 0)
        or new.state = 'failed' and exists (
            select 1 from tasks cross join alerts using (project_id)
            where task_key = told_matches.task_key and topic = 'task' and subject = task_id
        )
    );
    insert into told_matches
    select distinct task_key, run_id, new.digest, new.exit_code <> 0
    from runs cross join task_channels using (task_key)
    where run_id = new.run_id and task_key not in (select task_key from told_matches);

    -- The lines take the place of the usual message, which the task's alert holds back. The alert
    -- stays only after a time limit, or one dead account would hide every later failure.
    insert into alerts
    select 'task', project_id, task_id from runs cross join tasks as task using (task_key)
    where run_id = new.run_id
      and (new.state = 'failed' or (task_key, run_id) in (select task_key, run_id from told_matches))
      and not exists (
          select 1 from alerts
          where topic = 'task' and project_id = task.project_id and subject = task.task_id
      );
    insert into finish_run values (new.run_id, new.node, new.state, 'output_matched', new.exit_code);
    delete from alerts
    where topic = 'task' and new.state = 'failed' and (project_id, subject) = (
        select project_id, task_id from runs_just_matched where run_id = new.run_id
    );

    insert into notifications (
        project_id, channel, kind, task_key, run_id, detail, content, queued_at_ms, due_at_ms
    )
    select
        project_id, channel, iif(new.state = 'failed', 'output_matched', 'task_timed_out'),
        task_key, run_id, 'exit code ' || new.exit_code, new.lines, now_ms, now_ms
    from runs cross join told_matches using (task_key, run_id)
    cross join task_channels using (task_key), clock
    where run_id = new.run_id;
end;

-- A success ends the matching lines. They become the task's alert, whose end is then told once.
create trigger runs_end_matches before update of state on runs
when new.state = 'succeeded' and new.task_key in (select task_key from told_matches)
begin
    delete from told_matches where task_key = new.task_key;
    insert into alerts
    select 'task', project_id, task_id from tasks as task
    where task_key = new.task_key and not exists (
        select 1 from alerts
        where topic = 'task' and project_id = task.project_id and subject = task.task_id
    );
end;

create trigger followers_guard before insert on runs when new.cause = 'follow'
begin
    select raise(abort, 'follower_is_due')
    where not exists (
        select 1 from due_followers
        where after_run_id = new.after_run_id and task_key = new.task_key
          and (task_revision, audit_key) is (new.task_revision, new.audit_key)
    );
end;

create trigger successes_start_followers after update of state on runs when new.state = 'succeeded'
begin
    insert into runs (
        task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state, reason,
        finished_at_ms, after_run_id
    )
    select
        task_key, task_revision, 'follow', audit_key, now_ms, now_ms,
        iif(merged, 'skipped', 'queued'), iif(merged, 'merged', null), iif(merged, now_ms, null),
        after_run_id
    from clock, (
        select *, exists (
            select 1 from runs
            where task_key = due.task_key and state = 'queued' and finished_at_ms is null
              and node is null
        ) as merged
        from due_followers as due where after_run_id = new.run_id
    )
    order by task_key;
end;

create trigger task_durations_guard before insert on task_durations
begin
    select raise(abort, 'task_has_one_duration') from task_durations where task_key = new.task_key;
end;

-- Nobody knows when a lost run ended.
create trigger runs_note_their_duration after update of state on runs
when old.state = 'running' and new.state not in ('running', 'lost')
begin
    insert into task_durations (task_key)
    select new.task_key where new.task_key not in (select task_key from task_durations);
    update task_durations
    set longest_ms = iif(is_longest, duration_ms, longest_ms),
        hangs_in_a_row = iif(sign is null, 0, hangs_in_a_row + 1),
        last_hang_ms = iif(sign is null, null, duration_ms)
    from (
        select
            duration_ms, sign, new.state in ('succeeded', 'failed') and new.exit_code is 0
                and duration_ms > coalesce(longest_ms, -1) as is_longest
        from run_durations cross join task_durations using (task_key) where run_id = new.run_id
    )
    where task_key = new.task_key and (is_longest or sign is not null or hangs_in_a_row > 0);
end;

create trigger note_hangs_body instead of insert on note_hangs
begin
    delete from alerts
    where topic = 'hang' and not exists (
        select 1 from runs where run_id = cast(subject as integer) and finished_at_ms is null
    );
    insert into notifications (
        project_id, channel, kind, task_key, run_id, detail, queued_at_ms, due_at_ms
    )
    select
        task.project_id, channel, sign, task_key, run_id,
        iif(sign = 'task_overdue', duration_ms / 60000, null), now_ms, now_ms
    from (
        select task_key, min(run_id) as run_id, duration_ms, sign from untold_hangs
        where task_key not in (
            select task_key from alerts cross join runs on run_id = cast(subject as integer)
            where topic = 'hang'
        )
        group by task_key
    ) cross join task_channels as task using (task_key) cross join clock;
    insert into alerts select 'hang', project_id, run_id from untold_hangs;
end;

create trigger missed_tasks_guard before insert on missed_tasks
begin
    select raise(abort, 'missed_task_is_listed_once') from missed_tasks where task_key = new.task_key;
    select raise(abort, 'missed_task_has_missed_a_run')
    where not exists (
        select 1 from runs
        where run_id = new.run_id and task_key = new.task_key and state = 'missed'
          and scheduled_at_ms = new.due_at_ms
    );
end;

create trigger missed_tasks_keep_their_run
before update of task_key, run_id, task_revision, due_at_ms on missed_tasks
begin select raise(abort, 'missed_task_has_missed_a_run'); end;

create trigger runs_note_a_miss after insert on runs
when new.state = 'missed'
begin
    delete from missed_tasks
    where task_key = new.task_key
      and not exists (select 1 from lasting_missed_tasks where task_key = new.task_key);
    update missed_tasks set noted_at_ms = new.admitted_at_ms where task_key = new.task_key;
    insert into missed_tasks
    select new.task_key, new.run_id, new.task_revision, new.scheduled_at_ms, new.admitted_at_ms, false
    where not exists (select 1 from missed_tasks where task_key = new.task_key)
      -- It may have been run by hand meanwhile. Occurrences that were passed over may be of just now.
      and iif(new.passed_over is null, new.scheduled_at_ms, new.admitted_at_ms - 60000) > coalesce((
          select started_at_ms from runs indexed by runs_of_task
          where task_key = new.task_key and started_at_ms is not null order by run_id desc limit 1
      ), 0);
end;

create trigger runs_make_up_for_a_miss after update of started_at_ms on runs
when old.started_at_ms is null and new.started_at_ms is not null
begin
    delete from missed_tasks where task_key = new.task_key;
end;

-- What was missed by a clock that ran ahead is still to come.
create trigger clock_mark_forgets_misses after update of latest_ms on clock_mark
when new.latest_ms < old.latest_ms
begin
    delete from missed_tasks where due_at_ms > new.latest_ms;
    update missed_tasks set noted_at_ms = new.latest_ms where noted_at_ms > new.latest_ms;
end;

create trigger tell_of_missed_runs_body instead of insert on tell_of_missed_runs
when exists (select 1 from projects_with_missed_runs_to_tell)
begin
    insert into notifications (project_id, channel, kind, detail, facts_json, queued_at_ms, due_at_ms)
    select
        project_id, channel, 'runs_missed',
        group_concat(name, ', ') filter (where place <= most_names)
            || iif(count(*) > most_names, ' (+' || (count(*) - most_names) || ')', ''),
        json_object(
            'tasks', json_group_array(name) filter (where place <= most_names), 'count', count(*)
        ),
        now_ms, now_ms
    from (
        select
            project_id, channel, substr(name, 1, 40) as name,
            row_number() over (partition by project_id, channel order by due_at_ms, task_key) as place
        from overdue_task_overview cross join task_channels using (task_key, project_id)
        where project_id in projects_with_missed_runs_to_tell
          and task_key in (select task_key from missed_tasks where not is_told)
        order by project_id, channel, place
    ), clock, missed_run_limits
    group by project_id, channel;
    update missed_tasks set is_told = true
    where not is_told and (
        select project_id from tasks where task_key = missed_tasks.task_key
    ) in projects_with_missed_runs_to_tell;
end;

create trigger start_missed_tasks_body instead of insert on start_missed_tasks
begin
    insert into start_tasks
    select new.event_id, new.subject_id, new.project_id, new.target, json_group_array(task_key)
    from overdue_tasks where task_key in (select value from json_each(new.task_keys_json));
end;

create trigger dismiss_missed_tasks_body instead of insert on dismiss_missed_tasks
begin
    insert into record_decision
    values (new.event_id, 'task.dismiss', new.project_id, new.subject_id, new.target);
    delete from missed_tasks
    where task_key in (select value from json_each(new.task_keys_json))
      and (select project_id from tasks where task_key = missed_tasks.task_key)
          = (select project_id from current_authority);
end;

create trigger expire_listed_runs_body instead of insert on expire_listed_runs
begin
    delete from runs
    where run_id in (
        select run_id from json_each(new.run_ids_json) cross join ended_runs on run_id = value
        where is_settled and not is_among_newest
    );
end;

create trigger begin_pruning_body instead of insert on begin_pruning
begin
    insert into record_decision
    values (new.event_id, 'run.prune', new.project_id, new.subject_id, null);
end;

create trigger prune_listed_runs_body instead of insert on prune_listed_runs
begin
    select raise(abort, 'pruning_is_authorized')
    where not exists (
        select 1 from audit_events as event
        where event_id = new.event_id and subject_id = new.subject_id
          and operation = 'run.prune' and outcome = 'allowed' and exists (
              select 1 from policy_decisions
              where project_id = event.project_id and subject_id = new.subject_id
                and operation = 'run.prune' and outcome = 'allowed'
          )
    );
    delete from runs
    where run_id in (
        select run_id
        from audit_events as event
        cross join json_each(new.run_ids_json) cross join ended_runs as run on run_id = value
        where event_id = new.event_id and run.project_id = event.project_id
          and finished_at_ms <= occurred_at_ms and is_settled
    );
end;

create trigger start_runs_body instead of insert on start_runs
begin
    -- A node that was only kept out of the store finds this at once, and has time to stop the run.
    update runs
    set state = 'lost', reason = 'lease_ended', finished_at_ms = now_ms, lease_until_ms = null,
        may_live_until_ms
            = iif(state = 'running', max(lease_until_ms + 30000, now_ms + 15000), null)
    from clock
    where finished_at_ms is null and lease_until_ms < now_ms and node <> new.node;

    update runs
    set state = iif(verdict = 'cancel', 'cancelled', 'skipped'),
        reason = iif(verdict = 'cancel', 'task_not_runnable', 'task_still_running'),
        finished_at_ms = now_ms, lease_until_ms = null
    from run_queue, clock
    where runs.run_id = run_queue.run_id and verdict in ('cancel', 'skip');
    update runs set stop_requested = true
    where state = 'running' and finished_at_ms is null and not stop_requested
      and iif(  -- each look at the queue judges all of it again, and this one is seldom needed
          exists (
              select 1 from runs as waiting indexed by live_runs
              where task_key = runs.task_key and state = 'queued' and finished_at_ms is null
          ),
          task_key in (select task_key from run_queue where verdict = 'replace'), false
      );

    update runs
    set state = 'running', node = new.node, started_at_ms = now_ms, task_revision = chosen.revision,
        lease_until_ms = lease.lease_until_ms,
        secret_ref = (
            select secret_ref from current_environments where project_id = chosen.project_id
        ),
        sandbox = (
            select sandbox from task_sandboxes
            where task_key = runs.task_key and revision = chosen.revision
        )
    from clock, lease, (
        select run_id, project_id, revision
        from (
            select
                min(run_id) as run_id, project_id, revision,
                row_number() over (partition by project_id order by min(run_id)) as place
            from run_queue
            where verdict = 'start' and coalesce(node = new.node, new.shared)
            group by task_key
        )
        left join (
            select project_id, most - (
                select count(*) from runs indexed by live_runs cross join tasks using (task_key)
                where finished_at_ms is null and state = 'running' and node = new.node
                  and project_id = limits.project_id
            ) as room
            from concurrency_limits as limits where new.by_settings
            limit -1  -- so that it is worked out once
        ) using (project_id)
        where place <= coalesce(room, place)
        order by 1 limit max(new.most, 0)
    ) as chosen
    where runs.run_id = chosen.run_id;
end;

create trigger renew_leases_body instead of insert on renew_leases
begin
    update runs set lease_until_ms = (select lease_until_ms from lease)
    where finished_at_ms is null and node = new.node and not stop_requested;
end;

create trigger finish_run_body instead of insert on finish_run
begin
    update runs
    set state = new.state, reason = new.reason, exit_code = new.exit_code,
        finished_at_ms = (select now_ms from clock), lease_until_ms = null
    where run_id = new.run_id and node = new.node and finished_at_ms is null;
end;

create trigger stop_run_body instead of insert on stop_run
begin
    insert into record_decision
    values (new.event_id, 'run.stop', new.project_id, new.subject_id, new.run_id);
    insert into require_own_tasks select json_array(task_key) from runs where run_id = new.run_id;
    insert into note_tasks select json_array(task_key) from runs where run_id = new.run_id;
    update runs
    set stop_requested = true, state = iif(state = 'queued', 'cancelled', state),
        reason = iif(state = 'queued', 'stopped', null),
        finished_at_ms = iif(state = 'queued', now_ms, null),
        lease_until_ms = iif(state = 'queued', null, lease_until_ms)
    from current_authority join tasks using (project_id), clock
    where run_id = new.run_id and runs.task_key = tasks.task_key;
end;

create trigger stop_tasks_body instead of insert on stop_tasks
begin
    insert into record_decision
    values (new.event_id, 'task.stop', new.project_id, new.subject_id, new.target);
    insert into require_own_tasks values (new.task_keys_json);
    insert into note_tasks values (new.task_keys_json);
    update runs
    set stop_requested = true, state = iif(state = 'queued', 'cancelled', state),
        reason = iif(state = 'queued', 'stopped', null),
        finished_at_ms = iif(state = 'queued', (select now_ms from clock), null),
        lease_until_ms = iif(state = 'queued', null, lease_until_ms)
    where finished_at_ms is null and task_key in (select value from json_each(new.task_keys_json))
      and (select project_id from tasks where task_key = runs.task_key)
          = (select project_id from current_authority);
end;

create trigger check_retries_body instead of insert on check_retries
begin
    select raise(abort, 'retries_in_range')
    where new.retries <> cast(min(max(cast(new.retries as integer), 0), 10) as text);
    select raise(abort, 'retry_delay_in_range')
    where new.delay_ms <> cast(min(max(cast(new.delay_ms as integer), 0), 86400000) as text);
end;

create trigger retries_guard before insert on runs when new.cause = 'retry'
begin
    select raise(abort, 'retry_is_due')
    where not exists (
        select 1 from due_retries
        where after_run_id = new.after_run_id
          and (task_key, task_revision, audit_key, attempt, delayed_until_ms, 'queued') is (
              new.task_key, new.task_revision, new.audit_key, new.attempt, new.delayed_until_ms,
              new.state
          )
    );
end;

create trigger failures_are_retried_or_told after update of state on runs
when new.state in failed_states
begin
    insert into tell_of_failure
    select new.run_id where not exists (select 1 from due_retries where after_run_id = new.run_id);
    -- Two overlapping runs that fail share one retry.
    insert into runs (
        task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state,
        delayed_until_ms, attempt, after_run_id
    )
    select
        task_key, task_revision, 'retry', audit_key, now_ms, now_ms, 'queued',
        delayed_until_ms, attempt, after_run_id
    from due_retries, clock
    where after_run_id = new.run_id
      and not exists (select 1 from waiting_retries where task_key = new.task_key);
end;

create trigger abandoned_retries_tell after update of state on runs
when new.cause = 'retry' and new.state in ('cancelled', 'skipped')
    and new.reason is not 'task_succeeded'
begin insert into tell_of_failure values (new.after_run_id); end;

create trigger successes_cancel_retries after update of state on runs when new.state = 'succeeded'
begin
    update runs set state = 'cancelled', reason = 'task_succeeded', finished_at_ms = now_ms
    from clock where run_id in (select run_id from waiting_retries where task_key = new.task_key);
end;

-- This trigger starts a waiting retry in the place of a run that was merged into it, so that no
-- delay holds up a schedule.
create trigger merged_runs_hurry_retries after insert on runs when new.reason = 'merged'
begin insert into hurry_retry values (new.task_key); end;

create trigger hurry_retry_body instead of insert on hurry_retry
begin
    update runs set delayed_until_ms = now_ms from clock
    where run_id in (select run_id from waiting_retries where task_key = new.task_key)
      and delayed_until_ms > now_ms;
end;

-- This trigger cancels the retry of a task that is disabled, without waiting for its delay. A start
-- by hand would otherwise join a run that can no longer start.
create trigger change_sets_cancel_retries after insert on change_sets when new.task_count > 0
begin
    update runs set state = 'cancelled', reason = 'task_not_runnable', finished_at_ms = now_ms
    from clock
    where run_id in (
        select run_id from waiting_retries as retry
        where not exists (select 1 from startable_runs where run_id = retry.run_id)
    );
end;

create trigger end_revoked_runs_body instead of insert on end_revoked_runs
begin
    update runs
    set stop_requested = true, state = iif(state = 'queued', 'cancelled', state),
        reason = iif(state = 'queued', 'request_revoked', null),
        finished_at_ms = iif(state = 'queued', (select now_ms from clock), null),
        lease_until_ms = iif(state = 'queued', null, lease_until_ms)
    where run_id in (select run_id from revoked_runs);
    update script_runs set stop_requested = true
    where finished_at_ms is null and audit_key in (select audit_key from revoked_script_runs);
    update pull_attempts
    set stop_requested = true, state = 'cancelled', finished_at_ms = (select now_ms from clock)
    where state = 'queued' and attempt_id in (select attempt_id from revoked_requests);
end;

create trigger role_changes_end_runs after insert on role_bindings when new.version > 1
begin insert into end_revoked_runs values (null); end;

create trigger app_changes_end_runs after insert on app_revisions when new.revision > 1
begin insert into end_revoked_runs values (null); end;

create trigger runs_guard before insert on runs
begin
    select raise(abort, 'run_id_is_unique') from runs where run_id = new.run_id;
    select raise(abort, 'occurrence_is_admitted_once')
    from runs
    where cause = 'schedule' and new.cause = 'schedule' and task_key = new.task_key
      and trigger_no = new.trigger_no and scheduled_at_ms = new.scheduled_at_ms;
    select raise(abort, 'failure_is_retried_once')
    from runs where cause = 'retry' and new.cause = 'retry' and after_run_id = new.after_run_id;
    select raise(abort, 'success_is_followed_once')
    from runs
    where cause = 'follow' and new.cause = 'follow' and after_run_id = new.after_run_id
      and task_key = new.task_key;
    select raise(abort, 'time_is_the_databases')
    from clock
    where new.admitted_at_ms <> now_ms or new.finished_at_ms <> now_ms
       or new.scheduled_at_ms > now_ms;
    select raise(abort, 'run_follows_its_states')
    where new.state <> 'queued' and new.state <> 'missed' and new.state <> 'skipped'
       or new.cause <> 'manual' and new.node is not null;
    select raise(abort, 'run_is_due')
    where new.cause <> 'manual' and new.after_run_id is null and not exists (
        select 1 from schedules
        where task_key = new.task_key and trigger_no = new.trigger_no and armed
          and revision = new.trigger_revision and task_revision = new.task_revision
          and iif(new.cause = 'boot', kind = 'boot', due_at_ms = new.scheduled_at_ms)
    );
    select raise(abort, 'run_is_authorized')
    where new.cause = 'manual' and (
        exists (select 1 from runs where task_key = new.task_key and audit_key = new.audit_key)
        or not exists (
            select 1 from current_authority join tasks using (project_id)
            where audit_key = new.audit_key and task_key = new.task_key
              and revision = new.task_revision and iif(
                  new.node is null,
                  operation = 'task.start', operation = 'task.run' and task_id = target
              )
        )
    );
    select raise(abort, 'requested_task_may_run') from task_obstacles
    where new.cause = 'manual' and task_key = new.task_key and obstacle is not null;
    select raise(abort, 'queued_runs_merge')
    from runs
    where new.state = 'queued' and new.node is null
      and task_key = new.task_key and state = 'queued' and finished_at_ms is null and node is null;
end;

create trigger runs_update_guard before update on runs
begin
    select raise(abort, 'finished_run_is_final') where old.finished_at_ms is not null;
    select raise(abort, 'run_keeps_its_facts')
    where (
        new.run_id, new.task_key, new.cause, new.trigger_no, new.trigger_revision, new.audit_key,
        new.scheduled_at_ms, new.admitted_at_ms, new.attempt, new.after_run_id, new.passed_over
    ) is not (
        old.run_id, old.task_key, old.cause, old.trigger_no, old.trigger_revision, old.audit_key,
        old.scheduled_at_ms, old.admitted_at_ms, old.attempt, old.after_run_id, old.passed_over
    ) or new.node is not coalesce(old.node, new.node) or new.stop_requested < old.stop_requested
      or (old.state <> 'queued' or new.state <> 'running')
        and (new.task_revision, new.secret_ref, new.started_at_ms, new.sandbox)
            is not (old.task_revision, old.secret_ref, old.started_at_ms, old.sandbox);
    select raise(abort, 'run_follows_its_states')
    where new.state <> old.state and iif(
        old.state = 'queued',
        new.state not in ('running', 'cancelled', 'skipped', 'lost'),
        new.state in ('queued', 'missed', 'skipped')
    );
    select raise(abort, 'time_is_the_databases') from clock
    where new.finished_at_ms <> now_ms or (old.state = 'queued' and new.started_at_ms <> now_ms);
    select raise(abort, 'run_may_start')
    where old.state = 'queued' and new.state = 'running' and not exists (
        select 1
        from startable_runs as task
        join execution_revisions as execution using (execution_key)
        join current_environments as newest using (project_id)
        where run_id = new.run_id and revision = new.task_revision
          and newest.secret_ref is new.secret_ref
          and (overlap = 'allow' or not exists (
              select 1 from runs_alive where task_key = new.task_key
          ))
    );
end;

-- A trigger of its own, which SQLite compiles only for a statement that sets this column.
create trigger runs_start_in_their_sandbox after update of started_at_ms, sandbox on runs
when old.state = 'queued' and new.state = 'running'
begin
    select raise(abort, 'run_starts_in_its_sandbox') from task_sandboxes
    where task_key = new.task_key and revision = new.task_revision and sandbox is not new.sandbox;
end;

create trigger runs_delete_guard before delete on runs
begin
    -- Once the row is gone, only the cursor keeps its occurrence from being admitted again.
    select raise(abort, 'only_settled_runs_are_pruned')
    where old.finished_at_ms is null or old.cause = 'schedule' and old.scheduled_at_ms > (
        select cursor_ms from triggers where task_key = old.task_key and trigger_no = old.trigger_no
    ) or exists (select 1 from failures_being_retried where run_id = old.run_id);
end;

-- This guard checks that a grant's revision comes next in order and is covered by an allowed event.
-- What is judged by mention can only be a first revision.
create trigger grant_revisions_guard before insert on grant_revisions
begin
    select raise(abort, 'grant_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from grant_revisions
        where project_id = new.project_id and holder = new.holder and kind = new.kind
          and item = new.item
    );
    select raise(abort, 'grant_is_authorized')
    where not exists (
        select 1 from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'grant'
    );
    select raise(abort, 'mention_decides_only_once')
    from current_authority
    where operation <> 'grant.set'
      and (new.revision > 1 or new.kind <> 'variable' or new.holder glob 'app/*');
    insert into require_a_node_admin
    select null where new.is_granted and (new.kind in ('read', 'write') or new.holder = 'project');
end;

create trigger grant_revisions_no_update before update on grant_revisions
begin select raise(abort, 'grant_revisions_append_only'); end;

create trigger grant_revisions_no_delete before delete on grant_revisions
begin select raise(abort, 'grant_revisions_append_only'); end;

-- This guard lets the key of a Project's grants be written once, and then only encrypted anew.
-- Under another key, what was revoked would be judged afresh.
create trigger grant_key_guard before insert on secret_revisions
when new.kind = 'grant' and new.revision > 1
begin
    select raise(abort, 'grant_key_is_kept') from current_authority where operation <> 'env.rotate';
end;

create trigger put_grants_body instead of insert on put_grants
begin
    select raise(abort, 'grant_is_authorized') where not exists (select 1 from current_authority);
    insert into grant_revisions
    select
        authority.project_id, value ->> 0, value ->> 1, value ->> 2,
        coalesce(before.revision, 0) + 1, value ->> 3, value ->> 4, audit_key
    from current_authority as authority
    cross join json_each(new.grants_json)
    left join current_grants as before
        on (before.project_id, holder, kind, item)
            = (authority.project_id, value ->> 0, value ->> 1, value ->> 2)
    where before.revision is null
       or operation = 'grant.set' and (not is_by_hand or is_granted <> value ->> 3);
    insert into queue_notice
    select distinct project_id, 'variables_granted', holder
    from current_authority join grant_revisions using (project_id, audit_key)
    where operation = 'grant.keep' and is_granted;
end;

create trigger variable_asks_guard before insert on variable_asks
begin
    select raise(abort, 'ask_is_noted_once') from variable_asks
    where (project_id, asker, item, is_withheld)
        = (new.project_id, new.asker, new.item, new.is_withheld);
end;

create trigger variable_asks_no_update before update on variable_asks
begin select raise(abort, 'variable_asks_append_only'); end;

create trigger variable_asks_no_delete before delete on variable_asks
begin select raise(abort, 'variable_asks_append_only'); end;

create trigger note_asks_body instead of insert on note_asks
begin
    insert into queue_notice
    select new.project_id, 'variables_wanted', new.asker from json_each(new.asks_json)
    where value ->> 1 and value ->> 0 not in (
        select item from variable_asks
        where project_id = new.project_id and asker = new.asker and is_withheld
        union all
        select item from current_grants
        where project_id = new.project_id and holder = new.asker and is_by_hand
    )
    limit 1;
    insert into variable_asks
    select new.project_id, new.asker, value ->> 0, value ->> 1, value ->> 2, now_ms
    from json_each(new.asks_json), clock
    where not exists (
        select 1 from variable_asks
        where (project_id, asker, item, is_withheld)
            = (new.project_id, new.asker, value ->> 0, value ->> 1)
    );
end;

create trigger require_own_revision_body instead of insert on require_own_revision
begin
    select iif(
        new.is_a_follower,
        raise(abort, 'followers_stay_in_the_sandbox'), raise(abort, 'script_stays_in_its_sandbox')
    )
    from writing_sandbox as writer
    where writer.sandbox is not (
        select sandbox from task_sandboxes where task_key = new.task_key and revision = new.revision
    );
end;

-- This guard lets a sandboxed script change only its sandbox's tasks. What it adds or edits must
-- bear that sandbox's label, so that no line of its own can lead out.
create trigger change_sets_stay_in_their_sandbox before insert on change_sets
when exists (select 1 from newest_write where subject_id glob 'run/*')
begin
    select raise(abort, 'script_stays_in_its_sandbox')
    from writing_sandbox as writer cross join task_revisions as task using (audit_key)
    where operation in ('task.add', 'task.edit')
      and labels_json ->> '$."cronledger/sandbox"' is not writer.sandbox;
    insert into require_own_revision
    select task_key, revision - 1, false
    from writing_sandbox cross join task_revisions using (audit_key) where revision > 1;
end;

create trigger require_own_tasks_body instead of insert on require_own_tasks
when exists (select 1 from writing_sandbox)
begin
    insert into require_own_revision
    select task_key, revision, false from tasks
    where task_key in (select value from json_each(new.task_keys_json));
end;

create trigger require_a_node_admin_body instead of insert on require_a_node_admin
begin
    select raise(abort, 'only_a_node_admin_lets_code_out')
    from current_authority join sandboxed_projects using (project_id)
    where subject_id not in node_admins;
end;

-- This guard keeps a sandboxed Project from pulling the node's own files, such as its keyring.
create trigger local_sources_need_a_node_admin after insert on subscription_revisions
when new.url like 'file:%' and new.url is not (
    select url from subscription_revisions
    where project_id = new.project_id and subscription_id = new.subscription_id
      and revision = new.revision - 1
)
begin insert into require_a_node_admin values (null); end;

create trigger script_runs_guard before insert on script_runs
begin
    select raise(abort, 'script_run_is_authorized')
    where new.node is not null or exists (select 1 from script_runs where audit_key = new.audit_key)
       or not exists (
           select 1 from current_authority
           where audit_key = new.audit_key and project_id = new.project_id and operation = 'script.run'
       );
    select raise(abort, 'script_run_begins_now') from clock, lease
    where (new.state, new.stop_requested) <> ('running', false) or new.sandbox is not null
       or new.started_at_ms not between now_ms - 60000 and now_ms
       or new.lease_until_ms not between now_ms and lease.lease_until_ms;
    select raise(abort, 'script_runs_are_few')
    where (
        select count(*) from script_runs, clock
        where project_id = new.project_id and finished_at_ms is null and lease_until_ms >= now_ms
    ) >= 8;
end;

create trigger script_runs_update_guard before update on script_runs
begin
    select raise(abort, 'script_run_keeps_its_facts')
    where old.finished_at_ms is not null or new.stop_requested < old.stop_requested
       or (new.audit_key, new.project_id, new.path, new.task_key, new.started_at_ms)
           is not (old.audit_key, old.project_id, old.path, old.task_key, old.started_at_ms)
       or old.node is not null and (new.node, new.sandbox) is not (old.node, old.sandbox);
    select raise(abort, 'time_is_the_databases') from clock
    where new.finished_at_ms <> now_ms;
end;

create trigger script_runs_delete_guard before delete on script_runs
begin
    select raise(abort, 'script_run_is_kept_for_30_days')
    where not exists (select 1 from expired_script_runs where audit_key = old.audit_key);
end;

-- A trigger of its own, which SQLite compiles only for a statement that sets these columns.
create trigger script_runs_start_in_their_sandbox after update of node, sandbox on script_runs
when old.node is null and new.node is not null
begin
    select raise(abort, 'script_run_starts_in_its_sandbox') from script_run_sandboxes
    where audit_key = new.audit_key and sandbox is not new.sandbox;
end;

create trigger begin_script_run_body instead of insert on begin_script_run
begin
    insert into record_decision
    values (new.event_id, 'script.run', new.project_id, new.subject_id, new.target);
    delete from script_runs where audit_key in (
        select expired.audit_key
        from expired_script_runs as expired join current_authority using (project_id)
    );
    insert into script_runs (audit_key, project_id, path, task_key, started_at_ms, lease_until_ms)
    select audit_key, project_id, new.path, new.task_key, now_ms, lease_until_ms
    from current_authority, clock, lease;
end;

create trigger claim_script_run_body instead of insert on claim_script_run
begin
    update script_runs
    set node = new.node, sandbox = (select sandbox from script_run_sandboxes where audit_key = new.id)
    where audit_key = new.id and node is null and finished_at_ms is null;
end;

create trigger renew_script_run_body instead of insert on renew_script_run
begin
    update script_runs set lease_until_ms = (select lease_until_ms from lease)
    where node = new.node and finished_at_ms is null;
end;

create trigger finish_script_run_body instead of insert on finish_script_run
begin
    update script_runs
    set state = new.state, reason = new.reason, exit_code = new.exit_code,
        finished_at_ms = (select now_ms from clock)
    where node = new.node and finished_at_ms is null;
end;

create trigger stop_script_run_body instead of insert on stop_script_run
begin
    insert into record_decision
    values (new.event_id, 'script.stop', new.project_id, new.subject_id, new.target);
    update script_runs set stop_requested = true
    where audit_key = new.id and finished_at_ms is null
      and project_id = (select project_id from current_authority);
end;

create trigger script_versions_note_their_dropping after delete on script_versions
begin
    insert into dropped_script_versions
    select
        old.project_id, old.path, old.version, old.origin, old.digest, old.size, old.written_at_ms,
        old.audit_key, audit_key
    from script_authority;
end;

-- Only a version that has gone, and that a later one follows. The trigger above fills each such gap
-- at once, which leaves none for anyone else.
create trigger dropped_script_versions_guard before insert on dropped_script_versions
begin
    select raise(abort, 'dropped_version_fills_its_gap')
    where new.version < 1 or (new.version = (
        select min(version) from script_versions
        where project_id = new.project_id and path = new.path and version >= new.version
    )) is not false or exists (
        select 1 from dropped_script_versions
        where project_id = new.project_id and path = new.path and version = new.version
    );
end;

create trigger dropped_script_versions_no_update before update on dropped_script_versions
begin select raise(abort, 'dropped_script_versions_append_only'); end;

create trigger dropped_script_versions_no_delete before delete on dropped_script_versions
begin select raise(abort, 'dropped_script_versions_append_only'); end;

create trigger note_script_edit_body instead of insert on note_script_edit
begin
    insert into script_edit_revisions
    select
        new.project_id, new.path,
        (
            select coalesce(max(revision), 0) + 1 from script_edit_revisions
            where project_id = new.project_id and path = new.path
        ),
        subscription_id, state, digest, upstream, authority.audit_key
    from script_authority as authority
    left join script_edits as edit on edit.project_id = new.project_id and edit.path = new.path;
end;

create trigger script_edits_note_their_start after insert on script_edits
begin insert into note_script_edit values (new.project_id, new.path); end;

create trigger script_edits_note_their_change after update on script_edits
begin
    insert into note_script_edit select old.project_id, old.path union select new.project_id, new.path;
end;

create trigger script_edits_note_their_end after delete on script_edits
begin insert into note_script_edit values (old.project_id, old.path); end;

create trigger script_edit_revisions_guard before insert on script_edit_revisions
begin
    select raise(abort, 'edit_revisions_follow_the_edit')
    where (new.subscription_id, new.state, new.digest, new.upstream) is not (
        select subscription_id, state, digest, upstream from script_edits
        where project_id = new.project_id and path = new.path
    ) or new.audit_key is not (select audit_key from script_authority) or new.revision <> (
        select coalesce(max(revision), 0) + 1 from script_edit_revisions
        where project_id = new.project_id and path = new.path
    );
end;

create trigger script_edit_revisions_no_update before update on script_edit_revisions
begin select raise(abort, 'script_edit_revisions_append_only'); end;

create trigger script_edit_revisions_no_delete before delete on script_edit_revisions
begin select raise(abort, 'script_edit_revisions_append_only'); end;

create trigger script_versions_guard before insert on script_versions
begin
    select raise(abort, 'script_versions_count_up')
    where new.version <> (
        select coalesce(max(version), 0) + 1 from script_versions
        where project_id = new.project_id and path = new.path
    );
    select raise(abort, 'script_change_is_authorized')
    where not exists (
        select 1 from script_authority
        where audit_key = new.audit_key and project_id = new.project_id
    );
end;

create trigger script_versions_no_update before update on script_versions
begin select raise(abort, 'script_versions_append_only'); end;

create trigger script_versions_delete_guard before delete on script_versions
begin
    select raise(abort, 'only_expired_versions_go')
    where not exists (
        select 1 from expired_script_versions
        where project_id = old.project_id and path = old.path and version = old.version
    );
    select raise(abort, 'script_change_is_authorized')
    where not exists (select 1 from script_authority where project_id = old.project_id);
end;

create trigger script_edits_guard before insert on script_edits
begin
    select raise(abort, 'edit_is_listed_once')
    from script_edits where project_id = new.project_id and path = new.path;
    select raise(abort, 'script_change_is_authorized')
    where not exists (
        select 1 from script_authority
        where audit_key = new.audit_key and project_id = new.project_id
    );
    select raise(abort, 'only_the_owner_keeps_an_edit') from script_authority
    where (operation <> 'script.write' or subject_id like 'run/%')
      and new.state in ('kept', 'outdated')
      and (new.project_id, new.subscription_id, new.state, new.digest, new.path)
          not in (select * from moving_script_edits);
    select raise(abort, 'edit_is_a_version')
    where not exists (
        select 1 from script_versions
        where digest = new.digest and project_id = new.project_id and path = new.path
    );
end;

create trigger script_edits_update_guard before update on script_edits
begin
    select raise(abort, 'script_change_is_authorized')
    where new.project_id <> old.project_id or not exists (
        select 1 from script_authority
        where audit_key = new.audit_key and project_id = new.project_id
    );
    select raise(abort, 'only_the_owner_keeps_an_edit') from script_authority
    where (operation <> 'script.write' or subject_id like 'run/%')
      and new.state in ('kept', 'outdated')
      and (old.state not in ('kept', 'outdated') or old.path <> new.path)
      and (new.project_id, new.subscription_id, new.state, new.digest, new.path)
          not in (select * from moving_script_edits);
    select raise(abort, 'edit_is_a_version')
    where not exists (
        select 1 from script_versions
        where digest = new.digest and project_id = new.project_id and path = new.path
    );
end;

create trigger script_edits_delete_guard before delete on script_edits
begin
    select raise(abort, 'script_change_is_authorized')
    where not exists (select 1 from script_authority where project_id = old.project_id);
end;

create trigger put_script_version_body instead of insert on put_script_version
begin
    select raise(abort, 'script_change_is_authorized')
    where not exists (select 1 from script_authority);
    insert into script_versions
    select
        project_id, new.path,
        (
            select coalesce(max(version), 0) + 1 from script_versions as kept
            where kept.project_id = authority.project_id and kept.path = new.path
        ),
        case when new.origin = 'found' and exists (
            select 1 from pulled_files as pulled
            where pulled.project_id = authority.project_id and pulled.path = new.path
              and pulled.digest = new.digest and subscription_id in (
                  select subscription_id from subscription_revisions
                  where project_id = authority.project_id
              )
        ) then 'pulled' else new.origin end,
        new.digest, new.size, new.written_at_ms, audit_key
    from script_authority as authority
    -- What a run wrote, or upstream offered, does not make the text before it new again.
    where coalesce(new.digest, '') <> coalesce((
        select coalesce(kept.digest, '') from script_versions as kept
        where kept.project_id = authority.project_id and kept.path = new.path
          and (kept.origin not in ('run', 'offered') or kept.origin = new.origin)
        order by version desc limit 1
    ), '');
end;

create trigger put_script_edit_body instead of insert on put_script_edit
begin
    select raise(abort, 'script_change_is_authorized')
    where not exists (select 1 from script_authority);
    delete from script_edits
    where new.state is null and path = new.path
      and project_id = (select project_id from script_authority);
    update script_edits
    set subscription_id = new.subscription_id, state = new.state,
        digest = new.digest, upstream = new.upstream, audit_key = authority.audit_key,
        is_news = case new.state
            when 'outdated' then upstream is not new.upstream
            when 'replaced' then true
            else false
        end
    from script_authority as authority
    where script_edits.project_id = authority.project_id and path = new.path;
    insert into script_edits
    select
        project_id, new.path, new.subscription_id, new.state,
        new.digest, new.upstream, audit_key, new.state = 'replaced'
    from script_authority as authority
    where new.state is not null and not exists (
        select 1 from script_edits as edit
        where edit.project_id = authority.project_id and edit.path = new.path
    );
end;

create trigger finish_script_change_body instead of insert on finish_script_change
begin
    select raise(abort, 'script_change_is_authorized')
    where not exists (select 1 from script_authority);
    insert into queue_facts
    select
        project_id, kind, caption || ': ' || group_concat(path, ' '),
        json_object('subscription', caption, 'paths', substr(group_concat(path, ' '), 1, 255))
    from (select * from script_news order by path)
    join subscription_captions using (project_id, subscription_id)
    where (project_id, subscription_id)
        in (select project_id, subscription_id from subscription_heads)
    group by project_id, subscription_id, kind;
    delete from script_versions
    where (project_id, path, version)
        in (select project_id, path, version from leaving_script_versions);
end;

create trigger record_file_change_body instead of insert on record_file_change
begin
    select raise(abort, 'change_fits_its_operation')
    where new.operation not in (select operation from operations where revises = 'file');
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.path);
end;

create trigger library_is_listed_once after insert on library_revisions when new.is_listed
begin
    select raise(abort, 'library_is_listed_once') from library_entries
    where project_id = new.project_id and kind = new.kind
    group by package having count(*) > 1 and max(name = new.name);
end;

create trigger revise_libraries_body instead of insert on revise_libraries
begin
    insert into record_decision
    values (
        coalesce(new.event_id, lower(printf(
            '%s-%s-4%.3s-8%.3s-%s', hex(randomblob(4)), hex(randomblob(2)), hex(randomblob(2)),
            hex(randomblob(2)), hex(randomblob(6))
        ))),
        new.operation, new.project_id, new.subject_id, null
    );
    insert into library_revisions
    select
        new.project_id, asked.kind, asked.name,
        (
            select count(*) + 1 from library_revisions
            where project_id = new.project_id and kind = asked.kind and name = asked.name
        ),
        new.operation = 'library.add', audit_key
    from current_authority cross join (
        select distinct value ->> 0 as kind, value ->> 1 as name from json_each(new.libraries_json)
    ) as asked;
end;

create trigger put_libraries_body instead of insert on put_libraries
begin
    select raise(abort, 'library_is_authorized')
    where not exists (
        select 1 from operations where operation = new.operation and revises = 'library'
    );
    insert into revise_libraries
    -- SQLite has no functions, so these split a name as library_entries does.
    with given as (select key, value ->> 0 as kind, value ->> 1 as name from json_each(new.libraries_json)),
    trimmed as (
        select given.*, ltrim(
            iif(kind = 'node' and name glob '@*/*', substr(name, instr(name, '/') + 1), name),
            characters
        ) as rest
        from given, package_alphabet
    ),
    split as (
        select
            *, substr(name, 1, length(name) - length(rest)) as head,
            kind <> 'system' and rest <> name and name not glob '[.]*' and name not glob 'git@*:*'
                and rest || '@' glob iif(kind = 'node', '@*', '[[<>=~!@]*') as is_plain
        from trimmed
    ),
    named as (
        select
            key, kind, name,
            case
                when not is_plain then name
                when kind = 'node' then head
                else replace(replace(replace(replace(
                    replace(lower(head), '_', '-'), '.', '-'), '-', '<>'), '><', ''), '<>', '-')
            end as package,
            iif(is_plain, rest, '') as version
        from split
    ),
    listed as materialized (select * from listed_packages where project_id = new.project_id),
    asked as materialized (
        select
            *, exists (
                select 1 from listed
                where kind = named.kind and package = named.package and named.version in ('', version)
            ) as is_listed,
            row_number() over (partition by kind, package order by version = '', key desc) as turn
        from named
    ),
    added as (select * from asked where new.operation = 'library.add' and turn = 1 and not is_listed),
    removed as materialized (
        select kind, name from library_entries
        where project_id = new.project_id and (kind, package) in (
            select kind, package from added
            union all
            select kind, package from asked where new.operation = 'library.remove' and is_listed
        )
        union all
        select kind, name from asked where new.operation = 'library.remove' and not is_listed
    )
    select
        iif(new.operation = 'library.remove', new.event_id, null), new.subject_id, new.project_id,
        'library.remove', (select json_group_array(json_array(kind, name)) from removed)
    where new.operation = 'library.remove' or exists (select 1 from removed)
    union all
    select
        new.event_id, new.subject_id, new.project_id, 'library.add',
        (select json_group_array(json_array(kind, name)) from added)
    where new.operation = 'library.add';
end;

create trigger begin_library_install_body instead of insert on begin_library_install
begin
    insert into record_decision
    values (new.event_id, 'library.install', new.project_id, new.subject_id, null);
    insert into require_a_node_admin values (null);
    delete from library_orders where project_id = (select project_id from current_authority);
end;

create trigger setting_revisions_guard before insert on setting_revisions
begin
    select raise(abort, 'setting_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from setting_revisions
        where project_id = new.project_id and name = new.name
    );
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'setting'
    );
    select raise(abort, 'setting_is_known') where new.name not in (select name from known_settings);
    select raise(abort, 'edit_keeps_the_code')
    from code_settings, current_authority as author
    where name = new.name and not exists (
        select 1 from code_writers
        where project_id = new.project_id and subject_id = author.subject_id
    );
    select raise(abort, 'setting_holds_no_login')
    from code_settings where name = new.name and new.value glob '*[@?#]*';
    -- Only an undo takes up an older secret, and its seal checks which.
    select raise(abort, 'setting_names_its_secret')
    from current_authority
    where iif(
        new.secret_name is null,
        new.value is not null and new.name in (select name from code_settings where kind = 'key'),
        new.value is null or operation <> 'setting.undo' and (new.name, new.secret_name) not in (
            select setting, secret_name from new_setting_secrets
        )
    );
    insert into check_url select new.value from known_settings where name = new.name and kind = 'url';
    select raise(abort, 'setting_fits_its_kind')
    from known_settings
    where name = new.name and kind <> 'pattern'  -- which check_pattern judges
      and (length(cast(new.value as blob)) <> length(new.value) or not case kind
        when 'timezone' then new.value not glob '*[^A-Za-z0-9/_+-]*' and new.value <> ''
        when 'duration' then new.value glob '[1-9]*' and new.value not glob '*[^0-9]*'
            and length(new.value) <= 15
        when 'size' then new.value glob '[1-9]*' and new.value not glob '*[^0-9]*'
            and length(new.value) between 4 and 15
        when 'retention' then new.value glob '[1-9]*' and new.value not glob '*[^0-9]*'
            and length(new.value) <= 15 and cast(new.value as integer) >= 3600000
        when 'count' then new.value glob '[1-9]*' and new.value not glob '*[^0-9]*'
            and cast(new.value as integer) <= 10000
        when 'mirror' then (new.value glob 'http://[^/:]*' or new.value glob 'https://[^/:]*')
            and new.value not glob '*[^][A-Za-z0-9._~%+:/-]*'
        when 'proxy' then (
                new.value glob 'http://[^:]*' or new.value glob 'https://[^:]*'
                or new.value glob 'socks5://[^:]*'
            ) and substr(new.value, instr(new.value, '://') + 3) not glob '*[^][A-Za-z0-9._:-]*'
            and rtrim(new.value, '0123456789') glob '*:' and new.value not glob '*:'
        when 'key' then new.value glob 'SHA256:*' and length(new.value) = 50
            and substr(new.value, 8) not glob '*[^A-Za-z0-9+/]*'
        when 'words' then new.value not glob '*[^A-Za-z0-9,]*' and new.value <> ''
        when 'minutes' then new.value not glob '*[^0-9,]*' and instr(',' || new.value || ',', ',,') = 0
            and new.value not glob '*[6-9][0-9]*' and new.value not glob '*[0-9][0-9][0-9]*'
        when 'schedule' then new.value not glob '*[^ -~]*' and new.value <> ''
        when 'language' then new.value in ('en', 'zh')
        when 'time' then new.value glob '[0-2][0-9]:[0-5][0-9]' and new.value < '24'
        when 'misfire' then new.value in ('skip', 'fire_once')
        when 'switch' then new.value in ('true', 'false')
        else true
    end);
    insert into check_scopes
    select new.value from known_settings where name = new.name and kind = 'scopes';
    insert into check_retries
    select iif(kind = 'retries', new.value, null), iif(kind = 'delay', new.value, null)
    from known_settings where name = new.name;
end;

create trigger setting_revisions_no_update before update on setting_revisions
begin select raise(abort, 'setting_revisions_append_only'); end;

create trigger setting_revisions_no_delete before delete on setting_revisions
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'setting_revisions_append_only'); end;

create trigger check_url_body instead of insert on check_url when new.url is not null
begin
    select raise(abort, 'console_url_is_plain')
    from (
        select *, substr(origin, length(host) + 1) as port
        from (
            select *, substr(origin, 1, iif(
                origin glob '[[]*', instr(origin, ']'), instr(origin || ':', ':') - 1
            )) as host
            from (
                select rest, substr(rest, 1, instr(rest || '/', '/') - 1) as origin
                from (select substr(new.url, instr(new.url, '://') + 3) as rest)
            )
        )
    )
    where not (
        (new.url glob 'http://*' or new.url glob 'https://*')
        and iif(
            host glob '[[]?*]', substr(host, 2, length(host) - 2) not glob '*[^0-9A-Fa-f:.]*',
            host <> '' and host not glob '*[^A-Za-z0-9._-]*'
        )
        and (port = '' or port glob ':[1-9]*' and port not glob ':*[^0-9]*' and length(port) <= 6)
        and substr(rest, length(origin) + 1) not glob '*[^A-Za-z0-9._~%/-]*'
    );
end;

-- A setting's secret is named SETTING/AUDIT_KEY. It never changes, so an undo can go back to it.
create trigger setting_secrets_guard before insert on secret_revisions
when new.kind = 'setting'
begin
    select raise(abort, 'setting_secret_is_written_once')
    from current_authority
    where operation <> 'env.rotate' and not (new.revision = 1 and exists (
        select 1 from open_batch as batch, code_settings as setting
        where batch.operation = 'setting.set' and new.name = setting.name || '/' || batch.audit_key
    ));
end;

create trigger put_setting_body instead of insert on put_setting
begin
    select raise(abort, 'write_is_in_open_batch') where not exists (select 1 from open_batch);
    select raise(abort, 'setting_is_known') where new.name not in (select name from known_settings);
    select raise(abort, 'setting_revisions_are_consecutive')
    from open_batch join current_settings using (project_id)
    where name = new.name and revision <> new.after_revision;
    -- Not by current_settings, which does not show what this batch has written.
    select raise(ignore)
    from open_batch as batch
    where (new.value, (select secret_name from new_setting_secrets where setting = new.name)) is (
        select value, secret_name from setting_revisions as line
        where project_id = batch.project_id and name = new.name and (
            audit_key = batch.audit_key
            or (select sealed from batches where audit_key = line.audit_key)
        )
        order by revision desc limit 1
    );
    insert into setting_revisions
    select
        project_id, new.name,
        (
            select count(*) + 1 from setting_revisions
            where project_id = batch.project_id and name = new.name
        ),
        new.value, audit_key, (select secret_name from new_setting_secrets where setting = new.name)
    from open_batch as batch;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

create trigger change_sets_guard before insert on change_sets
begin
    select raise(abort, 'change_set_is_sealed_once')
    from change_sets where audit_key = new.audit_key;
    select raise(abort, 'change_set_seals_open_batch')
    where new.audit_key not in (select audit_key from open_batch where batch_kind = 'change_set');
    select raise(abort, 'change_set_tasks_within_limit') where new.task_count > 100000;
    select raise(abort, 'change_set_counts_its_batch')
    from change_set_contents
    where audit_key = new.audit_key
      and (task_count, trigger_count, subscription_count, setting_count)
          <> (new.task_count, new.trigger_count, new.subscription_count, new.setting_count);

    select raise(abort, 'edit_repins_every_trigger') from triggers_to_repin;
    -- A change of state leaves each trigger as it was, and adds none.
    select raise(abort, 'change_fits_its_operation')
    from open_batch
    cross join task_revisions as task using (audit_key)
    cross join trigger_revisions as pinning
        on pinning.task_key = task.task_key and pinning.task_revision = task.revision
    where task_change not in ('add', 'edit', 'reconcile') and not exists (
        select 1 from trigger_revisions
        where task_key = pinning.task_key and trigger_no = pinning.trigger_no
          and revision = pinning.revision - 1
          and spec_json = pinning.spec_json and enabled = pinning.enabled
    );

    select raise(abort, 'subscription_changes_its_own_tasks')
    from open_batch as batch join operations using (operation)
    where revises = 'subscription' and (
        not exists (
            select 1 from subscription_revisions
            where project_id = batch.project_id and cast(subscription_id as text) = batch.target
        ) or exists (
            select 1 from task_revisions cross join task_subscriptions using (task_key)
            where audit_key = new.audit_key and cast(subscription_id as text) is not batch.target
              -- A task that is no subscription's follows the script that it names.
              and not (subscription_id is null and exists (
                  select 1 from pull_changes
                  where audit_key = new.audit_key and task_id = task_revisions.task_id
                    and change = 'move'
              ))
        )
    );
    -- A removal leaves its subscription removed, and nothing else does.
    select raise(abort, 'change_fits_its_operation')
    from open_batch as batch join operations using (operation)
    where revises = 'subscription' and (operation = 'subscription.remove') <> (
        select removed from subscription_revisions
        where project_id = batch.project_id and subscription_id = cast(batch.target as integer)
        order by revision desc limit 1
    );
end;

create trigger pull_attempts_guard before insert on pull_attempts
begin
    select raise(abort, 'attempt_id_is_unique')
    from pull_attempts where attempt_id = new.attempt_id;
    select raise(abort, 'attempt_has_a_subscription')
    where not exists (
        select 1 from subscription_heads join projects using (project_id)
        where project_id = new.project_id and subscription_id = new.subscription_id
          and status = 'active'
    );
    select raise(abort, 'pull_runs_alone') from pull_attempts
    where project_id = new.project_id and subscription_id = new.subscription_id
      and state = new.state and finished_at_ms is null;
end;

create trigger pull_attempts_update_guard before update on pull_attempts
begin
    select raise(abort, 'finished_attempt_is_final')
    where old.finished_at_ms is not null
       or new.state in ('queued', 'running') and new.state <> old.state;
    select raise(abort, 'attempt_commit_is_sha1')
    where new.commit_id glob '*[^0-9a-f]*' or length(new.commit_id) <> 40
       or length(cast(new.commit_id as blob)) <> 40;
end;

create trigger pull_attempts_begin_unfinished after insert on pull_attempts
when new.state not in ('queued', 'running') or new.commit_id is not null
begin select raise(abort, 'attempt_follows_its_states'); end;

create trigger pull_attempts_follow_their_states after update of state on pull_attempts
when old.state = 'queued' and new.state not in ('queued', 'cancelled')
begin select raise(abort, 'attempt_follows_its_states'); end;

create trigger pull_attempts_keep_their_facts
before update of attempt_id, project_id, subscription_id, node, started_at_ms, audit_key
on pull_attempts when old.finished_at_ms is null
begin select raise(abort, 'attempt_keeps_its_facts'); end;

create trigger pull_attempts_delete_guard before delete on pull_attempts
when old.state = 'running'
begin select raise(abort, 'running_attempt_is_kept'); end;

create trigger pull_attempts_tell before update of state on pull_attempts
when new.state = 'waiting' and not exists (
    select 1 from last_attempts
    where project_id = new.project_id and subscription_id = new.subscription_id
      and state = new.state and commit_id is new.commit_id
)
begin
    insert into queue_facts
    select
        project_id, 'pull_waiting', caption || ': ' || substr(new.commit_id, 1, 12),
        json_object('subscription', caption, 'commit', new.commit_id)
    from subscription_captions
    where project_id = new.project_id and subscription_id = new.subscription_id;
end;

create trigger request_pulls_body instead of insert on request_pulls
begin
    select raise(abort, 'change_fits_its_operation')
    where new.operation not in ('subscription.start', 'subscription.stop');
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, (
        select group_concat(value, ', ') from (select value from json_each(new.ids_json) limit 10)
    ) || iif(
        json_array_length(new.ids_json) > 10, ' (+' || (json_array_length(new.ids_json) - 10) || ')', ''
    ));
    insert into pull_attempts (project_id, subscription_id, state, audit_key)
    select project_id, subscription_id, 'queued', authority.audit_key
    from current_authority as authority join subscription_heads using (project_id)
    where authority.operation = 'subscription.start'
      and subscription_id in (select value from json_each(new.ids_json))
      and (project_id, subscription_id)
          not in (select project_id, subscription_id from pull_attempts where state = 'queued');
    update pull_attempts set retry_at_ms = null
    where state = 'queued' and subscription_id in (select value from json_each(new.ids_json))
      and project_id
          = (select project_id from current_authority where operation = 'subscription.start');
    update pull_attempts
    set stop_requested = true, state = iif(state = 'queued', 'cancelled', state),
        finished_at_ms = iif(state = 'queued', (select now_ms from clock), null)
    where finished_at_ms is null and subscription_id in (select value from json_each(new.ids_json))
      and project_id
          = (select project_id from current_authority where operation = 'subscription.stop');
end;

create trigger begin_pull_body instead of insert on begin_pull
when not exists (
    select 1 from pull_attempts
    where project_id = new.project_id and subscription_id = new.subscription_id
      and started_at_ms is not null and attempt_id > new.after_attempt_id
)
begin
    update pull_attempts set state = 'failed', error = 'pull_was_cut_off', finished_at_ms = now_ms
    from clock
    where state = 'running' and now_ms not between started_at_ms and lease_until_ms
      and project_id = new.project_id and subscription_id = new.subscription_id;
    insert into pull_attempts (
        project_id, subscription_id, state, node, started_at_ms, lease_until_ms,
        try_no, follows_untold_failure
    )
    select
        new.project_id, new.subscription_id, 'running', new.node, now_ms, now_ms + 60000 + (
            select cast(value as integer) from current_settings
            where project_id = new.project_id and name = 'pull-time-limit'
        ),
        iif(new.may_be_retried, coalesce(try_no, 1), null), coalesce(follows_untold_failure, false)
    from clock left join pull_attempts
        on project_id = new.project_id and subscription_id = new.subscription_id
       and state = 'queued';
    -- This one answers any request or retry, and the newest fifty are kept.
    delete from pull_attempts
    where project_id = new.project_id and subscription_id = new.subscription_id and (
        state = 'queued' or attempt_id not in (
            select attempt_id from pull_attempts
            where project_id = new.project_id and subscription_id = new.subscription_id
            order by attempt_id desc limit 50
        )
    );
end;

create trigger finish_pull_body instead of insert on finish_pull
begin
    update pull_attempts
    set state = new.state, commit_id = new.commit_id, error = new.error,
        finished_at_ms = (select now_ms from clock),
        pull_no = (
            select pull_no from last_pulls
            where project_id = pull_attempts.project_id
              and subscription_id = pull_attempts.subscription_id
              and new.state in ('pulled', 'unchanged', 'waiting')
        )
    where node = new.node and state = 'running';
end;

create trigger pull_moves_guard before insert on pull_moves
begin
    select raise(abort, 'path_moves_once')
    from pull_moves where audit_key = new.audit_key and old_path = new.old_path;
    select raise(abort, 'write_is_in_open_batch')
    where new.audit_key not in (select audit_key from open_pull);
    select raise(abort, 'move_fits_its_pull') from open_pull as pull
    where iif(new.is_folder, new.new_path <> folder, (
        select group_concat(script = new.new_path) from subscription_scripts
        where project_id = pull.project_id and subscription_id = pull.subscription_id
          and script in (new.old_path, new.new_path) and last_pull_no = pull.pull_no
    ) is not '1') or new.old_path = new.new_path;
end;

create trigger pull_moves_no_update before update on pull_moves
begin select raise(abort, 'pull_moves_append_only'); end;

create trigger pull_moves_no_delete before delete on pull_moves
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'pull_moves_append_only'); end;

create trigger find_moves_body instead of insert on find_moves
begin
    insert into pull_moves select * from place_moves_due;
    insert into pull_moves
    with loose as materialized (select * from unmatched_scripts),
    clues as (
        -- A name that is only the file's, such as index.js, says the least.
        select case when is_named then 1 else 4 end as doubt, name as clue, path, is_new from loose
        where is_new or has_just_gone or is_named
        union all
        select 3, digest, loose.path, is_new
        from loose cross join pulled_files as file
        where (file.project_id, file.subscription_id, file.path)
            = (loose.project_id, loose.subscription_id, loose.script)
    ),
    pairs as (
        select
            doubt, max(path) filter (where not is_new) as old_path,
            max(path) filter (where is_new) as new_path
        from clues group by doubt, clue having count(*) = 2 and count(distinct is_new) = 2
        union all
        -- Short scripts of one author are alike, so two that name themselves apart must be more so.
        select 2, gone.path, come.path
        from json_each(new.scripts_json)
        cross join loose as gone on gone.path = value ->> 4 and not gone.is_new
        cross join loose as come on come.path = value ->> 0 and come.is_new
        where cast(value ->> 5 as integer) >= case
            when gone.is_named and come.is_named and gone.name <> come.name then 80 else 50
        end
    )
    select (select audit_key from open_pull), old_path, new_path, false, false from (
        select
            *, row_number() over (partition by old_path order by doubt, new_path) as old_turn,
            row_number() over (partition by new_path order by doubt, old_path) as new_turn
        from pairs
        -- A stranger's name for a file must not act in a line that a shell reads.
        where new_path not glob '*[] !#$&()*;<>?[{|}~]*' and new_path not glob '*/-*'
           or old_path not in (select path from loose where is_in_a_line)
    ) as ranked
    where old_turn = 1 and new_turn = 1;
end;

create trigger pulls_no_delete before delete on pulls
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'pulls_append_only'); end;

create trigger subscription_scripts_update_guard before update on subscription_scripts
begin
    select raise(abort, 'scripts_are_kept')
    where (new.project_id, new.subscription_id, new.script)
        <> (old.project_id, old.subscription_id, old.script);
    select raise(abort, 'write_is_in_open_batch')
    where (new.project_id, new.subscription_id, new.last_pull_no)
        not in (select project_id, subscription_id, pull_no from open_pull)
      and (new.project_id, new.subscription_id, new.last_pull_no + 1, old.last_pull_no) not in (
          select project_id, subscription_id, pull_no, pull_no from pulls
          where audit_key in (select audit_key from batches_to_discard)
      );
end;

create trigger pulled_files_guard before insert on pulled_files
begin
    select raise(abort, 'file_is_listed_once') from pulled_files
    where (project_id, subscription_id, path, digest)
        = (new.project_id, new.subscription_id, new.path, new.digest);
    select raise(abort, 'write_is_in_open_batch')
    where (new.project_id, new.subscription_id, new.audit_key)
        not in (select project_id, subscription_id, audit_key from open_pull);
    select raise(abort, 'path_stays_among_the_scripts')
    where new.path glob '[/-]*' or instr('/' || new.path || '/', '/../');
end;

create trigger runs_note_their_commit after update of state on runs
when new.state = 'running' and old.state = 'queued' and exists (select 1 from pulls)
begin
    update runs set commit_id = (
        select commit_id
        from task_subscriptions join pull_history using (project_id, subscription_id)
        where task_key = new.task_key order by pull_no desc limit 1
    )
    where run_id = new.run_id;
end;

-- The trigger above writes a run's commit just after the start, so one write must get through.
create trigger runs_keep_their_commit before update of commit_id on runs
when new.commit_id is not old.commit_id
begin
    select raise(abort, 'run_keeps_its_facts')
    where old.state <> 'running' or old.commit_id is not null or not exists (
        select 1 from task_subscriptions join pulls using (project_id, subscription_id)
        where task_key = new.task_key and commit_id = new.commit_id
    );
end;

create trigger pulls_tell after insert on change_sets
begin
    insert into queue_facts
    select
        project_id, 'pull_changed_tasks',
        printf('%s: %d added, %d retired: %s', caption, added + restored, retired, paths),
        json_object(
            'subscription', caption, 'added', added + restored, 'retired', retired, 'paths', paths,
            'schedules', json((
                select json_group_object(schedule_from, json(facts)) from schedule_news
                where audit_key = new.audit_key
            ))
        )
    from pull_history join subscription_captions using (project_id, subscription_id), (
        select group_concat(sign || script, ' ') as paths from (
            select script, case change
                when 'archive' then '-' when 'add' then '+' when 'restore' then '+' else '~'
            end as sign
            from pull_changes
            where audit_key = new.audit_key
              and (change not in ('recognise', 'move') or schedule_from is not null)
            limit 10
        )
    )
    where audit_key = new.audit_key and paths is not null;
end;

create trigger pull_changes_guard before insert on pull_changes
begin
    select raise(abort, 'pull_changes_a_task_once')
    from pull_changes where audit_key = new.audit_key and task_id = new.task_id;
    select raise(abort, 'write_is_in_open_batch')
    where new.audit_key not in (select audit_key from open_pull);
    -- Only a script that has gone loses its task, and only one that is there gets one.
    select raise(abort, 'pull_change_fits_its_script') from open_pull as pull
    where case new.change
        when 'move' then not exists (select 1 from pull_moves where audit_key = new.audit_key)
        else (new.change = 'archive') = exists (
            select 1 from subscription_scripts
            where project_id = pull.project_id and subscription_id = pull.subscription_id
              and script = new.script and last_pull_no = pull.pull_no
        ) or new.change in ('archive', 'restore', 'recognise', 'schedule') and new.script is not (
            select script from task_scripts
            where project_id = pull.project_id and task_id = new.task_id
        ) and not exists (
            select 1 from pull_moves
            where audit_key = new.audit_key and new_path in (new.script, folder)
        )
    end;
end;

create trigger pull_changes_no_update before update on pull_changes
begin select raise(abort, 'pull_changes_append_only'); end;

create trigger pull_changes_no_delete before delete on pull_changes
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'pull_changes_append_only'); end;

create trigger change_sets_carry_out_their_pull before insert on change_sets
when exists (select 1 from open_pull)
  or exists (select 1 from open_batch where operation = 'subscription.refresh')
begin
    select raise(abort, 'pull_is_carried_out')
    where not exists (select 1 from open_pull) or new.task_count <> (
        select count(*) from pull_changes where audit_key = new.audit_key and change <> 'recognise'
    ) or new.task_count <> (
        select count(*)
        from task_states as task cross join pull_changes using (audit_key, task_id)
        left join tasks_to_move as moved using (task_id)
        where audit_key = new.audit_key and case
            when change = 'add' then task.revision = 1 and not archived and script
                = (select command from execution_revisions where execution_key = task.execution_key)
            when moved.task_id is not null
            then (moved.name, moved.enabled, moved.labels_json, moved.spec_json) = (
                task.name, task.enabled, task.labels_json,
                (select spec_json from execution_revisions where execution_key = task.execution_key)
            )
            else exists (
                select 1 from task_transitions as due
                where task_key = task.task_key and revision = task.revision - 1
                  and due.change = pull_changes.change
                  and (name, execution_key, next_enabled, next_labels_json)
                      = (task.name, task.execution_key, task.enabled, task.labels_json)
            )
        end
    );
    select raise(abort, 'pull_gives_due_schedules') from undue_schedules;
end;

create trigger plan_pull_body instead of insert on plan_pull
begin
    insert into pulls
    select
        project_id, subscription_id,
        (
            select count(*) + 1 from pulls
            where project_id = attempt.project_id and subscription_id = attempt.subscription_id
        ),
        new.commit_id, new.folder, new.content_digest, json_array_length(new.scripts_json),
        coalesce((select audit_key from open_batch), 0)
    from pull_attempts as attempt, clock
    where attempt_id = new.attempt_id and state = 'running' and lease_until_ms >= now_ms;
    select raise(abort, 'pull_holds_its_lease') where changes() = 0;

    insert into subscription_scripts
    -- As in the panel, those that name no schedule share one.
    with pull as materialized (
        select project_id, subscription_id, pull_no, coalesce(
            default_schedule, abs(random() % 59) || ' ' || abs(random() % 23) || ' * * *'
        ) as usual
        from open_pull left join pull_rules using (project_id, subscription_id)
    )
    select
        project_id, subscription_id, value ->> 0, value ->> 1, value ->> 2,
        iif(value ->> 3 = '', usual, value ->> 3), pull_no, value ->> 3 is ''
    from pull, json_each(new.scripts_json) where true
    on conflict do update
    set task_id = excluded.task_id, name = excluded.name, schedule = excluded.schedule,
        last_pull_no = excluded.last_pull_no, is_default = excluded.is_default;
    insert into pulled_files
    select project_id, subscription_id, value ->> 0, value ->> 1, audit_key
    from open_pull as pull, json_each(new.files_json) as file
    where not exists (
        select 1 from pulled_files
        where project_id = pull.project_id and subscription_id = pull.subscription_id
          and path = file.value ->> 0 and digest = file.value ->> 1
    );
    select raise(abort, 'path_stays_among_the_scripts') from json_each(new.scripts_json)
    where value ->> 0 not in (select value ->> 0 from json_each(new.files_json));

    insert into find_moves values (new.scripts_json);
    insert into pull_changes
    select (select audit_key from open_pull), task_id, change, script, schedule_from
    from changes_due;
    insert into link_task
    select task_id, pull_changes.script
    from open_pull as pull cross join pull_changes using (audit_key)
    cross join tasks using (project_id, task_id)
    where change <> 'move'
      and (select subscription_id from task_subscriptions where task_key = tasks.task_key) is null;
end;

create trigger tell_of_failed_pull_body instead of insert on tell_of_failed_pull
begin
    insert into queue_facts
    select
        project_id, 'pull_failed', caption || ': ' || error,
        json_object('subscription', caption, 'error', error)
    from subscription_captions join last_attempts using (project_id, subscription_id)
    where project_id = new.project_id and subscription_id = new.subscription_id and state = 'failed';
end;

create trigger failed_pulls_are_retried_or_told after update of state on pull_attempts
when new.state = 'failed'
begin
    insert into tell_of_failed_pull
    select new.project_id, new.subscription_id from untold_pull_failures
    where attempt_id = new.attempt_id
      and not exists (select 1 from due_pull_retries where attempt_id = new.attempt_id);
    insert into pull_attempts (project_id, subscription_id, state, retry_at_ms)
    select new.project_id, new.subscription_id, 'queued', retry_at_ms from due_pull_retries
    where attempt_id = new.attempt_id and not exists (
        select 1 from pull_attempts
        where project_id = new.project_id and subscription_id = new.subscription_id
          and state = 'queued'
    );
    -- That row, or else the request that was waiting, is the retry.
    update pull_attempts
    set try_no = due.try_no, follows_untold_failure = exists (
        select 1 from untold_pull_failures where attempt_id = new.attempt_id
    )
    from due_pull_retries as due
    where due.attempt_id = new.attempt_id and state = 'queued'
      and project_id = new.project_id and subscription_id = new.subscription_id;
end;

create trigger abandoned_pull_retries_tell after update of state on pull_attempts
when new.state = 'cancelled' and new.follows_untold_failure
begin insert into tell_of_failed_pull values (new.project_id, new.subscription_id); end;

create trigger cancel_pull_retries_body instead of insert on cancel_pull_retries
begin
    update pull_attempts set state = 'cancelled', finished_at_ms = (select now_ms from clock)
    where state = 'queued' and retry_at_ms is not null and (project_id, subscription_id)
        not in (select project_id, subscription_id from pull_retry_rules);
end;

create trigger change_sets_cancel_pull_retries after insert on change_sets
when new.subscription_count > 0
begin insert into cancel_pull_retries values (null); end;

create trigger projects_cancel_pull_retries after update of status on projects
begin insert into cancel_pull_retries values (null); end;

create trigger subscription_revisions_no_delete before delete on subscription_revisions
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'subscription_revisions_append_only'); end;

create trigger subscription_revisions_fit after insert on subscription_revisions
when not exists (select 1 from open_batch where operation = 'task.adopt')
begin
    select raise(abort, 'subscription_alias_is_unique') from subscription_heads
    where project_id = new.project_id and subscription_id <> new.subscription_id
      and alias = new.alias and not new.removed and new.alias is not (
          select alias from subscription_revisions
          where project_id = new.project_id and subscription_id = new.subscription_id
            and revision = new.revision - 1 and not removed
      );
    select raise(abort, 'review_begins_with_no_approval') from subscription_revisions as before
    where before.project_id = new.project_id and before.subscription_id = new.subscription_id
      and before.revision = new.revision - 1 and new.needs_review and not before.needs_review
      and not new.is_held and new.pinned_commit is not null;
    select raise(abort, 'approved_commit_was_waiting') from subscription_revisions as before
    where before.project_id = new.project_id and before.subscription_id = new.subscription_id
      and before.revision = new.revision - 1 and new.needs_review and not new.is_held
      and new.pinned_commit is not null and new.pinned_commit is not before.pinned_commit
      and new.pinned_commit is not (
          select iif(state = 'waiting', commit_id, null) from pull_attempts
          where project_id = new.project_id and subscription_id = new.subscription_id
            and commit_id is not null
          order by attempt_id desc limit 1
      );
    -- What an adopted one came with may stay.
    select raise(abort, 'subscription_field_length_in_range') from json_each(new.spec_json) as field
    where length(field.value) > 4096 and field.value is not (
        select spec_json ->> field.key from subscription_revisions
        where project_id = new.project_id and subscription_id = new.subscription_id
          and revision = new.revision - 1
    );
    -- By itself a node keeps only the subscriptions of `ql` lines, and approves nothing.
    select raise(abort, 'change_fits_its_operation')
    from open_batch
    left join subscription_revisions as before
        on before.project_id = new.project_id and before.subscription_id = new.subscription_id
       and before.revision = new.revision - 1
    where operation = 'subscription.refresh' or operation = 'subscription.keep' and (
        new.alias glob 'ql:*' is not true or new.revision > 1 and before.alias is not new.alias
        or (new.is_pulled, new.needs_review, new.is_held, new.pinned_commit) is not (
            before.is_pulled is true, before.needs_review is true, before.is_held is true,
            before.pinned_commit
        ) or new.gives_default_schedule <> (before.gives_default_schedule is not false)
    );
    select raise(abort, 'edit_keeps_the_code')
    from current_authority as authority
    where operation = 'subscription.edit' and (
        select count(distinct fields) from subscription_code
        where project_id = new.project_id and subscription_id = new.subscription_id
          and revision in (new.revision - 1, new.revision)
    ) > 1 and not exists (
        select 1 from code_writers
        where project_id = new.project_id and subject_id = authority.subject_id
    );
end;

create trigger subscription_tasks_guard before insert on subscription_tasks
begin
    select raise(abort, 'task_has_one_subscription')
    where exists (select 1 from subscription_tasks where task_key = new.task_key) or exists (
        select 1 from legacy_adoption_tasks
        where task_key = new.task_key and subscription_id <> new.subscription_id
    );
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch join operations using (operation) join tasks using (project_id)
        where audit_key = new.audit_key and task_key = new.task_key
          and revises = 'subscription' and target = cast(new.subscription_id as text)
    );
    select raise(abort, 'edit_keeps_the_code')
    from current_authority as authority
    where operation = 'subscription.edit' and not exists (
        select 1 from code_writers
        where project_id = authority.project_id and subject_id = authority.subject_id
    );
end;

create trigger subscription_tasks_no_delete before delete on subscription_tasks
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'subscription_tasks_append_only'); end;

create trigger put_subscription_body instead of insert on put_subscription
begin
    select raise(abort, 'write_is_in_open_batch') where not exists (select 1 from open_batch);
    insert into subscription_revisions
    select
        project_id, new.subscription_id, new.after_revision + 1, new.legacy_created_at,
        spec ->> 'name', spec ->> 'alias', spec ->> 'kind', spec ->> 'url', spec ->> 'branch',
        spec ->> 'whitelist', spec ->> 'blacklist', spec ->> 'dependences', spec ->> 'extensions',
        spec ->> 'schedule', spec ->> 'enabled', spec, audit_key, operation = 'subscription.remove',
        options ->> 'adds_tasks', options ->> 'archives_tasks', options ->> 'is_pulled' is true,
        options ->> 'needs_review' is true, options ->> 'is_held' is true,
        -- Turning review on or off clears an approval, which could otherwise count again.
        iif(options ->> 'is_held' is true or not exists (
            select 1 from subscription_revisions
            where project_id = open_batch.project_id and subscription_id = new.subscription_id
              and revision = new.after_revision
              and needs_review <> (options ->> 'needs_review' is true)
        ), options ->> 'pinned_commit', null),
        options ->> 'gives_default_schedule' is not false
    from (select new.spec_json as spec, new.options_json as options), open_batch;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

create trigger link_task_body instead of insert on link_task
begin
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch join tasks using (project_id) where task_id = new.task_id
    );
    insert into subscription_tasks
    select task_key, cast(target as integer), new.script, audit_key
    from open_batch join tasks using (project_id) where task_id = new.task_id;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

create trigger begin_new_subscription_body instead of insert on begin_new_subscription
begin
    insert into begin_change_set values (
        new.event_id, new.subject_id, new.project_id, new.operation,
        (
            select cast(subscription_id as text) from next_subscription_ids
            where project_id = new.project_id
        )
    );
end;

-- A day is forgotten only if a clock that ran ahead queued its summary.
create trigger summaries_delete_guard before delete on summaries
when old.queued_at_ms <= (select now_ms from clock)
begin select raise(abort, 'summary_is_sent_once'); end;

create trigger summaries_no_update before update on summaries
begin select raise(abort, 'summary_is_sent_once'); end;

create trigger uncounted_runs_guard before insert on uncounted_runs
begin select raise(abort, 'run_is_counted_once') from uncounted_runs where run_id = new.run_id; end;

create trigger runs_note_their_end after update of finished_at_ms on runs
when new.finished_at_ms is not null
begin
    insert into uncounted_runs
    select new.run_id, project_id, task_key, new.state, new.passed_over
    from tasks cross join summary_times using (project_id) where task_key = new.task_key;
end;

create trigger runs_note_what_never_started after insert on runs
when new.finished_at_ms is not null
begin
    insert into uncounted_runs
    select new.run_id, project_id, task_key, new.state, new.passed_over
    from tasks cross join summary_times using (project_id) where task_key = new.task_key;
end;

-- The first summary also counts the day before it was turned on.
create trigger setting_revisions_begin_the_count after insert on setting_revisions
when new.name = 'daily-summary' and new.value is not null and not exists (
    select 1 from setting_revisions
    where project_id = new.project_id and name = new.name and revision = new.revision - 1
      and value is not null
)
begin
    delete from uncounted_runs where project_id = new.project_id;
    insert into uncounted_runs
    select run_id, project_id, task_key, state, passed_over
    from runs cross join tasks using (task_key)
    where project_id = new.project_id and finished_at_ms > (
        select max(coalesce(max(queued_at_ms), 0), (select now_ms - 86400000 from clock))
        from summaries where project_id = new.project_id
    );
end;

create trigger summaries_tell before insert on summaries
begin
    select raise(abort, 'summary_is_sent_once')
    from summaries where project_id = new.project_id and day = new.day;
    insert into queue_facts
    select project_id, 'daily_summary', null, json_object(
        'timezone', timezone, 'since_ms', counts_since_ms, 'until_ms', new.queued_at_ms,
        'outcomes', json((
            select json_group_object(
                outcome, json_object('runs', runs, 'tasks', tasks, 'named', json(named_json))
            )
            from summary_outcomes where project_id = new.project_id
        ))
    )
    from summary_schedules where project_id = new.project_id;
    delete from uncounted_runs where project_id = new.project_id;
    -- A later day is here only if the clock ran ahead, and is to get its true summary.
    delete from summaries where project_id = new.project_id and day > new.day;
end;

create trigger queue_summary_body instead of insert on queue_summary
begin
    insert into summaries
    select project_id, day, now_ms
    from (
        select *, (now_ms + new.utc_offset_ms - time_of_day_ms) / 86400000 as day
        from summary_schedules, clock where project_id = new.project_id
    ) as due
    where now_ms + new.utc_offset_ms >= next_local_ms
      and day * 86400000 + time_of_day_ms + 60000 > on_since_ms + new.utc_offset_ms
      and not exists (select 1 from summaries where project_id = due.project_id and day = due.day);
end;

create trigger check_chains_body instead of insert on check_chains
begin
    select raise(abort, 'followed_task_exists') from task_links as link
    where project_id = new.project_id and not exists (
        select 1 from tasks as head cross join task_revisions as first using (task_key)
        where head.project_id = link.project_id and head.task_id = followed_id
          and first.revision = 1 and (select sealed from batches where audit_key = first.audit_key)
    );
    select case
        when has_a_cycle then raise(abort, 'chain_has_no_cycle')
        when longest > 32 then raise(abort, 'chain_length_within_limit')
    end
    from (
        with recursive steps (first_id, last_id, length) as (
            select followed_id, task_id, 2 from task_links where project_id = new.project_id
            union all
            select first_id, task_id, length + 1
            from steps cross join task_links on project_id = new.project_id and followed_id = last_id
            where last_id <> first_id and length <= 32
        )
        select max(last_id = first_id) as has_a_cycle, max(length) as longest from steps
    );
end;

create trigger check_sequels_body instead of insert on check_sequels
begin
    insert into check_retries
    select distinct
        nullif(labels_json ->> '$."cronledger/retries"', ''),
        nullif(labels_json ->> '$."cronledger/retry-delay"', '')
    from task_revisions where audit_key = new.audit_key and instr(labels_json, '"cronledger/retr');
    insert into check_chains
    select project_id from relinked_tasks where audit_key = new.audit_key limit 1;
end;

create trigger change_sets_have_sound_sequels after insert on change_sets
begin insert into check_sequels values (new.audit_key); end;

create trigger legacy_adoptions_have_sound_sequels after insert on legacy_adoptions
begin insert into check_sequels values (new.audit_key); end;

create trigger require_own_followers_body instead of insert on require_own_followers
when exists (select 1 from writing_sandbox)
begin
    insert into require_own_revision
    with recursive reached (task_key, project_id, task_id, is_a_follower) as (
        select task_key, project_id, task_id, false from tasks
        where task_key in (select value from json_each(new.task_keys_json))
        union
        select link.task_key, link.project_id, link.task_id, true
        from reached cross join task_links as link
            on link.project_id = reached.project_id and followed_id = reached.task_id
    )
    select task_key, revision, true
    from reached cross join tasks using (task_key) cross join task_states using (task_key, revision)
    where is_a_follower and not archived;
end;

-- This guard lets a sandboxed script link no tasks, and change none that leads out of its sandbox,
-- except to turn it off. With a schedule of its own choice it could start the followers at will.
create trigger scripts_lead_no_chain_out after insert on change_sets
when exists (select 1 from newest_write where subject_id glob 'run/*')
begin
    select raise(abort, 'followers_stay_in_the_sandbox')
    from writing_sandbox cross join relinked_tasks using (audit_key);
    insert into require_own_followers
    select json_group_array(task_key) from writing_sandbox cross join task_revisions using (audit_key)
    where operation not in ('task.disable', 'task.archive');
end;

create trigger task_edits_no_insert before insert on task_edits
begin select raise(abort, 'task_edits_append_only'); end;

create trigger task_revisions_fit_their_change_set after insert on task_revisions
-- The row's batch is the open one by now.
when (select batch_kind from newest_write) = 'change_set'
begin
    select case
        when before.audit_key = new.audit_key then raise(abort, 'change_set_revises_a_task_once')
        -- Or a batch that was never checked could be brought into force by the next.
        when not (select sealed from batches where audit_key = before.audit_key)
            then raise(abort, 'change_follows_a_sealed_revision')
        when new.revision = 1 and new.task_id glob 'legacy-cron:*'
            then raise(abort, 'legacy_ids_are_reserved')
        when new.recipe_key <> coalesce(before.recipe_key, newest.recipe_key)
            then raise(abort, 'edit_keeps_the_environment')
        when task.archived and new.enabled
            or before.archived and (task.archived or task_change not in ('restore', 'reconcile'))
                and not exists (
                    select 1 from pull_changes
                    where audit_key = new.audit_key and task_id = new.task_id and change = 'move'
                )
            then raise(abort, 'archived_task_is_final')
        when not case task_change
            when 'add' then new.revision = 1 and not task.archived
            when 'edit' then new.revision > 1 and not task.archived
            when 'reconcile' then true
            else exists (
                select 1 from task_transitions
                where task_key = new.task_key and revision = new.revision - 1
                  and change = task_change and (name, execution_key, next_enabled, next_labels_json)
                      = (new.name, new.execution_key, new.enabled, new.labels_json)
            )
        end then raise(abort, 'change_fits_its_operation')
        when (task_change = 'edit' or operation = 'task.undo') and (
            select spec, sandbox from task_code
            where task_key = new.task_key and revision = new.revision
        ) is not (
            select spec, sandbox from task_code
            where task_key = new.task_key and revision = new.revision - 1
        ) and not exists (
            select 1 from code_writers
            where project_id = new.project_id and subject_id = (select subject_id from newest_write)
        ) then raise(abort, 'edit_keeps_the_code')
    end
    from open_batch
    cross join current_environments as newest using (project_id)
    cross join task_states as task on task.task_key = new.task_key and task.revision = new.revision
    left join task_states as before
        on before.task_key = new.task_key and before.revision = new.revision - 1;
end;

create trigger change_sets_add_no_twin before insert on change_sets
-- The panel's clients count on its refusal to add a task twice. A user may.
when exists (
    select 1 from newest_write
    where task_change in ('add', 'edit') and (subject_id glob 'app/*' or subject_id glob 'run/*')
)
begin
    select raise(abort, 'task_row_is_unique')
    from task_identities as task
    where audit_key = new.audit_key and case
        -- Twins that a user made can still be pinned or labelled.
        when (name, line, schedule) = (
            select name, line, schedule from task_identities
            where task_key = task.task_key and revision = task.revision - 1
        ) then false
        else exists (
            select 1 from tasks as head cross join task_identities as twin using (task_key, revision)
            where head.project_id = task.project_id and head.task_key <> task.task_key
              and twin.name = task.name and not twin.archived
              and twin.line = task.line and twin.schedule = task.schedule
        )
    end;
end;

create trigger start_task_body instead of insert on start_task
begin
    insert into start_named_task
    select new.subject_id, count(*), min(project_id), min(task_id), min(task_key)
    from (
        select project_id, task_id, task_key, rank() over (
            partition by project_id
            order by task_id = new.task desc, cast(number as text) = new.task desc, archived
        ) as place
        from tasks
        cross join task_numbers using (task_key, project_id)
        cross join task_states using (task_key, revision, project_id, task_id)
        where cast(new.task as text) in (task_id, cast(number as text), name)
          and project_id = coalesce(new.project_id, project_id)
    )
    where place = 1;
end;

create trigger start_named_task_body instead of insert on start_named_task
begin
    select raise(abort, 'name_means_one_task') where new.matches <> 1;
    insert into start_tasks
    select lower(format(
        '%s-%s-4%s-8%s-%s', hex(randomblob(4)), hex(randomblob(2)), substr(hex(randomblob(2)), 2),
        substr(hex(randomblob(2)), 2), hex(randomblob(6))
    )), new.subject_id, new.project_id, new.task_id, json_array(new.task_key);
end;

create trigger execution_revisions_no_delete before delete on execution_revisions
when not exists (select 1 from current_authority where operation = 'batch.discard')
  or exists (select 1 from task_revisions where execution_key = old.execution_key)
begin select raise(abort, 'execution_revisions_append_only'); end;

create trigger task_revisions_no_delete before delete on task_revisions
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'task_revisions_append_only'); end;

create trigger tasks_update_guard before update on tasks
begin
    select raise(abort, 'task_identity_is_fixed')
    where (new.task_key, new.project_id, new.task_id)
        <> (old.task_key, old.project_id, old.task_id);
    select raise(abort, 'task_head_is_newest_revision')
    where new.revision = old.revision
       or new.revision is not (select max(revision) from task_revisions where task_key = new.task_key);
end;

create trigger tasks_no_delete before delete on tasks
when exists (select 1 from task_revisions where task_key = old.task_key)
begin select raise(abort, 'tasks_are_kept'); end;

create trigger check_cron_body instead of insert on check_cron
when new.expression not in ('@yearly', '@monthly', '@weekly', '@daily', '@hourly')
begin
    select raise(abort, 'schedule_is_cron') where exists (
        with given as (
            -- Only a capital L marks the last day, so it becomes ! before the case is folded.
            select
                row_number() over (order by key desc) as place,
                lower(replace(replace(value, '!', 'x'), 'L', '!')) as field
            from json_each('[' || replace(json_quote(new.expression), ' ', '","') || ']')
            where value <> ''
        ),
        numbered as (
            select place, column2 as low, column3 as high, case place
                when 1 then
                    replace(replace(replace(replace(replace(replace(replace(replace(field,
                    '?', '*'), 'sun', 0), 'mon', 1), 'tue', 2), 'wed', 3), 'thu', 4), 'fri', 5),
                    'sat', 6)
                when 2 then
                    replace(replace(replace(replace(replace(replace(replace(
                    replace(replace(replace(replace(replace(replace(field,
                    'jan', 1), 'feb', 2), 'mar', 3), 'apr', 4), 'may', 5), 'jun', 6), 'jul', 7),
                    'ju!', 7), 'aug', 8), 'sep', 9), 'oct', 10), 'nov', 11), 'dec', 12)
                when 3 then replace(field, '?', '*')
                else field
            end as field
            from given
            join (values (1, 0, 7), (2, 1, 12), (3, 1, 31), (4, 0, 23), (5, 0, 59), (6, 0, 59))
                on column1 = place
        ),
        terms as (
            select
                place, low, high, value as term, cast(value as integer) as start,
                cast(substr(value, instr(value, '-') + 1) as integer) as stop
            from numbered, json_each(
                '[' || replace(json_quote(replace(field, '*', low || '-' || high)), ',', '","') || ']'
            )
        )
        select 1 where (select count(*) from given) not in (5, 6)
        union all
        select 1 from terms
        where not (place = 3 and term = '!')
          and not (place = 1 and (term glob '[0-7]!' or term glob '[0-7]#[1-5]'))
          and (
              term not glob '[0-9]*' or term glob '*[^0-9/-]*' or term glob '*[/-]'
              or term glob '*[/-]*-*' or term glob '*/*/*' or term glob '*-/*'
              or start < low or stop not between start and high
              or term glob '*/*' and cast(substr(term, instr(term, '/') + 1) as integer) < 1
          )
    );
end;

create trigger new_schedules_can_run after insert on trigger_revisions
when (select batch_kind from open_batch) = 'change_set' and not exists (
    select 1 from trigger_revisions
    where task_key = new.task_key and task_revision < new.task_revision
      and expression = new.expression
)
begin
    insert into check_cron values (new.expression);
end;

create trigger adopted_schedules_can_run after insert on legacy_adoptions
-- An adoption is large, so its seal judges each distinct expression once.
begin
    insert into check_cron
    select distinct expression
    from task_revisions as task cross join trigger_revisions as pinning using (task_key)
    where task.audit_key = new.audit_key;
end;

create trigger new_pull_schedule_can_run after insert on subscription_revisions
-- One from a panel is kept as it was.
when new.schedule <> ''
    and (select operation from open_batch) in ('subscription.add', 'subscription.edit')
    and not exists (
        select 1 from subscription_revisions
        where project_id = new.project_id and subscription_id = new.subscription_id
          and revision < new.revision and schedule = new.schedule
    )
begin
    insert into check_cron
    select new.schedule
    from (select cast(substr(new.schedule, 7) as integer) as count)
    where count not between 1 and 9999999 or not exists (
        select 1 from (values ('day'), ('hour'), ('minute'), ('second'))
        where new.schedule in (
            format('every %d %s', count, column1), format('every %d %ss', count, column1)
        )
    );
end;

create trigger new_setting_can_run after insert on setting_revisions
when (select kind from known_settings where name = new.name) = 'schedule' and not exists (
    select 1 from setting_revisions
    where project_id = new.project_id and name = new.name and value = new.value
      and revision < new.revision
)
begin
    insert into check_cron values (new.value);
end;

create trigger trigger_revisions_no_delete before delete on trigger_revisions
when exists (
    select 1 from task_revisions where task_key = old.task_key and revision = old.task_revision
)
begin select raise(abort, 'trigger_revisions_append_only'); end;

create trigger triggers_no_delete before delete on triggers
when exists (
    select 1 from trigger_revisions where task_key = old.task_key and trigger_no = old.trigger_no
)
begin select raise(abort, 'triggers_are_kept'); end;

create trigger check_undo_body instead of insert on check_undo
begin
    select case
        when other_way = 'pull' then raise(abort, 'undo_leaves_pulls_alone')
        when other_way = 'adoption' then raise(abort, 'undo_leaves_adoptions_alone')
        when other_way = 'envs' then raise(abort, 'undo_leaves_envs_alone')
        when undone_key is not null and undone_by is not operation
            then raise(abort, 'undo_is_for_tasks_and_settings')
        when coalesce(task_count + setting_count, 0) = 0 then raise(abort, 'undo_names_a_change')
    end
    from open_undo;
    select iif(
        is_undone, raise(abort, 'change_is_undone_once'), raise(abort, 'undo_crosses_no_later_change')
    )
    from (
        select is_undone from undo_obstacles where event_id = new.undone_event_id
        order by is_undone desc limit 1
    );
end;

-- This guard lets an undo write all that its change replaced, and nothing else.
create trigger change_sets_carry_out_their_undo before insert on change_sets
when exists (select 1 from newest_write where operation in ('task.undo', 'setting.undo'))
begin
    insert into check_undo select target from open_undo;
    select raise(abort, 'undo_is_carried_out')
    from open_undo as batch
    where new.task_count <> batch.task_count
       or new.trigger_count <> (select count(*) from triggers_to_undo)
       or exists (
           select 1 from tasks_to_undo as due
           where (name, labels_json, enabled, execution_key) is not (
               select name, labels_json, enabled, execution_key from task_revisions
               where task_key = due.task_key and revision = due.revision
           )
       ) or exists (
           select 1 from triggers_to_undo as due
           where (enabled, spec_json) is not (
               select enabled, spec_json from trigger_revisions
               where task_key = due.task_key and trigger_no = due.trigger_no
                 and revision = due.revision
           )
       ) or new.setting_count <> (select count(*) from settings_to_undo) or exists (
           select name, value, secret_name from settings_to_undo
           except
           select name, value, secret_name from setting_revisions where audit_key = new.audit_key
       );
end;

create trigger undo_change_set_body instead of insert on undo_change_set
begin
    insert into begin_change_set
    values (new.event_id, new.subject_id, new.project_id, coalesce((
        select undone_by from change_history
        where event_id = new.undone_event_id and project_id = new.project_id
    ), 'task.undo'), new.undone_event_id);
    insert into check_undo select target from open_undo;
    insert into setting_revisions
    select
        new.project_id, name,
        (
            select count(*) + 1 from setting_revisions
            where project_id = new.project_id and name = due.name
        ),
        value, (select audit_key from open_batch), secret_name
    from settings_to_undo as due;
end;

-- Generated from schema/ by `make generated`. Edit the subject files, not this one.

set local search_path = ql3, pg_temp;

drop function audit_page;
drop function begin_pull;
drop function expire_runs;
drop function find_tasks;
drop function finish_notification;
drop function issue_run_token;
drop function list_runs;
drop function prune_runs;
drop function put_setting;
drop function record_refusal;
drop function request_pulls;
drop function revise_task;
drop function runs_of_node;
drop trigger tell on runs;
drop function runs_tell;
drop view task_activity;
drop view task_board;
drop function searched_words;
drop function start_runs;
drop trigger guard on task_edits;
drop function task_edits_guard;
drop trigger append_only on task_edits;
drop trigger guard on secret_custody;
drop trigger tell on pull_attempts;
drop view changes_due;
drop view tasks_to_export;
drop view task_overview;
drop view current_tasks;
drop view notification_log;
drop function notifications_of_claim;
drop view notifications_being_sent;
drop view notification_facts;
drop view own_batches;
drop view own_clock_fault;
drop view own_environments;
drop view own_schedulers;
drop view own_secrets;
drop view own_settings;
drop view own_projects;
drop view run_overview;
drop view store_faults;
drop view pull_schedules;
drop view subscription_overview;
drop view subscription_heads;
drop view current_subscriptions;
drop view subscription_history;
drop view subscription_members;
drop view task_scripts;

create function audit_lock_out() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform record_decision(gen_random_uuid(), kind || '.lock', project_id, subject_id)
    from locked_logins join token_holders as holder using (kind, login)
    where kind = new.kind and login = new.login and address = new.address
      -- Many addresses that guess at one login are one event in ten minutes.
      and not exists (
          select 1 from audit_events
          where subject_id = 'cronledger/serve'
            and occurred_at_ms between new.failed_at_ms - 600000 and new.failed_at_ms + 600000
            and operation = new.kind || '.lock' and target = holder.subject_id
      );
    return null;
end $$;

comment on function audit_lock_out is
    'This trigger audits the failure that locks a login. Only logins that exist have failures.';

create function new_passwords_unlock() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    delete from login_failures where kind = 'user' and login = new.subject_id;
    return null;
end $$;

comment on function new_passwords_unlock is
    'This trigger ends a user''s lock-outs, whose failures were guesses at the password before.';

create function new_app_secrets_unlock() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    delete from login_failures where kind = 'app' and login = new.client_id;
    return null;
end $$;

comment on function new_app_secrets_unlock is
    'This trigger ends an app''s lock-outs, whose failures were guesses at the secret before.';

create or replace view role_permissions (role, permission) as
values
    ('viewer',   'project.read'),
    ('operator', 'project.read'), ('operator', 'task.write'),
    ('admin',    'project.read'), ('admin',    'task.write'), ('admin', 'code.write'),
    ('admin',    'project.manage'), ('admin',  'secret.manage'),
    ('owner',    'project.read'), ('owner',    'task.write'), ('owner', 'code.write'),
    ('owner',    'project.manage'), ('owner',  'secret.manage'), ('owner', 'role.manage');

comment on view role_permissions is 'This view lists the permissions that each role has.';

create or replace function policy_verdict(project_id text, operation text)
returns table (outcome text, reason text, project_version integer, binding_version integer)
language plpgsql stable set search_path = ql3, pg_temp as $$
declare
    subject text := subject_for(operation);
begin
    perform refuse('token_is_alive') where subject is null;
    return query
    select
        coalesce(decision.outcome, 'authorization_unavailable'),
        coalesce(decision.reason, 'policy_unavailable'),
        decision.project_version, decision.binding_version
    from (select) as always
    left join decisions_for(subject, $2) as decision
        on decision.project_id is not distinct from $1 and decision.operation = $2;
end $$;

comment on function policy_verdict is
    'This function returns exactly one row: what the policy says to the acting subject.';

create or replace function allowed_fence(project_id text, operation text)
returns table (project_version integer, binding_version integer)
language plpgsql stable security definer set search_path = ql3, pg_temp as $$
begin
    return query select verdict.project_version, verdict.binding_version
    from policy_verdict($1, $2) as verdict where outcome = 'allowed';
end $$;

comment on function allowed_fence is
    'This function returns the versions of the Project and the binding under which the login is '
    'allowed an operation, or no row.';

create or replace view known_scopes (scope, writes_code) as
values
    ('configs', false), ('crons', true), ('dashboard', false), ('dependencies', true),
    ('envs', false), ('envs-write', false), ('logs', false), ('metrics', false),
    ('scripts', true), ('subscriptions', true), ('system', false);

comment on view known_scopes is
    'This view lists the scopes that an app or a run can be given. One that writes code can read '
    'every secret through it.';

create view further_operations (scope, operation) as
select scope, 'code.write' from known_scopes where writes_code
union all
values ('envs-write', 'env.list'), ('envs-write', 'env.edit');

comment on view further_operations is
    'This view lists what a scope allows besides the operations that name it.';

create or replace function acting_subject() returns text
language plpgsql stable security definer set search_path = ql3, pg_temp as $$
declare
    -- The token itself, since a login can put what it likes in a setting.
    token text := nullif(current_setting('ql3.token', true), '');
begin
    if token is not null then
        return (live_token(token)).subject_id;
    end if;
    if current_setting('role') = 'ql3_gateway'
        or pg_has_role(session_user, 'ql3_gateway', 'member') and not exists (
            select from unnest(array['ql3_admin', 'ql3_automation_manager', 'ql3_operator']) as job
            where pg_has_role(session_user, job, 'member')
        )
    then
        return null;
    end if;
    return session_user;
end $$;

comment on function acting_subject is
    'This function returns the holder of the token that this transaction presented, or else the '
    'login. It is null for a dead token, and for a gateway with none.';

create or replace function subject_for(operation text) returns text
language plpgsql stable set search_path = ql3, pg_temp as $$
begin
    return case
        -- A lock-out is written by a trigger, while nobody has logged in.
        when $1 in ('user.lock', 'app.lock') and pg_trigger_depth() > 0 then 'cronledger/serve'
        -- A node's login also answers requests, and then it is no node.
        when current_setting('role') = 'ql3_gateway' or current_setting('ql3.token', true) <> ''
            then acting_subject()
        when $1 in (select known.operation from operations as known where permission = 'store.upkeep') and (
            pg_has_role(session_user, 'ql3_runtime', 'member')
            or pg_has_role(session_user, 'ql3_owner', 'member')
        ) then 'cronledger/serve'
        else acting_subject()
    end;
end $$;

comment on function subject_for is
    'This function names the subject of an operation''s audit event. A node''s login need not be '
    'a user, so its upkeep has a subject of its own.';

create or replace function allowed_operations(only_this text default null)
returns table (project_id text, operation text)
language plpgsql stable security definer rows 5 set search_path = ql3, pg_temp as $$
begin
    return query select own.project_id::text, own.operation::text
    from decisions_for(acting_subject(), only_this) as own
    where outcome = 'allowed' and (only_this is not null or own.project_id is not null);
end $$;

comment on function allowed_operations is
    'This function lists what the acting subject may do in each Project. Views ask it and not '
    'policy_decisions, which takes ten times longer to plan than to run: PL/pgSQL keeps its '
    'plans.';

comment on function subjects_guard is
    'This guard lets in the first subject, and later ones only under an allowed user.add or '
    'role.recover event.';

comment on function projects_guard is
    'This guard checks that an allowed project.create event covers a new Project, and makes its '
    'creator the owner.';

comment on function projects_update_guard is
    'This guard lets a Project change only by being archived or restored under an allowed event, '
    'with the next version.';

comment on table password_revisions is
    'Each row is one revision of a user''s password. The caller stretches the password, and the '
    'store keeps a digest of the result.';

comment on column password_revisions.from_session is
    'This is true if the password was changed from a console session, by someone who had shown '
    'only the previous password.';

create or replace function password_revisions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('password_revisions_are_consecutive')
    where new.revision
        <> (select count(*) + 1 from password_revisions where subject_id = new.subject_id);
    perform refuse('password_is_authorized')
    where not exists (
        select from current_authority
        where audit_key = new.audit_key and target = new.subject_id and (
            operation = 'user.password' and not new.from_session
            or operation = 'user.own_password' and subject_id = target
        )
    );
    perform refuse('password_is_a_users')
    where new.subject_id not in (select subject_id from subjects where kind = 'user');
    -- Whoever sets it can act as the user, and must gain nothing by that.
    perform refuse('password_is_set_by_its_users_owner')
    from current_authority as setter
    where setter.subject_id <> new.subject_id and exists (
        select from current_bindings as held
        where held.subject_id = new.subject_id and held.role is not null and not exists (
            select from current_bindings
            where project_id = held.project_id and subject_id = setter.subject_id and role = 'owner'
        )
    );
    new.login_marks := array(
        select mark from login_marks
        where subject_id in (new.subject_id, (select subject_id from current_authority))
    );
    return new;
end $$;

comment on function password_revisions_guard is
    'This guard checks that a password is a user''s, and is set under an allowed event by that '
    'user or by an owner of all that user''s Projects.';

comment on table used_codes is 'Each row is the half-minute of a user''s last one-time code.';

comment on function used_codes_guard is
    'This guard refuses a one-time code that is no newer than the last one that the user gave.';

comment on function sessions_guard is
    'This guard lets a session be opened only for a user''s live token.';

comment on function revocations_end_sessions is
    'This trigger deletes a subject''s tokens, and so its sessions, when a role of its is '
    'revoked.';

comment on view current_passwords is
    'This view shows how each user''s current password is stretched, and the user''s second '
    'factor. It holds no digest.';

create view living_logins as
select rolname::text collate "C" as subject_id from pg_roles
where rolcanlogin and coalesce(rolvaliduntil > now(), true);

comment on view living_logins is
    'This view lists the cluster''s roles that may log in, and have not expired.';

-- A dump brings no role's oid along, so a mark says nothing outside the cluster that made it.
create view login_marks as
select rolname::text collate "C" as subject_id, system_identifier || '/' || role.oid as mark
from pg_roles as role, pg_control_system();

comment on view login_marks is
    'This view gives each role a mark that a later role of the same name does not have.';

create view passwords_of_dropped_logins as
select subject_id
from (
    select distinct on (subject_id) subject_id, login_marks from password_revisions
    where not from_session
    order by subject_id, revision desc
) as password, unnest(password.login_marks) as noted, pg_control_system()
where starts_with(noted, system_identifier || '/') and noted not in (select mark from login_marks);

comment on view passwords_of_dropped_logins is
    'This view lists the users whose login, or whose password''s setter''s, has been dropped since '
    'the password was set, even if its name is in use again.';

comment on function password_stretching is
    'This function returns the parameters with which a user''s password is stretched.';

comment on function has_passwords is 'This function says whether any user has a password.';

comment on view own_password is 'This view shows the acting user''s row of current_passwords.';

create function setup_links_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform pg_advisory_xact_lock(x'716c3373'::integer);
    perform refuse('setup_link_is_the_only_one') from tokens where revision = 0;
    return new;
end $$;

comment on function setup_links_guard is 'This guard refuses a link while there is another.';

create function issue_setup_link(token_digest bytea) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform pg_advisory_xact_lock(x'716c3373'::integer);
    delete from tokens where revision = 0;
    insert into tokens
    select $1, subject_id, revision, now_ms, now_ms + lifetime_ms
    from token_holders, clock where kind = 'setup' and subject_id = session_user;
    perform refuse('setup_link_is_for_a_new_store') where not found;
end $$;

comment on function issue_setup_link is
    'This routine gives the login a link, in place of any earlier one, if it owns a new store.';

create function works_for_every_project() returns boolean
stable
return current_setting('role') in ('none', 'ql3_runtime', 'ql3_owner')
   and coalesce(current_setting('ql3.token', true), '') = ''
   and (
       pg_has_role(session_user, 'ql3_runtime', 'member')
       or pg_has_role(session_user, 'ql3_owner', 'member')
   );

comment on function works_for_every_project is
    'This function says whether the login is a node or the schema''s owner, and has taken on no '
    'other role and no token.';

create function projects_in_sight() returns setof text
language plpgsql stable security definer rows 5 set search_path = ql3, pg_temp as $$
begin
    if works_for_every_project() then
        return query select project_id::text from projects;
    else
        return query select project_id from allowed_operations('role.read');
    end if;
end $$;

comment on function projects_in_sight is 'This function computes the rows of own_projects.';

create view own_projects as
select project_id collate "C" as project_id from projects_in_sight() as project_id;

comment on view own_projects is
    'This view lists the Projects in which the acting user has a role. An app or a run has none. '
    'A node and the schema''s owner have all.';

create function sees_whole_store() returns boolean
language plpgsql stable security definer set search_path = ql3, pg_temp as $$
begin
    return not exists (select project_id from projects except table own_projects)
        or exists (select from allowed_operations('store.backup'))
        or pg_has_role(session_user, 'ql3_automation_manager', 'member')
            and exists (table own_projects);
end $$;

comment on function sees_whole_store is
    'This function says whether the caller may check the whole store: a node, an owner, who may '
    'back it up, or a user with ql3_automation_manager, who may verify it.';

create function find_store_faults() returns table (fault text, item text)
language plpgsql stable security definer set search_path = ql3, pg_temp as $$
begin
    -- An error, since no rows would mean that all is well.
    perform refuse('store_is_checked_by_its_users')
    where not pg_has_role(session_user, 'ql3_monitor', 'member') and not sees_whole_store();
    return query select every_fault.fault::text, every_fault.item::text from every_fault;
end $$;

comment on function find_store_faults is 'This function computes the rows of store_faults.';

comment on table app_revisions is
    'Each row is one revision of an app: its client id, its scopes and the digest of its secret. '
    'A revision with no digest removes the app.';

comment on column app_revisions.secret_digest is
    'This is the SHA-256 of the app''s secret. It is null once the app is removed.';

comment on column app_revisions.scopes is 'The app''s scopes are joined by commas.';

comment on column app_revisions.token_days is 'Each token of the app lives this many days.';

comment on function app_revisions_guard is
    'This guard checks that an app''s revision comes next in order, is covered by an allowed '
    'event of its own and fits that event''s operation.';

comment on table tokens is
    'Each row is the digest of a token that was issued to an app, a run or a user. Deleting the '
    'row revokes the token.';

comment on column tokens.revision is
    'This is the revision of the holder''s secret, so a new secret ends the token. A setup link '
    'has 0.';

comment on column tokens.expires_at_ms is
    'The token ends at this time. A run''s token has null, and ends with the run.';

comment on function tokens_guard is
    'This guard checks that a new token bears the database''s time, stands on its holder''s '
    'current secret and lasts no longer than the holder may have one.';

comment on table token_reads is
    'Each row is the newest version of the Envs that a token has been audited for reading.';

comment on function token_reads_guard is
    'This guard lets a token''s reading of the Envs be noted only if an allowed env.read event '
    'records it.';

comment on table login_failures is
    'Each row is a failed login of the last ten minutes. Only logins that exist are recorded, '
    'since anything else may be a mistyped secret.';

comment on view current_apps is
    'This view shows the current revision of each app that is not removed, with its subject id.';

comment on function secret_digest is
    'This function computes the SHA-256 of a secret or a token, which is all that the store keeps '
    'of it.';

create function issue_run_token(
    run_id bigint, node text, token_digest bytea, sandbox text default null
) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform forget_dead_tokens();
    insert into tokens
    select $3, subject_id, 1, now_ms, null
    from running_subjects as run, clock
    where run.run_id = $1 and run.node = $2 and node_login = session_user
      and run.sandbox is not distinct from $4;
    perform refuse('token_fits_its_holder') where not found;
end $$;

comment on function issue_run_token is
    'This routine registers a run''s token. Only the node that has the run may call it. The '
    'sandbox is the run''s own, or that of a script which it starts.';

comment on function presented_digest is
    'This function returns the digest of the token that this transaction presented.';

comment on function env_plans_guard is
    'This guard checks a new plan''s digest and time, and that its Project is active. It also '
    'asks the policy for env.plan, and audits the answer.';

comment on function new_plans_guard is
    'This guard sets the timeouts for publishing a plan, and refuses an id that a copied plan '
    'already has.';

comment on table env_plan_items is
    'Each row is the head revision that an item had when its plan was made.';

comment on function env_plan_items_guard is
    'This guard lets items be frozen only for the open plan.';

comment on table env_plan_freezes is
    'Each row marks a plan as frozen. It is written after the plan''s items, and no item may '
    'follow it.';

comment on column env_plan_freezes.base_position is
    'This is the position of the Envs that the plan''s secret builds on.';

create or replace function env_plan_freezes_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off
set enable_nestloop = off set work_mem = '32MB' as $$
declare
    plan record;
begin
    perform refuse('plan_is_frozen_once') from env_plan_freezes where plan_key = new.plan_key;
    select * into plan from open_plan where plan_key = new.plan_key and plan_id = new.plan_id;
    perform refuse('freeze_is_of_new_plan') where not found;
    perform refuse(case
        when is_migrated then 'envs_are_migrated_once' else 'plan_environment_is_unmoved'
    end)
    from current_environments
    where project_id = plan.project_id and (is_migrated or position <> new.base_position);

    perform refuse('plan_freezes_every_head')
    from (select * from item_heads where project_id = plan.project_id) as head
    full join (select * from env_plan_items where plan_key = new.plan_key) as item
        using (task_key, trigger_no, revision)
    where head.project_id is null or item.plan_key is null;
    perform refuse('plan_freezes_every_head') from planned_revisions(plan.project_id) as due
    where (due.task_count, due.task_set_digest, due.trigger_count, due.trigger_set_digest) <> (
        plan.task_count, plan.task_revision_set_digest,
        plan.trigger_count, plan.trigger_revision_set_digest
    );
    perform require_known_key();
    return new;
end $$;

comment on function env_plan_freezes_guard is
    'This guard checks that a plan is frozen once, that the Project''s Envs have not moved, and '
    'that its items are exactly the current tasks and triggers.';

comment on view env_plan_limits is
    'This view has one row: the most bytes of Envs that a plan may cover.';

comment on function freeze_env_items is
    'This routine records, for the open plan, the current revisions of a range of tasks and of '
    'their triggers.';

comment on function limit_plan_waits is
    'This routine sets the statement, lock and idle timeouts under which a plan is published, '
    'until the transaction ends.';

comment on function append_env_plan is 'This routine does the work of publish_env_plan.';

comment on function publish_env_plan is
    'This routine publishes a plan to migrate Envs. The intent is a plan without plannedAtMs and '
    'planDigest. The status is created, existing, or the reason of a refusal by the policy, which '
    'is audited.';

comment on table env_receipts is 'Each row names the revision that a step appended to an item.';

comment on function env_receipts_guard is
    'This guard lets receipts be written only in the open step of a plan.';

comment on table env_steps is
    'Each row seals an application, a rollback or a completion, and decides whether a call is a '
    'replay.';

comment on function env_steps_guard is
    'This guard checks that a step seals the open batch, counts it truly, covers the plan''s '
    'items and has a receipt for each revision.';

comment on function env_steps_move_environment is
    'This trigger appends a version of the Envs when a plan is applied or rolled back.';

comment on function rebind_items is
    'This routine appends a revision and a receipt for each item of the open step in a range of '
    'tasks.';

comment on table followed_rows is
    'Each row says how the panel''s row stood when a revision followed it.';

comment on column followed_rows.source_digest is
    'This is the digest of the panel''s row. It is null if the row is gone, or was taken only in '
    'part.';

comment on column followed_rows.field_digests_json is
    'This object maps each field''s name to a digest, so it holds no command.';

comment on function followed_rows_guard is
    'This guard lets a panel row be noted only for an adopted task that the open task.follow '
    'change set revised. The task must be archived exactly if the row is gone.';

comment on function change_sets_note_followed_rows is
    'This guard refuses to seal a task.follow change set unless each of its task revisions has a '
    'row in followed_rows.';

comment on function follow_row is
    'This routine notes how the panel''s row stood, for the task revision that the open change '
    'set has just written.';

comment on function legacy_adoptions_guard is
    'This guard checks that a ledger row seals the open adoption, and that its counts and digest '
    'match what the batch holds.';

comment on table legacy_adoption_tasks is
    'Each row names the panel''s row that an adopted task came from.';

comment on column legacy_adoption_tasks.subscription_id is
    'This is the panel''s subscription id. It has no foreign key, since the panel may have deleted '
    'the subscription.';

comment on column legacy_adoption_tasks.legacy_created_at is
    'With legacy_id, this tells the rows of one panel from those of another.';

comment on function legacy_adoption_tasks_guard is
    'This guard lets a task''s provenance be written only in the open adoption batch.';

comment on function adoption_only_creates is
    'This guard keeps an adoption from revising a task or trigger that already exists.';

comment on function begin_adoption is
    'This routine rechecks the fence, answers a replay, refuses a conflict, and else opens the '
    'batch.';

comment on function adopt_tasks is
    'This routine writes a chunk of tasks, with their provenance, in the open batch.';

comment on function adopt_triggers is
    'This routine writes a chunk of triggers, in the order of their rows, for tasks of the open '
    'batch.';

comment on table backup_schedules is
    'Each row is one revision of the schedule of backups. A row of nulls turns it off.';

comment on table backups is 'Each row is one attempt at a backup, under the event that allowed it.';

comment on column backups.revision is
    'This is the revision of the schedule. It is null for a backup that a person makes.';

comment on column backups.left_out is 'This counts the files that the backup could not take.';

create function backup_schedules_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('backup_schedules_are_consecutive')
    where new.revision <> (select coalesce(max(revision), 0) + 1 from backup_schedules);
    perform refuse('backup_schedule_is_authorized') where not exists (
        select from current_authority
        where audit_key = new.audit_key and operation = 'backup.schedule'
    );
    return new;
end $$;

comment on function backup_schedules_guard is
    'This guard checks that a schedule is the next revision, and that an owner has set it.';

create function backups_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    if tg_op = 'INSERT' then
        perform refuse('backup_is_authorized') where not exists (
            select from audit_events
            where audit_key = new.audit_key and outcome = 'allowed'
              and occurred_at_ms = new.started_at_ms
              and operation = case when new.revision is null then 'store.backup' else 'backup.make' end
        );
    else
        perform refuse('finished_backup_is_final')
        where old.state <> 'running' or (new.audit_key, new.revision, new.started_at_ms)
            is distinct from (old.audit_key, old.revision, old.started_at_ms);
    end if;
    return new;
end $$;

comment on function backups_guard is
    'This guard checks that a backup was allowed, and that one which has ended never changes.';

create function backups_tell() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform queue_facts(null, 'backup_failed', new.error, jsonb_build_object('error', new.error))
    from backup_state where error is null and revision = new.revision;
    return new;
end $$;

comment on function backups_tell is
    'This trigger tells every Project of a scheduled backup that failed, once until one is made.';

comment on table checkpoint_keys is 'Each row is a home''s key for checkpoints, and who added it.';

comment on column checkpoint_keys.salt is
    'The salt goes into the hash of each row. No role reads it, so none can test a guess against a '
    'hash.';

comment on column checkpoint_keys.audit_key is
    'This is the ledger.accept_loss event that allowed the key. It is null for the store''s first '
    'key.';

comment on table checkpoints is
    'Each row seals the history since the checkpoint before, under a key that is in the home.';

comment on column checkpoints.audit_key is
    'This is the event that began the checkpoint, and the last one that it covers.';

comment on column checkpoints.accepts_loss is
    'This is true if an owner made the checkpoint although the key, or the newest checkpoints, had '
    'gone.';

comment on column checkpoints.coverage is
    'The checkpoint covers the branches of covered_rows whose `since` is at most this.';

comment on column checkpoints.spans_json is 'The audit keys that it covers, as [[first, last], ...].';

comment on column checkpoints.gaps_json is
    'The keys that an open transaction might still commit. The next checkpoint takes them up.';

comment on column checkpoints.former_names_json is
    'After `db copy`, the name by which earlier checkpoints know each user.';

comment on column checkpoints.earlier_digest is
    'This is the digest of the previous checkpoint. It is null for the first.';

comment on column checkpoints.rows_digest is
    'This is the digest of the covered rows in the checkpoint''s spans.';

comment on column checkpoints.digest is
    'This is the digest of all the other columns. It is the one to keep elsewhere.';

comment on table checkpoint_marks is
    'Each row has, for a window of events, a short keyed mark of what each wrote to each table. '
    'The marks prove nothing: once a digest differs, they tell where.';

comment on column checkpoint_marks.audit_key is
    'This is the audit key of the checkpoint that the marks belong to.';

create function checkpoint_keys_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('checkpoint_key_is_added_once') from checkpoint_keys where key_id = new.key_id;
    perform refuse('checkpoint_key_is_authorized')
    where not case
        when new.audit_key is null then not exists (table checkpoint_keys) and exists (
            select from policy_decisions
            where subject_id = new.subject_id and outcome = 'allowed'
              and operation in ('ledger.checkpoint', 'ledger.keep')
        )
        else exists (
            select from current_authority
            where audit_key = new.audit_key and operation = 'ledger.accept_loss'
              and subject_id = new.subject_id and target = new.key_id
        )
    end;
    -- A key's holder sees which tables each event wrote to.
    perform refuse('checkpoint_key_needs_every_project')
    where new.subject_id <> 'cronledger/serve' and exists (
        select project_id from projects
        except
        select project_id from current_bindings where subject_id = new.subject_id and state = 'active'
    );
    return new;
end $$;

comment on function checkpoint_keys_guard is
    'This guard lets a node or an owner add the first key, and only an audited owner another. '
    'That owner must have a role in every Project.';

create function checkpoints_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    newest checkpoints;
begin
    select * into newest from checkpoints where key_id = new.key_id order by checkpoint_no desc limit 1;
    perform refuse('checkpoints_are_consecutive')
    where new.checkpoint_no <> coalesce(newest.checkpoint_no, 0) + 1
       or new.audit_key <= newest.audit_key;
    perform refuse('checkpoint_key_is_proven')
    where not exists (select from checkpoint_keys where key_id = new.key_id);
    perform refuse('checkpoint_is_authorized')
    where not exists (
        select from audit_events
        where audit_key = new.audit_key and outcome = 'allowed' and subject_id = subject_for(operation)
          and occurred_at_ms = new.made_at_ms
          and new.accepts_loss = (operation = 'ledger.accept_loss')
          and (
              operation = 'store.copy'
              or operation in (table checkpoint_operations)
                 and target = new.key_id and new.former_names_json = '{}'
          )
    );
    return new;
end $$;

comment on function checkpoints_guard is
    'This guard checks that a checkpoint is the next of its key, and is stored by whoever began it. '
    'Only the checkpoint of a `db copy` may have former names.';

create function checkpoint_marks_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('marks_come_with_their_checkpoint')
    where not exists (select from checkpoints where audit_key = new.audit_key and checkpoint_no = (
        select max(checkpoint_no) from checkpoints as chain where chain.key_id = checkpoints.key_id
    ));
    return new;
end $$;

comment on function checkpoint_marks_guard is
    'This guard lets only the newest checkpoint of a key take marks.';

create view checkpoint_operations (operation) as
values ('ledger.checkpoint'), ('ledger.keep'), ('ledger.accept_loss');

comment on view checkpoint_operations is
    'This view lists the operations that begin a checkpoint. Their target is the key''s id.';

create function proven_key(proof bytea) returns checkpoint_keys
language plpgsql stable set search_path = ql3, pg_temp as $$
declare
    proven checkpoint_keys;
begin
    select * into proven from checkpoint_keys where key_id = encode(sha256(proof), 'hex');
    perform refuse('checkpoint_key_is_proven') where not (found and may_read_checkpoints());
    return proven;
end $$;

comment on function proven_key is
    'This function returns the key that the caller has proven, or refuses. Other routines call it.';

create function put_checkpoint(
    proof bytea, checkpoint_no bigint, audit_key bigint, made_at_ms bigint, accepts_loss boolean,
    coverage integer, spans_json text, gaps_json text, former_names_json text,
    earlier_digest text, rows_digest text, digest text
) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    insert into checkpoints
    select key_id, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12 from proven_key(proof);
$$;

comment on function put_checkpoint is 'This routine appends a checkpoint to the chain of a key.';

create function hashed_rows(
    proof bytea, first_key bigint, last_key bigint, coverage integer, renamed_at_key bigint
) returns table (audit_key bigint, source text, hash bytea)
-- One plan, on the indexes, so that a window costs the same in a store of any size.
language plpgsql stable security definer set search_path = ql3, pg_temp
set jit = off set plan_cache_mode = force_generic_plan
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off as $$
declare
    salt text := (proven_key(proof)).salt;
    -- From a stored row: names of the caller's choice would tell whose each event is.
    former_names jsonb := (
        select former_names_json::jsonb from checkpoints where checkpoints.audit_key = renamed_at_key
    );
begin
    return query
    select covered.audit_key, covered.source, digest('covered-row', salt || compact_json(json_build_array(
        covered.audit_key, covered.source,
        coalesce(former_names ->> who, who), coalesce(former_names ->> whom, whom)
    )) || compact_json(fields))
    from covered_rows as covered
    where covered.audit_key between first_key and last_key and since <= coverage;
end $$;

comment on function hashed_rows is
    'This function returns a salted hash of each covered row in a window, in no order. For a '
    'checkpoint from before `db copy`, the last argument is the audit key of the copy''s.';

create function next_checkpoint_marks(proof bytea, of_key bigint, from_key bigint)
returns setof checkpoint_marks
language sql stable security definer set search_path = ql3, pg_temp as $$
    select proven_key(proof);
    select * from checkpoint_marks where audit_key = of_key and first_key >= from_key
    order by first_key limit 1;
$$;

comment on function next_checkpoint_marks is
    'This function returns the marks of a checkpoint''s first window that begins at a key or later.';

create function hex(bytes bytea) returns text
immutable parallel safe
return coalesce(upper(encode(bytes, 'hex')), '');

comment on function hex is 'This function writes bytes as SQLite''s function of that name does.';

-- Of PostgreSQL's functions for JSON, only this one prints an array with no spaces. It strips
-- nothing from one.
create function compact_json(fields json) returns text
immutable parallel safe
return json_strip_nulls(fields)::text;

comment on function compact_json is 'This function writes an array as SQLite''s json_array does.';

create or replace function append_environment(after_position integer, secret_ref text) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
#variable_conflict use_column
begin
    perform refuse('environment_is_authorized') where not exists (select from current_authority);
    insert into context_recipes (secret_ref, recipe_json)
    select $2, '{"secretRef":' || json_text($2) || '}'
    from current_authority where operation = 'env.keep';
    insert into environments (project_id, position, secret_ref, recipe_key, audit_key)
    select
        project_id, after_position + 1, $2,
        case operation
            when 'env.keep' then (select recipe_key from context_recipes where secret_ref = $2)
            else recipe_key
        end,
        audit_key
    from current_authority left join current_environments using (project_id);
end $$;

comment on function append_environment is
    'This routine appends a version of the environment, if the line still ends where the caller '
    'read it.';

comment on table environment_bases is
    'Each row says that the version at position stores only how it differs from the one at '
    'base_position.';

comment on column environment_bases.depth is
    'How many such steps lead to a version that is stored whole.';

create function environment_bases_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off set enable_seqscan = off as $$
declare
    base_depth integer := (select depth from possible_bases where position = new.base_position);
begin
    perform refuse('version_has_one_base')
    from environment_bases where project_id = new.project_id and position = new.position;
    -- A rotation and a panel's Envs are stored whole.
    perform refuse('base_comes_with_its_version')
    where not exists (
        select from current_authority join environments using (audit_key, project_id)
        where project_id = new.project_id and position = new.position
          and operation in ('env.edit', 'env.restore', 'env.undo')
    );
    perform refuse('base_is_a_living_version')
    where new.base_position >= new.position or base_depth is null;
    perform refuse('chain_of_bases_is_short') where new.depth <> base_depth + 1;
    return new;
end $$;

comment on function environment_bases_guard is
    'This guard lets the event that adds a version name its base: an earlier, living version of '
    'the same Project.';

create function may_build_on(base_ref text) returns boolean
language plpgsql stable security definer
set search_path = ql3, pg_temp set jit = off set enable_seqscan = off as $$
begin
    return exists (select from possible_bases where secret_ref = base_ref);
end $$;

comment on function may_build_on is
    'This function says whether a version is still there to be a base. Its file may outlast it.';

create function build_on(base_ref text) returns void
language plpgsql security definer
set search_path = ql3, pg_temp set jit = off set enable_seqscan = off as $$
begin
    insert into environment_bases
    select entry.project_id, entry.position, base.position, base.depth + 1
    from current_authority join environments as entry using (audit_key), possible_bases as base
    where base.secret_ref = base_ref;
    perform refuse('base_is_a_living_version') where not found;
end $$;

comment on function build_on is
    'This routine records the base of the version that was just appended.';

comment on table whole_copies is
    'Each row names a secret that holds a version''s rows once more, and needs no base. It is '
    'destroyed with the version.';

create function whole_copies_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    perform refuse('version_is_copied_once') from whole_copies where secret_ref = new.secret_ref;
    perform refuse('copy_is_made_for_pruning')
    where not exists (
        select from current_authority, possible_bases as version
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('env.prune', 'env.expire')
          and version.secret_ref = new.secret_ref and version.depth > 0
    );
    perform refuse('copy_has_its_own_secret')
    where new.copy_ref is distinct from whole_copy_ref(new.project_id, new.secret_ref)
       or exists (select from environments where secret_ref = new.copy_ref)
       or exists (select from secret_revisions where secret_ref = new.copy_ref);
    perform require_known_key();
    return new;
end $$;

comment on function whole_copies_guard is
    'This guard lets a living version that has a base be copied once, under an allowed env.prune '
    'or env.expire event.';

create function present_keys(proofs bytea[]) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
declare
    shown bytea[] := array(select sha256(proof) from unnest(proofs) as proof where proof <> '');
begin
    perform set_config('ql3.key_proofs', proofs::text, true);
    if exists (select from secret_custody where not shown <@ key_digests) then
        update secret_custody
        set key_digests = array(select unnest(key_digests) union select unnest(shown))
        where key_digests && shown or may_introduce_keys();
    end if;
end $$;

comment on function present_keys is
    'This routine takes a proof of each key that the caller has, for the rest of the transaction. '
    'If one is known, the others become known too, as after a rotation.';

create function require_known_key() returns void
language plpgsql set search_path = ql3, pg_temp as $$
begin
    -- The proofs themselves, since a login can put what it likes in a setting.
    perform refuse('secret_is_written_with_the_key') where not exists (
        select from secret_custody,
            unnest(nullif(current_setting('ql3.key_proofs', true), '')::bytea[]) as proof
        where sha256(proof) = any (key_digests)
    );
end $$;

comment on function require_known_key is
    'This routine refuses unless this transaction has presented a key that the store knows.';

comment on table secret_revisions is
    'Each row is one revision of a hook, a notification channel, a subscription''s source, a '
    'setting''s login or key, a panel''s retirement or the key of the grants, as a reference to an '
    'encrypted secret. A null reference removes it.';

comment on column secret_revisions.secret_ref is
    'This names the encrypted secret. It is null in a revision that removes it.';

create or replace function secret_revisions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('secret_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from secret_revisions
        where project_id = new.project_id and kind = new.kind and name = new.name
    );
    -- A rotation only writes again what is there.
    perform refuse('secret_revision_is_authorized')
    where not exists (
        select from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and case
            when operation = 'env.rotate' then (new.project_id, new.kind, new.name)
                in (select project_id, kind, name from current_secrets)
            else revises = new.kind
        end and (operation = new.kind || '.remove') = (new.secret_ref is null)
    );
    -- A source has the hooks, which run outside the sandbox. A node keeps only that of a `ql` line.
    perform refuse('node_keeps_only_ql_sources') from current_authority
    where operation = 'source.keep' and not exists (
        select from subscription_heads
        where project_id = new.project_id and subscription_id::text = new.name and alias like 'ql:%'
    );
    perform refuse('secret_revision_has_its_own_secret')
    where new.secret_ref is not null and (
        project_of_secret_ref(new.secret_ref) is distinct from new.project_id
        or new.secret_ref in (select secret_ref from environments)
    );
    perform refuse('secret_revision_has_its_own_secret')
    from secret_revisions where secret_ref = new.secret_ref;
    perform refuse('secret_version_was_issued')
    where new.secret_ref is not null
      and version_of_secret_ref(new.secret_ref) is distinct from issued_secret_version();
    perform require_known_key() where new.secret_ref is not null;
    return new;
end $$;

comment on function secret_revisions_guard is
    'This guard checks that a secret''s revision comes next in order, is covered by an allowed '
    'event of its kind and names a secret of its own.';

comment on table destroyed_secrets is
    'Each row is a version of the Envs that was destroyed. Its file is removed after the commit, '
    'and its row in environments stays.';

comment on function project_of_secret_ref is
    'This function returns the Project of a SecretRef, or null unless the reference is canonical '
    'and pinned to a version.';

create or replace function next_secret_version() returns integer
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    -- A plan names its secret before it has an event.
    perform refuse('environment_is_authorized')
    where not exists (select from current_authority)
      and not exists (select from allowed_operations('env.rotate'));
    return nextval('secret_versions');
end $$;

comment on function next_secret_version is
    'This routine takes the next version number for a secret, for whoever may write one.';

create function issued_secret_version() returns integer
language plpgsql set search_path = ql3, pg_temp as $$
begin
    return currval('secret_versions');
exception when object_not_in_prerequisite_state then
    return null;
end $$;

comment on function issued_secret_version is
    'This function returns the version number that this session took last, or null.';

create or replace function next_edited_version() returns integer
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform refuse('environment_is_authorized')
    where not exists (
        select from current_authority join operations using (operation) where revises <> 'file'
    );
    return next_secret_version();
end $$;

comment on function next_edited_version is
    'This function is next_secret_version for a gateway, which must not use the numbers up without '
    'a token.';

create function destroy_unless_needed(secret_ref text, project_id text, audit_key bigint)
returns void
language plpgsql set search_path = ql3, pg_temp set jit = off set enable_seqscan = off as $$
begin
    insert into destroyed_secrets
    select $1, $2, $3 where not exists (select from needed_bases where base_ref = $1);
end $$;

comment on function destroy_unless_needed is
    'This routine destroys one version, so that a base is judged after those that are built on it.';

comment on function version_of_secret_ref is
    'This function reads the version number out of a SecretRef.';

comment on table audit_events is
    'Each row is a decision of the policy. There are no foreign keys: a refusal may name what does '
    'not exist.';

comment on column audit_events.project_id is 'This is null for an operation on the whole store.';

comment on column audit_events.project_version is
    'With binding_version, this records the state of the Project and the role that the policy '
    'judged.';

create or replace function audit_events_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    date_ms bigint := (table clock);
begin
    if new.outcome = 'allowed' and changes_project(new.operation) then
        perform from projects where project_id = new.project_id for no key update;
        date_ms := write_date_ms(new.project_id);
    end if;
    perform refuse('time_is_the_databases') from clock
    where new.occurred_at_ms not in (now_ms, date_ms) or new.transaction_id <> pg_current_xact_id();
    perform refuse('revisions_are_dated_in_order') where new.occurred_at_ms < date_ms;
    perform refuse('audit_subject_is_the_login') where new.subject_id <> subject_for(new.operation);
    if new.outcome = 'allowed' and changes_project(new.operation) then
        update projects set newest_audit_key = new.audit_key where project_id = new.project_id;
    end if;
    perform refuse('audit_states_the_policy_decision')
    from policy_verdict(new.project_id, new.operation) as due
    where (new.outcome, new.reason, new.project_version, new.binding_version)
        is distinct from (due.outcome, due.reason, due.project_version, due.binding_version);
    return new;
end $$;

comment on function audit_events_guard is
    'This guard checks that an event names the acting subject, bears the database''s time and '
    'states what the policy decides. An allowed write also updates its Project''s row.';

comment on table operations is
    'Each row is an operation that can be asked for. Only migrations add rows.';

comment on column operations.permission is 'A user''s role must have this permission.';

comment on column operations.scope is
    'An app or a run must have this scope. It is null if no scope names the operation.';

comment on column operations.batch_kind is
    'The operation opens a batch of this kind, or none if this is null.';

comment on column operations.task_change is 'The operation''s change set may do this to a task.';

comment on column operations.revises is
    'The operation may append revisions of this kind of thing, besides tasks.';

create or replace function changes_project(operation text) returns boolean
stable
return operation not in ('env.plan', 'ledger.checkpoint', 'ledger.keep')
   and operation not in (select operation from operations where is_read);

comment on function changes_project is
    'This function says whether an operation changes its Project, and so must lock it. Reads, '
    'env.plan, ledger.checkpoint and ledger.keep do not.';

-- A client that stalls with a Project's row would hold up all of that Project's work.
create or replace function lock_project(project_id text, operation text) returns void
language plpgsql set search_path = ql3, pg_temp as $$
declare
    idle_limit interval := current_setting('idle_in_transaction_session_timeout');
begin
    -- Someone who may not write cannot hold up those who may.
    if $1 is not null then
        perform from projects
        where projects.project_id = $1 and changes_project($2)
          and (select outcome from policy_verdict($1, $2)) = 'allowed'
        for no key update;
    else
        -- The right to manage the store comes from owning a Project, so it holds those still.
        perform from projects
        where projects.project_id in (
            select owned.project_id from current_bindings as owned
            where subject_id = (select subject_for($2)) and role = 'owner'
        ) and $2 in (
            select managing.operation from operations as managing
            where permission = 'store.manage' and changes_project($2)
        ) and (select outcome from policy_verdict($1, $2)) = 'allowed'
        order by projects.project_id for share;
    end if;
    -- A move is idle here for as long as it copies the secrets.
    if found and $2 <> 'secret.move' and idle_limit not between '1ms' and '1min' then
        set local idle_in_transaction_session_timeout = '1min';
    end if;
end $$;

comment on function lock_project is
    'This routine orders the writes to a Project, and an owner''s writes to the whole store. '
    'SERIALIZABLE alone would let one commit after a revocation.';

create or replace function record_decision(
    event_id uuid, operation text, project_id text, target text
) returns audit_events
language plpgsql set search_path = ql3, pg_temp as $$
#variable_conflict use_column
declare
    recorded audit_events;
begin
    perform lock_project(project_id, operation);
    insert into audit_events (
        event_id, operation, project_id, subject_id, target,
        outcome, reason, project_version, binding_version, occurred_at_ms
    )
    select event_id, operation, project_id, subject_for(operation), target, verdict.*,
        case when verdict.outcome = 'allowed' and changes_project(operation)
            then write_date_ms(project_id) else now_ms
        end
    from policy_verdict(project_id, operation) as verdict, clock
    returning * into recorded;
    return recorded;
end $$;

comment on function record_decision is
    'This routine asks the policy, and audits its answer. Other routines call it.';

create function record_refusal(
    event_id uuid, operation text, project_id text, target text default null
)
returns setof audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, operation, project_id, target)
    where not exists (select from allowed_fence(project_id, operation));
$$;

comment on function record_refusal is
    'This routine asks the policy, and writes an audit event only if the answer is a refusal.';

create view store_faults as
select fault, item from find_store_faults();

comment on view store_faults is
    'This view recomputes every digest and count. A row means that someone went round a guard.';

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

comment on view usual_libraries is
    'This view lists the libraries that come with every installation, those that a new Project''s '
    'list has at first, and the versions that are offered of some others.';

comment on table library_orders is
    'Each row asks `serve` to install a new Project''s usual libraries. It stays until that has '
    'worked.';

comment on column library_orders.audit_key is
    'This is the library.install event that allows the order.';

comment on column library_orders.error is 'This is the error code of the last attempt.';

create function library_orders_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('project_has_one_library_order') from library_orders
    where project_id = new.project_id;
    perform refuse('library_order_is_authorized')
    where not exists (
        select from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation = 'library.install'
    );
    return new;
end $$;

comment on function library_orders_guard is
    'This guard checks that an allowed library.install covers the order.';

comment on table account_losses is
    'Each row is an Env row that a script or an app took out. It stays until it is over and no '
    'message needs it.';

comment on column account_losses.audit_key is
    'This is the event whose version of the Envs disabled or removed the row.';

comment on column account_losses.identity_digest is
    'This is the digest of a field such as pt_pin, if the value has one.';

comment on column account_losses.told_key is
    'This is the audit_key of the notification that tells of the loss, once that is queued.';

create function account_losses_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('loss_is_noted_once') from account_losses
    where project_id = new.project_id and row_id = new.row_id and not is_over;
    perform refuse('loss_is_a_programs_change')
    where not exists (
        select from current_env_change
        where audit_key = new.audit_key and project_id = new.project_id and is_by_a_program
    );
    return new;
end $$;

comment on function account_losses_guard is
    'This guard checks that a loss is written with the version by which a script or an app caused '
    'it, and that its row is not lost already.';

create view loss_limits (run_pause_ms, app_pause_ms, longest_wait_ms) as
values (10000, 60000, 3600000);

comment on view loss_limits is
    'This view has one row: how long a message waits after the last change of a run and of an '
    'app, and how long it waits at most.';

create function rollback_ends_losses() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    update account_losses set is_over = true
    where project_id = new.project_id
      and (select operation from audit_events where audit_key = new.audit_key) = 'env.rollback';
    return null;
end $$;

comment on function rollback_ends_losses is
    'This trigger ends every loss at a rollback, after which an id may stand for another row.';

create function tell_of_lost_accounts() returns void
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    locked text[];
begin
    if not exists (select from account_losses where told_key is null and not is_over) then
        return;
    end if;
    -- A Project whose Envs are being changed has its turn a moment later.
    locked := array(
        select project_id from projects
        where project_id in (select project_id from losses_to_tell) for share skip locked
    );
    with told as (
        update account_losses as loss set told_key = due.told_key
        from losses_to_tell as due
        where due.project_id = any (locked) and (loss.project_id, loss.row_id, loss.audit_key)
            = (due.project_id, due.row_id, due.audit_key)
        returning due.*
    )
    insert into notifications (
        project_id, channel, kind, task_key, run_id, detail, audit_key, queued_at_ms, due_at_ms
    )
    select
        project_id, channel, 'accounts_lost', task_key, run_id,
        left(culprit || ': ' || string_agg('#' || row_id, ', ' order by row_id), 255), told_key,
        now_ms, now_ms
    from told join channels using (project_id), clock
    where task_key is null or exists (select from task_channels where task_key = told.task_key)
    group by told_key, channel, project_id, task_key, run_id, culprit, now_ms
    order by told_key;
end $$;

comment on function tell_of_lost_accounts is
    'This routine queues one message for each run or app in losses_to_tell. claim_notifications '
    'calls it. The sender reads the accounts'' names from the Envs.';

comment on table notifications is
    'Each row is one notification for one channel, which is queued and then sent or given up. A '
    'message''s text is erased when it is settled.';

comment on column notifications.audit_key is
    'This is the event that asked for the notification, or that lost the first of its accounts.';

comment on column notifications.title is 'Only a message has a title, and only while it is queued.';

comment on column notifications.due_at_ms is
    'The time of its next attempt, of its lease''s end, or of its expiry.';

comment on column notifications.facts_json is
    'The sender words the notification from these facts, in the Project''s language. The log shows '
    'the detail instead.';

comment on column notifications.sent_parts is
    'While a split message is queued, this has a mark for each part that has arrived.';

comment on column notifications.error is 'This is the error code of the last attempt.';

create or replace function notifications_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('notification_begins_queued') where new.state <> 'queued';
    perform refuse('notification_has_a_channel')
    -- Not that it is still there: a run must end even if the channel was removed this moment.
    where not exists (
        select from secret_revisions
        where project_id = new.project_id and kind = 'channel' and name = new.channel
    );
    perform refuse('message_is_authorized')
    where (new.kind = 'message' or coalesce(new.title, new.content) is not null) and not exists (
        select from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation = 'notify.send'
    ) and not exists (
        select from runs_just_matched
        where run_id = new.run_id and task_key = new.task_key and project_id = new.project_id
          and new.kind in ('output_matched', 'task_timed_out') and new.title is null
    );
    return new;
end $$;

comment on function notifications_guard is
    'This guard checks that a new notification is queued and names a channel of its Project, and '
    'that an allowed notify.send event covers any text but the matching lines of a run.';

comment on table alerts is
    'Each row is a problem that has been reported and is not yet over. It outlives the runs, '
    'which may be pruned.';

comment on column alerts.topic is 'task, hang, queue_stalled, disk_nearly_full or secrets_out_of_reach.';

comment on column alerts.subject is 'The task''s id, the run''s, or the machine that has the problem.';

create function tell_of_failure(run_id bigint) returns void
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
begin
    -- Of two runs that end at once, only one changes the alert.
    insert into alerts
    select 'task', project_id, task_id from runs join task_channels using (task_key) where run_id = $1
    on conflict do nothing;
    if found then
        insert into notifications (
            project_id, channel, kind, task_key, run_id, detail, queued_at_ms, due_at_ms
        )
        select
            project_id, channel, 'task_' || state, task_key, run_id,
            coalesce(reason, 'exit code ' || exit_code), now_ms, now_ms
        from runs join task_channels using (task_key), clock where run_id = $1;
    end if;
end $$;

comment on function tell_of_failure is
    'This routine tells of a failed run, unless its task has been failing. The triggers in '
    'runs/retries.sql call it.';

create function runs_tell_of_recovery() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    delete from alerts using tasks
    where task_key = new.task_key and topic = 'task'
      and alerts.project_id = tasks.project_id and subject = task_id;
    if found then
        insert into notifications (project_id, channel, kind, task_key, run_id, queued_at_ms, due_at_ms)
        select project_id, channel, 'task_recovered', task_key, new.run_id, now_ms, now_ms
        from task_channels, clock where task_key = new.task_key;
    end if;
    return null;
end $$;

comment on function runs_tell_of_recovery is
    'This trigger queues a notification when a task whose failure was told succeeds again.';

create or replace function end_channel() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    update notifications
    set state = 'given_up', claim = null, error = 'channel_removed', due_at_ms = now_ms + kept_ms,
        title = null, content = null, sent_parts = null
    from clock, outbox_limits
    where project_id = new.project_id and channel = new.name and state = 'queued';
    return null;
end $$;

comment on function end_channel is
    'This trigger gives up a channel''s queued notifications when the channel is removed.';

create or replace function locked_logins_tell() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    -- No attempt is counted while it is locked. A user belongs to no Project, so all are told.
    perform queue_facts(
        project_id, 'login_locked', subject_id || ' from ' || address,
        jsonb_build_object('login', subject_id, 'address', address)
    )
    from locked_logins join token_holders using (kind, login)
    where kind = new.kind and login = new.login and address = new.address;
    return null;
end $$;

comment on function locked_logins_tell is
    'This trigger queues a notification when too many failures lock a login.';

comment on view outbox_limits is
    'This view has one row: the lease of a sender, the most attempts, the first pause between '
    'them, and how long a settled notification is kept.';

create or replace function claim_notifications(claim text, most integer) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
begin
    -- One node claims at a time, and none waits for another.
    if not pg_try_advisory_xact_lock(x'716c336e'::integer) then
        return;
    end if;
    perform tell_of_missed_runs(), tell_of_lost_accounts();
    delete from notifications where notification_id in (
        select notification_id from notifications
        where due_at_ms <= (table clock) and state <> 'queued' limit 500
    );
    perform finish_notification(notification_id, claim, 'lease_ended') from notifications
    where claim is not null and due_at_ms <= (table clock);
    update notifications set claim = $1, attempts = attempts + 1, due_at_ms = now_ms + lease_ms
    from clock, outbox_limits
    where state = 'queued'
      and notification_id in (table next_notifications order by 1 limit greatest(most, 0));
end $$;

comment on function claim_notifications is
    'This routine claims notifications to send. It also deletes those that have expired, and '
    'counts an ended lease as a failed attempt.';

create view refusal_limit (most, span_ms, most_tasks) as
select 200, 3600000, 50;

comment on view refusal_limit is
    'This view says how many refusals of one subject are recorded in each hour of the clock, and '
    'how many tasks one of them notes.';

comment on table subject_turns is
    'Each row names a subject''s newest refusal or change of its own password. Writing the row '
    'makes the subject''s sessions take turns, and fails in one whose snapshot is too old to count '
    'what the others wrote.';

create function bound_events() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    bound    refusal_limit := (select refusal_limit from refusal_limit);
    start_ms bigint := new.occurred_at_ms / bound.span_ms * bound.span_ms;
begin
    insert into subject_turns values (new.subject_id, new.audit_key)
    on conflict (subject_id) do update set audit_key = excluded.audit_key;
    if new.outcome = 'allowed' then
        perform refuse('password_changes_are_bounded') from audit_events
        where subject_id = new.subject_id and operation = new.operation
          and occurred_at_ms between start_ms and start_ms + bound.span_ms - 1
        having count(*) >= bound.most;
    else
        perform refuse(new.reason, json_build_object(
            'operation', new.operation, 'project_id', new.project_id, 'subject_id', new.subject_id
        )) from audit_events
        where subject_id = new.subject_id and outcome <> 'allowed'
          and occurred_at_ms between start_ms and start_ms + bound.span_ms - 1
        having count(*) >= bound.most;
    end if;
    return new;
end $$;

comment on function bound_events is
    'Past the limit, this guard raises the reason of a refusal instead of recording it, and refuses '
    'a change of one''s own password.';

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

comment on view last_refusals is
    'This view lists the refusals that reached the limit, each with the end of its hour.';

comment on table run_acts is
    'Each row says that an audit event is the act of a run. It outlives the run.';

create view ql_operations (operation) as
values
    ('subscription.add'), ('subscription.edit'), ('subscription.pull'), ('source.set'),
    ('script.replace'), ('grant.judge'),
    -- The same, by `serve`.
    ('subscription.keep'), ('subscription.refresh'), ('source.keep'), ('script.keep'), ('grant.keep'),
    -- Of these, only a refusal is recorded.
    ('subscription.read'), ('env.list'), ('code.write');

comment on view ql_operations is
    'This view lists what a node may do for the `ql` command of a run.';

create function run_acts_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('act_is_its_runs')
    where not exists (
        select 1 from due_acts
        where audit_key = coalesce(new.call_key, new.audit_key)
          and (run_id, task_key, task_revision, request_key, origin_key) is not distinct from
              (new.run_id, new.task_key, new.task_revision, new.request_key, new.origin_key)
    ) or new.call_key is not null and not exists (
        select 1 from audit_events as asked join audit_events as event using (project_id)
        where asked.audit_key = new.call_key and asked.operation = 'ql.call'
          and asked.outcome = 'allowed' and event.audit_key = new.audit_key
          and event.audit_key > asked.audit_key
          and event.transaction_id = pg_current_xact_id()
          and session_user = (select node_login from runs where run_id = new.run_id)
          and event.operation in (select operation from ql_operations)
          -- A person is a node only for her own `task run`, and only while that lasts.
          and (event.subject_id = 'cronledger/serve' or event.subject_id = (
              select subject_id from runs join audit_events using (audit_key)
              where run_id = new.run_id and finished_at_ms is null
          ))
    );
    return new;
end $$;

comment on function run_acts_guard is
    'This guard checks that an act is that of its subject, or of a `ql` that its node carries out.';

create function note_run_act() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    insert into run_acts select *, null from due_acts where audit_key = new.audit_key;
    return null;
end $$;

comment on function note_run_act is
    'This trigger links an event to the run that is its subject.';

create function note_ql_act(act_event_id uuid, call_event_id uuid) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    insert into run_acts
    select event.audit_key, run_id, task_key, task_revision, request_key, origin_key, act.audit_key
    from run_acts as act join audit_events as asked using (audit_key), audit_events as event
    where event.event_id = $1 and asked.event_id = $2;
end $$;

comment on function note_ql_act is
    'This routine notes that the node wrote an event for the `ql` command of one of its runs.';

create view attributed_events as
select
    audit_key, event_id, operation, project_id,
    coalesce((
        select asked.subject_id from run_acts join audit_events as asked on asked.audit_key = call_key
        where run_acts.audit_key = event.audit_key
    ), subject_id) as subject_id,
    subject_id as judged_as, target, outcome, reason, project_version, binding_version, occurred_at_ms
from audit_events as event;

comment on view attributed_events is
    'This view shows each event under the subject whose act it is. What a node does for a `ql` line '
    'is the run''s act, though the policy judged the node or the user of `task run`.';

create function queue_for_projects(project_ids text[]) returns void
language plpgsql set search_path = ql3, pg_temp set lock_timeout = '200ms' as $$
begin
    perform from projects where project_id = any (project_ids) order by project_id for share;
exception when lock_not_available then
    null;  -- a long write, which the caller skips
end $$;

comment on function queue_for_projects is
    'This routine waits briefly for its turn at the Projects. A node that only skipped what is '
    'locked would never get in between a stream of short writes.';

create or replace function lock_tasks(task_keys bigint[]) returns bigint[]
language plpgsql set search_path = ql3, pg_temp set enable_seqscan = off as $$
#variable_conflict use_column
begin
    perform queue_for_projects(
        array(select distinct project_id::text from tasks where task_key = any (task_keys))
    );
    -- With its Project, so that an archiving, an edit or an Env step is wholly before or after.
    return array(
        select task_key from tasks
        where task_key = any (task_keys)
          and project_id = any (array(select project_id from projects for share skip locked))
        for no key update skip locked
    );
end $$;

comment on function lock_tasks is
    'This routine locks those of the given tasks that nobody else has locked, and returns their '
    'keys.';

create or replace function admit_runs(claims_json jsonb, serving_since_ms bigint) returns bigint
language plpgsql security definer set search_path = ql3, pg_temp set jit = off
set plan_cache_mode = force_custom_plan as $$
declare
    now_ms  bigint := (table clock);
    locked  bigint[] := lock_tasks(array(
        select (claim -> 0)::bigint from jsonb_array_elements(claims_json) as claim
    ));
    claims  settled_claim[];
    settled bigint;
begin
    -- A claim may go on with the occurrence, its minute of the hour, and how many are passed over.
    claims := array(
        select row(
            task_key, trigger_no, revision, task_revision, due_at_ms, armed,
            case when due_at_ms < serving_since_ms and misfire_policy = 'skip'
                then not catches_up(task_key) else false
            end,
            (claim ->> 3)::bigint, nullif((claim ->> 6)::integer, 0)
        )::settled_claim
        from jsonb_array_elements(claims_json) as claim, lateral (
            select * from schedules
            where task_key = (claim -> 0)::bigint and trigger_no = (claim -> 1)::integer offset 0
        ) as schedule
        where task_key = any (locked) and fence = (claim -> 2)::bigint
          and coalesce(due_at_ms, 0) <= now_ms
    );

    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state, reason, finished_at_ms, passed_over
    )
    select
        task_key, task_revision, 'schedule', trigger_no, revision, due_at_ms, now_ms,
        case when missed then 'missed' when merged then 'skipped' else 'queued' end,
        case when missed then 'downtime' when merged then 'merged' end,
        case when missed or merged then now_ms end, passed_over
    from (
        select
            *, row_number() over (partition by task_key, missed order by due_at_ms) > 1 or exists (
                select from runs
                where task_key = due.task_key and state = 'queued' and node is null offset 0
            ) as merged
        from unnest(claims) as due where armed and due_at_ms is not null
    ) as due
    on conflict (task_key, trigger_no, scheduled_at_ms) where cause = 'schedule' do nothing;

    -- A trigger with no due time gets its first here. One that is not armed is left with none.
    update triggers as head
    set fence = fence + 1, due_at_ms = case when claim.armed then claim.next_ms end,
        cursor_ms = coalesce(head.due_at_ms, greatest(cursor_ms, least(now_ms, claim.next_ms - 1)))
    from unnest(claims) as claim
    where head.task_key = claim.task_key and head.trigger_no = claim.trigger_no;
    get diagnostics settled = row_count;
    update clock_mark set latest_ms = now_ms
    where exists (select from clock_mark where latest_ms < now_ms - 1000 for update skip locked);
    return settled;
end $$;

comment on function admit_runs is
    'This routine queues the due runs of a list of claims, and advances their triggers. A claim is '
    '[task key, trigger number, the fence as read, the next occurrence]. One whose fence has moved '
    'is ignored. What fell due before serving_since_ms fell in downtime.';

create or replace function start_tasks(event_id uuid, project_id text, target text, task_keys bigint[])
returns audit_events
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
begin
    perform record_decision(event_id, 'task.start', project_id, target);
    perform require_own_tasks(task_keys), require_own_followers(task_keys);
    -- Or a scheduler that queues the same task's boot run would fail.
    perform from current_authority join tasks using (project_id)
    where task_key = any (task_keys) order by task_key for no key update of tasks;
    insert into runs (
        task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state
    )
    select task_key, revision, 'manual', audit_key, now_ms, now_ms, 'queued'
    from current_authority join tasks using (project_id), clock
    where task_key = any (task_keys)
    order by task_key
    on conflict (task_key) where state = 'queued' and node is null
    -- Not null, or the time that it has waited would look like a stalled queue.
    do update set delayed_until_ms = (table clock) where runs.delayed_until_ms > (table clock);
    perform note_tasks(event_id, task_keys);
    return (select event from audit_events as event where event_id = $1);
end $$;

comment on function start_tasks is
    'This routine queues a run of each task, or ends the delay of the one that is waiting.';

comment on function delay_runs is
    'This routine gives random delays to the runs that admit_runs has queued in this transaction. '
    'Each claim goes on with the occurrence, and its minute of the hour. A delay ends before the '
    'trigger''s next occurrence.';

comment on table clock_mark is
    'This table has one row: the latest time at which a schedule was settled or planned.';

comment on column clock_mark.corrections is
    'This counts the corrections of the clock. A node that sees it change plans its schedules '
    'again.';

comment on function clock_mark_guard is
    'This guard lets the mark be set only to the database''s time, and go back only during a '
    'correction of the clock.';

create or replace function correct_clock(event_id uuid) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
declare
    now_ms bigint := (table clock);
begin
    -- A transaction that began long ago has an old clock, though the server's is right.
    perform from clock_mark
    where latest_ms > extract(epoch from clock_timestamp()) * 1000 + 5000 for update;
    if not found then
        return;
    end if;
    perform record_decision(event_id, 'clock.correct', null, 'back by ' || behind_ms / 1000 || ' s')
    from clock_fault;
    update runs set state = 'cancelled', finished_at_ms = now_ms
    where finished_at_ms is null and state = 'queued' and cause = 'schedule'
      and scheduled_at_ms > now_ms;
    with not_yet_due as (
        delete from runs
        where cause = 'schedule' and started_at_ms is null and scheduled_at_ms > now_ms
        returning run_id
    )
    delete from uncounted_runs where run_id in (table not_yet_due);
    update runs set lease_until_ms = (table lease) where lease_until_ms > (table lease);
    update runs set delayed_until_ms = null
    where finished_at_ms is null and delayed_until_ms is not null;
    update triggers set fence = fence + 1, cursor_ms = least(cursor_ms, now_ms), due_at_ms = null
    where due_at_ms > now_ms or cursor_ms > now_ms;
    update schedulers set seen_at_ms = now_ms, serving_since_ms = least(serving_since_ms, now_ms)
    where seen_at_ms > now_ms;
    update notifications set due_at_ms = now_ms + case when claim is null then 0 else lease_ms end
    from outbox_limits where state = 'queued' and due_at_ms > now_ms + lease_ms;
    update clock_mark set latest_ms = now_ms, corrections = corrections + 1;
end $$;

comment on function correct_clock is
    'This routine brings the schedules back to the present, if the clock has gone back. An '
    'occurrence that ran ahead of its time keeps its row, which is what keeps it from being '
    'admitted again.';

comment on table event_tasks is
    'Each row is a task that an event started or stopped, or that a refused one asked for.';

create function event_tasks_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    perform refuse('event_notes_its_own_tasks') from added
    where not exists (
        select from audit_events as event join task_numbers using (project_id)
        where event.audit_key = added.audit_key and task_key = added.task_key
          and transaction_id = pg_current_xact_id()
          and operation in ('task.run', 'task.start', 'task.stop', 'run.stop')
          and case when outcome = 'allowed' then
              exists (select from runs where task_key = added.task_key and finished_at_ms is null)
              or exists (select from runs where task_key = added.task_key and audit_key = added.audit_key)
          else
              (select count(*) from event_tasks where audit_key = added.audit_key)
                  <= (select most_tasks from refusal_limit)
          end
        offset 0
    );
    return null;
end $$;

comment on function event_tasks_guard is
    'This guard checks that a task is of its event''s Project and has a run to start or stop. A '
    'refusal may note only a few.';

create function note_requested_runs() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    if exists (select from added where cause = 'manual') then
        insert into event_tasks
        select audit_key, task_key from added where cause = 'manual' on conflict do nothing;
    end if;
    return null;
end $$;

comment on function note_requested_runs is
    'This trigger notes the task of each run that was asked for, whatever inserts it.';

create function note_tasks(event_id uuid, task_keys bigint[]) returns void
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    event audit_events := (select asked from audit_events as asked where asked.event_id = $1);
begin
    if event.outcome = 'allowed' then
        -- The lock keeps a run from ending before it is noted. The Project's keeps others from coming.
        insert into event_tasks
        select event.audit_key, task_key from runs join task_numbers using (task_key)
        where task_key = any (task_keys) and finished_at_ms is null and project_id = event.project_id
        for no key update of runs
        on conflict do nothing;
    elsif exists (select from allowed_fence(event.project_id, 'task.read')) then
        insert into event_tasks
        select event.audit_key, task_key from task_numbers
        where task_key = any (task_keys) and project_id = event.project_id
        order by task_key limit (select most_tasks from refusal_limit);
    end if;
end $$;

comment on function note_tasks is
    'This routine notes those of the tasks that have a live run. For a refusal it notes those that '
    'were asked for, unless the subject may not even read them.';

comment on table told_matches is
    'Each row is the set of matching lines that was last told of a task, until the task succeeds. '
    'It outlives the runs, which may be pruned.';

comment on column told_matches.run_id is 'This is the run that printed the lines.';

comment on column told_matches.has_error is
    'This is true if the run''s exit code was not 0, so it may have left accounts undone.';

create function check_pattern() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    pattern text;
begin
    if tg_table_name = 'task_revisions' then
        pattern := new.labels_json::jsonb ->> 'cronledger/fail-on';
    else
        pattern := (select new.value from known_settings where name = new.name and kind = 'pattern');
    end if;
    perform refuse('pattern_is_one_short_line')
    where length(pattern) not between 1 and 1000 or pattern ~ '[\u0001-\u001f\u007f-\u009f]';
    return new;
end $$;

comment on function check_pattern is
    'This guard checks the form of a task''s or a Project''s pattern. Whether it is a regular '
    'expression, only the node can say.';

create function finish_matched_run(
    run_id bigint, node text, state text, exit_code integer, digest bytea, lines text
) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
declare
    task record;
begin
    perform refuse('matched_run_has_failed')
    where ($3 in ('failed', 'timed_out') and $4 is not null) is not true;
    -- Not a CHECK, whose error would quote the text.
    perform refuse('matched_lines_in_range') where (octet_length($6) between 1 and 4096) is not true;
    perform refuse('match_digest_is_sha256') where octet_length($5) is distinct from 32;
    select task_key, project_id, task_id into task from runs join tasks using (task_key)
    where run_id = $1 and node = $2 and node_login = session_user and finished_at_ms is null
    for update of runs;
    if not found then
        return;
    end if;

    -- Of two runs that end at once with the same lines, only one changes the row.
    insert into told_matches as told
    select task.task_key, $1, $5, $4 <> 0
    where exists (select from task_channels where task_key = task.task_key)
    on conflict (task_key) do update
    set run_id = excluded.run_id, digest = excluded.digest, has_error = excluded.has_error
    where (told.digest, told.has_error) <> (excluded.digest, excluded.has_error)
       or $3 = 'failed' and ('task', task.project_id, task.task_id) in (
           select topic, project_id, subject from alerts
       );

    -- The lines take the place of the usual message, which the task's alert holds back. The alert
    -- stays only after a time limit, or one dead account would hide every later failure.
    insert into alerts select 'task', task.project_id, task.task_id
    where $3 = 'failed' or exists (select from told_matches where task_key = task.task_key and run_id = $1)
    on conflict do nothing;
    perform finish_run($1, $2, $3, 'output_matched', $4);
    delete from alerts
    where $3 = 'failed' and (topic, project_id, subject) = ('task', task.project_id, task.task_id);

    insert into notifications (
        project_id, channel, kind, task_key, run_id, detail, content, queued_at_ms, due_at_ms
    )
    select
        project_id, channel, case $3 when 'failed' then 'output_matched' else 'task_timed_out' end,
        task_key, $1, 'exit code ' || $4, $6, now_ms, now_ms
    from told_matches join task_channels using (task_key), clock
    where task_key = task.task_key and run_id = $1;
end $$;

comment on function finish_matched_run is
    'This routine is finish_run for a run that printed matching lines. They are told if they are '
    'news: if the set is another, if an error has come or gone, or if another failure has been '
    'told since.';

create function runs_end_matches() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    delete from told_matches where task_key = new.task_key;
    if found then
        insert into alerts select 'task', project_id, task_id from tasks where task_key = new.task_key
        on conflict do nothing;
    end if;
    return new;
end $$;

comment on function runs_end_matches is
    'This trigger forgets a task''s matching lines when it succeeds. They become the task''s '
    'alert, whose end is then told once.';

create function followers_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    perform refuse('follower_is_due')
    where not exists (
        select from due_followers
        where after_run_id = new.after_run_id and task_key = new.task_key
          and (task_revision, audit_key) is not distinct from (new.task_revision, new.audit_key)
    );
    return null;
end $$;

comment on function followers_guard is
    'This guard checks that a follower''s new run is one of due_followers.';

create function successes_start_followers() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    followers bigint[] := array(select task_key from due_followers where after_run_id = new.run_id);
begin
    if followers = '{}' then
        return null;
    end if;
    perform await_schedulers(followers);
    with queued as (
        insert into runs (
            task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state,
            after_run_id
        )
        select task_key, task_revision, 'follow', audit_key, now_ms, now_ms, 'queued', after_run_id
        from due_followers, clock where after_run_id = new.run_id order by task_key
        on conflict (task_key) where state = 'queued' and node is null do nothing
        returning task_key
    )
    insert into runs (
        task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state, reason,
        finished_at_ms, after_run_id
    )
    select
        task_key, task_revision, 'follow', audit_key, now_ms, now_ms, 'skipped', 'merged', now_ms,
        after_run_id
    from due_followers, clock where after_run_id = new.run_id and task_key not in (table queued);
    return null;
end $$;

comment on function successes_start_followers is
    'This trigger queues the followers of a task that has succeeded. One that is queued already '
    'gets a run that is merged into that.';

comment on table task_durations is
    'Each row says how long a task''s runs have taken. It outlives the runs, which may be pruned.';

comment on column task_durations.longest_ms is
    'This is the duration of the longest run that exited with 0.';

comment on column task_durations.hangs_in_a_row is
    'This counts how many of the task''s last runs hung, one after another.';

comment on column task_durations.last_hang_ms is
    'This is the duration of the last run, if it hung.';

create function runs_note_their_duration() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    insert into task_durations (task_key) values (new.task_key) on conflict do nothing;
    update task_durations
    set longest_ms = greatest(longest_ms, whole_ms),
        hangs_in_a_row = case when sign is null then 0 else hangs_in_a_row + 1 end,
        last_hang_ms = case when sign is not null then duration_ms end
    from (
        select
            duration_ms, sign, case
                when new.state in ('succeeded', 'failed') and new.exit_code = 0 and duration_ms >= 0
                then duration_ms
            end as whole_ms
        from run_durations where run_id = new.run_id offset 0
    ) as run
    where task_key = new.task_key
      and (whole_ms > coalesce(longest_ms, -1) or sign is not null or hangs_in_a_row > 0);
    return null;
end $$;

comment on function runs_note_their_duration is
    'This trigger notes how long a run took, and whether it hung. Nobody knows when a lost run '
    'ended.';

create function note_hangs() returns void
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    -- One node tells at a time, and none waits for another.
    if not pg_try_advisory_xact_lock(x'716c3368'::integer) then
        return;
    end if;
    delete from alerts
    where topic = 'hang'
      and subject not in (select run_id::text from runs where finished_at_ms is null);
    with untold as materialized (table untold_hangs),
    raised as (insert into alerts select 'hang', project_id, run_id from untold)
    insert into notifications (
        project_id, channel, kind, task_key, run_id, detail, queued_at_ms, due_at_ms
    )
    select
        oldest.project_id, channel, sign, task_key, run_id,
        case when sign = 'task_overdue' then duration_ms / 60000 end, now_ms, now_ms
    from (
        select distinct on (task_key) * from untold
        where task_key not in (
            select task_key from runs join alerts on topic = 'hang' and subject = run_id::text
            where finished_at_ms is null
        )
        order by task_key, run_id
    ) as oldest join task_channels using (task_key), clock;
end $$;

comment on function note_hangs is
    'This routine tells of each hang once, for note_conditions. Runs of one task that hang side by '
    'side share one message.';

-- SQLite has the view tasks_catching_up. A view would be planned at each call of admit_runs.
create function catches_up(task_key bigint) returns boolean
language plpgsql stable set search_path = ql3, pg_temp set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_column
begin
    return exists (
        select from tasks as head join task_revisions using (task_key, revision)
        where task_key = $1 and labels_json::jsonb ->> 'cronledger/misfire' is distinct from 'skip'
          and 'fire_once' = (
              select value from current_settings
              where project_id = head.project_id and name = 'misfire'
          )
    );
end $$;

comment on function catches_up is
    'This function says whether the setting `misfire` has a task make up for a missed run. Every '
    'trigger says `skip` unless it was told otherwise, so a label marks the tasks that chose to skip.';

comment on table missed_tasks is
    'Each row is a task that has missed a run, until it starts or is dismissed. It outlives the '
    'run''s row.';

comment on column missed_tasks.run_id is 'This is the first run that the task missed.';

comment on column missed_tasks.due_at_ms is 'The first missed run was due at this time.';

comment on column missed_tasks.noted_at_ms is 'The last missed run was noted at this time.';

create function missed_tasks_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off set enable_seqscan = off as $$
begin
    perform refuse('missed_task_has_missed_a_run') from added
    where (
        select task_key = added.task_key and state = 'missed' and scheduled_at_ms = added.due_at_ms
        from runs where run_id = added.run_id
    ) is not true;
    return null;
end $$;

comment on function missed_tasks_guard is
    'This guard checks that a task is listed as missed only with a run that it missed.';

create view missed_run_limits (pause_ms, most_names, kept_ms) as
values (5000, 20, 7 * 86400000);

comment on view missed_run_limits is
    'This view has one row: how long a message waits for more, how many tasks it names, and how '
    'long a missed run counts as a problem.';

create function note_misses() returns trigger
-- A plan is kept, and missed_tasks is nearly always empty when it is made.
language plpgsql set search_path = ql3, pg_temp set jit = off set enable_seqscan = off as $$
begin
    if not exists (select from added where state = 'missed') then
        return null;
    end if;
    delete from missed_tasks as missed
    where task_key = any (array(select task_key from added where state = 'missed'))
      and not exists (select from lasting_missed_tasks where task_key = missed.task_key offset 0);
    insert into missed_tasks
    select distinct on (task_key) task_key, run_id, task_revision, scheduled_at_ms, admitted_at_ms
    from added
    where state = 'missed'
      -- It may have been run by hand meanwhile. Occurrences that were passed over may be of just now.
      and case when passed_over is null then scheduled_at_ms else admitted_at_ms - 60000 end
          > coalesce((
              select started_at_ms from runs
              where task_key = added.task_key and started_at_ms is not null
              order by run_id desc limit 1
          ), 0)
    order by task_key, scheduled_at_ms
    on conflict (task_key) do update set noted_at_ms = excluded.noted_at_ms;
    return null;
end $$;

comment on function note_misses is 'This trigger lists the task of each missed run in missed_tasks.';

create function make_up_for_a_miss() returns trigger
language plpgsql set search_path = ql3, pg_temp set enable_seqscan = off as $$
begin
    delete from missed_tasks where task_key = new.task_key;
    return null;
end $$;

comment on function make_up_for_a_miss is
    'This trigger takes a task out of missed_tasks when a run of it starts.';

create function forget_misses() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    delete from missed_tasks where due_at_ms > new.latest_ms;
    update missed_tasks set noted_at_ms = new.latest_ms where noted_at_ms > new.latest_ms;
    return null;
end $$;

comment on function forget_misses is
    'This trigger forgets what was missed by a clock that ran ahead, since that is still to come.';

create function tell_of_missed_runs() returns void
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    if not exists (select from missed_tasks where not is_told) then
        return;
    end if;
    with told as (
        update missed_tasks set is_told = true
        where task_key = any (array(
            select task_key from missed_tasks join tasks using (task_key)
            where not is_told and project_id = any (array(table projects_with_missed_runs_to_tell))
            -- One that is locked is being started or dismissed.
            for update of missed_tasks skip locked
        ))
        returning task_key
    )
    insert into notifications (project_id, channel, kind, detail, facts_json, queued_at_ms, due_at_ms)
    select
        project_id, channel, 'runs_missed',
        string_agg(name, ', ' order by place) filter (where place <= most_names)
            || case when count(*) > most_names then ' (+' || count(*) - most_names || ')' else '' end,
        json_build_object(
            'tasks', json_agg(name order by place) filter (where place <= most_names), 'count', count(*)
        )::text,
        now_ms, now_ms
    from (
        select
            project_id, channel, left(name, 40) as name,
            row_number() over (partition by project_id, channel order by due_at_ms, task_key) as place
        from told, lateral (
            select project_id, channel, name, due_at_ms
            from overdue_tasks
            join task_channels using (task_key, project_id)
            join tasks using (task_key, project_id)
            join task_revisions using (task_key, project_id, revision)
            where task_key = told.task_key offset 0
        ) as task
    ) as listed, clock, missed_run_limits
    group by project_id, channel, most_names, now_ms;
end $$;

comment on function tell_of_missed_runs is
    'This routine queues one message for each Project whose missed runs are all known. '
    'claim_notifications calls it, for one node at a time.';

comment on function begin_pruning is
    'This routine audits a pruning that is done in steps. prune_listed_runs follows, in as many '
    'transactions as it takes.';

comment on function prune_listed_runs is
    'This routine deletes those of the given runs that are of the event''s Project and had ended '
    'by its time, while the policy still allows it.';

comment on table schedulers is 'Each row is a `serve` process that has joined, and has not left.';

comment on column schedulers.serving_since_ms is
    'Some scheduler has been serving without a break since this time. What fell due earlier fell '
    'in downtime.';

comment on function join_schedulers is
    'This routine says that the node is there, and returns since when some scheduler has been.';

create function start_runs(
    node text, most integer, shared boolean, by_settings boolean default false
) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off
-- Planning takes far longer than the work. A plan that is kept may have been made while `runs` was
-- empty, so it must use the indexes all the same.
set plan_cache_mode = force_generic_plan set enable_seqscan = off as $$
#variable_conflict use_column
declare
    now_ms bigint := (table clock);
    barred bigint[];  -- the tasks that have a run which cannot simply start
    ready  bigint[];
    locked bigint[];
    rooms  jsonb;     -- how many more runs this node may start, of each Project with a limit
begin
    perform refuse('run_is_authorized')
    where shared and not pg_has_role(session_user, 'ql3_runtime', 'member')
      and not pg_has_role(session_user, 'ql3_owner', 'member');
    -- Settling the queue locks and ends others' runs, which is not for a login that has none.
    if not pg_has_role(session_user, 'ql3_runtime', 'member')
        and not pg_has_role(session_user, 'ql3_owner', 'member')
        and not exists (select from runs where finished_at_ms is null and node_login = session_user)
    then
        return;
    end if;

    perform end_requests_of_lost_logins();
    -- After an outage every lease has ended, and the schedulers get 15 seconds to come back.
    update runs
    set state = 'lost', reason = 'lease_ended', finished_at_ms = now_ms, lease_until_ms = null,
        may_live_until_ms = case when state = 'running' then lease_until_ms + 30000 end
    where run_id in (
        select run_id from runs
        where finished_at_ms is null and lease_until_ms < now_ms
          and (node <> $1 or node_login <> session_user) and (
            node not in (select node from schedulers)
            or exists (select from living_schedulers where serving_since_ms <= now_ms - 15000)
        )
        for update skip locked
    );

    if by_settings then
        select jsonb_object_agg(project_id, limits.most - (
            select count(*) from runs
            where finished_at_ms is null and state = 'running' and node = $1
              and (select project_id from tasks where task_key = runs.task_key) = limits.project_id
        ))
        into rooms from concurrency_limits as limits;
    end if;

    select
        array_agg(task_key) filter (where verdict <> 'start'),
        array_agg(task_key order by run_id) filter (where is_ready and place <= coalesce(room * 4, place))
    into barred, ready
    from (
        select *, row_number() over (partition by project_id, is_ready order by run_id) as place
        from (
            select
                run_id, task_key, project_id, verdict, (rooms ->> project_id)::integer as room,
                verdict = 'start' and coalesce(node = $1, shared) as is_ready
            from run_queue
        ) as queued
    ) as placed;
    -- More than are wanted, since some will be locked by other nodes.
    locked := lock_tasks(array(select distinct unnest(barred || ready[:greatest(most, 0) * 4])));

    -- Each look at the queue judges all of it again, and these two are seldom needed.
    if barred is not null then
        update runs
        set state = case verdict when 'cancel' then 'cancelled' else 'skipped' end,
            reason = case verdict when 'cancel' then 'task_not_runnable' else 'task_still_running' end,
            finished_at_ms = now_ms, lease_until_ms = null
        from run_queue as queued
        where runs.run_id = queued.run_id and runs.state = 'queued'
          and queued.task_key = any (locked) and verdict in ('cancel', 'skip');
        update runs set stop_requested = true
        where state = 'running' and finished_at_ms is null and not stop_requested and task_key in (
            select task_key from run_queue where task_key = any (locked) and verdict = 'replace'
        );
    end if;

    update runs
    set state = 'running', node = $1, node_login = session_user, started_at_ms = now_ms,
        task_revision = chosen.revision, lease_until_ms = (table lease),
        secret_ref = (
            select secret_ref from current_environments where project_id = chosen.project_id
        ),
        sandbox = sandbox_of(runs.task_key, chosen.revision)
    from (
        select run_id, project_id, revision
        from (
            select
                min(run_id) as run_id, project_id, revision,
                row_number() over (partition by project_id order by min(run_id)) as place
            from run_queue
            where task_key = any (locked) and verdict = 'start'
              and coalesce(node = $1 and node_login = session_user, shared)
            group by task_key, project_id, revision
        ) as placed
        where place <= coalesce((rooms ->> project_id)::integer, place)
        order by 1 limit greatest(most, 0)
    ) as chosen
    where runs.run_id = chosen.run_id and runs.state = 'queued';
end $$;

comment on function start_runs is
    'This routine settles the queue, and gives the node its own runs and, if it shares the work, '
    'anyone''s. With by_settings, the node runs no more of a Project''s at once than its setting '
    '`concurrency`.';

create function runs_of_node(node text)
returns table (
    run_id bigint, state text, stop_requested boolean, admitted_at_ms bigint, secret_ref text,
    project_id text, task_id text, spec_json text, number bigint, sandbox text,
    sandbox_label text, fail_on text, had_more_words boolean, is_as_adopted boolean,
    started_at_ms bigint
)
language plpgsql stable security definer set search_path = ql3, pg_temp
set plan_cache_mode = force_generic_plan set enable_seqscan = off as $$
#variable_conflict use_column
begin
    return query select
        run_id, state, stop_requested, admitted_at_ms, secret_ref, project_id, task_id, spec_json,
        (select number from task_numbers where task_key = run.task_key), sandbox,
        labels_json::jsonb ->> 'cronledger/sandbox',
        (
            select pattern from task_patterns
            where task_key = run.task_key and revision = run.task_revision
        ),
        labels_json::jsonb ->> 'cronledger/dropped-words' is not null,
        (
            select is_as_adopted from task_origins
            where task_key = run.task_key and revision = run.task_revision
        ),
        started_at_ms
    from runs as run
    join task_revisions as task
        on task.task_key = run.task_key and task.revision = run.task_revision
    join execution_revisions using (execution_key)
    where finished_at_ms is null and run.node = $1 and node_login = session_user;
end $$;

comment on function runs_of_node is
    'This function lists the unfinished runs that this login''s node holds, with what it needs to '
    'start them.';

create or replace function renew_leases(node text) returns void
language plpgsql security definer set search_path = ql3, pg_temp
set plan_cache_mode = force_generic_plan set enable_seqscan = off as $$
#variable_conflict use_column
begin
    perform end_requests_of_lost_logins();
    update runs set lease_until_ms = (table lease)
    where run_id in (
        select run_id from runs
        where finished_at_ms is null and node = $1 and node_login = session_user
          and not stop_requested
        for update skip locked
    );
end $$;

comment on function renew_leases is
    'This routine extends the lease of each unfinished run that this login''s node holds. It '
    'skips a run that is locked, and one that was told to stop, which has until its lease ends.';

create or replace function finish_run(run_id bigint, node text, state text, reason text, exit_code integer)
returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
#variable_conflict use_column
begin
    update runs
    set state = $3, reason = $4, exit_code = $5,
        finished_at_ms = (table clock), lease_until_ms = null
    where run_id = $1 and node = $2 and node_login = session_user and finished_at_ms is null;
end $$;

comment on function finish_run is
    'This routine records how a run ended. It does nothing unless the run is still this node''s.';

comment on function leave_schedulers is
    'This routine takes this login''s node off the list of schedulers.';

comment on function acts_as_a_node is
    'This function says whether the login is a member of ql3_runtime that acts for itself, and '
    'not as the gateway or for a token.';

create function check_retries(retries text, delay_ms text) returns void
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('retries_in_range') where retries collate "C" !~ '^([0-9]|10)$';
    perform refuse('retry_delay_in_range')
    where case
        when delay_ms collate "C" ~ '^(0|[1-9][0-9]{0,7})$' then delay_ms::integer > 86400000
        else delay_ms is not null
    end;
end $$;

comment on function check_retries is
    'This routine refuses a number of retries or a delay, of a task or a setting, that is out of '
    'range.';

create function retries_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    perform refuse('retry_is_due')
    where not exists (
        select from due_retries
        where after_run_id = new.after_run_id and new.state = 'queued'
          and (task_key, task_revision, audit_key, attempt, delayed_until_ms) is not distinct from
              (new.task_key, new.task_revision, new.audit_key, new.attempt, new.delayed_until_ms)
    );
    return null;
end $$;

comment on function retries_guard is 'This guard checks that a new retry is one of due_retries.';

-- SQLite has one writer, and needs no such routine.
create function await_schedulers(task_keys bigint[]) returns void
language plpgsql set search_path = ql3, pg_temp as $$
begin
    -- An edit may keep its locks for long, and a node must renew its leases. No scheduler queues a
    -- run in that Project meanwhile, so there is nobody to wait for.
    perform from projects
    where project_id = (select project_id from tasks where task_key = task_keys[1])
    for share skip locked;
    if found then
        perform from tasks where task_key = any (task_keys) order by task_key for no key update;
    end if;
end $$;

comment on function await_schedulers is
    'This routine locks some tasks of one Project before the end of a run queues them, unless that '
    'Project is being changed.';

create function retry_or_tell() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    if new.state not in (table failed_states) then
        return null;
    elsif exists (select from due_retries where after_run_id = new.run_id) then
        perform await_schedulers(array[new.task_key]);
        -- Two overlapping runs that fail share one retry.
        insert into runs (
            task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state,
            delayed_until_ms, attempt, after_run_id
        )
        select
            task_key, task_revision, 'retry', audit_key, now_ms, now_ms, 'queued',
            delayed_until_ms, attempt, after_run_id
        from due_retries, clock where after_run_id = new.run_id
        on conflict (task_key) where state = 'queued' and node is null do nothing;
        if exists (select from waiting_retries where task_key = new.task_key) then
            return null;
        end if;
    end if;
    perform tell_of_failure(new.run_id);
    return null;
end $$;

comment on function retry_or_tell is
    'This trigger queues the retry of a run that has failed, or else tells of the failure.';

create function abandoned_retries_tell() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform tell_of_failure(new.after_run_id);
    return null;
end $$;

comment on function abandoned_retries_tell is
    'This trigger tells of a failure whose retry was cancelled or skipped.';

create function successes_cancel_retries() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    -- One that is locked is being started or cancelled.
    update runs set state = 'cancelled', reason = 'task_succeeded', finished_at_ms = (table clock)
    where run_id = (
        select run_id from waiting_retries where task_key = new.task_key for update skip locked
    );
    return null;
end $$;

comment on function successes_cancel_retries is
    'This trigger cancels the waiting retry of a task that has succeeded.';

create function merged_runs_hurry_retries() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform hurry_retry(new.task_key);
    return null;
end $$;

comment on function merged_runs_hurry_retries is
    'This trigger starts a waiting retry in the place of a run that was merged into it, so that no '
    'delay holds up a schedule.';

create function change_sets_cancel_retries() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    if exists (table waiting_retries) then
        update runs
        set state = 'cancelled', reason = 'task_not_runnable', finished_at_ms = (table clock)
        where state = 'queued' and run_id = any (array(
            select run_id from waiting_retries as retry join task_revisions using (task_key)
            where audit_key = new.audit_key
              and not exists (select from startable_runs where run_id = retry.run_id offset 0)
        ));
    end if;
    return null;
end $$;

comment on function change_sets_cancel_retries is
    'This trigger cancels the retry of a task that is disabled, without waiting for its delay. A '
    'start by hand would otherwise join a run that can no longer start.';

create function end_revoked_requests() returns void
language plpgsql set jit = off set search_path = ql3, pg_temp as $$
begin
    -- A run that is ending may queue another for the same request, which only a later statement sees.
    perform from runs where run_id = any (array(table revoked_runs)) for no key update;
    update runs
    set stop_requested = true, state = case state when 'queued' then 'cancelled' else state end,
        reason = case state when 'queued' then 'request_revoked' end,
        finished_at_ms = case state when 'queued' then (table clock) end,
        lease_until_ms = case when state <> 'queued' then lease_until_ms end
    where finished_at_ms is null and not stop_requested and run_id = any (array(table revoked_runs));
    update script_runs set stop_requested = true
    where finished_at_ms is null and audit_key in (select audit_key from revoked_script_runs);
    update pull_attempts
    set stop_requested = true, state = 'cancelled', finished_at_ms = (select now_ms from clock)
    where state = 'queued' and attempt_id in (select attempt_id from revoked_requests);
end $$;

comment on function end_revoked_requests is
    'This routine does to each of revoked_runs what stop_run does, and cancels revoked pulls.';

create function end_requests_of_lost_logins() returns void
language plpgsql set jit = off set search_path = ql3, pg_temp as $$
begin
    if exists (
        select from open_requests left join runs using (run_id)
        where subject_id not like 'app/%' and subject_id not in (table living_logins)
          and stop_requested is not true
    ) then
        perform end_revoked_requests();
    end if;
end $$;

comment on function end_requests_of_lost_logins is
    'This routine ends the requests of logins that no longer exist. DROP ROLE fires no trigger, so '
    'nodes call this as they start runs and renew leases.';

create function revocations_end_runs() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform end_revoked_requests();
    return null;
end $$;

comment on function revocations_end_runs is
    'This trigger ends the revoked requests when a role or an app changes.';

comment on table runs is
    'Each row is one run of a task, or a scheduled occurrence that was missed or skipped. A '
    'finished row never changes.';

comment on column runs.task_revision is
    'This is the task''s newest revision when the run was queued, and then when it started.';

comment on column runs.audit_key is 'This is the request behind the run, if there is one.';

comment on column runs.after_run_id is
    'The failure that it retries, or the success that it follows.';

comment on column runs.missing_library is 'The run failed because this package was not installed.';

comment on column runs.secret_ref is 'This names the version of the Envs that the run got.';

comment on column runs.delayed_until_ms is 'The run stays queued until this time.';

comment on column runs.passed_over is
    'This counts the later occurrences that were passed over, and got no row.';

comment on column runs.may_live_until_ms is
    'The processes of a lost run may live until this time, by which its node has stopped them.';

comment on column runs.commit_id is
    'This is the commit that the task''s subscription had last pulled when the run started.';

create or replace function runs_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    now_ms bigint := (table clock);
begin
    perform refuse('time_is_the_databases') from added
    where admitted_at_ms <> now_ms or finished_at_ms <> now_ms or scheduled_at_ms > now_ms;
    perform refuse('run_follows_its_states') from added
    where state not in ('queued', 'missed', 'skipped') or cause <> 'manual' and node is not null;
    perform refuse('run_is_due') from added
    where cause <> 'manual' and after_run_id is null and not exists (
        select from schedules
        where task_key = added.task_key and trigger_no = added.trigger_no and armed
          and revision = added.trigger_revision and task_revision = added.task_revision
          and case added.cause
              when 'boot' then kind = 'boot' else due_at_ms = added.scheduled_at_ms
          end
        offset 0
    );
    perform refuse('run_is_authorized') from added
    where cause = 'manual' and not exists (
        select from current_authority join tasks using (project_id)
        where audit_key = added.audit_key and task_key = added.task_key
          and revision = added.task_revision and case
              when added.node is null then operation = 'task.start'
              else operation = 'task.run' and task_id = target
          end
        offset 0
    );
    perform refuse('requested_task_may_run') from added
    where cause = 'manual'
      and (select obstacle from task_obstacles where task_key = added.task_key) is not null;
    return null;
end $$;

comment on function runs_guard is
    'This guard checks that each new run has a first state and the database''s time, and is '
    'either due or covered by an allowed request.';

create or replace function runs_update_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    starts boolean := old.state = 'queued' and new.state = 'running';
begin
    perform refuse('finished_run_is_final') where old.finished_at_ms is not null;
    perform refuse('run_keeps_its_facts')
    where (
        new.run_id, new.task_key, new.cause, new.trigger_no, new.trigger_revision, new.audit_key,
        new.scheduled_at_ms, new.admitted_at_ms, new.attempt, new.after_run_id, new.passed_over,
        new.node, new.node_login
    ) is distinct from (
        old.run_id, old.task_key, old.cause, old.trigger_no, old.trigger_revision, old.audit_key,
        old.scheduled_at_ms, old.admitted_at_ms, old.attempt, old.after_run_id, old.passed_over,
        coalesce(old.node, new.node), coalesce(old.node_login, new.node_login)
    ) or new.stop_requested < old.stop_requested
      or not starts
        and (new.task_revision, new.secret_ref, new.started_at_ms, new.sandbox, new.commit_id)
            is distinct from
            (old.task_revision, old.secret_ref, old.started_at_ms, old.sandbox, old.commit_id);
    perform refuse('run_follows_its_states')
    where new.state <> old.state and case old.state
        when 'queued' then new.state not in ('running', 'cancelled', 'skipped', 'lost')
        else new.state in ('queued', 'missed', 'skipped')
    end;
    perform refuse('time_is_the_databases') from clock
    where new.finished_at_ms <> now_ms or (starts and new.started_at_ms <> now_ms);
    if starts then
        perform from tasks where task_key = new.task_key for no key update;
        perform refuse('run_may_start')
        where not exists (
            select
            from startable_runs as task
            join execution_revisions as execution using (execution_key)
            join current_environments as newest using (project_id)
            where run_id = new.run_id and revision = new.task_revision
              and newest.secret_ref is not distinct from new.secret_ref
              and (overlap = 'allow' or not exists (
                  select from runs_alive where task_key = new.task_key
              ))
        );
        perform refuse('run_starts_in_its_sandbox')
        where new.sandbox is distinct from sandbox_of(new.task_key, new.task_revision);
    end if;
    return new;
end $$;

comment on function runs_update_guard is
    'This guard lets a run change only along its states. It keeps the run''s facts fixed, and a '
    'finished run final.';

create or replace function runs_delete_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    -- Once the row is gone, only the cursor keeps its occurrence from being admitted again.
    perform refuse('only_settled_runs_are_pruned') from removed
    where finished_at_ms is null or cause = 'schedule' and scheduled_at_ms > (
        select cursor_ms from triggers
        where task_key = removed.task_key and trigger_no = removed.trigger_no
    ) or run_id in (table failures_being_retried);
    return null;
end $$;

comment on function runs_delete_guard is
    'This guard lets a run be deleted only when it has finished, its trigger''s cursor has '
    'reached it, and its retry has ended.';

create view run_states (state, kind) as
values
    ('queued', 'active'), ('running', 'active'),
    ('succeeded', 'succeeded'),
    ('failed', 'failed'), ('timed_out', 'failed'), ('lost', 'failed'),
    ('cancelled', 'unfinished'), ('skipped', 'unfinished'), ('missed', 'unfinished');

comment on view run_states is
    'This view sorts the states of a run into kinds. It is the one definition of a failure.';

create view failed_states as
select state from run_states where kind = 'failed';

comment on view failed_states is 'This view lists the states that count as a failure.';

create function wake_nodes() returns trigger
language plpgsql as $$
begin
    notify ql3_work;
    return null;
end $$;

comment on function wake_nodes is
    'This trigger wakes the nodes when its transaction commits. The message is empty, since any '
    'login may listen.';

create function added_runs_wake_nodes() returns trigger
language plpgsql as $$
begin
    if exists (select from added) then
        notify ql3_work;
    end if;
    return null;
end $$;

comment on function added_runs_wake_nodes is
    'This trigger wakes the nodes once for a batch of runs. An insert of no row wakes nobody, or '
    'two nodes that both skip a locked task would wake each other without a pause.';

comment on table grant_revisions is
    'Each row gives a holder one thing, or withholds it. Each variable is judged once for each '
    'sandbox, by whether its files mention the name. Only a person changes that later.';

comment on column grant_revisions.holder is 'A sandbox, or app/CLIENT_ID.';

comment on column grant_revisions.item is 'A variable''s digest, or a path. Empty for trust.';

comment on column grant_revisions.sealed_name is
    'This is the encrypted name of a variable, or of a pattern such as Ray_*.';

create function grant_revisions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    allowed text := (
        select operation from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'grant'
    );
begin
    perform refuse('grant_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from grant_revisions
        where project_id = new.project_id and holder = new.holder and kind = new.kind
          and item = new.item
    );
    perform refuse('grant_is_authorized') where allowed is null;
    perform refuse('mention_decides_only_once')
    where allowed <> 'grant.set'
      and (new.revision > 1 or new.kind <> 'variable' or new.holder like 'app/%');
    perform require_a_node_admin()
    where new.is_granted and (new.kind in ('read', 'write') or new.holder = 'project');
    return new;
end $$;

comment on function grant_revisions_guard is
    'This guard checks that a grant''s revision comes next in order and is covered by an allowed '
    'event. What is judged by mention can only be a first revision.';

create function grant_key_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('grant_key_is_kept') from current_authority where operation <> 'env.rotate';
    return new;
end $$;

comment on function grant_key_guard is
    'This guard lets the key of a Project''s grants be written once, and then only encrypted '
    'anew. Under another key, what was revoked would be judged afresh.';

create view trusted_holders as
select project_id, holder from grant_revisions as trust
where kind = 'trust' and is_granted and revision = (
    select max(revision) from grant_revisions
    where project_id = trust.project_id and holder = trust.holder and kind = 'trust' and item = ''
);

comment on view trusted_holders is
    'This view lists the subscriptions and Projects that run with no sandbox of their own.';

create function projects_with_readable_grants() returns text[]
language plpgsql stable security definer set search_path = ql3, pg_temp as $$
begin
    if acts_as_a_node() then
        return array(select project_id from projects);
    end if;
    return array(table readable_projects union select project_id from allowed_operations());
end $$;

comment on function projects_with_readable_grants is
    'This function lists the Projects whose grants the caller may read. A node may read all.';

create view grant_history with (security_barrier) as
select
    project_id, holder, kind, item, revision, is_granted, sealed_name,
    operation = 'grant.set' as is_by_hand, subject_id as created_by,
    occurred_at_ms as created_at_ms
from grant_revisions join attributed_events using (audit_key, project_id)
where project_id = any ((select projects_with_readable_grants())::text[]);

comment on view grant_history is
    'This view shows every revision of each grant, with who made it and when.';

create view current_grants as
select * from grant_history as given
where revision = (
    select max(revision) from grant_revisions
    where project_id = given.project_id and holder = given.holder and kind = given.kind
      and item = given.item
);

comment on view current_grants is
    'This view shows the newest revision of each grant, whether it gives or withholds.';

comment on table variable_asks is
    'Each row is the first time that a script asked for a variable that exists, and got it or did '
    'not. It is a help to the owner, and gives nothing.';

comment on column variable_asks.asker is 'A sandbox, or task/NUMBER for a task that is in none.';

create view ask_history with (security_barrier) as
select * from variable_asks
where project_id = any ((select projects_with_readable_grants())::text[]);

comment on view ask_history is 'This view shows what each Project''s scripts have asked for.';

create function sandbox_of(task_key bigint, revision integer) returns text
language plpgsql stable set search_path = ql3, pg_temp set jit = off
set plan_cache_mode = force_generic_plan as $$
begin
    return (
        select sandbox from task_sandboxes as task where task.task_key = $1 and task.revision = $2
    );
end $$;

comment on function sandbox_of is
    'This function reads task_sandboxes for one revision. PL/pgSQL keeps the plan, which takes '
    'far longer to make than to run.';

create function change_sets_stay_in_their_sandbox() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    if exists (select from current_authority where subject_id like 'run/%') then
        perform refuse('script_stays_in_its_sandbox')
        from writing_sandbox as writer join task_revisions using (audit_key)
        where operation in ('task.add', 'task.edit')
              and labels_json::jsonb ->> 'cronledger/sandbox' is distinct from writer.sandbox
           or revision > 1 and sandbox_of(task_key, revision - 1) is distinct from writer.sandbox;
    end if;
    return new;
end $$;

comment on function change_sets_stay_in_their_sandbox is
    'This guard lets a sandboxed script change only its sandbox''s tasks. What it adds or edits '
    'must bear that sandbox''s label, so that no line of its own can lead out.';

create function require_own_tasks(task_keys bigint[]) returns void
language plpgsql set search_path = ql3, pg_temp as $$
begin
    if exists (select from current_authority where subject_id like 'run/%') then
        perform refuse('script_stays_in_its_sandbox')
        from writing_sandbox as writer, tasks
        where task_key = any (task_keys)
          and sandbox_of(task_key, revision) is distinct from writer.sandbox;
    end if;
end $$;

comment on function require_own_tasks is
    'This routine refuses a sandboxed script that starts or stops a task of another sandbox.';

create function local_sources_need_a_node_admin() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform require_a_node_admin() where new.url is distinct from (
        select url from subscription_revisions
        where project_id = new.project_id and subscription_id = new.subscription_id
          and revision = new.revision - 1
    );
    return null;
end $$;

comment on function local_sources_need_a_node_admin is
    'This guard keeps a sandboxed Project from pulling the node''s own files, such as its '
    'keyring.';

create view sandbox_scopes (scope, sandboxes) as
values ('envs', '%'), ('envs-write', '%'), ('system', '%'), ('crons', 'subscription/%');

comment on view sandbox_scopes is
    'This view lists the scopes that a sandboxed script keeps, of those in the setting '
    'script-scopes. A task''s sandbox has the files that its line names, so it may edit no task.';

comment on table script_runs is
    'Each row is one run of a script with no task. It is kept for 30 days.';

create function script_runs_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('script_run_is_authorized')
    where new.node is not null or not exists (
        select from current_authority
        where audit_key = new.audit_key and project_id = new.project_id and operation = 'script.run'
    );
    perform refuse('script_run_begins_now') from clock, lease
    where (new.state, new.stop_requested) <> ('running', false) or new.sandbox is not null
       or new.started_at_ms not between now_ms - 60000 and now_ms
       or new.lease_until_ms not between now_ms and lease.lease_until_ms;
    perform refuse('script_runs_are_few')
    where (
        select count(*) from script_runs, clock
        where project_id = new.project_id and finished_at_ms is null and lease_until_ms >= now_ms
    ) >= 8;
    return new;
end $$;

comment on function script_runs_guard is
    'This guard checks that a run of a script was allowed and begins now, and that its Project '
    'has room for it.';

create function script_runs_update_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    perform refuse('script_run_keeps_its_facts')
    where old.finished_at_ms is not null or new.stop_requested < old.stop_requested
       or (new.audit_key, new.project_id, new.path, new.task_key, new.started_at_ms)
           is distinct from (old.audit_key, old.project_id, old.path, old.task_key, old.started_at_ms)
       or old.node is not null and (new.node, new.node_login, new.sandbox)
           is distinct from (old.node, old.node_login, old.sandbox);
    perform refuse('time_is_the_databases') from clock where new.finished_at_ms <> now_ms;
    if old.node is null and new.node is not null then
        perform refuse('script_run_starts_in_its_sandbox') from script_run_sandboxes
        where audit_key = new.audit_key and sandbox is distinct from new.sandbox;
    end if;
    return new;
end $$;

comment on function script_runs_update_guard is
    'This guard lets a run of a script start once, in its sandbox, and end once, at the '
    'database''s time.';

create function script_runs_delete_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('script_run_is_kept_for_30_days')
    where not exists (select from expired_script_runs where audit_key = old.audit_key);
    return old;
end $$;

comment on function script_runs_delete_guard is
    'This guard lets a run of a script be deleted only once it has expired.';

comment on table dropped_script_versions is 'Each row was one of script_versions, until it expired.';

comment on column dropped_script_versions.dropping_key is 'The audit key of the change that dropped it.';

comment on table script_edit_revisions is
    'Each row is one state of a row of script_edits. One with no state says that it was forgotten.';

create function note_dropped_version() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    insert into dropped_script_versions select old.*, audit_key from script_authority;
    return null;
end $$;

comment on function note_dropped_version is 'This trigger keeps the row of a version that is dropped.';

create function dropped_script_versions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('dropped_version_fills_its_gap')
    where new.version < 1 or (new.version = (
        select min(version) from script_versions
        where project_id = new.project_id and path = new.path and version >= new.version
    )) is not false;
    return new;
end $$;

comment on function dropped_script_versions_guard is
    'This guard takes only a version that has gone, and that a later one follows. The trigger '
    'fills each such gap at once, which leaves none for anyone else.';

create function note_script_edit() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    insert into script_edit_revisions
    select
        project_id, path,
        (
            select coalesce(max(revision), 0) + 1 from script_edit_revisions
            where project_id = touched.project_id and path = touched.path
        ),
        subscription_id, state, digest, upstream, (select audit_key from script_authority)
    from (select old.project_id, old.path union select new.project_id, new.path) as touched
    left join script_edits using (project_id, path)
    where path is not null;
    return null;
end $$;

comment on function note_script_edit is 'This trigger appends what an edit has become.';

create function script_edit_revisions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('edit_revisions_follow_the_edit')
    from (select new.project_id, new.path) as touched
    left join script_edits as edit using (project_id, path)
    where (edit.subscription_id, edit.state, edit.digest, edit.upstream)
            is distinct from (new.subscription_id, new.state, new.digest, new.upstream)
       or new.audit_key is distinct from (select audit_key from script_authority)
       or new.revision <> (
           select coalesce(max(revision), 0) + 1 from script_edit_revisions
           where project_id = new.project_id and path = new.path
       );
    return new;
end $$;

comment on function script_edit_revisions_guard is
    'This guard checks that a revision comes next under the current change, and says what the edit is.';

comment on table script_versions is
    'Each row is one text that a script has had, or its removal.';

comment on column script_versions.origin is
    'This says where the text came from: it was saved through cronledger, pulled, found on the '
    'disk, written during a run of its subscription, offered by upstream under a kept edit, or '
    'carried from the folder kept/ of release 0.2.0. A removal has the origin removed.';

comment on column script_versions.digest is
    'This is git''s digest of the text, as in pulled_files. It is null for a removal.';

comment on column script_versions.written_at_ms is
    'The file''s own time, if it was there before it was kept.';

comment on table script_edits is
    'Each row is a pulled file whose text is, or lately was, not upstream''s.';

comment on column script_edits.state is
    'Pulls leave a kept edit, and an outdated one, under which upstream has changed. The next '
    'pull may take a released one. A replaced one was kept by nobody, and a pull has taken it.';

comment on column script_edits.upstream is
    'The digest of upstream''s text, if it is known. Empty if it has none.';

comment on column script_edits.is_news is
    'Whether the last change to this row is worth telling.';

create function script_versions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    if tg_op = 'DELETE' then
        perform refuse('only_expired_versions_go')
        where not exists (
            select 1 from expired_script_versions
            where project_id = old.project_id and path = old.path and version = old.version
        );
        perform refuse('script_change_is_authorized')
        where not exists (select 1 from script_authority where project_id = old.project_id);
        return old;
    end if;
    perform refuse('script_versions_count_up')
    where new.version <> (
        select coalesce(max(version), 0) + 1 from script_versions
        where project_id = new.project_id and path = new.path
    );
    perform refuse('script_change_is_authorized')
    where not exists (
        select 1 from script_authority
        where audit_key = new.audit_key and project_id = new.project_id
    );
    return new;
end $$;

comment on function script_versions_guard is
    'This guard checks that a version comes next in order under an allowed event, and that only '
    'an expired one is deleted, under such an event too.';

create function script_edits_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    if tg_op = 'DELETE' then
        perform refuse('script_change_is_authorized')
        where not exists (select 1 from script_authority where project_id = old.project_id);
        return old;
    end if;
    perform refuse('edit_is_listed_once') from script_edits
    where tg_op = 'INSERT' and project_id = new.project_id and path = new.path;
    perform refuse('script_change_is_authorized')
    where new.project_id <> old.project_id or not exists (
        select 1 from script_authority
        where audit_key = new.audit_key and project_id = new.project_id
    );
    perform refuse('only_the_owner_keeps_an_edit') from script_authority
    where (operation <> 'script.write' or subject_id like 'run/%')
      and new.state in ('kept', 'outdated')
      and (old.state in ('kept', 'outdated') and old.path = new.path) is not true
      and (new.project_id, new.subscription_id, new.state, new.digest, new.path)
          not in (select * from moving_script_edits);
    perform refuse('edit_is_a_version')
    where not exists (
        select 1 from script_versions
        where digest = new.digest and project_id = new.project_id and path = new.path
    );
    return new;
end $$;

comment on function script_edits_guard is
    'This guard checks that an edit changes under an allowed event, that its text is a version, '
    'and that no pull and no run begins to keep one.';

create function projects_with_readable_scripts() returns text[]
language plpgsql stable security definer set search_path = ql3, pg_temp as $$
begin
    if acts_as_a_node() then
        return array(select project_id from projects);
    end if;
    return array(
        select project_id from allowed_operations('script.read')
        union
        select project_id from allowed_operations('script.replace')
    );
end $$;

comment on function projects_with_readable_scripts is
    'This function lists the Projects whose scripts the caller may read or pull. A node has all.';

create view script_limits (kept_ms, most_versions, most_run_versions, news_ms) as
values (30 * cast(86400000 as bigint), 50, 3, 7 * 86400000);

comment on view script_limits is
    'This view has one row: how long the versions and the runs of a script are kept, how many '
    'versions outlast that, how many of those that were written during runs do, and how long a '
    'replaced text counts as news.';

create view script_version_history with (security_barrier) as
select
    project_id, path, version, origin, digest, size, subject_id as kept_by,
    occurred_at_ms as kept_at_ms, coalesce(written_at_ms, occurred_at_ms) as written_at_ms
from script_versions join attributed_events using (audit_key, project_id)
where project_id = any ((select projects_with_readable_scripts())::text[]);

comment on view script_version_history is
    'This view shows each version of each script, with who kept it and when.';

create function put_script_version(
    new_path text, new_origin text, new_digest text, new_size integer, new_written_at_ms bigint
) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform refuse('script_change_is_authorized')
    where not exists (select 1 from script_authority);
    insert into script_versions
    select
        project_id, new_path,
        (
            select coalesce(max(version), 0) + 1 from script_versions as kept
            where kept.project_id = authority.project_id and kept.path = new_path
        ),
        case when new_origin = 'found' and exists (
            select 1 from pulled_files as pulled
            where pulled.project_id = authority.project_id and pulled.path = new_path
              and pulled.digest = new_digest and subscription_id in (
                  select subscription_id from subscription_revisions
                  where project_id = authority.project_id
              )
        ) then 'pulled' else new_origin end,
        new_digest, new_size, new_written_at_ms, audit_key
    from script_authority as authority
    -- What a run wrote, or upstream offered, does not make the text before it new again.
    where coalesce(new_digest, '') <> coalesce((
        select coalesce(kept.digest, '') from script_versions as kept
        where kept.project_id = authority.project_id and kept.path = new_path
          and (kept.origin not in ('run', 'offered') or kept.origin = new_origin)
        order by version desc limit 1
    ), '');
end $$;

comment on function put_script_version is
    'This routine adds a version, unless the script''s newest one has that text.';

create function put_script_edit(
    new_path text, new_subscription_id bigint, new_state text, new_digest text, new_upstream text
) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform refuse('script_change_is_authorized')
    where not exists (select 1 from script_authority);
    delete from script_edits as edit
    where new_state is null and edit.path = new_path
      and project_id = (select project_id from script_authority);
    update script_edits as edit
    set subscription_id = new_subscription_id, state = new_state,
        digest = new_digest, upstream = new_upstream, audit_key = authority.audit_key,
        is_news = case new_state
            when 'outdated' then edit.upstream is distinct from new_upstream
            when 'replaced' then true
            else false
        end
    from script_authority as authority
    where edit.project_id = authority.project_id and edit.path = new_path;
    insert into script_edits
    select
        project_id, new_path, new_subscription_id, new_state,
        new_digest, new_upstream, audit_key, new_state = 'replaced'
    from script_authority as authority
    where new_state is not null and not exists (
        select 1 from script_edits as edit
        where edit.project_id = authority.project_id and edit.path = new_path
    );
end $$;

comment on function put_script_edit is
    'This routine sets the state of an edit. With no state it forgets the edit.';

create function finish_script_change() returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform refuse('script_change_is_authorized')
    where not exists (select 1 from script_authority);
    perform queue_facts(
        project_id, kind,
        subscription_caption(project_id, subscription_id) || ': '
            || string_agg(path, ' ' order by path),
        jsonb_build_object(
            'subscription', subscription_caption(project_id, subscription_id),
            'paths', left(string_agg(path, ' ' order by path), 255)
        )
    )
    from script_news
    where (project_id, subscription_id)
        in (select project_id, subscription_id from subscription_heads)
    group by project_id, subscription_id, kind;
    delete from script_versions
    where (project_id, path, version)
        in (select project_id, path, version from leaving_script_versions);
end $$;

comment on function finish_script_change is
    'This routine tells the channels of what a pull met, and drops the expired versions.';

comment on table library_revisions is
    'Each row adds a Node, Python or system library to a Project''s list, or removes it.';

comment on column library_revisions.name is
    'This is the name as the installer takes it, perhaps with a version.';

comment on function library_revisions_guard is
    'This guard checks that a library''s name holds no credentials, that an allowed event covers '
    'the change, and that adding and removing take turns.';

create function split_library(kind text, name text, out package text, out version text)
language sql immutable as $$
    select
        coalesce(case kind
            when 'python' then regexp_replace(lower(parts[1] collate "C"), '[-_.]+', '-', 'g')
            else parts[1]
        end, name),
        coalesce(parts[2], '')
    from regexp_match(name collate "C", case
        when name ~ '^([.]|git@.*:)' then null
        when kind = 'node' then '^((?:@[^/]*/)?[\w.-]+)(@.*|)$'
        when kind = 'python' then '^([\w.-]+)([[<>=~!@].*|)$'
    end) as parts;
$$;

comment on function split_library is
    'This function splits a name into its package and the rest. Python''s packages are compared as '
    'PEP 503 has it. A URL, a path or a system package is a package of its own.';

create view library_entries as
select project_id, kind, name, revision, audit_key, package collate "C" as package, version
from (
    select distinct on (project_id, kind, name) * from library_revisions
    order by project_id, kind, name, revision desc
) as library, split_library(kind, name)
where is_listed;

comment on view library_entries is 'This view splits each listed name into its package and the rest.';

create function library_is_listed_once() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('library_is_listed_once') from library_entries
    where project_id = new.project_id and kind = new.kind
    group by package having count(*) > 1 and bool_or(name = new.name);
    return null;
end $$;

comment on function library_is_listed_once is
    'This guard refuses a second name for a package that is listed.';

create view listed_packages as
select distinct on (project_id, kind, package) * from library_entries
order by project_id, kind, package, version = '', audit_key desc, name desc;

comment on view listed_packages is
    'This view has one name for each package. Release 0.2.0 could list several: of those it takes '
    'the newest that has a version.';

create or replace function put_libraries(event_id uuid, project_id text, operation text, libraries_json text)
returns audit_events
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
declare
    to_add jsonb;
    to_remove jsonb;
    verdict audit_events;
begin
    perform refuse('library_is_authorized')
    where not exists (select from operations where operation = $3 and revises = 'library');
    perform lock_project($2, $3);
    with listed as materialized (select * from listed_packages where project_id = $2),
    asked as (
        select
            kind, name, package, exists (
                select from listed
                where kind = given.kind and package = split.package and split.version in ('', version)
            ) as is_listed,
            row_number() over (partition by kind, package order by version = '', place desc) as turn
        from (
            select ordinality as place, value ->> 0 as kind, value ->> 1 as name
            from jsonb_array_elements(libraries_json::jsonb) with ordinality
        ) as given, split_library(kind, name) as split
    ),
    added as (select * from asked where $3 = 'library.add' and turn = 1 and not is_listed),
    removed as (
        select kind, name from library_entries
        where project_id = $2 and (kind, package) in (
            select kind, package from added
            union all
            select kind, package from asked where $3 = 'library.remove' and is_listed
        )
        union all
        select kind, name from asked where $3 = 'library.remove' and not is_listed
    )
    select
        (select jsonb_agg(jsonb_build_array(kind, name)) from added),
        (select jsonb_agg(jsonb_build_array(kind, name)) from removed)
    into to_add, to_remove;
    -- A refused caller gets one event, whatever is listed.
    perform revise_libraries(gen_random_uuid(), $2, 'library.remove', to_remove)
    where to_add is not null and to_remove is not null and exists (select from allowed_fence($2, $3));
    perform revise_libraries($1, $2, $3, case $3 when 'library.add' then to_add else to_remove end);
    select * into verdict from audit_events where event_id = $1;
    return verdict;
end $$;

comment on function put_libraries is
    'This routine carries out library.add or library.remove, for a list [[kind, name], ...]. A '
    'name with no version means whichever is listed. Another version replaces that, which is first '
    'removed under an event of its own.';

comment on table setting_revisions is
    'Each row is one revision of a Project''s setting. A null value means that it was unset.';

comment on column setting_revisions.value is 'A null value brings back the default.';

comment on column setting_revisions.secret_name is
    'This names the setting''s login or key in secret_revisions.';

create or replace function setting_revisions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    its_kind text := (select kind from known_settings where name = new.name);
begin
    perform refuse('setting_revisions_are_consecutive')
    where new.revision <> (
        select count(*) from setting_revisions where project_id = new.project_id and name = new.name
    );
    perform refuse('write_is_in_open_batch')
    where not exists (
        select from open_batch join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'setting'
    );
    perform refuse('setting_is_known') where its_kind is null;
    if new.name in (select name from code_settings) then
        perform refuse('edit_keeps_the_code') where not author_writes_code();
        perform refuse('setting_holds_no_login') where new.value ~ '[@?#]';
    end if;
    -- Only an undo takes up an older secret, and its seal checks which.
    perform refuse('setting_names_its_secret')
    from current_authority
    where case
        when new.secret_name is null then new.value is not null and its_kind = 'key'
        else new.value is null or operation <> 'setting.undo' and not exists (
            select from new_setting_secrets
            where setting = new.name and secret_name = new.secret_name
        )
    end;
    perform refuse('setting_fits_its_kind')
    where new.value collate "C" !~ case its_kind
        when 'timezone' then '^[A-Za-z0-9/_+-]+$'
        when 'duration' then '^[1-9][0-9]{0,14}$'
        when 'size' then '^[1-9][0-9]{3,14}$'
        when 'retention' then '^(3[6-9][0-9]{5}|[4-9][0-9]{6}|[1-9][0-9]{7,14})$'  -- an hour or more
        when 'count' then '^([1-9][0-9]{0,3}|10000)$'
        when 'mirror' then '^https?://(?![/:])[][A-Za-z0-9._~%+:/-]+$'
        when 'proxy' then '^(https?|socks5)://(?!:)[][A-Za-z0-9._:-]+:[0-9]+$'
        when 'key' then '^SHA256:[A-Za-z0-9+/]{43}$'
        when 'words' then '^[A-Za-z0-9,]+$'
        when 'minutes' then '^[0-5]?[0-9](,[0-5]?[0-9])*$'
        when 'schedule' then '^[ -~]+$'
        when 'language' then '^(en|zh)$'
        when 'time' then '^([01][0-9]|2[0-3]):[0-5][0-9]$'
        when 'misfire' then '^(skip|fire_once)$'
        when 'switch' then '^(true|false)$'
    end;
    perform check_url(new.value) where its_kind = 'url';
    perform check_scopes(new.value) where its_kind = 'scopes';
    perform check_retries(new.value, null) where its_kind = 'retries';
    perform check_retries(null, new.value) where its_kind = 'delay';
    return null;
end $$;

comment on function setting_revisions_guard is
    'This guard checks that a setting''s revision comes next in order, is in the open change set, '
    'and has a known name and a value of the right kind. A mirror, a proxy or a key is set only '
    'by whoever may write code, and holds no login.';

create or replace view known_settings (name, kind, default_value, meaning) as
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

comment on view known_settings is
    'This view lists the settings and their kinds. A duration is in ms, a size is in bytes, and '
    'commas join a list.';

create view code_settings as
select name, kind from known_settings where kind in ('mirror', 'proxy', 'key');

comment on view code_settings is
    'This view lists the settings that decide what code runs. Only these may have a secret.';

create function setting_secrets_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('setting_secret_is_written_once')
    from current_authority
    where operation <> 'env.rotate' and not (new.revision = 1 and exists (
        select from open_batch as batch, code_settings as setting
        where batch.operation = 'setting.set'
          and new.name = setting.name || '/' || batch.audit_key::text
    ));
    return new;
end $$;

comment on function setting_secrets_guard is
    'This guard lets a setting''s secret be written only in its change set, as SETTING/AUDIT_KEY, '
    'or again by a rotation. So an undo can go back to it.';

comment on table schema_migrations is
    'Each row records one applied migration. It is written in that migration''s transaction.';

comment on column schema_migrations.checksum is
    'This is the migration''s checksum in checksums.lock.';

comment on function schema_migrations_guard is
    'This guard checks that a migration takes the next position and bears the database''s time.';

comment on function capabilities_guard is
    'This guard checks that a capability takes the next contract version, and was earned by a '
    'later migration than the one before.';

comment on view clock is
    'This view has one row: the start of the transaction, in milliseconds since 1970.';

comment on function refuse is
    'This routine fails the statement with the name of a rule, and any ids as the hint.';

comment on function refuse_change is
    'This guard refuses the statement. The error is the trigger''s argument, or else '
    'TABLE_append_only.';

comment on function require_serializable is
    'This routine refuses unless the transaction is SERIALIZABLE.';

comment on function json_text is 'This function writes a text as a JSON string, and NULL as null.';

comment on function digest is
    'This function returns the SHA-256 of a domain and lines of text, as on SQLite.';

comment on function as_uuid_v4 is
    'This function turns the first 16 bytes of a hash into the bytes of a version 4 UUID.';

comment on function revision_mutation_id is
    'This function derives the mutation id of a revision in a batch. Item 0 is the task, and item '
    'n its n-th trigger.';

comment on function require_sealed is
    'This guard runs at commit, and refuses a transaction that leaves a batch unsealed.';

comment on function require_open_batch is
    'This guard refuses a write unless the transaction has an open batch.';

comment on table change_sets is
    'Each row seals the batch that an everyday write opened, and counts it.';

create or replace function change_sets_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    batch record;
begin
    perform refuse('change_set_is_sealed_once') from change_sets where audit_key = new.audit_key;
    select project_id, target, operations.* into batch
    from open_batch join operations using (operation, batch_kind)
    where audit_key = new.audit_key and batch_kind = 'change_set';
    perform refuse('change_set_seals_open_batch') where not found;
    perform refuse('change_set_tasks_within_limit') where new.task_count > 100000;
    perform refuse('change_set_counts_its_batch') from change_set_contents
    where audit_key = new.audit_key
      and (task_count, trigger_count, subscription_count, setting_count)
          <> (new.task_count, new.trigger_count, new.subscription_count, new.setting_count);

    perform refuse('edit_repins_every_trigger') from triggers_to_repin;
    -- A change of state leaves each trigger as it was, and adds none.
    perform refuse('change_fits_its_operation')
    from task_revisions as task, lateral (
        select * from trigger_revisions
        where task_key = task.task_key and task_revision = task.revision offset 0
    ) as pinning
    where task.audit_key = new.audit_key and batch.task_change not in ('add', 'edit', 'reconcile')
      and not exists (
          select from trigger_revisions
          where task_key = pinning.task_key and trigger_no = pinning.trigger_no
            and revision = pinning.revision - 1
            and spec_json = pinning.spec_json and enabled = pinning.enabled
          offset 0
      );

    if batch.revises = 'subscription' then
        perform refuse('subscription_changes_its_own_tasks')
        where not exists (
            select from subscription_revisions
            where project_id = batch.project_id and subscription_id::text = batch.target
        ) or exists (
            select from task_revisions as task
            where audit_key = new.audit_key and batch.target is distinct from (
                select subscription_id::text from task_subscriptions where task_key = task.task_key
            ) and not exists (
                -- A task that is no subscription's follows the script that it names.
                select from pull_changes, task_subscriptions as link
                where audit_key = new.audit_key and task_id = task.task_id and change = 'move'
                  and link.task_key = task.task_key and link.subscription_id is null
            )
        );
        -- A removal leaves its subscription removed, and nothing else does.
        perform refuse('change_fits_its_operation')
        where (batch.operation = 'subscription.remove') <> (
            select removed from subscription_revisions
            where project_id = batch.project_id and subscription_id::text = batch.target
            order by revision desc limit 1
        );
    end if;
    return new;
end $$;

comment on function change_sets_guard is
    'This guard checks that a seal closes the open change set and counts it truly, and that every '
    'trigger of a revised task pins the new revision.';

comment on function begin_change_set is
    'This routine audits an operation and, if that is allowed, opens a change set. The target is '
    'the id of the one task or subscription, or says how several were chosen.';

comment on table pull_attempts is
    'Each row is one attempt to pull a subscription, with its node, its lease and how it ended.';

comment on column pull_attempts.commit_id is
    'This is the commit that the attempt installed, or that waits for review.';

comment on column pull_attempts.node_login is 'Only this login can say how the attempt ended.';

comment on column pull_attempts.try_no is
    'This counts the tries from 1. It is null if somebody waits for the attempt, which is then not '
    'retried.';

comment on column pull_attempts.retry_at_ms is 'A queued retry waits until this time.';

comment on column pull_attempts.pull_no is
    'This is the pull whose files were in place when the attempt ended.';

create or replace function pull_attempts_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    if tg_op = 'INSERT' then
        perform refuse('attempt_has_a_subscription')
        where not exists (
            select from subscription_heads join projects using (project_id)
            where project_id = new.project_id and subscription_id = new.subscription_id
              and status = 'active'
        );
    else
        perform refuse('finished_attempt_is_final')
        where old.finished_at_ms is not null
           or new.state in ('queued', 'running') and new.state <> old.state;
        perform refuse('attempt_commit_is_sha1') where new.commit_id !~ '^[0-9a-f]{40}$';
    end if;
    return new;
end $$;

comment on function pull_attempts_guard is
    'This guard checks that a new attempt is for a current subscription of an active Project, '
    'that it ends with a commit''s id or none, and that a finished attempt never changes.';

create or replace function pull_attempts_tell() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform queue_facts(
        new.project_id, 'pull_waiting', caption || ': ' || left(new.commit_id, 12),
        jsonb_build_object('subscription', caption, 'commit', new.commit_id)
    )
    from subscription_caption(new.project_id, new.subscription_id) as caption
    where not exists (
        select from last_attempts
        where project_id = new.project_id and subscription_id = new.subscription_id
          and state = new.state and commit_id is not distinct from new.commit_id
    );
    return new;
end $$;

comment on function pull_attempts_tell is
    'This trigger queues a notification when a commit waits for review, unless the last attempt '
    'ended in the same way.';

create or replace view last_attempts as
select distinct on (project_id, subscription_id) * from pull_attempts
where finished_at_ms is not null and state <> 'cancelled'
order by project_id, subscription_id, attempt_id desc;

comment on view last_attempts is
    'This view shows each subscription''s newest attempt that ended by itself.';

create function may_pull(project_id text) returns boolean
language plpgsql stable set search_path = ql3, pg_temp as $$
begin
    if acts_as_a_node() or pg_has_role(session_user, 'ql3_owner', 'member') then
        return true;
    end if;
    return exists (select from allowed_fence($1, 'subscription.pull'));
end $$;

comment on function may_pull is
    'This function says whether the caller may pull the subscriptions of a Project.';

create function begin_pull(
    project_id text, subscription_id bigint, node text, after_attempt_id bigint default null,
    may_be_retried boolean default false
) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
#variable_conflict use_column
declare
    now_ms bigint := (table clock);
begin
    perform refuse('pull_is_authorized') where not may_pull($1);
    perform pg_advisory_xact_lock(x'716c3370'::integer, hashtext($1 || $2));
    if exists (
        select from pull_attempts
        where project_id = $1 and subscription_id = $2 and started_at_ms is not null
          and attempt_id > after_attempt_id
    ) then
        return;
    end if;
    -- A minute's grace: this transaction may have begun before the one that holds the attempt.
    update pull_attempts set state = 'failed', error = 'pull_was_cut_off', finished_at_ms = now_ms
    where project_id = $1 and subscription_id = $2 and state = 'running'
      and (now_ms < started_at_ms - 60000 or now_ms > lease_until_ms);
    insert into pull_attempts (
        project_id, subscription_id, state, node, node_login, started_at_ms, lease_until_ms,
        try_no, follows_untold_failure
    )
    select $1, $2, 'running', $3, session_user, now_ms, now_ms + 60000 + (
        select value::bigint from current_settings
        where project_id = $1 and name = 'pull-time-limit'
    ), case when may_be_retried then coalesce(try_no, 1) end, coalesce(follows_untold_failure, false)
    from (select) as one_row
    left join pull_attempts on project_id = $1 and subscription_id = $2 and state = 'queued';
    -- This one answers any request or retry, and the newest fifty are kept.
    delete from pull_attempts
    where project_id = $1 and subscription_id = $2 and (state = 'queued' or attempt_id not in (
        select attempt_id from pull_attempts where project_id = $1 and subscription_id = $2
        order by attempt_id desc limit 50
    ));
end $$;

comment on function begin_pull is
    'This routine takes a subscription''s one attempt for a node. With after_attempt_id, it does '
    'nothing if another node has begun one since.';

comment on table pull_moves is
    'Each row is a folder or a script that a pull found under a new name. The folder moves first, '
    'so a script''s old path is in the new folder.';

comment on column pull_moves.is_shared is 'Another subscription stays at the old path.';

create function with_new_path(spec_json text, old_path text, new_path text) returns text
language sql immutable set search_path = ql3, pg_temp as $$
    select regexp_replace(
        spec_json,
        '([ "''`;&|<>(=]|\x5c[nt]|[.]/|(?:scripts|repo)}?/)'
            || regexp_replace(old_path, '[]$()*+.?[^{|}]', chr(92) || chr(92) || '\&', 'g')
            || '(?=[ "''`;&|<>)/\x5c])',
        '\1' || new_path, 'g'
    );
$$;

comment on function with_new_path is
    'This function replaces a path in a task''s spec, wherever it is a whole word.';

comment on table pulls is
    'Each row is a pull that brought something new, with its commit and the digest of its '
    'content.';

comment on column pulls.folder is
    'This is the subscription''s folder among the scripts. It is empty for a single file.';

comment on column pulls.content_digest is
    'This digest covers the commit, the files, the scripts and the switches.';

comment on function pulls_guard is
    'This guard checks that a pull comes next in order, is in its subscription''s open change '
    'set, brings something new and has a commit that may be pulled.';

comment on table subscription_scripts is
    'Each row is a script that a pull has found, as its header was last read.';

comment on column subscription_scripts.task_id is
    'The script''s task gets this id, if a pull adds one.';

comment on column subscription_scripts.schedule is
    'This is the schedule in the script''s header, or the default. It is null if the header''s '
    'cannot be read.';

comment on column subscription_scripts.is_default is
    'This is true if the script names no schedule.';

comment on function subscription_scripts_guard is
    'This guard lets a subscription''s scripts be written only by its open pull.';

comment on table pulled_files is
    'Each row is a content that a pull has put at a path. Any other that is found there is the '
    'owner''s.';

comment on column pulled_files.digest is 'This is git''s digest of the blob.';

comment on column pulled_files.audit_key is
    'This is the event of the pull that first brought the file. It is 0 if release 0.2.0 pulled '
    'it.';

create or replace function pulled_files_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('write_is_in_open_batch') from added
    where (project_id, subscription_id, audit_key)
        not in (select project_id, subscription_id, audit_key from open_pull);
    return null;
end $$;

comment on function pulled_files_guard is
    'This guard lets a subscription''s files be recorded only by its open pull.';

comment on function runs_note_their_commit is
    'This trigger records in a starting run the commit that its task''s subscription last pulled.';

comment on view last_pulls is 'This view shows the newest pull of each subscription.';

comment on table pull_changes is
    'Each row says what a pull did to one task: add, archive, restore, move, recognise or '
    'schedule.';

comment on column pull_changes.schedule_from is
    'This says where the task''s new schedule came from. It is null if the pull left the schedule '
    'alone, or if release 0.2.0 added the task.';

create or replace function change_sets_carry_out_their_pull() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    pull pulls;
begin
    select * into pull from pulls where audit_key = new.audit_key;
    if not found then
        perform refuse('pull_is_carried_out') from open_batch
        where operation = 'subscription.refresh';
        return new;
    end if;
    perform refuse('pull_is_carried_out')
    where new.task_count <> (
        select count(*) from pull_changes where audit_key = new.audit_key and change <> 'recognise'
    ) or new.task_count <> (
        select count(*)
        from task_states as task left join tasks_to_move as moved using (task_id), lateral (
            select * from pull_changes
            where audit_key = task.audit_key and task_id = task.task_id offset 0
        ) as planned
        where task.audit_key = new.audit_key and case
            when change = 'add' then task.revision = 1 and not archived and script
                = (select command from execution_revisions where execution_key = task.execution_key)
            when moved.task_id is not null
            then (moved.name, moved.enabled, moved.labels_json, moved.spec_json) = (
                task.name, task.enabled, task.labels_json,
                (select spec_json from execution_revisions where execution_key = task.execution_key)
            )
            else exists (
                select from task_transitions as due
                where task_key = task.task_key and revision = task.revision - 1
                  and due.change = planned.change
                  and (name, execution_key, next_enabled, next_labels_json)
                      = (task.name, task.execution_key, task.enabled, task.labels_json)
                offset 0
            )
        end
    );
    perform refuse('pull_gives_due_schedules') from undue_schedules;
    -- What is worth telling.
    perform queue_facts(
        pull.project_id, 'pull_changed_tasks',
        format('%s: %s added, %s retired: %s', news.subscription, added, retired, paths),
        to_jsonb(news)
    )
    from (
        select
            subscription_caption(pull.project_id, pull.subscription_id) as subscription,
            count(*) filter (where change in ('add', 'restore')) as added,
            count(*) filter (where change = 'archive') as retired,
            array_to_string((array_agg(case change
                when 'archive' then '-' when 'add' then '+' when 'restore' then '+' else '~'
            end || script))[:10], ' ') as paths,
            (
                select coalesce(jsonb_object_agg(schedule_from, facts), '{}') from schedule_news
                where audit_key = new.audit_key
            ) as schedules
        from pull_changes
        where audit_key = new.audit_key
          and (change not in ('recognise', 'move') or schedule_from is not null)
        having count(*) > 0
    ) as news;
    return new;
end $$;

comment on function change_sets_carry_out_their_pull is
    'This guard refuses to seal a pull''s change set unless it did all that pull_changes planned, '
    'and nothing else.';

create view passing_pull_errors (error) as
values
    ('source_unreachable'), ('source_server_failed'), ('pull_timed_out'), ('pull_was_cut_off'),
    ('vault_unreachable'), ('vault_sealed'),
    ('store_busy'), ('store_contended'), ('store_unreachable');

comment on view passing_pull_errors is
    'This view lists the errors of a pull that may pass by themselves.';

create view untold_pull_failures as
select attempt_id from pull_attempts as attempt
where state = 'failed' and (follows_untold_failure or 'failed' is distinct from (
    select state from pull_attempts
    where project_id = attempt.project_id and subscription_id = attempt.subscription_id
      and attempt_id < attempt.attempt_id and finished_at_ms is not null and state <> 'cancelled'
    order by attempt_id desc limit 1
));

comment on view untold_pull_failures is
    'This view lists the failed attempts that are news: the one before did not fail, or was not '
    'told.';

create function retry_pull_or_tell() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    is_untold boolean := exists (select from untold_pull_failures where attempt_id = new.attempt_id);
begin
    insert into pull_attempts (
        project_id, subscription_id, state, try_no, retry_at_ms, follows_untold_failure
    )
    select new.project_id, new.subscription_id, 'queued', try_no, retry_at_ms, is_untold
    from due_pull_retries where attempt_id = new.attempt_id
    -- A request that was waiting is the retry.
    on conflict (project_id, subscription_id, state) where finished_at_ms is null
    do update set try_no = excluded.try_no, follows_untold_failure = is_untold;
    if is_untold and not found then
        perform tell_of_failed_pull(new.project_id, new.subscription_id);
    end if;
    return null;
end $$;

comment on function retry_pull_or_tell is
    'This trigger queues the retry of a pull that has failed, or else tells of the failure.';

create function abandoned_pull_retries_tell() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform tell_of_failed_pull(new.project_id, new.subscription_id);
    return null;
end $$;

comment on function abandoned_pull_retries_tell is
    'This trigger tells of a failed pull whose retry was cancelled.';

create function cancel_pull_retries() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    update pull_attempts set state = 'cancelled', finished_at_ms = (table clock)
    where state = 'queued' and finished_at_ms is null and retry_at_ms is not null
      and (project_id, subscription_id)
          not in (select project_id, subscription_id from pull_retry_rules);
    return null;
end $$;

comment on function cancel_pull_retries is
    'This trigger cancels the retries of subscriptions that are off or removed, or whose Project '
    'is archived.';

comment on table subscription_revisions is
    'Each row says where scripts come from, without anything that may hold a credential.';

comment on column subscription_revisions.removed is
    'A removed subscription stays so until a later revision brings it back.';

comment on column subscription_revisions.adds_tasks is
    'If this is null, the setting pull-adds-tasks decides.';

comment on column subscription_revisions.archives_tasks is
    'If this is null, the setting pull-archives-tasks decides.';

comment on column subscription_revisions.is_pulled is
    'This is true if the owner has agreed that the subscription is pulled on its schedule.';

comment on column subscription_revisions.pinned_commit is
    'This is the commit that was approved, or at which the subscription is held.';

comment on column subscription_revisions.gives_default_schedule is
    'This is true if a script that names no schedule gets the default one.';

comment on function subscription_revisions_guard is
    'This guard checks that a subscription''s revision comes next in order, is in the open batch '
    'and fits that batch''s operation.';

create or replace function subscription_revisions_fit() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    allowed text := (select operation from open_batch);
    before  subscription_revisions;
begin
    select * into before from subscription_revisions
    where project_id = new.project_id and subscription_id = new.subscription_id
      and revision = new.revision - 1;
    perform refuse('subscription_alias_is_unique') from subscription_heads
    where allowed <> 'task.adopt' and project_id = new.project_id
      and subscription_id <> new.subscription_id and alias = new.alias and not new.removed
      and (new.alias is distinct from before.alias or before.removed);
    perform refuse('review_begins_with_no_approval')
    where new.needs_review and not before.needs_review
      and not new.is_held and new.pinned_commit is not null;
    perform refuse('approved_commit_was_waiting')
    where new.revision > 1 and new.needs_review and not new.is_held
      and new.pinned_commit is not null and new.pinned_commit is distinct from before.pinned_commit
      and new.pinned_commit is distinct from (
          select case when state = 'waiting' then commit_id end from pull_attempts
          where project_id = new.project_id and subscription_id = new.subscription_id
            and commit_id is not null
          order by attempt_id desc limit 1
      );
    -- What an adopted one came with may stay.
    perform refuse('subscription_field_length_in_range')
    from jsonb_each_text(new.spec_json::jsonb) as field
    where allowed <> 'task.adopt' and length(field.value) > 4096
      and field.value is distinct from before.spec_json::jsonb ->> field.key;
    -- By itself a node keeps only the subscriptions of `ql` lines, and approves nothing.
    perform refuse('change_fits_its_operation')
    where allowed = 'subscription.refresh' or allowed = 'subscription.keep' and (
        new.alias like 'ql:%' is not true
        or new.revision > 1 and before.alias is distinct from new.alias
        or (new.is_pulled, new.needs_review, new.is_held, new.pinned_commit) is distinct from (
            before.is_pulled is true, before.needs_review is true, before.is_held is true,
            before.pinned_commit
        ) or new.gives_default_schedule <> (before.gives_default_schedule is not false)
    );
    if allowed = 'subscription.edit' and (
        select count(distinct fields) from subscription_code
        where project_id = new.project_id and subscription_id = new.subscription_id
          and revision in (new.revision - 1, new.revision)
    ) > 1 then
        perform refuse('edit_keeps_the_code') where not author_writes_code();
    end if;
    return null;
end $$;

comment on function subscription_revisions_fit is
    'This guard checks that a subscription''s alias is free, that only a commit which was '
    'waiting for review is approved, and that whoever may not write code keeps it as it is.';

create view subscription_code as
select
    project_id, subscription_id, revision,
    jsonb_build_array(
        legacy_created_at, alias, kind, url, branch, whitelist, blacklist, dependences, extensions,
        removed, adds_tasks, archives_tasks, needs_review, is_held, pinned_commit
    ) as fields
from subscription_revisions;

comment on view subscription_code is
    'This view shows all of a revision that decides which code is pulled. The rest is its name, '
    'and whether and when it is pulled.';

comment on table subscription_tasks is
    'Each row names the script of a subscription that a task stands for.';

create or replace function subscription_tasks_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('task_has_one_subscription') from added
    where subscription_id
        <> (select subscription_id from legacy_adoption_tasks where task_key = added.task_key);
    perform refuse('write_is_in_open_batch') from added
    where (
        audit_key, subscription_id::text,
        (select project_id from tasks where task_key = added.task_key)
    ) in (
        select audit_key, target, project_id from open_batch join operations using (operation)
        where revises = 'subscription'
    ) is not true;
    perform refuse('edit_keeps_the_code') from open_batch
    where operation = 'subscription.edit' and not author_writes_code();
    return null;
end $$;

comment on function subscription_tasks_guard is
    'This guard lets a task be linked only in a change set of the subscription, and never to a '
    'second subscription. An edit may do so only if its author may write code.';

create or replace function put_subscription(
    subscription_id bigint, after_revision integer, legacy_created_at text, spec_json text,
    options_json jsonb default null
) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
declare
    rule text;
begin
    insert into subscription_revisions
    select
        project_id, subscription_id, after_revision + 1, legacy_created_at,
        spec ->> 'name', spec ->> 'alias', spec ->> 'kind', spec ->> 'url', spec ->> 'branch',
        spec ->> 'whitelist', spec ->> 'blacklist', spec ->> 'dependences', spec ->> 'extensions',
        spec ->> 'schedule', (spec ->> 'enabled')::boolean, spec_json, audit_key,
        operation = 'subscription.remove',
        (options ->> 'adds_tasks')::boolean, (options ->> 'archives_tasks')::boolean,
        (options ->> 'is_pulled')::boolean is true, (options ->> 'needs_review')::boolean is true,
        (options ->> 'is_held')::boolean is true,
        -- Turning review on or off clears an approval, which could otherwise count again.
        case when (options ->> 'is_held')::boolean or not exists (
            select from subscription_revisions as before
            where before.project_id = open_batch.project_id and before.subscription_id = $1
              and revision = after_revision
              and needs_review <> ((options ->> 'needs_review')::boolean is true)
        ) then options ->> 'pinned_commit' end,
        (options ->> 'gives_default_schedule')::boolean is not false
    from open_batch, (select spec_json::jsonb as spec, options_json as options) as parsed;
    perform refuse('write_is_in_open_batch') where not found;
exception when integrity_constraint_violation or data_exception then
    -- The error would print the row, and so a URL that was refused for its password.
    get stacked diagnostics rule = constraint_name;
    perform refuse(coalesce(nullif(rule, ''), 'subscription_json_is_canonical'));
end $$;

comment on function put_subscription is
    'This routine appends a subscription''s revision in the open batch. after_revision is the one '
    'that the caller read, or 0 for a new one.';

comment on function link_task is
    'This routine makes a task stand for a script of the open change set''s subscription.';

create view subscription_heads as
select subscription.*, event.occurred_at_ms as created_at_ms
from (
    select distinct on (project_id, subscription_id) * from subscription_revisions
    order by project_id, subscription_id, revision desc
) as subscription
join audit_events as event using (audit_key)
where not removed;

comment on view subscription_heads is
    'This view shows the current revision of each subscription that is not removed, in every '
    'Project.';

comment on function subscription_caption is
    'This function returns the name by which a notification refers to a subscription.';

comment on table uncounted_runs is 'Each row is a run that has ended, and is in no summary yet.';

comment on table summaries is 'Each row is a day whose summary has been queued.';

create function summaries_delete_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('summary_is_sent_once') from clock where old.queued_at_ms <= now_ms;
    return old;
end $$;

comment on function summaries_delete_guard is
    'This guard lets a day be forgotten only if a clock that ran ahead queued its summary.';

create function runs_note_their_end() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    insert into uncounted_runs
    select new.run_id, project_id, task_key, new.state, new.passed_over
    -- Not by summary_times, which costs several times as much, at the end of every run.
    from tasks where task_key = new.task_key and (
        select value from setting_revisions
        where project_id = tasks.project_id and name = 'daily-summary' order by revision desc limit 1
    ) is not null;
    return null;
end $$;

comment on function runs_note_their_end is
    'This trigger notes a run that has ended, or was settled with no start, for the next summary.';

create function begin_the_count() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    if not exists (
        select from setting_revisions
        where project_id = new.project_id and name = new.name and revision = new.revision - 1
          and value is not null
    ) then
        delete from uncounted_runs where project_id = new.project_id;
        insert into uncounted_runs
        select run_id, project_id, task_key, state, passed_over
        from runs join tasks using (task_key)
        where project_id = new.project_id and finished_at_ms > (
            select greatest(max(queued_at_ms), (table clock) - 86400000)
            from summaries where project_id = new.project_id
        );
    end if;
    return null;
end $$;

comment on function begin_the_count is
    'This trigger lets the first summary also count the day before it was turned on.';

create view summary_counts as
select project_id, task_key, outcome, sum(runs) as runs
from (
    select
        project_id, task_key,
        -- A retry that was given up stands for the failure before it, which no summary has had.
        case
            when state in (table failed_states) or state <> 'succeeded' and exists (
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
) as ended
group by project_id, task_key, outcome;

comment on view summary_counts is
    'This view is the one definition of what a summary counts: each task''s runs, by their outcome.';

create function summaries_tell() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    outcomes jsonb;
begin
    -- In one statement, so that a run which ends meanwhile is neither counted nor deleted.
    with counted as (delete from uncounted_runs where project_id = new.project_id)
    select jsonb_object_agg(
        outcome, jsonb_build_object('runs', runs, 'tasks', tasks, 'named', named_json)
    )
    into outcomes from summary_outcomes where project_id = new.project_id;
    perform queue_facts(project_id, 'daily_summary', null, jsonb_build_object(
        'timezone', timezone, 'since_ms', counts_since_ms, 'until_ms', new.queued_at_ms,
        'outcomes', coalesce(outcomes, '{}')
    ))
    from summary_schedules where project_id = new.project_id;
    -- A later day is here only if the clock ran ahead, and is to get its true summary.
    delete from summaries where project_id = new.project_id and day > new.day;
    return new;
end $$;

comment on function summaries_tell is
    'This trigger queues a day''s summary, of all the runs that were in none yet.';

create function queue_summary(project_id text, utc_offset_ms bigint) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
begin
    -- One node does it, and none waits for another.
    if not pg_try_advisory_xact_lock(x'716c3373'::integer, hashtext($1)) then
        return;
    end if;
    insert into summaries
    select project_id, day, now_ms
    from (
        select *, (now_ms + utc_offset_ms - time_of_day_ms) / 86400000 as day
        from summary_schedules, clock where project_id = $1
    ) as due
    where now_ms + utc_offset_ms >= next_local_ms
      and day * 86400000 + time_of_day_ms + 60000 > on_since_ms + utc_offset_ms
      and not exists (select from summaries where project_id = $1 and day = due.day);
end $$;

comment on function queue_summary is
    'This routine queues the summary of the latest day whose time has come, unless it has been '
    'queued, or that minute had passed when summaries were turned on. Days before that one get none.';

create function check_sequels() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    perform check_retries(retries, delay_ms) from (
        select distinct
            nullif(labels_json::jsonb ->> 'cronledger/retries', '') as retries,
            nullif(labels_json::jsonb ->> 'cronledger/retry-delay', '') as delay_ms
        from task_revisions where audit_key = new.audit_key and labels_json like '%"cronledger/retr%'
    ) as given;
    perform check_chains(project_id) from relinked_tasks where audit_key = new.audit_key limit 1;
    return null;
end $$;

comment on function check_sequels is
    'This guard judges the retries and the chains that a batch has written.';

create function require_own_followers(task_keys bigint[]) returns void
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    if exists (select from current_authority where subject_id like 'run/%') then
        perform refuse('followers_stay_in_the_sandbox')
        from writing_sandbox as writer, tasks join task_states using (task_key, revision)
        where task_key = any (array(
            with recursive reached (task_key, project_id, task_id, is_a_follower) as (
                select task_key, project_id, task_id, false from tasks where task_key = any (task_keys)
                union
                select link.task_key, link.project_id, link.task_id, true
                from reached join task_links as link
                    on link.project_id = reached.project_id and followed_id = reached.task_id
            )
            select task_key from reached where is_a_follower
        )) and not archived and sandbox_of(task_key, revision) is distinct from writer.sandbox;
    end if;
end $$;

comment on function require_own_followers is
    'This routine refuses a sandboxed script that would decide when these tasks run, if a task '
    'outside its sandbox comes after one of them.';

create function scripts_lead_no_chain_out() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    if exists (select from current_authority where subject_id like 'run/%') then
        perform refuse('followers_stay_in_the_sandbox')
        from writing_sandbox join relinked_tasks using (audit_key);
        perform require_own_followers(array_agg(task_key))
        from writing_sandbox join task_revisions using (audit_key)
        where operation not in ('task.disable', 'task.archive');
    end if;
    return null;
end $$;

comment on function scripts_lead_no_chain_out is
    'This guard lets a sandboxed script link no tasks, and change none that leads out of its '
    'sandbox, except to turn it off. With a schedule of its own choice it could start the '
    'followers at will.';

comment on table task_edits is
    'Each row is a seal that release 0.1.0 gave to an edit of one task. The table takes no more '
    'rows.';

create or replace function task_revisions_fit_their_change_set() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    batch record;
begin
    select operation, task_change, recipe_key into batch
    from open_batch join current_environments using (project_id) where batch_kind = 'change_set';
    if not found then
        return null;
    end if;

    perform refuse(broken)
    from added,
    lateral (
        select * from task_states
        where task_key = added.task_key and revision = added.revision offset 0
    ) as task
    left join lateral (
        select * from task_states
        where task_key = task.task_key and revision = task.revision - 1 offset 0
    ) as before on true,
    lateral (values (case
        when before.audit_key = task.audit_key then 'change_set_revises_a_task_once'
        when task.revision = 1 and task.task_id like 'legacy-cron:%' then 'legacy_ids_are_reserved'
        when task.recipe_key <> coalesce(before.recipe_key, batch.recipe_key)
            then 'edit_keeps_the_environment'
        when task.archived and task.enabled or before.archived
            and (task.archived or batch.task_change not in ('restore', 'reconcile'))
            and not exists (
                select from pull_changes
                where audit_key = task.audit_key and task_id = task.task_id and change = 'move'
            )
            then 'archived_task_is_final'
        when not case batch.task_change
            when 'add' then task.revision = 1 and not task.archived
            when 'edit' then task.revision > 1 and not task.archived
            when 'reconcile' then true
            else exists (
                select from task_transitions
                where task_key = task.task_key and revision = task.revision - 1
                  and change = batch.task_change
                  and (name, execution_key, next_enabled, next_labels_json)
                      = (task.name, task.execution_key, task.enabled, task.labels_json)
                offset 0
            )
        end then 'change_fits_its_operation'
    end)) as judged (broken)
    where broken is not null;

    if (batch.task_change = 'edit' or batch.operation = 'task.undo') and exists (
        select from added
        where (
            select (spec, sandbox) from task_code
            where task_key = added.task_key and revision = added.revision
        ) is distinct from (
            select (spec, sandbox) from task_code
            where task_key = added.task_key and revision = added.revision - 1
        )
    ) then
        perform refuse('edit_keeps_the_code') where not author_writes_code();
    end if;
    return null;
end $$;

comment on function task_revisions_fit_their_change_set is
    'This guard checks that a change set revises each task once, and only in the way that its '
    'operation allows. Whoever may not write code must keep it as it is.';

comment on function change_task_states is
    'This routine enables, disables, archives or restores tasks. It returns the keys of the tasks '
    'that it made a difference to.';

create function change_sets_add_no_twin() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    if not exists (
        select from current_authority join operations using (operation)
        where task_change in ('add', 'edit') and subject_id ~ '^(app|run)/'
    ) then
        return new;
    end if;
    perform refuse('task_row_is_unique')
    from task_identities as task
    where audit_key = new.audit_key and case
        -- Twins that a user made can still be pinned or labelled.
        when (name, line, schedule) = (
            select name, line, schedule from task_identities
            where task_key = task.task_key and revision = task.revision - 1
        ) then false
        else exists (
            select from tasks as head join task_identities as twin using (task_key, revision)
            where head.project_id = task.project_id and head.task_key <> task.task_key
              and twin.name = task.name and not twin.archived
              and twin.line = task.line and twin.schedule = task.schedule
        )
    end;
    return new;
end $$;

comment on function change_sets_add_no_twin is
    'This guard keeps an app or a run from adding a task twice, since the panel''s clients count '
    'on that refusal. A user may.';

comment on table task_numbers is
    'Each row gives a task its number, which never changes and is never used again in its '
    'Project.';

comment on function task_numbers_guard is
    'This guard lets a number be given only to a task of that Project, and only when no batch is '
    'open.';

comment on function number_tasks_at_seal is
    'This trigger gives a batch''s new tasks their numbers when the batch is sealed.';

comment on function number_tasks is
    'This routine numbers a sealed batch''s new tasks. An adopted task keeps the panel''s id '
    'wherever that is free.';

create function reschedule_task(task_key bigint, schedule text, timezone text) returns boolean
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
declare
    task    record;
    wanted  jsonb := '[]';
    planned jsonb;
begin
    select * into task from task_overview where task_key = $1;
    if $2 <> '@once' then
        -- The main schedule is replaced, and the extra ones stay.
        select jsonb_build_array(
            jsonb_build_array(nullif($2, '@boot'), coalesce($3, min(timezone) filter (where main)))
        ) || coalesce(jsonb_agg(
            jsonb_build_array(expression, timezone, misfire_policy) order by trigger_no
        ) filter (where not main), '[]') into wanted
        from (
            select *, trigger_no = min(trigger_no) over () as main
            from triggers join trigger_revisions using (task_key, trigger_no, revision)
            where task_key = $1 and enabled
        ) as present;
    end if;
    select coalesce(jsonb_agg(jsonb_build_array(enabled, concat(
        '{"expression":', json_text(expression), ',"kind":"', kind,
        '","misfirePolicy":', json_text(misfire_policy), ',"timezone":', json_text(timezone), '}'
    )) order by ordinality), '[]') into planned
    from planned_triggers(
        task.project_id, task.task_id, wanted, null, null,
        (select timezone from project_timezones where project_id = task.project_id)
    ) with ordinality;
    if planned = (
        select coalesce(jsonb_agg(jsonb_build_array(enabled, spec_json) order by trigger_no), '[]')
        from triggers join trigger_revisions using (task_key, trigger_no, revision)
        where task_key = $1
    ) then
        return false;
    end if;
    perform put_task(
        task.task_id, task.revision, task.name, task.enabled, task.labels_json, task.spec_json,
        planned
    );
    return true;
end $$;

comment on function reschedule_task is
    'This routine replaces a task''s main schedule in the open change set, and returns whether '
    'that made a difference.';

create function set_schedule(
    task text, schedule text, timezone text default null, project_id text default null
) returns table (outcome text, task_id text, revision integer, message text, event_id uuid)
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    schedule := btrim(regexp_replace(schedule, '[ \t\r\n\f\v\u00a0\u3000]+', ' ', 'g'));
    if (schedule in ('@boot', '@once') or is_cron(schedule)) is not true then
        raise invalid_parameter_value using
            message = format('%L is not a schedule.', schedule),
            hint = 'Give five or six cron fields, each within its range, or @boot or @once.';
    elsif not is_timezone(timezone) then
        raise invalid_parameter_value using
            message = format('%L is not a time zone.', timezone),
            hint = 'Give a name from pg_timezone_names, such as Europe/London.';
    end if;
    return query select * from act_on_task('edit', task, project_id, schedule, timezone);
end $$;

comment on function set_schedule is
    'This routine replaces the main schedule of the task with this id, number or name. Its misfire '
    'policy and extra schedules stay, and so does its zone unless one is given.';

create function list_tasks(
    project_id text, task_keys bigint[] default null, numbers bigint[] default null,
    is_archived boolean default null, subscriptions_json jsonb default null,
    states_json jsonb default null, wanted_labels jsonb default '[]', pattern text default null,
    search_in_json jsonb default '[]', sort text default null, direction integer default 1,
    pinned_first boolean default false, as_the_panel boolean default false,
    most bigint default null, skipped bigint default 0, with_recent_runs boolean default false
) returns table (
    key bigint, id text, number bigint, handle text, name text, command text, spec_json text,
    labels_json text, enabled boolean, archived boolean, pinned boolean, held boolean,
    runnable boolean, obstacle text, failing boolean, revision integer, content_digest text,
    subscription bigint, schedules_json text, activity text, last_state text, added_at_ms bigint,
    revised_at_ms bigint, run_id bigint, started_at_ms bigint, finished_at_ms bigint, total bigint,
    recent_runs_json text
)
language plpgsql stable security definer set search_path = ql3, pg_temp set jit = off
set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_column
begin
    if $1 not in (table readable_projects) then
        return;
    end if;
    return query
    with page as materialized (
        select
            task_key, count(*) over () as total,
            row_number() over (order by
                case sort
                    when 'number' then number
                    when 'status' then case
                        when not enabled then 2
                        else case activity when 'running' then 0 when 'idle' then 1 else 3 end
                    end
                    when 'added' then added_at_ms
                    when 'revised' then revised_at_ms
                    when 'next' then due_at_ms
                    when 'last' then coalesce(started_at_ms, 0)
                    when 'duration' then coalesce(finished_at_ms - started_at_ms, 0)
                end * direction nulls last,
                case when direction = 1 then
                    case sort when 'name' then name when 'command' then line
                        when 'schedule' then schedules_json end
                end collate "C",
                case when direction = -1 then
                    case sort when 'name' then name when 'command' then line
                        when 'schedule' then schedules_json end
                end collate "C" desc,
                pinned_first and pinned desc,
                case when as_the_panel then enabled end desc,
                case when as_the_panel then
                    case activity when 'running' then 0 when 'idle' then 1 else 3 end
                end,
                case when as_the_panel then added_at_ms end desc,
                case when as_the_panel then -number else number end
            ) as place
        from (
            select task_key from tasks where project_id = $1 and task_keys is null and numbers is null
            union all
            select distinct unnest(task_keys)
            union all
            select task_key from task_numbers
            where project_id = $1 and task_keys is null and number = any (numbers)
        ) as candidate
        join task_facts as task using (task_key)
        where project_id = $1 and (numbers is null or number = any (numbers))
          and (is_archived is null or archived = is_archived)
          and (subscriptions_json is null
              or subscriptions_json @> to_jsonb(subscription_id))
          and (states_json is null or exists (
              select from jsonb_array_elements_text(states_json)
              where case value
                  when 'failing' then failing
                  when 'active' then activity <> 'idle'
                  when 'enabled' then enabled
                  when 'disabled' then not enabled
                  else enabled and activity = value
              end
          ))
          and (pattern is null or exists (
              select from jsonb_array_elements_text(search_in_json)
              where case value
                  when 'name' then name collate "C" ilike pattern escape '!'
                  when 'command' then line collate "C" ilike pattern escape '!'
                  when 'schedule'
                      then coalesce(schedules_json::jsonb #>> '{0,0}', '') ilike pattern escape '!'
                  when 'spec' then spec_json collate "C" ilike pattern escape '!'
                  when 'number' then '%' || number || '%' = pattern
              end
          ))
          and (wanted_labels = '[]' or not exists (
              select from jsonb_array_elements_text(wanted_labels) as wanted
              where not exists (
                  select from jsonb_each_text(task.labels_json::jsonb) as label
                  where wanted.value in (label.key, label.key || '=' || label.value)
              )
          ))
        order by place limit most offset skipped
    )
    select
        task_key, task_id::text, number::bigint, handle::text, name::text, line::text,
        spec_json::text, labels_json::text, enabled, archived, pinned, held, runnable, obstacle,
        failing, revision::integer, content_digest, subscription_id::bigint, schedules_json,
        activity::text, last_state::text, added_at_ms, revised_at_ms, run_id, started_at_ms,
        finished_at_ms, page.total,
        case when with_recent_runs then recent_runs_json else '[]' end
    from page join task_facts using (task_key) order by place;
end $$;

comment on function list_tasks is
    'This function gives one page of a list of tasks. Null is no filter. A task must have every '
    'label, each KEY or KEY=VALUE, and any of the states. The pattern is for LIKE, with ! as its '
    'escape. Through a security barrier, each column that can sort would be worked out for each task.';

comment on table context_recipes is
    'Each row says where a task''s environment comes from. The first row stands for no '
    'environment.';

comment on function context_recipes_guard is
    'This guard lets a recipe be added only under an allowed env.apply or env.keep event.';

comment on function task_revisions_guard is
    'This guard checks the batch, references and digest of each new task revision, and then makes '
    'or moves the task''s head.';

comment on table tasks is
    'Each row is a task''s head, which points at its newest revision. Only the guard of '
    'task_revisions writes it.';

comment on function task_digest is 'This function computes the content digest of a task revision.';

comment on function labels_are_canonical is
    'This function says whether a text is a canonical JSON object of strings, with sorted keys '
    'and no spaces.';

comment on function args_are_canonical is
    'This function says whether a text is a canonical JSON array of strings.';

comment on function labels_as_text is
    'This function writes a task''s labels as canonical JSON text.';

create function is_cron(expression text) returns boolean
language plpgsql immutable set search_path = ql3, pg_temp as $$
declare
    fields text[] := string_to_array(btrim(regexp_replace(expression, ' +', ' ', 'g')), ' ');
    lows   integer[] := '{0,0,0,1,1,0}';
    highs  integer[] := '{59,59,23,31,12,7}';
    names  text[];
    field  text;
    term   text;
    parts  numeric[];
begin
    if expression is null then
        return null;
    elsif cardinality(fields) = 5 then
        fields := '{0}' || fields;
    elsif cardinality(fields) <> 6 then
        return expression in ('@yearly', '@monthly', '@weekly', '@daily', '@hourly');
    end if;
    for place in 1..6 loop
        field := case when place in (4, 6) then replace(fields[place], '?', '*') else fields[place] end;
        if place >= 5 and field ~ '[A-Za-z]' then
            names := case place
                when 5 then '{jan,feb,mar,apr,may,jun,jul,aug,sep,oct,nov,dec}'
                else '{sun,mon,tue,wed,thu,fri,sat}'
            end;
            for n in 1..cardinality(names) loop
                field := regexp_replace(field, names[n], (lows[place] + n - 1)::text, 'gi');
            end loop;
        end if;
        field := replace(field, '*', lows[place] || '-' || highs[place]);
        foreach term in array string_to_array(field, ',') loop
            continue when place = 4 and term = 'L' or place = 6 and term ~ '^[0-7](L|#[1-5])$';
            parts := regexp_match(term, '^([0-9]+)(?:-([0-9]+))?(?:/([0-9]+))?$');
            if parts is null or parts[1] < lows[place] or coalesce(parts[3], 1) < 1
                or coalesce(parts[2], parts[1]) not between parts[1] and highs[place]
            then
                return false;
            end if;
        end loop;
    end loop;
    return true;
end $$;

comment on function is_cron is
    'This function says whether each field of a cron expression is well formed and in range.';

create function is_timezone(zone text) returns boolean
language plpgsql stable set search_path = ql3, pg_temp as $$
begin
    if zone is null then
        return null;
    end if;
    -- The list is slow to read. AT TIME ZONE is quick, but also takes offsets and abbreviations.
    if zone ~ '^[A-Z][a-z]+(/[A-Z][A-Za-z_-]+)+$' or zone = 'UTC' then
        return now() at time zone zone is not null;
    end if;
    return zone in (select name from pg_timezone_names);
exception when invalid_parameter_value then
    return false;
end $$;

comment on function is_timezone is 'This function says whether the server knows a zone by this name.';

create function new_schedules_can_run() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    -- An expression that the task had before is not judged again: an Env step repeats them all.
    bad_expressions text[] := array(
        select expression from (
            select distinct expression from added
            where task_revision = 1 or not exists (
                select from trigger_revisions
                where task_key = added.task_key and task_revision < added.task_revision
                  and expression = added.expression offset 0
            ) offset 0
        ) as given
        where not is_cron(expression)
    );
    bad_zones text[] := array(
        select timezone from (select distinct timezone from added offset 0) as given
        where not is_timezone(timezone)
    );
begin
    perform refuse('schedule_is_cron') from added
    where expression = any (bad_expressions) and not exists (
        select from trigger_revisions
        where task_key = added.task_key and task_revision < added.task_revision
          and expression = added.expression offset 0
    );
    perform refuse('schedule_zone_is_known') from added
    where timezone = any (bad_zones) and not exists (
        select from trigger_revisions
        where task_key = added.task_key and task_revision < added.task_revision
          and timezone = added.timezone offset 0
    );
    return null;
end $$;

comment on function new_schedules_can_run is
    'This guard judges each distinct expression and zone once in a statement.';

create function new_setting_can_run() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    if not exists (
        select from setting_revisions
        where project_id = new.project_id and name = new.name and value = new.value
          and revision < new.revision
    ) then
        perform refuse(case kind when 'timezone' then 'schedule_zone_is_known' else 'schedule_is_cron' end)
        from known_settings
        where name = new.name and case kind
            when 'timezone' then not is_timezone(new.value)
            when 'schedule' then not is_cron(new.value)
        end;
    end if;
    return null;
end $$;

comment on function new_setting_can_run is
    'This guard refuses a setting that is an unknown zone or a malformed schedule.';

create function new_pull_schedule_can_run() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('schedule_is_cron') from open_batch
    where operation in ('subscription.add', 'subscription.edit')
      and new.schedule !~ '^$|^every [1-9][0-9]{0,6} (day|hour|minute|second)s?$'
      and not is_cron(new.schedule) and not exists (
          select from subscription_revisions
          where project_id = new.project_id and subscription_id = new.subscription_id
            and revision < new.revision and schedule = new.schedule
      );
    return null;
end $$;

comment on function new_pull_schedule_can_run is
    'This guard refuses a subscription''s malformed schedule. One from a panel is kept as it was.';

comment on table trigger_revisions is
    'Each row is one state of a task''s schedule, and never changes. Inserting one makes or moves '
    'the head in triggers.';

comment on column trigger_revisions.task_revision is
    'The trigger pins this revision of its task, which the same batch wrote.';

comment on function trigger_revisions_guard is
    'This guard checks that each new trigger revision has the right digest and pins a task '
    'revision of the open batch, and then makes or moves the trigger''s head.';

comment on table triggers is
    'Each row is a trigger''s head. It also holds the trigger''s next due time, so that no trigger '
    'can lack one.';

comment on column triggers.fence is
    'This number advances with each change, which voids a claim that was read before.';

comment on column triggers.due_at_ms is
    'This is the next occurrence. It is null until a scheduler has worked it out.';

comment on function triggers_update_guard is
    'This guard refuses an irregular update of a trigger''s head. It lets the cursor go back only '
    'to the present, during a correction of the clock.';

comment on function trigger_digest is
    'This function computes the content digest of a trigger revision.';

create view write_dates as
select
    now_ms as earliest_ms,
    greatest(now_ms, floor(extract(epoch from statement_timestamp()) * 1000)::bigint) + 60000
        as latest_ms
from clock;

comment on view write_dates is
    'This view has one row: the range in which this transaction''s writes can be dated. The clock '
    'is the transaction''s start, and others may have written since.';

create function write_date_ms(project_id text) returns bigint
language plpgsql stable set search_path = ql3, pg_temp as $$
begin
    return coalesce((
        select occurred_at_ms from projects as project, audit_events as event, write_dates
        where project.project_id = $1 and occurred_at_ms between earliest_ms and latest_ms
          and event.audit_key = coalesce(project.newest_audit_key, (
              select max(bound.audit_key) from role_bindings as bound where bound.project_id = $1
          ))
    ), (table clock));
end $$;

comment on function write_date_ms is
    'This function gives the date of a Project''s next write: the clock, or the date of its last '
    'write if that is later. The caller holds the Project''s row.';

create function run_actor(subject_id text)
returns table (by_task text, by_task_name text, by_run bigint, started_by text, started_by_run bigint)
language plpgsql stable security definer set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
begin
    return query
    select by_task, by_task_name, by_run, started_by, started_by_run from readable_audit_events
    where $1 like 'run/%' and audit_key = (
        select audit_key from audit_events where subject_id = $1 order by occurred_at_ms limit 1
    );
end $$;

comment on function run_actor is
    'This function gives the task, the run and the starter behind the subject of a run, to whoever '
    'may read its events.';

create view subject_events as
select *, to_timestamp(occurred_at_ms / 1000.0) as occurred_at
from (
    select subject_id, occurred_at_ms, audit_key from audit_events as event
    where not exists (select 1 from run_acts where audit_key = event.audit_key and call_key is not null)
    union all
    select asked.subject_id, event.occurred_at_ms, event.audit_key
    from audit_events as asked
    join run_acts as act on act.call_key = asked.audit_key
    join audit_events as event on event.audit_key = act.audit_key
    where asked.operation = 'ql.call'
) as filed;

comment on view subject_events is
    'This view lists the events of each subject, as attributed_events names it.';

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
from (select operation, split_part(operation, '.', 1) as word from operations) as named;

comment on view operation_kinds is
    'This view sorts the operations into the kinds by which the trail is filtered.';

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

comment on view ways_back is
    'This view lists the operations that change something, each with the operation that undoes '
    'it, or else with the kind of change that has another way back.';

create function key_of_event(event_id text) returns bigint
language plpgsql stable set search_path = ql3, pg_temp as $$
begin
    if $1 !~ '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' then
        return null;
    end if;
    return (select audit_key from audit_events as event where event.event_id = $1::uuid);
end $$;

comment on function key_of_event is
    'This function finds the audit event that a target names, and is null for any other text.';

create function task_origin(task_key bigint, revision integer) returns integer
language plpgsql stable set search_path = ql3, pg_temp as $$
declare
    reached integer := revision;
    event   record;
begin
    loop
        select operation, target into event
        from task_revisions as step join audit_events using (audit_key)
        where (step.task_key, step.revision) = ($1, reached)
          and (operation = 'task.undo' or operation like 'env.%');
        exit when not found;
        reached := case when event.operation <> 'task.undo' then reached else (
            select undone.revision from task_revisions as undone
            where undone.task_key = $1 and undone.revision < reached
              and audit_key = (select key_of_event(event.target))
        ) end - 1;
    end loop;
    return reached;
end $$;

comment on function task_origin is
    'This function gives the revision whose work a revision of a task stands for. An undo stands '
    'for the revision that it put back, and a step of the Envs for the revision before it. 0 is '
    'the time before the task.';

create function setting_origin(project_id text, name text, revision integer) returns integer
language sql stable set search_path = ql3, pg_temp as $$
    with recursive steps (reached) as (
        select $3
        union all
        select (
            select min(undone.revision) from setting_revisions as undone
            where (undone.project_id, undone.name) = ($1, $2) and undone.revision < reached
              and undone.audit_key = key_of_event(event.target)
        ) - 1
        from steps
        join setting_revisions as step on (step.project_id, step.name, step.revision) = ($1, $2, reached)
        join audit_events as event using (audit_key)
        where operation = 'setting.undo'
    )
    select min(reached) from steps;
$$;

comment on function setting_origin is 'This function does for a setting what task_origin does.';

create function change_sets_carry_out_their_undo() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    if not exists (select from current_authority where operation in ('task.undo', 'setting.undo')) then
        return new;
    end if;
    perform check_undo();
    perform refuse('undo_is_carried_out')
    from open_undo as batch
    where new.task_count <> batch.task_count
       or new.trigger_count <> (select count(*) from triggers_to_undo)
       or exists (
           select from tasks_to_undo as due
           where (name, labels_json, enabled, execution_key) is distinct from (
               select (name, labels_json, enabled, execution_key) from task_revisions
               where task_key = due.task_key and revision = due.revision
           )
       ) or exists (
           select from triggers_to_undo as due
           where (enabled, spec_json) is distinct from (
               select (enabled, spec_json) from trigger_revisions
               where task_key = due.task_key and trigger_no = due.trigger_no
                 and revision = due.revision
           )
       ) or new.setting_count <> (select count(*) from settings_to_undo) or exists (
           select name, value, secret_name from settings_to_undo
           except
           select name, value, secret_name from setting_revisions where audit_key = new.audit_key
       );
    return new;
end $$;

comment on function change_sets_carry_out_their_undo is
    'This guard lets an undo write all that its change replaced, and nothing else.';

create function undo_change_set(
    undone_event_id uuid, project_id text default null, event_id uuid default gen_random_uuid()
) returns audit_events
language plpgsql security definer set search_path = ql3, pg_temp set jit = off
set enable_seqscan = off as $$
#variable_conflict use_column
declare
    undone record;
    event  audit_events;
begin
    select project_id, undone_by into undone
    from audit_events left join ways_back using (operation)
    where event_id = $1 and project_id = coalesce($2, project_id);
    perform refuse('undo_names_a_change') where not found and $2 is null;
    event := record_decision(
        $3, coalesce(undone.undone_by, 'task.undo'), coalesce($2, undone.project_id), $1::text
    );
    if event.outcome <> 'allowed' then
        return event;
    end if;
    perform check_undo();

    insert into task_revisions
    select
        task_key, execution_key, event.audit_key, revision, recipe_key, enabled, project_id,
        task_id, name, labels_json, revision_mutation_id($3::text, task_key, 0),
        task_digest(
            project_id, task_id, name, enabled, labels_json,
            (select spec_json from execution_revisions where execution_key = task.execution_key),
            (select recipe_json from context_recipes where recipe_key = task.recipe_key)
        )
    from tasks_to_undo as task;
    insert into trigger_revisions
    select
        task_key, trigger_no, revision, task_revision, enabled, kind, expression, timezone,
        misfire_policy, spec_json, revision_mutation_id($3::text, task_key, trigger_no),
        trigger_digest(project_id, task_id, trigger_no, task_revision, enabled, spec_json)
    from triggers_to_undo;
    insert into setting_revisions
    select project_id, name, revision + 1, due.value, event.audit_key, due.secret_name
    from settings_to_undo as due join current_settings using (name)
    where project_id = event.project_id;

    perform seal_change_set($3);
    return event;
end $$;

comment on function undo_change_set is
    'This routine takes back a change set of tasks or settings, as a new and sealed change set. '
    'It returns its audit event: unless the outcome of that is allowed, nothing was undone.';

comment on table secret_custody is
    'This table has one row, which says where the secrets are kept. Whoever writes a secret takes '
    'a shared lock on it.';

comment on column secret_custody.place is
    'This is a path in Vault. It is null for a folder, which each machine may mount elsewhere.';

comment on column secret_custody.key_digests is
    'These are the digests of the proofs that present_keys has taken.';

create or replace function secret_custody_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('custody_is_authorized')
    where not exists (
        select from current_authority join operations using (operation)
        where audit_key = new.audit_key and (
            operation in ('secret.move', 'env.plan', 'setting.set')
            or revises in ('environment', 'hook', 'channel', 'source', 'retirement')
        )
    );
    -- Short of a move, only the first secret chooses.
    perform refuse('secrets_are_elsewhere', json_build_object('place', coalesce(old.place, 'a folder')))
    from current_authority where operation <> 'secret.move' and exists (table living_secrets);
    perform refuse('secrets_are_moved_by_their_owner')
    from current_authority as mover where operation = 'secret.move' and exists (
        select project_id from living_secrets
        except
        select project_id from current_bindings where subject_id = mover.subject_id and role = 'owner'
    );
    perform require_known_key() where exists (table living_secrets);
    return new;
end $$;

comment on function secret_custody_guard is
    'This guard lets the place of the secrets be chosen with the first secret. After that only an '
    'owner of every Project that has secrets may move them.';

create or replace function lagging_sequences(with_secrets boolean default true)
returns table (sequence_name text, needed bigint)
language plpgsql stable security definer set search_path = ql3, pg_temp
set plan_cache_mode = force_generic_plan as $$
begin
    return query
    select name, used from (values
        ('audit_events_audit_key_seq', (select max(audit_key) from audit_events)),
        ('context_recipes_recipe_key_seq', (select nullif(max(recipe_key), 1) from context_recipes)),
        ('execution_revisions_execution_key_seq', (select max(execution_key) from execution_revisions)),
        ('task_revisions_task_key_seq', (select max(task_key) from task_revisions)),
        ('runs_run_id_seq', (select max(run_id) from runs)),
        ('notifications_notification_id_seq', (select max(notification_id) from notifications)),
        ('pull_attempts_attempt_id_seq', (select max(attempt_id) from pull_attempts)),
        ('secret_versions', case when with_secrets then (
            select max(version_of_secret_ref(secret_ref)) from (
                select secret_ref from living_secrets union all select secret_ref from destroyed_secrets
            ) as every_secret
        ) end)
    ) as found (name, used)
    where used > coalesce(pg_sequence_last_value(name::regclass), 0);
end $$;

comment on function lagging_sequences is
    'This function lists the sequences that would give a key which is in use. Checking the '
    'secrets'' sequence takes a scan, and each other a lookup.';

create or replace view recent_failures as
select
    project_id, number as task_number, run_id, state, reason, exit_code, node, finished_at_ms,
    to_timestamp(finished_at_ms / 1000.0) as finished_at
from runs join task_numbers using (task_key)
where state in (table failed_states) and finished_at_ms > (table clock) - 86400000;

comment on view recent_failures is 'This view shows the failed runs of the last 24 hours.';

create or replace function hold_custody(place text) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
#variable_conflict use_column
begin
    perform refuse('custody_is_authorized') where not exists (select from current_authority);
    update secret_custody set place = $1, audit_key = (select audit_key from current_authority)
    where place is distinct from $1;
    perform from secret_custody for share;
    perform refuse('secrets_are_elsewhere', json_build_object('place', coalesce(place, 'a folder')))
    from secret_custody where place is distinct from $1;
    perform require_known_key();
end $$;

comment on function hold_custody is
    'This routine is called before a secret is written to a place. No move of the secrets can '
    'begin until this transaction ends.';

create or replace view own_custody with (security_barrier) as
select place from secret_custody
-- The first test follows from the last, and spares an app that reads Envs the other two.
where exists (select from allowed_operations('env.list'))
   or exists (table own_projects) or exists (select from allowed_operations());

comment on view own_custody is
    'This view shows where the secrets are kept, to a node or a subject that may do anything.';

comment on function reseed_sequences is
    'This routine moves each lagging sequence past the keys that are in use.';

comment on function refresh_statistics is
    'This routine analyzes the tables that have doubled since they were last analyzed. Autovacuum '
    'comes a minute too late.';

comment on function begin_copy is
    'This routine begins `db copy`. The guards would refuse past rows, so they are off until '
    'finish_copy. CHECKs and keys stay on.';

comment on function switch_guards is
    'This routine disables or enables the triggers of every table, for begin_copy and '
    'finish_copy.';

create or replace function finish_copy(latest_ms bigint, last_ids jsonb, renamings text[], place text)
returns void
language plpgsql set search_path = ql3, pg_temp as $$
declare
    found_fault record;
begin
    update clock_mark set latest_ms = $1;
    update secret_custody set place = $4;
    perform switch_guards('enable');
    -- Pruning may have left no row with the last id that was given.
    perform setval(pg_get_serial_sequence(key, case key
        when 'runs' then 'run_id' when 'notifications' then 'notification_id' else 'attempt_id'
    end), value::bigint)
    from jsonb_each_text(last_ids) where value::bigint > 0;
    perform reseed_sequences(), refresh_statistics();
    select * into found_fault from every_fault limit 1;
    perform refuse('copy_is_sound', to_json(found_fault)) where found;
    perform refuse('copy_is_sound', json_build_object('fault', reason, 'item', target))
    from unnest(renamings) as renaming,
        record_decision(gen_random_uuid(), 'store.copy', null, renaming)
    where outcome <> 'allowed';
end $$;

comment on function finish_copy is
    'This routine recomputes every digest and count, and audits which login each user has become.';

create trigger audit after insert on login_failures
for each row execute function audit_lock_out();

create trigger unlock after insert on password_revisions
for each row execute function new_passwords_unlock();

create trigger unlock after insert on app_revisions
for each row execute function new_app_secrets_unlock();

create trigger setup_links_guard before insert on tokens
for each row when (new.revision = 0) execute function setup_links_guard();

create trigger guard before insert on backup_schedules
for each row execute function backup_schedules_guard();

create trigger append_only before update or delete or truncate on backup_schedules
execute function refuse_change();

create trigger guard before insert or update on backups
for each row execute function backups_guard();

create trigger begins_running after insert on backups
for each row when (new.state <> 'running') execute function refuse_change('backup_begins_running');

create trigger kept before delete or truncate on backups
execute function refuse_change('backups_are_kept');

create trigger tell before update of state on backups
for each row when (new.state = 'failed') execute function backups_tell();

create trigger guard before insert on checkpoint_keys
for each row execute function checkpoint_keys_guard();

create trigger append_only before update or delete or truncate on checkpoint_keys
execute function refuse_change();

create trigger guard before insert on checkpoints
for each row execute function checkpoints_guard();

create trigger append_only before update or delete or truncate on checkpoints
execute function refuse_change();

create trigger guard before insert on checkpoint_marks
for each row execute function checkpoint_marks_guard();

create trigger append_only before update or delete or truncate on checkpoint_marks
execute function refuse_change();

create trigger guard before insert on environment_bases
for each row execute function environment_bases_guard();

create trigger append_only before update or delete or truncate on environment_bases
execute function refuse_change();

create trigger guard before insert on whole_copies
for each row execute function whole_copies_guard();

create trigger append_only before update or delete or truncate on whole_copies
execute function refuse_change();

-- A migration that adds rows disables this trigger, and enables it again.
create trigger closed before insert or update or delete or truncate on operations
execute function refuse_change('operations_come_from_migrations');

create trigger guard before insert on library_orders
for each row execute function library_orders_guard();

create trigger keeps_its_event before update of project_id, audit_key on library_orders
execute function refuse_change('library_order_is_authorized');

create trigger guard before insert on account_losses
for each row execute function account_losses_guard();

create trigger keeps_its_facts before update of
    project_id, row_id, audit_key, change, name_digest, value_digest, identity_digest, remark_digest
on account_losses execute function refuse_change('loss_keeps_its_facts');

create trigger stays_over before update of is_over on account_losses
for each row when (new.is_over < old.is_over) execute function refuse_change('loss_keeps_its_facts');

create trigger delete_guard before delete on account_losses
for each row when (not old.is_over) execute function refuse_change('loss_is_kept_until_it_is_over');

create trigger kept before truncate on account_losses
execute function refuse_change('loss_is_kept_until_it_is_over');

create trigger keeps_its_facts
before update of notification_id, task_key, run_id, detail, audit_key, queued_at_ms, facts_json
on notifications for each row when (old.state = 'queued')
execute function refuse_change('notification_keeps_its_facts');

create trigger delete_guard before delete on notifications
for each row when (old.state = 'queued')
execute function refuse_change('queued_notification_is_kept');

create trigger kept before truncate on notifications
execute function refuse_change('queued_notification_is_kept');

create trigger tell after update of state on runs
for each row when (new.state = 'succeeded') execute function runs_tell_of_recovery();

create trigger refusals_are_bounded before insert on audit_events
for each row when (new.outcome <> 'allowed' or new.operation = 'user.own_password')
execute function bound_events();

create trigger guard before insert on run_acts
for each row execute function run_acts_guard();

create trigger append_only before update or delete or truncate on run_acts
execute function refuse_change();

create trigger note_run after insert on audit_events
for each row when (new.subject_id like 'run/%') execute function note_run_act();

create trigger guard after insert on event_tasks referencing new table as added
execute function event_tasks_guard();

create trigger append_only before update or delete or truncate on event_tasks
execute function refuse_change();

create trigger note_requests after insert on runs referencing new table as added
execute function note_requested_runs();

create trigger check_pattern before insert on setting_revisions
for each row execute function check_pattern();

create trigger end_matches before update of state on runs
for each row when (new.state = 'succeeded') execute function runs_end_matches();

create trigger follower_guard after insert on runs
for each row when (new.cause = 'follow') execute function followers_guard();

create trigger start_followers after update of state on runs
for each row when (new.state = 'succeeded') execute function successes_start_followers();

create trigger note_duration after update of state on runs
for each row when (old.state = 'running' and new.state <> 'running' and new.state <> 'lost')
execute function runs_note_their_duration();

create trigger guard after insert on missed_tasks referencing new table as added
execute function missed_tasks_guard();

create trigger keeps_its_run before update of task_key, run_id, task_revision, due_at_ms on missed_tasks
execute function refuse_change('missed_task_has_missed_a_run');

create trigger note_misses after insert on runs referencing new table as added
execute function note_misses();

create trigger make_up_for_a_miss after update of started_at_ms on runs
for each row when (old.started_at_ms is null and new.started_at_ms is not null)
execute function make_up_for_a_miss();

create trigger forget_misses after update of latest_ms on clock_mark
for each row when (new.latest_ms < old.latest_ms) execute function forget_misses();

create trigger retry_guard after insert on runs
for each row when (new.cause = 'retry') execute function retries_guard();

create trigger retry_or_tell after update of state on runs
for each row when (new.finished_at_ms is not null and new.state <> 'succeeded')
execute function retry_or_tell();

create trigger tell_of_abandoned_retry after update of state on runs
for each row when (
    new.cause = 'retry' and new.state in ('cancelled', 'skipped')
    and new.reason is distinct from 'task_succeeded'
) execute function abandoned_retries_tell();

create trigger cancel_retry after update of state on runs
for each row when (new.state = 'succeeded') execute function successes_cancel_retries();

create trigger hurry_retry after insert on runs
for each row when (new.reason = 'merged') execute function merged_runs_hurry_retries();

create trigger cancel_retries after insert on change_sets
for each row when (new.task_count > 0) execute function change_sets_cancel_retries();

create trigger end_runs after insert on app_revisions
for each row when (new.revision > 1) execute function revocations_end_runs();

-- The nodes' own writes have no audit event.
create trigger wake_nodes_to_start after insert on runs referencing new table as added
execute function added_runs_wake_nodes();

create trigger wake_nodes_to_stop after update of stop_requested, state on runs
for each row when (new.stop_requested > old.stop_requested or new.state = 'lost')
execute function wake_nodes();

create trigger wake_nodes after insert on notifications
for each row execute function wake_nodes();

create trigger guard before insert on grant_revisions
for each row execute function grant_revisions_guard();

create trigger append_only before update or delete or truncate on grant_revisions
execute function refuse_change();

create trigger key_is_kept before insert on secret_revisions
for each row when (new.kind = 'grant' and new.revision > 1) execute function grant_key_guard();

create trigger append_only before update or delete or truncate on variable_asks
execute function refuse_change();

create trigger in_its_sandbox before insert on change_sets
for each row execute function change_sets_stay_in_their_sandbox();

create trigger local_source after insert on subscription_revisions
for each row when (new.url ilike 'file:%') execute function local_sources_need_a_node_admin();

create trigger guard before insert on script_runs
for each row execute function script_runs_guard();

create trigger update_guard before update on script_runs
for each row execute function script_runs_update_guard();

create trigger delete_guard before delete on script_runs
for each row execute function script_runs_delete_guard();

create trigger kept before truncate on script_runs
execute function refuse_change('script_run_is_kept_for_30_days');

create trigger note_dropping after delete on script_versions
for each row execute function note_dropped_version();

create trigger guard before insert on dropped_script_versions
for each row execute function dropped_script_versions_guard();

create trigger append_only before update or delete or truncate on dropped_script_versions
execute function refuse_change();

create trigger note_revision after insert or update or delete on script_edits
for each row execute function note_script_edit();

create trigger guard before insert on script_edit_revisions
for each row execute function script_edit_revisions_guard();

create trigger append_only before update or delete or truncate on script_edit_revisions
execute function refuse_change();

create trigger guard before insert or delete on script_versions
for each row execute function script_versions_guard();

create trigger append_only before update on script_versions
execute function refuse_change();

create trigger kept before truncate on script_versions
execute function refuse_change('only_expired_versions_go');

create trigger guard before insert or update or delete on script_edits
for each row execute function script_edits_guard();

create trigger kept before truncate on script_edits
execute function refuse_change('script_change_is_authorized');

create trigger listed_once after insert on library_revisions
for each row when (new.is_listed) execute function library_is_listed_once();

create trigger of_setting before insert on secret_revisions
for each row when (new.kind = 'setting') execute function setting_secrets_guard();

create trigger begins_unfinished after insert on pull_attempts
for each row when (new.state not in ('queued', 'running') or new.commit_id is not null)
execute function refuse_change('attempt_follows_its_states');

create trigger follows_its_states after update of state on pull_attempts
for each row when (old.state = 'queued' and new.state not in ('queued', 'cancelled'))
execute function refuse_change('attempt_follows_its_states');

create trigger keeps_its_facts
before update of attempt_id, project_id, subscription_id, node, node_login, started_at_ms, audit_key
on pull_attempts for each row when (old.finished_at_ms is null)
execute function refuse_change('attempt_keeps_its_facts');

create trigger delete_guard before delete on pull_attempts
for each row when (old.state = 'running')
execute function refuse_change('running_attempt_is_kept');

create trigger kept before truncate on pull_attempts
execute function refuse_change('running_attempt_is_kept');

create trigger tell before update of state on pull_attempts
for each row when (new.state = 'waiting') execute function pull_attempts_tell();

create trigger append_only before update or delete or truncate on pull_moves
execute function refuse_change();

create trigger retry_or_tell after update of state on pull_attempts
for each row when (new.state = 'failed') execute function retry_pull_or_tell();

create trigger tell_of_abandoned_retry after update of state on pull_attempts
for each row when (new.state = 'cancelled' and new.follows_untold_failure)
execute function abandoned_pull_retries_tell();

create trigger cancel_pull_retries after insert on change_sets
for each row when (new.subscription_count > 0) execute function cancel_pull_retries();

create trigger delete_guard before delete on summaries
for each row execute function summaries_delete_guard();

create trigger kept before update or truncate on summaries
execute function refuse_change('summary_is_sent_once');

create trigger note_the_end after insert or update of finished_at_ms on runs
for each row when (new.finished_at_ms is not null) execute function runs_note_their_end();

create trigger begin_the_count after insert on setting_revisions
for each row when (new.name = 'daily-summary' and new.value is not null)
execute function begin_the_count();

create trigger tell before insert on summaries
for each row execute function summaries_tell();

create trigger sound_sequels after insert on change_sets
for each row execute function check_sequels();

create trigger no_chain_out after insert on change_sets
for each row execute function scripts_lead_no_chain_out();

create trigger append_only before insert or update or delete or truncate on task_edits
execute function refuse_change();

create trigger no_twin before insert on change_sets
for each row execute function change_sets_add_no_twin();

create trigger runnable after insert on trigger_revisions referencing new table as added
execute function new_schedules_can_run();

create trigger runnable after insert on setting_revisions
for each row execute function new_setting_can_run();

create trigger runnable after insert on subscription_revisions
for each row execute function new_pull_schedule_can_run();

create trigger undo before insert on change_sets
for each row execute function change_sets_carry_out_their_undo();

create trigger guard before update of place, audit_key on secret_custody
for each row execute function secret_custody_guard();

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

comment on view password_changes is
    'This view says what each event that set a password did to the login.';

comment on view project_operations is
    'This view lists the operations that apply to one Project, and not to the whole store.';

comment on function check_scopes is
    'This routine refuses a comma-separated list unless it names known scopes, each once.';

comment on table subjects is 'Each row is a login that the policy knows.';

comment on column subjects.audit_key is
    'This is the event that added the subject. It is null for the first, whom nobody could add.';

comment on table projects is
    'Each row is a Project: a set of tasks with its own Envs, settings and roles. It is active or '
    'archived.';

comment on column projects.newest_audit_key is
    'Each allowed write sets this, so that a transaction with an older snapshot cannot lock the '
    'row.';

comment on table role_bindings is
    'Each row is a version of a subject''s role in a Project. The newest version of a binding is '
    'the one that counts.';

comment on function role_bindings_guard is
    'This guard checks that a binding takes the next version and is covered by an allowed event, '
    'and that the Project keeps an owner.';

comment on view current_bindings is
    'This view shows the newest binding of each subject in each Project. A revoked one has no '
    'role.';

comment on function add_first_user is 'This routine makes the login the first user of a new store.';

comment on view ownerless_projects is
    'This view lists the Projects none of whose owners is a login of this cluster, as after a '
    'restore.';

comment on table sessions is
    'Each row records the address and the browser of a user''s token, so that the user can tell '
    'their sessions apart.';

-- Whoever set a password can log in and change it, so a change from a session keeps its setter.
create view password_setters as
select distinct on (password.subject_id) password.subject_id, event.subject_id as set_by
from password_revisions as password join audit_events as event using (audit_key)
where not from_session
order by password.subject_id, revision desc;

comment on view password_setters is
    'This view shows who last set each user''s password, not counting changes from a session.';

create view lapsed_passwords as
select subject_id, set_by from password_setters as password
where subject_id in (table passwords_of_dropped_logins)
   or subject_id not in (table living_logins) or set_by not in (table living_logins)
   or set_by <> subject_id and exists (
        select from current_bindings as held
        where held.subject_id = password.subject_id and held.role is not null and not exists (
            select from current_bindings
            where project_id = held.project_id and subject_id = password.set_by and role = 'owner'
        )
    );

comment on view lapsed_passwords is
    'This view lists the passwords that open nothing: the user or the setter is no longer a '
    'login, or the user has a role in a Project that the setter does not own.';

comment on function open_session is
    'This routine opens a session for a user. The caller has checked the one-time code, and names '
    'the half-minute that it was for.';

comment on function end_session is
    'This routine ends one of the acting subject''s own sessions, by deleting its token.';

create view new_stores as
select subject_id, project_id from subjects, projects
where not exists (select from password_revisions)
  and (select count(*) from projects) = 1
  and not exists (
      select from audit_events
      where outcome = 'allowed' and operation not in (
          select operation from operations
          where is_read or permission = 'store.upkeep' or operation like 'library.%'
             or operation
                 in ('project.create', 'ledger.checkpoint', 'setting.set', 'user.own_password')
      )
  );

comment on view new_stores is
    'This view has a row while the store has its first user and Project, and nothing that a link '
    'could hand over. Any write that it does not name puts the store in use, for good.';

create function setup_stage() returns text
language sql stable security definer set search_path = ql3, pg_temp as $$
    select case
        when not exists (table projects) then 'empty'
        when exists (table new_stores) then 'new'
        else 'in_use'
    end;
$$;

comment on function setup_stage is
    'This function says whether the store is `empty`, `new` or `in_use`.';

create view store_setup as
select exists (table subjects) as has_a_user, exists (table projects) as has_a_project;

comment on view store_setup is 'This view has one row, which says how far `init` has come.';

create view visible_projects with (security_barrier) as
select project_id, status, version from projects
where project_id = any (array(table own_projects))
   or exists (select from allowed_operations('user.list'));

comment on view visible_projects is
    'This view lists the caller''s Projects. Whoever may list the users sees them all.';

create function project_exists(project_id text) returns boolean
language sql stable security definer set search_path = ql3, pg_temp as $$
    select exists (select from projects where project_id = $1);
$$;

comment on function project_exists is
    'This function says whether a Project has this id, as the reason of a refusal also would.';

create view visible_subjects with (security_barrier) as
select subject_id, kind from subjects where exists (select from allowed_operations('user.list'));

comment on view visible_subjects is 'This view shows the users and agents to whoever may list them.';

create view visible_lapsed_passwords with (security_barrier) as
select * from lapsed_passwords where exists (select from allowed_operations('user.list'));

comment on view visible_lapsed_passwords is
    'This view shows lapsed_passwords to whoever may list the users.';

create view own_bindings with (security_barrier) as
select * from current_bindings where project_id = any (array(table own_projects));

comment on view own_bindings is
    'This view shows current_bindings for the caller''s Projects.';

create view own_destroyed_secrets with (security_barrier) as
select * from destroyed_secrets where project_id = any (array(table own_projects));

comment on view own_destroyed_secrets is
    'This view shows destroyed_secrets for the caller''s Projects.';

create or replace view run_subjects as
select
    'run/' || run_id || '/' || name || ending as subject_id, project_id, run_id, node,
    node_login, lease_until_ms, box.sandbox, stop_requested
from (
    select
        run_id, task_id as name, project_id, node, node_login, lease_until_ms, sandbox, stop_requested
    from runs join tasks using (task_key) where state = 'running' and finished_at_ms is null
    union all
    select 0, audit_key::text, project_id, node, node_login, lease_until_ms, sandbox, stop_requested
    from script_runs where node is not null and finished_at_ms is null
) as run, lateral (
    select '' as ending, run.sandbox
    union all
    select '/subscription/' || subscription_id, 'subscription/' || subscription_id
    from subscription_revisions
    where project_id = run.project_id and revision = 1
      and coalesce(run.sandbox, 'project') = 'project'
) as box;

comment on view run_subjects is
    'This view shows each running run as a subject, run/ID/TASK, even if its lease has ended. A '
    'pulled script that the run starts with `task` is the subject run/ID/TASK/SANDBOX.';

create or replace view running_subjects as
select subject_id, project_id, run_id, node, node_login, sandbox
from run_subjects where lease_until_ms >= (table clock) and not stop_requested;

comment on view running_subjects is
    'This view shows the subjects of the running runs whose leases still hold, and that '
    'nobody has told to stop.';

create or replace view token_holders (
    kind, login, subject_id, project_id, revision, secret_digest, lifetime_ms
) as
select
    'app', client_id, subject_id, project_id, revision, secret_digest, token_days * 86400000::bigint
from current_apps
union all
select 'user', subject_id, subject_id, null, revision, secret_digest, 7 * 86400000::bigint
from password_revisions as password
where revision
    = (select max(revision) from password_revisions where subject_id = password.subject_id)
  and subject_id not in (select subject_id from lapsed_passwords)
union all
select 'setup', null, subject_id, null, 0, null, 3600000 from new_stores
union all
select 'run', null, subject_id, project_id, 1, null, null from running_subjects;

comment on view token_holders is
    'This view lists who may have a token now, with the revision of the secret that it depends on.';

comment on view live_tokens is
    'This view lists the tokens that work now: they have not expired, and their holder''s secret '
    'is unchanged.';

comment on view locked_logins is
    'This view lists the logins that ten recent failures have locked. A lock holds only for the '
    'address that failed.';

comment on function forget_dead_tokens is
    'This routine deletes the tokens that no longer work, except those of runs that are still '
    'running.';

create function may_try_login(kind text, login text) returns boolean
stable
-- A caller names the address, and can roll a failure back. So only a server may try any login.
return pg_has_role(session_user, 'ql3_runtime', 'member')
    or pg_has_role(session_user, 'ql3_owner', 'member')
    or not exists (
        select from unnest(array['ql3_admin', 'ql3_automation_manager', 'ql3_operator']) as job
        where pg_has_role(session_user, job, 'member')
    )
    or kind = 'app' and exists (
        select from current_apps
        join current_bindings as held using (project_id)
        join subjects as person on person.subject_id = held.subject_id and person.kind = 'user'
        join role_permissions using (role)
        where client_id = login and held.subject_id = session_user and permission = 'secret.manage'
    );

comment on function may_try_login is
    'This function says whether the login may show issue_token a secret. A person may do so only '
    'for an app whose secret she could reset anyway.';

create or replace function issue_token(
    kind text, login text, secret text, token_digest bytea,
    address text default '', expires_by_ms bigint default null
) returns setof live_tokens
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('login_is_tried_by_a_server') where may_try_login($1, $2) is not true;
    -- One attempt at a time, or many at once would all pass the limit.
    select pg_advisory_xact_lock(x'716c336c'::integer, hashtext(login));
    select refuse('login_is_not_locked') from locked_logins
    where kind = $1 and login = $2 and address = coalesce($5, '');
    select forget_dead_tokens();
    delete from login_failures where ctid = any (array(
        select ctid from login_failures where failed_at_ms < (table clock) - 600000
        for update skip locked
    ));
    insert into login_failures
    select kind, login, coalesce($5, ''), now_ms from token_holders, clock
    where kind = $1 and login = $2 and secret_digest is distinct from secret_digest($3);
    insert into tokens
    select $4, subject_id, revision, now_ms, least(now_ms + lifetime_ms, expires_by_ms)
    from token_holders as holder, clock
    where kind = $1 and login = $2 and secret_digest = secret_digest($3) and not exists (
        select from tokens where token_digest = $4 and subject_id = holder.subject_id
    );
    select token.* from live_tokens as token join token_holders as holder using (kind, subject_id)
    where token_digest = $4 and kind = $1 and login = $2 and secret_digest = secret_digest($3);
$$;

comment on function issue_token is
    'This routine issues a token for an app''s client id or a user''s name. It takes the secret '
    'itself, so that a digest from a dump is of no use. A wrong one gives no row and no error, so '
    'that the failure is kept. To ask again for a token that is alive writes nothing.';

create function live_token(token text) returns live_tokens
language plpgsql stable set search_path = ql3, pg_temp set plan_cache_mode = force_generic_plan as $$
declare
    sought bytea := secret_digest(token);
    holder text := (select subject_id from tokens where token_digest = sought);
    alive live_tokens;
begin
    if holder like 'app/%' then
        select * into alive from live_tokens where kind = 'app' and token_digest = sought;
    elsif holder like 'run/%' then
        select * into alive from live_tokens where kind = 'run' and token_digest = sought;
    else
        select * into alive from live_tokens where kind = 'user' and token_digest = sought;
        if not found then
            select * into alive from live_tokens where kind = 'setup' and token_digest = sought;
        end if;
    end if;
    return alive;
end $$;

comment on function live_token is
    'This function gives the token''s row of live_tokens, or nulls. Each view of a request asks '
    'it, and a plan for one kind of token starts much sooner than one for all.';

create or replace function present_token(token text) returns live_tokens
language plpgsql security definer set search_path = ql3, pg_temp as $$
declare
    presented live_tokens := live_token(token);
begin
    perform refuse('token_is_alive') where presented.subject_id is null;
    perform set_config('ql3.token', token, true);
    return presented;
end $$;

comment on function present_token is
    'This routine makes the rest of this transaction act as the token''s holder.';

comment on function note_token_read is
    'This routine audits the presented token''s first reading of a version of the Envs.';

comment on table cluster_legacy_env_migration_plans is
    'Each row is a plan to migrate Envs, with digests, counts and one SecretRef. Inserting one '
    'audits it.';

comment on table local_legacy_env_migration_plans is
    'This table holds the Env plans that `db copy` brought from a SQLite store.';

comment on function env_plan_digest is
    'This function computes the digest of an Env plan, in hex, from its JSON.';

comment on view item_heads is
    'This view shows the current revision of each task (as trigger number 0) and of each trigger.';

comment on view env_plans is
    'This view shows each frozen plan with its state: planned, applied, rolled_back or completed.';

comment on function begin_env_custody is
    'This routine audits the taking in of a panel''s Envs that need no plan, because none is '
    'active or there is no task.';

create or replace view task_key_ranges with (security_barrier) as
select project_id, min(task_key) as first_task_key, max(task_key) as last_task_key
from tasks where project_id = any (array(table own_projects)) group by project_id;

comment on view task_key_ranges is
    'This view shows the range of each Project''s task keys, so that a caller can work in bounded '
    'chunks.';

comment on function begin_env_step is
    'This routine opens env.apply, env.rollback or env.complete, and returns its event. A replay '
    'returns none.';

comment on function begin_export is
    'This routine asks the policy for project.export, and audits the answer.';

comment on table legacy_adoptions is
    'Each row is a published batch, and decides whether a call is a replay.';

comment on column legacy_adoptions.awaits_envs is
    'If this is true, the batch''s tasks are held until the Envs are migrated.';

comment on column legacy_adoptions.publication_digest is
    'This digest covers the ledger row and every content digest of its batch.';

comment on function publication_digest is
    'This function computes an adoption''s digest from its ledger row and the digests of its '
    'tasks and triggers.';

comment on view adoption_ledger is
    'This view shows each published adoption, with its reviewer, its counts and its digests in '
    'hex.';

create or replace view task_provenance with (security_barrier) as
select
    task.task_key, task.project_id, task.task_id, ledger.mutation_id as batch_id,
    origin.row_ordinal, origin.legacy_id, origin.legacy_created_at,
    encode(origin.source_digest, 'hex') as source_digest, origin.disposition,
    origin.subscription_id
from tasks as task
join legacy_adoption_tasks as origin using (task_key)
join legacy_adoptions as ledger using (audit_key)
where task.project_id = any (array(table own_projects));

comment on view task_provenance is
    'This view shows the panel row and the batch that each adopted task came from.';

create or replace view trigger_provenance with (security_barrier) as
select
    origin.task_key, first.trigger_no, origin.project_id,
    origin.task_id || ':cron:' || first.trigger_no as trigger_id, origin.batch_id,
    origin.row_ordinal, origin.legacy_id, origin.legacy_created_at, origin.source_digest,
    first.timezone,
    case first.trigger_no
        when 1 then 'schedule' else 'extra_schedules[' || first.trigger_no - 2 || ']'
    end as source_field
from task_provenance as origin
join trigger_revisions as first on first.task_key = origin.task_key and first.task_revision = 1;

comment on view trigger_provenance is
    'This view shows the panel row that each adopted trigger came from. The trigger''s number '
    'says which of the row''s schedules it was.';

create view own_batches with (security_barrier) as
select * from adoption_ledger
where project_id = any (array(select project_id from allowed_operations('ledger.read')));

comment on view own_batches is
    'This view shows adoption_ledger for the Projects whose ledger the acting subject may read.';

comment on function check_batch_size is
    'This routine refuses a batch that would pass the ledger''s limits, before the work is done.';

comment on function check_decision is
    'This routine checks that a signed decision may create anything. Its life is judged as of when '
    'the work began.';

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

comment on view backup_state is
    'This view has one row: the schedule, the newest backup of any kind (made_at_ms) and of this '
    'schedule (kept_at_ms), how this schedule''s last attempt ended, and whether one is running.';

create or replace function begin_backup(event_id uuid) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'store.backup', null, null);
    insert into backups (audit_key, state, started_at_ms)
    select audit_key, 'running', occurred_at_ms from audit_events
    where event_id = $1 and outcome = 'allowed';
    select * from audit_events where event_id = $1;
$$;

comment on function begin_backup is
    'This routine asks the policy for store.backup, audits the answer, and begins a backup by hand.';

create function claim_backup(event_id uuid, after_key bigint) returns setof bigint
language sql security definer set search_path = ql3, pg_temp as $$
    select pg_advisory_xact_lock(x'716c3362'::integer, 0);
    update backups set state = 'failed', error = 'backup_was_cut_off' from clock
    where state = 'running' and revision is not null
      and now_ms not between lease_until_ms - 120000 and lease_until_ms;
    select record_decision($1, 'backup.make', null, null) from backup_state
    where schedule is not null and newest_key = after_key and lease_until_ms is null;
    insert into backups (audit_key, revision, state, started_at_ms, lease_until_ms)
    select audit_key, revision, 'running', occurred_at_ms, occurred_at_ms + 60000
    from audit_events, backup_state where event_id = $1 and outcome = 'allowed'
    returning audit_key;
$$;

comment on function claim_backup is
    'This routine begins a scheduled backup for a node, unless another has begun one since '
    'after_key or is still at one. An ended lease is a failure.';

create function report_backup(audit_key bigint, state text, error text, left_out integer)
returns void
language sql security definer set search_path = ql3, pg_temp as $$
    update backups
    set state = $2, error = $3, left_out = $4,
        lease_until_ms = case when revision is not null then now_ms + 60000 end
    from clock, audit_events as event
    where backups.audit_key = $1 and backups.state = 'running'
      and event.audit_key = $1 and event.subject_id = subject_for(event.operation);
$$;

comment on function report_backup is
    'This routine ends a backup, or with the state `running` renews its lease. It does nothing to '
    'one that has ended, or that is another subject''s.';

create function may_read_checkpoints() returns boolean
language sql stable security definer set search_path = ql3, pg_temp as $$
    select acts_as_a_node() or pg_has_role(session_user, 'ql3_owner', 'member')
        or exists (select from allowed_operations('ledger.read'));
$$;

comment on function may_read_checkpoints is
    'This function says whether the caller is a node, owns the schema, or has a role in a Project.';

create view readable_checkpoints with (security_barrier) as
select * from checkpoints where (select may_read_checkpoints());

comment on view readable_checkpoints is 'This view shows the checkpoints to whoever may read them.';

create view checkpoint_standings with (security_barrier) as
select
    key_id, checkpoint_no, digest, has_news,
    -- The difference either way, since a clock that was ahead must not stop the next one.
    has_news and coalesce(abs(now_ms - made_at_ms) >= 86400000, true) as is_due
from (
    select
        known.key_id, coalesce(checkpoint_no, 0) as checkpoint_no, digest, made_at_ms,
        digest is null or gaps_json <> '[]'
            or newest.audit_key < (select max(audit_key) from audit_events) as has_news
    from checkpoint_keys as known
    left join checkpoints as newest on newest.key_id = known.key_id
        and checkpoint_no = (select max(checkpoint_no) from checkpoints where key_id = known.key_id)
) as chain, clock
where (select may_read_checkpoints());

comment on view checkpoint_standings is
    'This view shows each key''s newest checkpoint, whether anything has happened since, and '
    'whether the daily one is due.';

create view checkpoint_history as
select
    key_id, checkpoint_no, digest, subject_id as made_by, made_at_ms,
    to_timestamp(made_at_ms / 1000.0) as made_at, accepts_loss, audit_key, event_id
from checkpoints left join audit_events using (audit_key);

comment on view checkpoint_history is
    'This view shows each checkpoint, with who made it and when. Only `verify` can check a digest.';

create function begin_checkpoint(event_id uuid, operation text, proof bytea) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('checkpoint_is_authorized') where $2 not in (table checkpoint_operations);
    select proven_key(proof) where $2 <> 'ledger.accept_loss';
    select record_decision(event_id, $2, null, encode(sha256(proof), 'hex'));
$$;

comment on function begin_checkpoint is
    'This routine asks the policy for a checkpoint, and audits the answer. It locks nothing.';

create function put_checkpoint_marks(
    proof bytea, audit_key bigint, first_key bigint, last_key bigint, marks text
) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('marks_come_with_their_checkpoint') from proven_key(proof) as proven
    where not exists (select from checkpoints where audit_key = $2 and key_id = proven.key_id);
    insert into checkpoint_marks values ($2, $3, $4, $5);
$$;

comment on function put_checkpoint_marks is 'This routine keeps the marks of one window.';

create function end_of_window(proof bytea, first_key bigint, last_key bigint) returns bigint
language sql stable security definer set search_path = ql3, pg_temp set enable_sort = off as $$
    select proven_key(proof);
    select coalesce((
        select audit_key from audit_events where audit_key between first_key and last_key
        order by audit_key offset 1999 limit 1
    ), last_key);
$$;

comment on function end_of_window is
    'This function returns the key at which the first 2,000 events of a span end.';

create function gaps_among_events(proof bytea, from_key bigint, to_key bigint)
returns table (first_key bigint, last_key bigint)
language sql stable security definer set search_path = ql3, pg_temp as $$
    select proven_key(proof);
    select key_before + 1, audit_key - 1
    from (
        select audit_key, lag(audit_key, 1, greatest(from_key, 1) - 1) over (order by audit_key) as key_before
        from (
            select audit_key from audit_events where audit_key between greatest(from_key, 1) and to_key
            union all select to_key + 1
        ) as present
    ) as paired
    where audit_key > key_before + 1 order by audit_key;
$$;

comment on function gaps_among_events is
    'This function lists the keys of a span that no committed event has, as ranges.';

create view covered_rows_of_users (audit_key, source, since, who, whom, fields) as
select
    audit_key, 'audit_events', 1, subject_id,
    case when is_about_a_user then target end,
    json_build_array(
        event_id, operation, project_id, case when not is_about_a_user then target end,
        outcome, reason, project_version, binding_version, occurred_at_ms
    )
from (
    select *, substr(operation, 1, 5) = 'user.' or operation in ('role.grant', 'role.revoke')
        as is_about_a_user
    from audit_events
) as event
union all
select coalesce(audit_key, 0), 'subjects', 1, subject_id, null, json_build_array(kind)
from subjects
union all
select audit_key, 'role_bindings', 1, subject_id, null, json_build_array(project_id, version, state, role)
from role_bindings
union all
select audit_key, 'password_revisions', 1, subject_id, null, json_build_array(
    revision, stretching, hex(secret_digest), hex(second_factor), length(second_factor),
    from_session::int
)
from password_revisions;

comment on view covered_rows_of_users is
    'This view lists the covered rows that name users. The names stand apart from the other '
    'fields, since `db copy` changes them.';

comment on table environments is
    'Each row is one version of a Project''s Envs, as a reference to an encrypted secret. A run '
    'gets the newest.';

comment on column environments.secret_ref is
    'This names the encrypted secret. It is null after a rollback to no environment.';

comment on column environments.recipe_key is
    'A new task gets this recipe. It names the Envs as they came from the panel, and is 1 until '
    'those are migrated.';

comment on view current_environments is
    'This view shows each Project''s newest environment, at position 0 while it has none.';

create or replace function begin_environment_change(
    event_id uuid, project_id text, operation text, target text default null
) returns audit_events
language plpgsql security definer set search_path = ql3, pg_temp as $$
#variable_conflict use_column
begin
    -- Taking in a panel's Envs, and the steps of a plan, have routines of their own.
    perform refuse('environment_is_authorized')
    where operation <> 'env.read' and operation not in (
        select operation from operations
        where revises = 'environment' and batch_kind is null and operation <> 'env.keep'
    );
    return record_decision(event_id, operation, project_id, target);
end $$;

comment on function begin_environment_change is
    'This routine audits a change to the environment, which locks the Project, or a reading of its '
    'values.';

create or replace view environment_history as
select
    project_id, position, secret_ref, operation, subject_id,
    min(occurred_at_ms) over (partition by project_id order by position desc) as occurred_at_ms,
    event_id, target
from environments join audit_events using (audit_key, project_id);

comment on view environment_history is
    'This view shows every version of each Project''s Envs, with the audit event that added it. '
    'It holds no value.';

create view own_environments with (security_barrier) as
select
    entry.*, exists (select from destroyed_secrets where secret_ref = entry.secret_ref) as is_pruned
from environment_history as entry where project_id = any (array(table own_projects));

comment on view own_environments is
    'This view shows environment_history for the acting user''s Projects, and whether each '
    'version''s secret was destroyed.';

create view needed_bases as
select base.project_id, entry.secret_ref, base.secret_ref as base_ref
from environments as base, lateral (
    select (
        select secret_ref from environments
        where project_id = link.project_id and position = link.position
    ) as secret_ref
    from environment_bases as link
    where project_id = base.project_id and base_position = base.position offset 0
) as entry
where not exists (select from destroyed_secrets where secret_ref = entry.secret_ref offset 0)
  and not exists (select from whole_copies where secret_ref = entry.secret_ref offset 0);

comment on view needed_bases is
    'This view lists each living version that cannot be read without its base.';

comment on view store_identity is
    'This view gives the name of the store''s default folder of secrets. A dump keeps it.';

comment on function secret_ref is
    'This function builds the canonical SecretRef of one version of a Project''s secret.';

create or replace view secret_history as
select
    project_id, kind, name, revision, secret_ref, operation,
    subject_id as created_by, occurred_at_ms as created_at_ms
from secret_revisions join attributed_events using (audit_key, project_id);

comment on view secret_history is
    'This view shows every row of secret_revisions, with who made it and when. It holds no value.';

comment on view current_secrets is
    'This view shows the current revision of each kept secret that is not removed.';

create or replace function begin_secret_change(event_id uuid, project_id text, operation text, target text)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('secret_revision_is_authorized')
    where operation not like 'hook.%' and operation not like 'grant.%'
      and operation not like 'retirement.%'
      and operation
          not in ('env.rotate', 'channel.set', 'channel.remove', 'source.set', 'source.keep');
    select record_decision(event_id, operation, project_id, target);
$$;

comment on function begin_secret_change is
    'This routine audits a change or a reading. Call put_secret next, for each secret that '
    'changes.';

create or replace view prunable_secrets as
select
    entry.project_id, entry.position, entry.secret_ref, successor.replaced_at_ms,
    entry.position + 20 > (
        select max(position) from environments where project_id = entry.project_id
    ) as is_among_newest,
    (
        select max((
            select max(depth) from environment_bases
            where project_id = base.project_id and base_position = base.position
        ))
        from environments as base where base.secret_ref = entry.secret_ref
    ) as depth_of_dependants
from environments as entry, lateral (
    -- Each offset keeps the planner to lookups, also while a young table has no statistics.
    select (
        select occurred_at_ms from audit_events where audit_key = later.audit_key
    ) as replaced_at_ms
    from environments as later
    where project_id = entry.project_id and position = entry.position + 1 offset 0
) as successor
where not exists (select from destroyed_secrets where secret_ref = entry.secret_ref offset 0)
  and entry.position = (
      select max(position + 0) from environments where secret_ref = entry.secret_ref
  )
  -- What a rollback would go back to.
  and entry.secret_ref <> all (array(
      select base.secret_ref
      from env_plans as plan join environments as base
          on base.project_id = plan.project_id and base.position = plan.base_position
      where plan.state = 'applied' and base.secret_ref is not null
  ))
  and entry.secret_ref <> all (array(
      select secret_ref from runs where finished_at_ms is null and secret_ref is not null
  ));

comment on view prunable_secrets is
    'This view lists the versions that may go, each at its last place in the line. One that '
    'nothing follows is the newest. Hooks, and the secret of a plan that was never applied, are in '
    'no line, and so stay. A base goes only once it is out of needed_bases.';

comment on view any_secret is 'This view has a row if the store has ever kept a secret.';

create view own_secrets with (security_barrier) as
select * from secret_history where project_id = any (array(table own_projects));

comment on view own_secrets is 'This view shows secret_history for the acting user''s Projects.';

create or replace view living_secrets as
select project_id, secret_ref from environments where secret_ref is not null
union select project_id, secret_ref from secret_revisions where secret_ref is not null
union select project_id, secret_ref from env_plans
union select project_id, copy_ref from whole_copies as copy
    where not exists (select from destroyed_secrets where secret_ref = copy.secret_ref)
except select project_id, secret_ref from destroyed_secrets;

comment on view living_secrets is
    'This view lists each secret that the store refers to and has not destroyed.';

create or replace view current_authority as
select audit_key, event_id, operation, project_id, subject_id, target
from (
    -- The time too, since a restored dump holds another cluster's transaction ids.
    select * from audit_events
    where transaction_id = pg_current_xact_id_if_assigned()
      and occurred_at_ms between (table clock) and (select latest_ms from write_dates)
      and operation not in (select operation from operations where is_read)
    order by audit_key desc limit 1
) as newest
where outcome = 'allowed';

comment on view current_authority is
    'This view shows this transaction''s newest audit event that is not a read, if that event was '
    'allowed.';

create view libraries_to_install as
select
    project_id, kind, package, package || usual.version as name, true as is_supplied, true as is_usual
from projects, usual_libraries as usual
where comes = 'always' and not exists (
    select from listed_packages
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

comment on view libraries_to_install is
    'This view lists what an installation brings. A version on the list outranks the image''s.';

create function finish_library_order(audit_key bigint, error text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    delete from library_orders where audit_key = $1 and $2 is null;
    update library_orders set attempts = attempts + 1, tried_at_ms = now_ms, error = $2
    from clock where audit_key = $1;
$$;

comment on function finish_library_order is
    'This routine records a node''s attempt at an order, which has worked if the error is null.';

create function note_missing_library(run_id bigint, node text, kind text, package text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    update runs set missing_kind = $3, missing_library = $4
    where run_id = $1 and node = $2 and node_login = session_user and state = 'running';
$$;

comment on function note_missing_library is
    'This routine notes the library for which a run is about to fail. It does nothing unless the '
    'run is still this node''s.';

create view current_env_change as
select
    audit_key, project_id, subject_id like 'run/%' or subject_id like 'app/%' as is_by_a_program,
    (
        select started_at_ms from run_acts join runs using (run_id)
        where run_acts.audit_key = event.audit_key
    ) as run_started_at_ms
from current_authority as event join environments using (audit_key, project_id);

comment on view current_env_change is
    'This view has a row once the current audit event has appended a version of the Envs.';

create function note_account_change(
    version current_env_change, row_id bigint, change text, name_digest text, value_digest text,
    identity_digest text, remark_digest text, created_at_ms bigint
) returns void
language plpgsql set search_path = ql3, pg_temp as $$
#variable_conflict use_column
begin
    -- A new row replaces the likeliest lost one of its variable, unless they are known to differ.
    -- A row that was there already replaces only one that is known to be the same account.
    update account_losses set is_over = true
    where (project_id, row_id, audit_key) = (
        select project_id, row_id, audit_key from account_losses
        where project_id = version.project_id and name_digest = $4 and not is_over
          and $3 in ('added', 'enabled', 'edited') and (
              row_id = $2 or value_digest = $5
              or coalesce(identity_digest = $6, $3 = 'added' and coalesce(remark_digest = $7, true))
          )
        order by
            row_id = $2 desc, value_digest = $5 desc, identity_digest = $6 desc nulls last,
            remark_digest = $7 desc nulls last, audit_key desc, row_id
        limit 1
    );
    -- Whatever a person does to the row shows that she knows.
    update account_losses set is_over = true
    where project_id = version.project_id and row_id = $2
      and (not version.is_by_a_program or $3 in ('added', 'enabled'));
    insert into account_losses
    select version.project_id, $2, version.audit_key, $3, $4, $5, $6, $7
    where version.is_by_a_program and $3 in ('disabled', 'removed')
      -- A script may keep a note in a variable for as long as it runs.
      and ($3 = 'removed' and $8 >= version.run_started_at_ms) is not true
      and not exists (
          select from account_losses
          where project_id = version.project_id and row_id = $2 and not is_over
      );
end $$;

comment on function note_account_change is
    'This routine takes one row''s change: added, enabled, edited (while enabled), disabled, '
    'removed or other.';

create function note_account_changes(changes_json jsonb) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
declare
    version current_env_change;
begin
    select * into version from current_env_change;
    perform refuse('loss_is_a_programs_change') where not found;
    perform note_account_change(
        version, (value ->> 0)::bigint, value ->> 1, value ->> 2, value ->> 3, value ->> 4,
        value ->> 5, (value ->> 6)::bigint
    )
    from jsonb_array_elements(changes_json) with ordinality
    -- The losses come first, so that the same version may replace them.
    order by value ->> 1 not in ('disabled', 'removed'), ordinality;
    delete from account_losses as loss
    where project_id = version.project_id and is_over and not exists (
        select from notifications
        where project_id = loss.project_id and state = 'queued' and audit_key = told_key
    );
end $$;

comment on function note_account_changes is
    'This routine follows append_environment. For each changed row it takes an array: the id, the '
    'change, the four digests, and when the row was created.';

create function dismiss_lost_accounts(event_id uuid, project_id text, target text, row_ids_json jsonb)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'env.dismiss', project_id, target);
    update account_losses set is_over = true
    where project_id = (select project_id from current_authority)
      and row_id in (select value::bigint from jsonb_array_elements(row_ids_json));
    select * from audit_events where event_id = $1;
$$;

comment on function dismiss_lost_accounts is
    'This routine ends the losses of these rows, and leaves the Envs as they are.';

comment on view channels is
    'This view lists each Project''s notification channels, with a reference to each one''s '
    'secret address.';

create function queue_facts(project_id text, kind text, detail text, facts_json jsonb) returns void
language sql set search_path = ql3, pg_temp as $$
    insert into notifications (project_id, channel, kind, detail, facts_json, queued_at_ms, due_at_ms)
    select project_id, channel, $2, left($3, 255), $4::text, now_ms, now_ms
    from channels, clock where $1 is null or project_id = $1;
$$;

comment on function queue_facts is
    'This routine is queue_notice for news whose words need more than one value.';

comment on view stalled_projects is
    'This view lists the Projects in which a run has been ready to start for more than 30 '
    'seconds.';

-- SQLite has neither of the next two, since its secrets are in the store itself.
create function note_secrets(machine text, failure text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('notification_error_is_a_code') where failure !~ '^[a-z0-9_]{1,40}$';
    delete from alerts where topic = 'secrets_out_of_reach' and subject = machine and $2 is null;
    with raised as (
        insert into alerts
        select distinct 'secrets_out_of_reach', project_id, machine from channels
        where failure is not null
        order by 2
        on conflict do nothing
        returning *
    )
    select count(queue_facts(
        project_id, topic, failure || ' on ' || subject,
        jsonb_build_object('error', failure, 'machine', subject)
    )::text) from raised;
$$;

comment on function note_secrets is
    'This routine tells, once while it lasts, that a machine cannot read the secrets. A null '
    'failure says that it can.';

create view channel_secrets as
select secret_ref from channels;

comment on view channel_secrets is
    'This view lists a reference to each channel''s address, which a node reads ahead of an '
    'outage of Vault.';

comment on function send_message is
    'This routine queues a text of the caller''s own for each channel.';

comment on function begin_channel_test is
    'This routine queues a test notification, which the caller may claim, or else a node sends.';

comment on view next_notifications is
    'This view shows the next notification for each channel that nobody is sending to. A task''s '
    'notifications keep their order.';

create function finish_notification(
    notification_id bigint, claim text, error text, sent_parts text default null
) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    update notifications
    set claim = null, error = $3, tried_at_ms = now_ms, sent_parts = coalesce($4, sent_parts),
        -- Each pause is four times the one before.
        due_at_ms = now_ms + (first_pause_ms << 2 * (attempts - 1))
    from clock, outbox_limits
    where notification_id = $1 and claim = $2
      and $3 is not null and attempts < most_attempts and kind <> 'test'
      -- Those who got it would get it again.
      and $3 <> 'partly_delivered';
    update notifications
    set state = case when $3 is null then 'sent' else 'given_up' end, claim = null, error = $3,
        tried_at_ms = now_ms, due_at_ms = now_ms + kept_ms, title = null, content = null,
        sent_parts = null
    from clock, outbox_limits
    where notification_id = $1 and claim = $2;
$$;

comment on function finish_notification is
    'This routine records an attempt to send, which succeeded if the error is null. It does '
    'nothing unless the claim still holds.';

create function claim_message_of_run(run_id bigint, node text, claim text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    update notifications set claim = $3, attempts = 1, due_at_ms = now_ms + lease_ms
    from clock, outbox_limits
    where attempts = 0 and notification_id = (
        select min(notification_id) from (
            select min(notification_id) as notification_id from notifications
            where state = 'queued' and kind = 'message' and detail like 'run/' || $1 || '/%'
              and (exists (
                  select from runs
                  where runs.run_id = $1 and runs.node = $2 and node_login = session_user
              ) or exists (
                  select from script_runs as run
                  where run.node = $2 and node_login = session_user
                    and detail || '/' like 'run/0/' || run.audit_key || '/%'
              ))
            group by channel having max(attempts) = 0
        ) as untried
    );
$$;

comment on function claim_message_of_run is
    'This routine claims the next message of the caller''s own run that nobody has tried, for '
    '`task run` to send. One that has failed holds up the rest for its channel.';

create view due_acts as
select
    event.audit_key, run.run_id, run.task_key, run.task_revision, run.audit_key as request_key,
    case when parent.audit_key is null then run.audit_key else parent.origin_key end as origin_key
from audit_events as event
join runs as run on run.run_id = substring(event.subject_id from '^run/([0-9]{1,18})/')::bigint
left join run_acts as parent on parent.audit_key = run.audit_key;

comment on view due_acts is
    'This view shows the row of run_acts that an event with a run as its subject must have.';

create or replace function locked_projects() returns setof text
language sql security definer set search_path = ql3, pg_temp as $$
    select queue_for_projects(array(select project_id::text from projects));
    select project_id from projects
    where project_id <> all (array(select project_id from projects for share skip locked));
$$;

comment on function locked_projects is
    'This function lists the Projects whose rows another transaction has locked for a write.';

create or replace view clock_fault as
select
    latest_ms, latest_ms - now_ms as behind_ms,
    to_timestamp(latest_ms / 1000.0) as latest
from clock_mark, clock
where latest_ms > now_ms + 5000;

comment on view clock_fault is
    'This view has a row while the clock is behind a time that it has already shown.';

comment on view clock_correction is
    'This view has a row while a correction of the clock is being made.';

comment on function note_clock_step is
    'This routine records that a node saw the clock jump. It does nothing while the clock is '
    'behind the mark.';

create view own_clock_fault with (security_barrier) as
select * from clock_fault where exists (table own_projects);

comment on view own_clock_fault is 'This view shows clock_fault to a user who has a Project.';

create view dashboard_runs with (security_barrier) as
select
    project_id, task_key, run_id, state, state = 'succeeded' as has_succeeded, started_at_ms,
    finished_at_ms,
    case when finished_at_ms < started_at_ms then 0 else finished_at_ms - started_at_ms end
        as duration_ms
from runs join tasks using (task_key)
where state in (select state from run_states where kind <> 'unfinished')
  and project_id = any (array(select project_id from allowed_operations('dashboard.read')));

comment on view dashboard_runs is
    'This view shows the runs that are active, or that have succeeded or failed.';

create view runs_just_matched as
select run_id, task_key, project_id, task_id
from runs join tasks using (task_key), clock
where reason = 'output_matched' and finished_at_ms = now_ms;

comment on view runs_just_matched is
    'This view lists the runs that end at this moment with matching lines. A notification may '
    'carry the lines of no other.';

create view run_durations as
select
    run_id, task_key, started_at_ms, finished_at_ms, lease_until_ms, stop_requested, duration_ms,
    case
        -- Retention leaves the newest 20, and no more are read however long the run lasts. As a
        -- comparison of rows, it keeps the planner from walking the primary key instead.
        when (
            select count(*) from (
                select reason from runs
                where (task_key, run_id) > (run.task_key, run.run_id) and task_key <= run.task_key
                order by task_key desc, run_id desc limit 20
            ) as later where reason = 'task_still_running'
        ) >= 3 then 'task_hangs'
        when duration_ms > 600000 and duration_ms > (
            select 3 * longest_ms from task_durations where task_key = run.task_key
        ) then 'task_overdue'
    end as sign
from (
    select
        run_id, task_key, started_at_ms, finished_at_ms, lease_until_ms, stop_requested,
        coalesce(finished_at_ms, (table clock)) - greatest(
            started_at_ms, (select stepped_at_ms from clock_mark where stepped_at_ms <= (table clock))
        ) as duration_ms
    from runs where started_at_ms is not null
) as run;

comment on view run_durations is
    'This view shows how long each run has taken, and the sign that it hangs, if there is one. '
    'Time before a step of the clock does not count.';

create view hanging_runs as
select
    run_id, task_key, started_at_ms, stop_requested, duration_ms, sign,
    to_timestamp(started_at_ms / 1000.0) as started_at
from run_durations
where finished_at_ms is null and lease_until_ms >= (table clock) and sign is not null;

comment on view hanging_runs is
    'This view lists the runs that hang now. One whose lease has ended is abandoned, and not here.';

create view projects_with_missed_runs_to_tell as
select project_id
from (
    select project_id, max(noted_at_ms) as last_ms
    from missed_tasks join tasks using (task_key) where not is_told group by project_id
) as untold
where last_ms <= (select now_ms - pause_ms from clock, missed_run_limits)
  and not exists (
      select from triggers join tasks using (task_key)
      where due_at_ms < last_ms and project_id = untold.project_id offset 0
  );

comment on view projects_with_missed_runs_to_tell is
    'This view lists the Projects whose missed runs are all known. A downtime is settled in many '
    'transactions, on any node, so until then some trigger is still overdue.';

create function dismiss_missed_tasks(event_id uuid, project_id text, target text, task_keys bigint[])
returns audit_events
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    select record_decision(event_id, 'task.dismiss', project_id, target);
    delete from missed_tasks using current_authority join tasks using (project_id)
    where missed_tasks.task_key = tasks.task_key and tasks.task_key = any (task_keys);
    select * from audit_events where event_id = $1;
$$;

comment on function dismiss_missed_tasks is
    'This routine forgets that these tasks have missed a run.';

create or replace function known_runs(run_ids_json jsonb) returns table (run_id bigint)
language sql stable security definer set search_path = ql3, pg_temp as $$
    select run_id from runs
    where run_id = any (array(select jsonb_array_elements(run_ids_json)::bigint))
      and (select project_id from tasks where task_key = runs.task_key) in (table own_projects);
$$;

comment on function known_runs is
    'This function says which of these runs the caller''s Projects still have, to keep their logs.';

comment on view lease is
    'This view has one row: when a lease taken now would end. A node that does not renew its '
    'lease in time is taken for dead.';

create or replace view scheduler_pulse as
select
    now_ms,
    (select sum(newest_audit_key) from projects) + corrections as edits,
    -- No counter shows a change to the schema, so readiness is also checked every five minutes.
    (select max(position) from schema_migrations) + now_ms / 300000 as schema_changes,
    -- By the statistics of a fresh adoption the index is empty, so min() would read all of it.
    (
        select due_at_ms from triggers where due_at_ms is not null order by due_at_ms limit 1
    ) as due_at_ms,
    exists (
        select from runs
        where finished_at_ms is null and (
            state = 'queued' and coalesce(delayed_until_ms, 0) <= now_ms or lease_until_ms < now_ms
        )
    ) as has_queue,
    (
        select min(coalesce(delayed_until_ms, admitted_at_ms)) from runs
        where finished_at_ms is null and state = 'queued'
    ) as waiting_since_ms,
    exists (table clock_fault) as clock_went_back,
    exists (
        select from runs
        -- The test for null saves working out the time again for each run of a long queue.
        where finished_at_ms is null and lease_until_ms is not null
          and lease_until_ms < now_ms + 5000
    ) as has_ending_lease
from clock, clock_mark;

comment on view scheduler_pulse is 'This view has one row, with all that an idle scheduler reads.';

create or replace function stop_run(event_id uuid, project_id text, run_id bigint) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'run.stop', project_id, run_id::text);
    select require_own_tasks(array[task_key]), note_tasks(event_id, array[task_key])
    from runs where run_id = $3;
    update runs
    set stop_requested = true, state = case state when 'queued' then 'cancelled' else state end,
        reason = case state when 'queued' then 'stopped' end,
        finished_at_ms = case state when 'queued' then now_ms end,
        lease_until_ms = case when state <> 'queued' then lease_until_ms end
    from current_authority join tasks using (project_id), clock
    where run_id = $3 and runs.task_key = tasks.task_key;
    select * from audit_events where event_id = stop_run.event_id;
$$;

comment on function stop_run is
    'This routine cancels a queued run. A running one is flagged, for its node to act on.';

create or replace function stop_tasks(event_id uuid, project_id text, target text, task_keys bigint[])
returns audit_events
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    select record_decision(event_id, 'task.stop', project_id, target);
    select require_own_tasks(task_keys);
    select note_tasks(event_id, task_keys);
    update runs
    set stop_requested = true, state = case state when 'queued' then 'cancelled' else state end,
        reason = case state when 'queued' then 'stopped' end,
        finished_at_ms = case state when 'queued' then now_ms end,
        lease_until_ms = case when state <> 'queued' then lease_until_ms end
    from current_authority join tasks using (project_id), clock
    where finished_at_ms is null and runs.task_key = tasks.task_key
      and tasks.task_key = any (task_keys);
    select * from audit_events where event_id = stop_tasks.event_id;
$$;

comment on function stop_tasks is
    'This routine cancels the queued runs of these tasks, and flags the running ones for their '
    'nodes to stop.';

create or replace view living_schedulers as
select
    node, serving_since_ms, joined_at_ms, seen_at_ms, troubles,
    to_timestamp(serving_since_ms / 1000.0) as serving_since,
    to_timestamp(joined_at_ms / 1000.0) as joined_at,
    to_timestamp(seen_at_ms / 1000.0) as seen_at
from schedulers where seen_at_ms >= (table clock) - 15000;

comment on view living_schedulers is
    'This view lists the schedulers that were seen lately. Each calls join_schedulers every five '
    'seconds.';

create view own_schedulers with (security_barrier) as
select * from living_schedulers
where exists (table own_projects) or exists (select from allowed_operations('metrics.read'));

comment on view own_schedulers is
    'This view shows the living schedulers to a user who has a Project, or to whoever may read '
    'metrics.';

create view waiting_retries as
select run_id, task_key from runs where state = 'queued' and node is null and cause = 'retry';

comment on view waiting_retries is
    'This view lists the retries that have not started. A task has one at most.';

create view failures_being_retried as
select after_run_id as run_id from runs where finished_at_ms is null and cause = 'retry';

comment on view failures_being_retried is
    'This view lists the failures whose retry has not ended. They are kept, as they may yet be told.';

create function hurry_retry(task_key bigint) returns void
language sql set search_path = ql3, pg_temp as $$
    update runs set delayed_until_ms = (table clock)
    where run_id = (select run_id from waiting_retries where task_key = $1)
      and state = 'queued' and delayed_until_ms > (table clock);
$$;

comment on function hurry_retry is 'This routine ends the delay of a task''s waiting retry.';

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
where origin.subject_id not like 'run/%';

comment on view open_requests is
    'This view lists the unfinished runs and queued pulls, with the user or app behind each.';

create view revoked_requests as
select run_id, attempt_id from open_requests as request join operations as asked using (operation)
where not exists (
    select 1 from current_bindings join role_permissions using (role)
    where project_id = request.project_id and subject_id = request.subject_id
      and permission = asked.permission and subject_id in (table living_logins)
) and not exists (
    select 1 from current_apps
    where subject_id = request.subject_id and asked.scope = any (string_to_array(scopes, ','))
);

comment on view revoked_requests is
    'This view lists the open requests that their user or app may no longer make.';

create view revoked_runs as
select run_id from revoked_requests where run_id is not null;

comment on view revoked_runs is
    'This view lists the runs among revoked_requests.';

create or replace view runs_alive as
select task_key, lease_until_ms < now_ms as is_in_doubt from runs, clock
where state = 'running' and finished_at_ms is null
union all
select task_key, true from runs, clock where may_live_until_ms between now_ms and now_ms + 30000
union all
-- After a step that time says nothing, so a lost run gets the whole minute that its node may need.
select task_key, true from clock, clock_mark, runs as lost
-- A step back shows at once, before any node has noted it.
where (now_ms between stepped_at_ms and stepped_at_ms + 60000 or latest_ms > now_ms + 5000)
  and may_live_until_ms is not null
  and not exists (
      select from runs
      where task_key = lost.task_key and run_id > lost.run_id and started_at_ms is not null
  );

comment on view runs_alive is
    'This view lists the runs whose processes may exist. Once its lease has ended, a run is in '
    'doubt.';

create or replace function count_runs(project_id text, from_ms bigint, until_ms bigint)
returns table (succeeded bigint, failed bigint)
language sql stable security definer set search_path = ql3, pg_temp set jit = off as $$
    select
        count(*) filter (where state = 'succeeded'),
        count(*) filter (where state in (table failed_states))
    from runs
    where finished_at_ms >= from_ms and finished_at_ms < until_ms and task_key in (
        select task_key from tasks where project_id = $1 and $1 = any (array(table own_projects))
    );
$$;

comment on function count_runs is
    'This function counts the runs that succeeded and that failed in a span of time, in one of '
    'the acting user''s Projects.';

create view first_project as
select project_id from role_bindings order by audit_key limit 1;

comment on view first_project is
    'This view has one row: the Project that was created first. Its admins answer for the node.';

create view node_admins as
select subject_id from current_bindings join first_project using (project_id)
where (role, 'secret.manage') in (select * from role_permissions);

comment on view node_admins is 'This view lists who may let code out of a Project''s sandbox.';

create view subscription_places as
with parts as (
    select
        project_id, subscription_id, revision, audit_key, url, branch,
        kind is not distinct from 'file' as is_file,
        substring(path from '([^/:.]*)/[^/]*$') as owner, substring(path from '[^/]*$') as name
    from subscription_revisions,
        rtrim(case when url like '%/%' then url else replace(url, ':', '/') end, '/') as path
    where url is not null and coalesce(branch, '') not like '%..%'
),
claims as materialized (
    select
        project_id, subscription_id, revision, audit_key, url, is_file,
        case when is_file then 'raw_' || owner || '_' || name else concat_ws(
            '_', owner, regexp_replace(name, '(.)[.][^.]*$', '\1'), nullif(branch, '')
        ) end as panel_place,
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
    from parts
)
select
    project_id, subscription_id, revision, audit_key, is_file, panel_place,
    case when is_file and exists (
        select from claims as other
        where project_id = claim.project_id and panel_place = claim.panel_place
          and subscription_id <> claim.subscription_id and url <> claim.url
          and (audit_key, subscription_id) < (claim.since_key, claim.subscription_id)
    ) and not exists (
        -- One that has pulled under the panel's name, as every one did in 0.2.0, keeps it.
        select from subscription_scripts join pulls using (project_id, subscription_id)
        where project_id = claim.project_id and subscription_id = claim.subscription_id
          and script = panel_place and pull_no = last_pull_no and pulls.audit_key > since_key
    ) then 'raw_' || subscription_id || substr(panel_place, 4) else panel_place end as place,
    not exists (
        select from subscription_revisions
        where project_id = claim.project_id and subscription_id = claim.subscription_id
          and revision > claim.revision
    ) as is_newest
from claims as claim;

comment on view subscription_places is
    'This view gives the folder or the single file, among the scripts, of each revision of each '
    'subscription. The name is made from the URL as the panel makes it. A single file whose name '
    'another URL had first gets its subscription''s id as well.';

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

comment on view sandbox_places is
    'This view gives each place its sandbox. A folder has that of the first subscription that had '
    'it, which brings along the sandbox of its own first folder. That stays so when it moves or '
    'is removed, since files may stay. A single file goes to the first subscription that still '
    'has it.';

create view subscription_sandboxes with (security_barrier) as
select project_id, subscription_id, sandbox, place
from subscription_heads
join subscription_places using (project_id, subscription_id, revision)
join sandbox_places using (project_id, place)
where project_id = any ((select projects_with_readable_grants())::text[]);

comment on view subscription_sandboxes is
    'This view gives each subscription its sandbox. Two that pull into one folder share it.';

create view sandboxed_projects as
select project_id from projects
where project_id not in (select project_id from first_project)
  and (project_id, 'project') not in (select project_id, holder from trusted_holders);

comment on view sandboxed_projects is
    'This view lists the Projects whose own tasks run in a sandbox.';

create view sandbox_overview with (security_barrier) as
select *, exists (
    select from pull_attempts
    where project_id = box.project_id and 'subscription/' || subscription_id = box.sandbox
      and finished_at_ms is null and state = 'running'
) as is_being_pulled,
(project_id, sandbox) in (select project_id, holder from trusted_holders) as is_trusted
from sandbox_places as box
where project_id = any ((select projects_with_readable_grants())::text[]);

comment on view sandbox_overview is
    'This view lists the places of each Project''s sandboxes, and how each stands.';

create view project_sandboxes with (security_barrier) as
select
    project_id, project_id in (select project_id from sandboxed_projects) as is_sandboxed,
    (select project_id from first_project) as first_project_id,
    (
        select secret_ref from current_secrets
        where project_id = project.project_id and kind = 'grant'
    ) as key_ref,
    (select secret_ref from current_environments where project_id = project.project_id) as envs_ref,
    project_id in (select project_id from channels) as has_a_channel
from projects as project
where project_id = any ((select projects_with_readable_grants())::text[]);

comment on view project_sandboxes is
    'This view tells a node how to shut in each Project''s scripts, and which secret has the key '
    'of its grants.';

create view narrow_subjects as
select subject_id, project_id, sandbox as holder from run_subjects where sandbox <> 'project'
union all
select subject_id, project_id, 'app/' || client_id from current_apps as app
where exists (
    select 1 from grant_revisions
    where project_id = app.project_id and holder = 'app/' || app.client_id
);

comment on view narrow_subjects is
    'This view lists the runs and apps that see only the variables of one holder of grants.';

create view own_holder with (security_barrier) as
select holder from narrow_subjects where subject_id = (select acting_subject());

comment on view own_holder is
    'This view has a row if the acting subject sees only the variables of one holder of grants, '
    'and names that holder.';

create view writing_sandbox as
select audit_key, operation, sandbox
from current_authority join run_subjects using (subject_id) where sandbox <> 'project';

comment on view writing_sandbox is
    'This view has a row if the newest write is a sandboxed script''s, with its sandbox.';

create function require_a_node_admin() returns void
language sql set search_path = ql3, pg_temp as $$
    select refuse('only_a_node_admin_lets_code_out')
    from current_authority join sandboxed_projects using (project_id)
    where subject_id not in (table node_admins);
$$;

comment on function require_a_node_admin is
    'This routine refuses an allowed event in a sandboxed Project, unless its subject is an admin '
    'of the first Project too. It guards what runs, or reads, with the node''s own rights.';

create view expired_script_runs as
select project_id, audit_key
from script_runs join audit_events using (audit_key, project_id), clock, script_limits
where occurred_at_ms < now_ms - kept_ms and lease_until_ms < now_ms - kept_ms;

comment on view expired_script_runs is
    'This view lists the runs of scripts that ended, or were lost, over 30 days ago.';

create view script_run_places as
select run.audit_key, subscription_id, place
from script_runs as run join subscription_places using (project_id)
where substr(path || '/', 1, length(place) + 1) = place || '/';

comment on view script_run_places is
    'This view lists the subscriptions'' folders and single files in which the script of each run '
    'lies.';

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
        select sandbox_of(task_key, revision) from tasks
        where task_key = run.task_key and project_id = run.project_id
    ),
    (select 'project' from sandboxed_projects where project_id = run.project_id)
) as sandbox
from script_runs as run;

comment on view script_run_sandboxes is
    'This view gives each run of a script the sandbox that a task of that script would run in now, '
    'or null.';

create view script_run_overview with (security_barrier) as
select
    audit_key as id, 0 as run_id, project_id, path, sandbox, node, stop_requested,
    run.reason, exit_code,
    case when state = 'running' and lease_until_ms < now_ms then 'lost' else state end as state,
    subject_id as started_by, started_at_ms as admitted_at_ms, started_at_ms, finished_at_ms
from script_runs as run join audit_events using (audit_key, project_id), clock
where project_id = any ((select projects_with_readable_scripts())::text[]);

comment on view script_run_overview is
    'This view shows the runs of scripts. One whose lease has ended is lost.';

create view revoked_script_runs as
select audit_key from script_runs join audit_events as event using (audit_key, project_id)
where finished_at_ms is null and not exists (
    select 1 from current_bindings join role_permissions using (role)
    where project_id = event.project_id and subject_id = event.subject_id
      and permission = 'code.write' and subject_id in (table living_logins)
);

comment on view revoked_script_runs is
    'This view lists the unfinished runs of scripts whose starter may no longer write code.';

create function begin_script_run(
    event_id uuid, project_id text, target text, path text, task_key bigint
) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'script.run', project_id, target);
    delete from script_runs where audit_key in (
        select expired.audit_key
        from expired_script_runs as expired join current_authority using (project_id)
    );
    insert into script_runs (audit_key, project_id, path, task_key, started_at_ms, lease_until_ms)
    select audit_key, project_id, $4, $5, now_ms, lease_until_ms
    from current_authority, clock, lease;
    select * from audit_events where event_id = $1;
$$;

comment on function begin_script_run is
    'This routine audits a run of a script, which a node then claims.';

create function claim_script_run(id bigint, node text) returns void
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    update script_runs
    set node = $2, node_login = session_user,
        sandbox = (select sandbox from script_run_sandboxes where audit_key = $1)
    where audit_key = $1 and node is null and finished_at_ms is null and (
        works_for_every_project()
        or session_user = (select subject_id from audit_events where audit_key = $1)
    );
$$;

comment on function claim_script_run is
    'This routine gives a run of a script to the first node that asks. A person is a node only '
    'for what she has started.';

create function renew_script_run(node text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    -- DROP ROLE fires no trigger, so the end of the starter's login is noticed here.
    update script_runs
    set lease_until_ms = (table lease),
        stop_requested = stop_requested or audit_key in (table revoked_script_runs)
    where node = $1 and node_login = session_user and finished_at_ms is null;
$$;

comment on function renew_script_run is
    'This routine extends the lease of the run of a script that this login''s node holds. It flags '
    'the run to stop if its starter is no longer a login.';

create function finish_script_run(node text, state text, reason text, exit_code integer)
returns void
language sql security definer set search_path = ql3, pg_temp as $$
    update script_runs set state = $2, reason = $3, exit_code = $4, finished_at_ms = (table clock)
    where node = $1 and node_login = session_user and finished_at_ms is null;
$$;

comment on function finish_script_run is
    'This routine records the ending of the run of a script that this login''s node holds.';

create function stop_script_run(event_id uuid, project_id text, target text, id bigint)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'script.stop', project_id, target);
    update script_runs set stop_requested = true
    where audit_key = $4 and finished_at_ms is null
      and project_id = (select project_id from current_authority);
    select * from audit_events where event_id = $1;
$$;

comment on function stop_script_run is 'This routine flags a run of a script, for its node to stop.';

create view script_faults (fault, item) as
with every_version as not materialized (
    select project_id, path, version, origin from script_versions
    union all
    select project_id, path, version, origin from dropped_script_versions
)
-- As in expired_script_versions, at the time of the dropping. An event is dated a moment before
-- its statements read the clock, so an hour is taken off the time that a version is kept.
select 'script_version_dropped_early', coalesce(written.event_id::text, gone.project_id)
from dropped_script_versions as gone
left join audit_events as written on written.audit_key = gone.audit_key
left join audit_events as dropping on dropping.audit_key = gone.dropping_key
where (
    dropping.operation in ('script.write', 'script.replace', 'script.keep')
    and written.occurred_at_ms < dropping.occurred_at_ms
        - (select kept_ms - 3600000 from script_limits)
    and (
        select case origin when 'run' then most_run_versions else most_versions end from script_limits
    ) <= (select count(*) from (
        select from every_version
        where project_id = gone.project_id and path = gone.path and version > gone.version
          and (origin = 'run') = (gone.origin = 'run')
        order by version limit (select most_versions from script_limits)
    ) as newer)
) is not true
union all
select 'script_edit_differs', project_id
from script_edits as edit
where state in ('kept', 'outdated') and not exists (
    select from script_versions
    where digest = edit.digest and project_id = edit.project_id and path = edit.path
)
union all
select 'script_edit_differs', project_id
from script_edits as edit
full join (
    select distinct on (project_id, path) * from script_edit_revisions
    order by project_id, path, revision desc
) as newest using (project_id, path)
where (edit.subscription_id, edit.state, edit.digest, edit.upstream)
    is distinct from (newest.subscription_id, newest.state, newest.digest, newest.upstream);

comment on view script_faults is
    'This view is a part of store_faults. A monitor reads that view, so no item names a script.';

create view script_authority as
select * from current_authority
where operation in ('script.write', 'script.replace', 'script.keep');

comment on view script_authority is
    'This view shows the current authority, if it is to change scripts.';

create view expired_script_versions as
select project_id, path, version, digest from script_versions as kept
where (select occurred_at_ms from audit_events where audit_key = kept.audit_key)
    < (select now_ms - kept_ms from clock, script_limits)
and (
    select case origin when 'run' then most_run_versions else most_versions end from script_limits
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

comment on view expired_script_versions is
    'This view lists the versions that need not be kept: those that are over 30 days old, and '
    'not among a script''s newest 50, or its newest 3 that were written during runs. Both texts '
    'of a kept edit stay.';

create view leaving_script_versions as
select * from expired_script_versions
where (project_id, path) in (
    select project_id, path from script_versions
    where audit_key = (select audit_key from script_authority)
);

comment on view leaving_script_versions is
    'This view lists the expired versions of the scripts that are being changed.';

create view spent_script_texts with (security_barrier) as
select distinct project_id, digest from leaving_script_versions as leaving
where digest is not null and not exists (
    select 1 from script_versions
    where digest = leaving.digest and project_id = leaving.project_id
      and (path, version) not in (select path, version from leaving_script_versions)
);

comment on view spent_script_texts is
    'This view lists the texts that no version needs once finish_script_change is called.';

create view script_claims with (security_barrier) as
select * from (
    select project_id, subscription_id, path, digest, false as is_folder
    from subscription_heads join pulled_files using (project_id, subscription_id)
    union all
    select project_id, subscription_id, place, null, not is_file
    from subscription_heads as head
    join subscription_places using (project_id, subscription_id, revision)
    where not exists (
        select 1 from pulls
        where project_id = head.project_id and subscription_id = head.subscription_id
    )
) as claim
where project_id = any ((select projects_with_readable_scripts())::text[]);

comment on view script_claims is
    'This view lists the paths that subscriptions write: the files that each has pulled, or '
    'before its first pull its whole place.';

create view living_script_edits as
select edit.*, occurred_at_ms as changed_at_ms
from script_edits as edit
join audit_events using (audit_key, project_id)
where (project_id, subscription_id) in (select project_id, subscription_id from subscription_heads)
  and (state <> 'replaced' or occurred_at_ms > (select now_ms - news_ms from clock, script_limits));

comment on view living_script_edits is
    'This view shows the edits of the subscriptions that are not removed. One that a pull '
    'replaced is shown for 7 days.';

create view readable_script_edits with (security_barrier) as
select * from living_script_edits
where project_id = any ((select projects_with_readable_scripts())::text[]);

comment on view readable_script_edits is
    'This view shows living_script_edits to whoever may read the scripts.';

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

comment on view script_news is
    'This view lists what the current change has to tell. A file that changed during a run is '
    'told unless that also happened in the last week.';

comment on function record_file_change is
    'This routine audits a change to a file. The caller changes the file, if that is allowed, and '
    'then commits.';

create function revise_libraries(event_id uuid, project_id text, operation text, libraries jsonb)
returns void
language sql set search_path = ql3, pg_temp as $$
    select record_decision(event_id, operation, project_id, null);
    insert into library_revisions
    select
        $2, asked.kind, asked.name,
        (
            select count(*) + 1 from library_revisions
            where project_id = $2 and kind = asked.kind and name = asked.name
        ),
        $3 = 'library.add', audit_key
    from current_authority, (
        select distinct value ->> 0 as kind, value ->> 1 as name from jsonb_array_elements(libraries)
    ) as asked;
$$;

comment on function revise_libraries is
    'This routine writes one event, and a revision of each of these names under it.';

create or replace function begin_library_install(event_id uuid, project_id text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'library.install', project_id, null);
    select require_a_node_admin();
    delete from library_orders where project_id = (select project_id from current_authority);
    select * from audit_events where event_id = $1;
$$;

comment on function begin_library_install is
    'This routine audits an installation, which runs other people''s code. It takes the place of '
    'one that was ordered.';

comment on view projects_with_extra is
    'This view lists the Projects whose extra.sh a node runs when it starts, with the Envs for '
    'it.';

create function check_url(url text) returns void
language sql set search_path = ql3, pg_temp as $$
    select refuse('console_url_is_plain') where url collate "C"
        !~ '^https?://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:[1-9][0-9]{0,4})?(/[A-Za-z0-9._~%/-]*)?$';
$$;

comment on function check_url is
    'This routine refuses all but http or https, a host, a port and a plain path. It goes into '
    'every notification and into the setting''s history, so it has no place for a login or a token.';

create or replace view current_settings as
select
    project.project_id, known.name, known.kind, coalesce(own.value, known.default_value) as value,
    own.value is not null as is_set, coalesce(own.revision, 0) as revision, known.meaning,
    own.secret_name
from projects as project
cross join known_settings as known
left join lateral (
    select * from setting_revisions
    where project_id = project.project_id and name = known.name order by revision desc limit 1
) as own on true;

comment on view current_settings is
    'This view has a row for each Project and setting, at revision 0 while it has never been set.';

comment on view project_timezones is
    'This view gives each Project''s time zone: its setting, else the zone that its first schedule '
    'began with, else the panel''s default.';

create view own_settings with (security_barrier) as
select * from current_settings where project_id = any (array(table own_projects));

comment on view own_settings is 'This view shows current_settings for the acting user''s Projects.';

comment on view batches is
    'This view shows each allowed audit event that opened a batch, and whether the batch is '
    'sealed.';

comment on view open_batch is
    'This view shows the one batch that takes this transaction''s rows, if any.';

create function request_pulls(
    event_id uuid, project_id text, operation text, subscription_ids bigint[]
) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('change_fits_its_operation')
    where operation not in ('subscription.start', 'subscription.stop');
    select record_decision(event_id, operation, project_id, (
        select string_agg(id::text, ', ') from unnest(subscription_ids[:10]) as id
    ) || case
        when cardinality(subscription_ids) > 10 then ' (+' || cardinality(subscription_ids) - 10 || ')'
        else ''
    end);
    insert into pull_attempts (project_id, subscription_id, state, audit_key)
    select project_id, subscription_id, 'queued', current_authority.audit_key
    from current_authority join subscription_heads using (project_id)
    where operation = 'subscription.start' and subscription_id = any (subscription_ids)
    on conflict do nothing;
    update pull_attempts set retry_at_ms = null
    where state = 'queued' and subscription_id = any (subscription_ids)
      and project_id
          = (select project_id from current_authority where operation = 'subscription.start');
    update pull_attempts
    set stop_requested = true, state = case state when 'queued' then 'cancelled' else state end,
        finished_at_ms = case state when 'queued' then (table clock) end
    where finished_at_ms is null and subscription_id = any (subscription_ids)
      and project_id
          = (select project_id from current_authority where operation = 'subscription.stop');
    select * from audit_events where event_id = $1;
$$;

comment on function request_pulls is
    'This routine queues an attempt for any `serve` on subscription.start, and ends the live ones '
    'on subscription.stop.';

create or replace function finish_pull(node text, state text, commit_id text, error text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('pull_is_ended_by_its_node') from pull_attempts
    where node = $1 and state = 'running'
    having bool_and(node_login is distinct from session_user and not (
        ($2, $3, $4) is not distinct from ('failed', null, 'pull_was_cut_off')
        and may_pull(project_id)
    ));
    update pull_attempts as attempt
    set state = $2, commit_id = $3, error = $4, finished_at_ms = (table clock), pull_no = (
        select max(pull_no) from pulls
        where project_id = attempt.project_id and subscription_id = attempt.subscription_id
          and $2 in ('pulled', 'unchanged', 'waiting')
    )
    where node = $1 and state = 'running' and (
        node_login = session_user
        or ($2, $3, $4) is not distinct from ('failed', null, 'pull_was_cut_off')
            and may_pull(project_id)
    );
$$;

comment on function finish_pull is
    'This routine ends a node''s attempt to pull. Another login that finds the node dead can only '
    'end it as cut off, and only if it may pull in that Project itself.';

comment on view open_pull is 'This view shows the pull of the open change set, if it has one.';

create or replace function pull_changes_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off set enable_seqscan = off as $$
declare
    pull open_pull;
begin
    select * into pull from open_pull;
    perform refuse('write_is_in_open_batch') from added
    where audit_key is distinct from pull.audit_key;
    -- Only a script that has gone loses its task, and only one that is there gets one.
    perform refuse('pull_change_fits_its_script') from added
    where case change
        when 'move' then not exists (select from pull_moves where audit_key = pull.audit_key)
        else (change = 'archive') = exists (
            select from subscription_scripts
            where project_id = pull.project_id and subscription_id = pull.subscription_id
              and script = added.script and last_pull_no = pull.pull_no
            offset 0
        ) or change <> 'add' and script is distinct from (
            select script from task_scripts
            where project_id = pull.project_id and task_id = added.task_id
        ) and not exists (
            select from pull_moves
            where audit_key = pull.audit_key and new_path = added.script offset 0
        ) and not exists (
            select from pull_moves where audit_key = pull.audit_key and is_folder
        )
    end;
    return null;
end $$;

comment on function pull_changes_guard is
    'This guard checks that each change belongs to the open pull, and that a task is archived '
    'only if its script has gone.';

create or replace function add_pulled_tasks(pull open_pull) returns void
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    newest current_environments;
begin
    select * into newest from current_environments where project_id = pull.project_id;
    with wanted as materialized (
        select
            nextval('execution_revisions_execution_key_seq') as execution_key, task_id, script,
            concat(
                '{"accountList":null,"accountVariable":null,"afterHook":null,"args":[],',
                '"beforeHook":null,"command":', json_text(script), ',"kind":"direct",',
                '"logName":null,"mode":"plain","overlap":"skip","timeoutMs":null,"workDir":null}'
            ) as spec_json
        from pull_changes where audit_key = pull.audit_key and change = 'add' order by script
    ),
    executions as (
        insert into execution_revisions (
            execution_key, kind, command, args_json, mode, overlap, spec_json
        )
        select execution_key, 'direct', script, '[]', 'plain', 'skip', spec_json from wanted
    )
    insert into task_revisions
    select
        task_key, execution_key, pull.audit_key, 1, newest.recipe_key, true, pull.project_id,
        task_id, name, '{}', revision_mutation_id(pull.mutation_id::text, task_key, 0),
        task_digest(pull.project_id, task_id, name, true, '{}', spec_json, newest.recipe_json)
    from (select nextval('task_revisions_task_key_seq') as task_key, * from wanted) as keyed,
    lateral (
        select name from subscription_scripts
        where project_id = pull.project_id and subscription_id = pull.subscription_id
          and script = keyed.script
        offset 0
    ) as listed;
end $$;

comment on function add_pulled_tasks is
    'This routine writes the tasks that a pull plans to add.';

create or replace function reconcile_pull(
    attempt_id bigint, commit_id text, folder text, content_digest bytea,
    scripts_json jsonb, files_json jsonb
) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
declare
    pull  open_pull;
    usual text;
begin
    insert into pulls
    select
        project_id, subscription_id,
        (
            select count(*) + 1 from pulls
            where project_id = attempt.project_id and subscription_id = attempt.subscription_id
        ),
        $2, $3, $4, jsonb_array_length(scripts_json),
        coalesce((select audit_key from open_batch), 0)
    from pull_attempts as attempt, clock
    where attempt_id = $1 and state = 'running' and lease_until_ms >= now_ms
      and node_login = session_user;
    perform refuse('pull_holds_its_lease') where not found;
    select * into pull from open_pull;

    -- As in the panel, those that name no schedule share one.
    select coalesce(default_schedule, floor(random() * 59) || ' ' || floor(random() * 23) || ' * * *')
    into usual from pull_rules
    where project_id = pull.project_id and subscription_id = pull.subscription_id;
    insert into subscription_scripts
    select
        pull.project_id, pull.subscription_id, value ->> 0, value ->> 1, value ->> 2,
        case value ->> 3 when '' then usual else value ->> 3 end, pull.pull_no,
        (value ->> 3 = '') is true
    from jsonb_array_elements(scripts_json)
    on conflict (project_id, subscription_id, script) do update
    set task_id = excluded.task_id, name = excluded.name, schedule = excluded.schedule,
        last_pull_no = excluded.last_pull_no, is_default = excluded.is_default;
    insert into pulled_files
    select pull.project_id, pull.subscription_id, value ->> 0, value ->> 1, pull.audit_key
    from jsonb_array_elements(files_json)
    on conflict do nothing;
    perform refuse('path_stays_among_the_scripts') from jsonb_array_elements(scripts_json)
    where value ->> 0 not in (select value ->> 0 from jsonb_array_elements(files_json));

    perform find_moves(pull, scripts_json);
    insert into pull_changes
    select pull.audit_key, task_id, change, script, schedule_from from changes_due;
    perform add_pulled_tasks(pull);
    insert into subscription_tasks
    select task_key, pull.subscription_id, script, pull.audit_key
    from pull_changes as due, lateral (
        select task_key from tasks join task_subscriptions using (task_key, project_id)
        where project_id = pull.project_id and task_id = due.task_id and subscription_id is null
        offset 0
    ) as task
    where audit_key = pull.audit_key and change <> 'move';
    perform put_task(task_id, revision, name, enabled, labels_json, spec_json, '[]')
    from tasks_to_move;
    insert into trigger_revisions
    select
        task_key, 1, revision, task_revision, enabled, 'cron', expression, timezone, misfire_policy,
        spec_json, revision_mutation_id(pull.mutation_id::text, task_key, 1),
        trigger_digest(project_id, task_id, 1, task_revision, enabled, spec_json)
    from triggers_to_schedule;
    insert into trigger_revisions
    select
        task_key, trigger_no, revision, task_revision, enabled, kind, expression, timezone,
        misfire_policy, spec_json, revision_mutation_id(pull.mutation_id::text, task_key, trigger_no),
        trigger_digest(project_id, task_id, trigger_no, task_revision, enabled, spec_json)
    from triggers_to_repin;
    perform change_task_states(change, array_agg(task_key))
    from pull_changes join tasks using (task_id)
    where audit_key = pull.audit_key and project_id = pull.project_id
      and change in ('archive', 'restore')
    group by change;
end $$;

comment on function reconcile_pull is
    'This routine brings a subscription''s tasks in line with a pull, in the open change set. A '
    'file is [path, digest]. A script is [path, task id, name, schedule], and then, if git takes '
    'it for a renamed one, the old path and their likeness in percent. The schedule is empty if '
    'the script names none, and null if it cannot be read.';

create view pull_retry_rules as
select
    project_id, subscription_id,
    (
        select value::integer from current_settings
        where project_id = head.project_id and name = 'pull-retries'
    ) as retries,
    (
        select value::bigint from current_settings
        where project_id = head.project_id and name = 'retry-delay'
    ) as delay_ms
from subscription_heads as head join projects using (project_id)
where enabled and status = 'active';

comment on view pull_retry_rules is
    'This view lists the subscriptions whose pulls may be retried, how often, and how soon at first.';

create view due_pull_retries as
select attempt_id, try_no + 1 as try_no, finished_at_ms + (delay_ms << try_no - 1) as retry_at_ms
from pull_attempts join pull_retry_rules using (project_id, subscription_id)
where error in (table passing_pull_errors) and try_no <= retries and not stop_requested;

comment on view due_pull_retries is
    'This view shows the retry that each failed attempt calls for. Each pause is twice the one '
    'before.';

create function tell_of_failed_pull(project_id text, subscription_id bigint) returns void
language sql set search_path = ql3, pg_temp as $$
    select queue_facts(
        $1, 'pull_failed', caption || ': ' || error,
        jsonb_build_object('subscription', caption, 'error', error)
    )
    from last_attempts, subscription_caption($1, $2) as caption
    where project_id = $1 and subscription_id = $2 and state = 'failed';
$$;

comment on function tell_of_failed_pull is
    'This routine tells of a subscription''s last attempt, which failed.';

comment on view task_subscriptions is
    'This view gives each task its subscription, or null. An adopted task has the one that the '
    'panel gave it.';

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
from pull join subscription_scripts using (project_id, subscription_id)
where last_pull_no = pull_no and schedule is not null;

comment on view schedules_due is
    'This view shows the schedule that each script of the open pull calls for, if it can be read.';

create view triggers_to_schedule as
select *, concat(
    '{"expression":', json_text(expression), ',"kind":"cron","misfirePolicy":',
    json_text(misfire_policy), ',"timezone":', json_text(timezone), '}'
) as spec_json
from (
    select
        project_id, task_id, task.task_key, coalesce(before.revision, 0) + 1 as revision,
        task.revision as task_revision, schedule_from <> 'none' as enabled,
        case schedule_from when 'none' then before.expression else (
            select schedule from subscription_scripts
            where project_id = pull.project_id and subscription_id = pull.subscription_id
              and script = planned.script
        ) end as expression,
        coalesce(before.misfire_policy, 'skip') as misfire_policy,
        coalesce(before.timezone, (
            select timezone from project_timezones
            where project_id = (select project_id from open_pull)
        )) as timezone
    from open_pull as pull join pull_changes as planned using (audit_key)
    cross join lateral (
        select task_key, revision from tasks
        where project_id = pull.project_id and task_id = planned.task_id offset 0
    ) as task
    left join lateral (
        select * from trigger_revisions
        where task_key = task.task_key and trigger_no = 1 and task_revision = task.revision - 1
        offset 0
    ) as before on true
    where schedule_from <> 'none' or schedule_from = 'none' and before.enabled
    offset 0
) as due;

comment on view triggers_to_schedule is
    'This view shows the first trigger of each task whose schedule the open pull sets, once the '
    'task is revised. A zone and a misfire policy that it has stay.';

create view summary_times as
select
    project_id, (left(value, 2)::bigint * 60 + right(value, 2)::bigint) * 60000 as time_of_day_ms
from current_settings where name = 'daily-summary' and value is not null;

comment on view summary_times is
    'This view gives the time of the summary, for each Project that has one.';

create view summary_schedules as
select
    project_id, timezone, time_of_day_ms, on_since_ms,
    coalesce((day + 1) * 86400000 + time_of_day_ms, 0) as next_local_ms,
    greatest(queued_at_ms, on_since_ms - 86400000) as counts_since_ms
from (
    select *, (
        select max(day) from summaries
        where project_id = summary.project_id and queued_at_ms <= (table clock)
    ) as day, least(
        (select occurred_at_ms from audit_events order by audit_key desc limit 1),
        (
            select min(occurred_at_ms)
            from setting_revisions join audit_events using (audit_key, project_id)
            where project_id = summary.project_id and name = 'daily-summary' and revision > (
                select coalesce(max(revision), 0) from setting_revisions
                where project_id = summary.project_id and name = 'daily-summary' and value is null
            )
        )
    ) as on_since_ms
    from summary_times as summary
) as summary
join projects using (project_id) join project_timezones using (project_id)
left join summaries using (project_id, day)
where status = 'active';

comment on view summary_schedules is
    'This view shows, for each active Project that has a summary, the local time before which the '
    'next is not due, when it was turned on, and since when it counts. What was written by a clock '
    'that ran ahead holds nothing up.';

comment on view last_task_numbers is
    'This view shows the number after which a Project''s next tasks are numbered. A row that was '
    'left in the panel keeps its id free for a later batch. The panel''s ids end at 2^53, as '
    'JavaScript''s integers do.';

comment on view task_handles is
    'This view gives the shortest way to name each task. A bare number first means the panel''s '
    'row of that id, so a task whose own number is another''s id, there or here, goes by its id.';

create function task_named(task text, project_id text) returns tasks
language plpgsql stable set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
declare
    keys bigint[];
begin
    select array_agg(task_key) into keys from (
        select task_key, rank() over (
            partition by project_id
            order by task_id = $1 desc, number::text = $1 desc, archived
        ) as place
        from tasks
        join task_numbers using (task_key, project_id)
        join task_states using (task_key, revision, project_id, task_id)
        where $1 in (task_id, number::text, name)
          and project_id = coalesce($2, project_id) and project_id in (table readable_projects)
    ) as matching
    where place = 1;
    if keys is null then
        raise integrity_constraint_violation using
            constraint = 'name_means_one_task',
            message = format('No task that you may read has the id, number or name %L.', $1),
            hint = 'ql3.current_tasks lists the tasks that you may read.';
    elsif cardinality(keys) > 1 then
        raise integrity_constraint_violation using
            constraint = 'name_means_one_task',
            message = format('%s tasks answer to %L.', cardinality(keys), $1),
            hint = 'Give an id, with project_id if need be: ' || (
                select string_agg(format('%s in %s', task_id, project_id), ', ' order by task_key)
                from tasks where task_key = any (keys[:10])
            ) || '.';
    end if;
    return (select tasks from tasks where task_key = keys[1]);
end $$;

comment on function task_named is
    'This function finds a readable task by its id, else its number, else its name.';

create function act_on_task(act text, task text, project_id text, schedule text, timezone text)
returns table (outcome text, task_id text, revision integer, message text, event_id uuid)
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    head    tasks := task_named(task, project_id);
    event   audit_events;
    changed boolean;
begin
    task_id := head.task_id;
    event_id := gen_random_uuid();
    begin
        if act = 'start' then
            event := start_tasks(event_id, head.project_id, task_id, array[head.task_key]);
        else
            event := begin_change_set(event_id, head.project_id, 'task.' || act, task_id);
        end if;
        if event.outcome <> 'allowed' then
            outcome := event.outcome;
            message := format(
                'You may not %s this task (%s). Ask an owner of %s.',
                act, event.reason, head.project_id
            );
        elsif (select archived from task_overview where task_key = head.task_key) then
            raise object_not_in_prerequisite_state using
                message = format('The task %s is archived.', task_id),
                hint = 'Bring it back with `cronledger task restore`.';
        elsif act = 'start' then
            outcome := 'queued';
            message := 'A run waits for the next free node.';
        else
            if act = 'edit' then
                changed := reschedule_task(head.task_key, schedule, timezone);
            else
                changed := count(*) > 0 from change_task_states(act, array[head.task_key]);
            end if;
            if not changed then
                raise sqlstate 'QL000';  -- which takes the audit event back
            end if;
            perform seal_change_set(event_id);
            outcome := 'changed';
            message := format('The task is %sd.', case act when 'edit' then 'reschedule' else act end);
        end if;
    exception when sqlstate 'QL000' then
        outcome := 'unchanged';
        message := 'The task is that way already.';
        event_id := null;
    end;
    revision := (select tasks.revision from tasks where task_key = head.task_key);
    return next;
end $$;

comment on function act_on_task is
    'This routine enables, disables, reschedules or starts one task, and says what came of it.';

create function disable_task(task text, project_id text default null)
returns table (outcome text, task_id text, revision integer, message text, event_id uuid)
language sql security definer set search_path = ql3, pg_temp as $$
    select * from act_on_task('disable', $1, $2, null, null);
$$;

comment on function disable_task is 'This routine disables the task with this id, number or name.';

create function enable_task(task text, project_id text default null)
returns table (outcome text, task_id text, revision integer, message text, event_id uuid)
language sql security definer set search_path = ql3, pg_temp as $$
    select * from act_on_task('enable', $1, $2, null, null);
$$;

comment on function enable_task is 'This routine enables the task with this id, number or name.';

create function start_task(task text, project_id text default null)
returns table (outcome text, task_id text, revision integer, message text, event_id uuid)
language sql security definer set search_path = ql3, pg_temp as $$
    select * from act_on_task('start', $1, $2, null, null);
$$;

comment on function start_task is 'This routine starts the task with this id, number or name.';

comment on table execution_revisions is
    'Each row says what a task starts. Task revisions that leave it unchanged share the row.';

comment on column execution_revisions.command is
    'This is the script or program if the kind is direct, and the whole line if it is shell.';

comment on column execution_revisions.account_variable is
    'In the modes desi and conc, this variable holds the accounts. account_list picks some, as in '
    '"1-3 5".';

comment on table task_revisions is
    'Each row is one state of a task, and never changes. Inserting one makes or moves the head in '
    'tasks.';

comment on column task_revisions.mutation_id is
    'This UUID is derived from the batch, which makes it unique. It has no index, since one on '
    'hashes would dirty random pages.';

comment on function parse_task_spec is
    'This function splits a task''s spec JSON into the columns of execution_revisions.';

create view event_rows (audit_key, kind, item, name) as
select audit_key, 'task', task_id collate "C", name collate "C" from task_revisions
union all
select noted.audit_key, 'run', task_id, (
    select name from task_revisions
    where task_key = noted.task_key and audit_key < noted.audit_key order by revision desc limit 1
)
from event_tasks as noted join tasks using (task_key)
union all
select audit_key, 'setting', name, name from setting_revisions
union all
select audit_key, 'subscription', cast(subscription_id as text),
    coalesce(name, alias, cast(subscription_id as text))
from subscription_revisions
union all
select audit_key, 'role', subject_id, subject_id || coalesce(': ' || role, '') from role_bindings
union all
select audit_key, 'app', name, name from app_revisions
union all
select audit_key, 'grant', holder,
    -- A variable's item is only a digest.
    holder || ': ' || kind || case when kind in ('read', 'write') then ' ' || item else '' end
from grant_revisions
union all
select audit_key, kind, name, name from secret_revisions
where kind <> 'setting' or revision > 1  -- the first is a part of the setting's own revision
union all
select audit_key, 'library', name, name from library_revisions
union all
select audit_key, 'script', path, path from script_versions
union all
-- Its event's target is the key's id, which a reader would take for the digest.
select audit_key, 'checkpoint', key_id, 'checkpoint ' || checkpoint_no from checkpoints;

comment on view event_rows is
    'This view lists what was written under each audit event.';

create view audit_touches as
select
    audit_key,
    (select count(*) from event_rows where event_rows.audit_key = event.audit_key) as touched_count,
    (
        select string_agg(name, ', ') from (
            select name from (
                select name from event_rows where event_rows.audit_key = event.audit_key limit 10
            ) as few order by name
        ) as sorted
    ) as touched,
    (select item from event_rows where event_rows.audit_key = event.audit_key limit 1) as first_item
from audit_events as event;

comment on view audit_touches is
    'This view shows how many things each event touched, and the names of ten of them.';

create view audit_trail as
select
    event.audit_key, event.event_id,
    to_timestamp(event.occurred_at_ms / 1000.0) as occurred_at,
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
        select to_timestamp(until_ms / 1000.0)
        from last_refusals where audit_key = event.audit_key
    ) end as refusals_left_out_until,
    case when event.outcome <> 'allowed' then (
        select until_ms from last_refusals where audit_key = event.audit_key
    ) end as refusals_left_out_until_ms,
    event.project_version, event.binding_version, event.occurred_at_ms
from attributed_events as event
join audit_touches as touches on touches.audit_key = event.audit_key
left join run_acts as act on act.audit_key = event.audit_key
left join task_revisions as task on task.task_key = act.task_key and task.revision = act.task_revision
left join audit_events as origin on origin.audit_key = act.origin_key
left join run_acts as parent on parent.audit_key = act.request_key;

comment on view audit_trail is
    'This view shows each audit event, with what it really touched and whose act it was.';

create view readable_audit_events as
select * from audit_trail
where case
    when project_id in (select project_id from projects)
        then project_id in (select project_id from allowed_operations('audit.read'))
    else judged_as = (select acting_subject()) or exists (select from allowed_operations('user.list'))
end;

comment on view readable_audit_events is
    'This view shows the events of the acting user''s Projects, and that user''s own outside any '
    'Project. Whoever may list the users sees all of the latter, and the refusals that name a '
    'Project which is not there. It is no barrier, so it is only for those who may read audit_trail.';

create view task_names as
select tasks.project_id, tasks.task_id, number, name, task_key
from tasks join task_revisions using (task_key, revision) left join task_numbers using (task_key);

comment on view task_names is
    'This view shows what each task can be called by.';

create view task_events (project_id, task_id, audit_key) as
select task.project_id, task.task_id, revised.audit_key
from tasks as task join task_revisions as revised using (task_key)
union all
select project_id, task_id, audit_key from tasks join event_tasks using (task_key)
union all
select project_id, task_id, audit_key from tasks join run_acts using (task_key)
union all
-- A refusal names tasks as its caller did: by id, number or name, with commas between them.
select task.project_id, task.task_id, event.audit_key
from task_names as task join audit_events as event using (project_id)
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
          where strpos(', ' || target || ', ', ', ' || task.task_id || ', ') > 0
             or strpos(', ' || target || ', ', ', ' || task.number || ', ') > 0
             or strpos(', ' || target || ', ', ', ' || at_that_time.name || ', ') > 0
      )
  end;

comment on view task_events is
    'This view lists the events that revised, started or stopped each task, those of its script, and '
    'the refusals that named it. An event may be listed twice.';

create view audit_names with (security_barrier) as
select * from (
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
    select distinct project_id, 'app', client_id, null::bigint, name, false from app_revisions
) as named
where project_id = any (array(select project_id from allowed_operations('audit.read')));

comment on view audit_names is
    'This view names what the events of the caller''s Projects can be about, also what has been '
    'removed since.';

create function audit_page(
    project_id text, before_audit_key bigint, most integer, utc_offset_ms bigint default 0,
    since_ms bigint default 0, until_ms bigint default 9223372036854775807, by_subject text default null,
    of_task text default null, of_kind text default null, unfolded text default null
)
returns table (
    event audit_trail, times bigint, first_at_ms bigint, older_key bigint, things_json text,
    thing_count bigint, secret_ref text, by_script text, script_started_by text
)
language plpgsql stable security definer set search_path = ql3, pg_temp set jit = off
set plan_cache_mode = force_generic_plan set enable_bitmapscan = off set enable_seqscan = off as $$
#variable_conflict use_column
declare
    first_key bigint := 0;
    last_key bigint := 9223372036854775807;
begin
    if not exists (select from allowed_operations('audit.read') where project_id = $1) then
        return;
    end if;
    if since_ms > 0 then
        select min(audit_key + 0), max(audit_key + 0) into first_key, last_key from audit_events
        where occurred_at_ms >= since_ms and occurred_at_ms < until_ms;
    end if;
    return query
    with matching as not materialized (
        select
            audit_key, occurred_at_ms, (occurred_at_ms + utc_offset_ms) / 86400000 as day_no,
            operation, outcome,
            -- Nothing that a person did is folded.
            case
                when unfolded is not null or strpos(subject_id, '/') = 0 then audit_key::text
                else coalesce('task/' || by_task, subject_id)
            end as doer
        from readable_audit_events
        where coalesce(project_id = $1, true)
          and occurred_at_ms + 0 >= since_ms and occurred_at_ms + 0 < until_ms
          and (
              by_subject is null
              or by_subject = case when subject_id like 'run/%' then 'run' else subject_id end
          )
          and (of_task is null or audit_key in (
              select audit_key from task_events where project_id = $1 and task_id = of_task
          ))
          and (
              of_kind is null or of_kind = 'refused' and outcome <> 'allowed'
              or operation in (select operation from operation_kinds where kind = of_kind)
          )
          and (unfolded is null or operation = unfolded)
    ),
    -- The work is bounded by taking only the whole days that the next 1,200 events fall on.
    days as materialized (
        select
            min(day_no) * 86400000 - utc_offset_ms as start_ms,
            (max(day_no) + 1) * 86400000 - utc_offset_ms as end_ms,
            case when count(*) = 1200 then min(audit_key) end as last_seen_key
        from (
            select day_no, audit_key from matching
            where audit_key < before_audit_key and audit_key between first_key and last_key
            order by audit_key desc limit 1200
        ) as next_events
    ),
    lines as materialized (
        select max(audit_key) as audit_key, count(*) as times, min(occurred_at_ms) as first_at_ms
        from matching
        where occurred_at_ms >= (select start_ms from days) and occurred_at_ms < (select end_ms from days)
        group by day_no, doer, operation, outcome having max(audit_key) < before_audit_key
        order by 1 desc limit most
    )
    select
        row(shown.*)::audit_trail, lines.times, lines.first_at_ms,
        (
            select audit_key from matching
            where audit_key < (select last_seen_key from days) and audit_key >= first_key
              and occurred_at_ms not between (select start_ms from days) and (select end_ms - 1 from days)
            order by audit_key desc limit 1
        ),
        things.listed, things.counted,
        (select secret_ref::text from environments where audit_key = lines.audit_key),
        script_run.target::text, script_run.subject_id::text
    from lines
    cross join lateral (select * from audit_trail where audit_key = lines.audit_key offset 0) as shown
    left join audit_events as script_run
        on script_run.audit_key = substring(shown.subject_id from '^run/0/([0-9]{1,18})')::bigint
    cross join lateral (
        select (json_agg(json_build_array(item, name)) filter (where place <= 3))::text as listed,
            count(*) as counted
        from (
            select item, min(name) as name, row_number() over (order by item) as place from event_rows
            where audit_key = lines.audit_key
              and replace(kind, 'run', 'task') = split_part(shown.operation, '.', 1)
              and (kind, item) <> ('grant', 'key')  -- the secret with which names are sealed
            group by item
        ) as written
    ) as things
    order by lines.audit_key desc;
end $$;

comment on function audit_page is
    'This function returns a page of the events that the acting user may read, newest first: those '
    'of one Project, and those outside any. What one app, task or node did alike on one day is one '
    'row. If a page is short and more events remain, older_key is the next one.';

create view change_history with (security_barrier) as
select
    audit_key, event_id, project_id, operation, subject_id,
    (select target from audit_trail where audit_key = event.audit_key) as target,
    occurred_at_ms, undone_by, other_way, task_count, setting_count,
    to_timestamp(occurred_at_ms / 1000.0) as occurred_at
from attributed_events as event join ways_back using (operation)
left join change_sets using (audit_key)
where outcome = 'allowed'
  and project_id = any (array(select project_id from allowed_operations('audit.read')));

comment on view change_history is
    'This view shows each allowed event that changed something in one of the acting user''s '
    'Projects, and what its change set holds.';

create view revised_tasks as
select task.audit_key, task.task_key, task.revision, head.revision as newest
from task_revisions as task, lateral (
    select revision from task_revisions
    where task_key = task.task_key and audit_key is distinct from (select audit_key from open_batch)
    order by revision desc limit 1
) as head;

comment on view revised_tasks is
    'This view gives each revision of a task the newest one, leaving out that of the open batch.';

create view undo_obstacles as
select
    event.event_id, task_id as item, name || ' (' || task_id || ')' as title,
    later.operation as later_operation, later.subject_id as later_subject,
    task_origin(task_key, newest) = task_origin(task_key, revision - 1) as is_undone
from audit_events as event join revised_tasks as changed using (audit_key), lateral (
    select task_id, name, operation, subject_id
    from task_revisions join attributed_events using (audit_key)
    where task_key = changed.task_key and revision = changed.newest offset 0
) as later
where case when newest <> revision
    then task_origin(task_key, newest) <> task_origin(task_key, revision)
end
union all
select
    event.event_id, name, name, later.operation, later.subject_id,
    setting_origin(project_id, name, newest) = setting_origin(project_id, name, revision - 1)
from audit_events as event join setting_revisions as changed using (audit_key, project_id), lateral (
    select revision as newest, operation, subject_id
    from setting_revisions join attributed_events using (audit_key, project_id)
    where project_id = changed.project_id and name = changed.name
      and audit_key is distinct from (select audit_key from open_batch)
    order by revision desc limit 1
) as later
where setting_origin(project_id, name, newest) <> setting_origin(project_id, name, revision);

comment on view undo_obstacles is
    'This view lists, for each change, the tasks and settings that are no longer as it left them, '
    'with the change that each had last. Later changes that were themselves undone are in '
    'nobody''s way.';

create view open_undo as
select
    batch.operation, batch.target, undone.audit_key as undone_key,
    undone_by, other_way, task_count, setting_count
from open_batch as batch
left join lateral (
    select *
    from audit_events join ways_back using (operation) left join change_sets using (audit_key)
    where audit_key = (select key_of_event(batch.target))
      and project_id = batch.project_id and outcome = 'allowed'
    offset 0
) as undone on true
where batch.operation in ('task.undo', 'setting.undo');

comment on view open_undo is
    'This view has a row while an undo is open, with the change that it names, if its Project has '
    'that.';

create view settings_to_undo as
select distinct on (changed.name) changed.name, old.value, old.secret_name
from setting_revisions as changed
left join setting_revisions as old
    on (old.project_id, old.name, old.revision) = (changed.project_id, changed.name, changed.revision - 1)
where changed.audit_key = (select undone_key from open_undo)
order by changed.name, changed.revision;

comment on view settings_to_undo is
    'This view gives the value that the open undo puts back in each of its settings.';

create function check_undo() returns void
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    batch    open_undo;
    obstacle record;
begin
    select * into batch from open_undo;
    perform refuse(broken)
    from (values (case
        when batch.other_way = 'pull' then 'undo_leaves_pulls_alone'
        when batch.other_way = 'adoption' then 'undo_leaves_adoptions_alone'
        when batch.other_way = 'envs' then 'undo_leaves_envs_alone'
        when batch.undone_key is not null and batch.undone_by is distinct from batch.operation
            then 'undo_is_for_tasks_and_settings'
        when coalesce(batch.task_count + batch.setting_count, 0) = 0 then 'undo_names_a_change'
    end)) as judged (broken)
    where broken is not null;

    select *, count(*) over () as count into obstacle
    from undo_obstacles where event_id = batch.target::uuid order by is_undone desc, item limit 1;
    if found then
        perform refuse('change_is_undone_once') where obstacle.is_undone;
        perform refuse('undo_crosses_no_later_change', (
            to_jsonb(obstacle) - 'event_id' - 'is_undone'
        )::json);
    end if;
end $$;

comment on function check_undo is
    'This routine refuses the open undo unless its change can be taken back. The hint names the '
    'first task or setting that is in the way.';

comment on function move_secrets is
    'This routine records a new place for the secrets. The caller copies each of secrets_to_move '
    'there, and then commits.';

create view secrets_to_move with (security_barrier) as
select secret_ref from living_secrets
where exists (select from current_authority where operation = 'secret.move');

comment on view secrets_to_move is
    'This view lists the living secrets, but only to a transaction that was allowed to move them. '
    'A plan''s SecretRef is among them, which ql3_operator may not otherwise read.';

create trigger end_losses after insert on environments
for each row execute function rollback_ends_losses();

create trigger check_pattern after insert on task_revisions
for each row when (strpos(new.labels_json, '"cronledger/fail-on"') > 0)
execute function check_pattern();

create trigger end_runs after insert on role_bindings
for each row when (new.version > 1) execute function revocations_end_runs();

-- Each allowed write moves this key: an edit, a start, a stop, a pull or an order of libraries.
create trigger wake_nodes after update of newest_audit_key on projects
for each row execute function wake_nodes();

create trigger cancel_pull_retries after update of status on projects
for each row execute function cancel_pull_retries();

create trigger sound_sequels after insert on legacy_adoptions
for each row execute function check_sequels();

create function author_writes_code() returns boolean
language plpgsql stable set search_path = ql3, pg_temp as $$
declare
    author current_authority;
begin
    select * into author from current_authority;
    return exists (
        select from decisions_for(author.subject_id, 'code.write')
        where project_id = author.project_id and outcome = 'allowed'
    );
end $$;

comment on function author_writes_code is
    'This function says whether the subject of this transaction''s newest write may decide what '
    'code runs in its Project.';

comment on view readable_projects is
    'This view lists the Projects whose tasks the acting subject may read. The schema''s owner '
    'sees all, unless it acts for a token or as the gateway.';

create or replace view scoped_subjects as
select subject_id, project_id, scopes, revision, 'app' as kind from current_apps
union all
-- A run may call `ql` if that is its task, or if it could make such a task anyway.
select
    subject_id, project_id,
    case when sandbox <> 'project' then (
        select string_agg(scope, ',') from sandbox_scopes
        where scope = any (string_to_array(value, ',')) and sandbox like sandboxes
    ) else value || case when value ~ 'crons|subscriptions' or (
        select command ~ '^(task )?ql( |$)'
        from runs
        join task_revisions as task on task.task_key = runs.task_key and revision = task_revision
        join execution_revisions using (execution_key)
        where run_id = running_subjects.run_id
    ) then ',ql' else '' end end,
    revision, 'run'
from running_subjects join current_settings using (project_id) where name = 'script-scopes';

comment on view scoped_subjects is
    'This view lists the apps and runs, which have scopes in one Project in place of a role.';

comment on view token_projects is
    'This view shows a gateway the Projects in which its token may do anything.';

comment on function add_subject is
    'This routine makes a login known to the policy, as a user or an agent.';

comment on function create_project is
    'This routine creates a Project, and makes the login its owner.';

comment on function set_project_status is 'This routine archives or restores a Project.';

comment on function bind_role is
    'This routine gives a subject a role in place of any other. A null role revokes it.';

comment on function recover_ownership is
    'This routine makes a login an owner. Only ql3_owner may call it.';

create or replace function set_password(
    event_id uuid, user_id text, stretching text, secret_digest bytea,
    second_factor bytea default null
) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(
        event_id, case user_id when acting_subject() then 'user.own_password' else 'user.password' end,
        null, user_id
    );
    insert into password_revisions
    select
        user_id, (select count(*) + 1 from password_revisions where subject_id = user_id),
        stretching, secret_digest, audit_key, second_factor,
        coalesce(current_setting('ql3.token', true), '') <> ''
    from current_authority;
    select * from audit_events where event_id = set_password.event_id;
$$;

comment on function set_password is
    'This routine audits the setting of a user''s password and, if that is allowed, appends the '
    'new digest.';

create or replace view live_sessions with (security_barrier) as
select subject_id, token_digest, address, browser, issued_at_ms, token.expires_at_ms
from live_tokens as token
join sessions using (token_digest)
join tokens using (token_digest, subject_id)
where kind = 'user' and subject_id = (select acting_subject());

comment on view live_sessions is 'This view lists the acting user''s own live sessions.';

create view live_setup_links as
select token_digest, subject_id, store.project_id
from live_tokens join new_stores as store using (subject_id) where kind = 'setup';

comment on view live_setup_links is 'This view shows the link that works now, if there is one.';

create function find_setup_link(token text) returns table (subject_id text, project_id text)
language sql stable security definer set search_path = ql3, pg_temp as $$
    select subject_id, project_id from live_setup_links where token_digest = secret_digest(token);
$$;

comment on function find_setup_link is
    'This function returns the owner and the Project of a link that works now, or no row.';

create function use_setup_link(event_id uuid, token text, stretching text, secret_digest bytea)
returns void
language sql security definer set search_path = ql3, pg_temp as $$
    -- Whoever comes second waits here, and then finds the link gone.
    select from tokens where token_digest = secret_digest(token) and revision = 0 for update;
    select refuse('setup_link_is_alive') where not exists (select from find_setup_link(token));
    select present_token(token);
    select record_decision(event_id, 'user.own_password', null, acting_subject());
    -- Only ever the first revision, so that it cannot replace a password that was set meanwhile.
    insert into password_revisions (subject_id, revision, stretching, secret_digest, audit_key)
    select subject_id, 1, $3, $4, audit_key from current_authority;
    delete from tokens where token_digest = presented_digest();
    select set_config('ql3.token', '', true);
$$;

comment on function use_setup_link is
    'This routine spends a link on its owner''s first password. It takes the token itself, so '
    'that a digest from a dump is of no use.';

create function require_every_secret_in_sight() returns void
language sql stable security definer set search_path = ql3, pg_temp as $$
    select refuse('every_secret_is_in_sight')
    where not sees_whole_store()
      and exists (select project_id from living_secrets except table own_projects);
$$;

comment on function require_every_secret_in_sight is
    'This routine refuses if newest_secrets may hide one from the caller, who could then retire '
    'a key that is needed.';

create view newest_secrets with (security_barrier) as
select * from (
    select project_id, 'environment' as kind, '' as name, secret_ref
    from current_environments where secret_ref is not null
    union all
    select project_id, kind, name, secret_ref from current_secrets
) as secret
where project_id = any (array(table own_projects)) or (select sees_whole_store());

comment on view newest_secrets is
    'This view lists each secret that a run may need, but not who wrote it: of the caller''s '
    'Projects, or of all for whoever checks the whole store.';

create view batch_counts with (security_barrier) as
select audit_key, task_count, trigger_count from legacy_adoptions where (select sees_whole_store());

comment on view batch_counts is
    'This view shows the size of each adoption to whoever checks the whole store.';

create view own_timezones with (security_barrier) as
select * from project_timezones where project_id = any (array(table own_projects));

comment on view own_timezones is
    'This view shows project_timezones for the caller''s Projects.';

create view own_current_environments with (security_barrier) as
select * from current_environments where project_id = any (array(table own_projects));

comment on view own_current_environments is
    'This view shows current_environments for the caller''s Projects.';

create view own_prunable_secrets with (security_barrier) as
select * from prunable_secrets where project_id = any (array(table own_projects));

comment on view own_prunable_secrets is
    'This view shows prunable_secrets for the caller''s Projects.';

create view own_needed_bases with (security_barrier) as
select * from needed_bases where project_id = any (array(table own_projects));

comment on view own_needed_bases is
    'This view shows needed_bases for the caller''s Projects.';

create view own_env_plans with (security_barrier) as
select * from env_plans where project_id = any (array(table own_projects));

comment on view own_env_plans is
    'This view shows env_plans for the caller''s Projects.';

create view own_env_steps with (security_barrier) as
select * from env_steps where plan_key in (select plan_key from own_env_plans);

comment on view own_env_steps is
    'This view shows env_steps for the caller''s Projects.';

comment on function put_app is
    'This routine carries out app.add, app.reset or app.remove. A null argument keeps its value, '
    'except for the secret.';

comment on view app_overview is
    'This view shows every app that a Project has had, without its digest.';

comment on view open_plan is
    'This view shows the plan that was just published and is not yet frozen, if there is one.';

create or replace function planned_revisions(
    project_id text,
    out task_count bigint, out task_set_digest text,
    out trigger_count bigint, out trigger_set_digest text
)
language sql stable security definer set search_path = ql3, pg_temp set jit = off
set enable_nestloop = off set work_mem = '32MB' as $$
    select *
    from (
        select
            count(*),
            encode(digest('task-set', encode(sha256(
                coalesce(string_agg(content_digest, '' order by task_key), '')
            ), 'hex')), 'hex')
        from tasks as head join task_revisions using (task_key, revision)
        where head.project_id = $1
    ) as tasks, (
        select
            count(*),
            encode(digest('trigger-set', encode(sha256(
                coalesce(string_agg(content_digest, '' order by task_key, trigger_no), '')
            ), 'hex')), 'hex')
        from triggers join trigger_revisions using (task_key, trigger_no, revision)
        join tasks as task using (task_key)
        where task.project_id = $1
    ) as triggers
    where $1 in (table readable_projects);
$$;

comment on function planned_revisions is
    'This function returns the counts and digests that a plan made now must state.';

comment on function freeze_env_plan is
    'This routine ends the freezing of the open plan. The argument is the position of the Envs '
    'that the plan starts from.';

create or replace view env_custodies with (security_barrier) as
select project_id, target as decision_id, secret_ref
from environments join audit_events using (audit_key, project_id)
where operation = 'env.keep' and project_id = any (array(table own_projects));

comment on view env_custodies is
    'This view lists the Envs that were taken in with no plan, since none was active or there was '
    'no task.';

comment on view open_env_step is
    'This view shows the open batch, if it is a step of a frozen plan, and the recipe that it '
    'gives each task.';

comment on function check_env_step is
    'This routine checks that a plan may take this step now. It is called before the work, and '
    'again at its seal.';

comment on view true_receipts is
    'This view lists the receipts whose revision is of their own batch, and differs from the one '
    'before only in its recipe or in the task revision that it pins.';

comment on function seal_env_step is
    'This routine seals the open step of a plan, with the counts of its receipts.';

create view task_origins as
select task_key, revision, exists (
    select from task_revisions as earlier
    join execution_revisions as theirs using (execution_key)
    where earlier.task_key = task.task_key and earlier.revision <= task.revision
      and theirs.work_dir is not distinct from ours.work_dir and (
          theirs.command = ours.command
          -- With its first hook a script is stored as a line, and without its last as a script.
          or theirs.kind <> ours.kind
          and coalesce(theirs.before_hook, theirs.after_hook, ours.before_hook, ours.after_hook) <> ''
          and 1 in (
              strpos(ours.command || ' ', 'task ' || theirs.command || ' '),
              strpos(theirs.command || ' ', 'task ' || ours.command || ' ')
          )
      )
      and (select operation from audit_events where audit_key = earlier.audit_key)
          in ('task.adopt', 'task.follow')
) as is_as_adopted
from task_revisions as task join execution_revisions as ours using (execution_key);

comment on view task_origins is
    'This view says whether each revision of a task has a line and a work folder that a panel '
    'once had. Only such a task keeps the panel''s ways with a missing folder and '
    'with spare words, and only its .sh or its shell line is spared the Project''s time limit.';

comment on function adoption_contents is
    'This function returns what a batch really holds. The seal and store_faults compare the ledger '
    'with it.';

comment on view held_tasks is
    'This view lists the adopted tasks whose panel had Envs that the Project does not have yet. '
    'They do not start.';

comment on function adopt_subscriptions is
    'This routine writes the first revision of each adopted subscription, in the open batch.';

comment on function seal_adoption is
    'This routine writes the ledger row, whose guard counts the batch.';

create function may_see_backups() returns boolean
language sql stable security definer set search_path = ql3, pg_temp as $$
    select acts_as_a_node() or exists (table readable_projects)
        or exists (select from allowed_operations('store.backup'));
$$;

comment on function may_see_backups is
    'This function says whether the caller is a node, or may read a Project or back up the store.';

create view own_backup_state with (security_barrier) as
select * from backup_state where (select may_see_backups());

comment on view own_backup_state is 'This view shows backup_state to whoever may see it.';

create view projects_to_back_up with (security_barrier) as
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
from projects as project
where project_id = any (array(table own_projects))
   or exists (select from allowed_operations('store.backup'));

comment on view projects_to_back_up is
    'This view shows what a backup needs to know of each Project, to whoever may make one.';

create function put_backup_schedule(
    event_id uuid, schedule text, timezone text, folder text, keep integer, passphrase_id text
) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'backup.schedule', null, null);
    insert into backup_schedules
    select (select coalesce(max(revision), 0) + 1 from backup_schedules), $2, $3, $4, $5, $6, audit_key
    from current_authority;
    select * from audit_events where event_id = $1;
$$;

comment on function put_backup_schedule is
    'This routine sets the schedule of backups. With nulls it turns it off.';

create function add_checkpoint_key(proof bytea, operation text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    insert into checkpoint_keys
    select
        key_id, encode(sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())), 'hex'),
        subject_for($2),
        (select audit_key from current_authority where operation = 'ledger.accept_loss')
    from encode(sha256(proof), 'hex') as key_id;
$$;

comment on function add_checkpoint_key is
    'This routine adds a key. Any but the first must follow begin_checkpoint of ledger.accept_loss, '
    'in the same transaction.';

create function event_caption(audit_key bigint) returns text
language sql stable security definer set search_path = ql3, pg_temp as $$
    select concat_ws(' ', operation, target) || ', ' || event_id from audit_trail
    where audit_key = $1 and (
        pg_has_role(session_user, 'ql3_owner', 'member')
        or exists (select from readable_audit_events where audit_key = $1)
    );
$$;

comment on function event_caption is
    'This function names an event for `verify`, if the caller may read it.';

create view other_covered_rows (audit_key, source, since, fields) as
-- Tasks. What has no audit key of its own goes with the task's revision.
select audit_key, 'task_revisions', 1, json_build_array(
    task_key, revision, project_id, task_id, name, labels_json, enabled::int, execution_key,
    recipe_key, hex(mutation_id), hex(content_digest)
)
from task_revisions
union all
select task.audit_key, 'trigger_revisions', 1, json_build_array(
    task.task_key, trigger_no, pinning.revision, task_revision, pinning.enabled::int, kind,
    expression, timezone, misfire_policy, spec_json, hex(pinning.mutation_id),
    hex(pinning.content_digest)
)
from task_revisions as task
join trigger_revisions as pinning
    on pinning.task_key = task.task_key and pinning.task_revision = task.revision
union all
select audit_key, 'execution_revisions', 1, json_build_array(
    execution_key, kind, command, args_json, mode, account_variable, account_list, timeout_ms,
    before_hook, after_hook, work_dir, log_name, overlap, spec_json
)
from task_revisions join execution_revisions using (execution_key)
union all
select audit_key, 'task_numbers', 1, json_build_array(task_key, task_numbers.project_id, number)
from task_revisions join task_numbers using (task_key) where revision = 1
union all
select audit_key, 'followed_rows', 1, json_build_array(
    task_key, revision, hex(source_digest), field_digests_json, is_gone::int
)
from task_revisions join followed_rows using (task_key, revision)
union all
select audit_key, 'change_sets', 1, json_build_array(
    task_count, trigger_count, subscription_count, setting_count
)
from change_sets
union all
select audit_key, 'task_edits', 1, json_build_array(task_key, revision)
from task_edits
union all
select audit_key, 'run_acts', 1, json_build_array(
    run_id, task_key, task_revision, request_key, origin_key, call_key
)
from run_acts
union all
select audit_key, 'event_tasks', 1, json_build_array(task_key)
from event_tasks

-- Adoption.
union all
select audit_key, 'legacy_adoptions', 1, json_build_array(
    mutation_id, decision_id, project_id, profile, hex(plan_digest), hex(inventory_digest),
    hex(decision_set_digest), hex(receipt_digest), hex(authorization_file_digest),
    hex(publication_digest), row_count, task_count, trigger_count, skipped_count,
    subscription_count, last_legacy_id, awaits_envs::int, created_at_ms
)
from legacy_adoptions
union all
select audit_key, 'legacy_adoption_tasks', 1, json_build_array(
    task_key, row_ordinal, legacy_id, legacy_created_at, hex(source_digest), disposition,
    subscription_id
)
from legacy_adoption_tasks
union all
-- A CHECK ties plan_json to these columns, and the engines print it differently.
select audit_key, 'env_plans', 1, json_build_array(
    plan_id, mutation_id, project_id, plan_digest, reconciliation_bundle_digest, decision_digest,
    candidate_set_digest, source_row_count, active_row_count, disabled_row_count,
    effective_binding_count, secret_ref, task_revision_set_digest, trigger_revision_set_digest,
    task_count, trigger_count, total_effective_bytes, planned_at_ms
)
from (table cluster_legacy_env_migration_plans union all table local_legacy_env_migration_plans) as plan
join audit_events using (project_id)
where target = plan_id and operation = 'env.plan' and outcome = 'allowed'
union all
select plan_key, 'env_plan_items', 1, json_build_array(task_key, trigger_no, revision)
from env_plan_items
union all
select plan_key, 'env_plan_freezes', 1, json_build_array(plan_id, base_position)
from env_plan_freezes
union all
select audit_key, 'env_steps', 1, json_build_array(
    plan_key, operation, task_count, trigger_count, created_at_ms
)
from env_steps
union all
select audit_key, 'env_receipts', 1, json_build_array(task_key, trigger_no, revision)
from env_receipts

-- Envs and other secrets, by reference.
union all
select audit_key, 'environments', 1, json_build_array(project_id, position, secret_ref, recipe_key)
from environments
union all
select audit_key, 'environment_bases', 1, json_build_array(project_id, position, base_position, depth)
from environments join environment_bases using (project_id, position)
union all
-- Each recipe comes with a version of the Envs, and the first with the store.
select audit_key, 'context_recipes', 1, json_build_array(recipe_key, recipe.secret_ref, recipe_json)
from environments join context_recipes as recipe using (recipe_key)
union all
select cast(0 as bigint), 'context_recipes', 1, json_build_array(recipe_key, secret_ref, recipe_json)
from context_recipes where recipe_key = 1
union all
select audit_key, 'secret_revisions', 1, json_build_array(project_id, kind, name, revision, secret_ref)
from secret_revisions
union all
select audit_key, 'destroyed_secrets', 1, json_build_array(secret_ref, project_id)
from destroyed_secrets
union all
select audit_key, 'whole_copies', 1, json_build_array(secret_ref, copy_ref, project_id)
from whole_copies

-- Subscriptions and scripts.
union all
select audit_key, 'subscription_revisions', 1, json_build_array(
    project_id, subscription_id, revision, legacy_created_at, name, alias, kind, url, branch,
    whitelist, blacklist, dependences, extensions, schedule, enabled::int, spec_json,
    removed::int, adds_tasks::int, archives_tasks::int, is_pulled::int, needs_review::int,
    is_held::int, pinned_commit, gives_default_schedule::int
)
from subscription_revisions
union all
select audit_key, 'subscription_tasks', 1, json_build_array(task_key, subscription_id, script)
from subscription_tasks
union all
select audit_key, 'pulls', 1, json_build_array(
    project_id, subscription_id, pull_no, commit_id, folder, hex(content_digest), script_count
)
from pulls
union all
select audit_key, 'pull_changes', 1, json_build_array(task_id, change, script, schedule_from)
from pull_changes
union all
select audit_key, 'pull_moves', 1, json_build_array(old_path, new_path, is_folder::int, is_shared::int)
from pull_moves
union all
select audit_key, 'pulled_files', 1, json_build_array(project_id, subscription_id, path, digest)
from pulled_files
union all
select audit_key, 'script_versions', 1, json_build_array(
    project_id, path, version, origin, digest, size, written_at_ms
)
from script_versions
union all
-- A version that retention has dropped still reads as it did. Its dropping is a row of its own.
select audit_key, 'script_versions', 1, json_build_array(
    project_id, path, version, origin, digest, size, written_at_ms
)
from dropped_script_versions
union all
select dropping_key, 'dropped_script_versions', 1, json_build_array(project_id, path, version)
from dropped_script_versions
union all
select audit_key, 'script_edit_revisions', 1, json_build_array(
    project_id, path, revision, subscription_id, state, digest, upstream
)
from script_edit_revisions

-- Settings, libraries and rights.
union all
select audit_key, 'setting_revisions', 1, json_build_array(project_id, name, revision, value, secret_name)
from setting_revisions
union all
select audit_key, 'library_revisions', 1, json_build_array(project_id, kind, name, revision, is_listed::int)
from library_revisions
union all
select audit_key, 'backup_schedules', 1, json_build_array(
    revision, schedule, timezone, folder, keep, passphrase_id
)
from backup_schedules
union all
select audit_key, 'app_revisions', 1, json_build_array(
    project_id, name, revision, client_id, hex(secret_digest), scopes, token_days
)
from app_revisions
union all
select audit_key, 'grant_revisions', 1, json_build_array(
    project_id, holder, kind, item, revision, is_granted::int, sealed_name
)
from grant_revisions;

comment on view other_covered_rows is 'This view lists the covered rows that name no user.';

create or replace function environments_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    before  current_environments;
    allowed text := (
        select operation from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'environment'
    );
begin
    select * into before from current_environments where project_id = new.project_id;
    perform refuse('environment_is_appended_in_order') where before.position <> new.position - 1;
    -- One event allows one entry, and a step's is written by its seal.
    perform refuse('environment_is_authorized')
    where allowed is null or exists (select from open_batch)
       or exists (select from environments where audit_key = new.audit_key);
    perform refuse('environment_is_the_projects_secret')
    where (new.secret_ref is not null or allowed <> 'env.rollback')
      and project_of_secret_ref(new.secret_ref) is distinct from new.project_id;
    perform refuse('secret_revision_has_its_own_secret')
    from secret_revisions where secret_ref = new.secret_ref;
    perform refuse('environment_is_the_projects_secret')
    from whole_copies where copy_ref = new.secret_ref;
    perform refuse('only_a_rollback_goes_back') from environments
    where allowed <> 'env.rollback' and project_id = new.project_id and secret_ref = new.secret_ref;
    perform refuse('env_undo_names_a_version') from audit_events as event
    where audit_key = new.audit_key and allowed = 'env.undo' and not exists (
        select from environments
        where secret_ref = secret_ref(
            new.project_id, 'environment', substring(event.target from '^[1-9][0-9]{0,8}$')::integer
        )
    );
    perform refuse('envs_are_migrated_once')
    where allowed in ('env.keep', 'env.apply') and before.is_migrated;
    perform refuse('environment_keeps_its_origin')
    where new.recipe_key is distinct from case
        when allowed in ('env.keep', 'env.apply')
            then (select recipe_key from context_recipes where secret_ref = new.secret_ref)
        when allowed = 'env.rollback' then 1
        else before.recipe_key
    end;
    -- A plan brings its own secret, and a rollback goes back to an earlier one.
    perform refuse('environment_version_was_issued')
    where allowed not in ('env.apply', 'env.rollback') and new.secret_ref
        is distinct from secret_ref(new.project_id, 'environment', issued_secret_version());
    perform require_known_key() where allowed not in ('env.apply', 'env.rollback');
    return new;
end $$;

comment on function environments_guard is
    'This guard checks that a version of the Envs comes next in order, is covered by an allowed '
    'event of its own and names a secret of its Project.';

create view possible_bases as
select entry.position, entry.secret_ref, coalesce(link.depth, 0) as depth
from environments as entry
left join environment_bases as link using (project_id, position)
where entry.project_id = (select project_id from current_authority)
  and entry.position = (
      select min(position + 0) from environments where secret_ref = entry.secret_ref
  )
  and not exists (select from destroyed_secrets where secret_ref = entry.secret_ref offset 0);

comment on view possible_bases is
    'This view lists the living versions of the current audit event''s Project, each at its '
    'first place in the line.';

create function whole_copy_ref(project_id text, version_ref text) returns text
stable parallel safe
return secret_ref(project_id, 'environment-whole', version_of_secret_ref(version_ref)::integer);

comment on function whole_copy_ref is
    'This function gives the SecretRef that a version''s whole copy has, if there is one.';

create function files_of_destroyed_secrets(names_json jsonb) returns setof text
language sql stable security definer set search_path = ql3, pg_temp set jit = off as $$
    select name
    from destroyed_secrets,
        unnest(array[secret_ref, whole_copy_ref(project_id, secret_ref)]) as ref,
        encode(sha256(convert_to(ref, 'UTF8')), 'hex') as name
    where name in (select jsonb_array_elements_text(names_json));
$$;

comment on function files_of_destroyed_secrets is
    'This function picks the files that destroyed versions have left: their own, and their whole '
    'copies, even one whose transaction did not commit.';

create function keep_whole_copy(secret_ref text, copy_ref text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('copy_is_made_for_pruning') where not exists (select from current_authority);
    insert into whole_copies select $1, $2, project_id, audit_key from current_authority;
$$;

comment on function keep_whole_copy is
    'This routine records that a version''s whole copy has been written.';

create function may_introduce_keys() returns boolean
stable
-- A node's key is by definition the one that counts. Before there is one, the store believes an
-- owner, or a login whose job needs the home. A token adds nothing to its login.
return works_for_every_project() or (
    exists (select from secret_custody where key_digests = '{}') or not exists (table any_secret)
) and (
    pg_has_role(session_user, 'ql3_runtime', 'member') or exists (
        select from current_bindings
        where subject_id = session_user and (
            role = 'owner'
            or role = 'admin' and pg_has_role(session_user, 'ql3_automation_manager', 'member')
        )
    )
);

comment on function may_introduce_keys is
    'This function says whether the login may make a key known without showing a known one.';

create or replace function destroyed_secrets_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off set enable_seqscan = off as $$
declare
    allowed   text := (
        select operation from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('env.prune', 'env.expire')
    );
    candidate prunable_secrets;
begin
    perform refuse('secret_is_destroyed_once')
    from destroyed_secrets where secret_ref = new.secret_ref;
    perform refuse('destruction_is_authorized') where allowed is null;
    select * into candidate from prunable_secrets where secret_ref = new.secret_ref;
    perform refuse('needed_secret_is_kept')
    where candidate.project_id is distinct from new.project_id;
    perform refuse('base_outlives_what_is_built_on_it')
    from needed_bases where base_ref = new.secret_ref;
    -- Whatever the clock says.
    perform refuse('expiry_keeps_the_newest_versions')
    where allowed = 'env.expire' and candidate.is_among_newest;
    return new;
end $$;

comment on function destroyed_secrets_guard is
    'This guard lets a secret be destroyed once, under an allowed env.prune or env.expire event, '
    'and only if prunable_secrets lists it and no living version needs it as its base.';

comment on function put_secret is
    'This routine appends a revision of a kept secret, such as a hook, a channel or a source. A '
    'null reference removes it.';

create or replace function destroy_secrets(
    event_id uuid, project_id text, operation text, target text, secret_refs_json jsonb
) returns audit_events
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    select refuse('destruction_is_authorized') where operation not in ('env.prune', 'env.expire');
    select record_decision(event_id, operation, project_id, target);
    select destroy_unless_needed(secret_ref, project_id, audit_key) from (
        select secret_ref, project_id, audit_key
        from current_authority join prunable_secrets using (project_id)
        where secret_ref = any (array(select jsonb_array_elements_text(secret_refs_json)))
        order by depth_of_dependants desc nulls first
    ) as listed;
    select * from audit_events where event_id = destroy_secrets.event_id;
$$;

comment on function destroy_secrets is
    'This routine destroys versions of the Envs, for env.prune and env.expire. It skips those '
    'that are no longer prunable.';

create view lent_channels with (security_barrier) as
select subject_id, channel, secret_ref, sandbox is null as may_redirect
from running_subjects join channels using (project_id)
where subject_id = (select acting_subject())
  and project_id in (select project_id from allowed_operations('notify.send'));

comment on view lent_channels is
    'This view lists the channels that the acting script may send through. Only one outside '
    'every sandbox may change where a saved key goes.';

create view own_libraries_to_install with (security_barrier) as
select * from libraries_to_install where project_id = any (array(table readable_projects));

comment on view own_libraries_to_install is
    'This view shows libraries_to_install for the Projects that the caller may read.';

create function order_usual_libraries(event_id uuid, project_id text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select begin_library_install(event_id, project_id);
    insert into library_orders (project_id, audit_key)
    select project_id, audit_key from current_authority;
    select put_libraries(gen_random_uuid(), $2, 'library.add', (
        select jsonb_agg(jsonb_build_array(kind, package || version))::text from usual_libraries
        where comes = 'at_first'
          and (kind, package) not in (select kind, package from listed_packages where project_id = $2)
    ))
    from current_authority;
    select * from audit_events where event_id = $1;
$$;

comment on function order_usual_libraries is
    'This routine puts the usual libraries on a Project''s list, and orders their installation.';

create view loss_overview as
select
    loss.project_id, row_id, audit_key, change, told_key, is_over, occurred_at_ms, task_key, run_id,
    (
        select name from task_revisions where task_key = act.task_key and revision = act.task_revision
    ) as task_name,
    substring(subject_id from '^app/[^/]+/(.*)') as app,
    coalesce(
        (
            select secret_ref from environments as earlier
            where project_id = version.project_id and position = version.position - 1
              and not exists (select 1 from destroyed_secrets where secret_ref = earlier.secret_ref)
        ),
        (select secret_ref from current_environments where project_id = version.project_id)
    ) as naming_ref
from account_losses as loss
join audit_events using (audit_key)
join environments as version using (audit_key)
left join run_acts as act using (audit_key);

comment on view loss_overview is
    'This view shows each loss with who caused it, and with the version that names its row: '
    'the one before the loss, or the newest once that is pruned.';

create view own_losses with (security_barrier) as
select * from loss_overview where project_id = any (array(table own_projects));

comment on view own_losses is 'This view shows loss_overview for the caller''s Projects.';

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
   or now_ms - last_ms >= case when run_id is null then app_pause_ms else run_pause_ms end
      and not exists (select from runs where run_id = loss.run_id and finished_at_ms is null);

comment on view losses_to_tell is
    'This view lists the untold losses of each run that has ended, and of each app that has '
    'paused. They share the told_key of their message.';

comment on view task_channels is
    'This view lists the channels to which the news of each task goes.';

create or replace function queue_notice(project_id text, kind text, detail text) returns void
language sql set search_path = ql3, pg_temp as $$
    select queue_facts($1, $2, $3, null);
$$;

comment on function queue_notice is
    'This routine queues a notification for each of a Project''s channels, or with null for every '
    'Project''s. Other routines call it.';

create or replace function note_conditions(machine text, disk_is_nearly_full boolean) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    delete from alerts where topic = 'queue_stalled' and project_id not in (table stalled_projects);
    delete from alerts
    where topic = 'disk_nearly_full' and subject = machine and not disk_is_nearly_full;
    with raised as (
        insert into alerts
        select 'queue_stalled', project_id, '' from channels
        where project_id in (table stalled_projects)
        union
        select 'disk_nearly_full', project_id, machine from channels where disk_is_nearly_full
        order by 1, 2
        on conflict do nothing
        returning *
    )
    -- The count makes it call queue_notice for every row, and not only for the first.
    select count(queue_notice(project_id, topic, nullif(subject, ''))::text) from raised;
    select note_hangs();
$$;

comment on function note_conditions is
    'This routine tells of a stalled queue, a nearly full disk and a hanging run, once while each '
    'lasts.';

create or replace view notification_pulse as
select
    coalesce((select min(due_at_ms) from notifications) <= (table clock), false)
        or exists (select from missed_tasks where not is_told)
        or exists (select from account_losses where told_key is null and not is_over)
        as has_due_notifications,
    exists (select from alerts where topic in ('queue_stalled', 'disk_nearly_full', 'hang'))
        or exists (select from hanging_runs) as has_conditions,
    (select min(due_at_ms) from notifications) as notification_due_at_ms;

comment on view notification_pulse is
    'This view has one row, which tells a node whether a notification is due and whether '
    'note_conditions has something to look at.';

create view notification_facts as
select
    notification.*, task.name as task_name,
    (select handle from task_handles where task_key = notification.task_key) as task
from notifications as notification
left join tasks as head on head.task_key = notification.task_key
left join task_revisions as task on task.task_key = head.task_key and task.revision = head.revision;

comment on view notification_facts is
    'This view shows each notification with the name and handle of its task.';

create view notification_log with (security_barrier) as
select
    notification_id, project_id, channel, kind, task, task_name, run_id, detail, queued_at_ms,
    state, attempts, tried_at_ms, error
from notification_facts where project_id = any (array(table readable_projects));

comment on view notification_log is
    'This view shows what became of each notification. It never shows a message''s text.';

comment on view channel_overview is
    'This view shows each channel, with how the last attempt went since the channel was given its '
    'address.';

comment on view runnable_tasks is
    'This view lists the tasks that may run: those that are enabled, in an active Project, and '
    'not waiting for their Envs.';

comment on view schedules is
    'This view shows each trigger''s schedule, and whether it is armed. A trigger is armed if it '
    'may fire: it is enabled, and pins the head of a task that may run.';

create or replace function admit_boot_runs() returns void
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    select from tasks where task_key in (select task_key from schedules where kind = 'boot')
    order by task_key for no key update;
    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state
    )
    select distinct on (task_key)
        task_key, task_revision, 'boot', trigger_no, revision, now_ms, now_ms, 'queued'
    from schedules, clock
    where kind = 'boot' and armed
      and task_key not in (
          select task_key from runs
          where finished_at_ms is null and coalesce(lease_until_ms >= now_ms, true)
      );
    select count(hurry_retry(task_key)::text) from waiting_retries join schedules using (task_key)
    where kind = 'boot' and armed;
$$;

comment on function admit_boot_runs is
    'This routine queues a run of each task that has an armed boot trigger and no live run. A '
    'waiting retry starts in its place.';

comment on function request_run is 'This routine queues a run that only this node will start.';

comment on view delayable_executions is
    'This view says which executions a random delay may apply to: those that begin with a script '
    'and have no word after it, such as `now`.';

comment on view random_delays is 'This view shows the random delay of each Project that has one.';

comment on function due_schedules is
    'This function lists the due schedules outside the given Projects, so that a locked '
    'Project''s backlog holds up no other.';

create view dashboard_labels with (security_barrier) as
select
    head.project_id, task_key,
    (label.key || case label.value when '' then '' else '=' || label.value end) collate "C" as label
from tasks as head
join task_revisions using (task_key, revision), json_each_text(labels_json::json) as label
where label.key not like 'cronledger/%' and label.key not like 'qinglong.io/%'
  and head.project_id = any (array(select project_id from allowed_operations('dashboard.read')));

comment on view dashboard_labels is
    'This view lists the labels that a person has given to each task, as the API words them.';

create view task_patterns as
select task_key, revision, nullif(coalesce(labels_json::jsonb ->> 'cronledger/fail-on', (
    select value from current_settings where project_id = task.project_id and name = 'fail-on'
)), 'off') as pattern
from task_revisions as task;

comment on view task_patterns is
    'This view gives the pattern that a run of each task''s revision would get now, or null.';

create view untold_hangs as
select run_id, task_key, project_id, duration_ms, sign
from hanging_runs as run join tasks as task using (task_key)
where not stop_requested
  and exists (select from task_channels where task_key = run.task_key offset 0)
  and not exists (
      select from task_durations
      where task_key = run.task_key and hangs_in_a_row >= 3 and run.duration_ms <= 3 * last_hang_ms
  )
  and not exists (
      select from alerts
      where topic = 'hang' and project_id = task.project_id and subject = run.run_id::text
  );

comment on view untold_hangs is
    'This view lists the hanging runs that are worth a message and have had none. A task that is '
    'simply slower than its schedule would send one for each run, so the fourth in a row has to '
    'take three times as long as the last.';

create view lasting_missed_tasks as
select missed.*, task.project_id
from missed_tasks as missed, lateral (
    select project_id from runnable_tasks where task_key = missed.task_key offset 0
) as task
where noted_at_ms > (select now_ms - kept_ms from clock, missed_run_limits)
  and not exists (
      select from task_revisions
      where task_key = missed.task_key and revision > missed.task_revision and not enabled offset 0
  );

comment on view lasting_missed_tasks is
    'This view lists the missed tasks that may run, have not been disabled since, and missed a run '
    'in the last 7 days.';

create view overdue_tasks as
select * from lasting_missed_tasks as missed
where not exists (
    select from runs
    where task_key = missed.task_key and finished_at_ms is null
      and coalesce(lease_until_ms >= (table clock), true)
    offset 0
);

comment on view overdue_tasks is
    'This view lists the tasks that have missed a run, and have no other waiting or running.';

create view overdue_task_overview with (security_barrier) as
select
    task_key, missed.project_id, head.task_id, task.name, due_at_ms,
    (select handle from task_handles where task_key = missed.task_key) as handle
from overdue_tasks as missed
join tasks as head using (task_key)
join task_revisions as task using (task_key, revision)
where missed.project_id = any (array(table readable_projects));

comment on view overdue_task_overview is
    'This view shows the overdue tasks that the caller may read, with their names.';

create function start_missed_tasks(event_id uuid, project_id text, target text, task_keys bigint[])
returns audit_events
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    -- First, so that of two requests at once the second sees the runs of the first.
    select lock_project(project_id, 'task.start');
    select * from start_tasks(
        $1, $2, $3, array(select task_key from overdue_tasks where task_key = any (task_keys))
    );
$$;

comment on function start_missed_tasks is
    'This routine queues one run of each of these tasks that is still overdue.';

create or replace view ended_runs as
select
    run_id, finished_at_ms,
    (select project_id from tasks where task_key = run.task_key) as project_id,
    (cause <> 'schedule' or coalesce(scheduled_at_ms <= (
        select cursor_ms from triggers where task_key = run.task_key and trigger_no = run.trigger_no
    ), true)) and run_id <> all (array(table failures_being_retried)) as is_settled,
    (
        -- In this form only runs_of_task can answer it, and not the primary key.
        select run_id from runs
        where task_key = any (array[run.task_key]) and run_id > run.run_id
        order by task_key, run_id limit 1 offset 19
    ) is null as is_among_newest
from runs as run
where finished_at_ms is not null;

comment on view ended_runs is
    'This view shows the finished runs. One is not settled while its trigger''s cursor is behind '
    'it, as after a clock was put back, or while it is being retried.';

create view run_expiries as
select project_id, (table clock) - value::bigint as ended_by_ms
from current_settings where name = 'log-retention';

comment on view run_expiries is
    'This view gives each Project the time by which a run must have ended to expire, by its setting.';

create or replace function old_runs(
    project_id text, ended_by_ms bigint, after_ms bigint, after_run_id bigint, most integer
) returns table (run_id bigint, finished_at_ms bigint, may_go boolean)
language sql stable security definer set search_path = ql3, pg_temp
set jit = off set enable_seqscan = off set enable_bitmapscan = off as $$
    with expiries as materialized (
        select project_id, coalesce($2, ended_by_ms) as ended_by_ms from run_expiries
    )
    select run_id, finished_at_ms, case
        when finished_at_ms > (select ended_by_ms from expiries where project_id = run.project_id)
            then false
        else is_settled and ($1 is not null or not is_among_newest)
    end
    from ended_runs as run
    where run_id = any (array(
        select run_id from ended_runs
        where finished_at_ms between after_ms and (select max(ended_by_ms) from expiries)
          and (finished_at_ms > after_ms or run_id > after_run_id)
          and case
              when $1 is null then (select subject_for('env.expire') = 'cronledger/serve')
              else project_id = $1 and (select $1 in (table readable_projects))
          end
        order by finished_at_ms, run_id limit most
    ))
    order by finished_at_ms, run_id;
$$;

comment on function old_runs is
    'This function returns a page of old runs: of one Project, to prune, or with null of every '
    'Project, for a scheduler. With no time, each Project''s setting gives it.';

comment on function delete_settled_runs is
    'This routine deletes those of the given runs that are settled and not locked, and returns '
    'how many.';

comment on function expire_listed_runs is
    'This routine is one step of a scheduler''s retention, which leaves each task its newest 20 '
    'runs.';

create view concurrency_limits as
select project_id, value::integer as most
from current_settings where name = 'concurrency' and is_set;

comment on view concurrency_limits is
    'This view lists the Projects that have the setting `concurrency`.';

create view oldest_runs_of_projects as
select run_id from (
    select run_id, row_number() over (partition by project_id order by run_id) as place
    from (
        select run_id, (select project_id from tasks where task_key = runs.task_key) from runs
        where (select count(*) from projects) > 1 and exists (table concurrency_limits)
          and state = 'queued' and finished_at_ms is null
          and coalesce(delayed_until_ms, 0) <= (table clock)
    ) as queued
) as placed
where place <= 64;

comment on view oldest_runs_of_projects is
    'This view lists the oldest queued runs of each Project, if one has a limit. The long queue '
    'of a Project that is at its limit must not hide the runs of the others.';

create view task_retries as
select
    task_key,
    coalesce(nullif(labels_json::jsonb ->> 'cronledger/retries', ''), (
        select value from current_settings where project_id = head.project_id and name = 'retries'
    ))::integer as retries,
    coalesce(nullif(labels_json::jsonb ->> 'cronledger/retry-delay', ''), (
        select value from current_settings
        where project_id = head.project_id and name = 'retry-delay'
    ))::integer as retry_delay_ms
from tasks as head join task_revisions using (task_key, revision);

comment on view task_retries is
    'This view gives each task its number of retries and their delay: its own, or else its '
    'Project''s.';

create or replace view run_history with (security_barrier) as
select
    run_id, task_key, task_revision, cause, trigger_no, trigger_revision, audit_key,
    scheduled_at_ms, admitted_at_ms, state, reason, node, node_login, lease_until_ms,
    stop_requested, secret_ref, started_at_ms, finished_at_ms, exit_code,
    task.project_id, task.task_id, delayed_until_ms, attempt, after_run_id
from runs as run join tasks as task using (task_key)
where task.project_id = any (array(table readable_projects));

comment on view run_history is
    'This view shows the runs that the caller may read, with each one''s Project and task id.';

create view run_overview as
select
    run.*, task.project_id, task.task_id,
    (
        select name from task_revisions where task_key = task.task_key and revision = task.revision
    ) as task_name,
    (select handle from task_handles where task_key = task.task_key) as task_handle
from runs as run join tasks as task using (task_key);

comment on view run_overview is
    'This view shows the runs of every Project, each with its task''s id, name and shortest '
    'handle.';

create function list_runs(
    project_id text, task_key bigint, states text[], since_ms bigint, before_run_id bigint,
    most bigint, has_started boolean default null, ended_from_ms bigint default null,
    ended_until_ms bigint default null
) returns setof run_overview
language plpgsql stable security definer set search_path = ql3, pg_temp set jit = off
set plan_cache_mode = force_custom_plan as $$
#variable_conflict use_column
begin
    if $1 in (table readable_projects) then
        return query
        select * from run_overview
        where project_id = $1 and ($2 is null or task_key = $2) and ($3 is null or state = any ($3))
          and ($4 is null or scheduled_at_ms >= $4) and ($5 is null or run_id < $5)
          and ($7 is null or (started_at_ms is not null) = $7)
          and ($8 is null or finished_at_ms >= $8) and ($9 is null or finished_at_ms < $9)
          -- Or it would walk back through every later run. The sum keeps max() off that index.
          and ($9 is null or run_id <= (
              select max(run_id + 0) from runs where finished_at_ms >= $8 and finished_at_ms < $9
          ))
          -- It follows from the states, and lets the index live_runs answer.
          and ($3 <@ '{queued,running}' is not true or finished_at_ms is null)
        order by run_id desc limit most;
    end if;
end $$;

comment on function list_runs is
    'This function returns a page of runs, the newest first. A null argument is no filter. A view '
    'behind a security barrier would sort all the runs for each page.';

create function runs_to_search(
    project_id text, task_key bigint, since_ms bigint, until_ms bigint, last_run_id bigint,
    most bigint
) returns setof run_overview
language plpgsql stable security definer set search_path = ql3, pg_temp set jit = off
set plan_cache_mode = force_custom_plan as $$
#variable_conflict use_column
begin
    if $1 in (table readable_projects) then
        return query
        select * from run_overview
        where project_id = $1 and ($2 is null or task_key = $2) and started_at_ms is not null
          and ($3 is null or finished_at_ms is null or finished_at_ms >= $3)
          and ($4 is null or started_at_ms < $4) and ($5 is null or run_id <= $5)
        order by run_id desc limit most;
    end if;
end $$;

comment on function runs_to_search is
    'This function gives a page of the runs that were running at some time between two instants, '
    'the newest first. Null is no filter.';

comment on view live_run_counts is
    'This view counts the queued and the running runs of each task that the caller may read.';

create function put_grants(grants_json jsonb) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('grant_is_authorized') where not exists (select from current_authority);
    insert into grant_revisions
    select
        authority.project_id, value ->> 0, value ->> 1, value ->> 2,
        coalesce(before.revision, 0) + 1, (value ->> 3)::boolean, value ->> 4, audit_key
    from current_authority as authority
    cross join jsonb_array_elements(grants_json)
    left join current_grants as before
        on (before.project_id, holder, kind, item)
            = (authority.project_id, value ->> 0, value ->> 1, value ->> 2)
    where before.revision is null
       or operation = 'grant.set' and (not is_by_hand or is_granted <> (value ->> 3)::boolean);
    select queue_notice(project_id, 'variables_granted', holder)
    from current_authority join grant_revisions using (project_id, audit_key)
    where operation = 'grant.keep' and is_granted group by project_id, holder;
$$;

comment on function put_grants is
    'This routine appends grants, given as [[holder, kind, item, is granted, sealed name], ...]. '
    'It passes over what a person has already set so, and over what has been judged before. What '
    'a node grants by itself is told through the channels.';

create function note_asks(project_id text, asker text, asks_json jsonb) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('grant_is_authorized')
    where not acts_as_a_node() and not exists (select from allowed_fence($1, 'grant.judge'));
    with noted as (
        insert into variable_asks
        select $1, $2, value ->> 0, (value ->> 1)::boolean, value ->> 2, now_ms
        from jsonb_array_elements(asks_json), clock
        on conflict do nothing returning item, is_withheld
    )
    select queue_notice($1, 'variables_wanted', $2) where exists (
        select from noted where is_withheld and item not in (
            select item from current_grants where project_id = $1 and holder = $2 and is_by_hand
        )
    );
$$;

comment on function note_asks is
    'This routine notes what a run or a new commit asked for, given as [[item, is withheld, '
    'sealed name], ...]. A withheld variable that is new to the list is told through the '
    'channels, unless a person revoked it.';

create view script_run_times with (security_barrier) as
select
    task.project_id, task.subscription_id, sandbox, started_at_ms,
    coalesce(finished_at_ms, lease_until_ms) as ended_at_ms
from runs join task_subscriptions as task using (task_key)
where started_at_ms is not null
  and task.project_id = any ((select projects_with_readable_scripts())::text[])
union all
select project_id, (
    select min(subscription_id) from script_run_places where audit_key = run.audit_key
), sandbox, started_at_ms, coalesce(finished_at_ms, lease_until_ms)
from script_runs as run
where project_id = any ((select projects_with_readable_scripts())::text[]);

comment on view script_run_times is
    'This view shows when each run was going, with the subscription of its task or its script.';

comment on view library_history is
    'This view shows every addition and removal of a library that the caller may read, with who '
    'made it and when.';

create or replace view current_libraries with (security_barrier) as
select
    project_id, kind, name, revision, subject_id as created_by, occurred_at_ms as created_at_ms,
    package
from listed_packages join audit_events using (audit_key, project_id)
where project_id = any (array(table readable_projects));

comment on view current_libraries is
    'This view shows the libraries that are on each Project''s list now.';

create view new_setting_secrets as
select setting.name as setting, secret.name as secret_name
from open_batch as batch
cross join code_settings as setting
join secret_revisions as secret
    on secret.project_id = batch.project_id and secret.kind = 'setting'
   and secret.name = setting.name || '/' || batch.audit_key::text;

comment on view new_setting_secrets is
    'This view lists the secrets that the open change set has written, each with its setting.';

create function put_setting(name text, value text, after_revision integer default null)
returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('write_is_in_open_batch') where not exists (select from open_batch);
    select refuse('setting_is_known') where $1 not in (select name from known_settings);
    select refuse('setting_revisions_are_consecutive')
    from open_batch join current_settings as setting using (project_id)
    where setting.name = $1 and revision <> after_revision;
    insert into setting_revisions
    select project_id, $1, revision + 1, $2, audit_key, secret.secret_name
    from open_batch join current_settings as setting using (project_id)
    left join new_setting_secrets as secret on secret.setting = $1
    where setting.name = $1 and (case when is_set then setting.value end, setting.secret_name)
        is distinct from ($2, secret.secret_name);
$$;

comment on function put_setting is
    'This routine sets a setting in the open change set, or unsets it with null. An unchanged '
    'value is not written. For a value with a login, or for a key, call put_secret first. '
    'after_revision is the one that the caller read, or null if a newer one is no conflict.';

create or replace view setting_history with (security_barrier) as
select
    project_id, name, revision, value, subject_id as created_by,
    min(occurred_at_ms) over (partition by project_id, name order by revision desc) as created_at_ms,
    secret_name
from setting_revisions join audit_events using (audit_key, project_id)
where project_id = any (array(table readable_projects));

comment on view setting_history is
    'This view shows every revision of each setting that the caller may read, with who made it '
    'and when.';

comment on function batch_contents is
    'This function counts the task revisions of a batch, and the trigger revisions that pin them.';

comment on view change_set_contents is
    'This view shows what each change set really holds. Its seal and store_faults compare the '
    'counts with it.';

comment on function seal_change_set is
    'This routine counts the open change set and seals it. It returns the seal.';

comment on function projects_to_pull is
    'This function lists the Projects whose subscriptions the caller may read. A node may read '
    'all.';

create or replace view attempt_history with (security_barrier) as
select * from pull_attempts where project_id = any ((select projects_to_pull())::text[]);

comment on view attempt_history is
    'This view shows the attempts to pull the subscriptions that the caller may read.';

create view pull_schedules with (security_barrier) as
select
    head.project_id, head.subscription_id,
    case when is_pulled and enabled then schedule end as schedule,
    (select timezone from project_timezones where project_id = head.project_id),
    coalesce(newest.attempt_id, 0) as attempt_id,
    coalesce(newest.started_at_ms, head.created_at_ms) as since_ms,
    case newest.state when 'running' then newest.lease_until_ms end as lease_until_ms,
    exists (
        select from pull_attempts
        where project_id = head.project_id and subscription_id = head.subscription_id
          and state = 'queued'
          -- A clock that has gone back ends a retry's wait.
          and (retry_at_ms > (table clock) and newest.started_at_ms <= (table clock)) is not true
    ) or is_pulled and enabled and newest.error is not distinct from 'pull_was_cut_off' and (
        select error from pull_attempts
        where project_id = head.project_id and subscription_id = head.subscription_id
          and attempt_id < newest.attempt_id
        order by attempt_id desc limit 1
    ) is distinct from 'pull_was_cut_off' as is_wanted,
    (select secret_ref from current_environments where project_id = head.project_id) as envs_ref,
    (
        select retry_at_ms from pull_attempts
        where project_id = head.project_id and subscription_id = head.subscription_id
          and state = 'queued'
    ) as retry_at_ms
from subscription_heads as head
left join lateral (
    select * from pull_attempts
    where project_id = head.project_id and subscription_id = head.subscription_id
      and started_at_ms is not null
    order by attempt_id desc limit 1
) as newest on true
where head.project_id in (select project_id from projects where status = 'active')
  and head.project_id = any ((select projects_to_pull())::text[]);

comment on view pull_schedules is
    'This view shows what a node needs to tell when each subscription is due. An attempt that was '
    'cut off is made again, once.';

create view checkouts with (security_barrier) as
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
                select from pull_attempts, clock
                where project_id = pull.project_id and subscription_id = pull.subscription_id
                  and state = 'running' and now_ms between started_at_ms and lease_until_ms
            ) as is_being_pulled,
            exists (
                select from subscription_revisions
                where project_id = pull.project_id and subscription_id = pull.subscription_id
                  and removed and audit_key > pull.audit_key
            ) as is_removed
        from last_pulls as pull join audit_events using (audit_key, project_id)
    ) as pulled
) as ranked
where turn = 1 and project_id = any ((select projects_to_pull())::text[]);

comment on view checkouts is
    'This view gives each folder or single file of a subscription the commit that its checkout '
    'must have: that of the newest pull there. A pull is unfinished until an attempt has ended '
    'with its files in place. A removed subscription counts only where no other has pulled.';

create function pull_moves_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off set enable_seqscan = off as $$
declare
    pull open_pull;
begin
    select * into pull from open_pull;
    perform refuse('write_is_in_open_batch') from added
    where audit_key is distinct from pull.audit_key;
    perform refuse('move_fits_its_pull') from added
    where old_path = new_path or case when is_folder then new_path <> pull.folder else array(
        select path from (values (old_path), (new_path)) as both_ends (path), lateral (
            select from subscription_scripts
            where project_id = pull.project_id and subscription_id = pull.subscription_id
              and script = path and last_pull_no = pull.pull_no
            offset 0
        ) as listed
    ) <> array[new_path] end;
    return null;
end $$;

comment on function pull_moves_guard is
    'This guard checks that a move is the open pull''s, and leads from what has gone to what is '
    'there.';

create view place_moves_due as
select audit_key, old_path, new_path, is_folder, exists (
    select from subscription_places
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
        end collate "C" as old_path
    from open_pull as pull
) as moved
where old_path <> new_path;

comment on view place_moves_due is
    'This view has a row if the open pull puts its subscription''s folder or single file under '
    'another name than it had.';

create function find_moves(pull open_pull, scripts_json jsonb) returns void
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    insert into pull_moves select * from place_moves_due;
    insert into pull_moves
    with loose as materialized (select * from unmatched_scripts),
    clues as (
        -- A name that is only the file's, such as index.js, says the least.
        select case when is_named then 1 else 4 end as doubt, name collate "C" as clue, path, is_new
        from loose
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
        from jsonb_array_elements(scripts_json)
        join loose as gone on gone.path = value ->> 4 and not gone.is_new
        join loose as come on come.path = value ->> 0 and come.is_new
        where cast(value ->> 5 as integer) >= case
            when gone.is_named and come.is_named and gone.name <> come.name then 80 else 50
        end
    )
    select pull.audit_key, old_path, new_path, false, false from (
        select
            *, row_number() over (partition by old_path order by doubt, new_path) as old_turn,
            row_number() over (partition by new_path order by doubt, old_path) as new_turn
        from pairs
        -- A stranger's name for a file must not act in a line that a shell reads.
        where new_path !~ '[] !#$&()*;<>?[{|}~]|/-'
           or old_path not in (select path from loose where is_in_a_line)
    ) as ranked
    where old_turn = 1 and new_turn = 1;
end $$;

comment on function find_moves is
    'This routine records the open pull''s moves. A renamed script is known by the name in its '
    'header, by git''s measure of likeness, or by its digest.';

create function moved_spec(pull_key bigint, folder text, execution_key bigint, script text)
returns text
language plpgsql stable set search_path = ql3, pg_temp as $$
declare
    execution  execution_revisions;
    old_folder text := (select old_path from pull_moves where audit_key = pull_key and is_folder);
    name_at    integer := length(folder) + case folder when '' then 1 else 2 end;
    spec       text;
    renamed    record;
begin
    select * into execution from execution_revisions as given where given.execution_key = $3;
    spec := coalesce(with_new_path(execution.spec_json, old_folder, folder), execution.spec_json);
    for renamed in
        select *, substr(old_path, name_at) as old_name from pull_moves
        where audit_key = pull_key and not is_folder and new_path = script
        union
        select *, substr(old_path, name_at) from pull_moves
        where (execution.kind = 'shell' or execution.args_json <> '[]' or execution.work_dir <> '')
          and audit_key = pull_key and not is_folder
          and strpos(spec, substr(old_path, name_at)) > 0
        order by old_path
    loop
        if renamed.new_path = script and folder <> '' and strpos(spec, folder) > 0
            and strpos(spec, renamed.old_path) = 0
        then  -- as in `cd FOLDER && node a.js`
            spec := with_new_path(spec, renamed.old_name, substr(renamed.new_path, name_at));
        else
            spec := with_new_path(spec, renamed.old_path, renamed.new_path);
        end if;
    end loop;
    return spec;
end $$;

comment on function moved_spec is
    'This function gives the spec of a task of this script after the moves of a pull.';

create or replace view script_history with (security_barrier) as
select * from subscription_scripts where project_id = any ((select projects_to_pull())::text[]);

comment on view script_history is
    'This view shows every script that pulls have found, for the subscriptions that the caller '
    'may read.';

create or replace view pulled_file_history with (security_barrier) as
select * from pulled_files where project_id = any ((select projects_to_pull())::text[]);

comment on view pulled_file_history is
    'This view shows every path and digest that pulls have written, for the subscriptions that '
    'the caller may read.';

create or replace view pull_history with (security_barrier) as
select pull.*, event.subject_id as pulled_by, event.occurred_at_ms as pulled_at_ms, counted.*
from pulls as pull join attributed_events as event using (audit_key), lateral (
    select
        count(*) filter (where change = 'add') as added,
        count(*) filter (where change = 'archive') as retired,
        count(*) filter (where change = 'restore') as restored
    from pull_changes where audit_key = pull.audit_key
) as counted
where pull.project_id = any ((select projects_to_pull())::text[]);

comment on view pull_history is
    'This view shows each pull, with who made it, when, and how many tasks it added, retired and '
    'restored.';

create view ql_filters with (security_barrier) as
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
      and subscription.project_id = any ((select projects_to_pull())::text[])
) as used
where not exists (
    select from subscription_revisions
    where project_id = used.project_id and subscription_id = used.subscription_id
      and removed and revision >= used.revision
)
group by project_id, subscription_id, whitelist, blacklist, dependences, extensions, adds_tasks;

comment on view ql_filters is
    'This view lists each set of filters that a `ql repo` subscription has had since it was '
    'added. Several lines for one repository take turns in it.';

create view pull_rules with (security_barrier) as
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
) as setting using (project_id)
where project_id = any ((select projects_to_pull())::text[]);

comment on view pull_rules is
    'This view says how each subscription is pulled: by its own choices, or else by the settings.';

comment on view pull_change_history is
    'This view shows what each pull did to each task, for the subscriptions that the caller may '
    'read.';

create view subscription_history with (security_barrier) as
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
where subscription.project_id = any (array(table readable_projects));

comment on view subscription_history is
    'This view shows every revision of each subscription that the caller may read, with who made '
    'it and when.';

create view subscription_overview with (security_barrier) as
select
    head.project_id, head.subscription_id, head.revision, legacy_created_at, name, alias, spec_json,
    adds_tasks, archives_tasks, is_pulled, needs_review, is_held, pinned_commit,
    pull.pull_no, pull.commit_id, pull.content_digest,
    (select occurred_at_ms from audit_events where audit_key = pull.audit_key) as pulled_at_ms,
    last.state as last_state, last.error as last_error,
    (
        select case
            when state = 'waiting' and commit_id is distinct from pull.commit_id
                and commit_id is distinct from pinned_commit then commit_id
        end
        from pull_attempts
        where project_id = head.project_id and subscription_id = head.subscription_id
          and commit_id is not null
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
          and name = head.subscription_id::text
    ) as secret_ref,
    (
        select occurred_at_ms from subscription_revisions join audit_events using (audit_key)
        where subscription_revisions.project_id = head.project_id
          and subscription_id = head.subscription_id and revision = 1
    ) as added_at_ms,
    (
        select count(*) from subscription_revisions
        where project_id = head.project_id and subscription_id = head.subscription_id and removed
    ) as removals,
    head.created_at_ms as revised_at_ms, gives_default_schedule, pull.script_count
from subscription_heads as head
left join last_pulls as pull using (project_id, subscription_id)
left join last_attempts as last using (project_id, subscription_id)
where head.project_id = any ((select projects_to_pull())::text[]);

comment on view subscription_overview is
    'This view shows each current subscription with its last pull, its last attempt and any '
    'commit that waits for review.';

comment on view removed_subscriptions is
    'This view lists the subscriptions that have been removed, and whether each still has a '
    'secret.';

comment on view runs_whose_logs_stay is
    'This view lists the runs whose logs `ql rmlog` spares: the live ones, and each task''s '
    'newest.';

comment on view next_subscription_ids is
    'This view gives each Project''s next subscription id. It is well past those of an adopted '
    'panel, which may go on adding its own until the cutover.';

create function begin_new_subscription(event_id uuid, project_id text, operation text)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select lock_project(project_id, operation);  -- first, or two at once would choose the same
    select begin_change_set(event_id, project_id, operation, (
        select subscription_id::text from next_subscription_ids where project_id = $2
    ));
$$;

comment on function begin_new_subscription is
    'This routine begins the change set of a new subscription, whose id it chooses as the target.';

create view given_schedules as
select
    audit_key, project_id, subscription_id, pull_no, task_key, script, schedule_from, revision, (
        select expression from trigger_revisions
        where task_key = task.task_key and task_revision = task.revision and enabled
    ) as expression
from pulls as pull join pull_changes as planned using (audit_key), lateral (
    select task_key, revision from task_revisions
    where audit_key = pull.audit_key and task_key
        = (select task_key from tasks where project_id = pull.project_id and task_id = planned.task_id)
    offset 0
) as task
where schedule_from <> 'header' or schedule_from = 'header' and change <> 'add';

comment on view given_schedules is
    'This view shows each schedule that a pull gave, but for those that new tasks had from their '
    'headers.';

create view pull_schedule_history with (security_barrier) as
select project_id, subscription_id, pull_no, script, schedule_from, expression
from given_schedules where project_id = any ((select projects_to_pull())::text[]);

comment on view pull_schedule_history is
    'This view shows given_schedules, for the subscriptions that the caller may read.';

create view schedule_news as
select audit_key, schedule_from, jsonb_build_object(
    'count', count(*), 'schedule', min(expression),
    'scripts', (array_agg(script order by script))[:10]
) as facts
from given_schedules group by audit_key, schedule_from;

comment on view schedule_news is
    'This view has what a notification says of each kind of schedule that a pull gave.';

create view summary_outcomes as
select
    counted.project_id, outcome, sum(runs) as runs, count(*) as tasks,
    coalesce(
        jsonb_agg(jsonb_build_array(left(name, 40), runs))
            filter (where place <= 10 and outcome <> 'succeeded'),
        '[]'
    ) as named_json
from (
    select
        *, row_number() over (partition by project_id, outcome order by runs desc, task_key) as place
    from summary_counts
) as counted
join tasks using (task_key) join task_revisions using (task_key, revision)
group by counted.project_id, outcome;

comment on view summary_outcomes is
    'This view adds up each outcome, and names the ten tasks that had it most often.';

create view task_links as
select
    project_id, task_key, task_id, revision, audit_key,
    labels_json::jsonb ->> 'cronledger/follows' collate "C" as followed_id
from task_revisions as task
where labels_json like '%"cronledger/follows":%' and labels_json::jsonb ->> 'cronledger/follows' <> ''
  and revision = (select revision from tasks where task_key = task.task_key);

comment on view task_links is 'This view lists the tasks that follow another.';

create view relinked_tasks as
select audit_key, project_id, task_key
from task_revisions as task
where labels_json like '%"cronledger/follows":%'
  and labels_json::jsonb ->> 'cronledger/follows' is distinct from (
      select labels_json::jsonb ->> 'cronledger/follows' from task_revisions
      where task_key = task.task_key and revision = task.revision - 1
  );

comment on view relinked_tasks is
    'This view lists the tasks of each batch that follow another one than they did before.';

create function check_chains(project_id text) returns void
language sql set search_path = ql3, pg_temp set jit = off as $$
    select refuse('followed_task_exists') from task_links
    where project_id = $1
      and not exists (select from tasks where project_id = $1 and task_id = followed_id offset 0);
    with recursive links as materialized (
        select followed_id, task_id from task_links where project_id = $1
    ),
    steps (first_id, last_id, length) as (
        select followed_id, task_id, 2 from links
        union all
        select first_id, task_id, length + 1 from steps join links on followed_id = last_id
        where last_id <> first_id and length <= 32
    )
    select case
        when bool_or(last_id = first_id) then refuse('chain_has_no_cycle')
        when max(length) > 32 then refuse('chain_length_within_limit')
    end
    from steps;
$$;

comment on function check_chains is
    'This routine refuses a Project''s chains unless each is whole, has an end, and has 32 tasks at '
    'most.';

create view task_sequels with (security_barrier) as
select project_id, task_key, retries, retry_delay_ms, to_json(array(
    select task_key from task_links where project_id = head.project_id and followed_id = head.task_id
))::text as followers_json
from tasks as head join task_retries using (task_key)
where project_id = any (array(table readable_projects));

comment on view task_sequels is
    'This view shows what comes after a run of each task that the caller may read: its retries, '
    'and the keys of its followers.';

comment on view task_states is
    'This view shows the state of each revision of a task. An archived task is disabled, and has '
    'the label cronledger/archived. Its digest covers that.';

create view task_code as
select
    task_key, revision, spec_json::jsonb - 'overlap' as spec,
    (
        select jsonb_object_agg(key, value) from jsonb_each(labels_json::jsonb)
        where key like 'cronledger/sandbox%'
    ) as sandbox
from task_revisions join execution_revisions using (execution_key);

comment on view task_code is
    'This view shows all of a revision that decides what runs, with what, and in which sandbox.';

comment on view task_transitions is
    'This view says what each change of state makes of each revision. It leaves the rest as it is.';

comment on view triggers_to_repin is
    'This view gives the next revision of each trigger whose task the open batch has revised.';

comment on function put_task is
    'This routine adds or revises a task in the open change set. after_revision is the one that '
    'the caller read, or 0 for a new task. triggers_json lists [enabled, spec as text] for each '
    'trigger, in order.';

create function planned_triggers(
    project_id text, task_id text, wanted_json jsonb, timezone text, misfire_policy text,
    first_timezone text
) returns table (enabled boolean, kind text, expression text, timezone text, misfire_policy text)
language sql stable security definer set search_path = ql3, pg_temp set jit = off as $$
    with task as materialized (
        select task_key, labels_json::jsonb as labels
        from tasks as head join task_revisions using (task_key, revision)
        where head.project_id = $1 and head.task_id = $2 and $1 in (table readable_projects)
    ),
    present as materialized (
        select pinning.*
        from triggers join trigger_revisions as pinning using (task_key, trigger_no, revision)
        where task_key = (select task_key from task)
    ),
    usual as (
        select
            coalesce(
                $4, labels ->> 'cronledger/timezone', first.timezone, first_timezone
            ) as timezone,
            coalesce(
                $5, labels ->> 'cronledger/misfire', first.misfire_policy, 'skip'
            ) as misfire_policy
        from (select) as one_row
        left join task on true
        left join (
            select * from present where kind = 'cron' order by enabled desc, trigger_no limit 1
        ) as first on true
    ),
    planned (trigger_no, enabled, kind, expression, timezone, misfire_policy) as (
        select
            no, true, case when wanted ->> 0 is null then 'boot' else 'cron' end, wanted ->> 0,
            case when wanted ->> 0 is not null then coalesce(wanted ->> 1, timezone) end,
            case when wanted ->> 0 is not null then coalesce(wanted ->> 2, misfire_policy) end
        from usual, jsonb_array_elements(wanted_json) with ordinality as listed (wanted, no)
        union all
        select trigger_no, false, kind, expression, timezone, misfire_policy from present
        where trigger_no > jsonb_array_length(wanted_json)
        union all
        select
            trigger_no, enabled, kind, expression,
            coalesce(case when enabled and kind = 'cron' then $4 end, timezone),
            coalesce(case when enabled and kind = 'cron' then $5 end, misfire_policy)
        from present where wanted_json is null
    )
    select enabled, kind, expression, timezone, misfire_policy from planned order by trigger_no;
$$;

comment on function planned_triggers is
    'This function lists the triggers that a task is to have after an edit. wanted_json lists '
    '[expression or null for @boot, zone, misfire policy], or is null to keep the schedules. What '
    'is left null is as in the task''s first schedule. A trigger keeps its number, so one that is '
    'no longer wanted is turned off.';

create or replace view task_history with (security_barrier) as
select
    head.task_key, head.project_id, head.task_id, task.revision, task.name, task.labels_json,
    task.enabled,
    -- Not a join, whose row counts under EXPLAIN would tell of another Project's commands.
    (select spec_json from execution_revisions where execution_key = task.execution_key),
    recipe.recipe_json,
    encode(task.mutation_id, 'hex')::uuid as mutation_id,
    encode(task.content_digest, 'hex') as content_digest,
    event.event_id as batch_id, event.operation, event.subject_id as created_by,
    created_at_ms, task.revision = head.revision as is_current,
    to_timestamp(created_at_ms / 1000.0) as created_at
from tasks as head
join task_revisions as task using (task_key)
join context_recipes as recipe using (recipe_key)
join attributed_events as event using (audit_key)
-- time_travel.sql says why the later revisions count.
cross join lateral (select (
    select min(occurred_at_ms) from task_revisions as later join audit_events using (audit_key)
    where later.task_key = task.task_key and later.revision >= task.revision
) as created_at_ms) as dated
where task.project_id = any (array(table readable_projects))
  and (select sealed from batches where audit_key = task.audit_key);

comment on view task_history is
    'This view shows every sealed revision of each task that the caller may read, with who made '
    'it and when.';

create view current_tasks as
select
    task.*, task_key in (table held_tasks) as held,
    (select subscription_id from task_subscriptions where task_key = task.task_key)
        as subscription_id,
    (select number from task_numbers where task_key = task.task_key),
    (select archived from task_states where task_key = task.task_key and revision = task.revision)
from task_history as task where is_current;

comment on view current_tasks is
    'This view shows the current revision of each task, with its number, its subscription and '
    'whether it is held or archived.';

create view execution_lines as
select execution_key, case kind when 'shell' then command else 'task ' || case
    when timeout_ms is null then ''
    when timeout_ms % 86400000 = 0 then '-m ' || timeout_ms / 86400000 || 'd '
    when timeout_ms % 3600000 = 0 then '-m ' || timeout_ms / 3600000 || 'h '
    when timeout_ms % 60000 = 0 then '-m ' || timeout_ms / 60000 || 'm '
    else '-m ' || trim_scale(timeout_ms / 1000.0) || 's '
end || (
    select string_agg(case
        when word = '' or word ~ '[ |&;<>()$`*?[{#~"''\t\n\\]'
            then '''' || replace(word, '''', '''"''"''') || ''''
        else word
    end, ' ' order by place)
    from unnest(
        array[case when command like '-%' then '--' end, command, nullif(mode, 'plain')]
        || account_variable || string_to_array(account_list, ' ')
        || case when args_json <> '[]' then
            case when command ~ '[.](m?js|pyc?|ts|sh)$' then '--' end
            || array(select jsonb_array_elements_text(args_json::jsonb))
        end
    ) with ordinality as listed (word, place)
) end as line
from execution_revisions;

comment on view execution_lines is
    'This view gives each execution''s line as a person would type it. Lists show and search this '
    'line.';

create function find_tasks(project_id text, names text[], prefers_archived boolean default false)
returns table (asked text, task_key bigint, handle text)
language sql stable security definer set search_path = ql3, pg_temp set jit = off as $$
    with by_id as materialized (
        select asked, coalesce(
            (
                select task_key from tasks
                where project_id = $1 and task_id = 'legacy-cron:' || asked
            ),
            (select task_key from tasks where project_id = $1 and task_id = asked),
            (
                select task_key from task_numbers
                where project_id = $1
                  and number = case when asked ~ '^[1-9][0-9]{0,17}$' then asked::bigint end
            )
        ) as task_key
        from unnest(names) as asked where $1 in (table readable_projects)
    ),
    found as (
        select asked, task_key, 1 as choice from by_id where task_key is not null
        union all
        select
            asked, head.task_key,
            rank() over (partition by asked order by archived <> prefers_archived)
        from by_id
        join task_states as task on task.name = asked
        join tasks as head on head.task_key = task.task_key and head.revision = task.revision
        where by_id.task_key is null and head.project_id = $1
    )
    select asked, task_key, (select handle from task_handles where task_key = found.task_key)
    from found where choice = 1 order by task_key;
$$;

comment on function find_tasks is
    'This function finds the tasks that some names stand for. It tries each name as the id of a '
    'panel''s row, a task''s id, a number, and last as the name of tasks. Of tasks with one name, '
    'the live ones win over the archived, unless prefers_archived is set.';

comment on view trigger_history is
    'This view shows every sealed revision of each trigger that the caller may read.';

comment on view current_triggers is 'This view shows the current revision of each trigger.';

create view unplanned_triggers with (security_barrier) as
select task.project_id, task.task_id, expression, timezone
from triggers as head
join trigger_revisions as pinning using (task_key, trigger_no, revision)
join tasks as task using (task_key)
join task_revisions as newest on newest.task_key = task.task_key and newest.revision = task.revision
where head.due_at_ms is null and pinning.enabled and newest.enabled and kind = 'cron'
  and task.project_id = any (array(table readable_projects));

comment on view unplanned_triggers is
    'This view lists the enabled schedules for which no node has found a next time.';

create function tasks_at(instant timestamptz)
returns table (
    task_key bigint, project_id text, task_id text, number bigint, handle text, revision integer,
    name text, enabled boolean, archived boolean, labels_json text, schedules_json text,
    line text, spec_json text, content_digest text, subscription_id bigint, created_by text,
    valid_from timestamptz, valid_until timestamptz, valid_from_ms bigint, valid_until_ms bigint,
    last_state text, failing boolean
)
language sql stable security definer set search_path = ql3, pg_temp set jit = off as $$
    with periods as (
        select *, lead(valid_from_ms) over (partition by task_key order by revision) as valid_until_ms
        from (
            select
                task_key, revision, subject_id,
                min(occurred_at_ms) over (partition by task_key order by revision desc)
                    as valid_from_ms
            from task_revisions as task join attributed_events using (audit_key)
            where task.project_id = any (array(table readable_projects))
              and (select sealed from batches where audit_key = task.audit_key)
        ) as dated
    )
    select
        task_key, task.project_id, task_id,
        (select number from task_numbers where task_key = task.task_key),
        (select handle from task_handles where task_key = task.task_key),
        revision, name, enabled, archived, labels_json,
        (
            select coalesce(to_json(array_agg(array[expression, timezone] order by trigger_no))::text, '[]')
            from (
                select distinct on (trigger_no) * from trigger_revisions as pinning
                where pinning.task_key = task.task_key and task_revision <= task.revision
                order by trigger_no, pinning.revision desc
            ) as newest
            where newest.enabled
        ),
        (select line from execution_lines where execution_key = task.execution_key),
        (select spec_json from execution_revisions where execution_key = task.execution_key),
        encode(content_digest, 'hex'),
        (select subscription_id from task_subscriptions where task_key = task.task_key),
        subject_id, to_timestamp(valid_from_ms / 1000.0),
        coalesce(to_timestamp(valid_until_ms / 1000.0), 'infinity'), valid_from_ms, valid_until_ms,
        (
            select state from runs
            where task_key = task.task_key and to_timestamp(finished_at_ms / 1000.0) <= instant
              and state <> 'skipped'
            order by task_key desc, run_id desc limit 1
        ),
        enabled and (
            select state from runs
            where task_key = task.task_key and to_timestamp(finished_at_ms / 1000.0) <= instant
              and state = any (array(table failed_states) || '{succeeded}')
            order by task_key desc, run_id desc limit 1
        ) <> 'succeeded' is true
    from periods join task_states as task using (task_key, revision)
    where to_timestamp(valid_from_ms / 1000.0) <= instant
      and (valid_until_ms is null or instant < to_timestamp(valid_until_ms / 1000.0));
$$;

comment on function tasks_at is
    'This function gives each task that the caller may read as it was at an instant, archived or '
    'not. A task that did not exist yet has no row. Only the runs that had ended by then count.';

create view tasks_to_undo as
select
    changed.task_key, newest + 1 as revision, old.project_id, old.task_id, old.name,
    case changed.revision when 1 then old.next_labels_json else old.labels_json end as labels_json,
    changed.revision > 1 and old.enabled as enabled, old.execution_key,
    (select recipe_key from task_revisions where task_key = changed.task_key and revision = newest)
        as recipe_key,
    old.revision as old_revision
from revised_tasks as changed, lateral (
    select * from task_transitions
    where task_key = changed.task_key and revision = greatest(changed.revision - 1, 1)
      and change = 'archive'
    offset 0
) as old
where changed.audit_key = (select undone_key from open_undo);

comment on view tasks_to_undo is
    'This view gives the next revision of each task that the open undo is about. It is the one '
    'before the change, in today''s environment. No task is ever deleted, so one that was added is '
    'archived.';

create view triggers_to_undo as
select
    task.task_key, now.trigger_no, now.revision + 1 as revision, task.revision as task_revision,
    old.task_revision = old_revision and old.enabled as enabled, old.kind, old.expression,
    old.timezone, old.misfire_policy, old.spec_json, task.project_id, task.task_id
from tasks_to_undo as task, lateral (
    select * from trigger_revisions
    where task_key = task.task_key and task_revision = task.revision - 1 offset 0
) as now, lateral (
    select * from trigger_revisions
    where task_key = task.task_key and trigger_no = now.trigger_no
      and task_revision in (old_revision, now.task_revision)
    order by task_revision limit 1
) as old;

comment on view triggers_to_undo is
    'This view gives the next revision of each trigger of those tasks. One that came later is '
    'turned off.';

create view projects_needing_a_scheduler with (security_barrier) as
select project_id from readable_projects as project
where exists (select from live_run_counts where project_id = project.project_id and state = 'queued')
   or exists (
       select from tasks join schedules using (task_key)
       where project_id = project.project_id and armed offset 0
   );

comment on view projects_needing_a_scheduler is
    'This view lists the Projects in which something is scheduled or queued.';

create or replace view project_health as
select
    project_id, status,
    (
        select count(*) from tasks as head join task_revisions using (task_key, revision)
        where head.project_id = project.project_id and enabled
    ) as enabled_tasks,
    live.queued_runs, live.running_runs, live.abandoned_runs, live.queue_age_ms,
    late.late_triggers, ended.runs_in_last_hour, ended.failures_in_last_hour,
    outbox.queued_notifications, outbox.outbox_age_ms, outbox.given_up_notifications,
    (select greatest(0, now_ms - made_at_ms) from backup_state where made_at_ms is not null) as backup_age_ms,
    (select count(error) from backup_state) as failing_backups,
    (
        select count(*) from hanging_runs join tasks using (task_key)
        where project_id = project.project_id
    ) as hanging_runs,
    (select count(*) from overdue_tasks where project_id = project.project_id) as missed_tasks,
    (
        select count(*) from account_losses where project_id = project.project_id and not is_over
    ) as lost_accounts
from projects as project, clock,
lateral (
    select
        count(*) filter (where state = 'queued') as queued_runs,
        count(*) filter (where state = 'running') as running_runs,
        count(*) filter (where lease_until_ms < now_ms) as abandoned_runs,
        greatest(
            0, now_ms - min(coalesce(delayed_until_ms, admitted_at_ms)) filter (where state = 'queued')
        ) as queue_age_ms
    from runs join tasks using (task_key)
    where finished_at_ms is null and project_id = project.project_id
) as live,
lateral (
    select count(*) as late_triggers from schedules join tasks using (task_key)
    where due_at_ms < now_ms - 10000 and armed and project_id = project.project_id
) as late,
lateral (
    select
        count(*) filter (where started_at_ms is not null) as runs_in_last_hour,
        count(*) filter (where state in (table failed_states)) as failures_in_last_hour
    from runs join tasks using (task_key)
    where finished_at_ms > now_ms - 3600000 and project_id = project.project_id
) as ended,
lateral (
    select
        count(*) filter (where state = 'queued') as queued_notifications,
        greatest(0, now_ms - min(queued_at_ms) filter (where state = 'queued')) as outbox_age_ms,
        count(*) filter (where state = 'given_up') as given_up_notifications
    from notifications where project_id = project.project_id
) as outbox;

comment on view project_health is
    'This view has one row of figures for each Project, for monitoring.';

comment on column project_health.queue_age_ms is
    'This is how long the oldest queued run has waited, after any random delay.';

comment on column project_health.late_triggers is
    'This counts the triggers that are over ten seconds overdue, and that no node has taken up.';

comment on column project_health.backup_age_ms is
    'This is the age of the store''s newest backup. It is null if the store has none.';

comment on column project_health.given_up_notifications is
    'This counts the notifications that were given up in the last 30 days.';

create or replace view own_health with (security_barrier) as
select * from project_health
where project_id in (select project_id from allowed_operations('metrics.read'));

comment on view own_health is
    'This view shows project_health for the Projects whose metrics the acting subject may read.';

create trigger guard after insert on pull_moves referencing new table as added
execute function pull_moves_guard();

create view decisions_by_basis as
select
    project_id, subject_id, operation,
    case reason
        when 'permitted' then 'allowed'
        when 'agent_needs_approval' then 'approval_required'
        else 'denied'
    end as outcome,
    reason, project_version, binding_version, basis
from (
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
            when (binding.role, asked.permission) not in (table role_permissions)
                then 'role_lacks_permission'
            else 'permitted'
        end as reason,
        'user' as basis
    from projects as project
    cross join subjects as subject
    cross join project_operations as asked
    left join current_bindings as binding
        on binding.project_id = project.project_id and binding.subject_id = subject.subject_id
    union all
    select
        project.project_id, subject.subject_id, asked.operation, project.version, subject.revision,
        case
            when (asked.scope = any (string_to_array(subject.scopes, ','))) is not true
                and not exists (
                    select from further_operations as further
                    where further.operation = asked.operation
                      and further.scope = any (string_to_array(subject.scopes, ','))
                )
                then 'scope_missing'
            when project.status = 'archived' and not asked.allowed_when_archived
                then 'project_archived'
            else 'permitted'
        end,
        subject.kind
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
            when not exists (select from projects) then 'permitted'
            when subject.subject_id
                in (select subject_id from current_bindings where role = 'owner')
                then 'permitted'
            else 'owner_required'
        end,
        'user'
    from subjects as subject
    join operations as asked on asked.permission in ('store.manage', 'store.own')
    union all
    select place.project_id, 'cronledger/serve', operation, null, null, 'permitted', 'user'
    from (select project_id from projects union all select null) as place
    join operations on permission = 'store.upkeep'
    union all
    -- The schema's owner needs to be no subject, and lends this to no token.
    select place.project_id, session_user, operation, null, null, 'permitted', 'user'
    from (select project_id from projects union all select null) as place
    join operations on permission = 'store.recover'
    where pg_has_role(session_user, 'ql3_owner', 'member')
      and coalesce(current_setting('ql3.token', true), '') = ''
) as judged;

comment on view decisions_by_basis is
    'This view is policy_decisions, and says whether each subject is an app, a run or a user. A query '
    'that names the basis as a constant leaves the others out of its plan, and starts much sooner.';

create or replace view policy_decisions as
select project_id, subject_id, operation, outcome, reason, project_version, binding_version
from decisions_by_basis;

comment on view policy_decisions is
    'This view has the policy''s answer for each subject, Project and operation that has one. With '
    'no row, authorization is unavailable.';

create function decisions_for(subject text, only_this text)
returns setof decisions_by_basis
language plpgsql stable rows 5 set search_path = ql3, pg_temp
set plan_cache_mode = force_generic_plan as $$
declare
    asked text[] := array[only_this];
begin
    if only_this is null then
        asked := array(select operation from operations);
    end if;
    if subject like 'app/%' then
        return query select * from decisions_by_basis
        where basis = 'app' and subject_id = subject and operation = any (asked);
    elsif subject like 'run/%' then
        return query select * from decisions_by_basis
        where basis = 'run' and subject_id = subject and operation = any (asked);
    else
        return query select * from decisions_by_basis
        where basis = 'user' and subject_id = subject and operation = any (asked);
    end if;
end $$;

comment on function decisions_for is
    'This function gives the policy''s decisions for one subject: of one operation, or of all if '
    'that is null.';

create view tasks_to_export with (security_barrier) as
select
    task.project_id, task.number, task.name, task.enabled, task.archived, task.labels_json,
    task.spec_json, task.subscription_id,
    (
        select coalesce(json_agg(spec_json order by trigger_no), '[]')
        from trigger_revisions
        where task_key = task.task_key and task_revision = task.revision and enabled
    )::text as triggers_json,
    origin.legacy_id, origin.legacy_created_at,
    (
        select occurred_at_ms from task_revisions join audit_events using (audit_key)
        where task_key = task.task_key and revision = 1
    ) as added_at_ms,
    task.created_at_ms as revised_at_ms
from current_tasks as task
left join legacy_adoption_tasks as origin using (task_key);

comment on view tasks_to_export is
    'This view shows every task, archived or not, with its triggers'' specs and the panel''s row '
    'that it came from.';

create or replace view known_rows with (security_barrier) as
select
    origin.task_key, origin.project_id, origin.task_id, origin.legacy_id, origin.legacy_created_at,
    case
        when noted.task_key is null then origin.source_digest
        else encode(noted.source_digest, 'hex')
    end as source_digest,
    noted.field_digests_json, coalesce(noted.is_gone, false) as is_gone,
    (
        select archived from task_states
        where task_key = origin.task_key order by revision desc limit 1
    ) as archived
from task_provenance as origin
left join lateral (
    select * from followed_rows where task_key = origin.task_key order by revision desc limit 1
) as noted on true;

comment on view known_rows is
    'This view shows each adopted row as it was last followed. Until it is followed, it is as in '
    'its task''s first revision.';

comment on view adopted_definitions is
    'This view shows the revisions of adopted tasks. triggers_json is as put_task takes it.';

create view covered_rows (audit_key, source, since, who, whom, fields) as
select * from covered_rows_of_users
union all
select audit_key, source, since, null, null, fields from other_covered_rows;

comment on view covered_rows is
    'This view lists each row that checkpoints cover, by the event that wrote it.';

create view every_fault (fault, item) as
select 'batch_not_sealed', mutation_id::text from batches as batch
-- A store that was copied from SQLite keeps the events of the batches that were discarded there.
-- With AND, the planner would search the later events for every event, before it knows the batches.
where case when not sealed then
    exists (select from task_revisions where audit_key = batch.audit_key) or not exists (
        select from audit_events
        where audit_key > batch.audit_key and project_id = batch.project_id
          and operation = 'batch.discard' and outcome = 'allowed'
    )
end
union all
select 'sequence_is_behind', sequence_name from lagging_sequences()
union all
select found.fault, ledger.mutation_id::text
from legacy_adoptions as ledger,
adoption_contents(ledger.audit_key, ledger.mutation_id::text) as held,
lateral (values
    (
        'ledger_counts_differ',
        (held.task_count, held.provenance_count, held.trigger_count)
            <> (ledger.task_count, ledger.task_count, ledger.trigger_count)
        or ledger.subscription_count
            <> (select count(*) from subscription_revisions where audit_key = ledger.audit_key)
    ),
    ('mutation_id_differs', not (held.task_ids_are_derived and held.trigger_ids_are_derived)),
    (
        'publication_digest_differs',
        ledger.publication_digest <> publication_digest(ledger, held.task_set, held.trigger_set)
    )
) as found (fault, applies)
where found.applies
union all
select 'content_digest_differs', task.task_id
from task_revisions as task
left join execution_revisions as execution using (execution_key)
left join context_recipes as recipe using (recipe_key)
where task.content_digest <> task_digest(
    task.project_id, task.task_id, task.name, task.enabled, task.labels_json,
    execution.spec_json, recipe.recipe_json
)
union all
select 'content_digest_differs', concat(task.task_id, ':cron:', pinning.trigger_no)
from trigger_revisions as pinning
left join task_revisions as task
    on task.task_key = pinning.task_key and task.revision = pinning.task_revision
where pinning.content_digest <> trigger_digest(
    task.project_id, task.task_id, pinning.trigger_no, pinning.task_revision,
    pinning.enabled, pinning.spec_json
)
union all
select 'plan_digest_differs', plan_id
from cluster_legacy_env_migration_plans where plan_digest <> env_plan_digest(plan_json)
union all
select 'plan_digest_differs', plan_id
from local_legacy_env_migration_plans
where plan_digest <> encode(digest('local-env-plan', format(
    '{"mutationId":%s,"planId":%s,"projectId":%s,'
    '"schema":"cronledger/local-legacy-env-migration-plan@v1",'
    '"source":{"activeRowCount":%s,"candidateSetDigest":"%s","decisionDigest":"%s",'
    '"disabledRowCount":%s,"effectiveBindingCount":%s,"reconciliationBundleDigest":"%s",'
    '"sourceRowCount":%s},"target":{"secretRef":%s,"taskCount":%s,"taskRevisionSetDigest":"%s",'
    '"totalEffectiveBytes":%s,"triggerCount":%s,"triggerRevisionSetDigest":"%s"}}',
    json_text(mutation_id), json_text(plan_id), json_text(project_id),
    active_row_count, candidate_set_digest, decision_digest,
    disabled_row_count, effective_binding_count, reconciliation_bundle_digest,
    source_row_count, json_text(secret_ref), task_count, task_revision_set_digest,
    total_effective_bytes, trigger_count, trigger_revision_set_digest
)), 'hex')
union all
select 'receipts_differ', event.event_id::text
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
select 'revision_outside_batch', task.task_id
from task_revisions as task
where not exists (
    select from batches where audit_key = task.audit_key and project_id = task.project_id
)
union all
select 'execution_without_task', execution.execution_key::text
from execution_revisions as execution
where not exists (select from task_revisions where execution_key = execution.execution_key)
union all
select 'task_head_differs', line.task_id
from (
    select task_key, project_id, task_id, max(revision) as newest, count(*) as revisions
    from task_revisions group by task_key, project_id, task_id
) as line
left join tasks as head using (task_key, project_id, task_id)
where head.revision is distinct from line.newest or line.revisions <> line.newest
union all
select 'trigger_head_differs', concat(task.task_id, ':cron:', line.trigger_no)
from (
    select task_key, trigger_no, max(revision) as newest, count(*) as revisions
    from trigger_revisions group by task_key, trigger_no
) as line
left join tasks as task using (task_key)
left join triggers as head using (task_key, trigger_no)
where head.revision is distinct from line.newest or line.revisions <> line.newest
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
    is distinct from (line.changes, line.newest, line.changes % 2 = 1)
union all
select * from script_faults
union all
select 'change_set_counts_differ', event.event_id::text
from change_sets as seal
join audit_events as event using (audit_key)
join change_set_contents as held using (audit_key)
where (seal.task_count, seal.trigger_count, seal.subscription_count, seal.setting_count)
    <> (held.task_count, held.trigger_count, held.subscription_count, held.setting_count)
union all
select 'task_has_no_number', task.task_id
from task_revisions as task
where revision = 1 and audit_key not in (select audit_key from open_batch)
  and not exists (select from task_numbers where task_key = task.task_key);

comment on view every_fault is 'This view has the rows of store_faults, whoever asks.';

create or replace function count_store_faults() returns bigint
language sql stable security definer set search_path = ql3, pg_temp as $$
    select count(*) from every_fault where exists (select from allowed_operations('metrics.read'));
$$;

comment on function count_store_faults is
    'This function counts the rows of store_faults. It returns 0 to a subject that may read no '
    'metrics.';

create view living_library_orders as
select ordered.*
from library_orders as ordered
join audit_events as event using (audit_key, project_id)
where event.operation = 'library.install' and exists (
    select from policy_decisions
    where project_id = event.project_id and subject_id = event.subject_id
      and operation = 'library.install' and outcome = 'allowed'
);

comment on view living_library_orders is 'This view lists the orders of those who may still install.';

create view own_library_orders with (security_barrier) as
select * from living_library_orders where project_id = any (array(table readable_projects));

comment on view own_library_orders is
    'This view shows living_library_orders for the Projects that the caller may read.';

create view library_order_schedules as
select
    project_id, audit_key,
    -- Without abs(), a clock that is put back would hold it up.
    error is null or abs(now_ms - tried_at_ms) >= least(
        60000::bigint << 2 * least(attempts - 1, 9),
        case error when 'registry_unreachable' then 3600000 else 86400000 end
    ) as is_due,
    (
        select max(audit_key) from setting_revisions
        where project_id = ordered.project_id
          and name in ('node-mirror', 'python-mirror', 'library-proxy')
    ) as network_key
from living_library_orders as ordered, clock;

comment on view library_order_schedules is
    'This view says which orders are due. Each pause is four times the one before, from a minute '
    'up to a day, or to an hour if it is the network that fails. network_key changes with the '
    'mirrors and the proxy, and a node then tries at once.';

create view ordered_libraries as
select project_id, kind, name, is_supplied from libraries_to_install
where is_usual and project_id in (select project_id from living_library_orders);

comment on view ordered_libraries is
    'This view lists what a node installs by itself: never a name that anyone has added since.';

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
from runs join tasks as task using (task_key)
left join libraries_to_install as coming
    on (coming.project_id, coming.kind, coming.package) = (task.project_id, missing_kind, missing_library)
left join usual_libraries as usual on (usual.kind, usual.package) = (missing_kind, missing_library)
where missing_library is not null;

comment on view missing_libraries is
    'This view shows the library that each run lacked, under the name to install. Its standing is '
    'wanted (not on the list), ordered (`serve` is bringing it) or listed.';

create view own_missing_libraries with (security_barrier) as
select * from missing_libraries where project_id = any (array(table readable_projects));

comment on view own_missing_libraries is
    'This view shows missing_libraries for the Projects that the caller may read.';

create view wanted_libraries with (security_barrier) as
select project_id, kind, package, name, count(*) as tasks, max(run_id) as run_id
from missing_libraries
where project_id = any (array(table readable_projects)) and standing = 'wanted' and run_id in (
    select run_id
    from (
        select task_key, max(run_id) as run_id from runs
        where missing_library is not null group by task_key
    ) as lacking
    where exists (select from runnable_tasks where task_key = lacking.task_key) and not exists (
        select from runs
        where task_key = lacking.task_key and run_id > lacking.run_id and exit_code is not null
    )
)
group by project_id, kind, package, name;

comment on view wanted_libraries is
    'This view lists the libraries that an enabled task lacked when it last ran, and that are not '
    'listed. It keeps to the Projects that the caller may read.';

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
        select json_build_object('kind', kind, 'package', package, 'name', name, 'standing', standing)::text
        from missing_libraries
        where run_id = notification.run_id and notification.kind in ('task_failed', 'output_matched')
    ) as missing_library_json,
    sent_parts
from notification_facts as notification where claim is not null;

comment on view notifications_being_sent is
    'This view shows each claimed notification with all that its sender needs, including a '
    'reference to the channel''s secret.';

create function notifications_of_claim(claim text) returns setof notifications_being_sent
language sql stable security definer set search_path = ql3, pg_temp as $$
    select * from notifications_being_sent where claim = $1;
$$;

comment on function notifications_of_claim is
    'This function lists the notifications that one claim holds.';

create view task_obstacles as
select head.task_key, case
    when archived then 'task_is_archived'
    when exists (select from held_tasks where task_key = head.task_key offset 0)
        then 'task_is_held'
end as obstacle
from tasks as head join task_states using (task_key, revision);

comment on view task_obstacles is
    'This view says what keeps a task from starting even by hand, or null. Being disabled does not.';

create view dashboard_tasks with (security_barrier) as
select head.project_id, task_key, number, name, enabled, archived
from tasks as head
join task_numbers using (task_key, project_id)
join task_states using (task_key, revision)
where head.project_id = any (array(select project_id from allowed_operations('dashboard.read')));

comment on view dashboard_tasks is
    'This view shows each task''s number, name and state, to whoever may read the dashboard.';

create view due_followers as
select run_id as after_run_id, link.task_key, link.revision as task_revision, run.audit_key
from runs as run
join tasks as followed using (task_key)
cross join lateral (
    select * from task_links
    where project_id = followed.project_id and followed_id = followed.task_id offset 0
) as link
where finished_at_ms = (table clock) and state = 'succeeded' and not stop_requested
  and exists (select from runnable_tasks where task_key = link.task_key offset 0);

comment on view due_followers is
    'This view lists the runs that follow each run which is succeeding in this transaction.';

create or replace view startable_runs as
select run.run_id, head.task_key, head.project_id, head.revision, task.execution_key
from runs as run
join tasks as head using (task_key)
join task_states as task on task.task_key = head.task_key and task.revision = head.revision
where exists (select from runnable_tasks where task_key = head.task_key offset 0) or (
    run.audit_key is not null and run.task_revision = head.revision
    and (select status from projects where project_id = head.project_id) = 'active'
    and (select obstacle from task_obstacles where task_key = head.task_key) is null
);

comment on view startable_runs is
    'This view lists the runs whose task may start: it is enabled, or was asked for while disabled '
    'and has not changed since.';

create view due_retries as
select
    run_id as after_run_id, task_key, task_revision, audit_key, attempt + 1 as attempt,
    -- The processes of a lost run may live a while longer.
    greatest(finished_at_ms + retry_delay_ms, may_live_until_ms + 1) as delayed_until_ms
from runs as run, lateral (
    select retries, retry_delay_ms from task_retries where task_key = run.task_key offset 0
) as task
where finished_at_ms = (table clock) and state in (table failed_states)
  and attempt <= retries and not stop_requested
  -- Its other accounts have done their work, and would do it again.
  and coalesce(reason, '') not in ('output_matched', 'pattern_too_slow', 'pattern_not_applied')
  -- Somebody watches a `task run`, and has its exit status.
  and not exists (
      select from audit_events
      where audit_key = run.audit_key and operation = 'task.run' and run.cause = 'manual' offset 0
  )
  and exists (select from startable_runs where run_id = run.run_id offset 0)
  -- The task's next run is there already.
  and not exists (
      select from runs
      where task_key = run.task_key and state = 'queued' and node is null and cause <> 'retry'
      offset 0
  );

comment on view due_retries is
    'This view shows the retry that each run gets which is failing in this transaction.';

comment on view projects_with_readable_logs is
    'This view lists the Projects in which the acting subject may read tasks or logs.';

comment on view task_logs is
    'This view shows what the name of a task''s logs is made from. Whoever may read only logs sees '
    'no more of a line.';

comment on view run_logs is
    'This view lists the runs that started, each of which has a log on its node.';

create function logs_of_tasks(
    project_id text, task_keys bigint[], most bigint, last_digits integer default null
) returns setof run_logs
language plpgsql stable security definer set search_path = ql3, pg_temp set jit = off
set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_column
begin
    if $1 not in (table projects_with_readable_logs) then
        return;
    end if;
    return query
    select
        run_id, task.task_key, project_id, state, exit_code, node, admitted_at_ms, started_at_ms,
        finished_at_ms
    from tasks as task, lateral (
        (
            select * from runs
            where last_digits is null and task_key = task.task_key and started_at_ms is not null
            order by task_key desc, run_id desc limit most
        )
        union all
        (
            select * from runs
            where last_digits is not null and task_key = task.task_key and started_at_ms is not null
              and run_id = any (array(
                  select generate_series(oldest / 1000 * 1000 + last_digits, newest, 1000)
                  from (
                      select run_id from runs where task_key >= task.task_key
                      order by task_key, run_id limit 1
                  ) as first (oldest), (
                      select run_id from runs where task_key <= task.task_key
                      order by task_key desc, run_id desc limit 1
                  ) as last (newest)
              ))
            order by run_id + 0 desc limit most  -- the sum keeps it from walking the task's index
        )
    ) as run
    where project_id = $1 and task.task_key = any (task_keys);
end $$;

comment on function logs_of_tasks is
    'This function gives the newest rows of run_logs for each task, which through that view would '
    'sort all its runs. With last_digits, as in a log''s name, it gives only the runs whose ids end '
    'in those three.';

create view execution_words as
select execution_key, line ~ '[;&|<>`$(\n]' as needs_a_shell, replace(
    regexp_replace(
        ' ' || line || ' ' || coalesce(work_dir || '/', ''), '[''";&|()<`\t\n]', ' ', 'g'
    ), '/', '/ '
) as words
from execution_revisions join execution_lines using (execution_key);

comment on view execution_words is
    'This view gives each execution''s line and work folder as words between spaces, with a word '
    'ending after each slash.';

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
          -- `ql` works only outside a sandbox. The node sandboxes what the line runs next.
          and words not like ' task ql %' and words not like ' ql %'
    ) as candidates
    where strpos(words, word || '/') > 0
       or strpos(words, word || ' ') > 0 and (is_file or words like '% cd %')
       -- Its checkout: the folder itself in $dir_repo, or the file in $dir_raw, with no raw_.
       or strpos(replace(words, '}', ''), 'repo/' || word || ' ') > 0
       or is_file and strpos(words, 'raw') > 0 and strpos(words, ' ' || substr(place, 5) || ' ') > 0
    order by length(place) desc, place limit 1
) as sandbox
from task_revisions as task;

comment on view task_folders is
    'This view gives each revision of a task the sandbox whose place its line or its work folder '
    'names, or null.';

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
from (select *, labels_json::jsonb ->> 'cronledger/sandbox' as label from task_revisions) as task;

comment on view task_sandboxes is
    'This view gives each revision of a task the sandbox that it would run in now, or null.';

create view current_task_sandboxes with (security_barrier) as
select project_id, task_key, sandbox
from tasks join task_sandboxes using (task_key, revision, project_id)
where project_id = any (array(table readable_projects));

comment on view current_task_sandboxes is 'This view gives each task''s sandbox, or null.';

create view tasks_to_move as
with task as materialized (
    select
        task.*, change, schedule_from,
        moved_spec(pull.audit_key, folder, execution_key, script) as spec_json
    from open_pull as pull join pull_changes as planned using (audit_key), lateral (
        select task.* from tasks as head join task_revisions as task using (task_key)
        where head.project_id = pull.project_id and head.task_id = planned.task_id
          and task.audit_key <> pull.audit_key
        order by task.revision desc limit 1
    ) as task
    where change <> 'add' and schedule_from is not null or change in ('archive', 'restore', 'move')
      and exists (select from pull_moves where audit_key = pull.audit_key)
)
select
    task_id, revision, name, spec_json, coalesce(next_enabled, enabled) as enabled,
    coalesce(next_labels_json, labels_json) as labels_json
from task left join lateral (
    select next_enabled, next_labels_json from task_transitions
    where task_key = task.task_key and revision = task.revision and change = task.change offset 0
) as due on true
where change = 'move' or schedule_from is not null
   or spec_json <> (select spec_json from execution_revisions where execution_key = task.execution_key);

comment on view tasks_to_move is
    'This view shows the next revision of each task whose paths or schedule the open pull '
    'changes.';

create view pull_move_history with (security_barrier) as
select project_id, subscription_id, pull_no, old_path, new_path, is_folder, is_shared, pull_no > (
    select coalesce(max(pull_no), 0) from pull_attempts
    where project_id = pull.project_id and subscription_id = pull.subscription_id
) as is_pending
from pull_history as pull join pull_moves using (audit_key);

comment on view pull_move_history is
    'This view shows what each pull moved. A move is pending until its files are known to be in '
    'place.';

create view ql_lines with (security_barrier) as
select
    head.project_id, task_key, line,
    count(*) filter (where task.revision = head.revision and not archived) > 0 as is_live
from tasks as head
join task_states as task using (task_key)
join execution_revisions using (execution_key)
join execution_lines using (execution_key)
where (command = 'ql' or command like '%ql %')
  and coalesce(labels_json::jsonb ->> 'cronledger/sandbox', '') not like 'subscription/%'
  and head.project_id = any ((select projects_to_pull())::text[])
group by head.project_id, task_key, line;

comment on view ql_lines is
    'This view lists each line of a task that may call `ql`, and whether the task still has it. '
    'What a sandboxed script wrote is left out.';

create view task_scripts as
select
    head.task_key, head.project_id, head.task_id, link.subscription_id,
    -- A pull that moves a task gives it the script's new path.
    case when link.script is not null then coalesce((
        select script from task_revisions as revised, lateral (
            select script from pull_changes
            where audit_key = revised.audit_key and task_id = revised.task_id offset 0
        ) as planned
        where task_key = head.task_key order by revision desc limit 1
    ), link.script) end collate "C" as linked_script,
    -- By the revision that archived it, since a move may have come after.
    case when archived then (
        select operation like 'subscription.%'
        from task_revisions join audit_events using (audit_key)
        where task_key = head.task_key and revision = 1 + (
            select coalesce(max(revision), 0) from task_states
            where task_key = head.task_key and not archived
        )
    ) else false end as is_retired,
    archived, kind, spec_json,
    regexp_replace(
        case kind
            when 'direct' then command
            else coalesce(
                substring(command from '^task\s+(?:-m \S+\s+)?["'']?([^\s"'';&|>]+)'), ''
            )
        end,
        '^(/ql(/data)?/scripts|\.)/', ''
    ) collate "C" as script,
    -- Where it may name others, as in `node x.js` or `sleep 9; task x.js`.
    regexp_replace(
        case kind when 'direct' then args_json else ' ' || command || ' ' end,
        '[\s"'';&|>]((/ql(/data)?/scripts|\.)/)?', ' ', 'g'
    ) collate "C" as words
from tasks as head
join task_states as task using (task_key, revision)
join execution_revisions using (execution_key)
join task_subscriptions as link on link.task_key = head.task_key;

comment on view task_scripts is
    'This view shows the script that each task starts with, and whether a subscription archived '
    'the task.';

create view current_subscriptions with (security_barrier) as
select
    project_id, subscription_id, revision, legacy_created_at, name, alias, kind, url, branch,
    whitelist, blacklist, dependences, extensions, schedule, enabled, spec_json, audit_key,
    (
        select count(*) from task_subscriptions
        where project_id = subscription.project_id
          and subscription_id = subscription.subscription_id
    ) as task_count
from subscription_history as subscription
where not removed and revision = (
    select max(revision) from subscription_revisions
    where project_id = subscription.project_id and subscription_id = subscription.subscription_id
);

comment on view current_subscriptions is
    'This view shows the current revision of each subscription that is not removed, with its '
    'number of tasks.';

create view subscription_members with (security_barrier) as
select project_id, subscription_id, task_key, archived from task_scripts
where subscription_id is not null and project_id = any ((select projects_to_pull())::text[]);

comment on view subscription_members is
    'This view lists the tasks of each subscription, and whether each is archived.';

create view stand_in_schedules with (security_barrier) as
select
    project_id, subscription_id, task_key, schedule_from, expression,
    (select linked_script from task_scripts where task_key = given.task_key and not archived)
        as live_script
from given_schedules as given
where schedule_from <> 'header' and project_id = any ((select projects_to_pull())::text[])
  and not exists (
      select from task_revisions as later join change_sets using (audit_key)
      where later.task_key = given.task_key and later.revision > given.revision and (
          (
              select schedule_from from pull_changes
              where audit_key = later.audit_key and task_id = later.task_id
          ) is not null or given.expression is distinct from (
              select string_agg(coalesce(expression, kind), ',') from trigger_revisions
              where task_key = later.task_key and task_revision = later.revision and enabled
          )
      )
      offset 0
  );

comment on view stand_in_schedules is
    'This view lists the tasks that still have the default schedule, or none, as a pull left them.';

create view undue_schedules as
select task_id
from open_pull as pull join pull_changes as planned using (audit_key), lateral (
    select task_key, revision from tasks
    where project_id = pull.project_id and task_id = planned.task_id offset 0
) as task
where change <> 'recognise' and case
    when schedule_from is null then change = 'add' or exists (
        select trigger_no, enabled, spec_json from trigger_revisions
        where task_key = task.task_key and task_revision = task.revision
        except
        select trigger_no, enabled, spec_json from trigger_revisions
        where task_key = task.task_key and task_revision = task.revision - 1
    )
    else (script, schedule_from, (
        select coalesce(string_agg(coalesce(expression, kind), ','), '') from trigger_revisions
        where task_key = task.task_key and task_revision = task.revision and enabled
    )) not in (
        select script, schedule_from, coalesce(expression, '') from schedules_due
    ) or change <> 'add' and task_key not in (
        select task_key from open_pull join stand_in_schedules using (project_id, subscription_id)
    )
end;

comment on view undue_schedules is
    'This view lists the tasks to which the open pull has given another schedule than was due.';

create view stranded_followers as
select link.project_id, link.task_key
from task_links as link
where (select enabled from task_revisions where task_key = link.task_key and revision = link.revision)
  and (
      select archived from tasks as head join task_states using (task_key, revision)
      where head.project_id = link.project_id and head.task_id = followed_id
  );

comment on view stranded_followers is
    'This view lists the enabled tasks that follow an archived one, which starts them no more.';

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

comment on view task_identities is
    'This view shows what the panel tells tasks apart by: the name, the line and the first '
    'schedule.';

create view task_facts as
select
    head.task_key, head.project_id, head.task_id, number, head.revision, name, enabled, archived,
    labels_json,
    -- Not a join, whose row counts under EXPLAIN would tell of another Project's commands.
    (select spec_json from execution_revisions where execution_key = task.execution_key),
    encode(task.content_digest, 'hex') as content_digest,
    labels_json::jsonb ->> 'qinglong.io/legacy-pinned' = 'true' is true as pinned,
    (select line from execution_lines where execution_key = task.execution_key),
    (select handle from task_handles where task_key = head.task_key),
    exists (select from held_tasks where task_key = head.task_key offset 0) as held,
    exists (select from runnable_tasks where task_key = head.task_key offset 0) as runnable,
    (select obstacle from task_obstacles where task_key = head.task_key),
    (select subscription_id from task_subscriptions where task_key = head.task_key),
    (
        select coalesce(to_json(array_agg(array[expression, timezone] order by trigger_no))::text, '[]')
        from triggers join trigger_revisions using (task_key, trigger_no, revision)
        where task_key = head.task_key and enabled
    ) as schedules_json,
    (
        -- With the offset, or min() would walk every task's triggers in the order of their times.
        select min(due_at_ms)
        from (select due_at_ms from triggers where task_key = head.task_key and enabled offset 0) own
    ) as due_at_ms,
    coalesce((
        select max(state) from runs  -- running sorts after queued
        where task_key = head.task_key and finished_at_ms is null
    ), 'idle') as activity,
    (
        select state from runs where task_key = head.task_key and state <> 'skipped'
        order by task_key desc, run_id desc limit 1
    ) as last_state,
    enabled and (
        select state from runs
        where task_key = head.task_key and state = any (array(table failed_states) || '{succeeded}')
        order by task_key desc, run_id desc limit 1
    ) <> 'succeeded' is true as failing,
    (
        select coalesce(
            json_agg(json_build_array(run_id, state, state in (table failed_states)))::text, '[]'
        )
        from (
            select run_id, state from runs where task_key = head.task_key and state <> 'skipped'
            order by task_key desc, run_id desc limit 10
        ) as recent
    ) as recent_runs_json,
    (
        select occurred_at_ms from task_revisions join audit_events using (audit_key)
        where task_key = head.task_key and revision = 1
    ) as added_at_ms,
    (select occurred_at_ms from audit_events where audit_key = task.audit_key) as revised_at_ms,
    -- Not a join, which a plan would make even for a row whose columns it does not need.
    (
        select run_id from runs where task_key = head.task_key and started_at_ms is not null
        order by task_key desc, run_id desc limit 1
    ),
    (
        select started_at_ms from runs where task_key = head.task_key and started_at_ms is not null
        order by task_key desc, run_id desc limit 1
    ),
    (
        select finished_at_ms from runs where task_key = head.task_key and started_at_ms is not null
        order by task_key desc, run_id desc limit 1
    )
from tasks as head
join task_numbers using (task_key, project_id)
join task_states as task using (task_key, revision);

comment on view task_facts is 'This view is task_overview for every Project.';

create view task_overview with (security_barrier) as
select * from task_facts where project_id = any (array(table readable_projects));

comment on view task_overview is
    'This view shows every task that the caller may read, with all that a list filters, sorts or '
    'shows. A column is worked out only if it is used.';

comment on column task_overview.schedules_json is
    'This lists each enabled schedule as [expression, zone].';

comment on column task_overview.failing is
    'This is true if the task is enabled, and has failed since it last succeeded.';

comment on column task_overview.run_id is 'This is the task''s last run that started.';

-- Unlike SQLite's, it has no batch_not_sealed: here such a batch cannot commit.
create or replace view project_problems with (security_barrier) as
select * from (
    select project_id, 'triggers_late', count(*), min(due_at_ms), null::text, null::text
    from schedules join tasks using (task_key)
    where due_at_ms < (table clock) - 10000 and armed
    group by project_id
    union all
    select project_id, 'runs_waiting', count(*), min(admitted_at_ms), null, null
    from runs join tasks using (task_key)
    where finished_at_ms is null and state = 'queued'
      and coalesce(delayed_until_ms, admitted_at_ms) < (table clock) - 30000
    group by project_id
    union all
    select project_id, 'runs_abandoned', count(*), min(lease_until_ms), null, null
    from runs join tasks using (task_key)
    where finished_at_ms is null and lease_until_ms < (table clock)
    group by project_id
    union all
    select project_id, 'task_hangs', count(*), min(started_at_ms), min(run_id)::text, min(sign)
    from hanging_runs join tasks using (task_key) group by project_id, task_key
    union all
    select project_id, 'tasks_held', count(*), null, null, null
    from held_tasks join tasks using (task_key) group by project_id
    union all
    select project_id, 'followed_task_archived', 1, null, (
        select handle collate "default" from task_handles where task_key = follower.task_key
    ), null
    from stranded_followers as follower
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
    select project_id, 'channel_failing', 1, tried_at_ms, name collate "default", error
    from channel_overview where error is not null
    union all
    select project_id, 'libraries_failing', 1, tried_at_ms, null, error
    from living_library_orders where error is not null
    union all
    select project_id, 'backup_failing', 1, tried_at_ms, null, error
    from backup_state, projects where error is not null
    union all
    select project_id, 'pull_failing', 1, finished_at_ms, subscription_id::text, error
    from subscription_heads join last_attempts using (project_id, subscription_id)
    where enabled and error is not null
) as found (project_id, problem, count, since_ms, subject, code)
where project_id = any (array(table readable_projects));

comment on view project_problems is
    'This view lists what keeps work from being done. It is empty when all is well.';

create or replace view run_queue as
select
    run.run_id, run.task_key, run.node, run.node_login, task.project_id, task.revision,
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
from runs as run
left join lateral (
    select * from startable_runs where run_id = run.run_id offset 0
) as task on true
where run.state = 'queued' and run.finished_at_ms is null
  and coalesce(run.delayed_until_ms, 0) <= (table clock) and (
    run.run_id in (
        select run_id from runs where state = 'queued' and finished_at_ms is null
          and coalesce(delayed_until_ms, 0) <= (table clock)
        order by run_id + 0 limit 256  -- not by the primary key, past every finished run
    ) or run.node is not null or run.task_key in (
        select task_key from runs where state = 'running' and finished_at_ms is null
    ) or run.run_id in (table oldest_runs_of_projects)
);

comment on view run_queue is
    'This view says what is to be done with each queued run that cannot wait: the oldest, a '
    'node''s own, and those of a task that is running. The rest of a long queue is not judged at '
    'every start.';

create view moving_script_edits as
select
    project_id, subscription_id, state, digest,
    new_path || substr(path, length(old_path) + 1) as path
from pull_move_history join script_edits using (project_id, subscription_id)
where is_pending
  and (path = old_path or is_folder and substr(path, 1, length(old_path) + 1) = old_path || '/');

comment on view moving_script_edits is
    'This view gives each edit its new path, while a pull is moving its file.';

create view pull_tasks as
with pull as materialized (
    select
        audit_key, project_id, subscription_id, pull_no, folder,
        (select old_path from pull_moves where audit_key = pull.audit_key and is_folder)
            as old_folder,
        exists (select from pull_moves where audit_key = pull.audit_key and is_shared)
            as is_shared
    from open_pull as pull
),
found as materialized (
    select
        task.*, audit_key, pull.subscription_id as puller_id, pull_no, folder, old_folder,
        (task.subscription_id = pull.subscription_id) is true as is_ours,
        -- The owner's own tasks go along, unless what they name stays for another subscription.
        coalesce(task.subscription_id = pull.subscription_id, not is_shared) as follows
    from pull join task_scripts as task using (project_id)
),
placed as (
    select
        *,
        case when follows and strpos(script, old_folder || '/') = 1
            then folder || substr(script, length(old_folder) + 1) else script end as script_there,
        case when follows and strpos(linked_script, old_folder || '/') = 1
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

comment on view pull_tasks is
    'This view shows each task of the open pull''s Project, with the script that it has after the '
    'moves.';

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
        select from subscription_scripts
        where project_id = pull.project_id and subscription_id = pull.subscription_id
          and last_pull_no < pull.pull_no
    )
),
task as materialized (select * from pull_tasks where is_ours or not is_retired),
line as materialized (
    select script, linked_script, words from task
    where has_words and (is_ours or strpos(words, folder) > 0)
),
listed as (
    select *, row_number() over (partition by path order by last_pull_no desc) as turn from (
        select
            listed.*, pull_no,
            case when last_pull_no < pull_no and strpos(script, old_folder || '/') = 1
                then folder || substr(script, length(old_folder) + 1) else script end as path
        from pull join subscription_scripts as listed using (project_id, subscription_id)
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
        select from line
        where path in (line.script, linked_script) or strpos(words, ' ' || path || ' ') > 0
    ) as is_in_a_line
    from judged where not (is_new and has_a_task)
) as loose
where case
    when is_new then not is_in_a_line
    -- A script that went earlier and still runs is the owner's by now.
    else (has_a_task or is_in_a_line)
        and (has_just_gone or path not in (select script from task where not archived))
end;

comment on view unmatched_scripts is
    'This view lists what a rename may be between: the scripts that have gone and have a task, '
    'and those that are there and have none.';

create or replace view scripts_to_remove as
select project_id, subscription_id, script from pull_change_history as pull
where change = 'archive' and pull_no > (
    select coalesce(max(pull_no), 0) from pull_attempts
    where project_id = pull.project_id and subscription_id = pull.subscription_id
) and (
    select archived from task_scripts where project_id = pull.project_id and task_id = pull.task_id
);

comment on view scripts_to_remove is
    'This view lists the scripts whose tasks were retired since the files were last known to be '
    'in place, and still are.';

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
        starts_with(script, folder || '/') and (
            kind = 'direct' or substr(script, length(folder) + 1) like '%.%' and script !~ '[$*\\]'
        ) as is_in_folder
    from (
        select *, greatest(coalesce((
            select last_pull_no from subscription_scripts
            where project_id = placed.project_id and subscription_id = puller_id
              and script = placed.script
        ), 0), coalesce((
            select last_pull_no from subscription_scripts
            where project_id = placed.project_id and subscription_id = puller_id
              and script = old_script and old_script <> placed.script
        ), 0)) as last_pull_no  -- or 0, if it was never listed
        from placed offset 0
    ) as listed
),
line as materialized (
    select words from task
    where strpos(words, coalesce(nullif(folder, ''), 'raw_')) > 0 and (is_ours or not is_retired)
),
verdict as materialized (
    select task_key, task_id, script, linked_script, archived, case
        when archives and not archived and not is_present and follows and case
            when is_ours then coalesce(script = linked_script, is_in_folder or has_just_gone)
            else has_just_gone
        end
        -- One that the owner has restored since its script went is theirs.
        and not exists (
            select from task_states as archival
            join task_revisions as next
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
            or strpos(replace(replace(spec_json, '"', '/'), ' ', '/'), old_folder || '/') > 0
            or has_words and exists (
                select from pull_moves
                where audit_key = pull.audit_key and not is_folder
                  and strpos(words, ' ' || old_path || ' ') > 0
            )
        ) then 'move'
    end as change
    from pull, task
),
stand_in as materialized (
    select task_key, schedule_from from pull join stand_in_schedules using (project_id, subscription_id)
),
-- With no join of two such lists, which the planner takes for short and compares row by row.
scheduled as materialized (
    select *, case
        when script = linked_script and (not archived or change = 'restore')
            and task_key in (select task_key from stand_in)
        then (select schedule_from from schedules_due where script = verdict.script)
    end as due_from
    from verdict
),
rescheduled as materialized (
    select *, case
        when due_from is not null and (task_key, due_from) not in (table stand_in) then due_from
    end as schedule_from
    from scheduled
)
select 'add' as change, script, schedule_from, task_id || case
    -- The task that was first made for this path may have moved on.
    when exists (select from tasks where project_id = pull.project_id and task_id = listed.task_id)
    then '-' || pull_no else ''
end as task_id
from pull cross join schedules_due as listed
where adds and task_id <> ''
  -- One that the owner archived counts as there, so that it stays so.
  and script not in (select script from task where is_ours or not is_retired)
  and script not in (select linked_script from task where is_ours and linked_script is not null)
  and not exists (select from line where strpos(words, ' ' || script || ' ') > 0)
  and not exists (
      select from pull_moves where audit_key = pull.audit_key and new_path = script and (
          folder <> '' or exists (select from line where strpos(words, ' ' || old_path || ' ') > 0)
              and not is_shared
      )
  )
union all
select
    coalesce(change, 'schedule'),
    case change when 'move' then coalesce(linked_script, script) else script end,
    schedule_from, task_id
from rescheduled where change is not null or schedule_from is not null
union all
-- A task that was there before its subscription, as one of `ql repo` in the panel.
select 'recognise', script, null, min(task_id) from task
where is_present and subscription_id is null and not archived
  and script not in (select script from task where is_ours)
  and task_id not in (select task_id from verdict where change is not null)
group by script;

comment on view changes_due is
    'This view lists the changes that the open pull is to make to tasks. A task that is there '
    'keeps its name and all else, and its schedule unless that is in stand_in_schedules.';

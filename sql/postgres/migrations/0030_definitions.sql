-- Generated from schema/ by `make generated`. Edit the subject files, not this one.

set local search_path = ql3, pg_temp;

drop function expire_runs;
drop function find_tasks;
drop function issue_run_token;
drop function prune_runs;
drop function put_setting;
drop function revise_task;
drop function runs_of_node;
drop view task_activity;
drop view task_board;
drop function searched_words;
drop trigger guard on task_edits;
drop function task_edits_guard;
drop trigger append_only on task_edits;
drop trigger tell on runs;
drop function list_runs;
drop view run_overview;
drop view tasks_to_export;
drop view task_overview;

create or replace view role_permissions (role, permission) as
values
    ('viewer',   'project.read'),
    ('operator', 'project.read'), ('operator', 'task.write'),
    ('admin',    'project.read'), ('admin',    'task.write'), ('admin', 'code.write'),
    ('admin',    'project.manage'), ('admin',  'secret.manage'),
    ('owner',    'project.read'), ('owner',    'task.write'), ('owner', 'code.write'),
    ('owner',    'project.manage'), ('owner',  'secret.manage'), ('owner', 'role.manage');

comment on view role_permissions is 'This view lists the permissions that each role has.';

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

comment on function allowed_operations is
    'This function lists what the acting subject may do in each Project. Views ask it and not '
    'policy_decisions, which takes ten times longer to plan than to run: PL/pgSQL keeps its '
    'plans.';

comment on view own_projects is
    'This view lists the Projects in which the acting user has a role. An app or a run has none.';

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

comment on function password_revisions_guard is
    'This guard checks that a password is a user''s, and is set under an allowed event by that '
    'user or by an owner of all that user''s Projects.';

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

comment on function password_stretching is
    'This function returns the parameters with which a user''s password is stretched.';

comment on function has_passwords is 'This function says whether any user has a password.';

comment on view own_password is 'This view shows the acting user''s row of current_passwords.';

comment on table app_revisions is
    'Each row is one revision of an app: its client id, its scopes and the digest of its secret. '
    'A revision with no digest removes the app.';

comment on function app_revisions_guard is
    'This guard checks that an app''s revision comes next in order, is covered by an allowed '
    'event of its own and fits that event''s operation.';

comment on table tokens is
    'Each row is the digest of a token that was issued to an app, a run or a user. Deleting the '
    'row revokes the token.';

comment on function tokens_guard is
    'This guard checks that a new token bears the database''s time, stands on its holder''s '
    'current secret and lasts no longer than the holder may have one.';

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

comment on function env_plan_items_guard is
    'This guard lets items be frozen only for the open plan.';

comment on table env_plan_freezes is
    'Each row marks a plan as frozen. It is written after the plan''s items, and no item may '
    'follow it.';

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

comment on function env_receipts_guard is
    'This guard lets receipts be written only in the open step of a plan.';

comment on function env_steps_guard is
    'This guard checks that a step seals the open batch, counts it truly, covers the plan''s '
    'items and has a receipt for each revision.';

comment on function env_steps_move_environment is
    'This trigger appends a version of the Envs when a plan is applied or rolled back.';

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

comment on function legacy_adoption_tasks_guard is
    'This guard lets a task''s provenance be written only in the open adoption batch.';

comment on function adoption_only_creates is
    'This guard keeps an adoption from revising a task or trigger that already exists.';

comment on table secret_revisions is
    'Each row is one revision of a hook, a notification channel, a subscription''s source or a '
    'panel''s retirement, as a reference to an encrypted secret. A null reference removes it.';

comment on function secret_revisions_guard is
    'This guard checks that a secret''s revision comes next in order, is covered by an allowed '
    'event of its kind and names a secret of its own.';

comment on table destroyed_secrets is
    'Each row is a version of the Envs that was destroyed. Its file is removed after the commit, '
    'and its row in environments stays.';

comment on function project_of_secret_ref is
    'This function returns the Project of a SecretRef, or null unless the reference is canonical '
    'and pinned to a version.';

comment on function next_secret_version is
    'This routine takes the next version number for a secret.';

comment on function version_of_secret_ref is
    'This function reads the version number out of a SecretRef.';

comment on function audit_events_guard is
    'This guard checks that an event names the acting subject, bears the database''s time and '
    'states what the policy decides. An allowed write also updates its Project''s row.';

comment on function changes_project is
    'This function says whether an operation changes its Project, and so must lock it. Reads and '
    'env.plan do not.';

create or replace function audit_page(project_id text, before_audit_key bigint, most integer)
returns setof audit_events
language sql stable security definer set search_path = ql3, pg_temp as $$
    select * from audit_events
    where $1 in (select own.project_id from allowed_operations('audit.read') as own)
      and audit_key < $2
      and (project_id = $1 or project_id is null and subject_id = (select acting_subject()))
    order by audit_key desc limit most;
$$;

comment on function audit_page is
    'This function returns a page of audit events, newest first: those of one of the acting '
    'user''s Projects, and that user''s own events outside any Project.';

comment on table notifications is
    'Each row is one notification for one channel, which is queued and then sent or given up. A '
    'message''s text is erased when it is settled.';

comment on column notifications.due_at_ms is
    'The time of its next attempt, of its lease''s end, or of its expiry.';

comment on function notifications_guard is
    'This guard checks that a notification names a channel of its Project, and that an allowed '
    'notify.send event covers any text.';

comment on table alerts is
    'Each row is a problem that has been reported and is not yet over. It outlives the runs, '
    'which may be pruned.';

create or replace function runs_tell() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    -- Of two runs that end at once, only one changes the alert.
    if new.state = 'succeeded' then
        delete from alerts using tasks
        where task_key = new.task_key and topic = 'task'
          and alerts.project_id = tasks.project_id and subject = task_id;
    elsif new.state in (table failed_states) then
        insert into alerts
        select 'task', project_id, task_id from task_channels where task_key = new.task_key
        on conflict do nothing;
    end if;
    if found then
        insert into notifications (
            project_id, channel, kind, task_key, run_id, detail, queued_at_ms, due_at_ms
        )
        select
            project_id, channel, 'task_' || replace(new.state, 'succeeded', 'recovered'), task_key,
            new.run_id,
            case when new.state <> 'succeeded'
                then coalesce(new.reason, 'exit code ' || new.exit_code)
            end,
            now_ms, now_ms
        from task_channels, clock where task_key = new.task_key;
    end if;
    return null;
end $$;

comment on function runs_tell is
    'This trigger queues a notification when a task begins to fail, and another when it succeeds '
    'again.';

comment on function end_channel is
    'This trigger gives up a channel''s queued notifications when the channel is removed.';

comment on function locked_logins_tell is
    'This trigger queues a notification when too many failures lock a login.';

comment on view outbox_limits is
    'This view has one row: the lease of a sender, the most attempts, the first pause between '
    'them, and how long a settled notification is kept.';

comment on function claim_notifications is
    'This routine claims notifications to send. It also deletes those that have expired, and '
    'counts an ended lease as a failed attempt.';

comment on function clock_mark_guard is
    'This guard lets the mark be set only to the database''s time, and go back only during a '
    'correction of the clock.';

comment on function prune_listed_runs is
    'This routine deletes those of the given runs that are of the event''s Project and had ended '
    'by its time, while the policy still allows it.';

create or replace function start_runs(node text, most integer, shared boolean) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
declare
    now_ms bigint := (table clock);
    barred bigint[];  -- the tasks that have a run which cannot simply start
    ready  bigint[];
    locked bigint[];
begin
    perform refuse('run_is_authorized')
    where shared and not pg_has_role(session_user, 'ql3_runtime', 'member')
      and not pg_has_role(session_user, 'ql3_owner', 'member');
    -- After an outage every lease has ended, and the schedulers get 15 seconds to come back.
    update runs
    set state = 'lost', reason = 'lease_ended', finished_at_ms = now_ms, lease_until_ms = null,
        may_live_until_ms = case when state = 'running' then lease_until_ms + 30000 end
    where run_id in (
        select run_id from runs
        where finished_at_ms is null and lease_until_ms < now_ms and node <> $1 and (
            node not in (select node from schedulers)
            or exists (select from living_schedulers where serving_since_ms <= now_ms - 15000)
        )
        for update skip locked
    );

    select
        array_agg(task_key) filter (where verdict <> 'start'),
        array_agg(task_key order by run_id)
            filter (where verdict = 'start' and coalesce(node = $1, shared))
    into barred, ready from run_queue;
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
        select min(run_id) as run_id, project_id, revision from run_queue
        where task_key = any (locked) and verdict = 'start'
          and coalesce(node = $1 and node_login = session_user, shared)
        group by task_key, project_id, revision order by 1 limit greatest(most, 0)
    ) as chosen
    where runs.run_id = chosen.run_id and runs.state = 'queued';
end $$;

comment on function leave_schedulers is
    'This routine takes this login''s node off the list of schedulers.';

comment on function acts_as_a_node is
    'This function says whether the login is a member of ql3_runtime that acts for itself, and '
    'not as the gateway or for a token.';

comment on table runs is
    'Each row is one run of a task, or a scheduled occurrence that was missed or skipped. A '
    'finished row never changes.';

create or replace function runs_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    perform refuse('time_is_the_databases') from added, clock
    where admitted_at_ms <> now_ms or finished_at_ms <> now_ms or scheduled_at_ms > now_ms;
    perform refuse('run_follows_its_states') from added
    where state not in ('queued', 'missed', 'skipped') or cause <> 'manual' and node is not null;
    perform refuse('run_is_due') from added
    where cause <> 'manual' and not exists (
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
        new.scheduled_at_ms, new.admitted_at_ms, new.node, new.node_login
    ) is distinct from (
        old.run_id, old.task_key, old.cause, old.trigger_no, old.trigger_revision, old.audit_key,
        old.scheduled_at_ms, old.admitted_at_ms,
        coalesce(old.node, new.node), coalesce(old.node_login, new.node_login)
    ) or new.stop_requested < old.stop_requested
      or not starts and (new.task_revision, new.secret_ref, new.started_at_ms, new.sandbox)
          is distinct from (old.task_revision, old.secret_ref, old.started_at_ms, old.sandbox);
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

comment on function runs_delete_guard is
    'This guard lets a run be deleted only when it has finished and its trigger''s cursor has '
    'reached it.';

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

comment on table grant_revisions is
    'Each row gives a holder one thing, or withholds it. Each variable is judged once for each '
    'sandbox, by whether its files mention the name. Only a person changes that later.';

comment on column grant_revisions.holder is 'A sandbox, or app/CLIENT_ID.';

comment on column grant_revisions.item is 'A variable''s digest, or a path. Empty for trust.';

comment on column grant_revisions.sealed_name is 'Of a variable, or a pattern such as Ray_*.';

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
from grant_revisions join audit_events using (audit_key, project_id)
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
    'This view lists the scopes that a sandboxed script keeps, of those in the setting script- '
    'scopes. A task''s sandbox has the files that its line names, so it may edit no task.';

comment on table script_versions is
    'Each row is one text that a script has had, or its removal.';

comment on column script_versions.origin is
    'saved through cronledger; pulled; found on the disk; written while a run of its '
    'subscription was going; offered by upstream under a kept edit; carried from the folder kept/ '
    'of release 0.2.0; or removed.';

comment on column script_versions.digest is
    'git''s, as in pulled_files. Null for a removal.';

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
    'an expired one is deleted.';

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
    where not exists (
        select 1 from script_authority
        where audit_key = new.audit_key and project_id = new.project_id
    );
    perform refuse('only_the_owner_keeps_an_edit') from script_authority
    where (operation <> 'script.write' or subject_id like 'run/%')
      and new.state in ('kept', 'outdated')
      and (old.state in ('kept', 'outdated') and old.path = new.path) is not true;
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

create view script_version_history with (security_barrier) as
select
    project_id, path, version, origin, digest, size, subject_id as kept_by,
    occurred_at_ms as kept_at_ms, coalesce(written_at_ms, occurred_at_ms) as written_at_ms
from script_versions join audit_events using (audit_key, project_id)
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
    perform queue_notice(
        project_id, kind,
        subscription_caption(project_id, subscription_id) || ': '
            || string_agg(path, ' ' order by path)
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

comment on function library_revisions_guard is
    'This guard checks that a library''s name holds no credentials, that an allowed event covers '
    'the change, and that adding and removing take turns.';

comment on table setting_revisions is
    'Each row is one revision of a Project''s setting. A null value means that it was unset.';

comment on function setting_revisions_guard is
    'This guard checks that a setting''s revision comes next in order, is in the open change set, '
    'and has a known name and a value of the right kind.';

comment on view known_settings is
    'This view lists the settings and their kinds. A duration is in ms, a size is in bytes, and '
    'commas join a list.';

comment on table schema_migrations is
    'Each row records one applied migration. It is written in that migration''s transaction.';

comment on function schema_migrations_guard is
    'This guard checks that a migration takes the next position and bears the database''s time.';

comment on function capabilities_guard is
    'This guard checks that a capability takes the next contract version, and was earned by a '
    'later migration than the one before.';

comment on view clock is
    'This view has one row: the start of the transaction, in milliseconds since 1970.';

comment on function refuse_change is
    'This guard refuses the statement. The error is the trigger''s argument, or else '
    'TABLE_append_only.';

comment on function require_serializable is
    'This routine refuses unless the transaction is SERIALIZABLE.';

comment on function json_text is 'This function writes a text as a JSON string, and NULL as null.';

comment on function as_uuid_v4 is
    'This function turns the first 16 bytes of a hash into the bytes of a version 4 UUID.';

comment on function revision_mutation_id is
    'This function derives the mutation id of a revision in a batch. Item 0 is the task, and item '
    'n its n-th trigger.';

comment on function require_sealed is
    'This guard runs at commit, and refuses a transaction that leaves a batch unsealed.';

comment on function require_open_batch is
    'This guard refuses a write unless the transaction has an open batch.';

comment on function change_sets_guard is
    'This guard checks that a seal closes the open change set and counts it truly, and that every '
    'trigger of a revised task pins the new revision.';

comment on table pull_attempts is
    'Each row is one attempt to pull a subscription, with its node, its lease and how it ended.';

comment on function pull_attempts_guard is
    'This guard checks that a new attempt is for a current subscription of an active Project, and '
    'that a finished attempt never changes.';

comment on function pull_attempts_tell is
    'This trigger queues a notification when a pull fails or waits for review, unless the last '
    'attempt ended in the same way.';

comment on view last_attempts is
    'This view shows each subscription''s newest attempt that ended by itself.';

comment on function begin_pull is
    'This routine takes a subscription''s one attempt for a node. With after_attempt_id, it does '
    'nothing if another node has begun one since.';

comment on table pulls is
    'Each row is a pull that brought something new, with its commit and the digest of its '
    'content.';

comment on function pulls_guard is
    'This guard checks that a pull comes next in order, is in its subscription''s open change '
    'set, brings something new and has a commit that may be pulled.';

comment on function subscription_scripts_guard is
    'This guard lets a subscription''s scripts be written only by its open pull.';

comment on function pulled_files_guard is
    'This guard lets a subscription''s files be recorded only by its open pull.';

comment on function runs_note_their_commit is
    'This trigger records in a starting run the commit that its task''s subscription last pulled.';

comment on view last_pulls is 'This view shows the newest pull of each subscription.';

comment on table pull_changes is
    'Each row says what a pull did to one task: add, archive, restore or recognise.';

comment on function change_sets_carry_out_their_pull is
    'This guard refuses to seal a pull''s change set unless it did all that pull_changes planned, '
    'and nothing else.';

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
        )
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
        ) then options ->> 'pinned_commit' end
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

comment on view subscription_heads is
    'This view shows the current revision of each subscription that is not removed, in every '
    'Project.';

comment on function subscription_caption is
    'This function returns the name by which a notification refers to a subscription.';

comment on table task_edits is
    'The seals that release 0.1.0 gave its edits of one task. It takes no more rows.';

create or replace function task_revisions_fit_their_change_set() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    batch record;
begin
    select task_change, recipe_key into batch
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

    if batch.task_change = 'edit' and exists (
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

comment on function context_recipes_guard is
    'This guard lets a recipe be added only under an allowed env.apply or env.keep event.';

comment on function task_revisions_guard is
    'This guard checks the batch, references and digest of each new task revision, and then makes '
    'or moves the task''s head.';

comment on function task_digest is 'This function computes the content digest of a task revision.';

comment on function labels_are_canonical is
    'This function says whether a text is a canonical JSON object of strings, with sorted keys '
    'and no spaces.';

comment on function args_are_canonical is
    'This function says whether a text is a canonical JSON array of strings.';

comment on function labels_as_text is
    'This function writes a task''s labels as canonical JSON text.';

comment on table trigger_revisions is
    'Each row is one state of a task''s schedule, and never changes. Inserting one makes or moves '
    'the head in triggers.';

comment on function trigger_revisions_guard is
    'This guard checks that each new trigger revision has the right digest and pins a task '
    'revision of the open batch, and then makes or moves the trigger''s head.';

comment on function triggers_update_guard is
    'This guard refuses an irregular update of a trigger''s head. It lets the cursor go back only '
    'to the present, during a correction of the clock.';

comment on function trigger_digest is
    'This function computes the content digest of a trigger revision.';

comment on table secret_custody is
    'This table has one row, which says where the secrets are kept. Whoever writes a secret takes '
    'a shared lock on it.';

create or replace function secret_custody_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('custody_is_authorized')
    where not exists (
        select from current_authority join operations using (operation)
        where audit_key = new.audit_key and (
            operation in ('secret.move', 'env.plan')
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
    return new;
end $$;

comment on function secret_custody_guard is
    'This guard lets the place of the secrets be chosen with the first secret. After that only an '
    'owner of every Project that has secrets may move them.';

comment on function lagging_sequences is
    'This function lists the sequences that would give a key which is in use. Checking the '
    'secrets'' sequence takes a scan, and each other a lookup.';

create or replace view recent_failures as
select project_id, number as task_number, run_id, state, reason, exit_code, node, finished_at_ms
from runs join task_numbers using (task_key)
where state in (table failed_states) and finished_at_ms > (table clock) - 86400000;

comment on view recent_failures is 'This view shows the failed runs of the last 24 hours.';

comment on view own_custody is
    'This view shows where the secrets are kept, to a subject that may do anything in a Project.';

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

-- A migration that adds rows disables this trigger, and enables it again.
create trigger closed before insert or update or delete or truncate on operations
execute function refuse_change('operations_come_from_migrations');

create trigger tell after update of state on runs
for each row when (new.finished_at_ms is not null)
execute function runs_tell();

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

create trigger append_only before insert or update or delete or truncate on task_edits
execute function refuse_change();

create trigger no_twin before insert on change_sets
for each row execute function change_sets_add_no_twin();

comment on view project_operations is
    'This view lists the operations that apply to one Project, and not to the whole store.';

comment on function check_scopes is
    'This routine refuses a comma-separated list unless it names known scopes, each once.';

comment on function subject_for is
    'This function names the subject of an operation''s audit event. A node''s login need not be '
    'a user, so its upkeep has a subject of its own.';

comment on table projects is
    'Each row is a Project: a set of tasks with its own Envs, settings and roles. It is active or '
    'archived.';

comment on function role_bindings_guard is
    'This guard checks that a binding takes the next version and is covered by an allowed event, '
    'and that the Project keeps an owner.';

comment on view current_bindings is
    'This view shows the newest binding of each subject in each Project. A revoked one has no '
    'role.';

comment on view ownerless_projects is
    'This view lists the Projects none of whose owners is a login of this cluster, as after a '
    'restore.';

comment on function end_session is
    'This routine ends one of the acting subject''s own sessions, by deleting its token.';

create or replace view run_subjects as
select
    'run/' || run_id || '/' || task_id || ending as subject_id, project_id, run_id, node,
    node_login, lease_until_ms, box.sandbox
from runs join tasks using (task_key), lateral (
    select '' as ending, runs.sandbox
    union all
    select '/subscription/' || subscription_id, 'subscription/' || subscription_id
    from subscription_revisions
    where project_id = tasks.project_id and revision = 1
      and coalesce(runs.sandbox, 'project') = 'project'
) as box
where state = 'running' and finished_at_ms is null;

comment on view run_subjects is
    'This view shows each running run as a subject, run/ID/TASK, even if its lease has ended. A '
    'pulled script that the run starts with `task` is the subject run/ID/TASK/SANDBOX.';

create or replace view running_subjects as
select subject_id, project_id, run_id, node, node_login, sandbox
from run_subjects where lease_until_ms >= (table clock);

comment on view running_subjects is
    'This view shows the subjects of the running runs whose leases still hold.';

comment on view live_tokens is
    'This view lists the tokens that work now: they have not expired, and their holder''s secret '
    'is unchanged.';

comment on view locked_logins is
    'This view lists the logins that ten recent failures have locked. A lock holds only for the '
    'address that failed.';

comment on function forget_dead_tokens is
    'This routine deletes the tokens that no longer work, except those of runs that are still '
    'running.';

comment on table local_legacy_env_migration_plans is
    'This table holds the Env plans that `db copy` brought from a SQLite store.';

comment on function env_plan_digest is
    'This function computes the digest of an Env plan, in hex, from its JSON.';

comment on view item_heads is
    'This view shows the current revision of each task (as trigger number 0) and of each trigger.';

comment on view env_plans is
    'This view shows each frozen plan with its state: planned, applied, rolled_back or completed.';

comment on view task_key_ranges is
    'This view shows the range of each Project''s task keys, so that a caller can work in bounded '
    'chunks.';

comment on function publication_digest is
    'This function computes an adoption''s digest from its ledger row and the digests of its '
    'tasks and triggers.';

comment on view adoption_ledger is
    'This view shows each published adoption, with its reviewer, its counts and its digests in '
    'hex.';

comment on view task_provenance is
    'This view shows the panel row and the batch that each adopted task came from.';

comment on view trigger_provenance is
    'This view shows the panel row that each adopted trigger came from. The trigger''s number '
    'says which of the row''s schedules it was.';

create or replace view own_batches with (security_barrier) as
select * from adoption_ledger
where project_id = any (array(select project_id from allowed_operations('ledger.read')));

comment on view own_batches is 'This view shows adoption_ledger for the acting user''s Projects.';

comment on function check_batch_size is
    'This routine refuses a batch that would pass the ledger''s limits, before the work is done.';

comment on table environments is
    'Each row is one version of a Project''s Envs, as a reference to an encrypted secret. A run '
    'gets the newest.';

comment on view environment_history is
    'This view shows every version of each Project''s Envs, with the audit event that added it. '
    'It holds no value.';

comment on view own_environments is
    'This view shows environment_history for the acting user''s Projects, and whether each '
    'version''s secret was destroyed.';

comment on function secret_ref is
    'This function builds the canonical SecretRef of one version of a Project''s secret.';

comment on view secret_history is
    'This view shows every revision of each hook, channel and source, with who made it and when. '
    'It holds no value.';

comment on view current_secrets is
    'This view shows the current revision of each hook, channel and source that is not removed.';

comment on view any_secret is 'This view has a row if the store has ever kept a secret.';

comment on view own_secrets is 'This view shows secret_history for the acting user''s Projects.';

comment on view living_secrets is
    'This view lists each secret that the store refers to and has not destroyed.';

comment on function record_decision is
    'This routine asks the policy, and audits its answer. Other routines call it.';

comment on function record_refusal is
    'This routine asks the policy, and writes an audit event only if the answer is a refusal.';

create view readable_audit_events with (security_barrier) as
select * from audit_events
where case
    when project_id in (select project_id from projects)
        then project_id in (select project_id from allowed_operations('audit.read'))
    else subject_id = (select acting_subject())
        or exists (select from allowed_operations('user.list'))
end;

comment on view readable_audit_events is
    'This view shows the events of the acting user''s Projects, and that user''s own outside any '
    'Project. Whoever may list the users sees all of the latter, and the refusals that name a '
    'Project which is not there.';

comment on view channels is
    'This view lists each Project''s notification channels, with a reference to each one''s '
    'secret address.';

comment on function queue_notice is
    'This routine queues a notification for each of a Project''s channels, or with null for every '
    'Project''s. Other routines call it.';

comment on view stalled_projects is
    'This view lists the Projects in which a run has been ready to start for more than 30 '
    'seconds.';

comment on function begin_channel_test is
    'This routine queues a test notification, which the caller may claim, or else a node sends.';

comment on view notification_pulse is
    'This view has one row, which tells a node whether a notification is due and whether a '
    'stalled queue or a full disk has been reported.';

comment on view next_notifications is
    'This view shows the next notification for each channel that nobody is sending to. A task''s '
    'notifications keep their order.';

comment on function finish_notification is
    'This routine records an attempt to send, which succeeded if the error is null. It does '
    'nothing unless the claim still holds.';

comment on function lock_tasks is
    'This routine locks those of the given tasks that nobody else has locked, and returns their '
    'keys.';

create or replace function start_tasks(event_id uuid, project_id text, target text, task_keys bigint[])
returns audit_events
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    select record_decision(event_id, 'task.start', project_id, target);
    select require_own_tasks(task_keys);
    -- Or a scheduler that queues the same task's boot run would fail.
    select from current_authority join tasks using (project_id)
    where task_key = any (task_keys) order by task_key for no key update of tasks;
    insert into runs (
        task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state
    )
    select task_key, revision, 'manual', audit_key, now_ms, now_ms, 'queued'
    from current_authority join tasks using (project_id), clock
    where task_key = any (task_keys)
    order by task_key
    on conflict (task_key) where state = 'queued' and node is null
    do update set delayed_until_ms = null where runs.delayed_until_ms is not null;
    select * from audit_events where event_id = start_tasks.event_id;
$$;

comment on function locked_projects is
    'This function lists the Projects whose rows another transaction has locked for a write.';

comment on view clock_correction is
    'This view has a row while a correction of the clock is being made.';

comment on function note_clock_step is
    'This routine records that a node saw the clock jump. It does nothing while the clock is '
    'behind the mark.';

comment on view own_clock_fault is 'This view shows clock_fault to a user who has a Project.';

comment on view ended_runs is
    'This view shows the finished runs. One is not settled while its trigger''s cursor is behind '
    'it, as after a clock was put back.';

comment on function known_runs is
    'This function says which of the given runs still exist, so that a node keeps their logs.';

comment on function delete_settled_runs is
    'This routine deletes those of the given runs that are settled and not locked, and returns '
    'how many.';

comment on function begin_pruning is
    'This routine audits a pruning that is done in steps. prune_listed_runs follows, in as many '
    'transactions as it takes.';

comment on view lease is
    'This view has one row: when a lease taken now would end. A node that does not renew its '
    'lease in time is taken for dead.';

comment on function renew_leases is
    'This routine extends the lease of each unfinished run that this login''s node holds. It '
    'skips a run that is locked.';

comment on function finish_run is
    'This routine records how a run ended. It does nothing unless the run is still this node''s.';

create or replace function stop_run(event_id uuid, project_id text, run_id bigint) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'run.stop', project_id, run_id::text);
    select require_own_tasks(array[task_key]) from runs where run_id = $3;
    update runs
    set stop_requested = true, state = case state when 'queued' then 'cancelled' else state end,
        reason = case state when 'queued' then 'stopped' end,
        finished_at_ms = case state when 'queued' then now_ms end,
        lease_until_ms = case when state <> 'queued' then lease_until_ms end
    from current_authority join tasks using (project_id), clock
    where run_id = $3 and runs.task_key = tasks.task_key;
    select * from audit_events where event_id = stop_run.event_id;
$$;

create or replace function stop_tasks(event_id uuid, project_id text, target text, task_keys bigint[])
returns audit_events
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    select record_decision(event_id, 'task.stop', project_id, target);
    select require_own_tasks(task_keys);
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

comment on view living_schedulers is
    'This view lists the schedulers that were seen lately. Each calls join_schedulers every five '
    'seconds.';

comment on view own_schedulers is
    'This view shows the living schedulers to a user who has a Project, or to whoever may read '
    'metrics.';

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

create view first_project as
select project_id from role_bindings order by audit_key limit 1;

comment on view first_project is
    'This view has one row: the Project that was created first. Its admins answer for the node.';

create view node_admins as
select subject_id from current_bindings join first_project using (project_id)
where (role, 'secret.manage') in (select * from role_permissions);

comment on view node_admins is 'This view lists who may let code out of a Project''s sandbox.';

create view subscription_places as
select
    project_id, subscription_id, revision, audit_key, is_file,
    case when is_file then 'raw_' || owner || '_' || name else concat_ws(
        '_', owner, regexp_replace(name, '(.)[.][^.]*$', '\1'), nullif(branch, '')
    ) end as place
from (
    select
        project_id, subscription_id, revision, audit_key, branch,
        kind is not distinct from 'file' as is_file,
        substring(path from '([^/:.]*)/[^/]*$') as owner, substring(path from '[^/]*$') as name
    from subscription_revisions,
        rtrim(case when url like '%/%' then url else replace(url, ':', '/') end, '/') as path
    where url is not null and coalesce(branch, '') not like '%..%'
) as parts;

comment on view subscription_places is
    'This view gives the folder or the single file, among the scripts, of each revision of each '
    'subscription. The name is made from the URL as the panel makes it.';

create view sandbox_places as
select project_id, place, is_file, 'subscription/' || subscription_id as sandbox
from (
    select
        *, row_number() over (partition by project_id, place order by audit_key, subscription_id)
            as turn
    from subscription_places
) as claims
where turn = 1;

comment on view sandbox_places is
    'This view gives each place its sandbox: that of the first subscription that had it. It stays '
    'so when the subscription moves or is removed, since its files stay.';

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
    'This view has a row if the acting subject is narrow, with its holder of grants.';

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

create view script_authority as
select * from current_authority
where operation in ('script.write', 'script.replace', 'script.keep');

comment on view script_authority is
    'This view shows the current authority, if it is to change scripts.';

create view expired_script_versions as
select project_id, path, version, digest from script_versions as kept
where case origin
    when 'run' then exists (
        select 1 from script_versions
        where project_id = kept.project_id and path = kept.path and version > kept.version
          and origin = 'run'
        limit 1 offset 2
    )
    else (select occurred_at_ms from audit_events where audit_key = kept.audit_key)
        < (select now_ms from clock) - 2592000000
    and exists (
        select 1 from script_versions
        where project_id = kept.project_id and path = kept.path and version > kept.version
          and origin <> 'run'
        limit 1 offset 49
    )
end and not exists (
    select 1 from script_edits
    where project_id = kept.project_id and path = kept.path and kept.digest in (digest, upstream)
      and state in ('kept', 'outdated') and not exists (
          select 1 from script_versions
          where digest = kept.digest and project_id = kept.project_id and path = kept.path
            and version > kept.version
      )
);

comment on view expired_script_versions is
    'This view lists the versions that need not be kept: those that are neither among a '
    'script''s newest 50 nor of the last 30 days, and all but the newest 3 that runs wrote. Both '
    'texts of a kept edit stay.';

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
  and (state <> 'replaced' or occurred_at_ms > (select now_ms from clock) - 604800000);

comment on view living_script_edits is
    'This view shows the edits of the subscriptions that are not removed. One that a pull '
    'replaced is shown for 7 days.';

create view readable_script_edits with (security_barrier) as
select * from living_script_edits
where project_id = any ((select projects_with_readable_scripts())::text[]);

comment on view readable_script_edits is
    'This view shows those edits to whoever may read the scripts.';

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
        select 1 from script_versions
        where project_id = kept.project_id and path = kept.path and version < kept.version
          and origin = 'run'
    )
);

comment on view script_news is
    'This view lists what the current change has to tell. That a run rewrites a file is told '
    'only the first time.';

create or replace function begin_library_install(event_id uuid, project_id text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'library.install', project_id, null);
    select require_a_node_admin();
    select * from audit_events where event_id = $1;
$$;

comment on view projects_with_extra is
    'This view lists the Projects whose extra.sh a node runs when it starts, with the Envs for '
    'it.';

comment on view own_settings is 'This view shows current_settings for the acting user''s Projects.';

comment on view batches is
    'This view shows each allowed audit event that opened a batch, and whether the batch is '
    'sealed.';

comment on function begin_change_set is
    'This routine audits an operation and, if that is allowed, opens a change set. The target is '
    'the id of the one task or subscription, or says how several were chosen.';

comment on function finish_pull is
    'This routine ends a node''s attempt to pull. Whoever finds the node dead may end it too.';

comment on view open_pull is 'This view shows the pull of the open change set, if it has one.';

comment on function pull_changes_guard is
    'This guard checks that each change belongs to the open pull, and that a task is archived '
    'only if its script has gone.';

comment on function add_pulled_tasks is
    'This routine writes the tasks that a pull plans to add, with their triggers.';

comment on view last_task_numbers is
    'This view shows the number after which a Project''s next tasks are numbered. A row that was '
    'left in the panel keeps its id free for a later batch. The panel''s ids end at 2^53, as '
    'JavaScript''s integers do.';

comment on table task_revisions is
    'Each row is one state of a task, and never changes. Inserting one makes or moves the head in '
    'tasks.';

comment on function parse_task_spec is
    'This function splits a task''s spec JSON into the columns of execution_revisions.';

comment on function hold_custody is
    'This routine is called before a secret is written to a place. No move of the secrets can '
    'begin until this transaction ends.';

comment on function move_secrets is
    'This routine records a new place for the secrets. The caller copies each of living_secrets '
    'there, and then commits.';

comment on function begin_backup is
    'This routine asks the policy for store.backup, and audits the answer.';

create function author_writes_code() returns boolean
language plpgsql stable set search_path = ql3, pg_temp as $$
declare
    author current_authority;
begin
    select * into author from current_authority;
    return exists (
        select from policy_decisions
        where project_id = author.project_id and subject_id = author.subject_id
          and operation = 'code.write' and outcome = 'allowed'
    );
end $$;

comment on function author_writes_code is
    'This function says whether the subject of this transaction''s newest write may decide what '
    'code runs in its Project.';

comment on view readable_projects is
    'This view lists the Projects whose tasks the acting subject may read. The schema''s owner '
    'sees all, unless it acts for a token or as the gateway.';

create or replace view scoped_subjects as
select subject_id, project_id, scopes, revision from current_apps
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
    revision
from running_subjects join current_settings using (project_id) where name = 'script-scopes';

comment on view scoped_subjects is
    'This view lists the apps and runs, which have scopes in one Project in place of a role.';

comment on function set_password is
    'This routine audits the setting of a user''s password and, if that is allowed, appends the '
    'new digest.';

comment on view live_sessions is 'This view lists the acting user''s own live sessions.';

comment on function put_app is
    'This routine carries out app.add, app.reset or app.remove. A null argument keeps its value, '
    'except for the secret.';

comment on view open_plan is
    'This view shows the plan that was just published and is not yet frozen, if there is one.';

comment on function begin_env_custody is
    'This routine audits the taking in of a panel''s Envs that need no plan, because none is '
    'active or there is no task.';

comment on function freeze_env_plan is
    'This routine ends the freezing of the open plan. The argument is the position of the Envs '
    'that the plan starts from.';

comment on function seal_env_step is
    'This routine seals the open step of a plan, with the counts of its receipts.';

comment on function begin_export is
    'This routine asks the policy for project.export, and audits the answer.';

comment on view held_tasks is
    'This view lists the adopted tasks whose panel had Envs that the Project does not have yet. '
    'They do not start.';

comment on function adopt_subscriptions is
    'This routine writes the first revision of each adopted subscription, in the open batch.';

comment on function environments_guard is
    'This guard checks that a version of the Envs comes next in order, is covered by an allowed '
    'event of its own and names a secret of its Project.';

comment on function destroyed_secrets_guard is
    'This guard lets a secret be destroyed once, under an allowed env.prune or env.expire event, '
    'and only if prunable_secrets lists it.';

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

comment on function put_secret is
    'This routine appends a revision of a hook, a channel or a source. A null reference removes '
    'it.';

comment on function destroy_secrets is
    'This routine destroys versions of the Envs, for env.prune and env.expire. It skips those '
    'that are no longer prunable.';

comment on view notification_facts is
    'This view shows each notification with the name and handle of its task.';

comment on view notifications_being_sent is
    'This view shows each claimed notification with all that its sender needs, including a '
    'reference to the channel''s secret.';

comment on function notifications_of_claim is
    'This function lists the notifications that one claim holds.';

comment on view notification_log is
    'This view shows what became of each notification. It never shows a message''s text.';

comment on view runnable_tasks is
    'This view lists the tasks that may run: those that are enabled, in an active Project, and '
    'not waiting for their Envs.';

comment on function admit_boot_runs is
    'This routine queues a run of each task that has an armed boot trigger and no live run.';

comment on view delayable_executions is
    'This view says which executions a random delay may apply to: those that begin with a script '
    'and have no word after it, such as `now`.';

comment on view random_delays is 'This view shows the random delay of each Project that has one.';

comment on function due_schedules is
    'This function lists the due schedules outside the given Projects, so that a locked '
    'Project''s backlog holds up no other.';

comment on function old_runs is
    'This function returns a page of old runs: of one Project, to prune, or with null of every '
    'Project, for a scheduler.';

create function runs_of_node(node text)
returns table (
    run_id bigint, state text, stop_requested boolean, admitted_at_ms bigint, secret_ref text,
    project_id text, task_id text, spec_json text, number bigint, sandbox text,
    sandbox_label text
)
language sql stable security definer set search_path = ql3, pg_temp as $$
    select
        run_id, state, stop_requested, admitted_at_ms, secret_ref, project_id, task_id, spec_json,
        (select number from task_numbers where task_key = run.task_key), sandbox,
        labels_json::jsonb ->> 'cronledger/sandbox'
    from runs as run
    join task_revisions as task
        on task.task_key = run.task_key and task.revision = run.task_revision
    join execution_revisions using (execution_key)
    where finished_at_ms is null and run.node = $1 and node_login = session_user;
$$;

comment on function runs_of_node is
    'This function lists the unfinished runs that this login''s node holds, with what it needs to '
    'start them.';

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
    most bigint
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
          -- It follows from the states, and lets the index live_runs answer.
          and ($3 <@ '{queued,running}' is not true or finished_at_ms is null)
        order by run_id desc limit most;
    end if;
end $$;

comment on function list_runs is
    'A page of runs, the newest first; null is no filter. A view behind a security barrier would '
    'sort all the runs for each page.';

comment on view live_run_counts is
    'This view counts the queued and the running runs of each task that the caller may read.';

create view script_run_times with (security_barrier) as
select
    task.project_id, task.subscription_id, sandbox, started_at_ms,
    coalesce(finished_at_ms, lease_until_ms) as ended_at_ms
from runs join task_subscriptions as task using (task_key)
where started_at_ms is not null
  and task.project_id = any ((select projects_with_readable_scripts())::text[]);

comment on view script_run_times is
    'This view shows when each run was going, with the subscription of its task.';

comment on view library_history is
    'This view shows every addition and removal of a library that the caller may read, with who '
    'made it and when.';

comment on view current_libraries is
    'This view shows the libraries that are on each Project''s list now.';

create function put_setting(name text, value text, after_revision integer default null)
returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('write_is_in_open_batch') where not exists (select from open_batch);
    select refuse('setting_is_known') where $1 not in (select name from known_settings);
    select refuse('setting_revisions_are_consecutive')
    from open_batch join current_settings as setting using (project_id)
    where setting.name = $1 and revision <> after_revision;
    insert into setting_revisions
    select project_id, $1, revision + 1, $2, audit_key
    from open_batch join current_settings as setting using (project_id)
    where setting.name = $1 and case when is_set then setting.value end is distinct from $2;
$$;

comment on function put_setting is
    'This routine sets a setting in the open change set, or unsets it with null. An unchanged '
    'value is not written. '
    'after_revision is the one that the caller read, or null if a newer one is no conflict.';

comment on view setting_history is
    'This view shows every revision of each setting that the caller may read, with who made it '
    'and when.';

comment on function batch_contents is
    'This function counts the task revisions of a batch, and the trigger revisions that pin them.';

comment on function seal_change_set is
    'This routine counts the open change set and seals it. It returns the seal.';

comment on function projects_to_pull is
    'This function lists the Projects whose subscriptions the caller may read. A node may read '
    'all.';

comment on view attempt_history is
    'This view shows the attempts to pull the subscriptions that the caller may read.';

comment on view script_history is
    'This view shows every script that pulls have found, for the subscriptions that the caller '
    'may read.';

comment on view pulled_file_history is
    'This view shows every path and digest that pulls have written, for the subscriptions that '
    'the caller may read.';

comment on view pull_history is
    'This view shows each pull, with who made it, when, and how many tasks it added, retired and '
    'restored.';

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

comment on view subscription_history is
    'This view shows every revision of each subscription that the caller may read, with who made '
    'it and when.';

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

comment on view task_history is
    'This view shows every sealed revision of each task that the caller may read, with who made '
    'it and when.';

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
    'Each name is a row of the panel, an id or a number, and failing those the name of tasks. Of '
    'those with one name, the live ones win over the archived, unless those are preferred.';

comment on view trigger_history is
    'This view shows every sealed revision of each trigger that the caller may read.';

comment on view current_triggers is 'This view shows the current revision of each trigger.';

-- Unlike SQLite's, it has no batch_not_sealed: here such a batch cannot commit.
create or replace view project_problems with (security_barrier) as
select * from (
    select project_id, 'triggers_late', count(*), min(due_at_ms), null, null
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
    select project_id, 'tasks_held', count(*), null, null, null
    from held_tasks join tasks using (task_key) group by project_id
    union all
    select
        project_id, case state when 'outdated' then 'edits_outdated' else 'edits_replaced' end,
        count(*), min(changed_at_ms), null, null
    from living_script_edits where state in ('outdated', 'replaced') group by project_id, state
    union all
    select project_id, 'channel_failing', 1, tried_at_ms, name collate "default", error
    from channel_overview where error is not null
    union all
    select project_id, 'pull_failing', 1, finished_at_ms, subscription_id::text, error
    from subscription_heads join last_attempts using (project_id, subscription_id)
    where enabled and error is not null
) as found (project_id, problem, count, since_ms, subject, code)
where project_id = any (array(table readable_projects));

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
    outbox.queued_notifications, outbox.outbox_age_ms, outbox.given_up_notifications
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

comment on view own_health is
    'This view shows project_health for the Projects whose metrics the acting subject may read.';

create or replace view policy_decisions as
select
    project_id, subject_id, operation,
    case reason
        when 'permitted' then 'allowed'
        when 'agent_needs_approval' then 'approval_required'
        else 'denied'
    end as outcome,
    reason, project_version, binding_version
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
            when not exists (select from projects) then 'permitted'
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
    union all
    -- The schema's owner needs to be no subject, and lends this to no token.
    select place.project_id, session_user, operation, null, null, 'permitted'
    from (select project_id from projects union all select null) as place
    join operations on permission = 'store.recover'
    where pg_has_role(session_user, 'ql3_owner', 'member')
      and coalesce(current_setting('ql3.token', true), '') = ''
) as judged;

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
    'Every task, archived or not, with its triggers'' specs and the panel''s row that it came from.';

comment on function count_store_faults is
    'This function counts the rows of store_faults. It returns 0 to a subject that may read no '
    'metrics.';

create view task_obstacles as
select head.task_key, case
    when archived then 'task_is_archived'
    when exists (select from held_tasks where task_key = head.task_key offset 0)
        then 'task_is_held'
end as obstacle
from tasks as head join task_states using (task_key, revision);

comment on view task_obstacles is
    'This view says what keeps a task from starting even by hand, or null. Being disabled does not.';

create or replace view startable_runs as
select run.run_id, head.task_key, head.project_id, head.revision, task.execution_key
from runs as run
join tasks as head using (task_key)
join task_states as task on task.task_key = head.task_key and task.revision = head.revision
where exists (select from runnable_tasks where task_key = head.task_key offset 0) or (
    run.cause = 'manual' and run.task_revision = head.revision
    and (select status from projects where project_id = head.project_id) = 'active'
    and (select obstacle from task_obstacles where task_key = head.task_key) is null
);

comment on view projects_with_readable_logs is
    'This view lists the Projects in which the acting subject may read tasks or logs.';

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
          and words not like ' task ql %'
    ) as candidates
    where strpos(words, word || '/') > 0
       or strpos(words, word || ' ') > 0 and (is_file or words like '% cd %')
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

comment on view scripts_to_remove is
    'This view lists the scripts whose tasks were retired since the files were last known to be '
    'in place.';

create or replace view changes_due as
with pull as materialized (
    select project_id, subscription_id, pull_no, folder, adds, archives
    from open_pull join pull_rules using (project_id, subscription_id)
),
task as materialized (
    select
        task.*, (task.subscription_id = pull.subscription_id) is true as is_ours,
        (listed.last_pull_no = pull_no) is true as is_present,
        (listed.last_pull_no = pull_no - 1) is true as has_just_gone,
        -- A shell's word that has no extension, or a variable, may be only a part of a path.
        starts_with(task.script, folder || '/') and (
            kind = 'direct' or substr(task.script, length(folder) + 1) like '%.%'
                and task.script !~ '[$*\\]'
        ) as is_in_folder
    from pull
    join task_scripts as task using (project_id)
    left join lateral (
        select last_pull_no from subscription_scripts
        where project_id = pull.project_id and subscription_id = pull.subscription_id
          and script = task.script
        offset 0
    ) as listed on true
),
line as materialized (
    select words from pull, task
    where strpos(words, coalesce(nullif(folder, ''), 'raw_')) > 0 and (is_ours or not is_retired)
)
select 'add' as change, script, task_id
from pull join subscription_scripts using (project_id, subscription_id)
where adds and last_pull_no = pull_no and schedule is not null
  -- One that the owner archived counts as there, so that it stays so.
  and script not in (select script from task where is_ours or not is_retired)
  and script not in (select linked_script from task where is_ours and linked_script is not null)
  and not exists (select 1 from line where strpos(words, ' ' || script || ' ') > 0)
union all
select 'archive', script, task_id from pull, task
where archives and not archived and not is_present and case
    when is_ours then coalesce(script = linked_script, is_in_folder or has_just_gone)
    else task.subscription_id is null and has_just_gone
end
union all
select 'restore', script, task_id from pull, task
where adds and is_ours and is_retired and is_present
union all
-- A task that was there before its subscription, as one of `ql repo` in the panel.
select 'recognise', script, min(task_id) from task
where is_present and subscription_id is null and not archived
  and script not in (select script from task where is_ours)
group by script;

comment on view current_subscriptions is
    'This view shows the current revision of each subscription that is not removed, with its '
    'number of tasks.';

comment on view subscription_members is
    'This view lists the tasks of each subscription, and whether each is archived.';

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

create view task_overview with (security_barrier) as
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
        select coalesce(json_agg(array[expression, timezone] order by trigger_no)::text, '[]')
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
    last.run_id, last.started_at_ms, last.finished_at_ms
from tasks as head
join task_numbers using (task_key, project_id)
join task_states as task using (task_key, revision)
left join runs as last on last.run_id = (
    select run_id from runs where task_key = head.task_key and started_at_ms is not null
    order by task_key desc, run_id desc limit 1
)
where head.project_id = any (array(table readable_projects));

comment on view task_overview is
    'This view shows every task that the caller may read, with all that a list filters, sorts or '
    'shows. A column is worked out only if it is used.';

comment on column task_overview.schedules_json is 'Each as [expression, zone].';

comment on column task_overview.failing is 'It is enabled, and has failed since it last succeeded.';

comment on column task_overview.run_id is 'Of its last run that started.';

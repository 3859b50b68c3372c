-- What others ask of a store: runs that wait for any node, the tokens of apps, runs and users, and
-- the views that they read.

-- -------------------------------------------------------------------------------------------------
-- A run may be asked for with no node, and any scheduler takes it. One event may start or stop
-- many tasks.

-- The table is made anew, as subscription_revisions was, to loosen run_fields_match_cause.
pragma legacy_alter_table = on;
alter table runs rename to former_runs;
pragma legacy_alter_table = off;

create table runs (
    run_id           integer constraint run_id_is_unique primary key autoincrement,  -- never reused
    task_key         integer not null,
    task_revision    integer not null,  -- the head when admitted, and then when started
    cause            text    not null,
    trigger_no       integer,
    trigger_revision integer,
    audit_key        integer,           -- of the request, for a run that was asked for
    scheduled_at_ms  integer not null,
    admitted_at_ms   integer not null,
    state            text    not null,
    reason           text,
    node             text,              -- the process that has it
    lease_until_ms   integer,
    stop_requested   integer not null default false,
    secret_ref       text,              -- the environment that it got
    started_at_ms    integer,
    finished_at_ms   integer,
    exit_code        integer,
    delayed_until_ms integer,           -- it stays queued until then
    passed_over      integer,           -- how many occurrences after it got no row
    may_live_until_ms integer,          -- of a lost run: by then its node has stopped it
    commit_id        text,              -- of its subscription, when it started
    constraint run_state_is_known check (state in (
        'queued', 'running',
        'succeeded', 'failed', 'timed_out', 'cancelled', 'lost',
        'missed', 'skipped'  -- occurrences that were settled without a start
    )),
    constraint run_fields_match_cause check (
        case cause
            when 'manual' then trigger_no is null and audit_key is not null
            else cause in ('schedule', 'boot') and trigger_no is not null
                and trigger_revision is not null and audit_key is null
        end
    ),
    constraint run_fields_match_state check (
        (finished_at_ms is null) = (state in ('queued', 'running'))
        and (lease_until_ms is not null) = (finished_at_ms is null and node is not null)
        and case
            when state in ('running', 'succeeded', 'failed', 'timed_out')
                then started_at_ms is not null and node is not null
            when state in ('queued', 'missed', 'skipped') then started_at_ms is null
            else true
        end
    ),
    constraint exit_code_matches_state check (
        case
            when state = 'succeeded' then coalesce(exit_code = 0, false)
            when state = 'failed' then coalesce(exit_code <> 0, reason is not null)
            else exit_code is null or (started_at_ms is not null and finished_at_ms is not null)
        end
    ),
    -- A code, so that no command or value can be kept here.
    constraint run_reason_is_a_code
        check (reason not glob '*[^a-z_]*' and length(cast(reason as blob)) <= 40),
    constraint run_waits_out_its_delay check (
        delayed_until_ms is null or cause = 'schedule' and started_at_ms >= delayed_until_ms
    ),
    constraint key_is_positive check (run_id >= 1)
) strict;

-- The counter too, since the newest runs may have been pruned.
insert into sqlite_sequence select 'runs', seq from sqlite_sequence where name = 'former_runs';
insert into runs select *, null, null, null, null from former_runs;
drop table former_runs;

create unique index occurrence_is_admitted_once on runs (task_key, trigger_no, scheduled_at_ms)
where cause = 'schedule';
create index runs_of_task on runs (task_key);
create index live_runs on runs (task_key, state) where finished_at_ms is null;
create index runs_by_end on runs (finished_at_ms) where finished_at_ms is not null;
create index lost_runs on runs (may_live_until_ms) where may_live_until_ms is not null;

create table clock_mark (
    -- One row: the latest time at which a schedule was settled or planned.
    latest_ms     integer not null,
    stepped_at_ms integer  -- when a node last saw the clock jump, either way
) strict;

insert into clock_mark (latest_ms)
select max(
    now_ms, coalesce((select max(cursor_ms) from triggers), 0),
    coalesce((select max(admitted_at_ms) from runs), 0)
)
from clock;

create view runs_alive as
-- The runs whose processes may exist. Once its lease has ended, a run is in doubt.
select task_key, lease_until_ms < now_ms as is_in_doubt from runs, clock
where state = 'running' and finished_at_ms is null
union all
select task_key, true from runs, clock where may_live_until_ms between now_ms and now_ms + 30000
union all
-- After a step that time says nothing, so a lost run gets the whole minute that its node may need.
-- With > 0, and not IS NOT NULL, the planner takes the index lost_runs.
select task_key, true from clock cross join clock_mark cross join runs as lost
where now_ms between stepped_at_ms and stepped_at_ms + 60000 and may_live_until_ms > 0
  and not exists (
      select 1 from runs
      where task_key = lost.task_key and run_id > lost.run_id and started_at_ms is not null
  );

create view startable_runs as
-- A task must be enabled, unless it was asked for as it is now, disabled.
select run.run_id, head.task_key, head.project_id, head.revision, task.execution_key
from runs as run
cross join tasks as head using (task_key)
cross join task_states as task on task.task_key = head.task_key and task.revision = head.revision
where exists (select 1 from runnable_tasks where task_key = head.task_key) or (
    run.cause = 'manual' and run.node is null and run.task_revision = head.revision
    and not task.archived
    and (select status from projects where project_id = head.project_id) = 'active'
    and (select sealed from batches where audit_key = task.audit_key)
    and not exists (select 1 from held_tasks where task_key = head.task_key)
);

create trigger runs_guard before insert on runs
begin
    select raise(abort, 'run_id_is_unique') from runs where run_id = new.run_id;
    select raise(abort, 'occurrence_is_admitted_once')
    from runs
    where cause = 'schedule' and new.cause = 'schedule' and task_key = new.task_key
      and trigger_no = new.trigger_no and scheduled_at_ms = new.scheduled_at_ms;
    select raise(abort, 'time_is_the_databases')
    from clock
    where new.admitted_at_ms <> now_ms or new.finished_at_ms <> now_ms
       or new.scheduled_at_ms > now_ms;
    select raise(abort, 'run_follows_its_states')
    where new.state <> 'queued' and new.state <> 'missed' and new.state <> 'skipped'
       or new.cause <> 'manual' and new.node is not null;
    select raise(abort, 'run_is_due')
    where new.cause <> 'manual' and not exists (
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
        new.scheduled_at_ms, new.admitted_at_ms
    ) is not (
        old.run_id, old.task_key, old.cause, old.trigger_no, old.trigger_revision, old.audit_key,
        old.scheduled_at_ms, old.admitted_at_ms
    ) or new.node is not coalesce(old.node, new.node) or new.stop_requested < old.stop_requested
      or (old.state <> 'queued' or new.state <> 'running')
        and (new.task_revision, new.secret_ref, new.started_at_ms)
            is not (old.task_revision, old.secret_ref, old.started_at_ms);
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

create trigger runs_delete_guard before delete on runs
begin
    -- Once the row is gone, only the cursor keeps its occurrence from being admitted again.
    select raise(abort, 'only_settled_runs_are_pruned')
    where old.finished_at_ms is null or old.cause = 'schedule' and old.scheduled_at_ms > (
        select cursor_ms from triggers where task_key = old.task_key and trigger_no = old.trigger_no
    );
end;

create view start_tasks (event_id, subject_id, project_id, target, task_keys_json) as
-- Queues a run of each task, or ends the delay of the one that is waiting.
select null, null, null, null, null where false;

create trigger start_tasks_body instead of insert on start_tasks
begin
    insert into record_decision
    values (new.event_id, 'task.start', new.project_id, new.subject_id, new.target);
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
    update runs set delayed_until_ms = null
    where finished_at_ms is null and state = 'queued' and delayed_until_ms is not null
      and task_key in (select value from json_each(new.task_keys_json))
      and (select project_id from tasks where task_key = runs.task_key)
          = (select project_id from current_authority);
end;

create view stop_tasks (event_id, subject_id, project_id, target, task_keys_json) as
-- Does to each live run of these tasks what stop_run does to one.
select null, null, null, null, null where false;

create trigger stop_tasks_body instead of insert on stop_tasks
begin
    insert into record_decision
    values (new.event_id, 'task.stop', new.project_id, new.subject_id, new.target);
    update runs
    set stop_requested = true, state = iif(state = 'queued', 'cancelled', state),
        reason = iif(state = 'queued', 'stopped', null),
        finished_at_ms = iif(state = 'queued', (select now_ms from clock), null),
        lease_until_ms = iif(state = 'queued', null, lease_until_ms)
    where finished_at_ms is null and task_key in (select value from json_each(new.task_keys_json))
      and (select project_id from tasks where task_key = runs.task_key)
          = (select project_id from current_authority);
end;

-- -------------------------------------------------------------------------------------------------
-- Subjects that prove themselves with a token: an app, a run, and a user who gave a password.
--
-- Only digests are kept. SQLite cannot hash, so the caller brings the SHA-256 of each secret.
-- An app is the subject app/PROJECT/NAME, and a run is run/ID/TASK. No user's name has a slash.

create table app_revisions (
    project_id    text    not null,
    name          text    not null,
    revision      integer not null,
    client_id     text    not null,
    secret_digest blob,              -- null once it is removed
    scopes        text    not null,  -- joined by commas
    audit_key     integer not null,
    token_days    integer not null default 30,  -- how long each of its tokens lives
    constraint app_revisions_are_consecutive primary key (project_id, name, revision),
    constraint token_lifetime_in_range check (token_days between 1 and 3650),
    constraint app_name_is_printable check (
        length(cast(name as blob)) between 1 and 128 and instr(cast(name as blob), x'00') = 0
        and name not glob '*[' || char(1) || '-' || char(31, 127) || '-' || char(159) || ']*'
    ),
    constraint client_id_is_well_formed check (
        client_id not glob '*[^A-Za-z0-9_-]*' and length(client_id) between 1 and 128
        and length(cast(client_id as blob)) = length(client_id)
    ),
    constraint credential_digest_is_sha256 check (length(secret_digest) = 32)
) strict, without rowid;

create view current_apps as
select 'app/' || project_id || '/' || name as subject_id, app.*
from app_revisions as app
where secret_digest is not null and revision = (
    select max(revision) from app_revisions where project_id = app.project_id and name = app.name
);

create trigger app_revisions_guard before insert on app_revisions
begin
    select raise(abort, 'app_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from app_revisions where project_id = new.project_id and name = new.name
    );
    -- One event allows one revision.
    select raise(abort, 'app_is_authorized')
    where exists (select 1 from app_revisions where audit_key = new.audit_key) or not exists (
        select 1 from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id
          and revises = 'app' and target = new.name
    );
    select case
        when operation = 'app.add' and app.name is not null then raise(abort, 'app_name_is_unique')
        when operation <> 'app.add' and app.name is null then raise(abort, 'app_exists')
        when (operation = 'app.remove') <> (new.secret_digest is null)
            then raise(abort, 'change_fits_its_operation')
        when new.client_id <> app.client_id then raise(abort, 'app_keeps_its_client_id')
    end
    from current_authority
    left join current_apps as app on app.project_id = new.project_id and app.name = new.name;
    select raise(abort, 'client_id_is_unique')
    from current_apps
    where client_id = new.client_id and (project_id, name) <> (new.project_id, new.name);
    insert into check_scopes values (new.scopes);
end;

create trigger app_revisions_no_update before update on app_revisions
begin select raise(abort, 'app_revisions_append_only'); end;

create trigger app_revisions_no_delete before delete on app_revisions
begin select raise(abort, 'app_revisions_append_only'); end;

create table password_revisions (
    -- The caller stretches a password, and the result is the user's secret.
    subject_id    text    not null,
    revision      integer not null,
    stretching    text    not null,  -- the function, its costs and the salt
    secret_digest blob    not null,
    audit_key     integer not null,
    second_factor blob,              -- a TOTP key, encrypted under the stretched password
    constraint password_revisions_are_consecutive primary key (subject_id, revision),
    constraint credential_digest_is_sha256 check (length(secret_digest) = 32)
) strict, without rowid;

create trigger password_revisions_guard before insert on password_revisions
begin
    select raise(abort, 'password_revisions_are_consecutive')
    where new.revision
        <> (select count(*) + 1 from password_revisions where subject_id = new.subject_id);
    select raise(abort, 'password_is_authorized')
    where exists (select 1 from password_revisions where audit_key = new.audit_key) or not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and target = new.subject_id and (
            operation = 'user.password' or operation = 'user.own_password' and subject_id = target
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

create trigger password_revisions_no_update before update on password_revisions
begin select raise(abort, 'password_revisions_append_only'); end;

create trigger password_revisions_no_delete before delete on password_revisions
begin select raise(abort, 'password_revisions_append_only'); end;

create view run_subjects as
select 'run/' || run_id || '/' || task_id as subject_id, project_id, run_id, node, lease_until_ms
from runs indexed by live_runs cross join tasks using (task_key)
where state = 'running' and finished_at_ms is null;

create view running_subjects as
select subject_id, project_id, run_id, node
from run_subjects where lease_until_ms >= (select now_ms from clock);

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
union all
select 'run', null, subject_id, project_id, 1, null, null from running_subjects;

create table tokens (
    -- Deleting one revokes it.
    token_digest  blob    not null,
    subject_id    text    not null,
    revision      integer not null,  -- of the holder's secret: a new secret ends the token
    issued_at_ms  integer not null,
    expires_at_ms integer,           -- null for a run's, which ends with the run
    constraint token_is_unique primary key (token_digest),
    constraint credential_digest_is_sha256 check (length(token_digest) = 32)
) strict, without rowid;

create trigger tokens_guard before insert on tokens
begin
    select raise(abort, 'token_is_unique') from tokens where token_digest = new.token_digest;
    select raise(abort, 'time_is_the_databases') from clock where new.issued_at_ms <> now_ms;
    select raise(abort, 'token_fits_its_holder')
    where not exists (
        select 1 from token_holders
        where subject_id = new.subject_id and revision = new.revision
          and coalesce(new.expires_at_ms <= new.issued_at_ms + lifetime_ms, lifetime_ms is null)
    );
end;

create trigger tokens_no_update before update on tokens
begin select raise(abort, 'token_is_never_changed'); end;

create view live_tokens as
select token.token_digest, holder.kind, subject_id, holder.project_id, token.expires_at_ms
from tokens as token
join token_holders as holder using (subject_id, revision)
where token.expires_at_ms is null or token.expires_at_ms > (select now_ms from clock);

create table token_reads (
    -- The newest version of the Envs that a token has been audited for reading.
    token_digest blob    not null,
    project_id   text    not null,
    position     integer not null,
    audit_key    integer not null,
    constraint token_read_is_unique primary key (token_digest, project_id)
) strict, without rowid;

create trigger token_reads_guard before insert on token_reads
begin
    select raise(abort, 'token_read_is_audited')
    where not exists (
        select 1 from audit_events join tokens using (subject_id)
        where audit_key = new.audit_key and token_digest = new.token_digest
          and project_id = new.project_id and operation = 'env.read' and outcome = 'allowed'
          and target = 'position ' || new.position
    );
end;

create trigger token_reads_no_update before update on token_reads
begin select raise(abort, 'token_read_is_audited'); end;

create trigger tokens_take_their_reads after delete on tokens
begin delete from token_reads where token_digest = old.token_digest; end;

create table login_failures (
    -- Of the last ten minutes, and only of logins that exist: anything else may be a mistyped secret.
    kind         text    not null,
    login        text    not null,
    address      text    not null,
    failed_at_ms integer not null,
    constraint address_length_in_range check (length(cast(address as blob)) <= 64)
) strict;

create index failures_of_login on login_failures (kind, login, address);

create view locked_logins as
-- One address cannot lock a login for the others.
select kind, login, address
from login_failures, clock where failed_at_ms between now_ms - 600000 and now_ms
group by kind, login, address having count(*) >= 10;

-- The policy, now for these subjects too.

create view scoped_subjects as
-- They have scopes in place of a role, and belong to one Project.
select subject_id, project_id, scopes, revision from current_apps
union all
-- A run may call `ql` if that is its task, or if it could make such a task anyway.
select
    subject_id, project_id,
    value || iif(instr(value, 'crons') or instr(value, 'subscriptions') or (
        select command || ' ' glob 'ql *' or command glob 'task ql *'
        from runs
        join task_revisions as task on task.task_key = runs.task_key and revision = task_revision
        join execution_revisions using (execution_key)
        where run_id = running_subjects.run_id
    ), ',ql', ''),
    revision
from running_subjects join current_settings using (project_id) where name = 'script-scopes';

drop view policy_decisions;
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

-- Routines.

create view put_app (
    event_id, subject_id, project_id, operation, name, client_id, secret_digest, scopes, token_days
) as
-- The operation is app.add, app.reset or app.remove. What is null stays as it is, but the secret.
select null, null, null, null, null, null, null, null, null where false;

create trigger put_app_body instead of insert on put_app
begin
    select raise(abort, 'app_is_authorized')
    where new.operation not in (select operation from operations where revises = 'app');
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.name);
    insert into app_revisions
    select
        new.project_id, new.name,
        (
            select count(*) + 1 from app_revisions
            where project_id = new.project_id and name = new.name
        ),
        coalesce(new.client_id, app.client_id, ''), new.secret_digest,
        coalesce(new.scopes, app.scopes, ''), authority.audit_key,
        coalesce(new.token_days, app.token_days, 30)
    from current_authority as authority
    left join current_apps as app on app.project_id = new.project_id and app.name = new.name;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

create view set_password (
    event_id, subject_id, user_id, stretching, secret_digest, second_factor
) as
select null, null, null, null, null, null where false;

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
        new.stretching, new.secret_digest, audit_key, new.second_factor
    from current_authority;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

create view forget_dead_tokens (unused) as
select null where false;

create trigger forget_dead_tokens_body instead of insert on forget_dead_tokens
begin
    -- Not that of a run whose lease has lapsed, since its node may yet renew it.
    delete from tokens
    where token_digest not in (select token_digest from live_tokens)
      and subject_id not in (select subject_id from run_subjects);
end;

create view issue_token (kind, login, secret_digest, token_digest, address, expires_by_ms) as
-- For an app's client id or a user's name. A wrong secret gives no token and no error, so that the
-- failure is kept. To ask again for a token that is alive writes nothing.
select null, null, null, null, null, null where false;

create trigger issue_token_body instead of insert on issue_token
begin
    select raise(abort, 'login_is_not_locked') from locked_logins
    where kind = new.kind and login = new.login and address = coalesce(new.address, '');
    insert into forget_dead_tokens values (null);
    delete from login_failures where failed_at_ms < (select now_ms - 600000 from clock);
    insert into login_failures
    select kind, login, coalesce(new.address, ''), now_ms
    from token_holders, clock
    where kind = new.kind and login = new.login and secret_digest is not new.secret_digest;
    insert into tokens
    select
        new.token_digest, subject_id, revision, now_ms,
        min(now_ms + lifetime_ms, coalesce(new.expires_by_ms, now_ms + lifetime_ms))
    from token_holders as holder, clock
    where kind = new.kind and login = new.login and secret_digest = new.secret_digest
      and not exists (
          select 1 from tokens
          where token_digest = new.token_digest and subject_id = holder.subject_id
      );
end;

create view issue_run_token (run_id, node, token_digest) as
-- For the node that has the run.
select null, null, null where false;

create trigger issue_run_token_body instead of insert on issue_run_token
begin
    insert into forget_dead_tokens values (null);
    insert into tokens
    select new.token_digest, subject_id, 1, now_ms, null
    from running_subjects, clock where run_id = new.run_id and node = new.node;
    select raise(abort, 'token_fits_its_holder') where changes() = 0;
end;

create view note_token_read (event_id, token_digest, project_id, at_position) as
-- Audits a token's first reading of a version of the Envs.
select null, null, null, null where false;

create trigger note_token_read_body instead of insert on note_token_read
begin
    select raise(abort, 'token_is_alive')
    where not exists (select 1 from live_tokens where token_digest = new.token_digest);
    insert into record_decision
    select new.event_id, 'env.read', new.project_id, subject_id, 'position ' || new.at_position
    from tokens as token
    where token_digest = new.token_digest and not exists (
        select 1 from token_reads
        where token_digest = token.token_digest and project_id = new.project_id
          and position = new.at_position
    );
    insert or replace into token_reads
    select new.token_digest, project_id, new.at_position, audit_key
    from audit_events where event_id = new.event_id and outcome = 'allowed';
end;

create view record_file_change (event_id, subject_id, project_id, operation, path) as
-- The caller changes the file, if that is allowed, and then commits.
select null, null, null, null, null where false;

create trigger record_file_change_body instead of insert on record_file_change
begin
    select raise(abort, 'change_fits_its_operation')
    where new.operation not in (select operation from operations where revises = 'file');
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.path);
end;

create view app_overview as
-- Every app that a Project has had, with no digest.
select
    app.project_id, name, client_id, scopes, token_days, secret_digest is null as is_removed,
    revision, event.subject_id as revised_by, event.occurred_at_ms as revised_at_ms,
    (
        select max(issued_at_ms) from tokens
        where subject_id = 'app/' || app.project_id || '/' || name and revision = app.revision
    ) as token_issued_at_ms
from app_revisions as app join audit_events as event using (audit_key)
where revision = (
    select max(revision) from app_revisions where project_id = app.project_id and name = app.name
);

-- -------------------------------------------------------------------------------------------------
-- Views for daily work. Like the other views to read from, they show sealed batches only.

drop view current_tasks;
create view current_tasks as
select
    task.*, exists (select 1 from held_tasks where task_key = task.task_key) as held,
    (select subscription_id from task_subscriptions where task_key = task.task_key)
        as subscription_id,
    (select number from task_numbers where task_key = task.task_key) as number,
    (select archived from task_states where task_key = task.task_key and revision = task.revision)
        as archived
from tasks join task_history as task using (task_key, project_id, task_id, revision);

create view task_handles as
-- The shortest way to name each task. A bare number first means the panel's row of that id, so a
-- task whose own number is another's id, there or here, goes by its id.
select
    task_key,
    case
        when task_id = 'legacy-cron:' || number then cast(number as text)
        when task_id glob 'legacy-cron:*' or exists (
            select 1 from tasks
            where project_id = task.project_id
              and task_id in ('legacy-cron:' || number, cast(number as text))
        ) then task_id
        else cast(number as text)
    end as handle
from tasks as task join task_numbers using (task_key, project_id);

create view task_overview as
-- A task with its schedules, as [expression, zone], and its last run that was not skipped.
select
    task.*, (select handle from task_handles where task_key = task.task_key) as handle,
    exists (select 1 from runnable_tasks where task_key = task.task_key) as runnable,
    (
        select json_group_array(json_array(expression, timezone))
        from (
            select expression, timezone
            from triggers cross join trigger_revisions using (task_key, trigger_no, revision)
            where task_key = task.task_key and enabled order by trigger_no
        )
    ) as schedules_json,
    (
        select state from runs where task_key = task.task_key and state <> 'skipped'
        order by run_id desc limit 1
    ) as last_state,
    -- Of its runs that came to an end of their own, the last did not succeed.
    (
        select state from runs
        where task_key = task.task_key and state in ('succeeded', 'failed', 'timed_out', 'lost')
        order by run_id desc limit 1
    ) <> 'succeeded' is true as failing
from current_tasks as task;

create view task_activity as
-- The tasks that are not archived, each with what it is doing, and its last run that started.
-- Bots list them every minute, so it reads the tables, and not task_overview.
select
    head.task_key, head.project_id, head.task_id, number, head.revision, name, enabled,
    labels_json, spec_json,
    (select subscription_id from task_subscriptions where task_key = head.task_key)
        as subscription_id,
    (
        select json_group_array(json_array(expression, timezone))
        from (
            select expression, timezone
            from triggers cross join trigger_revisions using (task_key, trigger_no, revision)
            where task_key = head.task_key and enabled order by trigger_no
        )
    ) as schedules_json,
    labels_json ->> '$."qinglong.io/legacy-pinned"' is 'true' as pinned,
    -- For searching: its line, with no quoting.
    iif(
        kind = 'shell', command,
        'task ' || command || iif(mode = 'plain', '', ' ' || mode)
        || coalesce(' ' || account_variable, '') || coalesce(' ' || account_list, '')
        || coalesce(' ' || (select group_concat(value, ' ') from json_each(args_json)), '')
    ) as words,
    coalesce((
        select max(state) from runs indexed by live_runs  -- running sorts after queued
        where task_key = head.task_key and finished_at_ms is null
    ), 'idle') as activity,
    (
        select occurred_at_ms from task_revisions join audit_events using (audit_key)
        where task_key = head.task_key and revision = 1
    ) as added_at_ms,
    event.occurred_at_ms as revised_at_ms, last.run_id, last.started_at_ms, last.finished_at_ms
from task_numbers as numbered
cross join tasks as head using (task_key, project_id)
cross join task_states as task on task.task_key = head.task_key and task.revision = head.revision
cross join execution_revisions using (execution_key)
cross join audit_events as event on event.audit_key = task.audit_key
left join runs as last on last.run_id = (
    select run_id from runs where task_key = head.task_key and started_at_ms is not null
    order by run_id desc limit 1
)
-- A first revision has a number only once it is sealed.
where not archived
  and (head.revision = 1 or (select sealed from batches where audit_key = task.audit_key));

create view task_logs as
-- What the name of a task's logs is made from.
select head.task_key, head.project_id, number, log_name, command as program
from tasks as head
cross join task_numbers using (task_key, project_id)
cross join task_revisions using (task_key, revision)
cross join execution_revisions using (execution_key);

create view run_logs as
-- The runs that started, each of which has a log on its node.
select
    run_id, task_key, project_id, state, exit_code, node, admitted_at_ms, started_at_ms,
    finished_at_ms
from runs cross join tasks using (task_key) where started_at_ms is not null;

create view run_overview as
select run.*, task.project_id, task.task_id, head.name as task_name, handle as task_handle
from runs as run
cross join tasks as task using (task_key)
cross join task_revisions as head on head.task_key = task.task_key and head.revision = task.revision
cross join task_handles using (task_key);

create view live_run_counts as
select project_id, task_key, state, count(*) as count
from runs indexed by live_runs cross join tasks using (task_key)
where finished_at_ms is null
group by project_id, task_key, state;

create view subscription_history as
select
    subscription.*, event.operation, event.subject_id as created_by,
    event.occurred_at_ms as created_at_ms
from subscription_revisions as subscription
join audit_events as event using (audit_key)
where (select sealed from batches where audit_key = subscription.audit_key);

drop view current_subscriptions;
create view current_subscriptions as
select
    project_id, subscription_id, revision, legacy_created_at, name, alias, kind, url, branch,
    whitelist, blacklist, dependences, extensions, schedule, enabled, spec_json, audit_key,
    (
        select count(*) from task_subscriptions join task_numbers using (task_key, project_id)
        where project_id = subscription.project_id
          and subscription_id = subscription.subscription_id
    ) as task_count
from subscription_history as subscription
where not removed and revision = (
    select max(revision) from subscription_history
    where project_id = subscription.project_id and subscription_id = subscription.subscription_id
);

create view environment_history as
select project_id, position, secret_ref, operation, subject_id, occurred_at_ms, event_id, target
from environments join audit_events using (audit_key, project_id);

create view setting_history as
select project_id, name, revision, value, subject_id as created_by, occurred_at_ms as created_at_ms
from setting_revisions as setting join audit_events using (audit_key, project_id)
where (select sealed from batches where audit_key = setting.audit_key);

create view project_timezones as
-- The setting, else the zone that its first schedule began with, else that of the panel's image.
select project_id, coalesce(value, (
    select timezone
    from task_numbers cross join trigger_revisions using (task_key)
    where project_id = setting.project_id and revision = 1 and timezone is not null
    order by number limit 1
), 'Asia/Shanghai') as timezone
from current_settings as setting where name = 'timezone';

create view project_problems (project_id, problem, count, since_ms) as
-- What keeps work from being done. Empty when all is well.
select project_id, 'triggers_late', count(*), min(due_at_ms)
from schedules cross join tasks using (task_key)
where due_at_ms < (select now_ms - 10000 from clock) and armed
group by project_id
union all
select project_id, 'runs_waiting', count(*), min(admitted_at_ms)
from runs indexed by live_runs cross join tasks using (task_key)
where finished_at_ms is null and state = 'queued'
  and coalesce(delayed_until_ms, admitted_at_ms) < (select now_ms - 30000 from clock)
group by project_id
union all
select project_id, 'runs_abandoned', count(*), min(lease_until_ms)
from runs indexed by live_runs cross join tasks using (task_key)
where finished_at_ms is null and lease_until_ms < (select now_ms from clock)
group by project_id
union all
select project_id, 'tasks_held', count(*), null
from held_tasks join tasks using (task_key) group by project_id
union all
select project_id, 'batch_not_sealed', count(*), null from batches where not sealed
group by project_id;

drop view store_faults;
create view store_faults (fault, item) as
-- Empty in a sound store. All but the first need a guard to have been dropped.
select 'batch_not_sealed', mutation_id from batches where not sealed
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
from task_revisions
where (audit_key, project_id) not in (select audit_key, project_id from batches)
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
select 'change_set_counts_differ', event.event_id
from change_sets as seal
join audit_events as event using (audit_key)
where (task_count, trigger_count, subscription_count, setting_count) is not (
    select task_count, trigger_count, subscription_count, setting_count
    from change_set_contents where audit_key = seal.audit_key
)
union all
select 'task_has_no_number', task_id from current_tasks where number is null;

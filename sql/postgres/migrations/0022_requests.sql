-- What others ask of a store: runs that wait for any node, the tokens of apps, runs and users, and
-- the views that they read.

set local search_path = ql3, pg_temp;

-- -------------------------------------------------------------------------------------------------
-- A run may be asked for with no node, and any scheduler takes it. One event may start or stop
-- many tasks.

alter table runs
    add column delayed_until_ms bigint,
    add column passed_over integer,
    add column may_live_until_ms bigint,
    add column commit_id text,
    add constraint run_waits_out_its_delay check (
        delayed_until_ms is null or cause = 'schedule' and started_at_ms >= delayed_until_ms
    ),
    drop constraint run_fields_match_cause,
    add constraint run_fields_match_cause check (
        case cause
            when 'manual' then trigger_no is null and audit_key is not null
            else cause in ('schedule', 'boot') and trigger_no is not null
                and trigger_revision is not null and audit_key is null
        end
    );
comment on column runs.delayed_until_ms is 'It stays queued until then.';
comment on column runs.passed_over is 'How many occurrences after it got no row.';
comment on column runs.may_live_until_ms is 'Of a lost run: by then its node has stopped it.';
comment on column runs.commit_id is 'Of its subscription, when it started.';
comment on column runs.audit_key is 'Of the request, for a run that was asked for.';

drop index run_is_authorized;
create unique index run_is_authorized on runs (audit_key, task_key) where audit_key is not null;
create index runs_by_end on runs (finished_at_ms) where finished_at_ms is not null;
create index lost_runs on runs (may_live_until_ms) where may_live_until_ms is not null;

create table clock_mark (
    latest_ms     bigint  not null,
    corrections   integer not null,
    stepped_at_ms bigint
);
comment on table clock_mark is 'One row: the latest time that a schedule was settled or planned.';
comment on column clock_mark.corrections is 'So that every node sees one, and plans again.';
comment on column clock_mark.stepped_at_ms is 'When a node last saw the clock jump, either way.';

insert into clock_mark
select greatest(
    (select now_ms from clock), (select max(cursor_ms) from triggers),
    (select max(admitted_at_ms) from runs)
), 0;
alter table clock_mark replica identity full;

create view runs_alive as
select task_key, lease_until_ms < now_ms as is_in_doubt from runs, clock
where state = 'running' and finished_at_ms is null
union all
select task_key, true from runs, clock where may_live_until_ms between now_ms and now_ms + 30000
union all
-- After a step that time says nothing, so a lost run gets the whole minute that its node may need.
select task_key, true from clock, clock_mark, runs as lost
where now_ms between stepped_at_ms and stepped_at_ms + 60000 and may_live_until_ms is not null
  and not exists (
      select from runs
      where task_key = lost.task_key and run_id > lost.run_id and started_at_ms is not null
  );
comment on view runs_alive is
    'The runs whose processes may exist. Once its lease has ended, a run is in doubt.';

create view startable_runs as
select run.run_id, head.task_key, head.project_id, head.revision, task.execution_key
from runs as run
join tasks as head using (task_key)
join task_states as task on task.task_key = head.task_key and task.revision = head.revision
where exists (select from runnable_tasks where task_key = head.task_key offset 0) or (
    run.cause = 'manual' and run.node is null and run.task_revision = head.revision
    and not task.archived
    and (select status from projects where project_id = head.project_id) = 'active'
    and not exists (select from held_tasks where task_key = head.task_key offset 0)
);
comment on view startable_runs is
    'A task must be enabled, unless it was asked for as it is now, disabled.';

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
    return null;
end $$;

create function start_tasks(event_id uuid, project_id text, target text, task_keys bigint[])
returns audit_events
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    select record_decision(event_id, 'task.start', project_id, target);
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
comment on function start_tasks is
    'Queues a run of each task, or ends the delay of the one that is waiting.';

create function stop_tasks(event_id uuid, project_id text, target text, task_keys bigint[])
returns audit_events
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    select record_decision(event_id, 'task.stop', project_id, target);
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
comment on function stop_tasks is 'Does to each live run of these tasks what stop_run does to one.';

-- SQLite has no such table: its schedulers share a home, and write nothing while they are idle.
create table schedulers (
    node             text   not null,
    node_login       text   not null,
    serving_since_ms bigint not null,
    joined_at_ms     bigint not null,
    seen_at_ms       bigint not null,
    troubles         text   not null,
    constraint scheduler_is_unique primary key (node, node_login)
);
comment on table schedulers is 'Each `serve` that has joined, and has not left.';
comment on column schedulers.troubles is 'What the node has found wrong, as a list of codes.';
comment on column schedulers.serving_since_ms is
    'Since when some scheduler has been there without a break. What fell due before was downtime.';

create view living_schedulers as
select node, serving_since_ms, joined_at_ms, seen_at_ms, troubles
from schedulers where seen_at_ms >= (table clock) - 15000;
comment on view living_schedulers is 'Each one calls join_schedulers every five seconds.';

drop function join_schedulers;
create function join_schedulers(node text default null, troubles text default '') returns bigint
language plpgsql security definer set search_path = ql3, pg_temp as $$
#variable_conflict use_column
declare
    now_ms bigint := (table clock);
    since  bigint := least(
        now_ms / 1000 * 1000, (select min(serving_since_ms) from living_schedulers)
    );
begin
    delete from schedulers where ctid = any (array(
        select ctid from schedulers where seen_at_ms < now_ms - 86400000 for update skip locked
    ));
    insert into schedulers
    values (coalesce($1, 'backend ' || pg_backend_pid()), session_user, since, now_ms, now_ms, $2)
    on conflict (node, node_login)
    do update set serving_since_ms = since, seen_at_ms = now_ms, troubles = $2;
    return since;
end $$;
comment on function join_schedulers is
    'Says that the node is there, and returns since when some scheduler has been.';

create function leave_schedulers(node text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    delete from schedulers where node = $1 and node_login = session_user;
$$;

-- -------------------------------------------------------------------------------------------------
-- Subjects that prove themselves with a token: an app, a run, and a user who gave a password.
--
-- Only digests are kept. A transaction that has called present_token acts as the token's holder,
-- and ql3_gateway can act in no other way. An app is the subject app/PROJECT/NAME, and a run is
-- run/ID/TASK. No user's name has a slash.

create table app_revisions (
    project_id    text    collate "C" not null,
    name          text    collate "C" not null,
    revision      integer not null,
    client_id     text    collate "C" not null,
    secret_digest bytea,
    scopes        text    not null,
    audit_key     bigint  not null,
    token_days    integer not null default 30,
    constraint app_revisions_are_consecutive primary key (project_id, name, revision),
    constraint token_lifetime_in_range check (token_days >= 1 and token_days <= 3650),
    -- One event allows one revision.
    constraint app_is_authorized unique (audit_key),
    constraint app_name_is_printable
        check (name ~ '^[^\x01-\x1f\x7f-\x9f]+$' and octet_length(name) <= 128),
    constraint client_id_is_well_formed check (client_id ~ '^[A-Za-z0-9_-]{1,128}$'),
    constraint credential_digest_is_sha256 check (length(secret_digest) = 32)
);
comment on column app_revisions.secret_digest is 'Null once it is removed.';
comment on column app_revisions.scopes is 'Joined by commas.';
comment on column app_revisions.token_days is 'How long each of its tokens lives.';

create view current_apps as
select 'app/' || project_id || '/' || name as subject_id, app.*
from (
    select distinct on (project_id, name) * from app_revisions
    order by project_id, name, revision desc
) as app
where secret_digest is not null;

create function app_revisions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    allowed text := (
        select operation from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id
          and revises = 'app' and target = new.name
    );
    is_there boolean := (new.project_id, new.name) in (select project_id, name from current_apps);
begin
    perform refuse('app_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from app_revisions where project_id = new.project_id and name = new.name
    );
    perform refuse('app_is_authorized')
    where allowed is null or exists (select from app_revisions where audit_key = new.audit_key);
    perform refuse('app_name_is_unique') where allowed = 'app.add' and is_there;
    perform refuse('app_exists') where allowed <> 'app.add' and not is_there;
    perform refuse('change_fits_its_operation')
    where (allowed = 'app.remove') <> (new.secret_digest is null);
    perform refuse('app_keeps_its_client_id') from current_apps
    where project_id = new.project_id and name = new.name and client_id <> new.client_id;
    -- A client id is unique in the whole store, which no Project's lock covers.
    perform pg_advisory_xact_lock(x'716c3361'::integer);
    perform refuse('client_id_is_unique') from current_apps
    where client_id = new.client_id and (project_id, name) <> (new.project_id, new.name);
    perform check_scopes(new.scopes);
    return new;
end $$;

create trigger guard before insert on app_revisions
for each row execute function app_revisions_guard();
create trigger append_only before update or delete or truncate on app_revisions
execute function refuse_change();

create table password_revisions (
    subject_id    text    collate "C" not null,
    revision      integer not null,
    stretching    text    not null,
    secret_digest bytea   not null,
    audit_key     bigint  not null,
    second_factor bytea,
    constraint password_revisions_are_consecutive primary key (subject_id, revision),
    constraint password_is_authorized unique (audit_key),
    constraint credential_digest_is_sha256 check (length(secret_digest) = 32)
);
comment on table password_revisions is
    'The caller stretches a password, and the result is the user''s secret.';
comment on column password_revisions.stretching is 'The function, its costs and the salt.';
comment on column password_revisions.second_factor is
    'A TOTP key, encrypted under the stretched password.';

create function password_revisions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('password_revisions_are_consecutive')
    where new.revision
        <> (select count(*) + 1 from password_revisions where subject_id = new.subject_id);
    perform refuse('password_is_authorized')
    where not exists (
        select from current_authority
        where audit_key = new.audit_key and target = new.subject_id and (
            operation = 'user.password' or operation = 'user.own_password' and subject_id = target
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
    return new;
end $$;

create trigger guard before insert on password_revisions
for each row execute function password_revisions_guard();
create trigger append_only before update or delete or truncate on password_revisions
execute function refuse_change();

create view run_subjects as
select
    'run/' || run_id || '/' || task_id as subject_id, project_id, run_id, node, node_login,
    lease_until_ms
from runs join tasks using (task_key)
where state = 'running' and finished_at_ms is null;

create view running_subjects as
select subject_id, project_id, run_id, node, node_login
from run_subjects where lease_until_ms >= (table clock);

create view token_holders (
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
union all
select 'run', null, subject_id, project_id, 1, null, null from running_subjects;
comment on view token_holders is
    'Who may have a token now, and the revision of the secret that it stands on.';

create table tokens (
    token_digest  bytea   not null,
    subject_id    text    collate "C" not null,
    revision      integer not null,
    issued_at_ms  bigint  not null,
    expires_at_ms bigint,
    constraint token_is_unique primary key (token_digest),
    constraint credential_digest_is_sha256 check (length(token_digest) = 32)
);
comment on table tokens is 'Deleting one revokes it.';
comment on column tokens.revision is 'Of the holder''s secret: a new secret ends the token.';
comment on column tokens.expires_at_ms is 'Null for a run''s, which ends with the run.';

create function tokens_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('time_is_the_databases') from clock where new.issued_at_ms <> now_ms;
    perform refuse('token_fits_its_holder')
    where not exists (
        select from token_holders
        where subject_id = new.subject_id and revision = new.revision
          and coalesce(new.expires_at_ms <= new.issued_at_ms + lifetime_ms, lifetime_ms is null)
    );
    return null;
end $$;

create trigger guard after insert on tokens
for each row execute function tokens_guard();
create trigger never_changed before update on tokens
execute function refuse_change('token_is_never_changed');

create view live_tokens as
select token.token_digest, holder.kind, subject_id, holder.project_id, token.expires_at_ms
from tokens as token
join token_holders as holder using (subject_id, revision)
where token.expires_at_ms is null or token.expires_at_ms > (table clock);

create table token_reads (
    token_digest bytea   not null,
    project_id   text    collate "C" not null,
    position     integer not null,
    audit_key    bigint  not null,
    constraint token_read_is_unique primary key (token_digest, project_id),
    constraint token_read_is_audited foreign key (token_digest) references tokens on delete cascade
);
comment on table token_reads is
    'The newest version of the Envs that a token has been audited for reading.';

create function token_reads_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('token_read_is_audited')
    where not exists (
        select from audit_events join tokens using (subject_id)
        where audit_key = new.audit_key and token_digest = new.token_digest
          and project_id = new.project_id and operation = 'env.read' and outcome = 'allowed'
          and target = 'position ' || new.position
    );
    return new;
end $$;

create trigger guard before insert or update on token_reads
for each row execute function token_reads_guard();

create table login_failures (
    kind         text   not null,
    login        text   collate "C" not null,
    address      text   collate "C" not null,
    failed_at_ms bigint not null,
    constraint address_length_in_range check (octet_length(address) <= 64)
);
alter table login_failures replica identity full;  -- for logical replication, as it has no key
comment on table login_failures is
    'Of the last ten minutes, and only of logins that exist: anything else may be a mistyped secret.';

create index failures_of_login on login_failures (kind, login, address);

-- A minute's grace, unlike on SQLite: this transaction may have begun before a failure's.
create view locked_logins as
select kind, login, address
from login_failures, clock where failed_at_ms >= now_ms - 600000 and failed_at_ms <= now_ms + 60000
group by kind, login, address having count(*) >= 10;
comment on view locked_logins is 'One address cannot lock a login for the others.';

create function secret_digest(secret text) returns bytea
stable parallel safe
return sha256(convert_to(secret, 'UTF8'));

create function acting_subject() returns text
language plpgsql stable security definer set search_path = ql3, pg_temp as $$
declare
    -- The token itself, since a login can put what it likes in a setting.
    token text := nullif(current_setting('ql3.token', true), '');
begin
    if token is not null then
        return (select subject_id from live_tokens where token_digest = secret_digest(token));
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
    'The holder of the token that this transaction presented, or else the login. Null for a dead '
    'token, and for a gateway with none.';

-- The policy, now for these subjects too.

create view scoped_subjects as
select subject_id, project_id, scopes, revision from current_apps
union all
-- A run may call `ql` if that is its task, or if it could make such a task anyway.
select
    subject_id, project_id,
    value || case when value ~ 'crons|subscriptions' or (
        select command ~ '^(task )?ql( |$)'
        from runs
        join task_revisions as task on task.task_key = runs.task_key and revision = task_revision
        join execution_revisions using (execution_key)
        where run_id = running_subjects.run_id
    ) then ',ql' else '' end,
    revision
from running_subjects join current_settings using (project_id) where name = 'script-scopes';
comment on view scoped_subjects is 'They have scopes in place of a role, in one Project.';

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

create function subject_for(operation text) returns text
language sql stable set search_path = ql3, pg_temp as $$
    select case
        -- A node's login also answers requests, and then it is no node.
        when current_setting('role') = 'ql3_gateway' or current_setting('ql3.token', true) <> ''
            then acting_subject()
        when $1 in (select operation from operations where permission = 'store.upkeep') and (
            pg_has_role(session_user, 'ql3_runtime', 'member')
            or pg_has_role(session_user, 'ql3_owner', 'member')
        ) then 'cronledger/serve'
        else acting_subject()
    end;
$$;
comment on function subject_for is 'A node''s login need be no user, so its upkeep has a subject.';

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
    left join policy_decisions as decision
        on decision.project_id is not distinct from $1 and decision.operation = $2
       and decision.subject_id = subject;
end $$;
comment on function policy_verdict is 'What the policy says to the acting subject. Always one row.';

create or replace function audit_events_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('time_is_the_databases') from clock
    where new.occurred_at_ms <> now_ms or new.transaction_id <> pg_current_xact_id();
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

create or replace function record_decision(
    event_id uuid, operation text, project_id text, target text
) returns audit_events
language sql set search_path = ql3, pg_temp as $$
    select lock_project(project_id, operation);
    insert into audit_events (
        event_id, operation, project_id, subject_id, target,
        outcome, reason, project_version, binding_version, occurred_at_ms
    )
    select event_id, operation, project_id, subject_for(operation), target, verdict.*, now_ms
    from policy_verdict(project_id, operation) as verdict, clock
    returning *;
$$;

create function allowed_operations(only_this text default null)
returns table (project_id text, operation text)
language plpgsql stable security definer rows 5 set search_path = ql3, pg_temp as $$
declare
    subject text := acting_subject();
begin
    if only_this is null then
        return query select own.project_id, own.operation from policy_decisions as own
        where subject_id = subject and outcome = 'allowed' and own.project_id is not null;
    else
        return query select own.project_id, own.operation from policy_decisions as own
        where subject_id = subject and outcome = 'allowed' and own.operation = only_this;
    end if;
end $$;
comment on function allowed_operations is
    'What the acting subject may do in each Project. Views ask this and not policy_decisions, which '
    'takes ten times longer to plan than to run: PL/pgSQL keeps its plans.';

create or replace view readable_projects as
select project_id from projects
-- The schema's owner can read the tables anyway, but does not lend that to a gateway or a token.
where pg_has_role(session_user, 'ql3_owner', 'member') and (select acting_subject()) = session_user
   or project_id in (select project_id from allowed_operations('task.read'));

-- Routines.

create function put_app(
    event_id uuid, project_id text, operation text,
    name text, client_id text, secret_digest bytea, scopes text, token_days integer default null
) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('app_is_authorized')
    where $3 not in (select operation from operations where revises = 'app');
    select record_decision(event_id, operation, project_id, name);
    insert into app_revisions
    select
        $2, $4, (select count(*) + 1 from app_revisions where project_id = $2 and name = $4),
        coalesce($5, app.client_id, ''), $6, coalesce($7, app.scopes, ''), authority.audit_key,
        coalesce($8, app.token_days, 30)
    from current_authority as authority
    left join current_apps as app on app.project_id = $2 and app.name = $4;
    select * from audit_events where event_id = put_app.event_id;
$$;
comment on function put_app is
    'For app.add, app.reset and app.remove. What is null stays as it is, but the secret.';

create function set_password(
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
        stretching, secret_digest, audit_key, second_factor
    from current_authority;
    select * from audit_events where event_id = set_password.event_id;
$$;

create function forget_dead_tokens() returns void
language sql set search_path = ql3, pg_temp as $$
    -- Not that of a run whose lease has lapsed, since its node may yet renew it.
    delete from tokens where token_digest in (
        select token_digest from tokens
        where token_digest not in (select token_digest from live_tokens)
          and subject_id not in (select subject_id from run_subjects)
        for update skip locked
    );
$$;

create function issue_token(
    kind text, login text, secret text, token_digest bytea,
    address text default '', expires_by_ms bigint default null
) returns setof live_tokens
language sql security definer set search_path = ql3, pg_temp as $$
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
    'For an app''s client id or a user''s name. It takes the secret itself, so that a digest from '
    'a dump is of no use. A wrong one gives no row and no error, so that the failure is kept. To '
    'ask again for a token that is alive writes nothing.';

create function issue_run_token(run_id bigint, node text, token_digest bytea) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform forget_dead_tokens();
    insert into tokens
    select $3, subject_id, 1, now_ms, null
    from running_subjects as run, clock
    where run.run_id = $1 and run.node = $2 and node_login = session_user;
    perform refuse('token_fits_its_holder') where not found;
end $$;
comment on function issue_run_token is 'For the node that has the run.';

create function present_token(token text) returns live_tokens
language plpgsql security definer set search_path = ql3, pg_temp as $$
declare
    presented live_tokens;
begin
    select * into presented from live_tokens where token_digest = secret_digest(token);
    perform refuse('token_is_alive') where not found;
    perform set_config('ql3.token', token, true);
    return presented;
end $$;
comment on function present_token is 'The rest of this transaction acts as the token''s holder.';

create function presented_digest() returns bytea
stable
return secret_digest(current_setting('ql3.token', true));

create function note_token_read(event_id uuid, project_id text, at_position integer)
returns setof audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('token_is_alive')
    where not exists (select from live_tokens where token_digest = presented_digest());
    select from tokens where token_digest = presented_digest() for no key update;
    select record_decision(event_id, 'env.read', project_id, 'position ' || $3)
    where (presented_digest(), $2, $3)
        not in (select token_digest, project_id, position from token_reads);
    insert into token_reads
    select presented_digest(), $2, $3, audit_key
    from audit_events where event_id = $1 and outcome = 'allowed'
    on conflict (token_digest, project_id)
    do update set position = excluded.position, audit_key = excluded.audit_key;
    select * from audit_events where event_id = $1;
$$;
comment on function note_token_read is
    'Audits the presented token''s first reading of a version of the Envs.';

create function record_file_change(event_id uuid, project_id text, operation text, path text)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('change_fits_its_operation')
    where $3 not in (select operation from operations where revises = 'file');
    select record_decision(event_id, operation, project_id, path);
$$;
comment on function record_file_change is
    'The caller changes the file, if that is allowed, and then commits.';

create view app_overview with (security_barrier) as
select
    app.project_id, name, client_id, scopes, token_days, secret_digest is null as is_removed,
    revision, event.subject_id as revised_by, event.occurred_at_ms as revised_at_ms,
    (
        select max(issued_at_ms) from tokens
        where subject_id = 'app/' || app.project_id || '/' || name and revision = app.revision
    ) as token_issued_at_ms
from (
    select distinct on (project_id, name) * from app_revisions
    order by project_id, name, revision desc
) as app
join audit_events as event using (audit_key)
where app.project_id = any (array(table readable_projects));
comment on view app_overview is 'Every app that a Project has had, with no digest.';

-- -------------------------------------------------------------------------------------------------
-- Views for daily work. Those that show tasks or runs show only the Projects that the acting
-- subject may read.

create or replace view current_tasks as
select
    task.*, task_key in (table held_tasks) as held,
    (select subscription_id from task_subscriptions where task_key = task.task_key)
        as subscription_id,
    (select number from task_numbers where task_key = task.task_key),
    (select archived from task_states where task_key = task.task_key and revision = task.revision)
from task_history as task where is_current;

create view task_handles as
select
    task_key,
    case
        when task_id = 'legacy-cron:' || number then number::text
        when task_id like 'legacy-cron:%' or exists (
            select from tasks
            where project_id = task.project_id
              and task_id in ('legacy-cron:' || number, number::text)
            offset 0
        ) then task_id
        else number::text
    end as handle
from tasks as task join task_numbers using (task_key, project_id);
comment on view task_handles is
    'The shortest way to name each task. A bare number first means the panel''s row of that id, so '
    'a task whose own number is another''s id, there or here, goes by its id.';

create view task_overview as
select
    task.*, (select handle from task_handles where task_key = task.task_key),
    exists (select from runnable_tasks where task_key = task.task_key offset 0) as runnable,
    (
        select coalesce(json_agg(array[expression, timezone] order by trigger_no)::text, '[]')
        from triggers join trigger_revisions using (task_key, trigger_no, revision)
        where task_key = task.task_key and enabled
    ) as schedules_json,
    (
        select state from runs where task_key = task.task_key and state <> 'skipped'
        order by task_key desc, run_id desc limit 1
    ) as last_state,
    (
        select state from runs
        where task_key = task.task_key and state in ('succeeded', 'failed', 'timed_out', 'lost')
        order by task_key desc, run_id desc limit 1
    ) <> 'succeeded' is true as failing
from current_tasks as task;
comment on view task_overview is
    'A task with its schedules, as [expression, zone], and its last run that was not skipped.';
comment on column task_overview.failing is
    'Of its runs that came to an end of their own, the last did not succeed.';

create function searched_words(execution execution_revisions) returns text
stable parallel safe
return case execution.kind when 'shell' then execution.command else concat_ws(
    ' ', 'task', execution.command, nullif(execution.mode, 'plain'), execution.account_variable,
    execution.account_list,
    case when execution.args_json <> '[]' then
        (select string_agg(word, ' ') from jsonb_array_elements_text(execution.args_json::jsonb) word)
    end
) end;
comment on function searched_words is 'A task''s line without its quotes, to be searched.';

create view task_activity as
select
    task.task_key, task.project_id, task.task_id, task.number, task.revision, task.name,
    task.enabled, task.labels_json, task.spec_json, task.subscription_id, task.schedules_json,
    task.labels_json::jsonb ->> 'qinglong.io/legacy-pinned' = 'true' is true as pinned,
    (
        select searched_words(execution)
        from task_revisions join execution_revisions as execution using (execution_key)
        where task_key = task.task_key and revision = task.revision
    ) as words,
    coalesce((
        select max(state) from runs  -- running sorts after queued
        where task_key = task.task_key and finished_at_ms is null
    ), 'idle') as activity,
    (
        select occurred_at_ms from task_revisions join audit_events using (audit_key)
        where task_key = task.task_key and revision = 1
    ) as added_at_ms,
    task.created_at_ms as revised_at_ms, last.run_id, last.started_at_ms, last.finished_at_ms
from task_overview as task
left join lateral (
    select * from runs where task_key = task.task_key and started_at_ms is not null
    order by task_key desc, run_id desc limit 1
) as last on true
where not task.archived;
comment on view task_activity is
    'The tasks that are not archived, each with what it is doing, and its last run that started.';
comment on column task_activity.words is 'For searching: its line, with no quoting.';

create view projects_with_readable_logs as
table readable_projects
union
select project_id from policy_decisions
where subject_id = (select acting_subject()) and operation = 'log.read' and outcome = 'allowed';

create view task_logs with (security_barrier) as
select
    head.task_key, head.project_id, number, log_name,
    case kind
        when 'direct' then command
        else substring(command from '^(?:task +(?:-m +\S+ +)?)?[^\s=]+')
    end as program
from tasks as head
join task_numbers using (task_key, project_id)
join task_revisions using (task_key, revision)
join execution_revisions using (execution_key)
where head.project_id = any (array(table projects_with_readable_logs));
comment on view task_logs is
    'What the name of a task''s logs is made from. Whoever may read only logs sees no more of a line.';

create view run_logs with (security_barrier) as
select
    run_id, task_key, project_id, state, exit_code, node, admitted_at_ms, started_at_ms,
    finished_at_ms
from runs join tasks using (task_key)
where started_at_ms is not null and project_id = any (array(table projects_with_readable_logs));
comment on view run_logs is 'The runs that started, each of which has a log on its node.';

create function find_tasks(project_id text, names text[])
returns table (asked text, task_key bigint, handle text, archived boolean)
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
        select asked, task_key from by_id where task_key is not null
        union all
        select asked, head.task_key
        from by_id
        join task_revisions as task on task.name = asked
        join tasks as head on head.task_key = task.task_key and head.revision = task.revision
        where by_id.task_key is null and head.project_id = $1
    )
    select
        asked, task_key, (select handle from task_handles where task_key = found.task_key),
        (
            select archived from task_states where task_key = found.task_key
            order by revision desc limit 1
        )
    from found order by task_key;
$$;
comment on function find_tasks is
    'Each name is a row of the panel, an id or a number, and failing those the name of any tasks.';

create view run_overview as
select
    run.*, task.project_id, task.task_id,
    (
        select name from task_revisions where task_key = task.task_key and revision = task.revision
    ) as task_name,
    (select handle from task_handles where task_key = task.task_key) as task_handle
from runs as run join tasks as task using (task_key);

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

create view live_run_counts with (security_barrier) as
select project_id, task_key, state, count(*)
from runs join tasks using (task_key)
where finished_at_ms is null and project_id = any (array(table readable_projects))
group by project_id, task_key, state;

create view subscription_history with (security_barrier) as
select
    subscription.*, event.operation, event.subject_id as created_by,
    event.occurred_at_ms as created_at_ms
from subscription_revisions as subscription
join audit_events as event using (audit_key)
where subscription.project_id = any (array(table readable_projects));

create or replace view current_subscriptions with (security_barrier) as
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

create view environment_history as
select project_id, position, secret_ref, operation, subject_id, occurred_at_ms, event_id, target
from environments join audit_events using (audit_key, project_id);

create view setting_history with (security_barrier) as
select project_id, name, revision, value, subject_id as created_by, occurred_at_ms as created_at_ms
from setting_revisions join audit_events using (audit_key, project_id)
where project_id = any (array(table readable_projects));

create view project_timezones as
select project_id, coalesce(value, (
    select timezone
    from task_numbers as task, lateral (
        select timezone from trigger_revisions
        where task_key = task.task_key and revision = 1 and timezone is not null
        order by trigger_no limit 1
    ) as first
    where project_id = setting.project_id
    order by number limit 1
), 'Asia/Shanghai') as timezone
from current_settings as setting where name = 'timezone';
comment on view project_timezones is
    'The setting, else the zone that its first schedule began with, else the panel''s default.';

-- Unlike SQLite's, it has no batch_not_sealed: here such a batch cannot commit.
create view project_problems with (security_barrier) as
select * from (
    select project_id, 'triggers_late', count(*), min(due_at_ms)
    from schedules join tasks using (task_key)
    where due_at_ms < (table clock) - 10000 and armed
    group by project_id
    union all
    select project_id, 'runs_waiting', count(*), min(admitted_at_ms)
    from runs join tasks using (task_key)
    where finished_at_ms is null and state = 'queued'
      and coalesce(delayed_until_ms, admitted_at_ms) < (table clock) - 30000
    group by project_id
    union all
    select project_id, 'runs_abandoned', count(*), min(lease_until_ms)
    from runs join tasks using (task_key)
    where finished_at_ms is null and lease_until_ms < (table clock)
    group by project_id
    union all
    select project_id, 'tasks_held', count(*), null
    from held_tasks join tasks using (task_key) group by project_id
) as found (project_id, problem, count, since_ms)
where project_id = any (array(table readable_projects));
comment on view project_problems is 'What keeps work from being done. Empty when all is well.';

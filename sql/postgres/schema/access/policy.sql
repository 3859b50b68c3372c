-- The policy: who may do which operation in which Project.
-- Its rules are views, so that only a migration can change them.

create view role_permissions (role, permission) as
values
    ('viewer',   'project.read'),
    ('operator', 'project.read'), ('operator', 'task.write'),
    ('admin',    'project.read'), ('admin',    'task.write'), ('admin', 'code.write'),
    ('admin',    'project.manage'), ('admin',  'secret.manage'),
    ('owner',    'project.read'), ('owner',    'task.write'), ('owner', 'code.write'),
    ('owner',    'project.manage'), ('owner',  'secret.manage'), ('owner', 'role.manage');
comment on view role_permissions is 'This view lists the permissions that each role has.';

create view project_operations as
select operation, permission, allowed_when_archived, scope
from operations where permission not like 'store.%';
comment on view project_operations is
    'This view lists the operations that apply to one Project, and not to the whole store.';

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

create view policy_decisions as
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

create function policy_verdict(project_id text, operation text)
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

create function allowed_fence(project_id text, operation text)
returns table (project_version integer, binding_version integer)
language plpgsql stable security definer set search_path = ql3, pg_temp as $$
begin
    return query select verdict.project_version, verdict.binding_version
    from policy_verdict($1, $2) as verdict where outcome = 'allowed';
end $$;
comment on function allowed_fence is
    'This function returns the versions of the Project and the binding under which the login is '
    'allowed an operation, or no row.';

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

create view readable_projects as
select project_id from projects
-- The schema's owner can read the tables anyway, but does not lend that to a gateway or a token.
where pg_has_role(session_user, 'ql3_owner', 'member') and (select acting_subject()) = session_user
   or project_id in (select project_id from allowed_operations('task.read'));
comment on view readable_projects is
    'This view lists the Projects whose tasks the acting subject may read. The schema''s owner '
    'sees all, unless it acts for a token or as the gateway.';

create view known_scopes (scope, writes_code) as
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

create function check_scopes(scopes text) returns void
language sql set search_path = ql3, pg_temp as $$
    select refuse('scopes_are_known')
    from string_to_array(scopes, ',') as listed
    where cardinality(listed) <> (select count(*) from known_scopes where scope = any (listed));
$$;
comment on function check_scopes is
    'This routine refuses a comma-separated list unless it names known scopes, each once.';

create function acting_subject() returns text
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

create view scoped_subjects as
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

create function subject_for(operation text) returns text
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

create function allowed_operations(only_this text default null)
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

create view token_projects with (security_barrier) as
select
    project_id, timezone, (table store_identity) as store_id,
    case when may_list_envs then position end as position,
    case when may_list_envs then secret_ref end as secret_ref,
    (presented_digest(), project_id, position)
        in (select token_digest, project_id, position from token_reads) as has_read_envs,
    exists (table environments) or exists (table secret_history) as store_holds_secrets,
    status, version
from (
    select project_id, bool_or(operation = 'env.list') as may_list_envs
    from allowed_operations() group by project_id
) as allowed
join current_environments using (project_id)
join project_timezones using (project_id)
join projects using (project_id);
comment on view token_projects is
    'This view shows a gateway the Projects in which its token may do anything.';

-- The policy: who may do which operation in which Project.
-- Its rules are views, so that only a migration can change them.

-- This view lists the permissions that each role has.
create view role_permissions (role, permission) as
values
    ('viewer',   'project.read'),
    ('operator', 'project.read'), ('operator', 'task.write'),
    ('admin',    'project.read'), ('admin',    'task.write'), ('admin', 'code.write'),
    ('admin',    'project.manage'), ('admin',  'secret.manage'),
    ('owner',    'project.read'), ('owner',    'task.write'), ('owner', 'code.write'),
    ('owner',    'project.manage'), ('owner',  'secret.manage'), ('owner', 'role.manage');

-- This view lists the operations that apply to one Project, and not to the whole store.
create view project_operations as
select operation, permission, allowed_when_archived, scope
from operations where permission not like 'store.%';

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

-- This routine refuses a comma-separated list unless it names known scopes, each once.
create view check_scopes (scopes) as
select null where false;

create trigger check_scopes_body instead of insert on check_scopes
begin
    -- Each known one is counted once, so a repeated or an unknown word leaves text over.
    select raise(abort, 'scopes_are_known')
    where new.scopes <> '' and length(cast(new.scopes as blob)) + 1 <> (
        select total(length(scope) + 1) from known_scopes
        where instr(',' || new.scopes || ',', ',' || scope || ',')
    );
end;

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

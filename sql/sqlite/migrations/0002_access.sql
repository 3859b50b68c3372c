-- Who may do what: subjects, Projects, role bindings, the policy, and the audit trail.
--
-- Authority flows one way. An audit event must state what the policy decides at that moment,
-- and every other write must name the newest audit event, which must have allowed it.

create table audit_events (
    audit_key       integer not null,
    event_id        text    not null,
    operation       text    not null,
    project_id      text,              -- null for an operation on the whole store
    subject_id      text    not null,  -- no foreign keys: a refusal may name what does not exist
    target          text,              -- the id of what the operation is about
    outcome         text    not null,
    reason          text    not null,
    project_version integer,           -- with binding_version, the fence
    binding_version integer,
    occurred_at_ms  integer not null,
    constraint audit_keys_are_consecutive primary key (audit_key),
    constraint audit_event_id_is_unique unique (event_id),
    constraint audit_event_id_is_uuid check (
        event_id like '________-____-____-____-____________'
        and length(replace(event_id, '-', '')) = 32 and length(cast(event_id as blob)) = 36
        and event_id not glob '*[^0-9a-f-]*'
    ),
    -- In bytes: SQLite's length() of text stops at a NUL.
    constraint audit_names_are_short check (
        length(cast(operation as blob)) <= 255 and length(cast(subject_id as blob)) <= 255
        and length(cast(project_id as blob)) <= 255 and length(cast(target as blob)) <= 255
    )
) strict;

create table subjects (
    subject_id        text    not null,
    kind              text    not null,
    credential_digest blob    not null,  -- PostgreSQL has logins instead
    audit_key         integer,           -- null for the first subject, whom nobody could add
    constraint subject_id_is_unique primary key (subject_id),
    constraint subject_is_authorized foreign key (audit_key) references audit_events,
    constraint subject_id_is_well_formed check (
        subject_id glob '[a-z0-9]*' and subject_id not glob '*[^a-z0-9._-]*'
        and length(cast(subject_id as blob)) = length(subject_id) and length(subject_id) <= 63
    ),
    constraint subject_kind_is_known check (kind in ('user', 'agent')),
    constraint first_subject_is_a_user check (audit_key is not null or kind = 'user'),
    constraint credential_digest_is_sha256 check (length(credential_digest) = 32)
) strict, without rowid;

create table projects (
    project_id text    not null,
    status     text    not null,
    version    integer not null,
    audit_key  integer not null,  -- the event that made this version
    constraint project_id_is_unique primary key (project_id),
    constraint project_is_authorized foreign key (audit_key) references audit_events,
    constraint project_id_is_well_formed check (
        project_id glob '[a-z0-9]*' and project_id not glob '*[^a-z0-9._-]*'
        and length(cast(project_id as blob)) = length(project_id) and length(project_id) <= 63
    ),
    constraint project_status_is_known check (status in ('active', 'archived'))
) strict, without rowid;

create table role_bindings (
    -- The newest version of a subject's binding is the one that counts.
    project_id text    not null,
    subject_id text    not null,
    version    integer not null,
    state      text    not null,
    role       text,
    audit_key  integer not null,
    constraint binding_versions_are_consecutive primary key (project_id, subject_id, version),
    constraint binding_project_exists foreign key (project_id) references projects,
    constraint binding_subject_exists foreign key (subject_id) references subjects,
    constraint binding_is_authorized foreign key (audit_key) references audit_events,
    constraint binding_role_is_known check (role in ('viewer', 'operator', 'admin', 'owner')),
    constraint binding_state_matches_role check (state = iif(role is null, 'revoked', 'active'))
) strict, without rowid;

-- The policy. Its rules are views, so that only a migration can change them.

create view role_permissions (role, permission) as
values
    ('viewer',   'project.read'),
    ('operator', 'project.read'), ('operator', 'task.write'),
    ('admin',    'project.read'), ('admin',    'task.write'),
    ('admin',    'project.manage'), ('admin',  'secret.manage'),
    ('owner',    'project.read'), ('owner',    'task.write'),
    ('owner',    'project.manage'), ('owner',  'secret.manage'), ('owner', 'role.manage');

create view project_operations (operation, permission, allowed_when_archived) as
values
    ('task.read',       'project.read',   true),
    ('role.read',       'project.read',   true),
    ('task.add',        'task.write',     false),
    ('task.edit',       'task.write',     false),
    ('task.enable',     'task.write',     false),
    ('task.disable',    'task.write',     false),
    ('task.archive',    'task.write',     false),
    ('task.run',        'task.write',     false),
    ('run.stop',        'task.write',     true),
    ('run.prune',       'task.write',     true),
    ('task.adopt',      'project.manage', false),
    ('project.archive', 'project.manage', false),
    ('project.restore', 'project.manage', true),
    ('env.list',        'project.read',   true),
    ('env.read',        'secret.manage',  true),
    ('env.rotate',      'secret.manage',  true),
    ('env.edit',        'secret.manage',  false),
    ('env.keep',        'secret.manage',  false),
    ('env.plan',        'secret.manage',  false),
    ('env.apply',       'secret.manage',  false),
    ('env.rollback',    'secret.manage',  false),
    ('env.complete',    'secret.manage',  false),
    ('role.grant',      'role.manage',    true),
    ('role.revoke',     'role.manage',    true);

create view current_bindings as
select project_id, subject_id, version, state, role, audit_key
from role_bindings as binding
where version = (
    select max(version) from role_bindings
    where project_id = binding.project_id and subject_id = binding.subject_id
);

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
    -- These belong to no Project. Any owner may ask, and so may the first user of a new store.
    select
        null, subject.subject_id, asked.operation, null, null,
        case
            when subject.kind = 'agent' then 'agent_needs_approval'
            when not exists (select 1 from projects) then 'permitted'
            when subject.subject_id
                in (select subject_id from current_bindings where role = 'owner')
                then 'permitted'
            else 'owner_required'
        end
    from subjects as subject
    cross join (select 'project.create' as operation union all select 'user.add') as asked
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

create view current_authority as
-- A revocation or an archiving is itself a newer event, so it ends any authority before it.
select audit_key, event_id, operation, project_id, subject_id, target
from audit_events
where audit_key = (select max(audit_key) from audit_events) and outcome = 'allowed';

-- Guards.

create trigger audit_events_guard before insert on audit_events
begin
    select raise(abort, 'audit_keys_are_consecutive')
    where new.audit_key <> (select coalesce(max(audit_key), 0) + 1 from audit_events);
    select raise(abort, 'audit_event_id_is_unique')
    where exists (select 1 from audit_events where event_id = new.event_id);
    select raise(abort, 'time_is_the_databases')
    where new.occurred_at_ms <> (select now_ms from clock);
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

create trigger audit_events_no_update before update on audit_events
begin select raise(abort, 'audit_events_append_only'); end;

create trigger audit_events_no_delete before delete on audit_events
begin select raise(abort, 'audit_events_append_only'); end;

create trigger subjects_guard before insert on subjects
begin
    select raise(abort, 'subject_id_is_unique')
    where exists (select 1 from subjects where subject_id = new.subject_id);
    select raise(abort, 'subject_is_authorized')
    where (new.audit_key is not null or exists (select 1 from subjects))
      and not exists (
          select 1 from current_authority
          where audit_key = new.audit_key and operation = 'user.add' and target = new.subject_id
      );
end;

create trigger subjects_no_update before update on subjects
begin select raise(abort, 'subjects_append_only'); end;

create trigger subjects_no_delete before delete on subjects
begin select raise(abort, 'subjects_append_only'); end;

create trigger projects_guard before insert on projects
begin
    select raise(abort, 'project_id_is_unique')
    where exists (select 1 from projects where project_id = new.project_id);
    select raise(abort, 'project_is_authorized')
    where not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and operation = 'project.create'
          and target = new.project_id and new.status = 'active'
    );
    select raise(abort, 'project_versions_are_consecutive') where new.version <> 1;
end;

create trigger projects_bind_creator after insert on projects
begin
    insert into role_bindings (project_id, subject_id, version, state, role, audit_key)
    select new.project_id, subject_id, 1, 'active', 'owner', audit_key from current_authority;
end;

create trigger projects_update_guard before update on projects
begin
    select raise(abort, 'project_is_authorized')
    where not exists (
        select 1 from current_authority
        where audit_key = new.audit_key
          and project_id = old.project_id and project_id = new.project_id
          and operation = iif(new.status = 'active', 'project.restore', 'project.archive')
    );
    select raise(abort, 'project_version_changes_status') where new.status = old.status;
    select raise(abort, 'project_versions_are_consecutive') where new.version <> old.version + 1;
end;

create trigger projects_no_delete before delete on projects
begin select raise(abort, 'projects_are_kept'); end;

create trigger role_bindings_guard before insert on role_bindings
begin
    select raise(abort, 'binding_project_exists')
    where not exists (select 1 from projects where project_id = new.project_id);
    select raise(abort, 'binding_subject_exists')
    where not exists (select 1 from subjects where subject_id = new.subject_id);
    select raise(abort, 'binding_versions_are_consecutive')
    where new.version <> (
        select count(*) + 1 from role_bindings
        where project_id = new.project_id and subject_id = new.subject_id
    );
    -- One event allows one binding.
    select raise(abort, 'binding_is_authorized')
    where exists (select 1 from role_bindings where audit_key = new.audit_key)
       or not exists (
           select 1 from current_authority
           where audit_key = new.audit_key
             and (operation, coalesce(project_id, subject_id), target) in (values
                 (
                     iif(new.role is null, 'role.revoke', 'role.grant'),
                     new.project_id, new.subject_id
                 ),
                 (
                     'project.create', new.subject_id,
                     (select project_id from projects where audit_key = new.audit_key)
                 )
             )
             and new.project_id = coalesce(project_id, target)
       );
    select raise(abort, 'revocation_ends_a_role')
    where new.role is null and not exists (
        select 1 from current_bindings
        where project_id = new.project_id and subject_id = new.subject_id and state = 'active'
    );
    select raise(abort, 'project_keeps_an_owner')
    where new.role is not 'owner' and not exists (
        select 1 from current_bindings
        where project_id = new.project_id and subject_id <> new.subject_id and role = 'owner'
          and subject_id in (select subject_id from subjects where kind = 'user')
    );
end;

create trigger role_bindings_no_update before update on role_bindings
begin select raise(abort, 'role_bindings_append_only'); end;

create trigger role_bindings_no_delete before delete on role_bindings
begin select raise(abort, 'role_bindings_append_only'); end;

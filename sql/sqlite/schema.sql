-- Today's schema: each table and view, followed by its indexes and triggers.
-- Generated from migrations/ by `cronledger db lock`. Readiness compares a store with it.

CREATE VIEW clock as
select cast(round((julianday('now') - 2440587.5) * 86400000) as integer) as now_ms;

CREATE TABLE schema_migrations (
    -- Written in the transaction of the DDL that it records.
    position      integer not null,
    name          text    not null,
    checksum      text    not null,  -- as in checksums.lock
    applied_at_ms integer not null,
    constraint migrations_are_consecutive primary key (position),
    constraint migration_name_has_position check (name glob printf('%04d_?*', position)),
    constraint migration_checksum_is_sha256
        check (length(checksum) = 64 and checksum not glob '*[^0-9a-f]*')
) strict;

CREATE TRIGGER schema_migrations_guard before insert on schema_migrations
begin
    select raise(abort, 'migrations_are_consecutive')
    where new.position <> (select count(*) + 1 from schema_migrations);
    select raise(abort, 'time_is_the_databases')
    where new.applied_at_ms <> (select now_ms from clock);
end;

CREATE TRIGGER schema_migrations_no_update before update on schema_migrations
begin select raise(abort, 'schema_migrations_append_only'); end;

CREATE TRIGGER schema_migrations_no_delete before delete on schema_migrations
begin select raise(abort, 'schema_migrations_append_only'); end;

CREATE TABLE capabilities (
    -- Each row advances the contract by one version.
    contract_version   integer not null,
    capability         text    not null,
    capability_version integer not null,
    earned_by          integer not null,  -- the migration that completed it
    constraint contract_versions_are_consecutive primary key (contract_version),
    constraint capability_is_earned foreign key (earned_by) references schema_migrations,
    constraint capability_version_is_positive check (capability_version >= 1)
) strict;

CREATE TRIGGER capabilities_guard before insert on capabilities
begin
    select raise(abort, 'contract_versions_are_consecutive')
    where new.contract_version <> (select count(*) + 1 from capabilities);
    -- A migration is recorded after it has run, so none can announce its own capability.
    select raise(abort, 'capability_is_earned')
    where new.earned_by not in (select position from schema_migrations)
       or new.earned_by <= (select max(earned_by) from capabilities);
end;

CREATE TRIGGER capabilities_no_update before update on capabilities
begin select raise(abort, 'capabilities_append_only'); end;

CREATE TRIGGER capabilities_no_delete before delete on capabilities
begin select raise(abort, 'capabilities_append_only'); end;

CREATE TABLE audit_events (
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

CREATE TRIGGER audit_events_guard before insert on audit_events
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

CREATE TRIGGER audit_events_no_update before update on audit_events
begin select raise(abort, 'audit_events_append_only'); end;

CREATE TRIGGER audit_events_no_delete before delete on audit_events
begin select raise(abort, 'audit_events_append_only'); end;

CREATE TABLE subjects (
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

CREATE TRIGGER subjects_guard before insert on subjects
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

CREATE TRIGGER subjects_no_update before update on subjects
begin select raise(abort, 'subjects_append_only'); end;

CREATE TRIGGER subjects_no_delete before delete on subjects
begin select raise(abort, 'subjects_append_only'); end;

CREATE TABLE projects (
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

CREATE TRIGGER projects_guard before insert on projects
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

CREATE TRIGGER projects_bind_creator after insert on projects
begin
    insert into role_bindings (project_id, subject_id, version, state, role, audit_key)
    select new.project_id, subject_id, 1, 'active', 'owner', audit_key from current_authority;
end;

CREATE TRIGGER projects_update_guard before update on projects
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

CREATE TRIGGER projects_no_delete before delete on projects
begin select raise(abort, 'projects_are_kept'); end;

CREATE TABLE role_bindings (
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

CREATE TRIGGER role_bindings_guard before insert on role_bindings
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
                 (iif(new.role is null, 'role.revoke', 'role.grant'), new.project_id, new.subject_id),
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

CREATE TRIGGER role_bindings_no_update before update on role_bindings
begin select raise(abort, 'role_bindings_append_only'); end;

CREATE TRIGGER role_bindings_no_delete before delete on role_bindings
begin select raise(abort, 'role_bindings_append_only'); end;

CREATE VIEW role_permissions (role, permission) as
values
    ('viewer',   'project.read'),
    ('operator', 'project.read'), ('operator', 'task.write'),
    ('admin',    'project.read'), ('admin',    'task.write'),
    ('admin',    'project.manage'), ('admin',  'secret.manage'),
    ('owner',    'project.read'), ('owner',    'task.write'),
    ('owner',    'project.manage'), ('owner',  'secret.manage'), ('owner', 'role.manage');

CREATE VIEW project_operations (operation, permission, allowed_when_archived) as
values
    ('task.read',       'project.read',   true),
    ('role.read',       'project.read',   true),
    ('task.adopt',      'project.manage', false),
    ('project.archive', 'project.manage', false),
    ('project.restore', 'project.manage', true),
    ('role.grant',      'role.manage',    true),
    ('role.revoke',     'role.manage',    true);

CREATE VIEW current_bindings as
select project_id, subject_id, version, state, role, audit_key
from role_bindings as binding
where version = (
    select max(version) from role_bindings
    where project_id = binding.project_id and subject_id = binding.subject_id
);

CREATE VIEW policy_decisions as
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
            when subject.subject_id in (select subject_id from current_bindings where role = 'owner')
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

CREATE VIEW current_authority as
-- A revocation or an archiving is itself a newer event, so it ends any authority before it.
select audit_key, event_id, operation, project_id, subject_id, target
from audit_events
where audit_key = (select max(audit_key) from audit_events) and outcome = 'allowed';

CREATE VIEW record_decision (event_id, operation, project_id, subject_id, target) as
select null, null, null, null, null where false;

CREATE TRIGGER record_decision_body instead of insert on record_decision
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
        decision.project_version, decision.binding_version, clock.now_ms
    from clock
    left join policy_decisions as decision
        on decision.project_id is new.project_id
       and decision.subject_id = new.subject_id
       and decision.operation = new.operation;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

CREATE VIEW record_refusal (event_id, operation, project_id, subject_id) as
-- For a caller that only asked: an allowed question leaves no event.
select null, null, null, null where false;

CREATE TRIGGER record_refusal_body instead of insert on record_refusal
when not exists (
    select 1 from policy_decisions
    where project_id is new.project_id and subject_id = new.subject_id
      and operation = new.operation and outcome = 'allowed'
)
begin
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, null);
end;

CREATE VIEW add_first_user (subject_id, credential_digest) as
select null, null where false;

CREATE TRIGGER add_first_user_body instead of insert on add_first_user
begin
    insert into subjects (subject_id, kind, credential_digest)
    values (new.subject_id, 'user', new.credential_digest);
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

CREATE VIEW add_subject (event_id, subject_id, new_subject_id, kind, credential_digest) as
select null, null, null, null, null where false;

CREATE TRIGGER add_subject_body instead of insert on add_subject
begin
    insert into record_decision
    values (new.event_id, 'user.add', null, new.subject_id, new.new_subject_id);
    insert into subjects (subject_id, kind, credential_digest, audit_key)
    select new.new_subject_id, new.kind, new.credential_digest, audit_key from current_authority;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

CREATE VIEW create_project (event_id, subject_id, project_id) as
-- The subject becomes the Project's owner.
select null, null, null where false;

CREATE TRIGGER create_project_body instead of insert on create_project
begin
    insert into record_decision
    values (new.event_id, 'project.create', null, new.subject_id, new.project_id);
    insert into projects (project_id, status, version, audit_key)
    select new.project_id, 'active', 1, audit_key from current_authority;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

CREATE VIEW set_project_status (event_id, subject_id, project_id, status) as
select null, null, null, null where false;

CREATE TRIGGER set_project_status_body instead of insert on set_project_status
begin
    insert into record_decision
    values (
        new.event_id, iif(new.status = 'active', 'project.restore', 'project.archive'),
        new.project_id, new.subject_id, new.project_id
    );
    update projects
    set status = new.status, version = version + 1, audit_key = authority.audit_key
    from current_authority as authority
    where projects.project_id = new.project_id;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

CREATE VIEW bind_role (event_id, subject_id, project_id, bound_subject_id, role) as
-- A null role revokes.
select null, null, null, null, null where false;

CREATE TRIGGER bind_role_body instead of insert on bind_role
begin
    insert into record_decision
    values (
        new.event_id, iif(new.role is null, 'role.revoke', 'role.grant'),
        new.project_id, new.subject_id, new.bound_subject_id
    );
    insert into role_bindings (project_id, subject_id, version, state, role, audit_key)
    select
        new.project_id, new.bound_subject_id,
        (
            select count(*) + 1 from role_bindings
            where project_id = new.project_id and subject_id = new.bound_subject_id
        ),
        iif(new.role is null, 'revoked', 'active'), new.role, audit_key
    from current_authority;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

CREATE TABLE context_recipes (
    -- Where a task's environment comes from. Equal recipes are one row.
    recipe_key  integer not null,
    secret_ref  text,
    recipe_json text    not null,
    constraint recipe_key_is_unique primary key (recipe_key),
    -- A guard sees a key that is yet to be handed out as -1, so no row may have that one.
    constraint key_is_positive check (recipe_key >= 1),
    constraint equal_recipes_are_one_row unique (recipe_json),
    constraint recipe_json_is_canonical check (recipe_json = json_object('secretRef', secret_ref))
) strict;

CREATE TRIGGER context_recipes_guard before insert on context_recipes
begin
    select raise(abort, 'recipe_key_is_unique')
    where exists (select 1 from context_recipes where recipe_key = new.recipe_key);
    select raise(abort, 'equal_recipes_are_one_row')
    where exists (select 1 from context_recipes where recipe_json = new.recipe_json);
    select raise(abort, 'write_is_in_open_batch') where not exists (select 1 from open_batch);
end;

CREATE TRIGGER context_recipes_no_update before update on context_recipes
begin select raise(abort, 'context_recipes_append_only'); end;

CREATE TRIGGER context_recipes_no_delete before delete on context_recipes
begin select raise(abort, 'context_recipes_append_only'); end;

CREATE TABLE execution_revisions (
    -- What is started. Task revisions that leave it unchanged share the row.
    execution_key    integer not null,
    kind             text    not null,
    command          text    not null,  -- direct: the script or program; shell: the whole line
    args_json        text    not null,
    mode             text    not null,
    account_variable text,              -- desi and conc: the variable that holds the accounts
    account_list     text,              -- and which of them, as in "1-3 5"
    timeout_ms       integer,
    before_hook      text,
    after_hook       text,
    work_dir         text,
    log_name         text,
    overlap          text    not null,
    spec_json        text    not null,  -- the text that the content digest covers
    constraint execution_key_is_unique primary key (execution_key),
    constraint key_is_positive check (execution_key >= 1),
    -- OR, not IN: SQLite would build a temporary index of three or more values for every row.
    constraint execution_kind_is_known check (kind = 'direct' or kind = 'shell'),
    constraint mode_is_known
        check (mode = 'plain' or mode = 'now' or mode = 'desi' or mode = 'conc'),
    constraint overlap_is_known check (overlap = 'allow' or overlap = 'replace' or overlap = 'skip'),
    -- 64 KiB, and room for the "task " that the panel puts in front.
    constraint command_length_in_range check (length(cast(command as blob)) between 1 and 65541),
    constraint hook_length_in_range check (
        length(cast(before_hook as blob)) between 1 and 65536
        and length(cast(after_hook as blob)) between 1 and 65536
    ),
    constraint timeout_is_positive check (timeout_ms > 0),
    constraint accounts_match_mode check (
        case mode
            when 'desi' then account_variable is not null and account_list is not null
            when 'conc' then account_variable is not null
            else account_variable is null and account_list is null
        end
    ),
    constraint hooks_need_a_shell
        check (kind = 'shell' or (before_hook is null and after_hook is null)),
    constraint shell_line_stands_alone
        check (kind = 'direct' or (args_json = '[]' and mode = 'plain' and timeout_ms is null)),
    constraint task_spec_json_is_canonical check (
        spec_json = json_object(
            'accountList', account_list, 'accountVariable', account_variable,
            'afterHook', after_hook, 'args', json(args_json), 'beforeHook', before_hook,
            'command', command, 'kind', kind, 'logName', log_name, 'mode', mode,
            'overlap', overlap, 'timeoutMs', timeout_ms, 'workDir', work_dir
        )
    ),
    -- x'5c' and char(92) are a backslash: look for an escaped NUL, outside of escaped backslashes.
    constraint task_spec_has_no_nul check (
        instr(cast(spec_json as blob), x'5c') = 0
        or instr(replace(spec_json, char(92, 92), ''), char(92) || 'u0000') = 0
    )
) strict;

CREATE TRIGGER execution_revisions_guard before insert on execution_revisions
begin
    select raise(abort, 'execution_key_is_unique')
    where exists (select 1 from execution_revisions where execution_key = new.execution_key);
    select raise(abort, 'write_is_in_open_batch') where not exists (select 1 from open_batch);
    select raise(abort, 'args_json_is_canonical')
    where new.args_json <> '[]' and (
        not json_valid(new.args_json) or new.args_json <> (
            select json_group_array(value) from json_each(new.args_json) where type = 'text'
        )
    );
end;

CREATE TRIGGER execution_revisions_no_update before update on execution_revisions
begin select raise(abort, 'execution_revisions_append_only'); end;

CREATE TRIGGER execution_revisions_no_delete before delete on execution_revisions
begin select raise(abort, 'execution_revisions_append_only'); end;

CREATE TABLE task_revisions (
    task_key       integer not null,
    revision       integer not null,
    project_id     text    not null,
    task_id        text    not null,
    name           text    not null,
    labels_json    text    not null,
    enabled        integer not null,
    execution_key  integer not null,
    recipe_key     integer not null,
    -- Unique by derivation from (batch, ordinal, index). An index on hashes would dirty a
    -- random page for each row.
    mutation_id    blob    not null,
    content_digest blob    not null,
    audit_key      integer not null,
    constraint task_revisions_are_consecutive primary key (task_key, revision),
    constraint key_is_positive check (task_key >= 1),
    constraint task_execution_exists foreign key (execution_key) references execution_revisions,
    constraint task_recipe_exists foreign key (recipe_key) references context_recipes,
    constraint write_is_in_open_batch foreign key (audit_key) references audit_events,
    constraint task_id_is_well_formed check (
        task_id not glob '*[^a-z0-9:._-]*'
        and length(cast(task_id as blob)) = length(task_id) and length(task_id) between 1 and 128
    ),
    constraint task_name_length_in_range check (length(name) between 1 and 255),
    constraint task_name_is_printable check (
        name not glob '*[' || char(1) || '-' || char(31, 127) || '-' || char(159) || ']*'
        and instr(name, char(0)) = 0
    ),
    constraint labels_length_in_range check (length(cast(labels_json as blob)) <= 65536),
    constraint task_enabled_is_boolean check (enabled in (0, 1)),
    constraint task_mutation_id_is_uuid_v4 check (
        length(mutation_id) = 16 and hex(mutation_id) glob '????????????4???[89AB]*'
    ),
    constraint task_digest_is_sha256 check (length(content_digest) = 32)
) strict, without rowid;

CREATE TRIGGER task_revisions_guard before insert on task_revisions
begin
    select raise(abort, 'task_revisions_are_consecutive')
    where new.revision <> 1 + coalesce((select revision from tasks where task_key = new.task_key), 0);
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch where audit_key = new.audit_key and project_id = new.project_id
    );
    select raise(abort, 'task_execution_exists')
    where not exists (select 1 from execution_revisions where execution_key = new.execution_key);
    select raise(abort, 'task_recipe_exists')
    where not exists (select 1 from context_recipes where recipe_key = new.recipe_key);
    select raise(abort, 'labels_json_is_canonical')
    where new.labels_json <> '{}' and (
        not json_valid(new.labels_json) or new.labels_json <> (
            select json_group_object(key, value)
            from (
                select key, value from json_each(new.labels_json)
                where type = 'text' and typeof(key) = 'text' and key <> ''
                  and instr(key || value, char(0)) = 0
                group by key order by key
            )
        )
    );
end;

CREATE TRIGGER task_revisions_create_head after insert on task_revisions
when new.revision = 1
begin
    insert into tasks (task_key, project_id, task_id, revision)
    values (new.task_key, new.project_id, new.task_id, 1);
end;

CREATE TRIGGER task_revisions_move_head after insert on task_revisions
when new.revision > 1
begin
    update tasks set project_id = new.project_id, task_id = new.task_id, revision = new.revision
    where task_key = new.task_key;
end;

CREATE TRIGGER task_revisions_no_update before update on task_revisions
begin select raise(abort, 'task_revisions_append_only'); end;

CREATE TRIGGER task_revisions_no_delete before delete on task_revisions
begin select raise(abort, 'task_revisions_append_only'); end;

CREATE TRIGGER adoption_only_creates_tasks before insert on task_revisions
when new.revision > 1
begin
    select raise(abort, 'adoption_only_creates') from open_batch where operation = 'task.adopt';
end;

CREATE TABLE tasks (
    task_key   integer not null,
    project_id text    not null,
    task_id    text    not null,
    revision   integer not null,
    constraint task_key_is_unique primary key (task_key),
    constraint task_id_is_unique unique (project_id, task_id),
    constraint task_head_is_newest_revision
        foreign key (task_key, revision) references task_revisions
) strict;

CREATE TRIGGER tasks_guard before insert on tasks
begin
    select raise(abort, 'task_key_is_unique')
    where exists (select 1 from tasks where task_key = new.task_key);
    select raise(abort, 'task_id_is_unique')
    where exists (select 1 from tasks where project_id = new.project_id and task_id = new.task_id);
    select raise(abort, 'task_head_is_newest_revision')
    where not exists (
        select 1 from task_revisions where task_key = new.task_key and revision = new.revision
    );
end;

CREATE TRIGGER tasks_update_guard before update on tasks
begin
    select raise(abort, 'task_identity_is_fixed')
    where (new.task_key, new.project_id, new.task_id) <> (old.task_key, old.project_id, old.task_id);
    select raise(abort, 'task_head_is_newest_revision')
    where new.revision <> old.revision + 1 or not exists (
        select 1 from task_revisions where task_key = new.task_key and revision = new.revision
    );
end;

CREATE TRIGGER tasks_no_delete before delete on tasks
begin select raise(abort, 'tasks_are_kept'); end;

CREATE TABLE trigger_revisions (
    task_key       integer not null,
    trigger_no     integer not null,
    revision       integer not null,
    task_revision  integer not null,  -- pinned; written in the same batch as this row
    enabled        integer not null,
    kind           text    not null,
    expression     text,
    timezone       text,
    misfire_policy text,
    spec_json      text    not null,  -- the text that the content digest covers
    mutation_id    blob    not null,
    content_digest blob    not null,
    constraint trigger_revisions_are_consecutive primary key (task_key, trigger_no, revision),
    constraint trigger_pins_task_head_of_open_batch
        foreign key (task_key, task_revision) references task_revisions,
    -- The main schedule, and 64 extra ones.
    constraint trigger_no_in_range check (trigger_no between 1 and 65),
    constraint trigger_enabled_is_boolean check (enabled in (0, 1)),
    constraint trigger_kind_is_known check (kind in ('cron', 'boot')),
    constraint misfire_policy_is_known check (misfire_policy in ('skip', 'fire_once')),
    constraint trigger_fields_match_kind check (
        (expression is not null) + (timezone is not null) + (misfire_policy is not null)
        = iif(kind = 'cron', 3, 0)
    ),
    constraint expression_length_in_range check (length(expression) between 1 and 1024),
    constraint timezone_length_in_range check (length(timezone) between 1 and 64),
    -- Neither an expression nor a zone holds a character that JSON escapes with a backslash.
    constraint trigger_spec_is_plain_text check (instr(cast(spec_json as blob), x'5c') = 0),
    constraint trigger_spec_json_is_canonical check (
        spec_json = json_object(
            'expression', expression, 'kind', kind,
            'misfirePolicy', misfire_policy, 'timezone', timezone
        )
    ),
    constraint trigger_mutation_id_is_uuid_v4 check (
        length(mutation_id) = 16 and hex(mutation_id) glob '????????????4???[89AB]*'
    ),
    constraint trigger_digest_is_sha256 check (length(content_digest) = 32)
) strict, without rowid;

CREATE TRIGGER trigger_revisions_guard before insert on trigger_revisions
begin
    select raise(abort, 'trigger_revisions_are_consecutive')
    where new.revision <> 1 + coalesce((
        select revision from triggers where task_key = new.task_key and trigger_no = new.trigger_no
    ), 0);
    select raise(abort, 'trigger_pins_task_head_of_open_batch')
    where not exists (
        select 1
        from tasks as head
        join task_revisions as pinned using (task_key, revision)
        where head.task_key = new.task_key and head.revision = new.task_revision
          and pinned.audit_key = (select audit_key from open_batch)
    );
end;

CREATE TRIGGER trigger_revisions_create_head after insert on trigger_revisions
when new.revision = 1
begin
    insert into triggers (task_key, trigger_no, revision, fence)
    values (new.task_key, new.trigger_no, 1, 1);
end;

CREATE TRIGGER trigger_revisions_move_head after insert on trigger_revisions
when new.revision > 1
begin
    update triggers set revision = new.revision, fence = fence + 1, due_at_ms = null
    where task_key = new.task_key and trigger_no = new.trigger_no;
end;

CREATE TRIGGER trigger_revisions_no_update before update on trigger_revisions
begin select raise(abort, 'trigger_revisions_append_only'); end;

CREATE TRIGGER trigger_revisions_no_delete before delete on trigger_revisions
begin select raise(abort, 'trigger_revisions_append_only'); end;

CREATE TRIGGER adoption_only_creates_triggers before insert on trigger_revisions
when new.revision > 1
begin
    select raise(abort, 'adoption_only_creates') from open_batch where operation = 'task.adopt';
end;

CREATE TABLE triggers (
    -- The head is also the trigger's schedule, so that no trigger can lack one.
    task_key   integer not null,
    trigger_no integer not null,
    revision   integer not null,
    fence      integer not null,  -- advances with each change, which voids what was read before
    cursor_ms  integer,           -- occurrences up to this instant are settled
    due_at_ms  integer,           -- the next occurrence; null until a scheduler has worked it out
    constraint trigger_id_is_unique primary key (task_key, trigger_no),
    constraint trigger_head_is_newest_revision
        foreign key (task_key, trigger_no, revision) references trigger_revisions,
    constraint schedule_is_due_after_cursor
        check (due_at_ms is null or (due_at_ms > cursor_ms) is true)
) strict, without rowid;

CREATE TRIGGER triggers_guard before insert on triggers
begin
    select raise(abort, 'trigger_id_is_unique')
    where exists (
        select 1 from triggers where task_key = new.task_key and trigger_no = new.trigger_no
    );
    select raise(abort, 'trigger_head_is_newest_revision')
    where not exists (
        select 1 from trigger_revisions
        where task_key = new.task_key and trigger_no = new.trigger_no and revision = new.revision
    );
end;

CREATE TRIGGER triggers_update_guard before update on triggers
begin
    select raise(abort, 'trigger_identity_is_fixed')
    where (new.task_key, new.trigger_no) <> (old.task_key, old.trigger_no);
    select raise(abort, 'trigger_head_is_newest_revision')
    where new.revision <> (
        select max(revision) from trigger_revisions
        where task_key = new.task_key and trigger_no = new.trigger_no
    );
    select raise(abort, 'schedule_fence_advances') where new.fence <> old.fence + 1;
    select raise(abort, 'schedule_cursor_never_goes_back')
    where old.cursor_ms is not null and (new.cursor_ms >= old.cursor_ms) is not true;
end;

CREATE TRIGGER triggers_no_delete before delete on triggers
begin select raise(abort, 'triggers_are_kept'); end;

CREATE TABLE legacy_adoptions (
    audit_key                 integer not null,
    mutation_id               text    not null,  -- the event_id of that audit event
    decision_id               text    not null,
    project_id                text    not null,
    profile                   text    not null,
    plan_digest               blob    not null,
    inventory_digest          blob    not null,
    decision_set_digest       blob    not null,
    receipt_digest            blob    not null,
    authorization_file_digest blob    not null,
    publication_digest        blob    not null,  -- covers this row and every content digest
    row_count                 integer not null,
    task_count                integer not null,
    trigger_count             integer not null,
    skipped_count             integer not null,
    created_at_ms             integer not null,
    constraint batch_is_sealed_once primary key (audit_key),
    constraint decision_is_published_once unique (decision_id),
    constraint ledger_seals_open_batch foreign key (audit_key) references audit_events,
    constraint decision_id_is_uuid check (
        decision_id like '________-____-____-____-____________'
        and length(replace(decision_id, '-', '')) = 32 and length(cast(decision_id as blob)) = 36
        and decision_id not glob '*[^0-9a-f-]*'
    ),
    constraint profile_fits_engine check (profile in ('edge', 'standalone')),
    constraint ledger_digests_are_sha256 check (
        length(plan_digest) = 32 and length(inventory_digest) = 32
        and length(decision_set_digest) = 32 and length(receipt_digest) = 32
        and length(authorization_file_digest) = 32 and length(publication_digest) = 32
    ),
    constraint batch_rows_within_limit check (row_count <= 100000),
    constraint batch_triggers_within_limit check (trigger_count <= 500000),
    constraint ledger_conserves_rows
        check (skipped_count >= 0 and row_count = task_count + skipped_count)
) strict;

CREATE TRIGGER legacy_adoptions_guard before insert on legacy_adoptions
begin
    select raise(abort, 'batch_is_sealed_once')
    where exists (select 1 from legacy_adoptions where audit_key = new.audit_key);
    select raise(abort, 'decision_is_published_once')
    where exists (select 1 from legacy_adoptions where decision_id = new.decision_id);
    select raise(abort, 'ledger_seals_open_batch')
    where not exists (
        select 1 from open_batch
        where audit_key = new.audit_key and operation = 'task.adopt'
          and mutation_id = new.mutation_id and project_id = new.project_id
          and target = new.decision_id
    );
    select raise(abort, 'time_is_the_databases')
    where new.created_at_ms <> (select now_ms from clock);
    select raise(abort, 'ledger_counts_its_batch')
    where not exists (
        select 1 from batch_contents
        where audit_key = new.audit_key
          and task_count = new.task_count and provenance_count = new.task_count
          and trigger_count = new.trigger_count and last_row_ordinal <= new.row_count
    );
    select raise(abort, 'provenance_matches_task')
    where new.task_count <> (
        select count(*)
        from legacy_adoption_tasks as origin
        cross join task_revisions as created using (task_key, audit_key)
        cross join execution_revisions as execution using (execution_key)
        where origin.audit_key = new.audit_key
          and created.task_id = 'legacy-cron:' || origin.legacy_id
          and origin.disposition = iif(execution.kind = 'shell', 'adopt_shell_compatibility', 'adopt')
    );
end;

CREATE TRIGGER legacy_adoptions_no_update before update on legacy_adoptions
begin select raise(abort, 'legacy_adoptions_append_only'); end;

CREATE TRIGGER legacy_adoptions_no_delete before delete on legacy_adoptions
begin select raise(abort, 'legacy_adoptions_append_only'); end;

CREATE TABLE legacy_adoption_tasks (
    task_key          integer not null,
    audit_key         integer not null,
    row_ordinal       integer not null,  -- the row's place in the panel, from 1
    legacy_id         integer not null,  -- with legacy_created_at, tells one panel from another
    legacy_created_at text,
    source_digest     blob    not null,
    disposition       text    not null,
    constraint task_is_adopted_once primary key (task_key),
    constraint row_is_adopted_once unique (audit_key, row_ordinal),
    constraint provenance_matches_task foreign key (task_key) references tasks,
    constraint batch_rows_within_limit check (row_ordinal between 1 and 100000),
    constraint legacy_id_is_positive check (legacy_id >= 1),
    constraint source_digest_is_sha256 check (length(source_digest) = 32)
) strict;

CREATE TRIGGER legacy_adoption_tasks_guard before insert on legacy_adoption_tasks
begin
    select raise(abort, 'task_is_adopted_once')
    where exists (select 1 from legacy_adoption_tasks where task_key = new.task_key);
    select raise(abort, 'row_is_adopted_once')
    where exists (
        select 1 from legacy_adoption_tasks
        where audit_key = new.audit_key and row_ordinal = new.row_ordinal
    );
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch where audit_key = new.audit_key and operation = 'task.adopt'
    );
end;

CREATE TRIGGER legacy_adoption_tasks_no_update before update on legacy_adoption_tasks
begin select raise(abort, 'legacy_adoption_tasks_append_only'); end;

CREATE TRIGGER legacy_adoption_tasks_no_delete before delete on legacy_adoption_tasks
begin select raise(abort, 'legacy_adoption_tasks_append_only'); end;

CREATE VIEW batches as
select
    audit_key, event_id as mutation_id, operation, project_id, target,
    exists (select 1 from legacy_adoptions where audit_key = event.audit_key) as sealed
from audit_events as event
where operation = 'task.adopt' and outcome = 'allowed';

CREATE VIEW open_batch as
-- The one batch that takes rows, if any. As in current_authority, a newer event ends it.
select audit_key, mutation_id, operation, project_id, target
from batches
where audit_key = (select max(audit_key) from audit_events) and not sealed;

CREATE VIEW batch_contents as
-- What each batch really holds. The seal and store_faults compare the ledger with it.
select
    audit_key,
    (select count(*) from task_revisions where audit_key = batch.audit_key) as task_count,
    (
        select count(*)
        from task_revisions as task
        cross join trigger_revisions as pinning
            on pinning.task_key = task.task_key and pinning.task_revision = task.revision
        where task.audit_key = batch.audit_key
    ) as trigger_count,
    (select count(*) from legacy_adoption_tasks where audit_key = batch.audit_key) as provenance_count,
    (
        select coalesce(max(row_ordinal), 0) from legacy_adoption_tasks
        where audit_key = batch.audit_key
    ) as last_row_ordinal
from batches as batch;

CREATE VIEW check_batch_size (row_count, trigger_count) as
-- The ledger's caps, for a caller that wants to know before it does the work.
select null, null where false;

CREATE TRIGGER check_batch_size_body instead of insert on check_batch_size
begin
    select raise(abort, 'batch_rows_within_limit') where new.row_count > 100000;
    select raise(abort, 'batch_triggers_within_limit') where new.trigger_count > 500000;
end;

CREATE VIEW begin_adoption (
    mutation_id, decision_id, project_id, profile,
    plan_digest, inventory_digest, decision_set_digest, receipt_digest, authorization_file_digest,
    row_count, task_count, trigger_count, skipped_count,
    subject_id, reviewer_id,
    project_version, binding_version,           -- the fence, as policy_decisions gave it
    issued_at_ms, expires_at_ms, started_at_ms  -- the decision's life, and when publishing began
) as
select
    null, null, null, null, null, null, null, null, null, null,
    null, null, null, null, null, null, null, null, null, null
where false;

CREATE TRIGGER begin_adoption_body instead of insert on begin_adoption
begin
    select raise(abort, 'publisher_is_the_reviewer')
    where (new.subject_id = new.reviewer_id) is not true;

    select raise(abort, 'project_fence_changed')
    where not exists (
        select 1 from projects where project_id = new.project_id and version = new.project_version
    );
    select raise(abort, 'binding_fence_changed')
    where not exists (
        select 1 from policy_decisions
        where project_id = new.project_id and subject_id = new.subject_id
          and operation = 'task.adopt' and outcome = 'allowed'
          and binding_version = new.binding_version
    );

    -- An exact replay ends here, expired or not, and writes nothing.
    select raise(ignore)
    from legacy_adoptions
    where (
        mutation_id, decision_id, project_id, profile, plan_digest, inventory_digest,
        decision_set_digest, receipt_digest, authorization_file_digest,
        row_count, task_count, trigger_count, skipped_count
    ) = (
        new.mutation_id, new.decision_id, new.project_id, new.profile, new.plan_digest,
        new.inventory_digest, new.decision_set_digest, new.receipt_digest,
        new.authorization_file_digest,
        new.row_count, new.task_count, new.trigger_count, new.skipped_count
    );
    select raise(abort, 'mutation_conflict') from audit_events where event_id = new.mutation_id;
    select raise(abort, 'decision_conflict') from legacy_adoptions where decision_id = new.decision_id;

    select raise(abort, 'decision_lifetime_in_range')
    where (new.expires_at_ms - new.issued_at_ms between 1 and 30 * 60000) is not true;
    select raise(abort, 'decision_not_yet_valid') where new.started_at_ms < new.issued_at_ms;
    select raise(abort, 'decision_expired') where (new.started_at_ms < new.expires_at_ms) is not true;
    insert into check_batch_size values (new.row_count, new.trigger_count);

    insert into record_decision
    values (new.mutation_id, 'task.adopt', new.project_id, new.subject_id, new.decision_id);
    insert into context_recipes (recipe_json)
    select json_object('secretRef', null)
    where not exists (select 1 from context_recipes where secret_ref is null);
end;

CREATE VIEW adopt_task (
    row_ordinal, legacy_id, legacy_created_at, source_digest, disposition,
    name, enabled, labels_json, spec_json, mutation_id, content_digest
) as
select null, null, null, null, null, null, null, null, null, null, null where false;

CREATE TRIGGER adopt_task_body instead of insert on adopt_task
begin
    insert into execution_revisions (
        kind, command, args_json, mode, account_variable, account_list, timeout_ms,
        before_hook, after_hook, work_dir, log_name, overlap, spec_json
    )
    values (
        new.spec_json ->> '$.kind', new.spec_json ->> '$.command', new.spec_json -> '$.args',
        new.spec_json ->> '$.mode', new.spec_json ->> '$.accountVariable',
        new.spec_json ->> '$.accountList', new.spec_json ->> '$.timeoutMs',
        new.spec_json ->> '$.beforeHook', new.spec_json ->> '$.afterHook',
        new.spec_json ->> '$.workDir', new.spec_json ->> '$.logName',
        new.spec_json ->> '$.overlap', new.spec_json
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;

    -- VALUES, not SELECT: SQLite would pass each selected row through a temporary table.
    insert into task_revisions (
        task_key, revision, project_id, task_id, name, labels_json, enabled,
        execution_key, recipe_key, mutation_id, content_digest, audit_key
    )
    values (
        (select coalesce(max(task_key), 0) + 1 from tasks), 1,
        (select project_id from current_authority), 'legacy-cron:' || new.legacy_id,
        new.name, new.labels_json, new.enabled,
        last_insert_rowid(), (select recipe_key from context_recipes where secret_ref is null),
        new.mutation_id, new.content_digest, (select max(audit_key) from audit_events)
    );
    insert into legacy_adoption_tasks (
        task_key, audit_key, row_ordinal, legacy_id, legacy_created_at, source_digest, disposition
    )
    values (
        (select max(task_key) from tasks), (select max(audit_key) from audit_events),
        new.row_ordinal, new.legacy_id, new.legacy_created_at, new.source_digest, new.disposition
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

CREATE VIEW adopt_trigger (row_ordinal, trigger_no, spec_json, mutation_id, content_digest) as
select null, null, null, null, null where false;

CREATE TRIGGER adopt_trigger_body instead of insert on adopt_trigger
begin
    insert into trigger_revisions (
        task_key, trigger_no, revision, task_revision, enabled,
        kind, expression, timezone, misfire_policy, spec_json, mutation_id, content_digest
    )
    values (
        (
            select task_key from legacy_adoption_tasks
            where audit_key = (select max(audit_key) from audit_events)
              and row_ordinal = new.row_ordinal
        ),
        new.trigger_no, 1, 1, true,
        new.spec_json ->> '$.kind', new.spec_json ->> '$.expression',
        new.spec_json ->> '$.timezone', new.spec_json ->> '$.misfirePolicy',
        new.spec_json, new.mutation_id, new.content_digest
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

CREATE VIEW seal_adoption (
    mutation_id, decision_id, project_id, profile,
    plan_digest, inventory_digest, decision_set_digest, receipt_digest, authorization_file_digest,
    row_count, task_count, trigger_count, skipped_count, publication_digest
) as
select null, null, null, null, null, null, null, null, null, null, null, null, null, null
where false;

CREATE TRIGGER seal_adoption_body instead of insert on seal_adoption
begin
    insert into legacy_adoptions (
        audit_key, mutation_id, decision_id, project_id, profile,
        plan_digest, inventory_digest, decision_set_digest, receipt_digest,
        authorization_file_digest, publication_digest,
        row_count, task_count, trigger_count, skipped_count, created_at_ms
    )
    values (
        (select audit_key from audit_events where event_id = new.mutation_id),
        new.mutation_id, new.decision_id, new.project_id, new.profile,
        new.plan_digest, new.inventory_digest, new.decision_set_digest, new.receipt_digest,
        new.authorization_file_digest, new.publication_digest,
        new.row_count, new.task_count, new.trigger_count, new.skipped_count,
        (select now_ms from clock)
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

CREATE VIEW task_history as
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
    event.event_id as batch_id, event.subject_id as created_by,
    event.occurred_at_ms as created_at_ms
from task_revisions as task
join execution_revisions as execution using (execution_key)
join context_recipes as recipe using (recipe_key)
join audit_events as event using (audit_key)
where (select sealed from batches where audit_key = task.audit_key);

CREATE VIEW current_tasks as
select task.* from tasks join task_history as task using (task_key, project_id, task_id, revision);

CREATE VIEW trigger_history as
select
    task.task_key, pinning.trigger_no, task.project_id, task.task_id,
    task.task_id || ':cron:' || pinning.trigger_no as trigger_id,
    pinning.revision, pinning.task_revision, pinning.enabled,
    pinning.kind, pinning.expression, pinning.timezone, pinning.misfire_policy, pinning.spec_json,
    lower(printf(
        '%s-%s-%s-%s-%s',
        hex(substr(pinning.mutation_id, 1, 4)), hex(substr(pinning.mutation_id, 5, 2)),
        hex(substr(pinning.mutation_id, 7, 2)), hex(substr(pinning.mutation_id, 9, 2)),
        hex(substr(pinning.mutation_id, 11))
    )) as mutation_id,
    lower(hex(pinning.content_digest)) as content_digest
from trigger_revisions as pinning
join task_revisions as task
    on task.task_key = pinning.task_key and task.revision = pinning.task_revision
where (select sealed from batches where audit_key = task.audit_key);

CREATE VIEW current_triggers as
select pinning.* from triggers join trigger_history as pinning using (task_key, trigger_no, revision);

CREATE VIEW adoption_ledger as
select
    ledger.audit_key, ledger.mutation_id, ledger.decision_id, ledger.project_id, ledger.profile,
    event.event_id as audit_event_id, event.subject_id as reviewer_id,
    lower(hex(ledger.plan_digest)) as plan_digest,
    lower(hex(ledger.inventory_digest)) as inventory_digest,
    lower(hex(ledger.decision_set_digest)) as decision_set_digest,
    lower(hex(ledger.receipt_digest)) as receipt_digest,
    lower(hex(ledger.authorization_file_digest)) as authorization_file_digest,
    lower(hex(ledger.publication_digest)) as publication_digest,
    ledger.row_count, ledger.task_count, ledger.trigger_count, ledger.skipped_count,
    ledger.created_at_ms
from legacy_adoptions as ledger
join audit_events as event using (audit_key);

CREATE VIEW "QingLong3LegacyAdoptions" as
-- The ledger under the name that QingLong's own design gives it.
select * from adoption_ledger;

CREATE VIEW task_provenance as
select
    task.task_key, task.project_id, task.task_id, ledger.mutation_id as batch_id,
    origin.row_ordinal, origin.legacy_id, origin.legacy_created_at,
    lower(hex(origin.source_digest)) as source_digest, origin.disposition
from tasks as task
join legacy_adoption_tasks as origin using (task_key)
join legacy_adoptions as ledger using (audit_key);

CREATE VIEW trigger_provenance as
-- A trigger's number says which schedule of its row it was, so nothing more is stored.
select
    origin.task_key, first.trigger_no, origin.project_id, first.trigger_id, origin.batch_id,
    origin.row_ordinal, origin.legacy_id, origin.legacy_created_at, origin.source_digest,
    iif(first.trigger_no = 1, 'schedule', printf('extra_schedules[%d]', first.trigger_no - 2))
        as source_field
from task_provenance as origin
join trigger_history as first on first.task_key = origin.task_key and first.task_revision = 1;

CREATE VIEW store_faults (fault, item) as
-- Empty in a sound store. All but the first need a guard to have been dropped.
select 'batch_not_sealed', mutation_id from batches where not sealed
union all
select 'ledger_counts_differ', ledger.mutation_id
from legacy_adoptions as ledger
left join batch_contents as held using (audit_key)
where (held.task_count, held.provenance_count, held.trigger_count)
    is not (ledger.task_count, ledger.task_count, ledger.trigger_count)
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
where audit_key > 1 and audit_key - 1 not in (select audit_key from audit_events);

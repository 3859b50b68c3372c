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

CREATE TRIGGER audit_events_no_update before update on audit_events
begin select raise(abort, 'audit_events_append_only'); end;

CREATE TRIGGER audit_events_no_delete before delete on audit_events
begin select raise(abort, 'audit_events_append_only'); end;

CREATE TRIGGER audit_events_move_newest_write after insert on audit_events
when not exists (select 1 from operations where operation = new.operation and is_read)
begin
    update newest_write
    set (
        audit_key, event_id, operation, project_id, subject_id, target, outcome, batch_kind,
        task_change
    ) = (select * from newest_write_in_audit);
end;

CREATE INDEX audit_events_by_time on audit_events (occurred_at_ms);

CREATE INDEX audit_events_by_subject on audit_events (subject_id, occurred_at_ms);

CREATE INDEX refusals_by_project on audit_events (project_id) where outcome <> 'allowed';

CREATE INDEX refusals_by_subject on audit_events (subject_id, occurred_at_ms)
where outcome <> 'allowed';

CREATE TRIGGER audit_events_guard before insert on audit_events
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

CREATE TRIGGER refusals_are_bounded before insert on audit_events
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

CREATE TRIGGER own_passwords_are_bounded before insert on audit_events
when new.outcome = 'allowed' and new.operation = 'user.own_password'
begin
    select raise(abort, 'password_changes_are_bounded') from refusal_limit where most <= (
        select count(*) from audit_events
        where subject_id = new.subject_id and operation = new.operation
          and occurred_at_ms >= new.occurred_at_ms / span_ms * span_ms
          and occurred_at_ms < (new.occurred_at_ms / span_ms + 1) * span_ms
    );
end;

CREATE TRIGGER audit_events_note_their_run after insert on audit_events
when new.subject_id glob 'run/*'
begin
    insert into run_acts select *, null from due_acts where audit_key = new.audit_key;
end;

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

CREATE TRIGGER projects_cancel_pull_retries after update of status on projects
begin insert into cancel_pull_retries values (null); end;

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

CREATE TRIGGER role_bindings_no_update before update on role_bindings
begin select raise(abort, 'role_bindings_append_only'); end;

CREATE TRIGGER role_bindings_no_delete before delete on role_bindings
begin select raise(abort, 'role_bindings_append_only'); end;

CREATE TRIGGER revocations_end_sessions after insert on role_bindings when new.state = 'revoked'
begin delete from tokens where subject_id = new.subject_id; end;

CREATE INDEX role_bindings_of_event on role_bindings (audit_key);

CREATE TRIGGER role_changes_end_runs after insert on role_bindings when new.version > 1
begin insert into end_revoked_runs values (null); end;

CREATE VIEW current_bindings as
select project_id, subject_id, version, state, role, audit_key
from role_bindings as binding
where version = (
    select max(version) from role_bindings
    where project_id = binding.project_id and subject_id = binding.subject_id
);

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
        decision.project_version, decision.binding_version, write_date.date_ms
    from write_date
    left join policy_decisions as decision
        on decision.project_id is new.project_id
       and decision.subject_id = new.subject_id
       and decision.operation = new.operation;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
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
    -- Where a task's environment comes from. Equal recipes are one row, and the first is none.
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
    select raise(abort, 'recipe_is_authorized')
    where not exists (select 1 from current_authority where operation in ('env.apply', 'env.keep'));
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
    constraint overlap_is_known
        check (overlap = 'allow' or overlap = 'replace' or overlap = 'skip'),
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
when not exists (select 1 from current_authority where operation = 'batch.discard')
  or exists (select 1 from task_revisions where execution_key = old.execution_key)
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
        and instr(cast(name as blob), x'00') = 0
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
    where new.revision
        <> 1 + coalesce((select revision from tasks where task_key = new.task_key), 0);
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
    -- Setting the ids too, for the head's guard to compare, would rewrite their index entry.
    update tasks set revision = new.revision
    where task_key = new.task_key and project_id = new.project_id and task_id = new.task_id;
    select raise(abort, 'task_identity_is_fixed') where changes() = 0;
end;

CREATE TRIGGER task_revisions_no_update before update on task_revisions
begin select raise(abort, 'task_revisions_append_only'); end;

CREATE TRIGGER adoption_only_creates_tasks before insert on task_revisions
when new.revision > 1
begin
    select raise(abort, 'adoption_only_creates') from open_batch where operation = 'task.adopt';
end;

CREATE INDEX task_revisions_of_batch on task_revisions (audit_key);

CREATE INDEX links_by_followed_task
on task_revisions (project_id, cast(labels_json ->> '$."cronledger/follows"' as text))
where instr(labels_json, '"cronledger/follows":');

CREATE TRIGGER task_revisions_are_discarded after delete on task_revisions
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

CREATE TRIGGER task_revisions_check_pattern after insert on task_revisions
when instr(new.labels_json, '"cronledger/fail-on"') and json_valid(new.labels_json)
begin insert into check_pattern values (new.labels_json ->> '$."cronledger/fail-on"'); end;

CREATE TRIGGER task_revisions_fit_their_change_set after insert on task_revisions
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

CREATE TRIGGER task_revisions_no_delete before delete on task_revisions
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'task_revisions_append_only'); end;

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
    where (new.task_key, new.project_id, new.task_id)
        <> (old.task_key, old.project_id, old.task_id);
    select raise(abort, 'task_head_is_newest_revision')
    where new.revision = old.revision
       or new.revision is not (select max(revision) from task_revisions where task_key = new.task_key);
end;

CREATE TRIGGER tasks_no_delete before delete on tasks
when exists (select 1 from task_revisions where task_key = old.task_key)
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
    where (
        select revision = new.task_revision and audit_key = (select audit_key from open_batch)
        from task_revisions where task_key = new.task_key order by revision desc limit 1
    ) is not true;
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
    -- An occurrence that is due stays so, unless the schedule itself has changed.
    update triggers
    set revision = new.revision, fence = fence + 1,
        due_at_ms = iif(due_at_ms is null, null, (
            select due_at_ms from trigger_revisions
            where task_key = new.task_key and trigger_no = new.trigger_no
              and revision = new.revision - 1 and spec_json = new.spec_json
        ))
    where task_key = new.task_key and trigger_no = new.trigger_no;
end;

CREATE TRIGGER trigger_revisions_no_update before update on trigger_revisions
begin select raise(abort, 'trigger_revisions_append_only'); end;

CREATE TRIGGER adoption_only_creates_triggers before insert on trigger_revisions
-- An adoption has only first revisions to pin, so re-pinning a whole Project never pays for this.
when new.revision > 1 and new.task_revision = 1
begin
    select raise(abort, 'adoption_only_creates') from open_batch where operation = 'task.adopt';
end;

CREATE TRIGGER trigger_revisions_are_discarded after delete on trigger_revisions
when exists (select 1 from current_authority where operation = 'batch.discard')
begin
    delete from triggers
    where task_key = old.task_key and trigger_no = old.trigger_no and old.revision = 1;
    update triggers set revision = old.revision - 1, fence = fence + 1, due_at_ms = null
    where task_key = old.task_key and trigger_no = old.trigger_no;
end;

CREATE TRIGGER new_schedules_can_run after insert on trigger_revisions
when (select batch_kind from open_batch) = 'change_set' and not exists (
    select 1 from trigger_revisions
    where task_key = new.task_key and task_revision < new.task_revision
      and expression = new.expression
)
begin
    insert into check_cron values (new.expression);
end;

CREATE TRIGGER trigger_revisions_no_delete before delete on trigger_revisions
when exists (
    select 1 from task_revisions where task_key = old.task_key and revision = old.task_revision
)
begin select raise(abort, 'trigger_revisions_append_only'); end;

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

CREATE INDEX triggers_by_due_time on triggers (due_at_ms) where due_at_ms is not null;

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
    where old.cursor_ms is not null and (new.cursor_ms >= old.cursor_ms) is not true
      and (new.cursor_ms is not (select now_ms from clock)
           or not exists (select 1 from clock_correction));
end;

CREATE TRIGGER triggers_no_delete before delete on triggers
when exists (
    select 1 from trigger_revisions where task_key = old.task_key and trigger_no = old.trigger_no
)
begin select raise(abort, 'triggers_are_kept'); end;

CREATE TABLE secret_envelopes (
    -- AES-256-GCM, under a key outside the store. PostgreSQL keeps these in files instead.
    version    integer not null,
    project_id text    not null,
    secret_ref text    not null,
    key_id     text    not null,
    nonce      blob    not null,
    ciphertext blob    not null,
    audit_key  integer not null,
    constraint secret_versions_are_consecutive primary key (version),
    constraint secret_ref_is_unique unique (secret_ref),
    constraint secret_is_authorized foreign key (audit_key) references audit_events,
    -- SQLite cannot decode base64. An envelope opens only under the SecretRef that it was made for.
    constraint envelope_is_well_formed check (
        secret_ref glob 'qlsecret:v1:?*' and length(nonce) = 12 and length(ciphertext) > 16
    )
) strict;

CREATE TRIGGER secret_envelopes_no_update before update on secret_envelopes
begin select raise(abort, 'secret_envelopes_append_only'); end;

CREATE TRIGGER secret_envelopes_stay_destroyed before insert on secret_envelopes
begin
    select raise(abort, 'secret_ref_is_unique')
    from destroyed_secrets where secret_ref = new.secret_ref;
end;

CREATE TRIGGER secret_envelopes_guard before insert on secret_envelopes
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

CREATE TRIGGER secret_envelopes_no_delete before delete on secret_envelopes
when not exists (
    select 1 from destroyed_secrets
    where secret_ref in (
        old.secret_ref, (select secret_ref from whole_copies where copy_ref = old.secret_ref)
    )
)
begin select raise(abort, 'secret_envelopes_append_only'); end;

CREATE TABLE environments (
    project_id text    not null,
    position   integer not null,
    secret_ref text,              -- null after a rollback to no environment
    -- What a new task is given: where the panel's Envs began, or 1 until they are migrated.
    recipe_key integer not null,
    audit_key  integer not null,
    constraint environment_is_appended_in_order primary key (project_id, position),
    constraint environment_is_authorized foreign key (audit_key) references audit_events,
    constraint environment_keeps_its_origin foreign key (recipe_key) references context_recipes
) strict, without rowid;

CREATE TRIGGER environments_no_update before update on environments
begin select raise(abort, 'environments_append_only'); end;

CREATE TRIGGER environments_no_delete before delete on environments
begin select raise(abort, 'environments_append_only'); end;

CREATE TRIGGER environment_follows_its_step before insert on environments
begin
    select raise(abort, 'environment_is_authorized') from open_batch;
end;

CREATE INDEX environments_by_secret on environments (secret_ref);

CREATE INDEX environments_of_event on environments (audit_key);

CREATE TRIGGER environments_guard before insert on environments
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

CREATE TRIGGER rollback_ends_losses after insert on environments
when (select operation from current_authority) = 'env.rollback'
begin
    update account_losses set is_over = true where project_id = new.project_id;
end;

CREATE VIEW current_environments as
-- One row for each Project, at position 0 while its line is empty.
select
    project.project_id, coalesce(newest.position, 0) as position, newest.secret_ref,
    recipe.recipe_key, recipe.recipe_json, recipe.secret_ref is not null as is_migrated
from projects as project
left join environments as newest
    on newest.project_id = project.project_id
   and newest.position
       = (select max(position) from environments where project_id = project.project_id)
join context_recipes as recipe on recipe.recipe_key = coalesce(newest.recipe_key, 1);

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
    subscription_count        integer not null,
    last_legacy_id            integer not null,  -- a row with a higher id is new since this review
    awaits_envs               integer not null,  -- its tasks are held until the Envs are migrated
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
          and subscription_count = new.subscription_count
    );
    select raise(abort, 'provenance_matches_task')
    where new.task_count <> (
        select count(*)
        from legacy_adoption_tasks as origin
        cross join task_revisions as created using (task_key, audit_key)
        cross join execution_revisions as execution using (execution_key)
        where origin.audit_key = new.audit_key
          and created.recipe_key
              = (select recipe_key from current_environments where project_id = new.project_id)
          and created.task_id = 'legacy-cron:' || origin.legacy_id
          and origin.disposition
              = iif(execution.kind = 'shell', 'adopt_shell_compatibility', 'adopt')
    );
end;

CREATE TRIGGER legacy_adoptions_no_update before update on legacy_adoptions
begin select raise(abort, 'legacy_adoptions_append_only'); end;

CREATE TRIGGER legacy_adoptions_no_delete before delete on legacy_adoptions
begin select raise(abort, 'legacy_adoptions_append_only'); end;

CREATE TRIGGER legacy_adoptions_number_tasks after insert on legacy_adoptions
begin
    insert into number_tasks values (new.audit_key, new.project_id);
end;

CREATE TRIGGER legacy_adoptions_have_sound_sequels after insert on legacy_adoptions
begin insert into check_sequels values (new.audit_key); end;

CREATE TRIGGER adopted_schedules_can_run after insert on legacy_adoptions
-- An adoption is large, so its seal judges each distinct expression once.
begin
    insert into check_cron
    select distinct expression
    from task_revisions as task cross join trigger_revisions as pinning using (task_key)
    where task.audit_key = new.audit_key;
end;

CREATE TABLE legacy_adoption_tasks (
    task_key          integer not null,
    audit_key         integer not null,
    row_ordinal       integer not null,  -- the row's place in the panel, from 1
    legacy_id         integer not null,  -- with legacy_created_at, tells one panel from another
    legacy_created_at text,
    source_digest     blob    not null,
    disposition       text    not null,
    subscription_id   integer,           -- no foreign key: the panel may have lost it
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
when exists (select 1 from tasks where task_key = old.task_key)
begin select raise(abort, 'legacy_adoption_tasks_append_only'); end;

CREATE TABLE local_legacy_env_migration_plans (
    plan_id                      text    not null,
    mutation_id                  text    not null,
    project_id                   text    not null,
    plan_digest                  text    not null,
    reconciliation_bundle_digest text    not null,
    decision_digest              text    not null,
    candidate_set_digest         text    not null,
    source_row_count             integer not null,
    active_row_count             integer not null,
    disabled_row_count           integer not null,
    effective_binding_count      integer not null,
    secret_ref                   text    not null,
    task_revision_set_digest     text    not null,
    trigger_revision_set_digest  text    not null,
    task_count                   integer not null,
    trigger_count                integer not null,
    total_effective_bytes        integer not null,
    planned_at_ms                integer not null,
    plan_json                    text    not null,
    constraint plan_id_is_unique primary key (plan_id),
    constraint plan_mutation_id_is_unique unique (mutation_id),
    constraint plan_digests_are_sha256 check (
        length(plan_digest) = 64 and length(reconciliation_bundle_digest) = 64
        and length(decision_digest) = 64 and length(candidate_set_digest) = 64
        and length(task_revision_set_digest) = 64 and length(trigger_revision_set_digest) = 64
        and plan_digest || reconciliation_bundle_digest || decision_digest || candidate_set_digest
            || task_revision_set_digest || trigger_revision_set_digest not glob '*[^0-9a-f]*'
    ),
    constraint plan_conserves_rows check (
        disabled_row_count >= 0 and source_row_count = active_row_count + disabled_row_count
        and effective_binding_count between 1 and active_row_count
    ),
    constraint plan_is_within_limits check (
        source_row_count <= 100000 and total_effective_bytes between 1 and 1048576
        and task_count between 1 and 100000 and trigger_count between 0 and 500000
        and length(cast(plan_json as blob)) <= 8192
    ),
    constraint plan_json_is_canonical check (
        plan_json = json_object(
            'mutationId', mutation_id, 'planDigest', plan_digest, 'planId', plan_id,
            'plannedAtMs', planned_at_ms, 'projectId', project_id,
            'schema', 'cronledger/local-legacy-env-migration-plan@v1',
            'source', json_object(
                'activeRowCount', active_row_count, 'candidateSetDigest', candidate_set_digest,
                'decisionDigest', decision_digest, 'disabledRowCount', disabled_row_count,
                'effectiveBindingCount', effective_binding_count,
                'reconciliationBundleDigest', reconciliation_bundle_digest,
                'sourceRowCount', source_row_count
            ),
            'target', json_object(
                'secretRef', secret_ref, 'taskCount', task_count,
                'taskRevisionSetDigest', task_revision_set_digest,
                'totalEffectiveBytes', total_effective_bytes, 'triggerCount', trigger_count,
                'triggerRevisionSetDigest', trigger_revision_set_digest
            )
        )
    )
) strict, without rowid;

CREATE TRIGGER env_plans_guard before insert on local_legacy_env_migration_plans
begin
    select raise(abort, 'plan_id_is_unique')
    where exists (select 1 from local_legacy_env_migration_plans where plan_id = new.plan_id);
    select raise(abort, 'plan_mutation_id_is_unique')
    from local_legacy_env_migration_plans where mutation_id = new.mutation_id;
    select raise(abort, 'time_is_the_databases')
    where new.planned_at_ms <> (select now_ms from clock);
    select raise(abort, 'plan_is_authorized')
    where not exists (
        select 1 from current_authority
        where operation = 'env.plan' and project_id = new.project_id and target = new.plan_id
    );
end;

CREATE TRIGGER env_plans_no_update before update on local_legacy_env_migration_plans
begin select raise(abort, 'env_plans_append_only'); end;

CREATE TRIGGER env_plans_no_delete before delete on local_legacy_env_migration_plans
begin select raise(abort, 'env_plans_append_only'); end;

CREATE VIEW env_plan_limits (total_effective_bytes) as values (1048576);

CREATE TABLE env_plan_items (
    plan_key   integer not null,  -- the audit_key of the plan's event
    task_key   integer not null,
    trigger_no integer not null,
    revision   integer not null,
    constraint item_is_frozen_once primary key (plan_key, task_key, trigger_no)
) strict, without rowid;

CREATE TRIGGER env_plan_items_no_update before update on env_plan_items
begin select raise(abort, 'env_plan_items_append_only'); end;

CREATE TRIGGER env_plan_items_no_delete before delete on env_plan_items
begin select raise(abort, 'env_plan_items_append_only'); end;

CREATE TRIGGER env_plan_items_guard before insert on env_plan_items
begin
    select raise(abort, 'item_is_frozen_once')
    from env_plan_items
    where plan_key = new.plan_key and task_key = new.task_key and trigger_no = new.trigger_no;
    select raise(abort, 'freeze_is_of_new_plan')
    where new.plan_key <> (select audit_key from newest_write)
       or exists (select 1 from env_plan_freezes where plan_key = new.plan_key);
end;

CREATE TABLE env_plan_freezes (
    -- Written after the plan's items. It counts them, and ends them.
    plan_key      integer not null,
    plan_id       text    not null,
    base_position integer not null,  -- of the environment that the plan's secret builds on
    constraint plan_is_frozen_once primary key (plan_key),
    constraint freeze_is_of_new_plan
        foreign key (plan_id) references local_legacy_env_migration_plans
) strict;

CREATE TRIGGER env_plan_freezes_guard before insert on env_plan_freezes
begin
    select raise(abort, 'plan_is_frozen_once') from env_plan_freezes where plan_key = new.plan_key;
    select raise(abort, 'freeze_is_of_new_plan')
    where (new.plan_key, new.plan_id) not in (select plan_key, plan_id from open_plan);
    select raise(abort, 'envs_are_migrated_once')
    from open_plan join current_environments using (project_id) where is_migrated;
    select raise(abort, 'plan_environment_is_unmoved')
    from open_plan join current_environments using (project_id) where position <> new.base_position;
    select raise(abort, 'environment_is_the_projects_secret')
    from open_plan
    where (secret_ref, project_id) not in (select secret_ref, project_id from secret_envelopes);
    -- Each plus keeps SQLite from building, in memory, an index of every head.
    select raise(abort, 'plan_freezes_every_head')
    from open_plan as plan
    where (task_count, trigger_count) is not (
        select count(*) filter (where trigger_no = 0), count(*) filter (where trigger_no > 0)
        from env_plan_items where plan_key = new.plan_key
    ) or task_count + trigger_count <> (
        select count(*)
        from item_heads cross join env_plan_items using (task_key, trigger_no, revision)
        where +project_id = plan.project_id and plan_key = new.plan_key
    ) or task_count + trigger_count
        <> (select count(*) from item_heads where +project_id = plan.project_id);
end;

CREATE TRIGGER env_plan_freezes_no_update before update on env_plan_freezes
begin select raise(abort, 'env_plan_freezes_append_only'); end;

CREATE TRIGGER env_plan_freezes_no_delete before delete on env_plan_freezes
begin select raise(abort, 'env_plan_freezes_append_only'); end;

CREATE VIEW open_plan as
select audit_key as plan_key, plan.*
from current_authority
join local_legacy_env_migration_plans as plan on plan.plan_id = target
where operation = 'env.plan' and audit_key not in (select plan_key from env_plan_freezes);

CREATE VIEW item_heads as
-- Each item's newest revision.
select project_id, task_key, 0 as trigger_no, revision from tasks
union all
select project_id, task_key, trigger_no, triggers.revision
from tasks cross join triggers using (task_key);

CREATE VIEW moved_items as
-- Frozen items whose head is elsewhere now.
select plan_key, task_key, trigger_no
from env_plan_items as item
where revision is not iif(
    trigger_no = 0,
    (select revision from tasks where task_key = item.task_key),
    (select revision from triggers where task_key = item.task_key and trigger_no = item.trigger_no)
);

CREATE TABLE env_receipts (
    audit_key  integer not null,  -- of the step
    task_key   integer not null,
    trigger_no integer not null,
    revision   integer not null,  -- the one that the step appended
    constraint item_has_one_receipt primary key (audit_key, task_key, trigger_no)
) strict, without rowid;

CREATE TRIGGER env_receipts_guard before insert on env_receipts
begin
    select raise(abort, 'item_has_one_receipt')
    from env_receipts
    where audit_key = new.audit_key and task_key = new.task_key and trigger_no = new.trigger_no;
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch where audit_key = new.audit_key and operation glob 'env.*'
    );
end;

CREATE TRIGGER env_receipts_no_update before update on env_receipts
begin select raise(abort, 'env_receipts_append_only'); end;

CREATE TRIGGER env_receipts_no_delete before delete on env_receipts
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'env_receipts_append_only'); end;

CREATE TABLE env_steps (
    -- Seals an application, a rollback or a completion, and is the authority on replay.
    audit_key     integer not null,
    plan_key      integer not null,
    operation     text    not null,
    task_count    integer not null,
    trigger_count integer not null,
    created_at_ms integer not null,
    constraint step_is_sealed_once primary key (audit_key),
    constraint plan_takes_a_step_once unique (plan_key, operation),
    constraint plan_is_frozen foreign key (plan_key) references env_plan_freezes
) strict;

CREATE TRIGGER env_steps_guard before insert on env_steps
begin
    select raise(abort, 'step_is_sealed_once') from env_steps where audit_key = new.audit_key;
    select raise(abort, 'step_seals_open_batch')
    where (new.audit_key, new.plan_key, new.operation)
        not in (select audit_key, plan_key, operation from open_env_step);
    insert into check_env_step values (new.plan_key, new.operation);
    select raise(abort, 'time_is_the_databases')
    where new.created_at_ms <> (select now_ms from clock);

    select raise(abort, 'step_counts_its_batch')
    where (new.task_count, new.trigger_count) is not (
        select task_count, trigger_count from batch_contents where audit_key = new.audit_key
    );
    select raise(abort, 'each_revision_has_a_true_receipt')
    from open_env_step as step
    where new.task_count + new.trigger_count
            <> (select count(*) from env_receipts where audit_key = new.audit_key)
       or new.task_count + new.trigger_count <> (
           select count(*) from true_receipts
           where audit_key = new.audit_key
             and coalesce(recipe_key = step.recipe_key, trigger_no > 0)
       );
    select raise(abort, 'step_covers_its_items')
    from open_env_step as step
    where case new.operation
        when 'env.apply' then
            (new.task_count, new.trigger_count) <> (step.task_count, step.trigger_count)
            or step.task_count + step.trigger_count <> (
                select count(*)
                from env_plan_items as item cross join env_receipts using (task_key, trigger_no)
                where plan_key = new.plan_key and audit_key = new.audit_key
                  and env_receipts.revision = item.revision + 1
            )
        when 'env.rollback' then
            exists (
                select 1 from tasks join task_revisions using (task_key, revision, project_id)
                where project_id = step.project_id and recipe_key <> 1
            ) or new.trigger_count <> (
                select count(*) from env_receipts as task cross join triggers using (task_key)
                where task.audit_key = new.audit_key and task.trigger_no = 0
            )
        else new.task_count > 0
    end;
end;

CREATE TRIGGER env_steps_move_environment after insert on env_steps
when new.operation <> 'env.complete'
begin
    insert into environments (project_id, position, secret_ref, recipe_key, audit_key)
    select
        project_id, newest.position + 1,
        iif(new.operation = 'env.apply', plan.secret_ref, (
            select secret_ref from environments
            where project_id = plan.project_id and position = plan.base_position
        )),
        iif(new.operation = 'env.apply', (
            select recipe_key from context_recipes where secret_ref = plan.secret_ref
        ), 1),
        new.audit_key
    from env_plans as plan join current_environments as newest using (project_id)
    where plan_key = new.plan_key;
end;

CREATE TRIGGER env_steps_no_update before update on env_steps
begin select raise(abort, 'env_steps_append_only'); end;

CREATE TRIGGER env_steps_no_delete before delete on env_steps
begin select raise(abort, 'env_steps_append_only'); end;

CREATE TRIGGER env_steps_follow_sealed_revisions after insert on env_steps
begin
    select raise(abort, 'change_follows_a_sealed_revision')
    from batches as batch
    cross join task_revisions as task using (audit_key)
    where not sealed and exists (
        select 1 from task_revisions
        where task_key = task.task_key and revision = task.revision + 1
          and audit_key = new.audit_key
    );
end;

CREATE VIEW env_plans as
select
    plan.*, frozen.plan_key, frozen.base_position,
    coalesce((
        select case operation
            when 'env.apply' then 'applied'
            when 'env.rollback' then 'rolled_back'
            else 'completed'
        end
        from env_steps where plan_key = frozen.plan_key order by audit_key desc limit 1
    ), 'planned') as state
from local_legacy_env_migration_plans as plan
join env_plan_freezes as frozen using (plan_id);

CREATE VIEW open_env_step as
-- The open batch, if it is a step of a frozen plan, and the recipe that it gives each task.
select
    batch.audit_key, batch.mutation_id, batch.operation, batch.project_id,
    plan.plan_key, plan.secret_ref, plan.base_position, plan.task_count, plan.trigger_count,
    recipe.recipe_key, recipe.recipe_json
from open_batch as batch
join env_plans as plan on plan.plan_id = batch.target and plan.project_id = batch.project_id
left join context_recipes as recipe
    on recipe.secret_ref is iif(batch.operation = 'env.apply', plan.secret_ref, null)
where batch.operation in ('env.apply', 'env.rollback', 'env.complete');

CREATE VIEW check_env_step (plan_key, operation) as
-- Whether a plan may take this step now. Asked before the work, and again at its seal.
select null, null where false;

CREATE TRIGGER check_env_step_body instead of insert on check_env_step
begin
    select case
        when new.operation = 'env.apply' then
            iif(state = 'planned', null, raise(abort, 'plan_takes_a_step_once'))
        when state = 'planned' then raise(abort, 'plan_is_applied_first')
        when state = 'completed' then raise(abort, 'completion_is_final')
        when state = 'rolled_back' then raise(abort, 'rollback_is_final')
    end
    from env_plans where plan_key = new.plan_key;
    select raise(abort, 'plan_environment_is_unmoved')
    from env_plans join current_environments using (project_id)
    where plan_key = new.plan_key and new.operation = 'env.apply' and position <> base_position;
end;

CREATE VIEW true_receipts as
-- Receipts for a revision of their own batch, which differs from the one before only in its
-- recipe, or in the task revision that it pins.
select
    receipt.*,
    iif(trigger_no = 0, (
        select recipe_key from task_revisions
        where task_key = receipt.task_key and revision = receipt.revision
    ), null) as recipe_key
from env_receipts as receipt
where case trigger_no
    when 0 then exists (
        select 1
        from task_revisions as task
        cross join task_revisions as before
            using (task_key, name, labels_json, enabled, execution_key)
        where task.task_key = receipt.task_key and task.audit_key = receipt.audit_key
          and task.revision = receipt.revision and before.revision = receipt.revision - 1
    )
    else exists (
        select 1
        from trigger_revisions as pinning
        cross join trigger_revisions as before using (task_key, trigger_no, spec_json, enabled)
        cross join env_receipts as pinned using (task_key)
        where pinning.task_key = receipt.task_key and pinning.trigger_no = receipt.trigger_no
          and pinning.revision = receipt.revision and before.revision = receipt.revision - 1
          and pinned.audit_key = receipt.audit_key and pinned.trigger_no = 0
          and pinned.revision = pinning.task_revision
    )
end;

CREATE TABLE task_edits (
    audit_key integer not null,
    task_key  integer not null,
    revision  integer not null,
    constraint edit_is_sealed_once primary key (audit_key),
    constraint edit_seals_one_revision foreign key (task_key, revision) references task_revisions
) strict;

CREATE TRIGGER task_edits_no_update before update on task_edits
begin select raise(abort, 'task_edits_append_only'); end;

CREATE TRIGGER task_edits_no_delete before delete on task_edits
begin select raise(abort, 'task_edits_append_only'); end;

CREATE TRIGGER task_edits_no_insert before insert on task_edits
begin select raise(abort, 'task_edits_append_only'); end;

CREATE VIEW batch_contents as
-- What each batch really holds. Its seal and store_faults compare the counts with it.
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
    (select count(*) from legacy_adoption_tasks where audit_key = batch.audit_key)
        as provenance_count,
    (
        select coalesce(max(row_ordinal), 0) from legacy_adoption_tasks
        where audit_key = batch.audit_key
    ) as last_row_ordinal,
    (select count(*) from subscription_revisions where audit_key = batch.audit_key)
        as subscription_count
from batches as batch;

CREATE VIEW check_batch_size (row_count, trigger_count) as
-- The ledger's caps, for a caller that wants to know before it does the work.
select null, null where false;

CREATE TRIGGER check_batch_size_body instead of insert on check_batch_size
begin
    select raise(abort, 'batch_rows_within_limit') where new.row_count > 100000;
    select raise(abort, 'batch_triggers_within_limit') where new.trigger_count > 500000;
end;

CREATE VIEW check_decision (subject_id, reviewer_id, issued_at_ms, expires_at_ms, started_at_ms) as
-- Whether a signed decision may create anything. Its life is judged as of when the work began.
select null, null, null, null, null where false;

CREATE TRIGGER check_decision_body instead of insert on check_decision
begin
    select raise(abort, 'publisher_is_the_reviewer')
    where (new.subject_id = new.reviewer_id) is not true;
    select raise(abort, 'decision_lifetime_in_range')
    where (new.expires_at_ms - new.issued_at_ms between 1 and 30 * 60000) is not true;
    select raise(abort, 'decision_not_yet_valid') where new.started_at_ms < new.issued_at_ms;
    select raise(abort, 'decision_expired')
    where (new.started_at_ms < new.expires_at_ms) is not true;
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
    select raise(abort, 'decision_conflict')
    from legacy_adoptions where decision_id = new.decision_id;

    insert into check_decision
    values (
        new.subject_id, new.reviewer_id, new.issued_at_ms, new.expires_at_ms, new.started_at_ms
    );
    insert into check_batch_size values (new.row_count, new.trigger_count);

    insert into record_decision
    values (new.mutation_id, 'task.adopt', new.project_id, new.subject_id, new.decision_id);
end;

CREATE VIEW adopt_task (
    row_ordinal, legacy_id, legacy_created_at, source_digest, disposition, subscription_id,
    name, enabled, labels_json, spec_json, mutation_id, content_digest
) as
select null, null, null, null, null, null, null, null, null, null, null, null where false;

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
        last_insert_rowid(),
        coalesce((
            select recipe_key from environments
            where project_id = (select project_id from current_authority)
            order by position desc limit 1
        ), 1),
        new.mutation_id, new.content_digest, (select audit_key from newest_write)
    );
    insert into legacy_adoption_tasks (
        task_key, audit_key, row_ordinal, legacy_id, legacy_created_at, source_digest, disposition,
        subscription_id
    )
    values (
        (select max(task_key) from tasks), (select audit_key from newest_write),
        new.row_ordinal, new.legacy_id, new.legacy_created_at, new.source_digest, new.disposition,
        new.subscription_id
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
            where audit_key = (select audit_key from newest_write) and row_ordinal = new.row_ordinal
        ),
        new.trigger_no, 1, 1, true,
        new.spec_json ->> '$.kind', new.spec_json ->> '$.expression',
        new.spec_json ->> '$.timezone', new.spec_json ->> '$.misfirePolicy',
        new.spec_json, new.mutation_id, new.content_digest
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

CREATE VIEW adopt_subscription (subscription_id, legacy_created_at, spec_json) as
select null, null, null where false;

CREATE TRIGGER adopt_subscription_body instead of insert on adopt_subscription
begin
    insert into put_subscription
    values (new.subscription_id, 0, new.legacy_created_at, new.spec_json, null);
end;

CREATE VIEW seal_adoption (
    mutation_id, decision_id, project_id, profile,
    plan_digest, inventory_digest, decision_set_digest, receipt_digest, authorization_file_digest,
    row_count, task_count, trigger_count, skipped_count, publication_digest,
    subscription_count, last_legacy_id, awaits_envs
) as
select
    null, null, null, null, null, null, null, null, null,
    null, null, null, null, null, null, null, null
where false;

CREATE TRIGGER seal_adoption_body instead of insert on seal_adoption
begin
    insert into legacy_adoptions (
        audit_key, mutation_id, decision_id, project_id, profile,
        plan_digest, inventory_digest, decision_set_digest, receipt_digest,
        authorization_file_digest, publication_digest,
        row_count, task_count, trigger_count, skipped_count,
        subscription_count, last_legacy_id, awaits_envs, created_at_ms
    )
    values (
        (select audit_key from audit_events where event_id = new.mutation_id),
        new.mutation_id, new.decision_id, new.project_id, new.profile,
        new.plan_digest, new.inventory_digest, new.decision_set_digest, new.receipt_digest,
        new.authorization_file_digest, new.publication_digest,
        new.row_count, new.task_count, new.trigger_count, new.skipped_count,
        new.subscription_count, new.last_legacy_id, new.awaits_envs, (select now_ms from clock)
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

CREATE VIEW begin_environment_change (event_id, subject_id, project_id, operation, target) as
select null, null, null, null, null where false;

CREATE TRIGGER begin_environment_change_body instead of insert on begin_environment_change
begin
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
end;

CREATE VIEW keep_envelope (version, secret_ref, key_id, nonce, ciphertext) as
select null, null, null, null, null where false;

CREATE TRIGGER keep_envelope_body instead of insert on keep_envelope
begin
    insert into secret_envelopes values (
        new.version, (select project_id from current_authority), new.secret_ref,
        new.key_id, new.nonce, new.ciphertext, (select audit_key from current_authority)
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

CREATE VIEW append_environment (after_position, secret_ref) as
-- Compares and appends: the line must still end where the caller read it.
select null, null where false;

CREATE TRIGGER append_environment_body instead of insert on append_environment
begin
    insert into context_recipes (secret_ref, recipe_json)
    select new.secret_ref, json_object('secretRef', new.secret_ref)
    from current_authority where operation = 'env.keep';
    insert into environments (project_id, position, secret_ref, recipe_key, audit_key)
    select
        project_id, new.after_position + 1, new.secret_ref,
        iif(operation = 'env.keep', (select max(recipe_key) from context_recipes), recipe_key),
        audit_key
    from current_authority join current_environments using (project_id);
    select raise(abort, 'environment_is_authorized') where changes() = 0;
end;

CREATE VIEW publish_env_plan (event_id, subject_id, intent_json, plan_digest) as
-- The intent is a plan in canonical JSON, without plannedAtMs and planDigest.
select null, null, null, null where false;

CREATE TRIGGER publish_env_plan_body instead of insert on publish_env_plan
begin
    select iif(
        json_remove(plan_json, '$.plannedAtMs', '$.planDigest') = new.intent_json,
        raise(ignore), raise(abort, 'mutation_conflict')
    )
    from local_legacy_env_migration_plans where mutation_id = new.intent_json ->> 'mutationId';

    insert into record_decision values (
        new.event_id, 'env.plan', new.intent_json ->> 'projectId', new.subject_id,
        new.intent_json ->> 'planId'
    );
    insert into local_legacy_env_migration_plans
    select
        target, intent ->> 'mutationId', project_id, new.plan_digest,
        intent ->> '$.source.reconciliationBundleDigest', intent ->> '$.source.decisionDigest',
        intent ->> '$.source.candidateSetDigest', intent ->> '$.source.sourceRowCount',
        intent ->> '$.source.activeRowCount', intent ->> '$.source.disabledRowCount',
        intent ->> '$.source.effectiveBindingCount', intent ->> '$.target.secretRef',
        intent ->> '$.target.taskRevisionSetDigest', intent ->> '$.target.triggerRevisionSetDigest',
        intent ->> '$.target.taskCount', intent ->> '$.target.triggerCount',
        intent ->> '$.target.totalEffectiveBytes', now_ms,
        -- The two new keys, in their sorted places.
        json_patch(
            json_object(
                'mutationId', '', 'planDigest', new.plan_digest, 'planId', '', 'plannedAtMs', now_ms
            ),
            intent
        )
    from (select new.intent_json as intent), current_authority, clock;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

CREATE VIEW freeze_env_items (first_task_key, last_task_key) as
select null, null where false;

CREATE TRIGGER freeze_env_items_body instead of insert on freeze_env_items
begin
    -- The plus keeps the planner on the range of keys.
    insert into env_plan_items
    select (select plan_key from open_plan), task_key, trigger_no, revision
    from item_heads
    where task_key between new.first_task_key and new.last_task_key
      and +project_id = (select project_id from open_plan)
    order by task_key, trigger_no;
end;

CREATE VIEW freeze_env_plan (base_position) as
select null where false;

CREATE TRIGGER freeze_env_plan_body instead of insert on freeze_env_plan
begin
    insert into env_plan_freezes select plan_key, plan_id, new.base_position from open_plan;
    select raise(abort, 'freeze_is_of_new_plan') where changes() = 0;
end;

CREATE VIEW begin_env_step (event_id, subject_id, project_id, plan_id, operation) as
-- The operation is env.apply, env.rollback or env.complete.
select null, null, null, null, null where false;

CREATE TRIGGER begin_env_step_body instead of insert on begin_env_step
begin
    -- A replay ends here, whatever has happened since.
    select raise(ignore)
    from env_plans join env_steps using (plan_key)
    where plan_id = new.plan_id and project_id = new.project_id and operation = new.operation;

    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.plan_id);
    select raise(ignore) where not exists (select 1 from current_authority);

    select raise(abort, 'plan_is_frozen') where not exists (select 1 from open_env_step);
    insert into check_env_step select plan_key, operation from open_env_step;
    select raise(abort, 'plan_heads_are_unmoved')
    from open_env_step cross join moved_items using (plan_key) where operation = 'env.apply';
    insert into context_recipes (secret_ref, recipe_json)
    select secret_ref, json_object('secretRef', secret_ref)
    from open_env_step where recipe_key is null;
end;

CREATE VIEW tasks_to_rebind as
-- The next revision of each task that the open step covers, but for its id and digest.
select
    task.task_key, task.revision + 1 as revision, task.project_id, task.task_id, task.name,
    task.labels_json, task.enabled, task.execution_key, step.recipe_key, step.audit_key,
    step.mutation_id as batch_id, execution.spec_json, step.recipe_json
from (select * from open_env_step limit 1) as step
cross join tasks as head on +head.project_id = step.project_id
cross join task_revisions as task using (task_key, revision)
cross join execution_revisions as execution using (execution_key)
where task.recipe_key <> step.recipe_key and case step.operation
    when 'env.apply' then exists (
        select 1 from env_plan_items
        where plan_key = step.plan_key and task_key = head.task_key and trigger_no = 0
    )
    else step.operation = 'env.rollback'
end;

CREATE VIEW triggers_to_rebind as
-- The same for the triggers of the tasks that it has rebound.
select
    head.task_key, head.trigger_no, head.revision + 1 as revision, task.revision as task_revision,
    pinning.enabled, pinning.kind, pinning.expression, pinning.timezone, pinning.misfire_policy,
    pinning.spec_json, step.audit_key, step.mutation_id as batch_id, step.project_id, task.task_id
from (select * from open_env_step limit 1) as step
cross join env_receipts as receipt on receipt.audit_key = step.audit_key and receipt.trigger_no = 0
cross join tasks as task on task.task_key = receipt.task_key
cross join triggers as head on head.task_key = receipt.task_key
cross join trigger_revisions as pinning
    on pinning.task_key = head.task_key and pinning.trigger_no = head.trigger_no
   and pinning.revision = head.revision
where pinning.task_revision < task.revision;

CREATE VIEW rebind_task (
    task_key, revision, project_id, task_id, name, labels_json, enabled, execution_key, recipe_key,
    mutation_id, content_digest, audit_key
) as
select null, null, null, null, null, null, null, null, null, null, null, null where false;

CREATE TRIGGER rebind_task_body instead of insert on rebind_task
begin
    insert into task_revisions values (
        new.task_key, new.revision, new.project_id, new.task_id, new.name, new.labels_json,
        new.enabled, new.execution_key, new.recipe_key, new.mutation_id, new.content_digest,
        new.audit_key
    );
    insert into env_receipts values (new.audit_key, new.task_key, 0, new.revision);
end;

CREATE VIEW rebind_trigger (
    task_key, trigger_no, revision, task_revision, enabled, kind, expression, timezone,
    misfire_policy, spec_json, mutation_id, content_digest, audit_key
) as
select null, null, null, null, null, null, null, null, null, null, null, null, null where false;

CREATE TRIGGER rebind_trigger_body instead of insert on rebind_trigger
begin
    insert into trigger_revisions values (
        new.task_key, new.trigger_no, new.revision, new.task_revision, new.enabled, new.kind,
        new.expression, new.timezone, new.misfire_policy, new.spec_json, new.mutation_id,
        new.content_digest
    );
    insert into env_receipts values (new.audit_key, new.task_key, new.trigger_no, new.revision);
end;

CREATE VIEW seal_env_step (event_id) as
select null where false;

CREATE TRIGGER seal_env_step_body instead of insert on seal_env_step
begin
    insert into env_steps
    select step.audit_key, plan_key, operation, receipts.task_count, receipts.trigger_count, now_ms
    from open_env_step as step, clock, (
        select
            count(*) filter (where trigger_no = 0) as task_count,
            count(*) filter (where trigger_no > 0) as trigger_count
        from env_receipts where audit_key = (select audit_key from open_env_step)
    ) as receipts
    where step.mutation_id = new.event_id;
    select raise(abort, 'step_seals_open_batch') where changes() = 0;
end;

CREATE VIEW held_tasks as
-- Adopted from a panel with Envs that the Project does not have yet. They do not start.
select origin.task_key
from legacy_adoptions as ledger
join current_environments using (project_id)
join legacy_adoption_tasks as origin using (audit_key)
where ledger.awaits_envs and not is_migrated;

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
select pinning.*
from triggers join trigger_history as pinning using (task_key, trigger_no, revision);

CREATE VIEW env_custodies as
-- Envs that were taken in with no plan, since none was active or there was no task.
select project_id, target as decision_id, secret_ref
from environments join audit_events using (audit_key, project_id) where operation = 'env.keep';

CREATE VIEW task_key_ranges as
-- What a caller cuts into ranges, to work on a Project in bounded chunks.
select project_id, min(task_key) as first_task_key, max(task_key) as last_task_key
from tasks group by project_id;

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
    ledger.subscription_count, ledger.last_legacy_id, ledger.created_at_ms
from legacy_adoptions as ledger
join audit_events as event using (audit_key);

CREATE VIEW "QingLong3LegacyAdoptions" as
-- The ledger under the name that QingLong's own design gives it.
select * from adoption_ledger;

CREATE VIEW task_provenance as
select
    task.task_key, task.project_id, task.task_id, ledger.mutation_id as batch_id,
    origin.row_ordinal, origin.legacy_id, origin.legacy_created_at,
    lower(hex(origin.source_digest)) as source_digest, origin.disposition,
    origin.subscription_id
from tasks as task
join legacy_adoption_tasks as origin using (task_key)
join legacy_adoptions as ledger using (audit_key);

CREATE VIEW trigger_provenance as
-- A trigger's number says which schedule of its row it was, so nothing more is stored.
select
    origin.task_key, first.trigger_no, origin.project_id, first.trigger_id, origin.batch_id,
    origin.row_ordinal, origin.legacy_id, origin.legacy_created_at, origin.source_digest,
    first.timezone,
    iif(first.trigger_no = 1, 'schedule', printf('extra_schedules[%d]', first.trigger_no - 2))
        as source_field
from task_provenance as origin
join trigger_history as first on first.task_key = origin.task_key and first.task_revision = 1;

CREATE VIEW runnable_tasks as
select head.task_key, head.project_id, head.revision, task.execution_key
from tasks as head
cross join task_revisions as task using (task_key, revision)
cross join projects as project on project.project_id = head.project_id
where task.enabled and project.status = 'active'
  and (select sealed from batches where audit_key = task.audit_key)
  and not exists (select 1 from held_tasks where task_key = head.task_key);

CREATE VIEW run_history as
select run.*, task.project_id, task.task_id
from runs as run cross join tasks as task using (task_key);

CREATE VIEW admit_boot_runs (node) as
select null where false;

CREATE TRIGGER admit_boot_runs_body instead of insert on admit_boot_runs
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

CREATE VIEW renew_leases (node) as
select null where false;

CREATE TRIGGER renew_leases_body instead of insert on renew_leases
begin
    update runs set lease_until_ms = (select lease_until_ms from lease)
    where finished_at_ms is null and node = new.node and not stop_requested;
end;

CREATE TABLE operations (
    operation             text    not null,
    permission            text    not null,  -- that a user's role must have
    scope                 text,              -- that an app or a run must have; null if neither may
    allowed_when_archived integer not null,
    is_read               integer not null,
    batch_kind            text,              -- of the batch that it opens
    task_change           text,              -- what its change set may do to a task
    revises               text,              -- what else it may append to
    constraint operation_is_unique primary key (operation),
    constraint batch_kind_is_known check (batch_kind in ('adoption', 'env_step', 'change_set')),
    constraint task_change_is_known check (
        task_change in ('add', 'edit', 'enable', 'disable', 'archive', 'restore', 'reconcile')
    ),
    constraint task_change_needs_a_change_set
        check (task_change is null or batch_kind is 'change_set'),
    constraint read_writes_nothing check (not is_read or coalesce(batch_kind, revises) is null)
) strict, without rowid;

CREATE TRIGGER operations_no_delete before delete on operations
begin select raise(abort, 'operations_come_from_migrations'); end;

CREATE TRIGGER operations_guard before insert on operations
begin select raise(abort, 'operations_come_from_migrations'); end;

CREATE TRIGGER operations_no_update before update on operations
begin select raise(abort, 'operations_come_from_migrations'); end;

CREATE VIEW project_operations as
select operation, permission, allowed_when_archived, scope
from operations where permission not like 'store.%';

CREATE VIEW newest_write_in_audit as
-- The newest event that asked for more than a read, whether or not it was allowed.
select
    audit_key, event_id, operation, project_id, subject_id, target, outcome, batch_kind, task_change
from audit_events left join operations using (operation)
where is_read is not true
order by audit_key desc limit 1;

CREATE TABLE newest_write (
    -- One row: that view's, or nulls before the first event. Guards here run for each row, where
    -- PostgreSQL's run for each statement, and asking the view made a large publish 15% slower.
    audit_key   integer,
    event_id    text,
    operation   text,
    project_id  text,
    subject_id  text,
    target      text,
    outcome     text,
    batch_kind  text,
    task_change text
) strict;

CREATE TRIGGER newest_write_update_guard before update on newest_write
begin
    select raise(abort, 'newest_write_follows_the_audit')
    where (
        new.audit_key, new.event_id, new.operation, new.project_id, new.subject_id, new.target,
        new.outcome, new.batch_kind, new.task_change
    ) is not (select * from newest_write_in_audit);
end;

CREATE TRIGGER newest_write_guard before insert on newest_write
begin select raise(abort, 'newest_write_follows_the_audit'); end;

CREATE TRIGGER newest_write_no_delete before delete on newest_write
begin select raise(abort, 'newest_write_follows_the_audit'); end;

CREATE VIEW current_authority as
-- A revocation or an archiving is itself a newer write, so it ends any authority before it.
select audit_key, event_id, operation, project_id, subject_id, target
from newest_write where outcome = 'allowed';

CREATE TABLE subscription_revisions (
    -- Where scripts come from, without anything that may hold a credential.
    project_id        text    not null,
    subscription_id   integer not null,  -- the panel's, if it was adopted
    revision          integer not null,
    legacy_created_at text,
    name              text,
    alias             text,
    kind              text,
    url               text,
    branch            text,
    whitelist         text,
    blacklist         text,
    dependences       text,
    extensions        text,
    schedule          text,
    enabled           integer not null,
    spec_json         text    not null,
    audit_key         integer not null,
    removed           integer not null default false,  -- until a later revision brings it back
    adds_tasks        integer,                         -- null leaves these two to the settings
    archives_tasks    integer,
    is_pulled         integer not null default false,  -- the owner's consent to its schedule
    needs_review      integer not null default false,
    is_held           integer not null default false,
    pinned_commit     text, gives_default_schedule integer not null default true,                            -- that was approved, or that it is held at
    constraint held_subscription_names_a_commit check (pinned_commit is not null or not is_held),
    constraint subscription_id_is_unique primary key (project_id, subscription_id, revision),
    constraint subscription_url_has_no_credential check (
        -- No query, and no @ before the first slash of the path.
        url not glob '*[?#]*'
        and instr(replace(url, '://', '') || '/', '/') < instr(replace(url, '://', '') || '/@', '@')
    ),
    constraint subscription_json_is_canonical check (
        spec_json = json_object(
            'alias', alias, 'blacklist', blacklist, 'branch', branch, 'dependences', dependences,
            'enabled', json(iif(enabled, 'true', 'false')), 'extensions', extensions, 'kind', kind,
            'name', name, 'schedule', schedule, 'url', url, 'whitelist', whitelist
        )
    )
) strict, without rowid;

CREATE INDEX subscription_revisions_of_batch on subscription_revisions (audit_key);

CREATE TRIGGER subscription_revisions_guard before insert on subscription_revisions
begin
    select raise(abort, 'subscription_id_is_unique')
    from subscription_revisions
    where project_id = new.project_id and subscription_id = new.subscription_id
      and revision = new.revision;
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and (
            operation = 'task.adopt'
            or revises = 'subscription' and target = cast(new.subscription_id as text)
        )
    );
    select raise(abort, 'adoption_only_creates')
    from open_batch where operation = 'task.adopt' and new.revision <> 1;
    select raise(abort, 'subscription_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from subscription_revisions
        where project_id = new.project_id and subscription_id = new.subscription_id
    );
    select raise(abort, 'change_fits_its_operation')
    from open_batch
    where (new.revision = 1) <> (operation in ('task.adopt', 'subscription.add'))
          and operation <> 'subscription.keep'
       or new.removed <> (operation = 'subscription.remove');
end;

CREATE TRIGGER subscription_revisions_no_update before update on subscription_revisions
begin select raise(abort, 'subscription_revisions_append_only'); end;

CREATE TRIGGER subscription_revisions_are_discarded after delete on subscription_revisions
begin
    select raise(abort, 'discard_leaves_nothing_dangling') from subscription_revisions
    where project_id = old.project_id and subscription_id = old.subscription_id
      and revision > old.revision and audit_key not in (select audit_key from batches_to_discard);
end;

CREATE TRIGGER subscription_revisions_follow_sealed_work after insert on subscription_revisions
begin
    select raise(abort, 'unsealed_batch_is_not_built_upon')
    from subscription_revisions as earlier cross join batches as batch using (audit_key)
    where earlier.project_id = new.project_id and subscription_id = new.subscription_id
      and revision = new.revision - 1 and audit_key <> new.audit_key and not sealed;
end;

CREATE TRIGGER local_sources_need_a_node_admin after insert on subscription_revisions
when new.url like 'file:%' and new.url is not (
    select url from subscription_revisions
    where project_id = new.project_id and subscription_id = new.subscription_id
      and revision = new.revision - 1
)
begin insert into require_a_node_admin values (null); end;

CREATE TRIGGER subscription_revisions_no_delete before delete on subscription_revisions
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'subscription_revisions_append_only'); end;

CREATE TRIGGER subscription_revisions_fit after insert on subscription_revisions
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

CREATE TRIGGER new_pull_schedule_can_run after insert on subscription_revisions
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

CREATE TABLE subscription_tasks (
    -- The script of a subscription that a task stands for.
    task_key        integer not null,
    subscription_id integer not null,
    script          text    not null,
    audit_key       integer not null,
    constraint task_has_one_subscription primary key (task_key),
    constraint key_is_positive check (task_key >= 1),
    constraint script_length_in_range check (length(cast(script as blob)) between 1 and 4096)
) strict;

CREATE TRIGGER subscription_tasks_no_update before update on subscription_tasks
begin select raise(abort, 'subscription_tasks_append_only'); end;

CREATE INDEX subscription_tasks_of_event on subscription_tasks (audit_key);

CREATE TRIGGER subscription_tasks_guard before insert on subscription_tasks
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

CREATE TRIGGER subscription_tasks_no_delete before delete on subscription_tasks
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'subscription_tasks_append_only'); end;

CREATE VIEW check_scopes (scopes) as
select null where false;

CREATE TRIGGER check_scopes_body instead of insert on check_scopes
begin
    -- Each known one is counted once, so a repeated or an unknown word leaves text over.
    select raise(abort, 'scopes_are_known')
    where new.scopes <> '' and length(cast(new.scopes as blob)) + 1 <> (
        select total(length(scope) + 1) from known_scopes
        where instr(',' || new.scopes || ',', ',' || scope || ',')
    );
end;

CREATE TABLE change_sets (
    audit_key          integer not null,
    task_count         integer not null,
    trigger_count      integer not null,
    subscription_count integer not null,
    setting_count      integer not null,
    constraint change_set_is_sealed_once primary key (audit_key),
    constraint change_set_tasks_within_limit check (task_count <= 100000)
) strict;

CREATE TRIGGER change_sets_no_update before update on change_sets
begin select raise(abort, 'change_sets_append_only'); end;

CREATE TRIGGER change_sets_no_delete before delete on change_sets
begin select raise(abort, 'change_sets_append_only'); end;

CREATE TRIGGER change_sets_number_tasks after insert on change_sets
begin
    insert into number_tasks
    select audit_key, project_id from audit_events where audit_key = new.audit_key;
end;

CREATE TRIGGER change_sets_note_followed_rows after insert on change_sets
when (select operation from audit_events where audit_key = new.audit_key) = 'task.follow'
begin
    select raise(abort, 'follow_notes_every_row')
    from task_revisions left join followed_rows as noted using (task_key, revision)
    where audit_key = new.audit_key and noted.is_gone is null;
end;

CREATE TRIGGER change_sets_cancel_retries after insert on change_sets when new.task_count > 0
begin
    update runs set state = 'cancelled', reason = 'task_not_runnable', finished_at_ms = now_ms
    from clock
    where run_id in (
        select run_id from waiting_retries as retry
        where not exists (select 1 from startable_runs where run_id = retry.run_id)
    );
end;

CREATE TRIGGER change_sets_stay_in_their_sandbox before insert on change_sets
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

CREATE TRIGGER change_sets_guard before insert on change_sets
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

CREATE TRIGGER pulls_tell after insert on change_sets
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

CREATE TRIGGER change_sets_carry_out_their_pull before insert on change_sets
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

CREATE TRIGGER change_sets_cancel_pull_retries after insert on change_sets
when new.subscription_count > 0
begin insert into cancel_pull_retries values (null); end;

CREATE TRIGGER change_sets_have_sound_sequels after insert on change_sets
begin insert into check_sequels values (new.audit_key); end;

CREATE TRIGGER scripts_lead_no_chain_out after insert on change_sets
when exists (select 1 from newest_write where subject_id glob 'run/*')
begin
    select raise(abort, 'followers_stay_in_the_sandbox')
    from writing_sandbox cross join relinked_tasks using (audit_key);
    insert into require_own_followers
    select json_group_array(task_key) from writing_sandbox cross join task_revisions using (audit_key)
    where operation not in ('task.disable', 'task.archive');
end;

CREATE TRIGGER change_sets_add_no_twin before insert on change_sets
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

CREATE TRIGGER change_sets_carry_out_their_undo before insert on change_sets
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

CREATE VIEW batches as
select
    audit_key, event_id as mutation_id, operation, project_id, target,
    case batch_kind
        when 'adoption'
            then exists (select 1 from legacy_adoptions where audit_key = event.audit_key)
        when 'env_step' then exists (select 1 from env_steps where audit_key = event.audit_key)
        else exists (select 1 from change_sets where audit_key = event.audit_key)
    end as sealed,
    batch_kind, task_change
from audit_events as event
cross join operations using (operation)
where outcome = 'allowed' and batch_kind is not null;

CREATE VIEW open_batch as
-- The one batch that takes rows, if any. As in current_authority, a newer write ends it.
select audit_key, event_id as mutation_id, operation, project_id, target, batch_kind, task_change
from newest_write as event
where outcome = 'allowed' and not case batch_kind
    when 'adoption' then exists (select 1 from legacy_adoptions where audit_key = event.audit_key)
    when 'env_step' then exists (select 1 from env_steps where audit_key = event.audit_key)
    when 'change_set' then exists (select 1 from change_sets where audit_key = event.audit_key)
    else true
end;

CREATE VIEW task_states as
-- An archived task is a disabled one with the label cronledger/archived, which its digest covers.
select *, labels_json ->> '$."cronledger/archived"' is 'true' as archived from task_revisions;

CREATE VIEW task_transitions as
-- What each change of state makes of each revision. It leaves the rest as it is.
select
    task.*, asked.change,
    case asked.change
        when 'enable' then true
        when 'restore' then coalesce((
            select enabled from task_states
            where task_key = task.task_key and revision <= task.revision and not archived
            order by revision desc limit 1
        ), false)
        else false
    end as next_enabled,
    case
        when asked.change = 'archive' then (
            select json_group_object(key, value) from (
                select key, value
                from json_each(json_set(task.labels_json, '$."cronledger/archived"', 'true'))
                order by key
            )
        )
        when asked.change = 'restore' and task.archived
            then json_remove(task.labels_json, '$."cronledger/archived"')
        else task.labels_json
    end as next_labels_json
from task_states as task
cross join (
    select task_change as change from operations
    where operation in ('task.enable', 'task.disable', 'task.archive', 'task.restore')
) as asked;

CREATE VIEW change_set_contents as
-- What each change set really holds. Its seal and store_faults compare the counts with it.
select
    audit_key, task_count, trigger_count, subscription_count,
    (select count(*) from setting_revisions where audit_key = held.audit_key) as setting_count
from batch_contents as held;

CREATE VIEW begin_change_set (event_id, subject_id, project_id, operation, target) as
-- The target is the id of the one task or subscription, or says how several were chosen.
select null, null, null, null, null where false;

CREATE TRIGGER begin_change_set_body instead of insert on begin_change_set
begin
    select raise(abort, 'operation_opens_a_change_set')
    where not exists (
        select 1 from operations where operation = new.operation and batch_kind = 'change_set'
    );
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
end;

CREATE VIEW put_task (
    task_id, after_revision, name, enabled, labels_json, spec_json, mutation_id, content_digest
) as
-- after_revision is the one that the caller read, or 0 for a new task. A new task has the next
-- key, and its Project's recipe.
select null, null, null, null, null, null, null, null where false;

CREATE TRIGGER put_task_body instead of insert on put_task
begin
    select raise(abort, 'write_is_in_open_batch')
    where not exists (select 1 from open_batch where batch_kind = 'change_set');
    select raise(abort, 'task_id_is_unique')
    from open_batch join tasks using (project_id)
    where task_id = new.task_id and new.after_revision = 0;

    insert into execution_revisions (
        kind, command, args_json, mode, account_variable, account_list, timeout_ms,
        before_hook, after_hook, work_dir, log_name, overlap, spec_json
    )
    select
        spec ->> 'kind', spec ->> 'command', spec -> 'args', spec ->> 'mode',
        spec ->> 'accountVariable', spec ->> 'accountList', spec ->> 'timeoutMs',
        spec ->> 'beforeHook', spec ->> 'afterHook', spec ->> 'workDir', spec ->> 'logName',
        spec ->> 'overlap', spec
    from (select new.spec_json as spec)
    where spec is not (
        select spec_json
        from open_batch
        cross join tasks as head using (project_id)
        cross join task_revisions using (task_key, revision)
        cross join execution_revisions using (execution_key)
        where head.task_id = new.task_id
    );

    insert into task_revisions
    select
        coalesce(head.task_key, (select coalesce(max(task_key), 0) + 1 from tasks)),
        new.after_revision + 1, batch.project_id, new.task_id,
        new.name, new.labels_json, new.enabled,
        (
            -- The one that it had, or else the one just written.
            select min(execution_key) from execution_revisions
            where execution_key
                in (before.execution_key, (select max(execution_key) from execution_revisions))
              and spec_json = new.spec_json
        ),
        coalesce(before.recipe_key, newest.recipe_key),
        new.mutation_id, new.content_digest, batch.audit_key
    from open_batch as batch
    join current_environments as newest using (project_id)
    left join tasks as head on head.project_id = batch.project_id and head.task_id = new.task_id
    left join task_revisions as before using (task_key, revision);
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

CREATE VIEW put_trigger (task_id, trigger_no, enabled, spec_json, mutation_id, content_digest) as
select null, null, null, null, null, null where false;

CREATE TRIGGER put_trigger_body instead of insert on put_trigger
begin
    insert into trigger_revisions
    select
        task_key, new.trigger_no,
        1 + coalesce((
            select revision from triggers
            where task_key = task.task_key and trigger_no = new.trigger_no
        ), 0),
        revision, new.enabled, new.spec_json ->> 'kind', new.spec_json ->> 'expression',
        new.spec_json ->> 'timezone', new.spec_json ->> 'misfirePolicy', new.spec_json,
        new.mutation_id, new.content_digest
    from open_batch join tasks as task using (project_id) where task_id = new.task_id;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

CREATE VIEW tasks_to_change as
-- For each change of state, the next revision of each task that it would make a difference to.
select
    task.change, task.task_key, task.revision + 1 as revision, task.project_id, task.task_id,
    task.name, task.next_labels_json as labels_json, task.next_enabled as enabled,
    task.execution_key, task.recipe_key, execution.spec_json, recipe.recipe_json
from tasks as head
cross join task_transitions as task using (task_key, revision)
cross join execution_revisions as execution using (execution_key)
cross join context_recipes as recipe using (recipe_key)
where (task.next_enabled, task.next_labels_json) <> (task.enabled, task.labels_json);

CREATE VIEW triggers_to_repin as
-- The next revision of each trigger whose task the open batch has revised.
select
    head.task_key, head.trigger_no, head.revision + 1 as revision, task.revision as task_revision,
    pinning.enabled, pinning.kind, pinning.expression, pinning.timezone, pinning.misfire_policy,
    pinning.spec_json, task.project_id, task.task_id
from task_revisions as task
cross join triggers as head using (task_key)
cross join trigger_revisions as pinning
    on pinning.task_key = head.task_key and pinning.trigger_no = head.trigger_no
   and pinning.revision = head.revision
where task.audit_key = (select audit_key from open_batch) and pinning.task_revision < task.revision;

CREATE VIEW seal_change_set (event_id) as
select null where false;

CREATE TRIGGER seal_change_set_body instead of insert on seal_change_set
begin
    insert into change_sets
    select * from change_set_contents
    where audit_key = (select audit_key from open_batch where mutation_id = new.event_id);
    select raise(abort, 'change_set_seals_open_batch') where changes() = 0;
end;

CREATE TABLE task_numbers (
    task_key   integer not null,
    project_id text    not null,
    number     integer not null,
    constraint task_is_numbered_once primary key (task_key),
    constraint task_number_is_unique unique (project_id, number),
    constraint task_number_is_positive check (number >= 1)
) strict;

CREATE TRIGGER task_numbers_guard before insert on task_numbers
begin
    select raise(abort, 'task_is_numbered_once') from task_numbers where task_key = new.task_key;
    select raise(abort, 'task_number_is_unique')
    from task_numbers where project_id = new.project_id and number = new.number;
    -- A seal numbers all its tasks, so this leaves none for anyone else to number.
    select raise(abort, 'numbered_task_exists')
    where not exists (
        select 1 from task_revisions as task
        where task_key = new.task_key and revision = 1 and project_id = new.project_id and (
            exists (select 1 from legacy_adoptions where audit_key = task.audit_key)
            or exists (select 1 from change_sets where audit_key = task.audit_key)
        )
    );
end;

CREATE TRIGGER task_numbers_no_update before update on task_numbers
begin select raise(abort, 'task_numbers_append_only'); end;

CREATE TRIGGER task_numbers_no_delete before delete on task_numbers
begin select raise(abort, 'task_numbers_append_only'); end;

CREATE VIEW last_task_numbers as
-- A row that was left in the panel keeps its id free, for a later batch. The panel's ids end at
-- 2^53, as JavaScript's integers do.
select project_id, max(
    coalesce((select max(number) from task_numbers where project_id = project.project_id), 0),
    coalesce((
        select max(last_legacy_id) from legacy_adoptions
        where project_id = project.project_id and last_legacy_id < 9007199254740992
    ), 0)
) as last_number
from projects as project;

CREATE VIEW number_tasks (audit_key, project_id) as
-- For the seals. An adopted task keeps the panel's id wherever that is free.
select null, null where false;

CREATE TRIGGER number_tasks_body instead of insert on number_tasks
begin
    insert into task_numbers
    select task_key, new.project_id, legacy_id
    from legacy_adoption_tasks
    where audit_key = new.audit_key and legacy_id < 9007199254740992 and not exists (
        select 1 from task_numbers where project_id = new.project_id and number = legacy_id
    );
    insert into task_numbers
    select
        task_key, new.project_id,
        (select last_number from last_task_numbers where project_id = new.project_id)
            + row_number() over (order by task_key)
    from task_revisions as task
    where audit_key = new.audit_key and revision = 1
      and not exists (select 1 from task_numbers where task_key = task.task_key);
end;

CREATE TABLE clock_mark (
    -- One row: the latest time at which a schedule was settled or planned.
    latest_ms     integer not null,
    stepped_at_ms integer  -- when a node last saw the clock jump, either way
) strict;

CREATE TRIGGER clock_mark_guard before update on clock_mark
begin
    select raise(abort, 'time_is_the_databases') from clock where new.latest_ms <> now_ms;
    select raise(abort, 'clock_mark_is_kept')
    where new.latest_ms < old.latest_ms and not exists (select 1 from clock_correction);
end;

CREATE TRIGGER clock_mark_no_insert before insert on clock_mark
begin select raise(abort, 'clock_mark_is_kept'); end;

CREATE TRIGGER clock_mark_no_delete before delete on clock_mark
begin select raise(abort, 'clock_mark_is_kept'); end;

CREATE TRIGGER clock_mark_forgets_misses after update of latest_ms on clock_mark
when new.latest_ms < old.latest_ms
begin
    delete from missed_tasks where due_at_ms > new.latest_ms;
    update missed_tasks set noted_at_ms = new.latest_ms where noted_at_ms > new.latest_ms;
end;

CREATE TABLE app_revisions (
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

CREATE TRIGGER app_revisions_guard before insert on app_revisions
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

CREATE TRIGGER app_revisions_no_update before update on app_revisions
begin select raise(abort, 'app_revisions_append_only'); end;

CREATE TRIGGER app_revisions_no_delete before delete on app_revisions
begin select raise(abort, 'app_revisions_append_only'); end;

CREATE INDEX app_revisions_of_event on app_revisions (audit_key);

CREATE TRIGGER new_app_secrets_unlock after insert on app_revisions
begin delete from login_failures where kind = 'app' and login = new.client_id; end;

CREATE TRIGGER app_changes_end_runs after insert on app_revisions when new.revision > 1
begin insert into end_revoked_runs values (null); end;

CREATE VIEW current_apps as
select 'app/' || project_id || '/' || name as subject_id, app.*
from app_revisions as app
where secret_digest is not null and revision = (
    select max(revision) from app_revisions where project_id = app.project_id and name = app.name
);

CREATE TABLE password_revisions (
    -- The caller stretches a password, and the result is the user's secret.
    subject_id    text    not null,
    revision      integer not null,
    stretching    text    not null,  -- the function, its costs and the salt
    secret_digest blob    not null,
    audit_key     integer not null,
    second_factor blob, from_session integer not null default 0,              -- a TOTP key, encrypted under the stretched password
    constraint password_revisions_are_consecutive primary key (subject_id, revision),
    constraint credential_digest_is_sha256 check (length(secret_digest) = 32)
) strict, without rowid;

CREATE TRIGGER password_revisions_no_update before update on password_revisions
begin select raise(abort, 'password_revisions_append_only'); end;

CREATE TRIGGER password_revisions_no_delete before delete on password_revisions
begin select raise(abort, 'password_revisions_append_only'); end;

CREATE TRIGGER new_passwords_unlock after insert on password_revisions
begin delete from login_failures where kind = 'user' and login = new.subject_id; end;

CREATE TRIGGER password_revisions_guard before insert on password_revisions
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

CREATE TABLE tokens (
    -- Deleting one revokes it.
    token_digest  blob    not null,
    subject_id    text    not null,
    revision      integer not null,  -- of the holder's secret: a new secret ends the token
    issued_at_ms  integer not null,
    expires_at_ms integer,           -- null for a run's, which ends with the run
    constraint token_is_unique primary key (token_digest),
    constraint credential_digest_is_sha256 check (length(token_digest) = 32)
) strict, without rowid;

CREATE TRIGGER tokens_guard before insert on tokens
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

CREATE TRIGGER tokens_no_update before update on tokens
begin select raise(abort, 'token_is_never_changed'); end;

CREATE TRIGGER tokens_take_their_reads after delete on tokens
begin delete from token_reads where token_digest = old.token_digest; end;

CREATE TRIGGER tokens_take_their_sessions after delete on tokens
begin delete from sessions where token_digest = old.token_digest; end;

CREATE TRIGGER setup_links_guard before insert on tokens when new.revision = 0
begin
    select raise(abort, 'setup_link_is_the_only_one') from tokens where revision = 0;
end;

CREATE VIEW live_tokens as
select token.token_digest, holder.kind, subject_id, holder.project_id, token.expires_at_ms
from tokens as token
join token_holders as holder using (subject_id, revision)
where token.expires_at_ms is null or token.expires_at_ms > (select now_ms from clock);

CREATE TABLE token_reads (
    -- The newest version of the Envs that a token has been audited for reading.
    token_digest blob    not null,
    project_id   text    not null,
    position     integer not null,
    audit_key    integer not null,
    constraint token_read_is_unique primary key (token_digest, project_id)
) strict, without rowid;

CREATE TRIGGER token_reads_guard before insert on token_reads
begin
    select raise(abort, 'token_read_is_audited')
    where not exists (
        select 1 from audit_events join tokens using (subject_id)
        where audit_key = new.audit_key and token_digest = new.token_digest
          and project_id = new.project_id and operation = 'env.read' and outcome = 'allowed'
          and target = 'position ' || new.position
    );
end;

CREATE TRIGGER token_reads_no_update before update on token_reads
begin select raise(abort, 'token_read_is_audited'); end;

CREATE TABLE login_failures (
    -- Of the last ten minutes, and only of logins that exist: anything else may be a mistyped secret.
    kind         text    not null,
    login        text    not null,
    address      text    not null,
    failed_at_ms integer not null,
    constraint address_length_in_range check (length(cast(address as blob)) <= 64)
) strict;

CREATE INDEX failures_of_login on login_failures (kind, login, address);

CREATE TRIGGER lock_outs_are_audited after insert on login_failures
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

CREATE TRIGGER locked_logins_tell after insert on login_failures
begin
    -- No attempt is counted while it is locked. A user belongs to no Project, so all are told.
    insert into queue_facts
    select
        project_id, 'login_locked', subject_id || ' from ' || address,
        json_object('login', subject_id, 'address', address)
    from locked_logins join token_holders using (kind, login)
    where kind = new.kind and login = new.login and address = new.address;
end;

CREATE VIEW locked_logins as
-- One address cannot lock a login for the others.
select kind, login, address
from login_failures, clock where failed_at_ms between now_ms - 600000 and now_ms
group by kind, login, address having count(*) >= 10;

CREATE VIEW put_app (
    event_id, subject_id, project_id, operation, name, client_id, secret_digest, scopes, token_days
) as
-- The operation is app.add, app.reset or app.remove. What is null stays as it is, but the secret.
select null, null, null, null, null, null, null, null, null where false;

CREATE TRIGGER put_app_body instead of insert on put_app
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

CREATE VIEW forget_dead_tokens (unused) as
select null where false;

CREATE TRIGGER forget_dead_tokens_body instead of insert on forget_dead_tokens
begin
    -- Not that of a run whose lease has lapsed, since its node may yet renew it.
    delete from tokens
    where token_digest not in (select token_digest from live_tokens)
      and subject_id not in (select subject_id from run_subjects);
end;

CREATE VIEW issue_token (kind, login, secret_digest, token_digest, address, expires_by_ms) as
-- For an app's client id or a user's name. A wrong secret gives no token and no error, so that the
-- failure is kept. To ask again for a token that is alive writes nothing.
select null, null, null, null, null, null where false;

CREATE TRIGGER issue_token_body instead of insert on issue_token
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

CREATE VIEW note_token_read (event_id, token_digest, project_id, at_position) as
-- Audits a token's first reading of a version of the Envs.
select null, null, null, null where false;

CREATE TRIGGER note_token_read_body instead of insert on note_token_read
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

CREATE VIEW app_overview as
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

CREATE VIEW current_tasks as
select
    task.*, exists (select 1 from held_tasks where task_key = task.task_key) as held,
    (select subscription_id from task_subscriptions where task_key = task.task_key)
        as subscription_id,
    (select number from task_numbers where task_key = task.task_key) as number,
    (select archived from task_states where task_key = task.task_key and revision = task.revision)
        as archived
from tasks join task_history as task using (task_key, project_id, task_id, revision);

CREATE VIEW task_handles as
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

CREATE VIEW run_overview as
select run.*, task.project_id, task.task_id, head.name as task_name, handle as task_handle
from runs as run
cross join tasks as task using (task_key)
cross join task_revisions as head on head.task_key = task.task_key and head.revision = task.revision
cross join task_handles using (task_key);

CREATE VIEW live_run_counts as
select project_id, task_key, state, count(*) as count
from runs indexed by live_runs cross join tasks using (task_key)
where finished_at_ms is null
group by project_id, task_key, state;

CREATE VIEW current_subscriptions as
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

CREATE TABLE library_revisions (
    project_id text    not null,
    kind       text    not null,
    name       text    not null,  -- as its installer takes it, perhaps with a version
    revision   integer not null,
    is_listed  integer not null,
    audit_key  integer not null,
    constraint library_revisions_are_consecutive primary key (project_id, kind, name, revision),
    constraint library_kind_is_known check (kind in ('node', 'python', 'system')),
    constraint library_name_is_one_word
        check (name not glob '*[^!-~]*' and length(cast(name as blob)) = length(name)),
    constraint library_name_is_no_option check (name not glob '-*'),
    constraint library_name_length_in_range check (length(cast(name as blob)) between 1 and 512)
) strict, without rowid;

CREATE TRIGGER library_revisions_guard before insert on library_revisions
begin
    -- A query may be a token, and git@ is no secret. Each part but the first begins with a host.
    select raise(abort, 'library_name_has_no_credentials')
    from json_each(
        '[' || replace(json_quote(replace(new.name, '://git@', '://')), '://', '","') || ']'
    ) as part
    where part.key > 0 and (
        instr(part.value, '?') or instr(part.value, '@') between 1 and instr(part.value || '/', '/')
    );
    select raise(abort, 'library_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from library_revisions
        where project_id = new.project_id and kind = new.kind and name = new.name
    );
    select raise(abort, 'library_is_authorized')
    where not exists (
        select 1 from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'library'
    );
    select raise(abort, 'change_fits_its_operation')
    from current_authority where new.is_listed <> (operation = 'library.add');
    -- Adding and removing take turns, so the odd revisions are those that list it.
    select raise(abort, 'library_is_unique') where new.is_listed and new.revision % 2 = 0;
    select raise(abort, 'library_is_listed') where not new.is_listed and new.revision % 2 = 1;
end;

CREATE TRIGGER library_revisions_no_update before update on library_revisions
begin select raise(abort, 'library_revisions_append_only'); end;

CREATE TRIGGER library_revisions_no_delete before delete on library_revisions
begin select raise(abort, 'library_revisions_append_only'); end;

CREATE INDEX library_revisions_of_event on library_revisions (audit_key);

CREATE TRIGGER library_is_listed_once after insert on library_revisions when new.is_listed
begin
    select raise(abort, 'library_is_listed_once') from library_entries
    where project_id = new.project_id and kind = new.kind
    group by package having count(*) > 1 and max(name = new.name);
end;

CREATE VIEW library_history as
select
    project_id, kind, name, revision, is_listed, event_id,
    subject_id as created_by, occurred_at_ms as created_at_ms
from library_revisions join audit_events using (audit_key, project_id);

CREATE VIEW current_secrets as
select * from secret_history as secret
where secret_ref is not null and revision = (
    select max(revision) from secret_revisions
    where project_id = secret.project_id and kind = secret.kind and name = secret.name
);

CREATE TABLE followed_rows (
    task_key           integer not null,
    revision           integer not null,
    source_digest      blob,              -- null if the row is gone, or was taken only in part
    field_digests_json text    not null,  -- of each field by its name, so it holds no command
    is_gone            integer not null,
    constraint row_is_followed_once primary key (task_key, revision),
    constraint followed_digest_is_sha256 check (length(source_digest) = 32),
    constraint field_digests_are_an_object
        check (json_valid(field_digests_json) and field_digests_json glob '{*')
) strict, without rowid;

CREATE TRIGGER followed_rows_guard before insert on followed_rows
begin
    select raise(abort, 'row_is_followed_once')
    from followed_rows where task_key = new.task_key and revision = new.revision;
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from task_revisions cross join open_batch using (audit_key)
        where task_key = new.task_key and revision = new.revision and operation = 'task.follow'
    );
    select raise(abort, 'followed_task_was_adopted')
    where not exists (select 1 from legacy_adoption_tasks where task_key = new.task_key);
    select raise(abort, 'only_a_lost_row_archives')
    from task_states
    where task_key = new.task_key and revision = new.revision and archived <> new.is_gone;
end;

CREATE TRIGGER followed_rows_no_update before update on followed_rows
begin select raise(abort, 'followed_rows_append_only'); end;

CREATE TRIGGER followed_rows_no_delete before delete on followed_rows
when exists (select 1 from task_revisions where task_key = old.task_key and revision = old.revision)
begin select raise(abort, 'followed_rows_append_only'); end;

CREATE VIEW follow_row (task_id, source_digest, field_digests_json, is_gone) as
select null, null, null, null where false;

CREATE TRIGGER follow_row_body instead of insert on follow_row
begin
    insert into followed_rows
    select task_key, revision, new.source_digest, new.field_digests_json, new.is_gone
    from open_batch join tasks using (project_id) where task_id = new.task_id;
    select raise(abort, 'write_is_in_open_batch') where changes() = 0;
end;

CREATE VIEW known_rows as
-- Each adopted row as it was last followed. Until then, its fields are its task's first revision.
select
    origin.task_key, origin.project_id, origin.task_id, origin.legacy_id, origin.legacy_created_at,
    iif(
        noted.task_key is null, origin.source_digest, nullif(lower(hex(noted.source_digest)), '')
    ) as source_digest,
    noted.field_digests_json, coalesce(noted.is_gone, false) as is_gone,
    (
        select archived from tasks cross join task_states using (task_key, revision)
        where task_key = origin.task_key
    ) as archived
from task_provenance as origin
left join followed_rows as noted on noted.task_key = origin.task_key and noted.revision = (
    select max(revision)
    from followed_rows cross join task_revisions as task using (task_key, revision)
    where task_key = origin.task_key
      and (select sealed from batches where audit_key = task.audit_key)
);

CREATE VIEW adopted_definitions as
-- The revisions of adopted tasks. triggers_json is as put_task's query takes it.
select
    task_key, revision, name, enabled, labels_json, spec_json,
    (
        select json_group_array(json_array(json(iif(enabled, 'true', 'false')), spec_json))
        from (
            select enabled, spec_json from trigger_revisions
            where task_key = task.task_key and task_revision = task.revision order by trigger_no
        )
    ) as triggers_json
from task_history as task
where exists (select 1 from legacy_adoption_tasks where task_key = task.task_key);

CREATE TABLE destroyed_secrets (
    -- A row here takes the envelope away. The version keeps its place in `environments`.
    secret_ref text    not null,
    project_id text    not null,
    audit_key  integer not null,
    constraint secret_is_destroyed_once primary key (secret_ref)
) strict, without rowid;

CREATE TRIGGER destroyed_secrets_no_update before update on destroyed_secrets
begin select raise(abort, 'destroyed_secrets_append_only'); end;

CREATE TRIGGER destroyed_secrets_no_delete before delete on destroyed_secrets
begin select raise(abort, 'destroyed_secrets_append_only'); end;

CREATE INDEX destroyed_secrets_of_event on destroyed_secrets (audit_key);

CREATE TRIGGER destroyed_secrets_guard before insert on destroyed_secrets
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

CREATE TRIGGER destroyed_secrets_take_envelope after insert on destroyed_secrets
begin
    delete from secret_envelopes
    where secret_ref in (
        new.secret_ref, (select copy_ref from whole_copies where secret_ref = new.secret_ref)
    );
end;

CREATE VIEW channels as
select project_id, name as channel, secret_ref from current_secrets where kind = 'channel';

CREATE VIEW outbox_limits (lease_ms, most_attempts, first_pause_ms, kept_ms) as
values (60000, 7, 15000, 30 * 86400000);

CREATE TABLE alerts (
    -- What has been told and is not yet over. It outlives the runs, which may be pruned.
    topic      text not null,  -- task, queue_stalled or disk_nearly_full
    project_id text not null,
    subject    text not null,  -- the task's id, or the machine of the disk
    constraint alert_is_raised_once primary key (topic, project_id, subject)
) strict, without rowid;

CREATE TRIGGER alerts_guard before insert on alerts
begin
    select raise(abort, 'alert_is_raised_once')
    from alerts where topic = new.topic and project_id = new.project_id and subject = new.subject;
end;

CREATE TRIGGER alerts_tell after insert on alerts
when new.topic in ('queue_stalled', 'disk_nearly_full')
begin insert into queue_notice values (new.project_id, new.topic, nullif(new.subject, '')); end;

CREATE VIEW stalled_projects as
select distinct project_id
from runs indexed by live_runs cross join tasks using (task_key)
where finished_at_ms is null and state = 'queued'
  and coalesce(delayed_until_ms, admitted_at_ms) < (select now_ms - 30000 from clock);

CREATE VIEW notification_facts as
select
    notification.*, task.name as task_name,
    (select handle from task_handles where task_key = notification.task_key) as task
from notifications as notification
left join tasks as head on head.task_key = notification.task_key
left join task_revisions as task on task.task_key = head.task_key and task.revision = head.revision;

CREATE VIEW subscription_heads as
select * from subscription_history as subscription
where not removed and revision = (
    select max(revision) from subscription_history
    where project_id = subscription.project_id and subscription_id = subscription.subscription_id
);

CREATE TABLE pulls (
    project_id      text    not null,
    subscription_id integer not null,
    pull_no         integer not null,
    commit_id       text    not null,
    folder          text    not null,  -- among the scripts. Empty for a single file.
    content_digest  blob    not null,  -- of the commit, the files, the scripts and the switches
    script_count    integer not null,
    audit_key       integer not null,
    constraint pulls_are_consecutive primary key (project_id, subscription_id, pull_no),
    constraint commit_id_is_sha1
        check (length(cast(commit_id as blob)) = 40 and commit_id not glob '*[^0-9a-f]*'),
    constraint pull_scripts_within_limit check (script_count between 0 and 20000)
) strict, without rowid;

CREATE INDEX pulls_of_batch on pulls (audit_key);

CREATE TRIGGER pulls_guard before insert on pulls
begin
    select raise(abort, 'pulls_are_consecutive')
    where exists (select 1 from pulls where audit_key = new.audit_key) or new.pull_no <> (
        select count(*) + 1 from pulls
        where project_id = new.project_id and subscription_id = new.subscription_id
    );
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('subscription.pull', 'subscription.refresh')
          and target = cast(new.subscription_id as text)
    );
    select case
        when new.content_digest = last.content_digest then raise(abort, 'pull_brings_news')
        when is_held and new.commit_id <> pinned_commit or needs_review
            and new.commit_id not in (coalesce(pinned_commit, ''), coalesce(last.commit_id, ''))
            then raise(abort, 'commit_is_approved')
        -- Before the first pull, the adopted tasks tell how many there were.
        when new.script_count = 0 and coalesce(last.script_count, (
            select count(*) from task_scripts
            where project_id = new.project_id and subscription_id = new.subscription_id
              and not archived
        )) > 1 then raise(abort, 'pull_finds_scripts')
    end
    from subscription_heads left join last_pulls as last using (project_id, subscription_id)
    where project_id = new.project_id and subscription_id = new.subscription_id;
end;

CREATE TRIGGER pulls_no_update before update on pulls
begin select raise(abort, 'pulls_append_only'); end;

CREATE TRIGGER pulls_are_discarded before delete on pulls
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

CREATE TRIGGER pulls_follow_sealed_work after insert on pulls
begin
    select raise(abort, 'unsealed_batch_is_not_built_upon')
    from pulls as earlier cross join batches as batch using (audit_key)
    where earlier.project_id = new.project_id and subscription_id = new.subscription_id
      and pull_no = new.pull_no - 1 and audit_key <> new.audit_key and not sealed;
end;

CREATE TRIGGER pulls_no_delete before delete on pulls
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'pulls_append_only'); end;

CREATE VIEW last_pulls as
select * from pull_history as pull
where pull_no = (
    select max(pull_no) from pull_history
    where project_id = pull.project_id and subscription_id = pull.subscription_id
);

CREATE VIEW open_pull as
select pull.*, operation from open_batch join pulls as pull using (audit_key);

CREATE TABLE subscription_scripts (
    -- Every script that a pull has found, as its header was last read.
    project_id      text    not null,
    subscription_id integer not null,
    script          text    not null,  -- its path among the scripts
    task_id         text    not null,  -- for its task, should it need one
    name            text    not null,
    schedule        text,              -- null if it cannot be read
    last_pull_no    integer not null, is_default integer not null default false,
    constraint script_is_listed_once primary key (project_id, subscription_id, script)
) strict, without rowid;

CREATE TRIGGER subscription_scripts_guard before insert on subscription_scripts
begin
    select raise(abort, 'write_is_in_open_batch')
    where (new.project_id, new.subscription_id, new.last_pull_no)
        not in (select project_id, subscription_id, pull_no from open_pull);
end;

CREATE TRIGGER subscription_scripts_no_delete before delete on subscription_scripts
begin select raise(abort, 'scripts_are_kept'); end;

CREATE TRIGGER subscription_scripts_update_guard before update on subscription_scripts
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

CREATE TABLE pulled_files (
    -- Every content that a pull has put at a path. Any other that is found there is the owner's.
    project_id      text    not null,
    subscription_id integer not null,
    path            text    not null,
    digest          text    not null, audit_key integer not null default 0,  -- git's, of the blob
    constraint file_is_listed_once primary key (project_id, subscription_id, path, digest)
) strict, without rowid;

CREATE TRIGGER pulled_files_no_update before update on pulled_files
begin select raise(abort, 'pulled_files_append_only'); end;

CREATE TRIGGER pulled_files_no_delete before delete on pulled_files
begin select raise(abort, 'pulled_files_append_only'); end;

CREATE INDEX pulled_files_of_event on pulled_files (audit_key);

CREATE TRIGGER pulled_files_guard before insert on pulled_files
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

CREATE VIEW attempt_history as
select * from pull_attempts;

CREATE VIEW script_history as
select * from subscription_scripts;

CREATE VIEW pulled_file_history as
select * from pulled_files;

CREATE VIEW pull_change_history as
select project_id, subscription_id, pull_no, task_id, change, script
from pulls cross join pull_changes using (audit_key)
where audit_key in (select audit_key from change_sets);

CREATE VIEW removed_subscriptions as
select
    project_id, subscription_id, revision, legacy_created_at, alias, kind, url, branch,
    exists (
        select 1 from current_secrets
        where project_id = gone.project_id and kind = 'source'
          and name = cast(gone.subscription_id as text)
    ) as has_secret
from subscription_history as gone
where removed and revision = (
    select max(revision) from subscription_history
    where project_id = gone.project_id and subscription_id = gone.subscription_id
);

CREATE VIEW subscription_members as
select project_id, subscription_id, task_key, archived
from task_scripts where subscription_id is not null;

CREATE VIEW current_passwords as
select subject_id, stretching, second_factor from password_revisions as password
where revision
    = (select max(revision) from password_revisions where subject_id = password.subject_id);

CREATE TABLE used_codes (
    -- The half-minute of each user's last one-time code.
    subject_id text    not null,
    step       integer not null,
    constraint code_is_used_once primary key (subject_id)
) strict, without rowid;

CREATE TRIGGER used_codes_guard before insert on used_codes
begin
    select raise(abort, 'code_is_used_once')
    from used_codes, clock
    -- One from a clock that was far ahead must not lock the user out.
    where subject_id = new.subject_id and step between new.step and now_ms / 30000 + 1;
end;

CREATE TRIGGER used_codes_no_update before update on used_codes
begin select raise(abort, 'code_is_used_once'); end;

CREATE TRIGGER used_codes_no_delete before delete on used_codes
begin select raise(abort, 'code_is_used_once'); end;

CREATE TABLE sessions (
    -- Where a user's token went, so that the user can tell them apart.
    token_digest blob not null,
    address      text not null,
    browser      text not null,
    constraint session_is_opened_once primary key (token_digest),
    constraint session_texts_are_short
        check (length(cast(address as blob)) <= 64 and length(cast(browser as blob)) <= 200)
) strict, without rowid;

CREATE TRIGGER sessions_guard before insert on sessions
begin
    select raise(abort, 'session_is_opened_once')
    from sessions where token_digest = new.token_digest;
    select raise(abort, 'session_is_a_users')
    where not exists (
        select 1 from live_tokens where token_digest = new.token_digest and kind = 'user'
    );
end;

CREATE TRIGGER sessions_no_update before update on sessions
begin select raise(abort, 'session_is_opened_once'); end;

CREATE VIEW open_session (token_digest, address, browser, code_step) as
-- The caller has checked the one-time code, and names the half-minute that it was for.
select null, null, null, null where false;

CREATE TRIGGER open_session_body instead of insert on open_session
begin
    insert into sessions values (new.token_digest, new.address, new.browser);
    select raise(abort, 'second_factor_is_shown')
    from tokens join current_passwords using (subject_id), clock
    where token_digest = new.token_digest and second_factor is not null
      and abs(new.code_step - now_ms / 30000) <= 1 is not true;
    insert or replace into used_codes
    select subject_id, new.code_step from tokens
    where token_digest = new.token_digest and new.code_step is not null;
end;

CREATE VIEW live_sessions as
select subject_id, token_digest, address, browser, issued_at_ms, token.expires_at_ms
from live_tokens as token
join sessions using (token_digest)
join tokens using (token_digest, subject_id);

CREATE VIEW begin_export (event_id, subject_id, project_id) as
select null, null, null where false;

CREATE TRIGGER begin_export_body instead of insert on begin_export
begin
    insert into record_decision
    values (new.event_id, 'project.export', new.project_id, new.subject_id, null);
end;

CREATE VIEW begin_backup (event_id, subject_id) as
select null, null where false;

CREATE TRIGGER begin_backup_body instead of insert on begin_backup
begin
    insert into record_decision values (new.event_id, 'store.backup', null, new.subject_id, null);
    insert into backups (audit_key, state, started_at_ms)
    select audit_key, 'running', occurred_at_ms from audit_events
    where event_id = new.event_id and outcome = 'allowed';
end;

CREATE VIEW tasks_to_export as
-- Every task, archived or not, with its triggers' specs and the panel's row that it came from.
select
    task.project_id, number, name, enabled, archived, labels_json, spec_json,
    (select subscription_id from task_subscriptions where task_key = task.task_key)
        as subscription_id,
    (
        select json_group_array(spec_json || '')  -- as texts, and not as nested JSON
        from (
            select spec_json
            from triggers cross join trigger_revisions using (task_key, trigger_no, revision)
            where task_key = task.task_key and enabled order by trigger_no
        )
    ) as triggers_json,
    origin.legacy_id, origin.legacy_created_at,
    (
        select occurred_at_ms from task_revisions join audit_events using (audit_key)
        where task_key = task.task_key and revision = 1
    ) as added_at_ms,
    (select occurred_at_ms from audit_events where audit_key = task.audit_key) as revised_at_ms
from task_numbers
cross join tasks as head using (task_key, project_id)
cross join task_states as task on task.task_key = head.task_key and task.revision = head.revision
cross join execution_revisions using (execution_key)
left join legacy_adoption_tasks as origin on origin.task_key = task.task_key
where (select sealed from batches where audit_key = task.audit_key);

CREATE TABLE grant_revisions (
    project_id  text    not null,
    holder      text    not null,  -- a sandbox, or app/CLIENT_ID
    kind        text    not null,
    item        text    not null,  -- a variable's digest, or a path. Empty for trust.
    revision    integer not null,
    is_granted  integer not null,
    sealed_name text,              -- of a variable, or a pattern such as Ray_*
    audit_key   integer not null,
    constraint grant_revisions_are_consecutive
        primary key (project_id, holder, kind, item, revision),
    constraint grant_fits_its_holder check (
        case
            when holder glob 'subscription/[0-9]*'
                then kind in ('variable', 'read', 'write', 'trust')
            when holder glob 'task/[0-9]*' then kind in ('variable', 'read', 'write')
            when holder = 'project' then kind in ('read', 'write', 'trust')
            else holder glob 'app/?*' and kind = 'variable'
        end
    ),
    constraint grant_holds_no_name check (
        kind <> 'variable' and sealed_name is null or kind = 'variable' and length(item) = 64
        and coalesce(length(sealed_name) > 56 and item || sealed_name not glob '*[^0-9a-f]*', false)
    ),
    constraint granted_path_is_absolute check (
        kind = 'variable' or iif(kind = 'trust', item = '', item glob '/?*' and length(item) < 4096)
    )
) strict, without rowid;

CREATE INDEX grant_revisions_of_event on grant_revisions (audit_key);

CREATE TRIGGER grant_revisions_guard before insert on grant_revisions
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

CREATE TRIGGER grant_revisions_no_update before update on grant_revisions
begin select raise(abort, 'grant_revisions_append_only'); end;

CREATE TRIGGER grant_revisions_no_delete before delete on grant_revisions
begin select raise(abort, 'grant_revisions_append_only'); end;

CREATE TABLE variable_asks (
    project_id  text    not null,
    asker       text    not null,  -- a sandbox, or task/NUMBER for a task that is in none
    item        text    not null,
    is_withheld integer not null,
    sealed_name text    not null,
    asked_at_ms integer not null,
    constraint ask_is_noted_once primary key (project_id, asker, item, is_withheld),
    constraint grant_holds_no_name check (
        length(item) = 64 and length(sealed_name) > 56
        and item || sealed_name not glob '*[^0-9a-f]*'
    )
) strict, without rowid;

CREATE TRIGGER variable_asks_guard before insert on variable_asks
begin
    select raise(abort, 'ask_is_noted_once') from variable_asks
    where (project_id, asker, item, is_withheld)
        = (new.project_id, new.asker, new.item, new.is_withheld);
end;

CREATE TRIGGER variable_asks_no_update before update on variable_asks
begin select raise(abort, 'variable_asks_append_only'); end;

CREATE TRIGGER variable_asks_no_delete before delete on variable_asks
begin select raise(abort, 'variable_asks_append_only'); end;

CREATE TABLE secret_revisions (
    project_id text    not null,
    kind       text    not null,
    name       text    not null,
    revision   integer not null,
    secret_ref text,              -- null once it is removed
    audit_key  integer not null,
    constraint secret_revisions_are_consecutive primary key (project_id, kind, name, revision),
    constraint secret_name_is_known check (
        kind in ('channel', 'source', 'retirement', 'setting') or kind = 'grant' and name = 'key'
        or kind = 'hook' and name in (
            'config.sh', 'task_before.sh', 'task_before.js', 'task_before.py', 'task_after.sh',
            'extra.sh'
        )
    ),
    constraint channel_name_is_well_formed check (
        kind <> 'channel' or name glob '[a-z0-9]*' and name not glob '*[^a-z0-9._-]*'
        and length(cast(name as blob)) = length(name) and length(name) <= 63
    )
) strict, without rowid;

CREATE INDEX secret_revisions_of_event on secret_revisions (audit_key);

CREATE TRIGGER secret_revisions_guard before insert on secret_revisions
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

CREATE TRIGGER secret_revisions_no_update before update on secret_revisions
begin select raise(abort, 'secret_revisions_append_only'); end;

CREATE TRIGGER secret_revisions_no_delete before delete on secret_revisions
begin select raise(abort, 'secret_revisions_append_only'); end;

CREATE TRIGGER secret_revisions_end_channel after insert on secret_revisions
when new.kind = 'channel' and new.secret_ref is null
begin
    update notifications
    set state = 'given_up', claim = null, error = 'channel_removed', due_at_ms = now_ms + kept_ms,
        title = null, content = null, sent_parts = null
    from clock, outbox_limits
    where project_id = new.project_id and channel = new.name and state = 'queued';
end;

CREATE TRIGGER grant_key_guard before insert on secret_revisions
when new.kind = 'grant' and new.revision > 1
begin
    select raise(abort, 'grant_key_is_kept') from current_authority where operation <> 'env.rotate';
end;

CREATE TRIGGER setting_secrets_guard before insert on secret_revisions
when new.kind = 'setting'
begin
    select raise(abort, 'setting_secret_is_written_once')
    from current_authority
    where operation <> 'env.rotate' and not (new.revision = 1 and exists (
        select 1 from open_batch as batch, code_settings as setting
        where batch.operation = 'setting.set' and new.name = setting.name || '/' || batch.audit_key
    ));
end;

CREATE TABLE setting_revisions (
    project_id  text    not null,
    name        text    not null,
    revision    integer not null,
    value       text,              -- null goes back to the default
    audit_key   integer not null,
    secret_name text,              -- of its login or key, in secret_revisions
    constraint setting_revisions_are_consecutive primary key (project_id, name, revision),
    constraint setting_length_in_range check (
        length(cast(value as blob)) <= case name when 'fail-on' then 4000 else 1024 end
    )
) strict, without rowid;

CREATE INDEX setting_revisions_of_batch on setting_revisions (audit_key);

CREATE TRIGGER setting_revisions_are_discarded after delete on setting_revisions
begin
    select raise(abort, 'discard_leaves_nothing_dangling') from setting_revisions
    where project_id = old.project_id and name = old.name and revision > old.revision
      and audit_key not in (select audit_key from batches_to_discard);
end;

CREATE TRIGGER setting_revisions_follow_sealed_work after insert on setting_revisions
begin
    select raise(abort, 'unsealed_batch_is_not_built_upon')
    from setting_revisions as earlier cross join batches as batch using (audit_key)
    where earlier.project_id = new.project_id and name = new.name
      and revision = new.revision - 1 and audit_key <> new.audit_key and not sealed;
end;

CREATE TRIGGER setting_revisions_check_pattern before insert on setting_revisions
when new.name in (select name from known_settings where kind = 'pattern')
begin insert into check_pattern values (new.value); end;

CREATE TRIGGER setting_revisions_guard before insert on setting_revisions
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

CREATE TRIGGER setting_revisions_no_update before update on setting_revisions
begin select raise(abort, 'setting_revisions_append_only'); end;

CREATE TRIGGER setting_revisions_no_delete before delete on setting_revisions
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'setting_revisions_append_only'); end;

CREATE TRIGGER setting_revisions_begin_the_count after insert on setting_revisions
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

CREATE TRIGGER new_setting_can_run after insert on setting_revisions
when (select kind from known_settings where name = new.name) = 'schedule' and not exists (
    select 1 from setting_revisions
    where project_id = new.project_id and name = new.name and value = new.value
      and revision < new.revision
)
begin
    insert into check_cron values (new.value);
end;

CREATE TABLE environment_bases (
    -- The version at `position` stores only how it differs from the one at `base_position`.
    project_id    text    not null,
    position      integer not null,
    base_position integer not null,
    depth         integer not null,  -- how many such steps lead to a version that is stored whole
    constraint version_has_one_base primary key (project_id, position),
    constraint chain_of_bases_is_short check (depth >= 1 and depth <= 4)
) strict, without rowid;

CREATE INDEX environment_bases_by_base on environment_bases (project_id, base_position);

CREATE TRIGGER environment_bases_guard before insert on environment_bases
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

CREATE TRIGGER environment_bases_no_update before update on environment_bases
begin select raise(abort, 'environment_bases_append_only'); end;

CREATE TRIGGER environment_bases_no_delete before delete on environment_bases
begin select raise(abort, 'environment_bases_append_only'); end;

CREATE TABLE whole_copies (
    -- A version's rows once more, in a secret that needs no base. It is destroyed with the version.
    secret_ref text    not null,
    copy_ref   text    not null,
    project_id text    not null,
    audit_key  integer not null,
    constraint version_is_copied_once primary key (secret_ref),
    constraint copy_has_its_own_secret unique (copy_ref)
) strict, without rowid;

CREATE INDEX whole_copies_of_event on whole_copies (audit_key);

CREATE TRIGGER whole_copies_guard before insert on whole_copies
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

CREATE TRIGGER whole_copies_no_update before update on whole_copies
begin select raise(abort, 'whole_copies_append_only'); end;

CREATE TRIGGER whole_copies_no_delete before delete on whole_copies
begin select raise(abort, 'whole_copies_append_only'); end;

CREATE TABLE account_losses (
    -- One row that one version took out. It stays until it is over and no message needs it.
    project_id      text    not null,
    row_id          integer not null,
    audit_key       integer not null,  -- of that version
    change          text    not null,
    name_digest     text    not null,
    value_digest    text    not null,
    identity_digest text,              -- of a field such as pt_pin, if the value has one
    remark_digest   text,
    told_key        integer,           -- the audit_key of its message, once that is queued
    is_over         integer not null default false,
    constraint loss_is_noted_once primary key (project_id, row_id, audit_key),
    constraint loss_is_a_disabling_or_a_removal check (change in ('disabled', 'removed')),
    constraint lost_account_is_kept_as_digests check (
        name_digest || value_digest || coalesce(identity_digest, '') || coalesce(remark_digest, '')
            not glob '*[^0-9a-f]*'
        and length(name_digest) = 32 and length(value_digest) = 32
        and length(identity_digest) = 32 and length(remark_digest) = 32
    )
) strict, without rowid;

CREATE INDEX untold_losses on account_losses (project_id) where told_key is null and not is_over;

CREATE INDEX losses_of_variable on account_losses (project_id, name_digest) where not is_over;

CREATE TRIGGER account_losses_guard before insert on account_losses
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

CREATE TRIGGER account_losses_keep_their_facts before update of
    project_id, row_id, audit_key, change, name_digest, value_digest, identity_digest, remark_digest
on account_losses
begin select raise(abort, 'loss_keeps_its_facts'); end;

CREATE TRIGGER account_losses_stay_over before update of is_over on account_losses
when new.is_over < old.is_over
begin select raise(abort, 'loss_keeps_its_facts'); end;

CREATE TRIGGER account_losses_delete_guard before delete on account_losses
when not old.is_over
begin select raise(abort, 'loss_is_kept_until_it_is_over'); end;

CREATE TABLE runs (
    run_id           integer constraint run_id_is_unique primary key autoincrement,  -- never reused
    task_key         integer not null,
    task_revision    integer not null,  -- the head when admitted, and then when started
    cause            text    not null,
    trigger_no       integer,
    trigger_revision integer,
    audit_key        integer,           -- of the request behind it, if there is one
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
    sandbox          text,              -- that it started in
    attempt          integer not null default 1,
    after_run_id     integer,           -- the failure that it retries, or the success that it follows
    missing_kind     text,              -- of the library for which it failed
    -- A script chooses it, so it is never a URL, a path, a file, an option or a version. With
    -- six digits it is more likely a token or a telephone's number.
    missing_library  text constraint missing_library_is_a_registry_name check (
        (missing_kind is null) = (missing_library is null)
        and length(cast(missing_library as blob)) = length(missing_library)
        and missing_library not glob '*[0-9]*[0-9]*[0-9]*[0-9]*[0-9]*[0-9]*'
        and length(missing_library) <= 64 and case
            when missing_library is null then true
            when missing_library glob '*.tgz' or missing_library glob '*.tar'
                or missing_library glob '*.tar.gz' then false
            when missing_kind = 'python'
                then missing_library glob '[a-z0-9]*' and missing_library not glob '*[^a-z0-9-]*'
            when missing_kind <> 'node' then false
            when missing_library glob '@[a-z0-9]*/[a-z0-9]*'
                then missing_library not glob '*/*/*' and missing_library not glob '@*[^a-z0-9._/-]*'
            else missing_library glob '[a-z0-9]*' and missing_library not glob '*[^a-z0-9._-]*'
        end
    ),
    constraint run_state_is_known check (state in (
        'queued', 'running',
        'succeeded', 'failed', 'timed_out', 'cancelled', 'lost',
        'missed', 'skipped'  -- occurrences that were settled without a start
    )),
    constraint run_fields_match_cause check (
        case cause
            when 'manual' then trigger_no is null and audit_key is not null
            when 'retry' then trigger_no is null
            when 'follow' then trigger_no is null
            else cause in ('schedule', 'boot') and trigger_no is not null
                and trigger_revision is not null and audit_key is null
        end
        and (after_run_id is not null) = (cause in ('retry', 'follow'))
        and case cause when 'retry' then attempt > 1 else attempt = 1 end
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
            when state = 'failed' then coalesce(exit_code <> 0, false) or reason is not null
            else exit_code is null or (started_at_ms is not null and finished_at_ms is not null)
        end
    ),
    -- A code, so that no command or value can be kept here.
    constraint run_reason_is_a_code
        check (reason not glob '*[^a-z_]*' and length(cast(reason as blob)) <= 40),
    constraint run_waits_out_its_delay check (
        delayed_until_ms is null
        or cause in ('schedule', 'retry') and started_at_ms >= delayed_until_ms
    ),
    constraint key_is_positive check (run_id >= 1)
) strict;

CREATE INDEX runs_lacking_a_library on runs (task_key, run_id) where missing_library is not null;

CREATE UNIQUE INDEX occurrence_is_admitted_once on runs (task_key, trigger_no, scheduled_at_ms)
where cause = 'schedule';

CREATE UNIQUE INDEX failure_is_retried_once on runs (after_run_id) where cause = 'retry';

CREATE UNIQUE INDEX success_is_followed_once on runs (after_run_id, task_key) where cause = 'follow';

CREATE INDEX runs_of_task on runs (task_key);

CREATE INDEX live_runs on runs (task_key, state) where finished_at_ms is null;

CREATE INDEX runs_by_end on runs (finished_at_ms) where finished_at_ms is not null;

CREATE INDEX lost_runs on runs (may_live_until_ms) where may_live_until_ms is not null;

CREATE INDEX unsuccessful_runs on runs (run_id, state)
where state not in ('queued', 'running', 'succeeded');

CREATE TRIGGER runs_tell_of_recovery after update of state on runs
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

CREATE TRIGGER requested_runs_are_noted after insert on runs
when new.cause = 'manual' and not exists (
    select 1 from event_tasks where audit_key = new.audit_key and task_key = new.task_key
)
begin
    insert into event_tasks values (new.audit_key, new.task_key);
end;

CREATE TRIGGER runs_end_matches before update of state on runs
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

CREATE TRIGGER followers_guard before insert on runs when new.cause = 'follow'
begin
    select raise(abort, 'follower_is_due')
    where not exists (
        select 1 from due_followers
        where after_run_id = new.after_run_id and task_key = new.task_key
          and (task_revision, audit_key) is (new.task_revision, new.audit_key)
    );
end;

CREATE TRIGGER successes_start_followers after update of state on runs when new.state = 'succeeded'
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

CREATE TRIGGER runs_note_their_duration after update of state on runs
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

CREATE TRIGGER runs_note_a_miss after insert on runs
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

CREATE TRIGGER runs_make_up_for_a_miss after update of started_at_ms on runs
when old.started_at_ms is null and new.started_at_ms is not null
begin
    delete from missed_tasks where task_key = new.task_key;
end;

CREATE TRIGGER retries_guard before insert on runs when new.cause = 'retry'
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

CREATE TRIGGER failures_are_retried_or_told after update of state on runs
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

CREATE TRIGGER abandoned_retries_tell after update of state on runs
when new.cause = 'retry' and new.state in ('cancelled', 'skipped')
    and new.reason is not 'task_succeeded'
begin insert into tell_of_failure values (new.after_run_id); end;

CREATE TRIGGER successes_cancel_retries after update of state on runs when new.state = 'succeeded'
begin
    update runs set state = 'cancelled', reason = 'task_succeeded', finished_at_ms = now_ms
    from clock where run_id in (select run_id from waiting_retries where task_key = new.task_key);
end;

CREATE TRIGGER merged_runs_hurry_retries after insert on runs when new.reason = 'merged'
begin insert into hurry_retry values (new.task_key); end;

CREATE TRIGGER runs_guard before insert on runs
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

CREATE TRIGGER runs_update_guard before update on runs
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

CREATE TRIGGER runs_start_in_their_sandbox after update of started_at_ms, sandbox on runs
when old.state = 'queued' and new.state = 'running'
begin
    select raise(abort, 'run_starts_in_its_sandbox') from task_sandboxes
    where task_key = new.task_key and revision = new.task_revision and sandbox is not new.sandbox;
end;

CREATE TRIGGER runs_delete_guard before delete on runs
begin
    -- Once the row is gone, only the cursor keeps its occurrence from being admitted again.
    select raise(abort, 'only_settled_runs_are_pruned')
    where old.finished_at_ms is null or old.cause = 'schedule' and old.scheduled_at_ms > (
        select cursor_ms from triggers where task_key = old.task_key and trigger_no = old.trigger_no
    ) or exists (select 1 from failures_being_retried where run_id = old.run_id);
end;

CREATE TRIGGER runs_note_their_commit after update of state on runs
when new.state = 'running' and old.state = 'queued' and exists (select 1 from pulls)
begin
    update runs set commit_id = (
        select commit_id
        from task_subscriptions join pull_history using (project_id, subscription_id)
        where task_key = new.task_key order by pull_no desc limit 1
    )
    where run_id = new.run_id;
end;

CREATE TRIGGER runs_keep_their_commit before update of commit_id on runs
when new.commit_id is not old.commit_id
begin
    select raise(abort, 'run_keeps_its_facts')
    where old.state <> 'running' or old.commit_id is not null or not exists (
        select 1 from task_subscriptions join pulls using (project_id, subscription_id)
        where task_key = new.task_key and commit_id = new.commit_id
    );
end;

CREATE TRIGGER runs_note_their_end after update of finished_at_ms on runs
when new.finished_at_ms is not null
begin
    insert into uncounted_runs
    select new.run_id, project_id, task_key, new.state, new.passed_over
    from tasks cross join summary_times using (project_id) where task_key = new.task_key;
end;

CREATE TRIGGER runs_note_what_never_started after insert on runs
when new.finished_at_ms is not null
begin
    insert into uncounted_runs
    select new.run_id, project_id, task_key, new.state, new.passed_over
    from tasks cross join summary_times using (project_id) where task_key = new.task_key;
end;

CREATE TABLE task_durations (
    task_key       integer constraint task_has_one_duration primary key,
    longest_ms     integer,                     -- of the runs that exited with 0
    hangs_in_a_row integer not null default 0,  -- among its last runs
    last_hang_ms   integer                      -- how long the last of those took
) strict;

CREATE TRIGGER task_durations_guard before insert on task_durations
begin
    select raise(abort, 'task_has_one_duration') from task_durations where task_key = new.task_key;
end;

CREATE TABLE told_matches (
    task_key  integer not null,
    run_id    integer not null,  -- that printed them
    digest    blob    not null,
    has_error integer not null,  -- its exit code was not 0, so it may have left accounts undone
    constraint task_has_one_told_match primary key (task_key),
    constraint match_digest_is_sha256 check (length(digest) = 32)
) strict, without rowid;

CREATE TRIGGER told_matches_guard before insert on told_matches
begin
    select raise(abort, 'task_has_one_told_match') from told_matches where task_key = new.task_key;
end;

CREATE TABLE missed_tasks (
    -- A task that has missed a run, until it starts or is dismissed. It outlives the run's row.
    task_key      integer not null,
    run_id        integer not null,  -- the first run that it missed
    task_revision integer not null,
    due_at_ms     integer not null,  -- of that run
    noted_at_ms   integer not null,  -- of the last one
    is_told       integer not null default false,
    constraint missed_task_is_listed_once primary key (task_key)
) strict, without rowid;

CREATE INDEX untold_missed_tasks on missed_tasks (noted_at_ms) where not is_told;

CREATE TRIGGER missed_tasks_guard before insert on missed_tasks
begin
    select raise(abort, 'missed_task_is_listed_once') from missed_tasks where task_key = new.task_key;
    select raise(abort, 'missed_task_has_missed_a_run')
    where not exists (
        select 1 from runs
        where run_id = new.run_id and task_key = new.task_key and state = 'missed'
          and scheduled_at_ms = new.due_at_ms
    );
end;

CREATE TRIGGER missed_tasks_keep_their_run
before update of task_key, run_id, task_revision, due_at_ms on missed_tasks
begin select raise(abort, 'missed_task_has_missed_a_run'); end;

CREATE TABLE uncounted_runs (
    run_id      integer not null,
    project_id  text    not null,
    task_key    integer not null,
    state       text    not null,
    passed_over integer,
    constraint run_is_counted_once primary key (run_id)
) strict;

CREATE TRIGGER uncounted_runs_guard before insert on uncounted_runs
begin select raise(abort, 'run_is_counted_once') from uncounted_runs where run_id = new.run_id; end;

CREATE TABLE summaries (
    project_id   text    not null,
    day          integer not null,
    queued_at_ms integer not null,
    constraint summary_is_sent_once primary key (project_id, day)
) strict, without rowid;

CREATE TRIGGER summaries_delete_guard before delete on summaries
when old.queued_at_ms <= (select now_ms from clock)
begin select raise(abort, 'summary_is_sent_once'); end;

CREATE TRIGGER summaries_no_update before update on summaries
begin select raise(abort, 'summary_is_sent_once'); end;

CREATE TRIGGER summaries_tell before insert on summaries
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

CREATE TABLE notifications (
    notification_id integer constraint notification_id_is_unique primary key autoincrement,
    project_id      text    not null,
    channel         text    not null,
    kind            text    not null,
    task_key        integer,
    run_id          integer,
    detail          text,              -- how the run ended, whose login, or who sent it
    audit_key       integer,           -- of the request, or of the first account's loss
    title           text,              -- a message's, while it is queued
    content         text,
    queued_at_ms    integer not null,
    state           text    not null default 'queued',
    due_at_ms       integer not null,  -- of its next attempt, its lease's end, or its expiry
    attempts        integer not null default 0,
    claim           text,              -- the random word of whoever is sending it
    tried_at_ms     integer,
    error           text,              -- of the last attempt
    -- What its words are made from, in any language. The detail is for the log.
    facts_json      text constraint notification_facts_are_an_object
        check (json_valid(facts_json) and facts_json glob '{*' or facts_json is null),
    sent_parts      text,              -- a mark for each part that has arrived, while it is queued
    constraint notification_kind_is_known check (kind in (
        'task_failed', 'task_timed_out', 'task_lost', 'task_recovered',
        'task_hangs', 'task_overdue',
        'queue_stalled', 'disk_nearly_full', 'login_locked', 'message', 'test', 'backup_failed',
        'edit_outdated', 'edit_replaced',
        'daily_summary',
        'output_matched',
        'runs_missed',
        'accounts_lost',
        'pull_changed_tasks', 'pull_waiting', 'pull_failed', 'secrets_out_of_reach',
        'variables_granted', 'variables_wanted'
    )),
    constraint notification_fields_match_state check (
        state = 'queued'
        or state in ('sent', 'given_up') and coalesce(title, content, claim) is null
    ),
    -- A code, so that no address can be kept here.
    constraint notification_error_is_a_code
        check (error not glob '*[^a-z0-9_]*' and length(cast(error as blob)) <= 40)
) strict;

CREATE INDEX notifications_by_due_time on notifications (due_at_ms);

CREATE INDEX notifications_of_channel on notifications (project_id, channel, tried_at_ms);

CREATE INDEX queued_notifications on notifications (project_id, channel, task_key)
where state = 'queued';

CREATE INDEX claimed_notifications on notifications (project_id, channel) where claim is not null;

CREATE TRIGGER notifications_guard before insert on notifications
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

CREATE TRIGGER notifications_update_guard before update on notifications
begin
    select raise(abort, 'settled_notification_is_final') where old.state <> 'queued';
    select raise(abort, 'message_is_authorized')
    where (new.project_id, new.channel, new.kind) <> (old.project_id, old.channel, old.kind)
       or new.state = 'queued' and (new.title, new.content) is not (old.title, old.content);
end;

CREATE TRIGGER notifications_keep_their_facts
before update of notification_id, task_key, run_id, detail, audit_key, queued_at_ms, facts_json
on notifications when old.state = 'queued'
begin select raise(abort, 'notification_keeps_its_facts'); end;

CREATE TRIGGER notifications_delete_guard before delete on notifications
when old.state = 'queued'
begin select raise(abort, 'queued_notification_is_kept'); end;

CREATE TABLE library_orders (
    project_id  text    not null,
    audit_key   integer not null,  -- of the library.install that allows it
    attempts    integer not null default 0,
    tried_at_ms integer,
    error       text,              -- of the last attempt
    constraint project_has_one_library_order primary key (project_id),
    -- A code, so that no mirror's address can be kept here.
    constraint library_order_error_is_a_code
        check (error not glob '*[^a-z_]*' and length(cast(error as blob)) <= 40)
) strict, without rowid;

CREATE TRIGGER library_orders_guard before insert on library_orders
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

CREATE TRIGGER library_orders_keep_their_event before update of project_id, audit_key on library_orders
begin select raise(abort, 'library_order_is_authorized'); end;

CREATE TABLE pull_attempts (
    attempt_id      integer constraint attempt_id_is_unique primary key autoincrement,
    project_id      text    not null,
    subscription_id integer not null,
    state           text    not null,
    node            text,
    lease_until_ms  integer,
    stop_requested  integer not null default false,
    started_at_ms   integer,
    finished_at_ms  integer,
    commit_id       text,     -- the one that it installed, or that waits
    pull_no         integer,  -- whose files were in place when it ended
    error           text,
    audit_key       integer,  -- of the request, for one that was queued
    try_no          integer,  -- from 1, or null if somebody waits for it, so that it is not retried
    retry_at_ms     integer,  -- a queued retry waits until then
    follows_untold_failure integer not null default false,
    constraint attempt_fields_match_state check (
        case
            when state = 'queued' then coalesce(node, started_at_ms, finished_at_ms) is null
            when state = 'running' then finished_at_ms is null and lease_until_ms is not null
            else state in ('pulled', 'unchanged', 'waiting', 'failed', 'cancelled')
                and finished_at_ms is not null and (error is not null) = (state = 'failed')
        end
    ),
    -- A code, so that no URL can be kept here.
    constraint attempt_error_is_a_code
        check (error not glob '*[^a-z_]*' and length(cast(error as blob)) <= 60)
) strict;

CREATE INDEX attempts_of_subscription on pull_attempts (project_id, subscription_id);

CREATE TRIGGER pull_attempts_guard before insert on pull_attempts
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

CREATE TRIGGER pull_attempts_update_guard before update on pull_attempts
begin
    select raise(abort, 'finished_attempt_is_final')
    where old.finished_at_ms is not null
       or new.state in ('queued', 'running') and new.state <> old.state;
    select raise(abort, 'attempt_commit_is_sha1')
    where new.commit_id glob '*[^0-9a-f]*' or length(new.commit_id) <> 40
       or length(cast(new.commit_id as blob)) <> 40;
end;

CREATE TRIGGER pull_attempts_begin_unfinished after insert on pull_attempts
when new.state not in ('queued', 'running') or new.commit_id is not null
begin select raise(abort, 'attempt_follows_its_states'); end;

CREATE TRIGGER pull_attempts_follow_their_states after update of state on pull_attempts
when old.state = 'queued' and new.state not in ('queued', 'cancelled')
begin select raise(abort, 'attempt_follows_its_states'); end;

CREATE TRIGGER pull_attempts_keep_their_facts
before update of attempt_id, project_id, subscription_id, node, started_at_ms, audit_key
on pull_attempts when old.finished_at_ms is null
begin select raise(abort, 'attempt_keeps_its_facts'); end;

CREATE TRIGGER pull_attempts_delete_guard before delete on pull_attempts
when old.state = 'running'
begin select raise(abort, 'running_attempt_is_kept'); end;

CREATE TRIGGER pull_attempts_tell before update of state on pull_attempts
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

CREATE TRIGGER failed_pulls_are_retried_or_told after update of state on pull_attempts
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

CREATE TRIGGER abandoned_pull_retries_tell after update of state on pull_attempts
when new.state = 'cancelled' and new.follows_untold_failure
begin insert into tell_of_failed_pull values (new.project_id, new.subscription_id); end;

CREATE TABLE pull_changes (
    audit_key     integer not null,
    task_id       text    not null,
    change        text    not null,
    script        text    not null,
    schedule_from text,  -- null if it left the schedule alone, or if release 0.2.0 added the task
    constraint pull_changes_a_task_once primary key (audit_key, task_id),
    constraint pull_change_is_known
        check (change in ('add', 'archive', 'restore', 'recognise', 'move', 'schedule')),
    constraint schedule_source_is_known check (schedule_from in ('header', 'default', 'none'))
) strict, without rowid;

CREATE TRIGGER pull_changes_guard before insert on pull_changes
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

CREATE TRIGGER pull_changes_no_update before update on pull_changes
begin select raise(abort, 'pull_changes_append_only'); end;

CREATE TRIGGER pull_changes_no_delete before delete on pull_changes
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'pull_changes_append_only'); end;

CREATE TABLE pull_moves (
    -- Each row is a folder or a script that a pull found under a new name. The folder moves first,
    -- so a script's old path is in the new folder.
    audit_key integer not null,
    old_path  text    not null,
    new_path  text    not null,
    is_folder integer not null,
    is_shared integer not null,  -- another subscription stays at the old path
    constraint path_moves_once primary key (audit_key, old_path),
    -- It goes into tasks' lines. A folder's name is always plain.
    constraint moved_path_is_text check (
        new_path not glob '*["''`' || char(92, 1) || '-' || char(31) || ']*'
        and not (is_folder and new_path glob '*[] !#$&()*;<>?[{|}]*')
    )
) strict, without rowid;

CREATE INDEX pull_moves_by_new_path on pull_moves (audit_key, new_path);

CREATE TRIGGER pull_moves_guard before insert on pull_moves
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

CREATE TRIGGER pull_moves_no_update before update on pull_moves
begin select raise(abort, 'pull_moves_append_only'); end;

CREATE TRIGGER pull_moves_no_delete before delete on pull_moves
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'pull_moves_append_only'); end;

CREATE TABLE script_versions (
    project_id    text    not null,
    path          text    not null,  -- among the scripts
    version       integer not null,
    origin        text    not null,
    digest        text,              -- git's, as in pulled_files. Null for a removal.
    size          integer,
    written_at_ms integer,           -- the file's own time, if it was there before it was kept
    audit_key     integer not null,
    constraint script_versions_count_up primary key (project_id, path, version),
    constraint script_origin_is_known check (
        origin in ('saved', 'pulled', 'found', 'run', 'offered', 'carried', 'removed')
    ),
    constraint script_version_has_a_text check (
        iif(origin = 'removed', coalesce(digest, size) is null, coalesce(
            length(cast(digest as blob)) = 40 and digest not glob '*[^0-9a-f]*'
            and size between 0 and 8388608, false
        ))
    )
) strict, without rowid;

CREATE INDEX script_versions_of_event on script_versions (audit_key);

CREATE INDEX script_versions_of_text on script_versions (digest);

CREATE TRIGGER script_versions_note_their_dropping after delete on script_versions
begin
    insert into dropped_script_versions
    select
        old.project_id, old.path, old.version, old.origin, old.digest, old.size, old.written_at_ms,
        old.audit_key, audit_key
    from script_authority;
end;

CREATE TRIGGER script_versions_guard before insert on script_versions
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

CREATE TRIGGER script_versions_no_update before update on script_versions
begin select raise(abort, 'script_versions_append_only'); end;

CREATE TRIGGER script_versions_delete_guard before delete on script_versions
begin
    select raise(abort, 'only_expired_versions_go')
    where not exists (
        select 1 from expired_script_versions
        where project_id = old.project_id and path = old.path and version = old.version
    );
    select raise(abort, 'script_change_is_authorized')
    where not exists (select 1 from script_authority where project_id = old.project_id);
end;

CREATE TABLE script_edits (
    project_id      text    not null,
    path            text    not null,
    subscription_id integer not null,
    state           text    not null,
    digest          text    not null,  -- of the owner's text
    upstream        text,              -- of upstream's, if it is known. Empty if it has none.
    audit_key       integer not null,  -- of the last change to this row
    is_news         integer not null,  -- whether that change is worth telling
    constraint edit_is_listed_once primary key (project_id, path),
    constraint edit_state_is_known check (state in ('kept', 'outdated', 'released', 'replaced'))
) strict, without rowid;

CREATE TRIGGER script_edits_note_their_start after insert on script_edits
begin insert into note_script_edit values (new.project_id, new.path); end;

CREATE TRIGGER script_edits_note_their_change after update on script_edits
begin
    insert into note_script_edit select old.project_id, old.path union select new.project_id, new.path;
end;

CREATE TRIGGER script_edits_note_their_end after delete on script_edits
begin insert into note_script_edit values (old.project_id, old.path); end;

CREATE TRIGGER script_edits_guard before insert on script_edits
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

CREATE TRIGGER script_edits_update_guard before update on script_edits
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

CREATE TRIGGER script_edits_delete_guard before delete on script_edits
begin
    select raise(abort, 'script_change_is_authorized')
    where not exists (select 1 from script_authority where project_id = old.project_id);
end;

CREATE TABLE dropped_script_versions (
    project_id    text    not null,
    path          text    not null,
    version       integer not null,
    origin        text    not null,
    digest        text,
    size          integer,
    written_at_ms integer,
    audit_key     integer not null,
    dropping_key  integer not null,  -- the audit key of the change that dropped it
    constraint dropped_version_fills_its_gap primary key (project_id, path, version)
) strict, without rowid;

CREATE INDEX dropped_script_versions_of_event on dropped_script_versions (audit_key);

CREATE INDEX dropped_script_versions_by_dropping on dropped_script_versions (dropping_key);

CREATE TRIGGER dropped_script_versions_guard before insert on dropped_script_versions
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

CREATE TRIGGER dropped_script_versions_no_update before update on dropped_script_versions
begin select raise(abort, 'dropped_script_versions_append_only'); end;

CREATE TRIGGER dropped_script_versions_no_delete before delete on dropped_script_versions
begin select raise(abort, 'dropped_script_versions_append_only'); end;

CREATE TABLE script_edit_revisions (
    project_id      text    not null,
    path            text    not null,
    revision        integer not null,
    subscription_id integer,
    state           text,
    digest          text,
    upstream        text,
    audit_key       integer not null,
    constraint edit_revisions_follow_the_edit primary key (project_id, path, revision)
) strict, without rowid;

CREATE INDEX script_edit_revisions_of_event on script_edit_revisions (audit_key);

CREATE TRIGGER script_edit_revisions_guard before insert on script_edit_revisions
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

CREATE TRIGGER script_edit_revisions_no_update before update on script_edit_revisions
begin select raise(abort, 'script_edit_revisions_append_only'); end;

CREATE TRIGGER script_edit_revisions_no_delete before delete on script_edit_revisions
begin select raise(abort, 'script_edit_revisions_append_only'); end;

CREATE TABLE script_runs (
    audit_key      integer not null,
    project_id     text    not null,
    path           text    not null,  -- among the scripts
    task_key       integer,           -- a task of that script, whose sandbox it takes
    started_at_ms  integer not null,
    lease_until_ms integer not null,
    node           text,
    sandbox        text,
    stop_requested integer not null default false,
    state          text    not null default 'running',
    reason         text,
    exit_code      integer,
    finished_at_ms integer,
    constraint script_run_is_authorized primary key (audit_key),
    constraint script_run_fields_match_state check (
        state in ('running', 'succeeded', 'failed', 'timed_out', 'cancelled')
        and (finished_at_ms is null) = (state = 'running')
        and (state <> 'succeeded' or coalesce(exit_code = 0, false))
    ),
    constraint script_run_reason_is_a_code
        check (reason not glob '*[^a-z_]*' and length(cast(reason as blob)) <= 40)
) strict;

CREATE INDEX live_script_runs on script_runs (project_id) where finished_at_ms is null;

CREATE TRIGGER script_runs_guard before insert on script_runs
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

CREATE TRIGGER script_runs_update_guard before update on script_runs
begin
    select raise(abort, 'script_run_keeps_its_facts')
    where old.finished_at_ms is not null or new.stop_requested < old.stop_requested
       or (new.audit_key, new.project_id, new.path, new.task_key, new.started_at_ms)
           is not (old.audit_key, old.project_id, old.path, old.task_key, old.started_at_ms)
       or old.node is not null and (new.node, new.sandbox) is not (old.node, old.sandbox);
    select raise(abort, 'time_is_the_databases') from clock
    where new.finished_at_ms <> now_ms;
end;

CREATE TRIGGER script_runs_delete_guard before delete on script_runs
begin
    select raise(abort, 'script_run_is_kept_for_30_days')
    where not exists (select 1 from expired_script_runs where audit_key = old.audit_key);
end;

CREATE TRIGGER script_runs_start_in_their_sandbox after update of node, sandbox on script_runs
when old.node is null and new.node is not null
begin
    select raise(abort, 'script_run_starts_in_its_sandbox') from script_run_sandboxes
    where audit_key = new.audit_key and sandbox is not new.sandbox;
end;

CREATE TABLE run_acts (
    audit_key     integer not null,
    run_id        integer not null,  -- whose row may have been pruned
    task_key      integer not null,
    task_revision integer not null,
    request_key   integer,  -- the event that asked for the run, if one did
    origin_key    integer,  -- the request of the user or app behind it, through any other runs
    call_key      integer,  -- the ql.call event, if the node did this at the run's request
    constraint act_has_one_run primary key (audit_key)
) strict;

CREATE INDEX acts_of_task on run_acts (task_key);

CREATE INDEX acts_of_call on run_acts (call_key) where call_key is not null;

CREATE TRIGGER run_acts_guard before insert on run_acts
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

CREATE TRIGGER run_acts_no_update before update on run_acts
begin select raise(abort, 'run_acts_append_only'); end;

CREATE TRIGGER run_acts_no_delete before delete on run_acts
begin select raise(abort, 'run_acts_append_only'); end;

CREATE TABLE event_tasks (
    audit_key integer not null,
    task_key  integer not null,
    constraint task_is_noted_once primary key (audit_key, task_key)
) strict, without rowid;

CREATE INDEX events_of_task on event_tasks (task_key);

CREATE TRIGGER event_tasks_guard before insert on event_tasks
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

CREATE TRIGGER event_tasks_no_update before update on event_tasks
begin select raise(abort, 'event_tasks_append_only'); end;

CREATE TRIGGER event_tasks_no_delete before delete on event_tasks
begin select raise(abort, 'event_tasks_append_only'); end;

CREATE TABLE checkpoint_keys (
    key_id     text not null,
    salt       text not null,  -- goes into the hash of each row, for PostgreSQL's sake
    subject_id text not null,
    audit_key  integer,        -- of the ledger.accept_loss event. Null for the store's first key.
    constraint checkpoint_key_is_added_once primary key (key_id),
    constraint checkpoint_key_is_well_formed check (
        length(cast(key_id as blob)) = 64 and length(cast(salt as blob)) = 64
        and length(key_id || salt) = 128 and key_id || salt not glob '*[^0-9a-f]*'
    )
) strict, without rowid;

CREATE TRIGGER checkpoint_keys_guard before insert on checkpoint_keys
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

CREATE TRIGGER checkpoint_keys_no_update before update on checkpoint_keys
begin select raise(abort, 'checkpoint_keys_append_only'); end;

CREATE TRIGGER checkpoint_keys_no_delete before delete on checkpoint_keys
begin select raise(abort, 'checkpoint_keys_append_only'); end;

CREATE TABLE checkpoints (
    key_id            text    not null,
    checkpoint_no     integer not null,
    audit_key         integer not null,  -- of the event that began it, the last that it covers
    made_at_ms        integer not null,
    accepts_loss      integer not null,  -- an owner went on without the key or the newest ones
    coverage          integer not null,  -- the branches of covered_rows up to this `since`
    spans_json        text    not null,  -- the audit keys that it covers, as [[first, last], ...]
    gaps_json         text    not null,  -- those of unsealed batches, which a later one takes up
    former_names_json text    not null,  -- empty here: `db copy` fills it on PostgreSQL
    earlier_digest    text,              -- of the checkpoint before. Null for the first.
    rows_digest       text    not null,  -- of the covered rows in its spans
    digest            text    not null,  -- of all the other columns. Keep this one elsewhere.
    constraint checkpoints_are_consecutive primary key (key_id, checkpoint_no),
    constraint checkpoint_is_authorized unique (audit_key),
    constraint checkpoint_digests_are_sha256 check (
        length(digest) = 64 and length(rows_digest) = 64 and length(earlier_digest) = 64
        and digest || rows_digest || coalesce(earlier_digest, '') not glob '*[^0-9a-f]*'
    ),
    constraint checkpoint_json_is_well_formed check (
        json_type(spans_json) = 'array' and json_type(gaps_json) = 'array'
        and json_type(former_names_json) = 'object'
    )
) strict, without rowid;

CREATE TRIGGER checkpoints_guard before insert on checkpoints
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

CREATE TRIGGER checkpoints_no_update before update on checkpoints
begin select raise(abort, 'checkpoints_append_only'); end;

CREATE TRIGGER checkpoints_no_delete before delete on checkpoints
begin select raise(abort, 'checkpoints_append_only'); end;

CREATE TABLE checkpoint_marks (
    audit_key integer not null,  -- the checkpoint's
    first_key integer not null,
    last_key  integer not null,
    marks     text    not null,
    constraint window_is_marked_once primary key (audit_key, first_key),
    constraint window_precedes_its_checkpoint check (first_key <= last_key and last_key <= audit_key)
) strict, without rowid;

CREATE TRIGGER checkpoint_marks_guard before insert on checkpoint_marks
begin
    select raise(abort, 'window_is_marked_once')
    from checkpoint_marks where audit_key = new.audit_key and first_key = new.first_key;
    select raise(abort, 'marks_come_with_their_checkpoint')
    where not exists (select 1 from checkpoints where audit_key = new.audit_key and checkpoint_no = (
        select max(checkpoint_no) from checkpoints as chain where chain.key_id = checkpoints.key_id
    ));
end;

CREATE TRIGGER checkpoint_marks_no_update before update on checkpoint_marks
begin select raise(abort, 'checkpoint_marks_append_only'); end;

CREATE TRIGGER checkpoint_marks_no_delete before delete on checkpoint_marks
begin select raise(abort, 'checkpoint_marks_append_only'); end;

CREATE TABLE backup_schedules (
    revision      integer not null,
    schedule      text,              -- null once it is turned off, and so are the next four
    timezone      text,
    folder        text,
    keep          integer,
    passphrase_id text,
    audit_key     integer not null,
    constraint backup_schedules_are_consecutive primary key (revision),
    constraint backup_schedule_is_whole check (
        coalesce(schedule, timezone, folder, keep, passphrase_id) is null or (
            schedule <> '' and timezone <> '' and folder glob '/*' and keep between 1 and 1000
            and length(passphrase_id) = 16 and passphrase_id not glob '*[^0-9a-f]*'
        ) is true
    )
) strict;

CREATE TRIGGER backup_schedules_guard before insert on backup_schedules
begin
    select raise(abort, 'backup_schedules_are_consecutive')
    where new.revision <> (select coalesce(max(revision), 0) + 1 from backup_schedules);
    select raise(abort, 'backup_schedule_is_authorized') where not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and operation = 'backup.schedule'
    );
end;

CREATE TRIGGER backup_schedules_no_update before update on backup_schedules
begin select raise(abort, 'backup_schedules_append_only'); end;

CREATE TRIGGER backup_schedules_no_delete before delete on backup_schedules
begin select raise(abort, 'backup_schedules_append_only'); end;

CREATE TABLE backups (
    audit_key      integer not null,
    revision       integer,           -- of its schedule; null for one that a person makes
    state          text    not null,
    started_at_ms  integer not null,
    lease_until_ms integer,
    error          text,
    left_out       integer,           -- how many files it could not take
    constraint backup_is_begun_once primary key (audit_key),
    constraint backup_fields_match_state check (
        state in ('running', 'made', 'failed', 'cancelled')
        and (error is not null) = (state = 'failed')
        and (lease_until_ms is null) = (revision is null)
    ),
    -- A code, so that no path or secret can be kept here.
    constraint backup_error_is_a_code
        check (error not glob '*[^a-z0-9_]*' and length(cast(error as blob)) <= 60)
) strict;

CREATE UNIQUE INDEX scheduled_backup_runs_alone on backups (state)
where state = 'running' and revision is not null;

CREATE TRIGGER backups_guard before insert on backups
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

CREATE TRIGGER backups_begin_running after insert on backups
when new.state <> 'running'
begin select raise(abort, 'backup_begins_running'); end;

CREATE TRIGGER backups_update_guard before update on backups
when old.state <> 'running' or (new.audit_key, new.revision, new.started_at_ms)
    is not (old.audit_key, old.revision, old.started_at_ms)
begin select raise(abort, 'finished_backup_is_final'); end;

CREATE TRIGGER backups_no_delete before delete on backups
begin select raise(abort, 'backups_are_kept'); end;

CREATE TRIGGER backups_tell before update of state on backups
when new.state = 'failed' and new.revision is not null
begin
    insert into queue_facts
    select null, 'backup_failed', new.error, json_object('error', new.error) from backup_state
    where error is null and revision = new.revision;
end;

CREATE VIEW password_changes as
select password.audit_key, password.subject_id, case
    when password.second_factor is not null and earlier.second_factor is null then 'second_factor_on'
    when password.second_factor is null and earlier.second_factor is not null
        then case when password.from_session then 'second_factor_off' else 'password_reset' end
    else 'password_changed'
end as login_change
from password_revisions as password
left join password_revisions as earlier
    on earlier.subject_id = password.subject_id and earlier.revision = password.revision - 1;

CREATE VIEW role_permissions (role, permission) as
values
    ('viewer',   'project.read'),
    ('operator', 'project.read'), ('operator', 'task.write'),
    ('admin',    'project.read'), ('admin',    'task.write'), ('admin', 'code.write'),
    ('admin',    'project.manage'), ('admin',  'secret.manage'),
    ('owner',    'project.read'), ('owner',    'task.write'), ('owner', 'code.write'),
    ('owner',    'project.manage'), ('owner',  'secret.manage'), ('owner', 'role.manage');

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

CREATE VIEW code_writers as
select project_id, subject_id from policy_decisions
where operation = 'code.write' and outcome = 'allowed';

CREATE VIEW known_scopes (scope, writes_code) as
-- What an app or a run can be let at. A scope that writes code can read every secret through it.
values
    ('configs', false), ('crons', true), ('dashboard', false), ('dependencies', true),
    ('envs', false), ('envs-write', false), ('logs', false), ('metrics', false),
    ('scripts', true), ('subscriptions', true), ('system', false);

CREATE VIEW further_operations (scope, operation) as
select scope, 'code.write' from known_scopes where writes_code
union all
values ('envs-write', 'env.list'), ('envs-write', 'env.edit');

CREATE VIEW scoped_subjects as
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

CREATE VIEW set_password (
    event_id, subject_id, user_id, stretching, secret_digest, second_factor, from_session
) as
select null, null, null, null, null, null, null where false;

CREATE TRIGGER set_password_body instead of insert on set_password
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

CREATE VIEW password_setters as
select password.subject_id, event.subject_id as set_by
from password_revisions as password cross join audit_events as event using (audit_key)
where revision = (
    select max(revision) from password_revisions
    where subject_id = password.subject_id and not from_session
);

CREATE VIEW lapsed_passwords as
select subject_id, set_by from password_setters as password
where set_by <> subject_id and exists (
    select 1 from current_bindings as held
    where held.subject_id = password.subject_id and held.role is not null and not exists (
        select 1 from current_bindings
        where project_id = held.project_id and subject_id = password.set_by and role = 'owner'
    )
);

CREATE VIEW new_stores as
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

CREATE VIEW setup_stage (stage) as
select case
    when not exists (select 1 from projects) then 'empty'
    when exists (select 1 from new_stores) then 'new'
    else 'in_use'
end;

CREATE VIEW live_setup_links as
select token_digest, subject_id, store.project_id
from live_tokens join new_stores as store using (subject_id) where kind = 'setup';

CREATE VIEW issue_setup_link (subject_id, token_digest) as
select null, null where false;

CREATE TRIGGER issue_setup_link_body instead of insert on issue_setup_link
begin
    delete from tokens where revision = 0;
    insert into tokens
    select new.token_digest, subject_id, revision, now_ms, now_ms + lifetime_ms
    from token_holders, clock where kind = 'setup' and subject_id = new.subject_id;
    select raise(abort, 'setup_link_is_for_a_new_store') where changes() = 0;
end;

CREATE VIEW use_setup_link (event_id, token_digest, stretching, secret_digest) as
select null, null, null, null where false;

CREATE TRIGGER use_setup_link_body instead of insert on use_setup_link
begin
    select raise(abort, 'setup_link_is_alive')
    where not exists (select 1 from live_setup_links where token_digest = new.token_digest);
    insert into set_password
    select new.event_id, subject_id, subject_id, new.stretching, new.secret_digest, null, false
    from tokens where token_digest = new.token_digest;
    delete from tokens where token_digest = new.token_digest;
end;

CREATE VIEW run_subjects as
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

CREATE VIEW running_subjects as
select subject_id, project_id, run_id, node, sandbox
from run_subjects where lease_until_ms >= (select now_ms from clock) and not stop_requested;

CREATE VIEW token_holders (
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

CREATE VIEW issue_run_token (run_id, node, token_digest, sandbox) as
-- For the node that has the run. The sandbox is the run's own, or that of a script which it starts.
select null, null, null, null where false;

CREATE TRIGGER issue_run_token_body instead of insert on issue_run_token
begin
    insert into forget_dead_tokens values (null);
    insert into tokens
    select new.token_digest, subject_id, 1, now_ms, null
    from running_subjects, clock
    where run_id = new.run_id and node = new.node and sandbox is new.sandbox;
    select raise(abort, 'token_fits_its_holder') where changes() = 0;
end;

CREATE VIEW task_origins as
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

CREATE VIEW backup_state as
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

CREATE VIEW projects_to_back_up as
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

CREATE VIEW put_backup_schedule (
    event_id, subject_id, schedule, timezone, folder, keep, passphrase_id
) as select null, null, null, null, null, null, null where false;

CREATE TRIGGER put_backup_schedule_body instead of insert on put_backup_schedule
begin
    insert into record_decision values (new.event_id, 'backup.schedule', null, new.subject_id, null);
    insert into backup_schedules
    select
        (select coalesce(max(revision), 0) + 1 from backup_schedules),
        new.schedule, new.timezone, new.folder, new.keep, new.passphrase_id, audit_key
    from current_authority;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

CREATE VIEW claim_backup (event_id, after_key) as
select null, null where false;

CREATE TRIGGER claim_backup_body instead of insert on claim_backup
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

CREATE VIEW report_backup (audit_key, state, error, left_out) as
select null, null, null, null where false;

CREATE TRIGGER report_backup_body instead of insert on report_backup
begin
    update backups
    set state = new.state, error = new.error, left_out = new.left_out,
        lease_until_ms = iif(revision is null, null, now_ms + 60000)
    from clock where audit_key = new.audit_key and state = 'running';
end;

CREATE VIEW checkpoint_operations (operation) as
values ('ledger.checkpoint'), ('ledger.keep'), ('ledger.accept_loss');

CREATE VIEW checkpoint_standings as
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

CREATE VIEW checkpoint_history as
select
    key_id, checkpoint_no, digest, subject_id as made_by, made_at_ms,
    strftime('%Y-%m-%dT%H:%M:%fZ', made_at_ms / 1000.0, 'unixepoch') as made_at,
    accepts_loss, audit_key, event_id
from checkpoints left join audit_events using (audit_key);

CREATE VIEW add_checkpoint_key (subject_id, key_id) as
select null, null where false;

CREATE TRIGGER add_checkpoint_key_body instead of insert on add_checkpoint_key
begin
    insert into checkpoint_keys values (
        new.key_id, lower(hex(randomblob(32))), new.subject_id,
        (select audit_key from current_authority where operation = 'ledger.accept_loss')
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

CREATE VIEW begin_checkpoint (event_id, subject_id, operation, key_id) as
select null, null, null, null where false;

CREATE TRIGGER begin_checkpoint_body instead of insert on begin_checkpoint
begin
    select raise(abort, 'checkpoint_is_authorized') where new.operation not in checkpoint_operations;
    select raise(abort, 'checkpoint_key_is_proven')
    where new.operation <> 'ledger.accept_loss'
      and not exists (select 1 from checkpoint_keys where key_id = new.key_id);
    insert into record_decision values (new.event_id, new.operation, null, new.subject_id, new.key_id);
end;

CREATE VIEW covered_rows (audit_key, source, since, who, whom, fields) as
select * from covered_rows_of_users
union all
select audit_key, source, since, null, null, fields from other_covered_rows;

CREATE VIEW covered_rows_of_users (audit_key, source, since, who, whom, fields) as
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

CREATE VIEW other_covered_rows (audit_key, source, since, fields) as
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

CREATE VIEW unsealed_batches as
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

CREATE VIEW batches_to_discard as
select batch.audit_key
from current_authority as authority cross join batches as batch using (project_id)
where authority.operation = 'batch.discard' and not sealed;

CREATE VIEW discard_batches (event_id, subject_id, project_id) as
select null, null, null where false;

CREATE TRIGGER discard_batches_body instead of insert on discard_batches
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

CREATE VIEW environment_history as
select
    project_id, position, secret_ref, operation, subject_id,
    min(occurred_at_ms) over (partition by project_id order by position desc) as occurred_at_ms,
    event_id, target
from environments join audit_events using (audit_key, project_id);

CREATE VIEW possible_bases as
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

CREATE VIEW needed_bases as
-- Each living version that cannot be read without its base.
select base.project_id, entry.secret_ref, base.secret_ref as base_ref
from environments as base
cross join environment_bases as link indexed by environment_bases_by_base
    on link.project_id = base.project_id and link.base_position = base.position
cross join environments as entry
    on entry.project_id = link.project_id and entry.position = link.position
where not exists (select 1 from destroyed_secrets where secret_ref = entry.secret_ref)
  and not exists (select 1 from whole_copies where secret_ref = entry.secret_ref);

CREATE VIEW build_on (base_ref) as
-- Records the base of the version that was just appended.
select null where false;

CREATE TRIGGER build_on_body instead of insert on build_on
begin
    insert into environment_bases
    select project_id, newest.position, base.position, base.depth + 1
    from current_authority join current_environments as newest using (project_id)
    cross join possible_bases as base
    where base.secret_ref = new.base_ref;
    select raise(abort, 'base_is_a_living_version') where changes() = 0;
end;

CREATE VIEW keep_whole_copy (secret_ref, copy_ref) as
-- Records a copy, after keep_envelope.
select null, null where false;

CREATE TRIGGER keep_whole_copy_body instead of insert on keep_whole_copy
begin
    insert into whole_copies
    select new.secret_ref, new.copy_ref, project_id, audit_key from current_authority;
    select raise(abort, 'copy_is_made_for_pruning') where changes() = 0;
end;

CREATE VIEW secret_history as
select
    project_id, kind, name, revision, secret_ref, operation,
    subject_id as created_by, occurred_at_ms as created_at_ms
from secret_revisions join attributed_events using (audit_key, project_id);

CREATE VIEW begin_secret_change (event_id, subject_id, project_id, operation, target) as
select null, null, null, null, null where false;

CREATE TRIGGER begin_secret_change_body instead of insert on begin_secret_change
begin
    select raise(abort, 'secret_revision_is_authorized')
    where new.operation not glob 'hook.*' and new.operation not glob 'grant.*'
      and new.operation not glob 'retirement.*'
      and new.operation
          not in ('env.rotate', 'channel.set', 'channel.remove', 'source.set', 'source.keep');
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
end;

CREATE VIEW put_secret (kind, name, secret_ref) as
select null, null, null where false;

CREATE TRIGGER put_secret_body instead of insert on put_secret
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

CREATE VIEW prunable_secrets as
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

CREATE VIEW destroy_secrets (
    event_id, subject_id, project_id, operation, target, secret_refs_json
) as
select null, null, null, null, null, null where false;

CREATE TRIGGER destroy_secrets_body instead of insert on destroy_secrets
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

CREATE VIEW destroy_unless_needed (secret_ref, project_id, audit_key) as
select null, null, null where false;

CREATE TRIGGER destroy_unless_needed_body instead of insert on destroy_unless_needed
begin
    insert into destroyed_secrets
    select new.secret_ref, new.project_id, new.audit_key
    where not exists (select 1 from needed_bases where base_ref = new.secret_ref);
end;

CREATE VIEW record_refusal (event_id, operation, project_id, subject_id, target) as
-- For a caller that only asked: an allowed question leaves no event.
select null, null, null, null, null where false;

CREATE TRIGGER record_refusal_body instead of insert on record_refusal
when not exists (
    select 1 from policy_decisions
    where project_id is new.project_id and subject_id = new.subject_id
      and operation = new.operation and outcome = 'allowed'
)
begin
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
end;

CREATE VIEW store_faults (fault, item) as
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

CREATE VIEW lent_channels as
select subject_id, channel, secret_ref, sandbox is null as may_redirect
from running_subjects as run cross join channels using (project_id)
where exists (
    select 1 from policy_decisions
    where subject_id = run.subject_id and project_id = run.project_id
      and operation = 'notify.send' and outcome = 'allowed'
);

CREATE VIEW usual_libraries (kind, package, version, comes) as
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

CREATE VIEW libraries_to_install as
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

CREATE VIEW order_usual_libraries (event_id, subject_id, project_id) as
select null, null, null where false;

CREATE TRIGGER order_usual_libraries_body instead of insert on order_usual_libraries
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

CREATE VIEW living_library_orders as
select ordered.*
from library_orders as ordered
join audit_events as event using (audit_key, project_id)
where event.operation = 'library.install' and exists (
    select 1 from policy_decisions
    where project_id = event.project_id and subject_id = event.subject_id
      and operation = 'library.install' and outcome = 'allowed'
);

CREATE VIEW library_order_schedules as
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

CREATE VIEW ordered_libraries as
select project_id, kind, name, is_supplied from libraries_to_install
where is_usual and project_id in (select project_id from living_library_orders);

CREATE VIEW finish_library_order (audit_key, error) as
select null, null where false;

CREATE TRIGGER finish_library_order_body instead of insert on finish_library_order
begin
    delete from library_orders where audit_key = new.audit_key and new.error is null;
    update library_orders set attempts = attempts + 1, tried_at_ms = now_ms, error = new.error
    from clock where audit_key = new.audit_key;
end;

CREATE VIEW note_missing_library (run_id, node, kind, package) as
select null, null, null, null where false;

CREATE TRIGGER note_missing_library_body instead of insert on note_missing_library
begin
    update runs set missing_kind = new.kind, missing_library = new.package
    where run_id = new.run_id and node = new.node and state = 'running';
end;

CREATE VIEW missing_libraries as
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

CREATE VIEW wanted_libraries as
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

CREATE VIEW current_env_change as
select
    audit_key, project_id, subject_id glob 'run/*' or subject_id glob 'app/*' as is_by_a_program,
    (
        select started_at_ms from run_acts join runs using (run_id)
        where run_acts.audit_key = event.audit_key
    ) as run_started_at_ms
from current_authority as event cross join environments using (audit_key, project_id);

CREATE VIEW loss_limits (run_pause_ms, app_pause_ms, longest_wait_ms) as
values (10000, 60000, 3600000);

CREATE VIEW loss_overview as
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

CREATE VIEW note_account_change (
    row_id, change, name_digest, value_digest, identity_digest, remark_digest, created_at_ms
) as
select null, null, null, null, null, null, null where false;

CREATE TRIGGER note_account_change_body instead of insert on note_account_change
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

CREATE VIEW note_account_changes (changes_json) as
select null where false;

CREATE TRIGGER note_account_changes_body instead of insert on note_account_changes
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

CREATE VIEW losses_to_tell as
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

CREATE VIEW tell_of_lost_accounts (unused) as
select null where false;

CREATE TRIGGER tell_of_lost_accounts_body instead of insert on tell_of_lost_accounts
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

CREATE VIEW dismiss_lost_accounts (event_id, subject_id, project_id, target, row_ids_json) as
select null, null, null, null, null where false;

CREATE TRIGGER dismiss_lost_accounts_body instead of insert on dismiss_lost_accounts
begin
    insert into record_decision
    values (new.event_id, 'env.dismiss', new.project_id, new.subject_id, new.target);
    update account_losses set is_over = true
    where project_id = (select project_id from current_authority)
      and row_id in (select value from json_each(new.row_ids_json));
end;

CREATE VIEW tell_of_failure (run_id) as
select null where false;

CREATE TRIGGER tell_of_failure_body instead of insert on tell_of_failure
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

CREATE VIEW task_channels as
select task_key, project_id, task_id, channel
from tasks
cross join channels using (project_id)
cross join task_revisions using (task_key, revision, project_id, task_id)
where labels_json -> '$."cronledger/no-notify"' is null;

CREATE VIEW queue_notice (project_id, kind, detail) as
select null, null, null where false;

CREATE TRIGGER queue_notice_body instead of insert on queue_notice
begin insert into queue_facts values (new.project_id, new.kind, new.detail, null); end;

CREATE VIEW queue_facts (project_id, kind, detail, facts_json) as
select null, null, null, null where false;

CREATE TRIGGER queue_facts_body instead of insert on queue_facts
begin
    insert into notifications (project_id, channel, kind, detail, facts_json, queued_at_ms, due_at_ms)
    select project_id, channel, new.kind, substr(new.detail, 1, 255), new.facts_json, now_ms, now_ms
    from channels, clock where new.project_id is null or project_id = new.project_id;
end;

CREATE VIEW note_conditions (machine, disk_is_nearly_full) as
select null, null where false;

CREATE TRIGGER note_conditions_body instead of insert on note_conditions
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

CREATE VIEW send_message (event_id, subject_id, project_id, title, content) as
select null, null, null, null, null where false;

CREATE TRIGGER send_message_body instead of insert on send_message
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

CREATE VIEW begin_channel_test (event_id, subject_id, project_id, channel, claim) as
select null, null, null, null, null where false;

CREATE TRIGGER begin_channel_test_body instead of insert on begin_channel_test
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

CREATE VIEW notification_pulse as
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

CREATE VIEW next_notifications as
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

CREATE VIEW notifications_being_sent as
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

CREATE VIEW finish_notification (notification_id, claim, error, sent_parts) as
select null, null, null, null where false;

CREATE TRIGGER finish_notification_body instead of insert on finish_notification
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

CREATE VIEW claim_notifications (claim, most) as
select null, null where false;

CREATE TRIGGER claim_notifications_body instead of insert on claim_notifications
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

CREATE VIEW claim_message_of_run (run_id, node, claim) as
select null, null, null where false;

CREATE TRIGGER claim_message_of_run_body instead of insert on claim_message_of_run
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

CREATE VIEW notification_log as
select
    notification_id, project_id, channel, kind, task, task_name, run_id, detail, queued_at_ms,
    state, attempts, tried_at_ms, error
from notification_facts;

CREATE VIEW channel_overview as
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

CREATE VIEW refusal_limit (most, span_ms, most_tasks) as
-- How many refusals of one subject are recorded in each hour of the clock, and how many tasks one
-- of them notes.
select 200, 3600000, 50;

CREATE VIEW last_refusals as
select audit_key, (occurred_at_ms / span_ms + 1) * span_ms as until_ms
from audit_events as event cross join refusal_limit
where outcome <> 'allowed' and most = (
    select count(*) from audit_events as earlier
    where earlier.subject_id = event.subject_id and earlier.outcome <> 'allowed'
      and earlier.occurred_at_ms >= event.occurred_at_ms / span_ms * span_ms
      and earlier.occurred_at_ms < (event.occurred_at_ms / span_ms + 1) * span_ms
      and earlier.audit_key <= event.audit_key
);

CREATE VIEW due_acts as
select
    event.audit_key, run.run_id, run.task_key, run.task_revision, run.audit_key as request_key,
    case when parent.audit_key is null then run.audit_key else parent.origin_key end as origin_key
from audit_events as event
join runs as run on run.run_id = iif(event.subject_id glob 'run/*', cast(substr(event.subject_id, 5) as integer), null)
left join run_acts as parent on parent.audit_key = run.audit_key;

CREATE VIEW ql_operations (operation) as
values
    ('subscription.add'), ('subscription.edit'), ('subscription.pull'), ('source.set'),
    ('script.replace'), ('grant.judge'),
    -- The same, by `serve`.
    ('subscription.keep'), ('subscription.refresh'), ('source.keep'), ('script.keep'), ('grant.keep'),
    -- Of these, only a refusal is recorded.
    ('subscription.read'), ('env.list'), ('code.write');

CREATE VIEW note_ql_act (act_event_id, call_event_id) as
select null, null where false;

CREATE TRIGGER note_ql_act_body instead of insert on note_ql_act
begin
    insert into run_acts
    select event.audit_key, run_id, task_key, task_revision, request_key, origin_key, act.audit_key
    from run_acts as act join audit_events as asked using (audit_key), audit_events as event
    where event.event_id = new.act_event_id and asked.event_id = new.call_event_id;
end;

CREATE VIEW attributed_events as
select
    audit_key, event_id, operation, project_id,
    coalesce((
        select asked.subject_id from run_acts join audit_events as asked on asked.audit_key = call_key
        where run_acts.audit_key = event.audit_key
    ), subject_id) as subject_id,
    subject_id as judged_as, target, outcome, reason, project_version, binding_version, occurred_at_ms
from audit_events as event;

CREATE VIEW task_obstacles as
select head.task_key, case
    when archived then 'task_is_archived'
    when exists (select 1 from held_tasks where task_key = head.task_key) then 'task_is_held'
end as obstacle
from tasks as head cross join task_states using (task_key, revision);

CREATE VIEW schedules as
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

CREATE VIEW admit_runs (claims_json, serving_since_ms) as
-- This routine queues the due runs of a list of claims, and advances their triggers. A claim is
-- [task key, trigger number, the fence that was read, the next occurrence]. One whose fence has
-- moved is ignored. What fell due before serving_since_ms fell in downtime.
select null, null where false;

CREATE TRIGGER admit_runs_body instead of insert on admit_runs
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

CREATE VIEW request_run (event_id, subject_id, project_id, task_id, node) as
-- This routine queues a run that only this node will start.
select null, null, null, null, null where false;

CREATE TRIGGER request_run_body instead of insert on request_run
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

CREATE VIEW start_tasks (event_id, subject_id, project_id, target, task_keys_json) as
-- This routine queues a run of each task, or ends the delay of the one that is waiting.
select null, null, null, null, null where false;

CREATE TRIGGER start_tasks_body instead of insert on start_tasks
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

CREATE VIEW delayable_executions as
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

CREATE VIEW random_delays as
-- This view shows the random delay of each Project that has one. A list has a comma at each end, or
-- is null.
select
    project_id, cast(max(iif(name = 'random-delay', value, null)) as integer) as longest_ms,
    ',' || max(iif(name = 'random-delay-extensions', value, null)) || ',' as extensions,
    ',' || max(iif(name = 'random-delay-ignored-minutes', value, null)) || ',' as ignored_minutes
from current_settings group by project_id having longest_ms is not null;

CREATE VIEW delay_runs (claims_json) as
-- This routine gives random delays to the runs that admit_runs has queued in this transaction. Each
-- claim goes on with the occurrence, and its minute of the hour. A delay ends before the trigger's
-- next occurrence.
select null where false;

CREATE TRIGGER delay_runs_body instead of insert on delay_runs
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

CREATE VIEW clock_fault as
-- This view has a row while the clock is behind a time that it has already shown.
select
    latest_ms, latest_ms - now_ms as behind_ms,
    strftime('%Y-%m-%dT%H:%M:%fZ', latest_ms / 1000.0, 'unixepoch') as latest
from clock_mark, clock
where latest_ms > now_ms + 5000;

CREATE VIEW clock_correction as
-- This view has a row while a correction of the clock is being made.
select audit_key from current_authority, clock_fault where operation = 'clock.correct';

CREATE VIEW correct_clock (event_id) as
-- This routine brings the schedules back to the present, if the clock has gone back. An occurrence
-- that ran ahead of its time keeps its row, which is what keeps it from being admitted again.
select null where false;

CREATE TRIGGER correct_clock_body instead of insert on correct_clock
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

CREATE VIEW note_clock_step (node) as
-- This routine records that a node saw the clock jump.
select null where false;

CREATE TRIGGER note_clock_step_body instead of insert on note_clock_step
begin
    update clock_mark set latest_ms = now_ms, stepped_at_ms = now_ms
    from clock where latest_ms <= now_ms;
end;

CREATE VIEW dashboard_tasks as
select project_id, task_key, number, name, enabled, archived from task_overview;

CREATE VIEW dashboard_labels as
select project_id, task_key, label.key || iif(label.value = '', '', '=' || label.value) as label
from task_overview, json_each(labels_json) as label
where label.key not glob 'cronledger/*' and label.key not glob 'qinglong.io/*';

CREATE VIEW dashboard_runs as
select
    project_id, task_key, run_id, state, state = 'succeeded' as has_succeeded, started_at_ms,
    finished_at_ms, max(finished_at_ms - started_at_ms, 0) as duration_ms
from runs cross join tasks using (task_key)
where state in (select state from run_states where kind <> 'unfinished');

CREATE VIEW note_tasks (task_keys_json) as
select null where false;

CREATE TRIGGER note_tasks_body instead of insert on note_tasks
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

CREATE VIEW check_pattern (pattern) as
-- This routine checks the form of a pattern, for the guards. Whether it is a regular expression,
-- only the node can say.
select null where false;

CREATE TRIGGER check_pattern_body instead of insert on check_pattern
begin
    select raise(abort, 'pattern_is_one_short_line')
    where length(new.pattern) not between 1 and 1000 or instr(cast(new.pattern as blob), x'00')
       or new.pattern glob '*[' || char(1) || '-' || char(31, 127) || '-' || char(159) || ']*';
end;

CREATE VIEW task_patterns as
select task_key, revision, nullif(coalesce(labels_json ->> '$."cronledger/fail-on"', (
    select value from current_settings where project_id = task.project_id and name = 'fail-on'
)), 'off') as pattern
from task_revisions as task;

CREATE VIEW runs_just_matched as
select run_id, task_key, project_id, task_id
from runs cross join tasks using (task_key), clock
where reason = 'output_matched' and finished_at_ms = now_ms;

CREATE VIEW finish_matched_run (run_id, node, state, exit_code, digest, lines) as
-- This routine is finish_run for a run that printed matching lines. They are told if they are news:
-- if the set is another, if an error has come or gone, or if another failure has been told since.
select null, null, null, null, null, null where false;

CREATE TRIGGER finish_matched_run_body instead of insert on finish_matched_run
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

CREATE VIEW due_followers as
select run_id as after_run_id, link.task_key, link.revision as task_revision, run.audit_key
from runs as run
cross join tasks as followed using (task_key)
cross join task_links as link
    on link.project_id = followed.project_id and link.followed_id = followed.task_id
where finished_at_ms = (select now_ms from clock) and state = 'succeeded' and not stop_requested
  and exists (select 1 from runnable_tasks where task_key = link.task_key);

CREATE VIEW run_durations as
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

CREATE VIEW hanging_runs as
select
    run_id, live.task_key, started_at_ms, stop_requested, duration_ms, sign,
    strftime('%Y-%m-%dT%H:%M:%fZ', started_at_ms / 1000.0, 'unixepoch') as started_at
from runs as live indexed by live_runs cross join run_durations using (run_id)
where finished_at_ms is null and state = 'running'
  and lease_until_ms >= (select now_ms from clock) and sign is not null;

CREATE VIEW untold_hangs as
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

CREATE VIEW note_hangs (nothing_is_needed) as
select null where false;

CREATE TRIGGER note_hangs_body instead of insert on note_hangs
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

CREATE VIEW tasks_catching_up as
select task_key
from tasks as head cross join task_revisions using (task_key, revision)
where labels_json ->> '$."cronledger/misfire"' is not 'skip' and 'fire_once' = (
    select value from current_settings where project_id = head.project_id and name = 'misfire'
);

CREATE VIEW missed_run_limits (pause_ms, most_names, kept_ms) as
values (5000, 20, 7 * 86400000);

CREATE VIEW lasting_missed_tasks as
select missed.*, task.project_id
from missed_tasks as missed cross join runnable_tasks as task using (task_key)
where noted_at_ms > (select now_ms - kept_ms from clock, missed_run_limits)
  and not exists (
      select 1 from task_revisions
      where task_key = missed.task_key and revision > missed.task_revision and not enabled
  );

CREATE VIEW overdue_tasks as
select * from lasting_missed_tasks as missed
where not exists (
    select 1 from runs indexed by live_runs
    where task_key = missed.task_key and finished_at_ms is null
      and coalesce(lease_until_ms >= (select now_ms from clock), true)
);

CREATE VIEW overdue_task_overview as
select
    task_key, missed.project_id, head.task_id, task.name, due_at_ms,
    (select handle from task_handles where task_key = missed.task_key) as handle
from overdue_tasks as missed
cross join tasks as head using (task_key)
cross join task_revisions as task using (task_key, revision);

CREATE VIEW projects_with_missed_runs_to_tell as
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

CREATE VIEW tell_of_missed_runs (unused) as
select null where false;

CREATE TRIGGER tell_of_missed_runs_body instead of insert on tell_of_missed_runs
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

CREATE VIEW start_missed_tasks (event_id, subject_id, project_id, target, task_keys_json) as
select null, null, null, null, null where false;

CREATE TRIGGER start_missed_tasks_body instead of insert on start_missed_tasks
begin
    insert into start_tasks
    select new.event_id, new.subject_id, new.project_id, new.target, json_group_array(task_key)
    from overdue_tasks where task_key in (select value from json_each(new.task_keys_json));
end;

CREATE VIEW dismiss_missed_tasks (event_id, subject_id, project_id, target, task_keys_json) as
select null, null, null, null, null where false;

CREATE TRIGGER dismiss_missed_tasks_body instead of insert on dismiss_missed_tasks
begin
    insert into record_decision
    values (new.event_id, 'task.dismiss', new.project_id, new.subject_id, new.target);
    delete from missed_tasks
    where task_key in (select value from json_each(new.task_keys_json))
      and (select project_id from tasks where task_key = missed_tasks.task_key)
          = (select project_id from current_authority);
end;

CREATE VIEW ended_runs as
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

CREATE VIEW run_expiries as
select project_id, now_ms - cast(value as integer) as ended_by_ms
from current_settings, clock where name = 'log-retention';

CREATE VIEW expire_listed_runs (run_ids_json) as
-- This routine is one step of a scheduler's retention, which leaves each task its newest 20 runs.
select null where false;

CREATE TRIGGER expire_listed_runs_body instead of insert on expire_listed_runs
begin
    delete from runs
    where run_id in (
        select run_id from json_each(new.run_ids_json) cross join ended_runs on run_id = value
        where is_settled and not is_among_newest
    );
end;

CREATE VIEW begin_pruning (event_id, subject_id, project_id) as
-- This routine audits run.prune. Then call prune_listed_runs, in as many transactions as it takes.
select null, null, null where false;

CREATE TRIGGER begin_pruning_body instead of insert on begin_pruning
begin
    insert into record_decision
    values (new.event_id, 'run.prune', new.project_id, new.subject_id, null);
end;

CREATE VIEW prune_listed_runs (event_id, subject_id, run_ids_json) as
-- This routine deletes the listed runs of the event's Project that had ended by its time, while the
-- policy still allows it.
select null, null, null where false;

CREATE TRIGGER prune_listed_runs_body instead of insert on prune_listed_runs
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

CREATE VIEW run_queue as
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

CREATE VIEW concurrency_limits as
select project_id, cast(value as integer) as most
from current_settings where name = 'concurrency' and is_set;

CREATE VIEW oldest_runs_of_projects as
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

CREATE VIEW lease (lease_until_ms) as
-- This view gives the time at which a lease taken now would end. A node renews it every few
-- seconds. When it ends, the node is taken for dead.
select now_ms + 30000 from clock;

CREATE VIEW start_runs (node, most, shared, by_settings) as
-- This routine settles the queue, and gives the node its own runs and, if it shares the work,
-- anyone's. With by_settings, the node runs no more of a Project's at once than its setting
-- `concurrency`.
select null, null, null, null where false;

CREATE TRIGGER start_runs_body instead of insert on start_runs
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

CREATE VIEW finish_run (run_id, node, state, reason, exit_code) as
-- This routine records how a run ended, if the run is still this node's.
select null, null, null, null, null where false;

CREATE TRIGGER finish_run_body instead of insert on finish_run
begin
    update runs
    set state = new.state, reason = new.reason, exit_code = new.exit_code,
        finished_at_ms = (select now_ms from clock), lease_until_ms = null
    where run_id = new.run_id and node = new.node and finished_at_ms is null;
end;

CREATE VIEW stop_run (event_id, subject_id, project_id, run_id) as
-- This routine cancels a queued run. A running one is flagged, for its node to act on.
select null, null, null, null where false;

CREATE TRIGGER stop_run_body instead of insert on stop_run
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

CREATE VIEW startable_runs as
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

CREATE VIEW stop_tasks (event_id, subject_id, project_id, target, task_keys_json) as
-- This routine does to each live run of these tasks what stop_run does to one.
select null, null, null, null, null where false;

CREATE TRIGGER stop_tasks_body instead of insert on stop_tasks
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

CREATE VIEW check_retries (retries, delay_ms) as
select null, null where false;

CREATE TRIGGER check_retries_body instead of insert on check_retries
begin
    select raise(abort, 'retries_in_range')
    where new.retries <> cast(min(max(cast(new.retries as integer), 0), 10) as text);
    select raise(abort, 'retry_delay_in_range')
    where new.delay_ms <> cast(min(max(cast(new.delay_ms as integer), 0), 86400000) as text);
end;

CREATE VIEW task_retries as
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

CREATE VIEW due_retries as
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

CREATE VIEW waiting_retries as
select run_id, task_key from runs indexed by live_runs
where state = 'queued' and finished_at_ms is null and cause = 'retry';

CREATE VIEW failures_being_retried as
select after_run_id as run_id from runs where finished_at_ms is null and cause = 'retry';

CREATE VIEW hurry_retry (task_key) as
select null where false;

CREATE TRIGGER hurry_retry_body instead of insert on hurry_retry
begin
    update runs set delayed_until_ms = now_ms from clock
    where run_id in (select run_id from waiting_retries where task_key = new.task_key)
      and delayed_until_ms > now_ms;
end;

CREATE VIEW open_requests as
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

CREATE VIEW revoked_requests as
select run_id, attempt_id from open_requests as request join operations as asked using (operation)
where not exists (
    select 1 from current_bindings join role_permissions using (role)
    where project_id = request.project_id and subject_id = request.subject_id
      and permission = asked.permission
) and not exists (
    select 1 from current_apps
    where subject_id = request.subject_id and instr(',' || scopes || ',', ',' || asked.scope || ',')
);

CREATE VIEW revoked_runs as
select run_id from revoked_requests where run_id is not null;

CREATE VIEW end_revoked_runs (unused) as
select null where false;

CREATE TRIGGER end_revoked_runs_body instead of insert on end_revoked_runs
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

CREATE VIEW runs_alive as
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

CREATE VIEW task_logs as
-- This view shows what the name of a task's logs is made from.
select head.task_key, head.project_id, number, log_name, command as program
from tasks as head
cross join task_numbers using (task_key, project_id)
cross join task_revisions using (task_key, revision)
cross join execution_revisions using (execution_key);

CREATE VIEW run_logs as
-- This view lists the runs that started, each of which has a log on its node.
select
    run_id, task_key, project_id, state, exit_code, node, admitted_at_ms, started_at_ms,
    finished_at_ms
from runs cross join tasks using (task_key) where started_at_ms is not null;

CREATE VIEW run_states (state, kind) as
values
    ('queued', 'active'), ('running', 'active'),
    ('succeeded', 'succeeded'),
    ('failed', 'failed'), ('timed_out', 'failed'), ('lost', 'failed'),
    ('cancelled', 'unfinished'), ('skipped', 'unfinished'), ('missed', 'unfinished');

CREATE VIEW failed_states as
select state from run_states where kind = 'failed';

CREATE VIEW trusted_holders as
select project_id, holder from grant_revisions as trust
where kind = 'trust' and is_granted and revision = (
    select max(revision) from grant_revisions
    where project_id = trust.project_id and holder = trust.holder and kind = 'trust' and item = ''
);

CREATE VIEW grant_history as
select
    project_id, holder, kind, item, revision, is_granted, sealed_name,
    operation = 'grant.set' as is_by_hand, subject_id as created_by,
    occurred_at_ms as created_at_ms
from grant_revisions join attributed_events using (audit_key, project_id);

CREATE VIEW current_grants as
select * from grant_history as given
where revision = (
    select max(revision) from grant_revisions
    where project_id = given.project_id and holder = given.holder and kind = given.kind
      and item = given.item
);

CREATE VIEW put_grants (grants_json) as
select null where false;

CREATE TRIGGER put_grants_body instead of insert on put_grants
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

CREATE VIEW note_asks (project_id, asker, asks_json) as
select null, null, null where false;

CREATE TRIGGER note_asks_body instead of insert on note_asks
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

CREATE VIEW ask_history as
select * from variable_asks;

CREATE VIEW first_project as
select project_id from role_bindings order by audit_key limit 1;

CREATE VIEW node_admins as
select subject_id from current_bindings join first_project using (project_id)
where (role, 'secret.manage') in (select * from role_permissions);

CREATE VIEW subscription_places as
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

CREATE VIEW sandbox_places as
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

CREATE VIEW subscription_sandboxes as
select project_id, subscription_id, sandbox, place
from subscription_heads
join subscription_places using (project_id, subscription_id, revision)
join sandbox_places using (project_id, place);

CREATE VIEW sandboxed_projects as
select project_id from projects
where project_id not in (select project_id from first_project)
  and (project_id, 'project') not in (select project_id, holder from trusted_holders);

CREATE VIEW execution_words as
select execution_key, line glob '*[;&|<>`$(' || char(10) || ']*' as needs_a_shell, replace(
    replace(replace(replace(replace(replace(replace(replace(replace(replace(replace(replace(
        ' ' || line || ' ' || coalesce(work_dir || '/', ''),
    '''', ' '), '"', ' '), ';', ' '), '&', ' '), '|', ' '), '(', ' '), ')', ' '), '<', ' '),
    '`', ' '), char(9), ' '), char(10), ' '), '/', '/ '
) as words
from execution_revisions join execution_lines using (execution_key);

CREATE VIEW task_folders as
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

CREATE VIEW task_sandboxes as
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

CREATE VIEW current_task_sandboxes as
select project_id, task_key, sandbox
from tasks cross join task_sandboxes using (task_key, revision, project_id);

CREATE VIEW sandbox_overview as
select *, exists (
    select 1 from pull_attempts
    where project_id = box.project_id and 'subscription/' || subscription_id = box.sandbox
      and finished_at_ms is null and state = 'running'
) as is_being_pulled,
(project_id, sandbox) in (select project_id, holder from trusted_holders) as is_trusted
from sandbox_places as box;

CREATE VIEW project_sandboxes as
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

CREATE VIEW narrow_subjects as
select subject_id, project_id, sandbox as holder from run_subjects where sandbox <> 'project'
union all
select subject_id, project_id, 'app/' || client_id from current_apps as app
where exists (
    select 1 from grant_revisions
    where project_id = app.project_id and holder = 'app/' || app.client_id
);

CREATE VIEW writing_sandbox as
select audit_key, operation, sandbox
from current_authority cross join run_subjects using (subject_id) where sandbox <> 'project';

CREATE VIEW require_own_revision (task_key, revision, is_a_follower) as
select null, null, null where false;

CREATE TRIGGER require_own_revision_body instead of insert on require_own_revision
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

CREATE VIEW require_own_tasks (task_keys_json) as
select null where false;

CREATE TRIGGER require_own_tasks_body instead of insert on require_own_tasks
when exists (select 1 from writing_sandbox)
begin
    insert into require_own_revision
    select task_key, revision, false from tasks
    where task_key in (select value from json_each(new.task_keys_json));
end;

CREATE VIEW require_a_node_admin (unused) as
select null where false;

CREATE TRIGGER require_a_node_admin_body instead of insert on require_a_node_admin
begin
    select raise(abort, 'only_a_node_admin_lets_code_out')
    from current_authority join sandboxed_projects using (project_id)
    where subject_id not in node_admins;
end;

CREATE VIEW sandbox_scopes (scope, sandboxes) as
values ('envs', '%'), ('envs-write', '%'), ('system', '%'), ('crons', 'subscription/%');

CREATE VIEW expired_script_runs as
select project_id, audit_key
from script_runs join audit_events using (audit_key, project_id), clock, script_limits
where occurred_at_ms < now_ms - kept_ms and lease_until_ms < now_ms - kept_ms;

CREATE VIEW script_run_places as
select run.audit_key, subscription_id, place
from script_runs as run join subscription_places using (project_id)
where substr(path || '/', 1, length(place) + 1) = place || '/';

CREATE VIEW script_run_sandboxes as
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

CREATE VIEW script_run_overview as
select
    audit_key as id, 0 as run_id, project_id, path, sandbox, node, stop_requested,
    run.reason, exit_code,
    case when state = 'running' and lease_until_ms < now_ms then 'lost' else state end as state,
    subject_id as started_by, started_at_ms as admitted_at_ms, started_at_ms, finished_at_ms
from script_runs as run join audit_events using (audit_key, project_id), clock;

CREATE VIEW revoked_script_runs as
select audit_key from script_runs join audit_events as event using (audit_key, project_id)
where finished_at_ms is null and not exists (
    select 1 from current_bindings join role_permissions using (role)
    where project_id = event.project_id and subject_id = event.subject_id
      and permission = 'code.write'
);

CREATE VIEW begin_script_run (event_id, subject_id, project_id, target, path, task_key) as
select null, null, null, null, null, null where false;

CREATE TRIGGER begin_script_run_body instead of insert on begin_script_run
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

CREATE VIEW claim_script_run (id, node) as
select null, null where false;

CREATE TRIGGER claim_script_run_body instead of insert on claim_script_run
begin
    update script_runs
    set node = new.node, sandbox = (select sandbox from script_run_sandboxes where audit_key = new.id)
    where audit_key = new.id and node is null and finished_at_ms is null;
end;

CREATE VIEW renew_script_run (node) as
select null where false;

CREATE TRIGGER renew_script_run_body instead of insert on renew_script_run
begin
    update script_runs set lease_until_ms = (select lease_until_ms from lease)
    where node = new.node and finished_at_ms is null;
end;

CREATE VIEW finish_script_run (node, state, reason, exit_code) as
select null, null, null, null where false;

CREATE TRIGGER finish_script_run_body instead of insert on finish_script_run
begin
    update script_runs
    set state = new.state, reason = new.reason, exit_code = new.exit_code,
        finished_at_ms = (select now_ms from clock)
    where node = new.node and finished_at_ms is null;
end;

CREATE VIEW stop_script_run (event_id, subject_id, project_id, target, id) as
select null, null, null, null, null where false;

CREATE TRIGGER stop_script_run_body instead of insert on stop_script_run
begin
    insert into record_decision
    values (new.event_id, 'script.stop', new.project_id, new.subject_id, new.target);
    update script_runs set stop_requested = true
    where audit_key = new.id and finished_at_ms is null
      and project_id = (select project_id from current_authority);
end;

CREATE VIEW note_script_edit (project_id, path) as
select null, null where false;

CREATE TRIGGER note_script_edit_body instead of insert on note_script_edit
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

CREATE VIEW script_faults (fault, item) as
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

CREATE VIEW script_authority as
select * from current_authority
where operation in ('script.write', 'script.replace', 'script.keep');

CREATE VIEW script_limits (kept_ms, most_versions, most_run_versions, news_ms) as
values (30 * cast(86400000 as bigint), 50, 3, 7 * 86400000);

CREATE VIEW expired_script_versions as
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

CREATE VIEW leaving_script_versions as
select * from expired_script_versions
where (project_id, path) in (
    select project_id, path from script_versions
    where audit_key = (select audit_key from script_authority)
);

CREATE VIEW spent_script_texts as
select distinct project_id, digest from leaving_script_versions as leaving
where digest is not null and not exists (
    select 1 from script_versions
    where digest = leaving.digest and project_id = leaving.project_id
      and (path, version) not in (select path, version from leaving_script_versions)
);

CREATE VIEW script_version_history as
select
    project_id, path, version, origin, digest, size, subject_id as kept_by,
    occurred_at_ms as kept_at_ms, coalesce(written_at_ms, occurred_at_ms) as written_at_ms
from script_versions join attributed_events using (audit_key, project_id);

CREATE VIEW script_claims as
select project_id, subscription_id, path, digest, false as is_folder
from subscription_heads join pulled_files using (project_id, subscription_id)
union all
select project_id, subscription_id, place, null, not is_file
from subscription_heads as head
join subscription_places using (project_id, subscription_id, revision)
where not exists (
    select 1 from pulls where project_id = head.project_id and subscription_id = head.subscription_id
);

CREATE VIEW living_script_edits as
select edit.*, occurred_at_ms as changed_at_ms
from script_edits as edit
join audit_events using (audit_key, project_id)
where (project_id, subscription_id) in (select project_id, subscription_id from subscription_heads)
  and (state <> 'replaced' or occurred_at_ms > (select now_ms - news_ms from clock, script_limits));

CREATE VIEW moving_script_edits as
select
    project_id, subscription_id, state, digest,
    new_path || substr(path, length(old_path) + 1) as path
from pull_move_history join script_edits using (project_id, subscription_id)
where is_pending
  and (path = old_path or is_folder and substr(path, 1, length(old_path) + 1) = old_path || '/');

CREATE VIEW script_run_times as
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

CREATE VIEW script_news as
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

CREATE VIEW put_script_version (path, origin, digest, size, written_at_ms) as
select null, null, null, null, null where false;

CREATE TRIGGER put_script_version_body instead of insert on put_script_version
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

CREATE VIEW put_script_edit (path, subscription_id, state, digest, upstream) as
select null, null, null, null, null where false;

CREATE TRIGGER put_script_edit_body instead of insert on put_script_edit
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

CREATE VIEW finish_script_change (nothing_given) as
select null where false;

CREATE TRIGGER finish_script_change_body instead of insert on finish_script_change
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

CREATE VIEW record_file_change (event_id, subject_id, project_id, operation, path) as
select null, null, null, null, null where false;

CREATE TRIGGER record_file_change_body instead of insert on record_file_change
begin
    select raise(abort, 'change_fits_its_operation')
    where new.operation not in (select operation from operations where revises = 'file');
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.path);
end;

CREATE VIEW library_entries as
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

CREATE VIEW package_alphabet (characters) as
values ('abcdefghijklmnopqrstuvwxyz-0123456789._ABCDEFGHIJKLMNOPQRSTUVWXYZ');

CREATE VIEW listed_packages as
select project_id, kind, name, revision, audit_key, package, version
from (
    select *, row_number() over (
        partition by project_id, kind, package order by version = '', audit_key desc, name desc
    ) as turn
    from library_entries
)
where turn = 1;

CREATE VIEW current_libraries as
select
    project_id, kind, name, revision, subject_id as created_by, occurred_at_ms as created_at_ms,
    package
from listed_packages join audit_events using (audit_key, project_id);

CREATE VIEW revise_libraries (event_id, subject_id, project_id, operation, libraries_json) as
select null, null, null, null, null where false;

CREATE TRIGGER revise_libraries_body instead of insert on revise_libraries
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

CREATE VIEW put_libraries (event_id, subject_id, project_id, operation, libraries_json) as
select null, null, null, null, null where false;

CREATE TRIGGER put_libraries_body instead of insert on put_libraries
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

CREATE VIEW begin_library_install (event_id, subject_id, project_id) as
select null, null, null where false;

CREATE TRIGGER begin_library_install_body instead of insert on begin_library_install
begin
    insert into record_decision
    values (new.event_id, 'library.install', new.project_id, new.subject_id, null);
    insert into require_a_node_admin values (null);
    delete from library_orders where project_id = (select project_id from current_authority);
end;

CREATE VIEW projects_with_extra as
select project_id, envs.secret_ref
from current_secrets join current_environments as envs using (project_id)
where kind = 'hook' and name = 'extra.sh'
  and project_id in (select project_id from projects where status = 'active');

CREATE VIEW check_url (url) as
select null where false;

CREATE TRIGGER check_url_body instead of insert on check_url when new.url is not null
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

CREATE VIEW known_settings (name, kind, default_value, meaning) as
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

CREATE VIEW code_settings as
select name, kind from known_settings where kind in ('mirror', 'proxy', 'key');

CREATE VIEW new_setting_secrets as
select setting.name as setting, secret.name as secret_name
from open_batch as batch
cross join code_settings as setting
cross join secret_revisions as secret
    on secret.project_id = batch.project_id and secret.kind = 'setting'
   and secret.name = setting.name || '/' || batch.audit_key;

CREATE VIEW current_settings as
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

CREATE VIEW put_setting (name, value, after_revision) as
select null, null, null where false;

CREATE TRIGGER put_setting_body instead of insert on put_setting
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

CREATE VIEW setting_history as
select
    project_id, name, revision, value, subject_id as created_by,
    min(occurred_at_ms) over (partition by project_id, name order by revision desc) as created_at_ms,
    secret_name
from setting_revisions as setting join audit_events using (audit_key, project_id)
where (select sealed from batches where audit_key = setting.audit_key);

CREATE VIEW project_timezones as
select project_id, coalesce(value, (
    select timezone
    from task_numbers cross join trigger_revisions using (task_key)
    where project_id = setting.project_id and revision = 1 and timezone is not null
    order by number limit 1
), 'Asia/Shanghai') as timezone
from current_settings as setting where name = 'timezone';

CREATE VIEW last_attempts as
select * from pull_attempts as attempt
where attempt_id = (
    select max(attempt_id) from pull_attempts
    where project_id = attempt.project_id and subscription_id = attempt.subscription_id
      and finished_at_ms is not null and state <> 'cancelled'
);

CREATE VIEW request_pulls (event_id, subject_id, project_id, operation, ids_json) as
select null, null, null, null, null where false;

CREATE TRIGGER request_pulls_body instead of insert on request_pulls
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

CREATE VIEW begin_pull (project_id, subscription_id, node, after_attempt_id, may_be_retried) as
select null, null, null, null, null where false;

CREATE TRIGGER begin_pull_body instead of insert on begin_pull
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

CREATE VIEW finish_pull (node, state, commit_id, error) as
select null, null, null, null where false;

CREATE TRIGGER finish_pull_body instead of insert on finish_pull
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

CREATE VIEW pull_schedules as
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

CREATE VIEW checkouts as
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

CREATE VIEW place_moves_due as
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

CREATE VIEW pull_tasks as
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

CREATE VIEW unmatched_scripts as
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

CREATE VIEW find_moves (scripts_json) as
select null where false;

CREATE TRIGGER find_moves_body instead of insert on find_moves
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

CREATE VIEW tasks_to_move as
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

CREATE VIEW pull_move_history as
select project_id, subscription_id, pull_no, old_path, new_path, is_folder, is_shared, pull_no > (
    select coalesce(max(pull_no), 0) from pull_attempts
    where project_id = pull.project_id and subscription_id = pull.subscription_id
) as is_pending
from pull_history as pull join pull_moves using (audit_key);

CREATE VIEW pull_history as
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

CREATE VIEW scripts_to_remove as
select project_id, subscription_id, script
from pulls as pull cross join pull_changes using (audit_key)
where change = 'archive' and audit_key in (select audit_key from change_sets) and pull_no > (
    select coalesce(max(pull_no), 0) from pull_attempts
    where project_id = pull.project_id and subscription_id = pull.subscription_id
) and (
    select archived from task_scripts
    where project_id = pull.project_id and task_id = pull_changes.task_id
);

CREATE VIEW ql_filters as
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

CREATE VIEW ql_lines as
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

CREATE VIEW task_words as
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

CREATE VIEW task_scripts as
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

CREATE VIEW pull_rules as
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

CREATE VIEW changes_due as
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

CREATE VIEW tasks_to_add as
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

CREATE VIEW plan_pull (attempt_id, commit_id, folder, content_digest, scripts_json, files_json) as
select null, null, null, null, null, null where false;

CREATE TRIGGER plan_pull_body instead of insert on plan_pull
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

CREATE VIEW passing_pull_errors (error) as
values
    ('source_unreachable'), ('source_server_failed'), ('pull_timed_out'), ('pull_was_cut_off'),
    ('vault_unreachable'), ('vault_sealed'),
    ('store_busy'), ('store_contended'), ('store_unreachable');

CREATE VIEW pull_retry_rules as
select
    project_id, subscription_id, cast(retries.value as integer) as retries,
    cast(delay.value as integer) as delay_ms
from subscription_heads
join projects using (project_id)
join current_settings as retries using (project_id)
join current_settings as delay using (project_id)
where enabled and status = 'active' and retries.name = 'pull-retries' and delay.name = 'retry-delay';

CREATE VIEW due_pull_retries as
select attempt_id, try_no + 1 as try_no, finished_at_ms + (delay_ms << try_no - 1) as retry_at_ms
from pull_attempts join pull_retry_rules using (project_id, subscription_id)
where error in passing_pull_errors and try_no <= retries and not stop_requested;

CREATE VIEW untold_pull_failures as
select attempt_id from pull_attempts as attempt
where state = 'failed' and (follows_untold_failure or 'failed' is not (
    select state from pull_attempts
    where project_id = attempt.project_id and subscription_id = attempt.subscription_id
      and attempt_id < attempt.attempt_id and finished_at_ms is not null and state <> 'cancelled'
    order by attempt_id desc limit 1
));

CREATE VIEW tell_of_failed_pull (project_id, subscription_id) as
select null, null where false;

CREATE TRIGGER tell_of_failed_pull_body instead of insert on tell_of_failed_pull
begin
    insert into queue_facts
    select
        project_id, 'pull_failed', caption || ': ' || error,
        json_object('subscription', caption, 'error', error)
    from subscription_captions join last_attempts using (project_id, subscription_id)
    where project_id = new.project_id and subscription_id = new.subscription_id and state = 'failed';
end;

CREATE VIEW cancel_pull_retries (unused) as
select null where false;

CREATE TRIGGER cancel_pull_retries_body instead of insert on cancel_pull_retries
begin
    update pull_attempts set state = 'cancelled', finished_at_ms = (select now_ms from clock)
    where state = 'queued' and retry_at_ms is not null and (project_id, subscription_id)
        not in (select project_id, subscription_id from pull_retry_rules);
end;

CREATE VIEW subscription_code as
select
    project_id, subscription_id, revision,
    json_array(
        legacy_created_at, alias, kind, url, branch, whitelist, blacklist, dependences, extensions,
        removed, adds_tasks, archives_tasks, needs_review, is_held, pinned_commit
    ) as fields
from subscription_revisions;

CREATE VIEW task_subscriptions as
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

CREATE VIEW put_subscription (
    subscription_id, after_revision, legacy_created_at, spec_json, options_json
) as
select null, null, null, null, null where false;

CREATE TRIGGER put_subscription_body instead of insert on put_subscription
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

CREATE VIEW link_task (task_id, script) as
select null, null where false;

CREATE TRIGGER link_task_body instead of insert on link_task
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

CREATE VIEW subscription_history as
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

CREATE VIEW subscription_captions as
select
    project_id, subscription_id,
    subscription_id || coalesce(' (' || substr(name, 1, 60) || ')', '') as caption
from subscription_revisions as subscription
where revision = (
    select max(revision) from subscription_revisions
    where project_id = subscription.project_id and subscription_id = subscription.subscription_id
);

CREATE VIEW subscription_overview as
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

CREATE VIEW runs_whose_logs_stay as
select project_id, run_id from runs join tasks using (task_key) where finished_at_ms is null
union
select project_id, (
    select run_id from runs where task_key = tasks.task_key and started_at_ms is not null
    order by run_id desc limit 1
)
from tasks;

CREATE VIEW next_subscription_ids as
select project_id, 1 + max(
    (
        select coalesce(max(subscription_id), 0) from subscription_revisions
        where project_id = project.project_id
    ),
    iif(project_id in (select project_id from legacy_adoptions), 1000, 0)
) as subscription_id
from projects as project;

CREATE VIEW begin_new_subscription (event_id, subject_id, project_id, operation) as
select null, null, null, null where false;

CREATE TRIGGER begin_new_subscription_body instead of insert on begin_new_subscription
begin
    insert into begin_change_set values (
        new.event_id, new.subject_id, new.project_id, new.operation,
        (
            select cast(subscription_id as text) from next_subscription_ids
            where project_id = new.project_id
        )
    );
end;

CREATE VIEW schedules_due as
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

CREATE VIEW given_schedules as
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

CREATE VIEW pull_schedule_history as
select project_id, subscription_id, pull_no, script, schedule_from, expression
from given_schedules where audit_key in (select audit_key from change_sets);

CREATE VIEW stand_in_schedules as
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

CREATE VIEW triggers_to_schedule as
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

CREATE VIEW undue_schedules as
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

CREATE VIEW schedule_news as
select audit_key, schedule_from, json_object(
    'count', count(*), 'schedule', min(expression),
    'scripts', json_group_array(script) filter (where place <= 10)
) as facts
from (
    select *, row_number() over (partition by audit_key, schedule_from order by script) as place
    from given_schedules
)
group by audit_key, schedule_from;

CREATE VIEW summary_times as
select
    project_id,
    (cast(substr(value, 1, 2) as integer) * 60 + cast(substr(value, 4) as integer)) * 60000
        as time_of_day_ms
from current_settings where name = 'daily-summary' and value is not null;

CREATE VIEW summary_counts as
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

CREATE VIEW summary_outcomes as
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

CREATE VIEW summary_schedules as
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

CREATE VIEW queue_summary (project_id, utc_offset_ms) as
select null, null where false;

CREATE TRIGGER queue_summary_body instead of insert on queue_summary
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

CREATE VIEW task_links as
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

CREATE VIEW relinked_tasks as
select audit_key, project_id, task_key
from task_revisions as task
where case when instr(labels_json, '"cronledger/follows":') then
    labels_json ->> '$."cronledger/follows"' is not (
        select labels_json ->> '$."cronledger/follows"' from task_revisions
        where task_key = task.task_key and revision = task.revision - 1
    )
end;

CREATE VIEW check_chains (project_id) as
select null where false;

CREATE TRIGGER check_chains_body instead of insert on check_chains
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

CREATE VIEW check_sequels (audit_key) as
select null where false;

CREATE TRIGGER check_sequels_body instead of insert on check_sequels
begin
    insert into check_retries
    select distinct
        nullif(labels_json ->> '$."cronledger/retries"', ''),
        nullif(labels_json ->> '$."cronledger/retry-delay"', '')
    from task_revisions where audit_key = new.audit_key and instr(labels_json, '"cronledger/retr');
    insert into check_chains
    select project_id from relinked_tasks where audit_key = new.audit_key limit 1;
end;

CREATE VIEW require_own_followers (task_keys_json) as
select null where false;

CREATE TRIGGER require_own_followers_body instead of insert on require_own_followers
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

CREATE VIEW stranded_followers as
select link.project_id, link.task_key
from task_links as link
cross join task_revisions as follower using (task_key, revision)
cross join tasks as head on head.project_id = link.project_id and head.task_id = followed_id
cross join task_states as followed
    on followed.task_key = head.task_key and followed.revision = head.revision
where follower.enabled and followed.archived;

CREATE VIEW task_sequels as
select project_id, task_key, retries, retry_delay_ms, (
    select json_group_array(task_key) from task_links
    where project_id = head.project_id and followed_id = head.task_id
) as followers_json
from tasks as head cross join task_retries using (task_key);

CREATE VIEW task_identities as
select
    task_key, revision, audit_key, project_id, archived, name,
    (select line from execution_lines where execution_key = task.execution_key) as line,
    coalesce((
        select coalesce(expression, '@boot') from trigger_revisions
        where task_key = task.task_key and task_revision = task.revision and enabled
        order by trigger_no limit 1
    ), '@once') as schedule
from task_states as task;

CREATE VIEW task_code as
-- All of a revision that decides what runs, with what, and in which sandbox.
select
    task_key, revision, json_remove(spec_json, '$.overlap') as spec,
    (
        select json_group_object(key, value) from json_each(labels_json)
        where key glob 'cronledger/sandbox*'
    ) as sandbox
from task_revisions cross join execution_revisions using (execution_key);

CREATE VIEW start_task (subject_id, task, project_id) as
-- The task is named by its id, else its number, else its name. A denial is audited, and starts nothing.
select null, null, null where false;

CREATE TRIGGER start_task_body instead of insert on start_task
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

CREATE VIEW start_named_task (subject_id, matches, project_id, task_id, task_key) as
select null, null, null, null, null where false;

CREATE TRIGGER start_named_task_body instead of insert on start_named_task
begin
    select raise(abort, 'name_means_one_task') where new.matches <> 1;
    insert into start_tasks
    select lower(format(
        '%s-%s-4%s-8%s-%s', hex(randomblob(4)), hex(randomblob(2)), substr(hex(randomblob(2)), 2),
        substr(hex(randomblob(2)), 2), hex(randomblob(6))
    )), new.subject_id, new.project_id, new.task_id, json_array(new.task_key);
end;

CREATE VIEW task_history as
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

CREATE VIEW execution_lines as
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

CREATE VIEW task_overview as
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

CREATE VIEW check_cron (expression) as
select null where false;

CREATE TRIGGER check_cron_body instead of insert on check_cron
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

CREATE VIEW unplanned_triggers as
select task.project_id, task.task_id, expression, timezone
from triggers as head
cross join trigger_revisions as pinning using (task_key, trigger_no, revision)
cross join tasks as task using (task_key)
cross join task_revisions as newest on newest.task_key = task.task_key and newest.revision = task.revision
where head.due_at_ms is null and pinning.enabled and newest.enabled and kind = 'cron';

CREATE VIEW write_date as
select coalesce((
    select occurred_at_ms from audit_events
    where audit_key = (select audit_key from newest_write) and occurred_at_ms > now_ms
      and (occurred_at_ms <= now_ms + 60000 or now_ms < unixepoch('2025-01-01') * 1000)
), now_ms) as date_ms
from clock;

CREATE VIEW tasks_at as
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

CREATE VIEW event_rows (audit_key, kind, item, name) as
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

CREATE VIEW audit_touches as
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

CREATE VIEW audit_trail as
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

CREATE VIEW readable_audit_events as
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

CREATE VIEW task_names as
select tasks.project_id, tasks.task_id, number, name, task_key
from tasks join task_revisions using (task_key, revision) left join task_numbers using (task_key);

CREATE VIEW task_events (project_id, task_id, audit_key) as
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

CREATE VIEW subject_events as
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

CREATE VIEW operation_kinds as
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

CREATE VIEW audit_names as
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

CREATE VIEW ways_back as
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

CREATE VIEW change_history as
select
    audit_key, event_id, project_id, operation, subject_id,
    (select target from audit_trail where audit_key = event.audit_key) as target,
    occurred_at_ms, undone_by, other_way, task_count, setting_count,
    strftime('%Y-%m-%dT%H:%M:%fZ', occurred_at_ms / 1000.0, 'unixepoch') as occurred_at
from attributed_events as event cross join ways_back using (operation)
left join change_sets using (audit_key)
where outcome = 'allowed';

CREATE VIEW revision_origins as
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

CREATE VIEW setting_origins as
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

CREATE VIEW revised_tasks as
select audit_key, task_key, revision, (
    select revision from task_revisions
    where task_key = task.task_key and audit_key is not (select audit_key from open_batch)
    order by revision desc limit 1
) as newest
from task_revisions as task;

CREATE VIEW undo_obstacles as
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

CREATE VIEW open_undo as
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

CREATE VIEW tasks_to_undo as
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

CREATE VIEW triggers_to_undo as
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

CREATE VIEW settings_to_undo as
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

CREATE VIEW check_undo (undone_event_id) as
select null where false;

CREATE TRIGGER check_undo_body instead of insert on check_undo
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

CREATE VIEW undo_change_set (event_id, subject_id, project_id, undone_event_id) as
select null, null, null, null where false;

CREATE TRIGGER undo_change_set_body instead of insert on undo_change_set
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

CREATE VIEW project_problems (project_id, problem, count, since_ms, subject, code) as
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

CREATE VIEW projects_needing_a_scheduler as
select project_id from projects as project
where exists (select 1 from live_run_counts where project_id = project.project_id and state = 'queued')
   or exists (
       select 1 from tasks cross join schedules using (task_key)
       where project_id = project.project_id and armed
   );

CREATE VIEW project_health as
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

CREATE VIEW recent_failures as
select
    project_id, number as task_number, run_id, state, reason, exit_code, node, finished_at_ms,
    strftime('%Y-%m-%dT%H:%M:%fZ', finished_at_ms / 1000.0, 'unixepoch') as finished_at
from runs indexed by runs_by_end cross join task_numbers using (task_key)
where state in failed_states
  and finished_at_ms > (select now_ms - 86400000 from clock);

-- Tasks: immutable revisions, and a head that the revisions themselves move.
--
-- Every revision is written inside a batch (see the view open_batch), whose audit event says
-- who wrote it and when. Keys are integers handed out in order, so that a bulk load appends.

create table context_recipes (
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

insert into context_recipes (recipe_key, recipe_json) values (1, '{"secretRef":null}');

create trigger context_recipes_guard before insert on context_recipes
begin
    select raise(abort, 'recipe_key_is_unique')
    where exists (select 1 from context_recipes where recipe_key = new.recipe_key);
    select raise(abort, 'equal_recipes_are_one_row')
    where exists (select 1 from context_recipes where recipe_json = new.recipe_json);
    select raise(abort, 'recipe_is_authorized')
    where not exists (select 1 from current_authority where operation in ('env.apply', 'env.keep'));
end;

create trigger context_recipes_no_update before update on context_recipes
begin select raise(abort, 'context_recipes_append_only'); end;

create trigger context_recipes_no_delete before delete on context_recipes
begin select raise(abort, 'context_recipes_append_only'); end;

create table execution_revisions (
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

create trigger execution_revisions_guard before insert on execution_revisions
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

create trigger execution_revisions_no_update before update on execution_revisions
begin select raise(abort, 'execution_revisions_append_only'); end;

create trigger execution_revisions_no_delete before delete on execution_revisions
when not exists (select 1 from current_authority where operation = 'batch.discard')
  or exists (select 1 from task_revisions where execution_key = old.execution_key)
begin select raise(abort, 'execution_revisions_append_only'); end;

-- Each row is one state of a task, and never changes. Inserting one makes or moves the head in
-- tasks.
create table task_revisions (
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

create index task_revisions_of_batch on task_revisions (audit_key);

create trigger task_revisions_guard before insert on task_revisions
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

create trigger task_revisions_create_head after insert on task_revisions
when new.revision = 1
begin
    insert into tasks (task_key, project_id, task_id, revision)
    values (new.task_key, new.project_id, new.task_id, 1);
end;

create trigger task_revisions_move_head after insert on task_revisions
when new.revision > 1
begin
    -- Setting the ids too, for the head's guard to compare, would rewrite their index entry.
    update tasks set revision = new.revision
    where task_key = new.task_key and project_id = new.project_id and task_id = new.task_id;
    select raise(abort, 'task_identity_is_fixed') where changes() = 0;
end;

create trigger task_revisions_no_update before update on task_revisions
begin select raise(abort, 'task_revisions_append_only'); end;

create trigger task_revisions_no_delete before delete on task_revisions
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'task_revisions_append_only'); end;

-- Each row is a task's head. Only the triggers of task_revisions write it.
create table tasks (
    task_key   integer not null,
    project_id text    not null,
    task_id    text    not null,
    revision   integer not null,
    constraint task_key_is_unique primary key (task_key),
    constraint task_id_is_unique unique (project_id, task_id),
    constraint task_head_is_newest_revision
        foreign key (task_key, revision) references task_revisions
) strict;

create trigger tasks_guard before insert on tasks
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

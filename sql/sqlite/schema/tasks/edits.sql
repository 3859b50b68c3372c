-- Adding, editing, enabling, disabling, archiving and restoring tasks, all in change sets.
-- An archived task is a disabled one with the label cronledger/archived, which its digest covers.

-- The seals that release 0.1.0 gave its edits of one task. It takes no more rows.
create table task_edits (
    audit_key integer not null,
    task_key  integer not null,
    revision  integer not null,
    constraint edit_is_sealed_once primary key (audit_key),
    constraint edit_seals_one_revision foreign key (task_key, revision) references task_revisions
) strict;

create trigger task_edits_no_insert before insert on task_edits
begin select raise(abort, 'task_edits_append_only'); end;

create trigger task_edits_no_update before update on task_edits
begin select raise(abort, 'task_edits_append_only'); end;

create trigger task_edits_no_delete before delete on task_edits
begin select raise(abort, 'task_edits_append_only'); end;

create trigger task_revisions_fit_their_change_set after insert on task_revisions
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

create view task_states as
-- An archived task is a disabled one with the label cronledger/archived, which its digest covers.
select *, labels_json ->> '$."cronledger/archived"' is 'true' as archived from task_revisions;

create view task_transitions as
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

create view put_task (
    task_id, after_revision, name, enabled, labels_json, spec_json, mutation_id, content_digest
) as
-- after_revision is the one that the caller read, or 0 for a new task. A new task has the next
-- key, and its Project's recipe.
select null, null, null, null, null, null, null, null where false;

create trigger put_task_body instead of insert on put_task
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

-- This routine appends a revision of one trigger of a task that the open change set has revised.
create view put_trigger (task_id, trigger_no, enabled, spec_json, mutation_id, content_digest) as
select null, null, null, null, null, null where false;

create trigger put_trigger_body instead of insert on put_trigger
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

create view tasks_to_change as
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

create view triggers_to_repin as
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

-- This view shows what the panel tells tasks apart by: the name, the line and the first schedule.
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

create trigger change_sets_add_no_twin before insert on change_sets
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

create view task_code as
-- All of a revision that decides what runs, with what, and in which sandbox.
select
    task_key, revision, json_remove(spec_json, '$.overlap') as spec,
    (
        select json_group_object(key, value) from json_each(labels_json)
        where key glob 'cronledger/sandbox*'
    ) as sandbox
from task_revisions cross join execution_revisions using (execution_key);

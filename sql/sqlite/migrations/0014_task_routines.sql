-- Adding or editing a task. In one BEGIN IMMEDIATE transaction, call record_decision with the
-- operation and the task's id, then revise_task, revise_trigger for each one, and seal_task_edit.

create view task_to_revise as
-- Where the open edit's revision goes. A new task has the next key, and its Project's recipe.
select
    batch.audit_key, batch.mutation_id as batch_id, batch.project_id, batch.target as task_id,
    coalesce(head.task_key, (select coalesce(max(task_key), 0) + 1 from tasks)) as task_key,
    head.revision, before.execution_key, recipe.recipe_key, recipe.recipe_json
from open_batch as batch
join current_environments as newest using (project_id)
left join tasks as head on head.project_id = batch.project_id and head.task_id = batch.target
left join task_revisions as before using (task_key, revision)
join context_recipes as recipe
    on recipe.recipe_key = coalesce(before.recipe_key, newest.recipe_key);

create view revise_task (
    after_revision, name, enabled, labels_json, spec_json, mutation_id, content_digest
) as
-- after_revision is the one that the caller read, or 0 for a new task.
select null, null, null, null, null, null, null where false;

create trigger revise_task_body instead of insert on revise_task
begin
    select raise(abort, 'task_id_is_unique')
    from task_to_revise where new.after_revision = 0 and revision is not null;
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
        select spec_json from task_to_revise join execution_revisions using (execution_key)
    );
    insert into task_revisions
    select
        task_key, new.after_revision + 1, project_id, task_id,
        new.name, new.labels_json, new.enabled,
        (
            select max(execution_key) from execution_revisions
            where execution_key
                in (task.execution_key, (select max(execution_key) from execution_revisions))
              and spec_json = new.spec_json
        ),
        recipe_key, new.mutation_id, new.content_digest, audit_key
    from task_to_revise as task;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

create view revise_trigger (trigger_no, enabled, spec_json, mutation_id, content_digest) as
select null, null, null, null, null where false;

create trigger revise_trigger_body instead of insert on revise_trigger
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
    from task_to_revise as task;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

create view seal_task_edit (event_id) as
select null where false;

create trigger seal_task_edit_body instead of insert on seal_task_edit
begin
    insert into task_edits
    select audit_key, task_key, revision from task_to_revise where batch_id = new.event_id;
end;

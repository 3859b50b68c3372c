-- Adding or editing a task. One routine does what takes SQLite four, since it can hash.

set local search_path = ql3, pg_temp;

create function revise_task(
    event_id uuid, project_id text, operation text, task_id text, after_revision integer,
    name text, enabled boolean, labels_json text, spec_json text, triggers_json jsonb
) returns audit_events
language plpgsql security definer set search_path = ql3, pg_temp as $$
#variable_conflict use_variable
declare
    verdict audit_events;
    task    task_revisions;
    rule    text;
begin
    perform refuse('edit_seals_one_revision')
    where operation not in ('task.add', 'task.edit', 'task.enable', 'task.disable', 'task.archive');
    verdict := record_decision(event_id, operation, project_id, task_id);
    if verdict.outcome <> 'allowed' then
        return verdict;
    end if;

    select before.* into task
    from tasks as head join task_revisions as before using (task_key, revision)
    where head.project_id = project_id and head.task_id = task_id;
    perform refuse('task_id_is_unique') where found and after_revision = 0;
    task.task_key := coalesce(task.task_key, nextval('task_revisions_task_key_seq'));
    task.recipe_key := coalesce(task.recipe_key, (
        select recipe_key from current_environments as newest where newest.project_id = project_id
    ));
    if not exists (
        select from execution_revisions as e
        where e.execution_key = task.execution_key and e.spec_json = spec_json
    ) then
        task.execution_key := nextval('execution_revisions_execution_key_seq');
        insert into execution_revisions
        select
            task.execution_key, timeout_ms, kind, command, args_json, mode, account_variable,
            account_list, before_hook, after_hook, work_dir, log_name, overlap, spec_json
        from parse_task_spec(spec_json);
    end if;

    insert into task_revisions
    select
        task.task_key, task.execution_key, verdict.audit_key, after_revision + 1, task.recipe_key,
        enabled, project_id, task_id, name, labels_json,
        revision_mutation_id(event_id::text, task.task_key, 0),
        task_digest(project_id, task_id, name, enabled, labels_json, spec_json, recipe_json)
    from context_recipes where recipe_key = task.recipe_key;

    insert into trigger_revisions
    select
        task.task_key, given.no, coalesce(head.revision, 0) + 1, after_revision + 1, given.is_on,
        spec ->> 'kind', spec ->> 'expression', spec ->> 'timezone', spec ->> 'misfirePolicy',
        given.text, revision_mutation_id(event_id::text, task.task_key, given.no),
        trigger_digest(project_id, task_id, given.no, after_revision + 1, given.is_on, given.text)
    from (
        select
            no::integer, (pair -> 0)::boolean as is_on,
            pair ->> 1 as text, (pair ->> 1)::jsonb as spec
        from jsonb_array_elements(triggers_json) with ordinality as listed (pair, no)
    ) as given
    left join triggers as head on head.task_key = task.task_key and head.trigger_no = given.no;

    insert into task_edits values (verdict.audit_key, task.task_key, after_revision + 1);
    return verdict;
exception when integrity_constraint_violation or data_exception then
    -- As in adopt_tasks, the error would print the command.
    get stacked diagnostics rule = constraint_name;
    perform refuse(coalesce(nullif(rule, ''), 'task_spec_json_is_canonical'));
end $$;
comment on function revise_task is
    'after_revision is the one that the caller read, or 0 for a new task. triggers_json lists '
    '[enabled, spec as text] for each of its triggers, in order.';

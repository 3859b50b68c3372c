-- Adding, editing, enabling, disabling, archiving and restoring tasks, all in change sets.
-- A row of task_edits seals a change set that holds the one task that its event names.
-- An archived task is a disabled one with the label cronledger/archived, which its digest covers.
-- A change set is small beside its tables, so each lateral lookup ends in OFFSET 0, which
-- keeps the planner from reading a whole table in its place.

create table task_edits (
    audit_key bigint  not null,
    task_key  bigint  not null,
    revision  integer not null,
    constraint edit_is_sealed_once primary key (audit_key)
);
comment on table task_edits is 'Each row seals a change set that holds one revision of one task.';

create function task_edits_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('edit_is_sealed_once') from task_edits where audit_key = new.audit_key;
    perform refuse('edit_seals_one_revision')
    where (select count(*) from task_revisions where audit_key = new.audit_key) <> 1
       or not exists (
           select from open_batch join task_revisions using (audit_key)
           where audit_key = new.audit_key and task_key = new.task_key and revision = new.revision
             and task_id = target and batch_kind = 'change_set'
       );
    perform seal_change_set(mutation_id) from open_batch;
    return new;
end $$;
comment on function task_edits_guard is
    'This guard checks that the open change set holds only the revision that the row names, and '
    'then seals it.';

create trigger guard before insert on task_edits
for each row execute function task_edits_guard();

create trigger append_only before update or delete or truncate on task_edits
execute function refuse_change();

create function task_revisions_fit_their_change_set() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    batch record;
begin
    select task_change, recipe_key into batch
    from open_batch join current_environments using (project_id) where batch_kind = 'change_set';
    if not found then
        return null;
    end if;

    perform refuse(broken)
    from added,
    lateral (
        select * from task_states
        where task_key = added.task_key and revision = added.revision offset 0
    ) as task
    left join lateral (
        select * from task_states
        where task_key = task.task_key and revision = task.revision - 1 offset 0
    ) as before on true,
    lateral (values (case
        when before.audit_key = task.audit_key then 'change_set_revises_a_task_once'
        when task.revision = 1 and task.task_id like 'legacy-cron:%' then 'legacy_ids_are_reserved'
        when task.recipe_key <> coalesce(before.recipe_key, batch.recipe_key)
            then 'edit_keeps_the_environment'
        when task.archived and task.enabled or before.archived
            and (task.archived or batch.task_change not in ('restore', 'reconcile'))
            then 'archived_task_is_final'
        when not case batch.task_change
            when 'add' then task.revision = 1 and not task.archived
            when 'edit' then task.revision > 1 and not task.archived
            when 'reconcile' then true
            else exists (
                select from task_transitions
                where task_key = task.task_key and revision = task.revision - 1
                  and change = batch.task_change
                  and (name, execution_key, next_enabled, next_labels_json)
                      = (task.name, task.execution_key, task.enabled, task.labels_json)
                offset 0
            )
        end then 'change_fits_its_operation'
    end)) as judged (broken)
    where broken is not null;
    return null;
end $$;
comment on function task_revisions_fit_their_change_set is
    'This guard checks that a change set revises each task once, and only in the way that its '
    'operation allows.';

-- Triggers fire in the order of their names, so this one comes after `guard`.
create trigger in_change_set after insert on task_revisions referencing new table as added
execute function task_revisions_fit_their_change_set();

create function revise_task(
    event_id uuid, project_id text, operation text, task_id text, after_revision integer,
    name text, enabled boolean, labels_json text, spec_json text, triggers_json jsonb
) returns audit_events
language plpgsql security definer set search_path = ql3, pg_temp as $$
declare
    verdict audit_events;
begin
    perform refuse('edit_seals_one_revision') where operation not in (
        select known.operation from operations as known
        where task_change is not null and revises is null
    );
    verdict := begin_change_set(event_id, project_id, operation, task_id);
    if verdict.outcome = 'allowed' then
        perform refuse('edit_seals_one_revision')
        where (operation = 'task.add') <> (after_revision = 0);
        perform put_task(
            task_id, after_revision, name, enabled, labels_json, spec_json, triggers_json
        );
        insert into task_edits
        select audit_key, task_key, revision
        from task_revisions where audit_key = verdict.audit_key;
    end if;
    return verdict;
end $$;
comment on function revise_task is 'A whole change set of one task, with put_task''s arguments.';

create view task_states as
select *, labels_json::jsonb @> '{"cronledger/archived": "true"}' as archived from task_revisions;
comment on view task_states is
    'An archived task is disabled, and has the label cronledger/archived. Its digest covers that.';

create view task_transitions as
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
        when asked.change = 'archive'
            then labels_as_text(task.labels_json::jsonb || '{"cronledger/archived": "true"}')
        when asked.change = 'restore' and task.archived
            then labels_as_text(task.labels_json::jsonb - 'cronledger/archived')
        else task.labels_json
    end as next_labels_json
from task_states as task
cross join (values ('enable'), ('disable'), ('archive'), ('restore')) as asked (change);
comment on view task_transitions is
    'What each change of state makes of each revision. It leaves the rest as it is.';

create view triggers_to_repin as
select
    task.task_key, pinning.trigger_no, pinning.revision + 1 as revision,
    task.revision as task_revision, pinning.enabled, pinning.kind, pinning.expression,
    pinning.timezone, pinning.misfire_policy, pinning.spec_json, task.project_id, task.task_id
from task_revisions as task, lateral (
    select * from triggers join trigger_revisions using (task_key, trigger_no, revision)
    where task_key = task.task_key offset 0
) as pinning
where task.audit_key = (select audit_key from open_batch) and pinning.task_revision < task.revision;
comment on view triggers_to_repin is
    'The next revision of each trigger whose task the open batch has revised.';

create function put_task(
    task_id text, after_revision integer,
    name text, enabled boolean, labels_json text, spec_json text, triggers_json jsonb
) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
#variable_conflict use_variable
declare
    batch record;
    task  task_revisions;
    rule  text;
begin
    select audit_key, mutation_id::text as id, project_id, recipe_key into batch
    from open_batch join current_environments using (project_id) where batch_kind = 'change_set';
    perform refuse('write_is_in_open_batch') where not found;

    select before.* into task
    from tasks as head join task_revisions as before using (task_key, revision)
    where head.project_id = batch.project_id and head.task_id = task_id;
    perform refuse('task_id_is_unique') where found and after_revision = 0;
    task.task_key := coalesce(task.task_key, nextval('task_revisions_task_key_seq'));
    task.recipe_key := coalesce(task.recipe_key, batch.recipe_key);
    if not exists (
        select from execution_revisions as execution
        where execution.execution_key = task.execution_key and execution.spec_json = spec_json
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
        task.task_key, task.execution_key, batch.audit_key, after_revision + 1, task.recipe_key,
        enabled, batch.project_id, task_id, name, labels_json,
        revision_mutation_id(batch.id, task.task_key, 0),
        task_digest(batch.project_id, task_id, name, enabled, labels_json, spec_json, recipe_json)
    from context_recipes where recipe_key = task.recipe_key;

    insert into trigger_revisions
    select
        task.task_key, given.no, coalesce(head.revision, 0) + 1, after_revision + 1, given.is_on,
        spec ->> 'kind', spec ->> 'expression', spec ->> 'timezone', spec ->> 'misfirePolicy',
        given.text, revision_mutation_id(batch.id, task.task_key, given.no),
        trigger_digest(
            batch.project_id, task_id, given.no, after_revision + 1, given.is_on, given.text
        )
    from (
        select
            no::integer, (pair -> 0)::boolean as is_on,
            pair ->> 1 as text, (pair ->> 1)::jsonb as spec
        from jsonb_array_elements(triggers_json) with ordinality as listed (pair, no)
    ) as given
    left join triggers as head on head.task_key = task.task_key and head.trigger_no = given.no;
exception when integrity_constraint_violation or data_exception then
    -- As in adopt_tasks, the error would print the command.
    get stacked diagnostics rule = constraint_name;
    perform refuse(coalesce(nullif(rule, ''), 'task_spec_json_is_canonical'));
end $$;
comment on function put_task is
    'This routine adds or revises a task in the open change set. after_revision is the one that '
    'the caller read, or 0 for a new task. triggers_json lists [enabled, spec as text] for each '
    'trigger, in order.';

create function change_task_states(change text, task_keys bigint[]) returns setof bigint
language plpgsql security definer set search_path = ql3, pg_temp set jit = off
set enable_seqscan = off as $$
#variable_conflict use_column
declare
    batch record;
begin
    select audit_key, mutation_id::text as id, project_id into batch
    from open_batch where batch_kind = 'change_set';
    perform refuse('write_is_in_open_batch') where not found;
    perform refuse('change_fits_its_operation')
    where ($1 in ('enable', 'disable', 'archive', 'restore')) is not true;

    return query
    insert into task_revisions
    select
        task_key, execution_key, batch.audit_key, revision + 1, recipe_key, next_enabled,
        project_id, task_id, name, next_labels_json, revision_mutation_id(batch.id, task_key, 0),
        task_digest(
            project_id, task_id, name, next_enabled, next_labels_json,
            (select spec_json from execution_revisions where execution_key = task.execution_key),
            (select recipe_json from context_recipes where recipe_key = task.recipe_key)
        )
    from (select distinct unnest(task_keys)) as given (key), lateral (
        select * from task_transitions
        where task_key = given.key and change = $1
          and revision = (select revision from tasks where task_key = given.key)
        offset 0
    ) as task
    where project_id = batch.project_id
      and (next_enabled, next_labels_json) <> (enabled, labels_json)
    returning task_key;

    insert into trigger_revisions
    select
        task_key, trigger_no, revision, task_revision, enabled, kind, expression, timezone,
        misfire_policy, spec_json, revision_mutation_id(batch.id, task_key, trigger_no),
        trigger_digest(project_id, task_id, trigger_no, task_revision, enabled, spec_json)
    from triggers_to_repin where task_key = any (task_keys);
end $$;
comment on function change_task_states is
    'The change is enable, disable, archive or restore. Returns the keys of the tasks that it made '
    'a difference to.';

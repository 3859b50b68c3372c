-- Adding, editing, enabling, disabling, archiving and restoring tasks, all in change sets.
-- An archived task is a disabled one with the label cronledger/archived, which its digest covers.
-- A change set is small beside its tables, so each lateral lookup ends in OFFSET 0, which
-- keeps the planner from reading a whole table in its place.

create table task_edits (
    audit_key bigint  not null,
    task_key  bigint  not null,
    revision  integer not null,
    constraint edit_is_sealed_once primary key (audit_key)
);
comment on table task_edits is
    'Each row is a seal that release 0.1.0 gave to an edit of one task. The table takes no more '
    'rows.';

create trigger append_only before insert or update or delete or truncate on task_edits
execute function refuse_change();

create function task_revisions_fit_their_change_set() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    batch record;
begin
    select operation, task_change, recipe_key into batch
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
            and not exists (
                select from pull_changes
                where audit_key = task.audit_key and task_id = task.task_id and change = 'move'
            )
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

    if (batch.task_change = 'edit' or batch.operation = 'task.undo') and exists (
        select from added
        where (
            select (spec, sandbox) from task_code
            where task_key = added.task_key and revision = added.revision
        ) is distinct from (
            select (spec, sandbox) from task_code
            where task_key = added.task_key and revision = added.revision - 1
        )
    ) then
        perform refuse('edit_keeps_the_code') where not author_writes_code();
    end if;
    return null;
end $$;
comment on function task_revisions_fit_their_change_set is
    'This guard checks that a change set revises each task once, and only in the way that its '
    'operation allows. Whoever may not write code must keep it as it is.';

-- Triggers fire in the order of their names, so this one comes after `guard`.
create trigger in_change_set after insert on task_revisions referencing new table as added
execute function task_revisions_fit_their_change_set();

create view task_states as
select *, labels_json::jsonb @> '{"cronledger/archived": "true"}' as archived from task_revisions;
comment on view task_states is
    'This view shows the state of each revision of a task. An archived task is disabled, and has '
    'the label cronledger/archived. Its digest covers that.';

create view task_code as
select
    task_key, revision, spec_json::jsonb - 'overlap' as spec,
    (
        select jsonb_object_agg(key, value) from jsonb_each(labels_json::jsonb)
        where key like 'cronledger/sandbox%'
    ) as sandbox
from task_revisions join execution_revisions using (execution_key);
comment on view task_code is
    'This view shows all of a revision that decides what runs, with what, and in which sandbox.';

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
    'This view says what each change of state makes of each revision. It leaves the rest as it is.';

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
    'This view gives the next revision of each trigger whose task the open batch has revised.';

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
    'This routine enables, disables, archives or restores tasks. It returns the keys of the tasks '
    'that it made a difference to.';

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
comment on view task_identities is
    'This view shows what the panel tells tasks apart by: the name, the line and the first '
    'schedule.';

create function change_sets_add_no_twin() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    if not exists (
        select from current_authority join operations using (operation)
        where task_change in ('add', 'edit') and subject_id ~ '^(app|run)/'
    ) then
        return new;
    end if;
    perform refuse('task_row_is_unique')
    from task_identities as task
    where audit_key = new.audit_key and case
        -- Twins that a user made can still be pinned or labelled.
        when (name, line, schedule) = (
            select name, line, schedule from task_identities
            where task_key = task.task_key and revision = task.revision - 1
        ) then false
        else exists (
            select from tasks as head join task_identities as twin using (task_key, revision)
            where head.project_id = task.project_id and head.task_key <> task.task_key
              and twin.name = task.name and not twin.archived
              and twin.line = task.line and twin.schedule = task.schedule
        )
    end;
    return new;
end $$;
comment on function change_sets_add_no_twin is
    'This guard keeps an app or a run from adding a task twice, since the panel''s clients count '
    'on that refusal. A user may.';

create trigger no_twin before insert on change_sets
for each row execute function change_sets_add_no_twin();

create function planned_triggers(
    project_id text, task_id text, wanted_json jsonb, timezone text, misfire_policy text,
    first_timezone text
) returns table (enabled boolean, kind text, expression text, timezone text, misfire_policy text)
language sql stable security definer set search_path = ql3, pg_temp set jit = off as $$
    with task as materialized (
        select task_key, labels_json::jsonb as labels
        from tasks as head join task_revisions using (task_key, revision)
        where head.project_id = $1 and head.task_id = $2 and $1 in (table readable_projects)
    ),
    present as materialized (
        select pinning.*
        from triggers join trigger_revisions as pinning using (task_key, trigger_no, revision)
        where task_key = (select task_key from task)
    ),
    usual as (
        select
            coalesce(
                $4, labels ->> 'cronledger/timezone', first.timezone, first_timezone
            ) as timezone,
            coalesce(
                $5, labels ->> 'cronledger/misfire', first.misfire_policy, 'skip'
            ) as misfire_policy
        from (select) as one_row
        left join task on true
        left join (
            select * from present where kind = 'cron' order by enabled desc, trigger_no limit 1
        ) as first on true
    ),
    planned (trigger_no, enabled, kind, expression, timezone, misfire_policy) as (
        select
            no, true, case when wanted ->> 0 is null then 'boot' else 'cron' end, wanted ->> 0,
            case when wanted ->> 0 is not null then coalesce(wanted ->> 1, timezone) end,
            case when wanted ->> 0 is not null then coalesce(wanted ->> 2, misfire_policy) end
        from usual, jsonb_array_elements(wanted_json) with ordinality as listed (wanted, no)
        union all
        select trigger_no, false, kind, expression, timezone, misfire_policy from present
        where trigger_no > jsonb_array_length(wanted_json)
        union all
        select
            trigger_no, enabled, kind, expression,
            coalesce(case when enabled and kind = 'cron' then $4 end, timezone),
            coalesce(case when enabled and kind = 'cron' then $5 end, misfire_policy)
        from present where wanted_json is null
    )
    select enabled, kind, expression, timezone, misfire_policy from planned order by trigger_no;
$$;
comment on function planned_triggers is
    'This function lists the triggers that a task is to have after an edit. wanted_json lists '
    '[expression or null for @boot, zone, misfire policy], or is null to keep the schedules. What '
    'is left null is as in the task''s first schedule. A trigger keeps its number, so one that is '
    'no longer wanted is turned off.';

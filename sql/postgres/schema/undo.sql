-- Undo: a change set that puts back what an earlier one replaced, in all its tasks or settings or
-- in none. Its target is the earlier one's event. One call of undo_change_set does all of it.
-- As in tasks/edits.sql, each lateral lookup ends in OFFSET 0.

create view ways_back as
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
comment on view ways_back is
    'This view lists the operations that change something, each with the operation that undoes '
    'it, or else with the kind of change that has another way back.';

create view change_history with (security_barrier) as
select
    audit_key, event_id, project_id, operation, subject_id,
    (select target from audit_trail where audit_key = event.audit_key) as target,
    occurred_at_ms, undone_by, other_way, task_count, setting_count,
    to_timestamp(occurred_at_ms / 1000.0) as occurred_at
from attributed_events as event join ways_back using (operation)
left join change_sets using (audit_key)
where outcome = 'allowed'
  and project_id = any (array(select project_id from allowed_operations('audit.read')));
comment on view change_history is
    'This view shows each allowed event that changed something in one of the acting user''s '
    'Projects, and what its change set holds.';

create function key_of_event(event_id text) returns bigint
language plpgsql stable set search_path = ql3, pg_temp as $$
begin
    if $1 !~ '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' then
        return null;
    end if;
    return (select audit_key from audit_events as event where event.event_id = $1::uuid);
end $$;
comment on function key_of_event is
    'This function finds the audit event that a target names, and is null for any other text.';

create function task_origin(task_key bigint, revision integer) returns integer
language plpgsql stable set search_path = ql3, pg_temp as $$
declare
    reached integer := revision;
    event   record;
begin
    loop
        select operation, target into event
        from task_revisions as step join audit_events using (audit_key)
        where (step.task_key, step.revision) = ($1, reached)
          and (operation = 'task.undo' or operation like 'env.%');
        exit when not found;
        reached := case when event.operation <> 'task.undo' then reached else (
            select undone.revision from task_revisions as undone
            where undone.task_key = $1 and undone.revision < reached
              and audit_key = (select key_of_event(event.target))
        ) end - 1;
    end loop;
    return reached;
end $$;
comment on function task_origin is
    'This function gives the revision whose work a revision of a task stands for. An undo stands '
    'for the revision that it put back, and a step of the Envs for the revision before it. 0 is '
    'the time before the task.';

create function setting_origin(project_id text, name text, revision integer) returns integer
language sql stable set search_path = ql3, pg_temp as $$
    with recursive steps (reached) as (
        select $3
        union all
        select (
            select min(undone.revision) from setting_revisions as undone
            where (undone.project_id, undone.name) = ($1, $2) and undone.revision < reached
              and undone.audit_key = key_of_event(event.target)
        ) - 1
        from steps
        join setting_revisions as step on (step.project_id, step.name, step.revision) = ($1, $2, reached)
        join audit_events as event using (audit_key)
        where operation = 'setting.undo'
    )
    select min(reached) from steps;
$$;
comment on function setting_origin is 'This function does for a setting what task_origin does.';

create view revised_tasks as
select task.audit_key, task.task_key, task.revision, head.revision as newest
from task_revisions as task, lateral (
    select revision from task_revisions
    where task_key = task.task_key and audit_key is distinct from (select audit_key from open_batch)
    order by revision desc limit 1
) as head;
comment on view revised_tasks is
    'This view gives each revision of a task the newest one, leaving out that of the open batch.';

create view undo_obstacles as
select
    event.event_id, task_id as item, name || ' (' || task_id || ')' as title,
    later.operation as later_operation, later.subject_id as later_subject,
    task_origin(task_key, newest) = task_origin(task_key, revision - 1) as is_undone
from audit_events as event join revised_tasks as changed using (audit_key), lateral (
    select task_id, name, operation, subject_id
    from task_revisions join attributed_events using (audit_key)
    where task_key = changed.task_key and revision = changed.newest offset 0
) as later
where case when newest <> revision
    then task_origin(task_key, newest) <> task_origin(task_key, revision)
end
union all
select
    event.event_id, name, name, later.operation, later.subject_id,
    setting_origin(project_id, name, newest) = setting_origin(project_id, name, revision - 1)
from audit_events as event join setting_revisions as changed using (audit_key, project_id), lateral (
    select revision as newest, operation, subject_id
    from setting_revisions join attributed_events using (audit_key, project_id)
    where project_id = changed.project_id and name = changed.name
      and audit_key is distinct from (select audit_key from open_batch)
    order by revision desc limit 1
) as later
where setting_origin(project_id, name, newest) <> setting_origin(project_id, name, revision);
comment on view undo_obstacles is
    'This view lists, for each change, the tasks and settings that are no longer as it left them, '
    'with the change that each had last. Later changes that were themselves undone are in '
    'nobody''s way.';

create view open_undo as
select
    batch.operation, batch.target, undone.audit_key as undone_key,
    undone_by, other_way, task_count, setting_count
from open_batch as batch
left join lateral (
    select *
    from audit_events join ways_back using (operation) left join change_sets using (audit_key)
    where audit_key = (select key_of_event(batch.target))
      and project_id = batch.project_id and outcome = 'allowed'
    offset 0
) as undone on true
where batch.operation in ('task.undo', 'setting.undo');
comment on view open_undo is
    'This view has a row while an undo is open, with the change that it names, if its Project has '
    'that.';

create view tasks_to_undo as
select
    changed.task_key, newest + 1 as revision, old.project_id, old.task_id, old.name,
    case changed.revision when 1 then old.next_labels_json else old.labels_json end as labels_json,
    changed.revision > 1 and old.enabled as enabled, old.execution_key,
    (select recipe_key from task_revisions where task_key = changed.task_key and revision = newest)
        as recipe_key,
    old.revision as old_revision
from revised_tasks as changed, lateral (
    select * from task_transitions
    where task_key = changed.task_key and revision = greatest(changed.revision - 1, 1)
      and change = 'archive'
    offset 0
) as old
where changed.audit_key = (select undone_key from open_undo);
comment on view tasks_to_undo is
    'This view gives the next revision of each task that the open undo is about. It is the one '
    'before the change, in today''s environment. No task is ever deleted, so one that was added is '
    'archived.';

create view triggers_to_undo as
select
    task.task_key, now.trigger_no, now.revision + 1 as revision, task.revision as task_revision,
    old.task_revision = old_revision and old.enabled as enabled, old.kind, old.expression,
    old.timezone, old.misfire_policy, old.spec_json, task.project_id, task.task_id
from tasks_to_undo as task, lateral (
    select * from trigger_revisions
    where task_key = task.task_key and task_revision = task.revision - 1 offset 0
) as now, lateral (
    select * from trigger_revisions
    where task_key = task.task_key and trigger_no = now.trigger_no
      and task_revision in (old_revision, now.task_revision)
    order by task_revision limit 1
) as old;
comment on view triggers_to_undo is
    'This view gives the next revision of each trigger of those tasks. One that came later is '
    'turned off.';

create view settings_to_undo as
select distinct on (changed.name) changed.name, old.value, old.secret_name
from setting_revisions as changed
left join setting_revisions as old
    on (old.project_id, old.name, old.revision) = (changed.project_id, changed.name, changed.revision - 1)
where changed.audit_key = (select undone_key from open_undo)
order by changed.name, changed.revision;
comment on view settings_to_undo is
    'This view gives the value that the open undo puts back in each of its settings.';

create function check_undo() returns void
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    batch    open_undo;
    obstacle record;
begin
    select * into batch from open_undo;
    perform refuse(broken)
    from (values (case
        when batch.other_way = 'pull' then 'undo_leaves_pulls_alone'
        when batch.other_way = 'adoption' then 'undo_leaves_adoptions_alone'
        when batch.other_way = 'envs' then 'undo_leaves_envs_alone'
        when batch.undone_key is not null and batch.undone_by is distinct from batch.operation
            then 'undo_is_for_tasks_and_settings'
        when coalesce(batch.task_count + batch.setting_count, 0) = 0 then 'undo_names_a_change'
    end)) as judged (broken)
    where broken is not null;

    select *, count(*) over () as count into obstacle
    from undo_obstacles where event_id = batch.target::uuid order by is_undone desc, item limit 1;
    if found then
        perform refuse('change_is_undone_once') where obstacle.is_undone;
        perform refuse('undo_crosses_no_later_change', (
            to_jsonb(obstacle) - 'event_id' - 'is_undone'
        )::json);
    end if;
end $$;
comment on function check_undo is
    'This routine refuses the open undo unless its change can be taken back. The hint names the '
    'first task or setting that is in the way.';

create function change_sets_carry_out_their_undo() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    if not exists (select from current_authority where operation in ('task.undo', 'setting.undo')) then
        return new;
    end if;
    perform check_undo();
    perform refuse('undo_is_carried_out')
    from open_undo as batch
    where new.task_count <> batch.task_count
       or new.trigger_count <> (select count(*) from triggers_to_undo)
       or exists (
           select from tasks_to_undo as due
           where (name, labels_json, enabled, execution_key) is distinct from (
               select (name, labels_json, enabled, execution_key) from task_revisions
               where task_key = due.task_key and revision = due.revision
           )
       ) or exists (
           select from triggers_to_undo as due
           where (enabled, spec_json) is distinct from (
               select (enabled, spec_json) from trigger_revisions
               where task_key = due.task_key and trigger_no = due.trigger_no
                 and revision = due.revision
           )
       ) or new.setting_count <> (select count(*) from settings_to_undo) or exists (
           select name, value, secret_name from settings_to_undo
           except
           select name, value, secret_name from setting_revisions where audit_key = new.audit_key
       );
    return new;
end $$;
comment on function change_sets_carry_out_their_undo is
    'This guard lets an undo write all that its change replaced, and nothing else.';

create trigger undo before insert on change_sets
for each row execute function change_sets_carry_out_their_undo();

create function undo_change_set(
    undone_event_id uuid, project_id text default null, event_id uuid default gen_random_uuid()
) returns audit_events
language plpgsql security definer set search_path = ql3, pg_temp set jit = off
set enable_seqscan = off as $$
#variable_conflict use_column
declare
    undone record;
    event  audit_events;
begin
    select project_id, undone_by into undone
    from audit_events left join ways_back using (operation)
    where event_id = $1 and project_id = coalesce($2, project_id);
    perform refuse('undo_names_a_change') where not found and $2 is null;
    event := record_decision(
        $3, coalesce(undone.undone_by, 'task.undo'), coalesce($2, undone.project_id), $1::text
    );
    if event.outcome <> 'allowed' then
        return event;
    end if;
    perform check_undo();

    insert into task_revisions
    select
        task_key, execution_key, event.audit_key, revision, recipe_key, enabled, project_id,
        task_id, name, labels_json, revision_mutation_id($3::text, task_key, 0),
        task_digest(
            project_id, task_id, name, enabled, labels_json,
            (select spec_json from execution_revisions where execution_key = task.execution_key),
            (select recipe_json from context_recipes where recipe_key = task.recipe_key)
        )
    from tasks_to_undo as task;
    insert into trigger_revisions
    select
        task_key, trigger_no, revision, task_revision, enabled, kind, expression, timezone,
        misfire_policy, spec_json, revision_mutation_id($3::text, task_key, trigger_no),
        trigger_digest(project_id, task_id, trigger_no, task_revision, enabled, spec_json)
    from triggers_to_undo;
    insert into setting_revisions
    select project_id, name, revision + 1, due.value, event.audit_key, due.secret_name
    from settings_to_undo as due join current_settings using (name)
    where project_id = event.project_id;

    perform seal_change_set($3);
    return event;
end $$;
comment on function undo_change_set is
    'This routine takes back a change set of tasks or settings, as a new and sealed change set. '
    'It returns its audit event: unless the outcome of that is allowed, nothing was undone.';

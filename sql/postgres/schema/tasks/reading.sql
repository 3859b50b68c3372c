-- Views of tasks. They show public ids beside keys, and bytes as hex. Those that show tasks
-- show a login only the Projects that the policy lets it read.

create view task_history with (security_barrier) as
select
    head.task_key, head.project_id, head.task_id, task.revision, task.name, task.labels_json,
    task.enabled,
    -- Not a join, whose row counts under EXPLAIN would tell of another Project's commands.
    (select spec_json from execution_revisions where execution_key = task.execution_key),
    recipe.recipe_json,
    encode(task.mutation_id, 'hex')::uuid as mutation_id,
    encode(task.content_digest, 'hex') as content_digest,
    event.event_id as batch_id, event.operation, event.subject_id as created_by,
    created_at_ms, task.revision = head.revision as is_current,
    to_timestamp(created_at_ms / 1000.0) as created_at
from tasks as head
join task_revisions as task using (task_key)
join context_recipes as recipe using (recipe_key)
join attributed_events as event using (audit_key)
-- time_travel.sql says why the later revisions count.
cross join lateral (select (
    select min(occurred_at_ms) from task_revisions as later join audit_events using (audit_key)
    where later.task_key = task.task_key and later.revision >= task.revision
) as created_at_ms) as dated
where task.project_id = any (array(table readable_projects))
  and (select sealed from batches where audit_key = task.audit_key);
comment on view task_history is
    'This view shows every sealed revision of each task that the caller may read, with who made '
    'it and when.';

create view current_tasks as
select
    task.*, task_key in (table held_tasks) as held,
    (select subscription_id from task_subscriptions where task_key = task.task_key)
        as subscription_id,
    (select number from task_numbers where task_key = task.task_key),
    (select archived from task_states where task_key = task.task_key and revision = task.revision)
from task_history as task where is_current;
comment on view current_tasks is
    'This view shows the current revision of each task, with its number, its subscription and '
    'whether it is held or archived.';

create view execution_lines as
select execution_key, case kind when 'shell' then command else 'task ' || case
    when timeout_ms is null then ''
    when timeout_ms % 86400000 = 0 then '-m ' || timeout_ms / 86400000 || 'd '
    when timeout_ms % 3600000 = 0 then '-m ' || timeout_ms / 3600000 || 'h '
    when timeout_ms % 60000 = 0 then '-m ' || timeout_ms / 60000 || 'm '
    else '-m ' || trim_scale(timeout_ms / 1000.0) || 's '
end || (
    select string_agg(case
        when word = '' or word ~ '[ |&;<>()$`*?[{#~"''\t\n\\]'
            then '''' || replace(word, '''', '''"''"''') || ''''
        else word
    end, ' ' order by place)
    from unnest(
        array[case when command like '-%' then '--' end, command, nullif(mode, 'plain')]
        || account_variable || string_to_array(account_list, ' ')
        || case when args_json <> '[]' then
            case when command ~ '[.](m?js|pyc?|ts|sh)$' then '--' end
            || array(select jsonb_array_elements_text(args_json::jsonb))
        end
    ) with ordinality as listed (word, place)
) end as line
from execution_revisions;
comment on view execution_lines is
    'This view gives each execution''s line as a person would type it. Lists show and search this '
    'line.';

create view task_facts as
select
    head.task_key, head.project_id, head.task_id, number, head.revision, name, enabled, archived,
    labels_json,
    -- Not a join, whose row counts under EXPLAIN would tell of another Project's commands.
    (select spec_json from execution_revisions where execution_key = task.execution_key),
    encode(task.content_digest, 'hex') as content_digest,
    labels_json::jsonb ->> 'qinglong.io/legacy-pinned' = 'true' is true as pinned,
    (select line from execution_lines where execution_key = task.execution_key),
    (select handle from task_handles where task_key = head.task_key),
    exists (select from held_tasks where task_key = head.task_key offset 0) as held,
    exists (select from runnable_tasks where task_key = head.task_key offset 0) as runnable,
    (select obstacle from task_obstacles where task_key = head.task_key),
    (select subscription_id from task_subscriptions where task_key = head.task_key),
    (
        select coalesce(to_json(array_agg(array[expression, timezone] order by trigger_no))::text, '[]')
        from triggers join trigger_revisions using (task_key, trigger_no, revision)
        where task_key = head.task_key and enabled
    ) as schedules_json,
    (
        -- With the offset, or min() would walk every task's triggers in the order of their times.
        select min(due_at_ms)
        from (select due_at_ms from triggers where task_key = head.task_key and enabled offset 0) own
    ) as due_at_ms,
    coalesce((
        select max(state) from runs  -- running sorts after queued
        where task_key = head.task_key and finished_at_ms is null
    ), 'idle') as activity,
    (
        select state from runs where task_key = head.task_key and state <> 'skipped'
        order by task_key desc, run_id desc limit 1
    ) as last_state,
    enabled and (
        select state from runs
        where task_key = head.task_key and state = any (array(table failed_states) || '{succeeded}')
        order by task_key desc, run_id desc limit 1
    ) <> 'succeeded' is true as failing,
    (
        select coalesce(
            json_agg(json_build_array(run_id, state, state in (table failed_states)))::text, '[]'
        )
        from (
            select run_id, state from runs where task_key = head.task_key and state <> 'skipped'
            order by task_key desc, run_id desc limit 10
        ) as recent
    ) as recent_runs_json,
    (
        select occurred_at_ms from task_revisions join audit_events using (audit_key)
        where task_key = head.task_key and revision = 1
    ) as added_at_ms,
    (select occurred_at_ms from audit_events where audit_key = task.audit_key) as revised_at_ms,
    -- Not a join, which a plan would make even for a row whose columns it does not need.
    (
        select run_id from runs where task_key = head.task_key and started_at_ms is not null
        order by task_key desc, run_id desc limit 1
    ),
    (
        select started_at_ms from runs where task_key = head.task_key and started_at_ms is not null
        order by task_key desc, run_id desc limit 1
    ),
    (
        select finished_at_ms from runs where task_key = head.task_key and started_at_ms is not null
        order by task_key desc, run_id desc limit 1
    )
from tasks as head
join task_numbers using (task_key, project_id)
join task_states as task using (task_key, revision);
comment on view task_facts is 'This view is task_overview for every Project.';

create view task_overview with (security_barrier) as
select * from task_facts where project_id = any (array(table readable_projects));
comment on view task_overview is
    'This view shows every task that the caller may read, with all that a list filters, sorts or '
    'shows. A column is worked out only if it is used.';
comment on column task_overview.schedules_json is
    'This lists each enabled schedule as [expression, zone].';
comment on column task_overview.failing is
    'This is true if the task is enabled, and has failed since it last succeeded.';
comment on column task_overview.run_id is 'This is the task''s last run that started.';

create function list_tasks(
    project_id text, task_keys bigint[] default null, numbers bigint[] default null,
    is_archived boolean default null, subscriptions_json jsonb default null,
    states_json jsonb default null, wanted_labels jsonb default '[]', pattern text default null,
    search_in_json jsonb default '[]', sort text default null, direction integer default 1,
    pinned_first boolean default false, as_the_panel boolean default false,
    most bigint default null, skipped bigint default 0, with_recent_runs boolean default false
) returns table (
    key bigint, id text, number bigint, handle text, name text, command text, spec_json text,
    labels_json text, enabled boolean, archived boolean, pinned boolean, held boolean,
    runnable boolean, obstacle text, failing boolean, revision integer, content_digest text,
    subscription bigint, schedules_json text, activity text, last_state text, added_at_ms bigint,
    revised_at_ms bigint, run_id bigint, started_at_ms bigint, finished_at_ms bigint, total bigint,
    recent_runs_json text
)
language plpgsql stable security definer set search_path = ql3, pg_temp set jit = off
set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_column
begin
    if $1 not in (table readable_projects) then
        return;
    end if;
    return query
    with page as materialized (
        select
            task_key, count(*) over () as total,
            row_number() over (order by
                case sort
                    when 'number' then number
                    when 'status' then case
                        when not enabled then 2
                        else case activity when 'running' then 0 when 'idle' then 1 else 3 end
                    end
                    when 'added' then added_at_ms
                    when 'revised' then revised_at_ms
                    when 'next' then due_at_ms
                    when 'last' then coalesce(started_at_ms, 0)
                    when 'duration' then coalesce(finished_at_ms - started_at_ms, 0)
                end * direction nulls last,
                case when direction = 1 then
                    case sort when 'name' then name when 'command' then line
                        when 'schedule' then schedules_json end
                end collate "C",
                case when direction = -1 then
                    case sort when 'name' then name when 'command' then line
                        when 'schedule' then schedules_json end
                end collate "C" desc,
                pinned_first and pinned desc,
                case when as_the_panel then enabled end desc,
                case when as_the_panel then
                    case activity when 'running' then 0 when 'idle' then 1 else 3 end
                end,
                case when as_the_panel then added_at_ms end desc,
                case when as_the_panel then -number else number end
            ) as place
        from (
            select task_key from tasks where project_id = $1 and task_keys is null and numbers is null
            union all
            select distinct unnest(task_keys)
            union all
            select task_key from task_numbers
            where project_id = $1 and task_keys is null and number = any (numbers)
        ) as candidate
        join task_facts as task using (task_key)
        where project_id = $1 and (numbers is null or number = any (numbers))
          and (is_archived is null or archived = is_archived)
          and (subscriptions_json is null
              or subscriptions_json @> to_jsonb(subscription_id))
          and (states_json is null or exists (
              select from jsonb_array_elements_text(states_json)
              where case value
                  when 'failing' then failing
                  when 'active' then activity <> 'idle'
                  when 'enabled' then enabled
                  when 'disabled' then not enabled
                  else enabled and activity = value
              end
          ))
          and (pattern is null or exists (
              select from jsonb_array_elements_text(search_in_json)
              where case value
                  when 'name' then name collate "C" ilike pattern escape '!'
                  when 'command' then line collate "C" ilike pattern escape '!'
                  when 'schedule'
                      then coalesce(schedules_json::jsonb #>> '{0,0}', '') ilike pattern escape '!'
                  when 'spec' then spec_json collate "C" ilike pattern escape '!'
                  when 'number' then '%' || number || '%' = pattern
              end
          ))
          and (wanted_labels = '[]' or not exists (
              select from jsonb_array_elements_text(wanted_labels) as wanted
              where not exists (
                  select from jsonb_each_text(task.labels_json::jsonb) as label
                  where wanted.value in (label.key, label.key || '=' || label.value)
              )
          ))
        order by place limit most offset skipped
    )
    select
        task_key, task_id::text, number::bigint, handle::text, name::text, line::text,
        spec_json::text, labels_json::text, enabled, archived, pinned, held, runnable, obstacle,
        failing, revision::integer, content_digest, subscription_id::bigint, schedules_json,
        activity::text, last_state::text, added_at_ms, revised_at_ms, run_id, started_at_ms,
        finished_at_ms, page.total,
        case when with_recent_runs then recent_runs_json else '[]' end
    from page join task_facts using (task_key) order by place;
end $$;
comment on function list_tasks is
    'This function gives one page of a list of tasks. Null is no filter. A task must have every '
    'label, each KEY or KEY=VALUE, and any of the states. The pattern is for LIKE, with ! as its '
    'escape. Through a security barrier, each column that can sort would be worked out for each task.';

create function find_tasks(project_id text, names text[], prefers_archived boolean default false)
returns table (asked text, task_key bigint, handle text)
language sql stable security definer set search_path = ql3, pg_temp set jit = off as $$
    with by_id as materialized (
        select asked, coalesce(
            (
                select task_key from tasks
                where project_id = $1 and task_id = 'legacy-cron:' || asked
            ),
            (select task_key from tasks where project_id = $1 and task_id = asked),
            (
                select task_key from task_numbers
                where project_id = $1
                  and number = case when asked ~ '^[1-9][0-9]{0,17}$' then asked::bigint end
            )
        ) as task_key
        from unnest(names) as asked where $1 in (table readable_projects)
    ),
    found as (
        select asked, task_key, 1 as choice from by_id where task_key is not null
        union all
        select
            asked, head.task_key,
            rank() over (partition by asked order by archived <> prefers_archived)
        from by_id
        join task_states as task on task.name = asked
        join tasks as head on head.task_key = task.task_key and head.revision = task.revision
        where by_id.task_key is null and head.project_id = $1
    )
    select asked, task_key, (select handle from task_handles where task_key = found.task_key)
    from found where choice = 1 order by task_key;
$$;
comment on function find_tasks is
    'This function finds the tasks that some names stand for. It tries each name as the id of a '
    'panel''s row, a task''s id, a number, and last as the name of tasks. Of tasks with one name, '
    'the live ones win over the archived, unless prefers_archived is set.';

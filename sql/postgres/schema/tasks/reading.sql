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
    event.occurred_at_ms as created_at_ms, task.revision = head.revision as is_current
from tasks as head
join task_revisions as task using (task_key)
join context_recipes as recipe using (recipe_key)
join audit_events as event using (audit_key)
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

create view task_overview as
select
    task.*, (select handle from task_handles where task_key = task.task_key),
    exists (select from runnable_tasks where task_key = task.task_key offset 0) as runnable,
    (
        select coalesce(json_agg(array[expression, timezone] order by trigger_no)::text, '[]')
        from triggers join trigger_revisions using (task_key, trigger_no, revision)
        where task_key = task.task_key and enabled
    ) as schedules_json,
    (
        select state from runs where task_key = task.task_key and state <> 'skipped'
        order by task_key desc, run_id desc limit 1
    ) as last_state,
    (
        select state from runs
        where task_key = task.task_key and state in ('succeeded', 'failed', 'timed_out', 'lost')
        order by task_key desc, run_id desc limit 1
    ) <> 'succeeded' is true as failing
from current_tasks as task;
comment on view task_overview is
    'A task with its schedules, as [expression, zone], and its last run that was not skipped.';
comment on column task_overview.failing is
    'Of its runs that came to an end of their own, the last did not succeed.';

create function searched_words(execution execution_revisions) returns text
stable parallel safe
return case execution.kind when 'shell' then execution.command else concat_ws(
    ' ', 'task', execution.command, nullif(execution.mode, 'plain'), execution.account_variable,
    execution.account_list,
    case when execution.args_json <> '[]' then
        (select string_agg(word, ' ') from jsonb_array_elements_text(execution.args_json::jsonb) word)
    end
) end;
comment on function searched_words is 'A task''s line without its quotes, to be searched.';

create view task_activity as
select
    task.task_key, task.project_id, task.task_id, task.number, task.revision, task.name,
    task.enabled, task.labels_json, task.spec_json, task.subscription_id, task.schedules_json,
    task.labels_json::jsonb ->> 'qinglong.io/legacy-pinned' = 'true' is true as pinned,
    (
        select searched_words(execution)
        from task_revisions join execution_revisions as execution using (execution_key)
        where task_key = task.task_key and revision = task.revision
    ) as words,
    coalesce((
        select max(state) from runs  -- running sorts after queued
        where task_key = task.task_key and finished_at_ms is null
    ), 'idle') as activity,
    (
        select occurred_at_ms from task_revisions join audit_events using (audit_key)
        where task_key = task.task_key and revision = 1
    ) as added_at_ms,
    task.created_at_ms as revised_at_ms, last.run_id, last.started_at_ms, last.finished_at_ms
from task_overview as task
left join lateral (
    select * from runs where task_key = task.task_key and started_at_ms is not null
    order by task_key desc, run_id desc limit 1
) as last on true
where not task.archived;
comment on view task_activity is
    'The tasks that are not archived, each with what it is doing, and its last run that started.';
comment on column task_activity.words is 'For searching: its line, with no quoting.';

create function find_tasks(project_id text, names text[])
returns table (asked text, task_key bigint, handle text, archived boolean)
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
        select asked, task_key from by_id where task_key is not null
        union all
        select asked, head.task_key
        from by_id
        join task_revisions as task on task.name = asked
        join tasks as head on head.task_key = task.task_key and head.revision = task.revision
        where by_id.task_key is null and head.project_id = $1
    )
    select
        asked, task_key, (select handle from task_handles where task_key = found.task_key),
        (
            select archived from task_states where task_key = found.task_key
            order by revision desc limit 1
        )
    from found order by task_key;
$$;
comment on function find_tasks is
    'Each name is a row of the panel, an id or a number, and failing those the name of any tasks.';

create view task_board with (security_barrier) as
select
    head.task_key, head.project_id, head.task_id, number, name, enabled, archived, labels_json,
    spec_json,
    labels_json::jsonb ->> 'qinglong.io/legacy-pinned' = 'true' is true as pinned,
    searched_words(execution) as words,
    (select handle from task_handles where task_key = head.task_key) as handle,
    exists (select from runnable_tasks where task_key = head.task_key offset 0) as runnable,
    (select subscription_id from task_subscriptions where task_key = head.task_key),
    (
        select coalesce(json_agg(array[expression, timezone] order by trigger_no)::text, '[]')
        from triggers join trigger_revisions using (task_key, trigger_no, revision)
        where task_key = head.task_key and enabled
    ) as schedules_json,
    (
        -- With the offset, or min() would walk every task's triggers in the order of their times.
        select min(due_at_ms)
        from (select due_at_ms from triggers where task_key = head.task_key and enabled offset 0) own
    ) as due_at_ms,
    (
        select max(state) from runs  -- running sorts after queued
        where task_key = head.task_key and finished_at_ms is null
    ) as activity,
    (
        select state from runs
        where task_key = head.task_key and state in ('succeeded', 'failed', 'timed_out', 'lost')
        order by task_key desc, run_id desc limit 1
    ) <> 'succeeded' is true as failing,
    (
        select started_at_ms from runs where task_key = head.task_key and started_at_ms is not null
        order by task_key desc, run_id desc limit 1
    ) as started_at_ms,
    (
        select coalesce(json_agg(json_build_array(run_id, state))::text, '[]') from (
            select run_id, state from runs where task_key = head.task_key and state <> 'skipped'
            order by task_key desc, run_id desc limit 10
        ) as recent
    ) as recent_runs_json
from tasks as head
join task_numbers using (task_key, project_id)
join task_states as task using (task_key, revision)
join execution_revisions as execution using (execution_key)
where head.project_id = any (array(table own_projects));
comment on view task_board is
    'This view shows every task, with all that a list filters, sorts or shows. Each column is '
    'worked out only if it is used.';

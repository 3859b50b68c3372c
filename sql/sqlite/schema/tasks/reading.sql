-- Views of tasks. They show sealed batches only, public ids beside keys, and bytes as hex.

-- This view shows every sealed revision of each task, with who made it and when.
create view task_history as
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
    event.occurred_at_ms as created_at_ms
from task_revisions as task
join execution_revisions as execution using (execution_key)
join context_recipes as recipe using (recipe_key)
join audit_events as event using (audit_key)
where (select sealed from batches where audit_key = task.audit_key);

-- This view shows the current revision of each task, with its number, its subscription and whether
-- it is held or archived.
create view current_tasks as
select
    task.*, exists (select 1 from held_tasks where task_key = task.task_key) as held,
    (select subscription_id from task_subscriptions where task_key = task.task_key)
        as subscription_id,
    (select number from task_numbers where task_key = task.task_key) as number,
    (select archived from task_states where task_key = task.task_key and revision = task.revision)
        as archived
from tasks join task_history as task using (task_key, project_id, task_id, revision);

create view task_overview as
-- A task with its schedules, as [expression, zone], and its last run that was not skipped.
select
    task.*, (select handle from task_handles where task_key = task.task_key) as handle,
    exists (select 1 from runnable_tasks where task_key = task.task_key) as runnable,
    (
        select json_group_array(json_array(expression, timezone))
        from (
            select expression, timezone
            from triggers cross join trigger_revisions using (task_key, trigger_no, revision)
            where task_key = task.task_key and enabled order by trigger_no
        )
    ) as schedules_json,
    (
        select state from runs where task_key = task.task_key and state <> 'skipped'
        order by run_id desc limit 1
    ) as last_state,
    -- Of its runs that came to an end of their own, the last did not succeed.
    (
        select state from runs
        where task_key = task.task_key and state in ('succeeded', 'failed', 'timed_out', 'lost')
        order by run_id desc limit 1
    ) <> 'succeeded' is true as failing
from current_tasks as task;

create view task_activity as
-- The tasks that are not archived, each with what it is doing, and its last run that started.
-- Bots list them every minute, so it reads the tables, and not task_overview.
select
    head.task_key, head.project_id, head.task_id, number, head.revision, name, enabled,
    labels_json, spec_json,
    (select subscription_id from task_subscriptions where task_key = head.task_key)
        as subscription_id,
    (
        select json_group_array(json_array(expression, timezone))
        from (
            select expression, timezone
            from triggers cross join trigger_revisions using (task_key, trigger_no, revision)
            where task_key = head.task_key and enabled order by trigger_no
        )
    ) as schedules_json,
    labels_json ->> '$."qinglong.io/legacy-pinned"' is 'true' as pinned,
    -- For searching: its line, with no quoting.
    iif(
        kind = 'shell', command,
        'task ' || command || iif(mode = 'plain', '', ' ' || mode)
        || coalesce(' ' || account_variable, '') || coalesce(' ' || account_list, '')
        || coalesce(' ' || (select group_concat(value, ' ') from json_each(args_json)), '')
    ) as words,
    coalesce((
        select max(state) from runs indexed by live_runs  -- running sorts after queued
        where task_key = head.task_key and finished_at_ms is null
    ), 'idle') as activity,
    (
        select occurred_at_ms from task_revisions join audit_events using (audit_key)
        where task_key = head.task_key and revision = 1
    ) as added_at_ms,
    event.occurred_at_ms as revised_at_ms, last.run_id, last.started_at_ms, last.finished_at_ms
from task_numbers as numbered
cross join tasks as head using (task_key, project_id)
cross join task_states as task on task.task_key = head.task_key and task.revision = head.revision
cross join execution_revisions using (execution_key)
cross join audit_events as event on event.audit_key = task.audit_key
left join runs as last on last.run_id = (
    select run_id from runs where task_key = head.task_key and started_at_ms is not null
    order by run_id desc limit 1
)
-- A first revision has a number only once it is sealed.
where not archived
  and (head.revision = 1 or (select sealed from batches where audit_key = task.audit_key));

create view task_board as
-- Every task, with all that a list filters, sorts or shows. Each column is worked out only if used.
select
    head.task_key, head.project_id, head.task_id, number, name, enabled, archived, labels_json,
    spec_json, labels_json ->> '$."qinglong.io/legacy-pinned"' is 'true' as pinned,
    -- As in task_activity, which has no archived tasks.
    iif(
        kind = 'shell', command,
        'task ' || command || iif(mode = 'plain', '', ' ' || mode)
        || coalesce(' ' || account_variable, '') || coalesce(' ' || account_list, '')
        || coalesce(' ' || (select group_concat(value, ' ') from json_each(args_json)), '')
    ) as words,
    (select handle from task_handles where task_key = head.task_key) as handle,
    exists (select 1 from runnable_tasks where task_key = head.task_key) as runnable,
    (select subscription_id from task_subscriptions where task_key = head.task_key)
        as subscription_id,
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
    (
        select max(state) from runs indexed by live_runs  -- running sorts after queued
        where task_key = head.task_key and finished_at_ms is null
    ) as activity,
    (
        select state from runs
        where task_key = head.task_key and state in ('succeeded', 'failed', 'timed_out', 'lost')
        order by run_id desc limit 1
    ) <> 'succeeded' is true as failing,
    (
        select started_at_ms from runs where task_key = head.task_key and started_at_ms is not null
        order by run_id desc limit 1
    ) as started_at_ms,
    (
        select json_group_array(json_array(run_id, state)) from (
            select run_id, state from runs where task_key = head.task_key and state <> 'skipped'
            order by run_id desc limit 10
        )
    ) as recent_runs_json
from task_numbers as numbered
cross join tasks as head using (task_key, project_id)
cross join task_states as task on task.task_key = head.task_key and task.revision = head.revision
cross join execution_revisions using (execution_key)
where head.revision = 1 or (select sealed from batches where audit_key = task.audit_key);

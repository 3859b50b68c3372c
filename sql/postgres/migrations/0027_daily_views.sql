-- Views for daily work. Those that show tasks or runs show only the Projects that the acting
-- subject may read.

set local search_path = ql3, pg_temp;

create or replace view current_tasks as
select
    task.*, task_key in (table held_tasks) as held,
    (select subscription_id from task_subscriptions where task_key = task.task_key)
        as subscription_id,
    (select number from task_numbers where task_key = task.task_key),
    (select archived from task_states where task_key = task.task_key and revision = task.revision)
from task_history as task where is_current;

create view task_handles as
select
    task_key,
    case
        when task_id = 'legacy-cron:' || number then number::text
        when task_id like 'legacy-cron:%' or exists (
            select from tasks
            where project_id = task.project_id
              and task_id in ('legacy-cron:' || number, number::text)
            offset 0
        ) then task_id
        else number::text
    end as handle
from tasks as task join task_numbers using (task_key, project_id);
comment on view task_handles is
    'The shortest way to name each task. A bare number first means the panel''s row of that id, so '
    'a task whose own number is another''s id, there or here, goes by its id.';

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

create view projects_with_readable_logs as
table readable_projects
union
select project_id from policy_decisions
where subject_id = (select acting_subject()) and operation = 'log.read' and outcome = 'allowed';

create view task_logs with (security_barrier) as
select
    head.task_key, head.project_id, number, log_name,
    case kind
        when 'direct' then command
        else substring(command from '^(?:task +(?:-m +\S+ +)?)?[^\s=]+')
    end as program
from tasks as head
join task_numbers using (task_key, project_id)
join task_revisions using (task_key, revision)
join execution_revisions using (execution_key)
where head.project_id = any (array(table projects_with_readable_logs));
comment on view task_logs is
    'What the name of a task''s logs is made from. Whoever may read only logs sees no more of a line.';

create view run_logs with (security_barrier) as
select
    run_id, task_key, project_id, state, exit_code, node, admitted_at_ms, started_at_ms,
    finished_at_ms
from runs join tasks using (task_key)
where started_at_ms is not null and project_id = any (array(table projects_with_readable_logs));
comment on view run_logs is 'The runs that started, each of which has a log on its node.';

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

create view run_overview as
select
    run.*, task.project_id, task.task_id,
    (
        select name from task_revisions where task_key = task.task_key and revision = task.revision
    ) as task_name,
    (select handle from task_handles where task_key = task.task_key) as task_handle
from runs as run join tasks as task using (task_key);

create function list_runs(
    project_id text, task_key bigint, states text[], since_ms bigint, before_run_id bigint,
    most bigint
) returns setof run_overview
language plpgsql stable security definer set search_path = ql3, pg_temp set jit = off
set plan_cache_mode = force_custom_plan as $$
#variable_conflict use_column
begin
    if $1 in (table readable_projects) then
        return query
        select * from run_overview
        where project_id = $1 and ($2 is null or task_key = $2) and ($3 is null or state = any ($3))
          and ($4 is null or scheduled_at_ms >= $4) and ($5 is null or run_id < $5)
          -- It follows from the states, and lets the index live_runs answer.
          and ($3 <@ '{queued,running}' is not true or finished_at_ms is null)
        order by run_id desc limit most;
    end if;
end $$;
comment on function list_runs is
    'A page of runs, the newest first; null is no filter. A view behind a security barrier would '
    'sort all the runs for each page.';

create view live_run_counts with (security_barrier) as
select project_id, task_key, state, count(*)
from runs join tasks using (task_key)
where finished_at_ms is null and project_id = any (array(table readable_projects))
group by project_id, task_key, state;

create view subscription_history with (security_barrier) as
select
    subscription.*, event.operation, event.subject_id as created_by,
    event.occurred_at_ms as created_at_ms
from subscription_revisions as subscription
join audit_events as event using (audit_key)
where subscription.project_id = any (array(table readable_projects));

create or replace view current_subscriptions with (security_barrier) as
select
    project_id, subscription_id, revision, legacy_created_at, name, alias, kind, url, branch,
    whitelist, blacklist, dependences, extensions, schedule, enabled, spec_json, audit_key,
    (
        select count(*) from task_subscriptions
        where project_id = subscription.project_id
          and subscription_id = subscription.subscription_id
    ) as task_count
from subscription_history as subscription
where not removed and revision = (
    select max(revision) from subscription_revisions
    where project_id = subscription.project_id and subscription_id = subscription.subscription_id
);

create view environment_history as
select project_id, position, secret_ref, operation, subject_id, occurred_at_ms, event_id, target
from environments join audit_events using (audit_key, project_id);

create view setting_history with (security_barrier) as
select project_id, name, revision, value, subject_id as created_by, occurred_at_ms as created_at_ms
from setting_revisions join audit_events using (audit_key, project_id)
where project_id = any (array(table readable_projects));

create view project_timezones as
select project_id, coalesce(value, (
    select timezone
    from task_numbers as task, lateral (
        select timezone from trigger_revisions
        where task_key = task.task_key and revision = 1 and timezone is not null
        order by trigger_no limit 1
    ) as first
    where project_id = setting.project_id
    order by number limit 1
), 'Asia/Shanghai') as timezone
from current_settings as setting where name = 'timezone';
comment on view project_timezones is
    'The setting, else the zone that its first schedule began with, else the panel''s default.';

-- No batch_not_sealed, as on SQLite: such a batch cannot commit.
create view project_problems with (security_barrier) as
select * from (
    select project_id, 'triggers_late', count(*), min(due_at_ms)
    from schedules join tasks using (task_key)
    where due_at_ms < (table clock) - 10000 and armed
    group by project_id
    union all
    select project_id, 'runs_waiting', count(*), min(admitted_at_ms)
    from runs join tasks using (task_key)
    where finished_at_ms is null and state = 'queued'
      and coalesce(delayed_until_ms, admitted_at_ms) < (table clock) - 30000
    group by project_id
    union all
    select project_id, 'runs_abandoned', count(*), min(lease_until_ms)
    from runs join tasks using (task_key)
    where finished_at_ms is null and lease_until_ms < (table clock)
    group by project_id
    union all
    select project_id, 'tasks_held', count(*), null
    from held_tasks join tasks using (task_key) group by project_id
) as found (project_id, problem, count, since_ms)
where project_id = any (array(table readable_projects));
comment on view project_problems is 'What keeps work from being done. Empty when all is well.';

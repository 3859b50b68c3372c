-- Views for daily work. Like the other views to read from, they show sealed batches only.

drop view current_tasks;
create view current_tasks as
select
    task.*, exists (select 1 from held_tasks where task_key = task.task_key) as held,
    (select subscription_id from task_subscriptions where task_key = task.task_key)
        as subscription_id,
    (select number from task_numbers where task_key = task.task_key) as number,
    (select archived from task_states where task_key = task.task_key and revision = task.revision)
        as archived
from tasks join task_history as task using (task_key, project_id, task_id, revision);

create view task_handles as
-- The shortest way to name each task. A bare number first means the panel's row of that id, so a
-- task whose own number is another's id, there or here, goes by its id.
select
    task_key,
    case
        when task_id = 'legacy-cron:' || number then cast(number as text)
        when task_id glob 'legacy-cron:*' or exists (
            select 1 from tasks
            where project_id = task.project_id
              and task_id in ('legacy-cron:' || number, cast(number as text))
        ) then task_id
        else cast(number as text)
    end as handle
from tasks as task join task_numbers using (task_key, project_id);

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

create view task_logs as
-- What the name of a task's logs is made from.
select head.task_key, head.project_id, number, log_name, command as program
from tasks as head
cross join task_numbers using (task_key, project_id)
cross join task_revisions using (task_key, revision)
cross join execution_revisions using (execution_key);

create view run_logs as
-- The runs that started, each of which has a log on its node.
select
    run_id, task_key, project_id, state, exit_code, node, admitted_at_ms, started_at_ms,
    finished_at_ms
from runs cross join tasks using (task_key) where started_at_ms is not null;

create view run_overview as
select run.*, task.project_id, task.task_id, head.name as task_name, handle as task_handle
from runs as run
cross join tasks as task using (task_key)
cross join task_revisions as head on head.task_key = task.task_key and head.revision = task.revision
cross join task_handles using (task_key);

create view live_run_counts as
select project_id, task_key, state, count(*) as count
from runs indexed by live_runs cross join tasks using (task_key)
where finished_at_ms is null
group by project_id, task_key, state;

create view subscription_history as
select
    subscription.*, event.operation, event.subject_id as created_by,
    event.occurred_at_ms as created_at_ms
from subscription_revisions as subscription
join audit_events as event using (audit_key)
where (select sealed from batches where audit_key = subscription.audit_key);

drop view current_subscriptions;
create view current_subscriptions as
select
    project_id, subscription_id, revision, legacy_created_at, name, alias, kind, url, branch,
    whitelist, blacklist, dependences, extensions, schedule, enabled, spec_json, audit_key,
    (
        select count(*) from task_subscriptions join task_numbers using (task_key, project_id)
        where project_id = subscription.project_id
          and subscription_id = subscription.subscription_id
    ) as task_count
from subscription_history as subscription
where not removed and revision = (
    select max(revision) from subscription_history
    where project_id = subscription.project_id and subscription_id = subscription.subscription_id
);

create view environment_history as
select project_id, position, secret_ref, operation, subject_id, occurred_at_ms, event_id, target
from environments join audit_events using (audit_key, project_id);

create view setting_history as
select project_id, name, revision, value, subject_id as created_by, occurred_at_ms as created_at_ms
from setting_revisions as setting join audit_events using (audit_key, project_id)
where (select sealed from batches where audit_key = setting.audit_key);

create view project_timezones as
-- The setting, else the zone that its first schedule began with, else that of the panel's image.
select project_id, coalesce(value, (
    select timezone
    from task_numbers cross join trigger_revisions using (task_key)
    where project_id = setting.project_id and revision = 1 and timezone is not null
    order by number limit 1
), 'Asia/Shanghai') as timezone
from current_settings as setting where name = 'timezone';

create view project_problems (project_id, problem, count, since_ms) as
-- What keeps work from being done. Empty when all is well.
select project_id, 'triggers_late', count(*), min(due_at_ms)
from schedules cross join tasks using (task_key)
where due_at_ms < (select now_ms - 10000 from clock) and armed
group by project_id
union all
select project_id, 'runs_waiting', count(*), min(admitted_at_ms)
from runs indexed by live_runs cross join tasks using (task_key)
where finished_at_ms is null and state = 'queued'
  and coalesce(delayed_until_ms, admitted_at_ms) < (select now_ms - 30000 from clock)
group by project_id
union all
select project_id, 'runs_abandoned', count(*), min(lease_until_ms)
from runs indexed by live_runs cross join tasks using (task_key)
where finished_at_ms is null and lease_until_ms < (select now_ms from clock)
group by project_id
union all
select project_id, 'tasks_held', count(*), null
from held_tasks join tasks using (task_key) group by project_id
union all
select project_id, 'batch_not_sealed', count(*), null from batches where not sealed
group by project_id;

drop view store_faults;
create view store_faults (fault, item) as
-- Empty in a sound store. All but the first need a guard to have been dropped.
select 'batch_not_sealed', mutation_id from batches where not sealed
union all
select 'ledger_counts_differ', ledger.mutation_id
from legacy_adoptions as ledger
left join batch_contents as held using (audit_key)
where (held.task_count, held.provenance_count, held.trigger_count, held.subscription_count)
    is not (ledger.task_count, ledger.task_count, ledger.trigger_count, ledger.subscription_count)
union all
select 'receipts_differ', event.event_id
from env_steps as step
join audit_events as event using (audit_key)
where step.task_count + step.trigger_count
    <> (select count(*) from true_receipts where audit_key = step.audit_key)
union all
select 'frozen_items_differ', plan.plan_id
from env_plans as plan
where plan.task_count + plan.trigger_count
    <> (select count(*) from env_plan_items where plan_key = plan.plan_key)
union all
select 'environment_has_a_gap', project_id
from environments group by project_id having count(*) <> max(position)
union all
select 'revision_outside_batch', task_id
from task_revisions
where (audit_key, project_id) not in (select audit_key, project_id from batches)
union all
select 'execution_without_task', cast(execution_key as text)
from execution_revisions
where execution_key not in (select execution_key from task_revisions)
union all
select 'task_head_differs', line.task_id
from (
    select task_key, project_id, task_id, max(revision) as newest, count(*) as revisions
    from task_revisions group by task_key
) as line
left join tasks as head using (task_key, project_id, task_id)
where head.revision is not line.newest or line.revisions <> line.newest
union all
select 'trigger_head_differs', task.task_id || ':cron:' || line.trigger_no
from (
    select task_key, trigger_no, max(revision) as newest, count(*) as revisions
    from trigger_revisions group by task_key, trigger_no
) as line
left join tasks as task using (task_key)
left join triggers as head using (task_key, trigger_no)
where head.revision is not line.newest or line.revisions <> line.newest
union all
select 'audit_event_missing', 'before ' || event_id
from audit_events
where audit_key > 1 and audit_key - 1 not in (select audit_key from audit_events)
union all
select 'change_set_counts_differ', event.event_id
from change_sets as seal
join audit_events as event using (audit_key)
where (task_count, trigger_count, subscription_count, setting_count) is not (
    select task_count, trigger_count, subscription_count, setting_count
    from change_set_contents where audit_key = seal.audit_key
)
union all
select 'task_has_no_number', task_id from current_tasks where number is null;

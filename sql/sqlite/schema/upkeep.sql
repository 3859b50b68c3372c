-- Looking after a store: its health, and on PostgreSQL copying a store in, moving the
-- secrets and mending sequences. What a monitor reads holds no command, task name or secret.

-- This view lists what keeps work from being done. It is empty when all is well. The subject is the
-- subscription or the channel that fails, or the run that hangs, and the code says why.
create view project_problems (project_id, problem, count, since_ms, subject, code) as
select project_id, 'triggers_late', count(*), min(due_at_ms), null, null
from schedules cross join tasks using (task_key)
where due_at_ms < (select now_ms - 10000 from clock) and armed
group by project_id
union all
select project_id, 'runs_waiting', count(*), min(admitted_at_ms), null, null
from runs indexed by live_runs cross join tasks using (task_key)
where finished_at_ms is null and state = 'queued'
  and coalesce(delayed_until_ms, admitted_at_ms) < (select now_ms - 30000 from clock)
group by project_id
union all
select project_id, 'runs_abandoned', count(*), min(lease_until_ms), null, null
from runs indexed by live_runs cross join tasks using (task_key)
where finished_at_ms is null and lease_until_ms < (select now_ms from clock)
group by project_id
union all
select project_id, 'task_hangs', count(*), min(started_at_ms), cast(min(run_id) as text), min(sign)
from hanging_runs cross join tasks using (task_key) group by project_id, task_key
union all
select project_id, 'tasks_held', count(*), null, null, null
from held_tasks join tasks using (task_key) group by project_id
union all
select project_id, 'followed_task_archived', 1, null, handle, null
from stranded_followers cross join task_handles using (task_key)
union all
select project_id, 'batch_not_sealed', count(*), null, null, null from unsealed_batches
group by project_id
union all
select
    project_id, case state when 'outdated' then 'edits_outdated' else 'edits_replaced' end,
    count(*), min(changed_at_ms), null, null
from living_script_edits where state in ('outdated', 'replaced') group by project_id, state
union all
select project_id, 'runs_missed', count(*), min(due_at_ms), null, null
from overdue_tasks group by project_id
union all
select project_id, 'accounts_lost', count(*), min(occurred_at_ms), null, null
from loss_overview where not is_over group by project_id
union all
select project_id, 'channel_failing', 1, tried_at_ms, name, error
from channel_overview where error is not null
union all
select project_id, 'libraries_failing', 1, tried_at_ms, null, error
from living_library_orders where error is not null
union all
select project_id, 'backup_failing', 1, tried_at_ms, null, error
from backup_state, projects where error is not null
union all
select project_id, 'pull_failing', 1, finished_at_ms, cast(subscription_id as text), error
from subscription_heads join last_attempts using (project_id, subscription_id)
where enabled and error is not null;

-- This view lists the Projects in which something is scheduled or queued.
create view projects_needing_a_scheduler as
select project_id from projects as project
where exists (select 1 from live_run_counts where project_id = project.project_id and state = 'queued')
   or exists (
       select 1 from tasks cross join schedules using (task_key)
       where project_id = project.project_id and armed
   );

-- This view has one row of figures for each Project. The queue's age is of its oldest run, after
-- any random delay.
create view project_health as
with live as (
    select
        project_id, count(*) filter (where state = 'queued') as queued_runs,
        count(*) filter (where state = 'running') as running_runs,
        count(*) filter (where lease_until_ms < now_ms) as abandoned_runs,
        min(coalesce(delayed_until_ms, admitted_at_ms)) filter (where state = 'queued') as since_ms
    from clock, runs indexed by live_runs cross join tasks using (task_key)
    where finished_at_ms is null group by project_id
),
ended as (
    select
        project_id, count(*) filter (where started_at_ms is not null) as runs,
        count(*) filter (where state in failed_states) as failures
    from runs indexed by runs_by_end cross join tasks using (task_key)
    where finished_at_ms > (select now_ms - 3600000 from clock) group by project_id
),
outbox as (
    select
        project_id, count(*) filter (where state = 'queued') as queued,
        min(queued_at_ms) filter (where state = 'queued') as since_ms,
        count(*) filter (where state = 'given_up') as given_up
    from notifications group by project_id
)
select
    project_id, status,
    (
        select count(*) from tasks as head cross join task_revisions using (task_key, revision)
        where head.project_id = project.project_id and enabled
    ) as enabled_tasks,
    coalesce(queued_runs, 0) as queued_runs, coalesce(running_runs, 0) as running_runs,
    coalesce(abandoned_runs, 0) as abandoned_runs,
    coalesce(max(0, now_ms - live.since_ms), 0) as queue_age_ms,
    (
        select count(*) from schedules cross join tasks using (task_key)
        where due_at_ms < now_ms - 10000 and armed and project_id = project.project_id
    ) as late_triggers,
    coalesce(ended.runs, 0) as runs_in_last_hour,
    coalesce(ended.failures, 0) as failures_in_last_hour,
    coalesce(outbox.queued, 0) as queued_notifications,
    coalesce(max(0, now_ms - outbox.since_ms), 0) as outbox_age_ms,
    coalesce(outbox.given_up, 0) as given_up_notifications,
    (select max(0, now_ms - made_at_ms) from backup_state where made_at_ms is not null) as backup_age_ms,
    (select count(error) from backup_state) as failing_backups,
    (
        select count(*) from hanging_runs cross join tasks using (task_key)
        where project_id = project.project_id
    ) as hanging_runs,
    (select count(*) from overdue_tasks where project_id = project.project_id) as missed_tasks,
    (
        select count(*) from account_losses where project_id = project.project_id and not is_over
    ) as lost_accounts
from projects as project
cross join clock
left join live using (project_id)
left join ended using (project_id)
left join outbox using (project_id);

-- This view shows the failed runs of the last 24 hours.
create view recent_failures as
select
    project_id, number as task_number, run_id, state, reason, exit_code, node, finished_at_ms,
    strftime('%Y-%m-%dT%H:%M:%fZ', finished_at_ms / 1000.0, 'unixepoch') as finished_at
from runs indexed by runs_by_end cross join task_numbers using (task_key)
where state in failed_states
  and finished_at_ms > (select now_ms - 86400000 from clock);

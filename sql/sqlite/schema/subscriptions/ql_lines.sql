-- The `ql repo` and `ql raw` lines that subscriptions stand for.

-- This view lists each set of filters that a `ql repo` subscription has had since it was added.
-- Several lines for one repository take turns in it.
create view ql_filters as
select
    project_id, subscription_id, whitelist, blacklist, dependences, extensions,
    coalesce(extensions, (
        select value from current_settings
        where project_id = used.project_id and name = 'pull-extensions'
    )) as chosen_extensions,
    coalesce(adds_tasks, (
        select value = 'true' from current_settings
        where project_id = used.project_id and name = 'pull-adds-tasks'
    )) as adds,
    max(revision) as revision,
    -- Long enough for a line that runs once a month.
    max(ended_at_ms) > (select now_ms from clock) - 40 * cast(86400000 as bigint) as is_recent
from (
    select
        subscription.*, lead(occurred_at_ms, 1, (select now_ms from clock)) over (
            partition by subscription.project_id, subscription_id order by revision
        ) as ended_at_ms
    from subscription_revisions as subscription join audit_events using (audit_key)
    where alias like 'ql:%'
) as used
where not exists (
    select 1 from subscription_revisions
    where project_id = used.project_id and subscription_id = used.subscription_id
      and removed and revision >= used.revision
)
group by project_id, subscription_id, whitelist, blacklist, dependences, extensions, adds_tasks;

-- This view lists each line of a task that may call `ql`, and whether the task still has it. What a
-- sandboxed script wrote is left out.
create view ql_lines as
select
    head.project_id, task_key, line,
    count(*) filter (where task.revision = head.revision and not archived) > 0 as is_live
from tasks as head
join task_states as task using (task_key)
join execution_revisions using (execution_key)
join execution_lines using (execution_key)
where (command = 'ql' or command like '%ql %')
  and coalesce(labels_json ->> '$."cronledger/sandbox"', '') not like 'subscription/%'
group by head.project_id, task_key, line;

-- Finding and reading tasks.

-- name: task_list
-- Null is no filter. A label is KEY or KEY=VALUE, and a task must have them all.
select
    task_key, task_id, number, handle, name, enabled, archived, held, runnable, subscription_id,
    revision, labels_json, content_digest, schedules_json, last_state, failing
from task_overview as task
where project_id = :project_id
  and (:task_keys_json is null or task_key in (select value from json_each(:task_keys_json)))
  and (:archived is null or archived = :archived)
  and (:subscription_id is null or subscription_id = :subscription_id)
  and (not :failed or failing)
  and (
      :search is null or instr(lower(name), lower(:search))
      or instr(lower(spec_json ->> 'command'), lower(:search))
  )
  and not exists (
      select 1 from json_each(:labels_json) as wanted
      where not exists (
          select 1 from json_each(task.labels_json) as label
          where wanted.value in (label.key, label.key || '=' || label.value)
      )
  )
order by task_key;

-- name: task
select * from current_tasks where project_id = :project_id and task_key = :task_key;

-- name: task_triggers
select * from current_triggers where task_key = :task_key order by trigger_no;

-- name: task_history
select * from task_history where project_id = :project_id and task_id = :task_id order by revision;

-- name: trigger_history
select * from trigger_history where task_key = :task_key order by trigger_no, revision;

-- name: task_counts
select
    count(*) as total, count(*) filter (where enabled) as enabled,
    count(*) filter (where enabled and failing) as failing,
    count(*) filter (where runnable and schedules_json <> '[]') as scheduled
from task_overview where project_id = :project_id and not archived;

-- name: subscriptions_named
-- An id goes before a name.
select subscription_id as id, cast(subscription_id as text) = :name as is_by_id
from current_subscriptions
where project_id = :project_id and :name in (cast(subscription_id as text), name, alias)
order by is_by_id desc, id;

-- name: tasks_named
-- Each name is a row of the panel, an id or a number, and failing those the name of any tasks.
with by_id as materialized (
    select value as asked, coalesce(
        (
            select task_key from tasks
            where project_id = :project_id and task_id = 'legacy-cron:' || value
        ),
        (select task_key from tasks where project_id = :project_id and task_id = value),
        (
            select task_key from task_numbers
            where project_id = :project_id and number = cast(value as integer)
              and cast(number as text) = value
        )
    ) as task_key
    from json_each(:names_json)
),
found as (
    select asked, task_key from by_id where task_key is not null
    union all
    select name, task_key
    from tasks as head cross join task_revisions using (task_key, revision)
    where head.project_id = :project_id and exists (select 1 from by_id where task_key is null)
      and name in (select asked from by_id where task_key is null)
)
select asked, task_key, handle, archived
from found cross join task_overview using (task_key) order by task_key;

-- name: task_page
-- A page in the panel's order, after any that was asked for. Null is no filter. The search is a LIKE
-- pattern, for all three texts or for the one that is named.
with chosen as not materialized (
    select *, case activity when 'running' then 0 when 'idle' then 1 else 3 end as status
    from task_activity
    where project_id = :project_id
      and (:numbers_json is null or task_key in (
          select task_key from task_numbers
          where project_id = :project_id and number in (select value from json_each(:numbers_json))
      ))
      and (:name is null or name = :name)
      and (
          :search is null
          or coalesce(:search_in, 'name') = 'name' and name like :search
          or coalesce(:search_in, 'command') = 'command' and words like :search
          or coalesce(:search_in, 'schedule') = 'schedule'
              and coalesce(schedules_json ->> '$[0][0]', '') like :search
      )
),
wanted as not materialized (
    select * from chosen
    where (:statuses_json is null
          or iif(enabled, status, 2) in (select value from json_each(:statuses_json)))
      and (:subscriptions_json is null
          or subscription_id in (select value from json_each(:subscriptions_json)))
)
select
    task_key, task_id, number, name, enabled, pinned, status, labels_json, spec_json,
    subscription_id, schedules_json, added_at_ms, revised_at_ms, run_id, started_at_ms,
    finished_at_ms, case when :is_counted then (select count(*) from wanted) end as total
from wanted
order by
    :direction * case :sort
        when 'id' then number
        when 'status' then case when enabled then status else 2 end
        when 'createdAt' then added_at_ms
        when 'updatedAt' then revised_at_ms
        when 'last_execution_time' then coalesce(started_at_ms, 0)
        when 'last_running_time' then coalesce(finished_at_ms - started_at_ms, 0)
    end,
    case :direction when 1 then
        case :sort when 'name' then name when 'command' then words
            when 'schedule' then schedules_json end
    end,
    case :direction when -1 then
        case :sort when 'name' then name when 'command' then words
            when 'schedule' then schedules_json end
    end desc,
    pinned desc, enabled desc, status, added_at_ms desc, number desc
limit :most offset :skipped;

-- name: task_logs
select task_key, number, log_name, program from task_logs where project_id = :project_id;

-- name: run_logs
select * from run_logs where project_id = :project_id and task_key = :task_key
order by run_id desc limit :most;

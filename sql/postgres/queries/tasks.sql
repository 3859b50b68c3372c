-- Finding, reading and changing tasks.

-- name: tasks
select * from list_tasks(
    :project_id, translate(:task_keys_json, '[]', '{}')::bigint[],
    translate(:numbers_json, '[]', '{}')::bigint[], :archived, :subscriptions_json, :states_json,
    :labels_json, :pattern, :search_in_json, :sort, :direction, :pinned_first, :as_the_panel,
    :most, :skipped, :with_recent_runs
);

-- name: task
select * from current_tasks where project_id = :project_id and task_key = :task_key;

-- name: task_triggers
select
    trigger_id as id, enabled, kind, expression, timezone, misfire_policy, revision, task_revision,
    mutation_id, content_digest
from current_triggers where task_key = :task_key order by trigger_no;

-- name: task_history
select * from task_history where project_id = :project_id and task_id = :task_id order by revision;

-- name: trigger_history
select * from trigger_history where task_key = :task_key order by trigger_no, revision;

-- name: task_counts
select
    count(*) as total, count(*) filter (where enabled) as enabled,
    count(*) filter (where failing) as failing
from task_overview where project_id = :project_id and not archived;

-- name: scheduled_task_count
select count(*) as count from task_overview
where project_id = :project_id and runnable and schedules_json <> '[]';

-- name: tasks_named
select * from find_tasks(
    :project_id, array(select jsonb_array_elements_text(:names_json::jsonb)), :prefers_archived
);

-- name: put_task
select put_task(
    :task_id, :after_revision, :name, :enabled, :labels_json, :spec_json, :triggers_json
);

-- name: change_task_states
-- The keys of the tasks that it made a difference to.
select task_key from change_task_states(
    :change, array(select value::bigint from jsonb_array_elements(:task_keys_json::jsonb))
) as task_key;

-- name: planned_triggers
select * from planned_triggers(
    :project_id, :task_id, :wanted_json, :timezone, :misfire_policy, :first_timezone
);

-- name: tasks_named_at
-- As tasks_named, among the tasks and the names of that instant.
select asked, task_key, handle from (
    select asked.value as asked, task_key, handle, rank() over (partition by asked.value order by case
        when task_id = 'legacy-cron:' || asked.value then 1
        when task_id = asked.value then 2
        when cast(number as text) = asked.value then 3
        when archived = :prefers_archived then 4
        else 5
    end) as choice
    from tasks_at(to_timestamp(:as_of_ms / 1000.0)), jsonb_array_elements_text(:names_json::jsonb) as asked
    where project_id = :project_id
      and (asked.value in (task_id, cast(number as text), name)
          or task_id = 'legacy-cron:' || asked.value)
) as found
where choice = 1 order by task_key;

-- name: tasks_at
-- The query `tasks`, at an instant. Only the runs that had ended by then count, and of the states
-- only failing. What the store knows only of the present is false or null.
select
    task_key as key, task_id as id, number, handle, name, line as command, spec_json, labels_json,
    enabled, archived, labels_json::jsonb ->> 'qinglong.io/legacy-pinned' = 'true' is true as pinned,
    false as held, false as runnable, null as obstacle, failing, revision, content_digest,
    subscription_id as subscription, schedules_json, 'idle' as activity, last_state,
    (select created_at_ms from task_history where task_key = task.task_key and revision = 1)
        as added_at_ms,
    valid_from_ms as revised_at_ms, null as run_id, null as started_at_ms, null as finished_at_ms,
    count(*) over () as total, '[]' as recent_runs_json
from tasks_at(to_timestamp(:as_of_ms / 1000.0)) as task
where project_id = :project_id
  and (:task_keys_json::jsonb is null or :task_keys_json::jsonb @> to_jsonb(task_key))
  and (:archived::boolean is null or archived = :archived)
  and (:subscriptions_json::jsonb is null or :subscriptions_json::jsonb @> to_jsonb(subscription_id))
  and (:states_json::jsonb is null or failing)
  and (:pattern::text is null or name collate "C" ilike :pattern escape '!'
      or line collate "C" ilike :pattern escape '!' or chr(37) || number || chr(37) = :pattern)
  and not exists (
      select from jsonb_array_elements_text(:labels_json::jsonb) as wanted
      where not exists (
          select from jsonb_each_text(task.labels_json::jsonb) as label
          where wanted.value in (label.key, label.key || '=' || label.value)
      )
  )
order by number;

-- name: task_sequels
select retries, retry_delay_ms, followers_json from task_sequels where task_key = :task_key;

-- name: stranded_followers
select subject as handle from project_problems
where project_id = :project_id and problem = 'followed_task_archived';

-- Finding, reading and changing tasks.

-- name: task_list
-- Null is no filter. A label is KEY or KEY=VALUE, and a task must have them all.
select
    task_key, task_id, number, handle, name, enabled, archived, held, runnable, subscription_id,
    revision, labels_json, content_digest, schedules_json, last_state, failing
from task_overview as task
where project_id = :project_id
  and (:task_keys_json::text is null or task_key = any (array(
      select value::bigint from jsonb_array_elements(:task_keys_json::jsonb)
  )))
  and (:archived::boolean is null or archived = :archived)
  and (:subscription_id::bigint is null or subscription_id = :subscription_id)
  and (not :failed or failing)
  and (
      :search::text is null or strpos(lower(name collate "C"), lower(:search collate "C")) > 0
      or strpos(lower(spec_json::jsonb ->> 'command' collate "C"), lower(:search collate "C")) > 0
  )
  and not exists (
      select from jsonb_array_elements_text(:labels_json::jsonb) as wanted
      where not exists (
          select from jsonb_each_text(task.labels_json::jsonb) as label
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
select * from find_tasks(:project_id, array(select jsonb_array_elements_text(:names_json::jsonb)));

-- name: task_page
-- A page in the panel's order, after any that was asked for. Null is no filter. The search is a LIKE
-- pattern, for all three texts or for the one that is named.
with chosen as not materialized (
    select *, case activity when 'running' then 0 when 'idle' then 1 else 3 end as status
    from task_activity
    where project_id = :project_id
      and (:numbers_json::jsonb is null or :numbers_json::jsonb @> to_jsonb(number))
      and (:name::text is null or name = :name)
      and (
          :search::text is null
          or coalesce(:search_in, 'name') = 'name' and name collate "C" ilike :search escape ''
          or coalesce(:search_in, 'command') = 'command'
              and words collate "C" ilike :search escape ''
          or coalesce(:search_in, 'schedule') = 'schedule'
              and coalesce(schedules_json::jsonb #>> '{0,0}', '') ilike :search escape ''
      )
),
wanted as not materialized (
    select * from chosen
    where (:statuses_json::jsonb is null
          or :statuses_json::jsonb @> to_jsonb(case when enabled then status else 2 end))
      and (:subscriptions_json::jsonb is null
          or :subscriptions_json::jsonb @> to_jsonb(subscription_id))
)
select
    task_key, task_id, number, name, enabled, pinned, status, labels_json, spec_json,
    subscription_id, schedules_json, added_at_ms, revised_at_ms, run_id, started_at_ms,
    finished_at_ms, case when :is_counted then (select count(*) from wanted) end as total
from wanted
order by
    :direction * case :sort::text
        when 'id' then number
        when 'status' then case when enabled then status else 2 end
        when 'createdAt' then added_at_ms
        when 'updatedAt' then revised_at_ms
        when 'last_execution_time' then coalesce(started_at_ms, 0)
        when 'last_running_time' then coalesce(finished_at_ms - started_at_ms, 0)
    end,
    case :direction when 1 then
        case :sort::text when 'name' then name when 'command' then words
            when 'schedule' then schedules_json end
    end collate "C",
    case :direction when -1 then
        case :sort::text when 'name' then name when 'command' then words
            when 'schedule' then schedules_json end
    end collate "C" desc,
    pinned desc, enabled desc, status, added_at_ms desc, number desc
limit :most offset :skipped;

-- name: put_task
select put_task(
    :task_id, :after_revision, :name, :enabled, :labels_json, :spec_json, :triggers_json
);

-- name: change_task_states
-- The keys of the tasks that it made a difference to.
select task_key from change_task_states(
    :change, array(select value::bigint from jsonb_array_elements(:task_keys_json::jsonb))
) as task_key;

-- name: board_counts
select
    count(*) as total, count(*) filter (where enabled) as enabled,
    count(*) filter (where enabled and failing) as failing
from task_board where project_id = :project_id and not archived;

-- name: board_page
-- Null is no filter.
select task_key, count(*) over () as total
from task_board
where project_id = :project_id
  and case :state::text
      when 'archived' then archived
      when 'disabled' then not enabled and not archived
      when 'failing' then enabled and failing
      when 'active' then activity is not null
      else not archived
  end
  and (:subscription_id::bigint is null or subscription_id = :subscription_id)
  and (:label::text is null or exists (
      select from jsonb_each_text(labels_json::jsonb) where :label in (key, key || '=' || value)
  ))
  and (
      :search::text is null or strpos(lower(name collate "C"), lower(:search collate "C")) > 0
      or strpos(lower(words collate "C"), lower(:search collate "C")) > 0
      or cast(number as text) = :search
  )
order by
    case :sort::text when 'name' then name end collate "C",
    case :sort::text when 'next' then due_at_ms when 'last' then -started_at_ms end nulls last,
    case :sort::text when 'newest' then -number end, pinned desc, number
limit :most offset :skipped;

-- name: board_cards
select
    task_key, handle, number, name, enabled, archived, pinned, runnable, labels_json, spec_json,
    subscription_id, schedules_json, activity, failing, started_at_ms, recent_runs_json
from task_board
where project_id = :project_id
  and task_key = any (array(select value::bigint from jsonb_array_elements(:task_keys_json::jsonb)));

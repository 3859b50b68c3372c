-- Finding, reading and changing tasks.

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

-- name: put_task
insert into put_task
select
    :task_id, :after_revision, :name, :enabled, :labels_json, :spec_json,
    revision_mutation_id(
        batch.mutation_id,
        coalesce(head.task_key, (select coalesce(max(task_key), 0) + 1 from tasks)), 0
    ),
    task_digest(
        batch.project_id, :task_id, :name, :enabled, :labels_json, :spec_json, recipe.recipe_json
    )
from open_batch as batch
join current_environments as newest using (project_id)
left join tasks as head on head.project_id = batch.project_id and head.task_id = :task_id
left join task_revisions as before using (task_key, revision)
join context_recipes as recipe
    on recipe.recipe_key = coalesce(before.recipe_key, newest.recipe_key);
insert into put_trigger
select
    task_id, key + 1, value ->> 0, value ->> 1,
    revision_mutation_id(mutation_id, task_key, key + 1),
    trigger_digest(project_id, task_id, key + 1, revision, value ->> 0, value ->> 1)
from open_batch join tasks using (project_id), json_each(:triggers_json)
where task_id = :task_id;

-- name: change_task_states
-- The keys of the tasks that it made a difference to.
insert into task_revisions (
    task_key, revision, project_id, task_id, name, labels_json, enabled, execution_key, recipe_key,
    mutation_id, content_digest, audit_key
)
select
    task_key, revision, project_id, task_id, name, labels_json, enabled, execution_key, recipe_key,
    revision_mutation_id((select mutation_id from open_batch), task_key, 0),
    task_digest(project_id, task_id, name, enabled, labels_json, spec_json, recipe_json),
    (select audit_key from open_batch)
from tasks_to_change
where change = :change and task_key in (select value from json_each(:task_keys_json));
insert into trigger_revisions (
    task_key, trigger_no, revision, task_revision, enabled, kind, expression, timezone,
    misfire_policy, spec_json, mutation_id, content_digest
)
select
    task_key, trigger_no, revision, task_revision, enabled, kind, expression, timezone,
    misfire_policy, spec_json,
    revision_mutation_id((select mutation_id from open_batch), task_key, trigger_no),
    trigger_digest(project_id, task_id, trigger_no, task_revision, enabled, spec_json)
from triggers_to_repin;
select task_key from task_revisions where audit_key = (select audit_key from open_batch);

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
  and case :state
      when 'archived' then archived
      when 'disabled' then not enabled and not archived
      when 'failing' then enabled and failing
      when 'active' then activity is not null
      else not archived
  end
  and (:subscription_id is null or subscription_id = :subscription_id)
  and (:label is null or exists (
      select 1 from json_each(labels_json) where :label in (key, key || '=' || value)
  ))
  and (
      :search is null or instr(lower(name), lower(:search)) or instr(lower(words), lower(:search))
      or cast(number as text) = :search
  )
order by
    case :sort when 'name' then name end,
    case :sort when 'next' then due_at_ms when 'last' then -started_at_ms end nulls last,
    case :sort when 'newest' then -number end, pinned desc, number
limit :most offset :skipped;

-- name: board_cards
select
    task_key, handle, number, name, enabled, archived, pinned, runnable, labels_json, spec_json,
    subscription_id, schedules_json, activity, failing, started_at_ms, recent_runs_json
from task_board
where project_id = :project_id
  and task_key in (select value from json_each(:task_keys_json));

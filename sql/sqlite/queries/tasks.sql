-- Finding, reading and changing tasks.

-- name: tasks
-- One page of a list. Null is no filter. A task must have every label, each KEY or KEY=VALUE, and
-- any of the states. The pattern is for LIKE, with ! as its escape.
with page as materialized (
    select
        task_key, count(*) over () as total,
        row_number() over (order by
            case :sort
                when 'number' then number
                when 'status' then case
                    when not enabled then 2
                    else case activity when 'running' then 0 when 'idle' then 1 else 3 end
                end
                when 'added' then added_at_ms
                when 'revised' then revised_at_ms
                when 'next' then due_at_ms
                when 'last' then coalesce(started_at_ms, 0)
                when 'duration' then coalesce(finished_at_ms - started_at_ms, 0)
            end * :direction nulls last,
            case when :direction = 1 then
                case :sort when 'name' then name when 'command' then line
                    when 'schedule' then schedules_json end
            end,
            case when :direction = -1 then
                case :sort when 'name' then name when 'command' then line
                    when 'schedule' then schedules_json end
            end desc,
            :pinned_first and pinned desc,
            case when :as_the_panel then enabled end desc,
            case when :as_the_panel then
                case activity when 'running' then 0 when 'idle' then 1 else 3 end
            end,
            case when :as_the_panel then added_at_ms end desc,
            case when :as_the_panel then -number else number end
        ) as place
    from task_overview as task
    where project_id = :project_id
      and number in (
          select number from task_numbers
          where :task_keys_json is null and :numbers_json is null and project_id = :project_id
          union all
          select number from task_numbers
          where task_key in (select value from json_each(:task_keys_json))
          union all
          select value from json_each(:numbers_json)
      )
      and (:task_keys_json is null or :numbers_json is null
          or task_key in (select value from json_each(:task_keys_json))
             and number in (select value from json_each(:numbers_json)))
      and (:archived is null or archived = :archived)
      and (:subscriptions_json is null
          or subscription_id in (select value from json_each(:subscriptions_json)))
      and (:states_json is null or exists (
          select 1 from json_each(:states_json)
          where case value
              when 'failing' then failing
              when 'active' then activity <> 'idle'
              when 'enabled' then enabled
              when 'disabled' then not enabled
              else enabled and activity = value
          end
      ))
      and (:pattern is null or exists (
          select 1 from json_each(:search_in_json)
          where case value
              when 'name' then name like :pattern escape '!'
              when 'command' then line like :pattern escape '!'
              when 'schedule'
                  then coalesce(schedules_json ->> '$[0][0]', '') like :pattern escape '!'
              when 'spec' then spec_json like :pattern escape '!'
              when 'number' then '%' || number || '%' = :pattern
          end
      ))
      and not exists (
          select 1 from json_each(:labels_json) as wanted
          where not exists (
              select 1 from json_each(task.labels_json) as label
              where wanted.value in (label.key, label.key || '=' || label.value)
          )
      )
    order by place limit :most offset :skipped
)
select
    task_key as key, task_id as id, number, handle, name, line as command, spec_json, labels_json,
    enabled, archived, pinned, held, runnable, obstacle, failing, revision, content_digest,
    subscription_id as subscription, schedules_json, activity, last_state, added_at_ms,
    revised_at_ms, run_id, started_at_ms, finished_at_ms, total,
    case when :with_recent_runs then recent_runs_json else '[]' end as recent_runs_json
from page cross join task_overview using (task_key) order by place;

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
-- Each name is a row of the panel, an id or a number, and failing those the name of tasks.
-- Of those with one name, the live ones win over the archived, unless those are preferred.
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
    select asked, task_key, 1 as choice from by_id where task_key is not null
    union all
    select name, task_key, rank() over (partition by name order by archived <> :prefers_archived)
    from tasks as head cross join task_states using (task_key, revision)
    where head.project_id = :project_id and exists (select 1 from by_id where task_key is null)
      and name in (select asked from by_id where task_key is null)
)
select asked, task_key, handle
from found cross join task_overview using (task_key) where choice = 1 order by task_key;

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

-- name: planned_triggers
-- The triggers that a task is to have after an edit. A query, since a view takes no arguments.
-- wanted_json lists [expression or null for @boot, zone, misfire policy], or is null to keep the
-- schedules. What is left null is as in the task's first schedule. A trigger keeps its number, so
-- one that is no longer wanted is turned off.
with task as materialized (
    select task_key, labels_json as labels
    from tasks as head cross join task_revisions using (task_key, revision)
    where head.project_id = :project_id and head.task_id = :task_id
),
present as materialized (
    select pinning.*
    from triggers cross join trigger_revisions as pinning using (task_key, trigger_no, revision)
    where task_key = (select task_key from task)
),
usual as (
    select
        coalesce(
            :timezone, labels ->> '$."cronledger/timezone"', first.timezone, :first_timezone
        ) as timezone,
        coalesce(
            :misfire_policy, labels ->> '$."cronledger/misfire"', first.misfire_policy, 'skip'
        ) as misfire_policy
    from (select 1)
    left join task
    left join (
        select * from present where kind = 'cron' order by enabled desc, trigger_no limit 1
    ) as first
),
planned (trigger_no, enabled, kind, expression, timezone, misfire_policy) as (
    select
        key + 1, true, iif(value ->> 0 is null, 'boot', 'cron'), value ->> 0,
        iif(value ->> 0 is null, null, coalesce(value ->> 1, timezone)),
        iif(value ->> 0 is null, null, coalesce(value ->> 2, misfire_policy))
    from usual, json_each(:wanted_json)
    union all
    select trigger_no, false, kind, expression, timezone, misfire_policy from present
    where trigger_no > json_array_length(:wanted_json)
    union all
    select
        trigger_no, enabled, kind, expression,
        coalesce(iif(enabled and kind = 'cron', :timezone, null), timezone),
        coalesce(iif(enabled and kind = 'cron', :misfire_policy, null), misfire_policy)
    from present where :wanted_json is null
)
select enabled, kind, expression, timezone, misfire_policy from planned order by trigger_no;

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
    from tasks_at, json_each(:names_json) as asked
    where project_id = :project_id
      and valid_from_ms <= :as_of_ms and (valid_until_ms is null or :as_of_ms < valid_until_ms)
      and (asked.value in (task_id, cast(number as text), name)
          or task_id = 'legacy-cron:' || asked.value)
) as found
where choice = 1 order by task_key;

-- name: tasks_at
-- The query `tasks`, at an instant. Only the runs that had ended by then count, and of the states
-- only failing. What the store knows only of the present is false or null.
with listed as (
    select
        task.*,
        (
            select state from run_history
            where task_key = task.task_key and finished_at_ms <= :as_of_ms and state <> 'skipped'
            order by run_id desc limit 1
        ) as last_state,
        enabled and (
            select state from run_history
            where task_key = task.task_key and finished_at_ms <= :as_of_ms
              and (state = 'succeeded' or state in (select * from failed_states))
            order by run_id desc limit 1
        ) <> 'succeeded' is true as failing
    from tasks_at as task
    where project_id = :project_id
      and valid_from_ms <= :as_of_ms and (valid_until_ms is null or :as_of_ms < valid_until_ms)
)
select
    task_key as key, task_id as id, number, handle, name, line as command, spec_json, labels_json,
    enabled, archived, labels_json ->> '$."qinglong.io/legacy-pinned"' is 'true' as pinned,
    false as held, false as runnable, null as obstacle, failing, revision, content_digest,
    subscription_id as subscription, schedules_json, 'idle' as activity, last_state,
    (select created_at_ms from task_history where task_key = task.task_key and revision = 1)
        as added_at_ms,
    valid_from_ms as revised_at_ms, null as run_id, null as started_at_ms, null as finished_at_ms,
    count(*) over () as total, '[]' as recent_runs_json
from listed as task
where (:task_keys_json is null or task_key in (select value from json_each(:task_keys_json)))
  and (:archived is null or archived = :archived)
  and (:subscriptions_json is null
      or subscription_id in (select value from json_each(:subscriptions_json)))
  and (:states_json is null or failing)
  and (:pattern is null or name like :pattern escape '!' or line like :pattern escape '!'
      or '%' || number || '%' = :pattern)
  and not exists (
      select 1 from json_each(:labels_json) as wanted
      where not exists (
          select 1 from json_each(task.labels_json) as label
          where wanted.value in (label.key, label.key || '=' || label.value)
      )
  )
order by number;

-- name: task_sequels
select retries, retry_delay_ms, followers_json from task_sequels where task_key = :task_key;

-- name: stranded_followers
select subject as handle from project_problems
where project_id = :project_id and problem = 'followed_task_archived';

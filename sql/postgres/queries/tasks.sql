-- Reading and editing tasks.

-- name: task_list
select
    task_id, name, enabled, held, subscription_id, revision, labels_json, content_digest,
    coalesce(schedules_json, '[]') as schedules_json, last_state
from current_tasks
left join (
    select
        task_key,
        json_agg(array[expression, timezone] order by trigger_no)::text as schedules_json
    from current_triggers where project_id = :project_id and enabled group by task_key
) as listed using (task_key)
left join (
    select distinct on (task_key) task_key, state as last_state
    from run_history where project_id = :project_id and state <> 'skipped'
    order by task_key, run_id desc
) as newest using (task_key)
where project_id = :project_id
order by task_key;

-- name: task
select * from current_tasks where project_id = :project_id and task_id = :task_id;

-- name: task_triggers
select * from current_triggers where task_key = :task_key order by trigger_no;

-- name: task_history
select * from task_history where project_id = :project_id and task_id = :task_id order by revision;

-- name: trigger_history
select * from trigger_history where task_key = :task_key order by trigger_no, revision;

-- name: project_timezone
select timezone from current_triggers
where project_id = :project_id and timezone is not null limit 1;

-- name: revise_task
select * from revise_task(
    :event_id, :project_id, :operation, :task_id, :after_revision,
    :name, :enabled, :labels_json, :spec_json, :triggers_json
);

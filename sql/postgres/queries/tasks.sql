-- Reading tasks.

-- name: task_list
select
    task_id, name, enabled, held, subscription_id, revision, labels_json, content_digest,
    coalesce(schedules_json, '[]') as schedules_json
from current_tasks
left join (
    select
        task_key, json_agg(coalesce(expression, '@boot') order by trigger_no)::text as schedules_json
    from current_triggers where project_id = :project_id and enabled group by task_key
) as listed using (task_key)
where project_id = :project_id
order by task_key;

-- name: task
select * from current_tasks where project_id = :project_id and task_id = :task_id;

-- name: task_triggers
select * from current_triggers where task_key = :task_key order by trigger_no;

-- Reading tasks.

-- name: task_list
select
    task_id, name, enabled, held, subscription_id, revision, labels_json, content_digest,
    (
        select json_group_array(coalesce(expression, '@boot'))
        from (
            select expression from current_triggers
            where task_key = task.task_key and enabled order by trigger_no
        )
    ) as schedules_json
from current_tasks as task
where project_id = :project_id
order by task_key;

-- name: task
select * from current_tasks where project_id = :project_id and task_id = :task_id;

-- name: task_triggers
select * from current_triggers where task_key = :task_key order by trigger_no;

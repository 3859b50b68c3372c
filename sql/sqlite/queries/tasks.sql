-- Reading and editing tasks.

-- name: task_list
select
    task_id, name, enabled, held, subscription_id, revision, labels_json, content_digest,
    (
        select json_group_array(json_array(expression, timezone))
        from (
            select expression, timezone from current_triggers
            where task_key = task.task_key and enabled order by trigger_no
        )
    ) as schedules_json,
    (
        select state from runs where task_key = task.task_key and state <> 'skipped'
        order by run_id desc limit 1
    ) as last_state
from current_tasks as task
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
-- After a refusal there is no open batch, so the later statements find nothing to do.
insert into record_decision values (:event_id, :operation, :project_id, :subject_id, :task_id);
insert into revise_task
select
    :after_revision, :name, :enabled, :labels_json, :spec_json,
    revision_mutation_id(batch_id, task_key, 0),
    task_digest(project_id, task_id, :name, :enabled, :labels_json, :spec_json, recipe_json)
from task_to_revise;
insert into revise_trigger
select
    key + 1, value ->> 0, value ->> 1, revision_mutation_id(batch_id, task_key, key + 1),
    trigger_digest(project_id, task_id, key + 1, revision, value ->> 0, value ->> 1)
from task_to_revise, json_each(:triggers_json);
insert into seal_task_edit values (:event_id);
select * from audit_events where event_id = :event_id;

-- Sandboxes, their grants, and what their scripts have asked for.

-- name: project_sandboxes
select * from project_sandboxes where project_id = :project_id;

-- name: projects_with_sandboxes
select distinct project_id from sandbox_overview order by project_id;

-- name: sandbox_places
select * from sandbox_overview where project_id = :project_id order by place;

-- name: trusted_sandboxes
select distinct sandbox from sandbox_overview where project_id = :project_id and is_trusted
order by 1;

-- name: subscriptions_of_sandbox
select * from subscription_overview
where project_id = :project_id and subscription_id in (
    select subscription_id from subscription_sandboxes
    where project_id = :project_id and sandbox = :sandbox
)
order by subscription_id;

-- name: task_sandbox
select sandbox from current_task_sandboxes where task_key = :task_key;

-- name: tasks_of_sandbox
select task_key from current_task_sandboxes where project_id = :project_id and sandbox = :sandbox;

-- name: tasks_with_unexportable_sandbox
-- A panel's row cannot say their sandbox: a label gives it, or a subscription that was removed.
select number
from current_task_sandboxes
join current_tasks using (project_id, task_key)
where project_id = :project_id and sandbox <> 'project' and (
    labels_json like '%"cronledger/sandbox":%'
    or sandbox not in (select sandbox from subscription_sandboxes where project_id = :project_id)
);

-- name: own_holder
select holder from narrow_subjects where subject_id = :subject_id;

-- name: grants
select * from current_grants where project_id = :project_id order by holder, kind, item;

-- name: grants_of_holder
select * from current_grants where project_id = :project_id and holder = :holder order by item;

-- name: grant_count
select count(*) as count from grant_history where project_id = :project_id;

-- name: put_grants
insert into put_grants values (:grants_json);

-- name: asks
select * from ask_history where project_id = :project_id order by asker, asked_at_ms;

-- name: has_withheld_asks
select true from ask_history where project_id = :project_id and is_withheld limit 1;

-- name: note_asks
insert into note_asks values (:project_id, :asker, :asks_json);

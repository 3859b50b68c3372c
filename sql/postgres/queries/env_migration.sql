-- Migrating a panel's Envs.

-- name: publish_env_plan
select status, plan_json::text from publish_env_plan(:intent_json);

-- name: env_plan_limits
select * from env_plan_limits;

-- name: env_plans
-- The newest first.
select * from env_plans where project_id = :project_id order by plan_key desc;

-- name: env_step
select task_count, trigger_count from env_steps
where plan_key = :plan_key and operation = :operation;

-- name: begin_env_custody
select * from begin_env_custody(:event_id, :project_id, :decision_id);

-- name: env_custody
select 1 from env_custodies where project_id = :project_id and decision_id = :decision_id;

-- name: planned_revisions
select * from planned_revisions(:project_id);

-- name: task_key_range
select * from task_key_ranges where project_id = :project_id;

-- name: freeze_env_items
select freeze_env_items(:first, :last);

-- name: freeze_env_plan
select freeze_env_plan(:base_position);

-- name: begin_env_step
select * from begin_env_step(:event_id, :project_id, :plan_id, :operation);

-- name: rebind_items
select rebind_items(:first, :last);

-- name: seal_env_step
select seal_env_step(:event_id);

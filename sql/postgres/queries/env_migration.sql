-- Migrating a panel's Envs.

-- name: publish_env_plan
select status, plan_json::text from publish_env_plan(:intent_json);

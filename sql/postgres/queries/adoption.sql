-- Publishing a batch, following the panel, migrating its Envs, and exporting.

-- name: check_batch_size
select check_batch_size(:row_count, :trigger_count);

-- name: check_decision
select check_decision(:reviewer_id, :issued_at_ms, :expires_at_ms, :started_at_ms);

-- name: adopted_rows
-- :legacy_ids is a JSON array.
select
    origin.task_key, origin.legacy_id, origin.legacy_created_at, origin.source_digest,
    origin.field_digests_json, origin.is_gone, origin.archived,
    (select count(*) from trigger_provenance where task_key = origin.task_key) as trigger_count
from json_array_elements_text(:legacy_ids) as asked,
lateral (
    select * from known_rows
    where project_id = :project_id and task_id = 'legacy-cron:' || asked.value offset 0
) as origin;

-- name: adopted_ids
-- But for those whose loss is settled: it was followed, or the task is archived.
select legacy_id from known_rows
where project_id = :project_id and not is_gone and not archived order by 1;

-- name: first_and_last_definitions
select task.*
from json_array_elements_text(:task_keys_json) as asked,
lateral (
    select * from adopted_definitions
    where task_key = asked.value::bigint and (revision = 1 or is_current) offset 0
) as task
order by revision;

-- name: follow_row
select follow_row(:task_id, :source_digest, :field_digests_json, :is_gone);

-- name: adopted_timezone
select timezone from trigger_provenance
where project_id = :project_id and timezone is not null limit 1;

-- name: subscriptions
-- As they were adopted, whatever has become of them.
select subscription_id as id, legacy_created_at, spec_json, operation = 'task.adopt' as is_adopted
from subscription_history where project_id = :project_id and revision = 1 order by 1;

-- name: begin_adoption
select begin_adoption(
    :mutation_id, :decision_id, :project_id, :profile,
    :plan_digest, :inventory_digest, :decision_set_digest, :receipt_digest,
    :authorization_file_digest, :row_count, :task_count, :trigger_count, :skipped_count,
    :reviewer_id, :project_version, :binding_version,
    :issued_at_ms, :expires_at_ms, :started_at_ms
) as replayed;

-- name: adopt_tasks
select adopt_tasks(
    ?::int4[], ?::int8[], ?::text[], ?::bytea[], ?::text[], ?::int8[], ?::text[], ?::bool[],
    ?::text[], ?::text[], ?::bytea[], ?::bytea[]
);

-- name: adopt_triggers
select adopt_triggers(?::int4[], ?::int4[], ?::text[], ?::bytea[], ?::bytea[]);

-- name: adopt_subscriptions
select adopt_subscriptions(?::int8[], ?::text[], ?::text[]);

-- name: seal_adoption
select seal_adoption(
    :mutation_id, :decision_id, :project_id, :profile,
    :plan_digest, :inventory_digest, :decision_set_digest, :receipt_digest,
    :authorization_file_digest, :row_count, :task_count, :trigger_count, :skipped_count,
    :publication_digest, :subscription_count, :last_legacy_id, :awaits_envs
);

-- name: ledger
select
    mutation_id, decision_id, project_id as project, profile, reviewer_id as reviewer,
    row_count as "rows", task_count as tasks, trigger_count as triggers, skipped_count as skipped,
    plan_digest, inventory_digest, decision_set_digest, receipt_digest, authorization_file_digest,
    publication_digest, subscription_count as subscriptions, last_legacy_id, created_at_ms
from own_batches
where :project_id::text is null or project_id = :project_id
order by audit_key;

-- name: is_published
select 1 from own_batches where decision_id = :decision_id;

-- name: publish_env_plan
select status, plan_json::text from publish_env_plan(:intent_json);

-- name: env_plan_limits
select * from env_plan_limits;

-- name: env_plans
-- The newest first.
select * from own_env_plans where project_id = :project_id order by plan_key desc;

-- name: env_step
select task_count, trigger_count from own_env_steps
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

-- name: begin_export
select * from begin_export(:event_id, :project_id);

-- name: tasks_to_export
select * from tasks_to_export where project_id = :project_id order by number;

-- name: subscription_origins
-- Those that have been removed too.
select subscription_id as id, legacy_created_at, created_at_ms as added_at_ms
from subscription_history where project_id = :project_id and revision = 1;

-- name: tasks_born_here
select number as id, added_at_ms from tasks_to_export
where project_id = :project_id and legacy_id is null;

-- name: pull_mark
select
    (select count(*) from pull_history) as pulls,
    (
        select count(*) from attempt_history, clock
        where state = 'running' and lease_until_ms > now_ms
    ) as running;

-- name: environment_versions
select secret_ref, occurred_at_ms from own_environments
where project_id = :project_id and secret_ref is not null order by position;

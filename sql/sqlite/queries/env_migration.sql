-- Migrating a panel's Envs. The connection supplies the functions that hash.

-- name: env_plan_limits
select * from env_plan_limits;

-- name: env_plans
-- The newest first.
select * from env_plans where project_id = :project_id order by plan_key desc;

-- name: env_step
select task_count, trigger_count from env_steps
where plan_key = :plan_key and operation = :operation;

-- name: begin_env_custody
insert into begin_environment_change
values (:event_id, :subject_id, :project_id, 'env.keep', :decision_id);
select * from audit_events where event_id = :event_id;

-- name: env_custody
select 1 from env_custodies where project_id = :project_id and decision_id = :decision_id;

-- name: planned_revisions
select
    task_count, trigger_count,
    lower(hex(digest('task-set', lower(hex(tasks.joined))))) as task_set_digest,
    lower(hex(digest('trigger-set', lower(hex(triggers.joined))))) as trigger_set_digest
from (
    select
        count(*) as task_count,
        coalesce(sha256_of_all(content_digest), sha256_of_none()) as joined
    from (
        select task_key, content_digest
        from tasks as head cross join task_revisions using (task_key, revision)
        where +head.project_id = :project_id order by task_key
    )
) as tasks, (
    select
        count(*) as trigger_count,
        coalesce(sha256_of_all(content_digest), sha256_of_none()) as joined
    from (
        select content_digest
        from triggers cross join trigger_revisions using (task_key, trigger_no, revision)
        cross join tasks using (task_key)
        where project_id = :project_id order by triggers.task_key, triggers.trigger_no
    )
) as triggers;

-- name: task_key_range
select * from task_key_ranges where project_id = :project_id;

-- name: publish_env_plan
insert into publish_env_plan
values (:event_id, :subject_id, :intent_json, lower(hex(digest('local-env-plan', :intent_json))));
select
    coalesce(iif(outcome = 'allowed', 'created', reason), 'existing') as status,
    (
        select plan_json from local_legacy_env_migration_plans
        where mutation_id = :intent_json ->> 'mutationId'
    ) as plan_json
from (select :event_id as event_id) left join audit_events using (event_id);

-- name: freeze_env_items
insert into freeze_env_items values (:first, :last);

-- name: freeze_env_plan
insert into freeze_env_plan values (:base_position);

-- name: begin_env_step
insert into begin_env_step values (:event_id, :subject_id, :project_id, :plan_id, :operation);
select * from audit_events where event_id = :event_id;

-- name: rebind_items
insert into rebind_task
select
    task_key, revision, project_id, task_id, name, labels_json, enabled, execution_key, recipe_key,
    revision_mutation_id(batch_id, task_key, 0),
    task_digest(project_id, task_id, name, enabled, labels_json, spec_json, recipe_json),
    audit_key
from tasks_to_rebind where task_key between :first and :last;
insert into rebind_trigger
select
    task_key, trigger_no, revision, task_revision, enabled, kind, expression, timezone,
    misfire_policy, spec_json, revision_mutation_id(batch_id, task_key, trigger_no),
    trigger_digest(project_id, task_id, trigger_no, task_revision, enabled, spec_json),
    audit_key
from triggers_to_rebind where task_key between :first and :last;

-- name: seal_env_step
insert into seal_env_step values (:event_id);

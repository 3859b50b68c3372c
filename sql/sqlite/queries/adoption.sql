-- Publishing a batch, following the panel, migrating its Envs, and exporting.
-- The connection supplies the functions that hash.

-- name: check_batch_size
insert into check_batch_size values (:row_count, :trigger_count);

-- name: check_decision
insert into check_decision
values (:subject_id, :reviewer_id, :issued_at_ms, :expires_at_ms, :started_at_ms);

-- name: adopted_rows
-- :legacy_ids is a JSON array.
select
    origin.task_key, origin.legacy_id, origin.legacy_created_at, origin.source_digest,
    origin.field_digests_json, origin.is_gone, origin.archived,
    (
        select count(*) from trigger_revisions
        where task_key = origin.task_key and task_revision = 1
    ) as trigger_count
from json_each(:legacy_ids) as asked
cross join known_rows as origin
where origin.project_id = :project_id and origin.task_id = 'legacy-cron:' || asked.value;

-- name: adopted_ids
-- But for those whose loss is settled: it was followed, or the task is archived.
select legacy_id from known_rows
where project_id = :project_id and not is_gone and not archived order by 1;

-- name: first_and_last_definitions
select task.*
from json_each(:task_keys_json) as asked
cross join adopted_definitions as task on task.task_key = asked.value
where revision = 1 or revision = (
    select max(revision) from task_history where task_key = asked.value
)
order by revision;

-- name: follow_row
insert into follow_row values (:task_id, :source_digest, :field_digests_json, :is_gone);

-- name: adopted_timezone
select timezone from trigger_provenance
where project_id = :project_id and timezone is not null limit 1;

-- name: subscriptions
-- As they were adopted, whatever has become of them.
select subscription_id as id, legacy_created_at, spec_json, operation = 'task.adopt' as is_adopted
from subscription_history where project_id = :project_id and revision = 1 order by 1;

-- name: begin_adoption
insert into begin_adoption values (
    :mutation_id, :decision_id, :project_id, :profile,
    :plan_digest, :inventory_digest, :decision_set_digest, :receipt_digest,
    :authorization_file_digest, :row_count, :task_count, :trigger_count, :skipped_count,
    :subject_id, :reviewer_id, :project_version, :binding_version,
    :issued_at_ms, :expires_at_ms, :started_at_ms
);
select sealed as replayed from batches where mutation_id = :mutation_id;

-- name: adopt_tasks
insert into adopt_task values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?);

-- name: adopt_triggers
insert into adopt_trigger values (?, ?, ?, ?, ?);

-- name: adopt_subscriptions
insert into adopt_subscription values (?, ?, ?);

-- name: seal_adoption
insert into seal_adoption values (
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
from adoption_ledger
where :project_id is null or project_id = :project_id
order by audit_key;

-- name: is_published
select 1 from adoption_ledger where decision_id = :decision_id;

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

-- name: begin_export
insert into begin_export values (:event_id, :subject_id, :project_id);
select * from audit_events where event_id = :event_id;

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
select secret_ref, occurred_at_ms from environment_history
where project_id = :project_id and secret_ref is not null order by position;

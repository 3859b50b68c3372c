-- Publishing a batch, and reading the ledger.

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

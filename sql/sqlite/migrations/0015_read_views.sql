-- Views to read from. They show sealed batches only, public ids beside keys, and bytes as hex.

create view held_tasks as
-- Adopted from a panel with Envs that the Project does not have yet. They do not start.
select origin.task_key
from legacy_adoptions as ledger
join current_environments using (project_id)
join legacy_adoption_tasks as origin using (audit_key)
where ledger.awaits_envs and not is_migrated;

create view task_history as
select
    task.task_key, task.project_id, task.task_id, task.revision, task.name, task.labels_json,
    task.enabled, execution.spec_json, recipe.recipe_json,
    lower(printf(
        '%s-%s-%s-%s-%s',
        hex(substr(task.mutation_id, 1, 4)), hex(substr(task.mutation_id, 5, 2)),
        hex(substr(task.mutation_id, 7, 2)), hex(substr(task.mutation_id, 9, 2)),
        hex(substr(task.mutation_id, 11))
    )) as mutation_id,
    lower(hex(task.content_digest)) as content_digest,
    event.event_id as batch_id, event.operation, event.subject_id as created_by,
    event.occurred_at_ms as created_at_ms
from task_revisions as task
join execution_revisions as execution using (execution_key)
join context_recipes as recipe using (recipe_key)
join audit_events as event using (audit_key)
where (select sealed from batches where audit_key = task.audit_key);

create view current_tasks as
select
    task.*, exists (select 1 from held_tasks where task_key = task.task_key) as held,
    (select subscription_id from legacy_adoption_tasks where task_key = task.task_key)
        as subscription_id
from tasks join task_history as task using (task_key, project_id, task_id, revision);

create view trigger_history as
select
    task.task_key, pinning.trigger_no, task.project_id, task.task_id,
    task.task_id || ':cron:' || pinning.trigger_no as trigger_id,
    pinning.revision, pinning.task_revision, pinning.enabled,
    pinning.kind, pinning.expression, pinning.timezone, pinning.misfire_policy, pinning.spec_json,
    lower(printf(
        '%s-%s-%s-%s-%s',
        hex(substr(pinning.mutation_id, 1, 4)), hex(substr(pinning.mutation_id, 5, 2)),
        hex(substr(pinning.mutation_id, 7, 2)), hex(substr(pinning.mutation_id, 9, 2)),
        hex(substr(pinning.mutation_id, 11))
    )) as mutation_id,
    lower(hex(pinning.content_digest)) as content_digest
from trigger_revisions as pinning
join task_revisions as task
    on task.task_key = pinning.task_key and task.revision = pinning.task_revision
where (select sealed from batches where audit_key = task.audit_key);

create view current_triggers as
select pinning.*
from triggers join trigger_history as pinning using (task_key, trigger_no, revision);

create view env_custodies as
-- Envs that were taken in with no plan, since none was active or there was no task.
select project_id, target as decision_id, secret_ref
from environments join audit_events using (audit_key, project_id) where operation = 'env.keep';

create view task_key_ranges as
-- What a caller cuts into ranges, to work on a Project in bounded chunks.
select project_id, min(task_key) as first_task_key, max(task_key) as last_task_key
from tasks group by project_id;

create view current_subscriptions as
select
    subscription.*,
    (
        select count(*) from legacy_adoption_tasks join legacy_adoptions using (audit_key)
        where project_id = subscription.project_id
          and subscription_id = subscription.subscription_id
    ) as task_count
from subscription_revisions as subscription
where (select sealed from batches where audit_key = subscription.audit_key);

create view adoption_ledger as
select
    ledger.audit_key, ledger.mutation_id, ledger.decision_id, ledger.project_id, ledger.profile,
    event.event_id as audit_event_id, event.subject_id as reviewer_id,
    lower(hex(ledger.plan_digest)) as plan_digest,
    lower(hex(ledger.inventory_digest)) as inventory_digest,
    lower(hex(ledger.decision_set_digest)) as decision_set_digest,
    lower(hex(ledger.receipt_digest)) as receipt_digest,
    lower(hex(ledger.authorization_file_digest)) as authorization_file_digest,
    lower(hex(ledger.publication_digest)) as publication_digest,
    ledger.row_count, ledger.task_count, ledger.trigger_count, ledger.skipped_count,
    ledger.subscription_count, ledger.last_legacy_id, ledger.created_at_ms
from legacy_adoptions as ledger
join audit_events as event using (audit_key);

create view "QingLong3LegacyAdoptions" as
-- The ledger under the name that QingLong's own design gives it.
select * from adoption_ledger;

create view task_provenance as
select
    task.task_key, task.project_id, task.task_id, ledger.mutation_id as batch_id,
    origin.row_ordinal, origin.legacy_id, origin.legacy_created_at,
    lower(hex(origin.source_digest)) as source_digest, origin.disposition,
    origin.subscription_id
from tasks as task
join legacy_adoption_tasks as origin using (task_key)
join legacy_adoptions as ledger using (audit_key);

create view trigger_provenance as
-- A trigger's number says which schedule of its row it was, so nothing more is stored.
select
    origin.task_key, first.trigger_no, origin.project_id, first.trigger_id, origin.batch_id,
    origin.row_ordinal, origin.legacy_id, origin.legacy_created_at, origin.source_digest,
    first.timezone,
    iif(first.trigger_no = 1, 'schedule', printf('extra_schedules[%d]', first.trigger_no - 2))
        as source_field
from task_provenance as origin
join trigger_history as first on first.task_key = origin.task_key and first.task_revision = 1;

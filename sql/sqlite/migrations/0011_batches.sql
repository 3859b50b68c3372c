-- Batches. An allowed event of one of these operations opens a batch, which takes revisions until
-- the row that counts them seals it.
--
-- SQLite has no trigger at commit, so a batch can be committed unsealed: no view shows its rows,
-- and store_faults reports it.

create view batches as
select
    audit_key, event_id as mutation_id, operation, project_id, target,
    case
        when operation = 'task.adopt'
            then exists (select 1 from legacy_adoptions where audit_key = event.audit_key)
        when operation like 'env.%'
            then exists (select 1 from env_steps where audit_key = event.audit_key)
        else exists (select 1 from task_edits where audit_key = event.audit_key)
    end as sealed
from audit_events as event
-- OR, not IN, for which SQLite would build an index each time that a guard asks.
where outcome = 'allowed' and (
    operation = 'task.adopt'
    or operation = 'env.apply' or operation = 'env.rollback' or operation = 'env.complete'
    or operation = 'task.add' or operation = 'task.edit' or operation = 'task.archive'
    or operation = 'task.enable' or operation = 'task.disable'
);

create view open_batch as
-- The one batch that takes rows, if any. As in current_authority, a newer event ends it.
select audit_key, mutation_id, operation, project_id, target
from batches
where audit_key = (select max(audit_key) from audit_events) and not sealed;

create view batch_contents as
-- What each batch really holds. Its seal and store_faults compare the counts with it.
select
    audit_key,
    (select count(*) from task_revisions where audit_key = batch.audit_key) as task_count,
    (
        select count(*)
        from task_revisions as task
        cross join trigger_revisions as pinning
            on pinning.task_key = task.task_key and pinning.task_revision = task.revision
        where task.audit_key = batch.audit_key
    ) as trigger_count,
    (select count(*) from legacy_adoption_tasks where audit_key = batch.audit_key)
        as provenance_count,
    (
        select coalesce(max(row_ordinal), 0) from legacy_adoption_tasks
        where audit_key = batch.audit_key
    ) as last_row_ordinal,
    (select count(*) from subscription_revisions where audit_key = batch.audit_key)
        as subscription_count
from batches as batch;

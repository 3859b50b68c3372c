-- What `verify` reports, but for the digests, which it recomputes with a SHA-256 of its own.

create view store_faults (fault, item) as
-- Empty in a sound store. All but the first need a guard to have been dropped.
select 'batch_not_sealed', mutation_id from batches where not sealed
union all
select 'ledger_counts_differ', ledger.mutation_id
from legacy_adoptions as ledger
left join batch_contents as held using (audit_key)
where (held.task_count, held.provenance_count, held.trigger_count, held.subscription_count)
    is not (ledger.task_count, ledger.task_count, ledger.trigger_count, ledger.subscription_count)
union all
select 'receipts_differ', event.event_id
from env_steps as step
join audit_events as event using (audit_key)
where step.task_count + step.trigger_count
    <> (select count(*) from true_receipts where audit_key = step.audit_key)
union all
select 'frozen_items_differ', plan.plan_id
from env_plans as plan
where plan.task_count + plan.trigger_count
    <> (select count(*) from env_plan_items where plan_key = plan.plan_key)
union all
select 'environment_has_a_gap', project_id
from environments group by project_id having count(*) <> max(position)
union all
select 'revision_outside_batch', task_id
from task_revisions
where (audit_key, project_id) not in (select audit_key, project_id from batches)
union all
select 'execution_without_task', cast(execution_key as text)
from execution_revisions
where execution_key not in (select execution_key from task_revisions)
union all
select 'task_head_differs', line.task_id
from (
    select task_key, project_id, task_id, max(revision) as newest, count(*) as revisions
    from task_revisions group by task_key
) as line
left join tasks as head using (task_key, project_id, task_id)
where head.revision is not line.newest or line.revisions <> line.newest
union all
select 'trigger_head_differs', task.task_id || ':cron:' || line.trigger_no
from (
    select task_key, trigger_no, max(revision) as newest, count(*) as revisions
    from trigger_revisions group by task_key, trigger_no
) as line
left join tasks as task using (task_key)
left join triggers as head using (task_key, trigger_no)
where head.revision is not line.newest or line.revisions <> line.newest
union all
select 'audit_event_missing', 'before ' || event_id
from audit_events
where audit_key > 1 and audit_key - 1 not in (select audit_key from audit_events);

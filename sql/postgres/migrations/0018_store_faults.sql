-- What `verify` reports.

set local search_path = ql3, pg_temp;

create view store_faults (fault, item) as
select 'batch_not_sealed', mutation_id::text from batches where not sealed
union all
select found.fault, ledger.mutation_id::text
from legacy_adoptions as ledger,
adoption_contents(ledger.audit_key, ledger.mutation_id::text) as held,
lateral (values
    (
        'ledger_counts_differ',
        (held.task_count, held.provenance_count, held.trigger_count)
            <> (ledger.task_count, ledger.task_count, ledger.trigger_count)
        or ledger.subscription_count
            <> (select count(*) from subscription_revisions where audit_key = ledger.audit_key)
    ),
    ('mutation_id_differs', not (held.task_ids_are_derived and held.trigger_ids_are_derived)),
    (
        'publication_digest_differs',
        ledger.publication_digest <> publication_digest(ledger, held.task_set, held.trigger_set)
    )
) as found (fault, applies)
where found.applies
union all
select 'content_digest_differs', task.task_id
from task_revisions as task
left join execution_revisions as execution using (execution_key)
left join context_recipes as recipe using (recipe_key)
where task.content_digest <> task_digest(
    task.project_id, task.task_id, task.name, task.enabled, task.labels_json,
    execution.spec_json, recipe.recipe_json
)
union all
select 'content_digest_differs', concat(task.task_id, ':cron:', pinning.trigger_no)
from trigger_revisions as pinning
left join task_revisions as task
    on task.task_key = pinning.task_key and task.revision = pinning.task_revision
where pinning.content_digest <> trigger_digest(
    task.project_id, task.task_id, pinning.trigger_no, pinning.task_revision,
    pinning.enabled, pinning.spec_json
)
union all
select 'plan_digest_differs', plan_id
from cluster_legacy_env_migration_plans where plan_digest <> env_plan_digest(plan_json)
union all
select 'receipts_differ', event.event_id::text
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
select 'revision_outside_batch', task.task_id
from task_revisions as task
where not exists (
    select from batches where audit_key = task.audit_key and project_id = task.project_id
)
union all
select 'execution_without_task', execution.execution_key::text
from execution_revisions as execution
where not exists (select from task_revisions where execution_key = execution.execution_key)
union all
select 'task_head_differs', line.task_id
from (
    select task_key, project_id, task_id, max(revision) as newest, count(*) as revisions
    from task_revisions group by task_key, project_id, task_id
) as line
left join tasks as head using (task_key, project_id, task_id)
where head.revision is distinct from line.newest or line.revisions <> line.newest
union all
select 'trigger_head_differs', concat(task.task_id, ':cron:', line.trigger_no)
from (
    select task_key, trigger_no, max(revision) as newest, count(*) as revisions
    from trigger_revisions group by task_key, trigger_no
) as line
left join tasks as task using (task_key)
left join triggers as head using (task_key, trigger_no)
where head.revision is distinct from line.newest or line.revisions <> line.newest;
comment on view store_faults is
    'Recomputes every digest and count. A row means that someone went round a guard.';

-- What `verify` reads. It recomputes the digests that SQLite cannot.

-- name: faults
select 'file_damaged' as fault, integrity_check as item
from pragma_integrity_check where integrity_check <> 'ok'
union all
select distinct 'reference_broken', "table" || ' -> ' || parent from pragma_foreign_key_check
union all
select fault, item from store_faults;

-- name: sealed_adoptions
select * from legacy_adoptions order by audit_key;

-- name: batch_tasks
select
    origin.row_ordinal, task.project_id, task.task_id, task.name, task.enabled, task.labels_json,
    execution.spec_json, recipe.recipe_json, task.mutation_id, task.content_digest
from legacy_adoption_tasks as origin
cross join task_revisions as task on task.task_key = origin.task_key and task.revision = 1
join execution_revisions as execution using (execution_key)
join context_recipes as recipe using (recipe_key)
where origin.audit_key = :audit_key
order by origin.row_ordinal;

-- name: batch_triggers
select
    origin.row_ordinal, task.project_id, task.task_id, pinning.trigger_no, pinning.task_revision,
    pinning.enabled, pinning.spec_json, pinning.mutation_id, pinning.content_digest
from legacy_adoption_tasks as origin
cross join tasks as task using (task_key)
cross join trigger_revisions as pinning
    on pinning.task_key = origin.task_key and pinning.task_revision = 1
where origin.audit_key = :audit_key
order by origin.row_ordinal, pinning.trigger_no;

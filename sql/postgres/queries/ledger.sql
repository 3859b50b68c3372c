-- The audit trail, and what `verify` reads.
-- The view store_faults recomputes every digest.

-- name: faults
select fault, item from store_faults;

-- name: sealed_adoptions
select * from adoption_ledger order by audit_key;

-- name: record_refusal
select * from record_refusal(:event_id, :operation, :project_id);

-- name: audit_trail
-- Events of the whole store belong to every Project's trail.
select
    event_id, operation, project_id as project, subject_id as subject, target, outcome, reason,
    project_version, binding_version, occurred_at_ms
from audit_events
where :project_id::text is null or project_id is null or project_id = :project_id
order by audit_key;

-- name: audit_page
select event.*, task.name as task_name
from audit_page(:project_id, :before, :most) as event
left join current_tasks as task
    on task.project_id = :project_id and task_id = target and starts_with(event.operation, 'task.')
order by event.audit_key desc;

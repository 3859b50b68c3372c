-- The audit trail, and what `verify` reads.
-- The view store_faults recomputes every digest.

-- name: faults
select fault, item from store_faults;

-- name: adoption_totals
select
    count(*) as batches, cast(coalesce(sum(task_count), 0) as bigint) as tasks,
    cast(coalesce(sum(trigger_count), 0) as bigint) as triggers
from batch_counts;

-- name: record_refusal
select * from record_refusal(:event_id, :operation, :project_id, :target);

-- name: audit_trail
-- Events of the whole store belong to every Project's trail.
select * from readable_audit_events
where coalesce(project_id = :project_id, true)
  and occurred_at_ms >= :since_ms and occurred_at_ms < :until_ms
  and (
      :kind::text is null or :kind = 'refused' and outcome <> 'allowed'
      or operation in (select operation from operation_kinds where kind = :kind)
  )
order by audit_key;

-- name: audit_trail_of_subject
select * from readable_audit_events
where coalesce(project_id = :project_id, true) and audit_key = any (array(
    select audit_key from subject_events
    where subject_id = :by and occurred_at_ms >= :since_ms and occurred_at_ms < :until_ms
))
  and (
      :kind::text is null or :kind = 'refused' and outcome <> 'allowed'
      or operation in (select operation from operation_kinds where kind = :kind)
  )
order by audit_key;

-- name: audit_trail_of_task
select * from readable_audit_events
where audit_key = any (array(
    select audit_key from task_events where project_id = :project_id and task_id = :task_id
))
  and coalesce(subject_id = :by, true)
  and occurred_at_ms >= :since_ms and occurred_at_ms < :until_ms
  and (
      :kind::text is null or :kind = 'refused' and outcome <> 'allowed'
      or operation in (select operation from operation_kinds where kind = :kind)
  )
order by audit_key;

-- name: audit_task
-- A task by its id, its number or its name, archived or not.
select item as task_id, name from audit_names
where project_id = :project_id and kind = 'task' and :task in (item, cast(number as text), name)
order by item = :task desc, cast(number as text) = :task desc, item limit 2;

-- name: audit_names
select item, number, name, is_removed from audit_names
where project_id = :project_id and kind = :kind order by name;

-- name: audit_page
select
    (event).*, times, first_at_ms, older_key, things_json, thing_count, secret_ref, by_script,
    script_started_by
from audit_page(
    :project_id, :before, :most, :utc_offset_ms, :since_ms, :until_ms, :by, :task_id, :kind, :unfolded
);

-- name: run_actor
select * from run_actor(:subject);

-- name: note_ql_act
select note_ql_act(:event_id, :call_event_id);

-- name: own_ledger
select
    mutation_id, decision_id, project_id as project, profile, reviewer_id as reviewer,
    row_count as "rows", task_count as tasks, trigger_count as triggers, skipped_count as skipped,
    plan_digest, inventory_digest, decision_set_digest, receipt_digest, authorization_file_digest,
    publication_digest, subscription_count as subscriptions, last_legacy_id, created_at_ms
from own_batches
where :project_id::text is null or project_id = :project_id
order by audit_key;

-- name: owns_schema
select 1 where pg_has_role(session_user, 'ql3_owner', 'member');

-- name: changes
-- The newest first, of the ids in a range. Null is anybody.
select
    event_id, operation, subject_id as subject, target, occurred_at_ms,
    coalesce(task_count, 0) as tasks, coalesce(setting_count, 0) as settings
from change_history
where project_id = :project_id and event_id between :first_id and :last_id
  and (:subject_id::text is null or subject_id = :subject_id)
  and (not :only_undoable or undone_by is not null)
order by audit_key desc limit :most;

-- name: ways_back
select operation, undone_by from ways_back where undone_by is not null;

-- name: undo_change_set
select * from undo_change_set(:undone_event_id, :project_id, :event_id);

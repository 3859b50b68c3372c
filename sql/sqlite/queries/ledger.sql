-- The audit trail, and what `verify` reads.
-- The connection supplies the functions that hash.

-- name: faults
select 'file_damaged' as fault, integrity_check as item
from pragma_integrity_check where integrity_check <> 'ok'
union all
select distinct 'reference_broken', "table" || ' -> ' || parent from pragma_foreign_key_check
union all
select fault, item from store_faults
union all
select 'content_digest_differs', task_id
from task_revisions
join execution_revisions using (execution_key)
join context_recipes using (recipe_key)
where content_digest <> digest('task', cast(
    project_id || char(10) || task_id || char(10) || name
    || char(10) || iif(enabled, 'true', 'false') || char(10) || labels_json
    || char(10) || spec_json || char(10) || recipe_json as blob
))
union all
select 'content_digest_differs', task_id || ':cron:' || trigger_no
from trigger_revisions as pinning cross join tasks using (task_key)
where content_digest <> digest('trigger', cast(
    project_id || char(10) || task_id || ':cron:' || trigger_no || char(10) || task_revision
    || char(10) || iif(enabled, 'true', 'false') || char(10) || spec_json as blob
))
union all
select 'mutation_id_differs', task.task_id
from task_revisions as task
join audit_events as batch using (audit_key)
left join legacy_adoption_tasks as origin using (task_key, audit_key)
where task.mutation_id <> revision_mutation_id(event_id, coalesce(row_ordinal, task.task_key), 0)
   or exists (
       select 1 from trigger_revisions
       where task_key = task.task_key and task_revision = task.revision and mutation_id
           <> revision_mutation_id(event_id, coalesce(row_ordinal, task.task_key), trigger_no)
   )
union all
select 'publication_digest_differs', mutation_id
from adoption_ledger as ledger
where publication_digest <> lower(hex(digest('publication', replace(printf(
    '%s %s %s %s %s %s %s %s %s %d %d %d %d %s %s',
    mutation_id, decision_id, project_id, profile, plan_digest, inventory_digest,
    decision_set_digest, receipt_digest, authorization_file_digest,
    row_count, task_count, trigger_count, skipped_count,
    (
        select lower(hex(coalesce(sha256_of_all(content_digest), sha256_of_none()))) from (
            select content_digest
            from legacy_adoption_tasks cross join task_revisions using (task_key, audit_key)
            where audit_key = ledger.audit_key order by row_ordinal
        )
    ),
    (
        select lower(hex(coalesce(sha256_of_all(content_digest), sha256_of_none()))) from (
            select content_digest
            from legacy_adoption_tasks cross join trigger_revisions using (task_key)
            where audit_key = ledger.audit_key and task_revision = 1
            order by row_ordinal, trigger_no
        )
    )
), ' ', char(10)))))
union all
select 'plan_digest_differs', plan_id
from local_legacy_env_migration_plans
where plan_digest
    <> lower(hex(
        digest('local-env-plan', json_remove(plan_json, '$.plannedAtMs', '$.planDigest'))
    ));

-- name: adoption_totals
select
    count(*) as batches, cast(coalesce(sum(task_count), 0) as bigint) as tasks,
    cast(coalesce(sum(trigger_count), 0) as bigint) as triggers
from adoption_ledger;

-- name: record_refusal
insert into record_refusal values (:event_id, :operation, :project_id, :subject_id, :target);
select * from audit_events where event_id = :event_id;

-- name: audit_trail
-- Events of the whole store belong to every Project's trail. With a range of keys the rows come in
-- order, and so need not be sorted in memory.
with span as materialized (
    select min(audit_key) as first_key, max(audit_key) as last_key from audit_events
    where occurred_at_ms >= :since_ms and occurred_at_ms < :until_ms
)
select * from readable_audit_events
where reader_id = :subject_id and coalesce(project_id = :project_id, true)
  and audit_key between (select first_key from span) and (select last_key from span)
  and +occurred_at_ms >= :since_ms and +occurred_at_ms < :until_ms
  and (
      :kind is null or :kind = 'refused' and outcome <> 'allowed'
      or operation in (select operation from operation_kinds where kind = :kind)
  )
order by audit_key;

-- name: audit_trail_of_subject
select * from readable_audit_events
where reader_id = :subject_id and coalesce(project_id = :project_id, true) and audit_key in (
    select audit_key from subject_events
    where subject_id = :by and occurred_at_ms >= :since_ms and occurred_at_ms < :until_ms
)
  and (
      :kind is null or :kind = 'refused' and outcome <> 'allowed'
      or operation in (select operation from operation_kinds where kind = :kind)
  )
order by audit_key;

-- name: audit_trail_of_task
select * from readable_audit_events
where reader_id = :subject_id and audit_key in (
    select audit_key from task_events where project_id = :project_id and task_id = :task_id
)
  and coalesce(subject_id = :by, true)
  and +occurred_at_ms >= :since_ms and +occurred_at_ms < :until_ms
  and (
      :kind is null or :kind = 'refused' and outcome <> 'allowed'
      or operation in (select operation from operation_kinds where kind = :kind)
  )
order by audit_key;

-- name: audit_task
-- A task by its id, its number or its name, archived or not.
select task_id, name from task_names
where project_id = :project_id and :task in (task_id, cast(number as text), name)
order by task_id = :task desc, cast(number as text) = :task desc, task_id limit 2;

-- name: audit_names
select item, number, name, is_removed from audit_names
where project_id = :project_id and kind = :kind order by name;

-- name: audit_page
-- What one app, task or node did alike on one day is one row. If a page is short and more events
-- remain, older_key is the next one.
with matching as not materialized (
    select
        audit_key, occurred_at_ms, (occurred_at_ms + :utc_offset_ms) / 86400000 as day_no,
        operation, outcome,
        -- Nothing that a person did is folded.
        case
            when :unfolded is not null or instr(subject_id, '/') = 0 then audit_key
            else coalesce('task/' || by_task, subject_id)
        end as doer
    from readable_audit_events
    where reader_id = :subject_id and coalesce(project_id = :project_id, true)
      and +occurred_at_ms >= :since_ms and +occurred_at_ms < :until_ms
      and (:by is null or :by = iif(subject_id glob 'run/*', 'run', subject_id))
      and (:task_id is null or audit_key in (
          select audit_key from task_events where project_id = :project_id and task_id = :task_id
      ))
      and (
          :kind is null or :kind = 'refused' and outcome <> 'allowed'
          or operation in (select operation from operation_kinds where kind = :kind)
      )
      and (:unfolded is null or operation = :unfolded)
),
span as materialized (
    select min(audit_key) as first_key, max(audit_key) as last_key from audit_events
    where occurred_at_ms >= :since_ms and occurred_at_ms < :until_ms and :since_ms > 0
),
-- The work is bounded by taking only the whole days that the next 1,200 events fall on.
days as materialized (
    select
        min(day_no) * 86400000 - :utc_offset_ms as start_ms,
        (max(day_no) + 1) * 86400000 - :utc_offset_ms as end_ms,
        iif(count(*) = 1200, min(audit_key), null) as last_seen_key
    from (
        select day_no, audit_key from matching
        where audit_key <= (select min(:before - 1, coalesce(last_key, :before)) from span)
          and audit_key >= (select coalesce(first_key, 0) from span)
        order by audit_key desc limit 1200
    )
),
lines as materialized (
    select max(audit_key) as audit_key, count(*) as times, min(occurred_at_ms) as first_at_ms
    from matching
    where occurred_at_ms >= (select start_ms from days) and occurred_at_ms < (select end_ms from days)
    group by day_no, doer, operation, outcome having max(audit_key) < :before
    order by 1 desc limit :most
)
select
    shown.*, times, first_at_ms,
    (
        select audit_key from matching
        where audit_key < (select last_seen_key from days)
          and audit_key >= (select coalesce(first_key, 0) from span)
          and occurred_at_ms not between (select start_ms from days) and (select end_ms - 1 from days)
        order by audit_key desc limit 1
    ) as older_key,
    (
        select json_group_array(json_array(item, name)) from (
            select item, min(name) as name from (
                select kind, item, name from event_rows where audit_key = shown.audit_key limit -1
            )
            where shown.operation glob replace(kind, 'run', 'task') || '.*'
              and (kind, item) <> ('grant', 'key')  -- the secret with which names are sealed
            group by item limit 3
        )
    ) as things_json,
    (
        select count(distinct item) from (
            select kind, item from event_rows where audit_key = shown.audit_key limit -1
        )
        where shown.operation glob replace(kind, 'run', 'task') || '.*' and (kind, item) <> ('grant', 'key')
    ) as thing_count,
    (select secret_ref from environments where audit_key = shown.audit_key) as secret_ref,
    script_run.target as by_script, script_run.subject_id as script_started_by
from lines cross join audit_trail as shown on shown.audit_key = lines.audit_key
left join audit_events as script_run on script_run.audit_key
    = iif(shown.subject_id glob 'run/0/*', cast(substr(shown.subject_id, 7) as integer), null)
order by lines.audit_key desc;

-- name: run_actor
select by_task, by_task_name, by_run, started_by, started_by_run from audit_trail
where judged_as = :subject order by occurred_at_ms limit 1;

-- name: note_ql_act
insert into note_ql_act values (:event_id, :call_event_id);

-- name: own_ledger
select
    mutation_id, decision_id, project_id as project, profile, reviewer_id as reviewer,
    row_count as "rows", task_count as tasks, trigger_count as triggers, skipped_count as skipped,
    plan_digest, inventory_digest, decision_set_digest, receipt_digest, authorization_file_digest,
    publication_digest, subscription_count as subscriptions, last_legacy_id, created_at_ms
from adoption_ledger
where (:project_id is null or project_id = :project_id) and project_id in (
    select project_id from policy_decisions
    where subject_id = :subject_id and operation = 'ledger.read' and outcome = 'allowed'
)
order by audit_key;

-- name: changes
-- The newest first, of the ids in a range. Null is anybody.
select
    event_id, operation, subject_id as subject, target, occurred_at_ms,
    coalesce(task_count, 0) as tasks, coalesce(setting_count, 0) as settings
from change_history
where project_id = :project_id and event_id between :first_id and :last_id
  and (:subject_id is null or subject_id = :subject_id)
  and (not :only_undoable or undone_by is not null)
order by audit_key desc limit :most;

-- name: ways_back
select operation, undone_by from ways_back where undone_by is not null;

-- name: undo_change_set
insert into undo_change_set values (:event_id, :subject_id, :project_id, :undone_event_id);
insert into task_revisions
select
    task_key, revision, project_id, task_id, name, labels_json, enabled, execution_key, recipe_key,
    revision_mutation_id(:event_id, task_key, 0),
    task_digest(project_id, task_id, name, enabled, labels_json, spec_json, recipe_json),
    (select audit_key from open_batch)
from tasks_to_undo
cross join execution_revisions using (execution_key)
cross join context_recipes using (recipe_key);
insert into trigger_revisions
select
    task_key, trigger_no, revision, task_revision, enabled, kind, expression, timezone,
    misfire_policy, spec_json, revision_mutation_id(:event_id, task_key, trigger_no),
    trigger_digest(project_id, task_id, trigger_no, task_revision, enabled, spec_json)
from triggers_to_undo;
insert into seal_change_set select mutation_id from open_batch where mutation_id = :event_id;
select * from audit_events where event_id = :event_id;

-- name: undo_obstacle
-- What PostgreSQL gives as the hint of its refusal.
select item, title, later_operation, later_subject, count(*) over () as count
from undo_obstacles where event_id = :undone_event_id order by item limit 1;

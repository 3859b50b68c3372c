-- Health and `db copy`.
-- A copy reads the whole store. {} is a quoted name, of a table or a column of ours.

-- name: table_names
select name from sqlite_schema where type = 'table' and name not glob 'sqlite_*';

-- name: column_names
select name from pragma_table_info(:table_name);

-- name: whole_table
select {} from {};

-- name: copied_state
-- If any of this has moved, the store was used meanwhile.
select
    (select max(audit_key) from audit_events) as audit_key,
    (select latest_ms from clock_mark) as latest_ms,
    (
        select json_group_object(name, seq) from sqlite_sequence
        where name in ('runs', 'notifications', 'pull_attempts')
    ) as last_ids_json;

-- name: users_to_map
-- The first user first.
select subject_id, exists (
    select 1 from current_bindings where subject_id = subjects.subject_id and role is not null
) as has_a_role
from subjects order by audit_key;

-- name: unsealed_batches
select mutation_id from unsealed_batches;

-- name: unsealed_batches_of_project
select mutation_id from unsealed_batches where project_id = :project_id order by audit_key;

-- name: discard_batches
insert into discard_batches values (:event_id, :subject_id, :project_id);
select * from audit_events where event_id = :event_id;

-- name: project_health
select * from project_health where project_id = :project_id;

-- name: project_problems
-- The caller knows of the nodes that cannot reach the store, from their files.
select 'no_scheduler' as problem, 1 as count, null as since_ms, null as subject, null as code
from projects_needing_a_scheduler where not :has_a_node and project_id = :project_id
union all
select problem, count, since_ms, subject, code from project_problems where project_id = :project_id;

-- name: unplanned_triggers
select distinct task_id, expression, timezone from unplanned_triggers
where project_id = :project_id order by task_id;

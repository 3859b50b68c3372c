-- For ql3_gateway these stand in for the queries of the same names, whose views show every Project.

-- name: environment
select position, secret_ref from token_projects where project_id = :project_id;

-- name: project_timezone
select timezone from token_projects where project_id = :project_id;

-- name: project
select project_id as id, status, version from token_projects where project_id = :project_id;

-- name: store_identity
select store_id from token_projects limit 1;

-- name: holds_secrets
select 1 from token_projects where store_holds_secrets limit 1;

-- name: next_secret_version
select next_edited_version() as version;

-- name: settings
select name, kind, value, is_set, revision, meaning
from own_settings where project_id = :project_id order by name;

-- name: kept_secrets
select * from (
    select distinct on (name) name, revision, secret_ref, created_by, created_at_ms
    from own_secrets where project_id = :project_id and kind = :kind order by name, revision desc
) as newest
where secret_ref is not null;

-- name: secret_history
select name, revision, secret_ref, operation, created_by, created_at_ms from own_secrets
where project_id = :project_id and kind = :kind order by created_at_ms, name, revision;

-- name: environment_history
select
    secret_ref, lag(secret_ref) over line as earlier_secret_ref, operation, subject_id,
    occurred_at_ms, cast(event_id as text) as event_id,
    case when operation = 'env.restore' then target end as restored_version,
    is_pruned, lag(is_pruned, 1, false) over line as earlier_is_pruned
from own_environments where project_id = :project_id
window line as (order by position)
order by position desc limit :most;

-- name: environment_version
select is_pruned from own_environments
where project_id = :project_id and secret_ref = :secret_ref limit 1;

-- name: living_schedulers
select node, joined_at_ms, troubles from own_schedulers order by joined_at_ms;

-- name: clock_fault
select behind_ms from own_clock_fault;

-- name: custody
select place from own_custody;

-- name: project_health
select * from own_health where project_id = :project_id;

-- name: fault_count
select count_store_faults() as count;

-- A Project's environment.

-- name: environment
select * from current_environments where project_id = :project_id;

-- name: environments
select * from current_environments where secret_ref is not null order by project_id;

-- name: environment_history
-- The newest first, each with the version that it followed.
select
    entry.secret_ref, earlier.secret_ref as earlier_secret_ref, entry.operation, entry.subject_id,
    entry.occurred_at_ms, cast(entry.event_id as text) as event_id,
    case when entry.operation = 'env.restore' then entry.target end as restored_version,
    exists (select 1 from destroyed_secrets where secret_ref = entry.secret_ref) as is_pruned,
    exists (
        select 1 from destroyed_secrets where secret_ref = earlier.secret_ref
    ) as earlier_is_pruned
from environment_history as entry
left join environments as earlier
    on earlier.project_id = entry.project_id and earlier.position = entry.position - 1
where entry.project_id = :project_id
order by entry.position desc limit :most;

-- name: environment_at
select secret_ref from environments where project_id = :project_id and position = :position;

-- name: environment_version
select exists (select 1 from destroyed_secrets where secret_ref = :secret_ref) as is_pruned
from environments where project_id = :project_id and secret_ref = :secret_ref limit 1;

-- name: holds_secrets
select is_kept from any_secret;

-- name: store_identity
select store_id from store_identity;

-- name: next_secret_version
select next_secret_version() as version;

-- name: begin_environment_change
select * from begin_environment_change(:event_id, :project_id, :operation, :target);

-- name: append_environment
select append_environment(:after_position, :secret_ref);

-- name: kept_secrets
select name, revision, secret_ref, created_by, created_at_ms from current_secrets
where project_id = :project_id and kind = :kind order by name;

-- name: all_kept_secrets
select project_id, kind, name, secret_ref from current_secrets order by project_id, kind, name;

-- name: secret_history
select name, revision, secret_ref, operation, created_by, created_at_ms from secret_history
where project_id = :project_id and kind = :kind order by created_at_ms, name, revision;

-- name: begin_secret_change
select * from begin_secret_change(:event_id, :project_id, :operation, :target);

-- name: put_secret
select put_secret(:kind, :name, :secret_ref);

-- name: projects_with_extra
select * from projects_with_extra;

-- name: custody
select place from secret_custody;

-- name: hold_custody
select hold_custody(:place);

-- name: move_secrets
select * from move_secrets(:event_id, :place);

-- name: living_secrets
select secret_ref from living_secrets;

-- A Project's environment.

-- name: environment
select * from current_environments where project_id = :project_id;

-- name: environments
select * from current_environments where secret_ref is not null order by project_id;

-- name: holds_secrets
select 1 from environments limit 1;

-- name: store_identity
select store_id from store_identity;

-- name: next_secret_version
select next_secret_version() as version;

-- name: begin_environment_change
select * from begin_environment_change(:event_id, :project_id, :operation);

-- name: append_environment
select append_environment(:after_position, :secret_ref);

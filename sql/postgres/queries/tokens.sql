-- Apps and tokens.

-- name: apps
select
    name, client_id, scopes, token_days, is_removed, revision, revised_by, revised_at_ms,
    token_issued_at_ms
from app_overview where project_id = :project_id order by name;

-- name: put_app
select * from put_app(
    :event_id, :project_id, :operation, :name, :client_id, :secret_digest, :scopes, :token_days
);

-- name: issue_token
select expires_at_ms
from issue_token(:kind, :login, :secret, :token_digest, :address, :expires_by_ms);

-- name: issue_run_token
select issue_run_token(:run_id, :node, :token_digest);

-- name: present_token
select kind, subject_id, project_id from present_token(:token);

-- name: token_has_read
select true from token_projects
where project_id = :project_id and position = :position and has_read_envs;

-- name: note_token_read
select * from note_token_read(:event_id, :project_id, :position);

-- name: record_file_change
select * from record_file_change(:event_id, :project_id, :operation, :path);

-- Apps and tokens.

-- name: apps
select
    name, client_id, scopes, token_days, is_removed, revision, revised_by, revised_at_ms,
    token_issued_at_ms
from app_overview where project_id = :project_id order by name;

-- name: put_app
insert into put_app values (
    :event_id, :subject_id, :project_id, :operation, :name, :client_id, :secret_digest, :scopes,
    :token_days
);
select * from audit_events where event_id = :event_id;

-- name: issue_token
insert into issue_token
values (:kind, :login, :secret_digest, :token_digest, :address, :expires_by_ms);
select expires_at_ms from live_tokens join token_holders using (kind, subject_id)
where token_digest = :token_digest and login = :login and secret_digest = :secret_digest;

-- name: issue_run_token
insert into issue_run_token values (:run_id, :node, :token_digest);

-- name: present_token
select kind, subject_id, project_id from live_tokens where token_digest = :token_digest;

-- name: token_has_read
select true from token_reads
where token_digest = :token_digest and project_id = :project_id and position = :position;

-- name: note_token_read
insert into note_token_read values (:event_id, :token_digest, :project_id, :position);
select * from audit_events where event_id = :event_id;

-- name: record_file_change
insert into record_file_change values (:event_id, :subject_id, :project_id, :operation, :path);
select * from audit_events where event_id = :event_id;

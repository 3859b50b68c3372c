-- Subjects, Projects, roles, apps, tokens, passwords and sessions.
-- A routine is followed by the read of its verdict.

-- name: allowed_fence
select project_version, binding_version
from policy_decisions
where project_id = :project_id and subject_id = :subject_id and operation = :operation
  and outcome = 'allowed';

-- name: allowed_anywhere
-- In any Project, or in the store as a whole.
select 1 from policy_decisions
where subject_id = :subject_id and operation = :operation and outcome = 'allowed' limit 1;

-- name: first_user
select subject_id from subjects where audit_key is null;

-- name: credential_holder
select subject_id from subjects
where subject_id = :subject_id and credential_digest = :credential_digest;

-- name: add_first_user
insert into add_first_user values (:subject_id, :credential_digest);

-- name: add_subject
insert into add_subject
values (:event_id, :subject_id, :new_subject_id, :kind, :credential_digest);
select * from audit_events where event_id = :event_id;

-- name: create_project
insert into create_project values (:event_id, :subject_id, :project_id);
select * from audit_events where event_id = :event_id;

-- name: set_project_status
insert into set_project_status values (:event_id, :subject_id, :project_id, :status);
select * from audit_events where event_id = :event_id;

-- name: bind_role
insert into bind_role values (:event_id, :subject_id, :project_id, :bound_subject_id, :role);
select * from audit_events where event_id = :event_id;

-- name: subjects
select subject_id as name, kind from subjects order by 1;

-- name: project
select project_id as id, status, version from projects where project_id = :project_id;

-- name: any_project
select 1 from projects limit 1;

-- name: own_projects
-- Whoever may list the users sees them all.
select project_id as id, status, version from projects
where exists (
    select 1 from policy_decisions as own
    where subject_id = :subject_id and outcome = 'allowed' and (
        operation = 'user.list' or operation = 'role.read' and own.project_id = projects.project_id
    )
)
order by 1;

-- name: bindings
select subject_id as "user", role, state, version
from current_bindings where project_id = :project_id order by 1;

-- name: set_password
insert into set_password
values (
    :event_id, :subject_id, :user_id, :stretching, :secret_digest, :second_factor, :from_session
);
select * from audit_events where event_id = :event_id;

-- name: password_stretching
select stretching from current_passwords where subject_id = :login;

-- name: lapsed_passwords
select subject_id from lapsed_passwords order by subject_id;

-- name: has_passwords
select exists (select 1 from password_revisions) as has_any;

-- name: setup_stage
select stage from setup_stage;

-- name: issue_setup_link
insert into issue_setup_link values (:subject_id, :token_digest);

-- name: find_setup_link
select subject_id, project_id from live_setup_links where token_digest = :token_digest;

-- name: use_setup_link
insert into use_setup_link values (:event_id, :token_digest, :stretching, :secret_digest);

-- name: own_password
select stretching, second_factor from current_passwords where subject_id = :subject_id;

-- name: open_session
insert into open_session values (:token_digest, :address, :browser, :code_step);

-- name: present_session
select subject_id from live_sessions where token_digest = :token_digest;

-- name: own_sessions
select *, token_digest = :token_digest as is_this_one from live_sessions
where subject_id = :subject_id order by issued_at_ms desc;

-- name: end_sessions
-- Ends this session, or else all the user's other sessions.
delete from tokens where token_digest in (
    select token_digest from live_sessions
    where subject_id = :subject_id and (token_digest = :token_digest) = :this_one
);

-- name: own_permissions
select project_id, operation from policy_decisions
where subject_id = :subject_id and outcome = 'allowed' and project_id is not null
order by project_id;

-- name: apps_in_use
-- A null name is any.
select name, client_id, scopes, token_days, revised_by, revised_at_ms, token_issued_at_ms
from app_overview
where project_id = :project_id and not is_removed and name = coalesce(:name, name) order by name;

-- name: apps
-- With those that were removed.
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
insert into issue_run_token values (:run_id, :node, :token_digest, :sandbox);

-- name: present_token
select kind, subject_id, project_id from live_tokens where token_digest = :token_digest;

-- name: environment_for_token
select position, secret_ref, exists (
    select 1 from token_reads
    where token_digest = :token_digest and project_id = :project_id and position = newest.position
) as has_read
from current_environments as newest where project_id = :project_id;

-- name: note_token_read
insert into note_token_read values (:event_id, :token_digest, :project_id, :position);
select * from audit_events where event_id = :event_id;

-- name: code_scopes
select scope from known_scopes where writes_code order by scope;

-- Subjects, Projects, roles, apps, tokens, passwords and sessions.
-- The subject is the login, so no query names it.

-- name: login
select session_user as subject_id;

-- name: allowed_fence
select * from allowed_fence(:project_id, :operation);

-- name: allowed_anywhere
-- In any Project, or in the store as a whole.
select 1 from allowed_operations(:operation) limit 1;

-- name: first_user
-- Only whether there is one matters here.
select session_user as subject_id from store_setup where has_a_user;

-- name: add_first_user
select add_first_user();

-- name: add_subject
select * from add_subject(:event_id, :new_subject_id, :kind);

-- name: create_project
select * from create_project(:event_id, :project_id);

-- name: set_project_status
select * from set_project_status(:event_id, :project_id, :status);

-- name: bind_role
select * from bind_role(:event_id, :project_id, :bound_subject_id, :role);

-- name: subjects
select subject_id as name, kind from visible_subjects order by 1;

-- name: project
-- One that the login cannot see has no status.
select :project_id::text as id, status, version
from (select) as always left join visible_projects on project_id = :project_id
where project_exists(:project_id);

-- name: any_project
select 1 from store_setup where has_a_project;

-- name: own_projects
select project_id as id, status, version from visible_projects order by 1;

-- name: bindings
select subject_id as "user", role, state, version
from own_bindings where project_id = :project_id order by 1;

-- name: recover_ownership
select * from recover_ownership(:event_id, :project_id, :login);

-- name: set_password
select * from set_password(:event_id, :user_id, :stretching, :secret_digest, :second_factor);

-- name: password_stretching
select password_stretching(:login) as stretching;

-- name: lapsed_passwords
select subject_id from visible_lapsed_passwords order by subject_id;

-- name: has_passwords
select has_passwords() as has_any;

-- name: setup_stage
select setup_stage() as stage;

-- name: issue_setup_link
select issue_setup_link(:token_digest);

-- name: find_setup_link
select * from find_setup_link(:token);

-- name: use_setup_link
select use_setup_link(:event_id, :token, :stretching, :secret_digest);

-- name: own_password
select stretching, second_factor from own_password;

-- name: open_session
select open_session(:address, :browser, :code_step);

-- name: present_session
select present_token(:token);
select subject_id from live_sessions where token_digest = :token_digest;

-- name: own_sessions
select *, token_digest = :token_digest as is_this_one from live_sessions order by issued_at_ms desc;

-- name: end_sessions
-- Ends this session, or else all the user's other sessions.
select end_session(token_digest) from live_sessions
where (token_digest = :token_digest) = :this_one;

-- name: own_permissions
select project_id, operation from allowed_operations() order by project_id;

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
select * from put_app(
    :event_id, :project_id, :operation, :name, :client_id, :secret_digest, :scopes, :token_days
);

-- name: issue_token
select expires_at_ms
from issue_token(:kind, :login, :secret, :token_digest, :address, :expires_by_ms);

-- name: issue_run_token
select issue_run_token(:run_id, :node, :token_digest, :sandbox);

-- name: present_token
select kind, subject_id, project_id from present_token(:token);

-- name: environment_for_token
select position, secret_ref, has_read_envs as has_read
from token_projects where project_id = :project_id;

-- name: note_token_read
select * from note_token_read(:event_id, :project_id, :position);

-- name: code_scopes
select scope from known_scopes where writes_code order by scope;

-- Subjects, Projects, roles and the audit trail. The subject is the login, so no query names it.

-- name: login
select session_user as subject_id;

-- name: allowed_fence
select * from allowed_fence(:project_id, :operation);

-- name: record_refusal
select * from record_refusal(:event_id, :operation, :project_id);

-- name: first_user
select subject_id from subjects where audit_key is null;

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
select subject_id as name, kind from subjects order by 1;

-- name: project
select project_id as id, status, version from projects where project_id = :project_id;

-- name: projects
select project_id as id, status, version from projects order by 1;

-- name: bindings
select subject_id as "user", role, state, version
from current_bindings where project_id = :project_id order by 1;

-- name: audit_trail
-- Events of the whole store belong to every Project's trail.
select
    event_id, operation, project_id as project, subject_id as subject, target, outcome, reason,
    project_version, binding_version, occurred_at_ms
from audit_events
where :project_id::text is null or project_id is null or project_id = :project_id
order by audit_key;

-- name: recover_ownership
select * from recover_ownership(:event_id, :project_id, :login);

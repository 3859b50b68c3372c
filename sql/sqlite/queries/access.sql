-- Subjects, Projects, roles and the audit trail. A routine is followed by the read of its verdict.

-- name: allowed_fence
select project_version, binding_version
from policy_decisions
where project_id = :project_id and subject_id = :subject_id and operation = :operation
  and outcome = 'allowed';

-- name: record_refusal
insert into record_refusal values (:event_id, :operation, :project_id, :subject_id);
select * from audit_events where event_id = :event_id;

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
where :project_id is null or project_id is null or project_id = :project_id
order by audit_key;

-- Routines for subjects, Projects and roles.
--
-- A refusal by the policy is a verdict, not an error: the routine records it under the caller's
-- event_id, does nothing else, and returns the event.

set local search_path = ql3, pg_temp;

create function record_decision(event_id uuid, operation text, project_id text, target text)
returns audit_events
language sql set search_path = ql3, pg_temp as $$
    select lock_project(project_id, operation);
    insert into audit_events (
        event_id, operation, project_id, subject_id, target,
        outcome, reason, project_version, binding_version, occurred_at_ms
    )
    select event_id, operation, project_id, session_user, target, verdict.*, clock.now_ms
    from policy_verdict(project_id, operation) as verdict, clock
    returning *;
$$;
comment on function record_decision is
    'Asks the policy, and audits its answer. For other routines.';

create function allowed_fence(project_id text, operation text)
returns table (project_version integer, binding_version integer)
language sql stable security definer set search_path = ql3, pg_temp as $$
    select project_version, binding_version
    from policy_verdict(project_id, operation) where outcome = 'allowed';
$$;
comment on function allowed_fence is 'The versions under which the login is allowed, or no row.';

create function record_refusal(event_id uuid, operation text, project_id text)
returns setof audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, operation, project_id, null)
    where not exists (select from allowed_fence(project_id, operation));
$$;
comment on function record_refusal is
    'For a caller that only asked: if allowed, there is no event.';

create function add_first_user() returns void
language sql security definer set search_path = ql3, pg_temp as $$
    insert into subjects (subject_id, kind) values (session_user, 'user');
$$;
comment on function add_first_user is 'Makes the login the first user of a new store.';

create function add_subject(event_id uuid, new_subject_id text, kind text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'user.add', null, new_subject_id);
    insert into subjects (subject_id, kind, audit_key)
    select new_subject_id, kind, audit_key from current_authority;
    select refuse('subject_is_a_login') from current_authority
    where not exists (select from pg_roles where rolname = new_subject_id and rolcanlogin);
    select * from audit_events where event_id = add_subject.event_id;
$$;
comment on function add_subject is 'Makes a login known to the policy, as a user or an agent.';

create function create_project(event_id uuid, project_id text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'project.create', null, project_id);
    insert into projects (project_id, status, version, audit_key)
    select target, 'active', 1, audit_key from current_authority;
    select * from audit_events where event_id = create_project.event_id;
$$;
comment on function create_project is 'The login becomes the Project''s owner.';

create function set_project_status(event_id uuid, project_id text, status text)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(
        event_id, case status when 'active' then 'project.restore' else 'project.archive' end,
        project_id, project_id
    );
    update projects
    set status = set_project_status.status, version = version + 1, audit_key = authority.audit_key
    from current_authority as authority
    where projects.project_id = authority.project_id;
    select * from audit_events where event_id = set_project_status.event_id;
$$;
comment on function set_project_status is 'Archives or restores a Project.';

create function bind_role(event_id uuid, project_id text, bound_subject_id text, role text)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(
        event_id, case when role is null then 'role.revoke' else 'role.grant' end,
        project_id, bound_subject_id
    );
    insert into role_bindings (project_id, subject_id, version, state, role, audit_key)
    select
        project_id, bound_subject_id,
        (
            select count(*) + 1 from role_bindings
            where project_id = authority.project_id and subject_id = bound_subject_id
        ),
        case when role is null then 'revoked' else 'active' end, role, audit_key
    from current_authority as authority;
    select * from audit_events where event_id = bind_role.event_id;
$$;
comment on function bind_role is 'Gives a subject a role in place of any other. Null revokes.';

-- Routines for subjects, Projects and roles.
--
-- A refusal by the policy is a verdict, not an error: the routine records it under the caller's
-- event_id, does nothing else, and returns. Read the outcome from audit_events.
--
-- A caller's OR IGNORE carries into a routine and would skip a row that fails a CHECK, so each
-- routine ends its writes with a look at changes().

create view record_decision (event_id, operation, project_id, subject_id, target) as
select null, null, null, null, null where false;

create trigger record_decision_body instead of insert on record_decision
begin
    insert into audit_events (
        audit_key, event_id, operation, project_id, subject_id, target,
        outcome, reason, project_version, binding_version, occurred_at_ms
    )
    select
        (select coalesce(max(audit_key), 0) + 1 from audit_events),
        new.event_id, new.operation, new.project_id, new.subject_id, new.target,
        coalesce(decision.outcome, 'authorization_unavailable'),
        coalesce(decision.reason, 'policy_unavailable'),
        decision.project_version, decision.binding_version, clock.now_ms
    from clock
    left join policy_decisions as decision
        on decision.project_id is new.project_id
       and decision.subject_id = new.subject_id
       and decision.operation = new.operation;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

create view record_refusal (event_id, operation, project_id, subject_id) as
-- For a caller that only asked: an allowed question leaves no event.
select null, null, null, null where false;

create trigger record_refusal_body instead of insert on record_refusal
when not exists (
    select 1 from policy_decisions
    where project_id is new.project_id and subject_id = new.subject_id
      and operation = new.operation and outcome = 'allowed'
)
begin
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, null);
end;

create view add_first_user (subject_id, credential_digest) as
select null, null where false;

create trigger add_first_user_body instead of insert on add_first_user
begin
    insert into subjects (subject_id, kind, credential_digest)
    values (new.subject_id, 'user', new.credential_digest);
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

create view add_subject (event_id, subject_id, new_subject_id, kind, credential_digest) as
select null, null, null, null, null where false;

create trigger add_subject_body instead of insert on add_subject
begin
    insert into record_decision
    values (new.event_id, 'user.add', null, new.subject_id, new.new_subject_id);
    insert into subjects (subject_id, kind, credential_digest, audit_key)
    select new.new_subject_id, new.kind, new.credential_digest, audit_key from current_authority;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

create view create_project (event_id, subject_id, project_id) as
-- The subject becomes the Project's owner.
select null, null, null where false;

create trigger create_project_body instead of insert on create_project
begin
    insert into record_decision
    values (new.event_id, 'project.create', null, new.subject_id, new.project_id);
    insert into projects (project_id, status, version, audit_key)
    select new.project_id, 'active', 1, audit_key from current_authority;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

create view set_project_status (event_id, subject_id, project_id, status) as
select null, null, null, null where false;

create trigger set_project_status_body instead of insert on set_project_status
begin
    insert into record_decision
    values (
        new.event_id, iif(new.status = 'active', 'project.restore', 'project.archive'),
        new.project_id, new.subject_id, new.project_id
    );
    update projects
    set status = new.status, version = version + 1, audit_key = authority.audit_key
    from current_authority as authority
    where projects.project_id = new.project_id;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

create view bind_role (event_id, subject_id, project_id, bound_subject_id, role) as
-- A null role revokes.
select null, null, null, null, null where false;

create trigger bind_role_body instead of insert on bind_role
begin
    insert into record_decision
    values (
        new.event_id, iif(new.role is null, 'role.revoke', 'role.grant'),
        new.project_id, new.subject_id, new.bound_subject_id
    );
    insert into role_bindings (project_id, subject_id, version, state, role, audit_key)
    select
        new.project_id, new.bound_subject_id,
        (
            select count(*) + 1 from role_bindings
            where project_id = new.project_id and subject_id = new.bound_subject_id
        ),
        iif(new.role is null, 'revoked', 'active'), new.role, audit_key
    from current_authority;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

-- Subjects, Projects and role bindings, and the routines that change them.
-- A refusal by the policy is a verdict, not an error: the routine records it under the caller's
-- event_id, does nothing else, and returns the event.

create table subjects (
    -- No credential, as SQLite has: the server has authenticated the login.
    subject_id text collate "C" not null,
    kind       text not null,
    audit_key  bigint,
    constraint subject_id_is_unique primary key (subject_id),
    constraint subject_is_authorized foreign key (audit_key) references audit_events,
    -- Wider than SQLite's rule, since logins are named elsewhere and name no file.
    constraint subject_id_is_well_formed check (subject_id ~ '^[^\x01-\x1f\x7f-\x9f/]{1,63}$'),
    constraint subject_kind_is_known check (kind in ('user', 'agent')),
    constraint first_subject_is_a_user check (audit_key is not null or kind = 'user')
);
comment on table subjects is 'Each row is a login that the policy knows.';
comment on column subjects.audit_key is
    'This is the event that added the subject. It is null for the first, whom nobody could add.';

create unique index subject_is_authorized on subjects ((true)) where audit_key is null;

create function subjects_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('subject_is_authorized')
    where (new.audit_key is not null or exists (select from subjects))
      and not exists (
          select from current_authority
          where audit_key = new.audit_key and target = new.subject_id
            and operation in ('user.add', 'role.recover')
      );
    return new;
end $$;
comment on function subjects_guard is
    'This guard lets in the first subject, and later ones only under an allowed user.add or '
    'role.recover event.';

create trigger guard before insert on subjects
for each row execute function subjects_guard();

create trigger append_only before update or delete or truncate on subjects
execute function refuse_change();

create table projects (
    project_id       text    collate "C" not null,
    status           text    not null,
    version          integer not null,
    audit_key        bigint  not null,
    newest_audit_key bigint,
    constraint project_id_is_unique primary key (project_id),
    constraint project_is_authorized foreign key (audit_key) references audit_events,
    constraint project_id_is_well_formed check (project_id ~ '^[a-z0-9][a-z0-9._-]{0,62}$'),
    constraint project_status_is_known check (status in ('active', 'archived'))
);
comment on table projects is
    'Each row is a Project: a set of tasks with its own Envs, settings and roles. It is active or '
    'archived.';
comment on column projects.audit_key is 'The event that made this version.';
comment on column projects.newest_audit_key is
    'Each allowed write sets this, so that a transaction with an older snapshot cannot lock the '
    'row.';

create function projects_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('project_is_authorized')
    where not exists (
        select from current_authority
        where audit_key = new.audit_key and operation = 'project.create'
          and target = new.project_id and new.status = 'active'
    );
    perform refuse('project_versions_are_consecutive') where new.version <> 1;
    insert into role_bindings (project_id, subject_id, version, state, role, audit_key)
    select new.project_id, subject_id, 1, 'active', 'owner', audit_key from current_authority;
    return null;
end $$;
comment on function projects_guard is
    'This guard checks that an allowed project.create event covers a new Project, and makes its '
    'creator the owner.';

create trigger guard after insert on projects
for each row execute function projects_guard();

create function projects_update_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('project_is_authorized')
    where not exists (
        select from current_authority
        where audit_key = new.audit_key
          and project_id = old.project_id and project_id = new.project_id
          and operation
              = case new.status when 'active' then 'project.restore' else 'project.archive' end
    );
    perform refuse('project_version_changes_status') where new.status = old.status;
    perform refuse('project_versions_are_consecutive') where new.version <> old.version + 1;
    return new;
end $$;
comment on function projects_update_guard is
    'This guard lets a Project change only by being archived or restored under an allowed event, '
    'with the next version.';

create trigger update_guard before update of project_id, status, version, audit_key on projects
for each row execute function projects_update_guard();

create trigger kept before delete or truncate on projects
execute function refuse_change('projects_are_kept');

create table role_bindings (
    project_id text    collate "C" not null,
    subject_id text    collate "C" not null,
    version    integer not null,
    state      text    not null,
    role       text,
    audit_key  bigint  not null,
    constraint binding_versions_are_consecutive primary key (project_id, subject_id, version),
    constraint binding_project_exists foreign key (project_id) references projects,
    constraint binding_subject_exists foreign key (subject_id) references subjects,
    -- One event allows one binding.
    constraint binding_is_authorized unique (audit_key),
    constraint binding_role_is_known check (role in ('viewer', 'operator', 'admin', 'owner')),
    constraint binding_state_matches_role
        check (state = case when role is null then 'revoked' else 'active' end)
);
comment on table role_bindings is
    'Each row is a version of a subject''s role in a Project. The newest version of a binding is '
    'the one that counts.';

create index role_bindings_of_event on role_bindings (audit_key);

create function role_bindings_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    before role_bindings;
begin
    select * into before from role_bindings
    where project_id = new.project_id and subject_id = new.subject_id and version = new.version - 1;
    perform refuse('binding_versions_are_consecutive') where new.version <> 1 and before is null;
    perform refuse('binding_is_authorized')
    where not exists (
        select from current_authority
        where audit_key = new.audit_key and case operation
            when 'project.create' then (subject_id, target) = (new.subject_id, new.project_id)
                and target = (select project_id from projects where audit_key = new.audit_key)
            else (project_id, target) = (new.project_id, new.subject_id) and case operation
                when 'role.grant' then new.role is not null
                when 'role.revoke' then new.role is null
                when 'role.recover' then new.role = 'owner'
            end
        end
    );
    perform refuse('revocation_ends_a_role') where new.role is null and before.role is null;
    perform refuse('project_keeps_an_owner')
    where not exists (
        select from current_bindings join subjects using (subject_id)
        where project_id = new.project_id and role = 'owner' and kind = 'user'
    );
    return null;
end $$;
comment on function role_bindings_guard is
    'This guard checks that a binding takes the next version and is covered by an allowed event, '
    'and that the Project keeps an owner.';

create trigger guard after insert on role_bindings
for each row execute function role_bindings_guard();

create trigger append_only before update or delete or truncate on role_bindings
execute function refuse_change();

create view current_bindings as
select distinct on (project_id, subject_id) project_id, subject_id, version, state, role, audit_key
from role_bindings
order by project_id, subject_id, version desc;
comment on view current_bindings is
    'This view shows the newest binding of each subject in each Project. A revoked one has no '
    'role.';

create function add_first_user() returns void
language sql security definer set search_path = ql3, pg_temp as $$
    insert into subjects (subject_id, kind) values (session_user, 'user');
$$;
comment on function add_first_user is 'This routine makes the login the first user of a new store.';

create function add_subject(event_id uuid, new_subject_id text, kind text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'user.add', null, new_subject_id);
    insert into subjects (subject_id, kind, audit_key)
    select new_subject_id, kind, audit_key from current_authority;
    select refuse('subject_is_a_login') from current_authority
    where not exists (select from pg_roles where rolname = new_subject_id and rolcanlogin);
    select * from audit_events where event_id = add_subject.event_id;
$$;
comment on function add_subject is
    'This routine makes a login known to the policy, as a user or an agent.';

create function create_project(event_id uuid, project_id text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'project.create', null, project_id);
    insert into projects (project_id, status, version, audit_key)
    select target, 'active', 1, audit_key from current_authority;
    select * from audit_events where event_id = create_project.event_id;
$$;
comment on function create_project is
    'This routine creates a Project, and makes the login its owner.';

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
comment on function set_project_status is 'This routine archives or restores a Project.';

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
comment on function bind_role is
    'This routine gives a subject a role in place of any other. A null role revokes it.';

create view ownerless_projects as
select project_id from projects
where project_id not in (
    select project_id
    from current_bindings join subjects using (subject_id) join pg_roles on rolname = subject_id
    where role = 'owner' and kind = 'user' and rolcanlogin
);
comment on view ownerless_projects is
    'This view lists the Projects none of whose owners is a login of this cluster, as after a '
    'restore.';

create function recover_ownership(event_id uuid, project_id text, login text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'role.recover', project_id, login);
    select refuse('subject_is_a_login') from current_authority
    where not exists (select from pg_roles where rolname = login and rolcanlogin)
       or login in (select subject_id from subjects where kind = 'agent');
    insert into subjects (subject_id, kind, audit_key)
    select login, 'user', audit_key from current_authority
    where login not in (select subject_id from subjects);
    insert into role_bindings (project_id, subject_id, version, state, role, audit_key)
    select
        $2, login, (select count(*) + 1 from role_bindings where project_id = $2 and subject_id = login),
        'active', 'owner', audit_key
    from current_authority;
    select * from audit_events where event_id = $1;
$$;
comment on function recover_ownership is
    'This routine makes a login an owner. Only ql3_owner may call it.';

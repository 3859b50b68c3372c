-- What a login sees of the tables and views that hold every Project's rows. Guards read those
-- whole, and logins are granted only the views here, and the other own_ views of each subject.

create function works_for_every_project() returns boolean
stable
return current_setting('role') in ('none', 'ql3_runtime', 'ql3_owner')
   and coalesce(current_setting('ql3.token', true), '') = ''
   and (
       pg_has_role(session_user, 'ql3_runtime', 'member')
       or pg_has_role(session_user, 'ql3_owner', 'member')
   );
comment on function works_for_every_project is
    'This function says whether the login is a node or the schema''s owner, and has taken on no '
    'other role and no token.';

create function projects_in_sight() returns setof text
language plpgsql stable security definer rows 5 set search_path = ql3, pg_temp as $$
begin
    if works_for_every_project() then
        return query select project_id::text from projects;
    else
        return query select project_id from allowed_operations('role.read');
    end if;
end $$;
comment on function projects_in_sight is 'This function computes the rows of own_projects.';

create view own_projects as
select project_id collate "C" as project_id from projects_in_sight() as project_id;
comment on view own_projects is
    'This view lists the Projects in which the acting user has a role. An app or a run has none. '
    'A node and the schema''s owner have all.';

create function sees_whole_store() returns boolean
language plpgsql stable security definer set search_path = ql3, pg_temp as $$
begin
    return not exists (select project_id from projects except table own_projects)
        or exists (select from allowed_operations('store.backup'))
        or pg_has_role(session_user, 'ql3_automation_manager', 'member')
            and exists (table own_projects);
end $$;
comment on function sees_whole_store is
    'This function says whether the caller may check the whole store: a node, an owner, who may '
    'back it up, or a user with ql3_automation_manager, who may verify it.';

create function require_every_secret_in_sight() returns void
language sql stable security definer set search_path = ql3, pg_temp as $$
    select refuse('every_secret_is_in_sight')
    where not sees_whole_store()
      and exists (select project_id from living_secrets except table own_projects);
$$;
comment on function require_every_secret_in_sight is
    'This routine refuses if newest_secrets may hide one from the caller, who could then retire '
    'a key that is needed.';

create view newest_secrets with (security_barrier) as
select * from (
    select project_id, 'environment' as kind, '' as name, secret_ref
    from current_environments where secret_ref is not null
    union all
    select project_id, kind, name, secret_ref from current_secrets
) as secret
where project_id = any (array(table own_projects)) or (select sees_whole_store());
comment on view newest_secrets is
    'This view lists each secret that a run may need, but not who wrote it: of the caller''s '
    'Projects, or of all for whoever checks the whole store.';

create view batch_counts with (security_barrier) as
select audit_key, task_count, trigger_count from legacy_adoptions where (select sees_whole_store());
comment on view batch_counts is
    'This view shows the size of each adoption to whoever checks the whole store.';

create function find_store_faults() returns table (fault text, item text)
language plpgsql stable security definer set search_path = ql3, pg_temp as $$
begin
    -- An error, since no rows would mean that all is well.
    perform refuse('store_is_checked_by_its_users')
    where not pg_has_role(session_user, 'ql3_monitor', 'member') and not sees_whole_store();
    return query select every_fault.fault::text, every_fault.item::text from every_fault;
end $$;
comment on function find_store_faults is 'This function computes the rows of store_faults.';

create view store_setup as
select exists (table subjects) as has_a_user, exists (table projects) as has_a_project;
comment on view store_setup is 'This view has one row, which says how far `init` has come.';

create view visible_projects with (security_barrier) as
select project_id, status, version from projects
where project_id = any (array(table own_projects))
   or exists (select from allowed_operations('user.list'));
comment on view visible_projects is
    'This view lists the caller''s Projects. Whoever may list the users sees them all.';

create function project_exists(project_id text) returns boolean
language sql stable security definer set search_path = ql3, pg_temp as $$
    select exists (select from projects where project_id = $1);
$$;
comment on function project_exists is
    'This function says whether a Project has this id, as the reason of a refusal also would.';

create view visible_subjects with (security_barrier) as
select subject_id, kind from subjects where exists (select from allowed_operations('user.list'));
comment on view visible_subjects is 'This view shows the users and agents to whoever may list them.';

create view visible_lapsed_passwords with (security_barrier) as
select * from lapsed_passwords where exists (select from allowed_operations('user.list'));
comment on view visible_lapsed_passwords is
    'This view shows lapsed_passwords to whoever may list the users.';

create view own_bindings with (security_barrier) as
select * from current_bindings where project_id = any (array(table own_projects));
comment on view own_bindings is
    'This view shows current_bindings for the caller''s Projects.';

create view own_timezones with (security_barrier) as
select * from project_timezones where project_id = any (array(table own_projects));
comment on view own_timezones is
    'This view shows project_timezones for the caller''s Projects.';

create view own_current_environments with (security_barrier) as
select * from current_environments where project_id = any (array(table own_projects));
comment on view own_current_environments is
    'This view shows current_environments for the caller''s Projects.';

create view own_destroyed_secrets with (security_barrier) as
select * from destroyed_secrets where project_id = any (array(table own_projects));
comment on view own_destroyed_secrets is
    'This view shows destroyed_secrets for the caller''s Projects.';

create view own_prunable_secrets with (security_barrier) as
select * from prunable_secrets where project_id = any (array(table own_projects));
comment on view own_prunable_secrets is
    'This view shows prunable_secrets for the caller''s Projects.';

create view own_needed_bases with (security_barrier) as
select * from needed_bases where project_id = any (array(table own_projects));
comment on view own_needed_bases is
    'This view shows needed_bases for the caller''s Projects.';

create view own_env_plans with (security_barrier) as
select * from env_plans where project_id = any (array(table own_projects));
comment on view own_env_plans is
    'This view shows env_plans for the caller''s Projects.';

create view own_env_steps with (security_barrier) as
select * from env_steps where plan_key in (select plan_key from own_env_plans);
comment on view own_env_steps is
    'This view shows env_steps for the caller''s Projects.';

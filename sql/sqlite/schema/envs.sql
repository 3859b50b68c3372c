-- A Project's environment: an append-only line of secrets, of which a run gets the newest.
--
--   To change it:   begin_environment_change, keep_envelope, append_environment
-- After the first routine, stop unless its audit event is there and was allowed.

-- Each row is one version of a Project's Envs, as a reference to an encrypted secret. A run gets
-- the newest.
create table environments (
    project_id text    not null,
    position   integer not null,
    secret_ref text,              -- null after a rollback to no environment
    -- What a new task is given: where the panel's Envs began, or 1 until they are migrated.
    recipe_key integer not null,
    audit_key  integer not null,
    constraint environment_is_appended_in_order primary key (project_id, position),
    constraint environment_is_authorized foreign key (audit_key) references audit_events,
    constraint environment_keeps_its_origin foreign key (recipe_key) references context_recipes
) strict, without rowid;

create index environments_of_event on environments (audit_key);
create index environments_by_secret on environments (secret_ref);

create trigger environments_guard before insert on environments
begin
    select raise(abort, 'environment_is_appended_in_order')
    from current_environments where project_id = new.project_id and position <> new.position - 1;
    -- One event allows one entry.
    select raise(abort, 'environment_is_authorized')
    where exists (
        select 1 from environments
        where project_id = new.project_id and position = new.position - 1
          and audit_key = new.audit_key
    ) or not exists (
        select 1 from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'environment'
    );
    select raise(abort, 'environment_is_the_projects_secret')
    from current_authority
    where (new.secret_ref is not null or operation <> 'env.rollback') and not exists (
        select 1 from secret_envelopes
        where secret_ref = new.secret_ref and project_id = new.project_id and version > 0
    );
    select raise(abort, 'secret_revision_has_its_own_secret')
    from secret_revisions where secret_ref = new.secret_ref;
    select raise(abort, 'only_a_rollback_goes_back')
    from current_authority join environments using (project_id)
    where operation <> 'env.rollback' and secret_ref = new.secret_ref;
    select raise(abort, 'env_undo_names_a_version')
    from audit_events as event
    where audit_key = new.audit_key and operation = 'env.undo' and not exists (
        select 1 from environments as entry join secret_envelopes as kept using (secret_ref)
        where entry.project_id = new.project_id and cast(kept.version as text) = event.target
    );
    select raise(abort, 'envs_are_migrated_once')
    from current_authority join current_environments using (project_id)
    where operation in ('env.keep', 'env.apply') and is_migrated;
    select raise(abort, 'environment_keeps_its_origin')
    from current_authority join current_environments as before using (project_id)
    where new.recipe_key is not case
        when operation in ('env.keep', 'env.apply')
            then (select recipe_key from context_recipes where secret_ref = new.secret_ref)
        when operation = 'env.rollback' then 1
        else before.recipe_key
    end;
    -- A plan brings its own secret, and a rollback goes back to an earlier one.
    select raise(abort, 'environment_version_was_issued')
    from current_authority
    where operation not in ('env.apply', 'env.rollback') and not exists (
        select 1 from secret_envelopes
        where secret_ref = new.secret_ref and audit_key = new.audit_key
    );
end;

create trigger environments_no_update before update on environments
begin select raise(abort, 'environments_append_only'); end;

create trigger environments_no_delete before delete on environments
begin select raise(abort, 'environments_append_only'); end;

create view current_environments as
-- One row for each Project, at position 0 while its line is empty.
select
    project.project_id, coalesce(newest.position, 0) as position, newest.secret_ref,
    recipe.recipe_key, recipe.recipe_json, recipe.secret_ref is not null as is_migrated
from projects as project
left join environments as newest
    on newest.project_id = project.project_id
   and newest.position
       = (select max(position) from environments where project_id = project.project_id)
join context_recipes as recipe on recipe.recipe_key = coalesce(newest.recipe_key, 1);

-- This routine audits a change to the Envs, or a reading of their values.
create view begin_environment_change (event_id, subject_id, project_id, operation, target) as
select null, null, null, null, null where false;

create trigger begin_environment_change_body instead of insert on begin_environment_change
begin
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
end;

create view append_environment (after_position, secret_ref) as
-- Compares and appends: the line must still end where the caller read it.
select null, null where false;

create trigger append_environment_body instead of insert on append_environment
begin
    insert into context_recipes (secret_ref, recipe_json)
    select new.secret_ref, json_object('secretRef', new.secret_ref)
    from current_authority where operation = 'env.keep';
    insert into environments (project_id, position, secret_ref, recipe_key, audit_key)
    select
        project_id, new.after_position + 1, new.secret_ref,
        iif(operation = 'env.keep', (select max(recipe_key) from context_recipes), recipe_key),
        audit_key
    from current_authority join current_environments using (project_id);
    select raise(abort, 'environment_is_authorized') where changes() = 0;
end;

-- This view shows every version of each Project's Envs, with the audit event that added it. It
-- holds no value.
create view environment_history as
select
    project_id, position, secret_ref, operation, subject_id,
    min(occurred_at_ms) over (partition by project_id order by position desc) as occurred_at_ms,
    event_id, target
from environments join audit_events using (audit_key, project_id);

-- -------------------------------------------------------------------------------------------------
-- Versions that store only what changed.
--
--   To write one:          append_environment, build_on
--   To free its base:      destroy_secrets, keep_whole_copy, destroy_secrets

create table environment_bases (
    -- The version at `position` stores only how it differs from the one at `base_position`.
    project_id    text    not null,
    position      integer not null,
    base_position integer not null,
    depth         integer not null,  -- how many such steps lead to a version that is stored whole
    constraint version_has_one_base primary key (project_id, position),
    constraint chain_of_bases_is_short check (depth >= 1 and depth <= 4)
) strict, without rowid;

create index environment_bases_by_base on environment_bases (project_id, base_position);

create trigger environment_bases_guard before insert on environment_bases
begin
    select raise(abort, 'version_has_one_base')
    from environment_bases where project_id = new.project_id and position = new.position;
    -- A rotation and a panel's Envs are stored whole.
    select raise(abort, 'base_comes_with_its_version')
    where not exists (
        select 1 from current_authority join environments using (audit_key, project_id)
        where project_id = new.project_id and position = new.position
          and operation in ('env.edit', 'env.restore', 'env.undo')
    );
    select raise(abort, 'base_is_a_living_version')
    where new.base_position >= new.position or not exists (
        select 1 from possible_bases where position = new.base_position
    );
    select raise(abort, 'chain_of_bases_is_short')
    from possible_bases where position = new.base_position and new.depth <> depth + 1;
end;

create trigger environment_bases_no_update before update on environment_bases
begin select raise(abort, 'environment_bases_append_only'); end;

create trigger environment_bases_no_delete before delete on environment_bases
begin select raise(abort, 'environment_bases_append_only'); end;

create view possible_bases as
-- The living versions of the current audit event's Project, each at its first place in the line.
select entry.position, entry.secret_ref, coalesce(link.depth, 0) as depth
from environments as entry
left join environment_bases as link using (project_id, position)
where entry.project_id = (select project_id from current_authority)
  and entry.position = (
      select min(position) from environments indexed by environments_by_secret
      where secret_ref = entry.secret_ref
  )
  and not exists (select 1 from destroyed_secrets where secret_ref = entry.secret_ref);

create view needed_bases as
-- Each living version that cannot be read without its base.
select base.project_id, entry.secret_ref, base.secret_ref as base_ref
from environments as base
cross join environment_bases as link indexed by environment_bases_by_base
    on link.project_id = base.project_id and link.base_position = base.position
cross join environments as entry
    on entry.project_id = link.project_id and entry.position = link.position
where not exists (select 1 from destroyed_secrets where secret_ref = entry.secret_ref)
  and not exists (select 1 from whole_copies where secret_ref = entry.secret_ref);

create view build_on (base_ref) as
-- Records the base of the version that was just appended.
select null where false;

create trigger build_on_body instead of insert on build_on
begin
    insert into environment_bases
    select project_id, newest.position, base.position, base.depth + 1
    from current_authority join current_environments as newest using (project_id)
    cross join possible_bases as base
    where base.secret_ref = new.base_ref;
    select raise(abort, 'base_is_a_living_version') where changes() = 0;
end;

create table whole_copies (
    -- A version's rows once more, in a secret that needs no base. It is destroyed with the version.
    secret_ref text    not null,
    copy_ref   text    not null,
    project_id text    not null,
    audit_key  integer not null,
    constraint version_is_copied_once primary key (secret_ref),
    constraint copy_has_its_own_secret unique (copy_ref)
) strict, without rowid;

create index whole_copies_of_event on whole_copies (audit_key);

create trigger whole_copies_guard before insert on whole_copies
begin
    select raise(abort, 'version_is_copied_once') from whole_copies where secret_ref = new.secret_ref;
    select raise(abort, 'copy_is_made_for_pruning')
    where not exists (
        select 1 from current_authority
        cross join possible_bases as version
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('env.prune', 'env.expire')
          and version.secret_ref = new.secret_ref and version.depth > 0
    );
    select raise(abort, 'copy_has_its_own_secret')
    where exists (select 1 from whole_copies where copy_ref = new.copy_ref) or not exists (
        select 1 from secret_envelopes where secret_ref = new.copy_ref and audit_key = new.audit_key
    );
end;

create trigger whole_copies_no_update before update on whole_copies
begin select raise(abort, 'whole_copies_append_only'); end;

create trigger whole_copies_no_delete before delete on whole_copies
begin select raise(abort, 'whole_copies_append_only'); end;

create view keep_whole_copy (secret_ref, copy_ref) as
-- Records a copy, after keep_envelope.
select null, null where false;

create trigger keep_whole_copy_body instead of insert on keep_whole_copy
begin
    insert into whole_copies
    select new.secret_ref, new.copy_ref, project_id, audit_key from current_authority;
    select raise(abort, 'copy_is_made_for_pruning') where changes() = 0;
end;

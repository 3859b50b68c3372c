-- A Project's environment: an append-only line of secrets, of which a run gets the newest.

create table secret_envelopes (
    -- AES-256-GCM, under a key outside the store. PostgreSQL keeps these in files instead.
    version    integer not null,
    project_id text    not null,
    secret_ref text    not null,
    key_id     text    not null,
    nonce      blob    not null,
    ciphertext blob    not null,
    audit_key  integer not null,
    constraint secret_versions_are_consecutive primary key (version),
    constraint secret_ref_is_unique unique (secret_ref),
    constraint secret_is_authorized foreign key (audit_key) references audit_events,
    -- SQLite cannot decode base64. An envelope opens only under the SecretRef that it was made for.
    constraint envelope_is_well_formed check (
        secret_ref glob 'qlsecret:v1:?*' and length(nonce) = 12 and length(ciphertext) > 16
    )
) strict;

create trigger secret_envelopes_guard before insert on secret_envelopes
begin
    select raise(abort, 'secret_versions_are_consecutive')
    where new.version <> (select coalesce(max(version), 0) + 1 from secret_envelopes);
    select raise(abort, 'secret_ref_is_unique')
    where exists (select 1 from secret_envelopes where secret_ref = new.secret_ref);
    select raise(abort, 'secret_is_authorized')
    where not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('env.plan', 'env.keep', 'env.edit', 'env.rotate')
    );
end;

create trigger secret_envelopes_no_update before update on secret_envelopes
begin select raise(abort, 'secret_envelopes_append_only'); end;

create trigger secret_envelopes_no_delete before delete on secret_envelopes
begin select raise(abort, 'secret_envelopes_append_only'); end;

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

create trigger environments_guard before insert on environments
begin
    select raise(abort, 'environment_is_appended_in_order')
    from current_environments where project_id = new.project_id and position <> new.position - 1;
    -- One event allows one entry.
    select raise(abort, 'environment_is_authorized')
    where (new.project_id, new.position - 1, new.audit_key) in (
        select project_id, position, audit_key from environments where project_id = new.project_id
    ) or not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('env.keep', 'env.edit', 'env.rotate', 'env.apply', 'env.rollback')
    );
    select raise(abort, 'environment_is_the_projects_secret')
    from current_authority
    where (new.secret_ref is not null or operation <> 'env.rollback') and not exists (
        select 1 from secret_envelopes
        where secret_ref = new.secret_ref and project_id = new.project_id
    );
    select raise(abort, 'only_a_rollback_goes_back')
    from current_authority join environments using (project_id)
    where operation <> 'env.rollback' and secret_ref = new.secret_ref;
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
end;

create trigger environments_no_update before update on environments
begin select raise(abort, 'environments_append_only'); end;

create trigger environments_no_delete before delete on environments
begin select raise(abort, 'environments_append_only'); end;

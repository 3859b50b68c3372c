-- A Project's environment: an append-only line of secrets, of which a run gets the newest.
--
-- Unlike SQLite, the database holds only references. Each secret is an encrypted file outside it.

set local search_path = ql3, pg_temp;

create sequence secret_versions as integer;

create view store_identity as
select event_id as store_id from audit_events order by audit_key limit 1;
comment on view store_identity is 'Names the store''s default folder of secrets. A dump keeps it.';

create function secret_ref(project_id text, name text, version integer) returns text
stable parallel safe
return 'qlsecret:v1:' || translate(
    encode(convert_to(
        '{"projectId":' || json_text(project_id) || ',"name":' || json_text(name)
            || ',"version":' || version::text || '}',
        'UTF8'
    ), 'base64'),
    E'+/=\n', '-_'
);

create function project_of_secret_ref(ref text) returns text
language plpgsql stable set search_path = ql3, pg_temp as $$
declare
    encoded text := translate(substr(ref, length('qlsecret:v1:') + 1), '-_', '+/');
    target  record;
begin
    select * into target
    from json_to_record(
        convert_from(decode(encoded || repeat('=', -length(encoded) & 3), 'base64'), 'UTF8')::json
    ) as ("projectId" text, name text, version integer);
    if ref = secret_ref(target."projectId", target.name, target.version)
        and target.name ~ '^[a-z0-9][a-z0-9._-]{0,62}$' and target.version >= 1 then
        return target."projectId";
    end if;
    return null;
exception when data_exception then
    return null;
end $$;
comment on function project_of_secret_ref is
    'Null unless the SecretRef is canonical, and pinned to a version.';

create table environments (
    project_id text    collate "C" not null,
    position   integer not null,
    secret_ref text,
    recipe_key integer not null,
    audit_key  bigint  not null,
    constraint environment_is_appended_in_order primary key (project_id, position),
    -- One event allows one entry.
    constraint environment_is_authorized unique (audit_key),
    constraint environment_keeps_its_origin foreign key (recipe_key) references context_recipes
);
comment on column environments.secret_ref is 'Null after a rollback to no environment.';
comment on column environments.recipe_key is
    'What a new task is given: where the panel''s Envs began, or 1 until they are migrated.';

create view current_environments as
select
    project.project_id, coalesce(newest.position, 0) as position, newest.secret_ref,
    recipe.recipe_key, recipe.recipe_json, recipe.secret_ref is not null as is_migrated
from projects as project
left join lateral (
    select * from environments where project_id = project.project_id order by position desc limit 1
) as newest on true
join context_recipes as recipe on recipe.recipe_key = coalesce(newest.recipe_key, 1);
comment on view current_environments is
    'One row for each Project, at position 0 while its line is empty.';

create function environments_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    before  current_environments;
    allowed text := (
        select operation from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('env.keep', 'env.edit', 'env.rotate', 'env.apply', 'env.rollback')
    );
begin
    select * into before from current_environments where project_id = new.project_id;
    perform refuse('environment_is_appended_in_order') where before.position <> new.position - 1;
    -- A step's entry is written by its seal.
    perform refuse('environment_is_authorized')
    where allowed is null or exists (select from open_batch);
    perform refuse('environment_is_the_projects_secret')
    where (new.secret_ref is not null or allowed <> 'env.rollback')
      and project_of_secret_ref(new.secret_ref) is distinct from new.project_id;
    perform refuse('only_a_rollback_goes_back') from environments
    where allowed <> 'env.rollback' and project_id = new.project_id and secret_ref = new.secret_ref;
    perform refuse('envs_are_migrated_once')
    where allowed in ('env.keep', 'env.apply') and before.is_migrated;
    perform refuse('environment_keeps_its_origin')
    where new.recipe_key is distinct from case
        when allowed in ('env.keep', 'env.apply')
            then (select recipe_key from context_recipes where secret_ref = new.secret_ref)
        when allowed = 'env.rollback' then 1
        else before.recipe_key
    end;
    return new;
end $$;

create trigger guard before insert on environments
for each row execute function environments_guard();
create trigger append_only before update or delete or truncate on environments
execute function refuse_change();

-- A Project's environment: an append-only line of secrets, of which a run gets the newest.
--
-- Unlike SQLite, the database holds only references. Each secret is an encrypted file outside it.
--
--   To change it:   begin_environment_change or begin_env_custody, append_environment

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
comment on table environments is
    'Each row is one version of a Project''s Envs, as a reference to an encrypted secret. A run '
    'gets the newest.';
comment on column environments.secret_ref is
    'This names the encrypted secret. It is null after a rollback to no environment.';
comment on column environments.recipe_key is
    'A new task gets this recipe. It names the Envs as they came from the panel, and is 1 until '
    'those are migrated.';

create index environments_of_event on environments (audit_key);
create index environments_by_secret on environments (secret_ref);

create function environments_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    before  current_environments;
    allowed text := (
        select operation from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'environment'
    );
begin
    select * into before from current_environments where project_id = new.project_id;
    perform refuse('environment_is_appended_in_order') where before.position <> new.position - 1;
    -- One event allows one entry, and a step's is written by its seal.
    perform refuse('environment_is_authorized')
    where allowed is null or exists (select from open_batch)
       or exists (select from environments where audit_key = new.audit_key);
    perform refuse('environment_is_the_projects_secret')
    where (new.secret_ref is not null or allowed <> 'env.rollback')
      and project_of_secret_ref(new.secret_ref) is distinct from new.project_id;
    perform refuse('secret_revision_has_its_own_secret')
    from secret_revisions where secret_ref = new.secret_ref;
    perform refuse('environment_is_the_projects_secret')
    from whole_copies where copy_ref = new.secret_ref;
    perform refuse('only_a_rollback_goes_back') from environments
    where allowed <> 'env.rollback' and project_id = new.project_id and secret_ref = new.secret_ref;
    perform refuse('env_undo_names_a_version') from audit_events as event
    where audit_key = new.audit_key and allowed = 'env.undo' and not exists (
        select from environments
        where secret_ref = secret_ref(
            new.project_id, 'environment', substring(event.target from '^[1-9][0-9]{0,8}$')::integer
        )
    );
    perform refuse('envs_are_migrated_once')
    where allowed in ('env.keep', 'env.apply') and before.is_migrated;
    perform refuse('environment_keeps_its_origin')
    where new.recipe_key is distinct from case
        when allowed in ('env.keep', 'env.apply')
            then (select recipe_key from context_recipes where secret_ref = new.secret_ref)
        when allowed = 'env.rollback' then 1
        else before.recipe_key
    end;
    -- A plan brings its own secret, and a rollback goes back to an earlier one.
    perform refuse('environment_version_was_issued')
    where allowed not in ('env.apply', 'env.rollback') and new.secret_ref
        is distinct from secret_ref(new.project_id, 'environment', issued_secret_version());
    perform require_known_key() where allowed not in ('env.apply', 'env.rollback');
    return new;
end $$;
comment on function environments_guard is
    'This guard checks that a version of the Envs comes next in order, is covered by an allowed '
    'event of its own and names a secret of its Project.';

create trigger guard before insert on environments
for each row execute function environments_guard();

create trigger append_only before update or delete or truncate on environments
execute function refuse_change();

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
    'This view shows each Project''s newest environment, at position 0 while it has none.';

create function begin_environment_change(
    event_id uuid, project_id text, operation text, target text default null
) returns audit_events
language plpgsql security definer set search_path = ql3, pg_temp as $$
#variable_conflict use_column
begin
    -- Taking in a panel's Envs, and the steps of a plan, have routines of their own.
    perform refuse('environment_is_authorized')
    where operation <> 'env.read' and operation not in (
        select operation from operations
        where revises = 'environment' and batch_kind is null and operation <> 'env.keep'
    );
    return record_decision(event_id, operation, project_id, target);
end $$;
comment on function begin_environment_change is
    'This routine audits a change to the environment, which locks the Project, or a reading of its '
    'values.';

create function append_environment(after_position integer, secret_ref text) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
#variable_conflict use_column
begin
    perform refuse('environment_is_authorized') where not exists (select from current_authority);
    insert into context_recipes (secret_ref, recipe_json)
    select $2, '{"secretRef":' || json_text($2) || '}'
    from current_authority where operation = 'env.keep';
    insert into environments (project_id, position, secret_ref, recipe_key, audit_key)
    select
        project_id, after_position + 1, $2,
        case operation
            when 'env.keep' then (select recipe_key from context_recipes where secret_ref = $2)
            else recipe_key
        end,
        audit_key
    from current_authority left join current_environments using (project_id);
end $$;
comment on function append_environment is
    'This routine appends a version of the environment, if the line still ends where the caller '
    'read it.';

create view environment_history as
select
    project_id, position, secret_ref, operation, subject_id,
    min(occurred_at_ms) over (partition by project_id order by position desc) as occurred_at_ms,
    event_id, target
from environments join audit_events using (audit_key, project_id);
comment on view environment_history is
    'This view shows every version of each Project''s Envs, with the audit event that added it. '
    'It holds no value.';

create view own_environments with (security_barrier) as
select
    entry.*, exists (select from destroyed_secrets where secret_ref = entry.secret_ref) as is_pruned
from environment_history as entry where project_id = any (array(table own_projects));
comment on view own_environments is
    'This view shows environment_history for the acting user''s Projects, and whether each '
    'version''s secret was destroyed.';

-- -------------------------------------------------------------------------------------------------
-- Versions that store only what changed.
--
--   To write one:          append_environment, build_on
--   To free its base:      destroy_secrets, keep_whole_copy, destroy_secrets

create table environment_bases (
    project_id    text    collate "C" not null,
    position      integer not null,
    base_position integer not null,
    depth         integer not null,
    constraint version_has_one_base primary key (project_id, position),
    constraint chain_of_bases_is_short check (depth >= 1 and depth <= 4)
);
comment on table environment_bases is
    'Each row says that the version at position stores only how it differs from the one at '
    'base_position.';
comment on column environment_bases.depth is
    'How many such steps lead to a version that is stored whole.';

create index environment_bases_by_base on environment_bases (project_id, base_position);

create function environment_bases_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off set enable_seqscan = off as $$
declare
    base_depth integer := (select depth from possible_bases where position = new.base_position);
begin
    perform refuse('version_has_one_base')
    from environment_bases where project_id = new.project_id and position = new.position;
    -- A rotation and a panel's Envs are stored whole.
    perform refuse('base_comes_with_its_version')
    where not exists (
        select from current_authority join environments using (audit_key, project_id)
        where project_id = new.project_id and position = new.position
          and operation in ('env.edit', 'env.restore', 'env.undo')
    );
    perform refuse('base_is_a_living_version')
    where new.base_position >= new.position or base_depth is null;
    perform refuse('chain_of_bases_is_short') where new.depth <> base_depth + 1;
    return new;
end $$;
comment on function environment_bases_guard is
    'This guard lets the event that adds a version name its base: an earlier, living version of '
    'the same Project.';

create trigger guard before insert on environment_bases
for each row execute function environment_bases_guard();

create trigger append_only before update or delete or truncate on environment_bases
execute function refuse_change();

create view possible_bases as
select entry.position, entry.secret_ref, coalesce(link.depth, 0) as depth
from environments as entry
left join environment_bases as link using (project_id, position)
where entry.project_id = (select project_id from current_authority)
  and entry.position = (
      select min(position + 0) from environments where secret_ref = entry.secret_ref
  )
  and not exists (select from destroyed_secrets where secret_ref = entry.secret_ref offset 0);
comment on view possible_bases is
    'This view lists the living versions of the current audit event''s Project, each at its '
    'first place in the line.';

create view needed_bases as
select base.project_id, entry.secret_ref, base.secret_ref as base_ref
from environments as base, lateral (
    select (
        select secret_ref from environments
        where project_id = link.project_id and position = link.position
    ) as secret_ref
    from environment_bases as link
    where project_id = base.project_id and base_position = base.position offset 0
) as entry
where not exists (select from destroyed_secrets where secret_ref = entry.secret_ref offset 0)
  and not exists (select from whole_copies where secret_ref = entry.secret_ref offset 0);
comment on view needed_bases is
    'This view lists each living version that cannot be read without its base.';

create function may_build_on(base_ref text) returns boolean
language plpgsql stable security definer
set search_path = ql3, pg_temp set jit = off set enable_seqscan = off as $$
begin
    return exists (select from possible_bases where secret_ref = base_ref);
end $$;
comment on function may_build_on is
    'This function says whether a version is still there to be a base. Its file may outlast it.';

create function build_on(base_ref text) returns void
language plpgsql security definer
set search_path = ql3, pg_temp set jit = off set enable_seqscan = off as $$
begin
    insert into environment_bases
    select entry.project_id, entry.position, base.position, base.depth + 1
    from current_authority join environments as entry using (audit_key), possible_bases as base
    where base.secret_ref = base_ref;
    perform refuse('base_is_a_living_version') where not found;
end $$;
comment on function build_on is
    'This routine records the base of the version that was just appended.';

create table whole_copies (
    secret_ref text   not null,
    copy_ref   text   not null,
    project_id text   collate "C" not null,
    audit_key  bigint not null,
    constraint version_is_copied_once primary key (secret_ref),
    constraint copy_has_its_own_secret unique (copy_ref)
);
comment on table whole_copies is
    'Each row names a secret that holds a version''s rows once more, and needs no base. It is '
    'destroyed with the version.';

create index whole_copies_of_event on whole_copies (audit_key);

create function whole_copies_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    perform refuse('version_is_copied_once') from whole_copies where secret_ref = new.secret_ref;
    perform refuse('copy_is_made_for_pruning')
    where not exists (
        select from current_authority, possible_bases as version
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('env.prune', 'env.expire')
          and version.secret_ref = new.secret_ref and version.depth > 0
    );
    perform refuse('copy_has_its_own_secret')
    where new.copy_ref is distinct from whole_copy_ref(new.project_id, new.secret_ref)
       or exists (select from environments where secret_ref = new.copy_ref)
       or exists (select from secret_revisions where secret_ref = new.copy_ref);
    perform require_known_key();
    return new;
end $$;
comment on function whole_copies_guard is
    'This guard lets a living version that has a base be copied once, under an allowed env.prune '
    'or env.expire event.';

create trigger guard before insert on whole_copies
for each row execute function whole_copies_guard();

create trigger append_only before update or delete or truncate on whole_copies
execute function refuse_change();

create function whole_copy_ref(project_id text, version_ref text) returns text
stable parallel safe
return secret_ref(project_id, 'environment-whole', version_of_secret_ref(version_ref)::integer);
comment on function whole_copy_ref is
    'This function gives the SecretRef that a version''s whole copy has, if there is one.';

create function files_of_destroyed_secrets(names_json jsonb) returns setof text
language sql stable security definer set search_path = ql3, pg_temp set jit = off as $$
    select name
    from destroyed_secrets,
        unnest(array[secret_ref, whole_copy_ref(project_id, secret_ref)]) as ref,
        encode(sha256(convert_to(ref, 'UTF8')), 'hex') as name
    where name in (select jsonb_array_elements_text(names_json));
$$;
comment on function files_of_destroyed_secrets is
    'This function picks the files that destroyed versions have left: their own, and their whole '
    'copies, even one whose transaction did not commit.';

create function keep_whole_copy(secret_ref text, copy_ref text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('copy_is_made_for_pruning') where not exists (select from current_authority);
    insert into whole_copies select $1, $2, project_id, audit_key from current_authority;
$$;
comment on function keep_whole_copy is
    'This routine records that a version''s whole copy has been written.';

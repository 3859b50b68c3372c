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
comment on column environments.secret_ref is 'Null after a rollback to no environment.';
comment on column environments.recipe_key is
    'What a new task is given: where the panel''s Envs began, or 1 until they are migrated.';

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
    'One row for each Project, at position 0 while its line is empty.';

create function begin_environment_change(
    event_id uuid, project_id text, operation text, target text default null
) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    -- Taking in a panel's Envs, and the steps of a plan, have routines of their own.
    select refuse('environment_is_authorized')
    where operation <> 'env.read' and operation not in (
        select operation from operations
        where revises = 'environment' and batch_kind is null and operation <> 'env.keep'
    );
    select record_decision(event_id, operation, project_id, target);
$$;
comment on function begin_environment_change is
    'Audits a change to the environment, which locks the Project, or a reading of its values.';

create function append_environment(after_position integer, secret_ref text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('environment_is_authorized') where not exists (select from current_authority);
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
$$;
comment on function append_environment is
    'Compares and appends: the line must still end where the caller read it.';

create view environment_history as
select project_id, position, secret_ref, operation, subject_id, occurred_at_ms, event_id, target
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

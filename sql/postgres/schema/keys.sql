-- Secrets: their references, the kept secrets beside the Envs, and the destruction of old versions.
-- The kept secrets are config.sh, the global hooks, the channels of notifications, the
-- subscriptions' sources, the settings' logins and keys, and the key of the grants. Each has its
-- own line of revisions.

create table secret_revisions (
    project_id text    collate "C" not null,
    kind       text    collate "C" not null,
    name       text    collate "C" not null,
    revision   integer not null,
    secret_ref text,
    audit_key  bigint  not null,
    constraint secret_revisions_are_consecutive primary key (project_id, kind, name, revision),
    constraint secret_revision_has_its_own_secret unique (secret_ref),
    constraint secret_name_is_known check (
        kind in ('channel', 'source', 'retirement', 'setting') or kind = 'grant' and name = 'key'
        or kind = 'hook' and name in (
            'config.sh', 'task_before.sh', 'task_before.js', 'task_before.py', 'task_after.sh',
            'extra.sh'
        )
    ),
    constraint channel_name_is_well_formed check (
        kind <> 'channel' or name ~ '^[a-z0-9][a-z0-9._-]{0,62}$'
    )
);
comment on table secret_revisions is
    'Each row is one revision of a hook, a notification channel, a subscription''s source, a '
    'setting''s login or key, a panel''s retirement or the key of the grants, as a reference to an '
    'encrypted secret. A null reference removes it.';
comment on column secret_revisions.secret_ref is
    'This names the encrypted secret. It is null in a revision that removes it.';

create index secret_revisions_of_event on secret_revisions (audit_key);

create function secret_revisions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('secret_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from secret_revisions
        where project_id = new.project_id and kind = new.kind and name = new.name
    );
    -- A rotation only writes again what is there.
    perform refuse('secret_revision_is_authorized')
    where not exists (
        select from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and case
            when operation = 'env.rotate' then (new.project_id, new.kind, new.name)
                in (select project_id, kind, name from current_secrets)
            else revises = new.kind
        end and (operation = new.kind || '.remove') = (new.secret_ref is null)
    );
    -- A source has the hooks, which run outside the sandbox. A node keeps only that of a `ql` line.
    perform refuse('node_keeps_only_ql_sources') from current_authority
    where operation = 'source.keep' and not exists (
        select from subscription_heads
        where project_id = new.project_id and subscription_id::text = new.name and alias like 'ql:%'
    );
    perform refuse('secret_revision_has_its_own_secret')
    where new.secret_ref is not null and (
        project_of_secret_ref(new.secret_ref) is distinct from new.project_id
        or new.secret_ref in (select secret_ref from environments)
    );
    perform refuse('secret_revision_has_its_own_secret')
    from secret_revisions where secret_ref = new.secret_ref;
    perform refuse('secret_version_was_issued')
    where new.secret_ref is not null
      and version_of_secret_ref(new.secret_ref) is distinct from issued_secret_version();
    perform require_known_key() where new.secret_ref is not null;
    return new;
end $$;
comment on function secret_revisions_guard is
    'This guard checks that a secret''s revision comes next in order, is covered by an allowed '
    'event of its kind and names a secret of its own.';

create trigger guard before insert on secret_revisions
for each row execute function secret_revisions_guard();

create trigger append_only before update or delete or truncate on secret_revisions
execute function refuse_change();

create table destroyed_secrets (
    secret_ref text   not null,
    project_id text   collate "C" not null,
    audit_key  bigint not null,
    constraint secret_is_destroyed_once primary key (secret_ref)
);
comment on table destroyed_secrets is
    'Each row is a version of the Envs that was destroyed. Its file is removed after the commit, '
    'and its row in environments stays.';

create index destroyed_secrets_of_event on destroyed_secrets (audit_key);

create function destroyed_secrets_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off set enable_seqscan = off as $$
declare
    allowed   text := (
        select operation from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('env.prune', 'env.expire')
    );
    candidate prunable_secrets;
begin
    perform refuse('secret_is_destroyed_once')
    from destroyed_secrets where secret_ref = new.secret_ref;
    perform refuse('destruction_is_authorized') where allowed is null;
    select * into candidate from prunable_secrets where secret_ref = new.secret_ref;
    perform refuse('needed_secret_is_kept')
    where candidate.project_id is distinct from new.project_id;
    perform refuse('base_outlives_what_is_built_on_it')
    from needed_bases where base_ref = new.secret_ref;
    -- Whatever the clock says.
    perform refuse('expiry_keeps_the_newest_versions')
    where allowed = 'env.expire' and candidate.is_among_newest;
    return new;
end $$;
comment on function destroyed_secrets_guard is
    'This guard lets a secret be destroyed once, under an allowed env.prune or env.expire event, '
    'and only if prunable_secrets lists it and no living version needs it as its base.';

create trigger guard before insert on destroyed_secrets
for each row execute function destroyed_secrets_guard();

create trigger append_only before update or delete or truncate on destroyed_secrets
execute function refuse_change();

create sequence secret_versions as integer;

-- Each copy is a store of its own, so that a rehearsal shares no secret with the real one.
create view store_identity as
select coalesce((
    select event_id from audit_events where operation = 'store.copy' and outcome = 'allowed'
    order by audit_key limit 1
), event_id) as store_id
from audit_events order by audit_key limit 1;
comment on view store_identity is
    'This view gives the name of the store''s default folder of secrets. A dump keeps it.';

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
comment on function secret_ref is
    'This function builds the canonical SecretRef of one version of a Project''s secret.';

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
    'This function returns the Project of a SecretRef, or null unless the reference is canonical '
    'and pinned to a version.';

create function next_secret_version() returns integer
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    -- A plan names its secret before it has an event.
    perform refuse('environment_is_authorized')
    where not exists (select from current_authority)
      and not exists (select from allowed_operations('env.rotate'));
    return nextval('secret_versions');
end $$;
comment on function next_secret_version is
    'This routine takes the next version number for a secret, for whoever may write one.';

create function issued_secret_version() returns integer
language plpgsql set search_path = ql3, pg_temp as $$
begin
    return currval('secret_versions');
exception when object_not_in_prerequisite_state then
    return null;
end $$;
comment on function issued_secret_version is
    'This function returns the version number that this session took last, or null.';

create view secret_history as
select
    project_id, kind, name, revision, secret_ref, operation,
    subject_id as created_by, occurred_at_ms as created_at_ms
from secret_revisions join attributed_events using (audit_key, project_id);
comment on view secret_history is
    'This view shows every row of secret_revisions, with who made it and when. It holds no value.';

create view current_secrets as
select * from secret_history as secret
where secret_ref is not null and revision = (
    select max(revision) from secret_revisions
    where project_id = secret.project_id and kind = secret.kind and name = secret.name
);
comment on view current_secrets is
    'This view shows the current revision of each kept secret that is not removed.';

create function begin_secret_change(event_id uuid, project_id text, operation text, target text)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('secret_revision_is_authorized')
    where operation not like 'hook.%' and operation not like 'grant.%'
      and operation not like 'retirement.%'
      and operation
          not in ('env.rotate', 'channel.set', 'channel.remove', 'source.set', 'source.keep');
    select record_decision(event_id, operation, project_id, target);
$$;
comment on function begin_secret_change is
    'This routine audits a change or a reading. Call put_secret next, for each secret that '
    'changes.';

create function put_secret(kind text, name text, secret_ref text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('secret_revision_is_authorized') where not exists (select from current_authority);
    insert into secret_revisions
    select
        project_id, $1, $2,
        (
            select count(*) + 1 from secret_revisions
            where project_id = authority.project_id and kind = $1 and name = $2
        ),
        $3, audit_key
    from current_authority as authority;
$$;
comment on function put_secret is
    'This routine appends a revision of a kept secret, such as a hook, a channel or a source. A '
    'null reference removes it.';

create function next_edited_version() returns integer
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform refuse('environment_is_authorized')
    where not exists (
        select from current_authority join operations using (operation) where revises <> 'file'
    );
    return next_secret_version();
end $$;
comment on function next_edited_version is
    'This function is next_secret_version for a gateway, which must not use the numbers up without '
    'a token.';

create view prunable_secrets as
select
    entry.project_id, entry.position, entry.secret_ref, successor.replaced_at_ms,
    entry.position + 20 > (
        select max(position) from environments where project_id = entry.project_id
    ) as is_among_newest,
    (
        select max((
            select max(depth) from environment_bases
            where project_id = base.project_id and base_position = base.position
        ))
        from environments as base where base.secret_ref = entry.secret_ref
    ) as depth_of_dependants
from environments as entry, lateral (
    -- Each offset keeps the planner to lookups, also while a young table has no statistics.
    select (
        select occurred_at_ms from audit_events where audit_key = later.audit_key
    ) as replaced_at_ms
    from environments as later
    where project_id = entry.project_id and position = entry.position + 1 offset 0
) as successor
where not exists (select from destroyed_secrets where secret_ref = entry.secret_ref offset 0)
  and entry.position = (
      select max(position + 0) from environments where secret_ref = entry.secret_ref
  )
  -- What a rollback would go back to.
  and entry.secret_ref <> all (array(
      select base.secret_ref
      from env_plans as plan join environments as base
          on base.project_id = plan.project_id and base.position = plan.base_position
      where plan.state = 'applied' and base.secret_ref is not null
  ))
  and entry.secret_ref <> all (array(
      select secret_ref from runs where finished_at_ms is null and secret_ref is not null
  ));
comment on view prunable_secrets is
    'This view lists the versions that may go, each at its last place in the line. One that '
    'nothing follows is the newest. Hooks, and the secret of a plan that was never applied, are in '
    'no line, and so stay. A base goes only once it is out of needed_bases.';

create function destroy_secrets(
    event_id uuid, project_id text, operation text, target text, secret_refs_json jsonb
) returns audit_events
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    select refuse('destruction_is_authorized') where operation not in ('env.prune', 'env.expire');
    select record_decision(event_id, operation, project_id, target);
    select destroy_unless_needed(secret_ref, project_id, audit_key) from (
        select secret_ref, project_id, audit_key
        from current_authority join prunable_secrets using (project_id)
        where secret_ref = any (array(select jsonb_array_elements_text(secret_refs_json)))
        order by depth_of_dependants desc nulls first
    ) as listed;
    select * from audit_events where event_id = destroy_secrets.event_id;
$$;
comment on function destroy_secrets is
    'This routine destroys versions of the Envs, for env.prune and env.expire. It skips those '
    'that are no longer prunable.';

create function destroy_unless_needed(secret_ref text, project_id text, audit_key bigint)
returns void
language plpgsql set search_path = ql3, pg_temp set jit = off set enable_seqscan = off as $$
begin
    insert into destroyed_secrets
    select $1, $2, $3 where not exists (select from needed_bases where base_ref = $1);
end $$;
comment on function destroy_unless_needed is
    'This routine destroys one version, so that a base is judged after those that are built on it.';

create view any_secret as
select true as is_kept where exists (table environments) or exists (table secret_revisions);
comment on view any_secret is 'This view has a row if the store has ever kept a secret.';

create view own_secrets with (security_barrier) as
select * from secret_history where project_id = any (array(table own_projects));
comment on view own_secrets is 'This view shows secret_history for the acting user''s Projects.';

create view living_secrets as
select project_id, secret_ref from environments where secret_ref is not null
union select project_id, secret_ref from secret_revisions where secret_ref is not null
union select project_id, secret_ref from env_plans
union select project_id, copy_ref from whole_copies as copy
    where not exists (select from destroyed_secrets where secret_ref = copy.secret_ref)
except select project_id, secret_ref from destroyed_secrets;
comment on view living_secrets is
    'This view lists each secret that the store refers to and has not destroyed.';

create function version_of_secret_ref(secret_ref text) returns bigint
stable parallel safe
return (convert_from(decode(
    rpad(translate(substr(secret_ref, 13), '-_', '+/'), (length(secret_ref) - 9) / 4 * 4, '='), 'base64'
), 'UTF8')::jsonb ->> 'version')::bigint;
comment on function version_of_secret_ref is
    'This function reads the version number out of a SecretRef.';

-- Secrets beside the Envs, each with its own line of revisions: config.sh, the global hooks, the
-- channels of notifications, and the subscriptions' sources.
-- As with the Envs, the database holds only references.

set local search_path = ql3, pg_temp;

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
        kind in ('channel', 'source') or kind = 'hook' and name in (
            'config.sh', 'task_before.sh', 'task_before.js', 'task_before.py', 'task_after.sh',
            'extra.sh'
        )
    ),
    constraint channel_name_is_well_formed check (
        kind <> 'channel' or name ~ '^[a-z0-9][a-z0-9._-]{0,62}$'
    )
);
comment on column secret_revisions.secret_ref is 'Null once it is removed.';

create view secret_history as
select
    project_id, kind, name, revision, secret_ref, operation,
    subject_id as created_by, occurred_at_ms as created_at_ms
from secret_revisions join audit_events using (audit_key, project_id);

create view current_secrets as
select * from secret_history as secret
where secret_ref is not null and revision = (
    select max(revision) from secret_revisions
    where project_id = secret.project_id and kind = secret.kind and name = secret.name
);

create view projects_with_extra as
select project_id, envs.secret_ref
from current_secrets join current_environments as envs using (project_id)
where kind = 'hook' and name = 'extra.sh'
  and project_id in (select project_id from projects where status = 'active');
comment on view projects_with_extra is
    'Those whose extra.sh a node runs at its start, with the Envs for it.';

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
    perform refuse('secret_revision_has_its_own_secret')
    where new.secret_ref is not null and (
        project_of_secret_ref(new.secret_ref) is distinct from new.project_id
        or new.secret_ref in (select secret_ref from environments)
    );
    return new;
end $$;

create trigger guard before insert on secret_revisions
for each row execute function secret_revisions_guard();
create trigger append_only before update or delete or truncate on secret_revisions
execute function refuse_change();

create function begin_secret_change(event_id uuid, project_id text, operation text, target text)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('secret_revision_is_authorized')
    where operation not like 'hook.%'
      and operation
          not in ('env.rotate', 'channel.set', 'channel.remove', 'source.set', 'source.keep');
    select record_decision(event_id, operation, project_id, target);
$$;
comment on function begin_secret_change is
    'Audits a change or a reading. Then put_secret, for each secret that changes.';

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
comment on function put_secret is 'A null reference removes it.';

create view token_projects with (security_barrier) as
select
    project_id, timezone, (table store_identity) as store_id,
    case when may_list_envs then position end as position,
    case when may_list_envs then secret_ref end as secret_ref,
    (presented_digest(), project_id, position)
        in (select token_digest, project_id, position from token_reads) as has_read_envs,
    exists (table environments) or exists (table secret_history) as store_holds_secrets,
    status, version
from (
    select project_id, bool_or(operation = 'env.list') as may_list_envs
    from allowed_operations() group by project_id
) as allowed
join current_environments using (project_id)
join project_timezones using (project_id)
join projects using (project_id);
comment on view token_projects is
    'What a gateway needs to know of the Projects in which its token may do anything.';

create function next_edited_version() returns integer
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('environment_is_authorized')
    where not exists (
        select from current_authority join operations using (operation) where revises <> 'file'
    );
    select next_secret_version();
$$;
comment on function next_edited_version is
    'next_secret_version for a gateway, which must not use the numbers up without a token.';

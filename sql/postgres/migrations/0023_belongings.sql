-- What else a panel brings: its libraries, its hooks, and its later edits.

set local search_path = ql3, pg_temp;

-- -------------------------------------------------------------------------------------------------
-- The libraries that a Project's scripts need. Each has a line of revisions: listed, removed, ...

create table library_revisions (
    project_id text    collate "C" not null,
    kind       text    collate "C" not null,
    name       text    collate "C" not null,
    revision   integer not null,
    is_listed  boolean not null,
    audit_key  bigint  not null,
    constraint library_revisions_are_consecutive primary key (project_id, kind, name, revision),
    constraint library_kind_is_known check (kind in ('node', 'python', 'system')),
    constraint library_name_is_one_word check (name !~ '[^!-~]'),
    constraint library_name_is_no_option check (name !~ '^-'),
    constraint library_name_length_in_range check (octet_length(name) between 1 and 512)
);
comment on column library_revisions.name is 'As its installer takes it, perhaps with a version.';

create view library_history with (security_barrier) as
select
    project_id, kind, name, revision, is_listed, event_id,
    subject_id as created_by, occurred_at_ms as created_at_ms
from library_revisions join audit_events using (audit_key, project_id)
where project_id = any (array(table readable_projects));

create view current_libraries as
select project_id, kind, name, revision, created_by, created_at_ms
from (
    select distinct on (project_id, kind, name) * from library_history
    order by project_id, kind, name, revision desc
) as library
where is_listed;

create function library_revisions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    -- No CHECK, whose error would quote the row. A query may be a token, and git@ is no secret.
    perform refuse('library_name_has_no_credentials')
    where replace(new.name, '://git@', '://') ~ '://([^/]*@|.*[?])';
    perform refuse('library_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from library_revisions
        where project_id = new.project_id and kind = new.kind and name = new.name
    );
    perform refuse('library_is_authorized')
    where not exists (
        select from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'library'
    );
    perform refuse('change_fits_its_operation')
    from current_authority where new.is_listed <> (operation = 'library.add');
    -- Adding and removing take turns, so the odd revisions are those that list it.
    perform refuse('library_is_unique') where new.is_listed and new.revision % 2 = 0;
    perform refuse('library_is_listed') where not new.is_listed and new.revision % 2 = 1;
    return new;
end $$;

create trigger guard before insert on library_revisions
for each row execute function library_revisions_guard();
create trigger append_only before update or delete or truncate on library_revisions
execute function refuse_change();

create function put_libraries(event_id uuid, project_id text, operation text, libraries_json text)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('library_is_authorized')
    where not exists (select from operations where operation = $3 and revises = 'library');
    select record_decision(event_id, operation, project_id, null);
    insert into library_revisions
    select
        $2, asked.kind, asked.name,
        (
            select count(*) + 1 from library_revisions
            where project_id = $2 and kind = asked.kind and name = asked.name
        ),
        $3 = 'library.add', audit_key
    from current_authority, (
        select distinct value ->> 0 as kind, value ->> 1 as name
        from jsonb_array_elements(libraries_json::jsonb)
    ) as asked
    -- Not by current_libraries, which shows nothing to an app that may not read tasks.
    where $3 = 'library.remove' or (
        select is_listed from library_revisions
        where project_id = $2 and kind = asked.kind and name = asked.name
        order by revision desc limit 1
    ) is not true;
    select * from audit_events where event_id = put_libraries.event_id;
$$;
comment on function put_libraries is
    'For library.add and library.remove, of [[kind, name], ...]. A listed one is not added again.';

create function begin_library_install(event_id uuid, project_id text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'library.install', project_id, null);
$$;
comment on function begin_library_install is
    'Audits an installation, which runs other people''s code but changes nothing in the store.';

-- -------------------------------------------------------------------------------------------------
-- Secrets beside the Envs, each with its own line of revisions: config.sh, the global hooks, the
-- channels of notifications, and the subscriptions' sources.
-- As with the Envs, the database holds only references.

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

-- -------------------------------------------------------------------------------------------------
-- Following the panel: a change set of task.follow takes its later edits and deletions. After each
-- put_task, follow_row notes how the row stood, so that the next comparison can tell the panel's
-- edits from the owner's.

create table followed_rows (
    task_key           bigint  not null,
    revision           integer not null,
    source_digest      bytea,
    field_digests_json text    not null,
    is_gone            boolean not null,
    constraint row_is_followed_once primary key (task_key, revision),
    constraint followed_digest_is_sha256 check (length(source_digest) = 32),
    constraint field_digests_are_an_object
        check (jsonb_typeof(field_digests_json::jsonb) = 'object')
);
comment on table followed_rows is 'How the panel''s row stood when a revision followed it.';
comment on column followed_rows.source_digest is
    'Null if the row is gone, or was taken only in part.';
comment on column followed_rows.field_digests_json is
    'Of each field by its name, so it holds no command.';

create function followed_rows_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('write_is_in_open_batch')
    where not exists (
        select from task_revisions
        where task_key = new.task_key and revision = new.revision
          and audit_key = (select audit_key from open_batch where operation = 'task.follow')
    );
    perform refuse('followed_task_was_adopted')
    where not exists (select from legacy_adoption_tasks where task_key = new.task_key);
    perform refuse('only_a_lost_row_archives') from task_states
    where task_key = new.task_key and revision = new.revision and archived <> new.is_gone;
    return null;
end $$;

create trigger guard after insert on followed_rows
for each row execute function followed_rows_guard();
create trigger append_only before update or delete or truncate on followed_rows
execute function refuse_change();

create function change_sets_note_followed_rows() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    if (select operation from audit_events where audit_key = new.audit_key) = 'task.follow' then
        perform refuse('follow_notes_every_row') from task_revisions as task
        where audit_key = new.audit_key and not exists (
            select from followed_rows
            where task_key = task.task_key and revision = task.revision offset 0
        );
    end if;
    return null;
end $$;

create trigger notes_followed_rows after insert on change_sets
for each row execute function change_sets_note_followed_rows();

create function follow_row(
    task_id text, source_digest bytea, field_digests_json text, is_gone boolean
) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    insert into followed_rows
    select task_key, revision, $2, $3, $4
    from tasks as head
    where project_id = (select project_id from open_batch) and head.task_id = $1;
    perform refuse('write_is_in_open_batch') where not found;
end $$;

create view known_rows as
select
    origin.task_key, origin.project_id, origin.task_id, origin.legacy_id, origin.legacy_created_at,
    case
        when noted.task_key is null then origin.source_digest
        else encode(noted.source_digest, 'hex')
    end as source_digest,
    noted.field_digests_json, coalesce(noted.is_gone, false) as is_gone,
    (
        select archived from task_states
        where task_key = origin.task_key order by revision desc limit 1
    ) as archived
from task_provenance as origin
left join lateral (
    select * from followed_rows where task_key = origin.task_key order by revision desc limit 1
) as noted on true;
comment on view known_rows is
    'Each adopted row as it was last followed. Until then, it is its task''s first revision.';

create view adopted_definitions with (security_barrier) as
select
    task_key, revision, name, enabled, labels_json, spec_json,
    (
        select coalesce(json_agg(json_build_array(enabled, spec_json) order by trigger_no), '[]')
        from trigger_revisions where task_key = task.task_key and task_revision = task.revision
    )::text as triggers_json,
    is_current
from task_history as task
where exists (select from legacy_adoption_tasks where task_key = task.task_key);
comment on view adopted_definitions is
    'The revisions of adopted tasks. triggers_json is as put_task takes it.';

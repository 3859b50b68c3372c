-- What else a panel brings: its libraries, its hooks, and its later edits.

-- -------------------------------------------------------------------------------------------------
-- The libraries that a Project's scripts need. Each has a line of revisions: listed, removed, ...

create table library_revisions (
    project_id text    not null,
    kind       text    not null,
    name       text    not null,  -- as its installer takes it, perhaps with a version
    revision   integer not null,
    is_listed  integer not null,
    audit_key  integer not null,
    constraint library_revisions_are_consecutive primary key (project_id, kind, name, revision),
    constraint library_kind_is_known check (kind in ('node', 'python', 'system')),
    constraint library_name_is_one_word
        check (name not glob '*[^!-~]*' and length(cast(name as blob)) = length(name)),
    constraint library_name_is_no_option check (name not glob '-*'),
    constraint library_name_length_in_range check (length(cast(name as blob)) between 1 and 512)
) strict, without rowid;

create view library_history as
select
    project_id, kind, name, revision, is_listed, event_id,
    subject_id as created_by, occurred_at_ms as created_at_ms
from library_revisions join audit_events using (audit_key, project_id);

create view current_libraries as
select project_id, kind, name, revision, created_by, created_at_ms
from library_history as library
where is_listed and revision = (
    select max(revision) from library_revisions
    where project_id = library.project_id and kind = library.kind and name = library.name
);

create trigger library_revisions_guard before insert on library_revisions
begin
    -- A query may be a token, and git@ is no secret. Each part but the first begins with a host.
    select raise(abort, 'library_name_has_no_credentials')
    from json_each(
        '[' || replace(json_quote(replace(new.name, '://git@', '://')), '://', '","') || ']'
    ) as part
    where part.key > 0 and (
        instr(part.value, '?') or instr(part.value, '@') between 1 and instr(part.value || '/', '/')
    );
    select raise(abort, 'library_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from library_revisions
        where project_id = new.project_id and kind = new.kind and name = new.name
    );
    select raise(abort, 'library_is_authorized')
    where not exists (
        select 1 from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'library'
    );
    select raise(abort, 'change_fits_its_operation')
    from current_authority where new.is_listed <> (operation = 'library.add');
    -- Adding and removing take turns, so the odd revisions are those that list it.
    select raise(abort, 'library_is_unique') where new.is_listed and new.revision % 2 = 0;
    select raise(abort, 'library_is_listed') where not new.is_listed and new.revision % 2 = 1;
end;

create trigger library_revisions_no_update before update on library_revisions
begin select raise(abort, 'library_revisions_append_only'); end;

create trigger library_revisions_no_delete before delete on library_revisions
begin select raise(abort, 'library_revisions_append_only'); end;

create view put_libraries (event_id, subject_id, project_id, operation, libraries_json) as
-- For library.add and library.remove, of [[kind, name], ...]. One that is listed is not added again.
select null, null, null, null, null where false;

create trigger put_libraries_body instead of insert on put_libraries
begin
    select raise(abort, 'library_is_authorized')
    where not exists (
        select 1 from operations where operation = new.operation and revises = 'library'
    );
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, null);
    insert into library_revisions
    select
        new.project_id, asked.kind, asked.name,
        (
            select count(*) + 1 from library_revisions
            where project_id = new.project_id and kind = asked.kind and name = asked.name
        ),
        new.operation = 'library.add', audit_key
    from current_authority cross join (
        select distinct value ->> 0 as kind, value ->> 1 as name from json_each(new.libraries_json)
    ) as asked
    where new.operation = 'library.remove' or not exists (
        select 1 from current_libraries
        where project_id = new.project_id and kind = asked.kind and name = asked.name
    );
end;

create view begin_library_install (event_id, subject_id, project_id) as
-- Audits an installation, which runs other people's code but changes nothing in the store.
select null, null, null where false;

create trigger begin_library_install_body instead of insert on begin_library_install
begin
    insert into record_decision
    values (new.event_id, 'library.install', new.project_id, new.subject_id, null);
end;

-- -------------------------------------------------------------------------------------------------
-- Secrets beside the Envs, each with its own line of revisions: config.sh, the global hooks, the
-- channels of notifications, and the subscriptions' sources.

create table secret_revisions (
    project_id text    not null,
    kind       text    not null,
    name       text    not null,
    revision   integer not null,
    secret_ref text,              -- null once it is removed
    audit_key  integer not null,
    constraint secret_revisions_are_consecutive primary key (project_id, kind, name, revision),
    constraint secret_name_is_known check (
        kind in ('channel', 'source') or kind = 'hook' and name in (
            'config.sh', 'task_before.sh', 'task_before.js', 'task_before.py', 'task_after.sh',
            'extra.sh'
        )
    ),
    constraint channel_name_is_well_formed check (
        kind <> 'channel' or name glob '[a-z0-9]*' and name not glob '*[^a-z0-9._-]*'
        and length(cast(name as blob)) = length(name) and length(name) <= 63
    )
) strict, without rowid;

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
-- Those whose extra.sh a node runs at its start, with the Envs for it.
select project_id, envs.secret_ref
from current_secrets join current_environments as envs using (project_id)
where kind = 'hook' and name = 'extra.sh'
  and project_id in (select project_id from projects where status = 'active');

create trigger secret_revisions_guard before insert on secret_revisions
begin
    select raise(abort, 'secret_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from secret_revisions
        where project_id = new.project_id and kind = new.kind and name = new.name
    );
    -- A rotation only writes again what is there.
    select raise(abort, 'secret_revision_is_authorized')
    where not exists (
        select 1 from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and case
            when operation = 'env.rotate' then (new.project_id, new.kind, new.name)
                in (select project_id, kind, name from current_secrets)
            else revises = new.kind
        end and (operation = new.kind || '.remove') = (new.secret_ref is null)
    );
    select raise(abort, 'secret_revision_has_its_own_secret')
    where new.secret_ref is not null and (
        not exists (
            select 1 from secret_envelopes
            where secret_ref = new.secret_ref and audit_key = new.audit_key
        ) or new.secret_ref in (select secret_ref from secret_revisions)
        or new.secret_ref in (select secret_ref from environments)
    );
end;

create trigger secret_revisions_no_update before update on secret_revisions
begin select raise(abort, 'secret_revisions_append_only'); end;

create trigger secret_revisions_no_delete before delete on secret_revisions
begin select raise(abort, 'secret_revisions_append_only'); end;

create view begin_secret_change (event_id, subject_id, project_id, operation, target) as
-- Audits a change or a reading. Then keep_envelope and put_secret, for each secret that changes.
select null, null, null, null, null where false;

create trigger begin_secret_change_body instead of insert on begin_secret_change
begin
    select raise(abort, 'secret_revision_is_authorized')
    where new.operation not glob 'hook.*'
      and new.operation
          not in ('env.rotate', 'channel.set', 'channel.remove', 'source.set', 'source.keep');
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
end;

create view put_secret (kind, name, secret_ref) as
-- A null reference removes it.
select null, null, null where false;

create trigger put_secret_body instead of insert on put_secret
begin
    select raise(abort, 'secret_revision_is_authorized')
    where not exists (select 1 from current_authority);
    insert into secret_revisions
    select
        project_id, new.kind, new.name,
        (
            select count(*) + 1 from secret_revisions
            where project_id = authority.project_id and kind = new.kind and name = new.name
        ),
        new.secret_ref, audit_key
    from current_authority as authority;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

-- -------------------------------------------------------------------------------------------------
-- Following the panel: a change set of task.follow takes its later edits and deletions. After each
-- put_task, follow_row notes how the row stood, so that the next comparison can tell the panel's
-- edits from the owner's.

create table followed_rows (
    task_key           integer not null,
    revision           integer not null,
    source_digest      blob,              -- null if the row is gone, or was taken only in part
    field_digests_json text    not null,  -- of each field by its name, so it holds no command
    is_gone            integer not null,
    constraint row_is_followed_once primary key (task_key, revision),
    constraint followed_digest_is_sha256 check (length(source_digest) = 32),
    constraint field_digests_are_an_object
        check (json_valid(field_digests_json) and field_digests_json glob '{*')
) strict, without rowid;

create trigger followed_rows_guard before insert on followed_rows
begin
    select raise(abort, 'row_is_followed_once')
    from followed_rows where task_key = new.task_key and revision = new.revision;
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from task_revisions cross join open_batch using (audit_key)
        where task_key = new.task_key and revision = new.revision and operation = 'task.follow'
    );
    select raise(abort, 'followed_task_was_adopted')
    where not exists (select 1 from legacy_adoption_tasks where task_key = new.task_key);
    select raise(abort, 'only_a_lost_row_archives')
    from task_states
    where task_key = new.task_key and revision = new.revision and archived <> new.is_gone;
end;

create trigger followed_rows_no_update before update on followed_rows
begin select raise(abort, 'followed_rows_append_only'); end;

create trigger followed_rows_no_delete before delete on followed_rows
begin select raise(abort, 'followed_rows_append_only'); end;

create trigger change_sets_note_followed_rows after insert on change_sets
when (select operation from audit_events where audit_key = new.audit_key) = 'task.follow'
begin
    select raise(abort, 'follow_notes_every_row')
    from task_revisions left join followed_rows as noted using (task_key, revision)
    where audit_key = new.audit_key and noted.is_gone is null;
end;

create view follow_row (task_id, source_digest, field_digests_json, is_gone) as
select null, null, null, null where false;

create trigger follow_row_body instead of insert on follow_row
begin
    insert into followed_rows
    select task_key, revision, new.source_digest, new.field_digests_json, new.is_gone
    from open_batch join tasks using (project_id) where task_id = new.task_id;
    select raise(abort, 'write_is_in_open_batch') where changes() = 0;
end;

create view known_rows as
-- Each adopted row as it was last followed. Until then, its fields are its task's first revision.
select
    origin.task_key, origin.project_id, origin.task_id, origin.legacy_id, origin.legacy_created_at,
    iif(
        noted.task_key is null, origin.source_digest, nullif(lower(hex(noted.source_digest)), '')
    ) as source_digest,
    noted.field_digests_json, coalesce(noted.is_gone, false) as is_gone,
    (
        select archived from tasks cross join task_states using (task_key, revision)
        where task_key = origin.task_key
    ) as archived
from task_provenance as origin
left join followed_rows as noted on noted.task_key = origin.task_key and noted.revision = (
    select max(revision)
    from followed_rows cross join task_revisions as task using (task_key, revision)
    where task_key = origin.task_key
      and (select sealed from batches where audit_key = task.audit_key)
);

create view adopted_definitions as
-- The revisions of adopted tasks. triggers_json is as put_task's query takes it.
select
    task_key, revision, name, enabled, labels_json, spec_json,
    (
        select json_group_array(json_array(json(iif(enabled, 'true', 'false')), spec_json))
        from (
            select enabled, spec_json from trigger_revisions
            where task_key = task.task_key and task_revision = task.revision order by trigger_no
        )
    ) as triggers_json
from task_history as task
where exists (select 1 from legacy_adoption_tasks where task_key = task.task_key);

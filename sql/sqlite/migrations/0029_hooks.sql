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

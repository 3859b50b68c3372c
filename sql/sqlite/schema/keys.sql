-- Secrets: their references, the kept secrets beside the Envs, and the destruction of old versions.
-- The kept secrets are config.sh, the global hooks, the channels of notifications, the
-- subscriptions' sources, the settings' logins and keys, and the key of the grants. Each has its
-- own line of revisions.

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
    -- A whole copy takes no number from the versions: it has the negative of its version's.
    select raise(abort, 'secret_versions_are_consecutive')
    where case
        when (select operation from current_authority) in ('env.prune', 'env.expire')
            then new.version >= 0
              or exists (select 1 from secret_envelopes where version = new.version)
        else new.version <> (select coalesce(max(version), 0) + 1 from secret_envelopes)
    end;
    select raise(abort, 'secret_ref_is_unique')
    where exists (select 1 from secret_envelopes where secret_ref = new.secret_ref);
    -- A plan brings its secret, and its steps bring none.
    select raise(abort, 'secret_is_authorized')
    where not exists (
        select 1 from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id
          and (operation in ('env.plan', 'env.prune', 'env.expire', 'setting.set')
               or revises in ('environment', 'hook', 'channel', 'source', 'grant', 'retirement')
                  and batch_kind is null)
    );
end;

create trigger secret_envelopes_no_update before update on secret_envelopes
begin select raise(abort, 'secret_envelopes_append_only'); end;

create trigger secret_envelopes_no_delete before delete on secret_envelopes
when not exists (
    select 1 from destroyed_secrets
    where secret_ref in (
        old.secret_ref, (select secret_ref from whole_copies where copy_ref = old.secret_ref)
    )
)
begin select raise(abort, 'secret_envelopes_append_only'); end;

create trigger secret_envelopes_stay_destroyed before insert on secret_envelopes
begin
    select raise(abort, 'secret_ref_is_unique')
    from destroyed_secrets where secret_ref = new.secret_ref;
end;

-- Each row is one revision of a hook, a notification channel or a subscription's source, as a
-- reference to an encrypted secret. A null reference removes it.
create table secret_revisions (
    project_id text    not null,
    kind       text    not null,
    name       text    not null,
    revision   integer not null,
    secret_ref text,              -- null once it is removed
    audit_key  integer not null,
    constraint secret_revisions_are_consecutive primary key (project_id, kind, name, revision),
    constraint secret_name_is_known check (
        kind in ('channel', 'source', 'retirement', 'setting') or kind = 'grant' and name = 'key'
        or kind = 'hook' and name in (
            'config.sh', 'task_before.sh', 'task_before.js', 'task_before.py', 'task_after.sh',
            'extra.sh'
        )
    ),
    constraint channel_name_is_well_formed check (
        kind <> 'channel' or name glob '[a-z0-9]*' and name not glob '*[^a-z0-9._-]*'
        and length(cast(name as blob)) = length(name) and length(name) <= 63
    )
) strict, without rowid;

create index secret_revisions_of_event on secret_revisions (audit_key);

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
    -- A source has the hooks, which run outside the sandbox. A node keeps only that of a `ql` line.
    select raise(abort, 'node_keeps_only_ql_sources') from current_authority
    where operation = 'source.keep' and not exists (
        select 1 from subscription_heads
        where project_id = new.project_id and cast(subscription_id as text) = new.name
          and alias glob 'ql:*'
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

create table destroyed_secrets (
    -- A row here takes the envelope away. The version keeps its place in `environments`.
    secret_ref text    not null,
    project_id text    not null,
    audit_key  integer not null,
    constraint secret_is_destroyed_once primary key (secret_ref)
) strict, without rowid;

create index destroyed_secrets_of_event on destroyed_secrets (audit_key);

create trigger destroyed_secrets_guard before insert on destroyed_secrets
begin
    select raise(abort, 'secret_is_destroyed_once')
    from destroyed_secrets where secret_ref = new.secret_ref;
    select raise(abort, 'destruction_is_authorized')
    where not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('env.prune', 'env.expire')
    );
    select raise(abort, 'needed_secret_is_kept')
    where not exists (
        select 1 from prunable_secrets
        where secret_ref = new.secret_ref and project_id = new.project_id
    );
    select raise(abort, 'base_outlives_what_is_built_on_it')
    from needed_bases where base_ref = new.secret_ref;
    -- Whatever the clock says.
    select raise(abort, 'expiry_keeps_the_newest_versions')
    from current_authority cross join prunable_secrets
    where operation = 'env.expire' and secret_ref = new.secret_ref and is_among_newest;
end;

create trigger destroyed_secrets_take_envelope after insert on destroyed_secrets
begin
    delete from secret_envelopes
    where secret_ref in (
        new.secret_ref, (select copy_ref from whole_copies where secret_ref = new.secret_ref)
    );
end;

create trigger destroyed_secrets_no_update before update on destroyed_secrets
begin select raise(abort, 'destroyed_secrets_append_only'); end;

create trigger destroyed_secrets_no_delete before delete on destroyed_secrets
begin select raise(abort, 'destroyed_secrets_append_only'); end;

-- This routine stores an encrypted secret for the Project of the current audit event.
create view keep_envelope (version, secret_ref, key_id, nonce, ciphertext) as
select null, null, null, null, null where false;

create trigger keep_envelope_body instead of insert on keep_envelope
begin
    insert into secret_envelopes values (
        new.version, (select project_id from current_authority), new.secret_ref,
        new.key_id, new.nonce, new.ciphertext, (select audit_key from current_authority)
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

-- This view shows every row of secret_revisions, with who made it and when. It holds no value.
create view secret_history as
select
    project_id, kind, name, revision, secret_ref, operation,
    subject_id as created_by, occurred_at_ms as created_at_ms
from secret_revisions join attributed_events using (audit_key, project_id);

-- This view shows the current revision of each kept secret that is not removed.
create view current_secrets as
select * from secret_history as secret
where secret_ref is not null and revision = (
    select max(revision) from secret_revisions
    where project_id = secret.project_id and kind = secret.kind and name = secret.name
);

-- This routine audits a change or a reading of secrets. Then call keep_envelope and put_secret, for
-- each secret that changes.
create view begin_secret_change (event_id, subject_id, project_id, operation, target) as
select null, null, null, null, null where false;

create trigger begin_secret_change_body instead of insert on begin_secret_change
begin
    select raise(abort, 'secret_revision_is_authorized')
    where new.operation not glob 'hook.*' and new.operation not glob 'grant.*'
      and new.operation not glob 'retirement.*'
      and new.operation
          not in ('env.rotate', 'channel.set', 'channel.remove', 'source.set', 'source.keep');
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
end;

-- This routine appends a revision of a hook, a channel or a source. A null reference removes it.
create view put_secret (kind, name, secret_ref) as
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

-- This view lists the versions that may go, each at its last place in the line. One that nothing
-- follows is the newest. Hooks, and the secret of a plan that was never applied, are in no line,
-- and so stay. A base goes only once it is out of needed_bases.
create view prunable_secrets as
select
    entry.project_id, entry.position, entry.secret_ref, event.occurred_at_ms as replaced_at_ms,
    not exists (
        select 1 from environments
        where project_id = entry.project_id and position = entry.position + 20
    ) as is_among_newest,
    (
        select max(link.depth)
        from environments as base indexed by environments_by_secret
        cross join environment_bases as link indexed by environment_bases_by_base
            on link.project_id = base.project_id and link.base_position = base.position
        where base.secret_ref = entry.secret_ref
    ) as depth_of_dependants
from environments as entry
cross join environments as successor
    on successor.project_id = entry.project_id and successor.position = entry.position + 1
cross join audit_events as event on event.audit_key = successor.audit_key
where entry.secret_ref is not null
  and not exists (select 1 from destroyed_secrets where secret_ref = entry.secret_ref)
  and not exists (
      select 1 from environments indexed by environments_by_secret
      where secret_ref = entry.secret_ref and project_id = entry.project_id
        and position > entry.position
  )
  -- What a rollback would go back to.
  and entry.secret_ref not in (
      select base.secret_ref
      from env_plans as plan cross join environments as base
          on base.project_id = plan.project_id and base.position = plan.base_position
      where plan.state = 'applied' and base.secret_ref is not null
  )
  and entry.secret_ref not in (
      select secret_ref from runs indexed by live_runs
      where finished_at_ms is null and secret_ref is not null
  )
  -- The next version is numbered after this one. PostgreSQL has a sequence instead.
  and entry.secret_ref <> (select secret_ref from secret_envelopes order by version desc limit 1);

-- This routine destroys versions of the Envs, for env.prune and env.expire. It skips those that are
-- no longer prunable.
create view destroy_secrets (
    event_id, subject_id, project_id, operation, target, secret_refs_json
) as
select null, null, null, null, null, null where false;

create trigger destroy_secrets_body instead of insert on destroy_secrets
begin
    select raise(abort, 'destruction_is_authorized')
    where new.operation not in ('env.prune', 'env.expire');
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
    insert into destroy_unless_needed
    select secret_ref, new.project_id, audit_key
    from current_authority cross join prunable_secrets as secret
    where secret_ref in (select value from json_each(new.secret_refs_json))
      and +secret.project_id = new.project_id
    order by depth_of_dependants desc nulls first;
end;

-- This routine destroys one version, so that a base is judged after those that are built on it.
create view destroy_unless_needed (secret_ref, project_id, audit_key) as
select null, null, null where false;

create trigger destroy_unless_needed_body instead of insert on destroy_unless_needed
begin
    insert into destroyed_secrets
    select new.secret_ref, new.project_id, new.audit_key
    where not exists (select 1 from needed_bases where base_ref = new.secret_ref);
end;

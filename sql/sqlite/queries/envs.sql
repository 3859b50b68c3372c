-- A Project's environment, and the envelopes of its secrets.

-- name: environment
select * from current_environments where project_id = :project_id;

-- name: environments
select * from current_environments where secret_ref is not null order by project_id;

-- name: environment_history
-- The newest first, each with the version that it followed.
select
    entry.secret_ref, earlier.secret_ref as earlier_secret_ref, entry.operation, entry.subject_id,
    entry.occurred_at_ms, cast(entry.event_id as text) as event_id,
    case when entry.operation = 'env.restore' then entry.target end as restored_version,
    exists (select 1 from destroyed_secrets where secret_ref = entry.secret_ref) as is_pruned,
    exists (
        select 1 from destroyed_secrets where secret_ref = earlier.secret_ref
    ) as earlier_is_pruned
from environment_history as entry
left join environments as earlier
    on earlier.project_id = entry.project_id and earlier.position = entry.position - 1
where entry.project_id = :project_id
order by entry.position desc limit :most;

-- name: environment_at
select secret_ref from environments where project_id = :project_id and position = :position;

-- name: environment_version
select exists (select 1 from destroyed_secrets where secret_ref = :secret_ref) as is_pruned
from environments where project_id = :project_id and secret_ref = :secret_ref limit 1;

-- name: holds_secrets
select 1 from secret_envelopes limit 1;

-- name: store_file
select file from pragma_database_list where name = 'main';

-- name: keeps_envelopes
select 1 from sqlite_schema where name = 'secret_envelopes';

-- name: holds_key
select 1 from secret_envelopes where key_id = :key_id limit 1;

-- name: next_secret_version
select coalesce(max(version), 0) + 1 as version from secret_envelopes;

-- name: envelope
select key_id, nonce, ciphertext from secret_envelopes where secret_ref = :secret_ref;

-- name: keep_envelope
insert into keep_envelope values (:version, :secret_ref, :key_id, :nonce, :ciphertext);

-- name: begin_environment_change
insert into begin_environment_change values (:event_id, :subject_id, :project_id, :operation, :target);
select * from audit_events where event_id = :event_id;

-- name: append_environment
insert into append_environment values (:after_position, :secret_ref);

-- name: kept_secrets
select name, revision, secret_ref, created_by, created_at_ms from current_secrets
where project_id = :project_id and kind = :kind order by name;

-- name: all_kept_secrets
select project_id, kind, name, secret_ref
from current_secrets order by project_id, kind, name;

-- name: secret_history
select name, revision, secret_ref, operation, created_by, created_at_ms from secret_history
where project_id = :project_id and kind = :kind order by created_at_ms, name, revision;

-- name: begin_secret_change
insert into begin_secret_change values (:event_id, :subject_id, :project_id, :operation, :target);
select * from audit_events where event_id = :event_id;

-- name: put_secret
-- Removing a channel erases the messages that wait for it.
pragma secure_delete = on;
insert into put_secret values (:kind, :name, :secret_ref);
pragma secure_delete = fast;

-- name: projects_with_extra
select * from projects_with_extra;

-- Kept secrets, where secrets are stored, and destroying old versions.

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

-- name: kept_secrets
select name, revision, secret_ref, created_by, created_at_ms from current_secrets
where project_id = :project_id and kind = :kind order by name;

-- name: all_kept_secrets
select project_id, kind, name, secret_ref
from current_secrets order by project_id, kind, name;

-- name: secret_history
select name, revision, secret_ref, operation, created_by, created_at_ms from secret_history
where project_id = :project_id and kind = :kind order by created_at_ms, name, revision;

-- name: secret_revision
-- With no revision it is the newest.
select secret_ref from secret_history
where project_id = :project_id and kind = :kind and name = :name
  and revision = coalesce(cast(:revision as bigint), revision)
order by revision desc limit 1;

-- name: begin_secret_change
insert into begin_secret_change values (:event_id, :subject_id, :project_id, :operation, :target);
select * from audit_events where event_id = :event_id;

-- name: put_secret
-- Removing a channel erases the messages that wait for it.
pragma secure_delete = on;
insert into put_secret values (:kind, :name, :secret_ref);
pragma secure_delete = fast;

-- name: secrets_to_prune
-- Here and for expiry, a base comes after all that is built on it.
select secret_ref from prunable_secrets
where project_id = :project_id and replaced_at_ms <= :replaced_by_ms
order by depth_of_dependants desc nulls first, position;

-- name: secrets_to_expire
select project_id, secret_ref from prunable_secrets
where replaced_at_ms <= :replaced_by_ms and not is_among_newest
order by project_id, depth_of_dependants desc nulls first, position;

-- name: destroy_secrets
insert into destroy_secrets
values (:event_id, :subject_id, :project_id, :operation, :target, :secret_refs_json);
select * from audit_events where event_id = :event_id;

-- name: secrets_destroyed_by
select secret_ref from destroyed_secrets
where secret_ref in (select value from json_each(:secret_refs_json)) and audit_key = :audit_key;

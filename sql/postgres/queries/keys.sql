-- Kept secrets, where secrets are stored, and destroying old versions.

-- name: holds_secrets
select is_kept from any_secret;

-- name: store_identity
select store_id from store_identity;

-- name: next_secret_version
select next_secret_version() as version;

-- name: kept_secrets
select * from (
    select distinct on (name) name, revision, secret_ref, created_by, created_at_ms
    from own_secrets where project_id = :project_id and kind = :kind order by name, revision desc
) as newest
where secret_ref is not null;

-- name: all_kept_secrets
select project_id, kind, name, secret_ref from newest_secrets
where kind <> 'environment' order by project_id, kind, name;

-- name: require_every_secret_in_sight
select require_every_secret_in_sight();

-- name: secret_history
select name, revision, secret_ref, operation, created_by, created_at_ms from own_secrets
where project_id = :project_id and kind = :kind order by created_at_ms, name, revision;

-- name: secret_revision
-- With no revision it is the newest.
select secret_ref from own_secrets
where project_id = :project_id and kind = :kind and name = :name
  and revision = coalesce(cast(:revision as bigint), revision)
order by revision desc limit 1;

-- name: begin_secret_change
select * from begin_secret_change(:event_id, :project_id, :operation, :target);

-- name: put_secret
select put_secret(:kind, :name, :secret_ref);

-- name: secrets_to_move
select secret_ref from secrets_to_move;

-- name: living_secrets
select secret_ref from living_secrets;

-- name: secrets_to_prune
-- Here and for expiry, a base comes after all that is built on it.
select secret_ref from own_prunable_secrets
where project_id = :project_id and replaced_at_ms <= :replaced_by_ms
order by depth_of_dependants desc nulls first, position;

-- name: secrets_to_expire
select project_id, secret_ref from own_prunable_secrets
where replaced_at_ms <= :replaced_by_ms and not is_among_newest
order by project_id, depth_of_dependants desc nulls first, position;

-- name: destroy_secrets
select * from destroy_secrets(:event_id, :project_id, :operation, :target, :secret_refs_json);

-- name: secrets_destroyed_by
select secret_ref from own_destroyed_secrets
where secret_ref = any (array(select jsonb_array_elements_text(:secret_refs_json)))
  and audit_key = :audit_key;

-- name: files_of_destroyed_secrets
select name from files_of_destroyed_secrets(:names_json) as name;

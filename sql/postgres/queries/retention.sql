-- Pruning and expiring old runs and secrets.

-- name: old_runs
select * from old_runs(:project_id, :ended_by_ms, :after_ms, :after_run_id, :most);

-- name: known_runs
select run_id from known_runs(:run_ids_json);

-- name: expire_listed_runs
select expire_listed_runs(:run_ids_json);

-- name: begin_pruning
select * from begin_pruning(:event_id, :project_id);

-- name: prune_listed_runs
select prune_listed_runs(:event_id, :run_ids_json) as deleted;

-- name: secrets_to_prune
select secret_ref from prunable_secrets
where project_id = :project_id and replaced_at_ms <= :replaced_by_ms order by position;

-- name: secrets_to_expire
select project_id, secret_ref from prunable_secrets
where replaced_at_ms <= :replaced_by_ms and not is_among_newest order by project_id, position;

-- name: destroy_secrets
select * from destroy_secrets(:event_id, :project_id, :operation, :target, :secret_refs_json);

-- name: secrets_destroyed_by
select secret_ref from destroyed_secrets
where secret_ref = any (array(select jsonb_array_elements_text(:secret_refs_json)))
  and audit_key = :audit_key;

-- name: files_of_destroyed_secrets
select name
from destroyed_secrets, encode(sha256(convert_to(secret_ref, 'UTF8')), 'hex') as name
where name in (select jsonb_array_elements_text(:names_json));

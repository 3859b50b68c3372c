-- Pruning and expiring old runs and secrets.

-- name: old_runs
-- A page of a Project's, to prune; or with null, for a scheduler, of every Project's.
select
    run_id, finished_at_ms,
    case when :project_id is null and is_among_newest then false else is_settled end as may_go
from ended_runs
where finished_at_ms between :after_ms and :ended_by_ms
  and (finished_at_ms > :after_ms or run_id > :after_run_id)
  and (:project_id is null or project_id = :project_id)
order by finished_at_ms, run_id limit :most;

-- name: known_runs
select run_id from runs where run_id in (select value from json_each(:run_ids_json));

-- name: expire_listed_runs
insert into expire_listed_runs values (:run_ids_json);

-- name: begin_pruning
insert into begin_pruning values (:event_id, :subject_id, :project_id);
select * from audit_events where event_id = :event_id;

-- name: prune_listed_runs
insert into prune_listed_runs values (:event_id, :subject_id, :run_ids_json);
select json_array_length(:run_ids_json) - count(*) as deleted
from runs where run_id in (select value from json_each(:run_ids_json));

-- name: secrets_to_prune
select secret_ref from prunable_secrets
where project_id = :project_id and replaced_at_ms <= :replaced_by_ms order by position;

-- name: secrets_to_expire
select project_id, secret_ref from prunable_secrets
where replaced_at_ms <= :replaced_by_ms and not is_among_newest order by project_id, position;

-- name: destroy_secrets
insert into destroy_secrets
values (:event_id, :subject_id, :project_id, :operation, :target, :secret_refs_json);
select * from audit_events where event_id = :event_id;

-- name: secrets_destroyed_by
select secret_ref from destroyed_secrets
where secret_ref in (select value from json_each(:secret_refs_json)) and audit_key = :audit_key;

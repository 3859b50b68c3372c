-- Backups and their schedule.

-- name: backup_state
select * from own_backup_state;

-- name: projects_to_back_up
select * from projects_to_back_up order by project_id;

-- name: secrets_to_back_up
-- Every secret that a run may need.
select envs_ref as secret_ref from projects_to_back_up where envs_ref is not null
union all
select secret_ref from newest_secrets where kind <> 'environment';

-- name: put_backup_schedule
select * from put_backup_schedule(:event_id, :schedule, :timezone, :folder, :keep, :passphrase_id);

-- name: begin_backup
select * from begin_backup(:event_id);

-- name: claim_backup
select audit_key from claim_backup(:event_id, :after_key) as audit_key;

-- name: report_backup
select report_backup(:audit_key, :state, :error, :left_out);

-- Backups and their schedule.

-- name: backup_state
select * from backup_state;

-- name: projects_to_back_up
select * from projects_to_back_up order by project_id;

-- name: secrets_to_back_up
-- Every secret that a run may need.
select envs_ref as secret_ref from projects_to_back_up where envs_ref is not null
union all
select secret_ref from current_secrets;

-- name: put_backup_schedule
insert into put_backup_schedule
values (:event_id, :subject_id, :schedule, :timezone, :folder, :keep, :passphrase_id);
select * from audit_events where event_id = :event_id;

-- name: begin_backup
insert into begin_backup values (:event_id, :subject_id);
select * from audit_events where event_id = :event_id;

-- name: claim_backup
insert into claim_backup values (:event_id, :after_key);
select audit_key from backups join audit_events using (audit_key) where event_id = :event_id;

-- name: report_backup
insert into report_backup values (:audit_key, :state, :error, :left_out);

-- A Project's environment, and the envelopes of its secrets.

-- name: environment
select * from current_environments where project_id = :project_id;

-- name: environments
select * from current_environments where secret_ref is not null order by project_id;

-- name: holds_secrets
select 1 from secret_envelopes limit 1;

-- name: next_secret_version
select coalesce(max(version), 0) + 1 as version from secret_envelopes;

-- name: envelope
select key_id, nonce, ciphertext from secret_envelopes where secret_ref = :secret_ref;

-- name: keep_envelope
insert into keep_envelope values (:version, :secret_ref, :key_id, :nonce, :ciphertext);

-- name: begin_environment_change
insert into begin_environment_change values (:event_id, :subject_id, :project_id, :operation, null);
select * from audit_events where event_id = :event_id;

-- name: append_environment
insert into append_environment values (:after_position, :secret_ref);

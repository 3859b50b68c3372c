-- A Project's environment.

-- name: environment
select * from own_current_environments where project_id = :project_id;

-- name: environments
select project_id, secret_ref from newest_secrets where kind = 'environment' order by project_id;

-- name: environment_history
-- The newest first, each with the version that it followed.
select
    secret_ref, lag(secret_ref) over line as earlier_secret_ref, operation, subject_id,
    occurred_at_ms, cast(event_id as text) as event_id,
    case when operation = 'env.restore' then target end as restored_version,
    case when operation = 'env.undo' then target end as undone_version,
    is_pruned, lag(is_pruned, 1, false) over line as earlier_is_pruned
from own_environments where project_id = :project_id
window line as (order by position)
order by position desc limit :most offset :skipped;

-- name: environment_at
select secret_ref from own_environments where project_id = :project_id and position = :position;

-- name: environments_after
select count(*) as count from own_environments
where project_id = :project_id and position > (
    select min(position) from own_environments where project_id = :project_id and secret_ref = :secret_ref
);

-- name: environment_version
-- With the version that it first followed. A rollback may have put it in the line again.
select * from (
    select
        position, secret_ref, is_pruned, lag(secret_ref) over line as earlier_secret_ref,
        lag(is_pruned, 1, false) over line as earlier_is_pruned
    from own_environments where project_id = :project_id
    window line as (order by position)
) as entry
where secret_ref = :secret_ref order by position limit 1;

-- name: begin_environment_change
select * from begin_environment_change(:event_id, :project_id, :operation, :target);

-- name: append_environment
select append_environment(:after_position, :secret_ref);

-- name: note_account_changes
select note_account_changes(:changes_json);

-- name: lost_accounts
select * from own_losses where project_id = :project_id and not is_over order by audit_key, row_id;

-- name: losses_of_message
select * from own_losses
where project_id = :project_id and told_key = :audit_key
order by audit_key, row_id;

-- name: dismiss_lost_accounts
select * from dismiss_lost_accounts(:event_id, :project_id, :target, :row_ids_json);

-- name: may_build_on
select may_build_on(:base_ref) as is_possible;

-- name: build_on
select build_on(:base_ref);

-- name: versions_built_on
-- Those that are not in the list themselves.
select secret_ref from own_needed_bases
where base_ref = any (array(select jsonb_array_elements_text(:secret_refs_json)))
  and secret_ref <> all (array(select jsonb_array_elements_text(:secret_refs_json)));

-- name: keep_whole_copy
select keep_whole_copy(:secret_ref, :copy_ref);

-- A Project's environment.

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
    case when entry.operation = 'env.undo' then entry.target end as undone_version,
    exists (select 1 from destroyed_secrets where secret_ref = entry.secret_ref) as is_pruned,
    exists (
        select 1 from destroyed_secrets where secret_ref = earlier.secret_ref
    ) as earlier_is_pruned
from environment_history as entry
left join environments as earlier
    on earlier.project_id = entry.project_id and earlier.position = entry.position - 1
where entry.project_id = :project_id
order by entry.position desc limit :most offset :skipped;

-- name: environment_at
select secret_ref from environments where project_id = :project_id and position = :position;

-- name: environments_after
select count(*) as count from environments
where project_id = :project_id and position > (
    select min(position) from environments where project_id = :project_id and secret_ref = :secret_ref
);

-- name: environment_version
-- With the version that it first followed. A rollback may have put it in the line again.
select
    exists (select 1 from destroyed_secrets where secret_ref = :secret_ref) as is_pruned,
    earlier.secret_ref as earlier_secret_ref,
    exists (
        select 1 from destroyed_secrets where secret_ref = earlier.secret_ref
    ) as earlier_is_pruned
from environments as entry
left join environments as earlier
    on earlier.project_id = entry.project_id and earlier.position = entry.position - 1
where entry.project_id = :project_id and entry.secret_ref = :secret_ref
order by entry.position limit 1;

-- name: begin_environment_change
insert into begin_environment_change values (:event_id, :subject_id, :project_id, :operation, :target);
select * from audit_events where event_id = :event_id;

-- name: append_environment
insert into append_environment values (:after_position, :secret_ref);

-- name: note_account_changes
insert into note_account_changes values (:changes_json);

-- name: lost_accounts
select * from loss_overview where project_id = :project_id and not is_over order by audit_key, row_id;

-- name: losses_of_message
select * from loss_overview
where project_id = :project_id and told_key = :audit_key
order by audit_key, row_id;

-- name: dismiss_lost_accounts
insert into dismiss_lost_accounts values (:event_id, :subject_id, :project_id, :target, :row_ids_json);
select * from audit_events where event_id = :event_id;

-- name: may_build_on
select exists (select 1 from possible_bases where secret_ref = :base_ref) as is_possible;

-- name: build_on
insert into build_on values (:base_ref);

-- name: versions_built_on
-- Those that are not in the list themselves.
select secret_ref from needed_bases
where base_ref in (select value from json_each(:secret_refs_json))
  and secret_ref not in (select value from json_each(:secret_refs_json));

-- name: keep_whole_copy
insert into keep_whole_copy values (:secret_ref, :copy_ref);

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

-- name: begin_environment_change
select * from begin_environment_change(:event_id, :project_id, :operation, :target);

-- name: append_environment
select append_environment(:after_position, :secret_ref);

-- name: may_build_on
select may_build_on(:base_ref) as is_possible;

-- name: build_on
select build_on(:base_ref);

-- name: versions_built_on
-- Those that are not in the list themselves.
select secret_ref from needed_bases
where base_ref = any (array(select jsonb_array_elements_text(:secret_refs_json)))
  and secret_ref <> all (array(select jsonb_array_elements_text(:secret_refs_json)));

-- name: keep_whole_copy
select keep_whole_copy(:secret_ref, :copy_ref);

-- The libraries that a Project's scripts need, and changes to its files.

-- name: libraries
select kind, name, created_by, created_at_ms
from current_libraries where project_id = :project_id order by kind, name;

-- name: libraries_ever_listed
select kind, name from library_history where project_id = :project_id and revision = 1;

-- name: libraries_of_event
select kind, name from library_history
where project_id = :project_id and event_id = :event_id order by kind, name;

-- name: last_two_library_changes
select event_id from change_history
where project_id = :project_id and operation in ('library.add', 'library.remove')
order by audit_key desc limit 2;

-- name: put_libraries
select * from put_libraries(:event_id, :project_id, :operation, :libraries_json);

-- name: begin_library_install
select * from begin_library_install(:event_id, :project_id);

-- name: projects_with_extra
select * from projects_with_extra;

-- name: record_file_change
select * from record_file_change(:event_id, :project_id, :operation, :path);

-- name: begin_script_run
select * from begin_script_run(:event_id, :project_id, :target, :path, :task_key);

-- name: stop_script_run
select * from stop_script_run(:event_id, :project_id, :target, :id);

-- name: claim_script_run
select claim_script_run(:id, :node);

-- name: renew_script_run
select renew_script_run(:node);

-- name: finish_script_run
select finish_script_run(:node, :state, :reason, :exit_code);

-- name: script_run
select * from script_run_overview where project_id = :project_id and id = :id;

-- name: newest_script_run
select * from script_run_overview where project_id = :project_id and path = :path
order by id desc limit 1;

-- name: pulled_place
-- The one that a path lies in, or that lies in it.
select place, sandbox, is_trusted from sandbox_overview
where project_id = :project_id and (
    substr(:path || '/', 1, length(place) + 1) = place || '/'
    or substr(place, 1, length(:path) + 1) = :path || '/'
)
order by is_trusted, length(place) desc limit 1;

-- name: put_script_version
select put_script_version(:path, :origin, :digest, :size, :written_at_ms);

-- name: put_script_edit
select put_script_edit(:path, :subscription_id, :state, :digest, :upstream);

-- name: spent_script_texts
select digest from spent_script_texts;

-- name: finish_script_change
select finish_script_change();

-- name: script_versions
select path, version, origin, size, digest, written_at_ms, kept_by, kept_at_ms
from script_version_history
where project_id = :project_id and path = :path and version < :before
order by version desc limit :most;

-- name: newest_script_versions
-- Of each script, whether or not it is still there.
select path, version, origin, size, digest, written_at_ms, kept_by, kept_at_ms from (
    select *, row_number() over (partition by path order by version desc) as turn
    from script_version_history where project_id = :project_id
) as kept
where turn = 1 order by kept_at_ms desc, path limit :most offset :skipped;

-- name: script_owner
select subscription_id from script_claims where project_id = :project_id and path = :path
union
select subscription_id from script_claims
where project_id = :project_id and is_folder and substr(:path, 1, length(path) + 1) = path || '/'
order by 1 limit 1;

-- name: script_was_pulled
select 1 as found from script_claims
where project_id = :project_id and path = :path and digest = :digest limit 1;

-- name: script_edits
select * from readable_script_edits where project_id = :project_id order by path;

-- name: script_edit
select * from readable_script_edits where project_id = :project_id and path = :path;

-- name: script_edit_overview
-- A null subscription or path is any. Those that ask for a choice come first.
select
    path, subscription_id as subscription, state,
    (
        select max(version) from script_version_history
        where project_id = :project_id and path = edit.path and digest = edit.digest
    ) as version,
    (
        select max(version) from script_version_history
        where project_id = :project_id and path = edit.path and digest = edit.upstream
    ) as upstream_version,
    coalesce(upstream = '', false) as is_gone_upstream, changed_at_ms
from readable_script_edits as edit
where project_id = :project_id and path = coalesce(:path, path)
  and subscription_id = coalesce(cast(:subscription_id as bigint), subscription_id)
order by state in ('kept', 'released'), path;

-- name: times_in_runs
-- Those of these instants at which a script of the subscription was running.
with asked as (select cast(value as bigint) as at_ms from jsonb_array_elements_text(:times_json::jsonb)),
going as materialized (
    select started_at_ms, ended_at_ms from script_run_times
    where project_id = :project_id and ended_at_ms >= (select min(at_ms) from asked) and (
        subscription_id = :subscription_id or sandbox in (
            select sandbox from subscription_sandboxes
            where project_id = :project_id and subscription_id = :subscription_id
        )
    )
)
select at_ms from asked
where exists (select 1 from going where at_ms between started_at_ms and ended_at_ms);

-- name: any_pull
select 1 as found from pull_history
where project_id = :project_id and subscription_id = :subscription_id limit 1;

-- Installing a Project's libraries, and those that its runs lack.

-- name: libraries_to_install
select kind, name from own_libraries_to_install
where project_id = :project_id order by kind, is_supplied desc, name;

-- name: libraries_and_their_origins
-- A name with no version may be installed as the version that the panel's image had.
select
    kind, listed.name, created_by, created_at_ms, coalesce(coming.name, listed.name) as installed_as,
    coalesce(is_usual, false) as is_usual
from current_libraries as listed
left join own_libraries_to_install as coming using (project_id, kind, package)
where project_id = :project_id order by kind, listed.name;

-- name: order_usual_libraries
select * from order_usual_libraries(:event_id, :project_id);

-- name: library_order
select error from own_library_orders where project_id = :project_id;

-- name: library_order_schedules
select * from library_order_schedules order by audit_key;

-- name: ordered_libraries
select kind, name from ordered_libraries
where project_id = :project_id order by kind, is_supplied desc, name;

-- name: finish_library_order
select finish_library_order(:audit_key, :error);

-- name: note_missing_library
select note_missing_library(:run_id, :node, :kind, :package);

-- name: missing_library
select kind, package, name, standing from own_missing_libraries
where project_id = :project_id and run_id = :run_id;

-- name: wanted_libraries
select kind, package, name, tasks, run_id from wanted_libraries
where project_id = :project_id order by run_id desc limit :most;

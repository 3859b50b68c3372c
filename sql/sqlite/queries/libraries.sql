-- Installing a Project's libraries, and those that its runs lack.

-- name: libraries_to_install
select kind, name from libraries_to_install
where project_id = :project_id order by kind, is_supplied desc, name;

-- name: libraries_and_their_origins
-- A name with no version may be installed as the version that the panel's image had.
select
    kind, listed.name, created_by, created_at_ms, coalesce(coming.name, listed.name) as installed_as,
    coalesce(is_usual, false) as is_usual
from current_libraries as listed
left join libraries_to_install as coming using (project_id, kind, package)
where project_id = :project_id order by kind, listed.name;

-- name: order_usual_libraries
insert into order_usual_libraries values (:event_id, :subject_id, :project_id);
select * from audit_events where event_id = :event_id;

-- name: library_order
select error from living_library_orders where project_id = :project_id;

-- name: library_order_schedules
select * from library_order_schedules order by audit_key;

-- name: ordered_libraries
select kind, name from ordered_libraries
where project_id = :project_id order by kind, is_supplied desc, name;

-- name: finish_library_order
insert into finish_library_order values (:audit_key, :error);

-- name: note_missing_library
insert into note_missing_library values (:run_id, :node, :kind, :package);

-- name: missing_library
select kind, package, name, standing from missing_libraries
where project_id = :project_id and run_id = :run_id;

-- name: wanted_libraries
select kind, package, name, tasks, run_id from wanted_libraries
where project_id = :project_id order by run_id desc limit :most;

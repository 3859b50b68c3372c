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

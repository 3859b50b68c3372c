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
insert into put_libraries values (:event_id, :subject_id, :project_id, :operation, :libraries_json);
select * from audit_events where event_id = :event_id;

-- name: begin_library_install
insert into begin_library_install values (:event_id, :subject_id, :project_id);
select * from audit_events where event_id = :event_id;

-- name: projects_with_extra
select * from projects_with_extra;

-- name: record_file_change
insert into record_file_change values (:event_id, :subject_id, :project_id, :operation, :path);
select * from audit_events where event_id = :event_id;

-- Exports and backups.

-- name: begin_export
select * from begin_export(:event_id, :project_id);

-- name: begin_backup
select * from begin_backup(:event_id);

-- name: tasks_to_export
select * from tasks_to_export where project_id = :project_id order by number;

-- name: subscription_origins
-- Those that have been removed too.
select subscription_id as id, legacy_created_at, created_at_ms as added_at_ms
from subscription_history where project_id = :project_id and revision = 1;

-- name: tasks_born_here
select number as id, added_at_ms from tasks_to_export
where project_id = :project_id and legacy_id is null;

-- name: any_library
select name from current_libraries limit 1;

-- name: pull_mark
select
    (select count(*) from pull_history) as pulls,
    (
        select count(*) from attempt_history, clock
        where state = 'running' and lease_until_ms > now_ms
    ) as running;

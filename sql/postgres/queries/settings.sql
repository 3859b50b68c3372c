-- A Project's settings.

-- name: settings
select name, kind, value, is_set, revision, meaning, secret_name
from own_settings where project_id = :project_id order by name;

-- name: setting
select name, kind, value, is_set, secret_name from own_settings
where project_id = :project_id and name = :name;

-- name: setting_history
-- A direction of -1 puts the newest first.
select name, kind, value, revision, created_by, created_at_ms, secret_name
from setting_history
join (select name, kind from own_settings where project_id = :project_id) as known using (name)
where project_id = :project_id order by created_at_ms * :direction, name, revision limit :most;

-- name: node_limits
-- What the Projects ask of a node whose flags say nothing.
select
    max(cast(value as bigint)) filter (where name = 'concurrency') as concurrency,
    min(cast(value as bigint)) filter (where name = 'log-retention') as keep_ms
from own_settings where name in ('concurrency', 'log-retention');

-- name: project_timezone
select timezone from own_timezones where project_id = :project_id;

-- name: put_setting
select put_setting(:name, :value, :after_revision);

-- Health, `db copy` and moving the secrets.
-- A copy takes in a SQLite store, as the schema's owner. {} is a name that the driver quotes.

-- name: logins
select rolname as login from pg_roles where rolcanlogin;

-- name: begin_copy
select begin_copy();

-- name: tables_to_fill
-- Those that others refer to come first. The rest of the tables are the server's own.
select relname as table_name, array_agg(attname::text order by attnum) as column_names
from pg_class join pg_attribute on attrelid = pg_class.oid
where relnamespace = 'ql3'::regnamespace and relkind = 'r' and attnum > 0 and not attisdropped
  and relname not in (
      'schema_migrations', 'capabilities', 'operations', 'clock_mark', 'schedulers',
      'subject_turns', 'secret_custody', 'cluster_legacy_env_migration_plans'
  )
group by relname
order by array_position(
    '{audit_events,subjects,projects,context_recipes,env_plan_freezes,tokens}', relname::text
), relname;

-- name: load_table
copy {} ({}) from stdin;

-- name: finish_copy
select finish_copy(:latest_ms, :last_ids_json, :renamings, :place);

-- name: custody
select place from own_custody;

-- name: present_keys
select present_keys(:proofs);

-- name: hold_custody
select hold_custody(:place);

-- name: move_secrets
select * from move_secrets(:event_id, :place);

-- name: project_problems
-- The caller knows of the nodes that cannot reach the store, from their files.
select 'no_scheduler' as problem, 1 as count, null as since_ms, null as subject, null as code
from projects_needing_a_scheduler where not :has_a_node and project_id = :project_id
union all
select problem, count, since_ms, subject, code from project_problems where project_id = :project_id;

-- name: unplanned_triggers
select distinct task_id, expression, timezone from unplanned_triggers
where project_id = :project_id order by task_id;

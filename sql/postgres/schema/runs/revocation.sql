-- A run that was asked for ends when whoever asked could no longer ask for it.

create view revoked_runs as
with recursive requests (run_id, asked_run_id, project_id, subject_id, operation) as (
    select run_id, run_id, project_id, subject_id, operation
    from runs join audit_events using (audit_key) where finished_at_ms is null
    union all
    -- What a run asks for, it asks for on behalf of whoever started it.
    select request.run_id, starter.run_id, event.project_id, event.subject_id, event.operation
    from requests as request
    join runs as starter on starter.run_id < request.asked_run_id and starter.run_id = substring(request.subject_id from '^run/([0-9]+)/')::bigint
    join audit_events as event on event.audit_key = starter.audit_key
)
select run_id from requests as request join operations as asked using (operation)
where subject_id not like 'run/%' and not exists (
    select from current_bindings join role_permissions using (role)
    where project_id = request.project_id and subject_id = request.subject_id
      and permission = asked.permission
) and not exists (
    select from current_apps
    where subject_id = request.subject_id and asked.scope = any (string_to_array(scopes, ','))
);
comment on view revoked_runs is
    'This view lists the unfinished runs that a user or an app asked for, and may no longer ask for.';

create function revocations_end_runs() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    update runs
    set stop_requested = true, state = case state when 'queued' then 'cancelled' else state end,
        reason = case state when 'queued' then 'request_revoked' end,
        finished_at_ms = case state when 'queued' then (table clock) end,
        lease_until_ms = case when state <> 'queued' then lease_until_ms end
    where finished_at_ms is null and run_id = any (array(table revoked_runs));
    return null;
end $$;
comment on function revocations_end_runs is
    'This trigger does to each of revoked_runs what stop_run does, when a role or an app changes.';

create trigger end_runs after insert on role_bindings
for each row when (new.version > 1) execute function revocations_end_runs();

create trigger end_runs after insert on app_revisions
for each row when (new.revision > 1) execute function revocations_end_runs();

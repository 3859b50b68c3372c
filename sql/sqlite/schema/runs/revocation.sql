-- A run that was asked for ends when whoever asked could no longer ask for it.

-- This view lists the unfinished runs that a user or an app asked for, and may no longer ask for.
create view revoked_runs as
with recursive requests (run_id, asked_run_id, project_id, subject_id, operation) as (
    select run_id, run_id, project_id, subject_id, operation
    from runs join audit_events using (audit_key) where finished_at_ms is null
    union all
    -- What a run asks for, it asks for on behalf of whoever started it.
    select request.run_id, starter.run_id, event.project_id, event.subject_id, event.operation
    from requests as request
    join runs as starter on starter.run_id < request.asked_run_id and starter.run_id = iif(
        request.subject_id glob 'run/*', cast(substr(request.subject_id, 5) as integer), null
    )
    join audit_events as event on event.audit_key = starter.audit_key
)
select run_id from requests as request join operations as asked using (operation)
where subject_id not glob 'run/*' and not exists (
    select 1 from current_bindings join role_permissions using (role)
    where project_id = request.project_id and subject_id = request.subject_id
      and permission = asked.permission
) and not exists (
    select 1 from current_apps
    where subject_id = request.subject_id and instr(',' || scopes || ',', ',' || asked.scope || ',')
);

-- This routine does to each of revoked_runs what stop_run does.
create view end_revoked_runs (unused) as
select null where false;

create trigger end_revoked_runs_body instead of insert on end_revoked_runs
begin
    update runs
    set stop_requested = true, state = iif(state = 'queued', 'cancelled', state),
        reason = iif(state = 'queued', 'request_revoked', null),
        finished_at_ms = iif(state = 'queued', (select now_ms from clock), null),
        lease_until_ms = iif(state = 'queued', null, lease_until_ms)
    where run_id in (select run_id from revoked_runs);
end;

create trigger role_changes_end_runs after insert on role_bindings when new.version > 1
begin insert into end_revoked_runs values (null); end;

create trigger app_changes_end_runs after insert on app_revisions when new.revision > 1
begin insert into end_revoked_runs values (null); end;
